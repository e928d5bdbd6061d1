"""A replay's part in the gate: the rules that it was given, and the baseline that it saves."""

import itertools
from collections.abc import Iterable, Mapping
from pathlib import Path

from replaykit._errors import UsageError
from replaykit._replay.options import Options
from replaykit._reports.baseline import Baseline, Cell, Mark
from replaykit._reports.gate_rules import Rules, scores_of
from replaykit._reports.report import Report
from replaykit._reports.scenario import Scenario
from replaykit._store.baselines import read_baseline, scenario_fingerprint, write_baseline
from replaykit._store.files import require_writable
from replaykit._store.project import Project
from replaykit._store.scenarios import scenario_folders
from replaykit.criteria._evaluate import Mode

FEWEST_TRIALS = 3
"""With fewer in the baseline, no number of failures shows that one scenario got worse."""


def rules_for(options: Options, scenarios: Iterable[Scenario]) -> Rules:
    """The files are read now, so that a bad one costs no trial."""
    if options.save_baseline:
        _earlier_marks(options.save_baseline)
        require_writable(options.save_baseline)
    floors, fingerprints = {}, {}
    for scenario in scenarios:
        if scenario.min_accuracy is not None:
            floors[scenario.name] = scenario.min_accuracy
        if options.baseline or options.save_baseline:
            fingerprints[scenario.name] = scenario_fingerprint(scenario)
    return Rules(
        baseline=read_baseline(options.baseline) if options.baseline else None,
        max_trials=options.max_trials,
        min_accuracy=options.min_accuracy,
        min_scenario_accuracy=options.min_scenario_accuracy,
        own_floors=floors,
        fingerprints=fingerprints,
    )


def require_comparable(options: Options, rules: Rules, modes: Mapping[str, Mode]) -> None:
    """*modes* has that of each scenario that can run."""
    if rules.baseline is None or not modes:
        return
    for (name, mode), model in itertools.product(modes.items(), options.models_to_try):
        if rules.baseline.mark_for(Cell(name, mode, model)):
            return
    raise UsageError(
        f"{options.baseline} has none of these scenarios in this mode. Give the same --mode and "
        "--model as when it was saved, or save it again with --save-baseline."
    )


def why_no_baseline(report: Report) -> str | None:
    """Why this report must not become the baseline, if so."""
    if report.stopped or report.counts["error"]:
        return "not every trial came to a verdict"
    if report.gate is not None and report.gate.has_baseline and not report.gate.passed:
        return "this replay did not meet the earlier one"
    return None


def save_baseline(path: Path, report: Report, rules: Rules, project: Project) -> None:
    """What the file says of other scenarios, modes and models stays, unless a scenario is gone."""
    existing = scenario_folders(project)
    earlier = _earlier_marks(path).marks
    marks = {cell: mark for cell, mark in earlier.items() if cell.scenario in existing}
    for score in scores_of(report.trials):
        marks[score.cell] = Mark(score.first, rules.fingerprints.get(score.cell.scenario))
    write_baseline(path, Baseline(marks))


def _earlier_marks(path: Path) -> Baseline:
    """Raises for a file of another kind, which is not ours to overwrite."""
    return read_baseline(path) if path.exists() else Baseline({})
