"""Give a recorded or faked answer to a tool's caller, in the form that the tool would have."""

import asyncio
import builtins
import copy
import datetime as dt
import inspect
import json
import math
import sys
import types
import typing
import uuid
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any, NoReturn, Self

from attrs import frozen

from replaykit._errors import AnswerNotAvailable, ToolError, UsageError
from replaykit._intercept.specs import Signature, ToolSpec
from replaykit._intercept.watch import delivery_of
from replaykit._replay.recorded import Script
from replaykit._run.classes import DEFAULT_FACTORIES, kind_of
from replaykit._run.convert import convert
from replaykit._run.decode import Unrestorable, decode, view
from replaykit._run.encode import encode
from replaykit._run.model import Delivery, ToolCall
from replaykit._run.tree import Tree, Typed
from replaykit._suite.scenario import Fake
from replaykit._text.facts import data_in
from replaykit._text.rejections import failed

_DEEPEST = 5
_SAMPLES: dict[Any, Any] = {
    type(None): None,
    str: "ok",
    bytes: b"ok",
    bool: True,
    dt.datetime: dt.datetime(2030, 1, 1, tzinfo=dt.UTC),
    dt.date: dt.date(2030, 1, 1),
    dt.time: dt.time(12),
    dt.timedelta: dt.timedelta(),
    uuid.UUID: uuid.UUID(int=1),
}


@frozen
class StandIn:
    """A faked result that must work: *preferred* if it fits the tool, or else one made up."""

    preferred: Any = "ok"


@frozen
class Answer:
    """What a served call gives its caller in place of the real result."""

    value: Any = None
    error: BaseException | None = None
    delivery: Delivery = "value"
    ran_out: Callable[[], NoReturn] | None = None
    """Set if the recorded caller stopped waiting, so that the rest is unknown."""
    is_text_from_log: bool = False

    def deliver(self, delivery: Delivery | None) -> Any:
        """Return or raise the answer as the tool would: directly, awaited or streamed."""
        forms = {
            "awaitable": self._awaited,
            "stream": self._stream,
            "async stream": self._async_stream,
        }
        return forms.get(delivery or self.delivery, self._result)()

    def _result(self) -> Any:
        if self.ran_out:
            self.ran_out()
        if self.error:
            raise self.error
        return self.value

    async def _awaited(self) -> Any:
        # A real tool would let other tasks run. One that was cancelled waits to be again.
        seconds = math.inf if self.ran_out else 0
        if asyncio._get_running_loop():
            await asyncio.sleep(seconds)
        elif trio := sys.modules.get("trio"):
            await trio.sleep(seconds)
        return self._result()

    def _stream(self) -> Iterator[Any]:
        yield from self.value if "stream" in self.delivery else [] if self.error else [self.value]
        self._result()

    async def _async_stream(self) -> AsyncIterator[Any]:
        for chunk in self._stream():
            yield chunk


def recorded_answer(
    call: ToolCall, outcome: Tree, tool: ToolSpec, script: Script, ran_out: Callable[[], NoReturn]
) -> Answer:
    """Rebuild a recorded call's answer, or raise `Unrestorable`.

    *outcome* is the call's recorded result, with this trial's fresh values in it.
    """
    if isinstance(outcome, Typed) and outcome.kind == "client":
        return Answer(_UnopenedClient(call.name, script), delivery=call.delivery)
    value = decode(outcome, "result")
    error = None if call.raised is None else decode(call.raised, "exception")
    if call.delivery == "transcript" and call.finished and error is None:
        value = _as_annotated(value, tool)
    return Answer(value, error, call.delivery, None if call.finished else ran_out)


def may_be_data(call: ToolCall, tool: ToolSpec) -> bool:
    """Check whether a logged result is JSON text that the real tool may have given as data."""
    if call.delivery != "transcript" or not isinstance(call.outcome, str):
        return False
    return tool.signature.hint("return") is Any and not isinstance(data_in(call.outcome), str)


def faked_answer(fake: Fake, tool: ToolSpec) -> Answer:
    """Build the answer that a scenario states for a faked tool."""
    if fake.raises is None:
        value = _faked_value(copy.deepcopy(fake.returns), tool)
        are_chunks = _streams(tool) and isinstance(value, list)
        return Answer(value, delivery="stream" if are_chunks else "value")
    name, _, message = fake.raises.partition(":")
    cls = getattr(builtins, name, None)
    if isinstance(cls, type) and issubclass(cls, Exception):
        with suppress(TypeError):  # A few need more than a message.
            return Answer(error=cls(message.strip()))
    return Answer(error=ToolError(fake.raises))


def _faked_value(returns: Any, tool: ToolSpec) -> Any:
    if not isinstance(returns, StandIn):
        return _as_annotated(returns, tool)
    hint = tool.signature.hint("return")
    if _streams(tool) and not isinstance(returns.preferred, list):
        return [_made_up(next(iter(typing.get_args(hint)), Any))]
    if hint is str and not isinstance(returns.preferred, str):
        return json.dumps(returns.preferred, default=str)
    try:
        return _as_annotated(returns.preferred, tool)
    except Unrestorable:
        return _made_up(hint)


