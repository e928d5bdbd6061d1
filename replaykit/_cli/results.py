"""Print a replay as it goes and when it is over, and write its files.

A short replay has a row for each trial. In a long one those rows would drown the failures, so it
has a progress line instead, and then the failures by cause.
"""

import os
import shutil
import sys
from collections.abc import Callable, Mapping
from pathlib import Path

import click

from replaykit._cli.common import say, say_marked, say_trial
from replaykit._errors import UsageError
from replaykit._replay.runner import Replay
from replaykit._run import clock
from replaykit._suite.files import require_writable
from replaykit._suite.project import Project
from replaykit._suite.report import Report
from replaykit._suite.trial import Trial
from replaykit._views.causes import Causes, overview, remarks
from replaykit._views.ci import junit_xml, markdown_summary
from replaykit._views.terminal import (
    ProgressLine,
    cost_text,
    grid,
    reason,
    scores,
    table,
    tools_called,
)

MOST_ROWS = 10


class Progress:
    """Shows a running replay: a row for each trial if wanted, and a progress line below them.

    The progress line is drawn only on a terminal.
    """

    def __init__(self, planned: Replay, with_rows: bool) -> None:
        self._planned = planned
        self._with_rows = with_rows
        self._rows_said: dict[tuple[str | None, ...], int] = {}
        self._line = ProgressLine()
        self._started = clock.now()
        self._is_on_terminal = sys.stderr.isatty()

    def __enter__(self) -> "Progress":
        self._draw()
        return self

    def __exit__(self, *exc_info: object) -> None:
        self._replace_line("")

    def add(self, trial: Trial) -> None:
        """Show a trial that has finished."""
        if self._is_on_terminal:
            self._line.add(trial)
        if self._with_rows:
            self._replace_line("")
            self._say_row(trial)
        self._draw()

    def _say_row(self, trial: Trial) -> None:
        """Print a trial's row, or only refer to an earlier trial that went the same way."""
        row = trial.label, trial.model, trial.verdict.status, reason(trial), tools_called(trial)
        numbered = self._planned.options.trials > 1 or trial.is_further
        say_trial(trial, numbered, self._rows_said.get(row), self._planned.has_edge_cases)
        self._rows_said.setdefault(row, trial.number)

    def _draw(self) -> None:
        self._replace_line(self._line.line(self._planned.total, clock.now() - self._started))

    def _replace_line(self, text: str) -> None:
        if self._is_on_terminal:
            # A line that wrapped could not be taken back.
            width = shutil.get_terminal_size().columns - 1
            click.echo(f"\r\x1b[K{text[:width]}", nl=False, err=True)


def say_report(report: Report, project: Project, after_rows: bool) -> None:
    """Print a report's causes, scores and outcome.

    With *after_rows*, leave out what the rows of the trials have already said.
    """
    if after_rows and sum(len(group.trials) for group in report.groups) == 1:
        # The one failure's row has said what it is.
        follow_up = Causes(report, project).follow_up(report.groups[0])
        paragraphs = list(filter(None, [follow_up, *remarks(report, with_notes=False)]))
    else:
        paragraphs = overview(report, project, with_notes=not after_rows)
    if len(report.models) > 1 or report.repeats > 1:
        paragraphs.append(table(grid(report, is_whole=after_rows)))
    if len(report.trials) > 1:
        paragraphs.append(table(scores(report)))
    elif report.tokens:  # One trial has no statistics.
        cost = "" if report.cost is None else f", {cost_text(report.cost)}"
        played = report.trials[0].user_tokens
        share = f" ({played:,} of the tokens are the adaptive user's)" if played else ""
        paragraphs.append(f"{report.tokens:,} tokens{cost}{share}")
    if after_rows:
        say()
    for paragraph in paragraphs:
        say_marked(f"{paragraph}\n")
    say(report.summary, bold=True)
    if report.gate is not None and not report.gate.is_plain:
        say(str(report.gate))
    if len(report.groups) > 1:
        say(
            f"To go through the {len(report.groups)} causes one by one: {project.command('review')}"
        )


def write_report(report: Report, project: Project, files: Mapping[str, Path]) -> None:
    """Write the report to each file, in the format that is its key."""
    for kind, path in files.items():
        _write(path, FORMATS[kind](report, project))


def check_files(files: Mapping[str, Path]) -> None:
    """Raise if a file cannot be written. This runs first, so that a bad path wastes no trial."""
    for path in files.values():
        if not os.access(path, os.W_OK):
            require_writable(path)
            if path.exists():
                raise UsageError(f"{path} cannot be written: it is read-only. Choose another.")


def clear_files(files: Mapping[str, Path]) -> None:
    """Empty the files as the trials start, so that a replay that is killed leaves no old result."""
    for path in files.values():
        _write(path, "")


def _write(path: Path, text: str) -> None:
    """Write a file in place, since a CI system may have given us a pipe or a mounted file."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8", errors="backslashreplace")
    except OSError as error:
        raise UsageError(f"{path} cannot be written: {error.strerror}. Choose another.") from None


def _html(report: Report, project: Project) -> str:
    from replaykit._views.html import report_page

    return report_page(report, project)


FORMATS: dict[str, Callable[[Report, Project], str]] = {
    "junit": lambda report, _: junit_xml(report),
    "markdown": markdown_summary,
    "html": _html,
}
