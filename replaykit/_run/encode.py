"""Turn a live value into a tree, without changing it, consuming it or raising.

The copy is made at once, because the caller may change the value afterwards. A part that cannot be
stored becomes an opaque node that says why. The encoder counts what it copies against a budget and
stops when that is spent, since a value that is small in memory may refer to one table a million
times.
"""

import datetime as dt
import io
import numbers
import os
from collections import defaultdict, deque
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from replaykit._run.classes import (
    DEFAULT_FACTORIES,
    MAPPINGS,
    SEQUENCES,
    attributes_of,
    base_of,
    is_struct_sequence,
    kind_of,
    library_base,
    name_of,
)
from replaykit._run.forms import Unstorable, form_of
from replaykit._run.tree import Tree, Typed

MAX_DEPTH = 64
_MAX_CYCLES = 20
_FIXED_SIZE = frozenset({type(None), bool, float})
_LEAST_INT, _MOST_INT = -(2**63), 2**64 - 1
_MOST_BYTES = 512 * 2**20
_NODE_BYTES = 200
_ITEM_BYTES = 48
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


class Budget:
    """Roughly how many more bytes may be copied. Several values can draw on one budget."""

    def __init__(self, size: int) -> None:
        self.left = size

    @property
    def is_spent(self) -> bool:
        return self.left < 0


class _OverBudget(Exception):
    pass


def encode(value: Any, *, uploads: bool = False, budget: Budget | None = None) -> Tree:
    """Return a value as a tree. With *uploads*, files are stored by their content."""
    budget = budget or Budget(_MOST_BYTES)
    if type(value) is str and len(value) <= budget.left:  # As most inputs and arguments are.
        budget.left -= len(value)
        return value
    if type(value) in _FIXED_SIZE or (type(value) is int and _LEAST_INT <= value <= _MOST_INT):
        return value
    try:
        return _Encoder(uploads, budget).encode(value)
    except _OverBudget:
        return _opaque(value, "it is too large")


def _opaque(value: Any, why: str) -> Typed:
    """Return the node for a value that cannot be stored, with the reason."""
    return Typed("opaque", name_of(type(value)), None, why)


