"""When two values are the same, and when a text mentions a fact.

Both allow for spelling and for nothing else: `"49.90"` is `49.9`, and `1050` is mentioned in
`$1,050.00` but not in `21050`.
"""

import ast
import datetime as dt
import functools
import json
import unicodedata
from collections.abc import Hashable
from decimal import Decimal

from replaykit._runs.values.paths import MISSING, keyed_leaves, leaves
from replaykit._runs.values.tree import Plain, text_of
from replaykit.criteria._meaning.notation import Date, as_number, dates_in, numbers_in, times_in
from replaykit.criteria._meaning.version2 import Version2
from replaykit.criteria._meaning.versions import LATEST, Words

LETTER = LATEST.word.pattern.removesuffix("+")
"""The pattern for a letter or digit of a script that puts spaces between its words."""
_SAYS_NOTHING: tuple[Plain, ...] = (None, MISSING, [], {})
_LONGEST_SHOWN = 200
_FEWEST_DIGITS_IN_A_CODE = 9


class Text:
    """Something that was said, prepared for searching."""

    def __init__(self, value: Plain, words: Words = LATEST) -> None:
        scalars = (leaf for _, leaf in keyed_leaves(value) if leaf not in _SAYS_NOTHING)
        self.raw = " | ".join(map(text_of, scalars))
        self.words = words

    def mentions(self, fact: Plain) -> bool:
        """Whether the fact is here as a whole, in any spelling."""
        if (number := as_number(fact, self.words)) is not None:
            return number in self.numbers
        if isinstance(fact, dict | list):
            return all(self.mentions(leaf) for _, leaf in leaves(fact) if leaf not in ([], {}))
        wanted = fold(text_of(fact), self.words)
        return self._has_phrase(wanted) or self._has_moment(wanted)

    @functools.cached_property
    def folded(self) -> str:
        return fold(self.raw, self.words)

    @functools.cached_property
    def terms(self) -> set[Hashable]:
        """All that `terms_of` can give for a fact that is mentioned here."""
        days = [(date.month, date.day) for date in self.dates]
        found = self.words.word.findall(self.folded)
        unprefixed = [word[1:] for word in found if self.words.joined_prefix.match(word[0])]
        return {*found, *unprefixed, *self.numbers, *days, *self.times, None}

    @functools.cached_property
    def numbers(self) -> set[Decimal]:
        found = {number for _, number in numbers_in(self.folded, self.words)}
        said = set(self.words.number_word.findall(self.folded))
        for series in self.words.number_words:
            found |= {Decimal(n) for n, word in enumerate(series.split()) if word in said}
        if isinstance(self.words, Version2):
            found |= {Decimal(n) * 1000 for n in self.words.maybe_thousands.findall(self.folded)}
        return found

    @functools.cached_property
    def dates(self) -> set[Date]:
        return {date for _, date in dates_in(self.folded, self.words)}

    @functools.cached_property
    def times(self) -> set[str]:
        return {time for _, time in times_in(self.folded, self.words)}

    def _has_phrase(self, phrase: str) -> bool:
        text, start = self.folded, -1
        is_code = bool(self.words.code_character.search(phrase))
        while phrase and (start := text.find(phrase, start + 1)) >= 0:
            end = start + len(phrase)
            before, after = text[max(start - 2, 0) : start][::-1], text[end : end + 2]
            has_prefix = self.words.joined_prefix.match(before)
            starts = has_prefix or not self._runs_on(phrase[0], before, is_code)
            if starts and not self._runs_on(phrase[-1], after, is_code):
                return True
        return False

    def _runs_on(self, edge: str, beyond: str, is_code: bool) -> bool:
        """Whether the text beyond a phrase's edge makes it part of a longer word, id or address."""
        if not self.words.word.match(edge):
            return False
        is_joined = is_code and beyond[:1] in self.words.code_joints and not beyond[1:].isspace()
        if is_joined and edge.isdigit() == beyond[1:].isdigit():
            beyond = beyond[1:]
        return bool(self.words.word.match(beyond))

    def _has_moment(self, fact: str) -> bool:
        date, time = _moment(fact, self.words)
        if date and not any(date.agrees_with(each) for each in self.dates):
            return False
        return time in self.times if time else bool(date)


def terms_of(fact: Plain, words: Words = LATEST) -> list[list[Hashable]]:
    """A text that mentions a fact has all the terms of one of these lists."""
    if (number := as_number(fact, words)) is not None:
        return [[number]]
    folded = "" if isinstance(fact, dict | list) else fold(text_of(fact), words)
    spellings: list[list[Hashable]] = [[*words.word.findall(folded), None]]
    date, time = _moment(folded, words)
    if date:
        spellings.append([(date.month, date.day)])
    elif time:
        spellings.append([time])
    return spellings


