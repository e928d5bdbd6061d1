"""A baseline: how often each scenario passed on a day when the agent was known to be good.

It holds only counts, so that it is small enough to commit and to review. A scenario has a count
for each mode and model that it was tried with, since a pass means something else in each mode.
"""

from collections.abc import Mapping
from typing import NamedTuple

from attrs import frozen

from replaykit._reports.statistics import Tally
from replaykit.criteria._evaluate import Mode


class Cell(NamedTuple):
    """One scenario, tried in one way."""

    scenario: str
    mode: Mode
    model: str | None = None
    """The override. None is the agent's own model."""

    def __str__(self) -> str:
        return f"{self.scenario} [{self.model}]" if self.model else self.scenario


@frozen
class Mark:
    """What one cell achieved."""

    tally: Tally
    fingerprint: str | None = None
    """That of the scenario at the time, which tells whether it has been edited since."""


@frozen
class Baseline:
    marks: Mapping[Cell, Mark]

    def mark_for(self, cell: Cell) -> Mark | None:
        """A model that has no mark of its own is held to that of the agent's usual model."""
        return self.marks.get(cell) or self.marks.get(cell._replace(model=None))
