"""The classes that are stored in a way of their own: well-known ones, and those a user registers.

A *form* is a pair of functions: one takes an instance apart into data, and one puts it together
again. Below, `_x_parts` and `_build_x` are the two halves of the form for an x.

A well-known class is listed as `package.Class`, so that we import none of these libraries, and so
that it may move within its package. A recording names only the class. Which code rebuilds it is
decided here, and never by the file.
"""

import base64
import datetime as dt
import functools
import io
import quopri
import re
import sys
import types
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NoReturn, TypeVar

from attrs import frozen

from replaykit._errors import ReplaykitError, UsageError
from replaykit._run.classes import attributes_of, blank, kind_of, with_attributes

Parts = tuple[Any, Any]
"""What a reader would call a value's content, and whatever else it takes to rebuild it.

Criteria see only the first. Both are live values, which are encoded in their turn.
"""


class Unstorable(Exception):
    """A form cannot take this instance apart. The message says why, and quotes none of it."""


@frozen
class Form:
    """How the instances of one class are taken apart into data, and put together again."""

    take_apart: Callable[[Any], Parts]
    put_together: Callable[[Any, Any, Any], Any]
    """It is given the class and the two parts."""
    covers_subclasses: bool = False


T = TypeVar("T")

_registered: dict[type, Form] = {}
_BY_ATTRIBUTES = Form(
    lambda value: (attributes_of(value), None),
    lambda cls, attributes, _: with_attributes(blank(cls), attributes),
    covers_subclasses=True,
)
_POINTER_BYTES = 8


def register_type(
    cls: type[T],
    *,
    to_data: Callable[[T], Any] | None = None,
    from_data: Callable[[Any], T] | None = None,
) -> type[T]:
    """Have the instances of a class recorded, compared and served. It also works as a decorator.

    Given only the class, its instances and those of its subclasses are stored by their attributes,
    and are rebuilt without calling a constructor.

    Args:
        to_data: Gives an instance's content, as anything that can be stored. Criteria see this.
        from_data: Makes an instance of that content. The two serve this class, not its subclasses.
    """
    if not isinstance(cls, type):
        raise UsageError(f"register_type takes a class, not a {type(cls).__name__}.")
    if callable(to_data) and callable(from_data):
        _registered[cls] = Form(
            lambda value: (to_data(value), None), lambda _, data, __: from_data(data)
        )
    elif to_data is not None or from_data is not None:
        raise UsageError("register_type needs a function for both to_data and from_data, or none.")
    elif kind_of(cls) == "opaque" and not _find_form(cls):
        if not _is_all_attributes(cls):
            raise UsageError(
                f"A {cls.__name__} holds more than its attributes. Give to_data and from_data."
            )
        _registered[cls] = _BY_ATTRIBUTES
    form_of.cache_clear()
    return cls


def _find_form(cls: type) -> Form | None:
    """Return the form of a class or of its nearest ancestor, if it has one."""
    for base in cls.__mro__:
        package = str(base.__module__).partition(".")[0]
        form = _registered.get(base) or _KNOWN.get(f"{package}.{base.__qualname__}")
        if form is _BY_ATTRIBUTES and not _is_all_attributes(cls):
            return None
        if form and (base is cls or form.covers_subclasses):
            # Such as numpy's float64, which is a float.
            is_plain_data = base not in _registered and kind_of(cls) in ("scalar", "text", "object")
            return None if is_plain_data else form
    return None


form_of = functools.lru_cache(maxsize=1024)(_find_form)


def _is_all_attributes(cls: type) -> bool:
    """Return whether an instance's attributes are all of its state.

    A class that keeps state in C, as a lock does, has larger instances than its attributes need.
    """
    pointers = int(cls.__dictoffset__ > 0) + int(cls.__weakrefoffset__ > 0)
    for base in cls.__mro__:
        slots = vars(base).get("__slots__", ())
        names = [slots] if isinstance(slots, str) else slots
        pointers += len(set(names) - {"__dict__", "__weakref__"})
    expected = object.__basicsize__ + pointers * _POINTER_BYTES
    return cls.__basicsize__ <= expected and not cls.__itemsize__


