"""The threads, pool jobs and tasks that an agent starts, and may leave running.

An agent can return its reply while work that it started goes on to call tools. Those calls belong
to the run, so we wait a moment for the work before the next turn or the verdict.
"""

import asyncio
import threading
import time
from typing import Any

from replaykit._instrument import clock

_SETTLING_SECONDS = 1.0
_POLL_SECONDS = 0.002


class StartedWork:
    def __init__(self) -> None:
        self._work: list[Any] = []

    def __contains__(self, work: object) -> bool:
        return work in self._work

    def add(self, work: Any) -> None:
        if not getattr(work, "daemon", False):
            self._work.append(work)

    def settle(self) -> None:
        deadline = clock.now() + _SETTLING_SECONDS
        for work in self._work:
            while _can_be_waited_for(work) and clock.now() < deadline:
                time.sleep(_POLL_SECONDS)
        self._work = []


def _can_be_waited_for(work: Any) -> bool:
    if isinstance(work, threading.Thread):
        return work.is_alive()
    if isinstance(work, asyncio.Task) and asyncio._get_running_loop() is not None:
        return False  # It cannot go on while we block its loop.
    return not work.done()
