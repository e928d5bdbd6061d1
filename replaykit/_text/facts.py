"""Find facts in a text, and tell when two values are the same.

A fact is something that could be right or wrong: an id, an address, a date, a time, a number or a
name. `Text` says whether a text mentions one, `facts_in` lists those that a text has, and `same`
compares two values. All of them allow for spelling and for nothing else: `"49.90"` is `49.9`, and
`1050` is mentioned in `$1,050.00` but not in `21050`.
"""

import ast
import datetime as dt
import functools
import json
import re
import unicodedata
from collections.abc import Hashable, Iterable, Iterator, Sequence
from decimal import Decimal
from typing import Literal, NamedTuple, TypeAlias

from attrs import frozen

from replaykit._run.model import Run, ToolCall, Turn
from replaykit._run.tree import MISSING, Plain, keyed_leaves, leaves, map_text, plain, text_of
from replaykit._text import vocabulary
from replaykit._text.names import is_named, name_words
from replaykit._text.vocabulary import word_set

Kind: TypeAlias = Literal["address", "id", "date", "time", "number", "name"]

LETTER = vocabulary.WORD.pattern.removesuffix("+")
"""The pattern for a letter or digit of a script that puts spaces between its words."""
_SAYS_NOTHING: tuple[Plain, ...] = (None, MISSING, [], {})
_LONGEST_SHOWN = 200
_FEWEST_DIGITS_IN_A_CODE = 9
_TYPOGRAPHY = str.maketrans("‘’“”‐‑–—", "''\"\"----", "*`\\")
_URL_SCHEME = re.compile(r"https?://(www\.)?|\bwww\.")
_FINAL_MARKS = "./!"
_GROUPED_CODE = re.compile(r"(?i)(\+|[a-z]{2})?\d+( [a-z]{4})?( \d{2,})+( \d)?")
_FENCED_DATA = re.compile(r"```(?:json)?\s*([{\[].*)```", re.DOTALL)
# What may be so many thousands, as in `12k users`.
_MAYBE_THOUSANDS = re.compile(r"(?<![\w.,])(\d+(?:\.\d+)?)k\b")


class Date(NamedTuple):
    """A day, whose year may be unknown."""

    year: int | None
    month: int
    day: int

    def agrees_with(self, other: "Date") -> bool:
        """Check whether two dates may be one. A date without a year is that day in any year."""
        if (self.month, self.day) != (other.month, other.day):
            return False
        return not self.year or not other.year or self.year == other.year

    def __str__(self) -> str:
        if self.year is None:
            return f"{dt.date(2000, self.month, 1).ctime()[4:7]} {self.day}"  # In any locale.
        return f"{self.year:04}-{self.month:02}-{self.day:02}"


