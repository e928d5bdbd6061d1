"""Read one logged message, block or list of tools, in whichever format it is.

A log does not say which format it has, and may mix several. So each reader here is offered the
message or block in turn, and returns None if it is not its own. The providers' formats are read by
their classes in `_llm`. The sections below add those in which frameworks store their messages.
"""

from contextlib import suppress
from typing import Any

from attrs import field, frozen

from replaykit._errors import UsageError
from replaykit._llm.anthropic import Messages
from replaykit._llm.api import Api, Reading, function_tool
from replaykit._llm.bedrock import Converse
from replaykit._llm.content import (
    Attachment,
    Call,
    Event,
    Instructions,
    LeftOut,
    Part,
    Reply,
    Result,
    Usage,
    arguments_in,
    as_list,
    decoded,
    first,
    run_by_provider,
    tables,
)
from replaykit._llm.gemini import GenerateContent, Interactions
from replaykit._llm.openai import ChatCompletions, Responses, chat_calls, chat_result
from replaykit._logs.files import WHAT_WE_READ
from replaykit._run.traffic import Json, OfferedTool

# Gemini comes before Converse, which would take the text of a thought for the reply.
_APIS = (Messages(), ChatCompletions(), Responses(), GenerateContent(), Interactions(), Converse())


@frozen
class Message:
    """A message whose content has yet to be read."""

    role: str | None
    blocks: list[Any]
    """Its content, in any format."""
    parts: list[Part] = field(factory=list)
    """What it says outside its content."""


def read_special_message(message: Json) -> Message | None:
    """Return a message that is not in the usual form, with a role and content, or else None."""
    for read in (
        _pydantic_ai_message,
        _vercel_message,
        _gemini_message,
        _langchain_message,
        _swe_agent_message,
    ):
        if found := read(message):
            return found
    return None


def read_chat_message(message: Json) -> Message:
    """Return a message in the form of OpenAI's Chat Completions, which most logs imitate."""
    role, content = message["role"], message.get("content")
    if not isinstance(role, str):
        raise TypeError(role)
    if role.lower() in ("tool", "function"):
        return Message("tool", [], [chat_result(message)])
    if role == "user" and "content" not in message:
        raise UsageError(f"has no `content`. {WHAT_WE_READ}")
    if not isinstance(content, str | list | None):
        raise UsageError("has content that is neither text nor a list of blocks.")
    parts: list[Part] = [
        *_calls_beside(message),
        *read_usage(message.get("model"), message.get("usage")),
    ]
    return Message(role, as_list(content or message.get("refusal")), parts)


def read_block(block: Json) -> list[Part] | None:
    """Return what a block of content says, or None if no format knows it."""
    for read_own in (_pydantic_ai_block, _vercel_block, _langchain_block, _otel_block):
        if (parts := read_own(block, block.get("type") or "")) is not None:
            return parts
    for api in _APIS:
        if (parts := api.read_block(block)) is not None:
            return parts
    return None


def read_usage(model: Any, usage: Any) -> list[Event]:
    """Return the tokens of one response. Of the APIs, the one that finds the most is right."""
    if not usage or not isinstance(usage, dict):
        return []
    readings = []
    for read in (_framework_usage, *(api.read_usage for api in _APIS)):
        reading = Reading(model=model)
        with suppress(TypeError, AttributeError):  # A count is no number.
            read(usage, reading)
        readings.append(reading)
    best = max(
        readings,
        key=lambda each: (
            each.input_tokens + each.output_tokens,
            each.cache_read_tokens + each.cache_write_tokens,
        ),
    )
    return [Usage(best.call(None))]


def read_tools(entries: Any) -> list[OfferedTool]:
    """Return the tools in a request's list. An entry that describes no tool is passed over."""
    tools = []
    for entry in map(decoded, entries if isinstance(entries, list) else []):
        if isinstance(entry, str):
            tools.append(OfferedTool(entry))
        elif isinstance(entry, dict):
            tools += _tools_in(entry)
    return tools


def _tools_in(entry: Json) -> list[OfferedTool]:
    """Return the tools in one entry of such a list, as the API whose keys it has reads them."""
    if entry.get("toolSpec"):
        return [Converse().tool(entry)]
    if first(entry, "function_declarations"):
        return list(GenerateContent().offered({"tools": [entry]}))
    if isinstance(first(entry, "function", "custom"), dict):
        return [ChatCompletions().tool(entry)]
    kind = str(entry.get("type") or "function")
    if kind in ("function", "object") or first(entry, "parameters", "input_schema"):
        return [function_tool(entry)] if entry.get("name") else []
    # The rest are the provider's own tools, of which Anthropic's have names.
    api: Api = (
        Messages()
        if first(entry, "name", "mcp_server_name") and "tools" not in entry
        else Responses()
    )
    return list(api.offered({"tools": [entry]}))


