"""Replace secrets with numbered placeholders. Every run passes through here before it is shown."""

import enum
import functools
import itertools
import os
import re
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import attrs

from replaykit._runs.tree import Tree, Typed, nodes

T = TypeVar("T")

PLACEHOLDER = re.compile(r"<secret:(\d+)>")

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
_LABEL = r"(?i:password|passwd|secret|api[_-]?key|(?:access|auth|refresh|session)[_-]?token)"
_SECRET_VARIABLE = re.compile(r"(^|_)(KEY|TOKEN|SECRET|PASSWORD|PASSWD)$")
# Where a pattern has a group, that group alone is the secret.
_SECRET_TEXTS = (
    r"(?<![A-Za-z0-9])(?:sk-|[sr]k_(?:live|test)_|whsec_|gh[pousr]_|github_pat_|glpat-"
    r"|xox[abeprs]-|hf_|gsk_|xai-|AIza|ya29\.)(?=[\w-]*[A-Z0-9])[\w-]{16,}",
    r"\b(?:AKIA|ASIA)[A-Z0-9]{16}\b",
    r"\beyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]+",
    r"-----BEGIN [A-Z ]*PRIVATE KEY-----[\s\S]*?(?:-----END [A-Z ]*PRIVATE KEY-----|\Z)",
    r"\bBearer ((?=[\w.~+/-]*\d)[\w.~+/-]{12,}=*)",
    r"""(?i:authorization)[\\"']*: [\\"']*(?:Basic|Token) ([\w+/]{8,}=*)""",
    r"://[^\s/:@]*:([^\s/@]+)@",
    _LABEL + r"""(?:\\?["'])?\s*[:=]\s*\\?["']([^\s"'\\][^\n"'\\]{5,})""",
    _LABEL + r"""(?:=|: (?!https?://)(?=[^\s]*\d))([^\s"'\\&,;]{6,})""",
)
# Each of those matches has one of these in it, or else a long word. So has a placeholder.
_SIGNS = (b"pass", b"secret", b"key", b"token", b"bearer ", b"authorization", b"eyj", b"@")
_SHORTEST_MATCH = 6
_LONG_WORD = b"w" * 16
_LOWER_CASE = bytes(range(256)).lower()
_WORD_SHAPE = re.sub(rb"[\w-]", b"w", bytes(range(256)))
# A shorter secret is hidden only where it was found. Elsewhere it is probably an ordinary word.
_SHORTEST_IN_TEXT = 6
_SHORTEST_IN_KEY = 12
# Fields of a run that hold names from the program, which a weak password could happen to equal.
_OUR_WORDS = frozenset(
    {"agent", "carried", "defaults", "delivery", "effect", "history", "name", "refreshed", "status"}
    | {"content_type", "cuts", "dispatcher", "endpoint", "request", "request_links", "wrapped_as"}
)


@attrs.frozen
class Redaction:
    """A project's changes to what counts as a secret."""

    enabled: bool = True
    patterns: tuple[str, ...] = ()
    fields: tuple[str, ...] = ()
    keep: tuple[str, ...] = ()


class _Place(enum.Enum):
    """Where a text stands, which decides how it is treated."""

    TEXT = enum.auto()
    KEY = enum.auto()
    SECRET = enum.auto()
    NEAR_SECRET = enum.auto()
    LISTED = enum.auto()
    """In a field that the project calls secret, with all that is inside it."""
    KEPT = enum.auto()
    """Not searched, though a secret that was found elsewhere is hidden here too."""


_HIDDEN = (_Place.SECRET, _Place.LISTED)
_TEXT, _KEPT = _Place.TEXT, _Place.KEPT
_NUMBERS = frozenset({int, float, bool, type(None)})


