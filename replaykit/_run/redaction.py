"""Replace secrets with numbered placeholders. Every run passes through here before it is shown.

A run is walked twice. A secret may be recognisable only at its last appearance, so the first walk
finds them all. The second, which most runs do not need, hides each wherever it occurs. A secret
number gets digits in place of a placeholder: `numbers` says how and why.
"""

import functools
import itertools
import json
import operator
import os
import re
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any, TypeVar

import attrs

from replaykit._run import stand_ins as numbers
from replaykit._run.model import Run
from replaykit._run.secrets import (
    NO_SECRETS,
    NUMBER_VALUES,
    Finding,
    Names,
    Secrecy,
    by_column,
    by_label,
    by_shape,
    is_header,
    is_secret,
    is_secret_part,
    is_secret_variable,
    looks_like_password,
    matches,
    parameter_columns,
    selected_columns,
    words,
)
from replaykit._run.stand_ins import digits_of, with_digits
from replaykit._run.tree import Tree, Typed, nodes

# Walk through a run, and tell of each text what the names above it say about it.
#
# The walk rewrites as it goes, and shares every part in which nothing changed. It serves first to
# find a run's secrets, changing nothing, and then to hide them.
#
# A value's name is usually its key. It may also stand beside the value: in the selector of a form's
# field that the value is typed into, in a table's header, or in the SQL that a row belongs to.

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


# Replace secrets with numbered placeholders. Every run passes through here before it is shown.

T = TypeVar("T")

PLACEHOLDER = re.compile(r"<secret:(\d+)>")

_SHORTEST_IN_KEY = 12
_SHORTEST_VARIABLE = 12
_SHORTEST_SEARCHED = 8
_SMALLEST_PIN = 1000
_UNSEARCHED = (Secrecy.KEPT, Secrecy.PAGE)
_STRUCTURE = re.compile(r'\\n|\[\s*+\[|\],\s*+\[|"(?:value|text|sql|query)"')


@attrs.frozen
class Redaction:
    """A project's changes to what counts as a secret."""

    enabled: bool = True
    patterns: tuple[str, ...] = ()
    fields: tuple[str, ...] = ()
    keep: tuple[str, ...] = ()


@attrs.frozen
class KnownSecrets:
    """What was hidden in a scenario, so that its trials hide the same things in the same way."""

    replacements: dict[str, str] = attrs.field(factory=dict, repr=False)
    """The placeholder or stand-in for each secret that the scenario's files spell out."""
    places: tuple[str, ...] = ()
    """Where those secrets were found, such as `the field github_token`."""
    stand_ins: frozenset[str] = frozenset()
    """The digits of every stand-in for a number in the scenario. No real tool may get one."""
    agents_own: dict[str, str] = attrs.field(factory=dict)
    """The stand-ins for numbers that the agent brought itself, each with where it passed it."""
    contacts: dict[str, str] = attrs.field(factory=dict)
    """The stand-ins for a production thread's contacts, by a checksum of each real one."""

    @property
    def notes(self) -> list[str]:
        """Say which arguments cannot be compared, as any other number would look the same."""
        places = (where for digits, where in self.agents_own.items() if numbers.is_numbered(digits))
        return [f"{where} is redacted, so it was not compared." for where in dict.fromkeys(places)]


