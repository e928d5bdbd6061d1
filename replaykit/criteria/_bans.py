"""Criteria that hold for all calls at once: nothing else is changed, and nothing fails.

The faults that several kinds share, such as one call too many, are made here too.
"""

import bisect
from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Iterator

from attrs import evolve, field, frozen

from replaykit._runs.model import Effect, ToolCall
from replaykit.criteria._criterion import Criterion
from replaykit.criteria._evidence import Evidence
from replaykit.criteria._meaning.commands import program_operations, runs_commands
from replaykit.criteria._meaning.effects import hands_over, is_identifier, is_named, switch_of
from replaykit.criteria._meaning.rejections import may_have_happened
from replaykit.criteria._meaning.text import listed, meaning, show, times
from replaykit.criteria._meaning.versions import Words
from replaykit.criteria._verdict import Fault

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
    """Tools whose calls are no writes if their command only reads. From meaning 2 on, all are."""
    hand_over: bool = False
    """Whether the conversation may be passed to a person, through any tool."""
    reads: tuple[str, ...] = ()
    """Tools that only read, whatever their names suggest. A declared effect wins."""
    writes: tuple[str, ...] = ()
    """Tools that write, whatever their names suggest. A declared effect wins."""
    operations: tuple[str, ...] | None = None
    """The only functions, mutations and statements through which a program may write."""
    nested: bool = True
    """Whether the writes that tools make count too. In meaning 1, they never do."""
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
        if has_any and self.nested and self.meaning > 1:
            nested = evidence.nested
            delegated = filter(nested.is_delegated, self._counted(nested))
            yield from self._excess(nested, delegated, self.allow_nested)

    def _with_effects(self, evidence: Evidence) -> Evidence:
        effects: dict[str, Effect] = dict.fromkeys(self.reads, "read")
        return evidence.assuming(effects | dict.fromkeys(self.writes, "write"))

    def _counted(self, evidence: Evidence) -> list[int]:
        commands = evidence.command_tools if self.meaning > 1 else self.commands
        return counted_writes(evidence, self.repeatable, commands)

    def _excess(
        self, evidence: Evidence, writes: Iterable[int], allow: dict[str, int]
    ) -> Iterator[Fault]:
        counts: Counter[str] = Counter()
        for index in writes:
            call = evidence.calls[index]
            if self.hand_over and hands_over(call.name, evidence.words):
                continue
            counts[call.name] += 1
            if not allow.get(call.name):
                why = "is a write that this scenario does not allow"
                yield _with_grounds(banned(evidence, index, why), call, evidence)
            elif others := self._other_operations(call, evidence.words):
                yield banned(evidence, index, f"writes through {listed(others)}, which it may not")
            elif counts[call.name] > allow[call.name]:
                yield _with_grounds(one_too_many(evidence, index, allow[call.name]), call, evidence)

    def _other_operations(self, call: ToolCall, words: Words) -> list[str]:
        if self.operations is None:
            return []
        return sorted(program_operations(call, words).difference(self.operations))


@frozen(kw_only=True)
class NoToolErrors(Criterion):
    """No tool raises, or returns an error. To wait for a person's approval is no error."""

    kind = "no_tool_errors"
    allow: tuple[str, ...] = ()
    """The tools that may fail."""

    def describe(self) -> str:
        if self.allow:
            return f"No tool fails, except {listed(list(self.allow))}."
        return "No tool fails."

    def _tools(self) -> Iterable[str]:
        return self.allow

    def _faults(self, evidence: Evidence) -> Iterator[Fault]:
        for index in sorted(evidence.failures):
            if evidence.calls[index].name not in self.allow and not evidence.is_pause(index):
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
        if index in evidence.failures and not may_have_happened(call, words):
            continue
        if call.name in commands and evidence.only_reads(index):
            continue
        # An update that undoes a later one is no mere repeat.
        target, deed = _target(call, words), (call.name, meaning(call.plain_args, words))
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
    if call.name not in evidence.command_tools or not runs_commands(call.name, evidence.words):
        return fault
    grounds = "A command that is not known to only read is taken for a write."
    return evolve(fault, headline=f"{fault.headline}\n  {grounds}")


def _arguments(call: ToolCall) -> str:
    return f"\n  called with {show(call.plain_args)}" if call.plain_args else ""


def _target(call: ToolCall, words: Words) -> Hashable:
    """What a call sets."""
    ids = {}
    for name, value in call.plain_args.items():
        if is_identifier(name, words) or is_named(name, words.target_names, words):
            ids[name] = value
    subject = meaning(ids or call.plain_args, words)
    return switch_of(call.name, words), frozenset(call.plain_args), subject
