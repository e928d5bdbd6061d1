"""Where each value in a run came from, and which values will be different in the next run.

The run is laid out as a list of sources, in the order in which the agent met them: inputs, its own
arguments, and results. A value's origin is the first source that mentions it. An index of terms
keeps that search from growing with the square of the run. To index a text is slow, so in a run
with a great deal of it the longest sources are only *skimmed*: each is searched for a value as that
is spelt, and only while it is among the latest.
"""

import bisect
import datetime as dt
import heapq
import itertools
import re
from collections.abc import Hashable, Iterator, Sequence
from functools import cached_property
from typing import Any, Literal, TypeAlias

from attrs import frozen

from replaykit._run.redaction import PLACEHOLDER
from replaykit._run.scanning import starts_of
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
from replaykit._text.cues import is_english
from replaykit._text.facts import Text, data_in, day_told_by, facts_in, kind_of_term, same, terms_of
from replaykit._text.names import is_named, name_words
from replaykit._text.vocabulary import word_set
from replaykit.criteria._evidence import Evidence
from replaykit.criteria._verdict import END, Position

SourceKind: TypeAlias = Literal["input", "argument", "read", "write"]
_ID_CHARACTER = r"[A-Za-z0-9_-]"
_ROW_KEY = re.compile(r"(^|[._])id$|Id$|^$")
_CONTEXT = 16
_MOST_INDEXED = 500_000
"""The characters of all the sources that are indexed."""
_LATEST_SKIMMED = 50
_MOST_PLACES = 200


@frozen
class Source:
    """Something that the agent had seen, or had itself passed to a tool."""

    kind: SourceKind
    position: Position
    """It is known to all that comes later. A tool's result has the position of its call."""
    data: Plain
    text: Text

    def spells(self, value: Plain) -> bool:
        """Check for a value, reading only around the first places that spell it as it is."""
        raw, spelling = self.text.raw, text_of(value)
        for start in itertools.islice(starts_of(spelling, raw), _MOST_PLACES):
            around = raw[max(start - _CONTEXT, 0) : start + len(spelling) + _CONTEXT]
            if Text(around).mentions(value):
                return True
        return False


class Provenance:
    """Says where the values in one run came from."""

    def __init__(self, evidence: Evidence) -> None:
        self.evidence = evidence
        self._by_term: dict[str, dict[Hashable, list[int]]] = {}
        self._first: dict[tuple[str, range], Source | None] = {}

    @cached_property
    def sources(self) -> list[Source]:
        return list(self._sources())

    @cached_property
    def today(self) -> set[str]:
        """The day of the run as YYYYMMDD, by its clock and by what it was told."""
        days = (self.evidence.run.started, self.evidence.day)
        return {str(day)[:10].replace("-", "") for day in days if day}

    def mentioning(self, value: Plain, position: Position) -> Iterator[Source]:
        """Yield the sources that mention a value, in their order.

        Of the skimmed ones, only the latest before *position* are searched.
        """
        lists = [min(map(self._having, terms), key=len) for terms in terms_of(value)]
        skimmed = [self._skimmed[place] for place in self._latest_skimmed(position)]
        for number in heapq.merge(*lists, skimmed):
            source = self.sources[number]
            if source.spells(value) if number in skimmed else source.text.mentions(value):
                yield source

    def written_values(self, text: Text) -> Iterator[Plain]:
        """Yield the values that writes returned and that may be part of a text."""
        for term in sorted(text.terms & self._written.keys(), key=str):
            yield from self._written[term].values()

    @cached_property
    def _skimmed(self) -> list[int]:
        """The numbers of the sources that are not indexed, because the shorter ones fill it."""
        sizes = sorted((len(source.text.raw), n) for n, source in enumerate(self.sources))
        totals = itertools.accumulate(size for size, _ in sizes)
        return sorted(
            n for (_, n), total in zip(sizes, totals, strict=True) if total > _MOST_INDEXED
        )

    def _latest_skimmed(self, position: Position) -> range:
        """Return the places in `_skimmed` of the latest sources before a position."""
        end = bisect.bisect_left(self._skimmed, position, key=lambda n: self.sources[n].position)
        return range(max(end - _LATEST_SKIMMED, 0), end)

    def _having(self, term: Hashable) -> list[int]:
        """Return the numbers of the sources that have a term. A kind is indexed on first use."""
        kind = kind_of_term(term)
        if kind not in self._by_term:
            index = self._by_term[kind] = {}
            skimmed = set(self._skimmed)
            for number, source in enumerate(self.sources):
                if number not in skimmed:
                    for each in source.text.terms_of_kind(kind):
                        index.setdefault(each, []).append(number)
        return self._by_term[kind].get(term, [])

    @cached_property
    def _written(self) -> dict[Hashable, dict[str, Plain]]:
        """Each value that a write returned, under the rarest of its terms."""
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
        """Return where a value first appeared, if that was before *position*."""
        key = text_of(value), self._latest_skimmed(position)
        if key not in self._first:
            self._first[key] = next(self.mentioning(value, position), None)
        first = self._first[key]
        return first if first and first.position < position else None

    def is_copied(self, value: Plain, position: Position) -> bool:
        """Check whether a value first came from an input or a result, before *position*."""
        origin = self.origin(value, position)
        return origin is not None and origin.kind != "argument"

    def was_given(self, value: Plain, position: Position) -> bool:
        """Check whether the user, the prompt or any result had a value before *position*."""
        if self.is_copied(value, position) or self._instructions.mentions(value):
            return True
        # After the model has passed a value of its own, a read may confirm it.
        earlier = (
            source for source in self.mentioning(value, position) if source.position < position
        )
        return any(source.kind in ("input", "read") for source in earlier)

    @cached_property
    def _instructions(self) -> Text:
        return Text(self.evidence.run.instructions)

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
        """Return the call that first returned a value, and where in its result that is.

        A read counts only *by_reads*.
        """
        is_row_number = type(value) is int and 0 <= value < 1000
        for write in self.mentioning(value, position) if is_row_number else ():
            if write.position < position and (path := self._row_path(write, value)) is not None:
                return write.position.calls, {"path": path} if path else {}
        source = self.origin(value, position)
        if source is None or source.kind not in (("read", "write") if by_reads else ("write",)):
            return None
        place = _place(source.data, value)
        return None if place is None else (source.position.calls, place)

    def _row_path(self, source: Source, number: int) -> str | None:
        """Return where a write gave a new row that number, which may be elsewhere by chance."""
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
                data = data_in(call.plain_result) if call.raised is None else call.error
                # What a clock says will not be copied from it again.
                text = Text(None if day_told_by(call) else [data, _field_names(data)])
                is_read = self.evidence.only_reads(index) or index in self.evidence.failures
                yield Source("read" if is_read else "write", Position.call(index), data, text)
                index += 1


