"""Calls, criteria and tables as text for a terminal."""

from collections import Counter
from collections.abc import Sequence

from replaykit._replay.advice import nearby as nearby
from replaykit._reports.scenario import Scenario
from replaykit._runs.model import Run, ToolCall
from replaykit._runs.text import hanging
from replaykit._runs.text import inert as inert
from replaykit._runs.text import run_text as run_text
from replaykit._runs.values.tree import plain
from replaykit.criteria._diff.compare import call_text
from replaykit.criteria._meaning.text import show


def call_line(call: ToolCall) -> str:
    """A call in brief, as it happens."""
    given = {name: value for name, value in call.plain_args.items() if name not in call.defaults}
    outcome = f"raised {call.error}" if call.error else f"→ {show(call.plain_result)}"
    return f"{call_text(call.name, given)} {outcome}"


def seen_text(run: Run) -> str:
    """What a recording holds, so that its user can tell if something is missing."""
    tools = Counter(call.name for call in run.tool_calls)
    models = Counter(call.model or "a model" for call in run.model_calls)
    rows = [
        ("turns", str(len(run.turns))),
        ("tools", ", ".join(f"{name} ×{count}" for name, count in tools.items()) or "none"),
        ("model calls", ", ".join(f"{name} ×{count}" for name, count in models.items()) or "none"),
        ("last reply", show(plain(run.turns[-1].reply))),
    ]
    if run.unwrapped:
        rows.append(("unwrapped", ", ".join(run.unwrapped)))
    return table([("", *row) for row in rows])


def criteria_text(scenario: Scenario) -> str:
    lines = []
    pairs = zip(scenario.criteria, scenario.generated, strict=True)
    for number, (criterion, is_generated) in enumerate(pairs, 1):
        owner = "" if is_generated else " (yours)"
        lines.append(f"{number:3}. {hanging(criterion.describe(), 5)}{owner}")
    lines += [f"   - {criterion}" for criterion in scenario.implied_criteria()]
    if scenario.is_smoke_test:
        lines.append("  There are no criteria, so this is a smoke test.")
    return "\n".join(lines)


def table(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
