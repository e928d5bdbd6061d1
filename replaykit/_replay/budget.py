"""Stop a replay that spends too much.

A budget counts the calls of the agent, the judge and the adaptive user, in finished trials and in
those under way. One that cannot be kept, for want of a price or of any usage, stops the replay too:
it must never seem to hold while nothing is being counted.
"""

from collections.abc import Iterable

from attrs import define, evolve

from replaykit._reports.trial import Trial


@define
class _Spent:
    tokens: int = 0
    cost: float = 0.0
    unpriced: str | None = None
    """A model whose price is unknown."""
    lacks_usage: bool = False

    def add(self, trial: Trial, needs_cost: bool) -> None:
        self.tokens += trial.tokens
        for call in trial.run.model_calls:
            # A call that is under way may have no usage yet, and has no duration.
            if call.seconds and call.stop_reason and not (call.input_tokens or call.served):
                self.lacks_usage = True
            if needs_cost and call.input_tokens:
                self._add_cost(call.cost, call.model or "a model")
        for grade in trial.verdict.grades:
            if needs_cost and grade.tokens:
                self._add_cost(grade.cost, "the judge's model")
        if needs_cost and trial.user_tokens:
            self._add_cost(trial.user_cost, "the judge's model")

    def _add_cost(self, cost: float | None, model: str) -> None:
        if cost is None:
            self.unpriced = model
        else:
            self.cost += cost


class Budget:
    def __init__(self, max_cost: float | None, max_tokens: float | None) -> None:
        self._max_cost, self._max_tokens = max_cost, max_tokens
        self.is_set = bool(max_cost or max_tokens)
        self._spent = _Spent()

    def charge(self, trial: Trial) -> None:
        """Count a trial that has ended."""
        if self.is_set:
            self._spent.add(trial, needs_cost=bool(self._max_cost))

    def overrun(self, running: Iterable[Trial]) -> str | None:
        """Why to stop, counting what the trials that are under way have spent so far."""
        if not self.is_set:
            return None
        spent = evolve(self._spent)
        for trial in running:
            spent.add(trial, needs_cost=bool(self._max_cost))
        if spent.lacks_usage:
            return "stopped: a model reports no token usage, so no budget can be kept"
        if spent.unpriced:
            return (
                "stopped: a model's price is unknown, so only a token budget can be kept. "
                f"Give that of {spent.unpriced} in [tool.replaykit.prices]"
            )
        if self._max_tokens and spent.tokens > self._max_tokens:
            return f"stopped: over the budget of {self._max_tokens} tokens"
        if self._max_cost and spent.cost > self._max_cost:
            return f"stopped: over the budget of ${self._max_cost:g}"
        return None
