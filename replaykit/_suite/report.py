"""A report: the trials of one replay, their scores, and what went wrong in them, by cause.

Every score is worked out from the trials when it is asked for. So any part of a report is a report
too, and `by` gives the scores of each scenario or model.
"""

import itertools
import statistics
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from typing import Any, Literal, TypeVar

from attrs import field, frozen

from replaykit._run.model import Drawn, Run
from replaykit._suite.causes import Group, group_failures
from replaykit._suite.gate import Gate
from replaykit._suite.statistics import Counted, Tally, all_pass_chance, p_value
from replaykit._suite.trial import Trial, total_cost
from replaykit.criteria._verdict import Grade

K = TypeVar("K")
STATUSES = ("pass", "fail", "error")


@frozen
class Report(Counted, Drawn):
    """The trials of one replay. It is true if it passed, so `assert replaykit.replay()` works.

    `groups` has the failures by cause, `trials` every attempt, and `gate` the comparison with a
    baseline. `accuracy`, `pass_k` and `cost` are among its scores. In a notebook it draws itself.
    """

    trials: tuple[Trial, ...]
    """Each attempt at each scenario, with each model."""
    seconds: float = field(default=0.0, kw_only=True)
    """How long the replay took, by the clock."""
    stopped: str | None = field(default=None, kw_only=True)
    """Why some trials were not run: an interruption, or a budget."""
    auto_fixed: bool = field(default=False, kw_only=True)
    """Whether a model had just changed the agent."""
    id: int | None = field(default=None, kw_only=True, eq=False)
    """Its number in the history."""
    finished: str | None = field(default=None, kw_only=True, eq=False)
    """When it went into the history, in UTC and ISO 8601."""
    commit: str | None = field(default=None, kw_only=True, eq=False)
    """The project's git commit, with `-dirty` if tracked files had changed."""
    gate: Gate | None = field(default=None, kw_only=True, eq=False, repr=False)
    """How it stands against its baseline and minimums. A report from the history has none."""
    flaky: Mapping[str, Tally] = field(factory=dict, kw_only=True, eq=False, repr=False)
    """The scenarios that the history has seen both pass and fail, with their recent counts."""
    last_passed: Mapping[str, Run] = field(factory=dict, kw_only=True, eq=False, repr=False)
    """By the label of a trial that failed, a run from the last report in which all passed."""

    @cached_property
    def groups(self) -> tuple[Group, ...]:
        """The trials that did not pass, by cause: errors first, and then the commonest."""
        return group_failures(self.trials, self.last_passed)

    @property
    def agents(self) -> tuple[str, ...]:
        """The import paths of the agents that ran."""
        return _distinct(trial.run.agent for trial in self.trials)

    @property
    def versions(self) -> tuple[str, ...]:
        """The runbook versions that the agents declared."""
        return _distinct(trial.run.version for trial in self.trials)

    @property
    def models(self) -> tuple[str, ...]:
        """The models that were tried, or else those that answered."""
        return _distinct(trial.requested_model or trial.model for trial in self.trials)

    @property
    def judges(self) -> dict[str, list[Grade]]:
        """What each judge said and cost, by its name. An answer from the cache cost nothing."""
        found: dict[str, list[Grade]] = {}
        for grade in (grade for trial in self.trials for grade in trial.verdict.grades):
            found.setdefault(grade.judge or "a model", []).append(grade)
        return found

    @property
    def passed(self) -> bool:
        """Whether all trials passed or, if it was given a baseline or a minimum, it met those."""
        return self.all_passed if self.gate is None else self.gate.passed

    @property
    def all_passed(self) -> bool:
        """Whether all trials were run, and all of them passed."""
        return bool(self.trials) and not self.stopped and self.tally.passed == len(self.trials)

    @property
    def counts(self) -> dict[str, int]:
        """How many trials have each status: `pass`, `fail` and `error`."""
        counted = Counter[str](trial.verdict.status for trial in self.trials)
        return {status: counted[status] for status in STATUSES}

    @property
    def consistency(self) -> float | None:
        """The share of scenarios whose trials with one model all agree. None without repeats."""
        repeated = [cell for cell in self._cells if len(cell.trials) > 1]
        agree = [len(cell.trials) in cell.counts.values() for cell in repeated]
        return statistics.fmean(agree) if agree else None

    @property
    def repeats(self) -> int:
        """The most trials that were asked for of one scenario with one model."""
        asked = (sum(not trial.is_further for trial in cell.trials) for cell in self._cells)
        return max(asked, default=1) or 1

    def pass_k(self, k: int | None = None) -> float | None:
        """pass^k: the chance that *k* trials of a scenario all pass. By default, all there are."""
        k = k or self.repeats
        chances = [all_pass_chance(c.tally, k) for c in self._cells if len(c.trials) >= k]
        return statistics.fmean(chances) if chances else None

    @property
    def rating(self) -> float | None:
        """The mean of the judge's ratings, from 1 to 10. None if no trial was rated."""
        return statistics.fmean(self._ratings) if self._ratings else None

    @property
    def rating_spread(self) -> float | None:
        """The ratings' sample standard deviation."""
        return statistics.stdev(self._ratings) if len(self._ratings) > 1 else None

    @property
    def tokens(self) -> int:
        """The tokens that the agents, the judge and the adaptive user used."""
        return sum(trial.tokens for trial in self.trials)

    @property
    def cost(self) -> float | None:
        """In US dollars. None if no model call was seen, or if one has no known price."""
        return total_cost([trial.cost for trial in self.trials if trial.tokens])

    def by(self, key: Callable[[Trial], K]) -> dict[K, "Report"]:
        """Split the trials into reports of their own: `report.by(lambda t: t.model)`."""
        groups: dict[K, list[Trial]] = {}
        for trial in self.trials:
            groups.setdefault(key(trial), []).append(trial)
        return {name: Report(tuple(trials)) for name, trials in groups.items()}

    def rows(self) -> list[dict[str, Any]]:
        """Return a flat record for each trial, as `pandas.DataFrame` takes them."""
        return [
            {
                "scenario": trial.scenario,
                "set": trial.set,
                "mode": trial.mode,
                "model": trial.requested_model or trial.model,
                "number": trial.number,
                "status": trial.verdict.status,
                "explanation": trial.verdict.explanation,
                "rating": trial.rating,
                "tool_calls": len(trial.run.tool_calls),
                "tokens": trial.tokens,
                "cost": trial.cost,
                "seconds": trial.run.seconds,
            }
            for trial in self.trials
        ]

    @property
    def summary(self) -> str:
        """The counts in one line, and why it stopped if it did."""
        counts = self.counts
        text = f"{counts['pass']} passed, {counts['fail']} failed, {counts['error']} errored"
        return f"{text} ({self.stopped})" if self.stopped else text

    def assert_passed(self) -> None:
        """Raise an AssertionError that explains each trial that did not pass."""
        __tracebackhide__ = True
        if not self.passed:
            raise AssertionError(str(self))

    def __bool__(self) -> bool:
        """Say whether it passed, so that `assert replay(...)` means what it seems to."""
        return self.passed

    def __str__(self) -> str:
        wrong = dict.fromkeys(str(trial) for trial in self.trials if not trial.verdict.passed)
        causes = [*map(str, self.groups), ""] if len(wrong) > 1 else []
        gate = "" if self.gate is None else str(self.gate)
        return "\n".join([*causes, *wrong, self.summary, gate]).rstrip()

    @cached_property
    def _cells(self) -> list["Report"]:
        """A report for each scenario and model."""
        return list(self.by(lambda trial: (trial.scenario, trial.requested_model)).values())

    @cached_property
    def _ratings(self) -> list[float]:
        return [trial.rating for trial in self.trials if trial.rating]