def _field_names(data: Plain) -> list[str]:
    """Return what the values in a result are called, each name once."""
    keys = dict.fromkeys(str(key).rpartition(".")[2] for key, _ in keyed_leaves(data))
    return [key for key in keys if key and not key.isdigit()]


def _place(data: Plain, value: Plain) -> dict[str, Any] | None:
    """Return the `path` and `pattern` that find a value in a result, and in the next run's."""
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
    """Return a pattern for the words before an id, and then any id."""
    before = text[: match.start()].rpartition("\n")[2]
    label = re.split(r"\S*\d\S*", before)[-1][-_CONTEXT:]
    start = "^" if not match.start() else escape(label)
    simple = re.fullmatch(f"{_ID_CHARACTER}+", match[0])
    return f"{start}({_ID_CHARACTER}+)" if simple else rf"{start}(\S*[\w>])"


def escape(text: str) -> str:
    """Escape a text like `re.escape`, but leave spaces and hyphens readable."""
    return re.sub(r"[\\.^$*+?{}\[\]|()]", r"\\\g<0>", text)


# Date stamps and random parts, which are different in every run but keep their shape.
#
# In doubt a value is kept as it is: a booking for the wrong day must not pass, and nor must the
# deletion of another record whose id looks as random as the right one.

_UUID = r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}"
_HEX = r"(?=[0-9]*[a-f])(?=[a-f]*[0-9])[0-9a-f]{8,}"
_DATE = r"(?:19|20)\d\d(?P<dash>[-_/]?)(?:0[1-9]|1[0-2])(?P=dash)(?:0[1-9]|[12]\d|3[01])"
_TIME_OF_DAY = r"(?:[T _-]?\d\d[:-]?\d\d(?:[:-]?\d\d)?(?:\.\d+)?(?:Z|[+-]\d\d:\d\d)?)?"
_PARTS = re.compile(
    rf"(?<![A-Za-z\d])(?:(?P<uuid>{_UUID})|(?P<stamp>{_DATE}{_TIME_OF_DAY})|(?P<hex>{_HEX}))(?![a-z\d])"
    rf"|(?P<secret>{PLACEHOLDER.pattern})"
)
_ONLY_DATES = re.compile(rf"{_DATE}[\d\sTZ:./+-]*")
_NONCE = re.compile(r"\b(idempotency|nonce|correlation|(request|run|session|span|trace) (uu)?id)\b")
_CREATING = word_set("add create export generate insert new open put save store upload write")
# Words with which a user asks for a particular day without giving its date.
_TIME_WORDS = re.compile(
    r"\b(today|tonight|tomorrow|yesterday|\w+days?|days?|weeks?|weekend|fortnight|months?|years?"
    r"|quarter|q[1-4]|\d+(st|nd|rd|th)"
    r"|due|deadline|earliest|christmas|easter|january|february|march|april|(in|of) may|june|july"
    r"|august|september|october|november|december)\b"
)
# A `start` or a `due_date` was chosen. A plain `date` may only say when the call was made.
_CHOSEN_DAYS = re.compile(
    "arrival|begin|check(in|out)?|deadline|depart(ure)?|due|end|expir.*|from|return|start|to|until"
)
_DAY_SECONDS = 86_400
_RUN_SECONDS = 600
_LONGEST_ID = 200


