import json
import os
import shlex
import shutil
import subprocess

import pytest
from cli import desk
from cli.shell import CLERK, COMMAND, record, run, run_json
from run.round_trip import stored_bytes

KEY = "sk-" + "test0Planted1Key2For3Tests"
GENEROUS = "replay --agent cli.desk:generous"


def test_a_live_replay_announces_its_writes_and_a_dry_one_makes_none():
    record()
    desk.paid.clear()
    assert "pay  PASS  dry" in run("replay --mode dry").stdout
    assert desk.paid == []
    assert "really execute: pay_invoice" in run("replay --mode live").stderr
    assert desk.paid == [49.9]


def test_a_failure_exits_1_and_diff_shows_both_values():
    record()
    assert "replaykit diff pay" in run(GENEROUS, code=1).stdout
    for shown in (run("diff pay").stdout, json.dumps(run_json("diff pay")["diff"])):
        assert all(part in shown for part in ("pay_invoice", "amount", "49.9", "499"))


def test_an_error_outranks_a_failure(project):
    record()
    record("torn")
    (project / "recordings/torn/golden.msgpack").write_bytes(b"")
    assert run_json(GENEROUS, code=2)["counts"] == {"pass": 0, "fail": 1, "error": 1}


def test_json_is_all_that_is_on_standard_output():
    assert run_json(f"record pay {CLERK} -m I-1")["name"] == "pay"
    assert [trial["status"] for trial in run_json("replay --trials 2")["trials"]] == ["pass"] * 2
    [turn] = run_json("show pay")["golden"]["turns"]
    assert turn["tool_calls"][1]["args"] == {"number": "I-1", "amount": 49.9}
    [row] = run_json("list")
    assert (row["name"], row["turns"], row["calls"]) == ("pay", 1, 2)


def test_list_shows_the_sound_scenarios_and_names_the_broken(project):
    assert "no scenarios" in run("list").stdout
    record("'Pay/One'")
    record("torn")
    (project / "recordings/torn/scenario.toml").write_text("=")
    listed = run("list", code=2)
    assert listed.stdout.splitlines()[1].split()[:6] == [
        "Pay/One",
        "recorded",
        "happy",
        "yes",
        "safe",
        "1",
    ]
    assert "torn" in listed.stderr


def test_show_gives_the_golden_and_marks_the_users_criteria(project):
    record()
    with (project / "recordings/pay/scenario.toml").open("a") as file:
        file.write('\n[[criteria]]\nkind = "output"\nmentions = ["Paid"]\n')
    shown = run("show pay").stdout
    assert "  call pay_invoice\n    number: I-1\n    amount: 49.9\n    returned: paid\n" in shown
    assert shown.count("(yours)") == 1


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_git_shows_a_changed_golden_through_show_and_ignores_our_state(project):
    def git(*arguments):
        environment = {k: v for k, v in os.environ.items() if not k.startswith("GIT_")}
        environment |= {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
        return subprocess.check_output(["git", *arguments], text=True, env=environment)

    git("init", "-q")
    git("config", "diff.replaykit.textconv", shlex.join([*COMMAND, "show"]))
    (project / ".gitattributes").write_text("recordings/**/*.msgpack diff=replaykit\n")
    record()
    run("replay")
    git("add", ".")
    assert ".replaykit" not in git("ls-files")
    run("record pay --force --agent cli.desk:generous -m 'Pay I-1'")
    assert "-    amount: 49.9\n+    amount: 499.0\n" in git("diff", "--", "*.msgpack")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("replay pai", "Did you mean 'pay'"),
        ("replay --trials 0", "trials"),
        ("replay --mode wet", "'live', 'dry'"),
        ("replay --root empty", "empty"),
        ("show pai", "Did you mean 'pay'"),
        ("show junk.msgpack", "not a recording"),
        ("diff pay", "Run `replaykit replay` first"),
    ],
)
def test_bad_input_exits_2_with_its_cause(project, line, cause):
    record()
    (project / "junk.msgpack").write_text("junk")
    assert cause in run(line, code=2).output


def test_a_damaged_history_does_not_stop_a_replay_and_says_how_to_mend_it(project):
    record()
    (project / ".replaykit/history.db").write_text("not a database" * 100)
    assert "not in the history" in run("replay").stderr
    assert "delete it" in run("diff pay", code=2).stderr


def output_of_every_command(word):
    """The word is in a message, an argument, a nested result, a reply and two exceptions."""
    said = ["-m", f"Pay {word}", "-m", f"Pay bad/{word}"]
    results = []
    for flag in ("", "--json"):
        results += [
            run(f"record pay {CLERK} --force {flag}", *said, color=True),
            run(f"record lost {CLERK} {flag}", *said, "-m", f"crash {word}", code=2, color=True),
            run(f"show pay {flag}", color=True),
            run(f"show recordings/pay/golden.msgpack {flag}", color=True),
            run(f"list {flag}", color=True),
        ]
        for agent in ("generous", "crashing"):
            line = f"replay --mode dry --agent cli.desk:{agent} {flag}"
            results += [run(line, code=1, color=True), run(f"diff pay {flag}", color=True)]
    return "".join(result.output for result in results)


@pytest.mark.parametrize("secret", [KEY, "ACME-4711"])
def test_a_secret_is_in_no_file_and_no_output(project, secret):
    (project / "pyproject.toml").write_text("tool.replaykit.redact.patterns = ['ACME-\\d+']")
    output = output_of_every_command(secret)
    assert "<secret:1>" in output
    assert secret not in output
    assert secret.encode() not in stored_bytes(project)


def test_a_secret_in_a_transcript_is_in_no_file(project):
    log = [{"role": "user", "content": f"Use {KEY}"}, {"role": "assistant", "content": KEY}]
    (project / "log.json").write_text(json.dumps(log))
    assert KEY not in run("record log --from-messages log.json").output
    assert KEY.encode() not in stored_bytes(project / "recordings")


def test_recorded_escape_codes_stay_inert():
    output = output_of_every_command("I-1\x1b]0;title\x07\x1b[2J\x9b2J\u202e")
    assert r"\x1b[2J" in output
    for code in ("\x1b]", "\x07", "\x1b[2J", "\x9b", "\u202e"):
        assert code not in output
