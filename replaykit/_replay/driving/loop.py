"""The event loop that async agents share, and whether something is blocking it.

One sync call in one agent holds up every async trial. A heartbeat on the loop measures that, so
that a replay can warn of it, and so that a trial that timed out while waiting is not blamed.
"""

import asyncio
import functools
import os
import sys
import threading
from contextlib import suppress

from replaykit._instrument import clock
from replaykit._instrument.recording.work import OUR_DAEMON

BLOCKING_SECONDS = 0.25
_HEARTBEAT = 0.05
_lock = threading.Lock()


class SharedLoop:
    """The caller's loop, or else ours. It has a heartbeat while it is entered, from any task."""

    def __init__(self, given: asyncio.AbstractEventLoop | None = None) -> None:
        self.longest_block = 0.0
        """The longest that it was kept from its work, in seconds."""
        self.thread: threading.Thread | None = None
        self._loop = given
        self._tasks = 0
        self._is_beating = False
        self._next_beat = 0.0
        self._modules = 0
        """How many had been imported at the last beat."""

    def get(self) -> asyncio.AbstractEventLoop:
        if self._loop is None:
            with _lock:
                self._loop = _own_loop(os.getpid())
        return self._loop

    def __enter__(self) -> None:
        self._tasks += 1
        if not self._is_beating:
            self.thread, self._next_beat = threading.current_thread(), clock.now()
            self._beat()

    def __exit__(self, *exc_info: object) -> None:
        self._tasks -= 1

    def blocker(self, since: float) -> "asyncio.Task[object] | None":
        """The task that is keeping it from work that has waited since then, if one is."""
        is_late = clock.now() - max(self._next_beat, since) > BLOCKING_SECONDS
        return asyncio.current_task(self._loop) if is_late else None

    def measure(self) -> None:
        """Time in which a module was imported does not count: SDKs load theirs on first use."""
        if len(sys.modules) == self._modules:
            self.longest_block = max(self.longest_block, clock.now() - self._next_beat)

    def _beat(self) -> None:
        self._is_beating = self._tasks > 0
        if self._is_beating:
            self.measure()
            self._modules = len(sys.modules)
            self._next_beat = clock.now() + _HEARTBEAT
            self.get().call_later(_HEARTBEAT, self._beat)


@functools.cache
def _own_loop(pid: int) -> asyncio.AbstractEventLoop:
    """One for each process: a fork does not take the loop's thread along."""
    loop = asyncio.new_event_loop()
    loop.time = clock.now  # type: ignore[method-assign]

    def run_forever() -> None:
        while True:
            with suppress(SystemExit, KeyboardInterrupt):  # Raised by some agent's task.
                loop.run_forever()

    threading.Thread(target=run_forever, name="replaykit-loop", daemon=OUR_DAEMON).start()
    return loop
