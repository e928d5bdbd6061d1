"""The parts of a text that differ from run to run although nobody changed it.

Agents put the date, the time or a fresh id into their prompts. Offline mode and a prompt's
fingerprint must see past those *stamps*, and still notice that "we open at 9:00" has become "at
10:00". So a date with its year, a time with its seconds and a UUID are stamps wherever they stand.
A vague part, such as a weekday or `14:05`, is a stamp only beside one of those, or straight after
words that announce the present, such as "the current time is". Where two runs are compared, we also
know their days, and `unstamped_pair` keeps a date that did not move with the clock.

The last section finds what varies from place to place: the checkout's path, a temporary folder, a
path's separators, and whatever the setting `varies` names.
"""

import datetime as dt
import functools
import hashlib
import itertools
import re
import tempfile
from collections.abc import Container, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from attrs import evolve

from replaykit._run.model import Folder, Run

_MARK = "<stamp>"

# English, German, French, Spanish, Portuguese, Italian and Dutch, in full or cut short.
MONTHS = (
    r"jan(?:uary?|vier|v|eiro|uari)?|ene(?:ro)?|gen(?:naio)?",
    r"f[eé][bv](?:ruary?|ruari|rier|r|rero|ereiro|braio)?",
    r"m[aä]r(?:ch|z|s|zo|ço)?|maart",
    r"a[pbv]r(?:ile?)?",
    r"ma[iy]o?|maggio|mei",
    r"jun(?:e|io?|ho)?|juin|giugno",
    r"jul(?:y|io?|ho)?|juillet|luglio",
    r"aug(?:ust(?:us)?)?|août|agosto",
    r"se[pt](?:t|t?t?i?emb(?:er|re|ro))?",
    r"o[ck]t(?:ober|obre|ubre)?|outubro|ottobre",
    r"nov(?:i?emb(?:er|re|ro))?",
    r"d[eéi][cz](?:i?emb(?:er|re|ro))?",
)
_MONTH = f"(?:{'|'.join(MONTHS)})"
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

_ID = r"[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}|(?-i:[\da-f]{32})"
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
    _ID,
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


def unstamped(text: str, kept: Container[str] = ()) -> str:
    """Return a text with one mark in place of each date, time and UUID, but for *kept* dates."""
    parts, date, seconds, *_ = _patterns()

    def replacement(match: re.Match[str]) -> str:
        if dates := date.findall(match[0]):
            # One more in a list of dates is a change.
            return " ".join(each if each in kept else _MARK for each in dates)
        return _MARK if _is_announced(match) or seconds.search(match[0]) else match[0]

    return parts.sub(replacement, text)


def unstamped_pair(old: str, new: str, recorded: str | None) -> tuple[str, str]:
    """Return a recorded text and today's without their stamps, but with any date that was edited.

    *recorded* is when the first was written, in ISO 8601.
    """
    pairs = zip(_dates_in(old), _dates_in(new), strict=False)
    edited = [
        (then, now)
        for (then, is_clock), (now, is_still_clock) in pairs
        if then != now and not (is_clock or is_still_clock or _moved_with_time(then, now, recorded))
    ]
    return unstamped(old, [then for then, _ in edited]), unstamped(new, [now for _, now in edited])


def _is_announced(match: re.Match[str]) -> bool:
    """Check whether the words before a match say that it is the present."""
    *_, announcement, condition = _patterns()
    before = match.string[max(match.start() - _LEAD, 0) : match.start()]
    return bool(announcement.search(before)) and not condition.search(before)


def _dates_in(text: str) -> Iterator[tuple[str, bool]]:
    """Yield each date in a text, and whether its wording alone shows that a clock gave it."""
    parts, date, seconds, *_ = _patterns()
    for match in parts.finditer(text):
        # A rule starts at a round hour, or ends just before one.
        time = seconds.search(match[0])
        is_clock = bool(time and not re.match(r"\d+:(\d\d:00|59:59)", time[0]))
        is_rule = text[max(match.start() - 6, 0) : match.start()].lower() == "as of "
        for found in date.findall(match[0]):
            if not re.fullmatch(_ID, found, re.IGNORECASE):
                yield found, is_clock or (_is_announced(match) and not is_rule)


def _moved_with_time(then: str, now: str, recorded: str | None) -> bool:
    """Check whether two dates were each their run's day, or lay equally far from it."""
    if recorded is None:
        return False
    start, end = dt.datetime.fromisoformat(recorded), dt.datetime.now().astimezone()
    # The agent's clock may be in any time zone.
    passed = {
        end.date() - start.date(),
        end.astimezone(dt.UTC).date() - start.astimezone(dt.UTC).date(),
    }
    for old, new in itertools.product(_days_meant(then), _days_meant(now)):
        if new - old in passed or max(abs(old - start.date()), abs(new - end.date())).days <= 1:
            return True
    return False


def _days_meant(date: str) -> Iterator[dt.date]:
    """Yield the days that a date may stand for: 01/02/2026 has two."""
    date = re.sub(r"^(\d{4})(\d\d)(\d\d)", r"\1-\2-\3 ", date)
    numbers = [int(digits) for digits in re.findall(r"\d+", re.sub(r"\d\d?(:\d\d)+", "", date))]
    words = re.findall(r"[^\W\d_]+", date.lower())
    months = [n for n, name in enumerate(MONTHS, 1) if any(re.fullmatch(name, w) for w in words)]
    if months:
        orders = [(max(numbers), months[0], next((n for n in numbers if n <= 31), 0))]
    elif len(numbers) < 3:
        return
    elif numbers[0] > 31:
        orders = [(numbers[0], numbers[1], numbers[2])]
    else:
        year = numbers[2] if numbers[2] > 99 else 2000 + numbers[2]
        orders = [(year, numbers[0], numbers[1]), (year, numbers[1], numbers[0])]
    for order in orders:
        with suppress(ValueError):
            yield dt.date(*order)