def _calls_beside(message: Json) -> list[Call]:
    """Return a message's calls. LangChain and LlamaIndex may keep them in `additional_kwargs`."""
    return chat_calls(message) or chat_calls(message.get("additional_kwargs") or {})


def _framework_usage(usage: Json, reading: Reading) -> None:
    """Take in counts of tokens in the words of pydantic-ai or LangChain."""
    reading.input_tokens = first(usage, "input_tokens", "request_tokens")
    reading.output_tokens = first(usage, "output_tokens", "response_tokens")
    cached = first(usage.get("input_token_details"), "cache_read")
    reading.cache_read_tokens = first(usage, "cache_read_tokens") or cached
    reading.cache_write_tokens = first(usage, "cache_write_tokens")


# Messages with `parts`, as Gemini and OpenTelemetry's conventions for generative AI have them, and
# the steps of Gemini's Interactions API.

_STEP_ROLES = {"user_input": "user", "model_output": "assistant", "system_input": "system"}


def _gemini_message(message: Json) -> Message | None:
    """Read a message that has parts in place of content, or a step that has no role."""
    if isinstance(message.get("parts"), list | dict):
        return Message(message.get("role"), as_list(message["parts"]))
    if role := _STEP_ROLES.get(str(message.get("type"))):
        return Message(role, as_list(message.get("content")))
    return None


def _otel_block(part: Json, kind: str) -> list[Part] | None:
    """Read a call or a result in OpenTelemetry's conventions."""
    if kind not in ("tool_call", "tool_call_response", "server_tool_call_response"):
        return None
    if kind == "server_tool_call_response" or part.get("builtin"):
        return [run_by_provider(part.get("name"))] if kind == "tool_call" else []
    if kind == "tool_call":
        return [_call_or_reply(Call(part.get("id"), part["name"], arguments_in(part)))]
    if is_output_tool(part.get("name")):
        return []
    return [Result(part.get("id"), first(part, "response", "result"), part.get("name"))]


# LangChain's messages, as LangGraph also keeps them in its state.
#
# They are dumped in three ways: flat by `model_dump`, under `data` by `messages_to_dict`, and under
# `kwargs` by `dumpd`, which is also how LangChain for JavaScript writes them.

_LANGCHAIN_ROLES = {
    "human": "user",
    "ai": "assistant",
    "system": "system",
    "tool": "tool",
    "function": "tool",
}


def _langchain_message(message: Json) -> Message | None:
    """Read a message that has a type in place of a role."""
    kind, fields = message.get("type"), message
    if kind == "constructor" and "lc" in message:
        kind, fields = message["id"][-1], message["kwargs"]
    elif isinstance(message.get("data"), dict):
        fields = message["data"]
    if "role" in message or "content" not in fields:
        return None
    if "role" in fields:
        return read_chat_message(fields)
    role = _LANGCHAIN_ROLES.get(str(kind).removesuffix("Chunk").removesuffix("Message").lower())
    if role is None:
        return None
    if first(fields.get("additional_kwargs"), "lc_source") == "summarization":
        return Message(None, [], [LeftOut("the earlier turns, which LangChain has summarised")])
    if role == "tool":
        return Message(role, [], [chat_result(fields)])
    about = fields.get("response_metadata")
    usage = fields.get("usage_metadata") or first(about, "token_usage", "usage")
    parts: list[Part] = [
        *_langchain_calls(fields),
        *read_usage(first(about, "model_name", "model"), usage),
    ]
    return Message(role, as_list(fields["content"]), parts)


def _langchain_block(block: Json, kind: str) -> list[Part] | None:
    """Read one of the standard blocks, in which LangChain restates a provider's own."""
    if kind in ("tool_call", "invalid_tool_call") and "args" in block:
        return [Call(block.get("id"), block["name"], block["args"] or {})]
    if kind == "server_tool_call":
        return [run_by_provider(block.get("name"))]
    if kind == "server_tool_result":
        return []
    return None


def _langchain_calls(fields: Json) -> list[Call]:
    """Return a message's calls, with those whose arguments were not JSON and are listed apart."""
    listed = [*as_list(fields.get("tool_calls")), *as_list(fields.get("invalid_tool_calls"))]
    return _calls_beside({**fields, "tool_calls": listed})


# pydantic-ai's messages, from `all_messages` or `all_messages_json`.
#
# A message is a request or a response, and each of its parts has a `part_kind`. A structured answer
# travels as a call to a tool that does not exist, so here it becomes the agent's reply.