# Forms for numpy's arrays and scalars.
#
# Their content is Python's own numbers, texts and lists, so that a criterion compares an `int64` as
# the number that it is. A large array of numbers, such as an image, is stored as its bytes.

_MOST_LISTED = 100_000


def _array_parts(array: Any) -> Parts:
    from numpy.lib.format import dtype_to_descr

    dtype = "T" if array.dtype.kind == "T" else dtype_to_descr(array.dtype)
    return _array_content(array), [dtype, list(array.shape)]


def _array_content(array: Any) -> Any:
    """Return an array's items as Python's own values or, if they are many or wide, as bytes."""
    kind, width = array.dtype.kind, array.dtype.itemsize
    is_wider_than_python = (kind == "f" and width > 8) or (kind == "c" and width > 16)
    if is_wider_than_python or (kind in "biufcmM" and array.size > _MOST_LISTED):
        return array.tobytes()
    if kind == "f" and width < 8:
        # By way of its text, or the float32 49.9 would read as 49.900001525878906.
        return array.astype(str).astype(float).tolist()
    if kind == "M":
        return array.astype(str).tolist()
    if kind == "m":
        return array.astype("int64").tolist()
    if kind == "O":
        return array.ravel().tolist()
    return array.tolist()


def _build_array(_: type, content: Any, state: list[Any]) -> Any:
    import numpy
    from numpy.lib.format import descr_to_dtype

    dtype, shape = descr_to_dtype(state[0]), state[1]
    if isinstance(content, bytes) and dtype.kind in "biufcmM":
        return numpy.frombuffer(content, dtype).reshape(shape).copy()
    if dtype.kind == "O":
        return numpy.fromiter(content, dtype, len(content)).reshape(shape)
    if dtype.kind == "U":
        # A secret's placeholder may be longer than the text that it replaced.
        dtype = numpy.promote_types(dtype, numpy.array(content, str).dtype)
    return numpy.array(content, dtype).reshape(shape)


def _scalar_parts(scalar: Any) -> Parts:
    import numpy

    return _array_parts(numpy.asarray(scalar))


_NUMPY_FORMS = {
    "numpy.ndarray": Form(_array_parts, _build_array),
    "numpy.generic": Form(
        _scalar_parts, lambda *given: _build_array(*given)[()], covers_subclasses=True
    ),
}


# Forms for the exceptions that hold more than arguments and attributes that can be copied.
#
# As for any other exception, the content is the message.


def _validation_parts(error: Any) -> Parts:
    message = str(error)
    state = {"title": error.title, "errors": error.errors(include_url=False)}
    return message, state | {"hide_input": "input_value=" not in message}


def _build_validation_error(cls: Any, _: str, state: dict[str, Any]) -> Any:
    lines = [_validation_line(cls, each) for each in state["errors"]]
    return cls.from_exception_data(state["title"], lines, hide_input=state["hide_input"])


def _validation_line(cls: Any, problem: dict[str, Any]) -> dict[str, Any]:
    """Return one problem as pydantic takes it, with its wording if that is not pydantic's own."""
    from pydantic_core import PydanticCustomError

    with suppress(KeyError, TypeError):
        if cls.from_exception_data("", [problem]).errors()[0]["msg"] == problem["msg"]:
            return problem
    custom = PydanticCustomError(problem["type"], problem["msg"], problem.get("ctx"))
    return problem | {"type": custom}


def _urllib_parts(error: Any) -> Parts:
    state = {"url": error.filename, "code": error.code, "msg": error.msg, "hdrs": error.hdrs}
    # A body that is still on the network is the caller's to read.
    is_at_hand = isinstance(error.fp, io.BytesIO) and not error.fp.closed
    return str(error), state | {"body": error.fp.getvalue() if is_at_hand else None}


