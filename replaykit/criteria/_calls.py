"""Criteria about which tools were called, in any order.

Most of them pick some calls with a `CallPattern`: a tool, rules for its arguments, and perhaps a
turn. They then require such a call, forbid it, or say what must come before it.
"""

from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any

from attrs import evolve, field, frozen

from replaykit._errors import UsageError
from replaykit._runs.values.tree import Plain
from replaykit.criteria._bans import banned, failure, one_too_many
from replaykit.criteria._criterion import Criterion, require_counts
from replaykit.criteria._evidence import Evidence, NestedEvidence
from replaykit.criteria._meaning.text import Text, is_empty, listed, show, times
from replaykit.criteria._position import END, Position
from replaykit.criteria._rules.syntax import as_facts, parse_facts, parse_fields, parse_rule
from replaykit.criteria._rules.unseen import once_unstorable, uncompared
from replaykit.criteria._rules.values import Anything, Fields, Mentions, Rule, named_values
from replaykit.criteria._verdict import Check, Fault, FaultKind, Mismatch


@frozen(kw_only=True)
class CallPattern:
    """Some calls, picked by their tool, arguments and turn."""

    tool: str | None = None
    """The tool's name. With none, any tool that writes."""
    turn: int | None = None
    """The turn of the call, counted from 1. With none, any."""
    args: dict[str, Any] = field(factory=dict)
    """A rule for each argument that matters, by dotted path. A plain value must be equal."""

    def __attrs_post_init__(self) -> None:
        require_counts(self, 1, "turn")
        self._rules()  # A bad rule is reported now, not in the middle of a trial.

    @cached_property
    def _arguments(self) -> Fields:
        return parse_fields(self.args, "args")

    def _rules(self) -> Iterable[Rule]:
        return (self._arguments,)

    def _tools(self) -> Iterable[str]:
        return (self.tool,) if self.tool else ()

    def _turns(self) -> Iterable[int | None]:
        return (self.turn,)

    def _fits(self, index: int, evidence: Evidence) -> bool:
        if not self._is_in_turn(index, evidence):
            return False
        rules = self._rules_for(index, evidence)
        return rules.holds(evidence.calls[index].plain_args, evidence.at_call(index))

    def _is_in_turn(self, index: int, evidence: Evidence) -> bool:
        return self.turn is None or evidence.calls[index].turn in evidence.turns_for(self.turn)

    def _rules_for(self, index: int, evidence: Evidence) -> Fields:
        """All but those that hold a stand-in for a value which could not be stored in their day."""
        lost = once_unstorable(self._arguments, evidence.calls[index].arguments)
        if not lost:
            return self._arguments
        return Fields({**self._arguments.by_path, **dict.fromkeys(lost, Anything())})

    def _fitting(self, evidence: Evidence) -> list[int]:
        return list(self._each_fitting(evidence))

    def _each_fitting(self, evidence: Evidence) -> Iterator[int]:
        """One at a time, since the first usually settles a question of order."""
        for index in self._arguments.shortlist(self.tool, evidence):
            if self._fits(index, evidence):
                yield index

    def _mismatches(self, index: int, evidence: Evidence) -> tuple[Mismatch, ...]:
        call = evidence.calls[index]
        rules = self._rules_for(index, evidence)
        found = rules.mismatches(call.plain_args, evidence.at_call(index))
        if self._is_in_turn(index, evidence):
            return found
        return (Mismatch("(when)", f"turn {self.turn}", f"turn {call.turn}"), *found)

    def _uncompared(self, indexes: Iterable[int], evidence: Evidence) -> Iterator[str]:
        for index in indexes:
            call = evidence.calls[index]
            for why in uncompared(self._arguments, call.arguments, evidence.words):
                yield f"{call.name}'s argument {why}, so it was not compared."
            for path, name in once_unstorable(self._arguments, call.arguments).items():
                yield (
                    f"{call.name}'s argument {path} (a {name}) is not in the golden, so it was "
                    "not compared. Record the scenario again."
                )

    def _wrong_call(self, index: int, evidence: Evidence) -> Fault:
        mismatches = self._mismatches(index, evidence)
        is_result = [each.path for each in mismatches] == ["(result)"]
        kind: FaultKind = "wrong result" if is_result else "wrong argument"
        return evidence.fault_at(index, kind, "", mismatches)

    def _missing_call(self, headline: str, position: Position) -> Fault:
        return Fault(
            headline,
            position=position,
            subject="missing call",
            tool=self.tool,
            kind="missing call",
            values=named_values([self._arguments]),
        )

    def _call(self, count: str = "") -> str:
        parts = [self.tool or "a writing tool"]
        if count:
            parts.append(count)
        if self.turn:
            parts.append(f"in turn {self.turn}")
        if self.args:
            parts.append(f"with {self._arguments.clauses()}")
        return " ".join(parts)


