"""Turn a live value into a tree, without changing it, consuming it or raising."""

import datetime as dt
import io
import os
from collections import defaultdict, deque
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from replaykit._runs.values import kinds
from replaykit._runs.values.classes import name_of
from replaykit._runs.values.tree import Tree, Typed

MAX_DEPTH = 64
_MAX_CYCLES = 20
_ATOMS = frozenset({type(None), bool, float, str, bytes})
_TEXT = frozenset({str})
# Built-in exceptions keep these outside `args` and `__dict__`.
_ERROR_FIELDS: dict[type, tuple[str, ...]] = {
    OSError: ("errno", "strerror", "filename", "filename2"),
    UnicodeError: ("encoding", "object", "start", "end", "reason"),
    ImportError: ("msg", "name", "path"),
    SyntaxError: ("msg", "filename", "lineno", "offset", "text"),
    StopIteration: ("value",),
    SystemExit: ("code",),
}


class UploadName(str):
    """A file's name that is to be stored by content, as a `Path` would be."""


def encode(value: Any, *, uploads: bool = False) -> Tree:
    """With *uploads*, files are stored by content. What cannot be stored becomes opaque."""
    if type(value) in _ATOMS:
        return value
    return _Encoder(uploads).encode(value)


class _Encoder:
    def __init__(self, uploads: bool) -> None:
        self._uploads = uploads
        self._parents: set[int] = set()
        self._cycles = 0

    def encode(self, value: Any) -> Tree:
        cls = type(value)
        if cls in _ATOMS or (cls is int and -(2**63) <= value < 2**64):
            return value
        # The paths through a tangle of cycles are countless, and the value is lost anyway.
        if id(value) in self._parents or self._cycles > _MAX_CYCLES:
            self._cycles += 1
            return Typed("opaque", name_of(cls), None, "it contains itself")
        if len(self._parents) >= MAX_DEPTH:
            return Typed("opaque", name_of(cls), None, f"it is nested over {MAX_DEPTH} deep")
        self._parents.add(id(value))
        try:
            return self._compound(cls, value)
        except Exception as error:
            return Typed("opaque", name_of(cls), None, f"reading it raised {type(error).__name__}")
        finally:
            self._parents.discard(id(value))

    def _compound(self, cls: type, value: Any) -> Tree:
        if cls is list:
            return [self.encode(item) for item in value]
        if cls is dict and _TEXT.issuperset(map(type, value)):
            return {k: v if type(v) in _ATOMS else self.encode(v) for k, v in value.items()}
        if self._uploads and (upload := _upload(value)):
            return upload
        kind = kinds.kind_of(cls)
        data, state = getattr(self, f"_{kind}")(value)
        return Typed(kind, name_of(cls), data, state)

    def _attributes(self, value: Any) -> dict[str, Tree]:
        state: Any = object.__getstate__(value)
        parts = state if isinstance(state, tuple) else (state,)
        return {key: self.encode(item) for part in parts for key, item in (part or {}).items()}

    # One method a kind. Each gives the `data` and `state` of a `Typed` node.

    def _enum(self, value: Any) -> tuple[Tree, Tree]:
        return self.encode(value.value), None

    def _text(self, value: Any) -> tuple[Tree, Tree]:
        return str(value), None

    def _secret(self, value: Any) -> tuple[Tree, Tree]:
        return self.encode(value.get_secret_value()), None

    def _moment(self, value: Any) -> tuple[Tree, Tree]:
        if type(value) is dt.date:
            return value.isoformat(), None
        state = {"zone": getattr(value.tzinfo, "key", None), "fold": value.fold}
        if isinstance(value.tzinfo, dt.timezone):
            name = value.tzname()
            state |= {} if name == str(dt.timezone(value.utcoffset())) else {"label": name}
        return value.isoformat(), state

    def _duration(self, value: dt.timedelta) -> tuple[Tree, Tree]:
        return value.total_seconds(), [value.days, value.seconds, value.microseconds]

    def _scalar(self, value: Any) -> tuple[Tree, Tree]:
        attributes = self._attributes(value)
        if isinstance(value, int):
            # Python refuses to print very long integers in decimal.
            return (int.__repr__(value) if value.bit_length() < 10_000 else hex(value)), attributes
        if isinstance(value, str):
            return str.__str__(value), attributes
        return (float(value) if isinstance(value, float) else bytes(value)), attributes

    def _namedtuple(self, value: Any) -> tuple[Tree, Tree]:
        return self.encode(dict(zip(value._fields, value, strict=True))), None

    def _sequence(self, value: Any) -> tuple[Tree, Tree]:
        base: Any = kinds.base_of(type(value), kinds.SEQUENCES)
        items = [self.encode(item) for item in base.__iter__(value)]
        if base in (set, frozenset):
            items.sort(key=repr)
        state: dict[str, Tree] = {"attributes": self._attributes(value)}
        if base is deque:
            state["maxlen"] = value.maxlen
        return items, state

    def _mapping(self, value: Any) -> tuple[Tree, Tree]:
        base: Any = kinds.base_of(type(value), kinds.MAPPINGS)
        pairs = [[self.encode(key), self.encode(item)] for key, item in base.items(value)]
        state: dict[str, Tree] = {"attributes": self._attributes(value)}
        if base is defaultdict:
            factory = value.default_factory
            known = factory in kinds.DEFAULT_FACTORIES.values()
            state["factory"] = factory.__name__ if known else self.encode(factory)
        return (dict(pairs) if all(type(key) is str for key, _ in pairs) else pairs), state

    def _object(self, value: Any) -> tuple[Tree, Tree]:
        return self._attributes(value), None

    def _model(self, value: Any) -> tuple[Tree, Tree]:
        extra = value.__pydantic_extra__
        state = {
            "given": sorted(value.model_fields_set),
            "extra": None if extra is None else list(extra),
            "private": self.encode(value.__pydantic_private__),
        }
        return self.encode({**vars(value), **(extra or {})}), state

    def _error(self, value: BaseException) -> tuple[Tree, Tree]:
        attributes = self._attributes(value)
        for cls, names in _ERROR_FIELDS.items():
            for name in names if isinstance(value, cls) else ():
                if (field := getattr(value, name, None)) is not None:
                    attributes[name] = self.encode(field)
        message = ""
        with suppress(Exception):
            message = str(value)
        return message, {"args": self.encode(list(value.args)), "attributes": attributes}

    def _opaque(self, value: Any) -> tuple[Tree, Tree]:
        if isinstance(value, Iterator) and not isinstance(value, io.IOBase):
            return None, "reading it would use it up"
        if isinstance(value, dt.date | dt.time):
            return value.isoformat(), "only the standard date and time classes are stored"
        # It cannot be rebuilt, but a wrong amount inside it should still be seen.
        visible = {
            key: self.encode(item)
            for key, item in getattr(value, "__dict__", {}).items()
            if not key.startswith("_") and kinds.kind_of(type(item)) in ("scalar", "text", "moment")
        }
        if isinstance(value, io.IOBase) and isinstance(name := getattr(value, "name", None), str):
            visible = {"name": name}
        return visible or None, "it is not a data class"


def _upload(value: Any) -> Typed | None:
    if isinstance(value, Path | UploadName) and os.path.isfile(value):
        form = "path" if isinstance(value, Path) else "name"
        name, content = str(value), Path(value).read_bytes()
    elif isinstance(value, io.IOBase) and value.readable() and value.seekable():
        position = value.tell()
        read = value.read()
        value.seek(position)
        form = "text" if isinstance(read, str) else "binary"
        content = read.encode() if isinstance(read, str) else read
        name = given if isinstance(given := getattr(value, "name", None), str) else "upload"
    else:
        return None
    state = {"form": form, "name": Path(name).name, "content": content}
    return Typed("upload", name_of(type(value)), name, state)
