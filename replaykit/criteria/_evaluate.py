"""Check a run against criteria.

This is a pure function of the run, the criteria and the mode. Each criterion is checked by itself,
and an agent that raised fails whatever the criteria say.
"""

from collections.abc import Iterable, Iterator, Sequence

from attrs import evolve

from replaykit._options import MODES as MODES
from replaykit._options import Mode as Mode
from replaykit._options import checked_choice
from replaykit._run.model import Run, ToolCall
from replaykit.criteria._calls import CallPattern, Calls, Consent, NoOtherWrites
from replaykit.criteria._criterion import Criterion, applies, check, innermost
from replaykit.criteria._evidence import Evidence, Moment
from replaykit.criteria._outcome import AnyOf
from replaykit.criteria._sequence import Sequence as SequenceCriterion
from replaykit.criteria._verdict import Check, Fault, Position, Verdict


def evaluate(run: Run, criteria: Iterable[Criterion], *, mode: Mode = "live") -> Verdict:
    """Decide whether a run is right. No agent runs and no model is asked, so a rubric is an error.

    Args:
        run: What the agent did, from a trial, a scenario or `Run.from_messages`.
        criteria: From `generate_criteria`, a scenario, or the classes in `replaykit.criteria`.
        mode: With `dry` or `offline`, the criteria about the path that it took count as well.
    """
    checked_choice("mode", mode, MODES)
    evidence = Evidence(run, mode)
    crashes = tuple(_crashes(evidence))
    checks = [check(criterion, evidence) for criterion in criteria if applies(criterion, mode)]
    return Verdict((Check("Does not raise.", crashes), *checks) if crashes else tuple(checks))


def _crashes(evidence: Evidence) -> Iterator[Fault]:
    for number, turn in enumerate(evidence.run.turns, 1):
        if turn.error:
            exception = _exception(turn.error).removeprefix("replaykit._errors.")
            headline = f"turn {number}: the agent raised {exception}"
            yield Fault(headline, position=Position.gap(evidence.end_of(number)), kind="raised")


def _exception(traceback: str) -> str:
    """The exception's own lines, which follow the last frame."""
    lines = traceback.rstrip().splitlines()
    starts = [number for number, line in enumerate(lines) if line.startswith("Traceback (most")]
    rest = lines[starts[-1] + 1 :] if starts else lines
    return next((line for line in rest if not line.startswith(" ")), lines[0].strip())


# What criteria can already say of one call, while its run is still going on.
#
# A replay asks this to decide how to answer the call. Verdicts never depend on it.

_BEYOND_REPAIR = ("forbidden call", "extra call", "wrong order")


def rules_out(criteria: Iterable[Criterion], run: Run, index: int) -> bool:
    """Whether the run must fail if that write succeeds, whatever the agent does next."""
    return _rules_out([each for each in criteria if applies(each, "live")], Evidence(run), index)


def is_asked_for(criteria: Iterable[Criterion], run: Run, index: int) -> bool:
    """Whether some criterion requires a call like that one."""
    evidence = Evidence(run)
    flat = [inner for each in criteria for inner in innermost(each)]
    return any(each._fits(index, evidence) for each in _required(flat, evidence, index))


def meet_the_same_rules(
    criteria: Iterable[Criterion], recorded: ToolCall, call: ToolCall, run: Run
) -> bool:
    """Whether a call's arguments meet the rules that were written for a recorded call."""
    evidence = Evidence(run)
    for criterion in (inner for each in criteria for inner in innermost(each)):
        moment = Moment(evidence)
        for pattern in _patterns(criterion):
            rules = pattern._arguments
            is_its_own = pattern.tool == recorded.name and rules.holds(recorded.plain_args, moment)
            if is_its_own and rules.holds(call.plain_args, moment):
                return True
    return False


def _patterns(criterion: Criterion) -> Sequence[CallPattern]:
    if isinstance(criterion, SequenceCriterion):
        return criterion.steps
    return [criterion] if isinstance(criterion, Calls) else []


def _rules_out(criteria: list[Criterion], evidence: Evidence, index: int) -> bool:
    plain = [each for each in criteria if not isinstance(each, AnyOf)]
    if _breaks_one(plain, evidence, index) or _takes_anothers_place(plain, evidence, index):
        return True
    for choice in criteria:
        if isinstance(choice, AnyOf):
            routes = [[c for c in route if applies(c, "live")] for route in choice.routes]
            if all(_rules_out([*plain, *route], evidence, index) for route in routes):
                return True
    return False


def _breaks_one(criteria: list[Criterion], evidence: Evidence, index: int) -> bool:
    for criterion in criteria:
        if isinstance(criterion, Consent):  # A replay will come to its message.
            criterion = evolve(criterion, message=None)
        for fault in check(criterion, evidence).faults:
            if fault.position <= Position.call(index) and fault.kind in _BEYOND_REPAIR:
                return True
    return False


def _takes_anothers_place(criteria: list[Criterion], evidence: Evidence, index: int) -> bool:
    """Whether too few writes would be left for those that are still required, as of one refund."""
    tool = evidence.calls[index].name
    required = _required(criteria, evidence, index)
    unmet = [each for each in required if not _is_met(each, evidence)]
    # A call that one criterion asks for may be meant to meet others too, such as a user's limit.
    is_wanted = any(each._fits(index, evidence) for each in required)
    needed = min(len(unmet), 1) if is_wanted else len(unmet)
    for limit in criteria:
        if isinstance(limit, NoOtherWrites):
            writes = limit._counted(limit._with_effects(evidence))
            made = [each for each in writes if evidence.calls[each].name == tool]
            if index in made and len(made) + needed > limit.allow.get(tool, 0) > 0:
                return True
    return False


def _required(criteria: list[Criterion], evidence: Evidence, index: int) -> list[Calls]:
    tool = evidence.calls[index].name
    own = [each for each in criteria if isinstance(each, Calls) and not each.within]
    return [each for each in own if each.tool == tool and each._fewest]


def _is_met(criterion: Calls, evidence: Evidence) -> bool:
    return len(set(criterion._fitting(evidence)) - evidence.failures) >= criterion._fewest
