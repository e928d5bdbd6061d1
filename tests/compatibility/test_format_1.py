"""What users stored with format 1 must always open. These files are never made again."""

import shutil
from pathlib import Path

import pytest
from attrs import evolve
from cli.shell import run, run_json
from compatibility import ledger

import replaykit
from replaykit._run.model import ToolCall

STORED = Path(__file__).with_name("format-1")


@pytest.fixture(autouse=True)
def stored():
    shutil.copytree(STORED / "recordings", "recordings")
    shutil.copytree(STORED / "state", ".replaykit")


def test_a_recording_opens_whole_and_replays():
    scenario = replaykit.load("invoice")
    locked, found, paid = scenario.golden.tool_calls
    assert (locked.error, found.result) == ("Locked: I-1", ledger.INVOICE)
    assert (paid.args["amount"], scenario.accepted[0].tool_calls[2].args["amount"]) == (49.9, 45)
    assert all(each.generated for each in scenario.criteria)
    for mode in ("live", "dry"):
        [trial] = replaykit.replay("invoice", mode=mode).trials
        assert trial.verdict.passed, trial
        assert trial.run.turns[0].output == "That is locked. Ask the desk."


def test_its_model_traffic_opens():
    golden = replaykit.load("late-refund").golden
    assert [call.model for call in golden.model_calls] == ["scripted"] * 7
    assert [each.name for each in golden.model_calls[0].tool_requests] == ["lookup_order"] * 2
    assert golden.instructions.startswith("You are a shop's support agent.")


def test_a_scenario_file_with_every_key_still_passes():
    report = replaykit.replay("written", mode="live", judge=lambda *given: 7)
    report.assert_passed()
    assert len(report.trials[0].verdict.checks) == 10


def test_an_export_imports():
    run("import --root elsewhere --agent compatibility.ledger:clerk", str(STORED / "export.json"))
    assert replaykit.load("invoice", root="elsewhere").golden == replaykit.load("invoice").golden


def test_the_history_opens_and_takes_more():
    report = run_json("history 1")
    assert (report["counts"]["pass"], report["rating"]) == (4, 8)
    assert "It does." in run("show written --trial 2").stdout
    run("replay invoice")
    assert [each["id"] for each in run_json("history")] == [2, 1]


def test_captured_threads_open():
    assert "Paid $49.90" in run("threads last").stdout
    [health] = run_json("stats --window all")["agents"]
    assert health["total"] == 2


def test_accepting_loosens_the_generated_criteria():
    golden = replaykit.load("invoice").golden
    last = golden.turns[-1]
    calls = (*last.tool_calls, ToolCall("send_receipt", {"id": "I-17"}, "sent", turn=2, batch=9))
    other = evolve(golden, turns=(*golden.turns[:-1], evolve(last, tool_calls=calls)))
    scenario = replaykit.accept("invoice", other, force=True)
    assert "send_receipt" in scenario.path.read_text()
    assert "meaning" not in scenario.path.read_text()
    assert all(each.generated for each in scenario.criteria)
