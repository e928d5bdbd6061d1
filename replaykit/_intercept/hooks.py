"""What the adapters share: a tool that a library calls in its own way.

`@replaykit.tool` learns a call's arguments from the function's signature. A library's tool has no
such signature: it is called with JSON text, a request or a context. So an adapter makes a `Hook`
for the tool, and hands it each call as a `Call`, which translates the arguments and the result
between the library's form and the recording's.
"""

import functools
import inspect
import json
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

from attrs import evolve, field, frozen

from replaykit._intercept.context import (
    Activation,
    StandIn,
    Watch,
    current_context,
    current_toolbox,
)
from replaykit._intercept.specs import Args, Kwargs, Signature, ToolSpec
from replaykit._intercept.tools import MARK, as_tool, begin_call, first_paragraph, summary
from replaykit._run.model import Effect
from replaykit._run.tree import lookup

_WRAPPED = "__replaykit_wrapped__"


class Call:
    """One call of a library's tool. A subclass translates it to a recording's form and back."""

    def __init__(self, given: Any, contexts: Iterable[Any] = ()) -> None:
        self.given = given
        self.contexts = contexts
        """What else the tool is handed, among which may be a framework's context or state."""

    def arguments(self) -> dict[str, Any]:
        """Return the model's arguments by name."""
        return dict(self.given) if isinstance(self.given, Mapping) else {"input": self.given}

    def record(self, result: Any, store: Callable[[Any], Any]) -> None:
        """Pass a real result to *store*, in the form to record, now or once it is complete."""
        store(result)

    def error_to_record(self, error: BaseException) -> BaseException:
        """Return a real exception in the form to record."""
        return error

    def served(self, value: Any) -> Any:
        """Return a recorded or faked value in the form that the library expects."""
        return value

    def served_error(self, error: Exception) -> Any:
        """Raise a recorded or faked exception, or return the library's form of it."""
        raise error


@frozen(eq=False, kw_only=True)
class Hook(ToolSpec):
    """A tool whose calls an adapter hands over, each with the means to execute it."""

    schema: Mapping[str, Any] = field(factory=dict)

    @property
    def origin(self) -> str:
        return ""

    @property
    def defaults(self) -> dict[str, Any]:
        defaults = {}
        for name, parameter in self.schema.get("properties", {}).items():
            if isinstance(parameter, dict) and "default" in parameter:
                defaults[name] = parameter["default"]
        return defaults

    def json_schema(self) -> Mapping[str, Any]:
        required = [name for name in self.schema.get("required") or () if name not in self.ignore]
        return {**self.schema, "required": required}

    def _named(self, args: Args, kwargs: Kwargs) -> dict[str, Any]:
        given: dict[str, Any] = args[0].arguments()
        return given | {name: value for name, value in self.defaults.items() if name not in given}

    def call(self, call: Call, execute: Callable[[], Any]) -> Any:
        """Execute a call and record it, or serve it, as the active run decides."""
        watch = begin_call(self, (call, *call.contexts), {})
        if watch is None:
            return execute()
        if watch.stand_in is None:
            with _executing(watch, call):
                return _record(watch, call, execute())
        try:
            with watch:
                value = watch.stand_in("value")
        except Exception as error:
            return call.served_error(error)
        return call.served(watch.returned(value))

    async def acall(self, call: Call, execute: Callable[[], Awaitable[Any]]) -> Any:
        """Do as `call` does, for an async tool."""
        watch = begin_call(self, (call, *call.contexts), {})
        if watch is None:
            return await execute()
        watch.delivery = "awaitable"
        if watch.stand_in is None:
            with _executing(watch, call):
                return _record(watch, call, await execute())
        return await _serve(watch, watch.stand_in, call)

    async def astream(
        self, call: Call, start: Callable[[], AsyncIterator[Any]], is_last: Callable[[Any], bool]
    ) -> AsyncIterator[Any]:
        """Do as `call` does, for a tool that streams its progress. Only its last event counts."""
        watch = begin_call(self, (call, *call.contexts), {})
        if watch is None:
            async for event in start():
                yield event
            return
        watch.delivery = "awaitable"
        if watch.stand_in is not None:
            yield await _serve(watch, watch.stand_in, call)
            return
        events = start()
        event = None
        while True:
            with _executing(watch, call):
                try:
                    event = await anext(events)
                except StopAsyncIteration:
                    break
            if is_last(event):  # The reader will not come back for more.
                yield _record(watch, call, event)
                return
            yield event
        _record(watch, call, event)

    async def note(self, call: Call, result: Any = None) -> None:
        """Record a step that takes effect in every mode, such as a hand-off to another agent."""

        async def given() -> Any:
            return result

        await self.acall(call, given)

    def around(self, fn: Any, describe: Callable[..., Call], is_async: bool = False) -> Any:
        """Wrap *fn* so that each call of it is this tool's. *describe* makes the `Call`."""

        def call(*args: Any, **kwargs: Any) -> Any:
            return self.call(describe(*args, **kwargs), lambda: fn(*args, **kwargs))

        async def acall(*args: Any, **kwargs: Any) -> Any:
            return await self.acall(describe(*args, **kwargs), lambda: fn(*args, **kwargs))

        return functools.wraps(fn)(acall if is_async or inspect.iscoroutinefunction(fn) else call)


_UNTYPED = Signature(lambda call: None)


