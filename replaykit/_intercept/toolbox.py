"""The wrapped tools that an agent has: their effects, and the names that models know them by.

A tool is wrapped before anything says which agent will use it, usually as its module is imported.
So every tool goes into `PROCESS_TOOLBOX`, where a later tool replaces an earlier one of its name.

Each agent gets a `Toolbox` of its own on top of that. It tells the agent's tools from those of
other agents in the process, which may have the same names. A tool is the agent's if it was wrapped
or called during the agent's run, or if the agent's code refers to it. `_Reach` finds out the last,
and only when it matters, because it is slow.
"""

import functools
import gc
import re
import sys
import weakref
from collections import ChainMap
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from types import CodeType, FrameType, FunctionType, MethodType, ModuleType
from typing import Any

from attrs import evolve, field, frozen

from replaykit._intercept.specs import ToolSpec, declared_effect, owner_of
from replaykit._run.model import Effect, ToolInfo
from replaykit._run.tree import MISSING, lookup

_MOST_NAMESAKES_IN_A_MODULE = 8


@frozen
class KnownTool:
    """What a tool declares. It holds no reference to the tool, so its client can be collected."""

    info: ToolInfo
    live: bool
    parameters: frozenset[str]
    schemas: Mapping[tuple[str, str], Mapping[str, Any]] = field(factory=dict)
    """What it accepts, as JSON Schema. Two agents may each have a tool of this name, so there is
    one for each module and description."""
    has_namesake: bool = False
    """Whether an earlier tool of this name was declared differently."""

    @classmethod
    def of(cls, tool: ToolSpec) -> "KnownTool":
        module = getattr(tool.signature.fn, "__module__", "")
        return cls(
            ToolInfo(tool.effect, tool.description),
            tool.live,
            frozenset(() if tool.unpack else tool.signature.named),
            {(module, tool.description): tool.json_schema()},
        )

    @property
    def all_parameters(self) -> set[str]:
        """Its parameters, with those that only a framework's schema names."""
        found = set(self.parameters)
        for schema in self.schemas.values():
            found.update(schema.get("properties", ()))
        return found

    def replacing(self, earlier: "KnownTool") -> "KnownTool":
        """Return this tool with what is worth keeping of an *earlier* one of its name."""
        [(module, _)] = self.schemas
        schemas = {**earlier.schemas, **self.schemas}
        # A tool that is made for each request may have a new description each time.
        same_module = [key for key in schemas if key[0] == module]
        if len(same_module) > _MOST_NAMESAKES_IN_A_MODULE:
            del schemas[same_module[0]]
        differs = (self.info.effect, self.live) != (earlier.info.effect, earlier.live)
        return evolve(self, schemas=schemas, has_namesake=differs or earlier.has_namesake)


