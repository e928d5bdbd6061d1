"""An httpx or httpx2 client through which an agent's tools work.

Each request is a call. Its name is the method and the path without ids, such as
`GET /orders/{id}`, and its arguments are the ids, the query and the fields of the body.
"""

import datetime as dt
import email.parser
import email.policy
import functools
import inspect
import json
import math
import re
import sys
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import suppress
from typing import Any
from urllib.parse import parse_qs

from replaykit._intercept.frameworks import Adapter, is_a
from replaykit._intercept.hooks import (
    Call,
    Hook,
    WrapOptions,
    is_test_run,
    mark_as_wrapped,
    parse_if_json,
)
from replaykit._llm.request import is_from_sdk, recognise

_READING_METHODS = ("GET", "HEAD", "OPTIONS", "QUERY")
# Any other segment of a path says which one is meant, and so is an argument.
_FIXED_SEGMENT = re.compile(r"[A-Za-z_.:-]{0,32}|v\d[a-z\d.]{0,8}")


class Http(Adapter):
    needs = "httpx 0.28"

    def wrap(self, thing: Any, options: WrapOptions) -> Any:
        if is_a(thing, "httpx.BaseClient", "httpx2.BaseClient"):
            return _wrap_client(thing, options)
        return None


def _wrap_client(client: Any, options: WrapOptions) -> Any:
    """Hook a client's `send`, through which all of its requests go."""
    if not mark_as_wrapped(client):
        return client
    base = next(cls for cls in type(client).__mro__ if cls.__name__ == "BaseClient")
    library = sys.modules[base.__module__.partition(".")[0]]

    def hook(request: Any) -> Hook:
        name = f"{request.method} {_route(client, request)[0]}"
        return options.spec(name, None, read_only=request.method in _READING_METHODS)

    def send(request: Any, **kwargs: Any) -> Any:
        execute = functools.partial(type(client).send, client, request, **kwargs)
        if _is_for_a_model(request):
            return execute()
        if is_test_run():
            request.read()
        return hook(request).call(_Request(library, client, request), execute)

    async def asend(request: Any, **kwargs: Any) -> Any:
        execute = functools.partial(type(client).send, client, request, **kwargs)
        if _is_for_a_model(request):
            return await execute()
        if is_test_run():
            await request.aread()
        return await hook(request).acall(_Request(library, client, request), execute)

    client.send = asend if inspect.iscoroutinefunction(client.request) else send
    return client


def _is_for_a_model(request: Any) -> bool:
    """Check for a request of a model's SDK, which may share the client with the tools."""
    if not is_from_sdk(request.headers):
        return False
    content = getattr(request, "_content", b"")  # A body that is streamed must not be used up.
    return recognise(request.method, request.url.path, request.headers, content) is not None


def _route(client: Any, request: Any) -> tuple[str, dict[str, Any]]:
    """Return the path with its ids taken out, as `/orders/{id}`, and those ids by name."""
    url, base = request.url, client.base_url
    is_home = url.host == base.host and url.path.startswith(base.path)
    segments = url.path.removeprefix(base.path if is_home else "/").split("/")
    values: dict[str, Any] = {}
    for index, segment in enumerate(segments):
        if not _FIXED_SEGMENT.fullmatch(segment):
            name = f"id{len(values) + 1}" if values else "id"
            values[name], segments[index] = segment, f"{{{name}}}"
    if not is_home:
        values = {"host": url.host, **values}
    return "/" + "/".join(segments), values


