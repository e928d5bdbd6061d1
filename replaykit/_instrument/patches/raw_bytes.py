"""Keep a compressed response's `iter_raw` raw, although we read the response decoded.

A gateway forwards those bytes under the upstream's own headers, so they must be the ones that came.
They are copied as they pass from the network to the decoder, and `iter_raw` hands out the copies.
"""

import functools
import sys
from collections.abc import AsyncIterator, Iterator
from typing import Any


class _Tee:
    def __init__(self, stream: Any) -> None:
        self._stream = stream
        self.passed = bytearray()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def __iter__(self) -> Iterator[bytes]:
        for chunk in self._stream:
            self.passed += chunk
            yield chunk

    async def __aiter__(self) -> AsyncIterator[bytes]:
        async for chunk in self._stream:
            self.passed += chunk
            yield chunk

    def close(self) -> None:
        self._stream.close()

    async def aclose(self) -> None:
        await self._stream.aclose()

    def take(self, size: int | None) -> Iterator[bytes]:
        while self.passed:
            chunk = bytes(self.passed[:size])
            del self.passed[:size]
            yield chunk


def copy_raw(response: Any) -> None:
    """Call this before the response is read."""
    if "content-encoding" in response.headers and not response.is_stream_consumed:
        response.stream = _tee_for(type(response))(response.stream)


def offer_raw(response: Any) -> Any:
    """Call this when the response is ready for its caller."""
    tee = response.stream
    if not isinstance(tee, _Tee):
        return response

    def iter_raw(chunk_size: int | None = None) -> Iterator[bytes]:
        for _ in response.iter_bytes():
            yield from tee.take(chunk_size)
        yield from tee.take(chunk_size)

    async def aiter_raw(chunk_size: int | None = None) -> AsyncIterator[bytes]:
        async for _ in response.aiter_bytes():
            for chunk in tee.take(chunk_size):
                yield chunk
        for chunk in tee.take(chunk_size):
            yield chunk

    response.iter_raw, response.aiter_raw = iter_raw, aiter_raw
    return response


@functools.cache
def _tee_for(response_class: type) -> type:
    """httpx and httpx2 each accept only streams of their own."""
    library = sys.modules[response_class.__module__.partition(".")[0]]
    return type("Tee", (_Tee, library.SyncByteStream, library.AsyncByteStream), {})
