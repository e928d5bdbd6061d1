"""A run, prepared for being checked.

`Evidence` answers what the criteria ask of a run: which calls wrote, which were rejected, which
have a given argument. Each answer is worked out once, so that judging grows with the length of the
run and not with its square. Calls are known by their index in `calls`.
"""

import datetime as dt
import itertools
from collections import defaultdict
from collections.abc import Callable, Hashable
from functools import cached_property
from typing import TypeAlias

from attrs import evolve, frozen

from replaykit._run.model import Effect, Run, ToolCall, ToolInfo, works_on_files
from replaykit._run.tree import MISSING, Plain, lookup
from replaykit._text.commands import command_effect, has_changing_sql
from replaykit._text.facts import Text, data_in, day_of, fits_outline, meaning, spoken
from replaykit._text.names import guess_effect
from replaykit._text.rejections import failed, is_pause
from replaykit.criteria._verdict import END, Fault, FaultKind, Mismatch, Position

Key: TypeAlias = Callable[[Plain], Hashable]
"""Gives the same for any two values that count as equal."""


class Evidence:
    """A run, with the answers to what criteria ask of it."""

    def __init__(self, run: Run, mode: str = "live", golden: Run | None = None) -> None:
        self.run = run
        self.mode = mode
        self.golden = golden
        self.is_trial = golden is not None and golden is not run
        """Whether the run is being compared with a golden other than itself."""
        self.calls: tuple[ToolCall, ...] = run.tool_calls
        self._ends = [0, *itertools.accumulate(len(turn.tool_calls) for turn in run.turns)]
        self._by_value: dict[tuple[str | None, str, Key], dict[Hashable, list[int]]] = {}
        self._by_tool: dict[str, list[int]] = defaultdict(list)
        for index, call in enumerate(self.calls):
            self._by_tool[call.name].append(index)

    def assuming(self, effects: dict[str, Effect]) -> "Evidence":
        """Return the same run, with these effects for the tools that declare none."""
        tools = dict(self.run.tools)
        for tool, effect in effects.items():
            if (info := tools.get(tool, ToolInfo())).effect is None:
                tools[tool] = evolve(info, effect=effect)
        if tools == self.run.tools:
            return self
        return Evidence(evolve(self.run, tools=tools), self.mode, self.golden)

    @cached_property
    def nested(self) -> "NestedEvidence":
        """The same run, with the calls that tools made among its calls."""
        return NestedEvidence(self)

    # Effects

    def effect(self, tool: str) -> Effect:
        """Return a tool's declared or guessed effect. One that runs commands can always write."""
        if self.declared(tool) is None and tool in self.command_tools:
            return "write"
        return self._named_effect(tool)

    def declared(self, tool: str) -> Effect | None:
        """Return the effect that the run states for a tool, if it states one."""
        return self.run.tools[tool].effect if tool in self.run.tools else None

    def only_reads(self, index: int) -> bool:
        """Check whether one call changed nothing, by its command or else by its tool's effect."""
        call = self.calls[index]
        if self._commands[index] == "read":
            return True
        return self.effect(call.name) == "read" and not has_changing_sql(call)

    @cached_property
    def command_tools(self) -> frozenset[str]:
        """The tools that were given SQL, a shell line, a program, an HTTP method or an action."""
        pairs = zip(self.calls, self._commands, strict=True)
        return frozenset(call.name for call, effect in pairs if effect)

    @cached_property
    def failures(self) -> frozenset[int]:
        """The calls that were rejected or cancelled, or only asked to wait for a person."""
        found = set()
        for index, call in enumerate(self.calls):
            if not failed(call):
                continue
            # The lines of text that a read returns may well be about an error.
            if call.raised or self.effect(call.name) == "write" or "\n" not in str(call.outcome):
                found.add(index)
        return frozenset(found)

    def is_pause(self, index: int) -> bool:
        return is_pause(self.calls[index])

    @cached_property
    def done_writes(self) -> list[int]:
        """The calls that changed something."""
        return [i for i in self._writes if i not in self.failures and not self.only_reads(i)]

    def _named_effect(self, tool: str) -> Effect:
        info = self.run.tools.get(tool, ToolInfo())
        return info.effect or guess_effect(tool, info.description)

    @cached_property
    def _commands(self) -> list[Effect | None]:
        """For each call, what its command does, if it has one."""
        return [
            None if works_on_files(self.run, call.name) else command_effect(call)
            for call in self.calls
        ]

    @cached_property
    def _writes(self) -> list[int]:
        """The calls to tools that write, and the calls whose command does."""
        found = []
        for index, call in enumerate(self.calls):
            is_by_command = self._commands[index] == "write" and (
                self.declared(call.name) is None or has_changing_sql(call)
            )
            if is_by_command or self._named_effect(call.name) == "write":
                found.append(index)
        return found

    # Finding calls

    def calls_to(self, tool: str | None) -> list[int]:
        """Return the calls to a tool or, with no tool, to any that writes."""
        if tool is not None:
            return self._by_tool.get(tool, [])
        return self._writes

    def calls_with(
        self, tool: str | None, path: str, value: Plain, key: Key = meaning
    ) -> list[int]:
        """Return a tool's calls that have a value at a path. The empty path is all arguments."""
        if (index := self._by_value.get((tool, path, key))) is None:
            index = self._by_value[tool, path, key] = {}
            for each in self.calls_to(tool):
                arguments = self.calls[each].plain_args
                found = value_at(arguments, path) if path else arguments
                index.setdefault(key(found), []).append(each)
        return index.get(key(value), [])

    def twins(self, index: int) -> list[int]:
        """Return the calls with the same tool and arguments as this one, itself included."""
        return self.calls_with(self.calls[index].name, "", self.calls[index].plain_args)

    # Places

    def turn_for(self, turn: int, message: str | None = None) -> int | None:
        """Return the turn that a criterion means by *turn*. None if the user never said that.

        Every criterion looks its turn up here. A replay says the recorded *message* in the recorded
        turn. A log may have it in another, or nowhere. The adaptive user says which of its turns
        first covered it.
        """
        if self.run.is_adaptive:
            return self._first_covered.get(turn)
        if message is None:
            return turn
        messages = [each.message or "" for each in self.run.turns]
        if turn <= len(messages) and fits_outline(messages[turn - 1], message):
            return turn
        saying = [n for n, said in enumerate(messages, 1) if fits_outline(said, message)]
        return saying[0] if len(saying) == 1 else None

    def turns_for(self, turn: int, message: str | None = None) -> range:
        """Return that turn, and those after it in which the adaptive user covered nothing new."""
        first = self.turn_for(turn, message)
        if first is None:
            return range(0)
        if not self.run.is_adaptive:
            return range(first, first + 1)
        later = [number for number in self._first_covered.values() if number > first]
        return range(first, min(later, default=len(self.run.turns) + 1))

    def recorded_turn(self, number: int) -> int:
        """Return the `turn` by which a criterion would mean one of the run's turns."""
        if not self.run.is_adaptive:
            return number
        return next((turn for turn in self._first_covered if number in self.turns_for(turn)), 1)

    @cached_property
    def _first_covered(self) -> dict[int, int]:
        """By the number of each recorded message, the turn that first covered it."""
        found: dict[int, int] = {}
        for number, turn in enumerate(self.run.turns, 1):
            for recorded in turn.covers or ():
                found.setdefault(recorded, number)
        return found

    def title(self, index: int) -> str:
        """Name a call for a message, as in `turn 2, call 1: refund`."""
        call = self.calls[index]
        return f"turn {call.turn}, call {index - self.end_of(call.turn - 1) + 1}: {call.name}"

    def fault_at(
        self, index: int, kind: FaultKind, why: str = "", mismatches: tuple[Mismatch, ...] = ()
    ) -> Fault:
        """Make a fault of one call. Its headline is the call's title, and then *why*."""
        headline = f"{self.title(index)} {why}" if why else self.title(index)
        tool = self.calls[index].name
        return Fault(headline, mismatches, self._fault_position(index), tool=tool, kind=kind)

    def _fault_position(self, index: int) -> Position:
        return Position.call(index)

    def at_call(self, index: int) -> "Moment":
        return Moment(self, Position.call(index))

    def end_of(self, turn: int | None) -> int:
        """Count the calls that had been made when a turn ended, or when the run did."""
        return self._ends[-1] if turn is None or turn >= len(self._ends) else self._ends[turn]

    def reply_position(self, turn: int | None) -> Position:
        return Position.reply(turn, self.end_of(turn))

    # What was said

    @cached_property
    def replies(self) -> Text:
        """All that the agent said."""
        return Text([spoken(turn) for turn in self.run.turns])

    @cached_property
    def given(self) -> Text:
        """All that the agent was told: its instructions, its inputs and its tools' results."""
        inputs = [turn.plain_input for turn in self.run.turns]
        return Text([self.run.instructions, inputs, [call.plain_result for call in self.calls]])

    @cached_property
    def day(self) -> dt.date | None:
        return day_of(self.run)


