"""Runs, scenarios and trials as text for a terminal."""

import json
import os
import re
import textwrap
from collections.abc import Iterator, Sequence
from pathlib import Path

from replaykit._reports.scenario import Scenario
from replaykit._runs.model import Run, ToolCall, Turn
from replaykit._runs.values.tree import Plain, plain, text_of
from replaykit.criteria._diff.compare import call_text
from replaykit.criteria._meaning.text import show

# Control characters, those that reorder text, and those that XML forbids.
_UNPRINTABLE = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)


def inert(text: str) -> str:
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))


def nearby(path: Path) -> str:
    """A path as short as it can be written from here."""
    return os.path.relpath(path) if path.is_relative_to(Path.cwd()) else str(path)


def call_line(call: ToolCall) -> str:
    """A call in brief, as it happens."""
    given = {name: value for name, value in call.plain_args.items() if name not in call.defaults}
    outcome = f"raised {call.error}" if call.error else f"→ {show(call.plain_result)}"
    return f"{call_text(call.name, given)} {outcome}"


def run_text(run: Run) -> str:
    """All of a run, a value a line and without timings, so that two can be compared by line."""
    lines = [
        f"{key}: {value}"
        for key, value in [
            ("agent", run.agent),
            ("version", run.version),
            ("model", run.main_call and run.main_call.model),
        ]
        if value
    ]
    for number, turn in enumerate(run.turns, 1):
        lines += [f"turn {number}", *(_indented(line, 2) for line in _turn_lines(turn))]
    return "\n".join(lines)


def criteria_text(scenario: Scenario) -> str:
    lines = [
        f"{number:3}. {_indented(criterion.describe(), 5).lstrip()}{' (yours)' * (not generated)}"
        for number, (criterion, generated) in enumerate(
            zip(scenario.criteria, scenario.generated, strict=True), 1
        )
    ]
    lines += [f"   - {criterion}" for criterion in scenario.implied_criteria()]
    if scenario.is_smoke_test:
        lines.append("  There are no criteria, so this is a smoke test.")
    return "\n".join(lines)


def table(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(len(row[column]) for row in rows) for column in range(len(rows[0]))]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def _turn_lines(turn: Turn) -> Iterator[str]:
    for name, value in turn.plain_input.items():
        yield _labelled(name, value)
    for call in turn.tool_calls:
        together = sum(other.batch == call.batch for other in turn.tool_calls) > 1
        yield f"call {call.name}{f' (batch {call.batch})' if together else ''}"
        yield from (_indented(_labelled(*each), 2) for each in call.plain_args.items())
        outcome = ("raised", call.error) if call.error else ("returned", call.plain_result)
        yield _indented(_labelled(*outcome), 2)
    if turn.reply is not None:
        yield _labelled("reply", plain(turn.reply))
    if turn.error:
        yield _labelled("raised", turn.error.rstrip())
    if turn.partial:
        yield "cut short"


def _labelled(label: str, value: Plain) -> str:
    text = text_of(value)
    if len(text) > 80 and not isinstance(value, str):
        text = json.dumps(value, ensure_ascii=False, indent=2)
    return f"{label}: {_indented(text, 2).removeprefix('  ')}"


def _indented(text: str, spaces: int) -> str:
    return textwrap.indent(text, " " * spaces)
