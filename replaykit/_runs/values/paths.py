"""Dotted paths, such as `request.messages.-1.content`, into data and into live objects.

Each step is a key of a mapping, a position in a list or tuple, or else an attribute. A path that
leads nowhere gives `MISSING`, since None is a value like any other.
"""

import enum
import re
from collections.abc import Iterator, Mapping, MutableMapping, MutableSequence
from typing import Any, Final

from replaykit._runs.values.tree import Plain, children


class _Missing(enum.Enum):
    MISSING = enum.auto()


MISSING: Final = _Missing.MISSING


def lookup(value: Any, path: str) -> Any:
    """What is at *path*, or MISSING. A key may itself contain dots, or be empty."""
    if type(value) is dict and path and path in value:  # As for nearly every agent's message.
        return value[path]
    return _walk(value, path.split(".") if path else [])


def _walk(value: Any, steps: list[str]) -> Any:
    if not steps or value is MISSING:
        return value
    if isinstance(value, Mapping):
        for taken in range(len(steps), 0, -1):
            key = ".".join(steps[:taken])
            if key in value and (found := _walk(value[key], steps[taken:])) is not MISSING:
                return found
        return MISSING
    key, *rest = steps
    if isinstance(value, list | tuple) and re.fullmatch(r"-?\d+", key):
        index = int(key)
        return _walk(value[index], rest) if -len(value) <= index < len(value) else MISSING
    if value is None or type(value) in (str, int, float, bool, list):
        return MISSING
    return _walk(getattr(value, key, MISSING), rest)


def assign(value: Any, path: str, part: Any) -> None:
    """Put *part* at a path inside an object that is ours to change."""
    parent_path, _, key = path.rpartition(".")
    parent = lookup(value, parent_path)
    if isinstance(parent, MutableMapping):
        parent[key] = part
    elif isinstance(parent, MutableSequence):
        parent[int(key)] = part
    else:
        object.__setattr__(parent, key, part)


def leaves(value: Plain, path: str = "") -> Iterator[tuple[str, Plain]]:
    """Each scalar and each empty container, with its path."""
    if isinstance(value, dict | list) and value:
        for child_path, child in children(value, path):
            yield from leaves(child, child_path)
    else:
        yield path, value


def keyed_leaves(value: Plain) -> Iterator[tuple[str | int, Plain]]:
    """The `leaves`, each with only its own key or index. To spell out paths takes far longer."""
    waiting: list[tuple[str | int, Plain]] = [("", value)]
    while waiting:
        key, node = waiting.pop()
        if isinstance(node, dict) and node:
            waiting += reversed(node.items())
        elif isinstance(node, list) and node:
            waiting += reversed(list(enumerate(node)))
        else:
            yield key, node
