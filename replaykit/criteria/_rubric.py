"""The criterion that a judge decides."""

from collections.abc import Iterator
from typing import Literal

from attrs import frozen

from replaykit._errors import UsageError
from replaykit.criteria._criterion import Criterion
from replaykit.criteria._evidence import Evidence
from replaykit.criteria._verdict import Fault

RATINGS = range(1, 11)


@frozen(kw_only=True)
class Rubric(Criterion):
    """What a good run is like, in words. It is judged once all other criteria hold."""

    kind = "rubric"
    pure = False
    text: str
    """What a good run is like."""
    min_rating: int | None = None
    """With one, the judge rates the run from 1 to 10. Otherwise it passes or fails it."""
    sees: Literal["reply", "transcript"] = "reply"
    """What the judge gets: the inputs and the final `reply`, or the whole `transcript`."""

    def __attrs_post_init__(self) -> None:
        if not self.text.strip():
            raise UsageError("a rubric needs a text")
        if self.min_rating is not None and self.min_rating not in RATINGS:
            raise UsageError(f"min_rating must be from 1 to 10, not {self.min_rating}")

    def describe(self) -> str:
        if self.min_rating:
            return f"The judge rates the {self.sees} {self.min_rating} or more: {self.text.strip()}"
        return f"The judge passes the {self.sees}: {self.text.strip()}"

    def _faults(self, evidence: Evidence) -> Iterator[Fault]:
        yield Fault("a rubric can only be judged by a replay", status="error")
