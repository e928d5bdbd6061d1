"""Date stamps and random parts, which are different in every run but keep their shape.

The hard part is to tell a date that says when the run happened from one that the user asked for.
In doubt a date is kept, because a booking for the wrong day must not pass.
"""

import datetime as dt
import re

from replaykit._runs.secrets.redact import PLACEHOLDER
from replaykit._runs.values.tree import Plain, text_of
from replaykit.criteria._generate.values.cues import is_english
from replaykit.criteria._generate.values.provenance import Provenance, escape
from replaykit.criteria._meaning.effects import name_words
from replaykit.criteria._meaning.notation import Date
from replaykit.criteria._meaning.text import Text
from replaykit.criteria._position import END, Position

_UUID = r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}"
_HEX = r"(?=[0-9]*[a-f])(?=[a-f]*[0-9])[0-9a-f]{8,}"
_DATE = r"(?:19|20)\d\d(?P<dash>[-_/]?)(?:0[1-9]|1[0-2])(?P=dash)(?:0[1-9]|[12]\d|3[01])"
_CLOCK = r"(?:[T _-]?\d\d[:-]?\d\d(?:[:-]?\d\d)?(?:\.\d+)?(?:Z|[+-]\d\d:\d\d)?)?"
_PARTS = re.compile(
    rf"(?<![A-Za-z\d])(?:(?P<uuid>{_UUID})|(?P<stamp>{_DATE}{_CLOCK})|(?P<hex>{_HEX}))(?![a-z\d])"
    rf"|(?P<secret>{PLACEHOLDER.pattern})"
)
_NONCE_NAMES = frozenset({"idempotency", "nonce", "correlation", "uuid"})
# Words with which a user asks for a particular day without giving its date.
_TIME_WORDS = re.compile(
    r"\b(today|tonight|tomorrow|yesterday|\w+days?|days?|weeks?|weekend|fortnight|months?|years?"
    r"|quarter|q[1-4]|\d+(st|nd|rd|th)"
    r"|due|deadline|earliest|christmas|easter|january|february|march|april|(in|of) may|june|july"
    r"|august|september|october|november|december)\b"
)
_HOUR_WORDS = re.compile(
    r"\b(at \d|(at|from|between|around|by|until|till|before|after) "
    r"(\d\d?(?![\d/.]\d|\d|st|nd|rd|th)|one|two|three|four|five|six|seven|eight|nine|ten|eleven"
    r"|twelve)|noon|midday|midnight|o'clock|\d ?h\b|half past|morning|afternoon|evening)"
)
# A `start` or a `due_date` was chosen. A plain `date` may only say when the call was made.
_CHOSEN_DAYS = re.compile(
    "arrival|begin|check(in|out)?|deadline|depart(ure)?|due|end|expir.*|from|return|start|to|until"
)
_ONLY_DATES = re.compile(rf"{_DATE}[\d\sTZ:./+-]*")
_DAY_SECONDS = 86_400
_RUN_SECONDS = 600
_LONGEST_ID = 200
_NEAR_DAYS = {
    -1: r"\b(yesterday|last night|gestern|ayer|hier|ieri|ontem|gisteren|wczoraj|вчера)\b"
    r"|أمس|昨[日天]|어제",
    0: r"\b(today|tonight|this (morning|afternoon|evening)|heute|hoy|aujourd'hui|oggi|hoje|vandaag"
    r"|dzisiaj|dziś|сегодня|اليوم)\b|今[日天夜晚]|오늘",
    1: r"\b(tomorrow|morgen|mañana|demain|domani|amanhã|jutro|завтра|غدا)\b|明[日天]|내일",
    2: r"\b(after tomorrow|übermorgen|pasado mañana|après-demain|dopodomani|overmorgen)\b"
    r"|明後日|后天",
}
_SPAN_OF_DAYS = re.compile(
    r"\b(?P<count>\d{1,3}|a|one|two|three|four|five|six|seven|eight|nine|ten) "
    r"(days?|tagen?|días|jours|giorni|dias|dagen|(?P<weeks>weeks?|wochen?|semanas?|semaines?))\b"
)


def is_random(value: Plain) -> bool:
    text = text_of(value)[:_LONGEST_ID]
    mixed = re.search(r"(?=\w*\d)(?=\w*[a-z])(?=\w*[A-Z])[A-Za-z\d]{12,}", text)
    return bool(mixed or re.search(f"{_UUID}|(?<![A-Za-z]){_HEX}", text))


