"""A fact to avoid: a wrong value where the right one could have been left unsaid."""

import re

from attrs import frozen

from replaykit._runs.values.tree import Plain
from replaykit.criteria._evidence import Moment
from replaykit.criteria._generate.facts import Fact, facts_in
from replaykit.criteria._meaning.notation import as_number, numbers_in
from replaykit.criteria._meaning.text import Text
from replaykit.criteria._meaning.units import unit_at
from replaykit.criteria._rules import Rule


@frozen
class InsteadOf(Rule):
    """A text has another date, time or address but not this one, or this number in another unit."""

    fact: Fact
    unit: str | None = None

    @classmethod
    def parse(cls, text: str) -> "InsteadOf | None":
        match facts_in(text):
            case [fact] if fact.kind in ("date", "time", "address"):
                return cls(fact)
            case [fact] if fact.kind == "number" and (unit := unit_at(text, fact.start, fact.end)):
                return cls(fact, unit)
        return None

    def holds(self, value: Plain, moment: Moment) -> bool:
        return self.is_in(Text(value), moment)

    def describe(self) -> str:
        if self.unit:
            return f"{self.fact.value} in another unit than {self.unit}"
        return f"another {self.fact.kind} in place of {self.fact.value}"

    def literals(self) -> list[Plain]:
        return [self.fact.value]

    def is_in(self, text: Text, moment: Moment) -> bool:
        value = self.fact.value
        if self.unit:
            spans = [m.span() for m, n in numbers_in(text.folded) if n == as_number(value)]
            units = {unit_at(text.folded, *span) for span in spans}
            return bool(units) and units.isdisjoint({self.unit, None})
        if self.fact.kind == "time":
            return bool(text.times) and _on_the_dial(value) not in map(_on_the_dial, text.times)
        others = text.dates if self.fact.kind == "date" else re.search(r"\w@\w", text.raw)
        return bool(others) and not text.mentions(value)


def in_another_unit(numbers: list[Plain], text: str, guesses: set[str]) -> list[dict[str, str]]:
    """The facts to avoid, for those of some numbers that a text gives with a unit."""
    units = {
        fact.value: unit
        for fact in facts_in(text)
        if fact.kind == "number" and fact.value in numbers
        if (unit := unit_at(text, fact.start, fact.end)) and unit not in guesses
    }
    quantities = (f"{number} {unit}" for number, unit in units.items())
    return [{"instead_of": each} for each in quantities if InsteadOf.parse(each)]


def _on_the_dial(time: str) -> tuple[int, str]:
    """In `3:00 to 4:00 pm`, the first time does not say which half of the day it is in."""
    return int(time[:2]) % 12, time[3:]
