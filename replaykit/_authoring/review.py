"""The failures that still wait for a decision, and accepting many of them at once.

They come from each scenario's last replay. A failure is settled once its scenario has been removed,
has a new golden, or has criteria that pass it, so a review can be left and taken up again.
"""

import warnings
from collections.abc import Iterable, Sequence

from attrs import evolve, field, frozen

from replaykit._authoring.accept import Loosening, idle_cautions
from replaykit._errors import ReplaykitError, ReplaykitWarning, ScenarioError, UsageError
from replaykit._replay.selection import select
from replaykit._reports.groups import Group, asks_differently
from replaykit._reports.report import Report, Trial
from replaykit._reports.scenario import Scenario
from replaykit._store.history.reports import last_failures
from replaykit._store.project import Project, Root
from replaykit._store.recordings import is_same_run
from replaykit._store.scenarios import read_scenario, scenario_folders
from replaykit.criteria._evaluate import evaluate

_BEYOND_CRITERIA = ("other", "raised", "refused call")
"""The kinds of fault that no change to the generated criteria can settle."""


@frozen
class Acceptance:
    """What came of accepting several trials."""

    accepted: dict[str, Loosening] = field(factory=dict)
    """By scenario. Each has the criteria that were `removed` and `added`."""
    refused: dict[str, str] = field(factory=dict)
    """Why each of the others is unchanged."""


def accept_all(
    trials: Report | Group | Iterable[Trial], *, root: Root = None, force: bool = False
) -> Acceptance:
    """Accept the failed trials of a report, of one of its `groups`, or of a list.

    A scenario that cannot be changed does not hold up the others. The result has `accepted` and
    `refused`, both by scenario. It warns where an agent could then pass by doing nothing.

    Args:
        trials: The report, the group or the list. Trials that passed are left out.
        root: The folder of scenarios. By default, `recordings` in the project.
        force: Go ahead even where that loosens a write, or drops a reply's last fact.
    """
    given = trials.trials if isinstance(trials, Report | Group) else trials
    done = apply_acceptance(plan_acceptance(Project.find(root), given), force)
    for caution in idle_cautions(done.accepted.values()):
        warnings.warn(caution, ReplaykitWarning, stacklevel=2)
    return done


def plan_acceptance(project: Project, trials: Iterable[Trial]) -> Acceptance:
    """What accepting them would change. Nothing is written."""
    by_scenario: dict[str, list[Trial]] = {}
    for trial in trials:
        if not isinstance(trial, Trial):
            raise UsageError(f"accept_all takes trials, not a {type(trial).__name__}.")
        if not trial.verdict.passed:
            by_scenario.setdefault(trial.scenario, []).append(trial)
    plan = Acceptance()
    for name, own in by_scenario.items():
        # An error says nothing of the agent, so it does not hold up the scenario's failures.
        failed = [trial for trial in own if trial.verdict.status == "fail"] or own
        if asks_differently(failed[0]):
            plan.refused[name] = "the model never answered. Use `replaykit record --again`."
            continue
        try:
            plan.accepted[name] = Loosening.plan(project, name, *failed)
        except ReplaykitError as error:
            plan.refused[name] = str(error).removeprefix(f"{name} is unchanged: ")
    return plan


def apply_acceptance(plan: Acceptance, force: bool) -> Acceptance:
    done = Acceptance(refused=dict(plan.refused))
    for name, loosening in plan.accepted.items():
        if loosening.risk and not force:
            done.refused[name] = f"this {loosening.risk}. If that is intended, use --force."
            continue
        try:
            loosening.apply()
            done.accepted[name] = loosening
        except ReplaykitError as error:
            done.refused[name] = str(error)
    return done


def open_failures(project: Project, names: Sequence[str] = ()) -> Report:
    """The unsettled failures of the scenarios with these names or globs, or of all."""
    folders = select(project, names) if names else scenario_folders(project)
    failures = last_failures(project)
    waiting: list[Trial] = []
    for name, own in failures.by(lambda trial: trial.scenario).items():
        if name not in folders:
            continue
        try:
            scenario = read_scenario(folders[name])
        except ScenarioError:
            waiting += own.trials
            continue
        if scenario.enabled:
            waiting += [trial for trial in own.trials if not _is_settled(trial, scenario)]
    return evolve(failures, trials=tuple(waiting))


def find_group(project: Project, cause: str, names: Sequence[str] = ()) -> Group:
    groups = {group.id: group for group in open_failures(project, names).groups}
    if cause not in groups:
        raise UsageError(
            f"No open failure has the cause {cause!r}. `replaykit review` shows what is left."
        )
    return groups[cause]


def _is_settled(trial: Trial, scenario: Scenario) -> bool:
    if scenario.golden is None or not trial.golden.turns:
        return False
    if not is_same_run(trial.golden, scenario.golden):
        return True
    faults = [fault for check in trial.verdict.checks for fault in check.faults]
    if any(fault.kind in _BEYOND_CRITERIA for fault in faults):
        return False
    return evaluate(trial.run, scenario.pure_criteria, mode=trial.mode).passed
