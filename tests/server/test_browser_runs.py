"""What the page says of a run is true, and a live run pays only what is still wanted."""

import os
import socket
from pathlib import Path

from server.browsing import await_end, expect, fill, follow, press, unfold
from server.served_shop import change, copy_scenario, name_other_agent, scripted_model, upload
from server.test_chats import Chat

WITH_A_MODEL = """\
    if verb == "Ask":
        import httpx
        from replaykit.testing import ScriptedModel
        with ScriptedModel(lambda request: "good" if request["model"] == rest else "bad") as model:
            body = {"model": "own", "max_tokens": 9, "messages": [{"role": "user", "content": "?"}]}
            answer = httpx.post(f"{model.url}/v1/messages", json=body, trust_env=False)
        return answer.json()["content"][0]["text"]
    if verb == "Hang":"""


def add_checked(served, name, message, wanted):
    served.add(name, message)
    check = {"kind": "output", "values": {"/mentions": wanted}}
    served.call(f"POST /cases/{name}/criteria", check)


def test_a_scenario_that_is_switched_off_or_made_safe_while_a_live_run_waits_pays_nothing(
    served, page
):
    served.call("PATCH /cases/late-refund", {"mode": "live"})
    copy_scenario("late-refund", "made-safe", "wanted")
    press(page, "Run all")
    expect(page.locator("#activity")).to_contain_text("waiting for you")
    (switch := page.get_by_role("switch", name="Enable late-refund")).click()
    expect(switch).not_to_be_checked()
    served.call("PATCH /cases/made-safe", {"mode": "safe"})
    press(page, "Go ahead")
    await_end(page)
    expect(page.locator(".notice")).to_contain_text(["late-refund was skip", "made-safe was skip"])
    assert Path("refunds.log").read_text() == "49.9\n"


def test_another_model_changes_neither_headline_nor_review_and_is_compared_apart(served, page):
    change("till.py", '    if verb == "Hang":', WITH_A_MODEL)
    served.call("PATCH /cases/late-refund", {"enabled": False})
    add_checked(served, "hard", "Ask big", "good")
    served.run()
    unfold(page, "Options")
    fill(page, "Other models to try", "big")
    press(page, "Run all")
    expect(page.locator("#reports tbody tr").first).to_contain_text("100%")
    await_end(page)
    expect(page.locator("#accuracy b")).to_contain_text("0% passed in report 1")
    expect(page.locator("#cases .signs")).to_have_text("✕")
    follow(page, "Review")
    expect(page.locator(".cause")).to_contain_text("hard")

    served.run(models=["own", "big"])
    page.goto(f"{served.page}/compare?before=1&after=3")
    expect(page.locator("#comparison")).to_contain_text("0 of 1 scenario changed")
    expect(page.locator("#comparison .card").last).to_contain_text("100% big")
    [same] = served.call("GET /compare?before=1&after=3")["scenarios"]
    assert same["scenario"] == "hard [own]"


def test_results_with_a_fix_that_was_undone_are_out_of_date(served, page):
    add_checked(served, "polite", "Say hi", "kind")
    edit = {"path": "till.py", "old": "Be brief.", "new": "Be kind."}
    with scripted_model({"reason": "Manners.", "edits": [edit]}, 'editable = ["till.py"]'):
        served.call("POST /improve", {"trials": 2, "run_code": True})
        page.reload()
        press(page, "Apply patch")
        expect(page.locator("#accuracy")).to_contain_text("100%")
    await_end(page)
    press(page, "Undo fix 1")
    expect(page.locator("#accuracy")).to_contain_text("Out of date")
    expect(page.get_by_role("row", name="polite")).to_contain_text("out of date")
    follow(page, "Review")
    expect(page.locator("#causes")).not_to_contain_text("Nothing to review")
    press(page, "Run again")
    expect(page.locator("#accuracy")).to_contain_text("50%")


def test_improve_names_an_outage(served, page):
    add_checked(served, "polite", "Say hi", "kind")
    with socket.socket() as closed, Path("pyproject.toml").open("a") as file:
        closed.bind(("127.0.0.1", 0))  # It does not listen.
        url = f"http://127.0.0.1:{closed.getsockname()[1]}"
        judge = f'provider = "openai", model = "m", base_url = "{url}", api_key_env = "SERVED_KEY"'
        print(f'judge = {{{judge}}}\neditable = ["till.py"]', file=file, flush=True)
        obstacle = served.until("end", served.call("POST /improve", {"trials": 2}))
    page.reload()
    expect(page.locator("#outcome")).to_contain_text(obstacle["improvement"]["obstacle"])
    expect(page.locator("#outcome")).not_to_contain_text("No fix was found")


def test_a_scenario_with_a_large_upload_runs_to_its_result(served, page):
    chat = Chat(served, evals := name_other_agent())
    chat.say("Say hi", files=[upload("scan.bin", os.urandom(3 * 2**20))])
    chat.save("scan")
    page.goto(served.origin + evals.removeprefix("/api"))
    press(page, "Run all")
    expect(page.locator("#reports")).to_contain_text("1 pass")
    await_end(page)


def test_a_suggested_scenario_about_an_unknown_order_passes(served, page):
    change(
        "till.py", 'return {"order": order, "total": 49.9}', 'raise LookupError("no such order")'
    )
    ask = """\
    if verb == "Find":
        try:
            return str(look_up(rest))
        except LookupError:
            return "I cannot find it."
    if verb == "Hang":"""
    change("till.py", '    if verb == "Hang":', ask)
    with scripted_model({"scenarios": [{"name": "unknown", "message": "Find Z-0"}]}):
        press(page, "Suggest")
        press(page, "Ask the model")
        expect(page.locator("#outcome")).to_contain_text("Added unknown.")
        press(page, "Run unknown")
        expect(page.locator("#cases .signs")).to_have_text("✓")
