"""Find the things in a text that could be right or wrong: ids, addresses, dates and numbers.

The kinds are taken out of the text one after another, so the digits of a date or of an address
are not also a number.
"""

import re
from collections.abc import Iterable
from decimal import Decimal
from typing import Literal, TypeAlias

from attrs import frozen

from replaykit._runs.values.tree import Plain
from replaykit.criteria._meaning.notation import dates_in, numbers_in, times_in
from replaykit.criteria._meaning.version2 import Version2
from replaykit.criteria._meaning.versions import LATEST, Words

Kind: TypeAlias = Literal["address", "id", "date", "time", "number", "name"]
_TAKEN = "\0"


@frozen
class Fact:
    kind: Kind
    value: Plain
    """As a scenario file would have it."""
    start: int
    end: int


def facts_in(text: str, words: Words = LATEST) -> list[Fact]:
    """All but the names, in order. Each stretch of text counts for one kind only."""
    found: list[Fact] = []
    rest = words.list_marker.sub(lambda match: _TAKEN * len(match[0]), text)
    if isinstance(words, Version2):
        rest = words.encoded_data.sub(lambda match: _TAKEN * len(match[0]), rest)

    def take(kind: Kind, matches: Iterable[tuple[re.Match[str], Plain]]) -> None:
        nonlocal rest
        letters = list(rest)
        for match, value in matches:
            if _TAKEN not in letters[match.start() : match.end()]:
                found.append(Fact(kind, value, *match.span()))
                letters[match.start() : match.end()] = _TAKEN * len(match[0])
        rest = "".join(letters)

    take("address", ((match, match[0]) for match in words.address.finditer(rest)))
    take("date", ((m, str(date)) for m, date in dates_in(rest, words) if _stands_alone(m, words)))
    take("time", times_in(rest, words))
    take("id", ((match, match[0]) for match in words.identifier.finditer(rest)))
    take("number", ((m, _plain(n)) for m, n in numbers_in(rest, words) if not _is_scale(m, words)))
    return sorted(found, key=lambda fact: fact.start)


def _stands_alone(match: re.Match[str], words: Words) -> bool:
    """Whether a date is not part of a file name or an id."""
    before = match.string[max(match.start() - 2, 0) : match.start()]
    return not words.inside_a_name.search(before)


def _is_scale(match: re.Match[str], words: Words) -> bool:
    """Whether a number is the 5 of `4.8 out of 5`."""
    before = match.string[max(match.start() - 12, 0) : match.start()]
    return bool(words.out_of.search(before)) and float(match["bare"] or 0) in words.rating_scales


def _plain(number: Decimal) -> Plain:
    if number == number.to_integral() and abs(number) < 2**63:
        return int(number)
    return float(number) if len(number.as_tuple().digits) <= 15 else str(number)
