"""Add what is written rather than recorded: a scenario, or a rubric."""

from collections.abc import Sequence
from typing import Any

from replaykit._errors import ScenarioError, UsageError
from replaykit._judge.grader import draft_rubric
from replaykit._judge.models import Model, NoAnswer
from replaykit._reports.scenario import Scenario
from replaykit._runs.model import Run
from replaykit._runs.secrets.redact import Redactor
from replaykit._store.editing import write_scenario
from replaykit._store.project import Project
from replaykit._store.saving import save_rubric
from replaykit._store.scenarios import read_scenario, sole_agent
from replaykit.criteria import Rubric


def add_rubric(scenario: Scenario, judge: Model) -> Scenario:
    """Have the judge draft a rubric from the golden, unless there is one."""
    if not scenario.rubrics:
        try:
            save_rubric(scenario.path.parent, draft_rubric(scenario.basis, judge))
        except NoAnswer as error:
            raise ScenarioError(f"{scenario.name} was saved, but with no rubric: {error}") from None
    return read_scenario(scenario.path.parent)


def add_scenario(
    project: Project,
    name: str,
    *,
    agent: str | None = None,
    message: str | Sequence[str] = (),
    rubric: str | None = None,
    min_rating: int | None = None,
    source: str = "written",
    sample: Run | None = None,
    criteria: Sequence[dict[str, Any]] = (),
    **keys: Any,
) -> Scenario:
    """The other *keys* are those of a scenario file. A *sample* supplies inputs and results."""
    if min_rating and not rubric:
        raise UsageError("A minimum rating needs a rubric to rate by.")
    messages = [message] if isinstance(message, str) else list(message)
    rubrics = [Rubric(text=rubric, min_rating=min_rating).to_dict()] if rubric else []
    texts = {"message": messages[0] if len(messages) == 1 else messages, **keys}
    texts = Redactor(project.settings.redact).redact({**texts, "criteria": [*criteria, *rubrics]})
    agent = agent or (None if project.settings.agent else sole_agent(project))
    return write_scenario(project, name, {"agent": agent, "source": source, **texts}, sample)
