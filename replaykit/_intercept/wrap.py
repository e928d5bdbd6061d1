"""`replaykit.wrap`: make tools of everything in a client, a collection or a dispatcher.

The adapters get the first look, since they know their libraries' objects. Anything else is told by
its shape. A *client* is put behind a proxy on which each public method is a tool. A *collection*
holds functions or tool objects, each of which is one tool. A *dispatcher* is a function that is
given a tool's name and its arguments, and each name that it is given is a tool.

An agent or tool of an unknown framework cannot be guarded. It must go on working, since `wrap`
stays on in production, but its tools would be missing from a golden and would execute in a dry run.
So for as long as it exists, this process records nothing and runs no replay that withholds writes.
"""

import contextlib
import functools
import gc
import inspect
import json
import re
import sys
import warnings
import weakref
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar, cast

from attrs import evolve, frozen

from replaykit._errors import ReplaykitWarning, UsageError
from replaykit._intercept.context import Watch, current_context, current_toolbox
from replaykit._intercept.frameworks import Unguardable, adapters, class_names
from replaykit._intercept.hooks import WrapOptions
from replaykit._intercept.proxy import Operations, Proxy
from replaykit._intercept.specs import Args, Kwargs, Signature, ToolSpec, owner_of
from replaykit._intercept.tools import (
    MARK,
    as_tool,
    begin_call,
    checked_effect,
    function_name,
    names,
)
from replaykit._intercept.watch import intercept
from replaykit._run.classes import kind_of
from replaykit._run.model import Effect

T = TypeVar("T")

_ENTRY_POINT = re.compile(
    r"__call__|_{0,1}(a|async_)?(call|run|invoke|execute|handle|handler|forward|func|fn|function"
    r"|coroutine|stream|batch)(_async|_sync|_tool)?"
)
_DISPATCHING = re.compile(
    r"a?(call|dispatch|execute|invoke|run|use|handle)(_tool|_function)?(_async)?"
)
_ARGUMENTS = re.compile(r"arg|param|input|payload")
_TOOL_NAME_PARAMETERS = ("name", "tool", "tool_name", "function", "function_name", "method")


def wrap(
    client: T,
    /,
    *,
    name: str | None = None,
    effect: Effect | Mapping[str, Effect] | None = None,
    ignore: Iterable[str] = (),
    live: bool = True,
) -> T:
    """Make tools of a client's methods, a dict or list of tools, or a `call(name, args)` function.

    It also knows the agents and tools of pydantic-ai, openai-agents, LangChain, LangGraph, ADK,
    Strands, CrewAI, LlamaIndex, smolagents, claude-agent-sdk and anthropic's tool runner, as well
    as MCP and httpx clients. It returns any other framework's object as it is, with a warning.

    Args:
        name: A prefix for the tools' names, to keep two clients apart.
        effect: As for `tool`: one for all of them, or a dict by tool name.
        ignore: Arguments to keep out of the recording, in whichever tool has them.
        live: False to serve them all from the recording in live trials too.
    """
    for each in effect.values() if isinstance(effect, Mapping) else [effect]:
        checked_effect(each)
    wrapper = _Wrapper(f"{name}." if name else "", effect, names(ignore), live)
    return cast(T, wrapper.wrap(client))


