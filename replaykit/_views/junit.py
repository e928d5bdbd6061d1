"""A report as JUnit XML, with a test case for each trial."""

from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from replaykit._reports.report import Report, Trial
from replaykit._views.results import caveats, checks_text, details, heading
from replaykit._views.terminal import inert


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