class _UnrecordedBody(io.RawIOBase):
    def readinto(self, buffer: Any) -> NoReturn:
        raise ReplaykitError(
            "The body of this HTTPError was not recorded, because reading it would have used it "
            "up. Read it inside the tool."
        )


def _build_urllib_error(cls: type, _: str, state: dict[str, Any]) -> Any:
    from urllib.error import HTTPError

    body: Any = _UnrecordedBody() if state["body"] is None else io.BytesIO(state["body"])
    error = blank(cls)
    HTTPError.__init__(error, state["url"], state["code"], state["msg"], state["hdrs"], body)
    return error


def _urllib3_parts(error: Any) -> Parts:
    """Take apart an error that lies inside one of requests'. Its connection is left out."""
    attributes = attributes_of(error)
    handles = [name for name in ("pool", "conn") if name in attributes]
    args = [each for each in error.args if not any(each is attributes[name] for name in handles)]
    return str(error), attributes | dict.fromkeys(handles) | {"args": tuple(args)}


_ERROR_FORMS = {
    "pydantic_core.ValidationError": Form(_validation_parts, _build_validation_error),
    "urllib.HTTPError": Form(_urllib_parts, _build_urllib_error, covers_subclasses=True),
    "urllib3.HTTPError": Form(
        _urllib3_parts,
        lambda cls, _, attributes: with_attributes(blank(cls), attributes),
        covers_subclasses=True,
    ),
}


# Forms for the requests and responses of HTTP clients, which their errors carry.
#
# Only what has already arrived is stored: no stream is read. Headers are pairs of a name and a
# value, and a body is text where it can be, so that redaction finds the secrets in both.

_UNREAD = "its body has not been read"


def _library(cls: type) -> Any:
    """Return the package that a class comes from, such as httpx or httpx2."""
    return sys.modules[cls.__module__.partition(".")[0]]


def _as_text_if_possible(body: bytes | None) -> str | bytes | None:
    try:
        return None if body is None else body.decode()
    except UnicodeDecodeError:
        return body


def _as_sent(body: str | bytes) -> bytes:
    return body.encode() if isinstance(body, str) else body


def _header_pairs(items: Any) -> list[list[Any]]:
    return [[str.__str__(name), value] for name, value in items]


def _httpx_request_parts(request: Any) -> Parts:
    body = _as_text_if_possible(vars(request).get("_content"))
    return {"method": request.method, "url": str(request.url), "body": body}, request.headers


def _build_httpx_request(cls: Any, content: dict[str, Any], headers: Any) -> Any:
    request = cls(content["method"], content["url"], content=content["body"])
    request.headers = headers
    return request


def _httpx_response_parts(response: Any) -> Parts:
    attributes = vars(response)
    if "_content" not in attributes and not response.is_closed:
        raise Unstorable(_UNREAD)
    content = {
        "status_code": response.status_code,
        "body": _as_text_if_possible(attributes.get("_content")),
    }
    extensions = response.extensions
    return content, {
        "headers": response.headers,
        "request": attributes.get("_request"),
        "history": response.history,
        "extensions": {k: v for k, v in extensions.items() if isinstance(v, bytes)},
    }


def _build_httpx_response(cls: Any, content: dict[str, Any], state: dict[str, Any]) -> Any:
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


def _build_prepared(cls: Any, content: dict[str, Any], headers: Any) -> Any:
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
    return {"status_code": response.status_code, "body": _as_text_if_possible(body or b"")}, state


def _build_requests_response(cls: Any, content: dict[str, Any], state: dict[str, Any]) -> Any:
    response = cls()
    response.status_code = content["status_code"]
    vars(response).update(_content=_as_sent(content["body"]), _content_consumed=True)
    for name in _RESPONSE_ATTRIBUTES:
        setattr(response, name, state[name])
    response.cookies.update(dict(state["cookies"]))
    return response


def _from_pairs(cls: Any, pairs: list[list[Any]], _: None) -> Any:
    return cls([tuple(pair) for pair in pairs])


