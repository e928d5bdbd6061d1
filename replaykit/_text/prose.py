"""How two texts differ, for a person to read. This decides no verdict.

The texts are aligned line by line into *passages*, so that lists and tables keep their shape. In a
passage that was edited, the words that differ are marked. In one that was reworded, nearly every
word differs and marks would only be noise, so it is shown whole beside the other, and only the
numbers that one side lacks are marked.
"""

import itertools
import re
import textwrap
import unicodedata
from collections.abc import Iterator, Sequence
from typing import Any, Literal, NamedTuple

from replaykit._text.facts import LETTER

_TOKEN = re.compile(rf"{LETTER}+(?:[-_.,'@]{LETTER}+)*|\s+|.")
_TABLE_LINE = re.compile(r"\s*(\|.*\||\+[-=+]+\+|[│┌├└].*)\s*|.*\S( {3,}|\t+| \| )\S.*\s*")
_LEAST_KEPT = 0.5
"""A passage in which a smaller share of the words has stayed is a rewording."""
_FEW_WORDS = 6
_CONTEXT_CHARACTERS = 50
_CONTEXT_LINES = 2
_COLUMN = 44
_MOST_LINES = 60


class Span(NamedTuple):
    """A stretch of text, which is marked if the other side lacks it."""

    text: str
    is_marked: bool = False


class Passage(NamedTuple):
    """Whole lines of the old text, and those that take their place in the new one."""

    kind: Literal["same", "edited", "reworded"]
    old: list[Span]
    new: list[Span]


def compare_prose(old: str, new: str) -> list[Passage]:
    """Return the passages that make up both texts, in order."""
    if _is_reworded(old, new):
        return [_changed_passage(old, new)]
    old_lines, new_lines = old.splitlines(keepends=True), new.splitlines(keepends=True)
    # The last line is the same whether or not more follow it.
    steps = _align(old.splitlines(), new.splitlines())
    passages = []
    for is_same, group in itertools.groupby(steps, lambda step: step.tag == "equal"):
        own = list(group)
        before = "".join(old_lines[own[0].src_start : own[-1].src_end])
        after = "".join(new_lines[own[0].dest_start : own[-1].dest_end])
        if is_same:
            passages.append(Passage("same", [Span(before)], [Span(after)]))
        else:
            passages.append(_changed_passage(before, after))
    return passages


def has_words(text: str, search: str) -> bool:
    """Return whether a text has each word of a search, in any order and in any case."""
    text, search = (unicodedata.normalize("NFKC", each).casefold() for each in (text, search))
    return all(word in text for word in search.split())


def is_table_line(line: str) -> bool:
    """Return whether a line has columns, and so must keep its spacing and not be wrapped."""
    return len(line) < 1000 and _TABLE_LINE.fullmatch(line) is not None


def merged(spans: Sequence[Span]) -> list[Span]:
    """Return the spans with neighbours of one kind joined, and without empty ones."""
    groups = itertools.groupby((span for span in spans if span.text), lambda span: span.is_marked)
    return [Span("".join(span.text for span in group), marked) for marked, group in groups]


def abridged(span: Span) -> Span:
    """Return unchanged text with only its ends, which are next to the changes."""
    lines = span.text.split("\n")
    if not span.is_marked and len(lines) > 2 * _CONTEXT_LINES + 3:
        lines = [*lines[: _CONTEXT_LINES + 1], "…", *lines[-_CONTEXT_LINES - 1 :]]
    return span if span.is_marked else Span("\n".join(map(_line_ends, lines)))


def _line_ends(line: str) -> str:
    if len(line) < 3 * _CONTEXT_CHARACTERS:
        return line
    start, end = line[:_CONTEXT_CHARACTERS], line[-_CONTEXT_CHARACTERS:]
    return f"{start.rpartition(' ')[0] or start} … {end.partition(' ')[2] or end}"


