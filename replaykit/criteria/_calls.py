"""Criteria about which tools were called, in any order."""

from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Iterator
from functools import cached_property
from typing import Any

from attrs import field, frozen

from replaykit._errors import UsageError
from replaykit._runs.model import ToolCall
from replaykit._runs.values.tree import Plain
from replaykit.criteria._criterion import Criterion, require_counts
from replaykit.criteria._evidence import Evidence
from replaykit.criteria._meaning.effects import hands_over, is_identifier, is_named, switch_of
from replaykit.criteria._meaning.rejections import may_have_happened
from replaykit.criteria._meaning.text import is_empty, listed, meaning, show, times
from replaykit.criteria._meaning.versions import Words
from replaykit.criteria._position import Position
from replaykit.criteria._rules import Fields, Rule, named_values
from replaykit.criteria._syntax import parse_fields
from replaykit.criteria._verdict import Fault, Mismatch


@frozen(kw_only=True)
class CallPattern:
    """Some calls, picked by their tool, arguments and turn."""

    tool: str | None = None
    """With none, any tool that writes."""
    turn: int | None = None
    args: dict[str, Any] = field(factory=dict)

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

    def _fits(self, index: int, evidence: Evidence) -> bool:
        call = evidence.calls[index]
        return self.turn in (None, call.turn) and self._arguments.holds(
            call.plain_args, evidence.at_call(index)
        )

    def _fitting(self, evidence: Evidence) -> list[int]:
        return [
            i for i in self._arguments.shortlist(self.tool, evidence) if self._fits(i, evidence)
        ]

    def _mismatches(self, index: int, evidence: Evidence) -> tuple[Mismatch, ...]:
        call = evidence.calls[index]
        found = self._arguments.mismatches(call.plain_args, evidence.at_call(index))
        if self.turn in (None, call.turn):
            return found
        return (Mismatch("(when)", f"turn {self.turn}", f"turn {call.turn}"), *found)

    def _wrong_call(self, index: int, evidence: Evidence) -> Fault:
        return evidence.fault_at(index, "wrong argument", "", self._mismatches(index, evidence))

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
        turn = f"in turn {self.turn}" if self.turn else ""
        arguments = f"with {self._arguments.clauses()}" if self.args else ""
        return " ".join(filter(None, [self.tool or "a writing tool", count, turn, arguments]))


@frozen(kw_only=True)
class Calls(CallPattern, Criterion):
    """A tool is called, and does not reject the call. With no count: at least once."""

    kind = "calls"
    only_args: tuple[str, ...] | None = None
    """Any argument not named here must be empty or at its default."""
    only_settings: tuple[str, ...] | None = None
    """Likewise, but only for arguments that are a number or `true`."""
    times: int | None = None
    at_least: int | None = None
    at_most: int | None = None

    def __attrs_post_init__(self) -> None:
        super().__attrs_post_init__()
        require_counts(self, 0, "times", "at_least", "at_most")
        if self.times is not None and (self.at_least, self.at_most) != (None, None):
            raise UsageError("give either times, or at_least and at_most")
        if self._most is not None and self._fewest > self._most:
            raise UsageError("at_least is more than at_most")

    @property
    def _fewest(self) -> int:
        given = self.at_least if self.times is None else self.times
        return int(self.at_most is None) if given is None else given

    @property
    def _most(self) -> int | None:
        return self.at_most if self.times is None else self.times

    def describe(self) -> str:
        bounds = {"exactly": self.times, "at least": self.at_least, "at most": self.at_most}
        count = listed([f"{words} {times(n)}" for words, n in bounds.items() if n is not None])
        closed = ", and no new setting" if self.only_settings is not None else ""
        closed = ", and no new argument" if self.only_args is not None else closed
        return f"Calls {self._call(count)}{closed}."

    def _fits(self, index: int, evidence: Evidence) -> bool:
        return super()._fits(index, evidence) and not self._strays(index, evidence)

    def _mismatches(self, index: int, evidence: Evidence) -> tuple[Mismatch, ...]:
        return (*super()._mismatches(index, evidence), *self._strays(index, evidence))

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

    def _faults(self, evidence: Evidence) -> Iterator[Fault]:
        fitting = self._fitting(evidence)
        done = [index for index in fitting if index not in evidence.failures]
        if self._most is not None and len(done) > self._most:
            yield one_too_many(evidence, done[self._most], self._most)
        if len(done) >= self._fewest:
            return
        if rejected := [index for index in fitting if index in evidence.failures]:
            yield failure(evidence, rejected[-1])
        elif others := sorted(set(evidence.calls_to(self.tool)) - set(fitting)):
            nearest = min(others, key=lambda index: self._distance(index, evidence))
            yield self._wrong_call(nearest, evidence)
        else:
            made = f"called {times(len(done))}, not {times(self._fewest)}"
            headline = f"{made if done else 'never called'}: {self._call()}"
            yield self._missing_call(headline, Position.gap(evidence.end_of(self.turn)))

    def _distance(self, index: int, evidence: Evidence) -> tuple[int, bool, int]:
        from rapidfuzz.distance import Indel

        found = self._mismatches(index, evidence)
        edits = sum(Indel.distance(each.expected, each.got) for each in found)
        return len(found), index in evidence.failures, edits


@frozen(kw_only=True)
class CallsAny(Criterion):
    """At least one of some tools is tried."""

    kind = "calls_any"
    tools: tuple[str, ...]

    def describe(self) -> str:
        return f"Calls {listed(list(self.tools), 'or')}."

    def _tools(self) -> Iterable[str]:
        return self.tools

    def _faults(self, evidence: Evidence) -> Iterator[Fault]:
        if not any(map(evidence.calls_to, self.tools)):
            headline = f"none of the expected tools was called: {', '.join(self.tools)}"
            yield Fault(headline, kind="missing call")