class Redactor:
    """Numbers the secrets of one run, in the order that it meets them."""

    def __init__(self, settings: Redaction) -> None:
        self._settings = settings
        self._own_patterns = [re.compile(each) for each in settings.patterns]
        self._from_environment = [
            value
            for name in _secret_variables(tuple(os.environ))
            if name not in settings.keep
            if len(value := os.environ.get(name, "")) >= 12 and not os.path.isabs(value)
        ]
        self._found: dict[str, None] = {}
        self._taken: set[int] = set()
        self._placeholders: dict[str, str] = {}
        self._searched: dict[str, list[str]] = {}
        self._listed = set(map(_words, settings.fields))
        self._kept = set(map(_words, settings.keep))

    def restart(self) -> None:
        """Forget the secrets met so far, so that they are numbered from 1 again."""
        self._found, self._taken, self._placeholders, self._searched = {}, set(), {}, {}

    def redact(self, value: T) -> T:
        """A copy of a text, a tree or any part of a run, without its secrets."""
        if not self._settings.enabled:
            return value
        # A secret may be recognisable only at its last appearance, so all are found first.
        _rewritten(value, self._learn, self._place_of)
        if not self._found:
            return value
        self._number()
        hidden: T = _rewritten(value, self._hide, self._place_of)
        return hidden

    def _place_of(self, name: str, value: Tree, outer: _Place) -> _Place:
        words = _words(name)
        if words in self._listed:
            return _Place.LISTED
        if words in self._kept:
            return _Place.KEPT
        if outer is _Place.LISTED:
            return outer
        if _SECRET_NAME.search(words):
            return _Place.SECRET
        if _SECRET_NAME_IF_LONG.search(words) and isinstance(value, str) and len(value) >= _LONG:
            return _Place.SECRET
        if outer in (_Place.SECRET, _Place.NEAR_SECRET):
            return _Place.SECRET if _SECRET_NAME_IF_NEAR.search(words) else _Place.NEAR_SECRET
        return _Place.KEPT if _PAGE_NAME.search(words) and isinstance(value, str) else outer

    def _learn(self, text: str, place: _Place) -> str:
        if place in _HIDDEN and text and not PLACEHOLDER.search(text):
            self._found.setdefault(text.removeprefix("Bearer "))
        elif place is not _KEPT and text not in self._searched:
            found = self._searched[text] = self._secrets_in(text)
            if found:
                self._found |= dict.fromkeys(found)
        return text

    def _secrets_in(self, text: str) -> list[str]:
        patterns = self._own_patterns
        if len(text) >= _SHORTEST_MATCH and _may_hold_a_secret(text):
            self._taken.update(map(int, PLACEHOLDER.findall(text)))
            patterns = [*_our_patterns(), *patterns]
        elif not patterns and not self._from_environment:
            return []
        found = [each for each in self._from_environment if each in text]
        found += [m[m.lastindex or 0] for each in patterns for m in each.finditer(text)]
        return [each for each in found if each and not PLACEHOLDER.search(each)]

    def _number(self) -> None:
        for secret in self._found:
            if secret not in self._placeholders:
                # Placeholders that came from a recording keep their numbers.
                number = next(n for n in itertools.count(1) if n not in self._taken)
                self._taken.add(number)
                self._placeholders[secret] = f"<secret:{number}>"

    def _hide(self, text: str, place: _Place) -> str:
        if place in _HIDDEN and text in self._placeholders:
            return self._placeholders[text]
        shortest = _SHORTEST_IN_KEY if place is _Place.KEY else _SHORTEST_IN_TEXT
        present = [each for each in self._placeholders if len(each) >= shortest and each in text]
        present += self._searched.get(text, ())
        if not present:
            return text
        either = "|".join(map(re.escape, sorted(present, key=len, reverse=True)))
        return re.sub(rf"<secret:\d+>|{either}", lambda m: self._placeholders.get(m[0], m[0]), text)


def placeholders_in(tree: Tree) -> Iterable[str]:
    """The path of each text that holds a placeholder."""
    return (
        path for path, node in nodes(tree) if isinstance(node, str) and PLACEHOLDER.search(node)
    )


@functools.cache
def _our_patterns() -> list[re.Pattern[str]]:
    return [re.compile(each, re.ASCII) for each in _SECRET_TEXTS]


@functools.lru_cache(maxsize=1)
def _secret_variables(names: tuple[str, ...]) -> list[str]:
    return [name for name in names if _SECRET_VARIABLE.search(name.upper())]


@functools.lru_cache(maxsize=4096)
def _words(name: str) -> str:
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])|[-. ]", "_", name).lower()


@functools.cache
def _content_fields(cls: Any) -> tuple[str, ...]:
    fields = attrs.fields(cls) if attrs.has(cls) else ()
    return tuple(each.name for each in fields if each.name not in _OUR_WORDS)


def _may_hold_a_secret(text: str) -> bool:
    """Whether our patterns are worth trying, which takes twenty times as long as this."""
    letters = text.encode(errors="replace").translate(_LOWER_CASE)
    return any(map(letters.__contains__, _SIGNS)) or _LONG_WORD in letters.translate(_WORD_SHAPE)


def _rewritten(
    value: Any,
    change: Callable[[str, _Place], str],
    place_of: Callable[[str, Tree, _Place], _Place],
) -> Any:
    """Apply *change* to each text, telling it where that stands."""
    # Nearly all keys are ordinary ones that have been seen before.
    ordinary: set[str] = set()

    def field(key: Tree, item: Tree, outer: _Place) -> list[Tree]:
        new_key, place = visit(key, _Place.KEY), outer
        if isinstance(key, str):
            place = place_of(key, item, outer)
            if new_key is key and place_of(key, "x" * _LONG, _TEXT) is _TEXT:
                ordinary.add(key)
        return [new_key, visit(item, place)]

    def visit(node: Any, place: _Place) -> Any:
        cls = type(node)
        if cls is str:
            return change(node, place)
        if cls in _NUMBERS:
            return change(str(node), place) if cls is int and place in _HIDDEN else node
        if cls is dict and place is _TEXT and ordinary.issuperset(node):
            return {key: visit(item, place) for key, item in node.items()}
        return compound(node, place)

    def compound(node: Any, place: _Place) -> Any:
        match node:
            case list([str(name), item]) if place not in _HIDDEN and _HEADER_NAME.fullmatch(name):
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
                if node.kind == "mapping" and isinstance(node.data, list):
                    data = [field(key, item, place) for key, item in node.data]
                else:
                    data = visit(node.data, _Place.LISTED if node.kind == "secret" else place)
                return Typed(node.kind, node.cls, data, visit(node.state, _TEXT))
        parts = ((name, getattr(node, name)) for name in _content_fields(node.__class__))
        changed = {name: new for name, old in parts if old and (new := visit(old, place)) != old}
        return attrs.evolve(node, **changed) if changed else node

    return visit(value, _TEXT)
