"""What changed between two reports, and whether chance could explain it.

This is for looking at: it tests for a change in either direction, and does not correct for the
number of scenarios. The gate, which decides an exit code, does.
"""

from typing import Literal

from attrs import frozen

from replaykit._reports.report import Report
from replaykit._reports.statistics import Tally, p_value

NOISE = 0.05
"""A change with a p-value below this is taken for more than noise."""


@frozen
class Shift:
    """One scenario, before and after."""

    scenario: str
    before: Tally
    after: Tally

    @property
    def kind(self) -> Literal["broke", "worse", "same", "better", "healed"]:
        if self.after.rate < self.before.rate:
            return "broke" if self.before.rate == 1 else "worse"
        if self.after.rate > self.before.rate:
            return "healed" if self.after.rate == 1 else "better"
        return "same"

    @property
    def p_value(self) -> float:
        return p_value([(self.before, self.after)])


@frozen
class Comparison:
    """Two reports, scenario by scenario. Make one with `of`."""

    shifts: tuple[Shift, ...]
    unpaired: tuple[str, ...]
    """The scenarios that one of the reports lacks, or has only errors for."""

    @classmethod
    def of(cls, before: Report, after: Report) -> "Comparison":
        """Like is set against like where the reports share a model. Otherwise models are pooled."""
        old_models = {trial.requested_model for trial in before.trials}
        by_model = any(trial.requested_model in old_models for trial in after.trials)
        old, new = _tallies(before, by_model), _tallies(after, by_model)
        shifts, unpaired = [], []
        for name in old | new:
            shift = Shift(name, old.get(name, Tally(0, 0)), new.get(name, Tally(0, 0)))
            if shift.before.trials and shift.after.trials:
                shifts.append(shift)
            else:
                unpaired.append(name)
        return cls(tuple(shifts), tuple(unpaired))

    @property
    def p_value(self) -> float:
        """Of the net change over all scenarios."""
        return p_value((each.before, each.after) for each in self.shifts)


def _tallies(report: Report, by_model: bool) -> dict[str, Tally]:
    """Errored trials are left out, because they say nothing about the agent."""
    cells = report.by(lambda trial: trial.label if by_model else trial.scenario)
    tallies = {}
    for name, cell in cells.items():
        counts = cell.counts
        tallies[name] = Tally(counts["pass"], counts["pass"] + counts["fail"])
    return tallies
