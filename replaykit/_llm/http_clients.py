"""Stand between the program's HTTP clients and the network, to see its requests to models.

Each library has a section here, which says only how it sends a request and how its responses are
built. All that happens to a request is in `sending`. The last section lets a model's client work
offline, where there is no API key.
"""

import asyncio
import copy
import datetime as dt
import functools
import http.client
import io
import os
import sys
import threading
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import contextmanager, suppress
from types import ModuleType, SimpleNamespace
from typing import Any
from urllib.parse import urlsplit

from replaykit._intercept.context import current_context
from replaykit._intercept.patches import Function, replace_once, when_imported
from replaykit._intercept.unwrapped import REQUEST_EVENT
from replaykit._llm.api import STAND_IN_KEY, Address
from replaykit._llm.request_log import Served
from replaykit._llm.sending import (
    Arrival,
    Client,
    Request,
    Sending,
    begin,
    patch_aws_signers,
    watching_context,
)


def patch_http_clients() -> None:
    """Patch each HTTP library now, or when it is imported.

    Each run calls this, since a test runner may have reset `sys.meta_path` meanwhile.
    """
    when_imported("httpx", _patch_httpx)
    when_imported("httpx2", _patch_httpx)
    when_imported("aiohttp", _patch_aiohttp)
    when_imported("botocore.httpsession", _patch_botocore)
    when_imported("botocore.auth", patch_aws_signers)
    when_imported("botocore.crt.auth", patch_aws_signers)


# httpx and httpx2, on which the providers' SDKs are built.
#
# The two have the same shape and distinct classes. We replace `send`, so clients that were made
# earlier are seen too. A body is tapped below httpx's decompression, so that `iter_raw` stays raw.


def _patch_httpx(library: ModuleType) -> None:
    replace_once(library.Client, "send", _send_httpx)
    replace_once(library.AsyncClient, "send", _send_httpx_async)
    replace_once(library.HTTPTransport, "handle_request", _audited)
    replace_once(library.AsyncHTTPTransport, "handle_async_request", _audited)


def _audited(handle: Function, transport: Any, /, request: Any) -> Any:
    """Tell the audit hook of a request that goes to the network, and then send it."""
    url = request.url
    sys.audit(REQUEST_EVENT, url.host, url.port or (443 if url.scheme == "https" else 80))
    return handle(transport, request)


def _send_httpx(send: Function, client: Any, /, request: Any, **options: Any) -> Any:
    """Stand in for `Client.send`: pass a request to a model through the active run."""
    sending = _begin_httpx(request)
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


async def _send_httpx_async(send: Function, client: Any, /, request: Any, **options: Any) -> Any:
    sending = _begin_httpx(request)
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


def _begin_httpx(request: Any) -> Sending | None:
    """Offer an httpx request to the active run. Return None if it is to go straight through."""
    context = watching_context()
    if context is None:
        return None
    content = getattr(request, "_content", b"")  # A body that is streamed must not be used up.
    headers = dict(request.headers.items())
    return begin(context, Request(request.method, str(request.url), headers, content))


class _Httpx(Client):
    def __init__(self, send: Function, request: Any) -> None:
        self._send = send
        self._request = request
        self._library: Any = sys.modules[type(request).__module__.partition(".")[0]]
        self.failures = (self._library.TransportError,)

    def send(self, changed: Request | None) -> Any:
        response = self._send(self._outgoing(changed))
        if response.is_stream_consumed:
            return _already_read(response, iter([response.content]))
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
        """Return the httpx request to send: the caller's own, or the changed one."""
        if changed is None:
            return self._request
        request = self._library.Request(
            changed.method, changed.url, headers=changed.headers, content=changed.content
        )
        request.extensions = self._request.extensions
        return request

    def _unread(self, response: Any, chunks: Any) -> Arrival:
        """Return the arrival of a response whose body is still to be read."""
        decode = self._decoder(response.headers.get("content-encoding"))
        status, headers = response.status_code, response.headers
        return Arrival(response, status, headers, chunks, _httpx_address(response), decode=decode)

    def _decoder(self, encoding: str | None) -> Callable[[bytes], bytes]:
        """Return a decompressor for the log. The caller's response keeps its own."""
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
            return _already_read(response, _one_chunk(response.content))
        return self._unread(response, aiter(response.stream))

    async def close(self, response: Any) -> None:
        await response.aclose()


