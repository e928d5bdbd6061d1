"""Make a rule admit one more value, and as little else as can be.

A *hard* rule pins an amount, an id or a recipient. It becomes a choice between the two values, and
never free. A rule for prose loses the facts that the new text does not state.
"""

from typing import Any

from replaykit._runs.values.paths import MISSING, lookup
from replaykit._runs.values.tree import Plain
from replaykit.criteria._evidence import Moment, value_at
from replaykit.criteria._generate.values.arguments import (
    ABSENT,
    ANYTHING,
    PRESENT,
    RuleData,
    RuleWriter,
    avoided,
)
from replaykit.criteria._meaning.facts import facts_in
from replaykit.criteria._meaning.notation import as_number
from replaykit.criteria._meaning.text import Text, is_empty
from replaykit.criteria._position import Position
from replaykit.criteria._rules.syntax import parse_rule


def widened_fields(
    rules: dict[str, RuleData], values: Plain, writer: RuleWriter, position: Position
) -> dict[str, RuleData]:
    """Rules by path that also hold for *values*, which are at *position* in the writer's run."""
    moment = Moment(writer.evidence, position)
    result = {}
    for path, rule in rules.items():
        value = None if (found := value_at(values, path)) is MISSING else found
        if not parse_rule(rule, path).holds(value, moment):
            own = writer.rule(path.rpartition(".")[2], value, position)
            rule = _widened(rule, own, value, moment)
        if rule != ANYTHING:
            result[path] = rule
    return result


def widened_facts(facts: list[Any], text: Text, own: list[Any], moment: Moment) -> list[Any]:
    """The facts that *text* states. An amount or id may be the one that it has in its place."""
    spare = [fact for fact in own if not any(fact in _choices(each) for each in facts)]
    kept = []
    for fact in facts:
        if parse_rule(fact, "mentions").is_in(text, moment):
            kept.append(fact)
        elif kind := _hard_kind(_choices(fact)[0]):
            for successor in [each for each in spare if _hard_kind(each) == kind][:1]:
                spare.remove(successor)
                kept.append(either(fact, successor))
    return kept


def either(first: RuleData, second: RuleData) -> RuleData:
    # By their text, because in Python 0 equals False, and to a rule it does not.
    choices = {repr(each): each for each in (*_choices(first), *_choices(second))}
    return {"one_of": list(choices.values())}


def is_hard(rule: RuleData) -> bool:
    """Whether a rule pins an amount, an id or a recipient."""
    return any(_hard_kind(choice) for choice in _choices(rule))


def _widened(rule: RuleData, own: RuleData, value: Plain, moment: Moment) -> RuleData:
    if rule == PRESENT:
        return ANYTHING
    if _is_prose(rule) and not is_empty(value):
        facts = widened_facts(rule["mentions"], Text(value), _operand(own, "mentions"), moment)
        wrong = avoided(_operand(rule, "avoids"), Text(value), moment.evidence)
        return {"mentions": facts, **({"avoids": wrong} if wrong else {})} if facts else PRESENT
    common = [each for each in _operand(rule, "includes") if each in _operand(own, "includes")]
    if common:
        others = []
        for each in (*_members(rule), *_members(own)):
            if each not in common and each not in others:
                others.append(each)
        return {"includes": common, "optional": others}
    # An amount, an id or a recipient never becomes free, whatever the other run made of it.
    if own in (ANYTHING, PRESENT) or (_is_prose(own) and is_hard(rule)):
        own = ABSENT if is_empty(value) else {"equals": value}
    return either(rule, own)


def _members(rule: RuleData) -> list[Any]:
    return _operand(rule, "includes") + _operand(rule, "optional")


def _is_prose(rule: RuleData) -> bool:
    return isinstance(rule, dict) and rule.keys() - {"avoids"} == {"mentions"}


def _operand(rule: RuleData, operator: str) -> list[Any]:
    return list(rule.get(operator, ())) if isinstance(rule, dict) else []


def _choices(rule: RuleData) -> list[RuleData]:
    return list(rule["one_of"]) if isinstance(rule, dict) and "one_of" in rule else [rule]


def _hard_kind(rule: RuleData) -> str | None:
    if lookup(rule, "from") is not MISSING:
        return "id"
    value = rule.get("like") if isinstance(rule, dict) else rule
    if as_number(value) is not None:
        return "number"
    facts = facts_in(value) if isinstance(value, str) and " " not in value else []
    return next((fact.kind for fact in facts if fact.kind in ("id", "address")), None)
