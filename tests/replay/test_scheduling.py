"""Many trials at once: each runs once and on its own, and none that has ended is lost."""

import asyncio
import contextlib
import contextvars
import datetime as dt
import itertools
import os
import signal
import threading
import time

import pytest
from cli.shell import run_json
from replay.trial_helpers import edit, expect, names, record

import replaykit

PATIENCE = 60


@pytest.fixture(params=["plain", "async"])
def as_agent(request):
    """Turns an async function into each kind of agent. They run in different places."""
    record(replaykit.agent(lambda message: "Hello"))

    def convert(fn, **options):
        def plain(message, db=None):
            return asyncio.run(fn())

        async def awaited(message, db=None):
            return await fn()

        return replaykit.agent(plain if request.param == "plain" else awaited, **options)

    return convert


def test_each_trial_runs_once_within_the_limit_and_is_stored_under_its_own_id(as_agent):
    numbers, running, crowds = itertools.count(), set(), []

    async def agent():
        running.add(number := next(numbers))
        crowds.append(len(running))
        await asyncio.sleep(0.001 * (number % 7))
        running.remove(number)
        return f"Reply {number}"

    report = replaykit.replay(
        agent=as_agent(agent), trials=30, concurrency=5, judge=lambda *_: True
    )

    assert report.passed
    assert max(crowds) <= 5
    assert [trial.number for trial in report.trials] == list(range(1, 31))
    assert {trial.run.output for trial in report.trials} == {f"Reply {n}" for n in range(30)}
    stored = run_json("history 1")["trials"]
    assert [(t["id"], t["number"]) for t in stored] == [(t.id, t.number) for t in report.trials]


def test_a_trial_sees_no_context_of_its_caller_or_of_another_trial(as_agent):
    customer = contextvars.ContextVar("customer", default="nobody")
    customer.set("the caller's")

    async def agent():
        seen = customer.get()
        customer.set("a trial's")
        return seen

    report = replaykit.replay(agent=as_agent(agent), trials=3, concurrency=1)

    assert [trial.run.output for trial in report.trials] == ["nobody"] * 3


def test_a_later_trial_times_out_although_the_earlier_ones_ended(as_agent):
    numbers, over = itertools.count(1), threading.Event()

    async def agent():
        is_last = next(numbers) == 3
        while is_last and not over.is_set():
            await asyncio.sleep(0.01)
        return "Hello"

    report = replaykit.replay(agent=as_agent(agent), trials=3, concurrency=1, timeout=1.2)
    over.set()

    assert [trial.verdict.status for trial in report.trials] == ["pass", "pass", "fail"]
    assert "timed out" in report.trials[2].verdict.explanation


def test_ctrl_c_keeps_a_trial_that_has_ended(as_agent):
    numbers, over = itertools.count(1), threading.Event()

    async def agent():
        if (number := next(numbers)) == 3:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        while number > 1 and not over.is_set():
            await asyncio.sleep(0.01)
        return "Hello"

    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            replaykit.replay(agent=as_agent(agent), trials=4, concurrency=2)
    finally:
        signal.signal(signal.SIGINT, before)
        over.set()

    kept = run_json("history 1")
    assert (kept["counts"]["pass"], kept["stopped"]) == (1, "interrupted")


def test_a_secret_that_is_in_the_environment_only_during_its_trial_is_hidden(as_agent):
    @contextlib.contextmanager
    def logged_in():
        os.environ["SHOP_TOKEN"] = "correct-horse-battery"
        yield
        del os.environ["SHOP_TOKEN"]

    async def agent():
        return f"I used {os.environ['SHOP_TOKEN']}"

    agent = as_agent(agent, provide={"db": logged_in})
    trial = expect("pass", agent=agent, judge=lambda *_: True)

    assert trial.run.output == "I used <secret:1>"


@pytest.mark.parametrize("way", ["task", "callback"])
@pytest.mark.parametrize("fixtures", [{}, {"db": list}], ids=["no fixture", "fixture"])
def test_a_call_that_the_agent_left_on_the_loop_is_part_of_its_trial(way, fixtures):
    tasks, note = [], replaykit.tool(lambda: "noted", name="note", effect="read")

    async def later():
        await asyncio.sleep(0.02)
        note()

    @replaykit.agent(provide=fixtures)
    async def agent(message, db=None):
        if way == "task":
            tasks.append(asyncio.create_task(later()))
        else:
            asyncio.get_running_loop().call_soon(note)
        return "Hello"

    record(replaykit.agent(lambda message: note() and "Hello"))

    report = replaykit.replay(agent=agent, mode="dry", trials=20, concurrency=20)

    assert [names(trial.run) for trial in report.trials] == [["note"]] * 20


@pytest.mark.filterwarnings("ignore:The event loop")
def test_a_timeout_in_a_blocking_call_does_not_cancel_the_closing_of_a_fixture(as_agent):
    opened, closed = threading.Event(), threading.Event()

    @contextlib.asynccontextmanager
    async def connection():
        yield
        await asyncio.sleep(0.01)
        closed.set()

    async def agent():
        opened.set()
        time.sleep(0.4)

    expect("fail", "timed out", agent=as_agent(agent, provide={"db": connection}), timeout=0.25)

    assert not opened.is_set() or closed.wait(PATIENCE)


def test_a_run_is_dated_from_its_own_start():
    async def agent(message):
        began = dt.datetime.now().astimezone().isoformat(timespec="seconds")
        await asyncio.sleep(1.1 - time.time() % 1 if next(is_first, False) else 0)
        return began

    is_first = iter([True])
    record(replaykit.agent(lambda message: "Hello"))
    _, second = replaykit.replay(agent=agent, trials=2, concurrency=1).trials

    assert second.run.started == second.run.output


def test_a_check_or_a_fixture_that_runs_out_of_items_is_reported_as_that():
    record(replaykit.agent(lambda message: "Hello"))
    needy = replaykit.agent(lambda message, db: "Hello", provide={"db": iter([]).__next__})
    expect("error", "'db' raised StopIteration", agent=needy)

    edit(criteria=[{"kind": "python", "function": "replay.trial_helpers:first_call"}])
    assert "RuntimeError" not in expect("error", "StopIteration").verdict.explanation