class Redactor:
    """Hides the secrets of one run, and numbers them in the order that it meets them.

    A trial's redactor starts with the secrets that are *known* from its scenario.
    """

    def __init__(self, settings: Redaction, known: KnownSecrets | None = None) -> None:
        self._settings = settings
        self._known = known or KnownSecrets()
        self._names = Names(settings.fields, settings.keep)
        self._own_patterns = [re.compile(each) for each in settings.patterns]
        self._from_environment = _secret_variables(settings.keep)
        self._clean: set[str] = set()
        """The texts in which there is nothing to find. A run that has grown still has them all."""
        self.restart()

    def restart(self) -> None:
        """Forget the secrets met so far, so that they are numbered from 1 again."""
        self._unnumbered: dict[str, str] = {}
        """The secrets that the current walk has found, each with its place."""
        self._kinds: dict[str, Secrecy | None] = {}
        """For each secret, its kind if it is to be replaced by digits."""
        self._stand_ins = numbers.StandIns(frozenset(self._known.agents_own))
        self._met_stand_ins: set[str] = set()
        """The stand-ins that stood where a secret would."""
        self._placeholders: dict[str, str] = {}
        self._occurrences = Occurrences()
        self._taken_numbers: set[int] = set()
        self._next_number = 1
        self._findings: dict[str, list[Finding]] = {}
        """For each other text that has been searched."""
        for secret, replacement in self._known.replacements.items():
            self._assign(secret, replacement)

    def redact(self, value: T) -> T:
        """Return a text, a tree or any part of a run, without its secrets."""
        if self._settings.enabled:
            rewritten(value, self._names, self._learn)
            self._number()
        return with_known_stand_ins(self.hide(value), self._known.contacts)

    def hide(self, value: T) -> T:
        """Return a value without the secrets that have been found so far. Look for no others."""
        if not self._placeholders:
            return value
        hidden: T = rewritten(value, self._names, self._hide, _SMALLEST_PIN)
        return hidden

    def survey(self, stored: Any, basis: Run) -> KnownSecrets:
        """Find and number the secrets that a scenario has *stored*. Its trials follow *basis*."""
        if self._settings.enabled:
            rewritten(stored, self._names, self._learn)
        places = tuple(dict.fromkeys(place or "a text" for place in self._unnumbered.values()))
        self._number()
        return KnownSecrets(
            dict(self._placeholders),
            places,
            frozenset({*self._met_stand_ins, *self._stand_ins.by_digits.values()}),
            numbers.passed_before_given(basis, self._met_stand_ins),
            basis.contacts,
        )

    def _learn(self, text: str, place: Place) -> str:
        if place.secrecy is not Secrecy.ORDINARY:
            if place.secrecy in _UNSEARCHED:
                return text
            if place.secrecy is Secrecy.RECORD:
                if numbers.is_number(text) and not self._own_patterns:
                    return text
            elif is_secret(text, place.secrecy) or text.startswith("<secret:"):
                kind = place.secrecy if place.secrecy in NUMBER_VALUES else None
                self._note(text.removeprefix("Bearer "), f"the field {place.field}", kind)
        if text not in self._clean and text not in self._findings:
            self._search(text)
        return text

    def _search(self, text: str) -> None:
        candidates = list(self._candidates(text))
        is_json = text.startswith(("{", "[")) and _may_hold_table_or_entry(text, self._names)
        has_stand_ins = "99" in text and self._stand_ins.reserve_those_in(text)
        # The number of a placeholder or a stand-in has to be taken again after a restart.
        if not (candidates or is_json or has_stand_ins or "<secret:" in text):
            self._clean.add(text)
            return
        kept = []
        for finding in candidates:
            place = f"a text, after {finding.label}" if finding.label else ""
            if self._note(text[finding.start : finding.end], place, finding.number):
                kept.append(finding)
        self._findings[text] = kept
        if is_json:
            with suppress(ValueError, RecursionError):
                rewritten(json.loads(text), self._names, self._learn_in_json)

    def _learn_in_json(self, text: str, place: Place) -> str:
        """Only digits can replace a number in JSON text and leave it valid."""
        if place.is_hidden and text.isdigit() and text not in self._kinds:
            self._note(text, f"the field {place.field}", Secrecy.CODE)
        return text if text.isdigit() and place.is_hidden else self._learn(text, place)

    def _candidates(self, text: str) -> Iterator[Finding]:
        if len(text) >= _SHORTEST_SEARCHED:
            if "<" in text:
                self._taken_numbers.update(map(int, PLACEHOLDER.findall(text)))
            for secret in self._from_environment:
                for start in starts_of(secret, text):
                    yield Finding(start, start + len(secret))
            yield from by_shape(text)
            yield from by_label(text, self._names)
            yield from numbers.by_number(text, self._names)
            yield from by_column(text, self._names)
        if self._own_patterns:
            yield from matches(self._own_patterns, text)

    def _note(self, secret: str, place: str, kind: Secrecy | None = None) -> bool:
        """Take note of a secret, and say whether it is one to hide."""
        if not secret or "<secret:" in secret:
            return False
        if not (kind and numbers.is_number(secret)):
            kind = None
        elif numbers.is_stand_in(secret):
            self._met_stand_ins.add(numbers.digits_of(secret))
            return False
        if kind and secret in self._settings.keep:
            return False
        # A number that is also a password gets a placeholder, which gives less away.
        if kind is None or secret not in self._kinds:
            self._kinds[secret] = kind
        if secret not in self._placeholders and not self._unnumbered.get(secret):
            self._unnumbered[secret] = place
        return True

    def _number(self) -> None:
        for secret in self._unnumbered:
            if kind := self._kinds[secret]:
                self._assign(secret, self._stand_ins.make(secret, kind))
                continue
            # Placeholders that came from a recording keep their numbers.
            while self._next_number in self._taken_numbers:
                self._next_number += 1
            self._assign(secret, f"<secret:{self._next_number}>")
        self._unnumbered = {}

    def _assign(self, secret: str, replacement: str) -> None:
        self._placeholders[secret] = replacement
        if placeholder := PLACEHOLDER.fullmatch(replacement):
            self._taken_numbers.add(int(placeholder[1]))
        else:
            self._stand_ins.assign(secret, replacement)
        if placeholder or not secret.isdigit():
            self._occurrences.add(secret)

    def _hide(self, text: str, place: Place) -> str:
        if place.may_be_secret and text in self._placeholders:
            return self._placeholders[text]
        spans = [*self._occurrences.within(text), *self._stand_ins.numbers_within(text)]
        if place.is_key:
            spans = [(start, end) for start, end in spans if end - start >= _SHORTEST_IN_KEY]
        for finding in self._findings.get(text, ()):
            spans.append((finding.start, finding.end))
        return self._replaced(text, spans) if spans else text

    def _replaced(self, text: str, spans: list[tuple[int, int]]) -> str:
        # A placeholder is replaced by itself, so that no secret is seen inside it.
        spans += [match.span() for match in PLACEHOLDER.finditer(text)]
        pieces: list[str] = []
        done = 0
        for start, end in sorted(spans, key=lambda span: (span[0], -span[1])):
            if end > done:
                found = text[start:end]
                new = self._placeholders.get(found) or self._stand_ins.by_digits.get(found, found)
                pieces += text[done:start], new
                done = end
        return "".join([*pieces, text[done:]])


