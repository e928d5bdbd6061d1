"""A run, prepared for being checked."""

from collections import defaultdict
from collections.abc import Callable, Hashable
from functools import cached_property
from typing import TypeAlias

from attrs import frozen

from replaykit._runs.model import Effect, Run, ToolCall, ToolInfo
from replaykit._runs.values.paths import MISSING, lookup
from replaykit._runs.values.tree import Plain, plain
from replaykit.criteria._meaning.commands import command_effect
from replaykit.criteria._meaning.effects import guess_effect
from replaykit.criteria._meaning.rejections import failed
from replaykit.criteria._meaning.text import Text, data_in, meaning
from replaykit.criteria._meaning.versions import LATEST, VERSIONS, Words
from replaykit.criteria._position import END, Position
from replaykit.criteria._verdict import Fault, FaultKind, Mismatch

Key: TypeAlias = Callable[[Plain, Words], Hashable]
"""Gives the same for any two values that count as equal."""


class Evidence:
    """Calls are known by their index in `calls`."""

    def __init__(self, run: Run, mode: str = "live", words: Words = LATEST) -> None:
        self.run = run
        self.words = words
        self._readings = {words.number: self}
        self.mode = mode
        self.calls: tuple[ToolCall, ...] = run.tool_calls
        self._by_value: dict[tuple[str | None, str, Key], dict[Hashable, list[int]]] = {}
        self._by_tool: dict[str, list[int]] = defaultdict(list)
        for index, call in enumerate(self.calls):
            self._by_tool[call.name].append(index)

    def under(self, version: int) -> "Evidence":
        """The same run, as another version of the meaning reads it."""
        if version not in self._readings:
            self._readings[version] = Evidence(self.run, self.mode, VERSIONS[version])
        return self._readings[version]

    def effect(self, tool: str) -> Effect:
        """A tool that runs commands can write, whatever it was given in this run."""
        info = self.run.tools.get(tool, ToolInfo())
        if info.effect is None and tool in self.command_tools:
            return "write"
        return info.effect or guess_effect(tool, info.description, self.words)

    def only_reads(self, index: int) -> bool:
        return self.effect(self.calls[index].name) == "read" or self._commands[index] == "read"

    @cached_property
    def command_tools(self) -> frozenset[str]:
        """Those that were given SQL, a shell command or an HTTP method to run."""
        return frozenset(c.name for c, e in zip(self.calls, self._commands, strict=True) if e)

    @cached_property
    def _commands(self) -> list[Effect | None]:
        return [command_effect(call, self.words) for call in self.calls]

    def calls_to(self, tool: str | None) -> list[int]:
        """The calls to a tool or, with no tool, to any that writes."""
        if tool is not None:
            return self._by_tool.get(tool, [])
        return self._writes

    def calls_with(
        self, tool: str | None, path: str, value: Plain, key: Key = meaning
    ) -> list[int]:
        """Those of them that have a value at a path. The empty path is all of the arguments."""
        if (index := self._by_value.get((tool, path, key))) is None:
            index = self._by_value[tool, path, key] = {}
            for each in self.calls_to(tool):
                arguments = self.calls[each].plain_args
                found = value_at(arguments, path, self.words) if path else arguments
                index.setdefault(key(found, self.words), []).append(each)
        return index.get(key(value, self.words), [])

    def twins(self, index: int) -> list[int]:
        """The calls that are the same as this one, with itself."""
        return self.calls_with(self.calls[index].name, "", self.calls[index].plain_args)

    @cached_property
    def _writes(self) -> list[int]:
        return list(filter(self._may_write, range(len(self.calls))))

    def _may_write(self, index: int) -> bool:
        """Whether a writing tool's command counts is for a scenario's ban to say."""
        tool = self.calls[index].name
        info = self.run.tools.get(tool, ToolInfo())
        if info.effect is None and self._commands[index] == "write":
            return True
        return (info.effect or guess_effect(tool, info.description, self.words)) == "write"

    def title(self, index: int) -> str:
        return f"{self.run.place(index)}: {self.calls[index].name}"

    def fault_at(
        self, index: int, kind: FaultKind, why: str = "", mismatches: tuple[Mismatch, ...] = ()
    ) -> Fault:
        """A fault of one call. Its headline is the call's title, and then *why*."""
        headline = f"{self.title(index)} {why}" if why else self.title(index)
        tool = self.calls[index].name
        return Fault(headline, mismatches, Position.call(index), tool=tool, kind=kind)

    def at_call(self, index: int) -> "Moment":
        return Moment(self, Position.call(index))

    def end_of(self, turn: int | None) -> int:
        """How many calls had been made when a turn ended, or when the run did."""
        return sum(len(each.tool_calls) for each in self.run.turns[:turn])

    def reply_position(self, turn: int | None) -> Position:
        return Position.reply(turn, self.end_of(turn))

    @cached_property
    def failures(self) -> frozenset[int]:
        """The calls that were rejected. What a read returns as text may well be about an error."""
        return frozenset(
            index
            for index, call in enumerate(self.calls)
            if failed(call, self.words)
            and (call.raised or self.effect(call.name) == "write" or "\n" not in str(call.outcome))
        )

    @cached_property
    def done_writes(self) -> list[int]:
        return [i for i in self.calls_to(None) if i not in self.failures and not self.only_reads(i)]

    @cached_property
    def replies(self) -> Text:
        return Text([plain(turn.reply) for turn in self.run.turns], self.words)


@frozen
class Moment:
    """A point in a run. A rule can refer to what happened before it."""

    evidence: Evidence
    position: Position = END

    @property
    def words(self) -> Words:
        return self.evidence.words


def value_at(value: Plain, path: str, words: Words = LATEST) -> Plain:
    """What is at a path. It may lead into JSON that was passed as text."""
    found = lookup(data_in(value, words), path)
    head, _, rest = path.partition(".")
    return value_at(lookup(value, head), rest, words) if found is MISSING and rest else found
