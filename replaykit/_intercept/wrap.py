"""`replaykit.wrap`: make tools of everything in a client, a collection or a dispatcher.

The adapters get the first look, since they know their libraries' objects. Anything else is told by
its shape. A *client* is put behind a proxy on which each public method is a tool. A *collection*
holds functions or tool objects, each of which is one tool. A *dispatcher* is a function that is
given a tool's name and its arguments, and each name that it is given is a tool.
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
from replaykit._intercept.hooks import Options
from replaykit._intercept.proxy import Operations, Proxy
from replaykit._intercept.specs import Args, Kwargs, Signature, ToolSpec
from replaykit._intercept.tools import (
    MARK,
    as_tool,
    begin_call,
    checked_effect,
    function_name,
    names,
    summary,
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
    wrapping = _Wrapping(f"{name}." if name else "", effect, names(ignore), live)
    return cast(T, wrapping.anything(client))


@frozen
class _Wrapping(Options):
    def anything(self, client: Any) -> Any:
        if isinstance(client, Proxy) or _is_tool(client):
            return client
        if (wrapped := self._by_adapter(client)) is not None:
            return wrapped
        if _is_collection(client):
            return self._collection(client)
        if isinstance(client, dict):
            return {key: self._member(str(key), each) for key, each in client.items()}
        if inspect.isroutine(client) or isinstance(client, functools.partial):
            return self._function(client)
        if isinstance(client, type) or _is_value(client):
            kind = "class" if isinstance(client, type) else type(client).__name__
            raise UsageError(
                "replaykit.wrap takes a client object, a dict or list of tools, or a function, "
                f"not a {kind}."
            )
        self._announce_methods(client)
        return self._client(client, "")

    def _by_adapter(self, thing: Any) -> Any:
        """What to return for a library's object, or None for any other."""
        for adapter in adapters():
            try:
                wrapped = adapter.wrap(thing, self)
            except Unguardable as error:
                leave_unguarded(thing, str(error), self.live)
                return thing
            except (AttributeError, ImportError) as error:
                why = f"This release lacks what replaykit uses of {adapter.needs} and later"
                leave_unguarded(thing, f"{why}: {error}. {DECORATE}", self.live)
                return thing
            if wrapped is not None:
                return wrapped
        if runs_tools(thing):
            leave_unguarded(thing, DECORATE, self.live)
            return thing
        return None

    def _function(self, fn: Callable[..., Any]) -> Any:
        whole = self._spec(function_name(fn), fn)
        if _takes_a_tool(whole.signature):
            self.announce_dispatcher(function_name(fn))
        else:
            current_toolbox().add(whole)
        return self._dispatcher(whole)

    def _announce_methods(self, client: Any) -> None:
        current_toolbox().add_client(client, self.prefix)
        methods = {}
        for name in dir(client):
            member = inspect.getattr_static(client, name, None)  # A property is not to be run.
            if inspect.isfunction(member) and not name.startswith("_") and not _is_tool(member):
                methods[name] = member
        for name, method in methods.items():
            if _DISPATCHING.fullmatch(name) and _names_a_tool(Signature(method)):
                self.announce_dispatcher(name)
        for name, method in methods.items():
            self._announce(name, method)

    def _collection(self, members: Any) -> Any:
        taken = set()
        wrapped = []
        for member in members:
            if _is_definition(member):
                wrapped.append(member)
                continue
            name = _member_name(member)
            # A framework's tool may keep its name elsewhere, and is then known here by its class.
            if name in taken and not (runs_tools(member) and name == type(member).__name__):
                raise UsageError(f"Two tools are named {name!r}. Name them, in a dict.")
            taken.add(name)
            wrapped.append(self._member(name, member))
        for adapter in adapters():
            if (special := adapter.tool_list(wrapped)) is not None:
                return special
        return type(members)(wrapped)

    def _announce(self, path: str, fn: Any, **fields: Any) -> None:
        """Make a tool known before its first use, so that a scenario can name it."""
        current_toolbox().add(self._spec(path, fn, **fields))

    def _spec(self, path: str, fn: Any, **fields: Any) -> ToolSpec:
        return ToolSpec(
            name=self.prefix + path,
            signature=Signature(fn),
            effect=self.effect_of(path),
            ignore=self.ignore,
            live=self.live,
            **{"description": summary(fn), **fields},
        )

    def _member(self, name: str, member: Any) -> Any:
        if isinstance(member, Proxy) or _is_tool(member):
            return member
        if (wrapped := self._by_adapter(member)) is not None:
            return wrapped
        if inspect.isroutine(member) or isinstance(member, functools.partial):
            return as_tool(self._spec(name, member))
        if not any(_ENTRY_POINT.fullmatch(each) for each in dir(member)):
            raise UsageError(
                f"replaykit.wrap cannot tell how {name!r}, a {type(member).__name__}, is called. "
                "Put @replaykit.tool on the function behind it."
            )
        description = str(getattr(member, "description", None) or "")
        self._announce(name, member, description=description, unpack=_only_mapping)

        def attribute(attribute_name: str, value: Any) -> Any:
            if not callable(value) or not _ENTRY_POINT.fullmatch(attribute_name) or _is_tool(value):
                return value
            return as_tool(self._spec(name, value, description=description, unpack=_only_mapping))

        return Proxy(member, attribute)

    def _client(self, client: Any, path: str) -> Any:
        def attribute(name: str, value: Any) -> Any:
            if name in ("__enter__", "__aenter__"):
                return value if _is_value(value) else self._client(value, path)
            if name == "__call__":
                if isinstance(client, type):
                    return value
                return self._method(client, path or type(client).__name__, value)
            if (
                name.startswith("_")
                or _is_value(value)
                or _is_tool(value)
                or isinstance(value, Proxy)
            ):
                return value
            inner = f"{path}.{name}" if path else name
            if inspect.isroutine(value) or isinstance(value, functools.partial):
                return self._method(client, inner, value)
            return self._client(value, inner)

        return Proxy(client, attribute, Operations(self, path))

    def _method(self, client: Any, path: str, method: Any) -> Any:
        def subclient(result: Any) -> Any:
            return self._client(result, path) if _is_session(result, client) else None

        spec = self._spec(path, method, subclient=subclient)
        is_the_client = path == type(client).__name__
        may_dispatch = is_the_client or _DISPATCHING.fullmatch(path.rpartition(".")[2])
        if may_dispatch and _names_a_tool(spec.signature):
            return self._dispatcher(spec)
        return as_tool(spec)

    def _dispatcher(self, whole: ToolSpec) -> Callable[..., Any]:
        """Each name that it is called with is a tool. Called otherwise, it is one tool itself."""

        takes_a_tool = _takes_a_tool(whole.signature)

        @functools.lru_cache(maxsize=1024)  # A model may make names up.
        def named(name: str) -> ToolSpec:
            spec = self._spec(name, whole.signature.fn, description="", unpack=_dispatched)
            return evolve(spec, signature=whole.signature, dispatcher=whole.name)

        def begin(args: Args, kwargs: Kwargs) -> Watch | None:
            name = args[0] if args else kwargs.get(next(iter(whole.signature.named), ""))
            spec = named(name) if takes_a_tool and isinstance(name, str) else whole
            return begin_call(spec, args, kwargs)

        wrapper = intercept(whole.signature.fn, begin)
        setattr(wrapper, MARK, whole)
        return wrapper