def _made_up(hint: Any, depth: int = 0, field: str = "status") -> Any:
    """Make up a bland value of a type, which does not read as a rejection in that *field*.

    A rejected write counts as never made, so such a value would hide a wrong one.
    """
    for value in _bland_values(hint, depth):
        if not failed(ToolCall("", {}, outcome=encode({field: value}))):
            return value
    return None


def _bland_values(hint: Any, depth: int) -> Iterator[Any]:
    """Yield harmless values of a type, the most useful first."""
    hint = getattr(hint, "__supertype__", getattr(hint, "__value__", hint))
    origin, args = typing.get_origin(hint) or hint, typing.get_args(hint)
    if hint is None or depth > _DEEPEST:
        yield None
    elif origin is typing.Literal:
        yield from args
    elif origin in (typing.Union, types.UnionType, typing.Annotated):
        first = next(each for each in args if each is not type(None))
        yield from _bland_values(first, depth + 1)
    elif origin is tuple and ... not in args:
        yield tuple(_made_up(each, depth + 1) for each in args)
    elif origin in (Any, object) or not isinstance(origin, type):
        yield "ok"
    elif kind_of(origin) == "enum":
        yield from typing.cast(Iterable[Any], origin)
    else:
        yield _instance_or_mock(origin, args, depth + 1)
        if origin in (str, int, bool):
            yield origin()


def _instance_or_mock(cls: type, args: tuple[Any, ...], depth: int) -> Any:
    with suppress(Exception):  # The class may have rules of its own.
        return _instance(cls, args, depth)
    from unittest import mock

    return mock.MagicMock(spec=cls)


def _instance(cls: Any, args: tuple[Any, ...], depth: int) -> Any:
    def fields(hints: Mapping[str, Any]) -> dict[str, Any]:
        return {name: _made_up(hint, depth, name) for name, hint in hints.items()}

    kind = kind_of(cls)
    if cls in _SAMPLES:
        return _SAMPLES[cls]
    if kind in ("scalar", "text"):
        return cls("1")
    if kind == "model":
        required = {n: f.annotation for n, f in cls.model_fields.items() if f.is_required()}
        return cls.model_construct(**fields(required))
    if hasattr(cls, "__required_keys__"):
        return fields(typing.get_type_hints(cls))
    if kind in ("object", "namedtuple"):
        hints, named = typing.get_type_hints(cls), Signature(cls).named
        needed = [name for name, each in named.items() if each.default is each.empty]
        return cls(**fields({name: hints.get(name, Any) for name in needed}))
    if issubclass(cls, Mapping):  # Its caller will look for keys that we cannot know.
        return defaultdict(args[-1] if args and args[-1] in DEFAULT_FACTORIES.values() else str)
    if kind == "sequence":
        return cls()
    if issubclass(cls, Iterable) and issubclass(list, cls):
        return []
    raise TypeError(f"making a {cls.__name__} could have effects")


def _streams(tool: ToolSpec) -> bool:
    return "stream" in delivery_of(tool.signature.fn)


def _as_annotated(value: Any, tool: ToolSpec) -> Any:
    """Convert a transcript's text, or a scenario's data, to the tool's return type."""
    hint = tool.signature.hint("return")
    if hint in (Any, str, object) or _streams(tool):
        return value
    if hint in (None, type(None)):
        return None
    data = data_in(value)
    if isinstance(data, str):
        with suppress(ValueError):
            data = json.loads({"True": "true", "False": "false", "None": "null"}.get(data, data))
    try:
        return convert(data, hint)
    except UsageError as error:
        if isinstance(value, str) and str in typing.get_args(hint) and "|" in str(hint):
            return value
        name = getattr(hint, "__name__", hint)
        raise Unrestorable(f"result does not fit its annotation, {name}: {error}") from None


class _UnopenedClient:
    """Stands in for a client that a served call would have opened.

    It has the methods that the golden called on that client.
    """

    def __init__(self, path: str, script: Script) -> None:
        self._path, self._script = path, script

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        path = f"{self._path}.{name}"
        recorded = self._script.recorded(path)
        return _method_like(recorded) if recorded else _UnopenedClient(path, self._script)

    def __call__(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise _without_a_session(self._path)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: Any) -> None:
        pass

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exc_info: Any) -> None:
        pass


def _without_a_session(tool: str) -> AnswerNotAvailable:
    return AnswerNotAvailable(f"{tool} cannot execute: its session came from the recording")


def _method_like(calls: list[ToolCall]) -> Callable[..., Any]:
    """Make a method with the parameters of the recorded calls, which refuses to execute."""

    def method(*args: Any, **kwargs: Any) -> NoReturn:
        raise _without_a_session(calls[0].name)

    defaults = {name: view(call.arguments[name]) for call in calls for name in call.defaults}
    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    names = filter(str.isidentifier, calls[0].arguments)
    parameters = [inspect.Parameter(name, kind, default=defaults.get(name)) for name in names]
    rest = inspect.Parameter("_others", inspect.Parameter.VAR_KEYWORD)
    method.__signature__ = inspect.Signature([*parameters, rest])  # type: ignore[attr-defined]
    return method
