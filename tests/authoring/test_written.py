from pathlib import Path

import pytest
from cli.shell import run as command
from cli.shell import run_json
from suite.screening import AGENT, EXECUTED, screen, verdict, write

import replaykit


def test_with_no_criteria_it_is_a_smoke_test_and_labelled_so():
    assert "smoke test" in command(f"add plain -m Acme --agent {AGENT}").stdout
    [trial] = replaykit.replay(mode="live").trials
    assert (trial.verdict.passed, trial.is_smoke_test, trial.message) == (True, True, "Acme")


def test_add_writes_every_field():
    write("other", 'message = "Hi"')
    command(
        "add strict -m Acme -m Bolt --rubric 'It \"rejects\".' --min-rating 8 "
        """--expect-tool research --set edge --tag slow --payload '{"floor": 500}'"""
    )
    scenario = replaykit.load("strict")
    assert (scenario.agent, scenario.source, scenario.set) == (AGENT, "written", "edge")
    assert (scenario.tags, scenario.expected_tools) == (("slow",), ("research",))
    assert scenario.rubrics[0].text == 'It "rejects".'
    [trial] = replaykit.replay("strict", mode="live", judge=lambda *given: 8).trials
    assert [turn.output for turn in trial.run.turns] == ["Reject.", "Reject."]
    assert trial.verdict.passed


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("add a", "needs a message or a payload"),
        ("add a -m ' '", "empty message"),
        ("add a -m x --min-rating 5", "needs a rubric"),
        ("add a --payload '[1]'", "payload"),
        ("""add a --payload '{"a": null}'""", "payload.a is null"),
        ("add taken -m x", "exists"),
        ("enable takn", "Did you mean 'taken'?"),
    ],
)
def test_bad_input_adds_nothing(arguments, cause):
    before = write("taken", 'message = "Hi"').read_text()
    assert cause in command(arguments, code=2).stderr
    assert [path.read_text() for path in Path("recordings").rglob("*.toml")] == [before]


def test_a_tool_error_fails_it_even_if_the_agent_copes():
    assert "research failed: ConnectionError" in verdict('message = "Nowhere"').explanation
    allowed = '[[criteria]]\nkind = "no_tool_errors"\nallow = ["research"]'
    assert verdict(f'message = "Nowhere"\n{allowed}').passed


def test_a_faked_error_does_not():
    assert verdict('message = "Acme"\n[tools.research]\nraises = "TimeoutError: slow"').passed
    assert EXECUTED == []


def test_only_a_happy_case_must_call_one_of_its_expected_tools():
    case = 'message = "Say hello"\nexpected_tools = ["research", "notify"]'
    assert "none of the expected tools" in verdict(case).explanation
    assert verdict(f'{case}\nset = "edge"').passed
    assert verdict(case.replace("Say hello", "Acme")).passed
    assert "Did you mean 'notify'" in verdict(case.replace("notify", "notfy")).explanation


def test_a_sequence_answers_call_by_call_in_each_trial():
    write(
        "case",
        'message = ["A", "B", "C", "D"]\n[tools."*"]\nreturns = "faked"\n[tools.research]\n'
        'sequence = [{ raises = "TimeoutError" }, { returns.revenue = 1 },'
        "{ returns.revenue = 999 }]",
    )
    for trial in replaykit.replay(trials=2).trials:
        replies = [turn.output for turn in trial.run.turns]
        assert replies == ["There is no data.", "Reject.", "Advance, faked.", "Advance, faked."]
    assert EXECUTED == []


def test_a_tool_with_nothing_recorded_fails_the_trial():
    result = verdict('message = "Acme"\n[tools.notify]\nuse = "recorded"')
    assert (result.status, EXECUTED) == ("fail", ["research"])
    assert "has no recorded or faked answer" in result.explanation


def test_dry_mode_with_no_golden_is_an_error():
    result = verdict('message = "Acme"', mode="dry")
    assert (result.status, EXECUTED) == ("error", [])


def test_a_written_scenario_can_be_recorded_over_and_keeps_its_criteria():
    own = '[[criteria]]\nkind = "output"\navoids = "sorry"'
    write("case", f'message = "Acme"\nset = "edge"\n[payload]\nfloor = 5\n{own}')
    with replaykit.record("case", force=True):
        screen("Bolt")
    scenario = replaykit.load("case")
    assert (scenario.source, scenario.set, scenario.message) == ("recorded", "edge", "Bolt")
    assert sum(not each.generated for each in scenario.criteria) == 1


def test_a_recorded_scenario_that_has_lost_its_golden_is_an_error():
    assert "has no golden.msgpack" in verdict("").explanation


@pytest.mark.parametrize("mode", ["dry", "offline"])
def test_a_written_scenario_that_must_follow_a_path_executes_nothing_and_says_why(mode):
    write("case", 'message = "Acme"')
    [trial] = replaykit.replay(mode=mode).trials
    assert (trial.verdict.status, list(EXECUTED)) == ("error", [])
    assert "Record one, or run it in safe mode." in trial.verdict.explanation


def test_only_enabled_scenarios_run_and_comments_survive():
    path = write("one", '# Mine.\nmessage = "Acme"\n[tools.notify]\nreturns = "x"')
    write("two", 'message = "Acme"')
    assert run_json("disable one") == {"disabled": ["one"]}
    assert [trial.scenario for trial in replaykit.replay().trials] == ["two"]
    assert "disabled" in command("replay one", code=2).stderr
    assert [row["enabled"] for row in run_json("list")] == [False, True]
    command("enable '*'")
    assert len(replaykit.replay().trials) == 2
    assert "# Mine." in path.read_text()


def test_a_removed_scenario_can_be_fetched_back():
    text = write("one", 'message = "Acme"').read_text()
    assert run_json("remove one") == {"removed": ["one"]}
    assert run_json("list") == []
    assert Path(".replaykit/removed/one/scenario.toml").read_text() == text
