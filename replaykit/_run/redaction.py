"""Hide the secrets in a run. Every run passes through here before it is stored or shown.

A value is walked twice. A secret may be recognisable only at its last appearance, so the first walk
finds them all: by the `places` of its texts, and by `scanning` inside them. Each then gets a
numbered placeholder such as `<secret:1>` or, if it is a number, one of the `stand_ins`. The second
walk, which most runs do not need, replaces each secret wherever it occurs.
"""

import itertools
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar

import attrs

from replaykit._run.model import Run
from replaykit._run.places import Place, rewrite_texts
from replaykit._run.scanning import Finding, Scanner, starts_of
from replaykit._run.secrets import NUMBER_VALUES, Names, Secrecy, digits_of, is_number, is_secret
from replaykit._run.stand_ins import (
    NumberStandIns,
    holds_any,
    is_numbered,
    is_stand_in,
    passed_before_given,
    stand_ins_in,
    with_known_stand_ins,
)
from replaykit._run.tree import Tree, nodes

T = TypeVar("T")
Span = tuple[int, int]

PLACEHOLDER = re.compile(r"<secret:(\d+)>")

_SHORTEST_ANYWHERE = 6
"""A shorter secret is hidden only where it was found. Elsewhere it is probably an ordinary word."""
_SHORTEST_IN_KEY = 12
_SMALLEST_PIN = 1000
_FEW_SECRETS = 100
# To look up an enum's member is slow, and these are needed for every text.
_ORDINARY, _RECORD = Secrecy.ORDINARY, Secrecy.RECORD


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
        places = (where for digits, where in self.agents_own.items() if is_numbered(digits))
        return [f"{where} is redacted, so it was not compared." for where in dict.fromkeys(places)]


class _Found(NamedTuple):
    """What is known about a secret that has no replacement yet."""

    place: str
    """Where it was found, in words."""
    number: Secrecy | None
    """Its kind, if digits are to stand in for it."""


