"""A scenario's page: all that is typed is saved, nobody's edit is lost, and no TOML is needed."""

import re
from pathlib import Path

from server.browsing import await_end, choose, expect, fill, follow, press, said, save, unfold
from server.served_shop import change, scripted_model

import replaykit

FILE = Path("recordings/late-refund/scenario.toml")


def test_one_save_saves_every_field_and_keeps_what_someone_else_has_changed(served, page):
    page.goto(f"{served.page}/cases/late-refund")
    expect(live := page.get_by_role("switch", name="Live actions")).not_to_be_checked()
    live.check()
    save(page)
    expect(page.get_by_role("button", name="Run with live actions")).to_be_enabled()

    change(FILE, 'mode = "live"', 'mode = "safe" # Theirs.')
    fill(page, "Tags", "vip, two words")
    page.get_by_label("these points").fill("Says that it is refunded.\nIs brief.")
    choose(page.get_by_label("Use of look_up"), label="Fake an answer")
    fill(page, "Fake of look_up", '{"total": 5}')
    choose(page.get_by_label("Use of refund"), label="Exclude it")
    page.get_by_role("switch", name="Check 1", exact=True).click()  # This redraws the page.
    said(page).to_have_text("Switched off.")
    save(page)
    expect(live).not_to_be_checked()
    scenario = replaykit.load("late-refund")
    assert (scenario.mode, scenario.tags) == ("safe", ("vip", "two words"))
    assert "Says that it is refunded. Is brief." in str(list(map(str, scenario.criteria)))
    look_up, refund = scenario.tools["look_up"], scenario.tools["refund"]
    assert (look_up.returns, look_up.effect, refund.use) == ({"total": 5}, "read", "excluded")

    unfold(page, "Details")
    text = page.get_by_label("scenario.toml")
    text.fill(f"# Mine.\n{text.input_value()}")
    choose(page.locator("[name=mode]"), "dry")
    save(page)
    assert replaykit.load("late-refund").mode == "dry"
    assert {"Mine.", "Theirs."} <= {*FILE.read_text().split()}

    change(FILE, "vip", "urgent")
    fill(page, "Tags", "mine")
    press(page, "Save")
    expect(page.locator("#conflict")).to_contain_text("urgent, two words")
    press(page, "Discard")
    expect(page.get_by_label("Tags")).to_have_value("urgent, two words")


def test_a_check_that_changed_while_its_dialog_was_open_is_shown_and_can_be_saved(served, page):
    page.goto(f"{served.page}/cases/late-refund")
    press(page, "Change check 1")
    change(FILE, "args.amount = 49.9", "args.amount = 60")
    fill(dialog := page.get_by_role("dialog"), "args amount", "50")
    press(dialog, "Save check")
    expect(dialog.get_by_role("alert")).to_contain_text("Someone else has changed")
    expect(dialog.get_by_label("args amount")).to_have_value("60")
    fill(dialog, "args amount", "50")
    press(dialog, "Save check")
    said(page).to_have_text("Saved the check.")
    assert "args.amount = 50" in FILE.read_text()


def test_a_written_scenario_is_spelt_right_checked_as_typed_and_edited(served, page):
    press(page, "Add")
    fill(dialog := page.get_by_role("dialog"), "Name", "hard")
    fill(dialog, "Message", "Say hi")
    choose(dialog.locator("[name=set]"), "edge")
    fill(dialog, "Expected tools", "look_upp")
    unfold(dialog, "Details")
    fill(dialog, "Payload", '{"mesage": "Hi"}')
    press(dialog, "Add scenario")
    expect(dialog.get_by_role("alert")).to_contain_text(re.compile("'mesage'.*'look_up'", re.S))
    fill(dialog, "Expected tools", "look_up")
    fill(dialog, "Payload", "")
    press(dialog, "Add scenario")
    press(page, "Run hard")
    (failed := page.locator("#cases").get_by_role("img", name="fail")).wait_for()
    await_end(page)
    failed.click()

    follow(page, "Edit scenario")
    fill(page, "Message", "Refund A-1")
    fill(page, "Expected tools", "refund")
    save(page)
    expect(page.locator(".sentence").first).to_contain_text("Calls refund.")
    expect(page.locator("#criteria")).not_to_contain_text("look_up")
    press(page, "Run")
    expect(page.locator("#cases").get_by_role("img", name="pass")).to_be_visible()


def test_the_judges_quote_is_marked_and_the_new_run_is_recorded_and_taken_back(served, page):
    change("till.py", "That is refunded.", "That is NOT refunded, sorry.")
    ruling = {"explanation": "It denies it.", "passed": False, "quote": "is not refunded"}
    with scripted_model(ruling):
        served.run()
        page.goto(f"{served.page}/trials/1")
        expect(page.locator(".rk-field mark")).to_have_text("is NOT refunded")
        for is_forced, outcome in [(False, "tick the box"), (True, "has a new recording")]:
            page.goto(f"{served.page}/cases/late-refund")
            press(page, "Record again")
            page.get_by_label("even if it fails").set_checked(is_forced)
            press(page, "Start recording")
            expect(page.locator("#outcome")).to_contain_text(outcome)
            await_end(page)
    assert "NOT" in replaykit.load("late-refund").golden.output
    assert not Path("refunds.log").exists()

    follow(page, "Restore a deleted scenario")
    press(page, "Restore late-refund")
    expect(page.locator("#inputs")).to_contain_text("That is refunded.")
    assert len(served.call("GET /removed")) == 1
