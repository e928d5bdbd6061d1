"""Find what an agent said in what it returned or streamed.

Criteria are checked against the reply, so it must hold what the user would read and nothing else. A
tool's result mentions every fact, and would let any answer pass. Ids and token counts differ in
every run, and would let none pass. The adapters are asked first, and what none of them knows is
read by its shape.

An agent may stream pieces of text, its SDK's events, or events of its own on their way to a
browser: server-sent events, or a JSON object on each line. Those have no standard, so we go by the
words that name each event. What a tool said or the model thought is never part of the reply.
"""

import itertools
import json
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from attrs import frozen

from replaykit._intercept.frameworks import adapters
from replaykit._run.classes import kind_of
from replaykit._run.messages import (
    ASSISTANT,
    content_text,
    is_transcript,
    last_assistant_text,
    members,
    role_of,
)
from replaykit._run.streams import SERVER_SENT_FIELD, ServerSentEvents
from replaykit._run.tree import MISSING, lookup

# Where result objects that are not data keep their answer.
_ANSWER_ATTRIBUTES = ("final_output", "output", "reply", "answer", "text", "content", "messages")
# The fields by which a model's response is known, as data or as an SDK's object, and its words.
_RESPONSES = (
    ("choices", "choices.0.message"),  # Chat Completions
    ("choices usage", "choices.0.text"),  # Completions
    ("id usage", "output"),  # Responses
    ("candidates", "candidates.0.content.parts"),  # Gemini
    ("id usage", "steps"),  # Gemini's Interactions
    ("id usage", "outputs"),
    ("stopReason", "output.message"),  # Bedrock
    ("model done", "message"),  # Ollama
    ("model done", "response"),
)
_DEEPEST_RESPONSE = 3
_SPOKEN_TYPES = ("message", "model_output", "text", "output_text")


class Chunks(list[Any]):
    """A stream that has been read to its end."""


def reply_in(result: Any) -> Any:
    """Return the text or structured value in an agent's result."""
    if isinstance(result, str):
        return _text_of_response(_parse_data(result)) or result
    if isinstance(result, Chunks):
        return reply_in_stream(list(result))
    if (reply := _reply_in_known(result)) is not MISSING:
        return reply
    if is_transcript(result):
        return last_assistant_text(result)
    if role_of(result) in ASSISTANT:
        return content_text(lookup(result, "content"))
    if kind_of(type(result)) == "opaque":
        return _reply_in_attributes(result)
    return _with_responses_read(_without_transcript(result), _DEEPEST_RESPONSE)


def reply_in_stream(chunks: list[Any]) -> Any:
    """Return the chunks' joined text, or else the chunks themselves."""
    if not chunks:
        return None
    for adapter in adapters():
        if (reply := adapter.reply_in_stream(chunks)) is not MISSING:
            return reply
    if (events := _events_in(chunks)) is not None:
        return _reply_in_events(events)
    if (text := joined_text(chunks)) is not None:
        return text
    last = reply_in(chunks[-1])
    return last if isinstance(last, str) else chunks


def _reply_in_known(result: Any) -> Any:
    """Return the reply in a framework's result or a model's response, or else MISSING."""
    for adapter in adapters():
        if (reply := adapter.reply(result)) is not MISSING:
            return reply
    text = _text_of_response(result)
    return MISSING if text is None else text


def _with_responses_read(data: Any, depth: int) -> Any:
    """Return the agent's own data, with its words in place of each response that it holds."""

    def read(part: Any) -> Any:
        if isinstance(part, str | int | float | None):
            return part
        if (reply := _reply_in_known(part)) is not MISSING:
            return reply or part
        if is_transcript([part]) and hasattr(part, "id"):  # An SDK's message.
            return content_text(part.content) or part
        return _with_responses_read(part, depth - 1) if depth else part

    parts = dict(enumerate(data)) if type(data) in (list, tuple) else members(data)
    changed = {name: new for name, part in parts.items() if (new := read(part)) is not part}
    if not changed:
        return data
    return list((parts | changed).values()) if type(data) in (list, tuple) else parts | changed


def _text_of_response(result: Any) -> str | None:
    """Return the words of a model's response, without its ids and counts. None for other things."""
    for fields, path in _RESPONSES:
        is_response = all(lookup(result, name) is not MISSING for name in fields.split())
        if is_response and (said := lookup(result, path)) is not MISSING and said is not None:
            return _words_in(said)
    return None


