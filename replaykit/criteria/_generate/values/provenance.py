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
from collections.abc import Hashable, Iterator
from functools import cached_property
from typing import Any, Literal, TypeAlias

from attrs import frozen

from replaykit._runs.model import ToolCall
from replaykit._runs.values.paths import MISSING, keyed_leaves, leaves, lookup
from replaykit._runs.values.tree import Plain, Typed, nodes, plain, text_of
from replaykit.criteria._evidence import Evidence
from replaykit.criteria._generate.values.cues import names_currency
from replaykit.criteria._generate.values.names import possible_names
from replaykit.criteria._meaning.days import day_told_by
from replaykit.criteria._meaning.facts import facts_in
from replaykit.criteria._meaning.text import Text, data_in, same, terms_of
from replaykit.criteria._meaning.versions import LATEST
from replaykit.criteria._position import Position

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
        lists = [
            min((self._by_term.get(t, []) for t in terms), key=len) for terms in terms_of(value)
        ]
        sources = (self.sources[number] for number in heapq.merge(*lists, self._huge))
        return (source for source in sources if source.mentions(value))

    def written_values(self, text: Text) -> Iterator[Plain]:
        """What writes have returned, as far as it may be part of a text."""
        for term in sorted(text.terms & self._written.keys(), key=str):
            yield from self._written[term].values()

    @cached_property
    def _huge(self) -> list[int]:
        return [number for number, source in enumerate(self.sources) if source.is_huge]

    @cached_property
    def _by_term(self) -> dict[Hashable, list[int]]:
        index: dict[Hashable, list[int]] = {}
        for number, source in enumerate(self.sources):
            if number not in self._huge:
                for term in source.text.terms:
                    index.setdefault(term, []).append(number)
        return index

    @cached_property
    def _written(self) -> dict[Hashable, dict[str, Plain]]:
        """Each value under the rarest of its terms."""
        index: dict[Hashable, dict[str, Plain]] = {}
        for _, leaf in leaves([source.data for source in self.sources if source.kind == "write"]):
            for value in (
                leaf,
                *(f.value for f in (facts_in(leaf) if isinstance(leaf, str) else ())),
            ):
                term = min(terms_of(value)[0], key=lambda t: len(self._by_term.get(t, ())))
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
        if unit not in LATEST.currencies:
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
