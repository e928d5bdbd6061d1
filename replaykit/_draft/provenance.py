"""Where each value in a run came from.

The run is laid out as a list of sources, in the order in which the agent met them: inputs, its own
arguments, and results. A value's origin is the first source that mentions it. An index of terms
keeps that search from growing with the square of the run. A huge source is left out of the
index, since few of its terms will ever be asked for.
"""

import datetime as dt
import heapq
import itertools
import re
from collections.abc import Hashable, Iterable, Iterator
from functools import cached_property
from typing import Any, Literal, TypeAlias

from attrs import frozen

from replaykit._run.model import ToolCall
from replaykit._run.redaction import PLACEHOLDER
from replaykit._run.tree import (
    MISSING,
    Plain,
    Typed,
    keyed_leaves,
    leaves,
    lookup,
    nodes,
    plain,
    text_of,
)
from replaykit._text import vocabulary
from replaykit._text.cues import is_english, names_currency, quotations
from replaykit._text.facts import (
    Date,
    Fact,
    Text,
    data_in,
    day_told_by,
    facts_in,
    kind_of_term,
    same,
    terms_of,
)
from replaykit._text.names import name_words
from replaykit.criteria._evidence import Evidence
from replaykit.criteria._verdict import END, Position

SourceKind: TypeAlias = Literal["input", "argument", "read", "write"]

_ID_CHARACTER = r"[A-Za-z0-9_-]"
_CLOCK = re.compile(r"\d{4}-\d\d-\d\d[\d\sTZ:.+-]*")
_ROW_KEY = re.compile(r"(^|[._])id$|Id$|^$")
_CONTEXT = 16
_LONGEST_INDEXED = 500_000
_MOST_PLACES = 200


@frozen
class Source:
    """Something that the agent had seen, or had itself passed to a tool."""

    kind: SourceKind
    position: Position
    """It is known to all that comes later. A tool's result has the position of its call."""
    data: Plain
    text: Text

    @property
    def is_huge(self) -> bool:
        return len(self.text.raw) > _LONGEST_INDEXED

    @cached_property
    def names(self) -> set[str]:
        """Every later reply is searched for these."""
        return possible_names(self.data)

    def mentions(self, value: Plain) -> bool:
        """A huge source is read only around the first places that spell the value as it is."""
        if not self.is_huge:
            return self.text.mentions(value)
        raw = self.text.raw
        for place in itertools.islice(re.finditer(re.escape(text_of(value)), raw), _MOST_PLACES):
            if Text(raw[max(place.start() - _CONTEXT, 0) : place.end() + _CONTEXT]).mentions(value):
                return True
        return False


