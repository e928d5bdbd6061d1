"""`replaykit.record`: make a scenario from a conversation."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from replaykit._authoring.cautions import cautions
from replaykit._authoring.draft import DraftScope
from replaykit._errors import ReplaykitWarning
from replaykit._reports.scenario import Scenario
from replaykit._runs.model import Run
from replaykit._store.project import Project, Root


class Recording:
    def __init__(self, draft: DraftScope) -> None:
        self.scenario: Scenario | None = None
        """The scenario, once it has been saved."""
        self._draft = draft

    @property
    def run(self) -> Run:
        """What has been recorded so far."""
        return self._draft.run()


@contextmanager
def record(name: str, *, root: Root = None, force: bool = False) -> Iterator[Recording]:
    """Record each call to an agent inside the block as a turn, and save them as a scenario.

    Args:
        root: The folder of scenarios. By default, `recordings` in the project.
        force: Replace the golden of an existing scenario. The user's own criteria stay.
    """
    draft = DraftScope(name, Project.find(root), force)
    recording = Recording(draft)
    with draft.listening():
        yield recording
    recording.scenario = draft.save_recorded()
    for caution in cautions(recording.scenario):
        warnings.warn(caution, ReplaykitWarning, stacklevel=3)
