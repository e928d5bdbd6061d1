"""Print a replay as it goes, and write its files."""

import sys
from collections.abc import Mapping
from pathlib import Path

import click

from replaykit._cli.common import say, say_trial
from replaykit._errors import UsageError
from replaykit._replay.runner import Replay
from replaykit._reports.report import STATUSES, Report, Trial
from replaykit._views.junit import junit_xml
from replaykit._views.markdown import markdown_summary
from replaykit._views.results import accept_hint, cost_text, counts_text, grid, scores
from replaykit._views.terminal import table

_BAR = 20


class Progress:
    """A row for each trial and, on a terminal, a line below them that says how far it is."""

    def __init__(self, planned: Replay, with_rows: bool) -> None:
        self._planned = planned
        self._with_rows = with_rows
        self._counts = dict.fromkeys(STATUSES, 0)

    def __enter__(self) -> "Progress":
        self._draw()
        return self

    def __exit__(self, *exc_info: object) -> None:
        self._replace_line("")

    def add(self, trial: Trial) -> None:
        self._counts[trial.verdict.status] += 1
        self._replace_line("")
        if self._with_rows:
            options = self._planned.options
            say_trial(trial, numbered=options.trials > 1)
            if hint := accept_hint(options.project, trial, numbered=options.trials > 1):
                say(f"  {hint}")
        self._draw()

    def _draw(self) -> None:
        done, total = sum(self._counts.values()), self._planned.total
        bar = "#" * (_BAR * done // total)
        self._replace_line(f"[{bar:-<{_BAR}}] {done}/{total}  {counts_text(self._counts)} ")

    def _replace_line(self, text: str) -> None:
        if sys.stderr.isatty():
            click.echo(f"\r\x1b[K{text}", nl=False, err=True)


def say_scores(report: Report) -> None:
    if len(report.models) > 1 or report.repeats > 1:
        say(f"\n{table(grid(report))}")
    if len(report.trials) > 1:
        say(f"\n{table(scores(report))}")
    elif report.tokens:  # One trial has no statistics.
        cost = "" if report.cost is None else f", {cost_text(report.cost)}"
        say(f"\n{report.tokens:,} tokens{cost}")
    say(f"\n{report.summary}", bold=True)


def write_report(report: Report, files: Mapping[str, Path]) -> None:
    for kind, path in files.items():
        _write(path, FORMATS[kind](report))


def clear_files(files: Mapping[str, Path]) -> None:
    """A bad path should cost no trial, and a replay that is killed should leave no old result."""
    for path in files.values():
        _write(path, "")


def _write(path: Path, text: str) -> None:
    """In place, because a CI system may have handed us a pipe or a mounted file."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8", errors="backslashreplace")
    except OSError as error:
        raise UsageError(f"{path} cannot be written: {error.strerror}. Choose another.") from None


def _html(report: Report) -> str:
    from replaykit._views.html import report_page

    return report_page(report)


FORMATS = {"junit": junit_xml, "markdown": markdown_summary, "html": _html}
