"""Read a list of messages, in any of the formats or a mixture, into events.

A message is read in two steps. Its format says whose it is and where its content is. Then each
block of that content is offered to every format, and the message's role says whose its text is.

A block that nobody knows is left out, and the user is told. If it looks like a call to a tool, the
log is refused instead: a scenario that lacks a call would forbid it, or never check it.
"""

from typing import Any

from replaykit._errors import UsageError, suggestion
from replaykit._logs.conversation import (
    Answered,
    Attached,
    Called,
    Event,
    Heard,
    Instructed,
    LeftOut,
    Message,
    Offered,
    Part,
    Said,
    Work,
    as_list,
    counted,
    decoded,
    first,
    names_a_call,
    nested,
    result_of,
    run_by_provider,
    tables,
)
from replaykit._run.traffic import Json, OfferedTool
from replaykit._run.tree import nodes

# Anthropic's Messages API, in which calls and results are blocks of a message's content.


def read_block(block: Json, kind: str) -> list[Part] | None:
    """A call or a result."""
    if kind == "tool_use":
        return [Called(block.get("id"), block["name"], block["input"])]
    if kind == "tool_result":
        status = block.get("status")
        answer = Answered(
            block["tool_use_id"],
            result_of(block.get("content")),
            failed=block.get("is_error") is True or status == "failed",
            final=status != "running",
        )
        return [answer]
    if kind in ("server_tool_use", "mcp_tool_use"):
        return [run_by_provider(block.get("name"))]
    if kind.endswith("_tool_result"):
        return []
    return None


# Amazon Bedrock's Converse API, which Strands also stores.
#
# A block has no type. It has one key, which says what it is.

_FILES__BEDROCK = {
    "image": "an image",
    "document": "a document",
    "video": "a video",
    "audio": "audio",
}


def read_block__bedrock(block: Json, kind: str) -> list[Part] | None:
    """Any block but one of plain text."""
    if kind:
        return None
    if use := block.get("toolUse"):
        if use.get("type") == "server_tool_use":
            return [run_by_provider(use.get("name"))]
        return [Called(use.get("toolUseId"), use["name"], use.get("input") or {})]
    if result := block.get("toolResult"):
        if result.get("type"):  # Only the results of the provider's own tools have one.
            return []
        failed = result.get("status") == "error"
        return [Answered(result.get("toolUseId"), _result(result.get("content")), failed=failed)]
    if cited := block.get("citationsContent"):
        return [each["text"] for each in tables(cited.get("content"))]
    if guarded := first(block.get("guardContent"), "text"):
        return [guarded["text"]]
    if "reasoningContent" in block or "cachePoint" in block:
        return []
    for key, what in _FILES__BEDROCK.items():
        if block.get(key):
            return [Attached(what)]
    return None


def _result(content: Any) -> Any:
    blocks = tables(content)
    if blocks and all("text" in block for block in blocks):
        return "\n".join(block["text"] for block in blocks)
    if len(blocks) == 1 and "json" in blocks[0]:
        return blocks[0]["json"]
    return content


# Gemini's `contents`, and the steps of its Interactions API.
#
# A part of a content has no type. The API spells its keys in camel case, and the SDK's dumps in
# snake case, with every key that is not set as null.