@frozen
class WrapOptions:
    """The options of one call of `wrap`, from which an adapter makes its tools."""

    prefix: str
    effect: Effect | Mapping[str, Effect] | None
    ignore: tuple[str, ...]
    live: bool

    def effect_of(self, path: str) -> Effect | None:
        """Return the effect that `wrap` was given for a tool, with or without its prefix."""
        if isinstance(self.effect, Mapping):
            return self.effect.get(self.prefix + path, self.effect.get(path))
        return self.effect

    def announce_dispatcher(self, path: str) -> None:
        """Add a dispatcher to the toolbox, with those of its tools that `effect` names."""
        current_toolbox().add_dispatcher(path, self.prefix)
        for name in self.effect if isinstance(self.effect, Mapping) else ():
            current_toolbox().add(self.spec(name.removeprefix(self.prefix), None))

    def spec(
        self, name: str, description: str | None, schema: Any = None, read_only: bool | None = None
    ) -> Hook:
        """Make a tool that the library may have hinted to be *read_only*, or not to be."""
        effect = self.effect_of(name)
        if effect is None and read_only is not None:
            effect = "read" if read_only else "write"
        return Hook(
            name=self.prefix + name,
            signature=_UNTYPED,
            effect=effect,
            ignore=self.ignore,
            live=self.live,
            description=first_paragraph(description),
            schema=schema or {},
        )

    def hook(
        self, name: str, description: str | None, schema: Any = None, read_only: bool | None = None
    ) -> Hook:
        """Make the tool that the model knows as *name*, and add it to the toolbox."""
        hook = self.spec(name, description, schema, read_only)
        current_toolbox().add(hook, name)
        return hook

    def function(self, name: str, description: str | None, fn: Any, injected: Iterable[str]) -> Any:
        """Make a tool of the plain function behind a library's, as `@replaykit.tool` would."""
        spec = self.function_spec(name, fn, description=first_paragraph(description))
        spec = evolve(spec, ignore=(*self.ignore, *injected))
        current_toolbox().add(spec, name)
        return as_tool(spec)

    def function_spec(self, path: str, fn: Any, **fields: Any) -> ToolSpec:
        """Describe a function as the tool at *path*."""
        return ToolSpec(
            name=self.prefix + path,
            signature=Signature(fn),
            effect=self.effect_of(path),
            ignore=self.ignore,
            live=self.live,
            **{"description": summary(fn), **fields},
        )


def call_by_names(names: Iterable[str]) -> Callable[..., Call]:
    """Return a `describe` for `Hook.around`, for a function with these parameters."""

    def describe(*args: Any, **kwargs: Any) -> Call:
        return Call(dict(zip(names, args, strict=False)) | kwargs)

    return describe


def read_only_hint(hints: Any) -> bool | None:
    """Return whether MCP's hints call a tool read-only, in any spelling. None if they don't say."""
    for name in ("readOnlyHint", "read_only_hint", "read_only"):
        if isinstance(hint := lookup(hints, name), bool):
            return hint
    # By default a tool is not read-only, and only then does this hint mean anything.
    for name in ("destructiveHint", "destructive_hint", "destructive"):
        if isinstance(lookup(hints, name), bool):
            return False
    return None


def adopt_if_decorated(name: str, fn: Any) -> bool:
    """Check whether the function behind a library's tool already has `@replaykit.tool`.

    If so it keeps its own options, and the toolbox learns that the model knows it as *name*.
    """
    if isinstance(spec := getattr(fn, MARK, None), ToolSpec):
        current_toolbox().add(spec, name)
        return True
    return False


def add_inert_tools(*names: str) -> None:
    """Note what a framework offers the model as tools for its own ends, such as its output."""
    current_toolbox().add_inert(*names)


def is_excluded(name: str) -> bool:
    """Check whether the active trial excludes the tool that the model knows as *name*."""
    context = current_context()
    if context is None:
        return False
    toolbox = context.session.toolbox
    ours = toolbox.announced_name(name)
    return context.session.hides(ours) and ours in toolbox.names()


def is_test_run() -> bool:
    """Check whether the active run is a recording or a trial, and not one in production."""
    return (context := current_context()) is not None and context.session.is_test_run


def is_wrapped(thing: Any) -> bool:
    """Check whether an object has been wrapped in place."""
    return bool(vars(thing).get(_WRAPPED))


def mark_as_wrapped(thing: Any) -> bool:
    """Mark an object as wrapped in place. Return False if it already was."""
    if is_wrapped(thing):
        return False
    vars(thing)[_WRAPPED] = True
    return True


def as_text(value: Any) -> str:
    """Return a text as it is, and anything else as JSON."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)


def parse_if_json(text: Any) -> Any:
    with suppress(ValueError, TypeError):
        return json.loads(text)
    return text


async def _serve(watch: Watch, stand_in: StandIn, call: Call) -> Any:
    """Answer an async call from its stand-in, in the library's form."""
    try:
        with watch:
            value = await stand_in("awaitable")
    except Exception as error:
        return call.served_error(error)
    return call.served(watch.returned(value))


@contextmanager
def _executing(watch: Watch, call: Call) -> Iterator[None]:
    """Run a real tool's code inside its watch, and record an exception that it raises."""
    try:
        with Activation(watch.context):
            yield
    except BaseException as error:
        watch.raised(call.error_to_record(error))
        raise


def _record(watch: Watch, call: Call, result: Any) -> Any:
    """Record a real result, and return it untouched."""
    try:
        call.record(result, watch.returned)
    except Exception:
        watch.returned(result)  # As it is, then. What cannot be stored is refused when served.
    return result
