"""Read a streamed HTTP response into events as it arrives, and write it again from a recording.

There are three framings, which the content type tells apart: server-sent events, one JSON object a
line, and Amazon's binary frames. Whichever it came in, an event is kept as `{"event": name}` with
its `"json"`, or its `"text"` if it is not JSON.

A model's text comes in pieces of a few characters, in which no secret can be recognised. So `Texts`
takes the pieces out of the events and joins them, and `write_stream` cuts them up again.
"""

import base64
import json
import re
import struct
import zlib
from collections.abc import Hashable, Iterable, Iterator
from contextlib import suppress
from itertools import accumulate, pairwise
from typing import Any

from replaykit._run.traffic import Json
from replaykit._run.tree import rebuild

Piece = tuple[Hashable, Json, str]
"""Where an event holds a piece of text: which text it belongs to, and its table and key."""

_SERVER_SENT = "text/event-stream"
_JSON_LINES = "application/x-ndjson"
_AWS = "application/vnd.amazon.eventstream"
SERVER_SENT_FIELD = re.compile(r"(data|event|id|retry)?:")
_LINE_END = re.compile(rb"\r\n?|\n")


def parser_for(content_type: str) -> "_Lines | AwsFrames | None":
    """Return a new parser for a response of that content type, or None if it is no stream."""
    framing = _media_type(content_type)
    if framing == _SERVER_SENT:
        return ServerSentEvents()
    if framing == _JSON_LINES:
        return _JsonLines()
    return AwsFrames() if framing == _AWS else None


def events_in_any_framing(content: bytes) -> list[Json]:
    """Return the events of a whole stream whose content type does not say that it is one."""
    with suppress(ValueError):
        if frames := list(AwsFrames().feed(content)):
            return frames
    content += b"\n"
    return [*ServerSentEvents().feed(content), *_JsonLines().feed(content)]


def _media_type(content_type: str) -> str:
    return content_type.partition(";")[0].strip().lower()


class _Lines:
    """A parser for a framing that is made of lines, wherever the chunks end."""

    def __init__(self) -> None:
        self._unfinished: list[bytes] = []
        self._rest_of_line_end = b""

    def feed(self, chunk: bytes) -> Iterator[Json]:
        """Yield the events that a chunk completes."""
        if not chunk:
            return
        *lines, rest = _LINE_END.split(chunk.removeprefix(self._rest_of_line_end))
        self._rest_of_line_end = b"\n" if chunk.endswith(b"\r") else b""
        for line in lines:
            whole = b"".join([*self._unfinished, line])
            self._unfinished = []
            yield from self._read_line(whole.decode("utf-8-sig", errors="replace"))
        self._unfinished.append(rest)

    def finish(self) -> Iterator[Json]:
        """Yield the last event, if the stream stopped without ending it."""
        return self.feed(b"\n\n")

    def _read_line(self, line: str) -> Iterator[Json]:
        raise NotImplementedError


class _JsonLines(_Lines):
    def _read_line(self, line: str) -> Iterator[Json]:
        try:
            yield {"event": None, "json": json.loads(line)}
        except ValueError:
            if line.strip():
                yield {"event": None, "text": line}


class ServerSentEvents(_Lines):
    """Reads server-sent events.

    An event whose data is a JSON object is given as soon as that is whole, since some clients do
    not wait for the blank line. Apps often put text with line breaks after `data:`. With *lenient*,
    a line that is no field continues the data.
    """

    def __init__(self, lenient: bool = False) -> None:
        super().__init__()
        self._is_lenient = lenient
        self._name: str | None = None
        self._data: list[str] = []

    def _read_line(self, line: str) -> Iterator[Json]:
        key, _, value = line.partition(":")
        if key == "event":
            self._name = value.strip()
        elif key == "data":
            yield from self._add_data(value.removeprefix(" "))
        elif line and self._is_lenient and not SERVER_SENT_FIELD.match(line):
            yield from self._add_data(line)
        elif not line:
            if self._data:
                yield self._event({"text": "\n".join(self._data)})
            self._name = None

    def _add_data(self, line: str) -> Iterator[Json]:
        """Add a line to the event's data, and yield the event if that completes a JSON object."""
        self._data.append(line)
        if self._data[0].lstrip().startswith("{"):
            with suppress(ValueError):
                yield self._event({"json": json.loads("\n".join(self._data))})

    def _event(self, content: Json) -> Json:
        """Return the finished event, and begin the next."""
        event = {"event": self._name, **content}
        self._name, self._data = None, []
        return event


class Texts:
    """Collects the texts that a stream sends in pieces."""

    def __init__(self) -> None:
        self._numbers: dict[Hashable, int] = {}
        self._pieces: list[list[str]] = []

    def take(self, pieces: Iterable[Piece]) -> None:
        """Move pieces out of their event, leaving the number of their text in a tuple.

        JSON has no tuples, so that mark cannot be mistaken for data.
        """
        for text, table, key in pieces:
            if not table.get(key) or not isinstance(table[key], str):
                continue
            if text not in self._numbers:
                self._numbers[text] = len(self._pieces)
                self._pieces.append([])
            self._pieces[self._numbers[text]].append(table[key])
            table[key] = (self._numbers[text],)

    def joined(self) -> tuple[str, ...]:
        """Return each text in one piece."""
        return tuple("".join(pieces) for pieces in self._pieces)

    def cuts(self) -> tuple[tuple[int, ...], ...]:
        """Return the lengths of each text's pieces."""
        return tuple(tuple(map(len, pieces)) for pieces in self._pieces)


