"""Amazon Bedrock's Converse API, which Strands also stores.

A block has no type. It has one key, which says what it is.
"""

from typing import Any

from replaykit._runs.logs.events import Answered, Attached, Called, Part, run_by_provider
from replaykit._runs.logs.fields import first, tables
from replaykit._runs.traffic import Json

_FILES = {"image": "an image", "document": "a document", "video": "a video", "audio": "audio"}


def read_block(block: Json, kind: str) -> list[Part] | None:
    """Any block but one of plain text."""
    if kind:
        return None
    if use := block.get("toolUse"):
        if use.get("type") == "server_tool_use":
            return [run_by_provider(use.get("name"))]
        return [Called(use.get("toolUseId"), use["name"], use.get("input") or {})]
    if result := block.get("toolResult"):
        if result.get("type"):  # Only the results of the provider's own tools have one.
            return []
        failed = result.get("status") == "error"
        return [Answered(result.get("toolUseId"), _result(result.get("content")), failed=failed)]
    if cited := block.get("citationsContent"):
        return [each["text"] for each in tables(cited.get("content"))]
    if guarded := first(block.get("guardContent"), "text"):
        return [guarded["text"]]
    if "reasoningContent" in block or "cachePoint" in block:
        return []
    for key, what in _FILES.items():
        if block.get(key):
            return [Attached(what)]
    return None


def _result(content: Any) -> Any:
    blocks = tables(content)
    if blocks and all("text" in block for block in blocks):
        return "\n".join(block["text"] for block in blocks)
    if len(blocks) == 1 and "json" in blocks[0]:
        return blocks[0]["json"]
    return content
