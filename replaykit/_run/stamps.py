"""The parts of a prompt that differ from run to run although nobody changed it.

Agents put the date, the time or a fresh id into their prompts. Offline mode and a prompt's
fingerprint must see past those, and still notice that "we open at 9:00" has become "at 10:00".

So there are two kinds of part. A *sure* one is a stamp wherever it stands: a date with its year, a
time with its seconds, a UUID. A *vague* one, such as a weekday or `14:05`, is a stamp only beside a
sure one, or straight after words that announce the present, such as "the current time is".
"""

import functools
import hashlib
import re

_MARK = "<stamp>"

# English, German, French, Spanish, Portuguese, Italian and Dutch, in full or cut short.
_MONTH = (
    r"(?:jan(?:uary?|vier|v|eiro|uari)?|ene(?:ro)?|gen(?:naio)?"
    r"|f[eé][bv](?:ruary?|ruari|rier|r|rero|ereiro|braio)?|m[aä]r(?:ch|z|s|zo|ço)?|maart"
    r"|a[pbv]r(?:ile?)?|ma[iy]o?|maggio|mei|jun(?:e|io?|ho)?|juin|giugno|jul(?:y|io?|ho)?|juillet"
    r"|luglio|aug(?:ust(?:us)?)?|août|agosto|se[pt](?:t|t?t?i?emb(?:er|re|ro))?"
    r"|o[ck]t(?:ober|obre|ubre)?|outubro|ottobre|nov(?:i?emb(?:er|re|ro))?"
    r"|d[eéi][cz](?:i?emb(?:er|re|ro))?)"
)
_WEEKDAY = (
    r"(?:(?:mon|tues?|wed(?:nes)?|thu(?:rs?)?|fri|sat(?:ur)?|sun)(?:day)?"
    r"|(?:mon|diens|donners|frei|sams|sonn)tag|mittwoch|(?:lun|mar|mercre|jeu|vendre|same)di"
    r"|dimanche|lunes|martes|miércoles|jueves|viernes|s[aá]ba[dt]o|domingo|domenica"
    r"|(?:segunda|terça|quarta|quinta|sexta)-feira|(?:lune|marte|mercole|giove|vener)dì"
    r"|(?:maan|dins|woens|donder|vrij|zater|zon)dag)"
)
_PART_OF_DAY = r"morning|afternoon|evening|night"
_DAY = r"\d\d?(?:st|nd|rd|th|er|\.)?"
_YEAR = r"(?:19|20)\d\d"
_OFFSET = r"[+-]\d\d?(?::?\d\d)?"
_AFTER_TIME = r"(?:\s?[ap]\.?m(?![a-z])\.?)?(?:z|[+-]\d\d:?\d\d)?"
_MINUTES = rf"\d\d?[:h]\d\d{_AFTER_TIME}"
_SECONDS = rf"\d\d?:\d\d:\d\d(?:[.,]\d+)?{_AFTER_TIME}"
_ZONE = rf"(?:(?:utc|gmt)(?:{_OFFSET})?|[+-]\d\d:?\d\d|(?-i:[A-Z]{{1,3}}[SDE]T|MSK))"

