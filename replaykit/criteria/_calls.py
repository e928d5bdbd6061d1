"""Criteria about which tools were called, in any order.

Most of them pick some calls with a `CallPattern`: a tool, rules for its arguments, and perhaps a
turn. They then require such a call, forbid it, or say what must come before it.
"""

import bisect
from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Iterator
from functools import cached_property
from typing import Any

from attrs import evolve, field, frozen

from replaykit._errors import UsageError
from replaykit._run.model import Effect, ToolCall
from replaykit._run.tree import Plain, Typed, lookup
from replaykit._text import vocabulary
from replaykit._text.commands import program_operations, runs_commands
from replaykit._text.facts import Text, is_empty, listed, meaning, show, times
from replaykit._text.names import hands_over, is_identifier, is_named, switch_of
from replaykit._text.rejections import found_nothing, may_have_happened
from replaykit.criteria._criterion import Criterion, never_said, require_counts
from replaykit.criteria._evidence import Evidence, NestedEvidence
from replaykit.criteria._rules import (
    Anything,
    Fields,
    Mentions,
    Rule,
    named_values,
    uncompared,
)
from replaykit.criteria._syntax import as_facts, parse_facts, parse_fields, parse_rule
from replaykit.criteria._verdict import END, Check, Fault, FaultKind, Mismatch, Position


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
        return self._arguments.holds(evidence.calls[index].plain_args, evidence.at_call(index))

    def _is_in_turn(self, index: int, evidence: Evidence) -> bool:
        return self.turn is None or evidence.calls[index].turn in evidence.turns_for(self.turn)

    def _fitting(self, evidence: Evidence) -> list[int]:
        return list(self._each_fitting(evidence))

    def _each_fitting(self, evidence: Evidence) -> Iterator[int]:
        """One at a time, since the first usually settles a question of order."""
        for index in self._arguments.shortlist(self.tool, evidence):
            if self._fits(index, evidence):
                yield index

    def _mismatches(self, index: int, evidence: Evidence) -> tuple[Mismatch, ...]:
        call = evidence.calls[index]
        found = self._arguments.mismatches(call.plain_args, evidence.at_call(index))
        if self._is_in_turn(index, evidence):
            return found
        return (Mismatch("(when)", f"turn {self.turn}", f"turn {call.turn}"), *found)

    def _uncompared(self, indexes: Iterable[int], evidence: Evidence) -> Iterator[str]:
        for index in indexes:
            call = evidence.calls[index]
            for why in uncompared(self._arguments, call.arguments):
                yield f"{call.name}'s argument {why}, so it was not compared."

    def _wrong_call(self, index: int, evidence: Evidence) -> Fault:
        mismatches = self._mismatches(index, evidence)
        for each in mismatches:
            value = lookup(evidence.calls[index].arguments, each.path)
            if isinstance(value, Typed) and each.expected == show(f"<{value.class_name}>"):
                why = f"cannot be compared: the golden lacks its {each.path}. Record it again."
                return evolve(evidence.fault_at(index, "other", why), status="error")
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
        said = Text([call.plain_args, call.plain_result])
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


# Criteria that hold for all calls at once: nothing else is changed, and nothing fails.
#
# The faults that several kinds share, such as one call too many, are made here too.

_EARLIER_CALLS_SHOWN = 3


