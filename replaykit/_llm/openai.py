"""OpenAI's two APIs: Chat Completions, which many other vendors copy, and Responses.

In Chat Completions, a stream's events have the shape of a whole response, with a `delta` in place
of the `message`, so one method reads both. Most of the care there is for vendors that copy it
loosely.

In Responses, a response is a list of items: messages, requests for tools, and the work of the tools
that OpenAI runs itself. A stream announces each item, and ends with the whole response once more.
"""

import json
import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import urlsplit

from replaykit._llm.api import (
    Address,
    Api,
    Asked,
    Hidden,
    Question,
    Reading,
    function_tool,
    system_texts,
    text_in,
    variable,
)
from replaykit._llm.bedrock import INVOKE
from replaykit._llm.content import (
    Call,
    Part,
    Result,
    ToolList,
    arguments_in,
    as_list,
    first,
    result_of,
    run_by_provider,
    tables,
)
from replaykit._run.streams import Piece
from replaykit._run.traffic import Json, OfferedTool


class ChatCompletions(Api):
    name = "chat/completions"
    provider = "openai"
    paths = (re.compile(r"/chat/completions$"), INVOKE)
    kept_settings = ("provider",)  # By this, OpenRouter limits who sees a request.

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
        return function_tool(own)

    def read(self, body: Json, reading: Reading) -> None:
        reading.id, reading.model = body.get("id"), body.get("model") or reading.model
        if usage := body.get("usage"):
            self.read_usage(usage, reading)
        for choice in tables(body.get("choices")):
            message = choice.get("message") or choice.get("delta") or {}
            reading.error = choice.get("error") or reading.error
            if not choice.get("index"):
                reading.stop_reason = choice.get("finish_reason") or reading.stop_reason
                reading.text.append(text_in(message.get("content")))
                reading.refusal += text_in(message.get("refusal"))
            for index, call in _indexed_calls(message):
                _add_call_piece(reading, (choice.get("index"), index), call)

    def read_event(self, event: Json, reading: Reading) -> None:
        reading.has_begun |= bool(event.get("choices")) and not event.get("error")
        reading.has_ended |= bool(event.get("usage")) and not event.get("choices")
        self.read(event, reading)

    def read_usage(self, usage: Json, reading: Reading) -> None:
        _read_usage(usage, reading, "prompt_tokens", "completion_tokens")

    def pieces(self, event: Json) -> Iterator[Piece]:
        for choice in tables(event.get("choices")):
            delta = choice.get("delta") or {}
            for key in ("content", "refusal", "reasoning", "reasoning_content"):
                yield (choice.get("index"), key), delta, key
            for index, call in _indexed_calls(delta):
                for key in ("arguments", "input"):
                    yield (choice.get("index"), index, key), call, key

    def question_bodies(self, question: Question, settings: Json) -> list[Json]:
        content = question.content(
            lambda image: {"type": "image_url", "image_url": {"url": image.data_url}}
        )
        messages = [
            {"role": "system", "content": question.system},
            {"role": "user", "content": content},
        ]
        body = {**settings, "model": question.model, "messages": messages}
        strict = {"type": "json_schema", "json_schema": _strict_schema(question)}
        return [
            {**body, "response_format": strict},
            {**body, "response_format": {"type": "json_object"}},
            body,
        ]

    def usual_address(self, model: str) -> Address | None:
        return _usual_address(self.name)


def chat_calls(message: Json) -> list[Call]:
    """Return the calls beside the content of a whole Chat message, however a log spells them."""
    calls = []
    for call in [
        *as_list(first(message, "tool_calls")),
        *as_list(first(message, "function_call") or None),
    ]:
        if custom := call.get("custom"):
            calls.append(_custom_call(call.get("id"), custom))
        else:
            function = call.get("function") or call
            calls.append(Call(call.get("id"), function["name"], arguments_in(function)))
    return calls


def chat_result(message: Json) -> Result:
    """Return the result that a Chat message in the role of a tool holds."""
    call_id = first(message, "tool_call_id", "call_id")
    failed = message.get("is_error") is True or message.get("status") == "error"
    name = first(message, "name", "tool_name")
    return Result(call_id, result_of(message["content"]), name, failed)


def _indexed_calls(message: Json) -> Iterator[tuple[int, Json]]:
    """Yield the index and the function of each call in a message, or of each piece of one."""
    for place, call in enumerate(tables(message.get("tool_calls"))):
        yield call.get("index", place), call.get("function") or call.get("custom") or {}
    if legacy := message.get("function_call"):
        yield 0, legacy


def _add_call_piece(reading: Reading, key: tuple[object, int], call: Json) -> None:
    """Add a piece to the request for a tool, or begin another request."""
    earlier = reading.asked.get(key)
    # Some vendors give every call the same index, or none.
    if earlier and call.get("name") and (earlier.name != call["name"] or _is_whole(earlier)):
        reading.asked[len(reading.asked)] = reading.asked.pop(key)
    asked = reading.asked.setdefault(key, Asked())
    asked.name = call.get("name") or asked.name
    piece = call.get("arguments") or call.get("input") or ""
    asked.json_pieces.append(piece if isinstance(piece, str) else json.dumps(piece))


def _is_whole(asked: Asked) -> bool:
    """Check whether a request's arguments have all arrived."""
    return any(asked.json_pieces) and isinstance(asked.request().args, dict)