# What the framework tells itself or the model. None of it is the user's or the agent's.
_ASIDES = ("thinking", "retry-feedback", "builtin-tool-return", "instruction", "capability")
_FAILURES = ("failed", "denied", "interrupted", "retried", "skipped")


def _pydantic_ai_message(message: Json) -> Message | None:
    """Read a request or a response."""
    if message.get("kind") not in ("request", "response") or "parts" not in message:
        return None
    if message["kind"] == "response":
        usage = read_usage(message.get("model_name"), message.get("usage"))
        return Message("assistant", message["parts"], [*usage])
    instructions = message.get("instructions")
    parts: list[Part] = [Instructions(instructions)] if isinstance(instructions, str) else []
    return Message(None, message["parts"], parts)


def _pydantic_ai_block(part: Json, kind: str) -> list[Part] | None:
    """Read a part of a request or a response."""
    kind, content = str(part.get("part_kind")), part.get("content")
    name, call_id = part.get("tool_name"), part.get("tool_call_id")
    if kind == "text":
        return [part["content"]]
    if kind == "user-prompt":
        return [piece for item in as_list(content) for piece in _prompt_parts(item)]
    if kind == "system-prompt":
        return [Instructions(str(content))]
    if kind == "tool-call":
        return [_call_or_reply(Call(call_id, part["tool_name"], arguments_in(part)))]
    if kind in ("tool-return", "retry-prompt"):
        if not name or is_output_tool(name):
            return []
        failed = kind == "retry-prompt" or part.get("outcome") in _FAILURES
        return [Result(call_id, content, name, failed)]
    if kind == "builtin-tool-call":
        return [run_by_provider(name)]
    if kind == "file":
        return [Attachment("a file")]
    if kind.startswith(_ASIDES) or kind.endswith("-delta"):
        return []
    return None


def is_output_tool(name: Any) -> bool:
    """Check whether that is the name under which the model gives a structured answer."""
    return name == "final_result" or str(name).startswith("final_result_")


def _call_or_reply(call: Call) -> Call | Reply:
    """Return the call, or the reply if the call is the agent's structured answer."""
    return Reply(call.arguments) if is_output_tool(call.name) else call


def _prompt_parts(item: Any) -> list[Part]:
    """Read one item of a user's prompt: a text or a file."""
    if isinstance(item, str):
        return [item]
    if item.get("kind") == "cache-point":
        return []
    return [item["content"]] if isinstance(item.get("content"), str) else [Attachment("a file")]


# SWE-agent's history: Chat messages with fields of its own.


def _swe_agent_message(message: Json) -> Message | None:
    """Read a message that would be misread as a Chat message."""
    if "agent" not in message:
        return None
    if message.get("is_demo"):
        return Message(None, [], [LeftOut("a demonstration in the prompt")])
    if message.get("action") and "thought" in message and not message.get("tool_calls"):
        raise UsageError(
            "seems to be from a SWE-agent run without function calling. Its commands are only "
            "text, and cannot be read as calls."
        )
    if ids := message.get("tool_call_ids"):
        return read_chat_message({**message, "tool_call_id": ids[0]})
    return None


# The Vercel AI SDK's messages: those for a model, and those that a chat page keeps.
#
# A page's message holds each call together with its result, among its parts or, in older releases,
# under `toolInvocations`.


def _vercel_message(message: Json) -> Message | None:
    """Read a message whose calls or results another reader would not find."""
    content = message.get("content")
    if message.get("toolInvocations") and not message.get("parts"):
        return Message(message["role"], [*message["toolInvocations"], *as_list(content)])
    if message.get("role") == "tool" and any("toolCallId" in each for each in tables(content)):
        return Message("tool", as_list(content))
    return None


def _vercel_block(part: Json, kind: str) -> list[Part] | None:
    """Read a part that is a call, a result, or both."""
    if kind == "step-start":
        return []
    part = part.get("toolInvocation") or part
    if "toolCallId" not in part:
        return None
    call_id, name = part["toolCallId"], part.get("toolName") or kind.removeprefix("tool-")
    if part.get("providerExecuted"):
        return [run_by_provider(name)]
    parts: list[Part] = []
    if kind != "tool-result":
        parts.append(Call(call_id, name, arguments_in(part)))
    if part.get("errorText"):
        parts.append(Result(call_id, part["errorText"], failed=True))
    elif "output" in part or "result" in part:
        result, failed = _vercel_result(first(part, "output", "result"))
        parts.append(Result(call_id, result, failed=failed or part.get("isError") is True))
    return parts


def _vercel_result(output: Any) -> tuple[Any, bool]:
    """Return a result without its `{"type": ..., "value": ...}`, and whether it is a failure."""
    if isinstance(output, dict) and output.keys() == {"type", "value"}:
        return output["value"], str(output["type"]).startswith("error")
    return output, False
