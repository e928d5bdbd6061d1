"""What the decorators know about a tool and about an agent.

A *spec* is made once, when a function is decorated, and holds the decorator's options with the
function's `Signature`. Every call goes through it to have its arguments named. All that is slow is
worked out on first use, since decorating happens as production code is imported.
"""

import functools
import inspect
import sysconfig
import typing
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from attrs import field, frozen

from replaykit._intercept.frameworks import is_context, supplied_parameters
from replaykit._run.classes import name_of
from replaykit._run.encode import Budget, encode
from replaykit._run.model import Effect
from replaykit._run.tree import Tree

WORKSPACE = "workspace"
"""The parameter in which an agent gets its copy of a scenario's folder."""

Args = tuple[Any, ...]
Kwargs = dict[str, Any]
Factory = Callable[[], Any]
UNBOUND = "*args"
"""Where the arguments are recorded if they do not fit the tool's signature."""
_VARIADIC = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
_JSON_TYPES = {
    "str": "string",
    "int": "number",
    "float": "number",
    "bool": "boolean",
    "list": "array",
    "dict": "object",
}


@frozen(eq=False)
class Signature:
    """A function's parameters, and the naming of its arguments."""

    fn: Callable[..., Any]

    @cached_property
    def _signature(self) -> inspect.Signature:
        try:
            return inspect.signature(self.fn)
        except (TypeError, ValueError):
            return inspect.signature(lambda *args, **kwargs: None)

    @property
    def parameters(self) -> Mapping[str, inspect.Parameter]:
        return self._signature.parameters

    @cached_property
    def receiver(self) -> str | None:
        """The name of `self`, for a method that is not yet bound."""
        first = next(iter(self.parameters), None)
        return first if first in ("self", "cls") else None

    @cached_property
    def named(self) -> dict[str, inspect.Parameter]:
        """The parameters that have a name of their own, without `self`."""
        return {
            name: parameter
            for name, parameter in self.parameters.items()
            if parameter.kind not in _VARIADIC and name != self.receiver
        }

    @cached_property
    def defaults(self) -> dict[str, Any]:
        return {name: p.default for name, p in self.named.items() if p.default is not p.empty}

    @cached_property
    def _fitting(self) -> dict[tuple[Any, ...], dict[str, Any]]:
        """The parameters that each way of calling it has filled, kept because binding is slow."""
        return {}

    def accepts(self, name: str) -> bool:
        """Check whether it can be given an argument of that name."""
        kinds = [parameter.kind for parameter in self.parameters.values()]
        return name in self.parameters or inspect.Parameter.VAR_KEYWORD in kinds

    def hint(self, name: str, include_extras: bool = False) -> Any:
        """Return the annotation of a parameter or of `return`, or Any if there is none."""
        parameter = self.parameters.get(name)
        hint = parameter.annotation if parameter else self._signature.return_annotation
        if isinstance(hint, str):
            namespace = getattr(inspect.unwrap(self.fn), "__globals__", {})
            holder = type("Holder", (), {"__annotations__": {name: hint}})
            with suppress(Exception):  # The name may exist for type checkers only.
                return typing.get_type_hints(holder, namespace, include_extras=include_extras)[name]
            return Any
        return Any if hint is inspect.Parameter.empty else hint

    def given(self, args: Args, kwargs: Kwargs) -> dict[str, Any]:
        """Return a call's arguments by name, with `**kwargs` spread. Raises TypeError."""
        shape = (len(args), *kwargs)
        if (filled := self._fitting.get(shape)) is not None:
            named = filled.copy()
            named.update(zip(filled, args), **kwargs)  # noqa: B905
            return named
        named = dict(self._signature.bind(*args, **kwargs).arguments)
        variadic = [p for p in self.parameters.values() if p.kind in _VARIADIC]
        if not variadic:
            self._fitting[shape] = dict.fromkeys(named)
        elif variadic[-1].kind is inspect.Parameter.VAR_KEYWORD:
            named |= named.pop(variadic[-1].name, {})
        return named

    def call_arguments(self, named: Mapping[str, Any]) -> tuple[Args, Kwargs]:
        """Turn arguments by name into those of a call: the reverse of `given`."""
        rest = dict(named)
        args: list[Any] = []
        by_position = any(
            p.kind is p.VAR_POSITIONAL and p.name in rest for p in self.parameters.values()
        )
        for name, parameter in self.parameters.items():
            if name not in rest:
                continue
            if parameter.kind is parameter.VAR_POSITIONAL:
                args += rest.pop(name)
            elif (
                parameter.kind is parameter.POSITIONAL_ONLY
                or name == self.receiver
                or (by_position and parameter.kind is parameter.POSITIONAL_OR_KEYWORD)
            ):
                args.append(rest.pop(name))
        return tuple(args), rest


