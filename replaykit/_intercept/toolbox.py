"""The agents and tools that this process has decorated."""

import re
import weakref
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import Any

from attrs import field, frozen

from replaykit._intercept.context import ACTIVE
from replaykit._intercept.specs import ToolSpec, schema_of
from replaykit._run.model import ToolInfo
from replaykit._run.tree import MISSING, lookup

_MOST_NAMESAKES_IN_A_MODULE = 8


@frozen
class KnownTool:
    """Holds no reference to the tool, whose client may want collecting."""

    info: ToolInfo
    live: bool
    parameters: frozenset[str]
    schemas: Mapping[tuple[str, str], Mapping[str, Any]] = field(factory=dict)
    """What it accepts, as JSON Schema. Two agents may each have a tool of this name, so there is
    one for each module and description."""

    @property
    def all_parameters(self) -> set[str]:
        """With those that only a framework's schema names."""
        found = set(self.parameters)
        for schema in self.schemas.values():
            found.update(schema.get("properties", ()))
        return found


AGENTS: dict[str, Callable[..., Any]] = {}
"""By import path. A later definition, as in a notebook, replaces an earlier one."""
TOOLS: dict[str, KnownTool] = {}
DISPATCHERS: dict[str, str] = {}
"""The prefix of each, by its own name. Its tools are not known until they are called."""
PSEUDO_TOOLS: set[str] = set()
"""What a framework offers the model as a tool although it executes nothing: structured output."""
WIRE_NAMES: dict[str, str] = {}
"""Our name for each tool that the model knows by another."""
_CLIENTS: "weakref.WeakKeyDictionary[Any, str]" = weakref.WeakKeyDictionary()


def register_tool(tool: ToolSpec) -> None:
    TOOLS[tool.name] = KnownTool(
        ToolInfo(tool.effect, tool.description),
        tool.live,
        frozenset(() if tool.unpack else tool.signature.named),
        _with_schema_of(tool),
    )
    if context := ACTIVE.get():
        context.session.offer(tool.name)


def _with_schema_of(tool: ToolSpec) -> dict[tuple[str, str], Mapping[str, Any]]:
    known = TOOLS.get(tool.name)
    schemas = dict(known.schemas) if known else {}
    module = getattr(tool.signature.fn, "__module__", "")
    schemas[module, tool.description] = schema_of(tool)
    # A tool that is made for each request may have a new description each time.
    same_module = [key for key in schemas if key[0] == module]
    if len(same_module) > _MOST_NAMESAKES_IN_A_MODULE:
        del schemas[same_module[0]]
    return schemas


def register_dispatcher(path: str, prefix: str) -> None:
    DISPATCHERS[prefix + path] = prefix


def register_client(client: Any, prefix: str) -> None:
    with suppress(TypeError):  # Its sub-clients' tools are then known once they have been used.
        _CLIENTS[client] = prefix


def is_tool(name: str) -> bool:
    return name in TOOLS or any(
        name.startswith(prefix) and lookup(client, name.removeprefix(prefix)) is not MISSING
        for client, prefix in list(_CLIENTS.items())
    )


def client_method(name: str) -> Callable[..., Any] | None:
    """The unwrapped method behind a tool, from the latest wrapped client that has it."""
    for client, prefix in reversed(list(_CLIENTS.items())):
        if name.startswith(prefix) and callable(found := lookup(client, name.removeprefix(prefix))):
            method: Callable[..., Any] = found
            return method
    return None


def may_dispatch(name: str) -> bool:
    """Whether some wrapped dispatcher could have a tool of that name."""
    return name.startswith(tuple(DISPATCHERS.values()))


def is_method(path: str) -> bool:
    """Whether some wrapped client has a method there, whatever its prefix."""
    return not path.startswith("_") and any(
        callable(lookup(client, path)) for client in list(_CLIENTS)
    )


# Which wrapped tool a model means, when the two have different names for it.


def is_name_for(wire_name: str, ours: str) -> bool:
    """Providers allow no dots, and the model never sees the prefix of `wrap(name=...)`."""
    if ours in (wire_name, WIRE_NAMES.get(wire_name)):
        return True
    steps = ours.split(".")
    return any(_flat(wire_name) == _flat("_".join(steps[at:])) for at in range(len(steps)))


def our_name(wire_name: str, others: Iterable[str] = ()) -> str | None:
    """The name of the tool, if this process has wrapped it or it is among the *others*."""
    if wire_name in WIRE_NAMES:
        return WIRE_NAMES[wire_name]
    if wire_name in (others := list(others)) or wire_name in TOOLS:
        return wire_name
    for name in (*others, *list(TOOLS)):
        if is_name_for(wire_name, name):
            return name
    paths = (wire_name, wire_name.replace("__", "."), wire_name.replace("_", ".", 1))
    return next(filter(is_method, paths), None)


def _flat(name: str) -> str:
    return re.sub(r"[._-]+", "_", name)
