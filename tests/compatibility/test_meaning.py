"""Criteria that name a `meaning`, as earlier releases wrote them, keep their verdicts.

The files in `meaning-N` hold verdicts of those releases, and are never made again.
"""

import hashlib
import json
import shutil
from pathlib import Path

import pytest
from cli.shell import run

import replaykit
from replaykit._run.model import ToolCall, ToolInfo, Turn
from replaykit._suite.migrate import migrate_scenario
from replaykit.criteria import Criterion

HERE = Path(__file__).parent


def status(row):
    calls = tuple(ToolCall(*each) for each in row.get("calls", ()))
    tools = {call.name: ToolInfo(description=row.get("description", "")) for call in calls}
    run = replaykit.Run((Turn("Do it.", reply=row.get("reply"), tool_calls=calls),), tools)
    file = {"format": 1, "criteria": [row["criterion"]]}
    migrate_scenario(file)
    return replaykit.evaluate(run, [Criterion.from_dict(file["criteria"][0])]).status


def changed_verdicts(meaning):
    lines = (HERE / f"meaning-{meaning}" / "verdicts.jsonl").read_text("utf-8").splitlines()
    assert len(lines) > 800
    return [row for row in map(json.loads, lines) if status(row) != row["status"]]


def test_the_verdicts_of_meaning_2_stand():
    assert changed_verdicts(2) == []


def test_of_meaning_1_only_false_alarms_have_changed():
    assert [row["status"] for row in changed_verdicts(1)] == ["fail"] * 31


@pytest.fixture
def invoice():
    shutil.copytree(HERE / "format-1" / "recordings", "recordings")
    return Path("recordings/invoice/scenario.toml")


def ban_of(scenario):
    [ban] = [each for each in scenario.criteria if each.kind == "no_other_writes"]
    return ban


def test_a_ban_of_meaning_1_stays_generated_and_counts_no_nested_write(invoice):
    ban = ban_of(replaykit.load("invoice"))

    assert (ban.generated, ban.nested) == (True, False)


def test_an_edited_ban_stays_edited(invoice):
    invoice.write_text(invoice.read_text().replace("allow.pay = 1", "allow.pay = 2"))

    ban = ban_of(replaykit.load("invoice"))

    assert (ban.generated, ban.allow) == (False, {"pay": 2})


def test_a_scenario_is_kept_live_by_the_changelogs_step_and_keeps_its_migrated_criteria(invoice):
    before = replaykit.load("invoice")

    run("disable invoice")
    run("enable invoice")
    invoice.write_text('mode = "live"\n' + invoice.read_text())

    after = replaykit.load("invoice")
    assert (before.mode, after.mode) == ("safe", "live")
    assert after.criteria == before.criteria


def test_routes_lose_their_meaning_and_stay_generated_when_the_file_is_rewritten():
    shutil.copytree(HERE / "release-2" / "recordings", "recordings")
    path = Path("recordings/bill/scenario.toml")
    # As release 0.2.0 wrote it, with its mark.
    path.write_text(
        path.read_text() + '\n[[criteria]]\nkind = "any_of"\nroutes = [\n'
        '  [{ kind = "no_tool_errors", meaning = 2 }],\n'
        '  [{ kind = "no_other_writes" }],\n]\ngenerated = "9a708567"\n'
    )
    before = replaykit.load("bill").criteria

    run("disable bill")

    after = replaykit.load("bill").criteria
    assert "meaning" not in path.read_text()
    assert after == before
    assert all(each.generated for each in (*before, *after, *after[-2].routes[0]))
    assert after[-2].routes[1][0].nested is False
    assert after[-1].kind == "outcome"
    assert '"\n\n[[criteria]]\nkind = "outcome"\n' in path.read_text()


def test_an_edited_criterion_still_stands_in_for_its_draft():
    refund = replaykit.tool(lambda amount: "ok", name="cancel_order")
    agent = replaykit.agent(lambda message: refund(5))
    with replaykit.record("it"):
        agent("Cancel 5.")
    path = replaykit.load("it").path
    draft = {"kind": "calls", "tool": "cancel_order", "args": {"amount": 5}}
    mark = hashlib.sha256(json.dumps(draft, sort_keys=True).encode()).hexdigest()[:8]
    path.write_text(
        'format = 1\n[[criteria]]\nkind = "calls"\ntool = "cancel_order"\nmeaning = 2\n'
        f'args.amount = {{ near = 5, tolerance = 1 }}\ngenerated = "{mark}"\n'
    )

    with replaykit.record("it", force=True):
        agent("Cancel 5.")

    calls = [each for each in replaykit.load("it").criteria if each.kind == "calls"]
    assert [each.generated for each in calls] == [False]
