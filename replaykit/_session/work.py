"""The threads, pool jobs and tasks that an agent starts, and may leave running.

An agent can return its reply while work that it started goes on to call tools. Those calls belong
to the run. So after each turn the work gets a moment to *settle*, and after the last one, the work
that the user's own code started gets longer to *finish*. A package's workers get no more than that
moment, since many of them never end.
"""

import asyncio
import threading
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, cast

from attrs import frozen

from replaykit._intercept.context import direct_caller
from replaykit._run import clock

_SETTLING_SECONDS = 1.0
_POLL_SECONDS = 0.002


class _OurDaemon(int):
    """True, but not the same object as `True`."""


OUR_DAEMON = cast(bool, _OurDaemon(True))
"""The `daemon` of a thread on which we run an agent.

A thread inherits that value from the one that makes it. So this tells the agent's ordinary
threads, which in production are no daemons, from those that it made daemons itself.
"""


@frozen
class OwnWork:
    """A thread, job or task that the user's code started."""

    work: Any
    place: str

    @property
    def must_end(self) -> bool:
        """Whether Python would wait for it at exit. Any other may be meant to go on for ever."""
        return not isinstance(self.work, asyncio.Task) and not _is_daemon(self.work)

    def __str__(self) -> str:
        kind = "a task" if isinstance(self.work, asyncio.Task) else "a thread"
        return f"{kind} that was started at {self.place}"


class StartedWork:
    """The threads, jobs and tasks that were started during one run."""

    def __init__(self) -> None:
        self._unsettled: list[Any] = []
        self._own: list[OwnWork] = []

    def __contains__(self, work: object) -> bool:
        return work in self._unsettled or any(work is each.work for each in self._own)

    def add(self, work: Any, is_the_agents: bool) -> None:
        """Take note of a thread, job or task. One from a tool or a fixture is not the agent's."""
        if not _is_daemon(work):
            self._unsettled.append(work)
        if is_the_agents and (frame := direct_caller()):
            place = f"{Path(frame.f_code.co_filename).name}, line {frame.f_lineno}"
            self._own.append(OwnWork(work, place))

    def settle(self) -> None:
        """Wait a moment for the work that was started since the last such wait."""
        _wait_for(self._unsettled, _SETTLING_SECONDS)
        self._unsettled = []

    def finish(self, seconds: float) -> None:
        """Wait up to *seconds* for the work that the user's own code started, and then settle."""
        deadline = clock.now() + seconds
        # Again and again, as one piece of work may start the next.
        while waiting := [each.work for each in self._own if _can_be_waited_for(each.work)]:
            if not _wait_for(waiting, deadline - clock.now()):
                break
        self.settle()

    def unfinished(self) -> list[OwnWork]:
        return [each for each in list(self._own) if _is_running(each.work)]


def _is_daemon(work: Any) -> bool:
    """Return whether the agent made a thread a daemon, as against inheriting that from ours."""
    flag = getattr(work, "daemon", False)
    return bool(flag) and flag is not OUR_DAEMON


def _wait_for(works: Sequence[Any], seconds: float) -> bool:
    """Wait for all of them, and return whether they ended in time."""
    deadline = clock.now() + seconds
    for work in works:
        while _can_be_waited_for(work):
            if clock.now() >= deadline:
                return False
            time.sleep(_POLL_SECONDS)
    return True


def _is_running(work: Any) -> bool:
    return work.is_alive() if isinstance(work, threading.Thread) else not work.done()


def _can_be_waited_for(work: Any) -> bool:
    """Return whether work is running, and can go on while this thread waits."""
    if isinstance(work, asyncio.Task):
        loop = work.get_loop()
        # It cannot go on while we block its loop.
        if loop is asyncio._get_running_loop() or not loop.is_running():
            return False
    return _is_running(work)
