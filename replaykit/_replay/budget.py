"""Stop a replay that spends too much."""

from collections.abc import Iterable

from replaykit._reports.report import Trial


class Budget:
    def __init__(self, max_cost: float | None, max_tokens: float | None) -> None:
        self.is_set = bool(max_cost or max_tokens)
        self._max_cost, self._max_tokens = max_cost, max_tokens
        self._tokens = 0
        self._costs: list[float | None] = []

    def charge(self, trial: Trial) -> None:
        self._tokens += trial.tokens
        if self._max_cost and trial.tokens:
            self._costs.append(trial.cost)

    def overrun(self, running: Iterable[Trial]) -> str | None:
        """Why to stop, counting what the trials that are under way have spent so far."""
        spending = [trial for trial in running if trial.tokens] if self.is_set else []
        if self._max_tokens and self._tokens + sum(t.tokens for t in spending) > self._max_tokens:
            return f"stopped: over the budget of {self._max_tokens} tokens"
        if not self._max_cost:
            return None
        costs = [*self._costs, *(trial.cost for trial in spending)]
        if None in costs:
            return "stopped: a model's price is unknown, so only a token budget can be kept"
        if sum(filter(None, costs)) > self._max_cost:
            return f"stopped: over the budget of ${self._max_cost:g}"
        return None
