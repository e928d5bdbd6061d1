"""Gemini's two APIs, at Google AI and on Vertex AI: generateContent and Interactions.

generateContent takes each key in camel case or in snake case, and names the model in the path. The
SDK's dumps list every key that is not set as null. Each event of a stream has the shape of a whole
response, and a request for a tool always comes in one piece.

In Interactions, a response is a list of steps, and a stream starts, fills and stops each by its
index. The server may keep the conversation, but each request lists its own tools, unless it names
one of Google's agents in place of a model.
"""

import re
from collections.abc import Iterator
from typing import Any

from replaykit._llm.api import (
    Address,
    Api,
    Hidden,
    Question,
    Reading,
    function_tool,
    text_in,
    variable,
)
from replaykit._llm.content import (
    Attachment,
    Call,
    Part,
    Result,
    arguments_in,
    first,
    result_of,
    run_by_provider,
    tables,
)
from replaykit._run.streams import Piece
from replaykit._run.traffic import Json, OfferedTool

_DECLARATIONS = ("functionDeclarations", "function_declarations")
# A response must be an object, so SDKs put any other result under one of these keys.
_RESULT_WRAPPERS = ("result", "output", "return_value")


class GenerateContent(Api):
    name = "generateContent"
    provider = "gcp.gemini"
    paths = (re.compile(r"/(?P<model>[^/:]+):(streamG|g)enerateContent$"),)
    conversation = "contents"
    tool_settings = ("toolConfig", "tool_config")

    def fits(self, body: Json) -> bool:
        return bool(body)

    def instructions(self, body: Json) -> str:
        given = first(body, "system_instruction")
        return text_in(given.get("parts") if isinstance(given, dict) else given)

    def offered(self, body: Json) -> Iterator[OfferedTool]:
        for entry in tables(body.get("tools")):
            for key, value in entry.items():
                if key in _DECLARATIONS:
                    yield from map(self.tool, tables(value))
                elif value is not None:
                    yield OfferedTool(key, hosted=not key.startswith("computer"))

    def has_stored_tools(self, body: Json) -> bool:
        return bool(first(body, "cached_content"))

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
            self.read_usage(usage, reading)
        if blocked := (body.get("promptFeedback") or {}).get("blockReason"):
            reading.stop_reason = blocked
        for candidate in tables(body.get("candidates")):
            reading.has_begun = True
            reading.stop_reason = candidate.get("finishReason") or reading.stop_reason
            for part in _parts(candidate):
                # The agent may act on any candidate's call, but the text is the first one's.
                if first(part, "function_call") or not candidate.get("index"):
                    reading.add(len(reading.asked), self.read_block(part))

    def read_event(self, event: Json, reading: Reading) -> None:
        self.read(event, reading)

    def read_usage(self, usage: Json, reading: Reading) -> None:
        reading.input_tokens = _sum(usage, "prompt_token_count", "tool_use_prompt_token_count")
        reading.output_tokens = _sum(usage, "candidates_token_count", "thoughts_token_count")
        reading.cache_read_tokens = _sum(usage, "cached_content_token_count")

    def read_block(self, block: Json) -> list[Part] | None:
        """Return what a part of a content says. It has no type, but one key that is set."""
        if block.get("type"):
            return None
        if (call := first(block, "function_call")) and call.get("name"):
            return [Call(call.get("id"), call["name"], arguments_in(call))]
        if response := first(block, "function_response"):
            return [function_response(response)]
        if first(block, "inline_data", "file_data"):
            return [Attachment("a file")]
        if first(block, "executable_code"):
            return [run_by_provider("code_execution")]
        if hosted := first(first(block, "tool_call"), "tool_type"):
            return [run_by_provider(hosted)]
        if first(block, "code_execution_result", "tool_response") or block.get("thought"):
            return []
        if block.get("text"):
            return [block["text"]]
        return [] if first(block, "thought_signature") else None

    def pieces(self, event: Json) -> Iterator[Piece]:
        for candidate in tables(event.get("candidates")):
            for part in _parts(candidate):
                yield (candidate.get("index"), part.get("thought")), part, "text"

    def question_route(self, path: str) -> tuple[Api, str]:
        return self, path.replace(":streamGenerateContent", ":generateContent")

    def question_bodies(self, question: Question, settings: Json) -> list[Json]:
        parts = question.blocks(
            lambda text: {"text": text},
            lambda image: {"inlineData": {"mimeType": image.media_type, "data": image.base64}},
        )
        body = {
            "systemInstruction": {"parts": [{"text": question.system}]},
            "contents": [{"role": "user", "parts": parts}],
        }
        config = {"responseMimeType": "application/json", "responseJsonSchema": question.schema}
        return [{**body, "generationConfig": config}, body]

    def usual_address(self, model: str) -> Address | None:
        return _usual_address(f"models/{model.removeprefix('models/')}:generateContent")


