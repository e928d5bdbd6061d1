"""Check a run against criteria.

Each criterion is checked by itself, and an agent that raised fails whatever the criteria say. If
nothing is certainly wrong, the `outcome` criterion then has a judge settle the doubts: `_doubts.py`
says which those are, and `_judged.py` asks the question. With no judge, code decides them too.
"""

from collections.abc import Iterable, Iterator, Sequence

from attrs import evolve

from replaykit._options import MODES, Mode, checked_choice
from replaykit._run.model import Run, ToolCall
from replaykit.criteria._calls import CallPattern, Calls, Consent, NoOtherWrites
from replaykit.criteria._criterion import Criterion, applies, check, innermost
from replaykit.criteria._doubts import Comparison
from replaykit.criteria._evidence import Evidence, Moment
from replaykit.criteria._files import Files, content_check, verify_check
from replaykit.criteria._judged import SCHEMA, Ask, NoJudge, Outcome, Ruling, question
from replaykit.criteria._sequence import Sequence as SequenceCriterion
from replaykit.criteria._verdict import Check, Fault, Grade, Position, Verdict
from replaykit.criteria._whole_run import NOT_BLANK, AnyOf, Output


def evaluate(
    run: Run,
    criteria: Iterable[Criterion],
    *,
    mode: Mode = "live",
    golden: Run | None = None,
    accepted: Sequence[Run] = (),
    ask: Ask | None = None,
) -> Verdict:
    """Decide whether a run is right. No agent runs, and a rubric is an error.

    Code decides whatever is exact. Given the golden and *ask*, a judge decides the rest, in one
    question: whether another wording, or another way to make a change, comes to the same.

    Args:
        run: What the agent did, from a trial, a scenario or `Run.from_messages`.
        criteria: From `generate_criteria`, a scenario, or the classes in `replaykit.criteria`.
        mode: With `dry` or `offline`, the criteria about the path that it took count as well.
        golden: The run that the criteria were generated from. It is the judge's answer key.
        accepted: Further runs that are right. The nearest one takes the golden's place.
        ask: Given a prompt and a JSON schema, it returns a model's answer as JSON data.
    """
    checked_choice("mode", mode, MODES)
    criteria = [each for each in criteria if applies(each, mode)]
    outcomes = [each for each in criteria if isinstance(each, Outcome)]
    exact = [each for each in criteria if not isinstance(each, Outcome)]
    evidence = Evidence(run, mode, golden)
    checks = [check(criterion, evidence) for criterion in exact]
    comparison = None
    if outcomes and golden is not None:
        comparison = Comparison.with_nearest(evidence, [golden, *accepted])
        checks = [_with_doubts(*pair, comparison) for pair in zip(checks, exact, strict=True)]
    checks += _workspace_checks(evidence, exact, checks, [golden, *accepted] if golden else [])
    if crashes := tuple(_crashes(evidence)):
        checks.insert(0, Check("Does not raise.", crashes))
    if comparison or any(each.points for each in outcomes):
        checks = _settled(checks, outcomes, exact, evidence, comparison, ask)
    return Verdict(tuple(checks))


def _workspace_checks(
    evidence: Evidence, criteria: Sequence[Criterion], others: list[Check], correct: list[Run]
) -> list[Check]:
    """Check the content of a run's files against the nearest *correct* run, and its `verify`."""
    if (workspace := evidence.run.workspace) is None:
        return []
    checks = []
    files = [part for each in criteria for part in innermost(each) if isinstance(part, Files)]
    if files and correct and (key := Comparison.with_nearest(evidence, correct).key.run.workspace):
        checks.append(content_check(workspace, key, files))
    if workspace.verification:
        checks.append(verify_check(workspace.verification, others))
    return checks


def _with_doubts(found: Check, criterion: Criterion, comparison: Comparison) -> Check:
    """Mark those of a check's faults that a judge may excuse."""
    faults = [evolve(f, is_doubt=comparison.is_doubt(f, criterion)) for f in found.faults]
    return evolve(found, faults=tuple(faults)) if faults else found


def _settled(
    checks: list[Check],
    outcomes: Sequence[Outcome],
    exact: Sequence[Criterion],
    evidence: Evidence,
    comparison: Comparison | None,
    ask: Ask | None,
) -> list[Check]:
    """Add the check of the outcome. If the judge rules on it, that replaces the doubts."""
    points = tuple(dict.fromkeys(point for each in outcomes for point in each.points))
    description = Outcome(points=points).describe()
    faults = [fault for each in checks for fault in each.faults]
    if not all(fault.is_doubt for fault in faults):
        return [*checks, Check(description, skipped=True)]
    # A model wrote the generated points from the golden, so the same run meets them.
    has_own_points = any(each.points and not each.generated for each in outcomes)
    if comparison and comparison.is_same and not faults and not has_own_points:
        return [*checks, Check(description)]
    try:
        if ask is None:
            raise NoJudge("there is no judge")
        ruling = Ruling.read(ask(question(evidence.run, comparison, faults, points), SCHEMA))
    except NoJudge as why:
        return [*checks, _facts_only(description, str(why), faults, exact, comparison)]
    except Exception as error:
        fault = Fault(f"the judge gave no verdict: {error}", status="error", kind="not judged")
        return [*checks, Check(description, (fault,), Grade(getattr(error, "raw", "")))]
    excused = [evolve(each, faults=(), doubts=each.faults) for each in checks]
    found = () if ruling.passed else (ruling.fault(evidence),)
    return [*excused, Check(description, found, Grade(ruling.explanation))]