@functools.lru_cache(maxsize=16)
def fingerprint(instructions: str) -> str:
    """Return a short name for a prompt, which stays the same from day to day."""
    return hashlib.sha256(unstamped(instructions).encode(errors="replace")).hexdigest()[:12]


# Folders, separators and the user's own patterns.

_SEPARATOR = r"[\\/]+"
"""Either kind, also as JSON or `repr` escapes it."""
# The names that Python's tempfile, mktemp and pytest make up. A number alone may be an order's.
_TEMPORARY_NAME = r"tmp\.?[A-Za-z0-9_]{6,10}"
_MADE_UP_NAME = (
    rf"pytest-of-[^\\/\s]+{_SEPARATOR}pytest-\d+(?:{_SEPARATOR}popen-gw\d+)?"
    rf"|(?P<prefix>[\w.-]*?)(?:{_TEMPORARY_NAME}|[-_.](?!\d{{8}})[a-z0-9_]{{8}})"
)
_WORD_ENDING = re.compile(r"[-_.](?![a-z]*[^aeiouy]{4})[a-z]+")


def folders_here(project: Path) -> tuple[Folder, ...]:
    """Return the project's folder and that for temporary files, as they are on this machine."""
    folders = {"project": project, "temp": Path(tempfile.gettempdir())}
    return tuple((kind, str(path)) for kind, path in folders.items() if path != path.parent)


def with_mentioned_folders(run: Run) -> Run:
    """Return a run without the `folders` that it never mentions, which need not be published."""
    texts = map(repr, (*run.request_parts, *run.turns) if run.folders else ())
    patterns = {folder: re.compile(_path_pattern(folder[1])) for folder in run.folders}
    found = {folder for text in texts for folder in patterns if patterns[folder].search(text)}
    mentioned = [folder for folder in run.folders if folder in found]
    return evolve(run, folders=tuple(mentioned))


class VaryingParts:
    """Finds the paths of known *folders* in a text, and the matches of the user's *patterns*."""

    def __init__(self, folders: Iterable[Folder], patterns: Iterable[str]) -> None:
        self._patterns = [(f"<varies {n}>", re.compile(each)) for n, each in enumerate(patterns)]
        for kind, path in {*folders, ("temp", "/tmp")}:
            first = _MADE_UP_NAME if kind == "temp" else _TEMPORARY_NAME
            names = rf"(?P<names>{_SEPARATOR}(?:{first})(?:{_SEPARATOR}{_TEMPORARY_NAME})*)?"
            source = rf"{_path_pattern(path)}{names}(?![\w-])"
            self._patterns.append((f"<{kind}>", re.compile(source)))

    def differ_in_a_word(self, old: str, new: str) -> bool:
        """Check whether two texts that split alike have two words where a made-up name could be.

        tempfile may spell a word by chance, but not in both runs: `/tmp/list_customer` is not
        `/tmp/list_supplier`.
        """
        endings = (
            [part[-9:] for mark, part in self.split(text)[1] if "*" in mark] for text in (old, new)
        )
        return any(
            then != now and _WORD_ENDING.fullmatch(then) and _WORD_ENDING.fullmatch(now)
            for then, now in zip(*endings, strict=False)
        )

    def split(self, text: str) -> tuple[str, list[tuple[str, str]]]:
        """Return a text with marks for its varying parts and `/` in its paths, and those parts.

        Each part comes with its mark. Of two that overlap, the first or else the longer counts.
        """
        found = [
            (match.start(), -match.end(), mark + _shape_of_names(match))
            for mark, pattern in self._patterns
            for match in pattern.finditer(text)
            if match[0] and (mark.startswith("<varies") or not _continues_a_path(match))
        ]
        pieces: list[str] = []
        parts, done = [], 0
        for start, negative_end, mark in sorted(found):
            if start >= done:
                pieces += text[done:start], mark
                done = -negative_end
                parts.append((mark, text[start:done]))
        masked = "".join([*pieces, text[done:]])
        separator = r"\\\\" if text.startswith(("{", "[")) else r"\\"  # JSON doubles it.
        return re.sub(
            rf"{separator}(?<=[\w.:>*)\]]{separator})(?=[\w.(\[]|\*[.*]|\Z)", "/", masked
        ), parts


def _shape_of_names(match: re.Match[str]) -> str:
    """Return what stays the same in the made-up names after a folder: their prefix and number."""
    groups = match.groupdict()
    names = re.sub(r"pytest-of-.*", "", groups.get("names") or "")  # xdist adds a level to these.
    depth = len(re.findall(_SEPARATOR, names))
    return (groups.get("prefix") or "") + "/*" * depth


def _path_pattern(path: str) -> str:
    """Return a regular expression for a path, with any separators."""
    first, *rest = map(re.escape, re.split(r"[\\/]", path))
    return _SEPARATOR.join([first, *rest]) if first else rf"[\\/]{_SEPARATOR.join(rest)}"


def _continues_a_path(match: re.Match[str]) -> bool:
    """Check whether a folder's path is only the end of a longer one, as /app is in /srv/app."""
    before = match.string[max(match.start() - 2, 0) : match.start()]
    return bool(re.search(r"[\w.~-]\Z", before)) and before not in (r"\n", r"\t")
