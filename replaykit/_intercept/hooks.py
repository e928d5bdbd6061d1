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

from attrs import field, frozen

from replaykit._intercept.context import (
    Activation,
    StandIn,
    Watch,
    current_context,
    current_toolbox,
)
from replaykit._intercept.specs import Args, Kwargs, Signature, ToolSpec
from replaykit._intercept.tools import MARK, as_tool, begin_call, is_hidden
from replaykit._run.model import Effect
from replaykit._run.tree import lookup

_WRAPPED = "__replaykit_wrapped__"


class Call:
    """One call, and how it reads in a recording. Only a run that is being recorded asks."""

    def __init__(self, given: Any) -> None:
        self.given = given

    def arguments(self) -> dict[str, Any]:
        return dict(self.given) if isinstance(self.given, Mapping) else {"input": self.given}

    def keep(self, result: Any, record: Callable[[Any], Any]) -> None:
        """Record a real result, now or once it is complete."""
        record(result)

    def kept_error(self, error: BaseException) -> BaseException:
        return error

    def served(self, value: Any) -> Any:
        """A recorded or faked value, as the library expects it."""
        return value

    def served_error(self, error: Exception) -> Any:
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
        watch = begin_call(self, (call,), {})
        if watch is None:
            return execute()
        if watch.stand_in is None:
            with _executing(watch, call):
                return _kept(watch, call, execute())
        try:
            with watch:
                value = watch.stand_in("value")
        except Exception as error:
            return call.served_error(error)
        return call.served(watch.returned(value))

    async def acall(self, call: Call, execute: Callable[[], Awaitable[Any]]) -> Any:
        watch = begin_call(self, (call,), {})
        if watch is None:
            return await execute()
        watch.delivery = "awaitable"
        if watch.stand_in is None:
            with _executing(watch, call):
                return _kept(watch, call, await execute())
        return await _served(watch, watch.stand_in, call)

    async def astream(
        self, call: Call, start: Callable[[], AsyncIterator[Any]], is_last: Callable[[Any], bool]
    ) -> AsyncIterator[Any]:
        """For a tool that reports its progress. Only its last event is recorded, and served."""
        watch = begin_call(self, (call,), {})
        if watch is None:
            async for event in start():
                yield event
            return
        watch.delivery = "awaitable"
        if watch.stand_in is not None:
            yield await _served(watch, watch.stand_in, call)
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
                yield _kept(watch, call, event)
                return
            yield event
        _kept(watch, call, event)

    async def note(self, call: Call, result: Any = None) -> None:
        """Record a step that takes effect in every mode, such as a hand-off to another agent."""

        async def given() -> Any:
            return result

        await self.acall(call, given)

    def around(self, fn: Any, describe: Callable[..., Call], is_async: bool = False) -> Any:
        """A function like *fn*, each call of which is one of this tool's."""

        def call(*args: Any, **kwargs: Any) -> Any:
            return self.call(describe(*args, **kwargs), lambda: fn(*args, **kwargs))

        async def acall(*args: Any, **kwargs: Any) -> Any:
            return await self.acall(describe(*args, **kwargs), lambda: fn(*args, **kwargs))

        return functools.wraps(fn)(acall if is_async or inspect.iscoroutinefunction(fn) else call)


def named_call(names: Iterable[str]) -> Callable[..., Call]:
    """Describes the calls of a function whose parameters have these names."""

    def describe(*args: Any, **kwargs: Any) -> Call:
        return Call(dict(zip(names, args, strict=False)) | kwargs)

    return describe


async def _served(watch: Watch, stand_in: StandIn, call: Call) -> Any:
    try:
        with watch:
            value = await stand_in("awaitable")
    except Exception as error:
        return call.served_error(error)
    return call.served(watch.returned(value))


@contextmanager
def _executing(watch: Watch, call: Call) -> Iterator[None]:
    try:
        with Activation(watch.context):
            yield
    except BaseException as error:
        watch.raised(call.kept_error(error))
        raise


def _kept(watch: Watch, call: Call, result: Any) -> Any:
    try:
        call.keep(result, watch.returned)
    except Exception:
        watch.returned(result)  # As it is, then. What cannot be stored is refused when served.
    return result


