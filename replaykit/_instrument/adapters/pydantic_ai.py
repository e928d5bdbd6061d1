"""A pydantic-ai agent."""

import dataclasses
import functools
import importlib
from typing import Any, NoReturn

from replaykit._errors import ToolError, UsageError
from replaykit._instrument.adapters.hooks import (
    Call,
    Hook,
    Options,
    first_time,
    is_decorated,
    is_withheld,
)
from replaykit._instrument.registry import PSEUDO_TOOLS

_library: Any = importlib.import_module("pydantic_ai")


def wrap_agent(agent: Any, options: Options) -> Any:
    if hasattr(agent, "wrapped"):
        wrap_agent(agent.wrapped, options)
    elif first_time(agent):
        # Each run assembles its tools here, including those added later or for that run alone.
        assemble = agent._get_toolset
        agent._get_toolset = lambda *args, **kwargs: _Toolset(assemble(*args, **kwargs), options)
        for toolset in agent.toolsets:
            for tool in toolset.tools.values() if _has_functions(toolset) else ():
                _hook(tool.tool_def, tool.function, options)
    return agent


def refuse_part(part: Any, options: Options) -> NoReturn:
    raise UsageError(f"Wrap the pydantic-ai Agent that uses this {type(part).__name__} instead.")


@dataclasses.dataclass
class _Toolset(_library.WrapperToolset):  # type: ignore[misc]
    wrapped: Any
    options: Options

    async def get_tools(self, ctx: Any) -> dict[str, Any]:
        tools = await self.wrapped.get_tools(ctx)
        for tool in tools.values():
            _hook(tool.tool_def, _function_of(tool), self.options)
        return {name: tool for name, tool in tools.items() if not is_withheld(name)}

    async def call_tool(self, name: str, tool_args: Any, ctx: Any, tool: Any) -> Any:
        execute = functools.partial(self.wrapped.call_tool, name, tool_args, ctx, tool)
        hook = _hook(tool.tool_def, _function_of(tool), self.options)
        return await (hook.acall(_AgentCall(tool_args), execute) if hook else execute())


def _hook(definition: Any, function: Any, options: Options) -> Hook | None:
    if definition.kind == "output" or definition.tool_kind in ("tool-search", "capability-load"):
        PSEUDO_TOOLS.add(definition.name)
        return None
    # An external tool is executed by the caller, and is safe only if it is wrapped there.
    if definition.kind == "external" or is_decorated(definition.name, function):
        return None
    read_only = getattr(definition.annotations, "read_only", None)
    schema = definition.parameters_json_schema
    return options.hook(definition.name, definition.description, schema, read_only)


def _has_functions(toolset: Any) -> bool:
    return isinstance(toolset, _library.FunctionToolset)


def _function_of(tool: Any) -> Any:
    while hasattr(tool, "source_tool"):
        tool = tool.source_tool
    caller = getattr(getattr(tool, "call_func", None), "__self__", None)
    return getattr(caller, "function", None)


class _AgentCall(Call):
    def served_error(self, error: Exception) -> Any:
        name, _, message = str(error).partition(":")
        if type(error) is ToolError and name in ("ModelRetry", "ToolFailed"):
            raise getattr(_library, name)(message.strip()) from None
        raise error
