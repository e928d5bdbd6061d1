"""Choose the rule for a value, by where it came from."""

import itertools
import re
from collections.abc import Iterable, Iterator
from typing import Any

from replaykit._runs.model import Run
from replaykit._runs.secrets.redact import PLACEHOLDER
from replaykit._runs.values.paths import lookup
from replaykit._runs.values.tree import Plain, text_of
from replaykit.criteria._evidence import Evidence, Moment
from replaykit.criteria._generate.cues import language_of, sql_subjects
from replaykit.criteria._generate.prose import is_prose, is_remark, key_facts
from replaykit.criteria._generate.provenance import Provenance, escape
from replaykit.criteria._generate.volatile import invented_moment, is_random, shape_of
from replaykit.criteria._meaning.effects import is_identifier, is_named, name_words
from replaykit.criteria._meaning.facts import Fact, facts_in
from replaykit.criteria._meaning.notation import as_number, unit_at
from replaykit.criteria._meaning.text import Text, data_in, is_empty, is_grouped_code
from replaykit.criteria._position import Position
from replaykit.criteria._rivals import InsteadOf
from replaykit.criteria._syntax import parse_rule

RuleData = Any
ANYTHING = {"anything": True}
ABSENT = {"absent": True}
PRESENT = {"absent": False}
_MOST_FACTS = 8
_ORDERED = (
    "args|argv|cells|cmd|command|itinerary|path|priorities|ranked|ranking|route|row|sequence"
    "|steps|stops|waypoints"
)


