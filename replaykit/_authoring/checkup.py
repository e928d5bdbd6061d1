"""Examine a scenario without running its agent."""

from collections.abc import Sequence

from attrs import evolve, frozen

from replaykit._errors import ReplaykitError
from replaykit._replay.options import Options
from replaykit._replay.plans import Plan, require_known_tools
from replaykit._replay.selection import select
from replaykit._reports.scenario import Scenario
from replaykit._store.project import Project
from replaykit._store.scenarios import read_scenario
from replaykit.criteria._evaluate import evaluate
from replaykit.criteria._generate.mutations import Strength, measure
from replaykit.criteria._verdict import Status


@frozen
class Checkup:
    name: str
    status: Status
    """`error` if it cannot be run, and `fail` if a run that it holds to be right does not pass."""
    problem: str = ""
    strength: Strength | None = None


def check_scenarios(project: Project, names: Sequence[str]) -> list[Checkup]:
    checkups = []
    for name, folder in select(project, names).items():
        try:
            checkups.append(_checkup(read_scenario(folder), project))
        except ReplaykitError as error:
            checkups.append(Checkup(name, "error", str(error)))
    return checkups


def strength_of(scenario: Scenario, most_writes: int = 50) -> Strength:
    """What takes a trial to decide, such as a Python check, gets no credit."""
    criteria = scenario.pure_criteria
    return measure(scenario.in_own_terms(scenario.basis), criteria, scenario.mode, most_writes)


def _checkup(scenario: Scenario, project: Project) -> Checkup:
    if scenario.agent or project.settings.agent:
        # However it is to run, no tool may execute while its agent is imported.
        options = Options.checked({"root": project.root, "mode": "dry"})
        Plan.make(evolve(scenario, golden=scenario.basis), options)
    require_known_tools(scenario)
    if scenario.golden is None:
        return Checkup(scenario.name, "pass")
    criteria = scenario.pure_criteria
    runs = {"the golden": scenario.golden}
    runs |= {f"accepted run {number}": run for number, run in enumerate(scenario.accepted, 1)}
    for title, run in runs.items():
        verdict = evaluate(scenario.in_own_terms(run), criteria, mode=scenario.mode)
        if not verdict.passed:
            return Checkup(scenario.name, "fail", f"{title} does not pass: {verdict.explanation}")
    return Checkup(scenario.name, "pass", strength=strength_of(scenario))
