"""What users store with the second release must always open. These files are never made again."""

import shutil
from pathlib import Path

import pytest
from cli.shell import run, run_json
from compatibility import teller

import replaykit

STORED = Path(__file__).with_name("release-2")


@pytest.fixture(autouse=True)
def stored():
    shutil.copytree(STORED / "recordings", "recordings")
    shutil.copytree(STORED / "state", ".replaykit")


def test_a_safe_scenario_gives_the_verdicts_that_it_gave():
    assert replaykit.replay().passed
    [trial] = replaykit.replay(agent=teller.hasty).trials

    assert (trial.mode, trial.verdict.status) == ("safe", "fail")
    assert "did not wait for the user's answer in turn 2" in trial.verdict.explanation


def test_a_learned_answer_is_served():
    [trial] = replaykit.replay(agent=teller.curious, reads="recorded").trials

    assert trial.run.tool_calls[0].result == {"id": "B-18", "total": 12.5}
    assert (trial.verdict.passed, trial.verdict.notes) == (True, ())


def test_an_accepted_run_keeps_its_adaptive_turns():
    [accepted] = replaykit.load("bill").accepted

    assert [turn.message for turn in accepted.turns[1:]] == ["Yes, pay it.", "Yes."]
    assert [turn.covers for turn in accepted.turns] == [(1,), (2,), ()]


def test_its_text_files_are_not_stale():
    assert "bill  OK" in run("check").stdout


def test_a_baseline_gates():
    options = {"baseline": STORED / "baseline.toml", "trials": 10}

    report = replaykit.replay(**options)
    assert report.passed
    assert [each.is_edited for each in report.gate.standings] == [False]
    assert replaykit.replay(agent=teller.hasty, **options).gate.status == "fail"


def test_an_export_imports_with_its_learned_answers():
    run("import --root elsewhere --agent compatibility.teller:teller", str(STORED / "export.json"))

    imported, original = replaykit.load("bill", root="elsewhere"), replaykit.load("bill")
    assert imported.golden == original.golden
    assert [call.result["id"] for call in imported.learned.tool_calls] == ["B-18"]


def test_the_history_opens_with_its_notes_and_takes_more():
    assert "are now stored" in run_json("history 2")["trials"][0]["explanation"]
    assert "did not wait" in run("diff bill --report 3").stdout
    assert "Are you sure?" in run("show bill --trial 1").stdout
    run("replay")
    assert [each["id"] for each in run_json("history")] == [5, 4, 3, 2, 1]


def test_the_captured_threads_take_more():
    with replaykit.capture(sample=1):
        teller.teller("Pay B-17", [])

    assert [each["status"] for each in run_json("threads")] == ["ok", "failed", "ok"]


def test_a_captured_thread_opens_with_all_its_turns():
    failed, whole = run_json("threads")

    assert (failed["status"], whole["status"]) == ("failed", "ok")
    run(f"record paid --from-thread {whole['id']}")
    assert [turn.message for turn in replaykit.load("paid").golden.turns] == ["Pay I-1", "Pay I-17"]
    replaykit.replay("paid").assert_passed()
