"""What the commands print with `--json`."""

import json
import math
from typing import Any

import attrs

from replaykit._reports.report import Report, Trial
from replaykit._reports.scenario import Scenario
from replaykit._runs.model import Run
from replaykit._runs.tree import plain
from replaykit.criteria._diff import Diff

Data = dict[str, Any]


def json_text(data: Any) -> str:
    return json.dumps(_finite(data), indent=2, default=str)


def run_data(run: Run) -> Data:
    turns = [
        {
            "input": turn.plain_input,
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
    return {"agent": run.agent, "version": run.version, "turns": turns}


def scenario_data(scenario: Scenario) -> Data:
    criteria = [
        {**criterion.to_dict(), "description": criterion.describe(), "generated": generated}
        for criterion, generated in zip(scenario.criteria, scenario.generated, strict=True)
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
        "expected_tools": scenario.expected_tools,
        "criteria": criteria,
    }


def trial_data(trial: Trial) -> Data:
    checks = [
        {"description": check.description, "status": check.status, "explanation": check.explanation}
        for check in trial.verdict.checks
    ]
    return {
        "scenario": trial.scenario,
        "number": trial.number,
        "mode": trial.mode,
        "model": trial.model,
        "requested_model": trial.requested_model,
        "throttled": trial.throttled,
        "status": trial.verdict.status,
        "explanation": trial.verdict.explanation,
        "seconds": round(trial.run.seconds, 3),
        "checks": checks,
    }


def report_data(report: Report) -> Data:
    return {
        "passed": report.passed,
        "counts": report.counts,
        "accuracy": report.accuracy,
        "consistency": report.consistency,
        "trials": [trial_data(trial) for trial in report.trials],
    }


def diff_data(diff: Diff) -> list[Data]:
    return [
        {**attrs.asdict(row), "changes": [attrs.asdict(change) for change in row.changes]}
        for row in diff.rows
    ]


def _finite(data: Any) -> Any:
    """JSON has no NaN."""
    if isinstance(data, dict):
        return {key: _finite(value) for key, value in data.items()}
    if isinstance(data, list | tuple):
        return [_finite(item) for item in data]
    return str(data) if isinstance(data, float) and not math.isfinite(data) else data