class Provenance:
    def __init__(self, evidence: Evidence) -> None:
        self.evidence = evidence
        self._by_term: dict[str, dict[Hashable, list[int]]] = {}
        self._first: dict[str, Source | None] = {}
        self._is_named: dict[str, bool] = {}

    @cached_property
    def sources(self) -> list[Source]:
        return list(self._sources())

    @cached_property
    def today(self) -> set[str]:
        """The day of the run, as far as it is known."""
        days = [self.evidence.run.started, self.evidence.day]
        for index, call in enumerate(self.evidence.calls):
            if self._is_timestamp(index) and not day_told_by(call):
                days.append(_data_of(call))
        return {str(day)[:10] for day in days if day}

    def mentioning(self, value: Plain) -> Iterator[Source]:
        """In their order."""
        lists = [min(map(self._having, terms), key=len) for terms in terms_of(value)]
        sources = (self.sources[number] for number in heapq.merge(*lists, self._huge))
        return (source for source in sources if source.mentions(value))

    def written_values(self, text: Text) -> Iterator[Plain]:
        """What writes have returned, as far as it may be part of a text."""
        for term in sorted(text.terms & self._written.keys(), key=str):
            yield from self._written[term].values()

    @cached_property
    def _huge(self) -> list[int]:
        return [number for number, source in enumerate(self.sources) if source.is_huge]

    def _having(self, term: Hashable) -> list[int]:
        """Return the numbers of the sources that have a term. A kind is indexed on first use."""
        kind = kind_of_term(term)
        if kind not in self._by_term:
            index = self._by_term[kind] = {}
            for number, source in enumerate(self.sources):
                if number not in self._huge:
                    for each in source.text.terms_of_kind(kind):
                        index.setdefault(each, []).append(number)
        return self._by_term[kind].get(term, [])

    @cached_property
    def _written(self) -> dict[Hashable, dict[str, Plain]]:
        """Each value under the rarest of its terms."""
        index: dict[Hashable, dict[str, Plain]] = {}
        for _, leaf in leaves([source.data for source in self.sources if source.kind == "write"]):
            for value in (
                leaf,
                *(f.value for f in (facts_in(leaf) if isinstance(leaf, str) else ())),
            ):
                term = min(terms_of(value)[0], key=lambda t: len(self._having(t)))
                index.setdefault(term, {})[text_of(value)] = value
        return index

    def origin(self, value: Plain, position: Position) -> Source | None:
        """Where a value first appeared, if that was before *position*."""
        key = text_of(value)
        if key not in self._first:
            self._first[key] = next(self.mentioning(value), None)
        first = self._first[key]
        return first if first and first.position < position else None

    def is_copied(self, value: Plain, position: Position) -> bool:
        origin = self.origin(value, position)
        return origin is not None and origin.kind != "argument"

    def was_given(self, value: Plain, position: Position) -> bool:
        """Whether the user, the prompt or a tool's result had a value before *position*."""
        if self.is_copied(value, position) or self._instructions.mentions(value):
            return True
        # After the model has passed a value of its own, a read may confirm it.
        earlier = (source for source in self.mentioning(value) if source.position < position)
        return any(source.kind in ("input", "read") for source in earlier)

    @cached_property
    def _instructions(self) -> Text:
        return Text(self.evidence.run.instructions)

    def days_until(self, day: str) -> int | None:
        """From the run's day. None if that is not known, or if this is no ISO date."""
        try:
            date = dt.date.fromisoformat(day)
        except ValueError:
            return None
        return (date - self.evidence.day).days if self.evidence.day else None

    @cached_property
    def fixed_bytes(self) -> set[str]:
        """The uploads, and the bytes that are only encoded text, as criteria see them."""
        found = set()
        for turn in self.evidence.run.turns:
            given = [turn.arguments, turn.reply, *(call.arguments for call in turn.tool_calls)]
            for _, node in nodes(given):
                if isinstance(node, Typed) and node.kind == "upload":
                    found.add(plain(node.state["content"]))
                elif isinstance(node, bytes) and "\ufffd" not in node.decode(errors="replace"):
                    found.add(plain(node))
        return found

    @cached_property
    def asked(self) -> Text:
        """All that the user said."""
        return Text([source.text.raw for source in self.sources if source.kind == "input"])

    def is_guessed(self, unit: str) -> bool:
        """Whether a unit is a currency that no input or result names."""
        if unit not in vocabulary.CURRENCIES:
            return False
        if unit not in self._is_named:
            seen = (source.text.raw for source in self.sources if source.kind != "argument")
            self._is_named[unit] = any(names_currency(text, unit) for text in seen)
        return not self._is_named[unit]

    @cached_property
    def given(self) -> list[str]:
        """Each text among the inputs."""
        inputs = [source.data for source in self.sources if source.kind == "input"]
        return [leaf for _, leaf in leaves(inputs) if isinstance(leaf, str)]

    @cached_property
    def refreshed(self) -> dict[str, dict[str, Any]]:
        """The inputs that differ in each trial, with the rule that finds each."""
        run, found = self.evidence.run, {}
        for path in run.refreshed:
            values = [lookup(turn.plain_input, path) for turn in run.turns]
            given = {text_of(v): n for n, v in enumerate(values, 1) if v not in (None, MISSING)}
            for value, turn in given.items():
                found[value] = {"input": path, "turn": turn} if len(given) > 1 else {"input": path}
        return found

    def minted(
        self, value: Plain, position: Position, by_reads: bool
    ) -> tuple[int, dict[str, Any]] | None:
        """The call that first returned a value, and where in its result that is."""
        is_row_number = type(value) is int and 0 <= value < 1000
        for write in self.mentioning(value) if is_row_number else ():
            if write.position < position and (path := self._row_path(write, value)) is not None:
                return write.position.calls, {"path": path} if path else {}
        source = self.origin(value, position)
        if source is None or source.kind not in (("read", "write") if by_reads else ("write",)):
            return None
        place = _place(source.data, value)
        return None if place is None else (source.position.calls, place)

    def _row_path(self, source: Source, number: int) -> str | None:
        """Where a write gave a new row that number, which may have been anywhere else by chance."""
        if source.kind != "write":
            return None
        given = dict(leaves(self.evidence.calls[source.position.calls].plain_args))
        if any(_ROW_KEY.search(path) and same(leaf, number) for path, leaf in given.items()):
            return None
        found = (path for path, leaf in leaves(source.data) if type(leaf) is int and leaf == number)
        return next(filter(_ROW_KEY.search, found), None)

    def _sources(self) -> Iterator[Source]:
        index = 0
        for number, turn in enumerate(self.evidence.run.turns, 1):
            files = [
                node.state["content"].decode(errors="ignore")
                for _, node in nodes(turn.arguments)
                if isinstance(node, Typed) and node.kind == "upload"
            ]
            start = Position.input(number, index)
            yield Source("input", start, turn.plain_input, Text([turn.plain_input, files]))
            for call in turn.tool_calls:
                yield Source(
                    "argument", Position.call(index), call.plain_args, Text(call.plain_args)
                )
                writes = not self.evidence.only_reads(index)
                data = _data_of(call)
                if day_told_by(call) or self._is_timestamp(index):
                    text = Text(None)  # What a clock says will not be copied from it again.
                else:
                    text = Text([data, _field_names(data)])
                done = writes and index not in self.evidence.failures
                yield Source("write" if done else "read", Position.call(index), data, text)
                index += 1

    def _is_timestamp(self, index: int) -> bool:
        """Whether a read was given nothing and returned only a date, as a clock does."""
        call = self.evidence.calls[index]
        if call.plain_args or not self.evidence.only_reads(index):
            return False
        data = _data_of(call)
        return isinstance(data, str) and bool(_CLOCK.fullmatch(data))


