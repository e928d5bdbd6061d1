"""Drive an agent through its turns, for a trial or for a chat that is recorded.

A conversation makes the agent's *fixtures*, such as its instance or a connection, calls the agent
once for each turn, and closes the fixtures again. All of the user's code runs in one place, as a
SQLite connection requires: on the calling thread for a sync agent, on one task for an async one.
"""

import functools
import inspect
from collections.abc import AsyncGenerator, Callable
from contextlib import AbstractAsyncContextManager, ExitStack
from pathlib import Path
from typing import Any, Self

from replaykit._errors import UsageError
from replaykit._intercept.agents import intercept_turns
from replaykit._intercept.frameworks import adapters
from replaykit._intercept.proxy import Proxy
from replaykit._intercept.specs import WORKSPACE
from replaykit._replay.event_loop import AgentTask
from replaykit._replay.targets import Target
from replaykit._session.session import RecordingSession


class Conversation:
    """One conversation with an agent. Its fixtures exist inside a `with` block."""

    def __init__(self, target: Target, session: RecordingSession, task: AgentTask) -> None:
        self.fixtures: dict[str, Any] = {}
        self.target = target = target.working_in(session.working_folder)
        self._spec = target.spec
        self._session = session
        self._task = task
        self._exits: ExitStack
        session.provided.update(target.fixtures)

    def __enter__(self) -> Self:
        with ExitStack() as exits:
            exits.callback(self._task.close)
            for name, factory in self.target.fixtures.items():
                try:
                    self.fixtures[name] = self._enter_fixture(self.call(factory), exits)
                except Exception as error:
                    raise UsageError(f"Making {name!r} raised {describe(error)}") from error
            self._exits = exits.pop_all()
        return self

    def __exit__(self, *exc_info: Any) -> None:
        try:
            self._exits.close()
        except Exception as error:
            raise UsageError(f"Closing a fixture raised {describe(error)}") from error

    def take_turn(self, inputs: dict[str, Any]) -> Any:
        """Call the agent, and return its result or its chunks. Its exceptions pass through."""
        signature = self._spec.signature
        args, kwargs = signature.call_arguments(inputs | self.fixtures)
        try:
            signature.given(args, kwargs)
        except TypeError as error:
            advice = (
                "If it needs an object such as a client, say how to make it with "
                "@replaykit.agent(provide=...)."
            )
            if str(error).endswith(repr(WORKSPACE)):
                advice = "Give the scenario a workspace: the folder that the agent works on."
            raise InputsDoNotFit(
                f"{self._spec.path()} cannot be called with {', '.join(inputs) or 'no inputs'}: "
                f"{error}. {advice}"
            ) from None
        open_turn = functools.partial(self._session.open_turn, self._spec)
        agent = intercept_turns(signature.fn, open_turn)
        try:
            result = self.call(lambda: agent(*args, **kwargs))
            if inspect.isasyncgen(result):
                return self._task.run(lambda: _drain(result))
            if inspect.isgenerator(result):
                return list(result)
            for adapter in adapters():
                if send := adapter.sender(result):
                    return self._task.run(send)
            return result
        finally:
            self._session.work.settle()

    def call(self, fn: Callable[[], Any]) -> Any:
        """Call the user's code where the agent runs, and await its result if need be."""
        if self.target.is_async:
            return self._task.run(fn)
        result = fn()
        if inspect.isawaitable(result):
            return self._task.run(lambda: result)
        return result

    def _enter_fixture(self, made: Any, exits: ExitStack) -> Any:
        """Enter a fixture if it is a context manager, sync or async, and return its value."""
        cls = made.__class__ if isinstance(made, Proxy) else type(made)
        if issubclass(cls, AbstractAsyncContextManager):
            value = self._task.run(made.__aenter__)
            exits.callback(self._task.run, lambda: made.__aexit__(None, None, None))
            return value
        if hasattr(cls, "__enter__") and not isinstance(made, type | Path):
            # In a list, so that what is entered is never mistaken for something to await.
            [value] = self.call(lambda: [made.__enter__()])
            exits.callback(self.call, lambda: made.__exit__(None, None, None))
            return value
        return made


class InputsDoNotFit(UsageError):
    """The inputs do not fit the agent's parameters, so it was not called at all."""


def describe(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}"


async def _drain(stream: AsyncGenerator[Any, Any]) -> list[Any]:
    return [chunk async for chunk in stream]
