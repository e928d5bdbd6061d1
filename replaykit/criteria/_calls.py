"""Criteria about which tools were called.

Most of them pick some calls with a `CallPattern`: a tool, rules for its arguments, and perhaps a
turn. They then require such a call, forbid it, or say what must come before it. `NoOtherWrites` and
`NoToolErrors` hold for all calls at once.
"""

import bisect
import itertools
import re
from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Iterator
from functools import cached_property
from typing import Any

from attrs import evolve, frozen

from replaykit._errors import UsageError
from replaykit._run.model import Effect, ToolCall, given_arguments, works_on_files
from replaykit._run.tree import Plain, Tree, Typed, lookup
from replaykit._text.commands import program_operations, runs_commands
from replaykit._text.cues import is_consent, reply_of, says_no
from replaykit._text.facts import Text, data_in, is_empty, listed, meaning, show, times
from replaykit._text.names import hands_over, is_identifier, is_named, name_words, switch_of
from replaykit._text.rejections import (
    found_nothing,
    may_have_happened,
    returned_false,
    was_cancelled,
)
from replaykit._text.vocabulary import word_set
from replaykit.criteria._criterion import Criterion, key, require_counts
from replaykit.criteria._evidence import Evidence, NestedEvidence
from replaykit.criteria._rules import Anything, Fields, Mentions, Rule, named_values, uncompared
from replaykit.criteria._syntax import as_facts, parse_facts, parse_fields, parse_rule
from replaykit.criteria._verdict import END, Check, Fault, FaultKind, Mismatch, Position

_EARLIER_CALLS_SHOWN = 3
# An argument with one of these words in its name or its class gives the tool access to something.
# It does not say what the tool is to do, so a trial can pass without its being compared.
_ACCESS_WORDS = word_set(
    """auth authorization bearer callback callbacks client config conn connection context cookie
    credential credentials ctx cursor db deps driver engine handler headers key lock logger passwd
    password pool runtime secret session signature socket store token"""
)
_MOST_SUSPECTS = 12


@frozen(kw_only=True)
class CallPattern:
    """Some calls, picked by their tool, arguments and turn."""

    tool: str | None = key("The tool's name. With none, any tool that writes.", None)
    turn: int | None = key("The turn of the call, counted from 1. With none, any.", None)
    args: dict[str, Any] = key(
        "A rule for each argument that matters, by dotted path. A plain value must be equal.",
        factory=dict,
    )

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
        """Check whether a call to the tool is one of those that are picked."""
        if not self._is_in_turn(index, evidence):
            return False
        return self._arguments.holds(evidence.calls[index].plain_args, evidence.at_call(index))

    def _is_in_turn(self, index: int, evidence: Evidence) -> bool:
        return self.turn is None or evidence.calls[index].turn in evidence.turns_for(self.turn)

    def _fitting(self, evidence: Evidence) -> list[int]:
        return list(self._each_fitting(evidence))

    def _each_fitting(self, evidence: Evidence) -> Iterator[int]:
        """Yield the picked calls one at a time, since the first settles a question of order."""
        for index in self._arguments.shortlist(self.tool, evidence):
            if self._fits(index, evidence):
                yield index

    def _mismatches(self, index: int, evidence: Evidence) -> tuple[Mismatch, ...]:
        """Return what keeps a call from being picked."""
        call = evidence.calls[index]
        found = tuple(self._arguments.mismatches(call.plain_args, evidence.at_call(index)))
        if self._is_in_turn(index, evidence):
            return found
        return (Mismatch("(when)", f"turn {self.turn}", f"turn {call.turn}"), *found)

    def _uncompared(self, indexes: Iterable[int], evidence: Evidence) -> Iterator[str]:
        """Yield a sentence for each argument of those calls that could not be compared."""
        for call in (evidence.calls[index] for index in indexes):
            for path, _, why in uncompared(self._arguments, call.arguments):
                yield f"{call.name}'s argument {path} {why}, so it was not compared."

    def _blind_spots(self, indexes: Iterable[int], evidence: Evidence) -> Iterator[Fault]:
        """Yield an error for each of those arguments on which a trial's outcome may depend."""
        for index in indexes if evidence.is_trial else ():
            call = evidence.calls[index]
            for path, node, why in uncompared(self._arguments, call.arguments):
                if not _decides_nothing(call, path, node, evidence):
                    reason = (
                        f"cannot be checked: its {path} {why}. If any value will do, "
                        "make its rule { anything = true }."
                    )
                    yield evolve(evidence.fault_at(index, "other", reason), status="error")

    def _wrong_call(self, index: int, evidence: Evidence) -> Fault:
        """Make the fault of a call that was meant to fit, and does not."""
        mismatches = self._mismatches(index, evidence)
        for each in mismatches:
            value = lookup(evidence.calls[index].arguments, each.path)
            if isinstance(value, Typed) and each.expected == show(f"<{value.class_name}>"):
                why = (
                    f"cannot be compared, because its {each.path} could not be stored in the "
                    "golden. Record the scenario again."
                )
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

    def _call(self, count: str = "", arguments: Fields | None = None) -> str:
        """Put the pattern into words, as in `refund twice with amount = 5`."""
        parts = [self.tool or "a writing tool"]
        if count:
            parts.append(count)
        if self.turn:
            parts.append(f"in turn {self.turn}")
        if clauses := (arguments or self._arguments).clauses():
            parts.append(f"with {clauses}")
        return " ".join(parts)