class Redactor:
    """Hides the secrets of one run, and numbers them in the order that it meets them.

    A trial's redactor starts with the secrets that are *known* from its scenario.
    """

    def __init__(
        self, settings: Redaction, known: KnownSecrets | None = None, scanner: Scanner | None = None
    ) -> None:
        self._settings = settings
        self._known = known or KnownSecrets()
        self._scanner = scanner or Scanner(
            Names(settings.fields, settings.keep), settings.patterns, settings.keep
        )
        self._replacements = _Replacements(self._known.replacements)
        self._found: dict[str, _Found] = {}
        self._spans: dict[str, Sequence[Span]] = {}
        """Each text that has been searched, and where in it secrets were recognised."""
        self._reserved_from = 0
        """How many of those texts have had their placeholders and stand-ins reserved."""
        self._met_stand_ins: set[str] = set()
        """The stand-ins that stood where a secret would."""

    @property
    def secrets(self) -> list[str]:
        """The secrets that it has learned, in that order."""
        return list(self._replacements.by_secret)

    def restarted(self) -> "Redactor":
        """Return a redactor that numbers from the start again, but scans no text a second time."""
        return Redactor(self._settings, self._known, self._scanner)

    def redact(self, value: T) -> T:
        """Return a text, a tree or any part of a run, without its secrets."""
        self.learn(value)
        return with_known_stand_ins(self.hide(value), self._known.contacts)

    def learn(self, value: Any) -> dict[str, str]:
        """Find and number a value's secrets. Return the new ones, each with where it was found."""
        if self._settings.enabled:
            rewrite_texts(value, self._scanner.names, self._inspect)
        found, self._found = self._found, {}
        if found:
            # What came from a recording keeps its number.
            for text in itertools.islice(self._spans, self._reserved_from, None):
                self._replacements.reserve_those_in(text, self._known.agents_own)
            self._reserved_from = len(self._spans)
        for secret, (_, number) in found.items():
            self._replacements.add_new(secret, number)
        return {secret: place for secret, (place, _) in found.items()}

    def hide(self, value: T) -> T:
        """Return a value without the secrets that have been learned. Look for no others."""
        return self._replacements.apply(value, self._scanner.names, self._spans)

    def occur_in(self, secrets: Iterable[str], value: Any) -> bool:
        """Return whether a value holds any of these secrets, which have been learned."""
        chosen = _Replacements({each: self._replacements.by_secret[each] for each in secrets})
        return chosen.apply(value, self._scanner.names, {}) is not value

    def survey(self, stored: Any, basis: Run) -> KnownSecrets:
        """Learn the secrets that a scenario has *stored*. Its trials follow *basis*."""
        places = self.learn(stored).values()
        return KnownSecrets(
            dict(self._replacements.by_secret),
            tuple(dict.fromkeys(place or "a text" for place in places)),
            frozenset({*self._met_stand_ins, *self._replacements.numbers.by_digits.values()}),
            passed_before_given(basis, self._met_stand_ins),
            basis.contacts,
        )

    def _inspect(self, text: str, place: Place) -> str:
        """Note a text if its place makes it a secret, and the secrets inside it. Change nothing."""
        secrecy = place.secrecy
        if secrecy is not _ORDINARY:
            if secrecy is _RECORD:
                if is_number(text) and not self._scanner.own_patterns:
                    return text  # An order's number may look like a card's.
            elif secrecy in (Secrecy.KEPT, Secrecy.PAGE):
                return text
            elif is_secret(text, secrecy):
                number = secrecy if secrecy in NUMBER_VALUES else None
                self._note(text.removeprefix("Bearer "), f"the field {place.field}", number)
        if text not in self._spans:
            # A placeholder looks like a label and its value, so it is spelt otherwise for the scan.
            masked = PLACEHOLDER.sub(r"<hidden_\1>", text) if "<secret:" in text else text
            findings = self._scanner.findings(masked)
            self._spans[text] = self._note_findings(text, findings) if findings else ()
            if text[:1] in "{[" and self._scanner.may_be_json_with_secret(text):
                with suppress(ValueError, RecursionError):
                    rewrite_texts(json.loads(text), self._scanner.names, self._inspect_in_json)
        return text

    def _inspect_in_json(self, text: str, place: Place) -> str:
        """Inspect a value in JSON text, which stays valid only if a number gets digits."""
        if not (place.is_hidden and text.isdigit()):
            return self._inspect(text, place)
        self._note(text, f"the field {place.field}", Secrecy.CODE)
        return text

    def _note_findings(self, text: str, findings: Sequence[Finding]) -> list[Span]:
        """Note what the scanner found in a text, and return the spans that are to be hidden."""
        return [
            (start, end)
            for start, end, label, number in findings
            if self._note(text[start:end], label and f"a text, after {label}", number)
        ]

    def _note(self, secret: str, place: str, number: Secrecy | None) -> bool:
        """Note a secret. Return False if it is none: it is hidden already, or is to be kept."""
        if not secret or "<secret:" in secret:
            return False
        if not (number and is_number(secret)):
            number = None
        elif is_stand_in(secret):
            self._met_stand_ins.add(digits_of(secret))
            return False
        elif secret in self._settings.keep:
            return False
        if secret not in self._replacements.by_secret:
            earlier = self._found.get(secret, _Found(place, number))
            # A number that is also a password gets a placeholder, which gives less away.
            self._found[secret] = _Found(earlier.place or place, number and earlier.number)
        return True


