"""The ways in which people write numbers, dates and times."""

import re
from collections.abc import Iterator
from decimal import Decimal
from typing import NamedTuple

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = (
    r"(?P<m>jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\b"
)
_DAY = r"(?P<d>\d\d?)(?:st|nd|rd|th)?"
_YEAR = r"(?:,? (?P<y>\d{4}))?"
_DATES = [
    re.compile(rf"(?<!\d)(?:{form})(?!\d)", re.IGNORECASE)
    for form in (
        r"(?P<y>\d{4})[-/.年년] ?(?P<m>\d\d?)[-/.月월] ?(?P<d>\d\d?)",
        rf"\b{_MONTH}\.? {_DAY}(?!:\d){_YEAR}",
        rf"{_DAY}\.? (?:of )?{_MONTH}{_YEAR}",
        r"(?P<d>\d\d?)[./](?P<m>\d\d?)[./](?P<y>\d{4})",
        r"(?P<m>\d\d?)/(?P<d>\d\d?)/(?P<y>\d{4})",
    )
]
_TIME = re.compile(
    r"(?<![\d:.])(\d\d?)(?::(\d\d)(?::\d\d(?:\.\d+)?)?|(?= ?[ap]\.?m\b))(?: ?([ap])\.?m\b)?(?!\d)",
    re.IGNORECASE,
)
# Digits inside an id such as 8f3a are not a number, but those in USD49 and 256GB are.
_NUMBER = re.compile(
    r"""
    (?: (?<![A-Za-z_\d]) | (?<=\b[A-Za-z]{3}) ) (?<!\d[.,])
    (?P<sign> (?<![\w.)-]) [-−] [$€£¥]? )?
    (?> (?P<grouped> [1-9]\d{0,2} (?:,\d\d)* (?:[,'’]\d{3})+ (?:\.\d+)? ) (?!\d)
      | (?P<european> [1-9]\d{0,2} (?: (?:[. ]\d{3})+ ,\d\d? | (?:\.\d{3}){2,} ) | \d+,\d\d? )
        (?![.,]?\d)
      | (?P<bare> \d+ (?:\.\d+)? ) )
    (?! [A-Za-z_]+\d | \.\d )
    """,
    re.VERBOSE,
)
_PLAIN_NUMBER = re.compile(r"[-+]?(?:0|[1-9]\d*|[1-9]\d{0,2}(?:,\d{3})+)(?:\.\d+)?")


class Date(NamedTuple):
    year: int | None
    month: int
    day: int

    def agrees_with(self, other: "Date") -> bool:
        return self[1:] == other[1:] and (
            self.year == other.year or not self.year or not other.year
        )

    def __str__(self) -> str:
        if self.year is None:
            return f"{_MONTHS[self.month - 1].title()} {self.day}"
        return f"{self.year:04}-{self.month:02}-{self.day:02}"


def as_number(value: object) -> Decimal | None:
    """The number that a value is, or spells. `True` and `"007"` are not numbers."""
    if isinstance(value, str):
        spelt = _PLAIN_NUMBER.fullmatch(value.strip())
        return Decimal(spelt[0].replace(",", "")) if spelt else None
    if isinstance(value, bool) or not isinstance(value, int | float):
        return None
    # Fifteen digits leave out the noise of binary arithmetic, as in 0.1 + 0.2.
    number = Decimal(value if isinstance(value, int) else f"{value:.15g}")
    return number if number.is_finite() else None


def numbers_in(text: str) -> Iterator[tuple[re.Match[str], Decimal]]:
    for match in _NUMBER.finditer(text):
        if match["european"]:
            digits = re.sub(r"[. ]", "", match["european"]).replace(",", ".")
        else:
            digits = re.sub(r"[,'’]", "", match["grouped"] or match["bare"])
        if not re.match(r"0\d", digits):
            yield match, Decimal(f"-{digits}" if match["sign"] else digits)


def dates_in(text: str) -> Iterator[tuple[re.Match[str], Date]]:
    """Each date. One like 03/04/2026 is given in both of its readings."""
    for match in (match for form in _DATES for match in form.finditer(text)):
        month = match["m"].lower()
        number = int(month) if month.isdigit() else _MONTHS.index(month[:3]) + 1
        if 1 <= number <= 12 and 1 <= int(match["d"]) <= 31:
            yield match, Date(int(match["y"]) if match["y"] else None, number, int(match["d"]))


def times_in(text: str) -> Iterator[tuple[re.Match[str], str]]:
    """Each time of day, as `HH:MM`."""
    for match in _TIME.finditer(text):
        hour, minute, half = int(match[1]), int(match[2] or 0), (match[3] or "").lower()
        if half:
            hour = hour % 12 + (12 if half == "p" else 0)
        if hour < 24 and minute < 60:
            yield match, f"{hour:02}:{minute:02}"