class RuleWriter:
    """Writes the rules for the values of one run."""

    def __init__(self, run: Run, mode: str = "live") -> None:
        self.evidence = Evidence(run, mode)
        self.provenance = Provenance(self.evidence)

    def fields(self, value: Plain, position: Position) -> dict[str, RuleData]:
        """Rules by path for the arguments, or the reply, at *position*."""
        parts = _parts(value) if isinstance(value, dict) else [("", "", value, False)]
        rules: dict[str, RuleData] = {}
        for path, name, part, is_column in parts:
            # No path leads to an empty key, nor to both of `a.b` and `a: {b}`.
            if (
                lookup(value, path) is part
                and (rule := self.rule(name, part, position)) != ANYTHING
            ):
                rules[path] = _in_order(rule) if is_column else rule
        return rules

    def rule(self, name: str, value: Plain, position: Position) -> RuleData:
        if is_empty(value):
            return ANYTHING if is_remark(name) else ABSENT
        if isinstance(table := data_in(value), dict) and table:
            return {"fields": self.fields(table, position)}
        if isinstance(value, list):
            return self._list(name, value, position)
        if isinstance(value, bool):
            return value
        if is_named(name, "confidence") and isinstance(value, float) and 0 <= value <= 1:
            return {"near": value, "tolerance": 0.2}
        if reference := self.reference(name, value, position):
            return reference
        if isinstance(value, str) and (query := self._query(name, value, position)):
            return query
        if isinstance(value, str) and is_prose(name, value, self.provenance, position):
            return self._prose(name, value, position)
        if isinstance(value, str) and (day := invented_moment(value, self.provenance, position)):
            return {"mentions": [day]}
        return self._exact(name, value, position)

    def reference(self, name: str, value: Plain, position: Position) -> RuleData | None:
        """The rule that finds a value which will be different in the next run."""
        if refreshed := self.provenance.refreshed.get(text_of(value)):
            return refreshed
        if not _could_be_id(name, value):
            return None
        minted = self.provenance.minted(value, position)
        if minted is None:
            return None
        index, place = minted
        call = self.evidence.calls[index]
        if not self.evidence.only_reads(index):
            found = {"from": call.name, **place, **self._selector(index)}
            is_reachable = parse_rule(found, name).holds(value, Moment(self.evidence, position))
            return found if is_reachable else None
        if is_random(value) or PLACEHOLDER.fullmatch(text_of(value)):
            # A quote's id is new each time, and a customer's is not. From here they look the same.
            where = self.fields(call.plain_args, Position.call(index))
            found = {"from": call.name, **place, **({"where": where} if where else {})}
            return {"one_of": [value, found]}
        return None

    def _list(self, name: str, values: list[Plain], position: Position) -> RuleData:
        items = [self.rule(name, item, position) for item in values]
        if all(map(is_email, values)):
            return {"includes": [each for n, each in enumerate(items) if each not in items[:n]]}
        if is_named(name, _ORDERED) or not all(isinstance(each, str | dict) for each in values):
            return list(map(_in_order, items))  # Lists in a list are rows, with columns.
        return {"any_order": items} if len(items) > 1 else items

    def _query(self, name: str, text: str, position: Position) -> RuleData | None:
        """SQL that only reads may be reworded, but must ask about the same things."""
        is_read = position.is_call and self.evidence.only_reads(position.calls)
        if not is_read or language_of(name, text) != "sql":
            return None
        bare = re.sub(r"(?i)\blimit \d+|\b(group|order) by [\d, ]+", "", text)
        found = [each for each in facts_in(bare) if each.kind != "id"]
        found += [Fact("id", each, 0, 0) for each in sql_subjects(text) if not facts_in(each)]
        found += [f for each in sql_subjects(text) for f in facts_in(each) if f.kind == "id"]
        return self._mentioning(found, text, position) or PRESENT

    def _prose(self, name: str, text: str, position: Position) -> RuleData:
        facts = key_facts(name, text, self.provenance, position)
        return self._mentioning(facts, text, position) or (ANYTHING if is_remark(name) else PRESENT)

    def _mentioning(self, facts: Iterable[Fact], text: str, position: Position) -> RuleData | None:
        said = Text(text)
        rules = [rule for value, rule in self.provenance.refreshed.items() if _names(said, value)]
        for fact in facts:
            rule = self.fact(fact, position)
            if rule is not None and rule not in rules and said.mentions(fact.value):
                rules.append(rule)
        rules = rules[:_MOST_FACTS]
        units = in_another_unit(rules, text, self.provenance.unseen_currencies)
        wrong = avoided(units, said, self.evidence)
        return {"mentions": rules, **({"avoids": wrong} if wrong else {})} if rules else None

    def fact(self, fact: Fact, position: Position) -> RuleData | None:
        """The rule for a fact, or None if it will not be said again."""
        if any(text_of(fact.value) in each for each in self.provenance.refreshed if len(each) > 5):
            return None
        can_be_minted = fact.kind in ("id", "number", "address")
        if can_be_minted and (reference := self.reference("", fact.value, position)):
            return reference
        origin = self.provenance.origin(fact.value, position)
        if fact.kind in ("date", "time") and (origin is None or origin.kind == "write"):
            return None
        volatile = shape_of("", fact.value, self.provenance, position)
        return None if volatile and fact.kind == "id" else fact.value

    def _selector(self, index: int) -> dict[str, Any]:
        """What tells a call from the others to its tool."""
        evidence = self.evidence
        done = (
            i for i in evidence.calls_to(evidence.calls[index].name) if i not in evidence.failures
        )
        twins = [i for i in evidence.twins(index) if i not in evidence.failures]
        if (first := list(itertools.islice(done, 2))) == [index] or index not in twins:
            return {}
        if twins == [index] and (where := self.distinguishing(index)):
            return {"where": where}
        return {"nth": [*first, *done].index(index) + 1}

    def distinguishing(self, index: int) -> dict[str, RuleData]:
        """The rules for the arguments in which a call differs from any other to its tool."""
        evidence, call = self.evidence, self.evidence.calls[index]
        differing = {
            name: value
            for name, value in call.plain_args.items()
            if len(evidence.calls_with(call.name, name, value)) < len(evidence.calls_to(call.name))
        }
        rules = self.fields(differing, Position.call(index))
        return {path: rule for path, rule in rules.items() if rule != PRESENT}

    def _exact(self, name: str, value: Plain, position: Position) -> RuleData:
        moving = self._moving_parts(value, position) if isinstance(value, str) else {}
        if shape := shape_of(name, value, self.provenance, position, list(moving)):
            return {"matches": shape, **({"mentions": list(moving.values())} if moving else {})}
        return self._spelling(name, value, position) if isinstance(value, str) else value

    def _spelling(self, name: str, text: str, position: Position) -> RuleData:
        """The rule that tells which other spellings of a text mean the same."""
        if " " in text and (language := language_of(name, text)):
            return {"command" if language == "shell" else "code": text}
        if is_named(name, "version|tag") and re.fullmatch(r"\d+\.\d+", text):
            return {"matches": f"^{escape(text)}$"}  # As a number, 1.10 would be 1.1.
        is_words = (
            re.fullmatch(r"\S+@\S+|(https?://|www\.)[^/]+/?", text)
            or is_grouped_code(text)
            or (any(map(str.isalpha, text)) and " " in text and "*" not in text)
            or (text.isalpha() and self.provenance.is_copied(text, position))
        )
        return {"like": text} if is_words else text

    def _moving_parts(self, text: str, position: Position) -> dict[str, RuleData]:
        """The fresh inputs and minted ids inside a text such as a file name."""
        said = Text(text)
        parts = {v: rule for v, rule in self.provenance.refreshed.items() if _names(said, v)}
        for value in self.provenance.written_values(said):
            if _names(said, text_of(value)) and (reference := self.reference("", value, position)):
                parts.setdefault(text_of(value), reference)
        return parts


