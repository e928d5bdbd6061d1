"""A report in the formats that CI systems read: JUnit XML, and a Markdown summary.

Recorded text can hold anything, so it is escaped or fenced before it goes into either.
"""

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
    """Return a report as JUnit XML, with a test case for each trial."""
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
    """Add a trial's test case, with its failure or error if it has one."""
    name, seconds = heading(trial, numbered), f"{trial.run.seconds:.3f}"
    case = _add(suite, "testcase", classname=f"replaykit.{trial.set}", name=name, time=seconds)
    if not trial.verdict.passed:
        tag = "failure" if trial.verdict.status == "fail" else "error"
        explanation = trial.verdict.explanation
        _add(case, tag, f"{explanation}\n\n{details(trial)}".rstrip(), message=explanation)
    _add(case, "system-out", "\n".join([checks_text(trial), *caveats(trial)]))


def _add(parent: Element, tag: str, text: str = "", **attributes: str) -> Element:
    """Add a child element. Control characters, which XML forbids, are spelt out."""
    element = SubElement(parent, tag, {name: inert(value) for name, value in attributes.items()})
    element.text = inert(text)
    return element


# Markdown

_MARKUP = re.compile(r"[\\`*_\[\]<>|&~#!$@:]|(?<=www)\.")
# GitHub refuses a summary of more than 1 MiB.
_FAILURES_SHOWN, _LONGEST_FAILURE = 50, 4000


def markdown_summary(report: Report, project: Project | None = None) -> str:
    """Return a report as Markdown: the gate, the causes, the scores, and each failed trial."""
    blocks = [f"## replaykit: {_escaped(report.summary)}"]
    if report.gate is not None:
        blocks += map(_escaped, str(report.gate).splitlines())
    causes = Causes(report, project)
    for group in report.groups[:_FAILURES_SHOWN]:
        blocks += [f"### {_escaped(str(group))}", _fenced(causes.body(group))]
    blocks += map(_escaped, remarks(report))
    blocks.append(_table(scores(report)))
    if report.trials:
        blocks.append(_table(grid(report)))
    if smoke := dict.fromkeys(trial.scenario for trial in report.trials if trial.is_smoke_test):
        blocks.append(f"Smoke tests, with no criteria: {_escaped(', '.join(smoke))}")
    wrong = [trial for trial in report.trials if not trial.verdict.passed]
    blocks += [_failure(trial, report.repeats > 1) for trial in wrong[:_FAILURES_SHOWN]]
    if rest := wrong[_FAILURES_SHOWN:]:
        blocks.append(f"{len(rest)} more did not pass.")
    return "\n\n".join(blocks) + "\n"


def _failure(trial: Trial, numbered: bool) -> str:
    title = f"#### {trial.verdict.status.upper()} {_escaped(heading(trial, numbered))}"
    text = f"{trial.verdict.explanation}\n\n{details(trial)}"
    return f"{title}\n\n{_fenced(text)}"


def _fenced(text: str) -> str:
    """Return a text as a code block, whose fence is longer than any run of backticks in it."""
    text = inert(text.rstrip())
    if len(text) > _LONGEST_FAILURE:
        text = f"{text[:_LONGEST_FAILURE]}…"
    fence = "`" * max([3, *(len(ticks) + 1 for ticks in re.findall("`+", text))])
    return f"{fence}text\n{text}\n{fence}"


def _table(rows: Rows) -> str:
    first, *rest = (f"| {' | '.join(map(_escaped, row))} |" for row in rows)
    return "\n".join([first, "|" + "---|" * len(rows[0]), *rest])


def _escaped(text: str) -> str:
    """Return a text on one line, with all that Markdown would interpret escaped."""
    return _MARKUP.sub(r"\\\g<0>", " ".join(inert(text).split()))