# In Responses, each of OpenAI's own tools has a type of item, `NAME_call`. The agent executes some
# of them, and sends a `NAME_call_output`. The provider executes the rest.
_CLIENT_TYPES = ("computer", "local_shell", "shell", "apply_patch")
_HOSTED_TYPES = (
    "clock",
    "code_interpreter",
    "file_search",
    "image_generation",
    "mcp",
    "tool_search",
    "video_metadata",
    "video_read",
    "web_search",
)
_BOOKKEEPING = (
    "mcp_approval_request",
    "mcp_approval_response",
    "mcp_list_tools",
    "program_output",
    "tool_search_output",
)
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
            return function_tool(entry)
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
        self.read_usage(body.get("usage") or {}, reading)
        if items := tables(body.get("output")):
            messages = [item for item in items if item.get("type") == "message"]
            reading.text = [text_in(item.get("content")) for item in messages]
        for index, item in enumerate(items):
            reading.add(index, self.read_block(item))

    def read_event(self, event: Json, reading: Reading) -> None:
        kind = str(event.get("type"))
        if "response" in event:
            self.read(event["response"], reading)
        elif "item" in event:
            reading.add(event.get("output_index", 0), self.read_block(event["item"]))
        elif kind == "response.output_text.delta":
            reading.text.append(event["delta"])
        elif kind == "error":
            reading.error = event.get("error") or event
        reading.has_begun |= not kind.endswith((*_UNFINISHED, "created", "failed", "error"))

    def read_usage(self, usage: Json, reading: Reading) -> None:
        _read_usage(usage, reading, "input_tokens", "output_tokens")

    def read_block(self, block: Json) -> list[Part] | None:
        """Return what an item other than a message says."""
        kind, call_id = str(block.get("type")), first(block, "call_id", "id")
        if kind == "function_call":
            return [Call(call_id, block["name"], block.get("arguments"))]
        if kind == "custom_tool_call":
            return [_custom_call(call_id, block)]
        if kind in ("function_call_output", "custom_tool_call_output"):
            return [Result(block.get("call_id"), result_of(block["output"]))]
        if kind == "additional_tools":
            return [ToolList(list(self.offered(block)))]
        if kind in _BOOKKEEPING:
            return []
        tool, is_call, suffix = kind.partition("_call")
        if is_call and tool in _HOSTED_TYPES:
            return [] if suffix else [run_by_provider(block.get("name") or tool)]
        if not is_call or tool not in _CLIENT_TYPES:
            return None
        if suffix:
            return [Result(call_id, block.get("output"), failed=block.get("status") == "failed")]
        given = first(block, "action", "operation") or {"actions": block.get("actions")}
        # An SDK's dump lists every option, set or not.
        return [Call(call_id, tool, {key: item for key, item in given.items() if item is not None})]

    def pieces(self, event: Json) -> Iterator[Piece]:
        indexes = [event.get(f"{key}_index") for key in ("output", "content", "summary")]
        yield (event.get("type"), *indexes), event, "delta"

    def question_bodies(self, question: Question, settings: Json) -> list[Json]:
        content = question.content(
            lambda image: {"type": "input_image", "image_url": image.data_url, "detail": "auto"},
            "input_text",
        )
        body = {
            "model": question.model,
            "instructions": question.system,
            "input": [{"role": "user", "content": content}],
            "store": False,
        }
        strict = {"type": "json_schema", **_strict_schema(question)}
        return [{**body, "text": {"format": strict}}, body]

    def usual_address(self, model: str) -> Address | None:
        return _usual_address(self.name)


def openai_address(base_url: str | None, key: str | None, path: str) -> Address:
    """Return the address of a path under a base URL, which may end with that path already."""
    # As in OpenAI's SDK. Where this variable is set, the key is a gateway's and not OpenAI's.
    base = urlsplit(base_url or variable("OPENAI_BASE_URL") or "https://api.openai.com/v1")
    headers = {"authorization": f"Bearer {key}"} if key else {}
    if key and "api-version=" in base.query:  # Azure's deployments look for it here.
        headers["api-key"] = key
    folder = base.path.rstrip("/").removesuffix(f"/{path}")
    return Address(base._replace(path=f"{folder}/{path}").geturl(), headers)


def _usual_address(path: str) -> Address | None:
    """Return the address of a path at OpenAI or else at Azure, by their SDK's variables."""
    if key := variable("OPENAI_API_KEY"):
        return openai_address(None, key, path)
    resource = variable("AZURE_OPENAI_ENDPOINT")
    if resource and (key := variable("AZURE_OPENAI_API_KEY", "AZURE_OPENAI_AD_TOKEN")):
        return openai_address(f"{resource.rstrip('/')}/openai/v1", key, path)
    return None


def _strict_schema(question: Question) -> Json:
    return {"name": "answer", "strict": True, "schema": question.schema}


def _custom_call(call_id: Any, custom: Json) -> Call:
    """Return a call to a custom tool, whose one argument is free text."""
    return Call(call_id, custom["name"], custom.get("input"), {"input": custom.get("input")})


def _read_usage(usage: Json, reading: Reading, input_key: str, output_key: str) -> None:
    """Take in the counts of tokens, which the two APIs give alike but for two keys."""
    reading.input_tokens = first(usage, input_key)
    reading.output_tokens = first(usage, output_key)
    details = first(usage, f"{input_key}_details")
    reading.cache_read_tokens = first(details, "cached_tokens")
    reading.cache_write_tokens = first(details, "cache_write_tokens")
