"""What counts of passed trials say, and how far they can be trusted.

An agent that passes 9 times in 10 will sometimes pass only 7, so two counts may differ although
nothing has changed. The tests here are exact, which matters because the counts are small. Each
pools a scenario's trials from before and after, and asks how often a random deal of those trials
would leave as few passes on the later side as there really were.
"""

import functools
import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from statistics import NormalDist
from typing import NamedTuple

_Z = NormalDist().inv_cdf(0.975)
_ROUNDING = 1 + 1e-9
"""Two chances that are equal may have been summed in different orders."""


class Tally(NamedTuple):
    """How many trials passed, out of how many."""

    passed: int
    trials: int

    @property
    def rate(self) -> float:
        return self.passed / self.trials if self.trials else 0.0

    def __str__(self) -> str:
        return f"{self.passed}/{self.trials}"


Pair = tuple[Tally, Tally]
"""One scenario, before and after."""


class Counted(ABC):
    """The scores that follow from how many trials passed, failed and errored."""

    __slots__ = ()

    @property
    @abstractmethod
    def counts(self) -> dict[str, int]: ...

    @property
    def tally(self) -> Tally:
        return Tally(self.counts["pass"], sum(self.counts.values()))

    @property
    def accuracy(self) -> float:
        """The share of all trials that passed."""
        return self.tally.rate

    @property
    def interval(self) -> tuple[float, float]:
        """The accuracy's 95% Wilson interval."""
        return wilson_interval(self.tally)


def wilson_interval(tally: Tally) -> tuple[float, float]:
    """Return the 95% interval of a pass rate. Unlike the usual one, it holds for 5 of 5."""
    passed, trials = tally
    if not trials:
        return 0.0, 1.0
    centre = passed + _Z**2 / 2
    reach = _Z * math.sqrt(passed * (trials - passed) / trials + _Z**2 / 4)
    low = (centre - reach) / (trials + _Z**2) if passed else 0.0
    high = (centre + reach) / (trials + _Z**2) if passed < trials else 1.0
    return low, high


def all_pass_chance(tally: Tally, k: int) -> float:
    """Return the chance that *k* of the trials, drawn at random, have all passed."""
    return math.comb(tally.passed, k) / math.comb(tally.trials, k)


def p_value(pairs: Iterable[Pair]) -> float:
    """Return the chance of so large a change, up or down, if no pass rate had really changed."""
    return min(1.0, 2 * min(_tails(pairs)))


def chance_of_fall(pairs: Iterable[Pair]) -> float:
    """Return the chance of so few passes in all, if no pass rate had really changed."""
    fall, _ = _tails(pairs)
    return fall


def chance_of_any_fall(chance: float, pairs: Sequence[Pair]) -> float:
    """Return the chance that noise gives any of these scenarios a fall as rare as *chance*."""
    none_falls = 1.0
    for before, after in pairs:
        tail = 0.0
        for each in _deals(before, after):
            if tail + each > chance * _ROUNDING:
                break
            tail += each
        none_falls *= 1 - tail
    return 1 - none_falls


def _tails(pairs: Iterable[Pair]) -> tuple[float, float]:
    """Return the chances of at most, and of at least, as many passes as the later sides have."""
    chances, observed = [1.0], 0
    for before, after in pairs:
        # Passes that every deal leaves on the later side make no difference.
        fewest = max(before.passed + after.passed - before.trials, 0)
        observed += after.passed - fewest
        chances = _convolve(chances, _deals(before, after)[fewest:])
    return sum(chances[: observed + 1]), sum(chances[observed:])


@functools.lru_cache(maxsize=1024)
def _deals(before: Tally, after: Tally) -> tuple[float, ...]:
    """Return the chances that a random deal leaves 0, 1, 2, ... passes on the later side."""
    passed, trials = before.passed + after.passed, before.trials + after.trials
    ways = math.comb(trials, after.trials)
    return tuple(
        math.comb(passed, count) * math.comb(trials - passed, after.trials - count) / ways
        for count in range(min(passed, after.trials) + 1)
    )


def _convolve(first: Sequence[float], second: Sequence[float]) -> list[float]:
    """Return the distribution of the sum of two independent counts."""
    total = [0.0] * (len(first) + len(second) - 1)
    for b, q in enumerate(second):
        for a, p in enumerate(first):
            total[a + b] += p * q
    return total


# Which scenarios pass and fail although nothing has changed
#
# A scenario that broke and was mended also has both in its history, so trials are compared only
# where they ran under the same conditions.

_FLIPS = 3
"""Where git cannot vouch for the code, two flips may be a mistake and its fix."""


class ScenarioResult(NamedTuple):
    """How one scenario fared in one report."""

    scenario: str
    report: int
    conditions: tuple[object, ...]
    """All that is known to bear on it: the agent, its version, the model, the mode, the golden."""
    commit: str | None
    tally: Tally


def flaky_scenarios(results: Iterable[ScenarioResult]) -> dict[str, Tally]:
    """Return each flaky scenario with its count under its latest conditions.

    The *results* must be in order, the oldest first.
    """
    by_scenario: dict[str, list[ScenarioResult]] = {}
    for result in results:
        by_scenario.setdefault(result.scenario, []).append(result)
    flaky = {}
    for scenario, all_results in by_scenario.items():
        # Its last report has several conditions if it tried several models.
        for latest in (each for each in all_results if each.report == all_results[-1].report):
            alike = [each for each in all_results if each.conditions == latest.conditions]
            if _is_flaky(alike):
                passed = sum(each.tally.passed for each in alike)
                flaky[scenario] = Tally(passed, sum(each.tally.trials for each in alike))
    return flaky


def _is_flaky(results: list[ScenarioResult]) -> bool:
    """Check for mixed results within a report, or for flips between reports of the same code."""
    if any(0 < each.tally.rate < 1 for each in results):
        return True
    flips = 0
    for earlier, later in itertools.pairwise(results):
        if earlier.tally.rate != later.tally.rate and earlier.commit == later.commit:
            is_same_code = later.commit is not None and not later.commit.endswith("-dirty")
            if is_same_code:
                return True
            flips += 1
    return flips >= _FLIPS
