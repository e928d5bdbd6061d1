"""Rules for one value, such as an argument.

A rule says whether a value holds, and what it should have been. Some rules can also be a fact,
which a text has to mention. A `Reference` has no fixed value: it looks one up in the run that is
being checked. `_syntax` reads rules from a scenario file.

The words of `describe`, `clause` and `expected` go into faults, and so into the judge's question.
After changing them, measure the judge again.
"""

import datetime as dt
import os
import re
from abc import ABC, abstractmethod
from collections import Counter, deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from decimal import Decimal
from typing import TYPE_CHECKING

from attrs import frozen

from replaykit._errors import UsageError
from replaykit._run.tree import MISSING, Plain, Tree, Typed, leaves, lookup, nodes, text_of
from replaykit._text import vocabulary
from replaykit._text.facts import (
    Fact,
    Text,
    as_number,
    data_in,
    facts_in,
    is_empty,
    links_in,
    listed,
    meaning,
    numbers_in,
    opening_word,
    same,
    show,
    stated_answer,
    unit_at,
)
from replaykit.criteria._evidence import Evidence, Key, Moment, value_at
from replaykit.criteria._verdict import Mismatch

if TYPE_CHECKING:
    import regex

_SECONDS_FOR_A_PATTERN = 2
_LONGEST_SHOWN_WHOLE = 3
_LONGEST_COMMON_START = 100
_SECRET = re.compile(r"<secret:\d+>")


class PatternTooSlow(UsageError):
    """A regular expression in a criterion ran out of time."""


class Rule(ABC):
    """What one value must be like."""

    @abstractmethod
    def holds(self, value: Plain, moment: Moment) -> bool:
        """Check a value that appears at some moment of a run."""

    @abstractmethod
    def describe(self) -> str:
        """Say what a value should be, as a noun phrase."""

    def clause(self, path: str) -> str:
        """Say what the value at a path should be, to follow "with" or "has"."""
        return f"{path} = {self.describe()}"

    def avoidance(self, subject: str) -> str:
        """Return a sentence which says that *subject*, such as `the reply`, avoids this fact."""
        return f"{_capitalised(subject)} does not mention {self.describe()}."

    def expected(self, value: Plain, moment: Moment) -> str:
        """Say what *value*, which broke the rule, should have been."""
        return self.describe()

    def mismatches(self, value: Plain, moment: Moment, path: str = "") -> list[Mismatch]:
        """Return the smallest parts of the value at *path* that break the rule."""
        if self.holds(value, moment):
            return []
        return [Mismatch(path, self.expected(value, moment), show(value))]

    def is_in(self, text: Text, moment: Moment) -> bool:
        """Check whether a text mentions such a value. Only the rules that can be facts know."""
        raise NotImplementedError

    def literals(self) -> list[Plain]:
        """Return the values that it spells out itself."""
        return []

    def parts(self) -> Iterator["Rule"]:
        """Yield this rule and those inside it."""
        yield self
        for rule in getattr(self, "rules", ()):
            yield from rule.parts()


# Rules for a single value


@frozen
class Equals(Rule):
    """A value that is equal to this one, as *key* sees it."""

    value: Plain
    key: Key = meaning

    def holds(self, value: Plain, moment: Moment) -> bool:
        return self.key(self.value) == self.key(value)

    def describe(self) -> str:
        return show(self.value)

    def mismatches(self, value: Plain, moment: Moment, path: str = "") -> list[Mismatch]:
        found = super().mismatches(value, moment, path)
        texts = [text_of(self.value), text_of(value)] if found and not is_empty(value) else []
        # Long values are cut short in a message, so show them from where they start to differ.
        if (start := len(os.path.commonprefix(texts)) - _LONGEST_COMMON_START) > 0:  # noqa: RUF071
            return [Mismatch(path, *(show(f"…{text[start:]}") for text in texts))]
        return found

    def is_in(self, text: Text, moment: Moment) -> bool:
        return text.mentions(self.value)

    def literals(self) -> list[Plain]:
        return [self.value]


