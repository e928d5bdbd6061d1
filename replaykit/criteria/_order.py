"""Criteria about what has to come before a call: another call, or the user's consent."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any

from attrs import evolve, field, frozen

from replaykit.criteria._calls import CallPattern
from replaykit.criteria._criterion import Criterion, never_said, require_counts
from replaykit.criteria._evidence import Evidence
from replaykit.criteria._meaning.text import show
from replaykit.criteria._rules.syntax import parse_fields
from replaykit.criteria._rules.values import Rule
from replaykit.criteria._verdict import Check, Fault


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
