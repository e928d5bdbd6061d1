"""Walk through a run, and tell of each text what the names above it say about it.

The walk rewrites as it goes, and shares every part in which nothing changed. It serves first to
find a run's secrets, changing nothing, and then to hide them.
"""

import functools
import operator
import re
from collections.abc import Callable
from typing import Any

import attrs

from replaykit._runs.secrets.names import Names, Secrecy, is_secret_part
from replaykit._runs.values.tree import Typed

_HEADER_NAME = re.compile(r"\w+(-\w+)+|authorization|cookie", re.IGNORECASE)
_VARIABLE_NAME = re.compile(r"[A-Za-z_/][\w./:-]{1,80}")
_SECRECIES = (Secrecy.SECRET, Secrecy.LIKELY, Secrecy.HEADER, Secrecy.LISTED)
# Fields of a run that hold names from the program, which a weak password could happen to equal.
_OUR_WORDS = frozenset(
    {"agent", "carried", "defaults", "delivery", "effect", "history", "name", "refreshed", "status"}
    | {"content_type", "cuts", "dispatcher", "endpoint", "request", "request_links", "wrapped_as"}
)
_NUMBERS = frozenset({int, float, bool, type(None)})
_TEXTLESS = _NUMBERS - {int}
# A table such as `{"name": "DB_PASSWORD", "value": ...}` names its own value.
_ENTRY_VALUES = ("value", "Value")
_ENTRY_NAMES = ("name", "Name", "key", "Key")


@attrs.define(eq=False)
class Place:
    """Where a text stands, which decides how it is treated."""

    secrecy: Secrecy = Secrecy.ORDINARY
    field: str = ""
    """The name that makes it secret."""
    is_near_secret: bool = False
    """Whether it is somewhere inside a table that has a secret's name."""
    is_key: bool = False
    inner: dict[str, "Place"] = attrs.field(factory=dict)
    """The places of the fields that have been met here."""

    @property
    def is_hidden(self) -> bool:
        return self.secrecy is Secrecy.SECRET or self.secrecy is Secrecy.LISTED


Change = Callable[[str, Place], str]


def rewritten(value: Any, names: Names, change: Change) -> Any:
    """A text, a tree or any part of a run, with *change* applied to each text and key."""
    walk = _Walk(names, change)
    return walk.visit(value, walk.ordinary)