def _words_in(part: Any) -> str:
    """Return the text in some messages or blocks, without the model's thoughts and tool calls."""
    if isinstance(part, str):
        return part
    if isinstance(part, list):
        return "".join(map(_words_in, part))
    kind = lookup(part, "type")
    if (isinstance(kind, str) and kind not in _SPOKEN_TYPES) or lookup(part, "thought") is True:
        return ""
    held = (lookup(part, "text"), lookup(part, "content"))
    return _words_in(next((each for each in held if isinstance(each, str | list)), ""))


def _reply_in_attributes(result: Any) -> Any:
    """Return the reply in an object that is not data, by the usual names for it."""
    for name in _ANSWER_ATTRIBUTES:
        answer = getattr(result, name, None)
        if answer is not None and not callable(answer):
            return reply_in(answer)
    return result


def _without_transcript(result: Any) -> Any:
    """Return the part that answers, from a result that holds the conversation too."""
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


# Streams.

_CHUNK_TEXT = (
    "text",
    "content",
    "delta",
    "delta.text",
    "choices.0.delta.content",
    "contentBlockDelta.delta.text",
)
_EVENT_TEXT = (
    *_CHUNK_TEXT,
    *("token", "chunk", "textDelta", "message", "answer", "reply", "response", "output", "data"),
)
_EVENT_NAMES = ("event", "type", "role", "kind", "object")
_ASIDES = {
    *("tool", "tools", "function", "action", "observation", "source", "sources"),
    *("thinking", "thought", "reasoning", "status", "progress", "log", "debug", "metadata"),
    *("user", "human", "system", "ping", "heartbeat", "usage"),
}
_PIECES = {"token", "delta", "chunk", "partial"}
_ENDINGS = {"done", "end", "final", "complete", "completed", "result"}
_END_MARKS = ("[DONE]", "[END]")
_LINE_END = re.compile(r"\r\n?|\n")


def joined_text(chunks: list[Any]) -> str | None:
    """Return the text of pieces or of an SDK's events, if they have any."""
    if any(lookup(chunk, "type") == "content_block_delta" for chunk in chunks):
        # anthropic follows each delta with an event of its own that says the same.
        chunks = [chunk for chunk in chunks if lookup(chunk, "type") != "text"]
    texts = [text for text in map(_chunk_text, chunks) if text is not None]
    return _join(texts) if texts else None


def _join(texts: list[str]) -> str:
    """Join pieces of text. In some streams, each chunk is all of the text so far."""
    grows = all(later.startswith(text) for text, later in itertools.pairwise(texts))
    if grows and len(texts[-1]) > len(texts[0]):
        return texts[-1]
    return "".join(texts)


def _chunk_text(chunk: Any) -> str | None:
    """Return the piece of the reply that one chunk holds, if any."""
    if isinstance(chunk, bytes):
        return chunk.decode(errors="replace")
    if isinstance(chunk, str):
        return chunk
    kind = lookup(chunk, "type")
    if "tool" in f"{role_of(chunk)} {kind}".lower() or _repeats_or_is_aside(kind):
        return None
    if role_of(chunk) in ("user", "human", "system"):
        return None
    if role_of(chunk) == "ai":
        return content_text(lookup(chunk, "content"))
    for path in _CHUNK_TEXT:
        if isinstance(text := lookup(chunk, path), str):
            return text
    return _text_of_response(chunk) or None


def _repeats_or_is_aside(kind: Any) -> bool:
    """Check whether an event of OpenAI's Responses is anything but a new piece of the answer."""
    if not isinstance(kind, str) or not kind.startswith("response."):
        return False
    return kind != "response.output_text.delta"


