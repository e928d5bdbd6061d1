import os
import shlex
import signal
import subprocess
from contextlib import suppress
from pathlib import Path
from xml.etree import ElementTree

import pytest
from cli.shell import COMMAND, child_environment, record, run, run_json
from markdown_it import MarkdownIt
from suite.screening import write

from replaykit.testing import ScriptedModel

FILES = "--junit out/junit.xml --markdown out/summary.md --html out/report.html"


@pytest.fixture
def suite():
    write("good", 'message = "Acme"\nexpected_tools = "research"\ntags = "fund"')
    write("gone", 'message = "Nowhere"\nset = "edge"')


def junit():
    suite = ElementTree.parse("out/junit.xml").find("testsuite")
    return suite, [int(suite.get(name)) for name in ("tests", "failures", "errors")]


@pytest.mark.usefixtures("suite")
def test_a_row_leaves_out_the_set_where_there_is_no_edge_case():
    assert run("replay good").stdout.splitlines()[1] == '  "Acme"  tools: research, notify'


@pytest.mark.usefixtures("suite")
def test_a_row_has_the_verdict_set_message_reason_and_tools():
    lines = run("replay --concurrency 1", code=1).stdout.splitlines()
    assert lines[0].startswith("gone  FAIL")
    assert "research failed: ConnectionError" in lines[0]
    assert lines[1] == '  edge, smoke test  "Nowhere"  tools: research'
    assert lines[3] == '  happy  "Acme"  tools: research, notify'
    scores = [line.split() for line in lines[4:]]
    for row in (["pass", "1"], ["fail", "1"], ["error", "0"], ["accuracy", "0.50"]):
        assert row in scores


@pytest.mark.usefixtures("suite")
def test_flags_select_scenarios():
    def ran(flags, code):
        return [trial["scenario"] for trial in run_json(f"replay {flags}", code=code)["trials"]]

    assert ran("--set edge", 1) == ["gone"]
    assert ran("--tag fund", 0) == ["good"]
    assert ran("--last-failed", 1) == ["gone"]


@pytest.mark.usefixtures("suite")
def test_a_disabled_scenario_is_mentioned_only_if_it_was_named():
    run("disable gone")
    assert "gone is disabled" in run("replay good gone").stderr
    assert "disabled" not in run("replay").output


@pytest.mark.usefixtures("suite")
def test_a_minimum_accuracy_forgives_failures_but_no_error(project):
    assert "meets the minimum" in run("replay --min-accuracy 0.5").stdout
    (project / "pyproject.toml").write_text("tool.replaykit.min_accuracy = 0.1")
    run("replay")
    assert "is below the minimum" in run("replay --min-accuracy 0.51", code=1).stdout
    write("torn", "=")
    run("replay", code=2)


@pytest.mark.usefixtures("suite")
@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--min-accuracy 90", "from 0 to 1"),
        ("--min-accuracy nan", "from 0 to 1"),
        ("--max-cost -1", "above 0"),
        ("--save-baseline pyproject.toml/baseline.toml", "cannot be written"),
        ("--min-scenario-accuracy 50", "from 0 to 1"),
        ("--junit pyproject.toml/junit.xml", "cannot be written"),
    ],
)
def test_a_bad_flag_exits_2_before_any_trial(flags, cause):
    assert cause in run(f"replay {flags}", code=2).stderr
    assert run_json("history") == []


@pytest.mark.usefixtures("suite")
@pytest.mark.parametrize("mistake", ["goood", "--trials 0", "--tag fnd", "--html pyproject.toml/a"])
def test_a_replay_that_cannot_start_leaves_its_files_as_they_were(mistake):
    run(f"replay good {FILES}")
    before = {path: path.read_bytes() for path in Path("out").iterdir()}
    run(f"replay {FILES} {mistake}", code=2)
    assert {path: path.read_bytes() for path in Path("out").iterdir()} == before


def test_the_hint_to_accept_is_a_command_that_works():
    record("'Pay one'")
    replay = "replay --agent cli.desk:hasty --mode dry --trials 2"
    hint = run(replay, code=1).stdout.partition("If this is intended: replaykit ")[2]
    run(hint.splitlines()[0])
    run(replay)


@pytest.mark.usefixtures("suite")
def test_there_is_no_hint_where_accept_would_refuse():
    record()
    assert "accept" not in run("replay --agent cli.desk:crashing", code=1).stdout
    assert "accept" not in run("replay gone", code=1).stdout


