"""httpx and httpx2, on which the providers' SDKs are built.

The two have the same shape and distinct classes. We replace `send`, so clients that were made
earlier are seen too. A body is tapped below httpx's decompression, so that `iter_raw` stays raw.
"""

import datetime as dt
import functools
import sys
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import suppress
from types import ModuleType
from typing import Any

from replaykit._instrument.patches import Function, replace_once
from replaykit._instrument.patches.audit import REQUEST_EVENT
from replaykit._instrument.patches.sending import Client, Request, Sending, begin, watching_strand
from replaykit._instrument.patches.tap import Arrival
from replaykit._instrument.request_log import Served


def patch(library: ModuleType) -> None:
    replace_once(library.Client, "send", _send)
    replace_once(library.AsyncClient, "send", _send_async)
    replace_once(library.HTTPTransport, "handle_request", _audited)
    replace_once(library.AsyncHTTPTransport, "handle_async_request", _audited)


def _audited(handle: Function, transport: Any, /, request: Any) -> Any:
    url = request.url
    sys.audit(REQUEST_EVENT, url.host, url.port or (443 if url.scheme == "https" else 80))
    return handle(transport, request)


def _send(send: Function, client: Any, /, request: Any, **options: Any) -> Any:
    sending = _begin(request)
    if sending is None:
        return send(client, request, **options)
    unread = functools.partial(send, client, **{**options, "stream": True})
    response = sending.run(_Httpx(unread, request))
    if not options.get("stream"):
        try:
            response.read()
        except BaseException:
            response.close()
            raise
    return response


async def _send_async(send: Function, client: Any, /, request: Any, **options: Any) -> Any:
    sending = _begin(request)
    if sending is None:
        return await send(client, request, **options)
    unread = functools.partial(send, client, **{**options, "stream": True})
    response = await sending.run_async(_AsyncHttpx(unread, request))
    if not options.get("stream"):
        try:
            await response.aread()
        except BaseException:
            await response.aclose()
            raise
    return response


def _begin(request: Any) -> Sending | None:
    strand = watching_strand()
    if strand is None:
        return None
    content = getattr(request, "_content", b"")  # A body that is streamed must not be used up.
    headers = dict(request.headers.items())
    return begin(strand, Request(request.method, str(request.url), headers, content))


class _Httpx(Client):
    def __init__(self, send: Function, request: Any) -> None:
        self._send = send
        self._request = request
        self._library: Any = sys.modules[type(request).__module__.partition(".")[0]]
        self.failures = (self._library.TransportError,)

    def send(self, changed: Request | None) -> Any:
        response = self._send(self._outgoing(changed))
        if response.is_stream_consumed:
            return _whole(response, iter([response.content]))
        return self._unread(response, iter(response.stream))

    def blank_response(self, served: Served) -> Any:
        stream = self._library.ByteStream(b"")
        response = self._library.Response(
            served.status, headers=served.headers, stream=stream, request=self._request
        )
        response.elapsed = dt.timedelta()
        return response

    def deliver(self, response: Any, chunks: Any) -> None:
        response.stream = _stream_class(self._library)(response.stream, chunks)

    def close(self, response: Any) -> Any:
        response.close()

    def failure(self, name: str, has_begun: bool) -> Exception:
        kind: Any = getattr(self._library, name, None)
        is_known = isinstance(kind, type) and issubclass(kind, self.failures)
        make = getattr(self._library, name if is_known else "ReadTimeout")
        error: Exception = make("as in the recording", request=self._request)
        return error

    def _outgoing(self, changed: Request | None) -> Any:
        if changed is None:
            return self._request
        request = self._library.Request(
            changed.method, changed.url, headers=changed.headers, content=changed.content
        )
        request.extensions = self._request.extensions
        return request

    def _unread(self, response: Any, chunks: Any) -> Arrival:
        decode = self._decoder(response.headers.get("content-encoding"))
        return Arrival(response, response.status_code, response.headers, chunks, decode=decode)

    def _decoder(self, encoding: str | None) -> Callable[[bytes], bytes]:
        """One of our own, since the caller's response still has all of its decoding to do."""
        if not encoding:
            return bytes
        served = Served(200, {"content-encoding": encoding})
        decoder = self.blank_response(served)._get_content_decoder()

        def decode(chunk: bytes) -> bytes:
            with suppress(self._library.DecodingError):  # The caller will meet it too.
                decoded = decoder.decode(chunk)
                return decoded if isinstance(decoded, bytes) else b"".join(decoded)
            return b""

        return decode


class _AsyncHttpx(_Httpx):
    async def send(self, changed: Request | None) -> Arrival:
        response = await self._send(self._outgoing(changed))
        if response.is_stream_consumed:
            return _whole(response, _only(response.content))
        return self._unread(response, aiter(response.stream))

    async def close(self, response: Any) -> None:
        await response.aclose()


def _whole(response: Any, chunks: Any) -> Arrival:
    """A mock transport or an event hook has read it."""
    return Arrival(response, response.status_code, response.headers, chunks, is_whole=True)


async def _only(content: bytes) -> AsyncIterator[bytes]:
    yield content


class _Stream:
    def __init__(self, original: Any, chunks: Any) -> None:
        self._original = original
        self._chunks = chunks

    @property
    def elapsed(self) -> dt.timedelta | None:
        """httpx2 asks the stream for it."""
        return getattr(self._original, "elapsed", None)

    def __iter__(self) -> Iterator[bytes]:
        yield from self._chunks

    async def __aiter__(self) -> AsyncIterator[bytes]:
        async for chunk in self._chunks:
            yield chunk

    def close(self) -> None:
        self._chunks.close()
        self._original.close()

    async def aclose(self) -> None:
        try:
            await self._chunks.aclose()
        finally:
            await self._original.aclose()


@functools.cache
def _stream_class(library: ModuleType) -> type[_Stream]:
    """Each library checks that a stream is of its own classes."""
    return type("Stream", (_Stream, library.SyncByteStream, library.AsyncByteStream), {})