def shape_of(
    name: str,
    value: Plain,
    provenance: Provenance,
    position: Position,
    free: list[str] | None = None,
) -> str | None:
    """The pattern that a value's successors will match, or None if it should stay as it is.

    The parts in *free* are checked by another rule.
    """
    if not free and provenance.is_copied(value, position):
        return None
    if not isinstance(value, str):
        return rf"^\d{{{len(str(int(value)))}}}(\.\d+)?$" if _is_now(value, provenance) else None
    if not free and _is_nonce(name, value, provenance):
        return r"\S"
    is_chosen = _ONLY_DATES.fullmatch(value) and any(map(_CHOSEN_DAYS.fullmatch, name_words(name)))
    if is_chosen and value[:10] not in provenance.today:
        return None
    pieces = [value]
    if free:
        longest_first = sorted(free, key=len, reverse=True)
        pieces = re.split("|".join(map(re.escape, longest_first)), value)
    gap = r"[\s\S]+" if any("\n" in part for part in free or ()) else ".+"
    shape = gap.join(_shape(piece, value, provenance, position) for piece in pieces)
    return None if shape == escape(value) else f"^{shape}$"


def invented_moment(value: str, provenance: Provenance, position: Position) -> str | None:
    """The part of a date and time that was asked for, if the model made up the hour or the year."""
    match = re.fullmatch(r"(\d{4})-(\d\d)-(\d\d)([T ]\d\d:\d\d\S*)?", value)
    if not match:
        return None
    year, month, day = map(int, match.groups()[:3])
    asked = [date for date in provenance.asked.dates if date.agrees_with(Date(year, month, day))]
    known = [s.text for s in provenance.sources if s.position < position and s.kind != "argument"]
    if (
        not asked
        or not is_english(provenance.asked.folded)
        or any(text.times for text in known)
        or _HOUR_WORDS.search(provenance.asked.folded)
    ):
        return None
    knows_year = any(date.year for text in known for date in text.dates)
    return str(Date(year if knows_year else None, month, day)) if match[4] else None


def _is_nonce(name: str, value: str, provenance: Provenance) -> bool:
    if "timestamp" in name_words(name):
        return not asks_for_a_day(provenance) or not _ONLY_DATES.fullmatch(value)
    return is_nonce_name(name)


def is_nonce_name(name: str) -> bool:
    words = name_words(name)
    return bool(_NONCE_NAMES.intersection(words)) or words[-2:] == ["trace", "id"]


def _shape(piece: str, whole: str, provenance: Provenance, position: Position) -> str:
    shape, done = "", 0
    for match in _PARTS.finditer(piece):
        if provenance.is_copied(match[0], position):
            continue
        if match["stamp"] and not _is_stamp(match[0], whole, provenance):
            continue
        shape += escape(piece[done : match.start()]) + _part_shape(match)
        done = match.end()
    return shape + escape(piece[done:])


def _part_shape(match: re.Match[str]) -> str:
    if match["uuid"]:
        return "[0-9a-fA-F-]{36}"
    if match["hex"]:
        return f"[0-9a-f]{{{len(match[0])}}}"
    if match["secret"]:
        return r"<secret:\d+>"
    whole, _, fraction = match[0].partition(".")
    digits = re.sub(r"\d+", lambda run: rf"\d{{{len(run[0])}}}", escape(whole))
    return digits + (r"\S*" if fraction else "")


def _is_stamp(date: str, whole: str, provenance: Provenance) -> bool:
    """Whether a date says when the run happened, rather than what the user asked for."""
    if date[:10] in provenance.today and not provenance.asked.mentions(date[:10]):
        return True
    if provenance.is_copied(date[:10], END):
        return False
    if not _ONLY_DATES.fullmatch(whole) or re.search(r":\d\d\.0*[1-9]", date):
        return True
    return not asks_for_a_day(provenance)


def asks_for_a_day(provenance: Provenance) -> bool:
    """In another language than English, there is no telling that the user did not."""
    asked = provenance.asked
    return bool(asked.dates or _TIME_WORDS.search(asked.folded)) or not is_english(asked.folded)


def days_asked_for(provenance: Provenance) -> set[int]:
    """The days that the user counts from their own, as 1 for `tomorrow`."""
    asked = provenance.asked.folded
    days = {count for count, words in _NEAR_DAYS.items() if re.search(words, asked)}
    for match in _SPAN_OF_DAYS.finditer(asked):
        length = 7 if match["weeks"] else 1
        count = int(min(Text(match["count"]).numbers, default=1))
        days |= {count * length, -count * length}
    return days


def _is_now(value: Plain, provenance: Provenance) -> bool:
    """Whether a number is counted from the time of the run, in seconds or milliseconds since 1970.

    A time on the full minute was chosen, unless it is when the run happened to be made.
    """
    started = provenance.evidence.run.started
    if started is None or type(value) not in (int, float) or abs(value) > 10**15:
        return False
    now = dt.datetime.fromisoformat(started).timestamp()
    for seconds in (value, value / 1000):
        leeway = _RUN_SECONDS if seconds % 60 == 0 else _DAY_SECONDS
        if abs(seconds - now) < leeway:
            return True
    return False


def offsets_around(offset: str) -> str:
    """The pattern for an offset from UTC, also once the clocks have gone forward or back."""
    match = re.fullmatch(r"([+-]\d\d)(:?\d\d)?", offset)
    if match is None:
        return f"{escape(offset)}$"
    hours = "|".join(escape(f"{int(match[1]) + change:+03}") for change in (-1, 0, 1))
    return f"({hours}){match[2] or ''}$"