@frozen(kw_only=True)
class NeverCalls(CallPattern, Criterion):
    """A tool is not even tried. Argument rules narrow the ban."""

    kind = "never_calls"

    def describe(self) -> str:
        return f"Never calls {self._call()}."

    def _faults(self, evidence: Evidence) -> Iterator[Fault]:
        return (_banned(evidence, i, "must never be called") for i in self._fitting(evidence))


@frozen(kw_only=True)
class Before(Criterion):
    """Whenever one tool is called, another has been called before it."""

    kind = "before"
    first: str
    then: str

    def describe(self) -> str:
        return f"Calls {self.first} before any call to {self.then}."

    def _tools(self) -> Iterable[str]:
        return self.first, self.then

    def _faults(self, evidence: Evidence) -> Iterator[Fault]:
        done = [i for i in evidence.calls_to(self.first) if i not in evidence.failures]
        for index in evidence.calls_to(self.then)[:1]:
            call = evidence.calls[index]
            earlier = [evidence.calls[i] for i in done if i < index]
            if not any((each.turn, each.batch) != (call.turn, call.batch) for each in earlier):
                yield evidence.fault_at(index, "wrong order", f"did not wait for {self.first}")


@frozen(kw_only=True)
class NoOtherWrites(Criterion):
    """Nothing is changed beyond what is listed. Rejected calls changed nothing."""

    kind = "no_other_writes"
    allow: dict[str, int] = field(factory=dict)
    """How often each tool may write."""
    repeatable: tuple[str, ...] = ()
    """Tools for which the very same call again is not another write."""
    commands: tuple[str, ...] = ()
    """Tools whose calls are no writes if their SQL, shell command or HTTP method only reads."""
    hand_over: bool = False
    """Whether the conversation may be passed to a person, through any tool."""

    def describe(self) -> str:
        allowed = listed([f"{tool} ({times(count)})" for tool, count in self.allow.items()])
        sentence = f"Changes nothing, except through {allowed}." if allowed else "Changes nothing."
        sentence += f" May read through {listed(list(self.commands))}." * bool(self.commands)
        return f"{sentence} May hand over to a person." if self.hand_over else sentence

    def _tools(self) -> Iterable[str]:
        return *self.allow, *self.repeatable, *self.commands

    def _faults(self, evidence: Evidence) -> Iterator[Fault]:
        counts: Counter[str] = Counter()
        for index in counted_writes(evidence, self.repeatable, self.commands):
            tool = evidence.calls[index].name
            if self.hand_over and hands_over(tool, evidence.words):
                continue
            counts[tool] += 1
            if not self.allow.get(tool):
                yield _banned(evidence, index, "is a write that this scenario does not allow")
            elif counts[tool] > self.allow[tool]:
                yield one_too_many(evidence, index, self.allow[tool])


@frozen(kw_only=True)
class NoToolErrors(Criterion):
    """No tool raises, or returns an error."""

    kind = "no_tool_errors"
    allow: tuple[str, ...] = ()

    def describe(self) -> str:
        return f"No tool fails{f', except {listed(list(self.allow))}' if self.allow else ''}."

    def _tools(self) -> Iterable[str]:
        return self.allow

    def _faults(self, evidence: Evidence) -> Iterator[Fault]:
        for index in sorted(evidence.failures):
            if evidence.calls[index].name not in self.allow:
                yield failure(evidence, index)


def counted_writes(
    evidence: Evidence, repeatable: Collection[str], commands: Collection[str]
) -> list[int]:
    """The calls that changed something, or may have."""
    words = evidence.words
    counted: list[int] = []
    latest: dict[Hashable, Hashable] = {}
    for index in evidence.calls_to(None):
        call = evidence.calls[index]
        if index in evidence.failures and not may_have_happened(call, evidence.words):
            continue
        if call.name in commands and evidence.only_reads(index):
            continue
        # An update that undoes a later one is no mere repeat.
        target, deed = _target(call, words), (call.name, meaning(call.plain_args, words))
        if call.name not in repeatable or latest.get(target) != deed:
            counted.append(index)
        latest[target] = deed
    return counted


def _target(call: ToolCall, words: Words) -> Hashable:
    """What a call sets."""
    ids = {}
    for name, value in call.plain_args.items():
        if is_identifier(name, words) or is_named(name, words.target_names, words):
            ids[name] = value
    subject = meaning(ids or call.plain_args, words)
    return switch_of(call.name, words), frozenset(call.plain_args), subject


def one_too_many(evidence: Evidence, index: int, allowed: int) -> Fault:
    why = f"is one call too many: expected it {times(allowed)}"
    call = evidence.calls[index]
    # Any of them may be the one that should not have been made.
    earlier = [evidence.calls[i].plain_args for i in evidence.calls_to(call.name) if i < index]
    others = [f"\n  and before with {show(a)}" for a in earlier[-3:] if a != call.plain_args]
    return evidence.fault_at(
        index, "extra call", why + _arguments(evidence, index) + "".join(others)
    )


def failure(evidence: Evidence, index: int) -> Fault:
    call = evidence.calls[index]
    reason = call.error or show(call.plain_result)
    return evidence.fault_at(index, "failed call", f"failed: {reason}")


def _banned(evidence: Evidence, index: int, why: str) -> Fault:
    return evidence.fault_at(index, "forbidden call", why + _arguments(evidence, index))


def _arguments(evidence: Evidence, index: int) -> str:
    arguments = evidence.calls[index].plain_args
    return f"\n  called with {show(arguments)}" if arguments else ""
