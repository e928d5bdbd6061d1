"""Walk through a run, and tell for each text what the names around it say about it.

A text's *place* says whether it stands under a secret's name. That name is usually its key. It may
also stand beside the value: in the selector of a form's field that the value is typed into, in a
table's header, in the SQL that a row belongs to, or in the call that returned it.

`rewrite_texts` applies a function to each text with its place, and shares every part in which
nothing changed. So the same walk serves first to find a run's secrets and then to hide them.
"""

import functools
import operator
import re
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import attrs

from replaykit._run.model import ToolCall
from replaykit._run.scanning import is_header, parameter_columns, selected_columns
from replaykit._run.secrets import (
    NO_SECRETS,
    NUMBER_VALUES,
    Names,
    Secrecy,
    is_secret_part,
    looks_like_password,
    words,
)
from replaykit._run.tree import Typed

T = TypeVar("T")

_SMALLEST_CARD = 3 * 10**13
# Fields of a run that hold names from the program, which a weak password could happen to equal.
_NAME_FIELDS = frozenset(
    {"agent", "carried", "defaults", "delivery", "effect", "history", "name", "refreshed", "status"}
    | {"content_type", "cuts", "dispatcher", "endpoint", "request", "request_links", "wrapped_as"}
    | {"contacts", "covers", "within"}
)
_TEXTLESS = frozenset({float, bool, type(None)})

# `{"name": "DB_PASSWORD", "value": ...}` and `{"selector": "#password", "text": ...}` are
# *entries*: tables that name their own value.
_ENTRY_VALUE_KEYS = frozenset({"value", "Value", "text", "keys", "input_text", "new_value"})
_ENTRY_NAME_KEY = re.compile(
    r"(^|_)(name|key|css|element|field|label|locator|placeholder|selector|target|type|xpath)(_id)?$"
)
_MOST_TYPED_WORDS = 5
_HEADER_KEYS = frozenset({"columns", "column_names", "cols", "fields", "header", "headers"})
_SQL_KEYS = frozenset({"sql", "query", "statement", "operation"})
_COLUMN_KEYS = _HEADER_KEYS | _SQL_KEYS
_HTTP_HEADER_NAME = re.compile(r"\w+(-\w+)+|authorization|cookie", re.IGNORECASE)
_VARIABLE_NAME = re.compile(r"[A-Za-z_/][\w./:-]{1,80}")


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
        """Whether any text here is a secret, whatever it looks like."""
        return self.secrecy is Secrecy.SECRET or self.secrecy is Secrecy.LISTED

    @property
    def is_ordinary(self) -> bool:
        return self.secrecy in (Secrecy.ORDINARY, Secrecy.RECORD) and not self.is_near_secret

    @property
    def may_be_secret(self) -> bool:
        """Whether even a short text or a small integer here may be a secret."""
        return self.is_hidden or self.secrecy in NUMBER_VALUES


Change = Callable[[str, Place], str]


def rewrite_texts(value: T, names: Names, change: Change, smallest: int = _SMALLEST_CARD) -> T:
    """Return a text, a tree or any part of a run, with *change* applied to each text and key.

    An integer counts as a text if it has a secret's name, or is at least *smallest*.
    """
    places = _Places(names)
    rewritten: T = _Walk(places, change, smallest).visit(value, places.ordinary)
    return rewritten