class Text:
    """All the text in a value, prepared for being searched for facts."""

    def __init__(self, value: Plain) -> None:
        scalars = (leaf for _, leaf in keyed_leaves(value) if leaf not in _SAYS_NOTHING)
        self.raw = " | ".join(map(text_of, scalars))

    def mentions(self, fact: Plain) -> bool:
        """Check whether a fact is here as a whole, in any spelling."""
        if (number := as_number(fact)) is not None:
            return number in self.numbers
        if isinstance(fact, dict | list):
            return all(self.mentions(leaf) for _, leaf in leaves(fact) if leaf not in ([], {}))
        wanted = fold(text_of(fact))
        return self._has_phrase(wanted) or self._has_moment(wanted)

    @functools.cached_property
    def folded(self) -> str:
        return fold(self.raw)

    @functools.cached_property
    def terms(self) -> set[Hashable]:
        """The words, numbers, days and times in it, by which `terms_of` looks a fact up."""
        return {term for kind in ("word", "number", "moment") for term in self.terms_of_kind(kind)}

    def terms_of_kind(self, kind: str) -> set[Hashable]:
        """Return the `terms` of one `kind_of_term`. Each kind takes a search of its own."""
        if kind == "number":
            return {*self.numbers}
        if kind == "moment":
            return {*((date.month, date.day) for date in self.dates), *self.times}
        found = vocabulary.WORD.findall(self.folded)
        unprefixed = [word[1:] for word in found if vocabulary.JOINED_PREFIX.match(word[0])]
        return {*found, *unprefixed, None}

    @functools.cached_property
    def numbers(self) -> set[Decimal]:
        found = {number for _, number in numbers_in(self.folded)}
        said = set(re.findall("[a-z]+", self.folded))
        for series in vocabulary.NUMBER_WORDS:
            found |= {Decimal(n) for n, word in enumerate(series.split()) if word in said}
        found |= {Decimal(n) * 1000 for n in _MAYBE_THOUSANDS.findall(self.folded)}
        return found

    @functools.cached_property
    def dates(self) -> set[Date]:
        return {date for _, date in dates_in(self.folded)}

    @functools.cached_property
    def times(self) -> set[str]:
        return {time for _, time in times_in(self.folded)}

    def _has_phrase(self, phrase: str) -> bool:
        """Check whether a folded phrase is here, and not as part of a longer word."""
        text, start = self.folded, -1
        is_code = bool(re.search(r"[\d@]", phrase))
        while phrase and (start := text.find(phrase, start + 1)) >= 0:
            end = start + len(phrase)
            before, after = text[max(start - 2, 0) : start][::-1], text[end : end + 2]
            has_prefix = vocabulary.JOINED_PREFIX.match(before)
            starts = has_prefix or not self._runs_on(phrase[0], before, is_code)
            if starts and not self._runs_on(phrase[-1], after, is_code):
                return True
        return False

    def _runs_on(self, edge: str, beyond: str, is_code: bool) -> bool:
        """Check whether the text beyond a phrase's edge makes it part of a longer word or id."""
        if not vocabulary.WORD.match(edge):
            return False
        is_joined = is_code and beyond[:1] in (".", "@") and not beyond[1:].isspace()
        if is_joined and edge.isdigit() == beyond[1:].isdigit():
            beyond = beyond[1:]
        return bool(vocabulary.WORD.match(beyond))

    def _has_moment(self, fact: str) -> bool:
        """Check whether a fact is a date or a time that is here in another spelling."""
        date, time = _moment(fact)
        if date and not any(date.agrees_with(each) for each in self.dates):
            return False
        return time in self.times if time else bool(date)


def terms_of(fact: Plain) -> list[list[Hashable]]:
    """Return the ways to look a fact up: a text that mentions it has all the terms of one list."""
    if (number := as_number(fact)) is not None:
        return [[number]]
    folded = "" if isinstance(fact, dict | list) else fold(text_of(fact))
    spellings: list[list[Hashable]] = [[*vocabulary.WORD.findall(folded), None]]
    date, time = _moment(folded)
    if date:
        spellings.append([(date.month, date.day)])
    elif time:
        spellings.append([time])
    return spellings


def kind_of_term(term: Hashable) -> str:
    """Return whether a term is a "number", a "moment" (a day or a time) or a "word"."""
    if isinstance(term, Decimal):
        return "number"
    return "moment" if isinstance(term, tuple) or ":" in str(term) else "word"


def fold(text: str) -> str:
    """Remove the differences of case, width, spacing, Markdown emphasis and URL scheme."""
    text = unicodedata.normalize("NFKC", text).replace(r"\n", " ").casefold()
    return _URL_SCHEME.sub("", " ".join(text.translate(_TYPOGRAPHY).split()))


def fits_outline(text: str, outline: str) -> bool:
    """Check whether a text is like an outline, in which `…` stands for anything."""
    said = fold(text)
    first, *others = (fold(piece) for piece in outline.split("…"))
    if not others:
        return said.rstrip(_FINAL_MARKS) == first.rstrip(_FINAL_MARKS)
    end = len(first) if said.startswith(first) else -1
    for piece in others:
        if end < 0 or (start := said.find(piece, end)) < 0:
            return False
        end = start + len(piece)
    return True


@functools.lru_cache(maxsize=4096)
def _moment(fact: str) -> tuple[Date | None, str | None]:
    """Return the date and the time that a fact consists of, if it is nothing else."""
    date, time, rest = None, None, fact
    if first_date := next(dates_in(rest), None):
        match, date = first_date
        rest = rest.replace(match[0], " ")
    if first_time := next(times_in(rest), None):
        match, time = first_time
        rest = rest.replace(match[0], " ")
    return (date, time) if vocabulary.MOMENT_FILLER.fullmatch(rest) else (None, None)


