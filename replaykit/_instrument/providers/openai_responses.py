"""OpenAI's Responses API.

A response is a list of items: messages, requests for tools, and the work of the tools that OpenAI
runs itself. A stream announces each item, and ends with the whole response once more.
"""

import re
from collections.abc import Iterator

from replaykit._instrument.providers.api import (
    Api,
    Asked,
    Hidden,
    Piece,
    Reading,
    system_texts,
    tables,
    text_in,
)
from replaykit._runs.traffic import Json, OfferedTool

# OpenAI defines these, but the agent executes them.
_CLIENT_TYPES = ("computer", "local_shell", "shell", "apply_patch")
_UNFINISHED = ("queued", "in_progress")


class Responses(Api):
    name = "responses"
    provider = "openai"
    paths = (re.compile(r"/responses$"),)
    poll = re.compile(r"/(responses/resp_[^/]+)$")
    conversation = "input"

    def fits(self, body: Json) -> bool:
        return ("model" in body or "prompt" in body) and not body.keys().isdisjoint(
            ("input", "instructions", "conversation", "previous_response_id", "prompt")
        )

    def instructions(self, body: Json) -> str:
        texts = [text_in(body.get("instructions")), *system_texts(body.get("input"))]
        return "\n".join(filter(None, texts))

    def offered(self, body: Json) -> Iterator[OfferedTool]:
        for entry in tables(body.get("tools")):
            yield from map(self.tool, tables(entry.get("tools")) or [entry])

    def has_stored_tools(self, body: Json) -> bool:
        return "prompt" in body or any("tools" in item for item in tables(body.get("input")))

    def tool(self, entry: Json) -> OfferedTool:
        kind = str(entry.get("type")).removesuffix("_use_preview")
        if kind in ("function", "custom"):
            return OfferedTool(
                str(entry.get("name")), entry.get("description") or "", entry.get("parameters")
            )
        in_container = "container" in str((entry.get("environment") or {}).get("type"))
        hosted = kind not in _CLIENT_TYPES or in_container
        return OfferedTool(entry.get("server_label") or kind, hosted=hosted)

    def tools_without(self, tools: list[Json], hidden: Hidden) -> list[Json]:
        kept = []
        for entry in tools:
            if not (members := tables(entry.get("tools"))):
                kept += super().tools_without([entry], hidden)
            elif members := super().tools_without(members, hidden):
                kept.append({**entry, "tools": members})
        return kept

    def read(self, body: Json, reading: Reading) -> None:
        reading.id, reading.model = body.get("id"), body.get("model")
        reading.error = body.get("error")
        if body.get("status") not in _UNFINISHED:
            why = (body.get("incomplete_details") or {}).get("reason")
            reading.stop_reason = why or body.get("status")
        usage = body.get("usage") or {}
        reading.input_tokens = usage.get("input_tokens") or 0
        reading.output_tokens = usage.get("output_tokens") or 0
        details = usage.get("input_tokens_details") or {}
        reading.cache_read_tokens = details.get("cached_tokens") or 0
        reading.cache_write_tokens = details.get("cache_write_tokens") or 0
        if items := tables(body.get("output")):
            messages = [item for item in items if item.get("type") == "message"]
            reading.text = [text_in(item.get("content")) for item in messages]
        for index, item in enumerate(items):
            _read_item(index, item, reading)

    def read_event(self, event: Json, reading: Reading) -> None:
        kind = str(event.get("type"))
        if "response" in event:
            self.read(event["response"], reading)
        elif "item" in event:
            _read_item(event.get("output_index", 0), event["item"], reading)
        elif kind == "response.output_text.delta":
            reading.text.append(event["delta"])
        elif kind == "error":
            reading.error = event.get("error") or event
        reading.has_begun |= not kind.endswith((*_UNFINISHED, "created", "failed", "error"))

    def pieces(self, event: Json) -> Iterator[Piece]:
        indexes = [event.get(f"{key}_index") for key in ("output", "content", "summary")]
        yield (event.get("type"), *indexes), event, "delta"


def _read_item(index: int, item: Json, reading: Reading) -> None:
    kind = str(item.get("type"))
    if kind in ("function_call", "custom_tool_call"):
        given = item.get("arguments") or item.get("input") or ""
        reading.asked[index] = Asked(item["name"], json_pieces=[given])
    elif (name := kind.removesuffix("_call")) in _CLIENT_TYPES:
        reading.asked[index] = Asked(name, item.get("action") or item.get("operation"))
