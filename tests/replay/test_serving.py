"""What a dry run gives to the agent, and what it makes of a divergence."""

import asyncio
import contextlib
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from replay.trial_helpers import edit, expect, mail_tool, names, record

import replaykit


class OutOfStock(Exception):
    def __init__(self, sku, *, left):
        super().__init__(f"only {left} of {sku}")
        self.sku, self.left = sku, left


@pytest.mark.parametrize("error", [TimeoutError("too slow"), OutOfStock("A-1", left=2)])
def test_a_recorded_exception_is_caught_by_the_same_clause(error):
    caught = []

    @replaykit.tool
    def reserve(sku):
        raise error

    @replaykit.agent
    def support(message):
        try:
            reserve("A-1")
        except type(error) as same:
            caught.append(same)

    record(support)
    expect("pass")

    real, served = caught
    assert real is error
    assert served is not error
    assert (type(served), served.args, vars(served)) == (type(error), error.args, vars(error))


@pytest.mark.parametrize("swallowed", [Exception, BaseException])
@pytest.mark.parametrize("keeps_criteria", [True, False])
def test_an_agent_that_swallows_a_refusal_still_fails(swallowed, keeps_criteria):
    send_mail, sent = mail_tool()
    record(replaykit.agent(lambda message: "All done"))
    if not keeps_criteria:
        edit(criteria=[])

    def support(message):
        for to in "ab":
            with contextlib.suppress(swallowed):
                send_mail(to)
        return "All done"

    expect("fail", "turn 1, call 1: send_mail", agent=support)
    assert sent == []


def test_a_wrong_argument_is_reported_with_its_place_and_both_values():
    @replaykit.tool
    def refund(order, amount):
        return "ok"

    def agent_for(amount):
        return lambda message: refund("A-1", amount) if "Refund" in message else "Hello"

    record(replaykit.agent(agent_for(49.9)), "Hi", "Refund 49.9 for A-1")

    for mode in ("dry", "live"):
        words = ["turn 2, call 1: refund", "amount", "49.9", "499.0"]
        assert "499.0" in str(expect("fail", *words, mode=mode, agent=agent_for(499.0)).diff)


@pytest.mark.parametrize("inner_is_agent", [False, True])
def test_only_the_outer_of_two_nested_calls_is_matched_and_served(inner_is_agent):
    send_mail, sent = mail_tool()
    inner = replaykit.agent(lambda to: send_mail(to)) if inner_is_agent else send_mail

    @replaykit.tool
    def notify(to):
        return inner(to).upper()

    golden = record(replaykit.agent(lambda message: notify("a")))
    result = expect("pass")

    assert names(golden) == names(result.run) == ["notify"]
    assert len(golden.turns) == 1
    assert (result.run.output, sent) == ("SENT TO A", ["a"])


@pytest.mark.parametrize("mode", ["dry", "live"])
def test_eight_trials_of_four_threads_each_keep_their_own_calls(mode):
    together = threading.Barrier(1)
    executed = []

    @replaykit.tool
    def get_square(number):
        executed.append(number)
        return number**2

    @replaykit.agent
    def support(message):
        together.wait(60)
        with ThreadPoolExecutor(4) as pool:
            assert list(pool.map(get_square, range(50))) == [n**2 for n in range(50)]

    record(support)
    together = threading.Barrier(8)
    report = replaykit.replay(mode=mode, trials=8, concurrency=8)

    report.assert_passed()
    assert [trial.number for trial in report.trials] == list(range(1, 9))
    for trial in report.trials:
        assert sorted(call.args["number"] for call in trial.run.tool_calls) == list(range(50))
    assert len(executed) == (50 if mode == "dry" else 450)


def test_equal_calls_get_their_results_in_the_recorded_order():
    states = iter(["queued", "running", "done"])

    @replaykit.tool
    def poll(job):
        return next(states)

    record(replaykit.agent(lambda message: [poll(1) for _ in range(3)]))

    assert expect("pass").run.output == ["queued", "running", "done"]


def test_each_trial_gets_a_result_of_its_own():
    @replaykit.tool
    def get_cart():
        return ["book"]

    @replaykit.agent
    def support(message):
        (cart := get_cart()).append("pen")
        return cart

    record(support)
    report = replaykit.replay(mode="dry", trials=3)

    assert [trial.run.output for trial in report.trials] == [["book", "pen"]] * 3


def test_a_served_tool_does_not_change_its_arguments():
    @replaykit.tool
    def fill(cart):
        cart.append("book")

    @replaykit.agent
    def support(message):
        fill(cart := [])
        return cart

    assert record(support).output == ["book"]
    edit(criteria=[])
    assert expect("pass").run.output == []


def test_a_result_that_could_not_be_stored_is_refused_by_name():
    @replaykit.tool
    def get_state():
        return {"guard": threading.Lock()}

    @replaykit.agent
    def support(message):
        with contextlib.suppress(Exception):
            get_state()

    with pytest.warns(replaykit.ReplaykitWarning, match="cannot be stored"):
        record(support)

    expect("error", "get_state cannot be answered", "guard")


def test_a_stream_that_failed_midway_fails_at_the_same_point():
    @replaykit.tool
    def read_pages():
        yield 1
        raise ConnectionError("reset")

    @replaykit.agent
    def support(message):
        pages = []
        with contextlib.suppress(ConnectionError):
            pages.extend(read_pages())
            pages.append("end")
        return pages

    record(support)

    assert expect("pass").run.output == [1]


def test_a_stream_is_served_only_as_far_as_the_golden_read_it():
    @replaykit.tool
    def read_pages():
        yield from range(5)

    record(replaykit.agent(lambda message: next(read_pages())))

    expect("pass")
    expect("fail", "has no more recorded output", agent=lambda message: list(read_pages()))


def test_a_call_that_the_golden_gave_up_on_is_given_up_on_again():
    @replaykit.tool
    async def get_quote():
        await asyncio.Event().wait()

    @replaykit.agent
    async def support(message):
        try:
            return await asyncio.wait_for(get_quote(), 0.01)
        except TimeoutError:
            return "No quote"

    record(support)

    assert expect("pass").run.output == "No quote"


def test_arguments_that_do_not_fit_raise_type_error_as_they_would_live():
    send_mail, sent = mail_tool()
    record(replaykit.agent(lambda message: send_mail("a")))

    result = expect("fail", agent=lambda message: send_mail(recipient="a"))
    assert "TypeError" in result.run.turns[0].error
    assert sent == ["a"]