def _facts_only(
    description: str,
    why: str,
    faults: Sequence[Fault],
    criteria: Sequence[Criterion],
    comparison: Comparison | None,
) -> Check:
    """Return the check of an outcome that no judge looked at. The doubts then count as faults."""
    changed = comparison.changed_turns if comparison and not faults else []
    for turn in changed:
        if comparison and _is_unchecked(turn, criteria, comparison):
            headline = (
                f"the reply in turn {turn} differs from the golden's, and could not be checked: "
                f"no criterion looks at it, and {why}. Name a model under [tool.replaykit.judge] "
                "in pyproject.toml, or add a criterion for that reply"
            )
            return Check(description, (Fault(headline, status="error", kind="not judged"),))
    return Check(
        description,
        skipped=True,
        unchecked=(
            f"whether the meaning is the same, because {why}. The verdict rests on facts only.",
        ),
    )


def _is_unchecked(turn: int, criteria: Sequence[Criterion], comparison: Comparison) -> bool:
    """Check whether no criterion looks at anything in a turn that the golden had too."""
    run, key = comparison.run, comparison.key
    if (
        turn > len(key.run.turns)
        or key.run.turns[turn - 1].message != run.run.turns[turn - 1].message
    ):
        return False
    if any(key.calls[index].turn == turn for index in key.done_writes):
        return False
    if key.run.workspace and key.run.workspace.changes:  # The replies only report on those.
        return False
    for criterion in (inner for each in criteria for inner in innermost(each)):
        if isinstance(criterion, Output) and criterion.turn in (None, turn):
            has_pattern = criterion.matches not in (None, NOT_BLANK)
            if criterion.mentions or criterion.answer or criterion.fields or has_pattern:
                return False
            if criterion.avoids and (criterion.turn or len(key.run.turns) == 1):
                return False
        elif (isinstance(criterion, Consent) and criterion.turn == turn + 1) or not criterion.pure:
            return False
    return True


def _crashes(evidence: Evidence) -> Iterator[Fault]:
    for number, turn in enumerate(evidence.run.turns, 1):
        if turn.error:
            exception = _exception(turn.error).removeprefix("replaykit._errors.")
            headline = f"turn {number}: the agent raised {exception}"
            class_name = exception.partition(":")[0].rpartition(".")[2]
            position = Position.gap(evidence.end_of(number))
            yield Fault(headline, position=position, kind="raised", values=(class_name,))


def _exception(traceback: str) -> str:
    """Return the exception's own line, which follows the last frame."""
    lines = traceback.rstrip().splitlines()
    starts = [number for number, line in enumerate(lines) if line.startswith("Traceback (most")]
    rest = lines[starts[-1] + 1 :] if starts else lines
    return next((line for line in rest if not line.startswith(" ")), lines[0].strip())


# What criteria can already say of one call, while its run is still going on.
#
# A replay asks this to decide how to answer the call. Verdicts never depend on it.

_BEYOND_REPAIR = ("forbidden call", "extra call", "wrong order")


def rules_out(criteria: Sequence[Criterion], run: Run, index: int, golden: Run | None) -> bool:
    """Check whether a run must fail if that write succeeds, whatever the agent or a judge does."""
    if not _rules_out([each for each in criteria if applies(each, "live")], Evidence(run), index):
        return False
    faults = evaluate(run, criteria, golden=golden).faults
    own = [fault for fault in faults if fault.position == Position.call(index)]
    return not own or not all(fault.is_doubt for fault in own)


def is_asked_for(criteria: Iterable[Criterion], run: Run, index: int) -> bool:
    """Check whether some criterion requires a call like the one at *index*."""
    evidence = Evidence(run)
    flat = [inner for each in criteria for inner in innermost(each)]
    return any(each._fits(index, evidence) for each in _required(flat, evidence, index))


def meet_the_same_rules(
    criteria: Iterable[Criterion], recorded: ToolCall, call: ToolCall, run: Run
) -> bool:
    """Check whether a call's arguments meet the rules that were written for a recorded call."""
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
    if _breaks_one(plain, evidence, index) or _uses_up_allowance(plain, evidence, index):
        return True
    for choice in criteria:
        if isinstance(choice, AnyOf):
            routes = [[c for c in route if applies(c, "live")] for route in choice.routes]
            if all(_rules_out([*plain, *route], evidence, index) for route in routes):
                return True
    return False


def _breaks_one(criteria: list[Criterion], evidence: Evidence, index: int) -> bool:
    """Check whether the run so far has broken a criterion in a way that no later call can mend."""
    for criterion in criteria:
        if isinstance(criterion, Calls) and criterion._most is None:
            continue  # It can only miss a call, and to explain that would be slow.
        if isinstance(criterion, Consent):  # A replay will come to its message.
            criterion = evolve(criterion, message=None)
        for fault in check(criterion, evidence).faults:
            if fault.position <= Position.call(index) and fault.kind in _BEYOND_REPAIR:
                return True
    return False


def _uses_up_allowance(criteria: list[Criterion], evidence: Evidence, index: int) -> bool:
    """Check whether this write would use up the allowance that a required one still needs."""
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
