"""The agents and tools that this process has decorated."""

import weakref
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from attrs import field, frozen

from replaykit._instrument.active import ACTIVE
from replaykit._instrument.schemas import schema_of
from replaykit._instrument.specs import ToolSpec
from replaykit._runs.model import ToolInfo
from replaykit._runs.values.paths import MISSING, lookup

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
    if strand := ACTIVE.get():
        strand.scope.offer(tool.name)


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
