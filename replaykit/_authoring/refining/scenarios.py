"""Refine a scenario in its folder.

The refined criteria are marked as generated, so `accept` and `record` treat them as they do a
draft. A corrected effect goes into the scenario's own copy, and never into the settings: it chooses
what is checked, and lets nothing execute.
"""

from collections.abc import Mapping

from attrs import evolve, frozen

from replaykit._authoring.accept import generated_criteria
from replaykit._authoring.refining.case import Case
from replaykit._authoring.refining.refine import Ask, dropped, refine
from replaykit._errors import UsageError
from replaykit._instrument import registry
from replaykit._instrument.specs import declared_effect
from replaykit._judge.models import open_model
from replaykit._reports.scenario import EVERY_TOOL, Scenario
from replaykit._runs.model import Effect, Run
from replaykit._store.project import Project
from replaykit._store.saving import save_refined
from replaykit._store.scenarios import (
    SCENARIO_FILE,
    ScenarioFile,
    find_folder,
    read_scenario,
    scenario_in,
)
from replaykit.criteria import Criterion
from replaykit.criteria._generate.values.effects import effects_of

InCode = Mapping[str, Effect | None]
"""By tool, what the agent's code declares today."""

_WHAT_IT_ADDS = "A model can refine them, to check what was asked for and pass other correct runs"


@frozen(kw_only=True)
class Refined:
    """What refining has changed in a scenario."""

    scenario: Scenario
    """As it is now."""
    is_answered: bool
    """False if the model gave nothing of use. The scenario is then as it was."""
    removed: tuple[Criterion, ...]
    added: tuple[Criterion, ...]
    notes: tuple[str, ...]
    """Sentences that the user has to see, beside what was removed."""

    @property
    def remarks(self) -> list[str]:
        """The notes and what was removed, for where the two lists are not shown side by side."""
        return [*self.notes, *dropped(self.removed)]


def refine_scenario(
    project: Project, name: str, ask: Ask | None = None, in_code: InCode | None = None
) -> Refined:
    """Refine and save. Raises UsageError if it has no golden, or the judge has no key.

    For a tool that is not *in_code*, the effect that its golden has counts as declared.
    """
    folder = find_folder(project, name)
    file = ScenarioFile.read(folder / SCENARIO_FILE)
    scenario = scenario_in(folder, file)
    if scenario.golden is None:
        raise UsageError(f"{name} has no golden, so its criteria are yours. Edit {scenario.path}")
    case = _case(scenario, project, in_code or {})
    refinement = refine(case, ask or open_model(project.settings).ask, project.settings)
    removed = tuple(each for each in case.generated if each not in refinement.criteria)
    staying = [*case.generated, *case.own]
    added = tuple(each for each in refinement.criteria if each not in staying)
    if refinement.is_answered:
        # A golden does not show how a tool that it never called is declared. So the file says
        # nothing of such a tool, and the ban has the model's view, which a declaration beats.
        called = {call.name for run in (case.golden, *case.accepted) for call in run.tool_calls}
        effects = {t: effect if t in called else None for t, effect in refinement.effects.items()}
        save_refined(file, removed, added, refinement.reasons, effects)
    return Refined(
        scenario=read_scenario(folder),
        is_answered=refinement.is_answered,
        removed=removed,
        added=added,
        notes=tuple(refinement.notes),
    )


def refine_recorded(project: Project, scenario: Scenario) -> Refined:
    """For a scenario that has just been saved, so that a missing key is only a note."""
    try:
        ask = open_model(project.settings).ask
    except UsageError as error:
        note = f"The criteria are a draft. {_WHAT_IT_ADDS}. {error}"
        return Refined(scenario=scenario, is_answered=False, removed=(), added=(), notes=(note,))
    in_code = {name: tool.info.effect for name, tool in registry.TOOLS.items()}
    return refine_scenario(project, scenario.name, ask, in_code)


def _case(scenario: Scenario, project: Project, in_code: InCode) -> Case:
    declared = _declared(scenario, project, in_code)
    golden, *accepted = (
        _with_only(declared, scenario.in_own_terms(run))
        for run in (scenario.basis, *scenario.accepted)
    )
    pairs = zip(scenario.criteria, scenario.generated, strict=True)
    return Case(
        golden=golden,
        accepted=accepted,
        generated=generated_criteria(scenario),
        own=[criterion for criterion, is_generated in pairs if not is_generated],
        declared=declared,
    )


def _declared(scenario: Scenario, project: Project, in_code: InCode) -> dict[str, Effect]:
    """By the names that the scenario has for its tools."""
    # A run that a replay made is stored with the file's effects, guesses and all. So a recording
    # is believed only where the code is not known, and a transcript, which has none, never.
    stated: dict[str, Effect | None] = {}
    for run in (*scenario.accepted, scenario.basis):
        if run.started is not None:
            stated.update({name: info.effect for name, info in run.tools.items()})
    stated.update({scenario.recorded_name(name): effect for name, effect in in_code.items()})
    in_settings = {scenario.recorded_name(n): e for n, e in project.settings.effects.items()}
    declared = {}
    for name in (*stated, *in_settings):
        if effect := declared_effect(name, stated.get(name), in_settings):
            declared[name] = effect

    # An effect in the file that is not what we would guess is the user's word.
    guesses: dict[str, Effect] = {}
    for run in (*scenario.accepted, scenario.basis):
        guesses |= effects_of(_with_only({}, scenario.in_own_terms(run)))
    for name, setting in scenario.tools.items():
        is_stated = name in declared or setting.effect != guesses.get(name)
        if setting.effect and name != EVERY_TOOL and is_stated:
            declared[name] = setting.effect
    return declared


def _with_only(effects: Mapping[str, Effect], run: Run) -> Run:
    tools = {name: evolve(info, effect=effects.get(name)) for name, info in run.tools.items()}
    return evolve(run, tools=tools)
