"""Ollama's own API: `/api/chat`, and `/api/generate` for a bare prompt.

A stream is one JSON object a line, each with the shape of a whole response. Many applications have
an `/api/chat` of their own, so a body must have one of Ollama's settings, or no key of another.
"""

import re
from collections.abc import Iterator

from replaykit._llm.api import Api, Reading, function_tool, system_texts
from replaykit._llm.openai import chat_calls
from replaykit._run.streams import Piece
from replaykit._run.traffic import Json, OfferedTool


class OllamaChat(Api):
    name = "api/chat"
    provider = "ollama"
    paths = (re.compile(r"/api/chat$"),)

    def fits(self, body: Json) -> bool:
        is_plain = body.keys() <= {"model", "messages", "tools", "stream"}
        return super().fits(body) and (is_plain or _has_own_setting(body))

    def instructions(self, body: Json) -> str:
        return "\n".join(system_texts(body.get("messages")))

    def tool(self, entry: Json) -> OfferedTool:
        return function_tool(entry.get("function") or {})

    def read(self, body: Json, reading: Reading) -> None:
        reading.model = body.get("model") or reading.model
        message = body.get("message") or {}
        reading.text.append(message.get("content") or body.get("response") or "")
        for call in chat_calls(message):
            reading.add(len(reading.asked), [call])
        if body.get("done"):
            reading.stop_reason = body.get("done_reason") or "stop"
            reading.input_tokens = body.get("prompt_eval_count") or 0
            reading.output_tokens = body.get("eval_count") or 0

    def pieces(self, event: Json) -> Iterator[Piece]:
        for key in ("content", "response", "thinking"):
            yield key, event.get("message") or event, key


class OllamaGenerate(OllamaChat):
    name = "api/generate"
    paths = (re.compile(r"/api/generate$"),)

    def fits(self, body: Json) -> bool:
        is_plain = body.keys() <= {"model", "prompt", "system", "images", "raw", "stream"}
        return {"model", "prompt"} <= body.keys() and (is_plain or _has_own_setting(body))

    def instructions(self, body: Json) -> str:
        return str(body.get("system") or "")


def _has_own_setting(body: Json) -> bool:
    return not body.keys().isdisjoint(("options", "keep_alive", "think", "format"))
