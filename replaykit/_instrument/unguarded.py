"""The objects that `wrap` was given and could not guard.

Such an object must go on working, since `wrap` stays on in production. But its tools would be
missing from a golden and would execute in a dry run. So for as long as it exists, no recording and
no replay that withholds writes goes ahead in this process.
"""

import gc
import re
import sys
import warnings
import weakref
from collections.abc import Callable
from typing import Any

from attrs import frozen

from replaykit._errors import ReplaykitWarning
from replaykit._instrument.active import current_strand
from replaykit._instrument.frameworks import class_names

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
    if strand := current_strand():
        strand.scope.meet_unguarded(message, live)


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
