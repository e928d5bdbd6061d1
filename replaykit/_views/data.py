"""Reports, trials and scenarios as JSON data, for `--json` and for the Evals page's routes.

Scripts read these keys, so one may be added, and none renamed or taken away.
"""

import json
import math
from typing import Any

import attrs

from replaykit._run.model import Run
from replaykit._run.tree import plain
from replaykit._suite.causes import Group
from replaykit._suite.changes import Change
from replaykit._suite.gate import Gate
from replaykit._suite.project import Project
from replaykit._suite.report import NOISE, Comparison, Report, Summary
from replaykit._suite.scenario import Scenario
from replaykit._suite.trial import Trial, total_cost
from replaykit._views.causes import Causes
from replaykit.criteria._diff import Diff
from replaykit.criteria._verdict import Grade

Data = dict[str, Any]


def json_text(data: Any) -> str:
    """Return data as indented JSON that any parser accepts."""
    return json.dumps(_finite(data), indent=2, default=str)


def run_data(run: Run) -> Data:
    """Return a run's turns, and the files that it changed if it had a workspace."""
    turns = [
        {
            "input": turn.plain_input,
            "covers": turn.covers,
            "tool_calls": [
                {
                    "name": call.name,
                    "args": call.plain_args,
                    "result": call.plain_result,
                    "error": call.error,
                    "batch": call.batch,
                }
                for call in turn.tool_calls
            ],
            "model_calls": [{**attrs.asdict(call), "cost": call.cost} for call in turn.model_calls],
            "output": plain(turn.reply),
            "error": turn.error,
            "partial": turn.partial,
        }
        for turn in run.turns
    ]
    data: Data = {"agent": run.agent, "version": run.version, "turns": turns}
    if workspace := run.workspace:
        data["files"] = [_attributes(each, "path status patch") for each in workspace.changes]
        data["verify"] = workspace.verification and attrs.asdict(workspace.verification)
    return data


def scenario_data(scenario: Scenario) -> Data:
    """Return a scenario's settings and criteria, without its golden."""
    criteria = [
        {**each.to_dict(), "description": each.describe(), "generated": each.generated}
        | {"from_project": number >= len(scenario.file_criteria)}
        for number, each in enumerate(scenario.criteria)
    ]
    return {
        "name": scenario.name,
        "path": str(scenario.path),
        "agent": scenario.agent,
        "mode": scenario.mode,
        "source": scenario.source,
        "set": scenario.set,
        "tags": scenario.tags,
        "enabled": scenario.enabled,
        "message": scenario.message,
        "goal": scenario.goal,
        "user": scenario.user,
        "expected_tools": scenario.expected_tools,
        "criteria": criteria,
    }


def trial_data(trial: Trial) -> Data:
    """Return a trial's verdict and checks, without its run."""
    checks = [
        {
            "description": check.description,
            "status": "skipped" if check.skipped else check.status,
            "explanation": check.explanation,
            "grade": check.grade and attrs.asdict(check.grade),
        }
        for check in trial.verdict.checks
    ]
    return {
        **_attributes(trial, "id scenario number mode set message is_smoke_test is_further"),
        **_attributes(trial, "model requested_model throttled rating tokens cost"),
        **_attributes(trial, "user user_tokens user_cost is_off_script from_turn"),
        "status": trial.verdict.status,
        "explanation": trial.verdict.explanation,
        "tools": [call.name for call in trial.run.tool_calls],
        "seconds": round(trial.run.seconds, 3),
        "checks": checks,
    }


def scores_data(report: Report) -> Data:
    return {
        **_attributes(
            report, "counts accuracy interval consistency rating rating_spread tokens cost"
        ),
        "k": report.repeats,
        "pass_k": report.pass_k(),
    }


def report_data(report: Report, project: Project | None = None) -> Data:
    """Return a whole report: its causes, its gate, its scores and each trial."""
    models = report.by(lambda trial: trial.requested_model)
    cells = report.by(lambda trial: (trial.scenario, trial.requested_model))
    return {
        "groups": groups_data(report, project),
        "gate": gate_data(report.gate),
        "flaky": {name: tally._asdict() for name, tally in report.flaky.items()},
        "judges": [_judge_data(name, grades) for name, grades in report.judges.items()],
        **_report_summary(report),
        "by_model": [{"model": model, **scores_data(each)} for model, each in models.items()],
        "grid": [
            {"scenario": scenario, "model": model, **scores_data(cell)}
            for (scenario, model), cell in cells.items()
        ],
        "trials": [trial_data(trial) for trial in report.trials],
    }


