"""Find what an agent said in what it returned or streamed.

Criteria are checked against the reply, so it must hold what the user would read and nothing else.
A tool's result mentions every fact, and would let any answer pass. The adapters are asked first.
What none of them knows is read by its shape.
"""

from typing import Any

from replaykit._instrument.frameworks import READING, adapters
from replaykit._instrument.streams import events_in, joined_text, reply_in_events
from replaykit._runs.replies import (
    ASSISTANT,
    content_text,
    is_transcript,
    last_assistant_text,
    members,
    role_of,
)
from replaykit._runs.values.kinds import kind_of
from replaykit._runs.values.paths import MISSING, lookup

# Where result objects that are not data keep their answer.
_ANSWER_ATTRIBUTES = ("final_output", "output", "reply", "answer", "text", "content", "messages")


class Chunks(list[Any]):
    """A stream that has been read to its end."""


def reply_in(result: Any, reading: int = READING) -> Any:
    """The text or structured value, or a transcript's last assistant text."""
    if isinstance(result, str):
        return result
    if isinstance(result, Chunks):
        return reply_in_stream(list(result), reading)
    for adapter in adapters(reading):
        if (reply := adapter.reply(result)) is not MISSING:
            return reply
    if is_transcript(result):
        return last_assistant_text(result)
    choice = lookup(result, "choices.0.message")
    message = choice if role_of(choice) else result
    if role_of(message) in ASSISTANT:
        return content_text(lookup(message, "content"))
    if kind_of(type(result)) == "opaque":
        return _reply_in_attributes(result, reading)
    return _without_transcript(result)


def reply_in_stream(chunks: list[Any], reading: int = READING) -> Any:
    """The chunks' joined text, or else the chunks themselves."""
    if not chunks:
        return None
    for adapter in adapters(reading):
        if (reply := adapter.reply_in_stream(chunks)) is not MISSING:
            return reply
    if reading >= 2 and (events := events_in(chunks)) is not None:
        return reply_in_events(events)
    if (text := joined_text(chunks)) is not None:
        return text
    last = reply_in(chunks[-1], reading)
    return last if isinstance(last, str) else chunks


def _reply_in_attributes(result: Any, reading: int) -> Any:
    for name in _ANSWER_ATTRIBUTES:
        answer = getattr(result, name, None)
        if answer is not None and not callable(answer):
            return reply_in(answer, reading)
    return result


def _without_transcript(result: Any) -> Any:
    """Of a result that holds the conversation beside other things, the part that answers."""
    others = members(result)
    name = next((name for name, part in others.items() if is_transcript(part)), None)
    if name is None:
        return result
    said = last_assistant_text(others.pop(name))
    texts = [part for part in others.values() if isinstance(part, str)]
    if said in texts or (said and not texts):
        return said
    if len(others) == 1:
        return next(iter(others.values()))
    return others or None
