"""Amazon Bedrock's own APIs: Converse, and InvokeModel for a model that takes a bare prompt.

Both name the model in the path. InvokeModel passes on whatever body the model's maker defined, so
the other APIs list its path too, and the body decides between them. Amazon's own models take the
body of Converse there.
"""

import importlib.util
import json
import re
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import quote

from replaykit._llm.api import (
    Address,
    Api,
    Asked,
    Hidden,
    Image,
    Question,
    Reading,
    function_tool,
    names_in,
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
    run_by_provider,
    tables,
)
from replaykit._run.streams import Piece
from replaykit._run.traffic import Json, OfferedTool

# An id has its maker in front, as in amazon.nova-pro-v1:0, or is an ARN.
_MODEL = r"/model/(?P<model>arn.+|[^/.]+\.[^/]+)"
INVOKE = re.compile(rf"{_MODEL}/invoke(-with-response-stream)?$")

_FILES = {"image": "an image", "document": "a document", "video": "a video", "audio": "audio"}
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
        return function_tool({**spec, "input_schema": first(spec.get("inputSchema"), "json")})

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
        self.read_usage(body.get("usage") or {}, reading)
        message = (body.get("output") or {}).get("message") or {}
        for index, block in enumerate(tables(message.get("content"))):
            reading.add(index, self.read_block(block))

    def read_event(self, event: Json, reading: Reading) -> None:
        reading.has_begun |= "messageStart" not in event and "error" not in event
        if start := event.get("contentBlockStart"):
            reading.add(start.get("contentBlockIndex"), self.read_block(start.get("start") or {}))
        elif more := event.get("contentBlockDelta"):
            delta = more.get("delta") or {}
            reading.text.append(delta.get("text") or "")
            if asked := reading.asked.get(more.get("contentBlockIndex")):
                asked.json_pieces.append((delta.get("toolUse") or {}).get("input") or "")
        elif stop := event.get("messageStop"):
            reading.stop_reason = stop.get("stopReason")
        elif metadata := event.get("metadata"):
            self.read_usage(metadata.get("usage") or {}, reading)

    def read_usage(self, usage: Json, reading: Reading) -> None:
        """Take in the counts. Through InvokeModel, those for the cache have names of their own."""
        read = usage.get("cacheReadInputTokens") or usage.get("cacheReadInputTokenCount") or 0
        written = usage.get("cacheWriteInputTokens") or usage.get("cacheWriteInputTokenCount") or 0
        reading.cache_read_tokens, reading.cache_write_tokens = read, written
        reading.input_tokens = (usage.get("inputTokens") or 0) + read + written
        reading.output_tokens = usage.get("outputTokens") or 0
        for part in tables(usage.get("cacheDetails")):
            if part.get("ttl") == "1h":
                reading.cache_write_1h_tokens = part.get("inputTokens") or 0

    def read_block(self, block: Json) -> list[Part] | None:
        """Return what a block says. It has no type, but one key that says what it is."""
        if block.get("type"):
            return None
        if use := block.get("toolUse"):
            if use.get("type") == "server_tool_use":
                return [run_by_provider(use.get("name"))]
            return [Call(use.get("toolUseId"), use["name"], arguments_in(use))]
        if result := block.get("toolResult"):
            # Only the results of the provider's own tools have a type.
            return [] if result.get("type") else [_tool_result(result)]
        if cited := block.get("citationsContent"):
            return [each["text"] for each in tables(cited.get("content"))]
        if guarded := first(block.get("guardContent"), "text"):
            return [guarded["text"]]
        if "reasoningContent" in block or "cachePoint" in block:
            return []
        for key, what in _FILES.items():
            if block.get(key):
                return [Attachment(what)]
        return [block["text"]] if block.get("text") else None

    def pieces(self, event: Json) -> Iterator[Piece]:
        more = event.get("contentBlockDelta") or {}
        index, delta = more.get("contentBlockIndex"), more.get("delta") or {}
        yield (index, "text"), delta, "text"
        yield (index, "input"), delta.get("toolUse") or {}, "input"
        yield (index, "reasoning"), delta.get("reasoningContent") or {}, "text"

    def question_route(self, path: str) -> tuple[Api, str]:
        return _converse_route(path)

    def question_bodies(self, question: Question, settings: Json) -> list[Json]:
        content = question.blocks(lambda text: {"text": text}, _image_block)
        body = {
            "system": [{"text": question.system}],
            "messages": [{"role": "user", "content": content}],
        }
        schema = {"name": "answer", "schema": json.dumps(question.schema)}
        text_format = {"type": "json_schema", "structure": {"jsonSchema": schema}}
        return [{**body, "outputConfig": {"textFormat": text_format}}, body]

    def usual_address(self, model: str) -> Address | None:
        return bedrock_address(model, "converse", {})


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

    def pieces(self, event: Json) -> Iterator[Piece]:
        for part in _parts(event):
            for key in _TEXT_KEYS:
                yield key, part, key

    def question_route(self, path: str) -> tuple[Api, str]:
        return _converse_route(path)

    def usual_address(self, model: str) -> Address | None:
        return bedrock_address(model, "invoke", {})