_UNTYPED = Signature(lambda call: None)


@frozen
class Options:
    """The options of one call of `wrap`."""

    prefix: str
    effect: Effect | Mapping[str, Effect] | None
    ignore: tuple[str, ...]
    live: bool

    def effect_of(self, path: str) -> Effect | None:
        if isinstance(self.effect, Mapping):
            return self.effect.get(self.prefix + path, self.effect.get(path))
        return self.effect

    def announce_dispatcher(self, path: str) -> None:
        """Its tools are known beforehand only where `effect` names them."""
        current_toolbox().add_dispatcher(path, self.prefix)
        for name in self.effect if isinstance(self.effect, Mapping) else ():
            current_toolbox().add(self.spec(name.removeprefix(self.prefix), None))

    def spec(
        self, name: str, description: str | None, schema: Any = None, read_only: bool | None = None
    ) -> Hook:
        """A tool that the library may have hinted to be *read_only*, or not to be."""
        effect = self.effect_of(name)
        if effect is None and read_only is not None:
            effect = "read" if read_only else "write"
        return Hook(
            name=self.prefix + name,
            signature=_UNTYPED,
            effect=effect,
            ignore=self.ignore,
            live=self.live,
            description=_first_paragraph(description),
            schema=schema or {},
        )

    def hook(
        self, name: str, description: str | None, schema: Any = None, read_only: bool | None = None
    ) -> Hook:
        """Register the tool that the model knows as *name*."""
        hook = self.spec(name, description, schema, read_only)
        current_toolbox().add(hook, name)
        return hook

    def function(self, name: str, description: str | None, fn: Any, injected: Iterable[str]) -> Any:
        """Make a tool of the plain function behind a library's, as `@replaykit.tool` would."""
        spec = self._function_spec(name, description, fn, injected)
        current_toolbox().add(spec, name)
        return as_tool(spec)

    def _function_spec(
        self, name: str, description: str | None, fn: Any, injected: Iterable[str]
    ) -> ToolSpec:
        return ToolSpec(
            name=self.prefix + name,
            signature=Signature(fn),
            effect=self.effect_of(name),
            ignore=(*self.ignore, *injected),
            live=self.live,
            description=_first_paragraph(description),
        )


def _first_paragraph(text: str | None) -> str:
    return " ".join((text or "").strip().partition("\n\n")[0].split())


def read_only_in(hints: Any) -> bool | None:
    """What MCP's hints say, as a dict or an object, in the spelling of any library."""
    for name in ("readOnlyHint", "read_only_hint", "read_only"):
        if isinstance(hint := lookup(hints, name), bool):
            return hint
    # By default a tool is not read-only, and only then does this hint mean anything.
    for name in ("destructiveHint", "destructive_hint", "destructive"):
        if isinstance(lookup(hints, name), bool):
            return False
    return None


def is_decorated(name: str, fn: Any) -> bool:
    """Whether the function behind a library's tool is a tool already. It keeps its own options."""
    if isinstance(spec := getattr(fn, MARK, None), ToolSpec):
        current_toolbox().add(spec, name)
        return True
    return False


def executes_nothing(*names: str) -> None:
    """Note what a framework offers the model as tools for its own ends, such as its output."""
    current_toolbox().add_inert(*names)


def is_withheld(name: str) -> bool:
    """Whether the active trial excludes the tool that the model knows as *name*."""
    toolbox = current_toolbox()
    ours = toolbox.announced_name(name)
    return is_hidden(ours) and ours in toolbox.names()


def is_recording() -> bool:
    """Whether the active run is a recording or a trial, and not one in production."""
    return (context := current_context()) is not None and context.session.is_test_run


def is_wrapped(thing: Any) -> bool:
    """Whether an object has been wrapped in place."""
    return bool(vars(thing).get(_WRAPPED))


def first_time(thing: Any) -> bool:
    """Mark an object as wrapped in place, and say whether that is news."""
    if is_wrapped(thing):
        return False
    vars(thing)[_WRAPPED] = True
    return True


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)


def parsed(text: Any) -> Any:
    with suppress(ValueError, TypeError):
        return json.loads(text)
    return text
