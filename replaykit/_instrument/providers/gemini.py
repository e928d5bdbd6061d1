"""Gemini's generateContent, at Google AI and on Vertex AI.

It takes each key in camel case or in snake case, and names the model in the path. Each event of a
stream has the shape of a whole response, and a request for a tool always comes in one piece.
"""

import re
from collections.abc import Iterator
from typing import Any

from replaykit._instrument.providers.api import (
    Api,
    Asked,
    Hidden,
    Piece,
    Reading,
    tables,
    text_in,
)
from replaykit._runs.traffic import Json, OfferedTool

_DECLARATIONS = ("functionDeclarations", "function_declarations")
_SCHEMAS = ("parameters", "parametersJsonSchema", "parameters_json_schema")


class GenerateContent(Api):
    name = "generateContent"
    provider = "gcp.gemini"
    paths = (re.compile(r"/(?P<model>[^/:]+):(streamG|g)enerateContent$"),)
    conversation = "contents"
    tool_settings = ("toolConfig", "tool_config")

    def fits(self, body: Json) -> bool:
        return "contents" in body

    def instructions(self, body: Json) -> str:
        given = _first(body, "systemInstruction", "system_instruction")
        return text_in(given.get("parts") if isinstance(given, dict) else given)

    def offered(self, body: Json) -> Iterator[OfferedTool]:
        for entry in tables(body.get("tools")):
            for key, value in entry.items():
                if key in _DECLARATIONS:
                    yield from map(self.tool, tables(value))
                else:
                    yield OfferedTool(key, hosted=not key.startswith("computer"))

    def has_stored_tools(self, body: Json) -> bool:
        return bool(_first(body, "cachedContent", "cached_content"))

    def tool(self, entry: Json) -> OfferedTool:
        name, description = str(entry.get("name")), entry.get("description") or ""
        return OfferedTool(name, description, _first(entry, *_SCHEMAS))

    def tools_without(self, tools: list[Json], hidden: Hidden) -> list[Json]:
        kept = []
        for entry in tools:
            rest = {}
            for key, value in entry.items():
                if key in _DECLARATIONS:
                    if declarations := super().tools_without(tables(value), hidden):
                        rest[key] = declarations
                elif not hidden(key):
                    rest[key] = value
            if rest:
                kept.append(rest)
        return kept

    def read(self, body: Json, reading: Reading) -> None:
        reading.model = body.get("modelVersion") or reading.model
        if usage := body.get("usageMetadata"):
            reading.input_tokens = _sum(usage, "promptTokenCount", "toolUsePromptTokenCount")
            reading.output_tokens = _sum(usage, "candidatesTokenCount", "thoughtsTokenCount")
            reading.cache_read_tokens = _sum(usage, "cachedContentTokenCount")
        if blocked := (body.get("promptFeedback") or {}).get("blockReason"):
            reading.stop_reason = blocked
        for candidate in tables(body.get("candidates")):
            reading.has_begun = True
            reading.stop_reason = candidate.get("finishReason") or reading.stop_reason
            for part in _parts(candidate):
                if (call := part.get("functionCall")) and call.get("name"):
                    reading.asked[len(reading.asked)] = Asked(call["name"], call.get("args"))
                elif not part.get("thought") and not candidate.get("index"):
                    reading.text.append(part.get("text") or "")

    def read_event(self, event: Json, reading: Reading) -> None:
        self.read(event, reading)

    def pieces(self, event: Json) -> Iterator[Piece]:
        for candidate in tables(event.get("candidates")):
            for part in _parts(candidate):
                yield (candidate.get("index"), part.get("thought")), part, "text"


def _parts(candidate: Json) -> list[Json]:
    return tables((candidate.get("content") or {}).get("parts"))


def _first(table: Json, *keys: str) -> Any:
    return next((table[key] for key in keys if key in table), None)


def _sum(usage: Json, *keys: str) -> int:
    return sum(usage.get(key) or 0 for key in keys)