class Toolbox:
    """One agent's tools. A *wire name* is what a model calls a tool, and a *name* is our own.

    With no *shared* toolbox to build on, it is the process's.
    """

    def __init__(self, shared: "Toolbox | None" = None, agent_parts: Sequence[Any] = ()) -> None:
        self.agent_parts = agent_parts
        """The agent's function and what it is given, from which its tools can be reached."""
        self.own: dict[str, KnownTool] = {}
        """The tools that were added to this very toolbox."""
        self.dispatchers: dict[str, str] = shared.dispatchers if shared else {}
        """The prefix of each dispatcher, by its name. Its tools are known only once called."""
        self._shared = shared
        self._called: set[str] = set()
        self._tools: ChainMap[str, KnownTool] = ChainMap(self.own, shared.own if shared else {})
        self._names: ChainMap[str, str] = shared._names.new_child() if shared else ChainMap()
        """By wire name."""
        self._inert: set[str] = shared._inert if shared else set()
        self._clients: weakref.WeakKeyDictionary[Any, str] = (
            shared._clients if shared else weakref.WeakKeyDictionary()
        )

    def add(self, tool: ToolSpec, wire_name: str | None = None) -> None:
        """Add a tool, also to the process's toolbox, since it may outlive the run that wraps it."""
        known = KnownTool.of(tool)
        for toolbox in filter(None, (self, self._shared)):
            earlier = toolbox.own.get(tool.name)
            toolbox.own[tool.name] = known.replacing(earlier) if earlier else known
            if wire_name is not None:
                toolbox._names[wire_name] = tool.name

    def add_wire_name(self, wire_name: str, name: str) -> None:
        """Note a further name by which this agent's model may know a tool."""
        self._names[wire_name] = name

    def add_dispatcher(self, path: str, prefix: str) -> None:
        self.dispatchers[prefix + path] = prefix

    def add_client(self, client: Any, prefix: str) -> None:
        """Add a wrapped client, so that its sub-clients' tools are known before they are used."""
        with suppress(TypeError):  # Some objects allow no weak reference.
            self._clients[client] = prefix

    def add_inert(self, *wire_names: str) -> None:
        """Add what a framework offers as a tool but that executes nothing, such as its output."""
        self._inert.update(wire_names)

    def note_call(self, name: str) -> None:
        self._called.add(name)

    # By our names.

    def names(self) -> set[str]:
        return set(self._tools)

    def get(self, name: str) -> KnownTool | None:
        """Return what a tool declares. Of several with that name, this agent's counts."""
        known = self._tools.get(name)
        if known and known.has_namesake and name not in self.own and (spec := self.spec(name)):
            return evolve(KnownTool.of(spec), schemas=known.schemas)
        return known

    def tools(self) -> dict[str, KnownTool]:
        return {name: self.get(name) or self._tools[name] for name in self._tools}

    def effect(self, name: str, in_settings: Mapping[str, Effect]) -> Effect | None:
        """Return the effect that the code and the settings declare for a tool."""
        known = self.get(name)
        return declared_effect(name, known.info.effect if known else None, in_settings)

    def has(self, name: str) -> bool:
        """Check whether a tool is wrapped, or is an attribute of a wrapped client."""
        return name in self._tools or any(each is not MISSING for each in self._on_clients(name))

    def may_dispatch(self, name: str) -> bool:
        """Check whether some wrapped dispatcher could have a tool of that name."""
        return name.startswith(tuple(self.dispatchers.values()))

    def spec(self, name: str) -> ToolSpec | None:
        """Return the tool of that name that the agent's code refers to."""
        return self._reach.tools.get(name)

    def client_method(self, name: str) -> Callable[..., Any] | None:
        """Return the unwrapped method behind a tool, from the latest wrapped client that has it."""
        return next(filter(callable, self._on_clients(name)), None)

    def is_agents_own(self, name: str) -> bool:
        """Check whether the agent's code is known to refer to a wrapped tool of that name."""
        reach = self._reach
        return reach.has_framework or any(self.is_name_for(name, ours) for ours in reach.tools)

    def may_be_agents_own(self, name: str) -> bool:
        """Check whether a wrapped tool could be this agent's, and not only another agent's."""
        if name in self.own or name in self._called or self.is_agents_own(name):
            return True
        # The tools of a wrapped client or dispatcher are made only as they are used.
        return self._reach.has_client or not self._reach.is_complete

    # By wire names.

    def has_function(self, wire_name: str) -> bool:
        """Check whether the agent's code refers to a function, wrapped or not, under that name."""
        return not self._reach.functions.isdisjoint([wire_name, _flat(wire_name)])

    def is_inert(self, wire_name: str) -> bool:
        return wire_name in self._inert

    def announced_name(self, wire_name: str) -> str:
        """Return the name that an adapter gave to a framework's tool, or else the wire name."""
        return self._names.get(wire_name, wire_name)

    def is_name_for(self, wire_name: str, name: str) -> bool:
        """Check whether a model that says *wire_name* may mean the tool *name*.

        Providers allow no dots, and the model never sees the prefix of `wrap(name=...)`.
        """
        if name in (wire_name, self._names.get(wire_name)):
            return True
        steps = name.split(".")
        return any(_flat(wire_name) == _flat("_".join(steps[at:])) for at in range(len(steps)))

    def name_for(self, wire_name: str, others: Iterable[str] = ()) -> str | None:
        """Return the name of the tool that a model means, if it is wrapped or among *others*."""
        if wire_name in self._names:
            return self._names[wire_name]
        names = [*others, *self._tools]
        if wire_name in names:
            return wire_name
        for name in names:
            if self.is_name_for(wire_name, name):
                return name
        paths = (wire_name, wire_name.replace("__", "."), wire_name.replace("_", ".", 1))
        return next(filter(self._is_method, paths), None)

    def _is_method(self, path: str) -> bool:
        """Check whether some wrapped client has a method there, whatever its prefix."""
        clients = list(self._clients)
        return not path.startswith("_") and any(callable(lookup(each, path)) for each in clients)

    def _on_clients(self, name: str) -> Iterator[Any]:
        """Yield what each client with the right prefix has under a name, the latest first."""
        for client, prefix in reversed(list(self._clients.items())):
            if name.startswith(prefix):
                yield lookup(client, name.removeprefix(prefix))

    @functools.cached_property
    def _reach(self) -> "_Reach":
        return _Reach(self.agent_parts)