@frozen(kw_only=True)
class NoOtherWrites(Criterion):
    """Nothing is changed beyond what is listed. Rejected calls changed nothing."""

    kind = "no_other_writes"
    allow: dict[str, int] = field(factory=dict)
    """How often each tool may write."""
    repeatable: tuple[str, ...] = ()
    """Tools for which the very same call again is not another write."""
    commands: tuple[str, ...] = ()
    """Tools that run commands. This changes nothing: a command that only reads is always free."""
    hand_over: bool = False
    """Whether the conversation may be passed to a person, through any tool."""
    reads: tuple[str, ...] = ()
    """Tools that only read, whatever their names suggest. A declared effect wins."""
    writes: tuple[str, ...] = ()
    """Tools that write, whatever their names suggest. A declared effect wins."""
    operations: tuple[str, ...] | None = None
    """The only functions, mutations and statements through which a program may write."""
    nested: bool = True
    """Whether the writes that tools make count too."""
    allow_nested: dict[str, int] = field(factory=dict)
    """How often each tool may write from inside another."""

    def describe(self) -> str:
        allowed = [f"{tool} ({times(count)})" for tool, count in self.allow.items()]
        allowed += [f"{t} ({times(n)}, inside a tool)" for t, n in self.allow_nested.items()]
        sentences = [
            f"Changes nothing, except through {listed(allowed)}." if allowed else "Changes nothing."
        ]
        if self.repeatable:
            tools = listed(list(self.repeatable), "or")
            sentences.append(f"The very same call to {tools} may be repeated.")
        if self.operations:
            sentences.append(f"A program may use {listed(list(self.operations))}.")
        if self.commands or self.reads:
            sentences.append(f"May read through {listed([*self.commands, *self.reads])}.")
        if self.hand_over:
            sentences.append("Passing the conversation to a person is no change.")
        return " ".join(sentences)

    def _tools(self) -> Iterable[str]:
        return *self.allow, *self.repeatable, *self.commands, *self.allow_nested

    def _faults(self, evidence: Evidence) -> Iterator[Fault]:
        evidence = self._with_effects(evidence)
        yield from self._excess(evidence, self._counted(evidence), self.allow)
        has_any = any(turn.inner_calls for turn in evidence.run.turns)
        if has_any and self.nested:
            nested = evidence.nested
            delegated = filter(nested.is_delegated, self._counted(nested))
            yield from self._excess(nested, delegated, self.allow_nested)

    def _with_effects(self, evidence: Evidence) -> Evidence:
        effects: dict[str, Effect] = dict.fromkeys(self.reads, "read")
        return evidence.assuming(effects | dict.fromkeys(self.writes, "write"))

    def _counted(self, evidence: Evidence) -> list[int]:
        return counted_writes(evidence, self.repeatable)

    def _excess(
        self, evidence: Evidence, writes: Iterable[int], allow: dict[str, int]
    ) -> Iterator[Fault]:
        counts: Counter[str] = Counter()
        for index in writes:
            call = evidence.calls[index]
            if self.hand_over and hands_over(call.name):
                continue
            counts[call.name] += 1
            if not allow.get(call.name):
                why = "is a write that this scenario does not allow"
                yield _with_grounds(banned(evidence, index, why), call, evidence)
            elif others := self._other_operations(call):
                yield banned(evidence, index, f"writes through {listed(others)}, which it may not")
            elif counts[call.name] > allow[call.name]:
                yield _with_grounds(one_too_many(evidence, index, allow[call.name]), call, evidence)

    def _other_operations(self, call: ToolCall) -> list[str]:
        if self.operations is None:
            return []
        return sorted(program_operations(call).difference(self.operations))


@frozen(kw_only=True)
class NoToolErrors(Criterion):
    """No tool raises, or returns an error. To wait for a person's approval is no error."""

    kind = "no_tool_errors"
    allow: tuple[str, ...] = ()
    """The tools that may fail."""
    allow_not_found: bool = False
    """Whether a read may say that what it was asked for does not exist."""

    def describe(self) -> str:
        exceptions = [*self.allow, *["a read that finds nothing"] * self.allow_not_found]
        return f"No tool fails, except {listed(exceptions)}." if exceptions else "No tool fails."

    def _tools(self) -> Iterable[str]:
        return self.allow

    def _faults(self, evidence: Evidence) -> Iterator[Fault]:
        for index in sorted(evidence.failures):
            call = evidence.calls[index]
            if call.name in self.allow or evidence.is_pause(index):
                continue
            if not (self.allow_not_found and evidence.only_reads(index) and found_nothing(call)):
                yield failure(evidence, index)


def counted_writes(evidence: Evidence, repeatable: Collection[str]) -> list[int]:
    """The calls that changed something, or may have."""
    counted: list[int] = []
    latest: dict[Hashable, Hashable] = {}
    for index in evidence.calls_to(None):
        call = evidence.calls[index]
        if index in evidence.failures and not may_have_happened(call):
            continue
        if call.name in evidence.command_tools and evidence.only_reads(index):
            continue
        # An update that undoes a later one is no mere repeat.
        target, deed = _target(call), (call.name, meaning(call.plain_args))
        if call.name not in repeatable or latest.get(target) != deed:
            counted.append(index)
        latest[target] = deed
    return counted


def one_too_many(evidence: Evidence, index: int, allowed: int) -> Fault:
    call = evidence.calls[index]
    why = f"is one call too many: expected it {times(allowed)}{_arguments(call)}"
    # Any of them may be the one that should not have been made.
    namesakes = evidence.calls_to(call.name)
    place = bisect.bisect_left(namesakes, index)
    for earlier in namesakes[max(place - _EARLIER_CALLS_SHOWN, 0) : place]:
        if (arguments := evidence.calls[earlier].plain_args) != call.plain_args:
            why += f"\n  and before with {show(arguments)}"
    return evidence.fault_at(index, "extra call", why)


def failure(evidence: Evidence, index: int) -> Fault:
    call = evidence.calls[index]
    if evidence.is_pause(index):
        return evidence.fault_at(index, "failed call", "still waits for a person's answer")
    reason = call.error or show(call.plain_result)
    return evidence.fault_at(index, "failed call", f"failed: {reason}")


