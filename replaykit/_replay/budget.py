"""Stop a replay that spends too much."""

from collections.abc import Iterable

from attrs import frozen

from replaykit._reports.report import Trial


@frozen
class _Spent:
    tokens: int = 0
    cost: float = 0.0
    lacks_price: bool = False
    lacks_usage: bool = False

    def plus(self, trial: Trial, priced: bool) -> "_Spent":
        # A call that is under way may have no usage yet, and has no duration.
        calls = [call for call in trial.run.model_calls if not call.served]
        silent = any(c.seconds and c.stop_reason and not c.input_tokens for c in calls)
        costs = [call.cost for call in calls if priced and call.input_tokens]
        costs += [grade.cost for grade in trial.verdict.grades if priced and grade.tokens]
        return _Spent(
            self.tokens + trial.tokens,
            self.cost + sum(filter(None, costs)),
            self.lacks_price or None in costs,
            self.lacks_usage or silent,
        )


class Budget:
    def __init__(self, max_cost: float | None, max_tokens: float | None) -> None:
        self._max_cost, self._max_tokens = max_cost, max_tokens
        self.is_set = bool(max_cost or max_tokens)
        self._spent = _Spent()

    def charge(self, trial: Trial) -> None:
        if self.is_set:
            self._spent = self._spent.plus(trial, priced=bool(self._max_cost))

    def overrun(self, running: Iterable[Trial]) -> str | None:
        """Why to stop, counting what the trials that are under way have spent so far."""
        if not self.is_set:
            return None
        spent = self._spent
        for trial in running:
            spent = spent.plus(trial, priced=bool(self._max_cost))
        if spent.lacks_usage:
            return "stopped: a model reports no token usage, so no budget can be kept"
        if spent.lacks_price:
            return "stopped: a model's price is unknown, so only a token budget can be kept"
        if self._max_tokens and spent.tokens > self._max_tokens:
            return f"stopped: over the budget of {self._max_tokens} tokens"
        if self._max_cost and spent.cost > self._max_cost:
            return f"stopped: over the budget of ${self._max_cost:g}"
        return None