# Comparing values


def same(expected: Plain, actual: Plain) -> bool:
    """Check for equality, allowing for the spelling of numbers and moments, and null for absent."""
    return meaning(expected) == meaning(actual)


def meaning(value: Plain) -> Hashable:
    """Return a key that two values share exactly if they are the `same`."""
    if isinstance(value, str):
        return _text_meaning(value)
    if value is None or value is MISSING:
        return None
    if isinstance(value, dict):
        given = {key: item for key, item in value.items() if item is not None}
        return frozenset((key, meaning(item)) for key, item in given.items())
    if isinstance(value, list):
        return tuple(meaning(item) for item in value)
    number = as_number(value)
    return repr(value).encode() if number is None else number


def likeness(value: Plain) -> Hashable:
    """Return a key like `meaning`, but also ignore what `fold` does, and a final stop or slash."""
    if not isinstance(value, str):
        return meaning(value)
    text = fold(value).rstrip(_FINAL_MARKS)
    if is_grouped_code(text):
        text = text.replace(" ", "")
    return meaning(text)


def is_grouped_code(text: str) -> bool:
    """Check for an account, card or telephone number that has spaces to make it legible."""
    if not _GROUPED_CODE.fullmatch(text):
        return False
    return sum(map(str.isdigit, text)) >= _FEWEST_DIGITS_IN_A_CODE


def is_empty(value: Plain) -> bool:
    return value in (None, MISSING, "", [], {})


def data_in(result: Plain) -> Plain:
    """Parse a value if it is JSON or a Python literal written out as text."""
    if isinstance(result, str) and result.lstrip().startswith(("{", "[", "```")):
        return _parsed(result)
    return result


@functools.lru_cache(maxsize=4096)
def _text_meaning(text: str) -> Hashable:
    """Read a text as the number, time of day or moment that it spells, if it is one."""
    if (number := as_number(text)) is not None:
        return number
    text = unicodedata.normalize("NFC", text.strip())
    if clock := re.fullmatch(r"(\d\d?):(\d\d)(:00)?", text):
        return f"{int(clock[1]):02}:{clock[2]}"
    if re.match(r"\d{4}-\d\d-\d\d", text):
        try:
            return dt.datetime.fromisoformat(text.upper())
        except ValueError:
            pass
    return text


@functools.lru_cache(maxsize=256)
def _parsed(text: str) -> Plain:
    if fenced := _FENCED_DATA.fullmatch(text.strip()):
        data = _parsed(fenced[1])
        return text if isinstance(data, str) else data
    for parse in (json.loads, _python_literal):
        try:
            return parse(text)
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            continue
    return text


def _python_literal(text: str) -> Plain:
    return json.loads(json.dumps(ast.literal_eval(text.strip())))


# Listing the facts in a text

_TAKEN = "\0"
_LINK = re.compile(r"(?:https?://|www\.)[\w./?=&%#~+:@-]*[\w/]", re.ASCII)
_ADDRESS = re.compile(rf"{_LINK.pattern}|[\w.+-]+@[\w-]+(?:\.[\w-]+)+", re.ASCII)
# Letters and digits together, or digits that are no quantity: A-17, W2806889, 007, 1.12.3, 14B.
# A decimal with its unit or scale, such as `1.5GB` or `$1.2M`, is no id.
_IDENTIFIER = re.compile(
    r"""<secret:\d+> | (?! \d+\.\d+[A-Za-z]+\b(?![-_/]) ) (?<![A-Za-z\d_]) (?<!\d[.,]) (?:
        (?=[\w/.-]*[A-Za-z]) (?=[\w/-]*\d) (?!\d+-?[A-Za-z]+\b(?![-_/]))
        [A-Za-z\d]+ (?:[-_/]+[A-Za-z\d]+)* (?:\.[a-z]{2,4}\b)?
      | 0\d{2,}\b | \d{3,}(?:-\d{2,}){2,}
      | (?!\d{1,3}(?:\.\d{3})+(?!\.?\d)) \d+(?:\.\d+){2,} | (?<![$€£]) \d{1,3}[A-E]\b )""",
    re.ASCII | re.VERBOSE,
)
_LIST_MARKER = re.compile(r"^[ \t>*#-]*\d{1,2}[.)](?= )", re.MULTILINE)
# Hex or base64, in which there is no fact to find.
_ENCODED_DATA = re.compile(r"(?<![\w+/=.-])[\w+/=.-]{200,}", re.ASCII)


