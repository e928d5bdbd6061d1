"""Stand between httpx, or httpx2, and the network.

`send` is replaced once, for good. It changes nothing outside a run, or for other endpoints.
"""

import asyncio
import datetime as dt
import functools
import importlib
import json
import sys
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any

from replaykit._errors import CallRefused
from replaykit._instrument.active import current_strand
from replaykit._instrument.patches import Function, replace_once
from replaykit._instrument.patches.raw_bytes import copy_raw, offer_raw
from replaykit._instrument.providers.request import is_from_sdk, recognise
from replaykit._instrument.request_log import RequestLog, Served

# A transport may hand the request on to another client.
_SENDING: ContextVar[bool] = ContextVar("replaykit.sending", default=False)


@functools.cache
def follow_models() -> None:
    for name in ("httpx2", "httpx"):
        with suppress(ImportError):
            library = importlib.import_module(name)
            replace_once(library.Client, "send", _send)
            replace_once(library.AsyncClient, "send", _send_async)


def _send(send: Function, client: Any, /, request: Any, **options: Any) -> Any:
    log, request = _begin(request)
    if log is None:
        return send(client, request, **options)
    while True:
        while seconds := log.delay():
            time.sleep(seconds)
        with _sending():
            response = (
                _response(log.served, request, iter(log.served.chunks))
                if log.served
                else send(client, request, **{**options, "stream": True})
            )
        try:
            log.begin(response.status_code, response.headers)
            copy_raw(response)
            if log.is_stream:
                _Tap(response, log).attach()
            else:
                log.feed(response.read())
            if not log.should_retry(response.headers):
                log.sent()
                if not options.get("stream"):
                    response.read()
                return offer_raw(_checked(response, log))
        except BaseException:
            response.close()
            raise
        response.close()


async def _send_async(send: Function, client: Any, /, request: Any, **options: Any) -> Any:
    log, request = _begin(request)
    if log is None:
        return await send(client, request, **options)
    while True:
        while seconds := log.delay():
            await asyncio.sleep(seconds)
        with _sending():
            response = (
                _response(log.served, request, _one_by_one(log.served.chunks))
                if log.served
                else await send(client, request, **{**options, "stream": True})
            )
        try:
            log.begin(response.status_code, response.headers)
            copy_raw(response)
            if log.is_stream:
                await _Tap(response, log).attach_async()
            else:
                log.feed(await response.aread())
            if not log.should_retry(response.headers):
                log.sent()
                if not options.get("stream"):
                    await response.aread()
                return offer_raw(_checked(response, log))
        except BaseException:
            await response.aclose()
            raise
        await response.aclose()


def _begin(request: Any) -> tuple[RequestLog | None, Any]:
    """Ask the active run what to do with a request. Gives the one to send."""
    strand = current_strand()
    if strand is None or not strand.scope.sees_models or _SENDING.get():
        return None, request
    content = getattr(request, "_content", b"")  # A body that is streamed must not be used up.
    asked = recognise(request.method, request.url.path, request.headers, content)
    if asked is None:
        if is_from_sdk(request.headers):
            strand.scope.pass_request(f"{request.method} {request.url.path}")
        return None, request
    log = strand.scope.begin_request(strand, asked)
    if log is None or log.request is asked:
        return log, request
    changed = type(request)(
        request.method,
        request.url.copy_with(path=log.request.path),
        headers=[(k, v) for k, v in request.headers.raw if k.lower() != b"content-length"],
        content=json.dumps(log.request.body).encode(),
    )
    changed.extensions = request.extensions
    return log, changed


@contextmanager
def _sending() -> Iterator[None]:
    token = _SENDING.set(True)
    try:
        yield
    finally:
        with suppress(ValueError):  # The garbage collector is closing a coroutine.
            _SENDING.reset(token)


def _checked(response: Any, log: RequestLog) -> Any:
    if log.is_stream:
        return response
    log.end()
    if why := log.objection():
        refusal = Served.refusal(why)
        response = _response(refusal, response.request, refusal.chunks[0])
    # We have used up the raw stream.
    response.iter_raw, response.aiter_raw = response.iter_bytes, response.aiter_bytes
    return response


def _response(served: Served, request: Any, content: Any) -> Any:
    library = sys.modules[type(request).__module__.partition(".")[0]]
    # If the SDK tried again when this was recorded, it may do so now without waiting.
    headers = {"content-type": served.content_type, "retry-after-ms": "1"}
    response = library.Response(served.status, headers=headers, content=content, request=request)
    response.elapsed = dt.timedelta()
    return response


async def _one_by_one(chunks: list[bytes]) -> AsyncIterator[bytes]:
    for chunk in chunks:
        await asyncio.sleep(0)  # The network would let other tasks run.
        yield chunk


class _Tap:
    """Hears a stream just before its reader does, after decompression."""

    def __init__(self, response: Any, log: RequestLog) -> None:
        self._response = response
        self._log = log
        self._held: list[bytes] = []
        self._chunks: Any = None

    def attach(self) -> None:
        self._chunks = self._response.iter_bytes()
        while self._is_undecided() and (chunk := next(self._chunks, None)) is not None:
            self._hold(chunk)
        self._response.iter_bytes = self._response.iter_raw = self._iter_bytes

    async def attach_async(self) -> None:
        self._chunks = self._response.aiter_bytes()
        while self._is_undecided() and (chunk := await anext(self._chunks, None)) is not None:
            self._hold(chunk)
        self._response.aiter_bytes = self._response.aiter_raw = self._aiter_bytes

    def _iter_bytes(self, chunk_size: int | None = None) -> Iterator[bytes]:
        del self._response.iter_bytes, self._response.iter_raw
        try:
            yield from self._released(chunk_size)
            for chunk in self._chunks:
                self._hold(chunk)
                yield from self._released(chunk_size)
            self._finish()
        finally:
            self._log.end()
            self._chunks.close()

    async def _aiter_bytes(self, chunk_size: int | None = None) -> AsyncIterator[bytes]:
        del self._response.aiter_bytes, self._response.aiter_raw
        try:
            for part in self._released(chunk_size):
                yield part
            async for chunk in self._chunks:
                self._hold(chunk)
                for part in self._released(chunk_size):
                    yield part
            self._finish()
        finally:
            self._log.end()
            await self._chunks.aclose()

    def _is_undecided(self) -> bool:
        reading = self._log.reading
        return self._log.holds_back and not reading.has_begun and not reading.error

    def _hold(self, chunk: bytes) -> None:
        self._log.feed(chunk)
        self._held.append(chunk)

    def _released(self, size: int | None) -> list[bytes]:
        if why := self._log.objection():
            raise CallRefused(why)
        held, self._held = self._held, []
        if size is None:
            return held
        return [chunk[at : at + size] for chunk in held for at in range(0, len(chunk), size)]

    def _finish(self) -> None:
        self._log.feed(b"\n\n")  # The last event may lack its end.
        self._released(None)
