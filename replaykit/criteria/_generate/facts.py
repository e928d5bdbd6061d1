"""Find the things in a text that could be right or wrong: ids, addresses, dates, amounts, names."""

import itertools
import re
from collections.abc import Iterator
from decimal import Decimal
from typing import Literal, TypeAlias

from attrs import frozen

from replaykit._runs.values.paths import leaves
from replaykit._runs.values.tree import Plain
from replaykit.criteria._meaning.effects import data_in
from replaykit.criteria._meaning.notation import dates_in, numbers_in, times_in
from replaykit.criteria._meaning.text import LETTER, UNSPACED

Kind: TypeAlias = Literal["address", "id", "date", "time", "number", "name"]

_ADDRESS = re.compile(
    r"(?:https?://|www\.)[\w./?=&%#~+:@-]*[\w/]|[\w.+-]+@[\w-]+(?:\.[\w-]+)+", re.ASCII
)
# Letters and digits together, or digits that are no quantity: A-17, W2806889, 007, 1.12.3, 14B.
_ID = re.compile(
    r"""<secret:\d+> | (?<![A-Za-z\d_]) (?<!\d[.,]) (?:
        (?=[\w/.-]*[A-Za-z]) (?=[\w/-]*\d) (?!\d+-?[A-Za-z]+\b(?![-_/]))
        [A-Za-z\d]+ (?:[-_/]+[A-Za-z\d]+)* (?:\.[a-z]{2,4}\b)?
      | 0\d{2,}\b | \d{3,}(?:-\d{2,}){2,}
      | (?!\d{1,3}(?:\.\d{3})+(?!\.?\d)) \d+(?:\.\d+){2,} | (?<![$€£]) \d{1,3}[A-E]\b )""",
    re.ASCII | re.VERBOSE,
)
_LIST_MARKER = re.compile(r"^[ \t>*#-]*\d{1,2}[.)](?= )", re.MULTILINE)
_NAME_SEPARATORS = re.compile(r"[\n,;|、，]|: |：")
_PHRASE = re.compile(r"\w[\w&-]*(?: \w[\w&-]*)+")
_CURRENCY = re.compile(r"[$€£¥₹₩₽元円]|\b(USD|EUR|GBP|CHF|JPY|(dollar|euro|pound)s?)\b")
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
    take("number", ((m, _number(number)) for m, number in numbers_in(rest) if not _is_scale(m)))
    return sorted(found, key=lambda fact: fact.start)


def names_in(text: str, results: list[Plain]) -> list[Fact]:
    """The names in a text: capitalised phrases, and short values that it has from *results*."""
    names = {name for result in results for name in _short_texts(result) if name in text}
    names |= {name for phrase in _PHRASE.findall(text) for name in _capitalised_runs(phrase)}
    found: list[Fact] = []
    for name in sorted(names, key=lambda name: (-len(name), name)):
        for match in re.finditer(rf"(?<!{LETTER}){re.escape(name)}(?!{LETTER})", text):
            if not any(each.start <= match.start() and match.end() <= each.end for each in found):
                found.append(Fact("name", name, *match.span()))
    return sorted(found, key=lambda fact: fact.start)


def is_money(fact: Fact, text: str) -> bool:
    before, after = text[max(fact.start - 4, 0) : fact.start + 2], text[fact.end : fact.end + 9]
    has_cents = re.search(r"[.,]\d\d$", text[fact.start : fact.end])
    return fact.kind == "number" and bool(
        has_cents or _CURRENCY.search(before) or _CURRENCY.match(after.lstrip())
    )


def _short_texts(result: Plain) -> Iterator[str]:
    for path, leaf in leaves(data_in(result)):
        for text in (leaf, *path.split(".")):
            for piece in _NAME_SEPARATORS.split(text) if isinstance(text, str) else ():
                name = piece.strip(" \t-*'\"[]{}().。")
                if 1 < len(name) <= _LONGEST_NAME and _looks_like_a_name(name):
                    yield name


def _capitalised_runs(text: str) -> Iterator[str]:
    for is_name, words in itertools.groupby(text.split(" "), lambda word: word[0].isupper()):
        if is_name and len(run := list(words)) > 1:
            yield " ".join(run)


def _looks_like_a_name(text: str) -> bool:
    """It starts with a capital, or with a letter from a script that has none."""
    words = text.split()
    if re.search(rf"[{UNSPACED}]", text):
        return len(text) <= 16
    ends = (words[0][0], words[-1][0])
    return len(words) <= 6 and all(end.isalpha() and not end.islower() for end in ends)


def _stands_alone(match: re.Match[str]) -> bool:
    """Whether a date is not part of a file name or an id."""
    return not re.search(r"[A-Za-z][-_/]$", match.string[max(match.start() - 2, 0) : match.start()])


def _is_scale(match: re.Match[str]) -> bool:
    """Whether a number is the 5 of `4.8 out of 5`."""
    before = match.string[max(match.start() - 12, 0) : match.start()]
    return bool(re.search(r"\d\** ?(/|out of) ?$", before)) and float(match["bare"] or 0) in (
        5,
        10,
        100,
    )


def _number(number: Decimal) -> Plain:
    if number == number.to_integral() and abs(number) < 2**63:
        return int(number)
    return float(number) if len(number.as_tuple().digits) <= 15 else str(number)
