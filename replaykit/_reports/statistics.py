"""What counts of passed trials say, and how far they can be trusted."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable
from statistics import NormalDist
from typing import NamedTuple

_Z = NormalDist().inv_cdf(0.975)


class Tally(NamedTuple):
    passed: int
    trials: int

    @property
    def rate(self) -> float:
        return self.passed / self.trials if self.trials else 0.0

    def __str__(self) -> str:
        return f"{self.passed}/{self.trials}"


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
    """The 95% interval of a pass rate. Unlike the usual one, it holds for 5 of 5."""
    passed, trials = tally
    if not trials:
        return 0.0, 1.0
    centre = passed + _Z**2 / 2
    reach = _Z * math.sqrt(passed * (trials - passed) / trials + _Z**2 / 4)
    low, high = ((centre + sign * reach) / (trials + _Z**2) for sign in (-1, 1))
    return (low if passed else 0.0), (high if passed < trials else 1.0)


def all_pass_chance(tally: Tally, k: int) -> float:
    """The chance that *k* of the trials, drawn at random, have all passed."""
    return math.comb(tally.passed, k) / math.comb(tally.trials, k)


def p_value(pairs: Iterable[tuple[Tally, Tally]]) -> float:
    """The chance of so large a change, up or down, if each scenario's pass rate had stayed put.

    Each pair is one scenario, before and after. For one pair this is Fisher's exact test, and for
    single trials McNemar's, with the smaller tail doubled.
    """
    chances, observed = {0: 1.0}, 0
    for before, after in pairs:
        passed, trials = before.passed + after.passed, before.trials + after.trials
        if 0 < passed < trials:
            observed += after.passed
            chances = _sum_of(chances, _hypergeometric(trials, passed, after.trials))
    below = sum(chance for count, chance in chances.items() if count <= observed)
    above = sum(chance for count, chance in chances.items() if count >= observed)
    return min(1.0, 2 * min(below, above))


def _hypergeometric(trials: int, passed: int, drawn: int) -> dict[int, float]:
    ways = math.comb(trials, drawn)
    return {
        count: math.comb(passed, count) * math.comb(trials - passed, drawn - count) / ways
        for count in range(min(passed, drawn) + 1)
    }


def _sum_of(first: dict[int, float], second: dict[int, float]) -> dict[int, float]:
    total: dict[int, float] = {}
    for a, p in first.items():
        for b, q in second.items():
            total[a + b] = total.get(a + b, 0.0) + p * q
    return total
