"""What someone with no terminal does, from an empty project to a reviewed run."""

import re
import shutil
import socket
from pathlib import Path

from server.browsing import choose, expect, follow, press, said, unfold
from server.served_shop import (
    add_unused_tool,
    change,
    copy_scenario,
    name_other_agent,
    run_program,
    scripted_model,
)

import replaykit

LAPTOP = {"width": 1280, "height": 650}
PHONE = {"width": 375, "height": 700}
LONG_NAME = "refund-for-a-parcel-that-arrived-late-and-damaged"
TICKETS = """
import replaykit, till
with replaykit.capture(sample=1):
    till.desk("Say one", [], "T-1")
    till.desk("Say two", [], "T-2")
    till.desk("Say the lamp I ordered came broken", [], "T-3")
    till.desk("Say ÄRGER", [], "T-4")
    till.desk("Say " + "and so on " * 50 + "zebra", [], "T-5")
"""


def test_the_welcome_leads_to_an_agent_a_chat_and_a_scenario(served, page):
    for folder in ("recordings", ".replaykit"):
        shutil.rmtree(folder)
    Path("pyproject.toml").write_text("")
    page.goto(served.origin)
    page.get_by_label("import path").fill("till:refund")
    press(page, "Continue")
    expect(page.get_by_role("alert")).to_contain_text("Did you mean 'till:refunds'?")
    press(page, "Use till:desk")
    follow(page, "Chat with the agent")
    expect(page.locator("main")).to_contain_text("The tools are real.")
    press(page, "Start a chat")

    message, conversation = page.get_by_label("Message", exact=True), page.locator("#conversation")
    unfold(page, "More inputs")
    page.get_by_label("Files").set_input_files(
        {"name": "note.txt", "mimeType": "text/plain", "buffer": b"hello"}
    )
    page.get_by_label("Payload").fill("{tone: warm}")
    message.fill("Read")
    message.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("'payload' is not valid JSON")
    page.get_by_label("Payload").fill('{"tone": "warm"}')
    message.press("Enter")
    expect(conversation).to_contain_text("note.txt says hello, in a warm tone.")
    expect(page.locator(".given")).to_have_text(["note: note.txt", "tone: warm"])

    with socket.create_server(("127.0.0.1", 0)) as model:
        model.settimeout(90)
        message.fill(f"Wait {model.getsockname()[1]}")
        press(page, "Send")
        with model.accept()[0]:
            expect(conversation).to_contain_text('refund(order="before"')
            expect(page.get_by_role("button", name="Make a scenario")).to_be_disabled()
    expect(conversation).to_contain_text('refund(order="after"')

    press(page, "Make a scenario")
    page.get_by_label("Name", exact=True).fill("first")
    page.get_by_label("What a good reply is like").fill("Is warm.")
    press(page, "Save scenario")
    said(page).to_contain_text("Saved first.")
    expect(page.locator("#criteria")).to_contain_text("Is warm.")
    assert len(replaykit.load("first").golden.turns) == 2


def test_checks_are_tuned_as_sentences(served, page):
    add_unused_tool()
    page.goto(f"{served.page}/cases/late-refund")
    sentence, dialog = (
        page.locator(".sentence", has_text="Calls refund with").first,
        page.get_by_role("dialog"),
    )
    expect(sentence).to_contain_text("Calls refund")
    sentence.get_by_role("switch").click()
    expect(page.locator("#unchecked")).to_contain_text("refund")
    sentence.get_by_role("switch").click()
    expect(sentence.get_by_role("switch")).to_be_checked()

    press(page, "Change check 1")
    dialog.get_by_label("args amount").fill("50")
    press(dialog, "Save check")
    expect(page.locator("#golden")).to_contain_text("Even a correct run would now fail")
    expect(page.get_by_label("scenario.toml")).to_have_value(re.compile("amount = 50"))
    press(page, "Change check 1")
    press(dialog, "Remove this check")
    expect(page.locator("#golden")).to_contain_text("The recording passes")

    press(page, "Add a check")
    dialog.get_by_role("button", name="Never calls").click()
    dialog.get_by_label("tool", exact=True).fill("close_acount")
    press(dialog, "Add check")
    expect(page.get_by_role("alert")).to_contain_text("Did you mean 'close_account'?")
    dialog.get_by_label("Save it anyway").check()
    press(dialog, "Add check")
    expect(page.locator("#criteria")).to_contain_text("close_acount")