def _names_a_tool(signature: Signature) -> bool:
    return next(iter(signature.named), None) in _TOOL_NAME_PARAMETERS


def _takes_a_tool(signature: Signature) -> bool:
    """Whether its parameters read like a tool's name and that tool's arguments."""
    first, second, *_ = [*signature.parameters, "", ""]
    return bool(second) and (first in _TOOL_NAME_PARAMETERS or bool(_ARGUMENTS.search(second)))


def _dispatched(given: dict[str, Any]) -> dict[str, Any]:
    return _only_mapping(dict(list(given.items())[1:]))


def _only_mapping(given: dict[str, Any]) -> dict[str, Any]:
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
    """A list of the user's own class is a client, but one that an adapter made is still a list."""
    is_ours = isinstance(value, list) and type(value).__module__.startswith("replaykit.")
    return is_ours or type(value) in (list, tuple)


def _member_name(member: Any) -> str:
    name = getattr(member, "name", None)
    return name if name and isinstance(name, str) else function_name(member)


def _is_definition(member: Any) -> bool:
    """Whether it only describes a tool that the model's provider runs."""
    return isinstance(member, dict) and "type" in member and not any(map(callable, member.values()))


def _is_value(value: Any) -> bool:
    """Whether an attribute is data, such as a base URL or an exception class, and no sub-client."""
    if isinstance(value, type):
        return kind_of(value) != "opaque"
    cls = type(value)
    kind = kind_of(cls)
    if kind in ("opaque", "object", "model"):
        return value is None or cls.__module__ in ("logging", "re", "_thread", "threading")
    return kind not in ("mapping", "sequence") or cls.__module__ in sys.stdlib_module_names


