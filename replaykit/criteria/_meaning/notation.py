"""The ways in which people write numbers, dates and times.

Each finder gives the match together with one spelling of what it found, so that `1.050 €` and
`$1,050.00` come out as the same number.
"""

import re
from collections.abc import Iterator
from decimal import Decimal
from typing import NamedTuple

from replaykit.criteria._meaning.version2 import Version2
from replaykit.criteria._meaning.versions import LATEST, VERSIONS, Words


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
