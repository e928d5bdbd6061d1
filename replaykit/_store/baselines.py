"""A baseline as a TOML file: a table for each mode, and a sorted line for each scenario.

    [safe]
    late-refund = { passed = 9, trials = 10, fingerprint = "1a2b3c4d" }

    ["safe with claude-haiku-4-5"]
    late-refund = { passed = 7, trials = 10, fingerprint = "1a2b3c4d" }

It has no date and no commit, so saving it again changes only the lines whose counts changed.
"""

import hashlib
import json
from pathlib import Path
from typing import Any

from attrs import frozen

from replaykit._errors import ScenarioError, UsageError, suggestion
from replaykit._reports.baseline import Baseline, Cell, Mark
from replaykit._reports.scenario import Scenario
from replaykit._reports.statistics import Tally
from replaykit._runs.values.convert import convert
from replaykit._store.files import parse_toml, read_text, write_files
from replaykit._store.recordings import FORMAT, require_format
from replaykit._store.toml_text import key_text, value_text
from replaykit.criteria._evaluate import MODES

_WITH = " with "
_MOST_TRIALS = 10_000
_OPENING = (
    "# How often each scenario passed, for `replaykit replay --baseline`. You can edit it.\n"
    f"format = {FORMAT}\n"
)


@frozen(kw_only=True)
class _Line:
    passed: int
    trials: int
    fingerprint: str | None = None


def read_baseline(path: Path) -> Baseline:
    if not path.exists():
        raise UsageError(f"There is no baseline {path}. Write one with --save-baseline.")
    tables = parse_toml(read_text(path), path)
    require_format(tables.pop("format", FORMAT), path)
    marks = {}
    for title, table in tables.items():
        name, _, model = title.partition(_WITH)
        mode = next((each for each in MODES if each == name), None)
        if mode is None or not isinstance(table, dict):
            raise ScenarioError(
                f"{path} is not a baseline: {title!r} is not a mode's table. "
                f"{suggestion(name, MODES)}"
            )
        for scenario, line in table.items():
            marks[Cell(scenario, mode, model or None)] = _mark(line, f"{path}, {scenario}")
    return Baseline(marks)


def write_baseline(path: Path, baseline: Baseline) -> None:
    tables: dict[str, dict[str, Mark]] = {}
    for cell, mark in baseline.marks.items():
        title = f"{cell.mode}{_WITH}{cell.model}" if cell.model else cell.mode
        tables.setdefault(title, {})[cell.scenario] = mark
    text = _OPENING
    for title, marks in sorted(tables.items()):
        text += f"\n[{key_text(title)}]\n"
        for scenario, mark in sorted(marks.items()):
            line: dict[str, Any] = mark.tally._asdict()
            if mark.fingerprint:
                line["fingerprint"] = mark.fingerprint
            text += f"{key_text(scenario)} = {value_text(line)}\n"
    write_files({path: text.encode()})


def scenario_fingerprint(scenario: Scenario) -> str:
    """Changes with what the user says and with the criteria, and not with a renewed golden."""
    messages = [turn.message for turn in scenario.basis.turns]
    if scenario.goal:
        messages.append(scenario.goal)
    criteria = [criterion.to_dict() for criterion in scenario.criteria]
    text = json.dumps([messages, scenario.payload, criteria], sort_keys=True, default=str)
    return hashlib.sha256(text.encode()).hexdigest()[:8]


def _mark(table: Any, place: str) -> Mark:
    example = "A line reads: NAME = { passed = 9, trials = 10 }"
    try:
        line: _Line = convert(table, _Line)
    except UsageError as error:
        raise ScenarioError(f"{place}: {error} {example}") from None
    if not 0 <= line.passed <= line.trials or not 1 <= line.trials <= _MOST_TRIALS:
        raise ScenarioError(f"{place}: {line.passed} of {line.trials} is not a count. {example}")
    return Mark(Tally(line.passed, line.trials), line.fingerprint)
