"""Make a scenario of a thread that production has captured."""

import warnings

from attrs import evolve

from replaykit._authoring.cautions import cautions
from replaykit._authoring.draft import DraftScope
from replaykit._authoring.writing import add_scenario
from replaykit._errors import RecordingError, ReplaykitWarning
from replaykit._production.threads import read_thread
from replaykit._reports.scenario import EVERY_TOOL, Scenario
from replaykit._store.project import Project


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
    """A good thread becomes the golden. A bad one only lends its inputs and tool results.

    Args:
        thread_id: Its id, the start of that, or `last`.
        bad: Whether it went wrong although nothing raised.
        rubric: What should have happened instead. This also marks it as bad.
        agent: The import path to use in place of the one that production had.
        force: Let a good thread replace the golden of an existing scenario.
    """
    thread, run = read_thread(project, thread_id)
    run = evolve(run, agent=agent or run.agent)
    if bad or rubric or thread.status == "failed":
        tools = {EVERY_TOOL: {"use": "recorded"}}
        made = add_scenario(project, name, agent=run.agent, rubric=rubric, sample=run, tools=tools)
        if not thread.whole:
            caution = f"{name}: the thread was stored only in part, so turns may be missing."
            warnings.warn(caution, ReplaykitWarning, stacklevel=2)
        return made
    if thread.status != "ok" or not thread.whole:
        why = "was cut short" if thread.whole else "was not stored whole"
        raise RecordingError(
            f"{name} was not saved: thread {thread.id} {why}, so it cannot be a golden. "
            "To make a written scenario of what there is, use --bad."
        )
    return DraftScope(name, project, force).save(run)


def input_cautions(scenario: Scenario) -> list[str]:
    """What to hear about a scenario that was made of a bad thread."""
    found = cautions(scenario)
    if scenario.is_smoke_test:
        found.append(
            f"{scenario.name}: any trial that ends without an error will pass. "
            "Add a criterion or a rubric that says what should happen."
        )
    return found
