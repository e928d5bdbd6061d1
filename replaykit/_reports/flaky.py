"""Which scenarios pass and fail although nothing has changed.

A scenario that broke and was mended also has both in its history, so trials are compared only
where they ran under the same conditions.
"""

import itertools
from collections.abc import Iterable
from typing import NamedTuple

from replaykit._reports.statistics import Tally

_FLIPS = 3
"""Where git cannot vouch for the code, two flips may be a mistake and its fix."""


class Showing(NamedTuple):
    """How one scenario fared in one report."""

    scenario: str
    report: int
    conditions: tuple[object, ...]
    """All that is known to bear on it: the agent, its version, the model, the mode, the golden."""
    commit: str | None
    tally: Tally


def flaky_scenarios(showings: Iterable[Showing]) -> dict[str, Tally]:
    """Each flaky scenario with its count, under its latest conditions. Give the oldest first."""
    by_scenario: dict[str, list[Showing]] = {}
    for showing in showings:
        by_scenario.setdefault(showing.scenario, []).append(showing)
    flaky = {}
    for scenario, all_showings in by_scenario.items():
        # Its last report has several conditions if it tried several models.
        for latest in (each for each in all_showings if each.report == all_showings[-1].report):
            alike = [each for each in all_showings if each.conditions == latest.conditions]
            if _is_flaky(alike):
                passed = sum(each.tally.passed for each in alike)
                flaky[scenario] = Tally(passed, sum(each.tally.trials for each in alike))
    return flaky


def _is_flaky(showings: list[Showing]) -> bool:
    if any(0 < each.tally.rate < 1 for each in showings):
        return True
    flips = 0
    for earlier, later in itertools.pairwise(showings):
        if earlier.tally.rate != later.tally.rate and earlier.commit == later.commit:
            is_same_code = later.commit is not None and not later.commit.endswith("-dirty")
            if is_same_code:
                return True
            flips += 1
    return flips >= _FLIPS
