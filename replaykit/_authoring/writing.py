"""Make a scenario without recording it: from written keys, or from a run that already happened.

Such a run is a thread that production captured, or a chat that has ended. To *promote* it is to
make it a golden or, if it went wrong, the sample of a written scenario.
"""

import warnings
from collections.abc import Callable, Sequence
from typing import Any

from attrs import evolve

from replaykit._authoring.cautions import cautions
from replaykit._authoring.draft import DraftSession
from replaykit._errors import RecordingError, ReplaykitWarning, ScenarioError, UsageError
from replaykit._llm.client import NoAnswer, open_model
from replaykit._llm.judge import draft_rubric
from replaykit._options import Mode
from replaykit._production.threads import read_thread
from replaykit._remedies import Remedy
from replaykit._run.model import Run
from replaykit._run.stand_ins import with_new_stand_ins
from replaykit._suite.editor import edit_scenario, write_scenario
from replaykit._suite.project import Project
from replaykit._suite.scenario import EVERY_TOOL, Scenario
from replaykit._suite.scenario_file import read_scenario, sole_agent
from replaykit.criteria import Rubric
from replaykit.criteria._calls import CallsAny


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
    vet: Callable[[Scenario], None] | None = None,
    **keys: Any,
) -> Scenario:
    """Save a written scenario, with its secrets redacted.

    The other *keys* are those of a scenario file. A *sample* supplies inputs and tool results.
    *vet* is shown the scenario before it is saved, and may raise to refuse it.
    """
    if min_rating and not rubric:
        raise UsageError("A minimum rating needs a rubric to rate by.")
    messages = [message] if isinstance(message, str) else list(message)
    rubrics = [Rubric(text=rubric, min_rating=min_rating).to_dict()] if rubric else []
    if source == "written" and keys.get("set") == "edge" and keys.get("expected_tools"):
        # An edge scenario need not call its `expected_tools`, but whoever typed them meant it.
        criteria = [*criteria, CallsAny(tools=tuple(keys["expected_tools"])).to_dict()]
    texts = {"message": messages[0] if len(messages) == 1 else messages, **keys}
    texts = project.redactor().redact({**texts, "criteria": [*criteria, *rubrics]})
    agent = agent or (None if project.settings.agent else sole_agent(project))
    return write_scenario(project, name, {"agent": agent, "source": source, **texts}, sample, vet)


def promote_thread(
    project: Project,
    name: str,
    thread_id: str,
    *,
    bad: bool = False,
    rubric: str | None = None,
    agent: str | None = None,
    force: bool = False,
) -> Scenario:
    """Make a scenario of a captured thread. A bad one only lends its inputs and tool results.

    The e-mail addresses and phone numbers in it are a customer's, so they get stand-ins.

    Args:
        thread_id: Its id, the start of that, or `last`.
        bad: Whether it went wrong although nothing raised.
        rubric: What should happen, for the judge.
        agent: The import path to use in place of the one that production had.
        force: Let a good thread replace the golden of an existing scenario.
    """
    thread, run = read_thread(project, thread_id)
    run = evolve(run, agent=agent or run.agent)
    if project.settings.redact.enabled:
        (run, rubric), contacts = with_new_stand_ins((run, rubric), project.settings.redact.keep)
        run = evolve(run, contacts=contacts)
    if bad or thread.status == "failed":
        made = promote_run(project, name, run, bad=True, rubric=rubric, mode="safe")
        if not thread.whole:
            caution = f"{name}: the thread was stored only in part, so turns may be missing."
            warnings.warn(caution, ReplaykitWarning, stacklevel=2)
        return made
    if thread.status != "ok" or not thread.whole:
        why = "was cut short" if thread.whole else "was not stored whole"
        raise RecordingError(
            f"{name} was not saved: thread {thread.id} {why}, so it cannot be a golden.",
            Remedy("promote as bad"),
        )
    return promote_run(project, name, run, bad=False, rubric=rubric, force=force, mode="safe")


def promote_run(
    project: Project,
    name: str,
    run: Run,
    *,
    bad: bool,
    rubric: str | None,
    force: bool = False,
    mode: Mode | None = None,
) -> Scenario:
    """Save a redacted run as a golden or, if it is *bad*, as a written scenario's sample."""
    if bad:
        tools = {EVERY_TOOL: {"use": "recorded"}}
        return add_scenario(
            project, name, agent=run.agent, rubric=rubric, sample=run, tools=tools, mode=mode
        )
    draft = DraftSession(name, project, force)
    judged = Rubric(text=draft.redact(rubric)) if rubric else None  # A fault in it saves nothing.
    scenario = draft.save(run, mode)
    if judged is None:
        return scenario
    with edit_scenario(scenario.path.parent) as editor:
        editor.add_criterion(judged)
    return read_scenario(editor.folder, project)


def input_cautions(scenario: Scenario) -> list[str]:
    """Return the warnings for a scenario that was made of a bad thread."""
    found = cautions(scenario)
    if scenario.is_smoke_test:
        found.append(
            f"{scenario.name}: any trial that ends without an error will pass. "
            "Add a criterion or a rubric that says what should happen."
        )
    return found


def add_rubric(project: Project, scenario: Scenario) -> Scenario:
    """Have the judge draft a rubric from the golden, unless there is one."""
    if not any(isinstance(each, Rubric) for each in scenario.file_criteria):
        try:
            rubric = draft_rubric(scenario.basis, open_model(project.settings, scenario.golden))
        except (NoAnswer, UsageError) as error:
            raise ScenarioError(f"{scenario.name} was saved, but with no rubric: {error}") from None
        with edit_scenario(scenario.path.parent) as editor:
            editor.add_criterion(rubric, comment="Drafted by the judge.")
    return read_scenario(scenario.path.parent, project)