def placeholders_in(tree: Tree, stand_ins: frozenset[str]) -> Iterable[str]:
    """Yield the path of each value that holds a placeholder, or one of the *stand_ins*."""
    for path, node in nodes(tree):
        if isinstance(node, str | int) and (
            PLACEHOLDER.search(text := str(node)) or numbers.holds_any(text, stand_ins)
        ):
            yield path


def _may_hold_table_or_entry(text: str, names: Names) -> bool:
    """Return whether a JSON text may have a secret that no label stands right before."""
    if not _STRUCTURE.search(text):
        return False
    return names.may_occur_in(text) or numbers.has_name(text)


def _secret_variables(kept: tuple[str, ...]) -> list[str]:
    """The values of the environment's secret variables. One that is a path only leads to a key."""
    secrets = []
    for name in list(os.environ):
        if is_secret_variable(name) and name not in kept:
            value = os.environ.get(name, "")
            if len(value) >= _SHORTEST_VARIABLE and not os.path.isabs(value):
                secrets.append(value)
    return secrets


# Find where any of many secrets occurs in a text, in time that grows with the text alone.
#
# A table of users may hold ten thousand secrets, and to look for each in every text would take
# their
# product. So the secrets are filed under their first characters, and a text is looked up in that.

SHORTEST = 6
"""A shorter secret is hidden only where it was found. Elsewhere it is probably an ordinary word."""
_FEW = 100


