"""What a list of reports shows about each, without its trials."""

from attrs import frozen

from replaykit._reports.statistics import Counted


@frozen(kw_only=True)
class Summary(Counted):
    """A report in brief. It is read from the history's columns, so no run is unpacked."""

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
    is_whole: bool = True
    """Whether it ran every enabled scenario of its agents, to the end."""
