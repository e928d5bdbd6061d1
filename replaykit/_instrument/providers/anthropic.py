"""Anthropic's Messages API."""

import re
from collections.abc import Iterator

from replaykit._instrument.providers.api import Api, Asked, Piece, Reading, tables, text_in
from replaykit._runs.traffic import Json, OfferedTool

# Anthropic defines these, but the agent executes them.
_CLIENT_TYPES = ("custom", "bash", "text_editor", "computer", "memory", "browser")


class Messages(Api):
    name = "messages"
    provider = "anthropic"
    path = re.compile(r"/messages$|/anthropic/models/(?P<model>[^/:]+):(streamR|r)awPredict$")

    def fits(self, body: Json) -> bool:
        return "messages" in body and ("model" in body or "anthropic_version" in body)

    def instructions(self, body: Json) -> str:
        return text_in(body.get("system"))

    def offered(self, body: Json) -> Iterator[OfferedTool]:
        yield from super().offered(body)
        for server in tables(body.get("mcp_servers")):
            yield OfferedTool(str(server.get("name")), hosted=True)

    def has_stored_tools(self, body: Json) -> bool:
        blocks = (b for each in tables(body.get("messages")) for b in tables(each.get("content")))
        return any(block.get("type") == "tool_addition" for block in blocks)

    def tool(self, entry: Json) -> OfferedTool:
        kind = entry.get("type") or "custom"
        return OfferedTool(
            entry.get("name") or entry.get("mcp_server_name") or kind,
            entry.get("description") or "",
            entry.get("input_schema"),
            hosted=not kind.startswith(_CLIENT_TYPES),
        )

    def read(self, body: Json, reading: Reading) -> None:
        reading.id, reading.model = body.get("id"), body.get("model")
        reading.stop_reason = body.get("stop_reason")
        _count(body.get("usage") or {}, reading)
        for index, block in enumerate(tables(body.get("content"))):
            _begin_block(index, block, reading)

    def read_event(self, event: Json, reading: Reading) -> None:
        kind, delta = event.get("type"), event.get("delta") or {}
        reading.has_begun |= kind not in ("message_start", "ping", "error")
        if kind == "message_start":
            self.read(event["message"], reading)
        elif kind == "content_block_start":
            _begin_block(event["index"], event["content_block"], reading)
        elif kind == "content_block_delta":
            reading.text.append(delta.get("text") or "")
            if asked := reading.asked.get(event["index"]):
                asked.json_pieces.append(delta.get("partial_json") or "")
        elif kind == "message_delta":
            reading.stop_reason = delta.get("stop_reason")
            _count(event.get("usage") or {}, reading)

    def pieces(self, event: Json) -> Iterator[Piece]:
        for key in ("text", "partial_json", "thinking"):
            yield (event.get("index"), key), event.get("delta") or {}, key


def _begin_block(index: int, block: Json, reading: Reading) -> None:
    if block.get("type") == "tool_use":
        reading.asked[index] = Asked(block["name"], block.get("input"))
    elif block.get("type") == "text":
        reading.text.append(block.get("text") or "")


def _count(usage: Json, reading: Reading) -> None:
    """A stream's later figures replace its earlier ones, where it gives them."""
    uncached = reading.input_tokens - reading.cache_read_tokens - reading.cache_write_tokens
    reading.cache_read_tokens = usage.get("cache_read_input_tokens") or reading.cache_read_tokens
    reading.cache_write_tokens = (
        usage.get("cache_creation_input_tokens") or reading.cache_write_tokens
    )
    cached = reading.cache_read_tokens + reading.cache_write_tokens
    reading.input_tokens = (usage.get("input_tokens") or uncached) + cached
    reading.output_tokens = usage.get("output_tokens") or reading.output_tokens