@frozen
class _Wrapper(WrapOptions):
    def wrap(self, client: Any) -> Any:
        """Wrap a client, a collection, a function or a library's object, whichever it is."""
        if isinstance(client, Proxy) or _is_tool(client):
            return client
        if (wrapped := self._wrap_by_adapter(client)) is not None:
            return wrapped
        if _is_collection(client):
            return self._wrap_collection(client)
        if isinstance(client, dict):
            return {key: self._wrap_member(str(key), each) for key, each in client.items()}
        if inspect.isroutine(client) or isinstance(client, functools.partial):
            return self._wrap_function(client)
        if isinstance(client, type) or _is_data(client):
            kind = "class" if isinstance(client, type) else type(client).__name__
            raise UsageError(
                "replaykit.wrap takes a client object, a dict or list of tools, or a function, "
                f"not a {kind}."
            )
        self._announce_methods(client)
        return self._wrap_client(client, "")

    def _wrap_by_adapter(self, thing: Any) -> Any:
        """Wrap a library's object, or leave it unguarded. Return None for any other object."""
        for adapter in adapters():
            try:
                wrapped = adapter.wrap(thing, self)
            except Unguardable as error:
                _leave_unguarded(thing, str(error), self.live)
                return thing
            except (AttributeError, ImportError) as error:
                why = f"This release lacks what replaykit uses of {adapter.needs} and later"
                _leave_unguarded(thing, f"{why}: {error}. {_DECORATE}", self.live)
                return thing
            if wrapped is not None:
                return wrapped
        if runs_tools(thing):
            _leave_unguarded(thing, _DECORATE, self.live)
            return thing
        return None

    def _wrap_function(self, fn: Callable[..., Any]) -> Any:
        whole = self.function_spec(function_name(fn), fn)
        if _looks_like_dispatcher(whole.signature):
            self.announce_dispatcher(function_name(fn))
        else:
            current_toolbox().add(whole)
        return self._wrap_dispatcher(whole)

    def _announce_methods(self, client: Any) -> None:
        """Add a client's methods to the toolbox before their first use."""
        current_toolbox().add_client(client, self.prefix)
        methods = {}
        for name in dir(client):
            member = inspect.getattr_static(client, name, None)  # A property is not to be run.
            if inspect.isfunction(member) and not name.startswith("_") and not _is_tool(member):
                methods[name] = member
        for name, method in methods.items():
            if _DISPATCHING.fullmatch(name) and _starts_with_tool_name(Signature(method)):
                self.announce_dispatcher(name)
        for name, method in methods.items():
            self._announce(name, method)

    def _wrap_collection(self, members: Any) -> Any:
        taken = set()
        wrapped = []
        for member in members:
            if _is_hosted_tool(member):
                wrapped.append(member)
                continue
            name = _member_name(member)
            # A framework's tool may keep its name elsewhere, and is then known here by its class.
            if name in taken and not (runs_tools(member) and name == type(member).__name__):
                raise UsageError(
                    f"Two tools are named {name!r}. Give replaykit.wrap a dict, with a different "
                    "name for each."
                )
            taken.add(name)
            wrapped.append(self._wrap_member(name, member))
        for adapter in adapters():
            if (special := adapter.tool_list(wrapped)) is not None:
                return special
        return type(members)(wrapped)

    def _announce(self, path: str, fn: Any, **fields: Any) -> None:
        """Make a tool known before its first use, so that a scenario can name it."""
        current_toolbox().add(self.function_spec(path, fn, **fields))

    def _wrap_member(self, name: str, member: Any) -> Any:
        """Wrap one member of a collection as one tool, by whichever method it is called."""
        if isinstance(member, Proxy) or _is_tool(member):
            return member
        if (wrapped := self._wrap_by_adapter(member)) is not None:
            return wrapped
        if inspect.isroutine(member) or isinstance(member, functools.partial):
            return as_tool(self.function_spec(name, member))
        if not any(_ENTRY_POINT.fullmatch(each) for each in dir(member)):
            raise UsageError(
                f"replaykit.wrap cannot tell how {name!r}, a {type(member).__name__}, is called. "
                "Put @replaykit.tool on the function behind it."
            )
        description = str(getattr(member, "description", None) or "")
        self._announce(name, member, description=description, unpack=_spread_arguments)

        def attribute(attribute_name: str, value: Any) -> Any:
            if not callable(value) or not _ENTRY_POINT.fullmatch(attribute_name) or _is_tool(value):
                return value
            return as_tool(
                self.function_spec(name, value, description=description, unpack=_spread_arguments)
            )

        return Proxy(member, attribute)

    def _wrap_client(self, client: Any, path: str) -> Any:
        """Put a client or sub-client behind a proxy that wraps its attributes as they are used."""

        def attribute(name: str, value: Any) -> Any:
            if name in ("__enter__", "__aenter__"):
                return value if _is_data(value) else self._wrap_client(value, path)
            if name == "__call__":
                if isinstance(client, type):
                    return value
                return self._wrap_method(client, path or type(client).__name__, value)
            if (
                name.startswith("_")
                or _is_data(value)
                or _is_tool(value)
                or isinstance(value, Proxy)
            ):
                return value
            inner = f"{path}.{name}" if path else name
            if inspect.isroutine(value) or isinstance(value, functools.partial):
                return self._wrap_method(client, inner, value)
            return self._wrap_client(value, inner)

        return Proxy(client, attribute, Operations(self, path))

    def _wrap_method(self, client: Any, path: str, method: Any) -> Any:
        """Wrap a client's method, as a dispatcher if its name and parameters say so."""

        def subclient(result: Any) -> Any:
            return (
                self._wrap_client(result, path) if _is_own_context_manager(result, client) else None
            )

        spec = self.function_spec(path, method, subclient=subclient)
        is_the_client = path == type(client).__name__
        may_dispatch = is_the_client or _DISPATCHING.fullmatch(path.rpartition(".")[2])
        if may_dispatch and _starts_with_tool_name(spec.signature):
            return self._wrap_dispatcher(spec)
        return as_tool(spec)

    def _wrap_dispatcher(self, whole: ToolSpec) -> Callable[..., Any]:
        """Make a tool of each name that a function is called with, or else of the *whole*."""

        is_dispatcher = _looks_like_dispatcher(whole.signature)

        @functools.lru_cache(maxsize=1024)  # A model may make names up.
        def named(name: str) -> ToolSpec:
            spec = self.function_spec(
                name, whole.signature.fn, description="", unpack=_dispatched_arguments
            )
            return evolve(spec, signature=whole.signature, dispatcher=whole.name)

        def begin(args: Args, kwargs: Kwargs) -> Watch | None:
            name = args[0] if args else kwargs.get(next(iter(whole.signature.named), ""))
            spec = named(name) if is_dispatcher and isinstance(name, str) else whole
            return begin_call(spec, args, kwargs)

        wrapper = intercept(whole.signature.fn, begin)
        setattr(wrapper, MARK, whole)
        return wrapper


