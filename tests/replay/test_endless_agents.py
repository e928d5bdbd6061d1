"""An agent that never ends is stopped, and holds up neither other trials nor the exit."""

import asyncio
import contextlib
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from replay.trial_helpers import PYTHON_CHECK, edit, expect, record

import replaykit
from replaykit._replay import attempt, event_loop, session

PATIENCE = 60


class Spinner:
    """Loops for ever, in each of the places where an agent can."""

    def __init__(self):
        self.started, self.stopped = threading.Event(), threading.Event()

    def plain(self, message):
        try:
            self.started.set()
            while True:
                with contextlib.suppress(Exception):
                    time.sleep(0.001)  # An interruption could leave an Event's lock held.
        finally:
            self.stopped.set()

    def in_pool(self, message):
        with ThreadPoolExecutor() as pool:
            pool.submit(self.plain, message).result()

    async def on_the_loop(self, message):
        self.plain(message)

    async def in_task(self, message):
        await asyncio.gather(self.on_the_loop(message))

    async def in_executor(self, message):
        await asyncio.to_thread(self.plain, message)

    async def after_cancelling(self, message):
        with contextlib.suppress(asyncio.CancelledError):
            self.started.set()
            await asyncio.Event().wait()
        await self.on_the_loop(message)


@pytest.fixture(autouse=True)
def _story(monkeypatch):
    monkeypatch.setattr(attempt, "GRACE_SECONDS", 0.02)
    monkeypatch.setattr(event_loop, "BLOCKING_SECONDS", 0.01)
    record(replaykit.agent(lambda message: "Hello"))


def time_out(agent, started, mode="dry"):
    """On a busy machine, a short timeout may come before the agent has begun."""
    timeout = 0.05
    while not started.is_set():
        expect("fail", "timed out", agent=agent, timeout=timeout, mode=mode)
        timeout *= 4


@pytest.mark.filterwarnings("ignore:The event loop")
@pytest.mark.parametrize("way", [name for name in vars(Spinner) if not name.startswith("_")])
@pytest.mark.parametrize("criteria", [[], [PYTHON_CHECK]], ids=["no check", "Python check"])
def test_a_loop_that_calls_nothing_is_stopped(way, criteria):
    edit(criteria=criteria)
    spinner = Spinner()
    spin = getattr(spinner, way)

    async def awaits(message):
        await spin(message)

    is_async = asyncio.iscoroutinefunction(spin)
    time_out(awaits if is_async else lambda message: spin(message), spinner.started)

    assert spinner.stopped.wait(PATIENCE)
    expect("pass", agent=lambda message: asyncio.sleep(0, "Hello"))


def test_a_real_tool_that_is_under_way_is_left_to_finish():
    started, go, finished = threading.Event(), threading.Event(), threading.Event()

    @replaykit.tool(effect="read")
    def transfer():
        started.set()
        go.wait(PATIENCE)
        finished.set()

    time_out(lambda message: transfer(), started, "live")
    finished.wait(attempt.GRACE_SECONDS * 5)
    go.set()

    assert finished.wait(PATIENCE)


@pytest.mark.filterwarnings("ignore:The event loop")
def test_a_trial_is_not_blamed_for_a_loop_that_another_blocks(monkeypatch):
    monkeypatch.setattr("replaykit._replay.scheduler._CLEANUP_SECONDS", 0)
    blocking, go = threading.Event(), threading.Event()

    async def block(message):
        blocking.set()
        go.wait(PATIENCE)

    async def blocked(message):
        return "Hello"

    other = threading.Thread(target=replaykit.replay, kwargs={"agent": block})
    other.start()
    try:
        assert blocking.wait(PATIENCE)
        expect("error", "other code kept the event loop", agent=blocked, timeout=0.1)
    finally:
        go.set()
        other.join()


@pytest.mark.parametrize("kind", ["plain", "async"])
def test_a_loop_of_tool_calls_is_stopped_although_it_swallows_errors(kind, monkeypatch):
    monkeypatch.setattr(session, "MOST_CALLS", 20)
    poll = replaykit.tool(lambda: "pending", name="poll")

    def plain(message):
        while True:
            with contextlib.suppress(Exception):
                poll()

    async def awaited(message):
        plain(message)

    agent = plain if kind == "plain" else awaited
    expect("fail", "stopped after 20 tool calls", agent=agent, mode="live")


def test_the_command_exits_although_a_pool_job_waits_for_ever():
    Path("stuck.py").write_text(
        "import asyncio, threading\n"
        "async def agent(message):\n"
        "    await asyncio.to_thread(threading.Event().wait)\n"
    )
    arguments = ["replay", "--agent", "stuck:agent", "--timeout", "0.3"]
    done = subprocess.run(
        [sys.executable, "-m", "replaykit", *arguments],
        capture_output=True,
        text=True,
        timeout=PATIENCE,
    )

    assert (done.returncode, "timed out" in done.stdout) == (1, True)
