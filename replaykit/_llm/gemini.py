"""Gemini's generateContent, at Google AI and on Vertex AI.

It takes each key in camel case or in snake case, and names the model in the path. Each event of a
stream has the shape of a whole response, and a request for a tool always comes in one piece.
"""

import re
from collections.abc import Iterator
from typing import Any

from replaykit._llm.api import Api, Asked, Hidden, Piece, Reading, tables, text_in
from replaykit._run.traffic import Json, OfferedTool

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


# Gemini's Interactions API.
#
# A response is a list of steps, and a stream starts, fills and stops each by its index. The server
# may keep the conversation, but each request lists its own tools, unless it names one of Google's
# agents in place of a model.

_UNFINISHED = ("queued", "in_progress")
_ANNOUNCEMENTS = ("interaction.created", "interaction.status_update", "error")


class Interactions(Api):
    name = "interactions"
    provider = "gcp.gemini"
    paths = (re.compile(r"/v\d\w*/(projects/.+/)?interactions$"),)
    poll = re.compile(r"/(interactions/[^/]+)$")
    conversation = "input"
    tool_settings = ()

    def fits(self, body: Json) -> bool:
        has_input = "input" in body or "previous_interaction_id" in body
        return has_input and ("model" in body or "agent" in body)

    def instructions(self, body: Json) -> str:
        return text_in(body.get("system_instruction"))

    def has_stored_tools(self, body: Json) -> bool:
        return "agent" in body or "cached_content" in body

    def continues(self, body: Json) -> str | None:
        return body.get("previous_interaction_id")

    def tool(self, entry: Json) -> OfferedTool:
        kind = str(entry.get("type"))
        return OfferedTool(
            entry.get("name") or kind,
            entry.get("description") or "",
            entry.get("parameters"),
            hosted=kind not in ("function", "computer_use"),
        )

    def read(self, body: Json, reading: Reading) -> None:
        reading.id = body.get("id") or reading.id
        reading.model = body.get("model") or reading.model
        _read_status(body, reading)
        # Before there were steps, the list was called outputs.
        if steps := tables(body.get("steps") or body.get("outputs")):
            reading.text = []
            for index, step in enumerate(steps):
                _begin_step(index, step, reading)

    def read_event(self, event: Json, reading: Reading) -> None:
        reading.has_begun |= event.get("event_type") not in _ANNOUNCEMENTS
        delta = event.get("delta") or {}
        if "interaction" in event:
            self.read(event["interaction"], reading)
        elif "step" in event:
            _begin_step(event.get("index"), event["step"], reading)
        elif delta.get("type") == "arguments_delta":
            if asked := reading.asked.get(event.get("index")):
                asked.json_pieces.append(delta.get("arguments") or "")
        elif delta:
            _begin_step(event.get("index"), delta, reading)
        elif "status" in event:
            _read_status(event, reading)

    def pieces(self, event: Json) -> Iterator[Piece]:
        index, delta = event.get("index"), event.get("delta") or {}
        yield (index, "text"), delta, "text"
        yield (index, "arguments"), delta, "arguments"
        for thought in tables([delta.get("content")]):
            yield (index, "thought"), thought, "text"


def _begin_step(index: Any, step: Json, reading: Reading) -> None:
    kind = step.get("type")
    if kind == "function_call":
        reading.asked[index] = Asked(step["name"], step.get("arguments"))
    elif kind == "model_output":
        reading.text.append(text_in(step.get("content")))
    elif kind == "text":
        reading.text.append(step.get("text") or "")


def _read_status(interaction: Json, reading: Reading) -> None:
    status = interaction.get("status")
    if status and status not in _UNFINISHED:
        reading.stop_reason = status
    if status == "failed":
        reading.error = next(iter(tables(interaction.get("errors"))), "the interaction failed")
    if usage := interaction.get("usage"):
        reading.input_tokens = _total(usage, "input") + _total(usage, "tool_use")
        reading.output_tokens = _total(usage, "output") + _total(usage, "thought")
        reading.cache_read_tokens = _total(usage, "cached")


def _total(usage: Json, kind: str) -> int:
    return usage.get(f"total_{kind}_tokens") or 0