@frozen
class _Event:
    """One event of an app's own stream."""

    name: str | None
    data: Any

    def words(self) -> set[str]:
        """Return the words in the event's name, and in the types and roles of its data."""
        names = [self.name]
        for payload in self._payloads():
            names += [payload.get(key) for key in _EVENT_NAMES]
            names += [key for key in payload if key in ("tool", "tool_name", "tool_call_id")]
        spelt = " ".join(name for name in names if isinstance(name, str))
        return {word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", spelt)}

    def text(self) -> str | None:
        """Return the text that it carries, if any."""
        if isinstance(self.data, str):
            return None if self.data.strip() in _END_MARKS else self.data
        for payload in self._payloads():
            if _repeats_or_is_aside(payload.get("type")):
                return None
            for path in _EVENT_TEXT:
                found = lookup(payload, path)
                if isinstance(found, str | list) and (text := content_text(found)):
                    return text
        return None

    def is_piece(self) -> bool:
        """Check whether it says that its text is only a part of a message."""
        keys = {key for payload in self._payloads() for key in payload}
        return not _PIECES.isdisjoint(self.words() | keys)

    def _payloads(self) -> list[Mapping[str, Any]]:
        """Return its data, and the objects within that which may hold the text."""
        found = [self.data] if isinstance(self.data, Mapping) else []
        for payload in found:
            found += [payload[key] for key in _EVENT_TEXT if isinstance(payload.get(key), Mapping)]
        return found


def _events_in(chunks: list[Any]) -> list[_Event] | None:
    """Return the events that the chunks spell out, or None if they are not events."""
    if all(isinstance(chunk, str | bytes) for chunk in chunks):
        whole = b"".join(_as_bytes(chunk) for chunk in chunks).decode(errors="replace")
        return _server_sent(whole) or _json_lines(whole)
    if any(map(_is_unsent_event, chunks)):
        return [_unsent_event(chunk) for chunk in chunks]
    if all(isinstance(chunk, Mapping) for chunk in chunks):
        events = [_Event(None, chunk) for chunk in chunks]
        # Chunks of which none is named may be records, and then they are the reply themselves.
        if any(event.words() for event in events) and any(event.text() for event in events):
            return events
    return None


def _reply_in_events(events: list[_Event]) -> Any:
    """Return the text that the user was sent or, if the events have none, their data."""
    spoken = [event for event in events if _ASIDES.isdisjoint(event.words())]
    said = ""
    pieces: list[str] = []
    for event in spoken:
        text = event.text()
        if not text:
            continue
        is_ending = not _ENDINGS.isdisjoint(event.words())
        if pieces and is_ending and text.strip().lower() in _ENDINGS:
            continue
        # Many apps send the whole message again once its pieces are through.
        repeats = len(pieces) > 1 or is_ending
        if repeats and not event.is_piece() and said.strip().endswith(text.strip()):
            continue
        pieces.append(text)
        said += text
    if pieces:
        return _join(pieces)
    return [event.data for event in spoken if event.data not in _END_MARKS]


def _as_bytes(chunk: str | bytes) -> bytes:
    return chunk if isinstance(chunk, bytes) else chunk.encode(errors="replace")


def _server_sent(text: str) -> list[_Event] | None:
    """Parse server-sent events, or return None if the text is something else.

    Apps often put text with line breaks after `data:`, so a line that is no field continues it.
    """
    if not SERVER_SENT_FIELD.match(text.lstrip()) or not re.search(r"(?m)^data:.*\r?\n\r?\n", text):
        return None
    events = ServerSentEvents(lenient=True).feed(f"{text}\n\n".encode())
    return [
        _Event(each["event"], each["json"] if "json" in each else _parse_data(each["text"]))
        for each in events
    ]


def _json_lines(text: str) -> list[_Event] | None:
    """Parse a JSON object on each line. One object alone is a structured reply, so gives None."""
    objects = [_parse_data(line) for line in _LINE_END.split(text) if line.strip()]
    if len(objects) < 2 or not all(isinstance(each, dict) for each in objects):
        return None
    return [_Event(None, each) for each in objects]


def _is_unsent_event(chunk: Any) -> bool:
    """Check for a server-sent event that the web framework has yet to write out."""
    if isinstance(chunk, Mapping):
        return "data" in chunk and chunk.keys() <= {"data", "event", "id", "retry", "comment"}
    return type(chunk).__name__.endswith("ServerSentEvent")


def _unsent_event(chunk: Any) -> _Event:
    """Read a chunk as the event that the web framework would send for it."""
    if not _is_unsent_event(chunk):
        return _Event(None, chunk)
    fields = chunk if isinstance(chunk, Mapping) else vars(chunk)
    data: Any = fields.get("raw_data") or fields.get("data")
    if hasattr(data, "model_dump"):
        data = data.model_dump()
    return _Event(fields.get("event"), _parse_data(data) if isinstance(data, str) else data)


def _parse_data(text: str) -> Any:
    """Parse an event's data if it is JSON. A piece such as `49` must stay text."""
    if text.startswith(("{", "[", '"')):
        with suppress(ValueError, RecursionError):
            return json.loads(text)
    return text
