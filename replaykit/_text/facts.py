"""When two values are the same, and when a text mentions a fact.

Both allow for spelling and for nothing else: `"49.90"` is `49.9`, and `1050` is mentioned in
`$1,050.00` but not in `21050`.
"""

import ast
import datetime as dt
import functools
import json
import re
import unicodedata
from collections.abc import Hashable, Iterable, Iterator
from decimal import Decimal
from typing import Literal, NamedTuple, TypeAlias

from attrs import frozen

from replaykit._run.model import Run, ToolCall
from replaykit._run.tree import MISSING, Plain, keyed_leaves, leaves, text_of
from replaykit._text.names import is_named, name_words
from replaykit._text.vocabulary import LATEST, VERSIONS, Version2, Words, at_least_2

# The ways in which people write numbers, dates and times.
#
# Each finder gives the match together with one spelling of what it found, so that `1.050 €` and
# `$1,050.00` come out as the same number.


class Date(NamedTuple):
    year: int | None
    month: int
    day: int

    def agrees_with(self, other: "Date") -> bool:
        """A date without a year agrees with that day in any year."""
        if (self.month, self.day) != (other.month, other.day):
            return False
        return not self.year or not other.year or self.year == other.year

    def __str__(self) -> str:
        if self.year is None:
            return f"{VERSIONS[1].months[self.month - 1].title()} {self.day}"
        return f"{self.year:04}-{self.month:02}-{self.day:02}"


def as_number(value: object, words: Words = LATEST) -> Decimal | None:
    """The number that a value is, or spells. `True` and `"007"` are not numbers."""
    if isinstance(value, str):
        spelt = words.plain_number.fullmatch(value.strip())
        return Decimal(spelt[0].replace(",", "")) if spelt else None
    if isinstance(value, bool) or not isinstance(value, int | float):
        return None
    # Fifteen digits leave out the noise of binary arithmetic, as in 0.1 + 0.2.
    number = Decimal(value if isinstance(value, int) else f"{value:.15g}")
    return number if number.is_finite() else None


def numbers_in(text: str, words: Words = LATEST) -> Iterator[tuple[re.Match[str], Decimal]]:
    """Each number that is written in digits, or in Chinese or Japanese numerals."""
    for match in words.written_number.finditer(text.translate(words.digits)):
        if isinstance(words, Version2) and match["numerals"]:
            yield match, Decimal(_from_numerals(match["numerals"], words))
            continue
        if match["european"]:
            digits = words.european_group_marks.sub("", match["european"]).replace(",", ".")
        else:
            digits = words.group_marks.sub("", match["grouped"] or match["bare"])
        if words.leading_zero.match(digits):
            continue
        number = Decimal(digits)
        if scale := match["scale"] or match["myriad"]:
            number = number * words.scales.get(scale.lower(), 1) + int(match["rest"] or 0)
        elif isinstance(words, Version2) and match["short"]:
            number *= words.scales[match["short"].lower()]
        if match["sign"]:
            number = number.copy_negate()
        yield match, number


def dates_in(text: str, words: Words = LATEST) -> Iterator[tuple[re.Match[str], Date]]:
    """Each date. One like 03/04/2026 is given in both of its readings."""
    for form in words.dates:
        for match in form.finditer(text):
            month, day = _month(match["m"].lower(), words), int(match["d"])
            if 1 <= month <= 12 and 1 <= day <= 31:
                yield match, Date(int(match["y"]) if match["y"] else None, month, day)


def times_in(text: str, words: Words = LATEST) -> Iterator[tuple[re.Match[str], str]]:
    """Each time of day, as `HH:MM`."""
    for match in words.time.finditer(text):
        hour, minute, half = int(match[1]), int(match[2] or 0), (match[3] or "").lower()
        if half:
            hour = hour % 12 + (12 if half == "p" else 0)
        if hour < 24 and minute < 60:
            yield match, f"{hour:02}:{minute:02}"
    for match in words.other_times.finditer(text):
        hour = int(match["h"])
        minute = 30 if match["half"] else int(match["m"] or match["dotted"] or 0)
        if hour >= 24 or minute >= 60:
            continue
        # The 3 of `3-4 pm` is in the afternoon, and the 11 of `11-1 pm` is not.
        if match["pm"] or ((match["ending"] or "").lower() == "p" and hour < 9):
            hour = hour % 12 + 12
        yield match, f"{hour:02}:{minute:02}"


