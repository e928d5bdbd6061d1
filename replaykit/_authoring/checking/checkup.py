"""Examine a scenario without running its agent.

A checkup says whether the scenario can be run, whether its own good runs pass its criteria, which
mistakes those criteria would miss, and what in its folder is out of date.
"""

from collections.abc import Sequence
from pathlib import Path

from attrs import evolve, frozen

from replaykit._authoring.checking.fresh_reads import Findings, reread
from replaykit._authoring.checking.stale import stale_calls, text_states, write_texts
from replaykit._authoring.checking.unchecked import unchecked
from replaykit._errors import ReplaykitError
from replaykit._replay.options import Options
from replaykit._replay.plans import Plan, require_known_tools
from replaykit._replay.selection import select
from replaykit._reports.scenario import Scenario
from replaykit._runs.secrets.redact import Redactor
from replaykit._store.project import Project
from replaykit._store.scenarios import read_scenario
from replaykit.criteria._evaluate import evaluate
from replaykit.criteria._strength.coverage import Unchecked
from replaykit.criteria._strength.mutations import Strength, measure
from replaykit.criteria._verdict import Status


@frozen
class Checkup:
    name: str
    status: Status
    """`error` if it cannot be run, and `fail` if it is stale or one of its good runs fails."""
    problem: str = ""
    strength: Strength | None = None
    stale: tuple[str, ...] = ()
    """How its recorded calls and results no longer fit the tools."""
    not_reread: tuple[str, ...] = ()
    """The reads that were to be called again, and could not be compared."""
    stale_texts: tuple[Path, ...] = ()
    """The text files that do not say what their recordings hold."""
    missing_texts: tuple[Path, ...] = ()
    """A recording from the first release has none, which is no fault."""
    unchecked: tuple[Unchecked, ...] = ()
    secrets: tuple[str, ...] = ()
    """Where its recordings hold a secret. This never quotes one."""


def check_scenarios(
    project: Project, names: Sequence[str], fresh_reads: bool = False, write_text: bool = False
) -> list[Checkup]:
    """With *fresh_reads*, the declared reads execute. With *write_text*, text files are renewed."""
    checkups = []
    for name, folder in select(project, names).items():
        secrets: tuple[str, ...] = ()
        try:
            scenario = read_scenario(folder)
            secrets = _secrets_in(scenario, project)
            if write_text:
                write_texts(project, scenario)
            checkup = _checkup(scenario, project)
            checkup = _with_staleness(checkup, scenario, project, fresh_reads)
        except ReplaykitError as error:
            checkup = Checkup(name, "error", str(error))
        checkups.append(evolve(checkup, secrets=secrets))
    return checkups


def strength_of(scenario: Scenario, most_writes: int = 50) -> Strength:
    """What takes a trial to decide, such as a Python check, gets no credit."""
    criteria = scenario.pure_criteria
    return measure(scenario.in_own_terms(scenario.basis), criteria, scenario.mode, most_writes)


def _with_staleness(
    checkup: Checkup, scenario: Scenario, project: Project, fresh_reads: bool
) -> Checkup:
    # First, because it makes the fixtures, and so the tools in those become known.
    findings = reread(project, scenario) if fresh_reads and scenario.golden else Findings()
    stale = (*stale_calls(project, scenario), *findings.stale)
    texts = text_states(project, scenario)
    stale_texts = tuple(path for path, state in texts.items() if state == "stale")
    return evolve(
        checkup,
        status="fail" if stale or stale_texts else checkup.status,
        stale=stale,
        not_reread=tuple(findings.unchecked),
        stale_texts=stale_texts,
        missing_texts=tuple(path for path, state in texts.items() if state == "missing"),
    )


def _secrets_in(scenario: Scenario, project: Project) -> tuple[str, ...]:
    """A recording may be older than the rule, or the setting, that would have hidden them."""
    recordings = [scenario.golden, scenario.sample, *scenario.accepted]
    exposed = Redactor(project.settings.redact).exposed_in(recordings)
    return tuple(dict.fromkeys(place or "a text" for place in exposed.secrets.values()))


def _checkup(scenario: Scenario, project: Project) -> Checkup:
    if scenario.agent or project.settings.agent:
        # However it is to run, no tool may execute while its agent is imported.
        options = Options.checked({"root": project.root, "mode": "dry"})
        Plan.make(evolve(scenario, golden=scenario.basis), options)
    require_known_tools(scenario)
    return examine(scenario)


def examine(scenario: Scenario) -> Checkup:
    """The part of a checkup that needs only the scenario's files, and imports nothing."""
    if scenario.golden is None:
        return Checkup(scenario.name, "pass")
    criteria = scenario.pure_criteria
    runs = {"the golden": scenario.golden}
    runs |= {f"accepted run {number}": run for number, run in enumerate(scenario.accepted, 1)}
    for title, run in runs.items():
        verdict = evaluate(scenario.in_own_terms(run), criteria, mode=scenario.mode)
        if not verdict.passed:
            return Checkup(scenario.name, "fail", f"{title} does not pass: {verdict.explanation}")
    strength, left_out = strength_of(scenario), tuple(unchecked(scenario))
    return Checkup(scenario.name, "pass", strength=strength, unchecked=left_out)