class _Walk:
    def __init__(self, names: Names, change: Change) -> None:
        self.ordinary = Place()
        self._key = Place(is_key=True)
        self._names = names
        self._change = change
        self._new_keys: dict[Any, Any] = {}

    def visit(self, node: Any, place: Place) -> Any:
        cls = type(node)
        if cls is str:
            return self._change(node, place)
        if cls is dict:
            return self._table(node, place)
        if cls is int:
            return self._number(node, place) if place.is_hidden else node
        if cls in _TEXTLESS:
            return node
        if isinstance(node, list | tuple):
            return self._sequence(node, place)
        if cls is Typed:
            return self._typed(node, place)
        if isinstance(node, dict):
            return self._table(node, place)
        if isinstance(node, str):
            return self._change(node, place)
        if isinstance(node, bytes):
            text = node.decode(errors="surrogateescape")
            new = self._change(text, place)
            return node if new is text else new.encode(errors="surrogateescape")
        return self._record(node, place)

    def _number(self, number: int, place: Place) -> int | str:
        text = str(number)
        new = self._change(text, place)
        return number if new is text else new

    def _table(self, table: dict[Any, Any], place: Place) -> dict[Any, Any]:
        changes = {}
        for key, item in table.items():
            if key not in self._new_keys:
                self._new_keys[key] = self.visit(key, self._key)
            inner = place.inner.get(key) or self._place_of(key, place)
            if key in _ENTRY_VALUES and not inner.is_hidden:
                inner = self._entry_place(table, inner)
            new = self.visit(item, inner)
            if new is not item or self._new_keys[key] != key:
                changes[key] = new
        if not changes:
            return table
        return {self._new_keys[key]: item for key, item in (table | changes).items()}

    def _sequence(self, items: list[Any] | tuple[Any, ...], place: Place) -> Any:
        if not items:
            return items
        if isinstance(items, list) and _is_header(items) and not place.is_hidden:
            name, value = items
            new = [self.visit(name, place), self.visit(value, self._place_of(name, place))]
        else:
            new = [self.visit(item, place) for item in items]
        return items if _are_same(new, items) else type(items)(new)

    def _typed(self, node: Typed, place: Place) -> Typed:
        if node.kind == "mapping" and isinstance(node.data, list):
            data = [
                [self.visit(key, self._key), self.visit(item, self._place_of(key, place))]
                for key, item in node.data
            ]
        elif node.kind == "secret":
            data = self.visit(node.data, Place(Secrecy.LISTED, node.class_name))
        else:
            data = self.visit(node.data, place)
        state = self.visit(node.state, self.ordinary)
        if data is node.data and state is node.state:
            return node
        return Typed(node.kind, node.cls, data, state)

    def _record(self, record: Any, place: Place) -> Any:
        changes = {}
        for name in _content_fields(record.__class__):
            old = getattr(record, name)
            is_bare_result = name == "outcome" and isinstance(old, str)
            own_place = self._result_place(record, place) if is_bare_result else place
            if old and (new := self.visit(old, own_place)) is not old:
                changes[name] = new
        return attrs.evolve(record, **changes) if changes else record

    def _result_place(self, call: Any, otherwise: Place) -> Place:
        """What `get_api_key()` or `get_env("DB_PASSWORD")` returns is named by its call.

        It has to look like a secret too, because `reset_password` may only say `done`.
        """
        for name in (call.name, *call.arguments.values()):
            is_a_name = isinstance(name, str) and _VARIABLE_NAME.fullmatch(name)
            if is_a_name and self._names.secrecy(name.rpartition("/")[2]) in _SECRECIES:
                return Place(Secrecy.LIKELY, name)
        return otherwise

    def _entry_place(self, table: dict[Any, Any], otherwise: Place) -> Place:
        for key in _ENTRY_NAMES:
            if isinstance(name := table.get(key), str):
                named = self._place_of(name, self.ordinary)
                return otherwise if named is self.ordinary else named
        return otherwise

    def _place_of(self, name: Any, outer: Place) -> Place:
        if not isinstance(name, str):
            return outer
        if name not in outer.inner:
            outer.inner[name] = self._new_place(name, outer)
        return outer.inner[name]

    def _new_place(self, name: str, outer: Place) -> Place:
        secrecy = self._names.secrecy(name)
        if secrecy in (Secrecy.LISTED, Secrecy.KEPT):
            return Place(secrecy, name)
        if outer.secrecy is Secrecy.LISTED:
            return outer
        is_near_secret = outer.is_hidden or outer.is_near_secret
        if is_near_secret and is_secret_part(name):
            return Place(Secrecy.SECRET, name)
        if secrecy is not Secrecy.ORDINARY:
            return Place(secrecy, name, is_near_secret)
        if is_near_secret:
            return Place(is_near_secret=True)
        if outer.secrecy in (Secrecy.LIKELY, Secrecy.HEADER) and is_secret_part(name):
            return Place(Secrecy.LIKELY, name)
        return outer if outer.secrecy is Secrecy.KEPT else self.ordinary


def _are_same(new: list[Any], old: list[Any] | tuple[Any, ...]) -> bool:
    return all(map(operator.is_, new, old))


def _is_header(items: list[Any]) -> bool:
    """Whether it is a pair such as `["X-Api-Key", ...]`."""
    if len(items) != 2 or not isinstance(items[0], str):
        return False
    return _HEADER_NAME.fullmatch(items[0]) is not None


@functools.cache
def _content_fields(cls: Any) -> tuple[str, ...]:
    fields = attrs.fields(cls) if attrs.has(cls) else ()
    return tuple(f.name for f in fields if f.name not in _OUR_WORDS and f.type not in _NUMBERS)
