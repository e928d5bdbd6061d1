"""An openai-agents agent, its tools, and every agent that it can hand off to.

Each tool's `on_invoke_tool` is hooked in place. Newer releases have two private names that give a
better record, and we do without them where they are absent: `_invoke_tool_impl`, beneath which an
exception is not yet text, and `_agent_instance`, the agent behind a tool.
"""

import functools
import inspect
from typing import Any

from attrs import define, field

from replaykit._intercept.frameworks import Adapter, Driver, is_a
from replaykit._intercept.hooks import (
    Call,
    Hook,
    WrapOptions,
    adopt_if_decorated,
    is_excluded,
    mark_as_wrapped,
    parse_if_json,
    read_only_hint,
)
from replaykit._intercept.proxy import Proxy
from replaykit._intercept.replies import joined_text
from replaykit._run.messages import members
from replaykit._run.tree import MISSING, lookup

_TOOLS = (
    "agents.ApplyPatchTool",
    "agents.CodeInterpreterTool",
    "agents.CustomTool",
    "agents.FileSearchTool",
    "agents.FunctionTool",
    "agents.HostedMCPTool",
    "agents.ImageGenerationTool",
    "agents.LocalShellTool",
    "agents.ShellTool",
    "agents.ToolSearchTool",
    "agents.WebSearchTool",
)
_EDITS = ("create_file", "update_file", "delete_file")
_HOOKED = "__replaykit_hooked__"


class OpenAIAgents(Adapter):
    needs = "openai-agents 0.6"
    user_agent = "Agents/"

    def wrap(self, thing: Any, options: WrapOptions) -> Any:
        if is_a(thing, "agents.Agent"):
            return _wrap_agent(thing, options)
        return _wrap_tool(thing, options) if is_a(thing, *_TOOLS) else None

    def driver(self, thing: Any) -> Driver | None:
        if not is_a(thing, "agents.Agent"):
            return None
        return Driver(turn=_turn, provide={"conversation": lambda: _Chat(thing)})

    def reply(self, result: Any) -> Any:
        return result.final_output if is_a(result, "agents.RunResultBase") else MISSING

    def reply_in_stream(self, chunks: list[Any]) -> Any:
        raw = [chunk.data for chunk in chunks if is_a(chunk, "agents.RawResponsesStreamEvent")]
        return joined_text(raw) or MISSING


@define
class _Chat:
    agent: Any
    """The one that answers next: after a hand-off, the user goes on with its target."""
    items: list[Any] = field(factory=list)


async def _turn(message: str, conversation: _Chat, context: Any = None) -> Any:
    from agents import Runner

    items = [*conversation.items, {"role": "user", "content": message}]
    result = await Runner.run(conversation.agent, items, context=context)
    conversation.agent = result.last_agent
    conversation.items = result.to_input_list()
    return result


def _wrap_agent(agent: Any, options: WrapOptions) -> Any:
    """Hook an agent's tools and hand-offs, now and again before each call of its model."""
    if not mark_as_wrapped(agent):
        return agent
    get_all_tools = agent.get_all_tools

    async def current_tools(*args: Any, **kwargs: Any) -> list[Any]:
        """Asked before each model call, so it also sees MCP tools and later additions."""
        _wrap_handoffs(agent, options)
        tools = [_wrap_tool(tool, options) for tool in await get_all_tools(*args, **kwargs)]
        return [tool for tool in tools if not is_excluded(tool.name)]

    agent.get_all_tools = current_tools
    for tool in agent.tools:
        _wrap_tool(tool, options)
    _wrap_handoffs(agent, options)
    return agent


def _wrap_tool(tool: Any, options: WrapOptions) -> Any:
    """Hook a function, shell or patch tool. One that the provider runs is left as it is."""
    if hasattr(tool, "on_invoke_tool"):
        _wrap_function(tool, options)
    elif getattr(tool, "executor", None) and mark_as_wrapped(tool):
        hook = options.hook(tool.name, None, read_only=False)
        tool.executor = _hooked_action(hook, tool.executor, "data.action")
    elif hasattr(tool, "editor") and mark_as_wrapped(tool):
        hook = options.hook(tool.name, None, read_only=False)
        tool.editor = Proxy(tool.editor, functools.partial(_editor_attribute, hook))
    return tool


