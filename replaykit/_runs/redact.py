"""Replace secrets with numbered placeholders. Every run passes through here before it is shown."""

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
    r"|(access|api|auth|bearer|bot|id|oauth|refresh|session)_token)$"
)
# These names also label ordinary data, as in `authorization = "approved"`.
_SECRET_NAME_IF_LONG = re.compile(r"^(token|jwt|(set_)?cookie|(proxy_)?authorization)$")
_LONG = 16
_SECRET_VARIABLE = re.compile(r"(^|_)(KEY|TOKEN|SECRET|PASSWORD|PASSWD)$")
# Where a pattern has a group, that group alone is the secret.
_SECRET_TEXTS = (
    r"(?<![A-Za-z0-9])(?:sk-|[sr]k_(?:live|test)_|whsec_|gh[pousr]_|github_pat_|glpat-"
    r"|xox[abeprs]-|hf_|gsk_|xai-|AIza|ya29\.)(?=[\w-]*[A-Z0-9])[\w-]{16,}",
    r"\b(?:AKIA|ASIA)[A-Z0-9]{16}\b",
    r"\beyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]+",
    r"-----BEGIN [A-Z ]*PRIVATE KEY-----[\s\S]*?(?:-----END [A-Z ]*PRIVATE KEY-----|\Z)",
    r"\bBearer ((?=[\w.~+/-]*\d)[\w.~+/-]{12,}=*)",
    r"://[^\s/:@]*:([^\s/@]+)@",
    r"(?i:password|passwd|secret|api[_-]?key|(?:access|auth|refresh|session)[_-]?token)"
    r"""(?:\\?["']\s*[:=]\s*\\?["']|\s*[:=]\s*["']|=|: (?=[^\s]*\d))([^\s"'\\&,;]{6,})""",
)
# A shorter secret is hidden in its own field only. Elsewhere it is probably an ordinary word.
_SHORTEST_IN_TEXT = 6
_SHORTEST_IN_KEY = 12
# Fields of a run that hold names from the program, which a weak password could happen to equal.
_OUR_WORDS = frozenset(
    {"agent", "carried", "defaults", "delivery", "effect", "history", "name", "refreshed", "status"}
)


@attrs.frozen
class Redaction:
    """A project's changes to what counts as a secret."""

    enabled: bool = True
    patterns: tuple[str, ...] = ()
    fields: tuple[str, ...] = ()
    keep: tuple[str, ...] = ()


class Redactor:
    """Numbers the secrets of one run, in the order that it meets them."""

    def __init__(self, settings: Redaction) -> None:
        self._settings = settings
        self._patterns = [re.compile(each, re.ASCII) for each in _SECRET_TEXTS]
        self._patterns += [re.compile(each) for each in settings.patterns]
        self._from_environment = [
            value
            for name, value in os.environ.items()
            if _SECRET_VARIABLE.search(name.upper()) and name not in settings.keep
            if len(value) >= 12 and not os.path.isabs(value)
        ]
        self._found: dict[str, None] = {}
        self._taken: set[int] = set()
        self._placeholders: dict[str, str] = {}
        self._searched: set[str] = set()

    def redact(self, value: T) -> T:
        """A copy of a text, a tree or any part of a run, without its secrets."""
        if not self._settings.enabled:
            return value
        # A secret may be recognisable only at its last appearance, so all are found first.
        _rewritten(value, self._learn, self._is_secret_field)
        if not self._found:
            return value
        self._number()
        hidden: T = _rewritten(value, self._hide, self._is_secret_field)
        return hidden

    def _is_secret_field(self, name: str, value: Tree) -> bool:
        if name in self._settings.keep or name in self._settings.fields:
            return name in self._settings.fields
        words = _words(name)
        if _SECRET_NAME_IF_LONG.search(words):
            return isinstance(value, str) and len(value) >= _LONG
        return bool(_SECRET_NAME.search(words))

    def _learn(self, text: str, secret: bool | None) -> str:
        if secret and text and not PLACEHOLDER.search(text):
            self._found.setdefault(text.removeprefix("Bearer "))
        elif text not in self._searched:
            self._searched.add(text)
            self._taken.update(map(int, PLACEHOLDER.findall(text)))
            found = [each for each in self._from_environment if each in text]
            found += [m[m.lastindex or 0] for p in self._patterns for m in p.finditer(text)]
            self._found |= {each: None for each in found if each and not PLACEHOLDER.search(each)}
        return text

    def _number(self) -> None:
        for secret in self._found:
            if secret not in self._placeholders:
                # Placeholders that came from a recording keep their numbers.
                number = next(n for n in itertools.count(1) if n not in self._taken)
                self._taken.add(number)
                self._placeholders[secret] = f"<secret:{number}>"

    def _hide(self, text: str, secret: bool | None) -> str:
        if secret and text in self._placeholders:
            return self._placeholders[text]
        shortest = _SHORTEST_IN_KEY if secret is None else _SHORTEST_IN_TEXT
        present = [each for each in self._placeholders if len(each) >= shortest and each in text]
        if not present:
            return text
        either = "|".join(map(re.escape, sorted(present, key=len, reverse=True)))
        return re.sub(rf"<secret:\d+>|{either}", lambda m: self._placeholders.get(m[0], m[0]), text)


def placeholders_in(tree: Tree) -> Iterable[str]:
    """The path of each text that holds a placeholder."""
    return (
        path for path, node in nodes(tree) if isinstance(node, str) and PLACEHOLDER.search(node)
    )


@functools.lru_cache(maxsize=4096)
def _words(name: str) -> str:
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])|[-. ]", "_", name).lower()


def _rewritten(
    value: Any,
    change: Callable[[str, bool | None], str],
    is_secret_field: Callable[[str, Tree], bool],
) -> Any:
    """Apply *change* to each text, telling it whether that is in a secret field (None: a key)."""

    def visit(node: Any, secret: bool) -> Any:
        match node:
            case str():
                return change(node, secret)
            case bytes():
                text = change(node.decode(errors="surrogateescape"), secret)
                return text.encode(errors="surrogateescape")
            case list() | tuple():
                return type(node)(visit(item, secret) for item in node)
            case dict():
                return {
                    change(key, None): visit(item, is_secret_field(key, item))
                    for key, item in node.items()
                }
            case Typed():
                data = visit(node.data, secret or node.kind == "secret")
                return Typed(node.kind, node.cls, data, visit(node.state, False))
        if attrs.has(type(node)):
            names = [each.name for each in attrs.fields(type(node)) if each.name not in _OUR_WORDS]
            return attrs.evolve(node, **{name: visit(getattr(node, name), False) for name in names})
        return node

    return visit(value, False)