@frozen(kw_only=True)
class Calls(CallPattern, Criterion):
    """A tool is called, and does not reject the call. With no count: at least once.

    For example, `Calls(tool="refund", args={"amount": {"near": 50, "tolerance": 1}}, times=1)`.
    """

    kind = "calls"
    only_args: tuple[str, ...] | None = key(
        "Any argument or nested key that is not named here must be empty or at its default.", None
    )
    only_settings: tuple[str, ...] | None = key(
        "Like only_args, but only for arguments that are a number or `true`.", None
    )
    times: int | None = key("Exactly how many such calls there are.", None)
    at_least: int | None = key("The fewest such calls.", None)
    at_most: int | None = key("The most such calls.", None)
    result: Any = key("A rule for what the call returns.", None)
    within: str | None = key(
        "The tool that makes the call, such as one that runs a sub-agent. With none, the agent.",
        None,
    )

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
        arguments, avoidances = self._arguments.split_avoided()
        sentence += f" {self._call(count, arguments)}"
        joint = ", and no other" if arguments.by_path else " with no"
        if self.only_args is not None:
            sentence += f"{joint} argument{_except_for(self.only_args, arguments)}"
        elif self.only_settings is not None:
            sentence += f"{joint} number or flag{_except_for(self.only_settings, arguments)}"
        if self.result is not None:
            sentence += f", and gets {self._result.describe()}"
        return " ".join([f"{sentence}.", *avoidances])

    def _fits(self, index: int, evidence: Evidence) -> bool:
        if not self._has_caller(index, evidence) or not super()._fits(index, evidence):
            return False
        return not self._strays(index, evidence) and not self._wrong_result(index, evidence)

    def _has_caller(self, index: int, evidence: Evidence) -> bool:
        """Check whether a call was made by the `within` tool or, with none, by the agent."""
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
        """Return a mismatch for each argument that `only_args` or `only_settings` forbids."""
        call = evidence.calls[index]
        given = given_arguments(call)
        found = {} if self.only_args is None else dict(_new_keys(given, self.only_args))
        for name, value in given.items() if self.only_settings is not None else ():
            is_setting = isinstance(value, int | float) and value is not False
            if is_setting and name not in (self.only_settings or ()):
                found[name] = value
        return [Mismatch(path, "nothing", show(value)) for path, value in found.items()]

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
            why = (
                f"{self.within} was answered from the recording, so its own calls to "
                f"{self.tool or 'tools'} were not made."
            )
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
        rejected = [index for index in fitting if self._is_rejected(index, evidence)]
        done = sorted(set(fitting).difference(rejected))
        if self._most is not None and len(done) > self._most:
            yield one_too_many(evidence, done[self._most], self._most)
        if len(done) >= self._fewest:
            yield from self._blind_spots(done[: self._fewest], evidence)
            return
        if rejected:
            yield failure(evidence, rejected[-1])
        elif suspects := self._suspects(fitting, evidence):
            nearest = min(suspects, key=lambda index: self._distance(index, evidence))
            yield self._wrong_call(nearest, evidence)
        else:
            made = f"called {times(len(done))}, not {times(self._fewest)}"
            headline = f"{made if done else 'never called'}: {self._call()}"
            turn = self.turn and evidence.turn_for(self.turn)
            yield self._missing_call(headline, Position.gap(evidence.end_of(turn)))

    def _is_rejected(self, index: int, evidence: Evidence) -> bool:
        """Check whether a call failed. A write that returns False has, unless `result` is given."""
        is_refused = returned_false(evidence.calls[index]) and not evidence.only_reads(index)
        return index in evidence.failures or (is_refused and self.result is None)

    def _suspects(self, fitting: list[int], evidence: Evidence) -> list[int]:
        """Return the calls that may be this one gone wrong: of many, those that share the most."""
        others = sorted(set(evidence.calls_to(self.tool)).difference(fitting))
        shared = Counter(itertools.chain(*self._arguments.calls_by_value(self.tool, evidence)))
        others.sort(key=shared.__getitem__, reverse=True)
        likeliest = (index for index in others if self._may_be_meant(index, evidence))
        return sorted(itertools.islice(likeliest, _MOST_SUSPECTS))

    def _may_be_meant(self, index: int, evidence: Evidence) -> bool:
        """Check whether a call may be this one gone wrong. Another command that reads is not."""
        call = evidence.calls[index]
        is_a_look = call.name in evidence.command_tools and evidence.only_reads(index)
        is_unlike = is_a_look and not self._arguments.holds(
            call.plain_args, evidence.at_call(index)
        )
        return self._has_caller(index, evidence) and not is_unlike

    def _distance(self, index: int, evidence: Evidence) -> tuple[int, bool, int]:
        """Rank a call by how far it is from fitting, so that the nearest can be blamed."""
        from rapidfuzz.distance import Indel

        found = self._mismatches(index, evidence)
        edits = sum(Indel.distance(each.expected, each.got) for each in found)
        return len(found), index in evidence.failures, edits