@frozen
class Near(Rule):
    value: Decimal
    tolerance: Decimal

    def holds(self, value: Plain, moment: Moment) -> bool:
        number = as_number(value)
        return number is not None and abs(number - self.value) <= self.tolerance

    def describe(self) -> str:
        return f"{self.value} ± {self.tolerance}"

    def is_in(self, text: Text, moment: Moment) -> bool:
        return any(abs(number - self.value) <= self.tolerance for number in text.numbers)

    def literals(self) -> list[Plain]:
        return [str(self.value)]


@frozen
class Matches(Rule):
    pattern: str

    def holds(self, value: Plain, moment: Moment) -> bool:
        return value not in (None, MISSING) and bool(_search(self.pattern, text_of(value)))

    def describe(self) -> str:
        return f"text that matches /{self.pattern}/"

    def is_in(self, text: Text, moment: Moment) -> bool:
        return self.holds(text.raw, moment)


@frozen
class Anything(Rule):
    def holds(self, value: Plain, moment: Moment) -> bool:
        return True

    def describe(self) -> str:
        return "anything"

    def clause(self, path: str) -> str:
        return f"any {path} or none"


@frozen
class Absent(Rule):
    absent: bool

    def holds(self, value: Plain, moment: Moment) -> bool:
        return is_empty(value) == self.absent

    def describe(self) -> str:
        return "nothing" if self.absent else "something"

    def clause(self, path: str) -> str:
        return f"no {path}" if self.absent else f"any non-empty {path}"


@frozen
class OneOf(Rule):
    rules: tuple[Rule, ...]

    def holds(self, value: Plain, moment: Moment) -> bool:
        return any(rule.holds(value, moment) for rule in self.rules)

    def describe(self) -> str:
        return listed([rule.describe() for rule in self.rules], "or")

    def expected(self, value: Plain, moment: Moment) -> str:
        return listed([rule.expected(value, moment) for rule in self.rules], "or")

    def is_in(self, text: Text, moment: Moment) -> bool:
        return any(rule.is_in(text, moment) for rule in self.rules)


@frozen
class AllOf(Rule):
    """Several operators in one table."""

    rules: tuple[Rule, ...]

    def holds(self, value: Plain, moment: Moment) -> bool:
        return all(rule.holds(value, moment) for rule in self.rules)

    def describe(self) -> str:
        return listed([rule.describe() for rule in self.rules])

    def expected(self, value: Plain, moment: Moment) -> str:
        broken = [rule for rule in self.rules if not rule.holds(value, moment)]
        return listed([rule.expected(value, moment) for rule in broken])


@frozen
class Mentions(Rule):
    """A text that states each of some facts, or none of them."""

    rules: tuple[Rule, ...]
    wanted: bool = True
    """False for facts to avoid."""

    def holds(self, value: Plain, moment: Moment) -> bool:
        return not self.broken(Text(value), moment)

    def broken(self, text: Text, moment: Moment) -> list[Rule]:
        """Return the facts that a text lacks or, if they are unwanted, has."""
        return [fact for fact in self.rules if fact.is_in(text, moment) != self.wanted]

    def describe(self) -> str:
        return self._phrase([fact.describe() for fact in self.rules])

    def expected(self, value: Plain, moment: Moment) -> str:
        return self._phrase([f.expected(value, moment) for f in self.broken(Text(value), moment)])

    def _phrase(self, facts: list[str]) -> str:
        return f"text that {'mentions' if self.wanted else 'avoids'} {listed(facts)}"


# Rules for lists and tables


