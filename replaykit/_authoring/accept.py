"""`replaykit.accept` and `accept_all`: take more runs as correct.

An accepted run is kept beside the golden, and the generated criteria are loosened just enough to
pass it. The change to one scenario is planned first, as a `Loosening`, so that it can be shown and
refused. Accepting many trials is one loosening for each scenario. The user's own criteria are never
changed: a run that fails one is not accepted. A loosening has a *risk* if it could let a wrong
write or any answer pass, and every front end then asks before it applies it.

The failures to accept come from each scenario's last replay. A failure is *settled* once its
scenario has been removed, has a new golden, or has criteria that pass it, so a review can be left
and taken up again.
"""

import functools
import warnings
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property

from attrs import evolve, field, frozen

from replaykit._draft.arguments import PRESENT
from replaykit._draft.loosen import loosen
from replaykit._draft.rules import required_writes
from replaykit._errors import (
    CallRefused,
    ReplaykitError,
    ReplaykitWarning,
    ScenarioError,
    UsageError,
)
from replaykit._intercept.specs import Signature
from replaykit._remedies import Remedy
from replaykit._replay.options import select
from replaykit._replay.targets import import_function
from replaykit._run.model import Run, without_changes
from replaykit._run.redaction import Redactor
from replaykit._suite.causes import Group, has_unrecorded_request
from replaykit._suite.editor import edit_scenario
from replaykit._suite.history import last_failures
from replaykit._suite.project import Project, Root
from replaykit._suite.recordings import is_same_run
from replaykit._suite.report import Report
from replaykit._suite.scenario import Scenario
from replaykit._suite.scenario_file import find_folder, read_scenario, scenario_folders
from replaykit._suite.trial import Trial
from replaykit._text.facts import some_of
from replaykit.criteria import Criterion, Outcome, Output, Python
from replaykit.criteria._criterion import is_dry_only, is_pure
from replaykit.criteria._doubts import Comparison
from replaykit.criteria._evaluate import evaluate
from replaykit.criteria._evidence import Evidence
from replaykit.criteria._verdict import Check
from replaykit.criteria._whole_run import NOT_BLANK

_REFUSAL = "Sorry, I cannot help with that."
_BEYOND_CRITERIA = ("other", "raised", "refused call", "not judged", "failed verify")
"""The kinds of fault that no change to the generated criteria can settle."""


def accept(name: str, run: Run | Trial, *, root: Root = None, force: bool = False) -> Scenario:
    """Loosen a scenario's generated criteria just enough to pass a run, or a trial, too.

    It warns if an agent could then pass by doing nothing.

    Args:
        name: The scenario's name.
        run: The trial that was right after all, or its run.
        root: The folder of scenarios. By default, `recordings` in the project.
        force: Go ahead even if that loosens what the agent may write, or drops a reply's last fact.
    """
    loosening = Loosening.plan(Project.find(root), name, run)
    loosening.apply(force)
    _warn_of_loopholes([loosening])
    return read_scenario(loosening.scenario.path.parent, loosening.project)


def accept_all(
    trials: Report | Group | Iterable[Trial], *, root: Root = None, force: bool = False
) -> "Acceptance":
    """Accept the failed trials of a report, of one of its `groups`, or of a list.

    A scenario that cannot be changed does not hold up the others. The result has `accepted` and
    `refused`, both by scenario. It warns where an agent could then pass by doing nothing.

    Args:
        trials: The report, the group or the list. Trials that passed are left out.
        root: The folder of scenarios. By default, `recordings` in the project.
        force: Go ahead even where that loosens a write, or drops a reply's last fact.
    """
    given = trials.trials if isinstance(trials, Report | Group) else trials
    failed = [each for each in given if not (isinstance(each, Trial) and each.verdict.passed)]
    done = apply_acceptance(plan_acceptance(Project.find(root), failed), force)
    _warn_of_loopholes(done.accepted.values())
    return done


def _warn_of_loopholes(loosenings: "Iterable[Loosening]") -> None:
    for caution in idle_cautions(loosenings):
        warnings.warn(caution, ReplaykitWarning, stacklevel=3)


# One scenario


class _NotAccepted(UsageError):
    """A run cannot be accepted. A list of refusals shows only the `reason` beside each name."""

    def __init__(self, name: str, reason: UsageError, details: str = "") -> None:
        message = "\n".join(filter(None, [f"{name} is unchanged: {reason.message}", details]))
        super().__init__(message, reason.remedy)
        self.reason = reason


