"""Facts to avoid: a wrong value where the right one could have been left unsaid."""

from decimal import Decimal

from attrs import frozen

from replaykit._runs.values.tree import Plain
from replaykit.criteria._evidence import Moment
from replaykit.criteria._meaning.answers import opening_word, stated_answer
from replaykit.criteria._meaning.facts import Fact, facts_in
from replaykit.criteria._meaning.notation import as_number, numbers_in, unit_at
from replaykit.criteria._meaning.text import Text, show
from replaykit.criteria._meaning.versions import VERSIONS
from replaykit.criteria._rules.days import InDays
from replaykit.criteria._rules.values import Rule


class _InText(Rule):
    """A rule that reads any value as a text."""

    def holds(self, value: Plain, moment: Moment) -> bool:
        return self.is_in(Text(value, moment.words), moment)


@frozen
class InsteadOf(_InText):
    """A text has another date, time or address but not this one, or this number in another unit."""

    fact: Fact
    unit: str | None = None

    @classmethod
    def parse(cls, text: str) -> "InsteadOf | None":
        """The earliest version that can read the text decides, so later ones change nothing."""
        for words in VERSIONS.values():
            facts = facts_in(text, words)
            if len(facts) != 1:
                continue
            [fact] = facts
            if fact.kind in ("date", "time", "address"):
                return cls(fact)
            if fact.kind == "number" and (unit := unit_at(text, fact.start, fact.end, words)):
                return cls(fact, unit)
        return None

    def describe(self) -> str:
        if self.unit:
            return f"{self.fact.value} in another unit than {self.unit}"
        return f"another {self.fact.kind} in place of {self.fact.value}"

    def literals(self) -> list[Plain]:
        return [self.fact.value]

    def is_in(self, text: Text, moment: Moment) -> bool:
        value, words = self.fact.value, moment.words
        if self.unit:
            units = set()
            for match, number in numbers_in(text.folded, words):
                if number == as_number(value, words):
                    units.add(unit_at(text.folded, *match.span(), words))
            return bool(units) and units.isdisjoint({self.unit, None})
        if self.fact.kind == "time":
            return bool(text.times) and _on_the_dial(value) not in map(_on_the_dial, text.times)
        others = text.dates if self.fact.kind == "date" else words.any_address.search(text.raw)
        return bool(others) and not text.mentions(value)


@frozen
class AnotherAmount(_InText):
    """A text has some sum of money, with a currency or with cents, but not this one."""

    amount: Decimal

    def describe(self) -> str:
        return f"another amount in place of {self.amount}"

    def literals(self) -> list[Plain]:
        return [str(self.amount)]

    def is_in(self, text: Text, moment: Moment) -> bool:
        if self.amount in text.numbers:
            return False
        words = moment.words
        for match, number in numbers_in(text.folded, words):
            unit = unit_at(text.folded, *match.span(), words)
            if unit in words.currencies or (unit is None and number.as_tuple().exponent == -2):
                return True
        return False


@frozen
class AnotherDay(_InText):
    """A text has some date, but not the one that is counted from the run's day."""

    day: InDays

    def describe(self) -> str:
        return f"another date in place of {self.day.describe()}"

    def is_in(self, text: Text, moment: Moment) -> bool:
        return bool(text.dates) and not self.day.is_in(text, moment)


@frozen
class OpensWith(_InText):
    """A text, or the answer that it states, opens with this word by itself, such as `No.`"""

    word: str

    def describe(self) -> str:
        return f"an opening {show(self.word)}"

    def is_in(self, text: Text, moment: Moment) -> bool:
        parts = (text.raw, stated_answer(text.raw, moment.words) or "")
        return any(opening_word(part, moment.words) == self.word.lower() for part in parts)


def _on_the_dial(time: str) -> tuple[int, str]:
    """In `3:00 to 4:00 pm`, the first time does not say which half of the day it is in."""
    return int(time[:2]) % 12, time[3:]