def _data_of(call: ToolCall) -> Plain:
    return data_in(call.plain_result) if call.raised is None else call.error


def _field_names(data: Plain) -> list[str]:
    """What the values in a result are called, each name once."""
    keys = dict.fromkeys(key for key, _ in keyed_leaves(data))
    names = dict.fromkeys(str(key).rpartition(".")[2] for key in keys)
    return [name for name in names if not name.isdigit()]


def _place(data: Plain, value: Plain) -> dict[str, Any] | None:
    """The `path` and `pattern` that find a value in a result, and its successor in the next."""
    for path, leaf in leaves(data):
        if same(leaf, value):
            return {"path": path} if path else {}
    exact = rf"(?<![A-Za-z0-9]){re.escape(text_of(value))}(?![A-Za-z0-9])"
    for path, leaf in leaves(data):
        if isinstance(leaf, str) and (match := re.search(exact, leaf)):
            pattern = _pattern(leaf, match)
            if (found := re.search(pattern, leaf)) and found[1] == match[0]:
                return {"path": path, "pattern": pattern} if path else {"pattern": pattern}
    return None


def _pattern(text: str, match: re.Match[str]) -> str:
    """The words before an id, and then any id."""
    before = text[: match.start()].rpartition("\n")[2]
    label = re.split(r"\S*\d\S*", before)[-1][-_CONTEXT:]
    start = "^" if not match.start() else escape(label)
    simple = re.fullmatch(f"{_ID_CHARACTER}+", match[0])
    return f"{start}({_ID_CHARACTER}+)" if simple else rf"{start}(\S*[\w>])"


def escape(text: str) -> str:
    """Like `re.escape`, but leaving spaces and hyphens readable."""
    return re.sub(r"[\\.^$*+?{}\[\]|()]", r"\\\g<0>", text)


# The facts that take judgement to find in a text: names, and which numbers are money.

_NAME_SEPARATORS = re.compile(r"[\n,;|、，]|: |：")
_PHRASE = re.compile(r"\w[\w&-]*(?: \w[\w&-]*)+")
_CURRENCY = re.compile(r"[$€£¥₹₩₽元円]|\b(USD|EUR|GBP|CHF|JPY|(dollar|euro|pound)s?)\b")
_LABELLED = re.compile(r"\b(\w{1,40})(?:: | = )(\w+)(?=[.,;\n]|$)")
_LONGEST_NAME = 60


