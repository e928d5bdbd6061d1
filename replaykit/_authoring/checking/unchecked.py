"""What a scenario does not check. `record`, `show` and `check` list it."""

from replaykit._reports.scenario import Scenario
from replaykit.criteria._strength.coverage import Unchecked, unchecked_in


def unchecked(scenario: Scenario) -> list[Unchecked]:
    """The answers and writes that no criterion covers, and the values that the golden made up."""
    if scenario.golden is None:
        return []
    return unchecked_in(scenario.in_own_terms(scenario.golden), scenario.criteria)
