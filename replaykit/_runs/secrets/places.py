"""Walk through a run, and tell of each text what the names above it say about it.

The walk rewrites as it goes, and shares every part in which nothing changed. It serves first to
find a run's secrets, changing nothing, and then to hide them.

A value's name is usually its key. It may also stand beside the value: in the selector of a form's
field that the value is typed into, in a table's header, or in the SQL that a row belongs to.
"""

import functools
import operator
import re
from collections.abc import Callable
from typing import Any

import attrs

from replaykit._runs.secrets.labels import looks_like_password
from replaykit._runs.secrets.names import (
    NO_SECRETS,
    NUMBER_VALUES,
    Names,
    Secrecy,
    is_secret_part,
    words,
)
from replaykit._runs.secrets.tables import is_header, parameter_columns, selected_columns
from replaykit._runs.values.tree import Typed

_HEADER_NAME = re.compile(r"\w+(-\w+)+|authorization|cookie", re.IGNORECASE)
_VARIABLE_NAME = re.compile(r"[A-Za-z_/][\w./:-]{1,80}")
_SECRECIES = (Secrecy.SECRET, Secrecy.LIKELY, Secrecy.HEADER, Secrecy.LISTED, *NUMBER_VALUES)
# Fields of a run that hold names from the program, which a weak password could happen to equal.
_OUR_WORDS = frozenset(
    {"agent", "carried", "defaults", "delivery", "effect", "history", "name", "refreshed", "status"}
    | {"content_type", "cuts", "dispatcher", "endpoint", "request", "request_links", "wrapped_as"}
    | {"contacts", "covers", "within"}
)
_NUMBERS = frozenset({int, float, bool, type(None)})
_TEXTLESS = _NUMBERS - {int}
# `{"name": "DB_PASSWORD", "value": ...}` and `{"selector": "#password", "text": ...}` each name
# their own value.
_ENTRY_VALUES = frozenset({"value", "Value", "text", "keys", "input_text", "new_value"})
_ENTRY_NAME = re.compile(
    r"(^|_)(name|key|css|element|field|label|locator|placeholder|selector|target|type|xpath)(_id)?$"
)
_MOST_TYPED_WORDS = 5
_HEADER_KEYS = frozenset({"columns", "column_names", "cols", "fields", "header", "headers"})
_SQL_KEYS = frozenset({"sql", "query", "statement", "operation"})
_COLUMN_KEYS = _HEADER_KEYS | _SQL_KEYS
_SMALLEST_CARD = 3 * 10**13


@attrs.define(eq=False)
class Place:
    """Where a text stands, which decides how it is treated."""

    secrecy: Secrecy = Secrecy.ORDINARY
    field: str = ""
    """The name that makes it secret."""
    is_near_secret: bool = False
    """Whether it is somewhere inside a table that has a secret's name."""
    is_key: bool = False
    columns: tuple["Place", ...] = ()
    """The place of each cell, if the lists here are a table's rows."""
    inner: dict[str, "Place"] = attrs.field(factory=dict)
    """The places of the fields that have been met here."""

    @property
    def is_hidden(self) -> bool:
        return self.secrecy is Secrecy.SECRET or self.secrecy is Secrecy.LISTED

    @property
    def is_ordinary(self) -> bool:
        return self.secrecy in (Secrecy.ORDINARY, Secrecy.RECORD) and not self.is_near_secret

    @property
    def may_be_secret(self) -> bool:
        return self.is_hidden or self.secrecy in NUMBER_VALUES


Change = Callable[[str, Place], str]


def rewritten(value: Any, names: Names, change: Change, smallest: int = _SMALLEST_CARD) -> Any:
    """Return a text, a tree or any part of a run, with *change* applied to each text and key.

    An integer counts as a text if it has a secret's name, or is at least *smallest*.
    """
    walk = _Walk(names, change, smallest)
    return walk.visit(value, walk.ordinary)


