import asyncio

import pytest
from criteria.talk import call, doing, holds, judge, run

import replaykit


def test_a_repeated_call_must_be_repeated_in_dry_mode():
    twice = doing(call("poll", job=1), call("poll", job=1))
    once = doing(call("poll", job=1))
    assert judge(twice, twice, "dry").passed
    assert not judge(twice, once, "dry").passed
    assert not judge(once, twice, "dry").passed
    assert judge(twice, once, "live").passed


def test_calls_are_paired_so_that_most_fit():
    steps = [{"tool": "get", "args": {"n": {"anything": True}}}, {"tool": "get", "args": {"n": 1}}]
    table = {"kind": "sequence", "order": "any", "steps": steps}
    assert holds(doing(call("get", n=1), call("get", n=2)), "dry", **table)
    assert not holds(doing(call("get", n=3), call("get", n=2)), "dry", **table)


def test_calls_made_together_may_start_the_other_way_round():

    @replaykit.tool
    async def weather(city: str):
        return {"Oslo": "snow", "Lima": "sun"}[city]

    def asking(*cities):
        @replaykit.agent
        async def agent(message: str):
            return dict(zip(cities, await asyncio.gather(*map(weather, cities)), strict=True))

        return agent

    with replaykit.record("weather"):
        asyncio.run(asking("Oslo", "Lima")("Weather?"))

    [swapped] = replaykit.replay(agent=asking("Lima", "Oslo"), mode="dry").trials
    assert swapped.verdict.passed
    assert swapped.run.output == {"Lima": "sun", "Oslo": "snow"}
    assert not replaykit.replay(agent=asking("Lima", "Lima"), mode="dry").passed


def test_arguments_are_the_same_however_they_are_passed():
    @replaykit.tool
    def store(a, b=2):
        return "ok"

    with replaykit.record("store"):
        replaykit.agent(lambda message: store(1, b=2))("Go")

    for same in (lambda message: store(a=1, b=2), lambda message: store(1)):
        replaykit.replay(agent=same, mode="dry").assert_passed()
    assert not replaykit.replay(agent=lambda message: store(1, 3), mode="dry").passed


@pytest.mark.parametrize(
    ("expected", "given", "is_same"),
    [
        (True, 1, False),
        (1, True, False),
        ("007", 7, False),
        (7, "007", False),
        (49.9, "49.90", True),
        (1, 1.0, True),
        (0.3, 0.1 + 0.2, True),
        ("2031-03-04T10:00", "2031-03-04 10:00:00", True),
    ],
)
def test_values_are_compared_by_meaning(expected, given, is_same):
    assert holds(doing(call("pay", x=given)), kind="calls", args={"x": expected}) == is_same


@pytest.mark.parametrize(
    ("fact", "reply", "is_found"),
    [
        (293847, "Your ticket is 1293847.", False),
        ("293847", "Your ticket is 2938470.", False),
        (1050, "That makes $1,050.00.", True),
        (1050, "Das macht 1.050,00 €.", True),
        (50, "That makes $1,050.00.", False),
        (49.9, "You owe -49.90.", False),
        ("A-17", "ご注文A-17は発送済みです", True),
        (293847, "工单号是293847。", True),
        ("A-1", "Order A-17 has shipped.", False),
        ("2031-03-04", "It is due on March 4th, 2031.", True),
        ("18:00", "It starts at 6 pm.", True),
        (3, "There are three.", True),
        ("Le Baratin", "Try **LE  BARATIN**.", True),
    ],
)
def test_a_fact_is_found_whole_and_in_any_spelling(fact, reply, is_found):
    assert holds(run("Well?", reply), kind="output", mentions=[fact]) == is_found


def test_a_call_that_moves_to_another_turn_fails_dry_and_names_the_turn():
    save = call("save", name="a")
    golden = run("Hi", "Hello", "Wait", "Yes.", "Now", save, "Done")
    early = run("Hi", "Hello", "Wait", save, "Yes.", "Now", "Done")
    assert judge(golden, early).passed
    assert "expected turn 3, got turn 2" in judge(golden, early, "dry").explanation


@pytest.mark.parametrize(
    ("calls", "message"),
    [
        (["get_a", "get_b", "get_c"], "call 3: get_c is not a tool that the golden called"),
        (["get_a", "get_b:2"], "call 2: get_b\n  n   expected 1, got 2"),
        (["get_b", "get_a"], "call 1: get_b is out of order: expected it after get_a"),
        (["get_a", "get_b", "get_b"], "call 3: get_b is one call too many"),
        (["get_a"], "a recorded call was never made: get_b"),
    ],
)
def test_each_kind_of_divergence_has_a_message_of_its_own(calls, message):
    def making(*specs):
        return doing(*(call(spec[:5], n=int(spec[6:] or 1)) for spec in specs))

    assert message in judge(making("get_a", "get_b"), making(*calls), "dry").explanation


def test_after_one_wrong_amount_the_run_goes_on_and_one_cause_is_reported():
    @replaykit.tool
    def charge(amount: int):
        return {"charged": amount}

    @replaykit.tool
    def book(seats: int):
        return "booked"

    def charging(amount):
        return replaykit.agent(lambda message: f"{charge(amount)['charged']} {book(amount // 50)}")

    with replaykit.record("trip"):
        charging(100)("Book it")

    [trial] = replaykit.replay(agent=charging(1000), mode="dry").trials
    assert trial.run.output == "100 booked"
    assert trial.verdict.explanation == "turn 1, call 1: charge\n  amount   expected 100, got 1000"


@pytest.mark.parametrize("place", [0, 2, 4])
def test_a_changed_one_of_several_identical_writes_is_named(place):
    calls = [call("update", id=1), call("find")] * 3
    changed = [*calls[:place], call("update", id=2), *calls[place + 1 :]]
    verdict = judge(doing(*calls), doing(*changed), "dry")
    assert verdict.explanation == f"turn 1, call {place + 1}: update\n  id   expected 1, got 2"
