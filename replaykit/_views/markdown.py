"""A report as Markdown, for a CI summary or a pull request."""

import re

from replaykit._reports.report import Report, Trial
from replaykit._store.project import Project
from replaykit._views.causes import Causes, remarks
from replaykit._views.results import Rows, details, grid, heading, scores
from replaykit._views.terminal import inert

_MARKUP = re.compile(r"[\\`*_\[\]<>|&~#!$@:]|(?<=www)\.")
# GitHub refuses a summary of more than 1 MiB.
_FAILURES_SHOWN, _LONGEST_FAILURE = 50, 4000


def markdown_summary(report: Report, project: Project | None = None) -> str:
    """The gate and the causes come first. Then the scores, and each trial that did not pass."""
    blocks = [f"## replaykit: {_text(report.summary)}"]
    if report.gate is not None:
        blocks += map(_text, str(report.gate).splitlines())
    causes = Causes(report, project)
    for group in report.groups[:_FAILURES_SHOWN]:
        blocks += [f"### {_text(str(group))}", _fenced(causes.body(group))]
    blocks += map(_text, remarks(report))
    blocks.append(_table(scores(report)))
    if report.trials:
        blocks.append(_table(grid(report)))
    if smoke := dict.fromkeys(trial.scenario for trial in report.trials if trial.is_smoke_test):
        blocks.append(f"Smoke tests, with no criteria: {_text(', '.join(smoke))}")
    wrong = [trial for trial in report.trials if not trial.verdict.passed]
    blocks += [_failure(trial, report.repeats > 1) for trial in wrong[:_FAILURES_SHOWN]]
    if rest := wrong[_FAILURES_SHOWN:]:
        blocks.append(f"{len(rest)} more did not pass.")
    return "\n\n".join(blocks) + "\n"


def _failure(trial: Trial, numbered: bool) -> str:
    title = f"#### {trial.verdict.status.upper()} {_text(heading(trial, numbered))}"
    text = f"{trial.verdict.explanation}\n\n{details(trial)}"
    return f"{title}\n\n{_fenced(text)}"


def _fenced(text: str) -> str:
    """The fence is longer than any run of backticks inside it."""
    text = inert(text.rstrip())
    if len(text) > _LONGEST_FAILURE:
        text = f"{text[:_LONGEST_FAILURE]}…"
    fence = "`" * max([3, *(len(ticks) + 1 for ticks in re.findall("`+", text))])
    return f"{fence}text\n{text}\n{fence}"


def _table(rows: Rows) -> str:
    first, *rest = (f"| {' | '.join(map(_text, row))} |" for row in rows)
    return "\n".join([first, "|" + "---|" * len(rows[0]), *rest])


def _text(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", " ".join(inert(text).split()))
