"""The binary frames in which Amazon Bedrock streams.

A frame is two lengths and their checksum, some headers, a payload, and a checksum of it all. An
event of Converse is named in a header, and we keep it as boto3 gives it: `{name: payload}`. One
of InvokeModel is a `chunk` with the model's own JSON in Base64, which we decode, or a secret in it
could not be redacted.
"""

import base64
import json
import struct
import zlib
from collections.abc import Iterator

from replaykit._runs.traffic import Json

_PRELUDE = struct.Struct(">III")
_CHECKSUM_BYTES = 4
_BYTES, _TEXT = 6, 7
_FIXED_SIZES = {0: 0, 1: 0, 2: 1, 3: 2, 4: 4, 5: 8, 8: 8, 9: 16}
"""How long the value of a header is, for the other types."""


class Parser:
    def __init__(self) -> None:
        self._buffer = bytearray()

    def feed(self, chunk: bytes) -> Iterator[Json]:
        self._buffer += chunk
        while len(self._buffer) >= _PRELUDE.size:
            size, headers_size, checksum = _PRELUDE.unpack_from(self._buffer)
            if checksum != zlib.crc32(self._buffer[:8]) or size < _PRELUDE.size:
                raise ValueError("a frame of the stream is damaged")
            if len(self._buffer) < size:
                return
            frame = bytes(self._buffer[_PRELUDE.size : size - _CHECKSUM_BYTES])
            del self._buffer[:size]
            yield _event(_headers(frame[:headers_size]), frame[headers_size:])

    def finish(self) -> Iterator[Json]:
        return iter(())


def written(name: str, data: Json) -> bytes:
    """The frame that `Parser` read an event from."""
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


def _headers(block: bytes) -> dict[str, str]:
    """Those whose values are text."""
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


def _event(headers: dict[str, str], payload: bytes) -> Json:
    data = json.loads(payload or b"{}")
    name = headers.get(":event-type")
    if name == "chunk":
        return {"event": name, "json": json.loads(base64.b64decode(data["bytes"]))}
    if name:
        return {"event": name, "json": {name: data}}
    name = headers.get(":exception-type") or headers.get(":error-code")
    error = {"type": name, "message": headers.get(":error-message", ""), **data}
    return {"event": name, "json": {"error": error}}
