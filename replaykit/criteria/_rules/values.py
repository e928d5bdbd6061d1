"""Rules for one value, such as an argument.

A rule says whether a value holds, and what it should have been. Some rules can also be a fact,
which a text has to mention. A `Reference` has no fixed value: it looks one up in the run that is
being checked. `_syntax` reads rules from a scenario file.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from decimal import Decimal
from functools import cached_property

from attrs import frozen

from replaykit._runs.values.paths import MISSING, leaves, lookup
from replaykit._runs.values.tree import Plain, text_of
from replaykit.criteria._evidence import Evidence, Key, Moment, value_at
from replaykit.criteria._meaning.notation import as_number
from replaykit.criteria._meaning.text import Text, data_in, is_empty, listed, meaning, same, show
from replaykit.criteria._pairing import Pairing
from replaykit.criteria._verdict import Mismatch


class Rule(ABC):
    @abstractmethod
    def holds(self, value: Plain, moment: Moment) -> bool: ...

    @abstractmethod
    def describe(self) -> str:
        """What a value should be, as a noun phrase."""

    def clause(self, path: str) -> str:
        """What the value at a path should be, to follow "with" or "has"."""
        return f"{path} = {self.describe()}"

    def expected(self, value: Plain, moment: Moment) -> str:
        """What *value*, which broke the rule, should have been."""
        return self.describe()

    def is_in(self, text: Text, moment: Moment) -> bool:
        """Whether a text mentions such a value. Only the rules that can be facts know."""
        raise NotImplementedError

    def literals(self) -> list[Plain]:
        """The values that it spells out itself."""
        return []

    def parts(self) -> Iterator["Rule"]:
        """This rule and those inside it."""
        yield self
        for rule in getattr(self, "rules", ()):
            yield from rule.parts()


@frozen
class Equals(Rule):
    value: Plain
    key: Key = meaning

    def holds(self, value: Plain, moment: Moment) -> bool:
        return self.key(self.value, moment.words) == self.key(value, moment.words)

    def describe(self) -> str:
        return show(self.value)

    def is_in(self, text: Text, moment: Moment) -> bool:
        return text.mentions(self.value)

    def literals(self) -> list[Plain]:
        return [self.value]


@frozen
class Near(Rule):
    value: Decimal
    tolerance: Decimal

    def holds(self, value: Plain, moment: Moment) -> bool:
        number = as_number(value, moment.words)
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
        return value not in (None, MISSING) and bool(re.search(self.pattern, text_of(value)))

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
    rules: tuple[Rule, ...]
    wanted: bool = True
    """False for facts to avoid."""

    def holds(self, value: Plain, moment: Moment) -> bool:
        return not self.broken(Text(value, moment.words), moment)

    def broken(self, text: Text, moment: Moment) -> list[Rule]:
        return [fact for fact in self.rules if fact.is_in(text, moment) != self.wanted]

    def describe(self) -> str:
        return self._phrase([fact.describe() for fact in self.rules])

    def expected(self, value: Plain, moment: Moment) -> str:
        return self._phrase(
            [f.expected(value, moment) for f in self.broken(Text(value, moment.words), moment)]
        )

    def _phrase(self, facts: list[str]) -> str:
        return f"text that {'mentions' if self.wanted else 'avoids'} {listed(facts)}"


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
        pairing = Pairing(range(len(value)), lambda r, i: self.rules[r].holds(value[i], moment))
        for index in range(len(value)):
            pairing.offer(index)
        return not pairing.unpaired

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
        return all(
            rule.holds(value_at(value, path, moment.words), moment)
            for path, rule in self.by_path.items()
        )

    def shortlist(self, tool: str | None, evidence: Evidence) -> list[int]:
        """The calls to a tool whose arguments may meet these rules. In a long run, that is few."""
        shortest = evidence.calls_to(tool)
        for path, rule in self.by_path.items():
            if (
                len(shortest) > 1
                and path
                and isinstance(rule, Equals)
                and path not in self.stand_ins
            ):
                calls = evidence.calls_with(tool, path, rule.value, rule.key)
                shortest = min(shortest, calls, key=len)
        return shortest

    @cached_property
    def stand_ins(self) -> list[str]:
        """The paths whose rule may be the stand-in for an unstored value, such as `<int64>`."""
        exact = {path: rule for path, rule in self.by_path.items() if isinstance(rule, Equals)}
        return [path for path, rule in exact.items() if str(rule.value).startswith("<")]

    def mismatches(self, value: Plain, moment: Moment) -> tuple[Mismatch, ...]:
        found = []
        for path, rule in self.by_path.items():
            part = value_at(value, path, moment.words)
            if not rule.holds(part, moment):
                found.append(Mismatch(path, rule.expected(part, moment), show(part)))
        return tuple(found)

    def describe(self) -> str:
        return f"({self.clauses()})"

    def clauses(self) -> str:
        clauses = []
        for path, rule in self.by_path.items():
            clauses.append(rule.clause(path) if path else rule.describe())
        return ", ".join(clauses)


class Reference(Rule):
    """A value that differs from run to run, and is looked up in the run being checked."""

    @abstractmethod
    def values(self, moment: Moment) -> list[Plain]: ...

    def holds(self, value: Plain, moment: Moment) -> bool:
        return any(same(each, value, moment.words) for each in self.values(moment))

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
        evidence, words = moment.evidence, moment.words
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
            value = lookup(data_in(call.plain_result, words), self.path)
            if is_empty(value):
                continue
            if self.pattern is None:
                found.append(value)
            elif match := re.search(self.pattern, Text(value, words).raw):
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


def named_values(rules: Iterable[Rule]) -> tuple[Plain, ...]:
    """The values that some rules spell out, at any depth."""
    parts = (part for rule in rules for part in rule.parts())
    return tuple(value for part in parts for value in part.literals())


def overlap(first: str, second: str) -> bool:
    """Whether one path is the other, or leads into it."""
    if not first or not second:
        return True
    return f"{first}.".startswith(f"{second}.") or second.startswith(f"{first}.")


def same_leaves(first: Plain, second: Plain) -> int:
    """How many of their parts two values share."""
    others = dict(leaves(second))
    return sum(same(leaf, others.get(path)) for path, leaf in leaves(first))