@frozen
class Loosening:
    """What accepting a run would change in its scenario. Nothing is written until `apply`."""

    project: Project
    scenario: Scenario
    run: Run
    removed: tuple[Criterion, ...]
    added: tuple[Criterion, ...]
    others: tuple[Run, ...] = ()
    """Further runs that are accepted with it."""
    overrules_judge: bool = False
    """Whether the judge failed one of the runs."""

    @classmethod
    def plan(cls, project: Project, name: str, *given: Run | Trial) -> "Loosening":
        """Work out the change for these runs, or raise if one of them cannot be accepted.

        A run that needs no more loosening than the earlier ones is not kept.
        """
        scenario = read_scenario(find_folder(project, name), project)
        old = new = generated_criteria(scenario)
        runs: list[Run] = []
        for each in given:
            run = _acceptable_run(project, scenario, each)
            looser = loosen(new, run)
            is_answer_key = _failed_by_judge(each) or _has_new_edits(run, runs)
            if not runs or is_answer_key or any(c not in looser for c in new):
                runs.append(run)
                new = looser
        removed = tuple(each for each in old if each not in new)
        added = tuple(each for each in new if each not in old)
        return cls(
            project,
            scenario,
            runs[0],
            removed,
            added,
            tuple(runs[1:]),
            any(map(_failed_by_judge, given)),
        )

    @property
    def risk(self) -> str | None:
        """Why a person must agree to it, if so. See `risk_of`."""
        return risk_of([self])

    @property
    def loosens_writes(self) -> bool:
        correct = [self.scenario.basis, *self.scenario.accepted]
        if any(_has_new_edits(run, correct) for run in (self.run, *self.others)):
            return True
        return any(not isinstance(each, Output) and not is_dry_only(each) for each in self.removed)

    @property
    def drops_last_fact(self) -> bool:
        """Whether a reply that has to state a fact, or only to avoid one, would be freed of it."""
        before, after = self.scenario.pure_criteria, self._criteria_after
        turns = {each.turn for each in self.removed if isinstance(each, Output)}
        return any(_strictness(after, turn) < _strictness(before, turn) for turn in turns)

    @property
    def _criteria_after(self) -> list[Criterion]:
        kept = [each for each in self.scenario.pure_criteria if each not in self.removed]
        return [*kept, *self.added]

    @cached_property
    def loophole(self) -> str | None:
        """How an agent that does nothing would pass afterwards, if it does not now."""
        before, after = self.scenario.pure_criteria, self._criteria_after
        for how, run in _idle_runs(self.scenario).items():
            if evaluate(run, after).passed and not evaluate(run, before).passed:
                return how
        return None

    @property
    def caution(self) -> str | None:
        return next(idle_cautions([self]), None)

    def apply(self, force: bool) -> None:
        """Save the runs and the looser criteria. A risk needs *force*."""
        if self.risk and not force:
            reason = UsageError(f"this {self.risk}.", Remedy("force"))
            raise _NotAccepted(self.scenario.name, reason, str(self))
        is_new = self.run not in (self.scenario.golden, *self.scenario.accepted)
        runs = [self.run, *self.others] if is_new or self.removed else self.others
        with edit_scenario(self.scenario.path.parent) as editor:
            for run in runs:
                editor.add_accepted(run)
            # Another run may have been accepted since this was planned, and both must pass.
            now = [entry.criterion for entry in editor.file.entries if entry.is_generated]
            now = Redactor(self.project.settings.redact, self.scenario.secrets).hide(now)
            editor.set_generated(functools.reduce(loosen, runs, now))

    def __str__(self) -> str:
        lines = [f"- {each}" for each in self.removed] + [f"+ {each}" for each in self.added]
        return "\n".join(lines) or "No criterion has to change."


def risk_of(loosenings: Collection[Loosening]) -> str | None:
    """Say why a person must agree to these loosenings, in words that follow "This"."""
    risks = {
        "overrules the judge": any(each.overrules_judge for each in loosenings),
        "loosens what the agent may write": any(each.loosens_writes for each in loosenings),
        "stops checking the facts of a reply": any(each.drops_last_fact for each in loosenings),
    }
    return " and ".join(risk for risk, applies in risks.items() if applies) or None


def _failed_by_judge(given: Run | Trial) -> bool:
    return isinstance(given, Trial) and any(f.kind == "judged" for f in given.verdict.faults)


def _has_new_edits(run: Run, known: Iterable[Run]) -> bool:
    """Check whether a run left its workspace as none of the *known* runs did."""
    own = run.workspace
    return bool(own and not any(r.workspace and own.has_same_edits(r.workspace) for r in known))


