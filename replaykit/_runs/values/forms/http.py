"""Forms for the requests and responses of HTTP clients, which their errors carry.

Only what has already arrived is stored: no stream is read. Headers are pairs of a name and a value,
and a body is text where it can be, so that redaction finds the secrets in both.
"""

import datetime as dt
import sys
from typing import Any

from replaykit._runs.values.forms.form import Form, Parts, Unstorable

_UNREAD = "its body has not been read"


def _library(cls: type) -> Any:
    return sys.modules[cls.__module__.partition(".")[0]]


def _readable(body: bytes | None) -> str | bytes | None:
    try:
        return None if body is None else body.decode()
    except UnicodeDecodeError:
        return body


def _as_sent(body: str | bytes) -> bytes:
    return body.encode() if isinstance(body, str) else body


def _pairs(items: Any) -> list[list[Any]]:
    return [[str.__str__(name), value] for name, value in items]


def _httpx_request_parts(request: Any) -> Parts:
    body = _readable(vars(request).get("_content"))
    return {"method": request.method, "url": str(request.url), "body": body}, request.headers


def _httpx_request(cls: Any, content: dict[str, Any], headers: Any) -> Any:
    request = cls(content["method"], content["url"], content=content["body"])
    request.headers = headers
    return request


def _httpx_response_parts(response: Any) -> Parts:
    attributes = vars(response)
    if "_content" not in attributes and not response.is_closed:
        raise Unstorable(_UNREAD)
    content = {"status_code": response.status_code, "body": _readable(attributes.get("_content"))}
    extensions = response.extensions
    return content, {
        "headers": response.headers,
        "request": attributes.get("_request"),
        "history": response.history,
        "extensions": {k: v for k, v in extensions.items() if isinstance(v, bytes)},
    }


def _httpx_response(cls: Any, content: dict[str, Any], state: dict[str, Any]) -> Any:
    # The headers come afterwards, or a body that was compressed would be decompressed again.
    headers = state.pop("headers")
    if content["body"] is None:
        response = cls(content["status_code"], stream=_library(cls).ByteStream(b""), **state)
        response.close()
    else:
        response = cls(content["status_code"], content=_as_sent(content["body"]), **state)
    response.headers = headers
    response.elapsed = dt.timedelta()
    return response


def _prepared_parts(request: Any) -> Parts:
    body = request.body if isinstance(request.body, str | bytes) else None
    return {"method": request.method, "url": request.url, "body": body}, request.headers


def _prepared(cls: Any, content: dict[str, Any], headers: Any) -> Any:
    request = cls()
    request.method, request.url, request.body = content["method"], content["url"], content["body"]
    request.headers = headers
    return request


_RESPONSE_ATTRIBUTES = ("headers", "url", "reason", "encoding", "history", "request")


def _requests_response_parts(response: Any) -> Parts:
    body = vars(response)["_content"]
    if body is False and response.raw is not None:
        raise Unstorable(_UNREAD)
    state = {name: getattr(response, name) for name in _RESPONSE_ATTRIBUTES}
    state["cookies"] = [[each.name, each.value] for each in response.cookies]
    return {"status_code": response.status_code, "body": _readable(body or b"")}, state


def _requests_response(cls: Any, content: dict[str, Any], state: dict[str, Any]) -> Any:
    response = cls()
    response.status_code = content["status_code"]
    vars(response).update(_content=_as_sent(content["body"]), _content_consumed=True)
    for name in _RESPONSE_ATTRIBUTES:
        setattr(response, name, state[name])
    response.cookies.update(dict(state["cookies"]))
    return response


def _from_pairs(cls: Any, pairs: list[list[Any]], _: None) -> Any:
    return cls([tuple(pair) for pair in pairs])


def _aiohttp_headers(cls: Any, pairs: list[list[Any]], _: None) -> Any:
    return cls(_from_pairs(_library(cls).CIMultiDict, pairs, None))


_URL = Form(lambda url: (str(url), None), lambda cls, text, _: cls(text))
_HEADERS = Form(lambda headers: (_pairs(headers.items()), None), _from_pairs)

FORMS = {
    "requests.PreparedRequest": Form(_prepared_parts, _prepared),
    "requests.Response": Form(_requests_response_parts, _requests_response),
    "requests.CaseInsensitiveDict": _HEADERS,
    "urllib3.HTTPHeaderDict": _HEADERS,
    "yarl.URL": _URL,
    "multidict.CIMultiDict": _HEADERS,
    "multidict.CIMultiDictProxy": Form(_HEADERS.take_apart, _aiohttp_headers),
}
for _package in ("httpx", "httpx2"):
    FORMS |= {
        f"{_package}.URL": _URL,
        f"{_package}.Headers": Form(lambda each: (_pairs(each.multi_items()), None), _from_pairs),
        f"{_package}.Request": Form(_httpx_request_parts, _httpx_request),
        f"{_package}.Response": Form(_httpx_response_parts, _httpx_response),
    }