def avoided(facts: Iterable[RuleData], text: Text, evidence: Evidence) -> list[RuleData]:
    """Those of some facts that a text does not state."""
    return [each for each in facts if not parse_rule(each, "avoids").is_in(text, Moment(evidence))]


def in_another_unit(numbers: list[Plain], text: str, guesses: set[str]) -> list[RuleData]:
    """The facts to avoid, for those of some numbers that a text gives with a unit."""
    units = {}
    for fact in facts_in(text):
        if fact.kind == "number" and fact.value in numbers:
            unit = unit_at(text, fact.start, fact.end)
            if unit and unit not in guesses:
                units[fact.value] = unit
    quantities = (f"{number} {unit}" for number, unit in units.items())
    return [{"instead_of": each} for each in quantities if InsteadOf.parse(each)]


def is_email(value: Plain) -> bool:
    return isinstance(value, str) and bool(re.fullmatch(r"[^\s@]+@[^\s@]+", value))


def _parts(table: dict[str, Plain], prefix: str = "") -> Iterator[tuple[str, str, Plain, bool]]:
    """The path, name and value of all that is no table itself, and whether it is a column.

    Lists of one length, such as products and quantities, may belong together by position.
    """
    lengths = [len(value) for value in table.values() if _is_flat_list(value)]
    for name, value in table.items():
        if isinstance(value, dict) and value:
            yield from _parts(value, f"{prefix}{name}.")
        else:
            is_column = _is_flat_list(value) and lengths.count(len(value)) > 1
            yield prefix + name, name, value, is_column


def _is_flat_list(value: Plain) -> bool:
    return isinstance(value, list) and not any(isinstance(item, dict) for item in value)


def _in_order(rule: RuleData) -> RuleData:
    return rule.get("any_order", rule) if isinstance(rule, dict) else rule


def _names(text: Text, value: str) -> bool:
    """Whether a text mentions a value that is too long to be there by chance."""
    return len(value) > 2 and value in text.raw and text.mentions(value)


def _could_be_id(name: str, value: Plain) -> bool:
    named = is_identifier(name)
    if isinstance(value, str):
        named |= is_named(name, "code|confirmation|locator|pnr|token") and len(value) > 4
        plain_number = as_number(value) is not None
        if plain_number:
            return value.isdigit() and (named or len(value) > 3)
        return " " not in value and (named or any(map(str.isdigit, value)) or is_random(value))
    amount = {"amount", "total", "price", "cents", "quantity"} & set(name_words(name))
    return type(value) is int and not amount and (named or value >= 1000)
