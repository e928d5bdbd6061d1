"""What `wrap` does with the objects of particular libraries. Each adapter loads on first use."""

import importlib
from collections.abc import Callable
from typing import Any

from replaykit._instrument.adapters.hooks import Options

Adapter = Callable[[Any, Options], Any]

# Classes are named rather than imported, and by package alone, because libraries move them about.
_ADAPTERS = {
    "agents.Agent": "openai_agents.wrap_agent",
    "agents.ApplyPatchTool": "openai_agents.wrap_tool",
    "agents.CodeInterpreterTool": "openai_agents.wrap_tool",
    "agents.CustomTool": "openai_agents.wrap_tool",
    "agents.FileSearchTool": "openai_agents.wrap_tool",
    "agents.FunctionTool": "openai_agents.wrap_tool",
    "agents.HostedMCPTool": "openai_agents.wrap_tool",
    "agents.ImageGenerationTool": "openai_agents.wrap_tool",
    "agents.LocalShellTool": "openai_agents.wrap_tool",
    "agents.ShellTool": "openai_agents.wrap_tool",
    "agents.WebSearchTool": "openai_agents.wrap_tool",
    "anthropic.BaseFunctionTool": "anthropic.wrap_tool",
    "anthropic.BaseRunnableToolset": "anthropic.refuse_toolset",
    "anthropic.BetaAsyncBuiltinFunctionTool": "anthropic.wrap_tool",
    "anthropic.BetaBuiltinFunctionTool": "anthropic.wrap_tool",
    "httpx.BaseClient": "http.wrap_client",
    "httpx2.BaseClient": "http.wrap_client",
    "langchain_core.BaseTool": "langchain.wrap_tool",
    "langgraph.Pregel": "langchain.wrap_graph",
    "langgraph.StateGraph": "langchain.wrap_graph",
    "langgraph.ToolNode": "langchain.wrap_graph",
    "mcp.Client": "mcp.wrap_session",
    "mcp.ClientSession": "mcp.wrap_session",
    "pydantic_ai.AbstractAgent": "pydantic_ai.wrap_agent",
    "pydantic_ai.AbstractToolset": "pydantic_ai.refuse_part",
    "pydantic_ai.Tool": "pydantic_ai.refuse_part",
}


def adapter_for(thing: Any) -> Adapter | None:
    if (found := _lookup(thing)) is None:
        return None
    module, _, function = found.partition(".")
    adapter: Adapter = getattr(importlib.import_module(f"{__name__}.{module}"), function)
    return adapter


def is_runner_tool(thing: Any) -> bool:
    """Whether it is for anthropic's tool runner."""
    return _lookup(thing) == "anthropic.wrap_tool"


def _lookup(thing: Any) -> str | None:
    for cls in thing.__class__.__mro__:
        if found := _ADAPTERS.get(f"{cls.__module__.partition('.')[0]}.{cls.__name__}"):
            return found
    return None