class _Request(Call):
    def __init__(self, library: Any, client: Any, request: Any) -> None:
        super().__init__(request)
        self._library, self._client = library, client

    def arguments(self) -> dict[str, Any]:
        request = self.given
        found = _route(self._client, request)[1]
        for part, fields in (
            ("query", _form_fields(request.url.query)),
            ("body", _body_fields(request)),
        ):
            taken = set(found)
            for name, value in fields.items():
                found[f"{part}_{name}" if name in taken else name] = value
        return found

    def record(self, result: Any, store: Callable[[Any], Any]) -> None:
        _record_response(self._library, result, store)

    def error_to_record(self, error: BaseException) -> BaseException:
        """Return an HTTP error without its request, whose headers may hold a key."""
        if not isinstance(error, self._library.HTTPError):
            return error
        bare: Any = Exception.__new__(type(error), *error.args)
        if hasattr(error, "response"):
            bare.response = _response_as_data(error.response)
        return bare  # type: ignore[no-any-return]

    def served(self, value: Any) -> Any:
        return _response_from_data(self._library, value, self.given)

    def served_error(self, error: Any) -> Any:
        if isinstance(error, self._library.HTTPError):
            error.request = self.given
            if hasattr(error, "response"):
                error.response = self.served(error.response)
        raise error


def _body_fields(request: Any) -> dict[str, Any]:
    """Return the fields of a JSON, form or multipart body. Any other is `body`."""
    kind, content = request.headers.get("content-type", ""), getattr(request, "_content", None)
    if content is None:  # In production, a body that is streamed is left to its sender.
        return {}
    if kind.startswith("application/x-www-form-urlencoded"):
        return _form_fields(content)
    if kind.startswith("multipart/"):
        return _multipart_fields(kind, content)
    body = parse_if_json(_text_if_any(content))
    if isinstance(body, dict):
        return body
    return {"body": body} if content else {}


def _form_fields(encoded: bytes) -> dict[str, Any]:
    fields = parse_qs(encoded.decode(errors="replace"), keep_blank_values=True)
    return _unwrap_single_values(fields)


def _multipart_fields(kind: str, content: bytes) -> dict[str, Any]:
    """Return the fields and files of a multipart body, without its random boundary."""
    parser = email.parser.BytesParser(policy=email.policy.HTTP)
    message: Any = parser.parsebytes(f"Content-Type: {kind}\r\n\r\n".encode() + content)
    fields: dict[str, list[Any]] = {}
    for part in message.iter_parts():
        value = _text_if_any(part.get_payload(decode=True))
        if filename := part.get_filename():
            value = {"filename": filename, "content": value}
        name = part.get_param("name", "part", header="content-disposition")
        fields.setdefault(name, []).append(value)
    return _unwrap_single_values(fields)


def _unwrap_single_values(fields: dict[str, list[Any]]) -> dict[str, Any]:
    return {name: values[0] if len(values) == 1 else values for name, values in fields.items()}


def _text_if_any(content: bytes) -> Any:
    try:
        return content.decode()
    except UnicodeDecodeError:
        return content


# An HTTP response as plain data with no headers, and back.

_KEYS = {"status_code", "error", "json", "text", "content"}
_MOST_IN_PRODUCTION = 16 * 2**20


def _record_response(library: Any, response: Any, record: Callable[[Any], Any]) -> None:
    """Record a response now or, if it is streamed, as much as was read when it closes."""
    if response.is_closed:
        record(_response_as_data(response))
        return

    def end(raw: bytes) -> None:
        with suppress(Exception):  # The call stays unfinished, and is refused when served.
            whole = library.Response(response.status_code, headers=response.headers, content=raw)
            record(_response_as_data(whole))

    bases = (_Tee, library.SyncByteStream, library.AsyncByteStream)
    response.stream = type("Tee", bases, {})(response.stream, end)


def _response_as_data(response: Any) -> dict[str, Any]:
    """Return a response's status and body as plain data, with no headers."""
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


def _response_from_data(library: Any, value: Any, request: Any) -> Any:
    """Make a response from its recorded form. A fake may be the body alone."""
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
    """A response's stream that keeps what is read from it, and passes that to *end* on closing."""

    def __init__(self, stream: Any, end: Callable[[bytes], None]) -> None:
        self._stream, self._end = stream, end
        self._taken = bytearray()
        self._most = math.inf if is_test_run() else _MOST_IN_PRODUCTION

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


ADAPTER = Http()
