"""Replace secrets with numbered placeholders. Every run passes through here before it is shown."""

import itertools
import os
import re
from collections.abc import Iterable
from typing import TypeVar

import attrs

from replaykit._runs.secrets.places import HIDDEN, Place, Places
from replaykit._runs.secrets.texts import matches, secrets_in
from replaykit._runs.values.tree import Tree, nodes

T = TypeVar("T")

PLACEHOLDER = re.compile(r"<secret:(\d+)>")

_SECRET_VARIABLE = re.compile(r"(^|_)(KEY|TOKEN|SECRET|PASSWORD|PASSWD)$")
# A shorter secret is hidden only where it was found. Elsewhere it is probably an ordinary word.
_SHORTEST_IN_TEXT = 6
_SHORTEST_IN_KEY = 12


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
        self._places = Places(settings.fields, settings.keep)
        self._own_patterns = [re.compile(each) for each in settings.patterns]
        self._from_environment = [
            value
            for name in os.environ
            if _SECRET_VARIABLE.search(name.upper()) and name not in settings.keep
            if len(value := os.environ.get(name, "")) >= 12 and not os.path.isabs(value)
        ]
        self._found: dict[str, None] = {}
        self._taken: set[int] = set()
        self._placeholders: dict[str, str] = {}
        self._searched: dict[str, list[str]] = {}

    def restart(self) -> None:
        """Forget the secrets met so far, so that they are numbered from 1 again."""
        self._found, self._taken, self._placeholders, self._searched = {}, set(), {}, {}

    def redact(self, value: T) -> T:
        """A copy of a text, a tree or any part of a run, without its secrets."""
        if not self._settings.enabled:
            return value
        # A secret may be recognisable only at its last appearance, so all are found first.
        self._places.rewritten(value, self._learn)
        if not self._found:
            return value
        self._number()
        hidden: T = self._places.rewritten(value, self._hide)
        return hidden

    def _learn(self, text: str, place: Place) -> str:
        if place in HIDDEN and text and not PLACEHOLDER.search(text):
            self._found.setdefault(text.removeprefix("Bearer "))
        elif place is not Place.KEPT and text not in self._searched:
            found = self._searched[text] = self._secrets_in(text)
            if found:
                self._found |= dict.fromkeys(found)
        return text

    def _secrets_in(self, text: str) -> list[str]:
        self._taken.update(map(int, PLACEHOLDER.findall(text)))
        found = [each for each in self._from_environment if each in text]
        found += secrets_in(text) + matches(self._own_patterns, text)
        return [each for each in found if each and not PLACEHOLDER.search(each)]

    def _number(self) -> None:
        for secret in self._found:
            if secret not in self._placeholders:
                # Placeholders that came from a recording keep their numbers.
                number = next(n for n in itertools.count(1) if n not in self._taken)
                self._taken.add(number)
                self._placeholders[secret] = f"<secret:{number}>"

    def _hide(self, text: str, place: Place) -> str:
        if place in HIDDEN and text in self._placeholders:
            return self._placeholders[text]
        shortest = _SHORTEST_IN_KEY if place is Place.KEY else _SHORTEST_IN_TEXT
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