class Occurrences:
    def __init__(self) -> None:
        self._secrets: set[str] = set()
        self._lengths_by_head: dict[str, set[int]] = {}

    def add(self, secret: str) -> None:
        if len(secret) >= SHORTEST:
            self._secrets.add(secret)
            self._lengths_by_head.setdefault(secret[:SHORTEST], set()).add(len(secret))

    def within(self, text: str) -> Iterator[tuple[int, int]]:
        """The start and the end of each occurrence, in no order."""
        for start in self._possible_starts(text):
            for length in self._lengths_by_head.get(text[start : start + SHORTEST], ()):
                if start + length <= len(text) and text[start : start + length] in self._secrets:
                    yield start, start + length

    def _possible_starts(self, text: str) -> Iterable[int]:
        if len(self._lengths_by_head) > _FEW:
            return range(len(text) - SHORTEST + 1)
        starts: list[int] = []
        for head in self._lengths_by_head:
            if head in text:
                starts += starts_of(head, text)
        return starts


def starts_of(part: str, text: str) -> Iterator[int]:
    start = text.find(part)
    while start >= 0:
        yield start
        start = text.find(part, start + 1)


# Replace the e-mail addresses and phone numbers in a production thread with stand-ins.
#
# Criteria compare recipients, so a contact gets a value that still looks like one, and the same
# value
# wherever it occurs: `person1@example.com`, or a number that ends in 555 0100 and is written as the
# real one was. Both are reserved for fiction.
#
# A trial is served the stand-ins. Its agent may also know a real contact by itself, such as the
# support address in its prompt. So the run keeps a short checksum of each real contact, by which a
# trial's are given the same stand-ins. It is short so that a great many contacts share each one.

# An address may follow the `\n` of JSON text, and may be part of a URL.
_EMAIL = re.compile(
    r"(?:(?<=\\[nrt])|(?<![\w.+\\-]))\w[\w.+'-]{0,63}+(?P<at>@|%40)(?:[\w-]{1,63}+\.){1,8}"
    r"(?!png\b|jpg\b)[A-Za-z]{2,24}+"
)
_PHONE_NAME = r"(?:(?:tele|cell)?phone|mobile|cell|tel|fax|whatsapp|msisdn|caller|sms)"
_PHONE_FIELD = re.compile(rf"(^|_){_PHONE_NAME}s?(_?(numbers?|no|id|\d))?$|^(to|from)_number$")
# International, North American, national with its 0, or bare after a word for a phone. A signed
# fraction and a date are none of these.
_PHONE = re.compile(
    r"(?:(?<=\\[nrt])|(?<![\w.+-]))(?!\+\d++\.\d++(?!\.\d)|\d\d[.-]\d\d[.-]\d{4}\b)"
    r"(?:\+\d(?:[ ().-]{0,2}\d){7,14}"
    r"|(?:1[ .-])?(?:\(\d{3}\) ?|\d{3}[ .-])\d{3}[ .-]\d{4}"
    r"|(?<!\d )(?=(?:[ ().-]{0,2}\d){10})\(?0[1-9]\d{0,3}\)?([ .-])\d{2,8}(?:\1\d{2,4}){0,3}"
    rf"|(?i:{_PHONE_NAME}(?:_number)?|call|text|reach|my number)\W{{1,4}}"
    r"(?:(?:me|at|on|is|number)\W{1,2}){0,3}(?P<bare>\d{10,12}))(?!\w|[.:-]\d)"
)
_DIGITS = re.compile(r"(?<!\d)\d(?:[ ().-]{0,2}\d){6,}+")
# The last nine digits are the same with and without a country code.
_OWN_DIGITS = 9
_LONGEST_PHONE = 15
_SMALLEST_PHONE = 10**6


