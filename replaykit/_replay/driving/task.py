"""Where a conversation's async code runs.

A conversation is driven from a thread of its own. Whatever it has to await, it sends as a *step*
to a task on the shared event loop, and blocks until that step is done. The loop is shared because
an async client that was made on import belongs to the first loop that uses it. The task is the same
throughout, because a context manager may have to be left by the task that entered it.
"""

import asyncio
import contextvars
import inspect
import queue
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from attrs import field, frozen

from replaykit._instrument import clock
from replaykit._instrument.active import ACTIVE, Activation, Strand
from replaykit._replay.driving.loop import SharedLoop


@frozen
class _Step:
    function: Callable[[], Any]
    strand: Strand | None
    outcome: queue.SimpleQueue[tuple[Any, BaseException | None]] = field(factory=queue.SimpleQueue)


class AgentTask:
    """The task starts with the first step, so a sync agent never has one."""

    def __init__(self, loop: SharedLoop) -> None:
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
        finally:
            self.is_awaited = False
        if error is not None:
            raise error
        return result

    def blocker(self) -> "asyncio.Task[Any] | None":
        """The task that is keeping the loop from our step, if one is."""
        if self._started is None or not self.is_awaited:
            return None
        return self.loop.blocker(self._started)

    def cancel(self) -> None:
        """Cancel the step under way. Later steps, which clean up, still run."""
        self._soon(self._cancel_step)

    def close(self) -> None:
        self._soon(lambda: self._steps.put_nowait(None))

    def _start(self) -> None:
        self._started = clock.now()
        self.loop.get().call_soon_threadsafe(
            lambda: asyncio.create_task(self._take_steps()), context=contextvars.copy_context()
        )

    def _soon(self, action: Callable[[], object]) -> None:
        if self.is_used:
            with suppress(RuntimeError):  # The caller's loop has been closed.
                self.loop.get().call_soon_threadsafe(action)

    def _cancel_step(self) -> None:
        if self._is_busy and self.task:
            self.task.cancel()

    async def _take_steps(self) -> None:
        self.task = task = asyncio.current_task()
        assert task is not None
        with self.loop:
            while step := await self._steps.get():
                result, failure = None, None
                self._is_busy = True
                try:
                    with Activation(step.strand):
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
