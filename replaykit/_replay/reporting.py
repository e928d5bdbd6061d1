"""Turn finished trials into a report, and hold that to the gate.

Trials come from a replay in this process, from a worker or from pytest's workers. `assemble_report`
is the one way to make a report of them. The gate's rules are read before any trial runs, so that a
bad baseline costs none.
"""

import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from replaykit._errors import ScenarioError, UsageError
from replaykit._options import Mode
from replaykit._replay.options import Options
from replaykit._run.model import Run
from replaykit._run.traffic import Json, joined_request
from replaykit._run.tree import nodes
from replaykit._suite.files import require_writable
from replaykit._suite.gate import (
    Baseline,
    Cell,
    Mark,
    Rules,
    read_baseline,
    scenario_fingerprint,
    scores_of,
    write_baseline,
)
from replaykit._suite.project import Project
from replaykit._suite.report import Report
from replaykit._suite.scenario import Scenario
from replaykit._suite.scenario_file import (
    SCENARIO_FILE,
    ScenarioFile,
    folder_for,
    scenario_folders,
)
from replaykit._suite.trial import Trial

FEWEST_TRIALS = 3
"""With fewer in the baseline, no number of failures shows that one scenario got worse."""
_CONVERSATION_KEYS = ("messages", "input", "contents")
_SHORTEST_QUOTE = 12
"""A shorter message could stand inside any text by chance."""


def assemble_report(
    project: Project,
    trials: Iterable[Trial],
    *,
    seconds: float,
    stopped: str | None,
    rules: Rules | None = None,
    order: Callable[[Trial], Any] = lambda trial: (trial.scenario, trial.requested_model or ""),
) -> Report:
    """Return the report of some trials. With no *rules*, the gate has only the project's floors."""
    ordered = tuple(sorted(trials, key=lambda trial: (order(trial), trial.number)))
    if rules is None:
        names = {trial.scenario for trial in ordered}
        files = {name: folder_for(project, name) / SCENARIO_FILE for name in names}
        floors = {name: floor for name, file in files.items() if (floor := _floor_in(file))}
        rules = Rules(
            min_scenario_accuracy=project.settings.min_scenario_accuracy, own_floors=floors
        )
    gate = rules.judge(scores_of(ordered), is_stopped=stopped is not None)
    return Report(ordered, seconds=seconds, stopped=stopped, gate=gate)


def _floor_in(file: Path) -> float | None:
    with suppress(ScenarioError):  # Its trials have said what is wrong with it.
        return ScenarioFile.read(file).keys.min_accuracy
    return None


def rules_for(options: Options, scenarios: Iterable[Scenario]) -> Rules:
    """Read the baseline and the floors that a replay is held to."""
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
    """Raise unless the baseline knows a scenario in its mode, which *modes* gives by name."""
    if rules.baseline is None or not modes:
        return
    for (name, mode), model in itertools.product(modes.items(), options.models_to_try):
        if rules.baseline.mark_for(Cell(name, mode, model)):
            return
    raise UsageError(
        f"{options.baseline} has none of these scenarios in this mode. Give the same mode and "
        "model as when it was saved, or save it again."
    )


def why_no_baseline(report: Report) -> str | None:
    """Say why this report must not become the baseline, or return None if it may."""
    if report.stopped or report.counts["error"]:
        return "some trials errored or did not run"
    if report.gate is not None and report.gate.has_baseline and not report.gate.passed:
        return "this replay did not pass against the earlier baseline"
    return None


def save_baseline(path: Path, report: Report, rules: Rules, project: Project) -> None:
    """Write a report's pass counts. Those of other scenarios, modes and models stay."""
    existing = scenario_folders(project)
    earlier = _earlier_marks(path).marks
    marks = {cell: mark for cell, mark in earlier.items() if cell.scenario in existing}
    for score in scores_of(report.trials):
        marks[score.cell] = Mark(score.first, rules.fingerprints.get(score.cell.scenario))
    write_baseline(path, Baseline(marks))


def _earlier_marks(path: Path) -> Baseline:
    """Read the baseline to be replaced. A file of another kind is not ours to overwrite."""
    return read_baseline(path) if path.exists() else Baseline({})


def leak_warnings(trials: Sequence[Trial]) -> list[str]:
    """Warn of each agent that carries its conversation from one trial into the next.

    That happens when a module or an agent object holds the history. The trials are then no longer
    alike, and one may pass on what it learnt in another. It shows in any framework: a trial's first
    request to the model already holds a message that was meant for another trial.
    """
    messages = {turn.message for trial in trials for turn in trial.run.turns if turn.message}
    warnings: dict[str | None, str] = {}
    for trial in trials:
        if trial.run.agent not in warnings and _starts_with_history(trial, messages):
            warnings[trial.run.agent] = (
                f"{trial.run.agent_name} carries state from one trial into the next: in "
                f"{trial.scenario}, its first request to the model already held an earlier "
                "conversation. Give each trial its own history, with provide= or thread= in "
                "@replaykit.agent."
            )
    return list(warnings.values())


def _starts_with_history(trial: Trial, messages: Iterable[str]) -> bool:
    request = _first_request(trial.run)
    if request is None:
        return False
    recorded = _first_request(trial.golden)
    if recorded is None:
        recorded = {"messages": [trial.run.turns[0].message]}
    elif request.get("previous_response_id") and not recorded.get("previous_response_id"):
        return True
    sent, expected = _conversation(request), _conversation(recorded)
    if len(sent) <= len(expected):
        return False
    return any(_quotes(sent, message) > _quotes(expected, message) for message in messages)


def _first_request(run: Run) -> Json | None:
    if not run.turns or not run.turns[0].exchanges:
        return None
    first = run.turns[0].exchanges[0]
    return joined_request(first.request, run.request_links, run.request_parts)


def _conversation(request: Json) -> list[Any]:
    for key in _CONVERSATION_KEYS:
        if isinstance(request.get(key), list):
            return list(request[key])
    return []


def _quotes(conversation: list[Any], message: str) -> int:
    """Count the texts in a conversation that are that message, or hold it."""
    texts = [text for _, text in nodes(conversation) if isinstance(text, str)]
    if len(message) < _SHORTEST_QUOTE:
        return texts.count(message)
    return sum(message in text for text in texts)