def unit_at(text: str, start: int, end: int, words: Words = LATEST) -> str | None:
    """The currency or unit of the number that is there, by one name for all of its spellings."""
    before = words.unit_before.search(text[max(start - 4, 0) : start])
    match = before or words.unit_after.match(text, end)
    if match is None or match.lastindex is None:
        return None
    return list(words.units)[match.lastindex - 1]


def _from_numerals(numerals: str, words: Version2) -> int:
    """Ten, hundred and thousand scale the digit before them. Greater ones scale a whole group."""
    total = group = digits = 0
    for part in words.numeral_part.findall(numerals.translate(words.numeral_digits)):
        if part.isdecimal():
            digits = int(part)
            continue
        scale = words.scales[part]
        if scale <= 1000:
            group += (digits or 1) * scale
        else:
            total += (group + digits or 1) * scale
            group = 0
        digits = 0
    return total + group + digits


def _month(name: str, words: Words) -> int:
    if name.isdigit():
        return int(name)
    if name[:3] in words.months:
        return words.months.index(name[:3]) + 1
    return words.other_months.get(name, 0)


# When two values are the same, and when a text mentions a fact.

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


# Find the things in a text that could be right or wrong: ids, addresses, dates and numbers.
#
# The kinds are taken out of the text one after another, so the digits of a date or of an address
# are not also a number.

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


# The final answer of a reply, as against what it mentions on the way there.


def stated_answer(reply: str, words: Words = LATEST) -> str | None:
    """The paragraph that follows the last `The answer is` or `Answer:`, if the reply has one."""
    words = at_least_2(words)
    markers = list(words.answer_marker.finditer(reply))
    if not markers:
        return None
    rest = reply[markers[-1].end() :].strip()
    return words.paragraph_break.split(rest, maxsplit=1)[0] or None


def opening_word(text: str, words: Words = LATEST) -> str | None:
    """The yes, no or other word that stands by itself at the start of a text."""
    match = at_least_2(words).opening_word.match(text.strip())
    return match[1].lower() if match else None


def final_answer(reply: str, words: Words = LATEST) -> str:
    """The stated answer. Without one: how the reply opens, how it ends, and what is in bold."""
    if stated := stated_answer(reply, words):
        return stated
    words = at_least_2(words)
    paragraphs = words.paragraph_break.split(reply.strip())
    last = len(paragraphs) - 1
    if last and paragraphs[last].endswith(words.question_marks):
        last -= 1  # It only offers more help.
    kept: list[str] = []
    is_led_to = True
    for number, paragraph in enumerate(paragraphs):
        is_kept = is_led_to or number >= last
        kept += [paragraph] if is_kept else words.emphasis.findall(paragraph)
        is_led_to = is_kept and paragraph.rstrip("* ").endswith(words.colons)
    return "\n".join(kept)


# The run's day: the one that the agent was told by a tool or its prompt, and else its clock's.

_REACH = 60
"""How many characters after `today` its date may end."""


def day_of(run: Run, words: Words = LATEST) -> dt.date | None:
    """None for a transcript in which nobody says what day it is."""
    for call in run.tool_calls:
        if day := day_told_by(call, words):
            return day
    instructions = fold(run.instructions, words)
    for cue in at_least_2(words).day_is_told.finditer(instructions):
        if day := _first_day(instructions[cue.end() : cue.end() + _REACH], words):
            return day
    return dt.datetime.fromisoformat(run.started).date() if run.started else None


def day_told_by(call: ToolCall, words: Words = LATEST) -> dt.date | None:
    """What a clock said. `get_current_time` is one, and `get_delivery_date` is not."""
    words = at_least_2(words)
    parts = set(name_words(call.name.rpartition(".")[2], words))
    others = parts - words.clock_tools - words.clock_fillers
    if call.raised is not None or others or not parts & words.clock_tools:
        return None
    for path, leaf in leaves(data_in(call.plain_result, words)):
        is_the_time = not path or is_named(path, words.day_keys, words)
        if is_the_time and isinstance(leaf, str) and (day := _first_day(leaf, words)):
            return day
    return None


def _first_day(text: str, words: Words) -> dt.date | None:
    for _, date in sorted(dates_in(text, words), key=lambda found: found[0].start()):
        try:
            return dt.date(date.year or 0, date.month, date.day)
        except ValueError:  # It has no year, or its month has no such day.
            continue
    return None