@frozen
class Fact:
    """A fact, and the stretch of text that states it."""

    kind: Kind
    value: Plain
    """As a scenario file would have it."""
    start: int
    end: int


def facts_in(text: str) -> list[Fact]:
    """List a text's facts in order, all but the names.

    The kinds are taken out one after another, so the digits of a date are not also a number.
    """
    found: list[Fact] = []
    rest = _LIST_MARKER.sub(lambda match: _TAKEN * len(match[0]), text)
    rest = _ENCODED_DATA.sub(lambda match: _TAKEN * len(match[0]), rest)

    def take(kind: Kind, matches: Iterable[tuple[re.Match[str], Plain]]) -> None:
        nonlocal rest
        letters = list(rest)
        for match, value in matches:
            if _TAKEN not in letters[match.start() : match.end()]:
                found.append(Fact(kind, value, *match.span()))
                letters[match.start() : match.end()] = _TAKEN * len(match[0])
        rest = "".join(letters)

    take("address", ((match, match[0]) for match in _ADDRESS.finditer(rest)))
    take("date", ((m, str(date)) for m, date in dates_in(rest) if _stands_alone(m)))
    take("time", times_in(rest))
    take("id", ((match, match[0]) for match in _IDENTIFIER.finditer(rest)))
    take("number", ((m, _plain(n)) for m, n in numbers_in(rest) if not _is_scale(m)))
    return sorted(found, key=lambda fact: fact.start)


def links_in(text: str) -> list[str]:
    """List the web addresses in a text."""
    return _LINK.findall(text)


def _stands_alone(match: re.Match[str]) -> bool:
    """Check that a date is not part of a file name or an id."""
    before = match.string[max(match.start() - 2, 0) : match.start()]
    return not re.search("[A-Za-z][-_/]$", before)


def _is_scale(match: re.Match[str]) -> bool:
    """Check whether a number is the 5 of `4.8 out of 5`."""
    before = match.string[max(match.start() - 12, 0) : match.start()]
    return bool(re.search(r"\d\** ?(/|out of) ?$", before)) and float(match["bare"] or 0) in (
        5,
        10,
        100,
    )


def _plain(number: Decimal) -> Plain:
    """Return a number as an int or a float if one holds it exactly, and else as text."""
    if number == number.to_integral() and abs(number) < 2**63:
        return int(number)
    return float(number) if len(number.as_tuple().digits) <= 15 else str(number)


# Numbers, dates and times, in the many ways that people write them

_PLAIN_NUMBER = re.compile(r"[-+]?(?:0|[1-9]\d*|[1-9]\d{0,2}(?:,\d{3})+)(?:\.\d+)?")
# These have a group for each unit, in the order of the vocabulary's.
_UNIT_AFTER = re.compile(f"(?i)[ -]?(?:({')|('.join(vocabulary.UNITS.values())}))(?![a-z])")
_UNIT_BEFORE = re.compile(f"(?i)(?:({')|('.join(vocabulary.CURRENCIES.values())})) ?$")


def as_number(value: object) -> Decimal | None:
    """Return the number that a value is or spells. `True` and `"007"` are not numbers."""
    if isinstance(value, str):
        spelt = _PLAIN_NUMBER.fullmatch(value.strip())
        return Decimal(spelt[0].replace(",", "")) if spelt else None
    if isinstance(value, bool) or not isinstance(value, int | float):
        return None
    # Fifteen digits leave out the noise of binary arithmetic, as in 0.1 + 0.2.
    number = Decimal(value if isinstance(value, int) else f"{value:.15g}")
    return number if number.is_finite() else None


