"""Where the texts of a run stand, and what the names above them say about them."""

import enum
import functools
import re
from collections.abc import Callable, Iterable
from typing import Any

import attrs

from replaykit._runs.values.tree import Tree, Typed

_SECRET_NAME = re.compile(
    r"(^|_)(password|passwd|passphrase|secret|credentials?|apikey|cvv|cvc"
    r"|(api|access|private|secret|signing|encryption)_key"
    r"|(access|api|auth|authorization|bearer|bot|id|oauth|refresh|session)_token)$"
)
# These names also label ordinary data, as in `authorization = "approved"`.
_SECRET_NAME_IF_LONG = re.compile(r"^(token|jwt|(set_)?cookie|(proxy_)?authorization)$")
_LONG = 16
# These are secret inside a table that has a secret's name, as in `credentials.key`.
_SECRET_NAME_IF_NEAR = re.compile(r"(^|_)(key|token|value|data|pass|pwd|pin|code)$")
_PAGE_NAME = re.compile(r"(^|_)((page|next|continuation|pagination)_token|cursor)$")
_HEADER_NAME = re.compile(r"\w+(-\w+)+|authorization|cookie", re.IGNORECASE)
# Fields of a run that hold names from the program, which a weak password could happen to equal.
_OUR_WORDS = frozenset(
    {"agent", "carried", "defaults", "delivery", "effect", "history", "name", "refreshed", "status"}
    | {"content_type", "cuts", "dispatcher", "endpoint", "request", "request_links", "wrapped_as"}
)
_NUMBERS = frozenset({int, float, bool, type(None)})


class Place(enum.Enum):
    """Where a text stands, which decides how it is treated."""

    TEXT = enum.auto()
    KEY = enum.auto()
    SECRET = enum.auto()
    NEAR_SECRET = enum.auto()
    LISTED = enum.auto()
    """In a field that the project calls secret, with all that is inside it."""
    KEPT = enum.auto()
    """Not searched, though a secret that was found elsewhere is hidden here too."""


HIDDEN = (Place.SECRET, Place.LISTED)
_TEXT = Place.TEXT


class Places:
    def __init__(self, listed: Iterable[str], kept: Iterable[str]) -> None:
        self._listed = set(map(_words, listed))
        self._kept = set(map(_words, kept))

    def rewritten(self, value: Any, change: Callable[[str, Place], str]) -> Any:
        """Apply *change* to each text, telling it where that stands."""
        place_of = self._place_of
        # Nearly all keys are ordinary ones that have been seen before.
        ordinary: set[str] = set()

        def field(key: Tree, item: Tree, outer: Place) -> list[Tree]:
            new_key, place = visit(key, Place.KEY), outer
            if isinstance(key, str):
                place = place_of(key, item, outer)
                if new_key is key and place_of(key, "x" * _LONG, _TEXT) is _TEXT:
                    ordinary.add(key)
            return [new_key, visit(item, place)]

        def visit(node: Any, place: Place) -> Any:
            cls = type(node)
            if cls is str:
                return change(node, place)
            if cls in _NUMBERS:
                return change(str(node), place) if cls is int and place in HIDDEN else node
            if cls is dict and place is _TEXT and ordinary.issuperset(node):
                return {key: visit(item, place) for key, item in node.items()}
            return compound(node, place)

        def compound(node: Any, place: Place) -> Any:
            match node:
                case list([name, item]) if place not in HIDDEN and _is_header(name):
                    return [visit(name, place), visit(item, place_of(name, item, place))]
                case list() | tuple():
                    return type(node)([visit(item, place) for item in node])
                case dict():
                    return dict(field(key, item, place) for key, item in node.items())
                case str():
                    return change(node, place)
                case bytes():
                    text = change(node.decode(errors="surrogateescape"), place)
                    return text.encode(errors="surrogateescape")
                case Typed():
                    if _is_pairs(node):
                        data = [field(key, item, place) for key, item in node.data]
                    else:
                        data = visit(node.data, Place.LISTED if node.kind == "secret" else place)
                    return Typed(node.kind, node.cls, data, visit(node.state, _TEXT))
            parts = ((name, getattr(node, name)) for name in _content_fields(node.__class__))
            new = {name: part for name, old in parts if old and (part := visit(old, place)) != old}
            return attrs.evolve(node, **new) if new else node

        return visit(value, _TEXT)

    def _place_of(self, name: str, value: Tree, outer: Place) -> Place:
        words = _words(name)
        if words in self._listed:
            return Place.LISTED
        if words in self._kept:
            return Place.KEPT
        if outer is Place.LISTED:
            return outer
        if _is_secret_name(name, isinstance(value, str) and len(value) >= _LONG):
            return Place.SECRET
        if outer in (Place.SECRET, Place.NEAR_SECRET):
            return Place.SECRET if _SECRET_NAME_IF_NEAR.search(words) else Place.NEAR_SECRET
        return Place.KEPT if _PAGE_NAME.search(words) and isinstance(value, str) else outer


def _is_pairs(node: Typed) -> bool:
    return node.kind == "mapping" and isinstance(node.data, list)


def _is_header(name: Any) -> bool:
    return isinstance(name, str) and _HEADER_NAME.fullmatch(name) is not None


@functools.lru_cache(maxsize=4096)
def _is_secret_name(name: str, has_long_text: bool) -> bool:
    words = _words(name)
    return bool(
        _SECRET_NAME.search(words) or (has_long_text and _SECRET_NAME_IF_LONG.search(words))
    )


@functools.lru_cache(maxsize=4096)
def _words(name: str) -> str:
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])|[-. ]", "_", name).lower()


@functools.cache
def _content_fields(cls: Any) -> tuple[str, ...]:
    fields = attrs.fields(cls) if attrs.has(cls) else ()
    return tuple(f.name for f in fields if f.name not in _OUR_WORDS and f.type not in _NUMBERS)