def fold(text: str, words: Words = LATEST) -> str:
    """Without the differences of case, width, spacing, Markdown emphasis and URL scheme."""
    text = unicodedata.normalize("NFKC", text).replace(r"\n", " ").casefold()
    return words.url_scheme.sub("", " ".join(text.translate(words.typography).split()))


def same(expected: Plain, actual: Plain, words: Words = LATEST) -> bool:
    """Equal, allowing for how numbers and moments are spelt, and for null against absent."""
    return meaning(expected, words) == meaning(actual, words)


def meaning(value: Plain, words: Words = LATEST) -> Hashable:
    """What two values that are the same have in common, to look them up by."""
    if isinstance(value, str):
        return _text_meaning(value, words)
    if value is None or value is MISSING:
        return None
    if isinstance(value, dict):
        given = {key: item for key, item in value.items() if item is not None}
        return frozenset((key, meaning(item, words)) for key, item in given.items())
    if isinstance(value, list):
        return tuple(meaning(item, words) for item in value)
    number = as_number(value, words)
    return repr(value).encode() if number is None else number


def likeness(value: Plain, words: Words = LATEST) -> Hashable:
    """Its `meaning`, also allowing for what `fold` removes and for a final stop or slash."""
    if not isinstance(value, str):
        return meaning(value, words)
    text = fold(value, words).rstrip(words.final_marks)
    if is_grouped_code(text, words):
        text = text.replace(" ", "")
    return meaning(text, words)


def is_grouped_code(text: str, words: Words = LATEST) -> bool:
    """An account, card or telephone number, with spaces to make it legible."""
    if not words.grouped_code.fullmatch(text):
        return False
    return sum(map(str.isdigit, text)) >= _FEWEST_DIGITS_IN_A_CODE


def data_in(result: Plain, words: Words = LATEST) -> Plain:
    """A result, parsed if it is JSON or a Python literal written out as text."""
    if isinstance(result, str) and result.lstrip().startswith(words.data_openings):
        return _parsed(result, words)
    return result


def fits_outline(text: str, outline: str, words: Words = LATEST) -> bool:
    """Whether a text is like an outline, in which `…` stands for anything."""
    said = fold(text, words)
    first, *others = (fold(piece, words) for piece in outline.split("…"))
    if not others:
        return said.rstrip(words.final_marks) == first.rstrip(words.final_marks)
    end = len(first) if said.startswith(first) else -1
    for piece in others:
        if end < 0 or (start := said.find(piece, end)) < 0:
            return False
        end = start + len(piece)
    return True


def is_empty(value: Plain) -> bool:
    return value in (None, MISSING, "", [], {})


def show(value: Plain) -> str:
    """A value as a message quotes it."""
    if value is MISSING or value is None:
        return "nothing"
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= _LONGEST_SHOWN else f"{text[: _LONGEST_SHOWN - 1]}…"


def listed(parts: list[str], conjunction: str = "and") -> str:
    """`a, b and c`."""
    return f" {conjunction} ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]]))


def times(count: int) -> str:
    return {1: "once", 2: "twice"}.get(count, f"{count} times")


@functools.lru_cache(maxsize=4096)
def _moment(fact: str, words: Words) -> tuple[Date | None, str | None]:
    """The date and time that a fact consists of, if it is nothing else."""
    date, time, rest = None, None, fact
    if first_date := next(dates_in(rest, words), None):
        match, date = first_date
        rest = rest.replace(match[0], " ")
    if first_time := next(times_in(rest, words), None):
        match, time = first_time
        rest = rest.replace(match[0], " ")
    return (date, time) if words.moment_filler.fullmatch(rest) else (None, None)


@functools.lru_cache(maxsize=4096)
def _text_meaning(text: str, words: Words) -> Hashable:
    if (number := as_number(text, words)) is not None:
        return number
    text = unicodedata.normalize("NFC", text.strip())
    if clock := words.clock.fullmatch(text):
        return f"{int(clock[1]):02}:{clock[2]}"
    if words.iso_day.match(text):
        try:
            return dt.datetime.fromisoformat(text.upper())
        except ValueError:
            pass
    return text


@functools.lru_cache(maxsize=256)
def _parsed(text: str, words: Words) -> Plain:
    if fenced := words.fenced_data.fullmatch(text.strip()):
        data = _parsed(fenced[1], words)
        return text if isinstance(data, str) else data
    for parse in (json.loads, _python_literal):
        try:
            return parse(text)
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            continue
    return text


def _python_literal(text: str) -> Plain:
    return json.loads(json.dumps(ast.literal_eval(text.strip())))