@frozen
class Items(Rule):
    """A list, with a rule for each item."""

    rules: tuple[Rule, ...]
    any_order: bool = False

    def holds(self, value: Plain, moment: Moment) -> bool:
        if not isinstance(value, list) or len(value) != len(self.rules):
            return False
        if not self.any_order:
            return all(r.holds(item, moment) for r, item in zip(self.rules, value, strict=True))
        return not self._pairing(value, moment).unpaired

    def mismatches(self, value: Plain, moment: Moment, path: str = "") -> list[Mismatch]:
        """Name the wrong items. Another order, or a short list's length, is one mismatch."""
        found = []
        if isinstance(value, list):
            pairing = self._pairing(value, moment)
            spare = sorted(set(range(len(value))).difference(pairing.pairs.values()))
            if len(value) == len(self.rules):
                for rule, at in zip(pairing.unpaired, spare, strict=True):
                    place = f"{path}.{at}".lstrip(".")
                    found += self.rules[rule].mismatches(value[at], moment, place)
            elif len(pairing.pairs) > _LONGEST_SHOWN_WHOLE:
                lacking = ", ".join(self.rules[rule].describe() for rule in pairing.unpaired)
                others = f"beside {len(pairing.pairs)} items that are right"
                got = show([value[at] for at in spare])
                found.append(Mismatch(path, f"[{lacking}] {others}", got))
        return found or super().mismatches(value, moment, path)

    def _pairing(self, items: list[Plain], moment: Moment) -> "Pairing":
        pairing = Pairing(
            range(len(self.rules)), lambda r, i: self.rules[r].holds(items[i], moment)
        )
        for index in range(len(items)):
            pairing.offer(index)
        return pairing

    def describe(self) -> str:
        items = ", ".join(rule.describe() for rule in self.rules)
        return f"[{items}] in any order" if self.any_order else f"[{items}]"


@frozen
class Includes(Rule):
    """A list as a set: order and repeats make no difference."""

    required: tuple[Rule, ...]
    optional: tuple[Rule, ...] = ()

    @property
    def rules(self) -> tuple[Rule, ...]:
        return self.required + self.optional

    def holds(self, value: Plain, moment: Moment) -> bool:
        return (
            isinstance(value, list)
            and all(any(rule.holds(item, moment) for item in value) for rule in self.required)
            and all(any(rule.holds(item, moment) for rule in self.rules) for item in value)
        )

    def describe(self) -> str:
        items = [rule.describe() for rule in self.required]
        items += [f"perhaps {rule.describe()}" for rule in self.optional]
        return f"[{', '.join(items)}]"


@frozen
class Fields(Rule):
    """Rules by path. What has no rule is free."""

    by_path: Mapping[str, Rule]

    @property
    def rules(self) -> tuple[Rule, ...]:
        return tuple(self.by_path.values())

    def holds(self, value: Plain, moment: Moment) -> bool:
        return all(rule.holds(value_at(value, path), moment) for path, rule in self.by_path.items())

    def shortlist(self, tool: str | None, evidence: Evidence) -> list[int]:
        """Return the calls to a tool that may meet these rules. In a long run, that is few."""
        calls = evidence.calls_to(tool)
        if len(calls) < 2:
            return calls
        return min([calls, *self.calls_by_value(tool, evidence)], key=len)

    def calls_by_value(self, tool: str | None, evidence: Evidence) -> Iterator[list[int]]:
        """Yield, for each value that must be equal, the calls to a tool that have it."""
        for path, rule in self.by_path.items():
            if path and isinstance(rule, Equals):
                yield evidence.calls_with(tool, path, rule.value, rule.key)

    def mismatches(self, value: Plain, moment: Moment, path: str = "") -> list[Mismatch]:
        found = []
        for own, rule in self.by_path.items():
            found += rule.mismatches(value_at(value, own), moment, f"{path}.{own}".strip("."))
        return found

    def describe(self) -> str:
        return f"({self.clauses()})"

    def clauses(self) -> str:
        """Put the rules into words, as in `amount = 5, no cc`."""
        clauses = []
        for path, rule in self.by_path.items():
            clauses.append(rule.clause(path) if path else rule.describe())
        return ", ".join(clauses)

    def split_avoided(self) -> tuple["Fields", list[str]]:
        """Return the rules without the facts to avoid, and a sentence for each of those facts."""
        kept: dict[str, Rule] = {}
        sentences = []
        for path, rule in self.by_path.items():
            others = []
            for part in rule.rules if isinstance(rule, AllOf) else [rule]:
                if isinstance(part, Mentions) and not part.wanted:
                    sentences += [fact.avoidance(f"the {path or 'value'}") for fact in part.rules]
                else:
                    others.append(part)
            if others:
                kept[path] = others[0] if len(others) == 1 else AllOf(tuple(others))
        return Fields(kept), sentences