PROCESS_TOOLBOX = Toolbox()


def _flat(name: str) -> str:
    return re.sub(r"[._-]+", "_", name)


_MOST_OBJECTS = 200_000
_FINDS_BY_NAME = {"globals", "getattr", "vars", "eval", "exec", "import_module", "modules"}
_CLIENT_MODULES = ("replaykit._intercept.proxy", "replaykit._intercept.wrap")


class _Reach:
    """The wrapped things that some code refers to, found without running any of it.

    It follows closures, the globals that a function names, and the attributes of objects.
    """

    def __init__(self, roots: Iterable[Any]) -> None:
        self.tools: dict[str, ToolSpec] = {}
        self.functions: set[str] = set()
        """The names of the user's other functions, and the keys that dicts hold functions under."""
        self.has_client = False
        self.has_framework = False
        seen: dict[int, Any] = {}
        waiting = list(roots)
        self._own_names = {getattr(each, "__name__", "") for each in waiting[:1]}
        while waiting and len(seen) < _MOST_OBJECTS:
            thing = waiting.pop()
            if id(thing) not in seen and type(thing) not in (str, int, float, bytes):
                seen[id(thing)] = thing
                waiting += self._visit(thing)
        self.is_complete = not waiting

    def _visit(self, thing: Any) -> Iterable[Any]:
        """Take note of an object if it is wrapped, and return the objects to look at next."""
        cls = type(thing)
        if issubclass(cls, ToolSpec):
            self.tools[thing.name] = thing
            return ()
        module = thing.__globals__.get("__name__") if cls is FunctionType else cls.__module__
        self.has_client |= module in _CLIENT_MODULES
        self.has_framework |= str(module).startswith("replaykit._adapters")
        if cls is FunctionType:
            if owner_of(thing.__code__.co_filename) == "user":
                self.functions |= {thing.__name__} - self._own_names
            return _used_by(thing)
        if cls is dict and "__module__" not in thing and "__name__" not in thing:
            self.functions.update(
                key for key, each in list(thing.items()) if _is_handler(key, each)
            )
        if issubclass(cls, type):
            is_users = _is_users_module(sys.modules.get(thing.__module__))
            return [*vars(thing).values(), *thing.__bases__] if is_users else ()
        if issubclass(cls, ModuleType):
            return list(vars(thing).values()) if _is_users_module(thing) else ()
        return () if cls is FrameType else gc.get_referents(thing)


def _is_handler(key: Any, value: Any) -> bool:
    """Check for an entry of a table of functions, such as `{"send_mail": mailer.deliver}`."""
    return type(key) is str and type(value) in (FunctionType, MethodType, functools.partial)


def _used_by(function: FunctionType) -> Iterator[Any]:
    """Yield what a function holds and, if it is the user's, the globals and modules it names."""
    yield from (function.__closure__, function.__defaults__, function.__kwdefaults__)
    yield vars(function)
    if owner_of(function.__code__.co_filename) != "user":
        return
    names = set(_global_names_in(function.__code__))
    if names & _FINDS_BY_NAME:
        yield from list(function.__globals__.values())
    for name in names:
        yield function.__globals__.get(name)
        # It may import a module when it runs.
        yield sys.modules.get(name)
        yield sys.modules.get(f"{function.__globals__.get('__package__')}.{name}")


def _global_names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _global_names_in(constant)


def _is_users_module(module: ModuleType | None) -> bool:
    """Check whether a module is the user's own. One with no file may be a notebook's."""
    if module is None or module.__name__ in sys.builtin_module_names:
        return False
    return owner_of(vars(module).get("__file__") or "") == "user"
