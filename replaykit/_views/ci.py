"""A report as JUnit XML, with a test case for each trial."""

import re
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from replaykit._run.text import inert
from replaykit._suite.project import Project
from replaykit._suite.report import Report
from replaykit._suite.trial import Trial
from replaykit._views.causes import Causes, remarks
from replaykit._views.terminal import Rows, caveats, checks_text, details, grid, heading, scores


def junit_xml(report: Report) -> str:
    root = Element("testsuites")
    suite = _add(root, "testsuite", name="replaykit", time=f"{report.seconds:.3f}")
    properties = _add(suite, "properties")
    for name in ("accuracy", "consistency", "tokens", "cost", "commit"):
        if (value := getattr(report, name)) is not None:
            _add(properties, "property", name=name, value=str(value))
    for trial in report.trials:
        _add_case(suite, trial, numbered=report.repeats > 1)
    if report.stopped:  # Or else a replay that was cut short would look green.
        case = _add(suite, "testcase", classname="replaykit", name="all trials ran")
        _add(case, "error", message=report.stopped)
    for total, path in {"tests": "testcase", "failures": "*/failure", "errors": "*/error"}.items():
        suite.set(total, str(len(suite.findall(path))))
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{ElementTree.tostring(root, "unicode")}\n'


def _add_case(suite: Element, trial: Trial, numbered: bool) -> None:
    name, seconds = heading(trial, numbered), f"{trial.run.seconds:.3f}"
    case = _add(suite, "testcase", classname=f"replaykit.{trial.set}", name=name, time=seconds)
    if not trial.verdict.passed:
        tag = "failure" if trial.verdict.status == "fail" else "error"
        explanation = trial.verdict.explanation
        _add(case, tag, f"{explanation}\n\n{details(trial)}".rstrip(), message=explanation)
    _add(case, "system-out", "\n".join([checks_text(trial), *caveats(trial)]))


def _add(parent: Element, tag: str, text: str = "", **attributes: str) -> Element:
    """ElementTree escapes markup, but lets through characters that XML forbids."""
    element = SubElement(parent, tag, {name: inert(value) for name, value in attributes.items()})
    element.text = inert(text)
    return element


# A report as Markdown, for a CI summary or a pull request.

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