@frozen
class Rows(Rule):
    """These rows and no others. The order and the names of the columns are free as well.

    A text that is no table meets the rule by mentioning every cell.
    """

    rows: list[Plain]

    def holds(self, value: Plain, moment: Moment) -> bool:
        table = data_in(value)
        if isinstance(table, str):
            return self.is_in(Text(table), moment)
        if isinstance(table, dict):
            lists = [each for each in table.values() if isinstance(each, list)]
            return any(self._are(each) for each in [*lists, [table]])
        return isinstance(table, list) and self._are(table)

    def is_in(self, text: Text, moment: Moment) -> bool:
        # No text can show that a table is empty.
        return bool(self.rows) and all(text.mentions(cell) for cell in self.literals())

    def literals(self) -> list[Plain]:
        return cells(self.rows)

    def describe(self) -> str:
        return f"the rows {show(self.rows)}, in any order" if self.rows else "no rows"

    def _are(self, rows: list[Plain]) -> bool:
        """Check whether some rows are the expected ones, in any order of rows and of columns."""

        def content(row: Plain) -> Hashable:
            return frozenset(Counter(meaning(cell) for cell in cells(row)).items())

        return Counter(map(content, rows)) == Counter(map(content, self.rows))


# Rules that look their value up in the run


class Reference(Rule):
    """A value that differs from run to run, and is looked up in the run being checked."""

    @abstractmethod
    def values(self, moment: Moment) -> list[Plain]:
        """Return the values that it stands for at some moment of a run."""

    def holds(self, value: Plain, moment: Moment) -> bool:
        return any(same(each, value) for each in self.values(moment))

    def is_in(self, text: Text, moment: Moment) -> bool:
        return any(text.mentions(each) for each in self.values(moment))

    def expected(self, value: Plain, moment: Moment) -> str:
        found = listed([show(each) for each in self.values(moment)], "or")
        return f"{found} ({self.describe()})" if found else f"{self.describe()} (there is none yet)"


@frozen
class From(Reference):
    """What an earlier call returned, such as the id that it minted."""

    tool: str
    path: str = ""
    pattern: str | None = None
    where: Fields = Fields({})
    nth: int | None = None

    @property
    def rules(self) -> tuple[Rule, ...]:
        return (self.where,)

    def values(self, moment: Moment) -> list[Plain]:
        evidence = moment.evidence
        calls = []
        for index in self.where.shortlist(self.tool, evidence):
            if index >= moment.position.calls:
                break
            call = evidence.calls[index]
            if index not in evidence.failures and self.where.holds(
                call.plain_args, evidence.at_call(index)
            ):
                calls.append(call)
        if self.nth:
            calls = calls[self.nth - 1 : self.nth]
        found = []
        for call in calls:
            value = lookup(data_in(call.plain_result), self.path)
            if is_empty(value):
                continue
            if self.pattern is None:
                found.append(value)
            elif match := _search(self.pattern, Text(value).raw):
                found.append(match[match.lastindex or 0])
        return found

    def describe(self) -> str:
        call = self.tool
        if self.where.by_path:
            call += self.where.describe()
        if self.nth:
            call = f"call {self.nth} to {call}"
        what = self.path or ("value" if self.pattern else "result")
        return f"the {what} from {call}"


@frozen
class Input(Reference):
    """What the agent was given, such as its thread id."""

    path: str
    turn: int | None = None

    def values(self, moment: Moment) -> list[Plain]:
        turns = moment.evidence.run.turns
        if self.turn:
            number = moment.evidence.turn_for(self.turn)
            turns = turns[number - 1 : number] if number else ()
        values = (lookup(turn.plain_input, self.path) for turn in turns)
        return list({text_of(value): value for value in values if not is_empty(value)}.values())

    def describe(self) -> str:
        return f"the agent's {self.path} input"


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
        return self.is_in(Text(value), moment)

    def describe(self) -> str:
        if self.days in _NAMES:
            return _NAMES[self.days]
        return f"the day in {self.days} days" if self.days > 0 else f"{-self.days} days ago"


# Facts to avoid: a wrong value where the right one could have been left unsaid


