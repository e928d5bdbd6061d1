"""Forms for the standard library's containers that are built on neither `list` nor `dict`."""

import re
import types
from typing import Any

from replaykit._runs.values.classes import attributes_of, blank, with_attributes
from replaykit._runs.values.forms.form import Form, Parts


def _wrapper_parts(value: Any) -> Parts:
    attributes = attributes_of(value)
    return attributes.pop("data"), attributes


def _wrapper(cls: type, data: Any, attributes: dict[str, Any]) -> Any:
    return with_attributes(blank(cls), {"data": data, **attributes})


def _chain_parts(value: Any) -> Parts:
    """Its content is what a look-up finds. The separate maps rebuild it."""
    return dict(value), attributes_of(value)


def _chain(cls: type, _: Any, attributes: dict[str, Any]) -> Any:
    return with_attributes(blank(cls), attributes)


def _bounds(value: range | slice) -> Parts:
    return [value.start, value.stop, value.step], None


def _items(value: Any) -> Parts:
    return list(value), None


_WRAPPER = Form(_wrapper_parts, _wrapper, covers_subclasses=True)
_BOUNDS = Form(_bounds, lambda cls, bounds, _: cls(*bounds))

FORMS = {
    "collections.UserDict": _WRAPPER,
    "collections.UserList": _WRAPPER,
    "collections.UserString": _WRAPPER,
    "collections.ChainMap": Form(_chain_parts, _chain, covers_subclasses=True),
    "builtins.range": _BOUNDS,
    "builtins.slice": _BOUNDS,
    "builtins.dict_keys": Form(_items, lambda _, keys, __: dict.fromkeys(keys).keys()),
    "builtins.dict_values": Form(_items, lambda _, values, __: dict(enumerate(values)).values()),
    "builtins.dict_items": Form(_items, lambda _, pairs, __: dict(pairs).items()),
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
