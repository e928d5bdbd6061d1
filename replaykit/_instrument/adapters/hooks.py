"""What the adapters share: a tool that a library calls in its own way."""

import json
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

from attrs import field, frozen

from replaykit._instrument.active import Activation, Watch, current_strand
from replaykit._instrument.registry import TOOLS, WIRE_NAMES, register_dispatcher, register_tool
from replaykit._instrument.specs import Args, Kwargs, Signature, ToolSpec
from replaykit._instrument.tools import MARK, begin_call, is_hidden
from replaykit._runs.model import Effect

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
        parameters = self.schema.get("properties", {}).items()
        return {n: p["default"] for n, p in parameters if isinstance(p, dict) and "default" in p}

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
        try:
            with watch:
                value = await watch.stand_in("awaitable")
        except Exception as error:
            return call.served_error(error)
        return call.served(watch.returned(value))


@contextmanager
def _executing(watch: Watch, call: Call) -> Iterator[None]:
    try:
        with Activation(watch.strand):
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
        register_dispatcher(path, self.prefix)
        for name in self.effect if isinstance(self.effect, Mapping) else ():
            register_tool(self.spec(name.removeprefix(self.prefix), None))

    def spec(
        self, name: str, description: str | None, schema: Any = None, read_only: bool | None = None
    ) -> Hook:
        hinted: Effect | None = None if read_only is None else "read" if read_only else "write"
        return Hook(
            name=self.prefix + name,
            signature=_UNTYPED,
            effect=self.effect_of(name) or hinted,
            ignore=self.ignore,
            live=self.live,
            description=" ".join((description or "").strip().partition("\n\n")[0].split()),
            schema=schema or {},
        )

    def hook(
        self, name: str, description: str | None, schema: Any = None, read_only: bool | None = None
    ) -> Hook:
        """Register the tool that the model knows as *name*."""
        hook = self.spec(name, description, schema, read_only)
        _announce(name, hook)
        return hook


def is_decorated(name: str, fn: Any) -> bool:
    """Whether the function behind a library's tool is a tool already. It keeps its own options."""
    if isinstance(spec := getattr(fn, MARK, None), ToolSpec):
        _announce(name, spec)
        return True
    return False


def _announce(name: str, spec: ToolSpec) -> None:
    register_tool(spec)
    if spec.name == name:
        WIRE_NAMES.pop(name, None)
    else:
        WIRE_NAMES[name] = spec.name


def is_withheld(name: str) -> bool:
    """Whether the active trial excludes the tool that the model knows as *name*."""
    ours = WIRE_NAMES.get(name, name)
    return ours in TOOLS and is_hidden(ours)


def is_recording() -> bool:
    """Whether the active run is a recording or a trial, and not one in production."""
    return (strand := current_strand()) is not None and strand.scope.may_intrude


def first_time(thing: Any) -> bool:
    """Mark an object as wrapped in place, and say whether that is news."""
    if vars(thing).get(_WRAPPED):
        return False
    vars(thing)[_WRAPPED] = True
    return True


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)


def parsed(text: Any) -> Any:
    with suppress(ValueError, TypeError):
        return json.loads(text)
    return text
