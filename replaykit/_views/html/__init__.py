"""Runs, diffs and reports as HTML. The macros in `templates/` serve notebooks and pages alike."""

from replaykit._reports.report import Report, Trial
from replaykit._reports.scenario import Scenario
from replaykit._runs.model import Run
from replaykit._store.project import Project
from replaykit._views.html.environment import environment
from replaykit.criteria._diff.compare import Diff

__all__ = ["draw", "environment", "report_page"]

_KINDS = {Run: "run", Scenario: "scenario", Diff: "diff", Trial: "trial", Report: "report"}


def draw(thing: object) -> str:
    """A fragment for a notebook, with styles that reach nothing around it."""
    kind = next(name for cls, name in _KINDS.items() if isinstance(thing, cls))
    return environment().get_template("fragment.html").render(kind=kind, thing=thing)


def report_page(report: Report, project: Project | None = None) -> str:
    """A page that needs no other file, and may load none."""
    return environment().get_template("report_page.html").render(report=report, project=project)
