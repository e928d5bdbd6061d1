"""A trial that tests the agent only from some turn on: which scenarios allow it, and its checks.

The turns before are served, model and all (see `serving/earlier_turns`). What they get right is
the golden's doing, so a check that they settle is listed as skipped and not as passed.
"""

from collections.abc import Sequence

from attrs import evolve

from replaykit._errors import ScenarioError, UsageError
from replaykit._reports.scenario import Scenario
from replaykit._runs.model import Run, Turn
from replaykit._store.project import Project
from replaykit.criteria import Consent, Criterion
from replaykit.criteria._criterion import check
from replaykit.criteria._evidence import Evidence
from replaykit.criteria._verdict import Check


def require_earlier_turns(scenario: Scenario, from_turn: int, project: Project) -> None:
    """Raises unless the turns before *from_turn* can be served."""
    if from_turn == 1:
        return
    cannot = f"so it cannot start from turn {from_turn}"
    if scenario.golden is None:
        raise ScenarioError(f"{scenario.name} has no golden, {cannot}. Record one.")
    if (count := len(scenario.golden.turns)) < from_turn:
        turns = "1 turn" if count == 1 else f"{count} turns"
        raise ScenarioError(f"{scenario.name} has only {turns}, {cannot}.")
    if not project.settings.model_traffic:
        raise UsageError("--from-turn needs model_traffic, which [tool.replaykit] switches off.")
    if not scenario.golden.exchanges:
        raise ScenarioError(
            f"{scenario.name} has no recorded model calls, {cannot}. Record it again with a "
            "model client that replaykit can see, or replay it whole."
        )


def skip_earlier(
    checks: Sequence[Check], scenario: Scenario, run: Run, from_turn: int
) -> tuple[Check, ...]:
    """The checks, with those of the served turns marked as skipped."""
    if from_turn == 1:
        return tuple(checks)
    served = evolve(run, turns=run.turns[: from_turn - 1])
    idle = evolve(run, turns=tuple(Turn(turn.message, turn.arguments) for turn in served.turns))
    about_them, met_by_them = set(), set()
    for criterion in scenario.pure_criteria:
        if _is_about_turns_before(criterion, from_turn):
            about_them.add(criterion.describe())
        elif _passes(criterion, served) and not _passes(criterion, idle):
            met_by_them.add(criterion.describe())
    why = f"the turns before turn {from_turn}, which were served from the golden."
    marked = []
    for each in checks:
        # A later turn can still break what the served ones met, by a second refund say.
        if each.description in about_them or (each.passed and each.description in met_by_them):
            each = Check(each.description, skipped=True, unchecked=(why,))
        marked.append(each)
    return tuple(marked)


def _is_about_turns_before(criterion: Criterion, from_turn: int) -> bool:
    turn = getattr(criterion, "turn", None)
    if isinstance(criterion, Consent):  # It is about what comes before its turn.
        return criterion.turn <= from_turn
    return turn is not None and turn < from_turn


def _passes(criterion: Criterion, run: Run) -> bool:
    outcome = check(criterion, Evidence(run))
    return outcome.passed and not outcome.skipped