def _changed_passage(old: str, new: str) -> Passage:
    before, after = _TOKEN.findall(old), _TOKEN.findall(new)
    if _is_reworded(old, new):
        return Passage("reworded", _numbers_marked(before, after), _numbers_marked(after, before))
    steps = _align(before, after)
    old_spans = [Span("".join(before[s.src_start : s.src_end]), s.tag != "equal") for s in steps]
    new_spans = [Span("".join(after[s.dest_start : s.dest_end]), s.tag != "equal") for s in steps]
    return Passage("edited", _phrases_marked(old_spans), _phrases_marked(new_spans))


def _is_reworded(old: str, new: str) -> bool:
    """Return whether both texts have lost most of their words. To add to a text is an edit."""
    before, after = old.split(), new.split()
    fewest = min(len(before), len(after))
    if not fewest or max(len(before), len(after)) <= _FEW_WORDS:
        return False
    kept = sum(s.src_end - s.src_start for s in _align(before, after) if s.tag == "equal")
    return kept < _LEAST_KEPT * fewest


def _align(old: list[str], new: list[str]) -> Any:
    """Return the steps that turn one list into the other, as difflib's opcodes do."""
    from rapidfuzz.distance import Indel, Levenshtein

    # Indel keeps more words together, but its memory grows with the product of the lengths.
    is_small = len(old) * len(new) < 10**8
    return Indel.opcodes(old, new) if is_small else Levenshtein.opcodes(old, new, score_hint=64)


def _numbers_marked(tokens: list[str], others: list[str]) -> list[Span]:
    """Return a side of a rewording, with a mark on each number or id that the other side lacks."""
    lacking = {token for token in set(tokens).difference(others) if re.search(r"\d", token)}
    return merged([Span(token, token in lacking) for token in tokens])


def _phrases_marked(spans: list[Span]) -> list[Span]:
    """Return the spans without a break in a mark where two phrases happen to share a space."""
    spans = merged(spans)
    inner = range(1, len(spans) - 1)
    return merged(
        [Span(s.text, s.is_marked or (n in inner and s.text == " ")) for n, s in enumerate(spans)]
    )


# For a terminal


def fits_on_a_line(text: str) -> bool:
    """Return whether a change to a text can be shown by quoting it whole."""
    return "\n" not in text and len(text) <= 2 * _COLUMN


def difference_lines(old: str, new: str) -> list[str]:
    """Return the lines that show how a text changed: edits with `-` and `+`, rewordings abreast."""
    lines = [line.rstrip() for passage in compare_prose(old, new) for line in _lines(passage)]
    if len(lines) > _MOST_LINES:
        lines[_MOST_LINES:] = ["  … and more"]
    return lines


def _lines(passage: Passage) -> Iterator[str]:
    """Yield the lines for one passage. Of the text that has not changed, little is shown."""
    old, new = (
        "".join(span.text if passage.kind == "reworded" else abridged(span).text for span in side)
        for side in (passage.old, passage.new)
    )
    has_wide_table = any(
        len(line) > _COLUMN and is_table_line(line) for line in f"{old}\n{new}".splitlines()
    )
    if passage.kind == "same":
        yield from (f"  {line}" for line in _wrapped(new, 2 * _COLUMN))
    elif passage.kind == "edited" or has_wide_table:
        yield from (f"- {line}" for line in _wrapped(old, 2 * _COLUMN))
        yield from (f"+ {line}" for line in _wrapped(new, 2 * _COLUMN))
    else:
        columns = _wrapped(old, _COLUMN), _wrapped(new, _COLUMN)
        for left, right in itertools.zip_longest(*columns, fillvalue=""):
            yield f"~ {left:{_COLUMN}} │ {right}"


def _wrapped(text: str, width: int) -> list[str]:
    """Return a text's lines, broken to fit a width. A table's lines stay whole."""
    lines = []
    for line in text.splitlines():
        shown = line[: width * (_MOST_LINES + 1)]
        lines += [line] if is_table_line(line) else textwrap.wrap(shown, width) or [""]
    return lines
