"""Read a list of messages, in any of the formats or a mixture, into events.

A message is read in two steps. Its format says whose it is and where its content is. Then each
block of that content is offered to every format, and the message's role says whose its text is.

A block that nobody knows is left out, and the user is told. If it looks like a call to a tool, the
log is refused instead: a scenario that lacks a call would forbid it, or never check it.
"""

from typing import Any

from replaykit._errors import UsageError, suggestion
from replaykit._runs.logs.events import (
    Answered,
    Attached,
    Called,
    Event,
    Heard,
    Instructed,
    LeftOut,
    Message,
    Part,
    Said,
)
from replaykit._runs.logs.fields import first, names_a_call
from replaykit._runs.logs.formats import (
    anthropic,
    bedrock,
    gemini,
    langchain,
    openai_chat,
    openai_responses,
    otel_genai,
    pydantic_ai,
    swe_agent,
    vercel,
)
from replaykit._runs.traffic import Json

_MESSAGE_READERS = (
    pydantic_ai.read_message,
    vercel.read_message,
    gemini.read_message,
    langchain.read_message,
    swe_agent.read_message,
)
_BLOCK_READERS = (
    pydantic_ai.read_block,
    vercel.read_block,
    anthropic.read_block,
    langchain.read_block,
    otel_genai.read_block,
    openai_responses.read_block,
    bedrock.read_block,
    gemini.read_block,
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
    found = openai_chat.read_message(message)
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
