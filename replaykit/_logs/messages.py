"""Read a list of messages, with the request and the response around it, into events.

A message is read in two steps. Its format says whose it is and where its content is. Then each
block of that content is offered to every format, and the message's role says whose its text is.

A block that no format knows is left out, and the user is told. If it looks like a call to a tool,
the log is refused instead: a scenario that lacks a call would forbid it, or never check it.
"""

import re
from typing import Any

from replaykit._errors import UsageError, suggestion
from replaykit._llm.content import (
    Attachment,
    Call,
    Event,
    Instructions,
    LeftOut,
    Part,
    Reply,
    Result,
    ToolList,
    UserMessage,
    as_list,
    decoded,
    first,
    tables,
)
from replaykit._logs.formats import (
    Message,
    read_block,
    read_chat_message,
    read_special_message,
    read_tools,
    read_usage,
)
from replaykit._run.traffic import Json
from replaykit._run.tree import nodes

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
_CALL_WORDS = re.compile(r"(tool|function).?(call|use|invo|request)|_call$", re.IGNORECASE)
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
    """Check whether an item is a message or a piece of one, and not a whole conversation."""
    if not isinstance(item, dict) or "messages" in item:
        return False
    return any(key in item for key in ("role", "type", "parts", "toolCallId"))


def read_messages(messages: list[Any], role: str = "user") -> list[Event]:
    """Return the events in a list of messages. Raises UsageError if one cannot be read.

    *role* is that of the messages that have none. An event in the list stands for itself.
    """
    events: list[Event] = []
    for number, message in enumerate(messages, 1):
        which = f"Message {number} of the transcript"
        try:
            events += (
                [message] if isinstance(message, Event) else _events(_read_message(message), role)
            )
        except KeyError as error:
            raise UsageError(f"{which} lacks {error}.") from error
        except UsageError as error:
            raise UsageError(f"{which} {error}") from None
        except (AttributeError, TypeError, IndexError) as error:
            raise UsageError(
                f"{which} is not a message in a format that replaykit reads."
            ) from error
    return events


def _read_message(message: Any) -> Message:
    """Return a message in any format with its role and its unread content."""
    if isinstance(message, list) and len(message) == 2:  # LangChain takes (role, text).
        message = {"role": message[0], "content": message[1]}
    if found := read_special_message(message):
        return found
    if message.get("role") is None and is_message(message):
        return Message(None, [message])
    found = read_chat_message(message)
    if found.role != "tool" and not any(isinstance(part, Call) for part in found.parts):
        _require_no_calls(message)
    return found


def _events(message: Message, default_role: str) -> list[Event]:
    """Return a message's events. Its role says whether its text is a prompt or a reply."""
    role = _ROLES.get((message.role or default_role).lower())
    if role is None:
        given = str(message.role)[:40]
        raise UsageError(f"has the unknown role {given!r}. {suggestion(given, _ROLES)}")
    parts = _read_parts(message)
    if role == "assistant":
        return _assistant_events(parts)
    text = "\n".join(part for part in parts if isinstance(part, str))
    files = tuple(part.what for part in parts if isinstance(part, Attachment))
    events = [part for part in parts if isinstance(part, Event)]
    if role == "system":
        return [Instructions(text), *events]
    if role == "tool" or any(isinstance(event, Result) for event in events):
        events += [LeftOut(f"{file} that a tool returned") for file in files]
        if text.strip():
            events.append(LeftOut("text in the same message as a tool's result"))
        return events
    if text or files or message.role:
        instructions = [event for event in events if isinstance(event, Instructions)]
        rest = [event for event in events if not isinstance(event, Instructions)]
        return [*instructions, UserMessage(text, files), *rest]
    return events


def _assistant_events(parts: list[Part]) -> list[Event]:
    """Return the events of the assistant's message. Text that follows a result is a new reply."""
    events: list[Event] = []
    texts: list[str] = []
    place = 0
    for part in parts:
        if isinstance(part, str):
            texts.append(part)
        elif isinstance(part, Attachment):
            events.append(LeftOut(f"{part.what} that the agent sent"))
        else:
            events.append(part)
        if isinstance(part, Result):
            if text := "\n".join(texts):
                events.insert(place, Reply(text))
            texts, place = [], len(events)
    if text := "\n".join(texts):
        events.insert(place, Reply(text))
    return events


def _read_parts(message: Message) -> list[Part]:
    """Return all that a message says. A call both in its content and beside it is taken once."""
    beside = [part.id for part in message.parts if isinstance(part, Call)]
    parts: list[Part] = []
    for block in message.blocks:
        for part in _block_parts(block):
            if not isinstance(part, Part):
                raise TypeError(part)
            if isinstance(part, Call) and part.given is None:
                raise UsageError(f"lacks the arguments of its call to {part.name[:60]}.")
            if not (isinstance(part, Call) and beside and (part.id in beside or not part.id)):
                parts.append(part)
    return [*parts, *message.parts]


def _block_parts(block: Any) -> list[Part]:
    """Return what a block says, going by its type alone if no format knows it."""
    if isinstance(block, str):
        return [block]
    if (parts := read_block(block)) is not None:
        return parts
    kind = block.get("type") or ""
    text = first(block, "text", "refusal", "content")
    if kind in _TEXTS and isinstance(text, str):
        return [text]
    kind = kind or block.get("part_kind") or ""
    if kind in _REASONING or all(value is None for value in block.values()):
        return []
    for word, what in _FILES.items():
        if word in kind.split("_"):
            return [Attachment(what)]
    if _sounds_like_a_call(kind):
        raise UsageError(f"holds a call of the unknown type {kind[:40]!r}, which would be lost.")
    _require_no_calls(block)
    return [LeftOut(f"a block of the type {(kind or next(iter(block)))[:40]!r}")]