def _build_aiohttp_headers(cls: Any, pairs: list[list[Any]], _: None) -> Any:
    return cls(_from_pairs(_library(cls).CIMultiDict, pairs, None))


_URL = Form(lambda url: (str(url), None), lambda cls, text, _: cls(text))
_HEADERS = Form(lambda headers: (_header_pairs(headers.items()), None), _from_pairs)

_HTTP_FORMS = {
    "requests.PreparedRequest": Form(_prepared_parts, _build_prepared),
    "requests.Response": Form(_requests_response_parts, _build_requests_response),
    "requests.CaseInsensitiveDict": _HEADERS,
    "urllib3.HTTPHeaderDict": _HEADERS,
    "yarl.URL": _URL,
    "multidict.CIMultiDict": _HEADERS,
    "multidict.CIMultiDictProxy": Form(_HEADERS.take_apart, _build_aiohttp_headers),
}
for _package in ("httpx", "httpx2"):
    _HTTP_FORMS |= {
        f"{_package}.URL": _URL,
        f"{_package}.Headers": Form(
            lambda each: (_header_pairs(each.multi_items()), None), _from_pairs
        ),
        f"{_package}.Request": Form(_httpx_request_parts, _build_httpx_request),
        f"{_package}.Response": Form(_httpx_response_parts, _build_httpx_response),
    }


# The form of an e-mail message.
#
# Its content is its headers and its `body`, which for a multipart message is the list of its parts.
# The body is stored as it reads, not as it travels, so that criteria and redaction can see into it.

# Nobody chooses these. They are served, but not compared.
_MECHANICAL = ("date", "message-id", "mime-version", "content-type", "content-transfer-encoding")
_POLICIES = ("compat32", "default", "SMTP", "SMTPUTF8", "HTTP", "strict")
_ENCODERS: dict[str, Any] = {"base64": base64.encodebytes, "quoted-printable": quopri.encodestring}


def _message_parts(message: Any) -> Parts:
    import email.policy

    headers = [[name, str(value)] for name, value in message.items()]
    content: dict[str, Any] = {}
    for name, value in headers:
        if name.lower() not in _MECHANICAL:
            content[name] = f"{content[name]}, {value}" if name in content else value
    content["body"] = _message_body(message)

    attributes = attributes_of(message)
    del attributes["_headers"], attributes["_payload"], attributes["_charset"]
    for name in _POLICIES:
        if message.policy is getattr(email.policy, name):
            attributes["policy"] = name
    return content, {"headers": headers, "attributes": attributes}


def _message_body(message: Any) -> Any:
    """Return a message's body as it reads, or the list of its parts."""
    if message.is_multipart() or not _transfer_encoding(message):
        return message.get_payload()
    body = message.get_payload(decode=True)
    if body is None or message.get_content_maintype() != "text":
        return body
    return body.decode(message.get_content_charset("ascii"), "surrogateescape")


def _build_message(cls: type, content: dict[str, Any], state: dict[str, Any]) -> Any:
    import email.policy

    message = with_attributes(blank(cls), state["attributes"])
    if message.policy not in _POLICIES:
        raise ValueError("its policy is not a standard one")
    message.policy = getattr(email.policy, message.policy)
    with_attributes(message, {"_headers": [], "_payload": None, "_charset": None})
    for name, value in state["headers"]:
        message.set_raw(*message.policy.header_store_parse(name, value))

    body = content["body"]
    if isinstance(body, str | bytes) and (encoding := _transfer_encoding(message)):
        if isinstance(body, str):
            body = body.encode(message.get_content_charset("ascii"), "surrogateescape")
        body = _ENCODERS.get(encoding, bytes)(body)
    message.set_payload(body)
    return message


def _transfer_encoding(message: Any) -> str:
    return str(message.get("Content-Transfer-Encoding", "")).strip().lower()


_MAIL_FORMS = {"email.Message": Form(_message_parts, _build_message, covers_subclasses=True)}


# Forms for the standard library's containers that are built on neither `list` nor `dict`.


