"""`replaykit.record_again`: renew goldens from their stored inputs.

It is a replay of one trial for each scenario, whose run then takes the golden's place. So it has
all of a replay's guards, and a run becomes a golden only if the scenario's criteria pass it. Those
criteria stay, and so do the accepted runs. The one exception is the path that dry mode checks: if
the new golden took another, that one is allowed too, since a golden must pass its own criteria.
"""

from collections.abc import Callable, Sequence
from typing import Any

from attrs import evolve, frozen

from replaykit._authoring.accept import generated_criteria
from replaykit._draft.loosen import generate_criteria, loosen
from replaykit._errors import RecordingError, ReplaykitError, ScenarioError
from replaykit._options import Reads
from replaykit._remedies import Remedy
from replaykit._replay.blame import was_out_of_reach
from replaykit._replay.options import select
from replaykit._replay.recorded import was_unanswered
from replaykit._replay.runner import Replay
from replaykit._replay.targets import Agent
from replaykit._run.model import Run, ToolInfo
from replaykit._suite.changes import Change, result_changes, setup_changes
from replaykit._suite.editor import edit_scenario, require_savable
from replaykit._suite.project import Project, Root
from replaykit._suite.scenario import Scenario
from replaykit._suite.scenario_file import GOLDEN_FILE, find_folder, read_scenario
from replaykit._suite.trial import Trial
from replaykit.criteria import Calls, Criterion
from replaykit.criteria._evidence import Evidence


@frozen
class Renewal:
    """What came of recording one scenario again."""

    trial: Trial
    """The new run and its verdict. Its `diff` sets it beside the old golden."""
    refusal: str | None = None
    """Why the old golden stays, if it does."""
    removed: tuple[Criterion, ...] = ()
    added: tuple[Criterion, ...] = ()
    remedy: Remedy | None = None
    """What would overcome the refusal."""

    @property
    def name(self) -> str:
        return self.trial.scenario

    @property
    def is_renewed(self) -> bool:
        return self.refusal is None

    @property
    def changes(self) -> list[Change]:
        """What changed in the instructions, the model, the tools on offer and their results."""
        old, new = self.trial.golden, self.trial.run
        return [*setup_changes(old, new), *result_changes(old, new)]


def record_again(
    *names: str,
    root: Root = None,
    agent: Agent | None = None,
    live: bool = False,
    reads: Reads | None = None,
    force: bool = False,
) -> list[Renewal]:
    """Record scenarios again from their stored inputs, by name or glob. With no names, all.

    A golden is replaced only if the new run passes the scenario's criteria. Each result has the
    `trial`, `is_renewed`, and otherwise the `refusal`.

    Args:
        names: The scenarios.
        root: The folder of scenarios. By default, `recordings` in the project.
        agent: The function, or its import path. By default, the one that each scenario names.
        live: Execute every tool, writes included. By default it runs in safe mode.
        reads: As for `replay`. With `fresh`, declared reads execute even if they are recorded.
        force: Replace a golden even if the new run fails, and then generate its criteria anew.
    """
    planned = plan_again(Project.find(root), names, live, reads, force, agent=agent)
    return renew(planned, force)


def plan_again(
    project: Project,
    names: Sequence[str],
    live: bool,
    reads: Reads | None,
    force: bool,
    **options: Any,
) -> Replay:
    """Plan the replay that gives the new runs. Scenarios with no golden are left out."""
    folders = select(project, names)
    recorded = [name for name, folder in folders.items() if (folder / GOLDEN_FILE).exists()]
    if not recorded:
        raise ScenarioError(f"There is no golden to record again in {', '.join(folders)}.")
    if live:
        for name in recorded:
            require_savable(project, folders[name])
    return Replay(
        recorded,
        root=project.root,
        mode="live" if live else "safe",
        reads=reads,
        # Whoever forces a live recording wants the writes that the old criteria rule out.
        guard_writes=False if force else None,
        user="scripted",  # A golden has the words of a person.
        trials=1,
        **options,
    )