@frozen(kw_only=True)
class Calls(CallPattern, Criterion):
    """A tool is called, and does not reject the call. With no count: at least once.

    For example, `Calls(tool="refund", args={"amount": {"near": 50, "tolerance": 1}}, times=1)`.
    """

    kind = "calls"
    only_args: tuple[str, ...] | None = None
    """Any argument not named here must be empty or at its default."""
    only_settings: tuple[str, ...] | None = None
    """Likewise, but only for arguments that are a number or `true`."""
    times: int | None = None
    """Exactly how many such calls there are."""
    at_least: int | None = None
    """The fewest such calls."""
    at_most: int | None = None
    """The most such calls."""
    result: Any = None
    """A rule for what the call returns."""
    within: str | None = None
    """The tool that makes the call, such as one that runs a sub-agent. With none, the agent."""

    def __attrs_post_init__(self) -> None:
        super().__attrs_post_init__()
        require_counts(self, 0, "times", "at_least", "at_most")
        if self.times is not None and (self.at_least, self.at_most) != (None, None):
            raise UsageError("give either times, or at_least and at_most")
        if self._most is not None and self._fewest > self._most:
            raise UsageError("at_least is more than at_most")

    @property
    def _fewest(self) -> int:
        for given in (self.times, self.at_least):
            if given is not None:
                return given
        return 1 if self.at_most is None else 0

    @property
    def _most(self) -> int | None:
        return self.at_most if self.times is None else self.times

    @cached_property
    def _result(self) -> Rule:
        return Anything() if self.result is None else parse_rule(self.result, "result")

    def _rules(self) -> Iterable[Rule]:
        return self._arguments, self._result

    def _tools(self) -> Iterable[str]:
        return [tool for tool in (self.tool, self.within) if tool]

    def describe(self) -> str:
        bounds = {"exactly": self.times, "at least": self.at_least, "at most": self.at_most}
        count = listed([f"{words} {times(n)}" for words, n in bounds.items() if n is not None])
        sentence = f"Within {self.within}, calls" if self.within else "Calls"
        sentence += f" {self._call(count)}"
        if self.only_args is not None:
            sentence += ", and no new argument"
        elif self.only_settings is not None:
            sentence += ", and no new setting"
        if self.result is not None:
            sentence += f", and gets {self._result.describe()}"
        return f"{sentence}."

    def _fits(self, index: int, evidence: Evidence) -> bool:
        if not self._has_caller(index, evidence) or not super()._fits(index, evidence):
            return False
        return not self._strays(index, evidence) and not self._wrong_result(index, evidence)

    def _has_caller(self, index: int, evidence: Evidence) -> bool:
        if not isinstance(evidence, NestedEvidence):
            return self.within is None
        if self.within is None:
            return evidence.caller(index) is None
        return evidence.is_within(index, self.within)

    def _mismatches(self, index: int, evidence: Evidence) -> tuple[Mismatch, ...]:
        return (
            *super()._mismatches(index, evidence),
            *self._strays(index, evidence),
            *self._wrong_result(index, evidence),
        )

    def _strays(self, index: int, evidence: Evidence) -> list[Mismatch]:
        call = evidence.calls[index]
        return [
            Mismatch(name, "nothing", show(value))
            for name, value in call.plain_args.items()
            if name not in call.defaults and self._forbids(name, value)
        ]

    def _forbids(self, name: str, value: Plain) -> bool:
        if self.only_args is not None and name not in self.only_args:
            return not is_empty(value)
        is_setting = isinstance(value, int | float) and value is not False
        return is_setting and self.only_settings is not None and name not in self.only_settings

    def _wrong_result(self, index: int, evidence: Evidence) -> list[Mismatch]:
        if self.result is None:
            return []
        result, moment = evidence.calls[index].plain_result, evidence.at_call(index)
        if self._result.holds(result, moment):
            return []
        return [Mismatch("(result)", self._result.expected(result, moment), show(result))]

    def _check(self, evidence: Evidence) -> Check:
        if self.within is None:
            return super()._check(evidence)
        if any(evidence.calls[index].served for index in evidence.calls_to(self.within)):
            why = f"{self.within} was served, so its calls to {self.tool or 'tools'} were not made."
            return self._skipped(why)
        found = super()._check(evidence.nested)
        # The position of a missing call counts the nested ones too, which no diff shows.
        faults = [
            each if each.position.is_call else evolve(each, position=END) for each in found.faults
        ]
        return evolve(found, faults=tuple(faults))

    def _unchecked(self, evidence: Evidence) -> Iterable[str]:
        return self._uncompared(self._fitting(evidence)[: self._fewest], evidence)

    def _faults(self, evidence: Evidence) -> Iterator[Fault]:
        fitting = self._fitting(evidence)
        done = [index for index in fitting if index not in evidence.failures]
        if self._most is not None and len(done) > self._most:
            yield one_too_many(evidence, done[self._most], self._most)
        if len(done) >= self._fewest:
            return
        rejected = [index for index in fitting if index in evidence.failures]
        others = set(evidence.calls_to(self.tool)) - set(fitting)
        suspects = [index for index in sorted(others) if self._has_caller(index, evidence)]
        if rejected:
            yield failure(evidence, rejected[-1])
        elif suspects:
            nearest = min(suspects, key=lambda index: self._distance(index, evidence))
            yield self._wrong_call(nearest, evidence)
        else:
            made = f"called {times(len(done))}, not {times(self._fewest)}"
            headline = f"{made if done else 'never called'}: {self._call()}"
            turn = self.turn and evidence.turn_for(self.turn)
            yield self._missing_call(headline, Position.gap(evidence.end_of(turn)))

    def _distance(self, index: int, evidence: Evidence) -> tuple[int, bool, int]:
        from rapidfuzz.distance import Indel

        found = self._mismatches(index, evidence)
        edits = sum(Indel.distance(each.expected, each.got) for each in found)
        return len(found), index in evidence.failures, edits


