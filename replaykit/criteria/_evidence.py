"""A run, prepared for being checked."""

from collections import defaultdict
from collections.abc import Hashable
from functools import cached_property

from attrs import frozen

from replaykit._runs.model import Effect, Run, ToolCall, ToolInfo
from replaykit._runs.paths import MISSING, lookup
from replaykit._runs.tree import Plain, plain
from replaykit.criteria._effects import data_in, failed, guess_effect
from replaykit.criteria._text import Text, meaning


class Evidence:
    """Calls are known by their index in `calls`."""

    def __init__(self, run: Run, mode: str = "live") -> None:
        self.run = run
        self.mode = mode
        self.calls: tuple[ToolCall, ...] = run.tool_calls
        self._by_value: dict[tuple[str | None, str], dict[Hashable, list[int]]] = {}
        self._by_tool: dict[str, list[int]] = defaultdict(list)
        for index, call in enumerate(self.calls):
            self._by_tool[call.name].append(index)

    def effect(self, tool: str) -> Effect:
        info = self.run.tools.get(tool, ToolInfo())
        return info.effect or guess_effect(tool, info.description)

    def calls_to(self, tool: str | None) -> list[int]:
        """The calls to a tool or, with no tool, to any that writes."""
        if tool is not None:
            return self._by_tool.get(tool, [])
        return self._writes

    def calls_with(self, tool: str | None, path: str, value: Plain) -> list[int]:
        """Those of them that have a value at a path. The empty path is all of the arguments."""
        if (index := self._by_value.get((tool, path))) is None:
            index = self._by_value[tool, path] = {}
            for each in self.calls_to(tool):
                arguments = self.calls[each].plain_args
                found = value_at(arguments, path) if path else arguments
                index.setdefault(meaning(found), []).append(each)
        return index.get(meaning(value), [])

    def twins(self, index: int) -> list[int]:
        """The calls that are the same as this one, with itself."""
        return self.calls_with(self.calls[index].name, "", self.calls[index].plain_args)

    @cached_property
    def _writes(self) -> list[int]:
        return [i for i, call in enumerate(self.calls) if self.effect(call.name) == "write"]

    def title(self, index: int) -> str:
        return f"{self.run.place(index)}: {self.calls[index].name}"

    def end_of(self, turn: int | None) -> float:
        """The position just after a turn's calls, or after all calls."""
        return sum(len(each.tool_calls) for each in self.run.turns[:turn])

    @cached_property
    def failures(self) -> frozenset[int]:
        """The calls that were rejected. What a read returns as text may well be about an error."""
        return frozenset(
            index
            for index, call in enumerate(self.calls)
            if failed(call)
            and (call.raised or self.effect(call.name) == "write" or "\n" not in str(call.outcome))
        )

    @cached_property
    def done_writes(self) -> list[int]:
        return [index for index in self.calls_to(None) if index not in self.failures]

    @cached_property
    def replies(self) -> Text:
        return Text([plain(turn.reply) for turn in self.run.turns])


@frozen
class Moment:
    """A point in a run. A rule can refer to what happened before it."""

    evidence: Evidence
    position: float = float("inf")


def value_at(value: Plain, path: str) -> Plain:
    """What is at a path. It may lead into JSON that was passed as text."""
    found = lookup(data_in(value), path)
    head, _, rest = path.partition(".")
    return value_at(lookup(value, head), rest) if found is MISSING and rest else found