def groups_data(report: Report, project: Project | None = None) -> list[Data]:
    """Return a report's failures by cause, each with the command that would settle it."""
    causes = Causes(report, project)
    return [_group_data(group, causes.remedy(group)) for group in report.groups]


def change_data(change: Change) -> Data:
    return _attributes(change, "kind title lines")


def gate_data(gate: Gate | None) -> Data | None:
    """Return a gate as data, or None if the replay had no baseline and no minimum."""
    if gate is None or gate.is_plain:
        return None
    standings = [
        {
            **each.cell._asdict(),
            **_attributes(each, "change floor is_below_floor is_edited"),
            "before": each.before._asdict() if each.before else None,
            "after": each.tally._asdict(),
            "p_value": each.chance,
        }
        for each in gate.standings
    ]
    return {
        **_attributes(gate, "status passed is_suite_worse is_below_minimum not_run"),
        "explanation": str(gate),
        "p_value": gate.suite_chance if gate.suite else None,
        "scenarios": standings,
    }


def summary_data(summary: Summary) -> Data:
    return {**attrs.asdict(summary), **_attributes(summary, "accuracy interval")}


def comparison_data(before: Report, after: Report, comparison: Comparison) -> Data:
    """Return two reports' summaries, and how each scenario changed between them."""

    def noise(p_value: float) -> Data:
        return {"p_value": p_value, "more_than_noise": p_value < NOISE}

    shifts = [
        {
            "scenario": each.scenario,
            "change": each.kind,
            "before": each.before._asdict(),
            "after": each.after._asdict(),
            **noise(each.p_value),
        }
        for each in comparison.shifts
    ]
    return {
        "before": _report_summary(before),
        "after": _report_summary(after),
        "scenarios": shifts,
        "unpaired": comparison.unpaired,
        **noise(comparison.p_value),
    }


def diff_data(diff: Diff) -> list[Data]:
    return [
        {**attrs.asdict(row), "changes": [attrs.asdict(change) for change in row.changes]}
        for row in diff.rows
    ]


def messages_data(diff: Diff) -> list[Data]:
    """Return what the user said in each turn of the run, and in that turn of the golden."""
    recorded = dict(enumerate((turn.message for turn in diff.golden.turns), 1))
    return [
        {"turn": n, "golden": recorded.get(n), "run": turn.message, "covers": turn.covers}
        for n, turn in enumerate(diff.run.turns, 1)
    ]


def _group_data(group: Group, command: str | None) -> Data:
    changes = group.changes.items()
    return {
        **_attributes(group, "id title status scenarios"),
        **_attributes(group.fault, "kind tool argument expected actual"),
        "explanation": str(group.fault),
        "trials": [
            _attributes(trial, "id scenario requested_model number") for trial in group.trials
        ],
        "changes": [{**change_data(change), "scenarios": count} for change, count in changes],
        "remedy": group.remedy if command else None,
        "command": command,
    }


def _judge_data(name: str, grades: list[Grade]) -> Data:
    return {
        "name": name,
        "questions": len(grades),
        "tokens": sum(grade.tokens for grade in grades),
        "cost": total_cost(grade.cost for grade in grades),
    }


def _report_summary(report: Report) -> Data:
    """Return a report's facts and scores, without its trials."""
    facts = "id stopped finished seconds commit agents versions models auto_fixed"
    return {"passed": report.all_passed, **_attributes(report, facts), **scores_data(report)}


def _attributes(thing: object, names: str) -> Data:
    """Return the attributes of *thing* that are among the space-separated *names*."""
    return {name: getattr(thing, name) for name in names.split()}


def _finite(data: Any) -> Any:
    """Replace each NaN and infinity with its text, since JSON has no such numbers."""
    if isinstance(data, dict):
        return {key: _finite(value) for key, value in data.items()}
    if isinstance(data, list | tuple):
        return [_finite(item) for item in data]
    return str(data) if isinstance(data, float) and not math.isfinite(data) else data