def _editor_attribute(hook: Hook, name: str, value: Any) -> Any:
    return _hooked_action(hook, value, "") if name in _EDITS else value


def _hooked_action(hook: Hook, perform: Any, path: str) -> Any:
    """Hook a shell's or an editor's function, whose arguments are at *path* in its request."""

    async def hooked(request: Any) -> Any:
        fields = members(lookup(request, path)).items()
        given = {k: v for k, v in fields if v is not None and k not in ("ctx_wrapper", "call_id")}
        return await hook.acall(Call(given), lambda: _awaited(perform(request)))

    return hooked


def _wrap_function(tool: Any, options: WrapOptions) -> None:
    """Hook a function tool, and wrap the agent behind it if there is one."""
    # The SDK turns exceptions into text for the model. Inside that, a failure is seen as one.
    holder, attribute = tool, "on_invoke_tool"
    if hasattr(tool.on_invoke_tool, "_invoke_tool_impl"):
        holder, attribute = tool.on_invoke_tool, "_invoke_tool_impl"
    invoke = getattr(holder, attribute)
    if hasattr(invoke, _HOOKED):
        return
    if not adopt_if_decorated(tool.name, getattr(tool, "__wrapped__", None)):
        invoke = _hooked_tool(tool, invoke, options)
        setattr(holder, attribute, invoke)
    setattr(invoke, _HOOKED, True)
    _hide_when_excluded(tool, tool.name)
    if inner := getattr(tool, "_agent_instance", None):
        _wrap_agent(inner, options)


def _hooked_tool(tool: Any, invoke: Any, options: WrapOptions) -> Any:
    read_only = read_only_hint(getattr(tool, "mcp_annotations", None))
    schema = getattr(tool, "params_json_schema", None)
    hook = options.hook(tool.name, tool.description, schema, read_only)

    @functools.wraps(invoke)
    async def hooked(context: Any, text: str) -> Any:
        return await hook.acall(_JsonCall(text), lambda: _awaited(invoke(context, text)))

    return hooked


def _wrap_handoffs(agent: Any, options: WrapOptions) -> None:
    from agents import handoff

    for index, target in enumerate(agent.handoffs):
        if is_a(target, "agents.Agent"):
            agent.handoffs[index] = handoff(target)
            _wrap_agent(target, options)
        _wrap_handoff(agent.handoffs[index], options)


def _wrap_handoff(handoff: Any, options: WrapOptions) -> None:
    """Record a hand-off as a call that takes effect in every mode, and wrap its target."""
    if not mark_as_wrapped(handoff):
        return
    # As a write, it is required in live trials too: the wrong agent is a wrong outcome.
    hook = options.hook(
        handoff.tool_name, handoff.tool_description, handoff.input_json_schema, read_only=False
    )
    invoke = handoff.on_invoke_handoff

    async def hand_off(context: Any, text: str | None = None) -> Any:
        await hook.note(_JsonCall(text), handoff.agent_name)
        target = await invoke(context, text)
        return _wrap_agent(target, options) if is_a(target, "agents.Agent") else target

    handoff.on_invoke_handoff = hand_off
    _hide_when_excluded(handoff, handoff.tool_name)
    # This only makes the target's tools known before the first hand-off to it.
    reference = getattr(handoff, "_agent_ref", None)
    if reference and (target := reference()):
        _wrap_agent(target, options)


def _hide_when_excluded(offer: Any, name: str) -> None:
    """Make a tool or hand-off count as disabled in a trial that excludes it."""
    enabled = getattr(offer, "is_enabled", False)

    async def is_enabled(context: Any, agent: Any) -> bool:
        if is_excluded(name):
            return False
        if callable(enabled):
            return bool(await _awaited(enabled(context, agent)))
        return True

    if enabled:
        offer.is_enabled = is_enabled


async def _awaited(value: Any) -> Any:
    return await value if inspect.isawaitable(value) else value


class _JsonCall(Call):
    """A call whose arguments come as JSON text."""

    def arguments(self) -> dict[str, Any]:
        given = parse_if_json(self.given or "{}")
        return given if isinstance(given, dict) else {"input": self.given}


ADAPTER = OpenAIAgents()
