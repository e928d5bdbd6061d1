"""Where a conversation's async code runs.

Every lane is a task on one shared event loop, because an async client made at import belongs to
the first loop that uses it. It is one task throughout, because a context manager may have to be
left by the task that entered it.

A conversation is a coroutine, so that either a `HostLane` or a thread can run it. The thread does
that `without_loop`.
"""

import asyncio
import contextvars
import functools
import inspect
import queue
import time
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from typing import Any, TypeVar

from replaykit._instrument.active import ACTIVE, Activation, Strand
from replaykit._replay.driving.loop import SharedLoop

T = TypeVar("T")
Outcome = tuple[Any, BaseException | None]
Step = tuple[Callable[[], Any], Strand | None, queue.SimpleQueue[Outcome]]


class Lane:
    """For a conversation on a thread, which sends its steps over and blocks until each is done."""

    def __init__(self, loop: SharedLoop) -> None:
        self.loop = loop
        self.task: asyncio.Task[Any] | None = None
        self.is_awaited = False
        """Whether the conversation is waiting for the loop."""
        self._opened = 0.0
        self._steps: asyncio.Queue[Step | None] | None = None
        self._is_busy = False

    @property
    def is_used(self) -> bool:
        return self._opened > 0

    async def run(self, step: Callable[[], Any]) -> Any:
        """Call a function on the loop, and await its result if need be."""
        return self._send(step)

    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    def blocker(self) -> "asyncio.Task[Any] | None":
        """The task that is keeping the loop from its work, if one is."""
        return self.loop.blocker(self._opened) if self.is_awaited else None

    def cancel(self) -> None:
        """Cancel the step under way. Later steps, which clean up, still run."""
        self._soon(lambda: self._is_busy and self.task and self.task.cancel())

    def close(self) -> None:
        if self._steps is not None:
            self._soon(functools.partial(self._steps.put_nowait, None))

    def _soon(self, action: Callable[[], object]) -> None:
        if self.is_used:
            with suppress(RuntimeError):  # The caller's loop has been closed.
                self.loop.get().call_soon_threadsafe(action)

    def _send(self, step: Callable[[], Any]) -> Any:
        done: queue.SimpleQueue[Outcome] = queue.SimpleQueue()
        item = step, ACTIVE.get(), done
        with Activation(None):
            if self._steps is None:
                self._steps = asyncio.Queue()
                self._steps.put_nowait(item)
                self._open(functools.partial(self._serve, self._steps), contextvars.copy_context())
            else:
                self.loop.get().call_soon_threadsafe(self._steps.put_nowait, item)
        self.is_awaited = True
        try:
            result, error = done.get()
        finally:
            self.is_awaited = False
        if error is not None:
            raise error
        return result

    def _open(self, work: Callable[[], Awaitable[None]], context: contextvars.Context) -> None:
        async def whole() -> None:
            self.task = asyncio.current_task()
            with self.loop:
                await work()

        loop = self.loop.get()
        self._opened = time.monotonic()
        soon = loop.call_soon if loop is asyncio._get_running_loop() else loop.call_soon_threadsafe
        soon(lambda: asyncio.create_task(whole()), context=context)

    async def _serve(self, steps: "asyncio.Queue[Step | None]") -> None:
        while item := await steps.get():
            step, strand, done = item
            try:
                with Activation(strand):
                    outcome: Outcome = await self._perform(step), None
            except BaseException as error:
                outcome = None, error
            done.put(outcome)

    async def _perform(self, step: Callable[[], Any]) -> Any:
        self._is_busy = True
        try:
            result = step()
            return await result if inspect.isawaitable(result) else result
        except BaseException:
            if self.task:
                self.task.uncancel()
            raise
        finally:
            self._is_busy = False
            self.loop.measure()
            await asyncio.sleep(0)  # The callbacks that a step leaves on the loop are part of it.


class HostLane(Lane):
    """Runs all of a conversation on the loop, so that it needs no thread."""

    def host(self, conversation: Callable[[], Awaitable[None]]) -> None:
        self.is_awaited = True
        self._open(conversation, contextvars.Context())

    async def run(self, step: Callable[[], Any]) -> Any:
        return await self._perform(step)

    async def sleep(self, seconds: float) -> None:
        await self._perform(lambda: asyncio.sleep(seconds))


def without_loop(work: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine that awaits nothing but a plain `Lane`."""
    try:
        work.send(None)
    except StopIteration as end:
        result: T = end.value
        return result
    except RuntimeError as error:
        failure = as_raised(error)
    else:
        failure = RuntimeError("a conversation that has a thread of its own was suspended")
    raise failure


def as_raised(error: BaseException) -> BaseException:
    """Python turns a StopIteration, as from a bare `next`, into another error in a coroutine."""
    is_turned = type(error) is RuntimeError and str(error) == "coroutine raised StopIteration"
    return error.__cause__ if is_turned and error.__cause__ else error
