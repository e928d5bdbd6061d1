"""aiohttp, which google-genai's async client uses when it is installed, and so Google's ADK.

Every request of a session goes through `_request`, which we replace. Callers check that they get a
`ClientResponse` and read its `StreamReader`, so a served response is made of subclasses of those.
"""

import asyncio
import functools
import http.client
import sys
from collections.abc import Iterator
from types import ModuleType, SimpleNamespace
from typing import Any
from urllib.parse import urlsplit

from replaykit._instrument.patches import Function, replace_once
from replaykit._instrument.patches.audit import REQUEST_EVENT
from replaykit._instrument.patches.sending import Client, Request, begin, watching_strand
from replaykit._instrument.patches.tap import Arrival
from replaykit._instrument.request_log import Served

_LONGEST_LINE = 2**26


def patch(module: ModuleType) -> None:
    replace_once(module.ClientSession, "_request", _request)


async def _request(
    send: Function, session: Any, /, method: str, str_or_url: Any, **options: Any
) -> Any:
    strand = watching_strand()
    request = _read_request(session, method, str_or_url, options) if strand else None
    sending = begin(strand, request) if strand and request else None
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


def _read_request(session: Any, method: str, url: Any, options: dict[str, Any]) -> Request | None:
    """None if aiohttp will reject it, which it can then say in its own words."""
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
        return Arrival(response, response.status, response.headers, response.content.iter_any())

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
