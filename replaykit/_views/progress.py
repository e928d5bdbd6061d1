"""The line that says how far a replay is: done, failing, cost so far and time left."""

from collections import Counter

from replaykit._reports.trial import Trial

_BAR = 20


class Tracker:
    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()
        self._tokens = 0
        self._cost: float | None = 0.0
        """None once a price was unknown. Tokens are then shown in its place."""

    def add(self, trial: Trial) -> None:
        self._counts[trial.verdict.status] += 1
        self._tokens += trial.tokens
        if trial.tokens and self._cost is not None:
            self._cost = None if trial.cost is None else self._cost + trial.cost

    def line(self, total: int, seconds: float) -> str:
        done = self._counts.total()
        parts = [f"{self._counts['fail']} failing"]
        if errors := self._counts["error"]:
            parts.append(f"{errors} errored")
        if self._tokens:
            parts.append(f"{self._tokens:,} tokens" if self._cost is None else f"${self._cost:.2f}")
        if 0 < done < total:
            parts.append(f"{_duration(seconds / done * (total - done))} left")
        bar = "#" * (_BAR * done // total)
        return f"[{bar:-<{_BAR}}] {done}/{total}  {', '.join(parts)} "


def _duration(seconds: float) -> str:
    return f"{max(seconds, 1):.0f} s" if seconds < 100 else f"{seconds / 60:.0f} min"
