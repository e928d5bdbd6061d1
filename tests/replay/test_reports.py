"""Running scenarios, and never reporting a pass that was not earned."""

import asyncio
import itertools

import pytest
from replay.trial_helpers import edit, expect, mail_tool, record

import replaykit


@replaykit.agent
def echo(message: str) -> str:
    return message


@pytest.mark.parametrize("is_async", [False, True])
def test_blocking_replay_works_inside_a_running_event_loop(is_async):
    async def async_echo(message):
        return message

    async def main():
        return replaykit.replay(agent=async_echo if is_async else echo)

    record(echo)

    assert asyncio.run(main()).passed


def test_an_agent_that_raises_fails_its_own_trial_only():
    for name in "abc":
        record(echo, name, name=name)

    def fragile(message):
        return {"a": "a", "c": "c"}[message]

    report = replaykit.replay(agent=fragile)

    assert [(t.scenario, t.verdict.status) for t in report.trials] == [
        ("a", "pass"),
        ("b", "fail"),
        ("c", "pass"),
    ]
    assert "turn 1: the agent raised KeyError: 'b'" in report.trials[1].verdict.explanation
    assert "in fragile" in report.trials[1].run.turns[0].error


@pytest.mark.parametrize("error", [SystemExit(0), KeyboardInterrupt(), asyncio.CancelledError()])
@pytest.mark.parametrize("is_async", [False, True])
def test_an_agent_that_exits_fails(error, is_async):
    def exits(message):
        raise error

    async def async_exits(message):
        raise error

    record(echo)

    expect("fail", type(error).__name__, agent=async_exits if is_async else exits)


def test_an_empty_folder_is_an_error():
    with pytest.raises(replaykit.ScenarioError, match="no scenarios"):
        replaykit.replay()


def test_a_misspelt_scenario_is_an_error_with_a_suggestion():
    record(echo)

    with pytest.raises(replaykit.ScenarioError, match="Did you mean 'story'"):
        replaykit.replay("stroy")


@pytest.mark.parametrize(
    ("option", "value"),
    [
        ("trials", 0),
        ("trials", 1.5),
        ("trials", True),
        ("concurrency", 0),
        ("timeout", -1),
        ("timeout", float("nan")),
        ("mode", "dyr"),
    ],
)
def test_an_option_out_of_range_is_an_error(option, value):
    record(echo)

    with pytest.raises(replaykit.UsageError, match=option):
        replaykit.replay(**{option: value})


def test_one_pass_among_errors_is_no_pass_and_shows_all_counts():
    for name in "abcd":
        record(echo, name=name)
    edit("b", agent="no_such_module:support")
    edit("c", mdoe="dry")
    (replaykit.load("d").path.parent / "golden.msgpack").unlink()

    report = replaykit.replay(mode="dry")

    assert not report
    assert report.accuracy == 0.25
    assert {trial.mode for trial in report.trials} == {"dry"}
    with pytest.raises(AssertionError, match="1 passed, 0 failed, 3 errored") as failure:
        report.assert_passed()
    for cause in ("no_such_module", "mdoe", "golden.msgpack"):
        assert cause in str(failure.value)


def test_accuracy_counts_trials_and_consistency_counts_scenarios():
    record(echo, "steady", name="steady")
    record(echo, "flaky", name="flaky")
    attempts = itertools.count()

    def support(message):
        assert message == "steady" or next(attempts)
        return message

    report = replaykit.replay(agent=support, trials=2)

    assert (report.accuracy, report.consistency) == (0.75, 0.5)
    assert replaykit.replay("steady").consistency is None


def test_settings_give_the_defaults_and_arguments_win(project):
    (project / "pyproject.toml").write_text("[tool.replaykit]\ntrials = 3\nroot = 'goldens'")
    record(echo)

    assert (project / "goldens/story/scenario.toml").exists()
    assert len(replaykit.replay().trials) == 3
    assert len(replaykit.replay(trials=2).trials) == 2


@pytest.mark.parametrize(
    "keys",
    [
        {"tools": {"send_mial": {"use": "recorded"}}},
        {"criteria": [{"kind": "calls", "tool": "send_mial"}]},
    ],
)
def test_a_misspelt_tool_is_an_error_before_anything_executes(keys):
    send_mail, sent = mail_tool()
    record(replaykit.agent(lambda message: send_mail("a")))
    edit(**keys)

    expect("error", "unknown tool 'send_mial'", "Did you mean 'send_mail'", mode="live")
    assert sent == ["a"]


@pytest.mark.parametrize(
    ("body", "status"), [("return db == [1]", "pass"), ("return False", "fail"), ("1 / 0", "error")]
)
def test_a_python_check_sees_the_fixtures_and_its_crash_is_an_error(project, body, status):
    (project / "state_checks.py").write_text(f"def saved(run, db):\n    {body}\n")

    @replaykit.agent(provide={"db": list})
    def support(message, db):
        db.append(1)

    record(lambda message: support(message, []))
    edit(criteria=[{"kind": "python", "function": "state_checks:saved"}])

    expect(status, mode="live")
