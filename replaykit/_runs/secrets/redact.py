"""Replace secrets with numbered placeholders. Every run passes through here before it is shown.

A run is walked twice. A secret may be recognisable only at its last appearance, so the first walk
finds them all. The second, which most runs do not need, hides each wherever it occurs. A secret
number gets digits in place of a placeholder: `numbers` says how and why.
"""

import json
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any, TypeVar

import attrs

from replaykit._runs.secrets import numbers
from replaykit._runs.secrets.labels import by_label
from replaykit._runs.secrets.names import (
    NUMBER_VALUES,
    Names,
    Secrecy,
    is_secret,
    is_secret_variable,
)
from replaykit._runs.secrets.occurrences import Occurrences, starts_of
from replaykit._runs.secrets.places import Place, rewritten
from replaykit._runs.secrets.shapes import Finding, by_shape, matches
from replaykit._runs.secrets.tables import by_column
from replaykit._runs.values.tree import Tree, nodes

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
class Exposed:
    """The secrets that stand in a stored run, because it was recorded when less was hidden."""

    secrets: dict[str, str] = attrs.field(factory=dict, repr=False)
    """Each with how it is known, such as `the field github_token`."""
    places: frozenset[str] = frozenset()
    """The fields and labels under which the run has such secrets, and no placeholder."""
    numbers: dict[str, Secrecy] = attrs.field(factory=dict, repr=False)
    """The kind of each of those secrets that is a number."""
    stand_ins: frozenset[str] = frozenset()
    """The digits that stand in for the numbers that the run does hide."""
    placeholder_places: frozenset[str] = frozenset()
    """The fields and labels under which it has placeholders and no stand-in, even for a number."""
    agents_own: frozenset[str] = frozenset()
    """The stand-ins for numbers that the agent brought itself, and will bring to a trial again."""


class Redactor:
    """Numbers the secrets of one run, in the order that it meets them.

    It passes over what is *exposed* in a golden, so that a trial can be compared with that.
    """

    def __init__(self, settings: Redaction, exposed: Exposed | None = None) -> None:
        self._settings = settings
        self._exposed = exposed or Exposed()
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
        self._stand_ins = numbers.StandIns(self._exposed.agents_own)
        self._met_stand_ins: dict[str, str] = {}
        """The stand-ins that stood where a secret would, each with its place."""
        self._placeholders: dict[str, str] = {}
        self._occurrences = Occurrences()
        self._taken_numbers: set[int] = set()
        self._next_number = 1
        self._places_of_secrets: set[str] = set()
        self._places_of_placeholders: set[str] = set()
        self._findings: dict[str, list[Finding]] = {}
        """For each other text that has been searched."""

    def redact(self, value: T) -> T:
        """A text, a tree or any part of a run, without its secrets."""
        if not self._settings.enabled:
            return value
        rewritten(value, self._names, self._learn)
        self._number()
        if not self._placeholders:
            return value
        hidden: T = rewritten(value, self._names, self._hide, _SMALLEST_PIN)
        return hidden

    def hide_too(self, exposed: Exposed) -> None:
        """Take note of the secrets that were found in a stored run."""
        for secret in exposed.secrets:
            self._note(secret, "", exposed.numbers.get(secret))

    def exposed_in(self, stored: Any) -> Exposed:
        """What this would hide in runs that were redacted before."""
        if not self._settings.enabled:
            return Exposed()
        self.restart()
        rewritten(stored, self._names, self._learn)
        stand_in_places = set(self._met_stand_ins.values())
        exposed = Exposed(
            self._unnumbered,
            frozenset(self._places_of_secrets - self._places_of_placeholders - stand_in_places),
            {secret: kind for secret, kind in self._kinds.items() if kind},
            frozenset(self._met_stand_ins),
            frozenset(self._places_of_placeholders - stand_in_places - {""}),
        )
        self.restart()
        return exposed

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
        if "<secret:" in secret:
            self._places_of_placeholders.add(place)
            return False
        if not (kind and numbers.is_number(secret)):
            kind = None
        elif numbers.is_stand_in(secret):
            self._met_stand_ins[numbers.digits_of(secret)] = place
            return False
        if not secret or secret in self._exposed.secrets or place in self._exposed.places:
            return False
        if kind and secret in self._settings.keep:
            return False
        # A placeholder wins, because stored scenarios expect one wherever they have one.
        if kind is None or place in self._exposed.placeholder_places:
            self._kinds[secret] = None
        else:
            self._kinds.setdefault(secret, kind)
        if place:
            self._places_of_secrets.add(place)
        if secret not in self._placeholders and not self._unnumbered.get(secret):
            self._unnumbered[secret] = place
        return True

    def _number(self) -> None:
        for secret in self._unnumbered:
            if kind := self._kinds[secret]:
                self._placeholders[secret] = self._stand_ins.add(secret, kind)
                if not secret.isdigit():
                    self._occurrences.add(secret)
                continue
            # Placeholders that came from a recording keep their numbers.
            while self._next_number in self._taken_numbers:
                self._next_number += 1
            self._taken_numbers.add(self._next_number)
            self._placeholders[secret] = f"<secret:{self._next_number}>"
            self._occurrences.add(secret)
        self._unnumbered = {}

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