def _already_read(response: Any, chunks: Any) -> Arrival:
    """Return the arrival of a response that a mock transport or an event hook has read."""
    status, headers = response.status_code, response.headers
    return Arrival(response, status, headers, chunks, _httpx_address(response), is_whole=True)


def _httpx_address(response: Any) -> Address | None:
    """Return where a request went, or None if a mock transport answered it in the process."""
    if "network_stream" not in response.extensions:
        return None
    return Address(str(response.request.url), dict(response.request.headers.items()))


async def _one_chunk(content: bytes) -> AsyncIterator[bytes]:
    yield content


class _Stream:
    """The stream of an httpx response, which takes its chunks from us."""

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
    """Return a `_Stream` that is also of a library's own stream classes, as it checks that."""
    return type("Stream", (_Stream, library.SyncByteStream, library.AsyncByteStream), {})


# aiohttp, which google-genai's async client uses when it is installed, and so Google's ADK.
#
# Every request of a session goes through `_request`, which we replace. Callers check that they get
# a `ClientResponse` and read its `StreamReader`, so a served response subclasses both.

_LONGEST_LINE = 2**26


def _patch_aiohttp(module: ModuleType) -> None:
    replace_once(module.ClientSession, "_request", _send_aiohttp)


async def _send_aiohttp(
    send: Function, session: Any, /, method: str, str_or_url: Any, **options: Any
) -> Any:
    """Stand in for `ClientSession._request`: pass a request to a model through the active run."""
    context = watching_context()
    request = _aiohttp_request(session, method, str_or_url, options) if context else None
    sending = begin(context, request) if context and request else None
    if request is None or sending is None:
        if request and (url := urlsplit(request.url)).hostname:
            is_secure = url.scheme in ("https", "wss")
            sys.audit(REQUEST_EVENT, url.hostname, url.port or (443 if is_secure else 80))
        return await send(session, method, str_or_url, **options)
    check = options.get("raise_for_status")
    if check is None:
        check = session.raise_for_status
    unchecked = functools.partial(send, session, method)
    options = {**options, "raise_for_status": False}
    response = await sending.run_async(_Aiohttp(unchecked, str_or_url, options, request))
    if callable(check):
        await check(response)
    elif check:
        response.raise_for_status()
    return response


def _aiohttp_request(
    session: Any, method: str, url: Any, options: dict[str, Any]
) -> Request | None:
    """Return the request that these arguments make, or None if aiohttp will reject them."""
    if isinstance(options.get("headers"), Iterator):
        options["headers"] = list(options["headers"])
    try:
        given = [*session.headers.items(), *dict(options.get("headers") or {}).items()]
        headers = {name.lower(): str(value) for name, value in given}
        content = options.get("data")
        if options.get("json") is not None:
            content = session.json_serialize(options["json"])
            headers.setdefault("content-type", "application/json")
        url = str(session._build_url(url))
    except (ValueError, TypeError, AssertionError):
        return None
    if not isinstance(content, bytes | str):
        content = b""  # A body that is streamed must not be used up.
    return Request(method.upper(), url, headers, content)


class _Aiohttp(Client):
    def __init__(self, send: Function, url: Any, options: dict[str, Any], request: Request) -> None:
        import aiohttp

        self.failures = (aiohttp.ClientConnectionError, aiohttp.ClientPayloadError, TimeoutError)
        self._send = send
        self._url = url
        self._options = options
        self._request = request

    async def send(self, changed: Request | None) -> Arrival:
        from yarl import URL

        url, options = self._url, self._options
        if changed:
            url = URL(changed.url, encoded=True)
            options = {**options, "headers": changed.headers, "data": changed.content, "json": None}
        response = await self._send(url, **options)
        sent = response.request_info
        address = Address(str(sent.url), _lower_case(sent.headers))
        return Arrival(
            response, response.status, response.headers, response.content.iter_any(), address
        )

    def blank_response(self, served: Served) -> Any:
        return _response_class()(self._request, served)

    def deliver(self, response: Any, chunks: Any) -> None:
        response.content = _reader_class()(chunks)

    async def close(self, response: Any) -> None:
        response.close()

    def failure(self, name: str, has_begun: bool) -> Exception:
        import aiohttp

        why = "as in the recording"
        kind: Any = getattr(aiohttp, name, None)
        if not (isinstance(kind, type) and issubclass(kind, self.failures)):
            return TimeoutError(why)
        if issubclass(kind, aiohttp.ClientConnectorError):
            key: Any = SimpleNamespace(host="the provider", port=None, ssl=True)
            return kind(key, OSError(0, why))
        return kind(why)