def _starts_with_tool_name(signature: Signature) -> bool:
    return next(iter(signature.named), None) in _TOOL_NAME_PARAMETERS


def _looks_like_dispatcher(signature: Signature) -> bool:
    """Check whether the parameters read like a tool's name and that tool's arguments."""
    first, second, *_ = [*signature.parameters, "", ""]
    return bool(second) and (first in _TOOL_NAME_PARAMETERS or bool(_ARGUMENTS.search(second)))


def _dispatched_arguments(given: dict[str, Any]) -> dict[str, Any]:
    """Return a tool's own arguments from those of its dispatcher, which start with its name."""
    return _spread_arguments(dict(list(given.items())[1:]))


def _spread_arguments(given: dict[str, Any]) -> dict[str, Any]:
    """Spread the first argument, where that holds the tool's own arguments."""
    name, first = next(iter(given.items()), ("", None))
    if not _ARGUMENTS.search(name):
        return given
    if isinstance(first, str):
        with contextlib.suppress(ValueError):
            first = json.loads(first)
    if first is not None and not isinstance(first, Mapping):
        return given
    rest = {key: value for key, value in given.items() if key != name}
    return rest | {str(key): value for key, value in (first or {}).items()}


def _is_tool(value: Any) -> bool:
    return inspect.isroutine(value) and hasattr(value, MARK)


def _is_collection(value: Any) -> bool:
    """Check for a plain list or tuple, or an adapter's. The user's own subclass is a client."""
    is_ours = isinstance(value, list) and type(value).__module__.startswith("replaykit.")
    return is_ours or type(value) in (list, tuple)


def _member_name(member: Any) -> str:
    name = getattr(member, "name", None)
    return name if name and isinstance(name, str) else function_name(member)


def _is_hosted_tool(member: Any) -> bool:
    """Check whether a member only describes a tool that the model's provider runs."""
    return isinstance(member, dict) and "type" in member and not any(map(callable, member.values()))


def _is_data(value: Any) -> bool:
    """Check whether an attribute is data, such as a URL or an exception class, not a sub-client."""
    if isinstance(value, type):
        return kind_of(value) != "opaque"
    cls = type(value)
    kind = kind_of(cls)
    if kind in ("opaque", "object", "model"):
        return value is None or cls.__module__ in ("logging", "re", "_thread", "threading")
    return kind not in ("mapping", "sequence") or cls.__module__ in sys.stdlib_module_names


