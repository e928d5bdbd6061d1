"""OpenAI's Chat Completions API, and those of other vendors that copy it.

A stream's events have the shape of a whole response, with a `delta` in place of the `message`, so
one method reads both. Most of the care here is for vendors that copy it loosely.
"""

import json
import re
from collections.abc import Iterator

from replaykit._llm.api import Api, Asked, Hidden, Piece, Reading, system_texts, tables, text_in
from replaykit._llm.bedrock import INVOKE
from replaykit._run.traffic import Json, OfferedTool


class ChatCompletions(Api):
    name = "chat/completions"
    provider = "openai"
    paths = (re.compile(r"/chat/completions$"), INVOKE)

    def fits(self, body: Json) -> bool:
        return isinstance(body.get("messages"), list)

    def instructions(self, body: Json) -> str:
        return "\n".join(system_texts(body.get("messages")))

    def offered(self, body: Json) -> Iterator[OfferedTool]:
        yield from super().offered(body)
        yield from (self.tool({"function": each}) for each in tables(body.get("functions")))
        if "web_search_options" in body:
            yield OfferedTool("web_search", hosted=True)

    def tool(self, entry: Json) -> OfferedTool:
        if not (own := entry.get("function") or entry.get("custom")):
            return OfferedTool(str(entry.get("type")), hosted=True)
        return OfferedTool(
            str(own.get("name")), own.get("description") or "", own.get("parameters")
        )

    def read(self, body: Json, reading: Reading) -> None:
        reading.id, reading.model = body.get("id"), body.get("model") or reading.model
        if usage := body.get("usage"):
            reading.input_tokens = usage.get("prompt_tokens") or 0
            reading.output_tokens = usage.get("completion_tokens") or 0
            details = usage.get("prompt_tokens_details") or {}
            reading.cache_read_tokens = details.get("cached_tokens") or 0
            reading.cache_write_tokens = details.get("cache_write_tokens") or 0
        for choice in tables(body.get("choices")):
            message = choice.get("message") or choice.get("delta") or {}
            reading.error = choice.get("error") or reading.error
            if not choice.get("index"):
                reading.stop_reason = choice.get("finish_reason") or reading.stop_reason
                reading.text.append(text_in(message.get("content")))
            for index, call in _calls(message):
                _continue(reading, (choice.get("index"), index), call)

    def read_event(self, event: Json, reading: Reading) -> None:
        reading.has_begun |= bool(event.get("choices")) and not event.get("error")
        reading.has_ended |= bool(event.get("usage")) and not event.get("choices")
        self.read(event, reading)

    def pieces(self, event: Json) -> Iterator[Piece]:
        for choice in tables(event.get("choices")):
            delta = choice.get("delta") or {}
            for key in ("content", "refusal", "reasoning", "reasoning_content"):
                yield (choice.get("index"), key), delta, key
            for index, call in _calls(delta):
                for key in ("arguments", "input"):
                    yield (choice.get("index"), index, key), call, key


def _calls(message: Json) -> Iterator[tuple[int, Json]]:
    for place, call in enumerate(tables(message.get("tool_calls"))):
        yield call.get("index", place), call.get("function") or call.get("custom") or {}
    if legacy := message.get("function_call"):
        yield 0, legacy


def _continue(reading: Reading, key: tuple[object, int], call: Json) -> None:
    """Add a piece to the request for a tool, or begin another."""
    earlier = reading.asked.get(key)
    # Some vendors give every call the same index, or none.
    if earlier and call.get("name") and (earlier.name != call["name"] or _is_whole(earlier)):
        reading.asked[len(reading.asked)] = reading.asked.pop(key)
    asked = reading.asked.setdefault(key, Asked())
    asked.name = call.get("name") or asked.name
    piece = call.get("arguments") or call.get("input") or ""
    asked.json_pieces.append(piece if isinstance(piece, str) else json.dumps(piece))


def _is_whole(asked: Asked) -> bool:
    return any(asked.json_pieces) and isinstance(asked.request().args, dict)


# OpenAI's Responses API.
#
# A response is a list of items: messages, requests for tools, and the work of the tools that OpenAI
# runs itself. A stream announces each item, and ends with the whole response once more.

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
