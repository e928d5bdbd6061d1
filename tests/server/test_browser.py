import re
import socket
from pathlib import Path

from server.browsing import choose, expect, fill, follow, press, said, save, unfold
from server.served_shop import AGENT, MARKUP, OTHER_AGENT, change, name_other_agent

import replaykit
from replaykit._assist.edits import apply_changes
from replaykit._suite.project import Project


def test_adding_a_case_running_all_stopping_and_accepting_a_trial(served, page):
    change("till.py", "FEE = 0", "FEE = 2.5")
    press(page, "Add")
    page.locator("#add").get_by_label("Name").fill("never-ends")
    page.locator("#add").get_by_label("Message").fill("Hang")
    press(page, "Add scenario")
    said(page).to_have_text("Added never-ends.")
    expect(page.locator("#cases")).to_contain_text("never-ends")

    activity = page.locator("#activity")
    unfold(page, "Options")
    choose(page.locator("#run [name=mode]"), "live")
    press(page, "Run all")
    expect(activity).to_contain_text("will really execute: refund")
    assert not Path("refunds.log").exists()
    press(page, "Go ahead")
    expect(activity).to_contain_text("1 of 2 trials")
    early = activity.get_by_role("link", name="late-refund").get_attribute("href")
    assert "47.4" in served.request("GET", early).text
    press(page, "Stop")
    expect(activity.get_by_role("heading")).to_have_text("Run stopped")
    expect(page.locator("#reports")).to_contain_text("Report 1")
    expect(page.locator("#accuracy")).to_contain_text("No run has covered all of the scenarios")

    page.locator("#cases").get_by_role("img", name="fail").click()
    expect(page.locator("del")).to_have_text("49.9")
    expect(page.locator("ins")).to_have_text("47.4")
    press(page, "Accept")
    expect(page.locator("#accept")).to_contain_text("47.4")
    page.get_by_label("This loosens what the agent may write").check()
    press(page, "Accept trial")
    expect(page.locator("#actions")).to_contain_text("accepted")
    assert replaykit.load("late-refund").accepted[0].tool_calls[1].args["amount"] == 47.4


def test_stop_lists_what_the_trials_that_it_cut_off_had_written(served, page):
    with socket.create_server(("127.0.0.1", 0)) as model:
        model.settimeout(90)
        served.add("waits", f"Wait {model.getsockname()[1]}")
        served.call("POST /runs", {"names": ["waits"], "mode": "live", "confirmed": True})
        with model.accept()[0]:
            page.reload()
            press(page, "Stop")
            expect(page.locator("#cut-off")).to_contain_text(write := 'refund(order="before"')
    assert Path("refunds.log").read_text() == "1\n"
    expect(page.locator("#activity h2")).to_have_text("Run stopped")
    served.run("late-refund")
    page.goto(f"{served.page}/reports/1")
    expect(page.locator(".cause")).to_contain_text(write)


def test_a_case_is_switched_off_and_a_stale_edit_is_refused_with_the_text_kept(served, page):
    page.get_by_role("switch").click()
    expect(page.get_by_role("switch")).not_to_be_checked()
    page.locator("#cases").get_by_role("link", name="late-refund").click()
    unfold(page, "Details")
    expect(editor := page.get_by_label("scenario.toml")).to_have_value(re.compile("enabled = f"))
    editor.fill(mine := f"# Mine.\n{editor.input_value()}")
    change("recordings/late-refund/scenario.toml", "enabled = false", "enabled = true")
    press(page, "Save")
    expect(page.get_by_role("alert")).to_contain_text("changed on disk")
    expect(editor).to_have_value(mine)

    follow(page, "Reports")
    page.goto(f"{served.page}/cases/late-refund")
    expect(editor).to_have_value(mine)
    expect(page.locator("#conflict")).to_contain_text("enabled = true")
    press(page, "Replace it with mine")
    said(page).to_have_text("Saved late-refund.")
    assert Path("recordings/late-refund/scenario.toml").read_text() == mine


def test_the_picker_agrees_with_the_page_after_back_and_the_mode_outlives_a_reload(served, page):
    name_other_agent()
    unfold(page, "Options")
    choose(page.locator("#run [name=mode]"), "dry")
    page.reload()
    expect(page.locator("#options summary")).to_have_text("Options mode: dry")
    choose(page.get_by_label("Agent", exact=True), label=OTHER_AGENT)
    expect(page.locator("#cases")).to_contain_text("No scenarios yet")
    page.go_back()
    expect(page.locator("#cases")).to_contain_text("late-refund")
    expect(page.get_by_label("Agent", exact=True)).to_have_value(re.compile(AGENT))


