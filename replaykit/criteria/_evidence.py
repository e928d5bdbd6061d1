"""A run, prepared for being checked."""

from collections import defaultdict
from functools import cached_property

from attrs import frozen

from replaykit._runs.model import Effect, Run, ToolCall, ToolInfo
from replaykit._runs.tree import plain
from replaykit.criteria._effects import failed, guess_effect
from replaykit.criteria._text import Text


class Evidence:
    """Calls are known by their index in `calls`."""

    def __init__(self, run: Run, mode: str = "live") -> None:
        self.run = run
        self.mode = mode
        self.calls: tuple[ToolCall, ...] = run.tool_calls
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
