"""Gemini's Interactions API.

A response is a list of steps, and a stream starts, fills and stops each by its index. The server
may keep the conversation, but each request lists its own tools, unless it names one of Google's
agents in place of a model.
"""

import re
from collections.abc import Iterator
from typing import Any

from replaykit._instrument.providers.api import Api, Asked, Piece, Reading, tables, text_in
from replaykit._runs.traffic import Json, OfferedTool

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