def numbers_in(text: str) -> Iterator[tuple[re.Match[str], Decimal]]:
    """Yield each number in digits or in Chinese or Japanese numerals, with its match."""
    for match in vocabulary.WRITTEN_NUMBER.finditer(text.translate(vocabulary.DIGITS)):
        if match["numerals"]:
            yield match, Decimal(_from_numerals(match["numerals"]))
            continue
        if match["european"]:
            digits = re.sub("[. ]", "", match["european"]).replace(",", ".")
        else:
            digits = re.sub("[,'’]", "", match["grouped"] or match["bare"])
        if re.match(r"0\d", digits):
            continue
        number = Decimal(digits)
        if scale := match["scale"] or match["myriad"]:
            number = number * vocabulary.SCALES.get(scale.lower(), 1) + int(match["rest"] or 0)
        elif match["short"]:
            number *= vocabulary.SCALES[match["short"].lower()]
        if match["sign"]:
            number = number.copy_negate()
        yield match, number


def dates_in(text: str) -> Iterator[tuple[re.Match[str], Date]]:
    """Yield each date with its match. One like 03/04/2026 is given in both of its readings."""
    for form in vocabulary.DATES:
        for match in form.finditer(text):
            month, day = _month(match["m"].lower()), int(match["d"])
            if 1 <= month <= 12 and 1 <= day <= 31:
                yield match, Date(int(match["y"]) if match["y"] else None, month, day)


def times_in(text: str) -> Iterator[tuple[re.Match[str], str]]:
    """Yield each time of day as `HH:MM`, with its match. The likelier of two readings is first."""
    for match in vocabulary.OTHER_TIMES.finditer(text):
        hour = int(match["h"])
        minute = 30 if match["half"] else int(match["m"] or match["dotted"] or match["first"] or 0)
        # The 3 of `3-4 pm` is in the afternoon, and the 11 of `11-1 pm` is not.
        shares_pm = match["ending"] in ("p", "P") and hour % 12 <= int(match["end"]) % 12
        if hour < 24 and minute < 60:
            yield match, f"{hour % 12 + 12 if match['pm'] or shares_pm else hour:02}:{minute:02}"
    for match in vocabulary.TIME.finditer(text):
        hour, minute, half = int(match[1]), int(match[2] or 0), (match[3] or "").lower()
        if half:
            hour = hour % 12 + (12 if half == "p" else 0)
        if hour < 24 and minute < 60:
            yield match, f"{hour:02}:{minute:02}"


def unit_at(text: str, start: int, end: int) -> str | None:
    """Return the currency or unit of the number at that place, by its name in the vocabulary."""
    before = _UNIT_BEFORE.search(text[max(start - 4, 0) : start])
    match = before or _UNIT_AFTER.match(text, end)
    if match is None or match.lastindex is None:
        return None
    return list(vocabulary.UNITS)[match.lastindex - 1]


def _from_numerals(numerals: str) -> int:
    """Read Chinese or Japanese numerals.

    Ten, hundred and thousand scale the digit before them. Greater ones scale a whole group.
    """
    total = group = digits = 0
    for part in re.findall(r"\d+|.", numerals.translate(vocabulary.NUMERAL_DIGITS)):
        if part.isdecimal():
            digits = int(part)
            continue
        scale = vocabulary.SCALES[part]
        if scale <= 1000:
            group += (digits or 1) * scale
        else:
            total += (group + digits or 1) * scale
            group = 0
        digits = 0
    return total + group + digits


def _month(name: str) -> int:
    """Return the number of a month that is given in digits or by name, or 0."""
    if name.isdigit():
        return int(name)
    return next((n for n, names in enumerate(vocabulary.MONTHS, 1) if re.fullmatch(names, name)), 0)


# A reply, and its final answer

# Some servers leave out the opening tag, and a reply that was cut short has no closing one.
_REASONING = re.compile(
    r"<(think|thinking|reasoning)>.*?(</\1>|\Z)\s*|\A(?:(?!<think>).)*?</think>\s*", re.DOTALL
)
# A first word that stands by itself, as in `No, it is not` but not in `No problem`.
_OPENING_WORD = re.compile(r"\W*(\w+)\**( ?[,.!、。،]| ?[–—]| - |$)")
_PARAGRAPH_BREAK = re.compile(r"\n\s*\n")