def test_a_model_refines_the_checks(served, page):
    page.goto(f"{served.page}/cases/late-refund")
    with scripted_model({"points": ["Says that it is refunded."]}):
        press(page, "Suggest points")
        press(page, "Ask the model")
        said(page).to_contain_text("Refined late-refund")
    expect(page.get_by_label("these points")).to_have_value("Says that it is refunded.")


def test_a_guessed_effect_is_confirmed_after_a_warning(served, page):
    change("till.py", '@replaykit.tool(effect="read")', "@replaykit.tool")
    follow(page, "Tools")
    row = page.get_by_role("row", name="look_up")
    expect(row.locator(".tag")).to_have_text("guessed")
    press(page, "look_up only reads")
    expect(page.get_by_role("dialog")).to_contain_text("will really execute in safe mode")
    press(page, "Yes, let it execute")
    expect(row.locator(".tag")).to_have_text("confirmed")
    assert 'look_up = "read"' in Path("pyproject.toml").read_text()
    assert "its code" in served.call("PATCH /tools", {"effects": {"refund": "read"}}, 400)["detail"]


def test_a_live_run_is_made_safe_then_compared_and_its_cause_accepted(served, page):
    copy_scenario("late-refund", "second")
    served.run(mode="dry")
    change("till.py", "FEE = 0", "FEE = 2.5")
    unfold(page, "Options")
    choose(page.locator("#run [name=mode]"), "live")
    press(page, "Run all")
    press(page, "Run in safe mode instead")
    follow(page, "Open report 2")
    assert not Path("refunds.log").exists()

    follow(page, "Compare")
    expect(page.locator("#broke tbody tr")).to_contain_text(["late-refund", "second"])
    choose(page.get_by_label("Before"), "2")
    choose(page.get_by_label("After"), "1")
    follow(page.locator("#healed"), "second")
    follow(page, "Report 2")

    page.get_by_role("link", name="Review: refund: wrong amount").click()
    press(page, "Accept for 2 scenarios")
    page.get_by_label("This loosens what the agent may write").check()
    press(page, "Accept all")
    said(page).to_have_text("Accepted late-refund, second.")
    expect(page.locator("#causes")).to_contain_text("Nothing to review")


def test_one_of_150_scenarios_is_found_and_can_be_run_on_a_phone(served, page):
    copy_scenario("late-refund", LONG_NAME, *(f"order-{number:03}" for number in range(148)))
    served.call(f"PATCH /cases/{LONG_NAME}", {"tags": ["damage", "europe", "returns", "vip"]})
    served.run("late-refund")
    page.reload()
    rows = page.locator("#cases tbody tr")
    for size in (LAPTOP, PHONE):
        page.set_viewport_size(size)
        for part in (page.locator("#activity"), page.get_by_role("searchbox"), rows.first):
            expect(part).to_be_in_viewport(ratio=1)
    expect(page.locator("#cases")).to_contain_text("1–50 of 150 scenarios")
    page.get_by_role("searchbox").fill("ORDER-14")
    expect(rows).to_have_count(8)
    expect(page.get_by_role("button", name="Run these 8")).to_be_visible()

    page.get_by_role("searchbox").fill("")
    choose(page.get_by_label("Tag", exact=True), "vip")
    page.reload()
    expect(rows).to_have_count(1)
    rows.scroll_into_view_if_needed()
    for part in (rows.get_by_text(LONG_NAME), rows.get_by_text("vip"), rows.get_by_text("Run")):
        expect(part).to_be_in_viewport(ratio=1)
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]


def test_a_thread_is_found_by_its_conversations_id_or_by_any_of_its_words(served, page):
    run_program(TICKETS)
    page.goto(f"{served.origin}{name_other_agent().removeprefix('/api')}/threads")
    expect(page.locator("#threads")).to_contain_text("5 threads")
    page.wait_for_load_state()
    found = {"T-2": "two", "lamp came": "broken", "ärger": "ÄRGER", "zebra": "and so on"}
    for search, words in found.items():
        page.get_by_role("searchbox").fill(search)
        expect(page.locator("#threads tbody th")).to_have_text([re.compile(words)])
