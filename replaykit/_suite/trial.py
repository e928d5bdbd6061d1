"""A trial: one attempt at one scenario.

It is plain data that stands on its own. It carries the golden that it ran against, so it can be
shown, compared and accepted later, from the history or in another process.
"""

import statistics
from collections.abc import Iterable
from functools import cached_property

from attrs import field, frozen

from replaykit._options import Mode, Set, User
from replaykit._run.model import Drawn, Run
from replaykit.criteria._diff import Diff, diff
from replaykit.criteria._verdict import Verdict


@frozen(kw_only=True)
class Trial(Drawn):
    """One attempt at one scenario with one model.

    `run` is what the agent did, `verdict` says whether that was right and why, and `diff` sets it
    beside the `golden`. If a failed trial was right after all, give it to `replaykit.accept`.
    """

    scenario: str
    """The scenario's name."""
    number: int = 1
    """Counted from 1 for each scenario and model."""
    mode: Mode = "live"
    """The mode that it ran in: `safe`, `live`, `dry` or `offline`."""
    run: Run = field(factory=Run, repr=False)
    """What the agent did."""
    golden: Run = field(factory=Run, repr=False)
    """The golden as it was when the trial ran. Empty if the scenario has none."""
    verdict: Verdict
    """Whether the run was right, and why."""
    requested_model: str | None = None
    """The model that it was to try, from `models=`. None if the agent kept its own."""
    throttled: int = 0
    """How many of its requests the provider refused because of a rate limit or an overload."""
    set: Set = "happy"
    """The scenario's set: `happy` or `edge`."""
    message: str = ""
    """The user's first message."""
    is_smoke_test: bool = False
    """Whether the scenario has no criteria, so that any run without an error passes."""
    is_further: bool = False
    """Whether it is an extra trial, run because its scenario looked worse than the baseline."""
    user: User = "scripted"
    """`adaptive` if a model played the user."""
    user_tokens: int = 0
    """The tokens that the adaptive user used. They are not counted in `run`."""
    user_cost: float | None = 0.0
    """What those cost, in US dollars. None if the price is unknown."""
    is_off_script: bool = False
    """Whether the recorded messages ran out while the agent was asking something before a write."""
    from_turn: int | None = None
    """The first turn that was tested, if those before it were taken from the golden."""
    id: int | None = field(default=None, eq=False)
    """Its number in the history."""

    @property
    def model(self) -> str | None:
        """The main model, as it named itself when it answered."""
        call = self.run.main_call
        return call.model if call else None

    @property
    def label(self) -> str:
        """The scenario's name, followed by the requested model if there is one."""
        if self.requested_model:
            return f"{self.scenario} [{self.requested_model}]"
        return self.scenario

    @property
    def rating(self) -> float | None:
        """The judge's rating, from 1 to 10. With several rated rubrics, their mean."""
        ratings = [grade.rating for grade in self.verdict.grades if grade.rating]
        return statistics.fmean(ratings) if ratings else None

    @property
    def tokens(self) -> int:
        """The tokens that the agent, the judge and the adaptive user used."""
        judges = sum(grade.tokens for grade in self.verdict.grades)
        return self.run.tokens + judges + self.user_tokens

    @cached_property
    def cost(self) -> float | None:
        """What its tokens cost, in US dollars. None if a price is unknown."""
        costs = [call.cost for call in self.run.model_calls]
        costs += [grade.cost for grade in self.verdict.grades]
        if self.user_tokens:
            costs.append(self.user_cost)
        return total_cost(costs)

    @cached_property
    def diff(self) -> Diff:
        """The run beside the golden, call by call, with the faults that were found in each call."""
        return diff(self.golden, self.run, verdict=self.verdict)

    def __str__(self) -> str:
        return f"{self.label}  {self.verdict.status.upper()}  {self.verdict.explanation}"


def total_cost(costs: Iterable[float | None]) -> float | None:
    """Add up costs. Return None if there are none, or if one of them is unknown."""
    total = None
    for cost in costs:
        if cost is None:
            return None
        total = (total or 0.0) + cost
    return total
