"""What the page shows stays true as scenarios are deleted, replaced and made of threads."""

import re
from pathlib import Path

from server.browsing import expect, follow, press, unfold
from server.served_shop import AGENT, name_other_agent, run_program

import replaykit

TICKETS = """
import contextlib, replaykit, till
with replaykit.capture(sample=1):
    till.desk("Refund Y-8", [], "good")
    till.desk("Refund Z-9", [], "failed")
    with contextlib.suppress(LookupError):
        till.desk("Raise no such customer", [], "failed")
"""


def test_an_agent_outlives_its_only_scenario_and_a_namesake_starts_with_no_result(served, page):
    Path("pyproject.toml").write_text("")  # Now only the scenario names the agent.
    served.run(mode="dry")
    page.reload()
    row = page.locator("#cases").get_by_role("row", name="late-refund")
    expect(row.locator(".signs")).to_have_text("✓")

    follow(row, "late-refund")
    press(page, "Delete")
    press(page, "Delete scenario")
    page.wait_for_url(served.page)
    expect(page.get_by_label("Agent", exact=True)).to_have_value(re.compile(AGENT))
    expect(page.locator("main")).to_contain_text("late-refund was deleted")
    expect(page.locator("#reports")).to_contain_text("Report 1")
    follow(page, "Threads")
    expect(page.locator("#threads")).to_contain_text("2 threads")

    follow(page, "Scenarios")
    press(page, "Add")
    page.locator("#add").get_by_label("Name").fill("late-refund")
    page.locator("#add").get_by_label("Message").fill("Say hi")
    press(page, "Add scenario")
    expect(row).to_contain_text("No result")
    expect(row.locator(".signs")).to_have_count(0)


def test_a_failed_thread_keeps_every_turn_and_a_good_one_becomes_a_golden(served, page):
    run_program(TICKETS)
    page.goto(f"{served.origin}{name_other_agent().removeprefix('/api')}/threads")
    follow(page, "Refund Z-9")
    press(page, "Make a scenario")
    expect(page.get_by_label("It went wrong")).to_be_checked()
    page.get_by_label("Name", exact=True).fill("failed")
    press(page, "Save scenario")
    page.wait_for_url("**/cases/failed")
    for shown in ("Refund Z-9", "Raise no such customer", "49.9"):
        expect(page.locator("#inputs")).to_contain_text(shown, use_inner_text=True)

    follow(page, "Threads")
    follow(page, "Refund Y-8")
    press(page, "Make a scenario")
    page.get_by_label("Name", exact=True).fill("good")
    page.get_by_label("What a good reply is like").fill("Is polite.")
    press(page, "Save scenario")
    expect(page.locator("#golden")).to_contain_text("The recording passes")
    expect(page.locator("#criteria")).to_contain_text("Is polite.")
    assert replaykit.load("good").golden.turns[0].message == "Refund Y-8"


def test_a_traceback_leads_with_the_exception_and_has_only_the_agents_frames(served, page):
    served.add("raises", "Raise deep trouble")
    served.run("raises")
    page.reload()
    page.locator("#cases").get_by_role("img", name="fail").click()
    exception, frames = page.locator(".rk-outcome").first, page.locator(".rk-outcome").last
    expect(exception).to_contain_text("LookupError: deep trouble")
    expect(frames).to_be_hidden()
    unfold(page, "Details")
    expect(frames).to_contain_text("till.py", use_inner_text=True)
    expect(page.locator("main")).not_to_contain_text(str(Path(replaykit.__file__).parent))
