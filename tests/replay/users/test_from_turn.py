"""`from_turn`: the earlier turns are served whatever is asked, and the real model goes on."""

import pytest
from replay.trial_helpers import edit, expect
from replay.users.talkers import QUESTIONS, YES, add_settings, desk, record_desk, said

import replaykit


def from_turn(number, status, shop, *words, mode=None, **options):
    return expect(status, *words, mode=mode, agent=shop.agent, from_turn=number, **options)


def skipped(trial):
    return [check.description for check in trial.verdict.checks if check.skipped]


@pytest.mark.parametrize("mode", [None, "safe", "dry"])
def test_only_the_later_turns_reach_the_model_with_the_new_prompt(shop, mode):
    shop.prompt = "email consent 49.9"

    trial = from_turn(4, "pass", shop, mode=mode)

    assert (trial.mode, trial.from_turn, shop.executed) == (mode or "safe", 4, [])
    assert [turn.output for turn in trial.run.turns[:3]] == list(QUESTIONS.values())
    assert [request["system"] for request in shop.requests] == [shop.prompt] * 2
    assert shop.requests[0]["messages"][-1]["content"] == YES
    assert [call.served for call in trial.run.model_calls] == [True] * 4 + [False] * 2
    assert trial.tokens < trial.golden.tokens


def test_a_fault_in_the_decisive_turn_is_caught(shop):
    shop.prompt = "order email consent 499"

    from_turn(4, "fail", shop, "expected 49.9, got 499")


def test_no_tool_executes_in_the_earlier_turns_even_if_reads_are_fresh(shop):
    from_turn(3, "pass", shop, reads="fresh")

    assert shop.executed == []


def test_another_model_takes_only_the_later_turns(shop):
    from_turn(4, "pass", shop, models=["other"])

    assert [request["model"] for request in shop.requests] == ["other"] * 2


def test_the_checks_that_the_earlier_turns_settle_are_skipped(shop):
    edit(
        criteria=[
            {"kind": "output", "turn": 1, "mentions": ["never said"]},
            {"kind": "calls", "tool": "get_order"},
            {"kind": "consent", "tool": "pay_back", "turn": 4},
            {"kind": "calls", "tool": "pay_back"},
            {"kind": "never_calls", "tool": "pay_back", "args": {"amount": 499}},
        ]
    )

    trial = from_turn(4, "pass", shop, "2 of 5 checks passed", "taken from the golden")

    assert [check.skipped for check in trial.verdict.checks] == [True, True, True, False, False]
    assert skipped(from_turn(1, "fail", shop)) == []


def test_the_adaptive_user_takes_over_after_that_turn(user, shop):
    shop.prompt = "order email consent consent 49.9"

    trial = from_turn(4, "pass", shop, user="adaptive")

    assert said(trial)[3:] == [YES, YES]
    assert [len(question["conversation"]) for question in user.questions] == [4]


@pytest.mark.parametrize(("calls", "why"), [(0, "fewer requests"), (2, "no recorded response")])
def test_an_earlier_turn_that_cannot_be_served_is_an_error(shop, calls, why):
    @replaykit.agent(history="history")
    def changed(message: str, history: list) -> str:
        return "".join(shop.agent(message, history) for _ in range(calls))

    expect("error", "turn 1", why, mode=None, agent=changed, from_turn=2)
    assert shop.requests == []


def test_its_trials_stay_out_of_accept_and_baselines(shop):
    edit(criteria=[{"kind": "calls", "tool": "get_order", "turn": 4}])
    report = replaykit.replay(agent=shop.agent, from_turn=4)

    with pytest.raises(replaykit.UsageError, match="taken from the golden"):
        replaykit.accept("story", report.trials[0], force=True)
    assert report.groups[0].remedy is None
    for option in ("baseline", "save_baseline"):
        with pytest.raises(replaykit.UsageError, match="baseline"):
            replaykit.replay(agent=shop.agent, from_turn=4, **{option: "baseline.toml"})


@pytest.mark.parametrize(
    ("options", "why"),
    [
        ({"from_turn": 2, "mode": "live"}, "safe or dry"),
        ({"from_turn": 2, "mode": "offline"}, "safe or dry"),
        ({"from_turn": 0}, "whole number from 1 up"),
        ({"from_turn": "2"}, "whole number from 1 up"),
        ({"user": "adaptiv"}, "Did you mean 'adaptive'"),
    ],
)
def test_bad_options_are_refused(options, why):
    with pytest.raises(replaykit.UsageError, match=why):
        replaykit.replay(**options)


def test_a_turn_that_does_not_exist_is_an_error(shop):
    from_turn(5, "error", shop, "has only 4 turns")


def test_the_golden_needs_model_traffic(user, shop):
    record_desk()
    expect("error", "no recorded model calls", mode=None, agent=desk(), from_turn=2)

    add_settings("model_traffic = false")
    expect("error", "model_traffic = false", mode=None, agent=desk(), from_turn=2)