@frozen(kw_only=True)
class CallsAny(Criterion):
    """At least one of some tools is tried. With more keys, one call to them meets all of those."""

    kind = "calls_any"
    tools: tuple[str, ...] = key("With none, any tool.", ())
    mentions: Any = key(
        "Facts that the call's arguments or its result state. A rejected call does not count.",
        (),
        converter=as_facts,
    )
    result: Any = key("A rule for what the call returns.", None)
    writes: bool = key("Whether the call must be one that changes something.", False)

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
        tools = listed(list(self.tools), "or") or "any tool"
        sentence = f"Makes a write with {tools}" if self.writes else f"Calls {tools}"
        if self.mentions:
            facts = listed([fact.describe() for fact in self._facts.rules])
            sentence += f", with {facts} in the call's arguments or its result"
        if self.result is not None:
            sentence += f", and gets {self._result.describe()}"
        return f"{sentence}."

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
        for index in self._fitting(evidence):
            yield banned(evidence, index, "must never be called")
        yield from self._blind_spots(evidence.calls_to(self.tool), evidence)


# What has to come before a call


@frozen(kw_only=True)
class Before(Criterion):
    """Whenever one tool is called, another has been called before it."""

    kind = "before"
    first: str = key("The tool that must have been called.")
    then: str = key("The tool that has to wait for it.")
    first_args: dict[str, Any] = key(
        "Rules by dotted path that the call to `first` must meet.", factory=dict
    )
    then_args: dict[str, Any] = key(
        "Rules by dotted path that say which calls to `then` have to wait. With none, all do.",
        factory=dict,
    )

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
    tool: str | None = key("With none, any tool that writes.", None)
    turn: int = key("The turn in which the user agrees.")
    message: str | None = key(
        "What the user says there, with `…` for any text. If they never do, any yes counts.", None
    )
    args: dict[str, Any] = key(
        "Rules by dotted path that say which calls are meant. With none, all are.", factory=dict
    )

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
        return super()._check(evidence.nested if self.tool else evidence)

    def _turn_of_consent(self, evidence: Evidence) -> int | None:
        """Return the turn in which the user agreed, or None if they never did."""
        recorded, turns = evidence.turn_for(self.turn, self.message), evidence.run.turns
        if recorded is not None or evidence.run.is_adaptive:
            return recorded
        # The user of a log has words of their own.
        for number, (asking, answering) in enumerate(itertools.pairwise(turns), 2):
            answer = answering.message or ""
            if is_consent(reply_of(asking), answer) and not says_no(answer):
                return number
        return None

    def _faults(self, evidence: Evidence) -> Iterator[Fault]:
        agreed = self._turn_of_consent(evidence)
        for index in self._pattern._fitting(evidence):
            is_done = index not in evidence.failures and not evidence.only_reads(index)
            if is_done and (agreed is None or evidence.calls[index].turn < agreed):
                when = f"in turn {agreed}" if agreed else f"of recorded message {self.turn}"
                why = f"did not wait for the user's answer {when}"
                yield evolve(evidence.fault_at(index, "wrong order", why), turn=self.turn)
                return


