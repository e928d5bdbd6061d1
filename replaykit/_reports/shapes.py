"""How the shape of a tool's result has changed: its fields and their types, and not their values.

A recording goes on being served after the real tool has changed, so this is how we notice. What
varies between two honest results is no change: a null, an empty list, or a list's length.
"""

import json
from collections.abc import Iterator
from contextlib import suppress

from replaykit._runs.values.tree import Plain

_TYPES = {bool: "boolean", int: "number", float: "number", str: "string", list: "array"}


def json_type(value: Plain) -> str:
    """As JSON Schema calls it, except that an integer is a number."""
    return "null" if value is None else _TYPES.get(type(value), "object")


def shape_changes(old: Plain, new: Plain) -> list[str]:
    """Each change in a few words, such as `total is gone`."""
    return list(_changes(_parsed(old), _parsed(new), ""))


def _changes(old: Plain, new: Plain, path: str) -> Iterator[str]:
    if old is None or new is None:
        return
    if json_type(old) != json_type(new):
        yield f"{path or 'the result'} went from {json_type(old)} to {json_type(new)}"
    elif isinstance(old, list) and old and new:
        yield from _changes(_typical(old), _typical(new), f"{path}[]")
    elif isinstance(old, dict):
        for key in old | new:
            place = f"{path}.{key}" if path else key
            if key not in new:
                yield f"{place} is gone"
            elif key not in old:
                yield f"{place} is new"
            else:
                yield from _changes(old[key], new[key], place)


def _typical(items: list[Plain]) -> Plain:
    """One item that has every field that any of them has."""
    if not all(isinstance(item, dict) for item in items):
        return items[0]
    merged: dict[str, Plain] = {}
    for item in items:
        for key, value in item.items():
            if merged.get(key) is None:
                merged[key] = value
    return merged


def _parsed(result: Plain) -> Plain:
    """Many tools return their data as JSON text."""
    if isinstance(result, str) and result.startswith(("{", "[")):
        with suppress(ValueError):
            return json.loads(result)
    return result