def write_stream(
    content_type: str, events: list[Json], texts: Iterable[str], cuts: Iterable[tuple[int, ...]]
) -> Iterator[bytes]:
    """Yield the stream that some events and their texts were read from, an event a chunk."""
    framing = _media_type(content_type)
    pieces = [_cut(text, lengths) for text, lengths in zip(texts, cuts, strict=True)]
    for event in events:
        data = _with_pieces(event.get("json"), pieces)
        if framing == _AWS:
            yield aws_frame(event["event"], data)
            continue
        text = event["text"] if "text" in event else json.dumps(data)
        if framing == _JSON_LINES:
            yield f"{text}\n".encode()
            continue
        lines = [f"data: {line}" for line in text.split("\n")]
        if event["event"]:
            lines.insert(0, f"event: {event['event']}")
        yield "\n".join([*lines, "\n"]).encode()


def _cut(text: str, lengths: tuple[int, ...]) -> Iterator[str]:
    """Cut a text into pieces. The last takes the rest, as redaction may change the length."""
    edges = [0, *accumulate(lengths[:-1]), None]
    return (text[start:stop] for start, stop in pairwise(edges))


def _with_pieces(value: Any, pieces: list[Iterator[str]]) -> Any:
    """Return an event's data with the next piece of text in place of each mark."""
    return rebuild(value, lambda node: next(pieces[node[0]]) if isinstance(node, tuple) else node)


# The binary frames in which Amazon Bedrock streams.
#
# A frame is two lengths and their checksum, some headers, a payload, and a checksum of it all. An
# event of Converse is named in a header, and we keep it as boto3 gives it: `{name: payload}`. An
# event of InvokeModel is a `chunk` with the model's own JSON in Base64. We decode that, or a secret
# in it could not be redacted.

_PRELUDE = struct.Struct(">III")
_CHECKSUM_BYTES = 4
_BYTES, _TEXT = 6, 7
_FIXED_SIZES = {0: 0, 1: 0, 2: 1, 3: 2, 4: 4, 5: 8, 8: 8, 9: 16}
"""How long the value of a header is, for the other types."""


class AwsFrames:
    """Reads Amazon's binary frames."""

    def __init__(self) -> None:
        self._buffer = bytearray()

    def feed(self, chunk: bytes) -> Iterator[Json]:
        """Yield the events that a chunk completes. Raises ValueError if a frame is damaged."""
        self._buffer += chunk
        while len(self._buffer) >= _PRELUDE.size:
            size, headers_size, checksum = _PRELUDE.unpack_from(self._buffer)
            if checksum != zlib.crc32(self._buffer[:8]) or size < _PRELUDE.size:
                raise ValueError("a frame of the stream is damaged")
            if len(self._buffer) < size:
                return
            frame = bytes(self._buffer[_PRELUDE.size : size - _CHECKSUM_BYTES])
            del self._buffer[:size]
            yield _frame_event(_frame_headers(frame[:headers_size]), frame[headers_size:])

    def finish(self) -> Iterator[Json]:
        """Yield nothing, since part of a frame cannot be read."""
        return iter(())


def aws_frame(name: str, data: Json) -> bytes:
    """Return the frame that `AwsFrames` read an event from."""
    headers = {":message-type": "event", ":event-type": name}
    if name == "chunk":
        payload = {"bytes": base64.b64encode(json.dumps(data).encode()).decode()}
    elif name in data:
        payload = data[name]
    else:
        headers = {":message-type": "exception", ":exception-type": name}
        payload = data["error"]
    block = b""
    for key, value in {**headers, ":content-type": "application/json"}.items():
        block += bytes([len(key)]) + key.encode()
        block += struct.pack(">BH", _TEXT, len(value.encode())) + value.encode()
    content = block + json.dumps(payload).encode()
    lengths = struct.pack(">II", _PRELUDE.size + len(content) + _CHECKSUM_BYTES, len(block))
    return _with_checksum(_with_checksum(lengths) + content)


def _with_checksum(data: bytes) -> bytes:
    return data + zlib.crc32(data).to_bytes(_CHECKSUM_BYTES)


def _frame_headers(block: bytes) -> dict[str, str]:
    """Return the headers of a frame whose values are text."""
    headers, at = {}, 0
    while at < len(block):
        name_end = at + 1 + block[at]
        name, kind = block[at + 1 : name_end].decode(), block[name_end]
        at = name_end + 1
        if kind not in (_BYTES, _TEXT):
            at += _FIXED_SIZES[kind]
            continue
        start = at + 2
        at = start + int.from_bytes(block[at:start])
        if kind == _TEXT:
            headers[name] = block[start:at].decode()
    return headers


def _frame_event(headers: dict[str, str], payload: bytes) -> Json:
    """Return the event that a frame holds. An exception becomes an event with an `error`."""
    data = json.loads(payload or b"{}")
    name = headers.get(":event-type")
    if name == "chunk":
        return {"event": name, "json": json.loads(base64.b64decode(data["bytes"]))}
    if name:
        return {"event": name, "json": {name: data}}
    name = headers.get(":exception-type") or headers.get(":error-code")
    error = {"type": name, "message": headers.get(":error-message", ""), **data}
    return {"event": name, "json": {"error": error}}