def _strictness(criteria: Iterable[Criterion], turn: int | None) -> tuple[bool, bool]:
    """Return whether a turn's reply must state a fact, and whether it is checked at all."""
    outputs = [each for each in criteria if isinstance(each, Output) and each.turn == turn]
    must_state = any(
        each.mentions
        or each.answer
        or each.matches not in (None, NOT_BLANK)
        or any(rule != PRESENT for rule in each.fields.values())
        for each in outputs
    )
    return must_state, must_state or any(each.avoids for each in outputs)


def idle_cautions(loosenings: Iterable[Loosening]) -> Iterator[str]:
    """Yield a warning for each way in which an agent could then pass by doing nothing."""
    names: dict[str, list[str]] = {}
    for each in loosenings:
        if each.loophole:
            names.setdefault(each.loophole, []).append(each.scenario.name)
    for how, scenarios in names.items():
        yield (
            f"With this accepted, an agent can pass {some_of(scenarios)} by {how}. "
            "Add a criterion of your own, or record a new golden."
        )


def generated_criteria(scenario: Scenario) -> list[Criterion]:
    return [each for each in scenario.criteria if each.generated]


def _idle_runs(scenario: Scenario) -> dict[str, Run]:
    """Return copies of the golden in which the agent makes no calls, by what it says."""
    golden = scenario.in_own_terms(scenario.basis)
    has_edits = golden.workspace and golden.workspace.changes
    golden = without_changes(golden)
    refusing = [evolve(turn, tool_calls=(), reply=_REFUSAL) for turn in golden.turns]
    runs = {"doing nothing": evolve(golden, turns=tuple(refusing))}
    if has_edits or required_writes(Evidence(golden)):
        boasting = [evolve(turn, tool_calls=()) for turn in golden.turns]
        runs["doing nothing, and claiming that it did"] = evolve(golden, turns=tuple(boasting))
    return runs


def _acceptable_run(project: Project, scenario: Scenario, given: Run | Trial) -> Run:
    """Return the run as it is to be stored, or raise if it cannot be accepted."""
    if not isinstance(given, Run | Trial):
        raise UsageError(f"accept takes a Run or a Trial, not a {type(given).__name__}.")
    if scenario.golden is None:
        raise UsageError(
            f"{scenario.name} has no golden, so replaykit does not change its criteria.",
            Remedy("edit check", (str(scenario.path),)),
        )
    run = given.run if isinstance(given, Trial) else given
    run = scenario.in_own_terms(project.redactor().redact(run))
    try:
        _require_acceptable(project, scenario, run, given)
    except UsageError as reason:
        raise _NotAccepted(scenario.name, reason) from None
    return run


def _require_acceptable(project: Project, scenario: Scenario, run: Run, given: Run | Trial) -> None:
    """Raise a UsageError that says why a run cannot be accepted, if so."""
    trial = given if isinstance(given, Trial) else None
    if trial and trial.scenario != scenario.name:
        raise UsageError(f"that is a trial of {trial.scenario}.")
    if trial and trial.verdict.status == "error":
        remedy = next(iter(trial.verdict.remedies), None)
        raise UsageError(f"the trial errored: {trial.verdict.cause}", remedy)
    if trial and trial.from_turn:
        raise UsageError(
            f"the turns before turn {trial.from_turn} were taken from the golden. Replay the "
            "whole scenario, and accept that trial."
        )
    again = Remedy("record again", (scenario.name,), project.unusual_root)
    if trial and has_unrecorded_request(trial):
        why = "that trial ran offline, and its request to the model has no recorded answer."
        raise UsageError(why, again)
    if any(c.raised and c.raised.class_name == CallRefused.__name__ for c in run.tool_calls):
        raise UsageError(
            "the run made a call that has no recorded answer. Replay it in safe or live mode and "
            "accept that trial, or record it again.",
            again,
        )
    if any(turn.error for turn in run.turns):
        raise UsageError("the agent raised in that run.")
    if run.workspace and (verified := run.workspace.verification) and not verified.passed:
        raise UsageError(
            f"{verified.summary}\nTo allow that, change the command in {scenario.path}"
        )
    turns = len(scenario.basis.turns)
    if run.partial or not (run.is_adaptive or len(run.turns) == turns):
        raise UsageError(f"the run does not answer the scenario's {turns} turns in full.")
    for check in _own_checks(project, scenario, run, trial):
        # Other content is a difference from the golden, and breaks no criterion.
        if any(fault.kind != "other content" for fault in check.faults):
            is_shared = check.description in map(str, scenario.project_criteria)
            file = project.folder / "pyproject.toml" if is_shared else scenario.path
            raise UsageError(
                f"the run fails a criterion of your own. {check.description}\n{check.explanation}",
                Remedy("edit check", (str(file),)),
            )