@pytest.mark.usefixtures("suite")
def test_the_files_tell_a_failure_from_an_error():
    write("torn", "=")
    run(f"replay {FILES}", code=2)
    suite, totals = junit()
    assert totals == [3, 1, 1]
    assert "ConnectionError" in suite.find("testcase[@name='gone']/failure").get("message")
    summary = Path("out/summary.md").read_text()
    for part in ("1 passed, 1 failed, 1 errored", "| good | 1/1 |", "FAIL gone", "ERROR torn"):
        assert part in summary
    page = Path("out/report.html").read_text()
    assert all(part in page for part in ("<html", "the register is down", "not valid TOML"))


def test_recorded_text_stays_text_in_every_output():
    name = "a|b <img src=x> *c* [d](e)"
    text = "]]><b>\x1b[2J\x01\uffff\n```\n<script>\n# Title | x"
    run("add", name, "--agent", "cli.desk:crashing", "-m", text)
    output = run(f"replay {FILES}", code=1, color=True).stdout
    output += run("show --trial 1", name, color=True).stdout + run("history 1", color=True).stdout
    assert "\x1b[2J" not in output
    assert "<img src=x>" not in Path("out/report.html").read_text()
    [case] = junit()[0].findall("testcase")
    assert case.get("name") == name
    assert r"]]><b>\x1b[2J\x01\uffff" in case.find("failure").text
    page = MarkdownIt("commonmark").enable("table").render(Path("out/summary.md").read_text())
    assert "<td>a|b &lt;img src=x&gt; *c* [d](e)</td>" in page
    assert "&lt;script&gt;" in page
    assert not any(tag in page for tag in ("<script", "<img", "<b>", "<h1", "<a ", "\x1b"))


@pytest.mark.usefixtures("suite")
def test_a_budget_stop_exits_2_and_is_not_green_in_junit(project):
    with ScriptedModel(lambda request: "Yes.") as model:
        (project / "spender.py").write_text(
            "import anthropic\n"
            f"client = anthropic.Anthropic(base_url={model.url!r}, api_key='unused')\n"
            "def agent(message):\n"
            "    messages = [{'role': 'user', 'content': message}]\n"
            "    client.messages.create(model='scripted', max_tokens=9, messages=messages)\n"
        )
        flags = f"--agent spender:agent --trials 9 --max-tokens 1 --min-accuracy 0 {FILES}"
        assert "over the budget" in run(f"replay gone {flags}", code=2).stdout
    assert junit()[1][1:] == [0, 1]


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
def test_ctrl_c_keeps_the_finished_trials_writes_the_files_and_exits_130(project):
    (project / "slow.py").write_text(
        "import threading\n"
        "def agent(message):\n"
        "    if message == 'Hang':\n"
        "        print('hanging', flush=True)\n"
        "        threading.Event().wait()\n"
        "    return 'Done.'\n"
    )
    for name, message in {"a": "Go", "b": "Hang", "c": "Go"}.items():
        write(name, f'message = "{message}"')
    with subprocess.Popen(
        [*COMMAND, *shlex.split(f"replay --agent slow:agent --concurrency 1 {FILES}")],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        # A shell starts its background jobs with the signal ignored.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        assert "hanging\n" in iter(process.stdout.readline, "")
        process.send_signal(signal.SIGINT)
        out, err = process.communicate(timeout=120)
    assert process.returncode == 130
    assert "1 passed, 0 failed, 0 errored (interrupted)" in out
    assert "Traceback" not in err
    assert junit()[1] == [2, 0, 1]
    [report] = run_json("history")
    assert (report["stopped"], report["counts"]["pass"]) == ("interrupted", 1)


@pytest.mark.skipif(os.name != "posix", reason="needs a pseudo-terminal")
@pytest.mark.usefixtures("suite")
def test_progress_is_shown_on_a_terminal_only():
    ours, theirs = os.openpty()
    command = [*COMMAND, "replay"]
    with subprocess.Popen(command, stdout=theirs, stderr=theirs, env=child_environment()):
        os.close(theirs)
        shown = b""
        with open(ours, "rb", buffering=0) as terminal, suppress(OSError):
            while chunk := terminal.read(4096):
                shown += chunk
    assert b"[##########----------] 1/2" in shown
    assert "[#" not in run("replay", code=1).output
