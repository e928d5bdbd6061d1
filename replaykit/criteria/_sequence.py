"""Criteria about the path that the agent takes. They apply when tools are served, not live."""

import itertools
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Literal

from attrs import evolve, frozen

from replaykit._run.model import works_on_files
from replaykit._text.facts import listed
from replaykit.criteria._calls import CallPattern, one_too_many
from replaykit.criteria._criterion import Criterion, key
from replaykit.criteria._evidence import Evidence
from replaykit.criteria._rules import Pairing, Rule
from replaykit.criteria._verdict import Fault, Position

_TOOLS_DESCRIBED = 12


@frozen(kw_only=True)
class Step(CallPattern):
    """One call of a sequence. Neighbours with the same turn and batch may come in any order."""

    tool: str = key("The tool's name.")
    batch: int | None = key("A number that the calls which are made together share.", None)

    def _is_in_turn(self, index: int, evidence: Evidence) -> bool:
        """Check a call's turn. With the adaptive user, the agent may learn what it needs later."""
        if self.turn and evidence.run.is_adaptive:
            earliest = evidence.turn_for(self.turn)
            return earliest is not None and evidence.calls[index].turn >= earliest
        return super()._is_in_turn(index, evidence)


@frozen(kw_only=True)
class Sequence(Criterion):
    """These calls are made, in this order. It applies only in dry and offline mode.

    `NoOtherCalls` forbids others between them.
    """

    kind = "sequence"
    dry_only = True
    order: Literal["exact", "turn", "any"] = key(
        "`turn` frees the order within each turn; `any` frees the turn as well.", "exact"
    )
    steps: tuple[Step, ...] = key("The calls.")

    def describe(self) -> str:
        groups = [[self.steps[i].tool for i in group] for group in self._groups()]
        batches = [listed([_counted(*each) for each in Counter(g).items()]) for g in groups]
        shown = ", then ".join(batches[:_TOOLS_DESCRIBED])
        if len(batches) > _TOOLS_DESCRIBED:
            shown += f", and {len(batches) - _TOOLS_DESCRIBED} steps more"
        return f"In dry mode, calls {shown or 'nothing in particular'}."

    def _describe_steps(self, with_arguments: bool) -> str:
        """Describe it with each step's turn, to tell it from another of the same tools."""
        groups = []
        steps = self._effective_steps()
        for group in self._groups():
            shown = [steps[i] if with_arguments else evolve(steps[i], args={}) for i in group]
            groups.append(listed([step._call() for step in shown]))
        return f"In dry mode, calls {', then '.join(groups) or 'nothing in particular'}."

    def _rules(self) -> Iterable[Rule]:
        return [rule for step in self.steps for rule in step._rules()]

    def _tools(self) -> Iterable[str]:
        return [step.tool for step in self.steps]

    def _groups(self) -> list[list[int]]:
        """Group the numbers of the steps, with those together that may come in any order."""

        def group_of(number: int) -> object:
            step = self.steps[number]
            if self.order == "any":
                return None
            if self.order == "turn":
                return step.turn
            return (step.turn, step.batch) if step.batch else number

        return [list(group) for _, group in itertools.groupby(range(len(self.steps)), group_of)]

    def _faults(self, evidence: Evidence) -> Iterator[Fault]:
        steps = self._effective_steps()

        def fits(number: int, index: int) -> bool:
            step = steps[number]
            return step.tool == evidence.calls[index].name and step._fits(index, evidence)

        # Each group takes the earliest calls that satisfy it, which leaves the most for the next.
        claimed: set[int] = set()
        cursor = 0
        for group in self._groups():
            pairing, start = Pairing(group, fits), cursor
            while pairing.unpaired and cursor < len(evidence.calls):
                pairing.offer(cursor)
                cursor += 1
            claimed.update(pairing.pairs.values())
            if pairing.unpaired:
                number = next(iter(pairing.unpaired))
                yield _altered(steps, evidence) or _diagnose(
                    steps, number, start, claimed, evidence
                )
                return

    def _unchecked(self, evidence: Evidence) -> Iterator[str]:
        # Where the sequence holds, a tool's steps and its calls are in the same order.
        waiting = {step.tool: iter(evidence.calls_to(step.tool)) for step in self.steps}
        for step in self.steps:
            yield from step._uncompared(itertools.islice(waiting[step.tool], 1), evidence)

    def _effective_steps(self) -> tuple[Step, ...]:
        """Return the steps, without their turns if the order is `any`."""
        if self.order != "any":
            return self.steps
        return tuple(Step(tool=step.tool, args=step.args) for step in self.steps)


@frozen(kw_only=True)
class NoOtherCalls(Criterion):
    """No tool is called more often than is listed, not even a read. Only dry and offline."""

    kind = "no_other_calls"
    dry_only = True
    allow: dict[str, int] = key("How often each tool may be called.", factory=dict)

    def describe(self) -> str:
        return f"In dry mode, makes no {'other ' if self.allow else ''}call."

    def _tools(self) -> Iterable[str]:
        return self.allow

    def _faults(self, evidence: Evidence) -> Iterator[Fault]:
        for tool in dict.fromkeys(call.name for call in evidence.calls):
            if tool not in self.allow and works_on_files(evidence.run, tool):
                continue
            allowed = self.allow.get(tool, 0)
            for index in evidence.calls_to(tool)[allowed : allowed + 1]:
                if allowed:
                    yield one_too_many(evidence, index, allowed)
                else:
                    why = "is not a tool that the golden called"
                    yield evidence.fault_at(index, "extra call", why)


def _counted(tool: str, count: int) -> str:
    return tool if count == 1 else f"{tool} ×{count}"


def _altered(steps: tuple[Step, ...], evidence: Evidence) -> Fault | None:
    """Find a wrong call in the right place. Its step may have been met by a later call like it."""
    if [step.tool for step in steps] != [call.name for call in evidence.calls]:
        return None
    unmet = [index for index, step in enumerate(steps) if not step._fits(index, evidence)]
    first, step = unmet[0], steps[unmet[0]]
    is_swapped = any(steps[i].tool == step.tool and steps[i]._fits(first, evidence) for i in unmet)
    if step.batch or is_swapped:
        return None
    return step._wrong_call(first, evidence)


def _diagnose(
    steps: tuple[Step, ...], number: int, start: int, claimed: set[int], evidence: Evidence
) -> Fault:
    """Say why a step has no call, given that those before it ended at *start*."""
    step = steps[number]
    spare = [index for index in evidence.calls_to(step.tool) if index not in claimed]
    if early := [index for index in spare if step._fits(index, evidence)]:
        awaited = evidence.calls[start - 1].name
        why = f"is out of order: expected it after {awaited} ({evidence.run.place(start - 1)})"
        return evidence.fault_at(early[0], "wrong order", why)
    # A call that is right for a later step is not this step gone wrong, unless there are enough.
    later = [each for each in steps[number + 1 :] if each.tool == step.tool]
    wrong = [i for i in spare if not any(each._fits(i, evidence) for each in later)]
    if suspects := wrong or (spare if len(spare) > len(later) else []):
        nearest = min(suspects, key=lambda index: len(step._mismatches(index, evidence)))
        return step._wrong_call(nearest, evidence)
    turn = step.turn and evidence.turn_for(step.turn)
    due = max(start, evidence.end_of(turn - 1) if turn else 0)
    headline = f"a recorded call was never made: {step._call()}"
    # If another call stands in its place, that one is the earlier fault.
    return step._missing_call(headline, Position.gap(min(due + 1, len(evidence.calls))))