class _Walk:
    def __init__(self, names: Names, change: Change, smallest: int) -> None:
        self.ordinary = Place()
        self._key = Place(is_key=True)
        self._names = names
        self._change = change
        self._smallest = smallest
        self._new_keys: dict[Any, Any] = {}

    def visit(self, node: Any, place: Place) -> Any:
        cls = type(node)
        if cls is str:
            return self._change(node, place)
        if cls is dict:
            return self._table(node, place)
        if cls is int:
            is_named = place is not self.ordinary and place.may_be_secret
            return self._number(node, place) if is_named or node >= self._smallest else node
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
        if new is text:
            return number
        return int(new) if new.isdigit() else new

    def _table(self, table: dict[Any, Any], place: Place) -> dict[Any, Any]:
        changes = {}
        header = None if _COLUMN_KEYS.isdisjoint(table) else _columns_in(table)
        for key, item in table.items():
            if key not in self._new_keys:
                self._new_keys[key] = self.visit(key, self._key)
            inner = place.inner.get(key) or self._place_of(key, place)
            if key in _ENTRY_VALUES and not inner.is_hidden:
                inner = self._entry_place(table, key, inner)
            if header and inner.is_ordinary and _may_be_rows(_content(item), header):
                inner = self._rows_place(header) or inner
            new = self.visit(item, inner)
            if new is not item or self._new_keys[key] != key:
                changes[key] = new
        if not changes:
            return table
        return {self._new_keys[key]: item for key, item in (table | changes).items()}

    def _sequence(self, items: list[Any] | tuple[Any, ...], place: Place) -> Any:
        if not items:
            return items
        first = _content(items[0])
        has_header = type(first) is list and place.is_ordinary and is_header(first)
        if has_header and not place.columns and (rows := self._rows_place(first)):
            new = [self.visit(items[0], place), *(self.visit(row, rows) for row in items[1:])]
        elif _is_pair(items) and not place.is_hidden and self._is_telling(items[0]):
            name, value = items
            new = [self.visit(name, place), self.visit(value, self._place_of(name, place))]
        elif len(items) == len(place.columns) and type(first) not in (list, dict):
            new = list(map(self.visit, items, place.columns))
        else:
            new = [self.visit(item, place) for item in items]
        return items if _are_same(new, items) else type(items)(new)

    def _is_telling(self, name: str) -> bool:
        return self._names.secrecy(name) not in (Secrecy.ORDINARY, Secrecy.RECORD)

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
            if not (old := getattr(record, name)):
                continue
            own_place = place
            if name == "outcome":
                own_place = self._result_place(record, place)
            elif name == "arguments" and "code" in old and hasattr(record, "name"):
                own_place = self._arguments_place(record.name, place)
            if (new := self.visit(old, own_place)) is not old:
                changes[name] = new
        return attrs.evolve(record, **changes) if changes else record

    def _result_place(self, call: Any, otherwise: Place) -> Place:
        """What `get_api_key()` or `get_env("DB_PASSWORD")` returns is named by its call.

        It has to look like a secret too, because `reset_password` may only say `done`.
        """
        if not isinstance(call.outcome, str | int):
            for key in _SQL_KEYS.intersection(call.arguments):
                if isinstance(sql := call.arguments[key], str):
                    return self._rows_place(selected_columns(sql)) or otherwise
            return otherwise
        for name in (call.name, *call.arguments.values()):
            if isinstance(name, str) and _VARIABLE_NAME.fullmatch(name):
                secrecy = self._names.secrecy(name.rpartition("/")[2])
                if secrecy in _SECRECIES and secrecy not in NUMBER_VALUES:
                    return Place(Secrecy.LIKELY, name)
                # What `send_otp` or `get_card` returns, unless it is all digits, is an id.
                if secrecy in NUMBER_VALUES and not re.search("[A-Za-z]", str(call.outcome)):
                    return Place(Secrecy.PIN if secrecy is Secrecy.CODE else secrecy, name)
        return otherwise

    def _arguments_place(self, tool: str, otherwise: Place) -> Place:
        """In `verify_otp(code=...)`, the tool's name says what kind of code it is."""
        for name in (tool, f"{tool}_code"):
            if self._names.secrecy(name) in (Secrecy.PIN, Secrecy.CODE):
                return Place(inner={"code": Place(Secrecy.CODE, "code")})
        return otherwise

    def _entry_place(self, table: dict[Any, Any], value_key: str, otherwise: Place) -> Place:
        value = table[value_key]
        is_setting = value_key.lower() == "value"
        if not is_setting and isinstance(value, str) and value.count(" ") >= _MOST_TYPED_WORDS:
            return otherwise  # Such as an article whose name is "Reset your password".
        for key, name in table.items():
            if isinstance(name, str) and isinstance(key, str) and _names_an_entry(key):
                if is_setting and self._is_telling(name):
                    return self._place_of(name, self.ordinary)
                if field := self._names.of_form_field(name):
                    return self._place_of(field, self.ordinary)
        return otherwise

    def _rows_place(self, header: list[str]) -> Place | None:
        columns = tuple(self._place_of(name, self.ordinary) for name in header)
        is_plain = all(each.secrecy in NO_SECRETS for each in columns)
        return None if is_plain else Place(columns=columns)

    def _place_of(self, name: Any, outer: Place) -> Place:
        if not isinstance(name, str):
            return outer
        if name not in outer.inner:
            outer.inner[name] = self._new_place(name, outer)
        return outer.inner[name]

    def _new_place(self, name: str, outer: Place) -> Place:
        if name.endswith("]"):  # A form's `user[password]`, or a selector.
            name = self._names.of_form_field(name) or name
        secrecy = self._names.secrecy(name)
        if secrecy in (Secrecy.LISTED, Secrecy.KEPT):
            return Place(secrecy, name)
        if outer.secrecy is Secrecy.LISTED:
            return outer
        if outer.secrecy is Secrecy.KEPT and secrecy in (Secrecy.RECORD, *NUMBER_VALUES):
            return outer
        is_near_secret = outer.is_hidden or outer.is_near_secret
        if is_near_secret and is_secret_part(name):
            return Place(Secrecy.SECRET, name)
        if secrecy is not Secrecy.ORDINARY:
            return Place(secrecy, name, is_near_secret)
        if outer.secrecy in NUMBER_VALUES and name.lower() in ("number", "value", "code"):
            return outer
        if is_near_secret:
            return Place(is_near_secret=True)
        if outer.secrecy in (Secrecy.LIKELY, Secrecy.HEADER) and is_secret_part(name):
            return Place(Secrecy.LIKELY, name)
        return outer if outer.secrecy is Secrecy.KEPT else self.ordinary