def _usual_address(path: str) -> Address | None:
    """Return the address of a path at Google AI, by its SDK's variables."""
    key = variable("GOOGLE_API_KEY", "GEMINI_API_KEY")
    base_url = variable("GOOGLE_GEMINI_BASE_URL") or "https://generativelanguage.googleapis.com"
    return (
        Address(f"{base_url.rstrip('/')}/v1beta/{path}", {"x-goog-api-key": key}) if key else None
    )


def function_response(response: Json) -> Result:
    """Return the result in a `functionResponse`, as the tool itself returned it."""
    result: Any = response.get("response")
    if isinstance(result, dict) and len(result) == 1 and next(iter(result)) in _RESULT_WRAPPERS:
        [result] = result.values()
    return Result(response.get("id"), result, response.get("name"))


def _parts(candidate: Json) -> list[Json]:
    return tables((candidate.get("content") or {}).get("parts"))


def _sum(usage: Json, *keys: str) -> int:
    return sum(first(usage, key) or 0 for key in keys)


_HOSTED_TYPES = (
    "code_execution",
    "file_search",
    "google_maps",
    "google_search",
    "mcp_server_tool",
    "processing",
    "retrieval",
    "tool_search",
    "url_context",
)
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
        hosted = kind not in ("function", "computer_use")
        return function_tool({**entry, "name": entry.get("name") or kind}, hosted)

    def read(self, body: Json, reading: Reading) -> None:
        reading.id = body.get("id") or reading.id
        reading.model = body.get("model") or reading.model
        self._read_status(body, reading)
        # Before there were steps, the list was called outputs.
        if steps := tables(body.get("steps") or body.get("outputs")):
            reading.text = []
            for index, step in enumerate(steps):
                reading.add(index, self.read_block(step))

    def read_event(self, event: Json, reading: Reading) -> None:
        reading.has_begun |= event.get("event_type") not in _ANNOUNCEMENTS
        delta = event.get("delta") or {}
        if "interaction" in event:
            self.read(event["interaction"], reading)
        elif "step" in event:
            reading.add(event.get("index"), self.read_block(event["step"]))
        elif delta.get("type") == "arguments_delta":
            if asked := reading.asked.get(event.get("index")):
                asked.json_pieces.append(delta.get("arguments") or "")
        elif delta:
            reading.add(event.get("index"), self.read_block(delta))
        elif "status" in event:
            self._read_status(event, reading)

    def read_usage(self, usage: Json, reading: Reading) -> None:
        reading.input_tokens = _sum(usage, "total_input_tokens", "total_tool_use_tokens")
        reading.output_tokens = _sum(usage, "total_output_tokens", "total_thought_tokens")
        reading.cache_read_tokens = _sum(usage, "total_cached_tokens")

    def read_block(self, block: Json) -> list[Part] | None:
        """Return what a step says."""
        kind = str(block.get("type"))
        if kind == "function_call":
            return [Call(block.get("id"), block["name"], block.get("arguments"))]
        if kind == "function_result":
            result, failed = result_of(block.get("result")), block.get("is_error") is True
            return [Result(block.get("call_id"), result, block.get("name"), failed)]
        if kind == "model_output":
            return [text_in(block.get("content"))]
        if kind == "text" and "text" in block:
            return [block["text"] or ""]
        tool, _, side = kind.rpartition("_")
        if tool in _HOSTED_TYPES:
            return [run_by_provider(block.get("name") or tool)] if side == "call" else []
        return None

    def pieces(self, event: Json) -> Iterator[Piece]:
        index, delta = event.get("index"), event.get("delta") or {}
        yield (index, "text"), delta, "text"
        yield (index, "arguments"), delta, "arguments"
        for thought in tables([delta.get("content")]):
            yield (index, "thought"), thought, "text"

    def question_bodies(self, question: Question, settings: Json) -> list[Json]:
        content = question.content(
            lambda image: {"type": "image", "mime_type": image.media_type, "data": image.base64}
        )
        body = {
            "model": question.model,
            "system_instruction": question.system,
            "input": content,
            "store": False,
        }
        strict = {"type": "text", "mime_type": "application/json", "schema": question.schema}
        return [{**body, "response_format": strict}, body]

    def usual_address(self, model: str) -> Address | None:
        return _usual_address("interactions")

    def _read_status(self, interaction: Json, reading: Reading) -> None:
        """Take in an interaction's status, its tokens, and its error if it failed."""
        status = interaction.get("status")
        if status and status not in _UNFINISHED:
            reading.stop_reason = status
        if status == "failed":
            reading.error = next(iter(tables(interaction.get("errors"))), "the interaction failed")
        if usage := interaction.get("usage"):
            self.read_usage(usage, reading)