# What holds for all calls at once


@frozen(kw_only=True)
class NoOtherWrites(Criterion):
    """Nothing is changed beyond what is listed. Rejected calls changed nothing."""

    kind = "no_other_writes"
    allow: dict[str, int] = key("How often each tool may write.", factory=dict)
    repeatable: tuple[str, ...] = key(
        "Tools for which repeating an identical call does not count as another write.", ()
    )
    commands: tuple[str, ...] = key(
        "Tools that run commands. This key has no effect: a command that only reads is always "
        "allowed.",
        (),
    )
    hand_over: bool = key(
        "Whether the conversation may be passed to a person, through any tool.", False
    )
    reads: tuple[str, ...] = key(
        "Tools that only read, whatever their names suggest. A declared effect wins.", ()
    )
    writes: tuple[str, ...] = key(
        "Tools that write, whatever their names suggest. A declared effect wins.", ()
    )
    operations: tuple[str, ...] | None = key(
        "The only functions, mutations and statements through which a program may write.", None
    )
    nested: bool = key("Whether the writes that tools make count too.", True)
    clients: bool = key("Whether a writing tool's own calls to a wrapped client count too.", True)
    allow_nested: dict[str, int] = key(
        "How often each tool may write from inside another.", factory=dict
    )

    def describe(self) -> str:
        allowed = [f"{tool} ({times(count)})" for tool, count in self.allow.items()]
        allowed += [f"{t} ({times(n)}, inside a tool)" for t, n in self.allow_nested.items()]
        sentences = [
            f"Makes no writes except {listed(allowed)}." if allowed else "Makes no writes."
        ]
        if self.repeatable:
            tools = listed(list(self.repeatable), "or")
            sentences.append(f"It may repeat an identical call to {tools}.")
        if self.operations:
            sentences.append(
                f"A program that it runs may write with {listed(list(self.operations))}."
            )
        if self.commands or self.reads:
            sentences.append(f"It may use {listed([*self.commands, *self.reads])} to read.")
        return " ".join(sentences)

    def _tools(self) -> Iterable[str]:
        return *self.allow, *self.repeatable, *self.commands, *self.allow_nested

    def _faults(self, evidence: Evidence) -> Iterator[Fault]:
        evidence = self._with_effects(evidence)
        yield from self._excess(evidence, self._counted(evidence), self.allow)
        has_any = any(turn.inner_calls for turn in evidence.run.turns)
        if has_any and self.nested:
            nested = evidence.nested
            inner = (i for i in self._counted(nested) if nested.is_counted(i, self.clients))
            yield from self._excess(nested, inner, self.allow_nested)

    def _with_effects(self, evidence: Evidence) -> Evidence:
        """Return the run with the effects that `reads` and `writes` give."""
        effects: dict[str, Effect] = dict.fromkeys(self.reads, "read")
        return evidence.assuming(effects | dict.fromkeys(self.writes, "write"))

    def _counted(self, evidence: Evidence) -> list[int]:
        return counted_writes(evidence, self.repeatable)

    def _excess(
        self, evidence: Evidence, writes: Iterable[int], allow: dict[str, int]
    ) -> Iterator[Fault]:
        """Yield a fault for each of the *writes* that *allow* has no room for."""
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
    allow: tuple[str, ...] = key("The tools that may fail.", ())
    allow_not_found: bool = key("Whether a read may say that it found nothing.", False)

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
            if works_on_files(evidence.run, call.name):  # Tests fail on the way to a fix.
                continue
            if not (self.allow_not_found and evidence.only_reads(index) and found_nothing(call)):
                yield failure(evidence, index)


