from pathlib import Path

import pytest
from cli.shell import run, run_json
from suite.helpdesk import PROMPT, open_desk

import replaykit
from replaykit._demo.agent import CONVERSATIONS, support


@pytest.fixture
def desk():
    with open_desk(refunds=2, questions=1) as today:
        yield today


def files():
    return {path: path.read_bytes() for path in Path("recordings").rglob("*.*")}


def test_a_run_that_fails_the_criteria_replaces_nothing_unless_forced(desk):
    before = files()
    desk.prompt += " Pay in cents."
    output = run("record --again 'refund-*'", code=1).stdout
    assert "refund_order: wrong amount  (2 scenarios)" in output
    assert files() == before
    assert "generated again" in run("record --again refund-01 --force").stdout
    run("replay refund-01 --mode dry")
    run("check")
    assert desk.executed == []


def test_accepted_runs_and_the_users_criteria_stay(desk):
    file = Path("recordings/status-01/scenario.toml")
    file.write_text(f'{file.read_text()}\n[[criteria]]\nkind = "output"\nmentions = ["late"]\n')
    desk.prompt = f"{PROMPT} Give no figures."
    run("replay status-01 --mode dry", code=1)
    run("accept")
    text = file.read_text()
    desk.prompt = PROMPT.replace("brief", "kind")
    [renewal] = replaykit.record_again("status-*")
    scenario = replaykit.load("status-01")
    assert (renewal.is_renewed, file.read_text(), len(scenario.accepted)) == (True, text, 1)
    assert scenario.golden.instructions == desk.prompt


def test_only_live_executes_writes(desk):
    run("record --again refund-01 --reads fresh")
    assert desk.executed == ["get_order"]
    assert "will really execute: refund_order" in run("record --again refund-01 --live").stderr
    assert desk.executed == ["get_order", "get_order", "refund_order"]


def test_a_run_with_an_answer_that_safe_mode_lacked_becomes_no_golden(desk, project):
    (project / "pyproject.toml").write_text('tool.replaykit.reads = "recorded"')
    desk.prompt += " Read the policy."
    before = files()
    run("record --again refund-01 --force", code=2)
    assert files() == before


def test_a_write_that_got_a_made_up_value_becomes_no_golden():
    @replaykit.tool(effect="write")
    def send_card(to):
        return "sent"

    @replaykit.agent
    def greeter(message: str):
        if is_keen:
            send_card("Oslo")
        return "Hello."

    is_keen = False
    with replaykit.record("hello"):
        greeter("Hi.")
    is_keen = True
    [renewal] = replaykit.record_again(force=True)
    assert "send_card is a write with no recorded answer" in renewal.refusal


def test_a_conversation_with_a_history_and_fixtures_is_renewed():
    run("record late --agent replaykit._demo.agent:support", *_flags(CONVERSATIONS["late-refund"]))
    old = replaykit.load("late").golden
    [renewal] = replaykit.record_again(agent=support)
    new = replaykit.load("late").golden
    assert renewal.is_renewed
    assert [(t.input, t.carried) for t in new.turns] == [(t.input, t.carried) for t in old.turns]
    for mode in ("offline", "dry", "live"):
        replaykit.replay(mode=mode).assert_passed()


def test_written_scenarios_are_left_out_and_names_are_required(desk):
    run("add smoke --agent suite.helpdesk:support -m 'How late was A-1?'")
    assert len(run_json("record --again '*'")) == 3
    assert "no golden" in run("record --again smoke", code=2).stderr
    assert "use '*'" in run("record --again", code=2).stderr
    assert "only with --again" in run("record one two", code=2).stderr


def _flags(messages):
    return [word for message in messages for word in ("-m", message)]
