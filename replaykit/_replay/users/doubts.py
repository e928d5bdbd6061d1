"""What the user's side of a conversation means for its verdict.

With the script, an agent that ends on a question has failed, but for a plain reason that is worth
saying. With the adaptive user, some failures may be the model's doing in ways that no rule could
see beforehand. If that goes for every fault of a trial, we cannot tell, and it is an error.
"""

import re
from collections.abc import Callable, Iterator, Sequence

from attrs import evolve

from replaykit._replay.users.omissions import is_omission
from replaykit._replay.users.recorded import is_word_for_word
from replaykit._replay.users.wording import has_a_yes, says_no, says_yes, waits_for_answer
from replaykit._reports.scenario import Scenario
from replaykit._reports.trial import Trial
from replaykit._runs.model import Run, Turn
from replaykit._runs.values.paths import leaves
from replaykit._runs.values.tree import plain
from replaykit.criteria._evidence import Evidence
from replaykit.criteria._meaning.text import Text, show
from replaykit.criteria._position import Position
from replaykit.criteria._verdict import Check, Fault, Verdict

_OFF_SCRIPT = (
    "The agent ended on a question, and the script has no more messages, so the script no longer "
    "fits. To have a model answer as the recorded user would, replay with --user adaptive."
)


def with_users_part(
    trial: Trial, scenario: Scenario, redact: Callable[[Verdict], Verdict]
) -> Trial:
    """A trial whose conversation came to its end, with what its user's side adds to the verdict."""
    verdict = trial.verdict
    if trial.run.is_adaptive:
        doubts = _Doubts(scenario, trial.run)
        verdict = Verdict(doubts.excuse(verdict.checks), (*verdict.notes, *doubts.notes()))
        return evolve(trial, verdict=redact(verdict))
    if trial.mode != "offline" and _is_off_script(scenario, trial.run, verdict):
        verdict = evolve(verdict, notes=(_OFF_SCRIPT, *verdict.notes))
        return evolve(trial, verdict=verdict, is_off_script=True)
    return trial


def _is_off_script(scenario: Scenario, run: Run, verdict: Verdict) -> bool:
    """Whether the script ran out while the agent was still asking, with a write yet to come."""
    if verdict.status != "fail" or len(run.turns) != len(scenario.basis.turns):
        return False
    if run.partial or not waits_for_answer(run.turns[-1]):
        return False
    golden = scenario.in_own_terms(scenario.basis)
    both = Evidence(evolve(run, turns=golden.turns + run.turns, tools=golden.tools | run.tools))
    is_write_missing = False
    for fault in _faults(verdict.checks):
        is_write = fault.tool is None or both.effect(fault.tool) == "write"
        if not is_omission(fault, scenario, run):
            if is_write:
                return False
        elif is_write and fault.kind in ("missing call", "wrong argument"):
            is_write_missing = True
    return is_write_missing


