"""An HTTP response as plain data with no headers, and back."""

import datetime as dt
import json
import math
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import suppress
from typing import Any

from replaykit._instrument.adapters.hooks import is_recording

_KEYS = {"status_code", "error", "json", "text", "content"}
_MOST_IN_PRODUCTION = 16 * 2**20


def keep_response(library: Any, response: Any, record: Callable[[Any], Any]) -> None:
    """Record it now, or if it is streamed, as much as its reader has taken when it closes."""
    if response.is_closed:
        record(stored(response))
        return

    def end(raw: bytes) -> None:
        with suppress(Exception):  # The call stays unfinished, and is refused when served.
            whole = library.Response(response.status_code, headers=response.headers, content=raw)
            record(stored(whole))

    bases = (_Tee, library.SyncByteStream, library.AsyncByteStream)
    response.stream = type("Tee", bases, {})(response.stream, end)


def stored(response: Any) -> dict[str, Any]:
    data: dict[str, Any] = {"status_code": response.status_code}
    if response.is_error:
        data["error"] = response.reason_phrase or "error"
    try:
        text = response.content.decode(response.encoding)
    except UnicodeDecodeError:
        return data | {"content": response.content}
    except RuntimeError:  # An event hook raised before the body was read.
        return data
    with suppress(ValueError):
        data["json"] = json.loads(text)
        if _compact(data["json"]) == text:
            return data
    return data | {"text": text}


def rebuilt(library: Any, value: Any, request: Any) -> Any:
    """A fake may be the body alone."""
    if not (isinstance(value, dict) and "status_code" in value and value.keys() <= _KEYS):
        value = {"status_code": 200, "text" if isinstance(value, str) else "json": value}
    text = value.get("text", _compact(value["json"]) if "json" in value else "")
    kind = "application/json" if "json" in value else "text/plain; charset=utf-8"
    response = library.Response(
        value["status_code"],
        headers={"content-type": "application/octet-stream" if "content" in value else kind},
        content=value.get("content", text.encode()),
        request=request,
    )
    response.elapsed = dt.timedelta()
    return response


def _compact(data: Any) -> str:
    return json.dumps(data, ensure_ascii=False, separators=(",", ":"), default=str)


class _Tee:
    def __init__(self, stream: Any, end: Callable[[bytes], None]) -> None:
        self._stream, self._end = stream, end
        self._taken = bytearray()
        self._most = math.inf if is_recording() else _MOST_IN_PRODUCTION

    def __iter__(self) -> Iterator[bytes]:
        for chunk in self._stream:
            self._take(chunk)
            yield chunk

    async def __aiter__(self) -> AsyncIterator[bytes]:
        async for chunk in self._stream:
            self._take(chunk)
            yield chunk

    def close(self) -> None:
        self._end(bytes(self._taken))
        self._stream.close()

    async def aclose(self) -> None:
        self._end(bytes(self._taken))
        await self._stream.aclose()

    def _take(self, chunk: bytes) -> None:
        if len(self._taken) <= self._most:
            self._taken += chunk
