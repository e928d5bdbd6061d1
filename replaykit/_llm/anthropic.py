"""Anthropic's Messages API, also as Vertex AI and Amazon Bedrock host it.

A response is a list of blocks, and a stream opens, fills and closes each by its index. The two
clouds name the model in the path, and take an `anthropic_version` in the body instead.
"""

import re
from collections.abc import Iterator
from typing import ClassVar

from replaykit._llm.api import (
    Address,
    Api,
    Image,
    Paths,
    Question,
    Reading,
    function_tool,
    text_in,
    variable,
)
from replaykit._llm.bedrock import INVOKE, bedrock_address
from replaykit._llm.content import (
    Call,
    Part,
    Result,
    first,
    result_of,
    run_by_provider,
    tables,
)
from replaykit._run.streams import Piece
from replaykit._run.traffic import Json, OfferedTool

# Anthropic defines these, but the agent executes them.
_CLIENT_TYPES = ("custom", "bash", "text_editor", "computer", "memory", "browser")
_USUAL_TOKENS, _MOST_TOKENS = 8192, 32_000


class Messages(Api):
    name = "messages"
    provider = "anthropic"
    paths: ClassVar[Paths] = (
        re.compile(r"/messages$"),
        re.compile(r"/anthropic/models/(?P<model>[^/:]+):(streamR|r)awPredict$"),
    )
    kept_settings = ("anthropic_version", "inference_geo")

    def fits(self, body: Json) -> bool:
        return "messages" in body and ("model" in body or "anthropic_version" in body)

    def instructions(self, body: Json) -> str:
        return text_in(body.get("system"))

    def offered(self, body: Json) -> Iterator[OfferedTool]:
        yield from super().offered(body)
        for server in tables(body.get("mcp_servers")):
            yield OfferedTool(str(server.get("name")), hosted=True)

    def has_stored_tools(self, body: Json) -> bool:
        for message in tables(body.get("messages")):
            if any(b.get("type") == "tool_addition" for b in tables(message.get("content"))):
                return True
        return False

    def continues(self, body: Json) -> str | None:
        thread = body.get("thread")
        return thread.get("previous_message_id") if isinstance(thread, dict) else None

    def tool(self, entry: Json) -> OfferedTool:
        kind = entry.get("type") or "custom"
        name = entry.get("name") or entry.get("mcp_server_name") or kind
        return function_tool({**entry, "name": name}, hosted=not kind.startswith(_CLIENT_TYPES))

    def read(self, body: Json, reading: Reading) -> None:
        reading.id, reading.model = body.get("id"), body.get("model")
        reading.stop_reason = body.get("stop_reason")
        details = [first(body.get("stop_details"), key) for key in ("category", "explanation")]
        reading.refusal = ": ".join(str(detail) for detail in details if detail)
        self.read_usage(body.get("usage") or {}, reading)
        for index, block in enumerate(tables(body.get("content"))):
            reading.add(index, self.read_block(block))

    def read_event(self, event: Json, reading: Reading) -> None:
        kind, delta = event.get("type"), event.get("delta") or {}
        reading.has_begun |= kind not in ("message_start", "ping", "error")
        if kind == "message_start":
            self.read(event["message"], reading)
        elif kind == "content_block_start":
            reading.add(event["index"], self.read_block(event["content_block"]))
        elif kind == "content_block_delta":
            reading.text.append(delta.get("text") or "")
            if asked := reading.asked.get(event["index"]):
                asked.json_pieces.append(delta.get("partial_json") or "")
        elif kind == "message_delta":
            reading.stop_reason = delta.get("stop_reason")
            self.read_usage(event.get("usage") or {}, reading)

    def read_usage(self, usage: Json, reading: Reading) -> None:
        """Take in the counts. A stream's later figures replace the earlier ones that it repeats."""
        # The totals leave out a step in which the server compacted the conversation.
        compactions = [s for s in tables(usage.get("iterations")) if s.get("type") == "compaction"]
        uncached = reading.input_tokens - reading.cache_read_tokens - reading.cache_write_tokens

        def total(key: str, earlier: int) -> int:
            return (usage.get(key) or earlier) + sum(step.get(key) or 0 for step in compactions)

        reading.cache_read_tokens = total("cache_read_input_tokens", reading.cache_read_tokens)
        reading.cache_write_tokens = total(
            "cache_creation_input_tokens", reading.cache_write_tokens
        )
        cached = reading.cache_read_tokens + reading.cache_write_tokens
        reading.input_tokens = total("input_tokens", uncached) + cached
        reading.output_tokens = total("output_tokens", reading.output_tokens)
        if for_an_hour := (usage.get("cache_creation") or {}).get("ephemeral_1h_input_tokens"):
            reading.cache_write_1h_tokens = for_an_hour

    def read_block(self, block: Json) -> list[Part] | None:
        kind = str(block.get("type"))
        if kind == "text" and "text" in block:
            return [block["text"] or ""]
        if kind == "tool_use":
            return [Call(block.get("id"), block["name"], block.get("input"))]
        if kind == "tool_result":
            status = block.get("status")
            result = Result(
                block["tool_use_id"],
                result_of(block.get("content")),
                failed=block.get("is_error") is True or status == "failed",
                final=status != "running",
            )
            return [result]
        if kind in ("server_tool_use", "mcp_tool_use"):
            return [run_by_provider(block.get("name"))]
        return [] if kind.endswith("_tool_result") else None

    def pieces(self, event: Json) -> Iterator[Piece]:
        for key in ("text", "partial_json", "thinking"):
            yield (event.get("index"), key), event.get("delta") or {}, key

    def question_route(self, path: str) -> tuple[Api, str]:
        return super().question_route(path.replace(":streamRawPredict", ":rawPredict"))

    def question_bodies(self, question: Question, settings: Json) -> list[Json]:
        body = {
            **settings,
            "max_tokens": _MOST_TOKENS if question.needs_room else _USUAL_TOKENS,
            "system": question.system,
            "messages": [{"role": "user", "content": question.content(_image_block)}],
        }
        if "anthropic_version" not in settings:
            body["model"] = question.model
        output = {"format": {"type": "json_schema", "schema": question.schema}}
        return [{**body, "output_config": output}, body]

    def usual_address(self, model: str) -> Address | None:
        """Return Anthropic's address or, for an id such as `us.anthropic.claude-…`, Bedrock's."""
        if "anthropic." in model or model.startswith("arn:"):
            return bedrock_address(model, "invoke", {"anthropic_version": "bedrock-2023-05-31"})
        headers = {"anthropic-version": "2023-06-01"}
        if key := variable("ANTHROPIC_API_KEY"):
            headers["x-api-key"] = key
        if token := variable("ANTHROPIC_AUTH_TOKEN"):
            headers["authorization"] = f"Bearer {token}"
        base_url = variable("ANTHROPIC_BASE_URL") or "https://api.anthropic.com"
        return Address(f"{base_url.rstrip('/')}/v1/messages", headers) if key or token else None


class InvokeMessages(Messages):
    """Bedrock's InvokeModel, whose path other makers' models share."""

    provider = "aws.bedrock"
    paths = (INVOKE,)

    def fits(self, body: Json) -> bool:
        return "messages" in body and "anthropic_version" in body


def _image_block(image: Image) -> Json:
    source = {"type": "base64", "media_type": image.media_type, "data": image.base64}
    return {"type": "image", "source": source}
