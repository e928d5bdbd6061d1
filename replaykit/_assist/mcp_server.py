"""Serve the eval tools over MCP. Agents run in other processes, away from its streams."""

import functools
from collections.abc import Callable, Iterable
from typing import Any

from replaykit._assist.eval_tools import READING_TOOLS, Result
from replaykit._errors import UsageError

try:
    from mcp.server.mcpserver import MCPServer
    from mcp.server.mcpserver.exceptions import ToolError
    from mcp.types import ToolAnnotations
except ImportError:
    raise UsageError("replaykit mcp needs the mcp extra: pip install 'mcp>=2.4'.") from None


def serve(tools: Iterable[Callable[..., Result]]) -> None:
    server = MCPServer("replaykit")
    for tool in tools:
        hints = ToolAnnotations(read_only_hint=tool.__name__ in READING_TOOLS)
        server.add_tool(_raising(tool), annotations=hints)
    server.run()


def _raising(tool: Callable[..., Result]) -> Callable[..., Result]:
    @functools.wraps(tool)
    def call(**arguments: Any) -> Result:
        if "error" in (result := tool(**arguments)):
            raise ToolError(result["error"])
        return result

    return call
