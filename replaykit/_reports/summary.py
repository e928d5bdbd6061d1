"""What a list of reports shows about each, without its trials."""

from attrs import frozen

from replaykit._reports.statistics import Tally, wilson_interval


@frozen(kw_only=True)
class Summary:
    id: int
    finished: str
    """The time, in UTC and ISO 8601."""
    seconds: float
    stopped: str | None
    auto_fixed: bool
    commit: str | None
    agents: tuple[str, ...]
    versions: tuple[str, ...]
    models: tuple[str, ...]
    modes: tuple[str, ...]
    counts: dict[str, int]
    tokens: int
    cost: float | None

    @property
    def tally(self) -> Tally:
        return Tally(self.counts["pass"], sum(self.counts.values()))

    @property
    def accuracy(self) -> float:
        return self.tally.rate

    @property
    def interval(self) -> tuple[float, float]:
        return wilson_interval(self.tally)