def spoken(turn: Turn) -> Plain:
    """Return a turn's reply as plain data, without the model's reasoning in `<think>` tags."""
    return map_text(plain(turn.reply), lambda text: _REASONING.sub("", text))


def stated_answer(reply: str) -> str | None:
    """Return the paragraph after the last `The answer is` or `Answer:`, if the reply has one."""
    markers = list(vocabulary.ANSWER_MARKER.finditer(reply))
    if not markers:
        return None
    rest = reply[markers[-1].end() :].strip()
    return _PARAGRAPH_BREAK.split(rest, maxsplit=1)[0] or None


def final_answer(reply: str) -> str:
    """Return the stated answer, or else how the reply opens, how it ends, and what is in bold."""
    if stated := stated_answer(reply):
        return stated
    paragraphs = _PARAGRAPH_BREAK.split(reply.strip())
    last = len(paragraphs) - 1
    if last and paragraphs[last].endswith(("?", "？", "؟")):
        last -= 1  # It only offers more help.
    kept: list[str] = []
    is_led_to = True
    for number, paragraph in enumerate(paragraphs):
        is_kept = is_led_to or number >= last
        kept += [paragraph] if is_kept else re.findall(r"\*\*(.+?)\*\*", paragraph)
        is_led_to = is_kept and paragraph.rstrip("* ").endswith((":", "："))
    return "\n".join(kept)


def opening_word(text: str) -> str | None:
    """Return the yes, no or other word that stands by itself at the start of a text."""
    match = _OPENING_WORD.match(text.strip())
    return match[1].lower() if match else None


# The run's day

_REACH = 60
"""How many characters after `today` its date may end."""
_CLOCK_TOOLS = word_set("clock date datetime day now time today")
_CLOCK_FILLERS = word_set("and check current get is it local s server system the todays utc what")


def day_of(run: Run) -> dt.date | None:
    """Return the day that a tool or the prompt told the agent, or else that of its clock.

    For a transcript in which nobody says what day it is, return None.
    """
    for call in run.tool_calls:
        if day := day_told_by(call):
            return day
    instructions = fold(run.instructions)
    for cue in vocabulary.DAY_IS_TOLD.finditer(instructions):
        if day := _first_day(instructions[cue.end() : cue.end() + _REACH]):
            return day
    return dt.datetime.fromisoformat(run.started).date() if run.started else None


def day_told_by(call: ToolCall) -> dt.date | None:
    """Return the day that a clock tool gave. `get_current_time` is one; `get_due_date` is not."""
    parts = set(name_words(call.name.rpartition(".")[2]))
    others = parts - _CLOCK_TOOLS - _CLOCK_FILLERS
    if call.raised is not None or others or not parts & _CLOCK_TOOLS:
        return None
    for path, leaf in leaves(data_in(call.plain_result)):
        is_the_time = not path or is_named(path, "|".join(_CLOCK_TOOLS))
        if is_the_time and isinstance(leaf, str) and (day := _first_day(leaf)):
            return day
    return None


def _first_day(text: str) -> dt.date | None:
    for _, date in sorted(dates_in(text), key=lambda found: found[0].start()):
        try:
            return dt.date(date.year or 0, date.month, date.day)
        except ValueError:  # It has no year, or its month has no such day.
            continue
    return None


# Putting values into messages


def show(value: Plain) -> str:
    """Quote a value for a message: as JSON, cut short if it is long."""
    if value is MISSING or value is None:
        return "nothing"
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= _LONGEST_SHOWN else f"{text[: _LONGEST_SHOWN - 1]}…"


def listed(parts: list[str], conjunction: str = "and") -> str:
    """Join some parts as `a, b and c`."""
    return f" {conjunction} ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]]))


def some_of(things: Sequence[object], most: int = 5) -> str:
    """List the first few things in words, and say how many more there are."""
    if len(things) <= most + 1:
        return listed([str(each) for each in things])
    return listed([*(str(each) for each in things[:most]), f"{len(things) - most} more"])


def times(count: int) -> str:
    """Put a count into words: `once`, `twice` or `3 times`."""
    return {1: "once", 2: "twice"}.get(count, f"{count} times")
