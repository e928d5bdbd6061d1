"""`replaykit.record`: make a scenario from a conversation."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from replaykit._authoring.chat import Chat
from replaykit._authoring.checking.cautions import (
    cautions,
    invented_values,
    missed_calls,
    refused_in_replays,
)
from replaykit._authoring.draft import DraftScope
from replaykit._authoring.refining.scenarios import refine_recorded
from replaykit._errors import BlindSpotWarning, ReplaykitWarning, UsageError
from replaykit._replay.blind_spots import blind_spots
from replaykit._replay.driving.targets import Agent, find_target
from replaykit._reports.scenario import Scenario
from replaykit._runs.model import Run
from replaykit._store.project import Project, Root


class Recording:
    """A conversation that is being recorded."""

    def __init__(self, draft: DraftScope, chat: Chat | None) -> None:
        self.scenario: Scenario | None = None
        """The scenario, once it has been saved."""
        self._draft = draft
        self._chat = chat

    @property
    def run(self) -> Run:
        """What has been recorded so far."""
        return self._draft.run()

    def say(self, message: str) -> Any:
        """Take a turn with the agent that `record` was given, and return its reply."""
        if self._chat is None:
            raise UsageError("To say something, name the agent: replaykit.record(name, agent=...).")
        return self._chat.say(message).output


@contextmanager
def record(
    name: str,
    *,
    root: Root = None,
    force: bool = False,
    agent: Agent | None = None,
    refine: bool | None = None,
) -> Iterator[Recording]:
    """Record each call to an agent inside the block as a turn, and save them as a scenario.

    The tools really execute. The scenario is saved if the block ends without an exception, and is
    then the `scenario` of the object that `with` gives.

    Args:
        name: What to call the scenario.
        root: The folder of scenarios. By default, `recordings` in the project.
        force: Replace the golden of an existing scenario. The user's own criteria stay.
        agent: A framework's agent, a function or an import path, to talk to with `say`.
        refine: Have the judge's model refine the criteria. By default, the `refine` setting.
    """
    project = Project.find(root)
    draft = DraftScope(name, project, force)
    chat = None if agent is None else Chat(draft, find_target(agent, project))
    recording = Recording(draft, chat)
    with chat.opened() if chat else draft.listening():
        yield recording
    recording.scenario = draft.save_recorded()
    if project.settings.refine if refine is None else refine:
        refined = refine_recorded(project, recording.scenario)
        recording.scenario = refined.scenario
        if refined.remarks:
            text = "\n  ".join([f"On refining {name}:", *refined.remarks])
            warnings.warn(text, ReplaykitWarning, stacklevel=3)
    scenario = recording.scenario
    unseen = [f"{name}: {spot}" for spot in blind_spots(scenario.basis)]
    unseen += refused_in_replays(scenario, project.settings.allow_unwrapped)
    unseen += missed_calls(name, draft.missed)
    for caution in dict.fromkeys([*cautions(scenario), *invented_values(scenario), *unseen]):
        category = BlindSpotWarning if caution in unseen else ReplaykitWarning
        warnings.warn(caution, category, stacklevel=3)