@functools.cache
def _reader_class() -> Any:
    """Return a subclass of `StreamReader` that takes its chunks from us."""
    import aiohttp

    class Reader(aiohttp.StreamReader):
        """Fetches the next chunk where aiohttp's own reader would wait for the network."""

        def __init__(self, chunks: Any) -> None:
            unpausable: Any = SimpleNamespace(
                _reading_paused=False, pause_reading=_nothing, resume_reading=_nothing
            )
            super().__init__(unpausable, _LONGEST_LINE)
            self._chunks = chunks

        async def _wait(self, func_name: str) -> None:
            chunk = await anext(self._chunks, None)
            if chunk is None:
                self.feed_eof()
            else:
                self.feed_data(chunk)

        def set_exception(self, *args: Any, **kwargs: Any) -> None:
            """This is how a response that is released tells its reader."""
            if close := getattr(self._chunks, "close", None):
                close()
            super().set_exception(*args, **kwargs)

    return Reader


@functools.cache
def _response_class() -> Any:
    """Return a subclass of `ClientResponse` that needs no connection."""
    import aiohttp
    from multidict import CIMultiDict, CIMultiDictProxy
    from yarl import URL

    class Response(aiohttp.ClientResponse):
        """One with no connection. The arguments of aiohttp's own differ from release to release."""

        def __init__(self, request: Request, served: Served) -> None:
            self.method = request.method
            self.status = served.status
            self.reason = http.client.responses.get(served.status, "")
            self.version = aiohttp.HttpVersion11
            self._url = self._real_url = url = URL(request.url, encoded=True)
            self._headers = CIMultiDictProxy(CIMultiDict(served.headers))
            self._raw_headers = tuple((k.encode(), v.encode()) for k, v in served.headers.items())
            sent = CIMultiDictProxy(CIMultiDict(request.headers))
            self._request_info = aiohttp.RequestInfo(url, request.method, sent, url)
            self._loop = asyncio.get_running_loop()
            self._cache = {}
            self._traces = []

    return Response


def _nothing(**options: Any) -> None:
    pass


# botocore, through which boto3 reaches Amazon Bedrock.
#
# We replace `send` on its HTTP session, which comes after signing and before parsing. So boto3
# reads a served response, and retries a failed request, exactly as it does a real one.

_CONNECTION_FAILURES = ("ConnectTimeoutError", "EndpointConnectionError", "ConnectionClosedError")


def _patch_botocore(module: ModuleType) -> None:
    replace_once(module.URLLib3Session, "send", _send_botocore)


def _send_botocore(send: Function, session: Any, /, request: Any) -> Any:
    """Stand in for `URLLib3Session.send`: pass a request to a model through the active run."""
    context = watching_context()
    if context is None:
        return send(session, request)
    headers = _lower_case(request.headers)
    sending = begin(
        context, Request(request.method, request.url, headers, _botocore_content(request.body))
    )
    if sending is None:
        return send(session, request)
    return sending.run(_Botocore(send, session, request))


def _lower_case(headers: Any) -> dict[str, str]:
    """Return headers with their names in lower case, and their values as text."""
    return {
        name.lower(): value.decode("latin-1") if isinstance(value, bytes) else value
        for name, value in headers.items()
    }


def _botocore_content(body: Any) -> bytes | str:
    """Return a request's body. A file, which may be an upload of any size, is not read."""
    if isinstance(body, io.BytesIO):
        return body.getvalue()
    return body if isinstance(body, bytes | str) else b""