class _PhoneNames(Names):
    """Has the walk mark the values under a phone's name, as it would mark secrets."""

    def secrecy(self, name: str) -> Secrecy:
        return Secrecy.LISTED if _PHONE_FIELD.search(words(name[-100:])) else Secrecy.ORDINARY


_PHONE_NAMES = _PhoneNames((), ())


def with_new_stand_ins(value: T, kept: Iterable[str]) -> tuple[T, dict[str, str]]:
    """Return a value with stand-ins for its contacts, and those stand-ins by checksum."""
    found: dict[str, None] = {}

    def learn(text: str, place: Place) -> str:
        found.update(dict.fromkeys(_contacts_in(text, place)))
        return text

    rewritten(value, _PHONE_NAMES, learn)
    emails = (f"person{number}@example.com" for number in itertools.count(1))
    phones = (f"02555{number:04}" for number in itertools.count(100))
    left_alone = set(map(_key, kept))
    stand_ins = {}
    for contact in found:
        if contact not in left_alone:
            unused = (each for each in (emails if "@" in contact else phones) if each not in found)
            stand_ins[contact] = next(unused)
    by_checksum = {_checksum(contact): new for contact, new in stand_ins.items()}
    return _replaced(value, stand_ins.get), by_checksum


def with_known_stand_ins(value: T, by_checksum: Mapping[str, str]) -> T:
    """Return a part of a trial with the stand-ins that its scenario has for the contacts in it."""
    if not by_checksum:
        return value
    served = set(by_checksum.values())
    return _replaced(value, lambda key: None if key in served else by_checksum.get(_checksum(key)))


def _contacts_in(text: str, place: Place) -> Iterable[str]:
    if _is_binary(text):
        return
    for match in _EMAIL.finditer(text) if "@" in text or "%40" in text else ():
        yield _key(match[0])
    phones = [match["bare"] or match[0] for match in _PHONE.finditer(text)]
    if place.is_hidden:
        phones += _DIGITS.findall(text)
    yield from (_key(each) for each in phones if len(digits_of(each)) <= _LONGEST_PHONE)
    for cell in by_column(text, _PHONE_NAMES):
        yield from map(_key, _DIGITS.findall(text, cell.start, cell.end))


def _replaced(value: T, stand_in_for: Callable[[str], str | None]) -> T:
    def email(match: re.Match[str]) -> str:
        new = stand_in_for(_key(match[0]))
        return new.replace("@", match["at"]) if new else match[0]

    def phone(match: re.Match[str]) -> str:
        digits = digits_of(match[0])
        if len(digits) > _LONGEST_PHONE or not (new := stand_in_for(_key(digits))):
            return match[0]
        return with_digits(match[0], (digits[:-_OWN_DIGITS] + new)[-len(digits) :])

    def change(text: str, place: Place) -> str:
        if _is_binary(text):
            return text
        new = _EMAIL.sub(email, text) if "@" in text or "%40" in text else text
        # A number that was recognised once is also replaced where nothing says what it is.
        new = _PHONE.sub(lambda match: _DIGITS.sub(phone, match[0]), new)
        new = _DIGITS.sub(phone, re.sub(r"\d{9,}", phone, new))
        return text if new == text else new

    changed: T = rewritten(value, _PHONE_NAMES, change, _SMALLEST_PHONE)
    return changed


def _key(contact: str) -> str:
    """Return what all the ways to write a contact have in common."""
    address = contact.lower().replace("%40", "@")
    return address if "@" in address else digits_of(contact)[-_OWN_DIGITS:]


def _checksum(key: str) -> str:
    return f"{'email' if '@' in key else 'phone'} {zlib.crc32(key.encode()) & 0xFFFF:04x}"


def _is_binary(text: str) -> bool:
    """An image has a few bytes that read as an address, and would be damaged."""
    return "\0" in text
