"""botocore, through which boto3 reaches Amazon Bedrock.

We replace `send` on its HTTP session, which comes after signing and before parsing. So boto3 reads
a served response, and retries a failed request, exactly as it does a real one.
"""

import copy
import io
from collections.abc import Iterator
from types import ModuleType
from typing import Any

from replaykit._instrument.patches import Function, replace_once
from replaykit._instrument.patches.sending import Client, Request, begin, watching_strand
from replaykit._instrument.patches.tap import Arrival
from replaykit._instrument.request_log import Served

_CONNECTION_FAILURES = ("ConnectTimeoutError", "EndpointConnectionError", "ConnectionClosedError")


def patch(module: ModuleType) -> None:
    replace_once(module.URLLib3Session, "send", _send)


def _send(send: Function, session: Any, /, request: Any) -> Any:
    strand = watching_strand()
    if strand is None:
        return send(session, request)
    headers = {}
    for name, value in request.headers.items():
        headers[name.lower()] = value.decode("latin-1") if isinstance(value, bytes) else value
    sending = begin(strand, Request(request.method, request.url, headers, _content(request.body)))
    if sending is None:
        return send(session, request)
    return sending.run(_Botocore(send, session, request))


def _content(body: Any) -> bytes | str:
    """A file, which may be an upload of any size, is not read."""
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
        if request.stream_output:
            return Arrival(response, status, headers, iter(response.raw.stream()))
        return Arrival(response, status, headers, iter([response.content]), is_whole=True)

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
