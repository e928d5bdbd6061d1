"""Which wrapped tools an agent could call at all.

The process may have wrapped another agent's tool of the same name as one that this agent leaves
unwrapped. So a name is not enough. This follows what the agent's code refers to, through closures,
the globals that it names, and objects, and gathers the wrapped things on the way. It runs none of
that code. Where it cannot tell, it says so, and the name has to do.
"""

import gc
import sys
from collections.abc import Iterable, Iterator
from types import CodeType, FrameType, FunctionType, ModuleType
from typing import Any

from replaykit._instrument.callers import owner_of
from replaykit._instrument.naming import is_name_for
from replaykit._instrument.proxy import Proxy
from replaykit._instrument.specs import ToolSpec

_MOST_OBJECTS = 200_000
_FINDS_BY_NAME = {"globals", "getattr", "vars", "eval", "exec", "import_module", "modules"}
_ADAPTERS = "replaykit._instrument.adapters"
_WRAP = "replaykit._instrument.wrap"


class Reach:
    def __init__(self, roots: Iterable[Any]) -> None:
        self.tools: dict[str, ToolSpec] = {}
        self._has_client = False
        self._has_framework = False
        seen: dict[int, Any] = {}
        waiting = list(roots)
        while waiting and len(seen) < _MOST_OBJECTS:
            thing = waiting.pop()
            if id(thing) not in seen and type(thing) not in (str, int, float, bytes):
                seen[id(thing)] = thing
                waiting += self._visit(thing)
        self._is_whole = not waiting

    def holds(self, name: str) -> bool:
        """Whether the agent has a wrapped tool that the model knows by that name."""
        return self._has_framework or any(is_name_for(name, ours) for ours in self.tools)

    def may_hold(self, name: str) -> bool:
        """The tools of a wrapped client or dispatcher are made only as they are used."""
        return self.holds(name) or self._has_client or not self._is_whole

    def _visit(self, thing: Any) -> Iterable[Any]:
        cls = type(thing)
        if cls is ToolSpec:
            self.tools[thing.name] = thing
            return ()
        module = thing.__globals__.get("__name__") if cls is FunctionType else cls.__module__
        self._has_client |= issubclass(cls, Proxy) or module == _WRAP
        self._has_framework |= str(module).startswith(_ADAPTERS)
        if cls is FunctionType:
            return _used_by(thing)
        if issubclass(cls, type):
            is_users = _is_users(sys.modules.get(thing.__module__))
            return [*vars(thing).values(), *thing.__bases__] if is_users else ()
        if issubclass(cls, ModuleType):
            return list(vars(thing).values()) if _is_users(thing) else ()
        return () if cls is FrameType else gc.get_referents(thing)


def _used_by(function: FunctionType) -> Iterator[Any]:
    yield from (function.__closure__, function.__defaults__, function.__kwdefaults__)
    yield vars(function)
    if owner_of(function.__code__.co_filename) != "user":
        return
    names = set(_names_in(function.__code__))
    if names & _FINDS_BY_NAME:
        yield from list(function.__globals__.values())
    for name in names:
        yield function.__globals__.get(name)
        # It may import a module when it runs.
        yield sys.modules.get(name)
        yield sys.modules.get(f"{function.__globals__.get('__package__')}.{name}")


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)


def _is_users(module: ModuleType | None) -> bool:
    """One with no file may be a notebook's."""
    if module is None or module.__name__ in sys.builtin_module_names:
        return False
    return owner_of(vars(module).get("__file__") or "") == "user"
