"""What changed between two reports, and whether chance could explain it."""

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
    shifts: tuple[Shift, ...]
    unpaired: tuple[str, ...]
    """The scenarios that one of the reports lacks, or has only errors for."""

    @classmethod
    def of(cls, before: Report, after: Report) -> "Comparison":
        """Like is set against like where the reports share a model. Otherwise models are pooled."""
        first, second = ({t.requested_model for t in each.trials} for each in (before, after))
        old, new = (_tallies(each, by_model=bool(first & second)) for each in (before, after))
        none = Tally(0, 0)
        shifts = [Shift(name, old.get(name, none), new.get(name, none)) for name in old | new]
        return cls(
            tuple(each for each in shifts if each.before.trials and each.after.trials),
            tuple(each.scenario for each in shifts if none in (each.before, each.after)),
        )

    @property
    def p_value(self) -> float:
        """Of the net change over all scenarios."""
        return p_value((each.before, each.after) for each in self.shifts)


def _tallies(report: Report, by_model: bool) -> dict[str, Tally]:
    """Errored trials are left out, because they say nothing about the agent."""
    cells = report.by(lambda trial: trial.label if by_model else trial.scenario)
    counts = {name: cell.counts for name, cell in cells.items()}
    return {name: Tally(each["pass"], each["pass"] + each["fail"]) for name, each in counts.items()}