def _content(node: Any) -> Any:
    """Return the items of a tuple, which a tree holds as a `Typed` node. Anything else stays."""
    return node.data if type(node) is Typed and node.kind != "mapping" else node


def _may_be_rows(value: Any, header: list[str]) -> bool:
    """Return whether a value is a list, other than one of column names such as a sort order."""
    return isinstance(value, list) and not all(cell in header for cell in value)


def _columns_in(table: dict[Any, Any]) -> list[str]:
    """Return the names that a header or a statement gives to the rows that stand beside it."""
    for key, item in table.items():
        if key in _SQL_KEYS and isinstance(item, str):
            return parameter_columns(item)
        if key in _HEADER_KEYS and isinstance(header := _content(item), list):
            names = [each.get("name") if isinstance(each, dict) else each for each in header]
            return [name if isinstance(name, str) else "" for name in names]
    return []


@functools.lru_cache(maxsize=1024)
def _names_an_entry(key: str) -> bool:
    return _ENTRY_NAME.search(words(key)) is not None


def _are_same(new: list[Any], old: list[Any] | tuple[Any, ...]) -> bool:
    return all(map(operator.is_, new, old))


def _is_pair(items: list[Any] | tuple[Any, ...]) -> bool:
    """Return whether it is a name and its value, such as `["X-Api-Key", ...]`."""
    if len(items) != 2 or not isinstance(items[0], str):
        return False
    is_password = isinstance(items[1], str) and looks_like_password(items[1])
    return is_password or _HEADER_NAME.fullmatch(items[0]) is not None


@functools.cache
def _content_fields(cls: Any) -> tuple[str, ...]:
    fields = attrs.fields(cls) if attrs.has(cls) else ()
    return tuple(f.name for f in fields if f.name not in _OUR_WORDS and f.type not in _NUMBERS)