_STEP_ROLES = {"user_input": "user", "model_output": "assistant", "system_input": "system"}
_RUN_BY_PROVIDER = (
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
# A response must be an object, so SDKs put any other result under one of these keys.
_WRAPPERS__GEMINI = ("result", "output", "return_value")


def read_message(message: Json) -> Message | None:
    """A message that has parts in place of content, or a step that has no role."""
    if isinstance(message.get("parts"), list | dict):
        return Message(message.get("role"), as_list(message["parts"]))
    if role := _STEP_ROLES.get(str(message.get("type"))):
        return Message(role, as_list(message.get("content")))
    return None


def read_block__gemini(part: Json, kind: str) -> list[Part] | None:
    """Any part but one of plain text."""
    if kind:
        return _step(part, kind)
    if call := first(part, "function_call"):
        return [Called(call.get("id"), call["name"], call.get("args") or {})]
    if response := first(part, "function_response"):
        return [function_response(response)]
    if first(part, "inline_data", "file_data"):
        return [Attached("a file")]
    if first(part, "executable_code"):
        return [run_by_provider("code_execution")]
    if hosted := first(first(part, "tool_call"), "tool_type"):
        return [run_by_provider(hosted)]
    if first(part, "code_execution_result", "tool_response") or part.get("thought"):
        return []
    if first(part, "thought_signature") and not part.get("text"):
        return []
    return None


def function_response(response: Json) -> Answered:
    """What the tool itself returned."""
    result: Any = response.get("response")
    if isinstance(result, dict) and len(result) == 1 and next(iter(result)) in _WRAPPERS__GEMINI:
        [result] = result.values()
    return Answered(response.get("id"), result, response.get("name"))


def _step(step: Json, kind: str) -> list[Part] | None:
    if kind == "function_result":
        result, failed = result_of(step.get("result")), step.get("is_error") is True
        return [Answered(step.get("call_id"), result, step.get("name"), failed)]
    tool, _, side = kind.rpartition("_")
    if tool in _RUN_BY_PROVIDER:
        return [run_by_provider(step.get("name") or tool)] if side == "call" else []
    return None


# LangChain's messages, as LangGraph also keeps them in its state.
#
# They are dumped in three ways: flat by `model_dump`, under `data` by `messages_to_dict`, and under
# `kwargs` by `dumpd`, which is also how LangChain for JavaScript writes them.

_ROLES__LANGCHAIN = {
    "human": "user",
    "ai": "assistant",
    "system": "system",
    "tool": "tool",
    "function": "tool",
}


def read_message__langchain(message: Json) -> Message | None:
    """A message that has a type in place of a role."""
    kind, fields = message.get("type"), message
    if kind == "constructor" and "lc" in message:
        kind, fields = message["id"][-1], message["kwargs"]
    elif isinstance(message.get("data"), dict):
        fields = message["data"]
    if "role" in message or "content" not in fields:
        return None
    if "role" in fields:
        return read_message__openai_chat(fields)
    role = _ROLES__LANGCHAIN.get(str(kind).removesuffix("Chunk").removesuffix("Message").lower())
    if role is None:
        return None
    if role == "tool":
        return Message(role, [], [tool_result(fields)])
    about = fields.get("response_metadata")
    usage = fields.get("usage_metadata") or first(about, "token_usage", "usage")
    parts: list[Part] = [*_calls(fields), *counted(first(about, "model_name", "model"), usage)]
    return Message(role, as_list(fields["content"]), parts)


def read_block__langchain(block: Json, kind: str) -> list[Part] | None:
    """One of the standard blocks, in which LangChain restates a provider's own."""
    if kind in ("tool_call", "invalid_tool_call") and "args" in block:
        return [Called(block.get("id"), block["name"], block["args"] or {})]
    if kind == "server_tool_call":
        return [run_by_provider(block.get("name"))]
    if kind == "server_tool_result":
        return []
    return None


def _calls(fields: Json) -> list[Called]:
    """A call whose arguments were not JSON is listed apart, but may have been answered too."""
    listed = [*as_list(fields.get("tool_calls")), *as_list(fields.get("invalid_tool_calls"))]
    return calls_in({**fields, "tool_calls": listed})


# OpenAI's Responses API, in which a call and its output are items beside the messages.
#
# Each of OpenAI's own tools has a type of item, `NAME_call`. The agent executes some of them, such
# as `shell`, and sends a `NAME_call_output`. The provider executes the rest.

_RUN_BY_AGENT = ("apply_patch", "computer", "local_shell", "shell")
_RUN_BY_PROVIDER__OPENAI_RESPONSES = (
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


def read_block__openai_responses(item: Json, kind: str) -> list[Part] | None:
    """An item other than a message."""
    call_id = first(item, "call_id", "id")
    if kind == "function_call":
        return [Called(call_id, item["name"], item["arguments"])]
    if kind == "custom_tool_call":
        return [Called(call_id, item["name"], {"input": item["input"]})]
    if kind in ("function_call_output", "custom_tool_call_output"):
        return [Answered(item.get("call_id"), result_of(item["output"]))]
    if kind == "additional_tools":
        return [Offered(offered_tools(item.get("tools")))]
    if kind in _BOOKKEEPING:
        return []
    tool = kind.removesuffix("_output").removesuffix("_call")
    is_output = kind.endswith("_call_output")
    if tool == kind:
        return None
    if tool in _RUN_BY_AGENT and is_output:
        return [Answered(call_id, item.get("output"), failed=item.get("status") == "failed")]
    if tool in _RUN_BY_AGENT:
        return [Called(call_id, tool, _arguments(item))]
    if tool in _RUN_BY_PROVIDER__OPENAI_RESPONSES:
        return [] if is_output else [run_by_provider(item.get("name") or tool)]
    return None


def _arguments(item: Json) -> Json:
    given = first(item, "action", "operation") or {"actions": item.get("actions")}
    # An SDK's dump lists every option, set or not.
    return {name: value for name, value in given.items() if value is not None}


# OpenTelemetry's conventions for generative AI: the parts of a message, and a span's attributes.
#
# The conventions have moved a span's messages twice, and all three forms are in use: numbered
# attributes (`gen_ai.prompt.0.role`), events (`gen_ai.user.message`), and JSON in one attribute
# (`gen_ai.input.messages`). Google's ADK and the Vercel AI SDK add attributes of their own.

_NOT_A_MODELS = ("invoke_agent", "invoke_workflow", "create_agent", "embeddings", "chain")
_TOOL_INPUTS = (
    "gen_ai.tool.call.arguments",
    "tool_arguments",
    "gcp.vertex.agent.tool_call_args",
    "ai.toolCall.args",
    "traceloop.entity.input",
)
_TOOL_OUTPUTS = (
    "gen_ai.tool.call.result",
    "tool_response",
    "gcp.vertex.agent.tool_response",
    "ai.toolCall.result",
    "traceloop.entity.output",
)


def read_block__otel_genai(part: Json, kind: str) -> list[Part] | None:
    """A call or a result."""
    if kind not in ("tool_call", "tool_call_response", "server_tool_call_response"):
        return None
    if kind == "server_tool_call_response" or part.get("builtin"):
        return [run_by_provider(part.get("name"))] if kind == "tool_call" else []
    if kind == "tool_call":
        return [call_or_answer(Called(part.get("id"), part["name"], part.get("arguments") or {}))]
    if is_output_tool(part.get("name")):
        return []
    return [Answered(part.get("id"), first(part, "response", "result"), part.get("name"))]


def tool_name(attributes: Json) -> Any:
    """The tool that ran in a span, if one did."""
    if attributes.get("traceloop.span.kind") == "tool":
        return attributes.get("traceloop.entity.name")
    return first(attributes, "gen_ai.tool.name", "ai.toolCall.name")


def work(name: str, attributes: Json, events: list[Json]) -> Work:
    """What was done in a span. Each of its *events* has its name as `event.name`."""
    for event in events:
        if event.get("event.name") == "gen_ai.client.inference.operation.details":
            attributes = {**attributes, **event}
    operation = attributes.get("gen_ai.operation.name")
    if tool_name(attributes) or operation == "execute_tool":
        return Work(
            kind="tool",
            tool=tool_name(attributes) or name.removeprefix("execute_tool "),
            call_id=first(attributes, "gen_ai.tool.call.id", "ai.toolCall.id"),
            input=decoded(first(attributes, *_TOOL_INPUTS)),
            output=first(attributes, *_TOOL_OUTPUTS),
        )
    events = events or tables(decoded(attributes.get("events")))
    request, response = _request(attributes, events), _response(attributes, events)
    if operation in _NOT_A_MODELS or not request:
        return Work(kind="other", input=request, output=response)
    return Work(kind="model", input=request, output=response, beside=_beside(attributes))


def _request(attributes: Json, events: list[Json]) -> Any:
    given = first(
        attributes, "gen_ai.input.messages", "gcp.vertex.agent.llm_request", "ai.prompt.messages"
    )
    messages = decoded(given) or decoded(nested(attributes, "gen_ai.prompt"))
    if not messages:
        messages = []
        for event in events:
            area, _, rest = str(event.get("event.name")).partition(".")
            if area == "gen_ai" and rest.endswith(".message"):
                messages.append(_event_message(event, rest.removesuffix(".message")))
    if isinstance(messages, list) and messages:
        system = decoded(attributes.get("gen_ai.system_instructions"))
        return {"system": system, "messages": [_with_blocks(each) for each in messages]}
    return messages or None


def _response(attributes: Json, events: list[Json]) -> Any:
    if given := first(attributes, "gen_ai.output.messages", "gcp.vertex.agent.llm_response"):
        return decoded(given) or None
    if completion := decoded(nested(attributes, "gen_ai.completion")):
        if isinstance(completion, list):
            return [_with_blocks({**each, "role": "assistant"}) for each in completion]
        return completion
    for event in events:
        if event.get("event.name") == "gen_ai.choice":
            said = decoded(event.get("message"))
            message = said if isinstance(said, dict) else {**event, "content": event.get("message")}
            return _with_blocks(_event_message(message, "assistant"))
    calls = as_list(decoded(attributes.get("ai.response.toolCalls")))
    blocks = [*as_list(attributes.get("ai.response.text") or None), *calls]
    return {"role": "assistant", "content": blocks} if blocks else None


def _event_message(event: Json, role: str) -> Json:
    return {
        "role": event.get("role") or role,
        "content": event.get("content"),
        "tool_calls": decoded(event.get("tool_calls")),
        "tool_call_id": event.get("id"),
    }


def _with_blocks(message: Any) -> Any:
    """An attribute is flat, so content that is a list of blocks is there as JSON."""
    content = first(message, "content")
    blocks = decoded(content)
    if not isinstance(content, str) or not blocks or tables(blocks) != blocks:
        return message
    if any("toolResult" in block for block in blocks):
        return {"role": "user", "content": blocks}
    is_blocks = all(
        block.keys() & {"type", "text", "toolUse", "reasoningContent"} for block in blocks
    )
    return {**message, "content": blocks} if is_blocks and message["role"] != "tool" else message


def _beside(attributes: Json) -> list[Event]:
    listed = decoded(first(attributes, "gen_ai.tool.definitions", "ai.prompt.tools"))
    tools = offered_tools(listed or nested(attributes, "llm.request.functions"))
    # Here the input's count includes what was cached.
    usage = {
        key: attributes[f"gen_ai.usage.{key}"]
        for key in ("input_tokens", "prompt_tokens", "output_tokens", "completion_tokens")
        if f"gen_ai.usage.{key}" in attributes
    }
    model = first(attributes, "gen_ai.response.model", "gen_ai.request.model")
    return [Offered(tools), *counted(model, usage)]


# pydantic-ai's messages, from `all_messages` or `all_messages_json`.
#
# A message is a request or a response, and each of its parts has a `part_kind`. A structured answer
# travels as a call to a tool that does not exist, so here it becomes the agent's reply.

# What the framework tells itself or the model. None of it is the user's or the agent's.
_ASIDES = ("thinking", "retry-feedback", "builtin-tool-return", "instruction", "capability")
_FAILURES = ("failed", "denied", "interrupted", "retried", "skipped")


def read_message__pydantic_ai(message: Json) -> Message | None:
    """A request or a response."""
    if message.get("kind") not in ("request", "response") or "parts" not in message:
        return None
    if message["kind"] == "response":
        usage = counted(message.get("model_name"), message.get("usage"))
        return Message("assistant", message["parts"], [*usage])
    instructions = message.get("instructions")
    parts: list[Part] = [Instructed(instructions)] if isinstance(instructions, str) else []
    return Message(None, message["parts"], parts)


def read_block__pydantic_ai(part: Json, kind: str) -> list[Part] | None:
    """A part."""
    kind, content = str(part.get("part_kind")), part.get("content")
    name, call_id = part.get("tool_name"), part.get("tool_call_id")
    if kind == "text":
        return [part["content"]]
    if kind == "user-prompt":
        return [piece for item in as_list(content) for piece in _prompt(item)]
    if kind == "system-prompt":
        return [Instructed(str(content))]
    if kind == "tool-call":
        return [call_or_answer(Called(call_id, part["tool_name"], part.get("args") or {}))]
    if kind in ("tool-return", "retry-prompt"):
        if not name or is_output_tool(name):
            return []
        failed = kind == "retry-prompt" or part.get("outcome") in _FAILURES
        return [Answered(call_id, content, name, failed)]
    if kind == "builtin-tool-call":
        return [run_by_provider(name)]
    if kind == "file":
        return [Attached("a file")]
    if kind.startswith(_ASIDES) or kind.endswith("-delta"):
        return []
    return None


def is_output_tool(name: Any) -> bool:
    """Whether that is the name under which the model gives a structured answer."""
    return name == "final_result" or str(name).startswith("final_result_")


def call_or_answer(call: Called) -> Called | Said:
    """The call, unless it is the agent's structured answer."""
    return Said(call.arguments) if is_output_tool(call.name) else call


def _prompt(item: Any) -> list[Part]:
    if isinstance(item, str):
        return [item]
    if item.get("kind") == "cache-point":
        return []
    return [item["content"]] if isinstance(item.get("content"), str) else [Attached("a file")]


# SWE-agent's history: Chat messages with fields of its own.


def read_message__swe_agent(message: Json) -> Message | None:
    """A message that would be misread as a Chat message."""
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
        return read_message__openai_chat({**message, "tool_call_id": ids[0]})
    return None


# The Vercel AI SDK's messages: those for a model, and those that a chat page keeps.
#
# A page's message holds each call together with its result, among its parts or, in older releases,
# under `toolInvocations`.


def read_message__vercel(message: Json) -> Message | None:
    """A message whose calls or results another reader would not find."""
    content = message.get("content")
    if message.get("toolInvocations") and not message.get("parts"):
        return Message(message["role"], [*message["toolInvocations"], *as_list(content)])
    if message.get("role") == "tool" and any("toolCallId" in each for each in tables(content)):
        return Message("tool", as_list(content))
    return None


def read_block__vercel(part: Json, kind: str) -> list[Part] | None:
    """A call, a result, or both."""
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
        parts.append(Called(call_id, name, first(part, "input", "args") or {}))
    if part.get("errorText"):
        parts.append(Answered(call_id, part["errorText"], failed=True))
    elif "output" in part or "result" in part:
        result, failed = _result__vercel(first(part, "output", "result"))
        parts.append(Answered(call_id, result, failed=failed or part.get("isError") is True))
    return parts


def _result__vercel(output: Any) -> tuple[Any, bool]:
    """A model is given `{"type": "json", "value": ...}`, whose type also tells of a failure."""
    if isinstance(output, dict) and output.keys() == {"type", "value"}:
        return output["value"], str(output["type"]).startswith("error")
    return output, False


# Read a list of messages, in any of the formats or a mixture, into events.

_MESSAGE_READERS = (
    read_message__pydantic_ai,
    read_message__vercel,
    read_message,
    read_message__langchain,
    read_message__swe_agent,
)
_BLOCK_READERS = (
    read_block__pydantic_ai,
    read_block__vercel,
    read_block,
    read_block__langchain,
    read_block__otel_genai,
    read_block__openai_responses,
    read_block__bedrock,
    read_block__gemini,
)
_ROLES = {
    "user": "user",
    "human": "user",
    "assistant": "assistant",
    "ai": "assistant",
    "model": "assistant",
    "tool": "tool",
    "function": "tool",
    "system": "system",
    "developer": "system",
}
_TEXTS = ("", "text", "input_text", "output_text", "refusal")
_REASONING = ("reasoning", "thinking", "redacted_thinking", "thought")
_FILES = {
    "image": "an image",
    "screenshot": "an image",
    "audio": "audio",
    "video": "a video",
    "document": "a document",
    "file": "a file",
    "upload": "a file",
    "blob": "a file",
    "uri": "a file",
}


def is_message(item: Any) -> bool:
    """Whether that is a message or a piece of one, as against a whole conversation."""
    if not isinstance(item, dict) or "messages" in item:
        return False
    return any(key in item for key in ("role", "type", "parts", "toolCallId"))


def read_messages(messages: list[Any], role: str = "user") -> list[Event]:
    """*role* is that of the messages that have none. An event among them stands for itself."""
    events: list[Event] = []
    for number, message in enumerate(messages, 1):
        which = f"Message {number} of the transcript"
        try:
            events += [message] if isinstance(message, Event) else _events(_message(message), role)
        except KeyError as error:
            raise UsageError(f"{which} lacks {error}.") from error
        except UsageError as error:
            raise UsageError(f"{which} {error}") from None
        except (AttributeError, TypeError, IndexError) as error:
            raise UsageError(f"{which} is not a message in a format that we read.") from error
    return events


def _message(message: Any) -> Message:
    if isinstance(message, list) and len(message) == 2:  # LangChain takes (role, text).
        message = {"role": message[0], "content": message[1]}
    for read in _MESSAGE_READERS:
        if found := read(message):
            return found
    if message.get("role") is None and is_message(message):
        return Message(None, [message])
    found = read_message__openai_chat(message)
    if found.role != "tool" and not any(isinstance(part, Called) for part in found.parts):
        _require_no_calls(message)
    return found


def _events(message: Message, default_role: str) -> list[Event]:
    role = _ROLES.get((message.role or default_role).lower())
    if role is None:
        given = str(message.role)[:40]
        raise UsageError(f"has the unknown role {given!r}. {suggestion(given, _ROLES)}")
    parts = _parts(message)
    if role == "assistant":
        return _spoken(parts)
    text = "\n".join(part for part in parts if isinstance(part, str))
    files = tuple(part.what for part in parts if isinstance(part, Attached))
    events = [part for part in parts if isinstance(part, Event)]
    if role == "system":
        return [Instructed(text), *events]
    if role == "tool" or any(isinstance(event, Answered) for event in events):
        events += [LeftOut(f"{file} that a tool returned") for file in files]
        if text.strip():
            events.append(LeftOut("text in the same message as a tool's result"))
        return events
    if text or files or message.role:
        instructions = [event for event in events if isinstance(event, Instructed)]
        rest = [event for event in events if not isinstance(event, Instructed)]
        return [*instructions, Heard(text, files), *rest]
    return events


def _spoken(parts: list[Part]) -> list[Event]:
    """The events of the assistant's message. Text that follows a result is a new reply."""
    events: list[Event] = []
    texts: list[str] = []
    place = 0
    for part in parts:
        if isinstance(part, str):
            texts.append(part)
        elif isinstance(part, Attached):
            events.append(LeftOut(f"{part.what} that the agent sent"))
        else:
            events.append(part)
        if isinstance(part, Answered):
            if text := "\n".join(texts):
                events.insert(place, Said(text))
            texts, place = [], len(events)
    if text := "\n".join(texts):
        events.insert(place, Said(text))
    return events


def _parts(message: Message) -> list[Part]:
    """A call that stands both in a message's content and beside it is taken once."""
    beside = [part.id for part in message.parts if isinstance(part, Called)]
    parts: list[Part] = []
    for block in message.blocks:
        for part in _block(block):
            if not isinstance(part, Part):
                raise TypeError(part)
            if not (isinstance(part, Called) and beside and (part.id in beside or not part.id)):
                parts.append(part)
    return [*parts, *message.parts]


def _block(block: Any) -> list[Part]:
    if isinstance(block, str):
        return [block]
    kind = block.get("type") or ""
    for read in _BLOCK_READERS:
        if (parts := read(block, kind)) is not None:
            return parts
    text = first(block, "text", "refusal", "content")
    if kind in _TEXTS and isinstance(text, str):
        return [text]
    kind = kind or block.get("part_kind") or ""
    if kind in _REASONING or all(value is None for value in block.values()):
        return []
    for word, what in _FILES.items():
        if word in kind.split("_"):
            return [Attached(what)]
    if names_a_call(kind):
        raise UsageError(f"holds a call of the unknown type {kind[:40]!r}, which would be lost.")
    _require_no_calls(block)
    return [LeftOut(f"a block of the type {(kind or next(iter(block)))[:40]!r}")]


def _require_no_calls(data: Json) -> None:
    for key, value in data.items():
        if value and isinstance(value, list | dict) and names_a_call(key):
            raise UsageError(f"holds calls in an unknown form, {key[:40]!r}, which would be lost.")


# Read what stands around a list of messages: a request to a model, and its response.
#
# A request gives the instructions and the tools beside the messages. A log often keeps the response
# next to it, in the provider's own envelope. Both may be wrapped again by whatever wrote the log.

_SENT = (
    "messages",
    "contents",
    "history",
    "input",
    "inputs",
    "request",
    "request_body",
    "input_body_json",
    "body",
    "values",
    "channel_values",
    "new_message",
    "prompt",
)
_RECEIVED = ("response", "response_body", "output", "outputs", "completion")
_INSIDE_RESPONSE = ("message", "messages", "steps", *_RECEIVED, "output_body_json", "body")
_HELD = ("previous_response_id", "previous_message_id", "previous_interaction_id", "conversation")
_INSTRUCTIONS = ("system", "instructions", "system_instruction", "system_prompt")


def sent_part(record: Any) -> Any:
    """What a record says was sent to the model or the agent. None if it has no such field."""
    if not isinstance(record, dict) or "role" in record:
        return None
    # In the Responses API, a `conversation` is only an id.
    if isinstance(record.get("conversation"), list) and "messages" not in record:
        return record["conversation"]
    return first(record, *_SENT)


def held_by_provider(record: Any) -> str | None:
    """The id of the response or the conversation that a request continues without repeating it."""
    for request in (record, sent_part(record)):
        held = first(request, *_HELD)
        if isinstance(held := first(held, "id") or held, str):
            return held
    return None


def received_part(record: Any) -> Any:
    """What a record says came back, if it keeps that apart."""
    if first(record, "choices", "candidates"):
        return {key: value for key, value in record.items() if key not in _SENT}
    return first(record, *_RECEIVED)


def read_record(record: Any) -> list[Event] | None:
    """A list of messages, or a request with or without its response. None if it is neither."""
    sent = read_request(record)
    received = received_part(record)
    if sent is None or received is None:
        return sent
    spoken = [event for event in sent if isinstance(event, Heard | Said | Called)]
    if "messages" in record and spoken and isinstance(spoken[-1], Said):
        return sent  # The response has been added to the messages.
    answer = read_response(received)
    if answer is None:
        return [*sent, LeftOut("a response in a form that we do not read")]
    if any(isinstance(event, Heard) for event in answer):  # It is the whole conversation again.
        sent = [event for event in sent if isinstance(event, Instructed | Offered)]
    # The Responses API gives the request's settings back.
    settings = [event for event in answer if isinstance(event, Instructed | Offered)]
    known = [event for event in sent if isinstance(event, Called) and event.id]
    if any(event in known for event in answer):
        return [*settings, *sent]
    return [*settings, *sent, *(event for event in answer if event not in settings)]


def read_request(request: Any) -> list[Event] | None:
    """A text, a message, a list of them, or an object that holds them. None if it is not."""
    if isinstance(request, str):
        return [Heard(request)]
    if isinstance(request, list):
        if len(request) == 1 and tables(request[0]):  # LangChain's batch of one.
            request = request[0]
        if request and all(isinstance(each, str) for each in request):
            return None
        return read_messages(request)
    sent = sent_part(request)
    if sent is None:
        return read_messages([request]) if first(request, "role", "parts") else None
    if isinstance(sent, str) and "messages" in request and isinstance(decoded(sent), str):
        return None
    events = read_request(_unpacked(sent))
    if events is None:
        return None
    if held_by_provider(request):
        events.append(LeftOut("any earlier turns, which the provider holds"))
    return [*_settings(request), *events]


def read_response(response: Any) -> list[Event] | None:
    """A text, a message, a list of them, or an envelope. None if it is not, and holds no call."""
    response = _unpacked(response)
    if isinstance(response, str):
        if response.lstrip().startswith(("data:", "event:")):
            raise UsageError("Its response is a stream's raw events. Log the whole response.")
        return [Said(response)] if response else []
    if isinstance(response, list) and all(map(is_message, response)):
        return read_messages(response, "assistant")
    if isinstance(response, dict) and (events := _enveloped(response)) is not None:
        return events
    for path, value in nodes(response):
        if value and isinstance(value, list | dict) and names_a_call(path.rpartition(".")[2]):
            raise UsageError("Its response holds calls in an unknown form, which would be lost.")
    return None


def _enveloped(response: dict[str, Any]) -> list[Event] | None:
    if first(response, "role", "parts", "lc") or response.get("type") == "ai":
        return read_messages([response], "assistant")
    if first(response, "tool_calls"):
        return read_messages([{**response, "role": "assistant"}])
    choices = first(response, "choices", "candidates", "generations")
    inside = first(response, *_INSIDE_RESPONSE, "content")
    if choices:
        inside = as_list(as_list(choices)[0])[0]
    if inside is None:
        return [] if response.get("error") else None
    events = read_response(inside)
    if events is None:
        return None
    model = first(response, "model", "model_version")
    usage = counted(model, first(response, "usage", "usage_metadata"))
    return [*_settings(response), *events, *usage]


def _settings(request: dict[str, Any]) -> list[Event]:
    """The instructions and the tools. Gemini's SDK has them in `config`."""
    events: list[Event] = []
    for settings in (request, request.get("config")):
        if given := first(settings, *_INSTRUCTIONS):
            events.append(Instructed(instructions_in(given)))
        for tools in (first(settings, "tools"), first(settings, "functions")):
            events.append(Offered(offered_tools(decoded(tools))))
        events.append(Offered(offered_tools(first(first(settings, "tool_config"), "tools"))))
    return [event for event in events if event != Offered([])]


def instructions_in(given: Any) -> str:
    """A system prompt that is a text, a list of blocks or a message."""
    texts = []
    for block in as_list(first(given, "parts") or given):
        text = block if isinstance(block, str) else first(block, "text", "content")
        if isinstance(text, str):
            texts.append(text)
    return "\n".join(texts)


def _unpacked(value: Any) -> Any:
    """The messages that a text holds as JSON. Other JSON is just what somebody said."""
    data = decoded(value)
    if data is value or isinstance(data, str):
        return value
    has_envelope = first(data, "messages", "contents", "choices", "candidates", "role", "object")
    has_messages = any(first(each, "role") for each in tables(data))
    return data if has_envelope or has_messages else value


# The tools that a logged request offered to its model.
#
# Each API wraps the same three things differently: a name, a description and a schema. An entry
# that has only a type is one that the provider defines, and that it mostly executes too.

# The provider defines these, but the agent executes them.
_CLIENT_TYPES = (
    "function",
    "custom",
    "apply_patch",
    "bash",
    "browser",
    "computer",
    "local_shell",
    "memory",
    "shell",
    "text_editor",
)
_WRAPPERS = ("function", "custom", "toolSpec")
_GROUPS = ("tools", "functionDeclarations", "function_declarations")


def offered_tools(entries: Any) -> list[OfferedTool]:
    """Read a request's list of tools. An entry that describes no tool is passed over."""
    tools = []
    for entry in map(decoded, entries if isinstance(entries, list) else []):
        if isinstance(entry, str):
            tools.append(OfferedTool(entry))
        elif isinstance(entry, dict):
            tools += _tools_in(entry)
    return tools


def _tools_in(entry: Json) -> list[OfferedTool]:
    for key in _GROUPS:
        if entry.get(key):
            return offered_tools(entry[key])
    for key in _WRAPPERS:
        if isinstance(entry.get(key), dict):
            return _tools_in(entry[key])
    kind = str(entry.get("type") or "function")
    name = entry.get("name") or entry.get("server_label") or entry.get("mcp_server_name")
    if not name and kind in ("function", "object"):  # The second is a bare schema.
        return []
    schema = decoded(first(entry, "parameters", "input_schema", "parameters_json_schema"))
    if isinstance(schema, dict) and list(schema) == ["json"]:  # Bedrock's own wrapper.
        schema = schema["json"]
    tool = OfferedTool(
        name=str(name or kind.removesuffix("_use_preview")),
        description=str(entry.get("description") or ""),
        schema=schema,
        hosted=not schema and not kind.startswith(_CLIENT_TYPES),
    )
    return [tool]


# OpenAI's Chat Completions, whose messages most other logs imitate.
#
# A message has a role and content, and the assistant's has its calls beside that. The imitations
# differ in how they spell a call, so this reader takes any message that no other format claims.


def read_message__openai_chat(message: Json) -> Message:
    """A message with a role."""
    role, content = message["role"], message.get("content")
    if not isinstance(role, str):
        raise TypeError(role)
    if role.lower() in ("tool", "function"):
        return Message("tool", [], [tool_result(message)])
    if not isinstance(content, str | list | None):
        raise UsageError("has content that is neither text nor a list of blocks.")
    parts: list[Part] = [*calls_in(message), *counted(message.get("model"), message.get("usage"))]
    return Message(role, as_list(content or message.get("refusal")), parts)


def tool_result(message: Json) -> Answered:
    """The result that a tool's message holds."""
    call_id = first(message, "tool_call_id", "call_id")
    failed = message.get("is_error") is True or message.get("status") == "error"
    name = first(message, "name", "tool_name")
    return Answered(call_id, result_of(message["content"]), name, failed)


def calls_in(message: Json) -> list[Called]:
    """The calls beside a message's content."""
    calls = [_call(each) for each in as_list(first(message, "tool_calls"))]
    if legacy := first(message, "function_call"):
        calls.append(_call(legacy))
    # LangChain and LlamaIndex keep the provider's own fields here.
    if not calls and isinstance(message.get("additional_kwargs"), dict):
        return calls_in(message["additional_kwargs"])
    return calls


def _call(call: Any) -> Called:
    if custom := call.get("custom"):
        return Called(call.get("id"), custom["name"], {"input": custom["input"]})
    function = call.get("function") or call
    arguments = first(function, "arguments", "args", "input")
    return Called(call.get("id"), function["name"], {} if arguments is None else arguments)