class _Replacements:
    """What replaces each secret, and where a text holds any of them.

    A table of users may hold ten thousand secrets, and to look for each in every text would take
    time that grows with their product. So the secrets are filed under their first characters.
    """

    def __init__(self, by_secret: Mapping[str, str]) -> None:
        self.by_secret: dict[str, str] = {}
        self.numbers = NumberStandIns()
        self._taken: set[str] = set()
        """The placeholders that are in use."""
        self._placeholders = map("<secret:{}>".format, itertools.count(1))
        self._lengths_by_head: dict[str, set[int]] = {}
        for secret, replacement in by_secret.items():
            self._add(secret, replacement)

    def reserve_those_in(self, text: str, free: Iterable[str]) -> None:
        """Keep a text's placeholders and stand-ins from being given out, except the *free* ones."""
        if "<" in text:
            self._taken.update(match[0] for match in PLACEHOLDER.finditer(text))
        self.numbers.reserved |= stand_ins_in(text).difference(free)

    def add_new(self, secret: str, number: Secrecy | None) -> None:
        """Give a secret the next placeholder or, if it is a kind of *number*, a stand-in."""
        if number:
            self._add(secret, self.numbers.make(secret, number))
        else:
            self._add(secret, next(each for each in self._placeholders if each not in self._taken))

    def _add(self, secret: str, replacement: str) -> None:
        self.by_secret[secret] = replacement
        if PLACEHOLDER.fullmatch(replacement):
            self._taken.add(replacement)
        else:
            self.numbers.assign(secret, replacement)
        # Bare digits are sought as whole numbers, not inside longer ones.
        if len(secret) >= _SHORTEST_ANYWHERE and not replacement.isdigit():
            self._lengths_by_head.setdefault(secret[:_SHORTEST_ANYWHERE], set()).add(len(secret))

    def apply(self, value: T, names: Names, recognised: Mapping[str, Sequence[Span]]) -> T:
        """Return a value with each secret replaced: wherever it occurs, and where *recognised*."""

        def replace(text: str, place: Place) -> str:
            if text in self.by_secret and place.may_be_secret:
                return self.by_secret[text]
            spans = self._occurrences(text)
            if place.is_key:
                spans = [(start, end) for start, end in spans if end - start >= _SHORTEST_IN_KEY]
            spans += recognised.get(text, ())
            return self._replace_spans(text, spans) if spans else text

        return rewrite_texts(value, names, replace, _SMALLEST_PIN) if self.by_secret else value

    def _occurrences(self, text: str) -> list[Span]:
        """Return the start and the end of each secret in a text, in no order."""
        spans = list(self.numbers.numbers_within(text)) if self.numbers.by_digits else []
        for start in self._possible_starts(text):
            for length in self._lengths_by_head.get(text[start : start + _SHORTEST_ANYWHERE], ()):
                if start + length <= len(text) and text[start : start + length] in self.by_secret:
                    spans.append((start, start + length))
        return spans

    def _possible_starts(self, text: str) -> Iterable[int]:
        if len(self._lengths_by_head) > _FEW_SECRETS:
            return range(len(text) - _SHORTEST_ANYWHERE + 1)
        starts: list[int] = []
        for head in self._lengths_by_head:
            if head in text:
                starts += starts_of(head, text)
        return starts

    def _replace_spans(self, text: str, spans: list[Span]) -> str:
        # A placeholder is replaced by itself, so that no secret is seen inside it.
        spans += [match.span() for match in PLACEHOLDER.finditer(text)]
        pieces: list[str] = []
        done = 0
        for start, end in sorted(spans, key=lambda span: (span[0], -span[1])):
            if end > done:
                found = text[start:end]
                new = self.by_secret.get(found) or self.numbers.by_digits.get(found, found)
                pieces += text[done:start], new
                done = end
        return "".join([*pieces, text[done:]])


def placeholders_in(tree: Tree, stand_ins: frozenset[str]) -> Iterable[str]:
    """Yield the path of each value that holds a placeholder, or one of the *stand_ins*."""
    for path, node in nodes(tree):
        if isinstance(node, str | int) and (
            PLACEHOLDER.search(text := str(node)) or holds_any(text, stand_ins)
        ):
            yield path