class _Botocore(Client):
    def __init__(self, send: Function, session: Any, request: Any) -> None:
        from botocore import exceptions  # type: ignore[import-untyped]
        from urllib3.exceptions import HTTPError

        self.failures = (exceptions.ConnectionError, exceptions.HTTPClientError, HTTPError)
        self._send = send
        self._session = session
        self._request = request

    def send(self, changed: Request | None) -> Arrival:
        request = self._request
        request.reset_stream()
        if changed:
            request = copy.copy(request)
            request.url, request.body = changed.url, changed.content
            request.headers = type(request.headers)(changed.headers)
        response = self._send(self._session, request)
        status, headers = response.status_code, response.headers
        address = Address(request.url, _lower_case(request.headers))
        if request.stream_output:
            return Arrival(response, status, headers, iter(response.raw.stream()), address)
        return Arrival(response, status, headers, iter([response.content]), address, is_whole=True)

    def blank_response(self, served: Served) -> Any:
        from botocore.awsrequest import AWSResponse  # type: ignore[import-untyped]

        return AWSResponse(self._request.url, served.status, served.headers, io.BytesIO())

    def deliver(self, response: Any, chunks: Any) -> None:
        response.raw = _Raw(response.raw, chunks)

    def close(self, response: Any) -> None:
        response.raw.close()

    def failure(self, name: str, has_begun: bool) -> Exception:
        from botocore import exceptions
        from urllib3.exceptions import ProtocolError, ReadTimeoutError

        url, why = self._request.url, "as in the recording"
        if has_begun:  # botocore translates only what happens before it returns a response.
            pool: Any = None
            return ReadTimeoutError(pool, url, why) if "Timeout" in name else ProtocolError(why)
        if name not in _CONNECTION_FAILURES:
            name = "ReadTimeoutError" if "Timeout" in name else "EndpointConnectionError"
        error: Exception = getattr(exceptions, name)(endpoint_url=url, error=why)
        return error


class _Raw(io.RawIOBase):
    """What botocore uses of urllib3's response: `stream` for events, and `read` for a body."""

    def __init__(self, original: Any, chunks: Any) -> None:
        self._original = original
        self._chunks = chunks
        self._unread = b""
        self._position = 0

    def stream(self) -> Iterator[bytes]:
        yield from self._chunks

    def read(self, size: int | None = -1, /) -> bytes:
        while size is None or size < 0 or len(self._unread) < size:
            chunk = next(self._chunks, None)
            if chunk is None:
                size = len(self._unread)
                break
            self._unread += chunk
        taken, self._unread = self._unread[:size], self._unread[size:]
        self._position += len(taken)
        return taken

    def readinto(self, buffer: Any, /) -> int:
        taken = self.read(len(buffer))
        buffer[: len(taken)] = taken
        return len(taken)

    def readable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def close(self) -> None:
        self._chunks.close()
        self._original.close()
        super().close()


# Let model clients be made, and build their requests, where there is no API key.

# The first of each is set if none of them is.
_VARIABLES = (
    ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"),
    ("OPENAI_API_KEY",),
    ("AZURE_OPENAI_API_KEY", "AZURE_OPENAI_AD_TOKEN"),
    ("GOOGLE_API_KEY", "GEMINI_API_KEY"),
    ("GEMINI_API_KEY",),
)
_lock = threading.Lock()
_stand_in_users = 0


@contextmanager
def stand_in_keys() -> Iterator[None]:
    """Give each provider's missing API key a dummy value, until the last such block ends."""
    global _stand_in_users
    with _lock:
        _stand_in_users += 1
        for names in _VARIABLES:
            if not any(map(os.environ.get, names)):
                os.environ[names[0]] = STAND_IN_KEY
    # Anthropic's clients can be made without a key, and complain only when they are used.
    for name in ("Anthropic", "AsyncAnthropic"):
        if hasattr(cls := getattr(sys.modules.get("anthropic"), name, None), "_validate_headers"):
            replace_once(cls, "_validate_headers", _validate_headers)
    try:
        yield
    finally:
        with _lock:
            _stand_in_users -= 1
            for name, *_ in _VARIABLES:
                if not _stand_in_users and os.environ.get(name) == STAND_IN_KEY:
                    del os.environ[name]


def _validate_headers(validate: Function, /, *args: Any, **kwargs: Any) -> None:
    """Skip the check of Anthropic's SDK that there is a key, in an offline run."""
    context = current_context()
    if context is None or not context.session.is_offline:
        validate(*args, **kwargs)