def test_a_fix_is_undone_by_its_own_button(served, page):
    for name in ("first.txt", "second.txt"):
        Path(name).write_bytes(b"new")
        apply_changes(Project.find(), {name: (b"new", b"newer")})
    page.reload()
    press(page, "Undo fix 2")
    said(page).to_have_text("Undone. Restored second.txt.")
    expect(page.locator("#fixes .row")).to_contain_text(["Undone", "Undo"])
    assert Path("first.txt").read_text() == "newer"


def test_bad_input_and_an_unreadable_scenario_are_explained(served, page):
    served.add("sound", "Say hi")
    change("recordings/late-refund/scenario.toml", "agent =", "agnet =")
    with page.expect_download() as download:
        follow(page, "Export")
    assert '"sound"' in Path(download.value.path()).read_text()
    said(page).to_contain_text(re.compile("Exported 1 scenario.*Left out late-refund.*agnet", re.S))

    press(page, "Import")
    broken = {"name": "old.json", "mimeType": "application/json", "buffer": b'{"format": '}
    page.get_by_label("File", exact=True).set_input_files(broken)
    press(page, "Import file")
    expect(page.get_by_role("alert")).to_contain_text("old.json")
    press(page, "Cancel")
    press(page, "Add")
    page.locator("#add").get_by_label("Name").fill(" ")
    press(page, "Add scenario")
    expect(page.get_by_role("alert")).to_have_text("The field 'name' is missing. Fill it in.")


def test_a_case_is_exported_deleted_imported_and_run_by_itself(served, page, tmp_path):
    with page.expect_download() as download:
        page.get_by_role("link", name="Export").click()
    download.value.save_as(file := tmp_path / "scenarios.json")
    page.goto(f"{served.page}/cases/late-refund")
    press(page, "Delete")
    press(page, "Delete scenario")
    page.wait_for_url(served.page)
    said(page).to_have_text("Deleted late-refund.")
    expect(page.locator("#cases")).to_contain_text("No scenarios yet")
    press(page, "Import")
    page.get_by_label("File", exact=True).set_input_files(file)
    press(page, "Import file")
    expect(page.get_by_role("status")).to_have_text("Imported late-refund.")

    served.add("other", "Say hi")
    unfold(page, "Options")
    choose(page.locator("#run [name=mode]"), "dry")
    page.locator("#run").get_by_label("Trials").fill("2")
    press(page, "Run late-refund")
    expect(page.locator("#reports")).to_contain_text("2 pass")
    assert not Path("refunds.log").exists()


def test_markup_and_escape_codes_stay_text_on_every_page(served, page):
    failed, good = (thread["id"] for thread in served.call("GET /threads"))
    name = '"><img src=x onerror="window.hit=1">'
    recorded = served.call(f"POST /threads/{good}/promote", {"name": name})
    written = {"name": "written", "message": f"Raise {MARKUP}", "tags": [name]}
    served.call("POST /cases", written)
    change("till.py", "FEE = 0", "FEE = 2.5")
    served.run(name, "written")
    pages = ["", "/threads", f"/threads/{failed}", "/reports/1", "/reports/1?view=grid"]
    pages += ["/review", *(f"/review/{cause['id']}" for cause in served.call("GET /review"))]
    for path in [*pages, "/trials/1", "/trials/2", f"/cases/{recorded['id']}", "/cases/written"]:
        page.goto(served.page + path)
        text = page.locator("main").text_content()
        assert "<img src=x onerror=" in text or path == "/cases/written"  # There, in fields.
        assert not {"\x1b", "\u202e"} & {*text}
        assert page.locator("main script, img[onerror]").count() == 0
        assert page.evaluate("window.hit") is None
    expect(page.get_by_label("Tags")).to_have_value(name)
    fill(page, "Message 2", "Say hi")
    save(page)
    assert replaykit.load("written").messages == (written["message"], "Say hi")


def test_a_report_of_a_thousand_trials_comes_a_page_at_a_time_with_failures_first(served, page):
    served.add("says-hi", "Say hi")
    served.add("wrong", "Raise trouble")
    served.run("says-hi", "wrong", trials=500)
    page.goto(f"{served.page}/reports/1")
    expect(page.locator("main")).to_contain_text("1,000 trials")
    expect(rows := page.locator("tbody tr")).to_have_count(50)
    expect(rows.first).to_contain_text("trouble")
    assert page.locator("*").count() < 2000
    page.get_by_role("link", name="Passed").click()
    page.get_by_role("link", name="Next").click()
    expect(rows.first).to_contain_text("says-hi #51")
    page.get_by_role("link", name="Grid").click()
    expect(rows).to_contain_text(["500/500"])