@frozen(eq=False, kw_only=True)
class ToolSpec:
    """A tool: its function, and the options that it was wrapped with."""

    name: str
    signature: Signature
    effect: Effect | None = None
    ignore: tuple[str, ...] = ()
    live: bool = True
    description: str = ""
    unpack: Callable[[dict[str, Any]], dict[str, Any]] | None = None
    """Finds the tool's own arguments among those of a dispatcher or of a tool object's method."""
    dispatcher: str | None = None
    """The name of the dispatcher that it is called through."""
    subclient: Callable[[Any], Any] | None = None
    """Wraps a result that is more of the same client, and gives None for any other."""

    @cached_property
    def origin(self) -> str:
        """The import path of its function, which tells apart two tools of one name."""
        fn = inspect.unwrap(self.signature.fn)
        return "" if self.unpack else name_of(fn if hasattr(fn, "__qualname__") else type(fn))

    @cached_property
    def defaults(self) -> dict[str, Any]:
        return {} if self.unpack else self.signature.defaults

    def arguments(
        self, args: Args, kwargs: Kwargs, budget: Budget | None = None
    ) -> tuple[dict[str, Tree], tuple[str, ...]]:
        """Return a call's arguments as they are recorded, and the names of those at a default."""
        try:
            named = self._named(args, kwargs)
        except TypeError:
            named = {UNBOUND: list(args), **kwargs}
        for name in self.ignore:
            named.pop(name, None)
        trees = {}
        for name, value in named.items():
            cls: type = type(value)
            if not is_context(cls):
                trees[name] = encode(value, budget=budget)
        if not self.defaults:
            return trees, ()
        return trees, tuple(
            name
            for name, default in self.defaults.items()
            if name in trees and (named[name] is default or trees[name] == encode(default))
        )

    def json_schema(self) -> Mapping[str, Any]:
        """Return what it accepts, so that a recorded call can be held to that later.

        No annotation is evaluated, because this runs when production code decorates a function.
        """
        if self.unpack:
            return {}
        properties, required, is_open = {}, [], False
        for name, parameter in self.signature.parameters.items():
            hint = parameter.annotation
            hint_name = hint if isinstance(hint, str) else str(getattr(hint, "__name__", ""))
            if name not in self.signature.named:
                is_open |= name != self.signature.receiver
                continue
            json_type = None if "|" in hint_name else _JSON_TYPES.get(hint_name.partition("[")[0])
            properties[name] = {"type": json_type} if json_type else {}
            # A framework's context is passed in, and is never recorded.
            is_context = (
                name in ("ctx", "context") or "Context" in hint_name or "Runtime" in hint_name
            )
            if parameter.default is parameter.empty and name not in self.ignore and not is_context:
                required.append(name)
        return {"properties": properties, "required": required, "additionalProperties": is_open}

    def _named(self, args: Args, kwargs: Kwargs) -> dict[str, Any]:
        """Return the tool's own arguments by name, with the defaults filled in."""
        given = self.signature.given(args, kwargs)
        if receiver := self.signature.receiver:
            given.pop(receiver, None)
        return dict(self.unpack(given)) if self.unpack else self._in_order | given

    @cached_property
    def _in_order(self) -> dict[str, Any]:
        """Each parameter with its default, so that every call is recorded in one order."""
        return dict.fromkeys(self.signature.named) | self.defaults


def declared_effect(
    name: str, in_code: Effect | None, in_settings: Mapping[str, Effect]
) -> Effect | None:
    """Return what the decorator and the settings say of a tool. If they disagree, it writes."""
    stated = in_settings.get(name)
    if in_code is None or (stated == "write" and in_code == "read"):
        return stated
    return in_code


@frozen(eq=False, kw_only=True)
class AgentSpec:
    """An agent: its function, and the options of `@replaykit.agent`."""

    signature: Signature
    name: str
    version: str | None = None
    message: str | Callable[[str], Any] | None = None
    reply: str | Callable[[Any], Any] | None = None
    history: str | None = None
    thread: str | None = None
    provide: Mapping[str, Factory] = field(factory=dict)
    factory: Factory | None = None
    ignore: tuple[str, ...] = ()
    object_path: str | None = None
    """The import path of a framework's object, for which the function only takes the turns."""

    def path(self, receiver: Any = None) -> str:
        """Return its import path. A method is named by the class that it was called on."""
        if self.object_path:
            return self.object_path
        fn = self.signature.fn
        receiver = getattr(fn, "__self__", receiver)
        if receiver is None:
            return name_of(fn if hasattr(fn, "__qualname__") else type(fn))
        return (
            f"{name_of(receiver if isinstance(receiver, type) else type(receiver))}.{fn.__name__}"
        )

    @cached_property
    def supplied(self) -> set[str]:
        """The parameters that a web framework fills, such as the request."""
        return supplied_parameters(self.signature.fn)

    @cached_property
    def message_path(self) -> str | None:
        """Where the user's text goes: as declared, or else the one required text parameter.

        Among several text parameters, it is the one that is called `message`.
        """
        if self.message is not None:
            return self.message if isinstance(self.message, str) else None
        taken = {*self.provide, *self.ignore, *self.supplied, self.thread}
        free = {n: p for n, p in self.signature.named.items() if n not in taken}
        if len(free) > 1 and WORKSPACE in free and self.signature.hint(WORKSPACE) is Any:
            del free[WORKSPACE]
        required = [n for n, p in free.items() if p.default is p.empty]
        for names in (required, [] if required else list(free)):
            for hint in (str, str | None, Any):
                texts = [n for n in names if n != self.history and self.signature.hint(n) == hint]
                if len(texts) == 1:
                    return texts[0]
                if "message" in texts:
                    return "message"
        return self.history if required == [self.history] else None


Owner = Literal["python", "package", "user"]
"""replaykit's own files count as Python's: neither does anything of its own accord."""


@functools.lru_cache(maxsize=4096)
def owner_of(filename: str) -> Owner:
    """Return whose code a file holds: Python's, an installed package's or the user's."""
    path = Path(filename)
    if filename.startswith("<frozen") or path.is_relative_to(Path(__file__).parents[1]):
        return "python"
    if "site-packages" in path.parts or "dist-packages" in path.parts:
        return "package"
    return "python" if path.is_relative_to(sysconfig.get_path("stdlib")) else "user"