def _is_own_context_manager(result: Any, client: Any) -> bool:
    """Check whether a method's result is for `with`, and is the client's, not a file or lock."""
    cls = type(result)
    if kind_of(cls) != "opaque" or not (hasattr(cls, "__enter__") or hasattr(cls, "__aenter__")):
        return False
    package = cls.__module__.partition(".")[0]
    return package in ("contextlib", "replaykit", type(client).__module__.partition(".")[0])


# Objects that cannot be guarded.

_DECORATE = "Write `@replaykit.tool` directly above the `def` of each tool's function instead."

_FRAMEWORKS = {
    *("agents", "claude_agent_sdk", "crewai", "google.adk", "langchain", "langchain_classic"),
    *("langchain_core", "langgraph", "llama_index", "pydantic_ai", "smolagents", "strands"),
    *("ag2", "agent_framework", "agentscope", "agno", "atomic_agents", "autogen"),
    *("autogen_agentchat", "autogen_core", "beeai_framework", "camel", "dspy", "griptape"),
    *("haystack", "langroid", "phi", "semantic_kernel", "swarm"),
}
_RUNS_TOOLS = re.compile(
    r".*(Agent|Tool|Toolset|Toolkit|ToolSpec|Team|Crew|Swarm|Flow|Workflow|Graph|Runner|Kernel"
    r"|ReAct|Function|ToolProvider|ToolCollection)"
)
_DISPATCHER = re.compile(r"a?(call|dispatch|execute|invoke|run|use)_(tool|function)(_async)?")


@frozen
class _Unguarded:
    reference: Callable[[], Any]
    message: str
    live: bool
    """Whether its tools were meant to execute in live trials."""


_unguarded: list[_Unguarded] = []


def runs_tools(thing: Any) -> bool:
    """Check for a framework's agent or tool, as against a client such as a vector store.

    A proxy cannot guard one of those: the framework calls what is behind it in ways of its own.
    """
    for name in class_names(thing.__class__):
        package, _, cls = name.rpartition(".")
        if package in _FRAMEWORKS and _RUNS_TOOLS.fullmatch(cls):
            return True
    return _is_from_a_package(thing.__class__) and _holds_tools(thing)


def _is_from_a_package(cls: type) -> bool:
    """Check whether a class is a library's. The user knows what their own classes do."""
    file = getattr(sys.modules.get(cls.__module__), "__file__", None) or ""
    return owner_of(file) == "package"


def _holds_tools(thing: Any) -> bool:
    """Check whether it has a list of tools and no dispatcher, as agents of any framework do."""
    tools = getattr(thing, "__dict__", {}).get("tools")
    if not isinstance(tools, list | tuple | dict) or not tools:
        return False
    return not any(_DISPATCHER.fullmatch(name) for name in dir(type(thing)))


def _leave_unguarded(thing: Any, why: str, live: bool) -> None:
    """Warn that `wrap` returns an object as it is. *why* ends with what to write instead."""
    cls = thing.__class__
    package = cls.__module__.partition(".")[0]
    message = f"replaykit.wrap cannot guard this {cls.__name__} of {package}. {why}"
    # First, because a warning may be set to raise, and then nobody gets the object from us.
    warnings.warn(message, ReplaykitWarning, stacklevel=2)
    _forget_collected()
    try:
        _unguarded.append(_Unguarded(weakref.ref(thing), message, live))
    except TypeError:
        if all(known.message != message for known in _unguarded):
            _unguarded.append(_Unguarded(lambda: thing, message, live))
    if context := current_context():
        context.session.meet_unguarded(message, live)


def why_unguarded(withholds: bool = True) -> str | None:
    """Say which unguarded object stands in the way of a run, if any does.

    If the run *withholds* no tool, only an object that was wrapped with `live=False` does.
    """
    if _unguarded:
        gc.collect()  # Agents are full of cycles, which outlive a notebook's cell or a test.
        _forget_collected()
    for each in _unguarded:
        if withholds or not each.live:
            return each.message
    return None


def _forget_collected() -> None:
    _unguarded[:] = [each for each in _unguarded if each.reference() is not None]