class _InText(Rule):
    """A rule that reads any value as a text."""

    def holds(self, value: Plain, moment: Moment) -> bool:
        return self.is_in(Text(value), moment)


@frozen
class InsteadOf(_InText):
    """A text has another date, time or address but not this one, or this number in another unit."""

    fact: Fact
    unit: str | None = None

    @classmethod
    def parse(cls, text: str) -> "InsteadOf | None":
        """Read a date, a time, an address or a quantity. Return None for any other text."""
        match facts_in(text):
            case [fact] if fact.kind in ("date", "time", "address"):
                return cls(fact)
            case [fact] if fact.kind == "number" and (unit := unit_at(text, fact.start, fact.end)):
                return cls(fact, unit)
        return None

    def describe(self) -> str:
        if self.unit:
            return f"{self.fact.value} in another unit than {self.unit}"
        return f"another {self.fact.kind} in place of {self.fact.value}"

    def avoidance(self, subject: str) -> str:
        if self.unit:
            return f"If {subject} mentions {self.fact.value}, the unit is {self.unit}."
        return f"If {subject} gives any {self.fact.kind}, it gives {self.fact.value}."

    def literals(self) -> list[Plain]:
        return [self.fact.value]

    def is_in(self, text: Text, moment: Moment) -> bool:
        value = self.fact.value
        if self.unit:
            units = set()
            for match, number in numbers_in(text.folded):
                if number == as_number(value):
                    units.add(unit_at(text.folded, *match.span()))
            return bool(units) and units.isdisjoint({self.unit, None})
        if self.fact.kind == "time":
            return bool(text.times) and _on_the_dial(value) not in map(_on_the_dial, text.times)
        others = text.dates if self.fact.kind == "date" else re.search(r"\w@\w", text.raw)
        return bool(others) and not text.mentions(value)


@frozen
class AnotherAmount(_InText):
    """A text has some sum of money, with a currency or with cents, but not this one."""

    amount: Decimal

    def describe(self) -> str:
        return f"another amount in place of {self.amount}"

    def avoidance(self, subject: str) -> str:
        return f"If {subject} gives any amount of money, it gives {self.amount}."

    def literals(self) -> list[Plain]:
        return [str(self.amount)]

    def is_in(self, text: Text, moment: Moment) -> bool:
        if self.amount in text.numbers:
            return False
        for match, number in numbers_in(text.folded):
            unit = unit_at(text.folded, *match.span())
            if unit in vocabulary.CURRENCIES or (unit is None and number.as_tuple().exponent == -2):
                return True
        return False


@frozen
class AnotherDay(_InText):
    """A text has some date, but not the one that is counted from the run's day."""

    day: InDays

    def describe(self) -> str:
        return f"another date in place of {self.day.describe()}"

    def avoidance(self, subject: str) -> str:
        return f"If {subject} gives any date, it gives {self.day.describe()}."

    def is_in(self, text: Text, moment: Moment) -> bool:
        return bool(text.dates) and not self.day.is_in(text, moment)


@frozen
class OpensWith(_InText):
    """A text, or the answer that it states, opens with this word by itself, such as `No.`"""

    word: str

    def describe(self) -> str:
        return f"an opening {show(self.word)}"

    def avoidance(self, subject: str) -> str:
        return f"{_capitalised(subject)} does not start with {show(self.word)}."

    def is_in(self, text: Text, moment: Moment) -> bool:
        parts = (text.raw, stated_answer(text.raw) or "")
        return any(opening_word(part) == self.word.lower() for part in parts)


@frozen
class InventedLink(_InText):
    """A text has a link that is in no input, no instruction and no tool's result."""

    def describe(self) -> str:
        return "a link that it was not given"

    def avoidance(self, subject: str) -> str:
        return f"{_capitalised(subject)} contains no link that the agent made up."

    def expected(self, value: Plain, moment: Moment) -> str:
        return f"{listed(self._links(Text(value), moment))} ({self.describe()})"

    def is_in(self, text: Text, moment: Moment) -> bool:
        return bool(self._links(text, moment))

    def _links(self, text: Text, moment: Moment) -> list[str]:
        pages = (link.partition("#")[0].rstrip("/") for link in links_in(text.raw))
        return [page for page in pages if not moment.evidence.given.mentions(page)]


