"""Find the things in a text that could be right or wrong: ids, addresses, dates, amounts, names."""

import re
from collections.abc import Iterator
from decimal import Decimal
from typing import Literal, TypeAlias

from attrs import frozen

from replaykit._runs.paths import leaves
from replaykit._runs.tree import Plain
from replaykit.criteria._effects import data_in
from replaykit.criteria._notation import dates_in, numbers_in, times_in
from replaykit.criteria._text import UNSPACED

Kind: TypeAlias = Literal["address", "id", "date", "time", "number", "name"]

_ADDRESS = re.compile(
    r"(?:https?://|www\.)[\w./?=&%#~+:@-]*[\w/]|[\w.+-]+@[\w-]+(?:\.[\w-]+)+", re.ASCII
)
# Letters and digits together, or digits that are no quantity: A-17, W2806889, 007, 555-0100.
_ID = re.compile(
    r"""<secret:\d+> | (?<![A-Za-z\d_]) (?<!\d[.,]) (?:
        (?=[\w/.-]*[A-Za-z]) (?=[\w/-]*\d) (?!\d+-?[A-Za-z]+\b(?![-_/]))
        [A-Za-z\d]+ (?:[-_/]+[A-Za-z\d]+)* (?:\.[a-z]{2,4}\b)?
      | 0\d{2,}\b | \d{3,}(?:-\d{2,}){2,} )""",
    re.ASCII | re.VERBOSE,
)
_LIST_MARKER = re.compile(r"^[ \t>*#-]*\d{1,2}[.)](?= )", re.MULTILINE)
_NAME_SEPARATORS = re.compile(r"[\n,;|、，]|: |：")
_LONGEST_NAME = 60


@frozen
class Fact:
    kind: Kind
    value: Plain
    """As a scenario file would have it."""
    start: int
    end: int


def facts_in(text: str) -> list[Fact]:
    """All but the names, in order. Each stretch of text counts for one kind only."""
    found: list[Fact] = []
    rest = _LIST_MARKER.sub(lambda match: "\0" * len(match[0]), text)

    def take(kind: Kind, matches: Iterator[tuple[re.Match[str], Plain]]) -> None:
        nonlocal rest
        letters = list(rest)
        for match, value in matches:
            if "\0" not in letters[match.start() : match.end()]:
                found.append(Fact(kind, value, *match.span()))
                letters[match.start() : match.end()] = "\0" * len(match[0])
        rest = "".join(letters)

    take("address", ((match, match[0]) for match in _ADDRESS.finditer(rest)))
    take("date", ((m, str(date)) for m, date in dates_in(rest) if _stands_alone(m)))
    take("time", times_in(rest))
    take("id", ((match, match[0]) for match in _ID.finditer(rest)))
    take("number", ((match, _number(number)) for match, number in numbers_in(rest)))
    return sorted(found, key=lambda fact: fact.start)


def names_in(result: Plain) -> Iterator[str]:
    """The short texts in a tool's result that a reply could use as a name."""
    for path, leaf in leaves(data_in(result)):
        for text in (leaf, *path.split(".")):
            for piece in _NAME_SEPARATORS.split(text) if isinstance(text, str) else ():
                name = piece.strip(" \t-*'\"[]{}().。")
                if 1 < len(name) <= _LONGEST_NAME and _looks_like_a_name(name):
                    yield name


def _looks_like_a_name(text: str) -> bool:
    """It starts with a capital, or with a letter from a script that has none."""
    words = text.split()
    if re.search(rf"[{UNSPACED}]", text):
        return len(text) <= 16
    return (
        len(words) <= 6
        and all(word[0].isalnum() and not word[0].islower() for word in (words[0], words[-1]))
        and any(map(str.isalpha, text))
    )


def _stands_alone(match: re.Match[str]) -> bool:
    """Whether a date is not part of a file name or an id."""
    return not re.search(r"[A-Za-z][-_/]$", match.string[max(match.start() - 2, 0) : match.start()])


def _number(number: Decimal) -> Plain:
    if number == number.to_integral() and abs(number) < 2**63:
        return int(number)
    return float(number) if len(number.as_tuple().digits) <= 15 else str(number)
