"""A CrewAI crew, with its agents, tasks and tools.

CrewAI's own hooks hold for the whole process, and let a tool run if a hook raises. So each tool is
hooked in place, at what its author wrote: the function of a `@tool`, or a subclass's `_run`.
"""

import functools
from typing import Any

from replaykit._intercept.frameworks import Adapter, is_a
from replaykit._intercept.hooks import (
    WrapOptions,
    add_inert_tools,
    adopt_if_decorated,
    call_by_names,
    mark_as_wrapped,
)
from replaykit._run.tree import MISSING

_TOOLS = ("crewai.BaseTool", "crewai.CrewStructuredTool")
_OUTPUTS = ("crewai.CrewOutput", "crewai.TaskOutput", "crewai.LiteAgentOutput")
_LATE_TOOLS = ("get_mcp_tools", "get_platform_tools", "get_code_execution_tools")
"""The methods by which an agent gets more tools when a task starts."""
_DELEGATION = ("delegate_work_to_coworker", "ask_question_to_coworker")
"""These only run another agent of the crew, whose tools are wrapped."""


class CrewAi(Adapter):
    needs = "crewai 1.6"

    def wrap(self, thing: Any, options: WrapOptions) -> Any:
        if is_a(thing, *_TOOLS):
            _wrap_tool(thing, options)
            return thing
        if is_a(thing, "crewai.Crew"):
            add_inert_tools(*_DELEGATION)
            parts = [*thing.agents, *thing.tasks, thing.manager_agent]
        elif is_a(thing, "crewai.Task"):
            parts = [thing.agent, *(thing.tools or ())]
        elif is_a(thing, "crewai.BaseAgent"):
            _hook_late_tools(thing, options)
            parts = thing.tools or []
        else:
            return None
        for part in parts:
            self.wrap(part, options)
        return thing

    def reply(self, result: Any) -> Any:
        if not is_a(result, *_OUTPUTS):
            return MISSING
        return result.pydantic or getattr(result, "json_dict", None) or result.raw


def _hook_late_tools(agent: Any, options: WrapOptions) -> None:
    """Wrap the tools that an agent fetches when a task starts."""

    def wrapped(get_tools: Any, /, *args: Any, **kwargs: Any) -> Any:
        tools = get_tools(*args, **kwargs)
        for tool in tools:
            _wrap_tool(tool, options)
        return tools

    if mark_as_wrapped(agent):
        for name in _LATE_TOOLS:
            if hasattr(agent, name):
                vars(agent)[name] = functools.partial(wrapped, getattr(agent, name))
        vars(agent)["copy"] = functools.partial(_copy_agent, agent, options)


def _copy_agent(agent: Any, options: WrapOptions) -> Any:
    """Return a wrapped copy of an agent, with the sources of tools that CrewAI's copy drops."""
    twin = type(agent).copy(agent)
    for name in ("mcps", "apps"):
        if sources := getattr(agent, name, None):
            setattr(twin, name, sources)
    return ADAPTER.wrap(twin, options)


def _wrap_tool(tool: Any, options: WrapOptions) -> None:
    name = _name_for_model(tool.name)
    function = getattr(tool, "func", None)
    if not mark_as_wrapped(tool) or adopt_if_decorated(name, function):
        return
    # Older releases put the tool's name and schema before what its author wrote.
    description = tool.description.rpartition("Tool Description: ")[2]
    fields = tool.args_schema.model_fields
    defaults = {n: {} if f.is_required() else {"default": f.default} for n, f in fields.items()}
    hook = options.hook(name, description, {"properties": defaults})
    is_function = is_a(tool, "crewai.Tool", "crewai.CrewStructuredTool")
    for method in ["func"] if is_function else ["_run", "_arun"]:
        if hasattr(tool, method):
            vars(tool)[method] = hook.around(getattr(tool, method), call_by_names(fields))


def _name_for_model(name: str) -> str:
    """Return the name under which CrewAI offers a tool, such as `refund_order`."""
    from crewai.utilities import string_utils

    if hasattr(string_utils, "sanitize_tool_name"):
        return str(string_utils.sanitize_tool_name(name))
    return name


ADAPTER = CrewAi()