def _wrapper_parts(value: Any) -> Parts:
    attributes = attributes_of(value)
    return attributes.pop("data"), attributes


def _build_wrapper(cls: type, data: Any, attributes: dict[str, Any]) -> Any:
    return with_attributes(blank(cls), {"data": data, **attributes})


def _chain_parts(value: Any) -> Parts:
    """Take apart a ChainMap. Its content is what a look-up finds, and its maps rebuild it."""
    return dict(value), attributes_of(value)


def _build_chain(cls: type, _: Any, attributes: dict[str, Any]) -> Any:
    return with_attributes(blank(cls), attributes)


def _bounds_parts(value: range | slice) -> Parts:
    return [value.start, value.stop, value.step], None


def _view_parts(value: Any) -> Parts:
    return list(value), None


_WRAPPER = Form(_wrapper_parts, _build_wrapper, covers_subclasses=True)
_BOUNDS = Form(_bounds_parts, lambda cls, bounds, _: cls(*bounds))

_STANDARD_FORMS = {
    "collections.UserDict": _WRAPPER,
    "collections.UserList": _WRAPPER,
    "collections.UserString": _WRAPPER,
    "collections.ChainMap": Form(_chain_parts, _build_chain, covers_subclasses=True),
    "builtins.range": _BOUNDS,
    "builtins.slice": _BOUNDS,
    "builtins.dict_keys": Form(_view_parts, lambda _, keys, __: dict.fromkeys(keys).keys()),
    "builtins.dict_values": Form(
        _view_parts, lambda _, values, __: dict(enumerate(values)).values()
    ),
    "builtins.dict_items": Form(_view_parts, lambda _, pairs, __: dict(pairs).items()),
    "builtins.mappingproxy": Form(
        lambda value: (dict(value), None), lambda _, items, __: types.MappingProxyType(items)
    ),
    "array.array": Form(
        lambda value: (value.tolist(), value.typecode), lambda cls, items, code: cls(code, items)
    ),
    "re.Pattern": Form(
        lambda value: (value.pattern, value.flags), lambda _, text, flags: re.compile(text, flags)
    ),
    "zoneinfo.ZoneInfo": Form(lambda value: (value.key, None), lambda cls, key, _: cls(key)),
}


# Forms for pandas: frames, series, their indexes and their scalars.
#
# A frame's content is its columns by name, and a series' is its values. Where the rows have labels
# of their own, those are content too, under `index`, beside the rest under `values`.


def _column_values(column: Any) -> Any:
    """Return the values of a series or an index: a numpy array, or else one of pandas' own."""
    import numpy

    return column.to_numpy() if isinstance(column.dtype, numpy.dtype) else column.array


def _table_parts(table: Any, values: Any, state: dict[str, Any]) -> Parts:
    """Return the parts of a frame or a series, with its rows' labels if it has any of its own."""
    import pandas

    state["attrs"] = table.attrs
    index = table.index
    if isinstance(index, pandas.RangeIndex) and index.identical(pandas.RangeIndex(len(index))):
        return values, state | {"rows": len(index)}
    return {"index": index, "values": values}, state


def _index_and_values(content: Any, state: dict[str, Any]) -> tuple[Any, Any]:
    import pandas

    if "rows" in state:
        return pandas.RangeIndex(state["rows"]), content
    return content["index"], content["values"]


def _series_parts(series: Any) -> Parts:
    return _table_parts(series, _column_values(series), {"name": series.name})


def _build_series(cls: Any, content: Any, state: dict[str, Any]) -> Any:
    index, values = _index_and_values(content, state)
    series = cls(values, index=index, dtype=values.dtype, name=state["name"])
    series.attrs = state["attrs"]
    return series


def _frame_parts(frame: Any) -> Parts:
    columns = [_column_values(column) for _, column in frame.items()]
    names = frame.columns if frame.columns.is_unique else range(len(columns))
    return _table_parts(frame, dict(zip(names, columns, strict=True)), {"columns": frame.columns})


