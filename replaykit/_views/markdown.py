"""A report as Markdown, for a CI summary or a pull request."""

import re

from replaykit._reports.report import Report, Trial
from replaykit._views.results import Rows, details, grid, heading, scores
from replaykit._views.terminal import inert

_MARKUP = re.compile(r"[\\`*_\[\]<>|&~#!$@:]|(?<=www)\.")
# GitHub refuses a summary of more than 1 MiB.
_FAILURES_SHOWN, _LONGEST_FAILURE = 50, 4000


def markdown_summary(report: Report) -> str:
    blocks = [f"## replaykit: {_text(report.summary)}", _table(scores(report))]
    blocks += [_table(grid(report))] if report.trials else []
    if smoke := dict.fromkeys(trial.scenario for trial in report.trials if trial.is_smoke_test):
        blocks.append(f"Smoke tests, with no criteria: {_text(', '.join(smoke))}")
    wrong = [trial for trial in report.trials if not trial.verdict.passed]
    blocks += [_failure(trial, report.repeats > 1) for trial in wrong[:_FAILURES_SHOWN]]
    if rest := wrong[_FAILURES_SHOWN:]:
        blocks.append(f"{len(rest)} more did not pass.")
    return "\n\n".join(blocks) + "\n"


def _failure(trial: Trial, numbered: bool) -> str:
    text = inert(f"{trial.verdict.explanation}\n\n{details(trial)}".rstrip())
    text = text[:_LONGEST_FAILURE] + "…" * (len(text) > _LONGEST_FAILURE)
    fence = "`" * max([3, *(len(ticks) + 1 for ticks in re.findall("`+", text))])
    title = f"### {trial.verdict.status.upper()} {_text(heading(trial, numbered))}"
    return f"{title}\n\n{fence}text\n{text}\n{fence}"


def _table(rows: Rows) -> str:
    first, *rest = (f"| {' | '.join(map(_text, row))} |" for row in rows)
    return "\n".join([first, "|" + "---|" * len(rows[0]), *rest])


def _text(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", " ".join(inert(text).split()))