class _Encoder:
    """Encodes one value, and keeps track of its depth, its cycles and its size."""

    def __init__(self, uploads: bool, budget: Budget) -> None:
        self._uploads = uploads
        self._budget = budget
        self._parents: set[int] = set()
        self._cycles = 0

    def encode(self, value: Any) -> Tree:
        cls = type(value)
        if cls is str or cls is bytes:
            self._spend(len(value))
            return value
        if cls in _FIXED_SIZE or (cls is int and _LEAST_INT <= value <= _MOST_INT):
            return value
        # The paths through a tangle of cycles are countless, and the value is lost anyway.
        if id(value) in self._parents or self._cycles > _MAX_CYCLES:
            self._cycles += 1
            return _opaque(value, "it contains itself")
        if len(self._parents) >= MAX_DEPTH:
            return _opaque(value, f"it is nested over {MAX_DEPTH} deep")
        self._parents.add(id(value))
        try:
            return self._compound(cls, value)
        except _OverBudget:
            raise
        except Unstorable as reason:
            return _opaque(value, str(reason))
        except Exception as error:
            return _opaque(value, f"reading it raised {type(error).__name__}")
        finally:
            self._parents.discard(id(value))

    def _spend(self, size: int) -> None:
        """Charge the budget, or raise if it is spent. Do this before anything large is copied."""
        self._budget.left -= size
        if self._budget.left < 0:
            raise _OverBudget

    def _compound(self, cls: type, value: Any) -> Tree:
        """Encode anything but a scalar that a tree holds as it is."""
        if cls is list or (cls is dict and _TEXT.issuperset(map(type, value))):
            return self._container(value)
        self._spend(_NODE_BYTES)
        if self._uploads and (upload := _upload(value)):
            self._spend(len(upload.state["content"]))
            return upload
        if form := form_of(cls):
            self._spend(_buffer_size(value))
            data, state = form.take_apart(value)
            return Typed("form", name_of(cls), self.encode(data), self.encode(state))
        kind = kind_of(cls)
        data, state = getattr(self, f"_encode_{kind}")(value)
        return Typed(kind, name_of(cls), data, state)

    def _container(self, value: Any) -> Tree:
        """Copy a list, or a dict whose keys are texts. Most of its items can stay as they are."""
        self._spend(_NODE_BYTES + _ITEM_BYTES * len(value))
        copy, text_size = value.copy(), 0
        for key, item in copy.items() if type(copy) is dict else enumerate(copy):
            if (cls := type(item)) is str:
                text_size += len(item)
            elif cls not in _FIXED_SIZE:
                copy[key] = self.encode(item)
        self._spend(text_size)
        return copy

    def _attributes(self, value: Any) -> dict[str, Tree]:
        attributes = attributes_of(value)
        self._spend(_ITEM_BYTES * len(attributes))
        return {name: self.encode(item) for name, item in attributes.items()}

    # One method for each kind of class. Each returns the `data` and `state` of a `Typed` node.

    def _encode_enum(self, value: Any) -> tuple[Tree, Tree]:
        return self.encode(value.value), None

    def _encode_text(self, value: Any) -> tuple[Tree, Tree]:
        """Encode a value that is rebuilt from its text, such as a path, a Decimal or a UUID."""
        base = library_base(type(value))
        if base is type(value):
            return str(value), None
        # A user's subclass may print itself in its own way, and have attributes of its own.
        own = getattr(value, "__dict__", {})
        return str(value), {"text": base.__str__(value), "attributes": self.encode(own)}

    def _encode_secret(self, value: Any) -> tuple[Tree, Tree]:
        return self.encode(value.get_secret_value()), None

    def _encode_moment(self, value: Any) -> tuple[Tree, Tree]:
        """Encode a date, a time or a datetime, with its zone."""
        if type(value) is dt.date:
            return value.isoformat(), None
        state = {"zone": getattr(value.tzinfo, "key", None), "fold": value.fold}
        if isinstance(value.tzinfo, dt.timezone):
            usual_label = str(dt.timezone(value.utcoffset()))
            if value.tzname() != usual_label:
                state["label"] = value.tzname()
        return value.isoformat(), state

    def _encode_duration(self, value: dt.timedelta) -> tuple[Tree, Tree]:
        return value.total_seconds(), [value.days, value.seconds, value.microseconds]

    def _encode_scalar(self, value: Any) -> tuple[Tree, Tree]:
        """Encode a huge integer, a bytearray, or an instance of a scalar's subclass."""
        attributes = self._attributes(value)
        if isinstance(value, int):
            # Python refuses to print very long integers in decimal.
            return (int.__repr__(value) if value.bit_length() < 10_000 else hex(value)), attributes
        if isinstance(value, float):
            return float(value), attributes
        self._spend(len(value))
        return (str.__str__(value) if isinstance(value, str) else bytes(value)), attributes

    def _encode_namedtuple(self, value: Any) -> tuple[Tree, Tree]:
        fields = dict(zip(value._fields, tuple.__iter__(value), strict=True))
        return self.encode(fields), self._attributes(value) or None

    def _encode_sequence(self, value: Any) -> tuple[Tree, Tree]:
        base: Any = base_of(type(value), SEQUENCES)
        self._spend(_ITEM_BYTES * base.__len__(value))
        items = [self.encode(item) for item in base.__iter__(value)]
        if base in (set, frozenset):
            items.sort(key=repr)
        state: dict[str, Tree] = {"attributes": self._attributes(value)}
        if base is deque:
            state["maxlen"] = value.maxlen
        if is_struct_sequence(type(value)):
            _, (_, more_fields) = value.__reduce__()
            state["more_fields"] = self.encode(more_fields)
        return items, state

    def _encode_mapping(self, value: Any) -> tuple[Tree, Tree]:
        base: Any = base_of(type(value), MAPPINGS)
        self._spend(_NODE_BYTES * base.__len__(value))
        pairs = [[self.encode(key), self.encode(item)] for key, item in base.items(value)]
        state: dict[str, Tree] = {"attributes": self._attributes(value)}
        if base is defaultdict:
            factory = value.default_factory
            known = factory in DEFAULT_FACTORIES.values()
            state["factory"] = factory.__name__ if known else self.encode(factory)
        if all(type(key) is str for key, _ in pairs):
            return dict(pairs), state
        return pairs, state

    def _encode_object(self, value: Any) -> tuple[Tree, Tree]:
        return self._attributes(value), None

    def _encode_model(self, value: Any) -> tuple[Tree, Tree]:
        """Encode a pydantic model."""
        extra = value.__pydantic_extra__
        state = {
            "given": sorted(value.model_fields_set),
            "extra": None if extra is None else list(extra),
            "private": self.encode(value.__pydantic_private__),
        }
        return self.encode({**vars(value), **(extra or {})}), state

    def _encode_error(self, value: BaseException) -> tuple[Tree, Tree]:
        attributes = self._attributes(value)
        for cls, names in _ERROR_FIELDS.items():
            if not isinstance(value, cls):
                continue
            for name in names:
                if (field := getattr(value, name, None)) is not None:
                    attributes[name] = self.encode(field)
        message = ""
        with suppress(Exception):
            message = str(value)
        return message, {"args": self.encode(list(value.args)), "attributes": attributes}

    def _encode_opaque(self, value: Any) -> tuple[Tree, Tree]:
        """Return what can be seen of a value that cannot be rebuilt, and why it cannot."""
        if isinstance(value, Iterator) and not isinstance(value, io.IOBase):
            return None, "reading it would use it up"
        if isinstance(value, dt.date | dt.time):
            return value.isoformat(), "only the standard date and time classes are stored"
        # It cannot be rebuilt, but a wrong amount inside it should still be seen.
        visible = {}
        for key, item in getattr(value, "__dict__", {}).items():
            if not key.startswith("_") and _is_single_value(item):
                visible[key] = self.encode(item)
        if isinstance(value, io.IOBase) and isinstance(name := getattr(value, "name", None), str):
            visible = {"name": name}
        return visible or None, "it is not a data class"


def _is_single_value(value: Any) -> bool:
    is_number = isinstance(value, numbers.Number)  # numpy's are too.
    return is_number or kind_of(type(value)) in ("scalar", "text", "moment")


def _buffer_size(value: Any) -> int:
    """Return an array's size in bytes, which is known before it is taken apart, or else 0."""
    return int(value.nbytes) if hasattr(type(value), "nbytes") else 0


def _upload(value: Any) -> Typed | None:
    """Return a path or an open file as a node with its content, or None for any other value."""
    if isinstance(value, Path | UploadName) and os.path.isfile(value):
        form = "path" if isinstance(value, Path) else "name"
        name, content = str(value), Path(value).read_bytes()
    elif isinstance(value, io.IOBase) and value.readable() and value.seekable():
        position = value.tell()
        read = value.read()
        value.seek(position)
        form = "text" if isinstance(read, str) else "binary"
        content = read.encode() if isinstance(read, str) else read
        given = getattr(value, "name", None)
        name = given if isinstance(given, str) else "upload"
    else:
        return None
    state = {"form": form, "name": Path(name).name, "content": content}
    return Typed("upload", name_of(type(value)), name, state)