class _Doubts:
    """*run* is that of a trial with the adaptive user."""

    def __init__(self, scenario: Scenario, run: Run) -> None:
        self._scenario = scenario
        self._run = run
        self._recorded = scenario.basis.turns
        covered = {number for turn in run.turns for number in turn.covers or ()}
        self._dropped = [n for n in range(1, len(self._recorded) + 1) if n not in covered]

    def excuse(self, checks: Sequence[Check]) -> tuple[Check, ...]:
        """Put an error first, if the user may be to blame for every fault.

        Otherwise the agent has failed, also if it thereby made a message pointless that another
        check needs, as when it does not wait for consent.
        """
        failures = [fault for fault in _faults(checks) if fault.status == "fail"]
        reasons = [self._doubt_about(fault) for fault in failures]
        if not all(reasons):
            return tuple(map(_skipped_if_uncovered, checks))
        if Verdict(tuple(checks)).status != "fail":
            return tuple(checks)
        fault = Fault(f"the adaptive user {reasons[0]}", status="error")
        return Check("Has a user who keeps to the recording.", (fault,)), *checks

    def notes(self) -> Iterator[str]:
        for number in self._dropped:
            message = show(self._recorded[number - 1].message)
            yield f"The adaptive user left out message {number} as no longer needed: {message}"

    def _doubt_about(self, fault: Fault) -> str | None:
        if fault.kind == "wrong order":
            return self._unclaimed_yes(fault)
        if self._is_omission(fault):
            contrary = self._contrary_answer(says_no, instead_of=says_yes)
        else:
            contrary = self._contrary_answer(says_yes, instead_of=says_no)
        if contrary:
            number, turn = contrary
            if fault.position >= Position.gap(Evidence(self._run).end_of(number - 1)):
                return f"said {show(turn.message)}, where the recorded user may have said otherwise"
        for index, value in self._own_values():
            is_about_it = any(Text(each.got).mentions(value) for each in fault.mismatches)
            may_follow = fault.kind == "failed call" or self._is_omission(fault)
            if is_about_it or (may_follow and fault.position >= Position.call(index)):
                return f"gave {show(value)}, which the recorded user never did"
        if self._is_omission(fault) and self._dropped:
            return f"left out message {self._dropped[0]}, which the agent may have needed"
        # The criteria that the run alone decides have kept the user from leaving too soon.
        is_unforeseen = self._is_omission(fault) and fault.kind == "other"
        if is_unforeseen and waits_for_answer(self._run.turns[-1]):
            return "left while the agent waited for an answer"
        return None

    def _is_omission(self, fault: Fault) -> bool:
        return is_omission(fault, self._scenario, self._run)

    def _unclaimed_yes(self, fault: Fault) -> str | None:
        """A write that did not wait for a recorded consent may have had one in other words."""
        if fault.turn is None or not fault.position.is_call:
            return None
        turn = self._run.turns[self._run.tool_calls[fault.position.calls].turn - 1]
        if not turn.covers and self._is_in_own_words(turn) and has_a_yes(turn.message or ""):
            return f"said {show(turn.message)}, and not whether that is the recorded consent"
        return None

    def _contrary_answer(
        self, says: Callable[[str], bool], instead_of: Callable[[str], bool]
    ) -> tuple[int, Turn] | None:
        """The model's own no while a recorded yes was still to come, or the other way round."""
        awaited = {n for n, turn in enumerate(self._recorded, 1) if instead_of(turn.message or "")}
        for number, turn in enumerate(self._run.turns, 1):
            awaited -= set(turn.covers or ())
            is_own = not turn.covers and self._is_in_own_words(turn)
            if awaited and is_own and says(turn.message or ""):
                return number, turn
        return None

    def _own_values(self) -> Iterator[tuple[int, str]]:
        """The arguments, by their call, that can only have come from the model's own words."""
        golden, turns = self._scenario.basis, self._run.turns
        given = Text(
            [
                [self._scenario.goal, self._scenario.payload],
                [turn.plain_input for turn in golden.turns],
                [call.plain_args for call in golden.tool_calls],
            ]
        )
        for index, call in enumerate(self._run.tool_calls):
            for _, value in leaves(call.plain_args):
                if not isinstance(value, str) or not re.search(r"\w\w", value):
                    continue
                for turn in turns[: call.turn]:
                    if Text(turn.message).mentions(value) and not given.mentions(value):
                        yield index, value
                    # What the agent said first is the agent's own.
                    if Text([turn.message, plain(turn.reply)]).mentions(value):
                        break

    def _is_in_own_words(self, turn: Turn) -> bool:
        text = turn.message or ""
        return not any(is_word_for_word(each.message or "", text) for each in self._recorded)


def _skipped_if_uncovered(check: Check) -> Check:
    if check.faults and all(fault.kind == "uncovered turn" for fault in check.faults):
        return Check(check.description, skipped=True, unchecked=("a message was never sent.",))
    return check


def _faults(checks: Sequence[Check]) -> list[Fault]:
    return [fault for check in checks for fault in check.faults]