class NestedEvidence(Evidence):
    """A run whose calls include those that tools made, each just before its outer call.

    A fault of such a call has the position of the outer one, which is where a diff can show it.
    """

    def __init__(self, outer: Evidence) -> None:
        self._outer = outer
        self._places: list[tuple[int, bool]] = []
        """For each call, the index of the outer call, and whether it is an inner one."""
        turns = []
        for number, turn in enumerate(outer.run.turns, 1):
            indexes = range(outer.end_of(number - 1), outer.end_of(number))
            inner = defaultdict(list)
            for call in turn.inner_calls if indexes else ():
                inner[call.within if call.within in indexes else indexes[-1]].append(call)
            calls: list[ToolCall] = []
            for index in indexes:
                calls += [*inner[index], outer.calls[index]]
                self._places += [(index, True)] * len(inner[index]) + [(index, False)]
            turns.append(evolve(turn, tool_calls=tuple(calls), inner_calls=()))
        super().__init__(evolve(outer.run, turns=tuple(turns)), outer.mode, outer.golden)
        self.is_trial = outer.is_trial

    def caller(self, index: int) -> str | None:
        """Return the tool that made a call, or None if the agent made it."""
        place, is_inner = self._places[index]
        return self._outer.calls[place].name if is_inner else None

    def is_within(self, index: int, tool: str) -> bool:
        """Check whether a tool made a call. Of tools that ran together, any may have."""
        place, is_inner = self._places[index]
        outer = self._outer.calls[place]
        return is_inner and (tool, outer.turn, outer.batch) in self._batches

    @cached_property
    def _batches(self) -> set[tuple[str, int, int]]:
        return {(call.name, call.turn, call.batch) for call in self._outer.calls}

    def is_counted(self, index: int, clients: bool = True) -> bool:
        """Check whether a call was made inside a tool, and is one that a scenario accounts for.

        That is any call that a sub-agent may have chosen. A tool's use of a wrapped client, such as
        `stripe.refund`, counts with *clients*, but only inside a write: a read is free, and so is
        the cache that it fills.
        """
        place, is_inner = self._places[index]
        call = self.calls[index]
        is_delegated = "." not in call.name or call.turn in self._turns_with_sub_agents
        return is_inner and (is_delegated or (clients and not self._outer.only_reads(place)))

    def title(self, index: int) -> str:
        place, is_inner = self._places[index]
        title = self._outer.title(place)
        return f"{title} > {self.calls[index].name}" if is_inner else title

    def _fault_position(self, index: int) -> Position:
        return Position.call(self._places[index][0])

    @cached_property
    def _turns_with_sub_agents(self) -> set[int]:
        turns = enumerate(self.run.turns, 1)
        return {n for n, turn in turns if any(call.in_tool for call in turn.model_calls)}


@frozen
class Moment:
    """A point in a run. A rule can refer to what happened before it."""

    evidence: Evidence
    position: Position = END


def value_at(value: Plain, path: str) -> Plain:
    """Return what is at a path. The path may lead into JSON that was passed as text."""
    found = lookup(data_in(value), path)
    head, _, rest = path.partition(".")
    if found is MISSING and rest:
        return value_at(lookup(value, head), rest)
    return found
