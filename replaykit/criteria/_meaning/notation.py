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
# In German, Spanish, French, Italian, Portuguese and Arabic.
_OTHER_MONTHS = {
    name: number
    for number, names in enumerate(
        """januar enero janvier gennaio janeiro يناير
        februar febrero février febbraio fevereiro فبراير
        märz marzo mars março مارس
        april abril avril aprile أبريل
        mai mayo maggio maio مايو
        juni junio juin giugno junho يونيو
        juli julio juillet luglio julho يوليو
        august agosto août أغسطس
        september septiembre septembre settembre setembro سبتمبر
        oktober octubre octobre ottobre outubro أكتوبر
        november noviembre novembre novembro نوفمبر
        dezember diciembre décembre dicembre dezembro ديسمبر""".splitlines(),
        1,
    )
    for name in names.split()
}
_DAY = r"(?P<d>\d\d?)(?:st|nd|rd|th)?"
_YEAR = r"(?:,? (?P<y>\d{4}))?"
_DATES = [
    re.compile(rf"(?<!\d)(?:{form})(?!\d)", re.IGNORECASE)
    for form in (
        r"(?P<y>\d{4})[-/.年년] ?(?P<m>\d\d?)[-/.月월] ?(?P<d>\d\d?)",
        rf"\b{_MONTH}\.? {_DAY}(?!:\d){_YEAR}",
        rf"{_DAY}\.? (?:of )?{_MONTH}{_YEAR}",
        rf"(?P<d>\d\d?)\.? (?:de )?(?P<m>{'|'.join(_OTHER_MONTHS)})\b(?: (?:de )?(?P<y>\d{{4}}))?",
        r"(?<![年년])(?<![年년] )(?P<y>)(?P<m>\d\d?)[月월] ?(?P<d>\d\d?)[日일]",
        r"(?P<d>\d\d?)[./](?P<m>\d\d?)[./](?P<y>\d{4})",
        r"(?P<m>\d\d?)/(?P<d>\d\d?)/(?P<y>\d{4})",
    )
]
_TIME = re.compile(
    r"(?<![\d:.])(\d\d?)(?::(\d\d)(?::\d\d(?:\.\d+)?)?|(?= ?[ap]\.?m\b))(?: ?([ap])\.?m\b)?(?!\d)",
    re.IGNORECASE,
)
_OTHER_TIMES = re.compile(
    r"""(?<![\d:.]) (?P<pm>午後)? (?P<h>\d\d?)
        (?: (?:\.(?P<dotted>\d\d))? \ uhr\b | 時(?!間) (?:(?P<m>\d\d?)分|(?P<half>半))?
          | (?= \ ?[-–]\ ?\d\d?(?::\d\d)?\ ?(?P<ending>[ap])m\b ) )""",
    re.IGNORECASE | re.VERBOSE,
)
# Digits inside an id such as 8f3a are not a number, but those in USD49 and 256GB are.
_NUMBER = re.compile(
    r"""
    (?: (?<![A-Za-z_\d]) | (?<=\b[A-Za-z]{3}) ) (?<!\d[.,])
    (?P<sign> (?<![\w.)-]) [-−] [$€£¥]? )?
    (?> (?P<grouped> [1-9]\d{0,2} (?:,\d\d)* (?:[,'’]\d{3})+ (?:\.\d+)? ) (?!\d)
      | (?P<european> [1-9]\d{0,2} (?: (?:[. ]\d{3})+ ,\d\d? | (?:\.\d{3}){2,} ) | \d+,\d\d?
                     | [1-9]\d{0,2} (?:[. ]\d{3})+ (?=\ ?(?:[€$](?!\d)|(?i:eur))) )
        (?![.,]?\d)
      | (?P<bare> \d+ (?:\.\d+)? ) )
    (?! [A-Za-z_]+\d | \.\d )
    (?: \ (?P<scale> (?i:thousand|million|billion) ) \b
      | (?P<myriad> [万億] ) (?P<rest> \d{1,4}(?![\d万]) )? )?
    """,
    re.VERBOSE,
)
_SCALES = {"thousand": 10**3, "million": 10**6, "billion": 10**9, "万": 10**4, "億": 10**8}
_ARABIC_DIGITS = str.maketrans("٠١٢٣٤٥٦٧٨٩۰۱۲۳۴۵۶۷۸۹٫٬", "01234567890123456789.,")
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
    for match in _NUMBER.finditer(text.translate(_ARABIC_DIGITS)):
        if match["european"]:
            digits = re.sub(r"[. ]", "", match["european"]).replace(",", ".")
        else:
            digits = re.sub(r"[,'’]", "", match["grouped"] or match["bare"])
        if not re.match(r"0\d", digits):
            number = Decimal(digits)
            if scale := match["scale"] or match["myriad"]:
                number = number * _SCALES.get(scale.lower(), 1) + int(match["rest"] or 0)
            yield match, number.copy_negate() if match["sign"] else number


def dates_in(text: str) -> Iterator[tuple[re.Match[str], Date]]:
    """Each date. One like 03/04/2026 is given in both of its readings."""
    for match in (match for form in _DATES for match in form.finditer(text)):
        number = _month(match["m"].lower())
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
    for match in _OTHER_TIMES.finditer(text):
        hour, minute = (
            int(match["h"]),
            int(match["m"] or match["dotted"] or 30 * bool(match["half"])),
        )
        is_late = match["pm"] or ((match["ending"] or "").lower() == "p" and hour < 9)
        if hour < 24 and minute < 60:
            yield match, f"{hour % 12 + 12 if is_late else hour:02}:{minute:02}"


def _month(name: str) -> int:
    if name.isdigit():
        return int(name)
    return _MONTHS.index(name[:3]) + 1 if name[:3] in _MONTHS else _OTHER_MONTHS.get(name, 0)
