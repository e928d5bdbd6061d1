"""A Strands agent, a graph or swarm of them, and their tools.

Each tool is hooked in place: a `@tool` at its function, so that a direct call is guarded too, and
any other at `stream`. The function has only a private name, `_tool_func`. Callbacks on the agent
catch the tools that it gains later.

An agent object holds its own conversation, and cannot be copied with its hooks and plugins. So to
drive one, we lend it to one conversation at a time, and put it back as it was.
"""

import copy
import functools
import inspect
import warnings
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from replaykit._errors import ReplaykitWarning
from replaykit._intercept.framework_state import Change, Snapshot, apply_changes
from replaykit._intercept.frameworks import Adapter, Driver, FrameworkState, is_a
from replaykit._intercept.hooks import (
    Call,
    Hook,
    WrapOptions,
    add_inert_tools,
    adopt_if_decorated,
    as_text,
    is_test_run,
    mark_as_wrapped,
    read_only_hint,
)
from replaykit._run.tree import MISSING, lookup

_AGENT = "strands.Agent"
_TEAMS = ("strands.Graph", "strands.Swarm")
_OWN_INVOCATION_STATE = ("messages", "system_prompt", "tool_config")
_RESULTS = ("strands.AgentResult", "strands.MultiAgentResult")


class Strands(Adapter):
    needs = "strands-agents 1.20"
    contexts = (_AGENT,)

    def wrap(self, thing: Any, options: WrapOptions) -> Any:
        if is_a(thing, "strands.AgentTool"):
            _wrap_tool(thing, options)
        elif is_a(thing, _AGENT):
            _wrap_agent(thing, options)
        elif is_a(thing, *_TEAMS):
            for node in thing.nodes.values():
                self.wrap(node.executor, options)
        else:
            return None
        return thing

    def state_of(self, context: Any) -> FrameworkState | None:
        if is_test_run() and is_a(context, "strands.ToolContext"):
            return _State(context.agent, context.invocation_state)
        return _State(context, {}) if is_test_run() and is_a(context, _AGENT) else None

    def driver(self, thing: Any) -> Driver | None:
        if not is_a(thing, _AGENT):
            return None
        if getattr(thing, "_session_manager", None):
            warnings.warn(
                f"{thing.name} carries state from one trial into the next: its session manager "
                "stores every trial's messages, and the next process starts from them. Write a "
                "function that makes an agent per session, with @replaykit.agent(thread=...).",
                ReplaykitWarning,
                stacklevel=2,
            )
        provide = {"conversation": functools.partial(_borrowed, thing)}
        return Driver(turn=_turn, provide=provide, one_at_a_time=True)

    def reply(self, result: Any) -> Any:
        if is_a(result, "strands.AgentResult"):
            return result.structured_output or str(result).strip()
        if is_a(result, "strands.MultiAgentResult") and result.results:
            order = getattr(result, "node_history", None) or getattr(result, "execution_order", [])
            last = order[-1].node_id if order else list(result.results)[-1]
            return self.reply(result.results[last].result)
        return MISSING

    def reply_in_stream(self, chunks: list[Any]) -> Any:
        result = lookup(chunks[-1], "result")
        return self.reply(result) if is_a(result, *_RESULTS) else MISSING


def _wrap_agent(agent: Any, options: WrapOptions) -> None:
    """Hook an agent's tools, and add the callbacks that hook those it gains during a run."""
    from strands.hooks import BeforeModelCallEvent, BeforeToolCallEvent

    def wrap_all(event: Any = None) -> None:
        registry = agent.tool_registry
        for tool in [*registry.registry.values(), *registry.dynamic_tools.values()]:
            _wrap_tool(tool, options)

    def wrap_selected(event: Any) -> None:
        if event.selected_tool is not None:
            _wrap_tool(event.selected_tool, options)

    if mark_as_wrapped(agent):
        wrap_all()
        agent.hooks.add_callback(BeforeModelCallEvent, wrap_all)
        agent.hooks.add_callback(BeforeToolCallEvent, wrap_selected)


