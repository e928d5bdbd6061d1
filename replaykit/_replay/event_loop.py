"""Where a conversation's async code runs.

A conversation is driven from a thread of its own. Whatever it has to await, it sends as a *step* to
a task on the shared event loop, and blocks until that step is done. The loop is shared because an
async client that was made on import belongs to the first loop that uses it. The task is the same
throughout, because a context manager may have to be left by the task that entered it.

One sync call in one agent holds up every async trial. A heartbeat on the loop measures that, so
that a replay can warn of it, and so that a trial that timed out while waiting is not blamed.
"""

import asyncio
import contextvars
import functools
import inspect
import os
import queue
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from attrs import field, frozen

from replaykit._intercept.context import ACTIVE, Activation, RunContext
from replaykit._run import clock
from replaykit._session.work import OUR_DAEMON

BLOCKING_SECONDS = 0.25
_HEARTBEAT = 0.05
_lock = threading.Lock()


@frozen
class _Step:
    function: Callable[[], Any]
    context: RunContext | None
    outcome: queue.SimpleQueue[tuple[Any, BaseException | None]] = field(factory=queue.SimpleQueue)


class AgentTask:
    """The task that runs one conversation's async code. It starts with the first step."""

    def __init__(self, loop: "SharedLoop") -> None:
        self.loop = loop
        self.task: asyncio.Task[Any] | None = None
        self.is_awaited = False
        """Whether the conversation is waiting for a step."""
        self._started: float | None = None
        self._steps: asyncio.Queue[_Step | None] = asyncio.Queue()
        self._is_busy = False

    @property
    def is_used(self) -> bool:
        return self._started is not None

    def run(self, function: Callable[[], Any]) -> Any:
        """Call a function on the loop, and await its result if need be."""
        step = _Step(function, ACTIVE.get())
        with Activation(None):
            if not self.is_used:
                self._start()
            self.loop.get().call_soon_threadsafe(self._steps.put_nowait, step)
        self.is_awaited = True
        try:
            result, error = step.outcome.get()
        except KeyboardInterrupt:
            self.cancel()  # Or else the steps that clean up would wait for this one.
            raise
        finally:
            self.is_awaited = False
        if error is not None:
            raise error
        return result

    def blocker(self) -> "asyncio.Task[Any] | None":
        """Return the task that is keeping the loop from our step, if any."""
        if self._started is None or not self.is_awaited:
            return None
        return self.loop.blocker(self._started)

    def cancel(self) -> None:
        """Cancel the step under way. Later steps, which clean up, still run."""
        self._soon(self._cancel_step)

    def close(self) -> None:
        """Let the task end once its steps are done."""
        self._soon(lambda: self._steps.put_nowait(None))

    def _start(self) -> None:
        self._started = clock.now()
        self.loop.get().call_soon_threadsafe(
            lambda: asyncio.create_task(self._take_steps()), context=contextvars.copy_context()
        )

    def _soon(self, action: Callable[[], object]) -> None:
        """Run an action on the loop from any thread, if the task has started."""
        if self.is_used:
            with suppress(RuntimeError):  # The caller's loop has been closed.
                self.loop.get().call_soon_threadsafe(action)

    def _cancel_step(self) -> None:
        if self._is_busy and self.task:
            self.task.cancel()

    async def _take_steps(self) -> None:
        """Run each step in the context of its sender, and send back its outcome."""
        self.task = task = asyncio.current_task()
        assert task is not None
        with self.loop:
            while step := await self._steps.get():
                result, failure = None, None
                self._is_busy = True
                try:
                    with Activation(step.context):
                        result = step.function()
                        if inspect.isawaitable(result):
                            result = await result
                except BaseException as error:
                    task.uncancel()
                    failure = error
                self._is_busy = False
                self.loop.measure()
                await asyncio.sleep(0)  # The callbacks that a step leaves are part of it.
                step.outcome.put((result, failure))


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
        """Return the loop, starting ours if the caller gave none."""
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
        """Count one task fewer as running on the loop."""
        self._tasks -= 1

    def blocker(self, since: float) -> "asyncio.Task[object] | None":
        """Return the task that has kept the loop from work that has waited *since* then, if any."""
        is_late = clock.now() - max(self._next_beat, since) > BLOCKING_SECONDS
        return asyncio.current_task(self._loop) if is_late else None

    def measure(self) -> None:
        """Note how late the heartbeat is, unless a module was imported: SDKs do that late."""
        if len(sys.modules) == self._modules:
            self.longest_block = max(self.longest_block, clock.now() - self._next_beat)

    def _beat(self) -> None:
        """Measure the delay since the last beat, and schedule the next while any task is left."""
        self._is_beating = self._tasks > 0
        if self._is_beating:
            self.measure()
            self._modules = len(sys.modules)
            self._next_beat = clock.now() + _HEARTBEAT
            self.get().call_later(_HEARTBEAT, self._beat)


@functools.cache
def _own_loop(pid: int) -> asyncio.AbstractEventLoop:
    """Start a loop on a thread. Each process needs one, as a fork leaves the thread behind."""
    loop = asyncio.new_event_loop()
    loop.time = clock.now  # type: ignore[method-assign]

    def run_forever() -> None:
        while True:
            with suppress(SystemExit, KeyboardInterrupt):  # Raised by some agent's task.
                loop.run_forever()

    threading.Thread(target=run_forever, name="replaykit-loop", daemon=OUR_DAEMON).start()
    return loop
