"""Amazon Bedrock's own APIs: Converse, and InvokeModel for a model that takes a bare prompt.

Both name the model in the path. InvokeModel passes on whatever body the model's maker defined, so
the other APIs list its path too, and the body decides between them. Amazon's own models take the
body of Converse there.
"""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from replaykit._llm.api import Api, Asked, Hidden, Piece, Reading, names_in, tables, text_in
from replaykit._run.traffic import Json, OfferedTool

# An id has its maker in front, as in amazon.nova-pro-v1:0, or is an ARN.
_MODEL = r"/model/(?P<model>arn.+|[^/.]+\.[^/]+)"
INVOKE = re.compile(rf"{_MODEL}/invoke(-with-response-stream)?$")

_TEXT_KEYS = ("generation", "completion", "outputText", "text")
_STOP_KEYS = ("stop_reason", "completionReason", "finish_reason")


class Converse(Api):
    name = "converse"
    provider = "aws.bedrock"
    paths = (re.compile(r"/model/(?P<model>.+)/converse(-stream)?$"),)

    def fits(self, body: Json) -> bool:
        return "messages" in body or "promptVariables" in body

    def instructions(self, body: Json) -> str:
        return text_in(body.get("system"))

    def offered(self, body: Json) -> Iterator[OfferedTool]:
        for entry in tables((body.get("toolConfig") or {}).get("tools")):
            if "cachePoint" not in entry:
                yield self.tool(entry)

    def has_stored_tools(self, body: Json) -> bool:
        return "promptVariables" in body

    def tool(self, entry: Json) -> OfferedTool:
        if system_tool := entry.get("systemTool"):
            return OfferedTool(str(system_tool.get("name")), hosted=True)
        spec = entry.get("toolSpec") or {}
        schema = (spec.get("inputSchema") or {}).get("json")
        return OfferedTool(str(spec.get("name")), spec.get("description") or "", schema)

    def without(self, body: Json, hidden: Hidden) -> Json:
        if not any(hidden(tool.name) for tool in self.offered(body)):
            return body
        config = dict(body["toolConfig"])
        config["tools"] = self.tools_without(tables(config["tools"]), hidden)
        if any(map(hidden, names_in(config.get("toolChoice")))):
            del config["toolChoice"]
        changed = {**body, "toolConfig": config}
        if not any(self.offered(changed)):
            del changed["toolConfig"]
        return changed

    def read(self, body: Json, reading: Reading) -> None:
        reading.stop_reason = body.get("stopReason")
        _count(body.get("usage") or {}, reading)
        message = (body.get("output") or {}).get("message") or {}
        for index, block in enumerate(tables(message.get("content"))):
            _begin_block(index, block, reading)

    def read_event(self, event: Json, reading: Reading) -> None:
        reading.has_begun |= "messageStart" not in event and "error" not in event
        if start := event.get("contentBlockStart"):
            _begin_block(start.get("contentBlockIndex"), start.get("start") or {}, reading)
        elif more := event.get("contentBlockDelta"):
            delta = more.get("delta") or {}
            reading.text.append(delta.get("text") or "")
            if asked := reading.asked.get(more.get("contentBlockIndex")):
                asked.json_pieces.append((delta.get("toolUse") or {}).get("input") or "")
        elif stop := event.get("messageStop"):
            reading.stop_reason = stop.get("stopReason")
        elif metadata := event.get("metadata"):
            _count(metadata.get("usage") or {}, reading)

    def pieces(self, event: Json) -> Iterator[Piece]:
        more = event.get("contentBlockDelta") or {}
        index, delta = more.get("contentBlockIndex"), more.get("delta") or {}
        yield (index, "text"), delta, "text"
        yield (index, "input"), delta.get("toolUse") or {}, "input"
        yield (index, "reasoning"), delta.get("reasoningContent") or {}, "text"


class InvokeConverse(Converse):
    """InvokeModel with the body of Converse, whose blocks have no `type`."""

    paths = (INVOKE,)

    def fits(self, body: Json) -> bool:
        for message in tables(body.get("messages")):
            for block in tables(message.get("content")):
                return "type" not in block
        return False


class Invoke(Api):
    """InvokeModel with any other body. Each maker has its own word for the text."""

    name = "invoke"
    provider = "aws.bedrock"
    paths = (INVOKE,)

    def fits(self, body: Json) -> bool:
        return bool(body)

    def read_headers(self, headers: Mapping[str, str], reading: Reading) -> None:
        for side in ("input", "output"):
            count = headers.get(f"x-amzn-bedrock-{side}-token-count", "")
            if count.isdecimal():
                setattr(reading, f"{side}_tokens", int(count))

    def read(self, body: Json, reading: Reading) -> None:
        for part in _parts(body):
            reading.text += [part[key] for key in _TEXT_KEYS if key in part]
            for key in _STOP_KEYS:
                reading.stop_reason = part.get(key) or reading.stop_reason
            for call in tables(part.get("tool_calls")):
                reading.asked[len(reading.asked)] = Asked(call["name"], call.get("parameters"))
        if metrics := body.get("amazon-bedrock-invocationMetrics"):
            reading.input_tokens = metrics.get("inputTokenCount")
            reading.output_tokens = metrics.get("outputTokenCount")

    def read_event(self, event: Json, reading: Reading) -> None:
        reading.has_begun |= "error" not in event
        self.read(event, reading)

    def pieces(self, event: Json) -> Iterator[Piece]:
        for part in _parts(event):
            for key in _TEXT_KEYS:
                yield key, part, key


def _parts(body: Json) -> list[Json]:
    parts = [body]
    for key in ("outputs", "results", "generations", "choices"):
        parts += tables(body.get(key))
    return parts


def _begin_block(index: Any, block: Json, reading: Reading) -> None:
    use = block.get("toolUse")
    if use and use.get("type") != "server_tool_use":
        reading.asked[index] = Asked(use["name"], use.get("input"))
    reading.text.append(block.get("text") or "")


def _count(usage: Json, reading: Reading) -> None:
    """Through InvokeModel, the figures for the cache have names of their own."""
    read = usage.get("cacheReadInputTokens") or usage.get("cacheReadInputTokenCount") or 0
    written = usage.get("cacheWriteInputTokens") or usage.get("cacheWriteInputTokenCount") or 0
    reading.cache_read_tokens, reading.cache_write_tokens = read, written
    reading.input_tokens = (usage.get("inputTokens") or 0) + read + written
    reading.output_tokens = usage.get("outputTokens") or 0
    for part in tables(usage.get("cacheDetails")):
        if part.get("ttl") == "1h":
            reading.cache_write_1h_tokens = part.get("inputTokens") or 0