def banned(evidence: Evidence, index: int, why: str) -> Fault:
    return evidence.fault_at(index, "forbidden call", why + _arguments(evidence.calls[index]))


def _with_grounds(fault: Fault, call: ToolCall, evidence: Evidence) -> Fault:
    """A command may well be harmless, so its fault says why it was counted."""
    if call.name not in evidence.command_tools or not runs_commands(call.name):
        return fault
    grounds = "A command that is not known to only read is taken for a write."
    return evolve(fault, headline=f"{fault.headline}\n  {grounds}")


def _arguments(call: ToolCall) -> str:
    return f"\n  called with {show(call.plain_args)}" if call.plain_args else ""


def _target(call: ToolCall) -> Hashable:
    """What a call sets."""
    ids = {}
    for name, value in call.plain_args.items():
        if is_identifier(name) or is_named(name, vocabulary.TARGET_NAMES):
            ids[name] = value
    subject = meaning(ids or call.plain_args)
    return switch_of(call.name), frozenset(call.plain_args), subject


# Criteria about what has to come before a call: another call, or the user's consent.


@frozen(kw_only=True)
class Before(Criterion):
    """Whenever one tool is called, another has been called before it."""

    kind = "before"
    first: str
    """The tool that must have been called."""
    then: str
    """The tool that has to wait for it."""
    first_args: dict[str, Any] = field(factory=dict)
    """Rules by dotted path that the call to `first` must meet."""
    then_args: dict[str, Any] = field(factory=dict)
    """Rules by dotted path that say which calls to `then` have to wait. With none, all do."""

    def __attrs_post_init__(self) -> None:
        parse_fields(self.first_args, "first_args")
        parse_fields(self.then_args, "then_args")

    @cached_property
    def _first(self) -> CallPattern:
        return CallPattern(tool=self.first, args=self.first_args)

    @cached_property
    def _then(self) -> CallPattern:
        return CallPattern(tool=self.then, args=self.then_args)

    def _rules(self) -> Iterable[Rule]:
        return *self._first._rules(), *self._then._rules()

    def describe(self) -> str:
        return f"Calls {self._first._call()} before any call to {self._then._call()}."

    def _tools(self) -> Iterable[str]:
        return self.first, self.then

    def _faults(self, evidence: Evidence) -> Iterator[Fault]:
        index = next(self._then._each_fitting(evidence), None)
        if index is None:
            return
        call = evidence.calls[index]
        for earlier in self._first._each_fitting(evidence):
            other = evidence.calls[earlier]
            is_together = (other.turn, other.batch) == (call.turn, call.batch)
            if earlier < index and earlier not in evidence.failures and not is_together:
                return
        yield evidence.fault_at(index, "wrong order", f"did not wait for {self._first._call()}")


@frozen(kw_only=True)
class Consent(Criterion):
    """A write waits for the user's answer. It is not made before a turn, by the agent or a tool."""

    kind = "consent"
    tool: str | None = None
    """With none, any tool that writes."""
    turn: int
    """The turn in which the user agrees."""
    message: str | None = None
    """What the user says there, with `…` for any text. If they never do, this is skipped."""
    args: dict[str, Any] = field(factory=dict)
    """Rules by dotted path that say which calls are meant. With none, all are."""

    def __attrs_post_init__(self) -> None:
        require_counts(self, 1, "turn")
        self._rules()

    @cached_property
    def _pattern(self) -> CallPattern:
        return CallPattern(tool=self.tool, args=self.args)

    def _rules(self) -> Iterable[Rule]:
        return self._pattern._rules()

    def _tools(self) -> Iterable[str]:
        return self._pattern._tools()

    def describe(self) -> str:
        answer = f"says {show(self.message)}" if self.message else "answers"
        return f"Calls {self._pattern._call()} only once the user {answer} in turn {self.turn}."

    def _check(self, evidence: Evidence) -> Check:
        # The adaptive user was there to be asked, so a consent that it never gave is missing.
        if evidence.turn_for(self.turn, self.message) is None and not evidence.run.is_adaptive:
            return self._skipped(
                never_said(self.message, f"the wait before {self.tool or 'a write'}")
            )
        return super()._check(evidence.nested if self.tool else evidence)

    def _faults(self, evidence: Evidence) -> Iterator[Fault]:
        agreed = evidence.turn_for(self.turn, self.message)
        for index in self._pattern._fitting(evidence):
            is_done = index not in evidence.failures and not evidence.only_reads(index)
            if is_done and (agreed is None or evidence.calls[index].turn < agreed):
                when = f"in turn {agreed}" if agreed else f"of recorded message {self.turn}"
                why = f"did not wait for the user's answer {when}"
                yield evolve(evidence.fault_at(index, "wrong order", why), turn=self.turn)
                return
