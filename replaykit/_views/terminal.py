"""Recordings, criteria, trials and scores as plain text.

Nothing here prints or colours. The commands, the pytest plugin, JUnit and Markdown all use these
functions, so a trial is worded the same way everywhere.
"""

import textwrap
from collections import Counter
from collections.abc import Sequence

from replaykit._run.model import Run, ToolCall, given_arguments
from replaykit._run.text import hanging, inert, split_traceback
from replaykit._run.tree import plain
from replaykit._suite.causes import has_unrecorded_request
from replaykit._suite.changes import Change, result_changes
from replaykit._suite.report import Report
from replaykit._suite.scenario import Scenario
from replaykit._suite.trial import Trial, total_cost
from replaykit._text.facts import show, some_of
from replaykit._text.rejections import is_pause
from replaykit.criteria._criterion import is_dry_only
from replaykit.criteria._diff import call_text
from replaykit.criteria._verdict import Grade


def call_line(call: ToolCall) -> str:
    """Return one line for a tool call, with its arguments and its result."""
    given = given_arguments(call)
    outcome = f"raised {call.error}" if call.error else f"→ {show(call.plain_result)}"
    return f"{call_text(call.name, given)} {'waits for approval' if is_pause(call) else outcome}"


def recording_summary(run: Run) -> str:
    """Return a table of what a recording holds, so that the user can tell if a part is missing."""
    tools = Counter(call.name for call in run.tool_calls)
    models = Counter(call.model or "a model" for call in run.model_calls)
    rows = [
        ("turns", str(len(run.turns))),
        ("tools", ", ".join(f"{name} ×{count}" for name, count in tools.items()) or "none"),
        ("model calls", ", ".join(f"{name} ×{count}" for name, count in models.items()) or "none"),
        ("last reply", show(plain(run.turns[-1].reply))),
    ]
    if run.workspace:
        changes = [f"{each.status} {inert(each.path)}" for each in run.workspace.changes]
        rows.append(("files", some_of(changes) if changes else "none changed"))
    if run.unwrapped:
        rows.append(("unwrapped", ", ".join(run.unwrapped)))
    return table([("", *row) for row in rows])


def criteria_text(scenario: Scenario, with_dry: bool = True) -> str:
    """Return a scenario's criteria as a list, numbered as in its file.

    Without *with_dry*, those that apply only in dry mode are counted and not shown.
    """
    lines, hidden = [], 0
    for number, criterion in enumerate(scenario.file_criteria, 1):
        if is_dry_only(criterion) and not with_dry:
            hidden += 1
            continue
        owner = "" if criterion.generated else " (yours)"
        lines.append(f"{number:3}. {hanging(criterion.describe(), 5)}{owner}")
    for criterion in scenario.project_criteria:
        lines.append(f"   - {hanging(criterion.describe(), 5)} (from pyproject.toml)")
    lines += [f"   - {criterion}" for criterion in scenario.implied_criteria()]
    if scenario.verify:
        lines.append(f"   - Passes verify: {inert(scenario.verify)}")
    if scenario.is_smoke_test:
        lines.append(
            "  There are no criteria, so this is a smoke test: any run without an error passes."
        )
    if hidden:
        lines.append(f"     With --mode dry, {hidden} more would check the exact calls.")
    return "\n".join(lines)


def table(rows: Sequence[Sequence[str]]) -> str:
    """Return the rows as text in aligned columns."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


# Trials and scores

Rows = list[list[str]]
_CHANGE_LINES = 8
_WHOLE_GRID = 10
_FEWEST_FOLDED = 3


def heading(trial: Trial, numbered: bool) -> str:
    """Return a trial's label, with its number if *numbered*."""
    return f"{trial.label} #{trial.number}" if numbered else trial.label


def traits(trial: Trial, among_edge_cases: bool) -> str:
    """Return what is unusual about a trial, such as that it is a smoke test.

    The set `happy` is the default, so it is named only *among_edge_cases*.
    """
    facts: list[str] = []
    if among_edge_cases or trial.set == "edge":
        facts.append(trial.set)
    if trial.is_smoke_test:
        facts.append("smoke test")
    if trial.user == "adaptive":
        facts.append("adaptive user")
    if trial.from_turn:
        facts.append(f"from turn {trial.from_turn}")
    return ", ".join(facts)


