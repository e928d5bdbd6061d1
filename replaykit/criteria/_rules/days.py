"""The rule for a day that is counted from the run's own, such as tomorrow."""

import datetime as dt

from attrs import frozen

from replaykit._runs.values.tree import Plain
from replaykit.criteria._evidence import Moment
from replaykit.criteria._meaning.text import Text
from replaykit.criteria._rules.values import Reference

_NAMES = {-1: "yesterday", 0: "today", 1: "tomorrow"}


@frozen
class InDays(Reference):
    """A value that states the day which is so many days after the run's."""

    days: int
    was: dt.date | None = None
    """What that was in the golden. It counts offline, and for a run whose day is not known."""

    def values(self, moment: Moment) -> list[Plain]:
        evidence = moment.evidence
        if self.was and (evidence.mode == "offline" or evidence.day is None):
            return [self.was.isoformat()]
        if evidence.day is None:
            return []
        return [(evidence.day + dt.timedelta(days=self.days)).isoformat()]

    def holds(self, value: Plain, moment: Moment) -> bool:
        return self.is_in(Text(value, moment.words), moment)

    def describe(self) -> str:
        if self.days in _NAMES:
            return _NAMES[self.days]
        return f"the day in {self.days} days" if self.days > 0 else f"{-self.days} days ago"
