"""The facts that take judgement to find in a text: names, and which numbers are money."""

import itertools
import re
from collections.abc import Iterable, Iterator

from replaykit._runs.values.paths import leaves
from replaykit._runs.values.tree import Plain
from replaykit.criteria._generate.values.questions import quotations
from replaykit.criteria._meaning.facts import Fact
from replaykit.criteria._meaning.text import data_in
from replaykit.criteria._meaning.versions import LATEST

_NAME_SEPARATORS = re.compile(r"[\n,;|、，]|: |：")
_PHRASE = re.compile(r"\w[\w&-]*(?: \w[\w&-]*)+")
_CURRENCY = re.compile(r"[$€£¥₹₩₽元円]|\b(USD|EUR|GBP|CHF|JPY|(dollar|euro|pound)s?)\b")
_LABELLED = re.compile(r"\b(\w{1,40})(?:: | = )(\w+)(?=[.,;\n]|$)")
_LONGEST_NAME = 60


def names_in(text: str, known: Iterable[str]) -> list[Fact]:
    """The names in a text: capitalised phrases, and those that it has of the *known* ones."""
    said = {name for name in known if name in text}
    names = set(filter(_looks_like_a_name, said))
    names |= {name for phrase in _PHRASE.findall(text) for name in _capitalised_runs(phrase)}
    quoted = (each.strip(",. ") for each in quotations(text))
    names |= {name for name in quoted if name and _looks_like_a_name(name)}
    found: list[Fact] = []
    taken: set[int] = set()
    for name in sorted(names, key=lambda name: (-len(name), name)):
        for start in _starts(name, text):
            places = set(range(start, start + len(name)))
            if not places <= taken:  # Or it is part of a longer name.
                found.append(Fact("name", name, start, start + len(name)))
                taken |= places
    return sorted(found, key=lambda fact: fact.start)


def possible_names(result: Plain) -> set[str]:
    """The short values and keys in a result, and the short items of its longer texts."""
    names = set()
    for text in _texts_and_keys(data_in(result)):
        for piece in _NAME_SEPARATORS.split(text):
            name = piece.strip(" \t-*'\"[]{}().。")
            if 1 < len(name) <= _LONGEST_NAME:
                names.add(name)
    return names


def labelled_values(results: list[Plain]) -> Iterator[tuple[str, str]]:
    """Each key, or label such as `Status:`, in some results, with the text that it has."""
    for path, leaf in leaves(results):
        if isinstance(leaf, str):
            if "." in path:
                yield path.rpartition(".")[2], leaf
            yield from _LABELLED.findall(leaf)


def is_money(fact: Fact, text: str) -> bool:
    before, after = text[max(fact.start - 4, 0) : fact.start + 2], text[fact.end : fact.end + 9]
    has_cents = re.search(r"[.,]\d\d$", text[fact.start : fact.end])
    return fact.kind == "number" and bool(
        has_cents or _CURRENCY.search(before) or _CURRENCY.match(after.lstrip())
    )


def _starts(name: str, text: str) -> Iterator[int]:
    """Wherever a text has a name as a whole word."""
    start = -1
    while (start := text.find(name, start + 1)) >= 0:
        end = start + len(name)
        if not LATEST.word.search(text[max(start - 1, 0) : start] + text[end : end + 1]):
            yield start


def _texts_and_keys(data: Plain) -> set[str]:
    """The rows of a table repeat their keys and many of their values, and each is given once."""
    texts: set[str] = set()
    keys: set[str] = set()
    waiting = [data]
    while waiting:
        node = waiting.pop()
        if isinstance(node, str):
            texts.add(node)
        elif isinstance(node, dict):
            keys.update(node)
            waiting += node.values()
        elif isinstance(node, list):
            waiting += node
    for key in keys:
        texts.update(key.split("."))
    return texts


def _capitalised_runs(text: str) -> Iterator[str]:
    for is_name, words in itertools.groupby(text.split(" "), lambda word: word[:1].isupper()):
        if is_name and len(run := list(words)) > 1:
            yield " ".join(run)


def _looks_like_a_name(text: str) -> bool:
    """It starts with a capital, or with a letter from a script that has none."""
    words = text.split()
    if re.search(rf"[{LATEST.unspaced}]", text):
        return len(text) <= 16
    ends = (words[0][0], words[-1][0])
    return len(words) <= 6 and all(end.isalpha() and not end.islower() for end in ends)