class _Walk:
    """Visits each part of a value. A method returns its part itself if nothing in it changed."""

    def __init__(self, places: "_Places", change: Change, smallest: int) -> None:
        self._places = places
        self._change = change
        self._smallest = smallest
        self._key_place = Place(is_key=True)
        self._new_keys: dict[Any, Any] = {}
        """The rows of a table repeat their keys, and each is visited once."""

    def visit(self, node: Any, place: Place) -> Any:
        cls = type(node)
        if cls is str:
            return self._change(node, place)
        if cls is int:
            is_named = place is not self._places.ordinary and place.may_be_secret
            return self._number(node, place) if is_named or node >= self._smallest else node
        if cls in _TEXTLESS:
            return node
        if isinstance(node, dict):
            return self._table(node, place)
        if isinstance(node, (list, tuple)):
            return self._sequence(node, place)
        if cls is Typed:
            return self._typed(node, place)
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
        new_keys, changes = self._new_keys, {}
        header = None if _COLUMN_KEYS.isdisjoint(table) else _columns_in(table)
        for key, item in table.items():
            if key not in new_keys:
                new_keys[key] = self.visit(key, self._key_place)
            inner = place.inner.get(key) or self._places.of_field(key, place)
            if key in _ENTRY_VALUE_KEYS and not inner.is_hidden:
                inner = self._places.of_entry_value(table, key) or inner
            if header and inner.is_ordinary and _may_be_rows(_content(item), header):
                inner = self._places.of_rows(header) or inner
            new = self.visit(item, inner)
            if new is not item or new_keys[key] != key:
                changes[key] = new
        if not changes:
            return table
        return {new_keys[key]: item for key, item in (table | changes).items()}

    def _sequence(self, items: Any, place: Place) -> Any:
        new = list(map(self.visit, items, self._places.of_items(items, place))) if items else ()
        return items if all(map(operator.is_, new, items)) else type(items)(new)

    def _typed(self, node: Typed, place: Place) -> Typed:
        if node.kind == "mapping" and isinstance(node.data, list):
            data = self._pairs(node.data, place)
        elif node.kind == "secret":
            data = self.visit(node.data, Place(Secrecy.LISTED, node.class_name))
        else:
            data = self.visit(node.data, place)
        state = self.visit(node.state, self._places.ordinary)
        if data is node.data and state is node.state:
            return node
        return Typed(node.kind, node.cls, data, state)

    def _pairs(self, pairs: list[list[Any]], place: Place) -> list[list[Any]]:
        """Visit a mapping whose keys are not all texts."""
        new = [
            [self.visit(key, self._key_place), self.visit(item, self._places.of_field(key, place))]
            for key, item in pairs
        ]
        return pairs if new == pairs else new

    def _record(self, record: Any, place: Place) -> Any:
        """Visit one of our own attrs objects, such as a turn, a verdict or a criterion."""
        changes = {}
        own_places = self._places.of_call(record) if type(record) is ToolCall else {}
        for name in _content_fields(record.__class__):
            old = getattr(record, name)
            if old and (new := self.visit(old, own_places.get(name) or place)) is not old:
                changes[name] = new
        return attrs.evolve(record, **changes) if changes else record


