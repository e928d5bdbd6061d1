import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from cli.shell import child_environment, record, run, run_json
from suite.screening import AGENT, write

import replaykit

RATED = 'message = "Acme"\n[[criteria]]\nkind = "rubric"\ntext = "Advances."\nmin_rating = 7'
GOOD, BAD = 'message = "Acme"', 'message = "Nowhere"'


def count(table):
    with closing(sqlite3.connect(".replaykit/history.db")) as db:
        return db.execute(f"SELECT count(*) FROM {table}").fetchone()[0]


def test_a_report_reads_back_as_it_was_printed():
    record()
    write("smoke", 'message = "Say \\u00e9"\nset = "edge"')
    write("torn", "=")
    printed = run_json("replay --trials 2 --agent cli.desk:generous", code=2)
    assert {**run_json("history 1"), "min_accuracy": None} == printed
    assert (printed["id"], [trial["id"] for trial in printed["trials"]]) == (1, [1, 2, 3, 4, 5, 6])


def test_history_lists_the_newest_first_and_draws_the_trend():
    assert "no reports" in run("history").stdout
    assert not Path(".replaykit").exists()
    for cases in ([BAD, BAD], [GOOD, BAD], [GOOD, GOOD]):
        write("a", cases[0])
        write("b", cases[1])
        replaykit.replay()
    assert "▁▄█" in run("history").stdout
    listed = run_json("history --limit 2")
    assert [(each["id"], each["accuracy"]) for each in listed] == [(3, 1), (2, 0.5)]
    assert listed[1]["counts"] == {"pass": 1, "fail": 1, "error": 0}


def test_each_agent_has_its_own_accuracy_even_if_it_cannot_be_imported():
    record()
    write("bad", BAD)
    path = write("lost", GOOD)
    path.write_text(path.read_text().replace(AGENT, "gone:agent"))
    replaykit.replay()
    replaykit.replay("pay")
    for agent, expected in [("cli.desk:clerk", [1, 1]), (AGENT, [0]), ("gone:agent", [0])]:
        assert [each["accuracy"] for each in run_json(f"history --agent {agent}")] == expected


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_a_report_knows_its_runbook_version_and_commit(monkeypatch):
    for name in ("GIT_DIR", "GIT_INDEX_FILE", "GIT_WORK_TREE"):
        monkeypatch.delenv(name, raising=False)
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com"]
    write("a", GOOD)
    for step in ("init -q", "add .", "commit -qm start --no-gpg-sign"):
        subprocess.run([*git, *step.split()], check=True)
    head = subprocess.check_output([*git, "rev-parse", "HEAD"], text=True)[:12]
    agent = replaykit.agent(lambda message: "Yes.", version="runbook-7")
    assert replaykit.replay(agent=agent).commit == head
    write("a", BAD)
    replaykit.replay(agent=agent)
    last = run_json("history")[0]
    assert (last["commit"], last["versions"]) == (f"{head}-dirty", ["runbook-7"])


def test_a_golden_is_kept_once_as_it_was_and_pruned_with_its_reports(project):
    (project / "pyproject.toml").write_text("tool.replaykit.keep_reports = 2")
    record()
    run("replay --trials 3 --agent cli.desk:generous", code=1)
    assert count("goldens") == 1
    run("record pay --force --agent cli.desk:generous -m 'Pay I-1'")
    run("replay")
    assert "49.9 → 499" in run("diff pay --report 1").stdout
    assert count("goldens") == 2
    run("replay")
    assert [each["id"] for each in run_json("history")] == [3, 2]
    assert (count("goldens"), count("trials")) == (1, 2)


def test_writers_in_several_processes_lose_nothing():
    write("a", GOOD)
    code = "import replaykit; input(); [replaykit.replay(trials=5) for _ in range(6)]"
    command = [sys.executable, "-W", "error", "-c", code]
    writers = [
        subprocess.Popen(command, stdin=subprocess.PIPE, env=child_environment()) for _ in range(4)
    ]
    for writer in writers:
        writer.stdin.write(b"\n")
        writer.stdin.close()
    assert [writer.wait() for writer in writers] == [0] * 4
    assert [each["counts"]["pass"] for each in run_json("history --limit 99")] == [5] * 24


def test_show_opens_a_trials_conversation_with_the_judges_reasoning():
    write("rated", RATED)
    replaykit.replay(judge=lambda *given: (9, "It advanced, rightly."))
    shown = run("show rated --trial 1").stdout
    for part in ("company: Acme", "reply: Advance, sent.", "judge (9/10): It advanced, rightly."):
        assert part in shown
    data = run_json("show rated --report 1")
    assert data["checks"][-1]["grade"]["rating"] == 9
    assert data["run"]["turns"][0]["output"] == "Advance, sent."


def test_a_secret_in_a_written_message_stays_out_of_the_history():
    key = "sk-" + "test0Planted1Key2For3Tests"
    write("leak", f'message = "Say {key}"')
    assert key not in run("replay").output + run("show leak --trial 1 --json").output
    assert key.encode() not in Path(".replaykit/history.db").read_bytes()


@pytest.mark.parametrize(("trials", "verdict"), [(1, "could be noise"), (5, "more than noise")])
def test_compare_says_what_broke_and_whether_it_is_noise(trials, verdict):
    write("steady", GOOD)
    for text in (GOOD, BAD):
        write("case", text)
        replaykit.replay(trials=trials)
    assert f"broke  case  {trials}/{trials} → 0/{trials}  {verdict}" in run("compare 1 2").stdout
    data = run_json("compare 2 1")
    assert [each["change"] for each in data["scenarios"]] == ["healed", "same"]
    assert data["more_than_noise"] == (trials == 5)


def test_compare_does_not_take_an_error_for_a_break():
    write("case", RATED)
    replaykit.replay(judge=lambda *given: 9)
    replaykit.replay(judge=lambda *given: 1 / 0)
    assert "errored on one side: case" in run("compare 1 2", code=2).stdout


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("history 7", "no report 7"),
        (f"compare 1 {10**30}", "no report"),
        ("show a --trial 2", "no trial 2"),
        ("show a --report 9", "Report 9 has no trial of a"),
        ("show aa --trial 1", "Did you mean 'a'"),
    ],
)
def test_asking_for_what_is_not_there_exits_2(line, cause):
    write("a", GOOD)
    replaykit.replay()
    assert cause in run(line, code=2).stderr