def tools_called(trial: Trial) -> str:
    """Return the names of the tools that a trial called, with a count for each repeated one."""
    calls = Counter(call.name for call in trial.run.tool_calls)
    return ", ".join(name if count == 1 else f"{name} x{count}" for name, count in calls.items())


def brief(text: str, width: int) -> str:
    """Return a text on one line, cut to *width* characters."""
    line = " ".join(text.split())
    return line if len(line) <= width else f"{line[: width - 1]}…"


def reason(trial: Trial) -> str:
    """Return why a trial passed or did not, with the judge's rating if it passed."""
    rated = f" Rated {trial.rating:g}." if trial.rating and trial.verdict.passed else ""
    return trial.verdict.explanation + rated


def cost_text(cost: float | None) -> str:
    return "-" if cost is None else f"${cost:.4f}"


def judge_line(name: str, grades: Sequence[Grade]) -> str:
    """Return a sentence on who judged, how often, and what that cost."""
    facts = ["1 question" if len(grades) == 1 else f"{len(grades)} questions"]
    if tokens := sum(grade.tokens for grade in grades):
        cost = total_cost(grade.cost for grade in grades)
        facts += [f"{tokens:,} tokens", "price unknown" if cost is None else cost_text(cost)]
    return f"Judged by {name}: {', '.join(facts)}."


def details(trial: Trial) -> str:
    """Return what follows a trial's explanation: its diff, other unmet checks and tracebacks."""
    parts = [str(trial.diff)] if trial.run.turns else []
    if has_unrecorded_request(trial):  # The other faults only follow from that one.
        return "".join(parts)
    for change in result_changes(trial.golden, trial.run):
        parts.append(change_text(change, "Changed since the golden: "))
    failed = [check for check in trial.verdict.checks if not check.passed]
    # An agent that never ran, or that raised, leaves the rest undone.
    if (
        len(failed) > 1
        and trial.run.turns
        and all(f.kind != "raised" for f in trial.verdict.faults)
    ):
        parts += [f"Not met: {check.description}\n{check.explanation}" for check in failed]
    for turn in trial.run.turns:
        if turn.error:
            exception, where = split_traceback(turn.error)
            parts.append(f"Traceback:\n{where}\n{exception}" if where else exception)
    return "\n\n".join(filter(None, parts))


def change_text(change: Change, lead: str) -> str:
    """Return a change's title after the words *lead*, with its first few lines below."""
    lines = list(change.lines[:_CHANGE_LINES])
    if len(change.lines) > _CHANGE_LINES:
        lines.append(f"and {len(change.lines) - _CHANGE_LINES} more lines")
    return "\n  ".join([lead + change.title, *lines])


def caveats(trial: Trial) -> list[str]:
    """Return the lines that qualify a trial's verdict: what was not checked, notes and remedies."""
    lines = [f"Not checked: {note}" for note in trial.verdict.unchecked]
    return lines + trial.verdict.remarks


def checks_text(trial: Trial) -> str:
    """Return each of a trial's checks, with its result and the judge's reasoning."""
    lines = []
    for check in trial.verdict.checks:
        status = "SKIP" if check.skipped else check.status.upper()
        lines.append(f"{status:5}  {check.description}")
        notes = [check.explanation]
        if (grade := check.grade) and (check.passed or grade.reasoning not in check.explanation):
            judge = f"judge ({grade.rating}/10)" if grade.rating else "judge"
            notes.append(f"{judge}: {grade.reasoning}")
        lines += [textwrap.indent(note, " " * 7) for note in notes if note]
    return "\n".join(lines)


def scores(report: Report) -> Rows:
    """Return the table of scores: a column for all trials, and one for each model if several."""
    reports = {"all": report}
    models = report.by(lambda trial: trial.requested_model or "own model")
    if len(models) > 1:
        reports |= models
    columns = [_score_column(each, report.repeats) for each in reports.values()]
    rows = [["score", *reports]]
    for name in columns[0]:
        figures = [column[name] for column in columns]
        if set(figures) != {"-"}:
            rows.append([name, *figures])
    rows.append(["duration", f"{report.seconds:.1f} s", *["-"] * (len(reports) - 1)])
    return rows


