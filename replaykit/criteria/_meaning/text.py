"""When two values are the same, and when a text mentions a fact."""

import datetime as dt
import functools
import json
import re
import unicodedata
from collections.abc import Hashable
from decimal import Decimal

from replaykit._runs.values.paths import MISSING, leaves
from replaykit._runs.values.tree import Plain, text_of
from replaykit.criteria._meaning.notation import Date, as_number, dates_in, numbers_in, times_in

# Thai, Lao, Myanmar, Khmer, Chinese, Japanese and Korean put no space around a name or an id.
UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
LETTER = rf"[^\W_{UNSPACED}]"
_LETTER = re.compile(LETTER)
_WORD = re.compile(f"{LETTER}+")
_TYPOGRAPHY = str.maketrans("‘’“”‐‑–—", "''\"\"----", "*`\\")
_SCHEME = re.compile(r"https?://(www\.)?|\bwww\.")
_CARDINALS = "zero one two three four five six seven eight nine ten eleven twelve"
_ORDINALS = "zeroth first second third fourth fifth sixth seventh eighth ninth tenth"
_SMALL_NUMBERS = {w: n for words in (_CARDINALS, _ORDINALS) for n, w in enumerate(words.split())}
_ENGLISH = re.compile(r"\b(the|and|for|from|it|my|on|please|that|this|to|what|with|you|find)\b")
# Arabic and Hebrew join `and`, `in`, `to` and `like` to the word that follows.
_JOINED_PREFIX = re.compile(r"[وبلفكـובלכמה]\W?$")
_LONGEST_SHOWN = 200


class Text:
    """Something that was said, prepared for searching."""

    def __init__(self, value: Plain) -> None:
        scalars = (leaf for _, leaf in leaves(value) if leaf not in (None, MISSING, [], {}))
        self.raw = " | ".join(map(text_of, scalars))

    def mentions(self, fact: Plain) -> bool:
        """Whether the fact is here as a whole, in any spelling."""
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
        """All that `terms_of` can give for a fact that is mentioned here."""
        moments = [date[1:] for date in self.dates] + list(self.times)
        words = _WORD.findall(self.folded)
        words += [word[1:] for word in words if _JOINED_PREFIX.match(word[0])]
        return {*words, *self.numbers, *moments, None}

    @functools.cached_property
    def numbers(self) -> set[Decimal]:
        words = set(re.findall(r"[a-z]+", self.folded))
        spelt = {Decimal(n) for word, n in _SMALL_NUMBERS.items() if word in words}
        return spelt | {number for _, number in numbers_in(self.folded)}

    @functools.cached_property
    def dates(self) -> set[Date]:
        return {date for _, date in dates_in(self.folded)}

    @functools.cached_property
    def times(self) -> set[str]:
        return {time for _, time in times_in(self.folded)}

    def _has_phrase(self, phrase: str) -> bool:
        text, start = self.folded, -1
        is_code = bool(re.search(r"[\d@]", phrase))
        while phrase and (start := text.find(phrase, start + 1)) >= 0:
            end = start + len(phrase)
            before, after = text[max(start - 2, 0) : start][::-1], text[end : end + 2]
            starts = _JOINED_PREFIX.match(before) or not _runs_on(phrase[0], before, is_code)
            if starts and not _runs_on(phrase[-1], after, is_code):
                return True
        return False

    def _has_moment(self, fact: str) -> bool:
        date, time = _moment(fact)
        if date and not any(date.agrees_with(each) for each in self.dates):
            return False
        return time in self.times if time else bool(date)


def terms_of(fact: Plain) -> list[list[Hashable]]:
    """A text that mentions a fact has all the terms of one of these lists."""
    if (number := as_number(fact)) is not None:
        return [[number]]
    folded = "" if isinstance(fact, dict | list) else fold(text_of(fact))
    date, time = _moment(folded)
    return [[*_WORD.findall(folded), None], *([[date[1:] if date else time]] * bool(date or time))]


def fold(text: str) -> str:
    """Without the differences of case, width, spacing, Markdown emphasis and URL scheme."""
    text = unicodedata.normalize("NFKC", text).replace(r"\n", " ").casefold().translate(_TYPOGRAPHY)
    return _SCHEME.sub("", " ".join(text.split()))


def same(expected: Plain, actual: Plain) -> bool:
    """Equal, allowing for how numbers and moments are spelt, and for null against absent."""
    return meaning(expected) == meaning(actual)


def meaning(value: Plain) -> Hashable:
    """What two values that are the same have in common, to look them up by."""
    if isinstance(value, str):
        return _text_meaning(value)
    if value is None or value is MISSING:
        return None
    if isinstance(value, dict):
        return frozenset((key, meaning(item)) for key, item in value.items() if item is not None)
    if isinstance(value, list):
        return tuple(map(meaning, value))
    number = as_number(value)
    return repr(value).encode() if number is None else number


def likeness(value: Plain) -> Hashable:
    """Its `meaning`, also allowing for what `fold` removes and for a final stop or slash."""
    if not isinstance(value, str):
        return meaning(value)
    text = fold(value).rstrip("./!")
    return meaning(text.replace(" ", "") if is_grouped_code(text) else text)


def is_grouped_code(text: str) -> bool:
    """An account, card or telephone number, with spaces to make it legible."""
    is_code = re.fullmatch(r"(?i)(\+|[a-z]{2})?\d+( [a-z]{4})?( \d{2,})+( \d)?", text)
    return bool(is_code) and sum(map(str.isdigit, text)) >= 9


def is_english(folded: str) -> bool:
    return bool(_ENGLISH.search(folded))


def is_empty(value: Plain) -> bool:
    return value in (None, MISSING, "", [], {})


def show(value: Plain) -> str:
    """A value as a message quotes it."""
    if value is MISSING or value is None:
        return "nothing"
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= _LONGEST_SHOWN else f"{text[: _LONGEST_SHOWN - 1]}…"


def listed(parts: list[str], conjunction: str = "and") -> str:
    return f" {conjunction} ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]]))


def times(count: int) -> str:
    return {1: "once", 2: "twice"}.get(count, f"{count} times")


def _runs_on(edge: str, beyond: str, is_code: bool) -> bool:
    """Whether the text beyond a phrase's edge makes it part of a longer word, id or address."""
    if not _LETTER.match(edge):
        return False
    joined = is_code and beyond[:1] in (".", "@") and not beyond[1:].isspace()
    return bool(
        _LETTER.match(beyond[1:] if joined and edge.isdigit() == beyond[1:].isdigit() else beyond)
    )


@functools.lru_cache(maxsize=4096)
def _moment(fact: str) -> tuple[Date | None, str | None]:
    """The date and time that a fact consists of, if it is nothing else."""
    date, rest = next(((d, fact.replace(m[0], " ")) for m, d in dates_in(fact)), (None, fact))
    time, rest = next(((t, rest.replace(m[0], " ")) for m, t in times_in(rest)), (None, rest))
    return (date, time) if rest.strip(" ,tz") in ("", "a", "日") else (None, None)


@functools.lru_cache(maxsize=4096)
def _text_meaning(text: str) -> Hashable:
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
