"""Drive an agent through its turns, for a trial or for the command line's `record`."""

import functools
import inspect
from collections.abc import AsyncGenerator, Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack
from typing import Any, Self

from replaykit._errors import UsageError
from replaykit._instrument.intercept import intercept
from replaykit._instrument.proxy import Proxy
from replaykit._instrument.recording.scope import RecordingScope
from replaykit._replay.driving.lane import Lane, as_raised
from replaykit._replay.driving.targets import Target


class Conversation:
    """While it is entered, the agent's fixtures exist. All runs on the agent's thread or task."""

    def __init__(self, target: Target, recorder: RecordingScope, lane: Lane) -> None:
        self.fixtures: dict[str, Any] = {}
        self._target = target
        self._spec = target.spec
        self._recorder = recorder
        self._lane = lane
        self._exits: AsyncExitStack
        recorder.provided.update(target.fixtures)

    async def __aenter__(self) -> Self:
        async with AsyncExitStack() as exits:
            exits.callback(self._lane.close)
            for name, factory in self._target.fixtures.items():
                try:
                    self.fixtures[name] = await self._entered(await self.call(factory), exits)
                except Exception as error:
                    raise UsageError(f"Making {name!r} raised {describe(error)}") from error
            self._exits = exits.pop_all()
        return self

    async def __aexit__(self, *exc_info: Any) -> None:
        try:
            await self._exits.aclose()
        except Exception as error:
            raise UsageError(f"Closing a fixture raised {describe(error)}") from error

    async def take_turn(self, inputs: dict[str, Any]) -> Any:
        """What the agent returned, or the chunks that it streamed. Its exceptions pass through."""
        signature = self._spec.signature
        args, kwargs = signature.call_arguments(inputs | self.fixtures)
        try:
            signature.given(args, kwargs)
        except TypeError as error:
            raise InputsDoNotFit(
                f"{self._spec.path()} cannot be called with {', '.join(inputs) or 'no inputs'}: "
                f"{error}. Anything that is not an input must come from provide=."
            ) from None
        agent = intercept(signature.fn, functools.partial(self._recorder.open_turn, self._spec))
        try:
            result = await self.call(lambda: agent(*args, **kwargs))
            if inspect.isasyncgen(result):
                return await self._lane.run(lambda: _drain(result))
            return list(result) if inspect.isgenerator(result) else result
        finally:
            for pause in self._recorder.settling(tasks=True):
                await self._lane.sleep(pause)

    async def call(self, fn: Callable[[], Any]) -> Any:
        """Call the user's code where the agent runs, as a SQLite connection requires."""
        if self._target.is_async:
            return await self._lane.run(fn)
        result = fn()
        return await self._lane.run(lambda: result) if inspect.isawaitable(result) else result

    async def _entered(self, made: Any, exits: AsyncExitStack) -> Any:
        cls = made.__class__ if type(made) is Proxy else type(made)
        if issubclass(cls, AbstractAsyncContextManager):
            value = await self._lane.run(made.__aenter__)
            exits.push_async_callback(self._lane.run, lambda: made.__aexit__(None, None, None))
            return value
        if hasattr(cls, "__enter__") and not isinstance(made, type):
            # In a list, so that what is entered is never mistaken for something to await.
            [value] = await self.call(lambda: [made.__enter__()])
            exits.push_async_callback(self.call, lambda: made.__exit__(None, None, None))
            return value
        return made


class InputsDoNotFit(UsageError):
    """The agent was not called at all."""


def describe(error: BaseException) -> str:
    error = as_raised(error)
    return f"{type(error).__name__}: {error}"


async def _drain(stream: AsyncGenerator[Any, Any]) -> list[Any]:
    return [chunk async for chunk in stream]
