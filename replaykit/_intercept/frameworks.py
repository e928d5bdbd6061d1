"""The libraries that we know, and the questions that the rest of the package may ask about them.

All that we know of one library is an `Adapter`, in one file of `_adapters/`. It recognises that
library's objects, wraps their tools, drives them as agents and finds their replies. To add a
library, write that file and give it a line in `_ADAPTERS`.

An adapter is loaded only once its library has been imported, since before that none of the
library's objects can exist. Adapters build on the decorators, and the decorators ask the adapters,
so this file stands below both and loads the adapters by name.
"""

import functools
import importlib
import sys
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from attrs import field, frozen

from replaykit._run.tree import MISSING

_ADAPTERS = {
    "agents": "openai_agents",
    "anthropic": "anthropic",
    "claude_agent_sdk": "claude_agent_sdk",
    "crewai": "crewai",
    "google.adk": "adk",
    "httpx": "http",
    "httpx2": "http",
    "langchain_core": "langchain",
    "llama_index.core": "llama_index",
    "mcp": "mcp",
    "pydantic_ai": "pydantic_ai",
    "smolagents": "smolagents",
    "starlette": "fastapi",
    "strands": "strands",
}
"""The file in `_adapters/` for each package."""


class Unguardable(Exception):
    """An adapter cannot see all that an object of its library executes. It says what to do."""


@frozen(kw_only=True)
class Driver:
    """How to hold a conversation with an object that is not a plain function of the user's."""

    turn: Callable[..., Any]
    """Takes one turn, as a function with `@replaykit.agent` would."""
    provide: Mapping[str, Callable[[], Any]]
    """Makes what one conversation keeps, by the parameter of `turn` that takes it."""
    options: Mapping[str, Any] = field(factory=dict)
    """Other options of that decorator."""
    has_tools: bool = True
    """Whether the object is to be wrapped first."""
    one_at_a_time: bool = False
    """Whether the object can hold only one conversation at a time."""


class FrameworkState(ABC):
    """What one call of a tool can change through its context. See `framework_state.py`."""

    key = "state_changes"
    """Under this, the changes are recorded beside the tool's result."""

    @abstractmethod
    def changes(self) -> Any:
        """Return what has changed since this object was made, as data that can be stored."""

    @abstractmethod
    def apply(self, changes: Any) -> None:
        """Make recorded changes again."""

    async def apply_async(self, changes: Any) -> None:
        """Make recorded changes again, also those that only an async tool can make."""
        self.apply(changes)


class Adapter:
    """What we know of one library. Each method may be given any object, and passes on others'."""

    needs = ""
    """The oldest release that it is tested with."""
    user_agent = ""
    """How the User-Agent starts, if the library gives its own to a model's SDK."""
    contexts: tuple[str, ...] = ()
    """The classes that the library passes to a tool beside the model's arguments."""

    def wrap(self, thing: Any, options: Any) -> Any:
        """Return what `replaykit.wrap` is to give for it, or None. May raise `Unguardable`."""
        return None

    def tool_list(self, tools: list[Any]) -> list[Any] | None:
        """Return wrapped tools in a special kind of list, if the library needs one."""
        return None

    def state_of(self, context: Any) -> FrameworkState | None:
        """Return the state that a tool can change through one of its `contexts`."""
        return None

    def driver(self, thing: Any) -> Driver | None:
        """Return how to use an object as an agent, or None."""
        return None

    def supplied(self, fn: Callable[..., Any]) -> set[str]:
        """Return the parameters of an agent's function that the library fills."""
        return set()

    def reply(self, result: Any) -> Any:
        """Return what was said in a result, or MISSING."""
        return MISSING

    def reply_in_stream(self, chunks: list[Any]) -> Any:
        """Return what was said in a stream, or MISSING."""
        return MISSING

    def follow(self, result: Any, arguments: list[Any], watch: Any) -> bool:
        """Make the work that a result leaves for later part of its turn.

        Returns True if the reply is still to come, and then ends the *watch* when it has.
        """
        return False

    def sender(self, result: Any) -> Callable[[], Awaitable[Any]] | None:
        """Return a function that sends a result as a server would, and gives what was sent."""
        return None


def adapters() -> tuple[Adapter, ...]:
    """Return the adapters of the libraries that this process has imported."""
    return _load(tuple(filter(sys.modules.__contains__, _ADAPTERS)))


@functools.cache
def _load(packages: tuple[str, ...]) -> tuple[Adapter, ...]:
    files = dict.fromkeys(_ADAPTERS[package] for package in packages)
    return tuple(importlib.import_module(f"replaykit._adapters.{file}").ADAPTER for file in files)


def is_a(thing: Any, *names: str) -> bool:
    """Check whether an object is of one of these classes, each given as `package.Class`."""
    return not class_names(thing.__class__).isdisjoint(names)


@functools.lru_cache(maxsize=1024)
def class_names(cls: type) -> frozenset[str]:
    """Name a class and its bases by package alone, because libraries move them about."""
    return frozenset(f"{_package_of(base)}.{base.__name__}" for base in cls.__mro__)


def _package_of(cls: type) -> str:
    """Return the name of the library that a class belongs to."""
    first, *rest = str(cls.__module__).split(".")
    if first == "google" and rest:  # Many libraries share this one.
        return f"google.{rest[0]}"
    if first == "agents" and not hasattr(sys.modules.get("agents"), "function_tool"):
        return "own agents"  # Many projects have a package of this name.
    return first


@functools.lru_cache(maxsize=1024)
def is_context(cls: type) -> bool:
    """Check whether a tool's argument of this class comes from a framework, not the model."""
    name = cls.__name__.partition("[")[0]
    if name in ("RunContext", "RunContextWrapper", "ToolContext", "ToolRuntime"):
        return True  # These names count in any package, the user's own too.
    return any(class_names(cls).intersection(adapter.contexts) for adapter in adapters())


def is_user_agent(header: str) -> bool:
    """Check whether a request comes from a model's SDK under a framework's name."""
    return any(each.user_agent and header.startswith(each.user_agent) for each in adapters())


def supplied_parameters(fn: Callable[..., Any]) -> set[str]:
    """Return the parameters of an agent's function that some library fills."""
    return {name for adapter in adapters() for name in adapter.supplied(fn)}
