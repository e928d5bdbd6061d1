"""Where a conversation's async code runs.

Every lane is a task on one shared event loop, because an async client made at import belongs to
the first loop that uses it. It is one task throughout, because a context manager may have to be
left by the task that entered it.
"""

import asyncio
import functools
import inspect
import os
import queue
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from replaykit._instrument.active import ACTIVE, Activation, Strand

Outcome = tuple[Any, BaseException | None]
Step = tuple[Callable[[], Any], Strand | None, queue.SimpleQueue[Outcome]]
_HEARTBEAT = 0.05
BLOCKING_SECONDS = 0.25
_loop_lock = threading.Lock()


class Lane:
    def __init__(self, loop: asyncio.AbstractEventLoop | None = None) -> None:
        self.longest_block = 0.0
        """The longest that the loop was kept from its work, in seconds."""
        self.task: asyncio.Task[Any] | None = None
        self.thread: threading.Thread | None = None
        """The loop's."""
        self.is_awaited = False
        """Whether a caller is waiting for a step."""
        self.is_used = False
        self._loop = loop
        self._steps: asyncio.Queue[Step | None] = asyncio.Queue()
        self._is_busy = False
        self._next_beat = 0.0

    def run(self, step: Callable[[], Any]) -> Any:
        """Call a function on the loop, await its result if need be, and block until it is done."""
        done: queue.SimpleQueue[Outcome] = queue.SimpleQueue()
        strand = ACTIVE.get()
        with Activation(None):
            with _loop_lock:
                self._loop = self._loop or _shared_loop(os.getpid())
            if not self.is_used:
                self.is_used, self._next_beat = True, time.monotonic()
            self._loop.call_soon_threadsafe(self._take, (step, strand, done))
        self.is_awaited = True
        try:
            result, error = done.get()
        finally:
            self.is_awaited = False
        if error is not None:
            raise error
        return result

    def blocker(self) -> "asyncio.Task[Any] | None":
        """The task that is keeping the loop from its work, if one is."""
        is_late = self.is_awaited and time.monotonic() - self._next_beat > BLOCKING_SECONDS
        return asyncio.current_task(self._loop) if is_late else None

    def cancel(self) -> None:
        """Cancel the step under way. Later steps, which clean up, still run."""
        self._soon(lambda: self._is_busy and self.task and self.task.cancel())

    def close(self) -> None:
        self._soon(lambda: self._steps.put_nowait(None))

    def _soon(self, action: Callable[[], object]) -> None:
        if self._loop and self.is_used:
            with suppress(RuntimeError):  # The caller's loop has been closed.
                self._loop.call_soon_threadsafe(action)

    def _take(self, step: Step) -> None:
        self._steps.put_nowait(step)
        self.task = self.task or asyncio.create_task(self._serve())

    async def _serve(self) -> None:
        task = asyncio.current_task()
        self.thread = threading.current_thread()
        assert task is not None
        self._next_beat = time.monotonic()
        self._beat(task)
        while item := await self._steps.get():
            step, strand, done = item
            self._is_busy = True
            try:
                with Activation(strand):
                    result = step()
                    result = await result if inspect.isawaitable(result) else result
            except BaseException as error:
                task.uncancel()
                outcome: Outcome = None, error
            else:
                outcome = result, None
            self._is_busy = False
            self._measure()
            done.put(outcome)

    def _beat(self, task: asyncio.Task[Any]) -> None:
        self._measure()
        if not task.done():
            self._next_beat = time.monotonic() + _HEARTBEAT
            task.get_loop().call_later(_HEARTBEAT, self._beat, task)

    def _measure(self) -> None:
        self.longest_block = max(self.longest_block, time.monotonic() - self._next_beat)


@functools.cache
def _shared_loop(pid: int) -> asyncio.AbstractEventLoop:
    """One for each process: a fork does not take the loop's thread along."""
    loop = asyncio.new_event_loop()

    def run_forever() -> None:
        while True:
            with suppress(SystemExit, KeyboardInterrupt):  # Raised by some agent's task.
                loop.run_forever()

    threading.Thread(target=run_forever, name="replaykit-loop", daemon=True).start()
    return loop
