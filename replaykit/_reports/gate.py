"""The gate: whether a replay is good enough to let a change through.

By default every trial has to pass. An agent that is right 9 times in 10 never meets that, so
there are three more lenient rules, which combine: a minimum accuracy for the suite, a floor for
each scenario, and a baseline. This is the outcome and its wording; `gate_rules` decides it.
"""

from collections.abc import Iterator, Sequence
from typing import Literal

from attrs import frozen

from replaykit._reports.baseline import Cell
from replaykit._reports.statistics import Pair, Tally
from replaykit.criteria._meaning.text import listed
from replaykit.criteria._verdict import Status

_OUTCOMES = {"pass": "The gate holds.", "fail": "The gate fails.", "error": "The gate cannot tell."}


@frozen
class Standing:
    """One cell, held to its floor and to the baseline."""

    cell: Cell
    tally: Tally
    floor: float = 0.0
    before: Tally | None = None
    """Its count in the baseline."""
    change: Literal["held", "doubt", "worse", "new"] = "held"
    chance: float | None = None
    """How often noise would give some scenario of this suite such a fall."""
    is_edited: bool = False
    """Whether the scenario's inputs or criteria have changed since the baseline."""

    @property
    def is_below_floor(self) -> bool:
        return self.tally.trials > 0 and self.tally.rate < self.floor

    @property
    def is_unproven(self) -> bool:
        """Whether it never passed, and the baseline neither excuses that nor can condemn it."""
        return self.change in ("doubt", "new") and not self.tally.passed

    def __str__(self) -> str:
        before = f"{self.before} → " if self.before else ""
        chance = f", p = {self.chance:.2g}" if self.change == "worse" and self.chance else ""
        edited = ", edited since" if self.is_edited else ""
        return f"{self.cell} ({before}{self.tally}{chance}{edited})"


@frozen(kw_only=True)
class Gate:
    """Whether a replay met its baseline and its minimums. It is true if so.

    `status` is `pass`, `fail`, or `error` where we could not tell. `worse`, `in_doubt` and
    `below_floor` list scenarios, each with its `cell`, its `tally` and the tally from `before`.
    """

    standings: tuple[Standing, ...]
    tally: Tally
    """Of the trials that were asked for."""
    min_accuracy: float | None = None
    is_plain: bool = True
    """Whether no rule was given, so that every trial has to pass."""
    is_complete: bool = True
    """False if a trial errored, or was not run."""
    has_baseline: bool = False
    suite: Pair | None = None
    """The totals of the scenarios that could be compared, in the baseline and now."""
    suite_chance: float = 1.0
    """How often noise would give the suite such a fall."""
    is_suite_worse: bool = False
    not_run: tuple[str, ...] = ()
    """The scenarios that only the baseline has."""

    @property
    def worse(self) -> tuple[Standing, ...]:
        return tuple(each for each in self.standings if each.change == "worse")

    @property
    def in_doubt(self) -> tuple[Standing, ...]:
        return tuple(each for each in self.standings if each.change == "doubt")

    @property
    def below_floor(self) -> tuple[Standing, ...]:
        return tuple(each for each in self.standings if each.is_below_floor)

    @property
    def is_below_minimum(self) -> bool:
        return self.min_accuracy is not None and self.tally.rate < self.min_accuracy

    @property
    def status(self) -> Status:
        if not self.is_complete:
            return "error"
        if self.worse or self.is_suite_worse or self.below_floor or self.is_below_minimum:
            return "fail"
        if self.has_baseline and not self.suite:
            return "error"
        return "error" if any(each.is_unproven for each in self.standings) else "pass"

    @property
    def passed(self) -> bool:
        return self.status == "pass"

    def __bool__(self) -> bool:
        return self.passed

    def __str__(self) -> str:
        """Empty if no rule was given, since the counts then say it all."""
        if self.is_plain:
            return ""
        return "\n".join([*self._baseline_lines(), *self._minimum_lines(), _OUTCOMES[self.status]])

    def _baseline_lines(self) -> Iterator[str]:
        if self.suite:
            yield self._suite_line(*self.suite)
        elif self.has_baseline:
            yield "The baseline has none of these scenarios in this mode. Use --save-baseline."
        if self.worse:
            yield f"Worse by more than noise: {some_of(self.worse, 10)}."
        if self.in_doubt and (self.worse or self.is_suite_worse):
            yield f"Lower, but too few trials to tell for each: {some_of(self.in_doubt)}."
        elif self.in_doubt:
            yield f"Too few trials to tell: {some_of(self.in_doubt)}."
            if any(each.is_unproven for each in self.in_doubt):
                yield "  Give both the baseline and this replay more --trials."
        new = [each for each in self.standings if each.change == "new"]
        if new and self.suite:
            new.sort(key=lambda each: each.tally.rate)
            yield f"Not in the baseline: {some_of(new)}."
        if edited := [each.cell for each in self.standings if each.is_edited]:
            yield f"Edited since the baseline, and still held to it: {some_of(edited)}."
        if self.not_run:
            yield f"In the baseline, but not run: {some_of(self.not_run)}."

    def _suite_line(self, before: Tally, now: Tally) -> str:
        """A suite whose own test finds no fall is not called in line while a scenario is lower."""
        totals = f"{before} → {now}"
        if sum(each.tally.trials for each in self.standings if each.before) > now.trials:
            totals += " before further trials"
        if self.is_suite_worse:
            return f"The suite is worse than the baseline: {totals} (p = {self.suite_chance:.2g})."
        if self.worse or self.in_doubt:
            return f"The suite's total against the baseline: {totals}."
        return f"The suite is in line with the baseline: {totals}."

    def _minimum_lines(self) -> Iterator[str]:
        for floor in sorted({each.floor for each in self.below_floor}):
            below = [f"{e.cell} ({e.tally})" for e in self.below_floor if e.floor == floor]
            yield f"Below the floor of {floor:g}: {some_of(below, 10)}."
        if self.min_accuracy is None or not self.is_complete:
            return
        verb = "is below" if self.is_below_minimum else "meets"
        yield f"An accuracy of {self.tally} {verb} the minimum of {self.min_accuracy:g}."
        hidden = [
            each for each in self.standings if each.tally.trials > 1 and not each.tally.passed
        ]
        if hidden and self.passed and not self.has_baseline:
            yield f"But {some_of(hidden)} never passed. --min-scenario-accuracy would catch that."


def some_of(things: Sequence[object], most: int = 5) -> str:
    """The first few in words, and how many more there are."""
    if len(things) <= most + 1:
        return listed([str(each) for each in things])
    return listed([*(str(each) for each in things[:most]), f"{len(things) - most} more"])