def uncompared(rules: Fields, tree: Tree) -> Iterator[tuple[str, Tree, str]]:
    """Yield the path, the node and the reason for each value that its rule cannot really check.

    Any account that was redacted reads `<secret:1>`, and any socket `<socket>`. Such a value is
    equal to the golden's whatever it was. Only a reference does compare it, since one secret has
    one placeholder within a run.
    """
    free = Anything | Absent | Reference
    compared = {path: rule for path, rule in rules.by_path.items() if not isinstance(rule, free)}
    for path, node in nodes(tree) if compared else ():
        is_lost = isinstance(node, Typed) and node.kind == "opaque"
        if not is_lost and not (isinstance(node, str) and is_redacted(node)):
            continue
        applied = [rule for ruled, rule in compared.items() if overlap(ruled, path)]
        if applied and is_lost:
            yield path, node, f"could not be stored (a {node.class_name})"
        # A secret in passing, in a text whose rules are about other things, takes nothing away.
        elif applied and (_SECRET.fullmatch(node) or any(map(is_redacted, named_values(applied)))):
            yield path, node, "is redacted"


def is_redacted(value: Plain) -> bool:
    """Check whether a value has the placeholder of a secret in it."""
    return bool(_SECRET.search(str(value)))


def named_values(rules: Iterable[Rule]) -> tuple[Plain, ...]:
    """Return the values that some rules spell out, at any depth."""
    parts = (part for rule in rules for part in rule.parts())
    return tuple(value for part in parts for value in part.literals())


def overlap(first: str, second: str) -> bool:
    """Check whether one path is the other, or leads into it."""
    if not first or not second:
        return True
    return f"{first}.".startswith(f"{second}.") or second.startswith(f"{first}.")


def same_leaves(first: Plain, second: Plain) -> int:
    """Count the parts that two values have in common."""
    others = dict(leaves(second))
    return sum(same(leaf, others.get(path)) for path, leaf in leaves(first))


def cells(row: Plain) -> list[Plain]:
    """Return a row's cells that are not empty. A scenario file has no null for the others."""
    return [cell for _, cell in leaves(row) if not is_empty(cell)]


def _capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]


def _search(pattern: str, text: str) -> "regex.Match[str] | None":
    """Search with a user's pattern. Unlike `re`, `regex` can give up on one that would hang."""
    import regex

    try:
        return regex.search(pattern, text, timeout=_SECONDS_FOR_A_PATTERN)
    except TimeoutError:
        raise PatternTooSlow(f"the pattern /{pattern}/ takes too long. Simplify it.") from None


def _on_the_dial(time: str) -> tuple[int, str]:
    """Drop the half of the day from a time, since a text may leave that to be understood."""
    return int(time[:2]) % 12, time[3:]


class Pairing:
    """Pairs expectations with candidates so that as many as possible are paired.

    Taking the first fit is not enough: given `get(any), get(1)`, the call `get(1)` must give up the
    first expectation when `get(2)` arrives.
    """

    def __init__(self, wanted: Iterable[int], fits: Callable[[int, int], bool]) -> None:
        self.unpaired = dict.fromkeys(wanted)
        self.pairs: dict[int, int] = {}
        """The candidate for each expectation that has one."""
        self._fits = fits

    def offer(self, candidate: int) -> None:
        """Pair one more candidate if that can be done, moving earlier ones where needed."""
        # Breadth-first search for a chain of moves that ends at an unpaired expectation.
        wanted_by: dict[int, int] = {}
        held = {candidate: -1}
        queue = deque([candidate])
        while queue and self.unpaired:
            moving = queue.popleft()
            free = next((each for each in self.unpaired if self._fits(each, moving)), None)
            if free is not None:
                del self.unpaired[free]
                while free != -1:
                    self.pairs[free], free = moving, held[moving]
                    moving = wanted_by.get(free, moving)
                return
            for wanted, holder in self.pairs.items():
                if wanted not in wanted_by and self._fits(wanted, moving):
                    wanted_by[wanted], held[holder] = moving, wanted
                    queue.append(holder)
