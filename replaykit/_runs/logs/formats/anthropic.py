"""Anthropic's Messages API, in which calls and results are blocks of a message's content."""

from replaykit._runs.logs.events import Answered, Called, Part, run_by_provider
from replaykit._runs.logs.fields import result_of
from replaykit._runs.traffic import Json


def read_block(block: Json, kind: str) -> list[Part] | None:
    """A call or a result."""
    if kind == "tool_use":
        return [Called(block.get("id"), block["name"], block["input"])]
    if kind == "tool_result":
        status = block.get("status")
        answer = Answered(
            block["tool_use_id"],
            result_of(block.get("content")),
            failed=block.get("is_error") is True or status == "failed",
            final=status != "running",
        )
        return [answer]
    if kind in ("server_tool_use", "mcp_tool_use"):
        return [run_by_provider(block.get("name"))]
    if kind.endswith("_tool_result"):
        return []
    return None