class _Places:
    """The rules by which a value gets its place. Each gives None if it does not apply."""

    def __init__(self, names: Names) -> None:
        self.ordinary = Place()
        self._names = names

    def of_field(self, name: Any, outer: Place) -> Place:
        """Return the place of the value under a key, in a table that stands at *outer*."""
        if not isinstance(name, str):
            return outer
        if name not in outer.inner:
            outer.inner[name] = self._of_new_field(name, outer)
        return outer.inner[name]

    def _of_new_field(self, name: str, outer: Place) -> Place:
        if name.endswith("]"):  # A form's `user[password]`, or a selector.
            name = self._names.of_form_field(name) or name
        secrecy = self._names.secrecy(name)
        # The project's own word comes first, and covers what is inside.
        if secrecy in (Secrecy.LISTED, Secrecy.KEPT):
            return Place(secrecy, name)
        if outer.secrecy is Secrecy.LISTED:
            return outer
        if outer.secrecy is Secrecy.KEPT and secrecy in (Secrecy.RECORD, *NUMBER_VALUES):
            return outer
        is_near_secret = outer.is_hidden or outer.is_near_secret
        if is_near_secret and is_secret_part(name):  # As in `credentials.key`.
            return Place(Secrecy.SECRET, name)
        if secrecy is not Secrecy.ORDINARY:
            return Place(secrecy, name, is_near_secret)
        if outer.secrecy in NUMBER_VALUES and name.lower() in ("number", "value", "code"):
            return outer  # As in `card.number`.
        if is_near_secret:
            return Place(is_near_secret=True)
        if outer.secrecy in (Secrecy.LIKELY, Secrecy.HEADER) and is_secret_part(name):
            return Place(Secrecy.LIKELY, name)  # As in `token.value`.
        return outer if outer.secrecy is Secrecy.KEPT else self.ordinary

    def of_items(self, items: Sequence[Any], place: Place) -> Sequence[Place]:
        """Return the place of each item of a list, which may be a table, a row or a pair."""
        first = _content(items[0])
        has_header = type(first) is list and place.is_ordinary and is_header(first)
        if has_header and not place.columns and (rows := self.of_rows(first)):
            return [place] + [rows] * (len(items) - 1)
        if _is_name_and_value(items) and not place.is_hidden and self._says_anything(items[0]):
            return place, self.of_field(items[0], place)
        if len(items) == len(place.columns) and type(first) not in (list, dict):
            return place.columns
        return [place] * len(items)

    def of_rows(self, header: list[str]) -> Place | None:
        """Return the place of a table's rows, if one of its columns has a secret's name."""
        columns = tuple(self.of_field(name, self.ordinary) for name in header)
        is_plain = all(each.secrecy in NO_SECRETS for each in columns)
        return None if is_plain else Place(columns=columns)

    def of_entry_value(self, table: dict[Any, Any], value_key: str) -> Place | None:
        """Return the place of an entry's value, if another of its fields names it as a secret."""
        value = table[value_key]
        is_setting = value_key.lower() == "value"
        if not is_setting and isinstance(value, str) and value.count(" ") >= _MOST_TYPED_WORDS:
            return None  # Such as an article whose name is "Reset your password".
        for key, name in table.items():
            if isinstance(name, str) and isinstance(key, str) and _names_an_entry(key):
                if is_setting and self._says_anything(name):
                    return self.of_field(name, self.ordinary)
                if field := self._names.of_form_field(name):
                    return self.of_field(field, self.ordinary)
        return None

    def of_call(self, call: ToolCall) -> dict[str, Place | None]:
        """Return the places that a call's tool and arguments give to its own fields."""
        return {"arguments": self._of_arguments(call), "outcome": self._of_result(call)}

    def _of_arguments(self, call: ToolCall) -> Place | None:
        """Take the `code` in `verify_otp(code=...)` for the kind of code that the tool names."""
        for name in (call.name, f"{call.name}_code") if "code" in call.arguments else ():
            if self._names.secrecy(name) in (Secrecy.PIN, Secrecy.CODE):
                return Place(inner={"code": Place(Secrecy.CODE, "code")})
        return None

    def _of_result(self, call: ToolCall) -> Place | None:
        """Name the rows that a query returns by its columns, and a bare result by its call.

        What `get_api_key()` or `get_env("DB_PASSWORD")` returns has to look like a secret too,
        because `reset_password` may only say `done`.
        """
        if not isinstance(call.outcome, (str, int)):
            for key in _SQL_KEYS.intersection(call.arguments):
                if isinstance(sql := call.arguments[key], str):
                    return self.of_rows(selected_columns(sql))
            return None
        for name in (call.name, *call.arguments.values()):
            if isinstance(name, str) and _VARIABLE_NAME.fullmatch(name):
                secrecy = self._names.secrecy(name.rpartition("/")[2])
                if secrecy in (Secrecy.SECRET, Secrecy.LIKELY, Secrecy.HEADER, Secrecy.LISTED):
                    return Place(Secrecy.LIKELY, name)
                # What `send_otp` or `get_card` returns, unless it is all digits, is an id.
                if secrecy in NUMBER_VALUES and not re.search("[A-Za-z]", str(call.outcome)):
                    return Place(Secrecy.PIN if secrecy is Secrecy.CODE else secrecy, name)
        return None

    def _says_anything(self, name: str) -> bool:
        """Return whether a name says that its value is a secret, or that it is none."""
        return self._names.secrecy(name) not in (Secrecy.ORDINARY, Secrecy.RECORD)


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
    return _ENTRY_NAME_KEY.search(words(key)) is not None


def _is_name_and_value(items: Sequence[Any]) -> bool:
    """Return whether a list reads as a pair such as `["X-Api-Key", ...]`."""
    if len(items) != 2 or not isinstance(items[0], str):
        return False
    is_password = isinstance(items[1], str) and looks_like_password(items[1])
    return is_password or _HTTP_HEADER_NAME.fullmatch(items[0]) is not None


@functools.cache
def _content_fields(cls: Any) -> tuple[str, ...]:
    """Return the fields of an attrs class that can hold the user's data."""
    fields = attrs.fields(cls) if attrs.has(cls) else ()
    skipped_types = _TEXTLESS | {int}
    return tuple(
        f.name for f in fields if f.name not in _NAME_FIELDS and f.type not in skipped_types
    )