def _build_frame(cls: Any, content: Any, state: dict[str, Any]) -> Any:
    import pandas

    index, by_name = _index_and_values(content, state)
    columns = [pandas.Series(values, dtype=values.dtype) for values in by_name.values()]
    frame = cls(dict(enumerate(columns)), index=pandas.RangeIndex(len(index)))
    frame.index, frame.columns, frame.attrs = index, state["columns"], state["attrs"]
    return frame


def _index_parts(index: Any) -> Parts:
    return _column_values(index), {"name": index.name, "freq": getattr(index, "freqstr", None)}


def _build_index(cls: Any, values: Any, state: dict[str, Any]) -> Any:
    import pandas

    index = pandas.Index(values, dtype=values.dtype, name=state["name"], tupleize_cols=False)
    has_own_frequency = state["freq"] and cls is not pandas.PeriodIndex
    return cls(index, freq=state["freq"]) if has_own_frequency else index


def _range_parts(index: Any) -> Parts:
    return range(index.start, index.stop, index.step), index.name


def _multi_parts(index: Any) -> Parts:
    return [index.get_level_values(level) for level in range(index.nlevels)], None


def _extension_parts(array: Any) -> Parts:
    import pandas

    if pandas.api.types.pandas_dtype(str(array.dtype)) != array.dtype:
        raise Unstorable("its dtype cannot be made from its name")
    return array.tolist(), str(array.dtype)


def _build_extension(_: type, items: list[Any], dtype: str) -> Any:
    import pandas

    return pandas.array(items, dtype=dtype)


def _categorical_parts(array: Any) -> Parts:
    return array.tolist(), {"categories": array.categories, "ordered": array.ordered}


def _timestamp_parts(moment: Any) -> Parts:
    zone = None
    if moment.tzinfo is not None and not isinstance(moment.tzinfo, dt.timezone):
        zone = getattr(moment.tzinfo, "key", None) or getattr(moment.tzinfo, "zone", None)
    return moment.isoformat(), [zone, moment.unit]


def _build_timestamp(cls: Any, text: str, state: list[Any]) -> Any:
    zone, unit = state
    moment = cls(text).as_unit(unit)
    return moment.tz_convert(zone) if zone else moment


def _constant_form(name: str) -> Form:
    """Return the form of one of pandas' constants for a missing value."""

    def constant(*_: Any) -> Any:
        import pandas

        return getattr(pandas, name)

    return Form(lambda _: (None, None), constant)


_PANDAS_FORMS = {
    "pandas.DataFrame": Form(_frame_parts, _build_frame),
    "pandas.Series": Form(_series_parts, _build_series),
    "pandas.Index": Form(_index_parts, _build_index, covers_subclasses=True),
    "pandas.RangeIndex": Form(_range_parts, lambda cls, rows, name: cls.from_range(rows, name)),
    "pandas.MultiIndex": Form(_multi_parts, lambda cls, levels, _: cls.from_arrays(levels)),
    "pandas.ExtensionArray": Form(_extension_parts, _build_extension, covers_subclasses=True),
    "pandas.Categorical": Form(_categorical_parts, lambda cls, items, state: cls(items, **state)),
    "pandas.Timestamp": Form(_timestamp_parts, _build_timestamp),
    "pandas.Timedelta": Form(
        lambda span: (span.total_seconds(), span.to_timedelta64()), lambda cls, _, exact: cls(exact)
    ),
    "pandas.Period": Form(
        lambda period: (str(period), [period.ordinal, period.freqstr]),
        lambda cls, _, state: cls(ordinal=state[0], freq=state[1]),
    ),
    "pandas.Interval": Form(
        lambda interval: ([interval.left, interval.right], interval.closed),
        lambda cls, ends, closed: cls(*ends, closed=closed),
    ),
    "pandas.NAType": _constant_form("NA"),
    "pandas.NaTType": _constant_form("NaT"),
}


_KNOWN = _STANDARD_FORMS | _MAIL_FORMS | _HTTP_FORMS | _ERROR_FORMS | _NUMPY_FORMS | _PANDAS_FORMS
