"""Bring in the judge, once a trial has met all its other criteria. Its model plays users too."""

from collections.abc import Iterator

from replaykit._errors import UsageError
from replaykit._judge.grader import Judge, JudgeFunction, grade
from replaykit._judge.models import Model, open_model
from replaykit._replay.driving.importing import import_function
from replaykit._reports.scenario import Scenario
from replaykit._runs.model import Run
from replaykit._store.project import Project
from replaykit.criteria._verdict import Check


def find_judge(given: JudgeFunction | None, project: Project) -> Judge:
    settings = project.settings.judge
    if given or settings.function:
        return given or import_function(str(settings.function), project)
    return open_model(project.settings)


def find_users_model(project: Project) -> Model:
    try:
        return open_model(project.settings)
    except UsageError as error:
        raise UsageError(f"The judge's model plays the adaptive user. {error}") from None


def rubric_checks(scenario: Scenario, run: Run, judge: Judge | None) -> Iterator[Check]:
    """With no judge, or once it has let us down, they are listed as skipped."""
    for rubric in scenario.rubrics:
        if judge is None:
            yield Check(rubric.describe(), skipped=True)
            continue
        yield (check := grade(rubric, run, scenario.golden, judge))
        judge = None if check.status == "error" else judge
