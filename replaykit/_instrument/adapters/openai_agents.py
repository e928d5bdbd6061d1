"""An openai-agents agent, its tools, and every agent that it can hand off to."""

import functools
import importlib
import inspect
from typing import Any

from replaykit._instrument.adapters.hooks import (
    Call,
    Hook,
    Options,
    first_time,
    is_decorated,
    is_withheld,
    parsed,
)
from replaykit._instrument.proxy import Proxy
from replaykit._runs.replies import members
from replaykit._runs.values.paths import lookup

_library: Any = importlib.import_module("agents")
_EDITS = ("create_file", "update_file", "delete_file")
_HOOKED = "__replaykit_hooked__"


def wrap_agent(agent: Any, options: Options) -> Any:
    if not first_time(agent):
        return agent
    get_all_tools = agent.get_all_tools

    async def current_tools(*args: Any, **kwargs: Any) -> list[Any]:
        """Asked before each model call, so it also sees MCP tools and later additions."""
        _wrap_handoffs(agent, options)
        tools = [wrap_tool(tool, options) for tool in await get_all_tools(*args, **kwargs)]
        return [tool for tool in tools if not is_withheld(tool.name)]

    agent.get_all_tools = current_tools
    for tool in agent.tools:
        wrap_tool(tool, options)
    _wrap_handoffs(agent, options)
    return agent


def wrap_tool(tool: Any, options: Options) -> Any:
    if hasattr(tool, "on_invoke_tool"):
        _wrap_function(tool, options)
    elif getattr(tool, "executor", None) and first_time(tool):
        hook = options.hook(tool.name, None, read_only=False)
        tool.executor = _hooked_action(hook, tool.executor, "data.action")
    elif hasattr(tool, "editor") and first_time(tool):
        hook = options.hook(tool.name, None, read_only=False)
        tool.editor = Proxy(
            tool.editor,
            lambda name, value: _hooked_action(hook, value, "") if name in _EDITS else value,
        )
    return tool


def _hooked_action(hook: Hook, perform: Any, path: str) -> Any:
    async def hooked(request: Any) -> Any:
        fields = members(lookup(request, path)).items()
        given = {k: v for k, v in fields if v is not None and k not in ("ctx_wrapper", "call_id")}
        return await hook.acall(Call(given), lambda: _awaited(perform(request)))

    return hooked


def _wrap_function(tool: Any, options: Options) -> None:
    # The SDK turns exceptions into text for the model. Inside that, a failure is seen as one.
    holder, attribute = tool, "on_invoke_tool"
    if hasattr(tool.on_invoke_tool, "_invoke_tool_impl"):
        holder, attribute = tool.on_invoke_tool, "_invoke_tool_impl"
    invoke = getattr(holder, attribute)
    if hasattr(invoke, _HOOKED):
        return
    if not is_decorated(tool.name, getattr(tool, "__wrapped__", None)):
        invoke = _hooked_tool(tool, invoke, options)
        setattr(holder, attribute, invoke)
    setattr(invoke, _HOOKED, True)
    _hide_when_excluded(tool, tool.name)
    if inner := getattr(tool, "_agent_instance", None):
        wrap_agent(inner, options)


def _hooked_tool(tool: Any, invoke: Any, options: Options) -> Any:
    read_only = getattr(getattr(tool, "mcp_annotations", None), "read_only_hint", None)
    schema = getattr(tool, "params_json_schema", None)
    hook = options.hook(tool.name, tool.description, schema, read_only)

    @functools.wraps(invoke)
    async def hooked(context: Any, text: str) -> Any:
        return await hook.acall(_JsonCall(text), lambda: _awaited(invoke(context, text)))

    return hooked


def _wrap_handoffs(agent: Any, options: Options) -> None:
    for index, target in enumerate(agent.handoffs):
        if isinstance(target, _library.Agent):
            agent.handoffs[index] = _library.handoff(target)
        _wrap_handoff(agent.handoffs[index], options)


def _wrap_handoff(handoff: Any, options: Options) -> None:
    if not first_time(handoff):
        return
    # As a write, it is required in live trials too: the wrong agent is a wrong outcome.
    hook = options.hook(
        handoff.tool_name, handoff.tool_description, handoff.input_json_schema, read_only=False
    )
    invoke = handoff.on_invoke_handoff

    async def hand_off(context: Any, text: str | None = None) -> Any:
        # The call only notes the route. The hand-off itself takes effect in every mode.
        await hook.acall(_JsonCall(text), lambda: _awaited(handoff.agent_name))
        target = await invoke(context, text)
        return wrap_agent(target, options) if isinstance(target, _library.Agent) else target

    handoff.on_invoke_handoff = hand_off
    _hide_when_excluded(handoff, handoff.tool_name)
    if target := handoff._agent_ref and handoff._agent_ref():
        wrap_agent(target, options)


def _hide_when_excluded(offer: Any, name: str) -> None:
    enabled = getattr(offer, "is_enabled", False)

    async def is_enabled(context: Any, agent: Any) -> bool:
        if is_withheld(name):
            return False
        return bool(await _awaited(enabled(context, agent) if callable(enabled) else enabled))

    if enabled:
        offer.is_enabled = is_enabled


async def _awaited(value: Any) -> Any:
    return await value if inspect.isawaitable(value) else value


class _JsonCall(Call):
    def arguments(self) -> dict[str, Any]:
        given = parsed(self.given or "{}")
        return given if isinstance(given, dict) else {"input": self.given}