def _own_checks(project: Project, scenario: Scenario, run: Run, trial: Trial | None) -> list[Check]:
    """Check a run against the criteria that a person wrote or edited."""
    own = [each for each in scenario.criteria if not each.generated]
    criteria = [each for each in own if is_pure(each) and not isinstance(each, Outcome)]
    if trial:
        # The state that such a check looked at is gone, so the trial's word for it stands.
        impure = {each.describe() for each in own if not is_pure(each)}
        settled = [check for check in trial.verdict.checks if check.description in impure]
        return [
            *evaluate(run, criteria, mode=trial.mode, golden=scenario.answer_key).checks,
            *settled,
        ]
    functions = [import_function(c.function, project) for c in own if isinstance(c, Python)]
    criteria += [Python(function=fn) for fn in functions if len(Signature(fn).named) == 1]
    return list(evaluate(run, criteria, mode=scenario.mode, golden=scenario.answer_key).checks)


# Several scenarios


@frozen
class Acceptance:
    """What came of accepting several trials."""

    accepted: dict[str, Loosening] = field(factory=dict)
    """By scenario. Each has the criteria that were `removed` and `added`."""
    errors: dict[str, ReplaykitError] = field(factory=dict, repr=False)
    """What kept each of the others from being changed."""

    @property
    def refused(self) -> dict[str, str]:
        """Why each of the others is unchanged, in words."""
        return {name: str(error) for name, error in self.errors.items()}


def plan_acceptance(project: Project, trials: Iterable[Trial]) -> Acceptance:
    """Work out what accepting these trials would change. Nothing is written."""
    by_scenario: dict[str, list[Trial]] = {}
    for trial in trials:
        if not isinstance(trial, Trial):
            raise UsageError(f"accept_all takes trials, not a {type(trial).__name__}.")
        by_scenario.setdefault(trial.scenario, []).append(trial)
    plan = Acceptance()
    for name, own in by_scenario.items():
        # An error says nothing of the agent, so it does not hold up the scenario's failures.
        decided = [trial for trial in own if trial.verdict.status != "error"] or own
        with _noting_refusal(name, plan):
            plan.accepted[name] = Loosening.plan(project, name, *decided)
    return plan


def apply_acceptance(plan: Acceptance, force: bool) -> Acceptance:
    """Apply each loosening of a plan, and return which were accepted and which refused."""
    done = Acceptance(errors=dict(plan.errors))
    for name, loosening in plan.accepted.items():
        with _noting_refusal(name, done):
            loosening.apply(force)
            done.accepted[name] = loosening
    return done


@contextmanager
def _noting_refusal(name: str, acceptance: Acceptance) -> Iterator[None]:
    """List an error in the block as that scenario's refusal, so that the others go on."""
    try:
        yield
    except ReplaykitError as error:
        acceptance.errors[name] = error.reason if isinstance(error, _NotAccepted) else error


# The failures that wait for a decision


def open_failures(project: Project, names: Sequence[str] = ()) -> Report:
    """Return the unsettled failures of the scenarios with these names or globs, or of all."""
    folders = select(project, names) if names else scenario_folders(project)
    failures = last_failures(project)
    waiting: list[Trial] = []
    for name, own in failures.by(lambda trial: trial.scenario).items():
        if name not in folders:
            continue
        try:
            scenario = read_scenario(folders[name], project)
        except ScenarioError:
            waiting += own.trials
            continue
        if scenario.enabled:
            waiting += [trial for trial in own.trials if not _is_settled(trial, scenario)]
    return evolve(failures, trials=tuple(waiting))


def find_group(project: Project, cause: str, names: Sequence[str] = ()) -> Group:
    """Return the open failures that have the cause with this id."""
    groups = {group.id: group for group in open_failures(project, names).groups}
    if cause not in groups:
        raise UsageError(
            f"No failure of the last replays has the cause {cause!r}. `replaykit review` shows "
            "what is left."
        )
    return groups[cause]


def _is_settled(trial: Trial, scenario: Scenario) -> bool:
    """Check whether a failed trial has since been overtaken by a new golden or looser criteria."""
    if scenario.golden is None or not trial.golden.turns:
        return False
    if not is_same_run(trial.golden, scenario.golden):
        return True
    faults = [fault for check in trial.verdict.checks for fault in check.faults]
    if any(fault.kind in _BEYOND_CRITERIA for fault in faults):
        return False
    if _failed_by_judge(trial):
        key = Comparison.with_nearest(Evidence(trial.run), [scenario.golden, *scenario.accepted])
        return key.is_same
    exact = [each for each in scenario.pure_criteria if not isinstance(each, Outcome)]
    golden, accepted = scenario.answer_key, scenario.accepted
    return evaluate(trial.run, exact, mode=trial.mode, golden=golden, accepted=accepted).passed