def _is_session(result: Any, client: Any) -> bool:
    """Whether a method's result is for `with`, and is the client's own, not a file or lock."""
    cls = type(result)
    if kind_of(cls) != "opaque" or not (hasattr(cls, "__enter__") or hasattr(cls, "__aenter__")):
        return False
    package = cls.__module__.partition(".")[0]
    return package in ("contextlib", "replaykit", type(client).__module__.partition(".")[0])


# The objects that `wrap` was given and could not guard.
#
# Such an object must go on working, since `wrap` stays on in production. But its tools would be
# missing from a golden and would execute in a dry run. So for as long as it exists, no recording
# and
# no replay that withholds writes goes ahead in this process.

DECORATE = "Write `@replaykit.tool` directly above the `def` of each tool's function instead."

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
    """Whether it is a framework's agent or tool, as against a client such as a vector store.

    A proxy cannot guard one of those: the framework calls what is behind it in ways of its own.
    """
    for name in class_names(thing.__class__):
        package, _, cls = name.rpartition(".")
        if package in _FRAMEWORKS and _RUNS_TOOLS.fullmatch(cls):
            return True
    return _is_installed(thing.__class__) and _holds_tools(thing)


def _is_installed(cls: type) -> bool:
    """Whether it is a library's class. The user knows what their own classes do."""
    file = getattr(sys.modules.get(cls.__module__), "__file__", None) or ""
    return "site-packages" in file or "dist-packages" in file


def _holds_tools(thing: Any) -> bool:
    """How an agent of any framework looks. A client that lists its tools has a dispatcher."""
    tools = getattr(thing, "__dict__", {}).get("tools")
    if not isinstance(tools, list | tuple | dict) or not tools:
        return False
    return not any(_DISPATCHER.fullmatch(name) for name in dir(type(thing)))


def leave_unguarded(thing: Any, why: str, live: bool) -> None:
    """Warn that `wrap` returns an object as it is. *why* ends with what to write instead."""
    cls = thing.__class__
    package = cls.__module__.partition(".")[0]
    message = f"replaykit.wrap cannot guard this {cls.__name__} of {package}. {why}"
    # First, because a warning may be set to raise, and then nobody gets the object from us.
    warnings.warn(message, ReplaykitWarning, stacklevel=2)
    _forget_dead()
    try:
        _unguarded.append(_Unguarded(weakref.ref(thing), message, live))
    except TypeError:
        if all(known.message != message for known in _unguarded):
            _unguarded.append(_Unguarded(lambda: thing, message, live))
    if context := current_context():
        context.session.meet_unguarded(message, live)


def why_unguarded(withholds: bool = True) -> str | None:
    """What stands in the way of a run, if anything does. Less does if it *withholds* no tool."""
    if _unguarded:
        gc.collect()  # Agents are full of cycles, which outlive a notebook's cell or a test.
        _forget_dead()
    for each in _unguarded:
        if withholds or not each.live:
            return each.message
    return None


def _forget_dead() -> None:
    _unguarded[:] = [each for each in _unguarded if each.reference() is not None]