def grid(report: Report, is_whole: bool = False) -> Rows:
    """Return the table of passes, with a row for each scenario and a column for each model.

    Unless *is_whole*, a long table is shortened.
    """
    models = list(dict.fromkeys(trial.requested_model for trial in report.trials))
    scenarios = report.by(lambda trial: trial.scenario)
    if len(scenarios) > _WHOLE_GRID and not is_whole:
        scenarios = _merge_uniform_rows(scenarios, report)
    rows = [["scenario", *(model or "passed" for model in models)]]
    for name, row in scenarios.items():
        cells = row.by(lambda trial: trial.requested_model)
        rows.append(
            [with_flaky_mark(name, report), *(_grid_cell(cells.get(model)) for model in models)]
        )
    return rows


def _merge_uniform_rows(scenarios: dict[str, Report], report: Report) -> dict[str, Report]:
    """Merge the scenarios that always passed into one row, and likewise for fail and error."""
    rows = dict(scenarios)
    for status, verb in {"fail": "failed", "error": "errored", "pass": "passed"}.items():
        alike = [name for name, row in rows.items() if row.counts[status] == len(row.trials)]
        alike = [name for name in alike if name in scenarios and name not in report.flaky]
        if len(alike) >= _FEWEST_FOLDED:
            trials = [trial for name in alike for trial in rows.pop(name).trials]
            rows[f"({len(alike)} that always {verb})"] = Report(tuple(trials))
    return rows


def with_flaky_mark(scenario: str, report: Report) -> str:
    """Return a scenario's name, and say if it has been flaky in recent replays."""
    return f"{scenario} (flaky)" if scenario in report.flaky else scenario


def _grid_cell(cell: Report | None) -> str:
    """Return how many of a scenario's trials with one model passed, with errors and rating."""
    if cell is None:
        return "-"
    parts = [str(cell.tally)]
    if errors := cell.counts["error"]:
        parts.append(f"{errors} errored")
    if cell.rating:
        parts.append(f"rated {cell.rating:.1f}")
    return ", ".join(parts)


def _score_column(report: Report, k: int) -> dict[str, str]:
    """Return a report's scores as text, by name. *k* is the number of trials per scenario."""

    def share(value: float | None) -> str:
        return "-" if value is None else f"{value:.2f}"

    played = [trial for trial in report.trials if trial.user_tokens]
    low, high = report.interval
    spread = "" if report.rating_spread is None else f" ± {report.rating_spread:.1f}"
    return {
        **{status: str(count) for status, count in report.counts.items()},
        "accuracy": share(report.accuracy if report.trials else None),
        "95% interval": f"{low:.2f} to {high:.2f}" if report.trials else "-",
        "consistency": share(report.consistency),
        f"pass^{k}": share(report.pass_k(k) if k > 1 else None),
        "rating": f"{report.rating:.1f}{spread}" if report.rating else "-",
        "tokens": f"{report.tokens:,}" if report.tokens else "-",
        "cost": cost_text(report.cost),
        "adaptive user's tokens": f"{sum(t.user_tokens for t in played):,}" if played else "-",
        "adaptive user's cost": cost_text(total_cost(trial.user_cost for trial in played)),
    }


# Progress

_BAR = 20


class ProgressLine:
    """Counts the finished trials, and words the line that shows how far a replay is."""

    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()
        self._tokens = 0
        self._cost: float | None = 0.0
        """None once a price was unknown. Tokens are then shown in its place."""

    def add(self, trial: Trial) -> None:
        self._counts[trial.verdict.status] += 1
        self._tokens += trial.tokens
        if trial.tokens and self._cost is not None:
            self._cost = None if trial.cost is None else self._cost + trial.cost

    def line(self, total: int, seconds: float) -> str:
        """Return the bar, the counts, the cost so far, and an estimate of the time left."""
        done = self._counts.total()
        parts = [f"{self._counts['fail']} failing"]
        if errors := self._counts["error"]:
            parts.append(f"{errors} errored")
        if self._tokens:
            parts.append(f"{self._tokens:,} tokens" if self._cost is None else f"${self._cost:.2f}")
        if 0 < done < total:
            parts.append(f"{_duration(seconds / done * (total - done))} left")
        bar = "#" * (_BAR * done // total)
        return f"[{bar:-<{_BAR}}] {done}/{total}  {', '.join(parts)} "


def _duration(seconds: float) -> str:
    return f"{max(seconds, 1):.0f} s" if seconds < 100 else f"{seconds / 60:.0f} min"