def _distinct(names: Iterable[str | None]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(filter(None, names)))


@frozen(kw_only=True)
class Summary(Counted):
    """What a list shows of a report. It is read from the history's columns, with no trials."""

    id: int
    finished: str
    """The time, in UTC and ISO 8601."""
    seconds: float
    stopped: str | None
    auto_fixed: bool
    commit: str | None
    agents: tuple[str, ...]
    versions: tuple[str, ...]
    models: tuple[str, ...]
    modes: tuple[str, ...]
    counts: dict[str, int]
    tokens: int
    cost: float | None
    is_whole: bool = True
    """Whether it ran every enabled scenario of its agents, to the end."""
    has_own_model: bool = True
    """False if it tried other models in place of the agent's own."""
    is_outdated: bool = False
    """Whether the agent had a fix that has since been undone."""


# What changed between two reports, and whether chance could explain it
#
# This is for looking at: it tests for a change in either direction, and does not correct for the
# number of scenarios. The gate, which decides an exit code, does.

NOISE = 0.05
"""A change with a p-value below this is taken for more than noise."""


@frozen
class Shift:
    """One scenario, before and after."""

    scenario: str
    """Its name, with the models if the name alone would leave them open."""
    old: Report = field(repr=False)
    new: Report = field(repr=False)

    @property
    def before(self) -> Tally:
        return _decided(self.old)

    @property
    def after(self) -> Tally:
        return _decided(self.new)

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
        """Compare two reports, each model with itself. If they share none, each with each."""
        old, new = _by_model(before, after), _by_model(after, before)
        pairs = list(itertools.product(old, new))
        if old.keys() & new.keys():
            pairs = [(model, model) for model in old | new]
        shifts, unpaired = [], []
        for first, second in pairs:
            models = " → ".join(dict.fromkeys(model or "own model" for model in (first, second)))
            is_named = len(pairs) > 1 or (first is not None and first == second)
            cells = old.get(first, {}), new.get(second, {})
            for name in cells[0] | cells[1]:
                label = f"{name} [{models}]" if is_named else name
                shift = Shift(label, *(each.get(name, Report(())) for each in cells))
                if shift.before.trials and shift.after.trials:
                    shifts.append(shift)
                else:
                    unpaired.append(label)
        return cls(tuple(shifts), tuple(unpaired))

    @property
    def p_value(self) -> float:
        """The chance that noise gives so large a net change over all scenarios."""
        return p_value((each.before, each.after) for each in self.shifts)


def _by_model(report: Report, other: Report) -> dict[str | None, dict[str, Report]]:
    """Split a report by model, and then by scenario.

    The agent's own model is None, unless the *other* report has tried it by name.
    """
    tried = [trial for trial in other.trials if trial.requested_model]
    names: dict[str | None, str | None] = {t.model: t.requested_model for t in tried if t.model}
    names |= {trial.requested_model: trial.requested_model for trial in tried}
    columns = report.by(lambda trial: trial.requested_model or names.get(trial.model))
    return {model: column.by(lambda trial: trial.scenario) for model, column in columns.items()}


def _decided(cell: Report) -> Tally:
    """Count the passes. Errors are left out, as they say nothing about the agent."""
    counts = cell.counts
    return Tally(counts["pass"], counts["pass"] + counts["fail"])
