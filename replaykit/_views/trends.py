"""The history, and comparisons within it, as text for a terminal."""

import datetime as dt
from collections.abc import Iterable, Sequence

from replaykit._suite.report import NOISE, Comparison, Report, Summary
from replaykit._views.terminal import cost_text, table

_BARS = "▁▂▃▄▅▆▇█"


def sparkline(shares: Iterable[float]) -> str:
    """Return a bar for each share. The scale is fixed, and only 1 gets a full bar."""
    return "".join(_BARS[int(share * (len(_BARS) - 1))] for share in shares)


def history_text(summaries: Sequence[Summary]) -> str:
    """Return a table of reports, with the trend of their accuracy below it."""
    header = "REPORT WHEN PASS FAIL ERROR ACCURACY MODE MODEL VERSION COMMIT TIME COST NOTE"
    rows = [_history_row(each) for each in summaries]
    trend = sparkline(each.accuracy for each in reversed(summaries))
    return f"{table([header.split(), *rows])}\n\nAccuracy, oldest first: {trend}"


def report_heading(report: Report) -> str:
    """Return a line with a report's number, time, modes, models, versions and commit."""
    modes = dict.fromkeys(trial.mode for trial in report.trials)
    facts = [
        local_time(report.finished or ""),
        *modes,
        *report.models,
        *report.versions,
        report.commit,
    ]
    return f"Report {report.id}: {', '.join(filter(None, facts))}"


def comparison_text(before: Report, after: Report, comparison: Comparison) -> str:
    """Return two reports' totals, and a row for each scenario that changed between them."""
    lines = []
    for report in (before, after):
        lines.append(report_heading(report))
        lines.append(f"  {report.summary}; accuracy {report.accuracy:.2f}")
    rows = [
        [each.kind, each.scenario, f"{each.before} → {each.after}", _noise(each.p_value)]
        for each in comparison.shifts
        if each.kind != "same"
    ]
    lines.append("")
    if rows:
        lines += [table(rows), ""]
    if comparison.unpaired:
        lines.append(f"Missing or errored on one side: {', '.join(comparison.unpaired)}.")
    if not comparison.shifts:
        return "\n".join([*lines, "No scenario has a verdict in both reports."])
    net = f" The net change: {_noise(comparison.p_value)}." if rows else ""
    return "\n".join([*lines, f"{len(rows)} of {len(comparison.shifts)} changed.{net}"])


def _history_row(summary: Summary) -> list[str]:
    notes = [summary.stopped] if summary.stopped else []
    if summary.auto_fixed:
        notes.append("auto-fixed")
    return [
        str(summary.id),
        local_time(summary.finished),
        *map(str, summary.counts.values()),
        f"{summary.accuracy:.2f}",
        ", ".join(summary.modes) or "-",
        ", ".join(summary.models) or "-",
        ", ".join(summary.versions) or "-",
        summary.commit or "-",
        f"{summary.seconds:.1f} s",
        cost_text(summary.cost),
        ", ".join(notes),
    ]


def _noise(p_value: float) -> str:
    """Say whether chance could explain a difference with this p-value."""
    return f"{'more than noise' if p_value < NOISE else 'could be noise'} (p = {p_value:.2g})"


def local_time(moment: str) -> str:
    """Format an ISO timestamp in the local time zone. An empty one stays empty."""
    return moment and f"{dt.datetime.fromisoformat(moment).astimezone():%Y-%m-%d %H:%M}"