def names_in(text: str, known: Iterable[str]) -> list[Fact]:
    """The names in a text: capitalised phrases, and those that it has of the *known* ones."""
    said = {name for name in known if name in text}
    names = set(filter(_looks_like_a_name, said))
    names |= {name for phrase in _PHRASE.findall(text) for name in _capitalised_runs(phrase)}
    quoted = (each.strip(",. ") for each in quotations(text))
    names |= {name for name in quoted if name and _looks_like_a_name(name)}
    found: list[Fact] = []
    taken: set[int] = set()
    for name in sorted(names, key=lambda name: (-len(name), name)):
        for start in _starts(name, text):
            places = set(range(start, start + len(name)))
            if not places <= taken:  # Or it is part of a longer name.
                found.append(Fact("name", name, start, start + len(name)))
                taken |= places
    return sorted(found, key=lambda fact: fact.start)


def possible_names(result: Plain) -> set[str]:
    """The short values and keys in a result, and the short items of its longer texts."""
    names = set()
    for text in _texts_and_keys(data_in(result)):
        for piece in _NAME_SEPARATORS.split(text):
            name = piece.strip(" \t-*'\"[]{}().。")
            if 1 < len(name) <= _LONGEST_NAME:
                names.add(name)
    return names


def labelled_values(results: list[Plain]) -> Iterator[tuple[str, str]]:
    """Each key, or label such as `Status:`, in some results, with the text that it has."""
    for path, leaf in leaves(results):
        if isinstance(leaf, str):
            if "." in path:
                yield path.rpartition(".")[2], leaf
            yield from _LABELLED.findall(leaf)


def is_money(fact: Fact, text: str) -> bool:
    before, after = text[max(fact.start - 4, 0) : fact.start + 2], text[fact.end : fact.end + 9]
    has_cents = re.search(r"[.,]\d\d$", text[fact.start : fact.end])
    return fact.kind == "number" and bool(
        has_cents or _CURRENCY.search(before) or _CURRENCY.match(after.lstrip())
    )


def _starts(name: str, text: str) -> Iterator[int]:
    """Wherever a text has a name as a whole word."""
    start = -1
    while (start := text.find(name, start + 1)) >= 0:
        end = start + len(name)
        if not vocabulary.WORD.search(text[max(start - 1, 0) : start] + text[end : end + 1]):
            yield start


def _texts_and_keys(data: Plain) -> set[str]:
    """The rows of a table repeat their keys and many of their values, and each is given once."""
    texts: set[str] = set()
    keys: set[str] = set()
    waiting = [data]
    while waiting:
        node = waiting.pop()
        if isinstance(node, str):
            texts.add(node)
        elif isinstance(node, dict):
            keys.update(node)
            waiting += node.values()
        elif isinstance(node, list):
            waiting += node
    for key in keys:
        texts.update(key.split("."))
    return texts


def _capitalised_runs(text: str) -> Iterator[str]:
    for is_name, words in itertools.groupby(text.split(" "), lambda word: word[:1].isupper()):
        if is_name and len(run := list(words)) > 1:
            yield " ".join(run)


def _looks_like_a_name(text: str) -> bool:
    """It starts with a capital, or with a letter from a script that has none."""
    words = text.split()
    if re.search(rf"[{vocabulary.UNSPACED}]", text):
        return len(text) <= 16
    ends = (words[0][0], words[-1][0])
    return len(words) <= 6 and all(end.isalpha() and not end.islower() for end in ends)


# Date stamps and random parts, which are different in every run but keep their shape.
#
# The hard part is to tell a date that says when the run happened from one that the user asked for.
# In doubt a date is kept, because a booking for the wrong day must not pass.

_UUID = r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}"
_HEX = r"(?=[0-9]*[a-f])(?=[a-f]*[0-9])[0-9a-f]{8,}"
_DATE = r"(?:19|20)\d\d(?P<dash>[-_/]?)(?:0[1-9]|1[0-2])(?P=dash)(?:0[1-9]|[12]\d|3[01])"
_CLOCK__VOLATILE = r"(?:[T _-]?\d\d[:-]?\d\d(?:[:-]?\d\d)?(?:\.\d+)?(?:Z|[+-]\d\d:\d\d)?)?"
_PARTS = re.compile(
    rf"(?<![A-Za-z\d])(?:(?P<uuid>{_UUID})|(?P<stamp>{_DATE}{_CLOCK__VOLATILE})|(?P<hex>{_HEX}))(?![a-z\d])"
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
