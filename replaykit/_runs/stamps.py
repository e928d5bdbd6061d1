"""The parts of a prompt that differ from run to run although nobody changed it."""

import hashlib
import re

_MONTH = (
    r"(?:Jan(?:uary)?|Feb(?:ruary)?|Mar(?:ch)?|Apr(?:il)?|May|June?|July?|Aug(?:ust)?"
    r"|Sep(?:t|tember)?|Oct(?:ober)?|Nov(?:ember)?|Dec(?:ember)?)\.?"
)
_WEEKDAY = r"(?:Mon|Tues?|Wed(?:nes)?|Thu(?:rs)?|Fri|Sat(?:ur)?|Sun)(?:day)?"
_DAY = r"\d\d?(?:st|nd|rd|th)?"
_YEAR = r"(?:19|20)\d\d"
_CLOCK = r"\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[AaPp][Mm])?(?:Z|[+-]\d\d:?\d\d)?"
_DATES = (
    rf"{_YEAR}[-/.]\d\d?[-/.]\d\d?",
    rf"\d\d?[-/.]\d\d?[-/.]{_YEAR}",
    r"\d\d/\d\d/\d\d",
    rf"{_YEAR}(?:0[1-9]|1[0-2])[0-3]\d(?:[T_-]?\d{{6}})?",
    rf"{_MONTH} +{_DAY}(?: {_CLOCK})?,? {_YEAR}",
    rf"{_DAY} (?:of )?{_MONTH},? {_YEAR}",
)
_STAMP = re.compile(
    rf"(?<![A-Za-z\d])(?:(?:{_WEEKDAY},? )?(?:{'|'.join(_DATES)})"
    rf"(?:,? \(?{_WEEKDAY}\b\)?)?(?:(?:T|,? (?:at )?){_CLOCK})?"
    r"|\d\d:\d\d:\d\d(?:\.\d+)?"
    r"|[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}|[\da-f]{32})(?![A-Za-z\d])"
)


def unstamped(text: str) -> str:
    """A text with one mark in place of each date, time and UUID."""
    return _STAMP.sub("<stamp>", text)


def fingerprint(instructions: str) -> str:
    return hashlib.sha256(unstamped(instructions).encode(errors="replace")).hexdigest()[:12]
