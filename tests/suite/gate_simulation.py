"""How often the gate trips on suites whose pass rates are known.

Run this file for the table in docs/figures.md. Trials are drawn at random, and judged by the same
rules, in the same rounds, as those of a replay.
"""

import random
from typing import NamedTuple

from replaykit._suite.gate import Baseline, Cell, Mark, Rules, Score
from replaykit._suite.statistics import Tally


class Outcome(NamedTuple):
    tripped: float
    """The share of runs that did not exit with 0."""
    trials: float
    """The mean number for one scenario in one run."""


def simulate(before, after, *, runs, seed, baseline_trials=10, trials=10, mode="dry"):
    """Each run has a baseline of its own. *before* and *after* are the scenarios' pass rates."""
    dice = random.Random(seed)
    cells = [Cell(f"case-{number}", mode) for number in range(len(before))]
    rates = dict(zip(cells, after, strict=True))

    def draw(rate, count):
        return Tally(sum(dice.random() < rate for _ in range(count)), count)

    tripped = spent = 0
    for _ in range(runs):
        marks = [Mark(draw(rate, baseline_trials)) for rate in before]
        rules = Rules(baseline=Baseline(dict(zip(cells, marks, strict=True))), max_trials=20)
        scores = {}
        for cell in cells:
            first = draw(rates[cell], trials)
            scores[cell] = Score(cell, first, first)
        while further := rules.further_trials(list(scores.values())):
            for cell, count in further.items():
                old, more = scores[cell], draw(rates[cell], count)
                tally = Tally(old.tally.passed + more.passed, old.tally.trials + count)
                scores[cell] = Score(cell, old.first, tally)
        tripped += not rules.judge(list(scores.values())).passed
        spent += sum(score.tally.trials for score in scores.values())
    return Outcome(tripped / runs, spent / runs / len(cells))


STEADY = [0.9] * 50
CASES = {
    "unchanged": (STEADY, STEADY, {}),
    "one falls to 10%": (STEADY, [0.1, *STEADY[1:]], {}),
    "one falls to 50%": (STEADY, [0.5, *STEADY[1:]], {}),
    "all fall to 80%": (STEADY, [0.8] * 50, {}),
    "unchanged, live": (STEADY, STEADY, {"mode": "live"}),
    "one falls to 10%, live": (STEADY, [0.1, *STEADY[1:]], {"mode": "live"}),
    "unchanged, 3 trials": (STEADY, STEADY, {"trials": 3}),
    "one falls to 10%, 3 trials": (STEADY, [0.1, *STEADY[1:]], {"trials": 3}),
    "unchanged at 50%": ([0.5] * 50, [0.5] * 50, {}),
    "unchanged at 70%": ([0.7] * 50, [0.7] * 50, {}),
}

if __name__ == "__main__":
    for name, (before, after, options) in CASES.items():
        outcome = simulate(before, after, runs=2000, seed=name, **options)
        print(f"{name:30} {outcome.tripped:6.1%} {outcome.trials:5.1f} trials a scenario")