def is_random(value: Plain) -> bool:
    """Check whether a value has a UUID, a hash or a generated token in it."""
    text = text_of(value)[:_LONGEST_ID]
    mixed = re.search(r"(?=\w*\d)(?=\w*[a-z])(?=\w*[A-Z])[A-Za-z\d]{12,}", text)
    return bool(mixed or re.search(f"{_UUID}|(?<![A-Za-z]){_HEX}", text))


def shape_of(
    name: str, value: Plain, provenance: Provenance, position: Position, free: Sequence[str] = ()
) -> str | None:
    """Return the pattern that a value will match in any run, or None if it should stay as it is.

    The parts in *free* are checked by another rule.
    """
    if not free and provenance.is_copied(value, position):
        return None
    if not isinstance(value, str):
        return rf"^\d{{{len(str(int(value)))}}}(\.\d+)?$" if _is_now(value, provenance) else None
    if not free and _NONCE.search(" ".join(name_words(name))):
        return r"\S"

    def shape_of_piece(piece: str) -> str:
        shape, done = "", 0
        for match in _PARTS.finditer(piece):
            is_fresh = _is_stamp if match["stamp"] else _is_made_up
            if match["secret"] or is_fresh(match[0], name, value, provenance, position):
                shape += escape(piece[done : match.start()]) + _part_shape(match)
                done = match.end()
        return shape + escape(piece[done:])

    longest_first = "|".join(map(re.escape, sorted(free, key=len, reverse=True)))
    pieces = re.split(longest_first, value) if free else [value]
    gap = r"[\s\S]+" if any("\n" in part for part in free) else ".+"
    shape = gap.join(map(shape_of_piece, pieces))
    return None if shape == escape(value) else f"^{shape}$"


def _part_shape(match: re.Match[str]) -> str:
    """Return the pattern for one random part or date stamp."""
    if match["uuid"]:
        return "[0-9a-fA-F-]{36}"
    if match["hex"]:
        return f"[0-9a-f]{{{len(match[0])}}}"
    if match["secret"]:
        return r"<secret:\d+>"
    whole, _, fraction = match[0].partition(".")
    digits = re.sub(r"\d+", lambda run: rf"\d{{{len(run[0])}}}", escape(whole))
    return digits + (r"\S*" if fraction else "")


def _is_made_up(part: str, name: str, whole: str, provenance: Provenance, at: Position) -> bool:
    """Check whether a random part names something that the agent itself created.

    That is a new file, or a new record's own id, as in `create_ticket(ticket_id=...)`.
    """
    if provenance.was_given(part, at):
        return False
    origin = provenance.origin(part, at)
    first_use = origin.position if origin else at
    if not first_use.is_call:
        return True
    tool = set(name_words(provenance.evidence.calls[first_use.calls].name))
    is_own_id = set(name_words(name)) <= tool | {"id", "key", "name", "uuid"}
    return bool(tool & _CREATING) and (is_own_id or bool(re.search(r"/|\.[a-z]+$", whole)))


def _is_stamp(date: str, name: str, whole: str, provenance: Provenance, at: Position) -> bool:
    """Check whether a date says when the run happened, rather than what the user asked for."""
    asked = provenance.asked
    if provenance.is_copied(date, at):
        return False
    if re.sub(r"\D", "", date)[:8] in provenance.today and not asked.mentions(date[:10]):
        return True
    is_chosen = is_named(name, "ids?") or any(map(_CHOSEN_DAYS.fullmatch, name_words(name)))
    if is_chosen or provenance.is_copied(date[:10], END):
        return False
    if not _ONLY_DATES.fullmatch(whole) or re.search(r":\d\d\.0*[1-9]", date):
        return True  # It is part of a file's name, or was read from a clock.
    # In another language than English, there is no telling that the user asked for no day.
    return is_english(asked.folded) and not asked.dates and not _TIME_WORDS.search(asked.folded)


def _is_now(value: Plain, provenance: Provenance) -> bool:
    """Check whether a number is the time of the run, in seconds or milliseconds since 1970.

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
