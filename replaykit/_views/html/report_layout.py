"""How a report is set out. What went wrong comes first."""

from typing import NamedTuple

from replaykit._reports.report import Report, Trial

_ORDER = {"fail": 0, "error": 1, "pass": 2}


class Entry(NamedTuple):
    anchor: str
    """Its id on a page. No recorded text goes into it."""
    status: str
    trial: Trial


class Cell(NamedTuple):
    scores: Report
    entries: list[Entry]


class Grid(NamedTuple):
    models: dict[str | None, Report]
    """Each column's scores, by the override that it ran with."""
    scenarios: dict[str, list[Cell | None]]


def worst_first(report: Report) -> list[Entry]:
    entries = [Entry(f"trial-{n}", t.verdict.status, t) for n, t in enumerate(report.trials, 1)]
    return sorted(entries, key=lambda entry: _ORDER[entry.status])


def grid_of(report: Report) -> Grid:
    models = report.by(lambda trial: trial.requested_model)
    groups: dict[str, dict[str | None, list[Entry]]] = {}
    for entry in worst_first(report):
        row = groups.setdefault(entry.trial.scenario, {})
        row.setdefault(entry.trial.requested_model, []).append(entry)
    return Grid(models, {name: [_cell(row.get(m)) for m in models] for name, row in groups.items()})


def _cell(entries: list[Entry] | None) -> Cell | None:
    return Cell(Report(tuple(entry.trial for entry in entries)), entries) if entries else None