_DATES = (
    rf"{_YEAR}[-/.]\d\d?[-/.]\d\d?",
    rf"\d\d?[-/.]\d\d?[-/.]{_YEAR}",
    r"\d\d/\d\d/\d\d",
    rf"{_YEAR}(?:0[1-9]|1[0-2])[0-3]\d(?:[t_-]?\d{{6}}z?)?",
    rf"{_MONTH}\.?[ -]+(?:the )?{_DAY}(?: (?:{_SECONDS}|{_MINUTES})(?: {_ZONE})?)?,?[ -]+{_YEAR}",
    rf"{_DAY}[ /-]?(?:of |de )?{_MONTH}\.?,?[ /-]?(?:de )?{_YEAR}",
    rf"{_YEAR}[ /-]{_MONTH}[ /-]\d\d?",
    rf"{_YEAR} ?[年년] ?\d\d? ?[月월] ?\d\d? ?[日일]",
    rf"datetime\.date(?:time)?\({_YEAR}(?:, \d+)+",
    r"[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}",
    r"(?-i:[\da-f]{32})",
)
_VAGUE = (
    _MINUTES,
    rf"{_MONTH}\.?,? {_YEAR}",
    rf"{_MONTH}\.? {_DAY}",
    rf"{_DAY} (?:of |de )?{_MONTH}",
    r"\d\d? ?[ap]\.?m(?![a-z])\.?",
    r"\d\d?[時点时시] ?\d\d?[分분](?:\d\d?[秒초])?",
    r"星期.|.曜日|.요일",
    r"1\d{9}(?:\d{3}|\.\d+)?",  # Seconds or milliseconds since 1970.
    rf"{_YEAR}-w?\d\d",
    r"\d\d?/\d\d?(?:/\d\d)?|\d\d\.\d\d\.\d\d|\d\d?(?:st|nd|rd|th)",
    _PART_OF_DAY,
    _WEEKDAY,
    _MONTH,
    _YEAR,
)
_START, _END = r"(?<![a-z\d])", r"(?![a-z\d])"
_DATE = rf"(?:{'|'.join(_DATES)})(?:[t_](?:{_SECONDS}|{_MINUTES}|\d\d-\d\d-\d\d))?{_END}"
_PART = rf"(?:{_DATE}|(?:{_SECONDS}|{'|'.join(_VAGUE)}){_END})"
# Most words begin no part, and this finds that out in one pass over the names.
_FIRST = rf"(?=\d|[\da-f]{{8}}|datetime|{_MONTH}|{_WEEKDAY}|{_PART_OF_DAY}|星期|.[曜요])"
_BETWEEN = r"(?:\.,)?[ \u202f,()|-]{0,3}(?:(?:at|on|the|um|à|a las|alle|den) )?"

_IN_THE_PRESENT = (
    r"\b(?:right now|today|as of|timestamp|epoch|heute|aujourd'hui|hoy|hoje|oggi|vandaag)",
    r"\b(?:current|local|today's|server|system|unix|utc)[ _-]?(?:\w+[ _/]){0,3}"
    r"(?:time|date|datetime|day|weekday|week|month|year|hour)",
    r"\bthe (?:time|date|day|month|year)",
    r"(?:^|[.,;\n\[(<\"']|\band)\s*(?:now|time|date|day|weekday|it is|it's|es ist|il est)",
)
_LEAD = 80


@functools.cache
def _patterns() -> tuple[re.Pattern[str], ...]:
    """Compile the patterns. That takes a while, and most processes never need them."""
    announcement = (
        rf"(?:{'|'.join(_IN_THE_PRESENT)})(?: of the week| in [\w/ ]{{1,24}}| ?\([^()]{{1,24}}\))?"
        r"(?: (?:is|ist|es|est|é|è|now|currently|it is|it's|a|the))*[^\w.;]{0,5}\Z"
    )
    sources = (
        rf"{_START}{_FIRST}{_PART}(?:{_BETWEEN}(?:{_PART}|{_ZONE}{_END}))*",
        _START + _DATE,
        _SECONDS,
        announcement,
        r"\b(?:if|when|whenever|unless|until|whether)\b[^.,;\n]*\Z",
    )
    return tuple(re.compile(source, re.IGNORECASE) for source in sources)


def unstamped(text: str) -> str:
    """Return a text with one mark in place of each date, time and UUID."""
    parts, date, seconds, announcement, condition = _patterns()

    def replacement(match: re.Match[str]) -> str:
        if dates := date.findall(match[0]):
            return " ".join([_MARK] * len(dates))  # One more in a list of dates is a change.
        before = text[max(match.start() - _LEAD, 0) : match.start()]
        is_announced = announcement.search(before) and not condition.search(before)
        return _MARK if is_announced or seconds.search(match[0]) else match[0]

    return parts.sub(replacement, text)


@functools.lru_cache(maxsize=16)
def fingerprint(instructions: str) -> str:
    """Return a short name for a prompt, which stays the same from day to day."""
    return hashlib.sha256(unstamped(instructions).encode(errors="replace")).hexdigest()[:12]