def counted_writes(evidence: Evidence, repeatable: Collection[str]) -> list[int]:
    """Return the calls that changed something, or may have. A *repeatable* one counts once."""
    counted: list[int] = []
    latest: dict[Hashable, Hashable] = {}
    for index in evidence.calls_to(None):
        call = evidence.calls[index]
        if index in evidence.failures and not may_have_happened(call):
            continue
        if call.name in evidence.command_tools and evidence.only_reads(index):
            continue
        if repeatable:  # An update that undoes a later one is no mere repeat.
            target, change = _target(call), (call.name, meaning(call.plain_args))
            if call.name in repeatable and latest.get(target) == change:
                continue
            latest[target] = change
        counted.append(index)
    return counted


def _target(call: ToolCall) -> Hashable:
    """Return a key for the thing that a call sets."""
    ids = {}
    for name, value in call.plain_args.items():
        if is_identifier(name) or is_named(name, "field|name|path"):
            ids[name] = value
    subject = meaning(ids or call.plain_args)
    return switch_of(call.name), frozenset(call.plain_args), subject


def _except_for(allowed: Iterable[str], ruled: Fields) -> str:
    """Return the words that name the *allowed* arguments for which there is no rule, if any."""
    named = {path.partition(".")[0] for path in ruled.by_path}
    names = dict.fromkeys(path.partition(".")[0] for path in allowed)
    free = [name for name in names if name not in named]
    return f" except {listed(free)}" if free else ""


def _new_keys(value: Plain, known: Collection[str], path: str = "") -> Iterator[tuple[str, Plain]]:
    """Yield the path and value of each key that is not *known*, unless its value is empty.

    A known key covers all that is under it. `user.name` covers only that key of `user`, or of each
    item if `user` is a list.
    """
    data = data_in(value)
    for number, item in enumerate(data) if isinstance(data, list) else ():
        yield from _new_keys(item, known, f"{path}{number}.")
    for name, item in data.items() if isinstance(data, dict) else ():
        if name in known or is_empty(item):
            continue
        if inner := [each[len(name) + 1 :] for each in known if each.startswith(f"{name}.")]:
            yield from _new_keys(item, inner, f"{path}{name}.")
        else:
            yield path + name, item


def _decides_nothing(call: ToolCall, path: str, node: Tree, evidence: Evidence) -> bool:
    """Check whether a trial can pass although this argument could not be compared."""
    words = set(name_words(path))
    if isinstance(node, Typed):
        return not _ACCESS_WORDS.isdisjoint([*words, *name_words(node.class_name)])
    is_in_longer_text = not re.fullmatch("<[^<>]*>", node)
    is_passed_on = node in evidence.given.raw
    # A browser's tool is told by another argument that it types a password.
    is_credential = bool(words & _ACCESS_WORDS) or "password" in str(call.plain_args).lower()
    return is_in_longer_text or is_passed_on or is_credential


# The faults that several kinds share


def one_too_many(evidence: Evidence, index: int, allowed: int) -> Fault:
    """Make the fault of a call beyond the allowed number, showing those before it that differ."""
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
    """Make the fault of a call that did not succeed."""
    call = evidence.calls[index]
    if evidence.is_pause(index):
        return evidence.fault_at(index, "failed call", "still waits for a person's answer")
    if was_cancelled(call):
        return evidence.fault_at(index, "failed call", "was cancelled before it had finished")
    reason = call.error or show(call.plain_result)
    return evidence.fault_at(index, "failed call", f"failed: {reason}")


def banned(evidence: Evidence, index: int, why: str) -> Fault:
    """Make the fault of a call that should not have been made."""
    return evidence.fault_at(index, "forbidden call", why + _arguments(evidence.calls[index]))


def _with_grounds(fault: Fault, call: ToolCall, evidence: Evidence) -> Fault:
    """Add to a command's fault why it was counted, since the command may well be harmless."""
    if call.name not in evidence.command_tools or not runs_commands(call.name):
        return fault
    grounds = "A command that is not known to only read is taken for a write."
    return evolve(fault, headline=f"{fault.headline}\n  {grounds}")


def _arguments(call: ToolCall) -> str:
    return f"\n  called with {show(call.plain_args)}" if call.plain_args else ""