def _sounds_like_a_call(name: object) -> bool:
    """Check whether a field or a type that we do not know may hold a call to a tool."""
    return isinstance(name, str) and bool(_CALL_WORDS.search(name))


def _require_no_calls(data: Json) -> None:
    """Raise UsageError if an unread field seems to hold calls to tools."""
    for key, value in data.items():
        if value and isinstance(value, list | dict) and _sounds_like_a_call(key):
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
    """Return what a record says was sent to the model or the agent, or None."""
    if not isinstance(record, dict) or "role" in record:
        return None
    # In the Responses API, a `conversation` is only an id.
    if isinstance(record.get("conversation"), list) and "messages" not in record:
        return record["conversation"]
    return first(record, *_SENT)


def continued_id(record: Any) -> str | None:
    """Return the id of the response or conversation that a request continues at the provider."""
    for request in (record, sent_part(record)):
        held = first(request, *_HELD)
        if isinstance(held := first(held, "id") or held, str):
            return held
    return None


def received_part(record: Any) -> Any:
    """Return what a record says came back, if it keeps that apart."""
    if first(record, "choices", "candidates"):
        return {key: value for key, value in record.items() if key not in _SENT}
    return first(record, *_RECEIVED)


def read_record(record: Any) -> list[Event] | None:
    """Read a list of messages, or a request with or without its response. None if neither."""
    sent = read_request(record)
    received = received_part(record)
    if sent is None or received is None:
        return sent
    spoken = [event for event in sent if isinstance(event, UserMessage | Reply | Call)]
    if "messages" in record and spoken and isinstance(spoken[-1], Reply):
        return sent  # The response has been added to the messages.
    answer = read_response(received)
    if answer is None:
        return [*sent, LeftOut("a response in a form that replaykit does not read")]
    if any(
        isinstance(event, UserMessage) for event in answer
    ):  # It is the whole conversation again.
        sent = [event for event in sent if isinstance(event, Instructions | ToolList)]
    # The Responses API gives the request's settings back.
    settings = [event for event in answer if isinstance(event, Instructions | ToolList)]
    known = [event for event in sent if isinstance(event, Call) and event.id]
    if any(event in known for event in answer):
        return [*settings, *sent]
    return [*settings, *sent, *(event for event in answer if event not in settings)]


def read_request(request: Any) -> list[Event] | None:
    """Read a text, a message, a list of them, or an object that holds them. None if it is not."""
    if isinstance(request, str):
        return [UserMessage(request)]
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
    if continued_id(request):
        events.append(LeftOut("any earlier turns, which the provider holds"))
    return [*_read_settings(request), *events]


def read_response(response: Any) -> list[Event] | None:
    """Read a text, a message, a list of them, or an envelope. None if it is none of those.

    Raises UsageError if it cannot be read and seems to hold a call.
    """
    response = _unpacked(response)
    if isinstance(response, str):
        if response.lstrip().startswith(("data:", "event:")):
            raise UsageError("Its response is a stream's raw events. Log the whole response.")
        return [Reply(response)] if response else []
    if isinstance(response, list) and all(map(is_message, response)):
        return read_messages(response, "assistant")
    if isinstance(response, dict) and (events := _read_envelope(response)) is not None:
        return events
    for path, value in nodes(response):
        if (
            value
            and isinstance(value, list | dict)
            and _sounds_like_a_call(path.rpartition(".")[2])
        ):
            raise UsageError("Its response holds calls in an unknown form, which would be lost.")
    return None


def _read_envelope(response: dict[str, Any]) -> list[Event] | None:
    """Read a response that is an object: a message, or anything that has one inside."""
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
    usage = read_usage(model, first(response, "usage", "usage_metadata"))
    return [*_read_settings(response), *events, *usage]


def _read_settings(request: dict[str, Any]) -> list[Event]:
    """Return a request's instructions and tools. Gemini's SDK has them in `config`."""
    events: list[Event] = []
    for settings in (request, request.get("config")):
        if given := first(settings, *_INSTRUCTIONS):
            events.append(Instructions(_instructions_in(given)))
        for tools in (first(settings, "tools"), first(settings, "functions")):
            events.append(ToolList(read_tools(decoded(tools))))
        events.append(ToolList(read_tools(first(first(settings, "tool_config"), "tools"))))
    return [event for event in events if event != ToolList([])]


def _instructions_in(given: Any) -> str:
    """Return the text of a system prompt that is a text, a list of blocks or a message."""
    texts = []
    for block in as_list(first(given, "parts") or given):
        text = block if isinstance(block, str) else first(block, "text", "content")
        if isinstance(text, str):
            texts.append(text)
    return "\n".join(texts)


def _unpacked(value: Any) -> Any:
    """Return the messages that a text holds as JSON. Other JSON is just what somebody said."""
    data = decoded(value)
    if data is value or isinstance(data, str):
        return value
    has_envelope = first(data, "messages", "contents", "choices", "candidates", "role", "object")
    has_messages = any(first(each, "role") for each in tables(data))
    return data if has_envelope or has_messages else value
