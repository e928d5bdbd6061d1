"""Ollama's own API: `/api/chat`, and `/api/generate` for a bare prompt.

A stream is one JSON object a line, each with the shape of a whole response. Many applications have
an `/api/chat` of their own, so a body must also have a model and a conversation.
"""

import re
from collections.abc import Iterator
from urllib.parse import urlsplit

from replaykit._llm.api import (
    Address,
    Api,
    Question,
    Reading,
    function_tool,
    system_texts,
    variable,
)
from replaykit._llm.content import first
from replaykit._llm.openai import chat_calls
from replaykit._run.streams import Piece
from replaykit._run.traffic import Json, OfferedTool

_USUAL_CONTEXT = 4096
_ANSWER_TOKENS = _IMAGE_TOKENS = 2048


class OllamaChat(Api):
    name = "api/chat"
    provider = "ollama"
    paths = (re.compile(r"/api/chat$"),)
    kept_settings = ("options", "keep_alive")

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

    def question_route(self, path: str) -> tuple[Api, str]:
        return OllamaChat(), f"{path.rpartition('/')[0]}/chat"

    def question_bodies(self, question: Question, settings: Json) -> list[Json]:
        messages: list[Json] = [
            {"role": "system", "content": question.system},
            {"role": "user", "content": question.prompt},
        ]
        for image in question.images:
            messages.append({"role": "user", "content": image.label, "images": [image.base64]})
        body = {
            "model": question.model,
            "messages": messages,
            "stream": False,
            "keep_alive": settings.get("keep_alive"),
            "options": _context_option(question, first(settings.get("options"), "num_ctx")),
        }
        return [{**body, "format": question.schema}, body]

    def usual_address(self, model: str) -> Address | None:
        """Return the address in OLLAMA_HOST, which may lack a scheme and then also a port."""
        if not (host := variable("OLLAMA_HOST")):
            return None
        if "://" not in host:
            url = urlsplit(f"http://{host}")
            host = url._replace(netloc=url.netloc if url.port else f"{url.netloc}:11434").geturl()
        key = variable("OLLAMA_API_KEY")
        headers = {"authorization": f"Bearer {key}"} if key else {}
        return Address(f"{host.rstrip('/')}/api/chat", headers)


class OllamaGenerate(OllamaChat):
    name = "api/generate"
    paths = (re.compile(r"/api/generate$"),)
    conversation = "prompt"

    def instructions(self, body: Json) -> str:
        return str(body.get("system") or "")


def _context_option(question: Question, agents_size: int | None) -> Json:
    """Return the options that give a question room, since Ollama silently cuts what does not fit.

    Another size makes it load the model again, so the agent's own stays if that is enough.
    """
    needed = len(question.system + question.prompt) // 3
    needed += _ANSWER_TOKENS + _IMAGE_TOKENS * len(question.images)
    if needed > (agents_size or _USUAL_CONTEXT):
        return {"num_ctx": 2 ** needed.bit_length()}
    return {"num_ctx": agents_size} if agents_size else {}