def renew(
    planned: Replay, force: bool, on_trial: Callable[[Trial], None] = lambda trial: None
) -> list[Renewal]:
    """Run the replay, and make each run that may be one its scenario's golden.

    Each is saved as it ends, so an interruption loses none that were paid for.
    """
    renewals = []

    def take(trial: Trial) -> None:
        try:
            renewals.append(_renew_one(planned.options.project, trial, force))
        except ReplaykitError as error:
            renewals.append(Renewal(trial, error.message.removesuffix("."), remedy=error.remedy))
        on_trial(trial)

    planned.run(take, keep=False)
    return sorted(renewals, key=lambda each: each.name)


def _renew_one(project: Project, trial: Trial, force: bool) -> Renewal:
    """Replace one scenario's golden with a trial's run, or raise why not."""
    if trial.verdict.status == "error":
        raise RecordingError("the new run ended in an error")
    scenario = read_scenario(find_folder(project, trial.scenario), project)
    _require_sound(scenario, trial, force)
    _require_true_answers(scenario, trial)
    basis = scenario.basis
    golden = evolve(trial.run, agent=basis.agent or trial.run.agent, contacts=basis.contacts)
    old = generated_criteria(scenario)
    new = loosen(old, golden) if trial.verdict.passed else _regenerated(scenario, golden)
    removed = tuple(each for each in old if each not in new)
    added = tuple(each for each in new if each not in old)
    with edit_scenario(scenario.path.parent) as editor:
        editor.back_up(project)
        editor.put_run(GOLDEN_FILE, _with_declared_effects(golden, scenario))
        editor.set_generated(new)
    return Renewal(trial, None, removed, added)


def _with_declared_effects(run: Run, scenario: Scenario) -> Run:
    """Take the scenario's effects out of a run. In a golden they would pass for declarations."""
    tools = dict(run.tools)
    for name, setting in scenario.tools.items():
        if setting.effect and name in tools:
            declared = scenario.basis.tools.get(name, ToolInfo()).effect
            tools[name] = evolve(tools[name], effect=declared)
    return evolve(run, tools=tools)


def _require_sound(scenario: Scenario, trial: Trial, force: bool) -> None:
    """Raise unless a trial's run is whole and right, as a golden must be."""
    run = trial.run
    if trial.mode == "offline":
        why = "its file sets offline mode, so it never runs live"
        raise RecordingError(why, Remedy("record safe"))
    is_whole = len(run.turns) == len(trial.golden.turns) and not run.partial
    if not is_whole or any(turn.error for turn in run.turns):
        raise RecordingError("the new run did not finish")
    if run.workspace and (verified := run.workspace.verification) and not verified.passed:
        raise RecordingError("the new run fails verify")
    if not trial.verdict.passed and not force:
        raise RecordingError("the new run fails the criteria", Remedy("record failing"))


def _require_true_answers(scenario: Scenario, trial: Trial) -> None:
    """Raise if the answer to one of a trial's calls was made up by the replay.

    Safe mode makes do where it has no answer, and a golden would pass that off as the tool's.
    """
    run, verdict = trial.run, trial.verdict
    recorded = [call for each in (scenario.basis, *scenario.accepted) for call in each.tool_calls]
    tools, errors = {call.name for call in recorded}, {call.error for call in recorded}
    writes = set(Evidence(run).done_writes)
    delegates = {each.within for each in scenario.criteria if isinstance(each, Calls)}
    live = Remedy("record live")
    for index, call in enumerate(run.tool_calls):
        if scenario.override(scenario.current_name(call.name)).is_faked:
            continue
        if was_unanswered(call):
            raise RecordingError(
                f"{call.name} has no recorded answer, and is no declared read", live
            )
        if trial.mode != "live" and was_out_of_reach(call) and call.error not in errors:
            raise RecordingError(f"{call.name} could not reach its back end")
        if not call.served:
            continue
        if index in writes and call.name not in tools:
            raise RecordingError(f"{call.name} is a write with no recorded answer", live)
        if call.name in delegates and not verdict.passed:
            why = f"{call.name} did not execute, so new criteria would miss the writes inside it"
            raise RecordingError(why, live)


def _regenerated(scenario: Scenario, golden: Run) -> list[Criterion]:
    return generate_criteria(golden, *map(scenario.in_own_terms, scenario.accepted))