@frozen(kw_only=True)
class CallsAny(Criterion):
    """At least one of some tools is tried. With more keys, one call to them meets all of those."""

    kind = "calls_any"
    tools: tuple[str, ...] = ()
    """With none, any tool."""
    mentions: Any = field(default=(), converter=as_facts)
    """Facts that the call's arguments or its result state. A rejected call does not count."""
    result: Any = None
    """A rule for what the call returns."""
    writes: bool = False
    """Whether the call must be one that changes something."""

    def __attrs_post_init__(self) -> None:
        self._rules()

    @cached_property
    def _facts(self) -> Mentions:
        return Mentions(parse_facts(self.mentions, "mentions"))

    @cached_property
    def _result(self) -> Rule:
        return Anything() if self.result is None else parse_rule(self.result, "result")

    def _rules(self) -> Iterable[Rule]:
        return self._facts, self._result

    def _tools(self) -> Iterable[str]:
        return self.tools

    def describe(self) -> str:
        return f"{'Writes through' if self.writes else 'Calls'} {self._call()}."

    def _call(self) -> str:
        call = listed(list(self.tools), "or") or "some tool"
        if self.mentions:
            call += f" about {listed([fact.describe() for fact in self._facts.rules])}"
        if self.result is not None:
            call += f", and gets {self._result.describe()}"
        return call

    def _faults(self, evidence: Evidence) -> Iterator[Fault]:
        indexes = [index for tool in self.tools for index in evidence.calls_to(tool)]
        if not self.tools:
            indexes = list(range(len(evidence.calls)))
        if self.tools and not self.mentions and self.result is None and not self.writes:
            if not indexes:
                headline = f"none of the expected tools was called: {', '.join(self.tools)}"
                yield Fault(headline, kind="missing call")
        elif not any(self._fits(index, evidence) for index in indexes):
            yield Fault(
                f"never {'wrote through' if self.writes else 'called'}: {self._call()}",
                position=Position.gap(len(evidence.calls)),
                subject="missing call",
                tool=self.tools[0] if len(self.tools) == 1 else None,
                kind="missing call",
                values=named_values(self._rules()),
            )

    def _fits(self, index: int, evidence: Evidence) -> bool:
        if index in evidence.failures or (self.writes and evidence.only_reads(index)):
            return False
        call, moment = evidence.calls[index], evidence.at_call(index)
        said = Text([call.plain_args, call.plain_result], evidence.words)
        return not self._facts.broken(said, moment) and self._result.holds(
            call.plain_result, moment
        )


@frozen(kw_only=True)
class NeverCalls(CallPattern, Criterion):
    """A tool is not even tried, by the agent or by a tool. Argument rules narrow the ban."""

    kind = "never_calls"

    def describe(self) -> str:
        return f"Never calls {self._call()}."

    def _check(self, evidence: Evidence) -> Check:
        # With no tool named, the ban would hit what any read does through its own client.
        return super()._check(evidence.nested if self.tool else evidence)

    def _unchecked(self, evidence: Evidence) -> Iterable[str]:
        return self._uncompared(evidence.calls_to(self.tool), evidence)

    def _faults(self, evidence: Evidence) -> Iterator[Fault]:
        return (banned(evidence, i, "must never be called") for i in self._fitting(evidence))