def _wrap_tool(tool: Any, options: WrapOptions) -> None:
    if not mark_as_wrapped(tool):
        return
    name = tool.tool_name
    description = tool.tool_spec.get("description")
    schema = lookup(tool.tool_spec, "inputSchema.json")
    if schema is MISSING:
        schema = tool.tool_spec["inputSchema"]
    if tool.tool_type == "structured_output" or _is_swarms_own(tool):
        add_inert_tools(name)
    elif not is_a(tool, "strands.DecoratedFunctionTool"):
        hints = lookup(tool, "mcp_tool.annotations")
        _hook_stream(tool, options.hook(name, description, schema, read_only_hint(hints)))
    elif not adopt_if_decorated(name, tool._tool_func):
        given = schema.get("properties", ())
        injected = inspect.signature(tool._tool_func).parameters.keys() - given
        tool._tool_func = options.function(name, description, tool._tool_func, injected)
    if is_a(inner := getattr(tool, "agent", None), _AGENT):
        _wrap_agent(inner, options)


def _is_swarms_own(tool: Any) -> bool:
    """Check for the tool by which a swarm's agents hand over to each other."""
    return getattr(tool, "__module__", "") == "strands.multiagent.swarm"


def _hook_stream(tool: Any, hook: Hook) -> None:
    """Hook a tool's `stream`, whose last event is its result."""
    stream = tool.stream

    @functools.wraps(stream)
    async def hooked(tool_use: Any, invocation_state: Any, **kwargs: Any) -> AsyncIterator[Any]:
        start = functools.partial(stream, tool_use, invocation_state, **kwargs)
        async for event in hook.astream(_ToolUse(tool_use, invocation_state), start, _is_result):
            yield event

    tool.stream = hooked


def _is_result(event: Any) -> bool:
    return is_a(event, "strands.ToolResultEvent")


class _ToolUse(Call):
    """A call whose result is recorded without its id, which differs in each run."""

    def __init__(self, tool_use: Any, invocation_state: Any) -> None:
        super().__init__(tool_use.get("input") or {})
        if is_test_run() and is_a(agent := lookup(invocation_state, "agent"), _AGENT):
            self.contexts = [_State(agent, invocation_state)]
        self._id = tool_use.get("toolUseId")

    def record(self, result: Any, store: Callable[[Any], Any]) -> None:
        outcome = result.tool_result if _is_result(result) else result
        store({key: value for key, value in outcome.items() if key != "toolUseId"})

    def served(self, value: Any) -> Any:
        if not (isinstance(value, dict) and {"status", "content"} <= value.keys()):
            value = {"status": "success", "content": [{"text": as_text(value)}]}
        return {"toolUseId": self._id, **value}


class _State(FrameworkState):
    """An agent's `state`, and the invocation's, in which a tool may ask for the loop to stop."""

    def __init__(self, agent: Any, invocation_state: dict[str, Any]) -> None:
        self._agent = agent
        self._invocation_state = invocation_state
        self._before = Snapshot(self._data())

    def changes(self) -> list[Change]:
        return self._before.changes(self._data())

    def apply(self, changes: list[Change]) -> None:
        changed = apply_changes(self._data(), changes)
        self._invocation_state.update(changed.get("invocation_state", {}))
        if "state" in changed:
            for key in self._agent.state.get().keys() - changed["state"].keys():
                self._agent.state.delete(key)
            for key, value in changed["state"].items():
                self._agent.state.set(key, value)

    def _data(self) -> dict[str, Any]:
        plain = {
            key: value
            for key, value in self._invocation_state.items()
            if isinstance(value, str | int | float | list | dict)
            if key not in _OWN_INVOCATION_STATE
        }
        return {"state": self._agent.state.get(), "invocation_state": plain}


@contextmanager
def _borrowed(agent: Any) -> Iterator[Any]:
    """Lend an agent to one conversation, with the agents that it uses as tools."""
    agents = [agent]
    with ExitStack() as exits:
        for each in agents:
            exits.enter_context(_restored(each))
            inner = [getattr(tool, "agent", None) for tool in each.tool_registry.registry.values()]
            agents += [one for one in inner if is_a(one, _AGENT) and one not in agents]
        yield agent


@contextmanager
def _restored(agent: Any) -> Iterator[None]:
    """Put an agent's messages and state back after the block."""
    if hasattr(agent, "take_snapshot"):
        snapshot = agent.take_snapshot(preset="session")
        try:
            yield
        finally:
            agent.load_snapshot(snapshot)
        return
    # Before there were snapshots.
    before = copy.deepcopy((agent.messages, agent.state))
    manager = agent.conversation_manager.get_state()
    try:
        yield
    finally:
        agent.messages, agent.state = before
        agent.conversation_manager.restore_from_session(manager)


async def _turn(message: str, conversation: Any) -> Any:
    return await conversation.invoke_async(message)


ADAPTER = Strands()