def bedrock_address(model: str, operation: str, settings: Json) -> Address | None:
    """Return the address of a model by AWS's variables, or None without a region and a key."""
    region = variable("AWS_REGION", "AWS_DEFAULT_REGION")
    base_url = variable("AWS_ENDPOINT_URL_BEDROCK_RUNTIME", "AWS_ENDPOINT_URL")
    base_url = base_url or f"https://bedrock-runtime.{region}.amazonaws.com"
    url = f"{base_url.rstrip('/')}/model/{quote(model, safe='')}/{operation}"
    if region and (token := variable("AWS_BEARER_TOKEN_BEDROCK")):
        return Address(url, {"authorization": f"Bearer {token}"}, settings=settings)
    key, secret = variable("AWS_ACCESS_KEY_ID"), variable("AWS_SECRET_ACCESS_KEY")
    if not (region and key and secret and importlib.util.find_spec("botocore")):
        return None
    from botocore.auth import SigV4Auth  # type: ignore[import-untyped]
    from botocore.credentials import Credentials  # type: ignore[import-untyped]

    credentials = Credentials(key, secret, variable("AWS_SESSION_TOKEN"))
    return Address(url, signer=SigV4Auth(credentials, "bedrock", region), settings=settings)


def signed(signer: Any, url: str, headers: dict[str, str], content: bytes) -> dict[str, str]:
    """Return the headers of a POST with a new signature, or as they are if there is no signer."""
    if signer is None:
        return headers
    from botocore.awsrequest import AWSRequest  # type: ignore[import-untyped]

    stale = ("authorization", "x-amz-date", "x-amz-content-sha256", "connection")
    kept = {name: value for name, value in headers.items() if name not in stale}
    request = AWSRequest("POST", url, kept, content)
    signer.add_auth(request)
    return dict(request.headers.items())


def _converse_route(path: str) -> tuple[Api, str]:
    """Return Converse for the model in a path. It needs the same permission as InvokeModel."""
    return Converse(), f"{path.rpartition('/')[0]}/converse"


def _image_block(image: Image) -> Json:
    kind = image.media_type.removeprefix("image/")
    return {"image": {"format": kind, "source": {"bytes": image.base64}}}


def _parts(body: Json) -> list[Json]:
    """Return the objects in a response of InvokeModel in which a model's maker may put text."""
    parts = [body]
    for key in ("outputs", "results", "generations", "choices"):
        parts += tables(body.get(key))
    return parts


def _tool_result(block: Json) -> Result:
    """Return the result in a `toolResult`, without the blocks around its text or its JSON."""
    content = block.get("content")
    blocks = tables(content)
    if blocks and all("text" in each for each in blocks):
        content = "\n".join(each["text"] for each in blocks)
    elif len(blocks) == 1 and "json" in blocks[0]:
        content = blocks[0]["json"]
    return Result(block.get("toolUseId"), content, failed=block.get("status") == "error")
