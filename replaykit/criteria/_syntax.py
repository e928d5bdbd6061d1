"""Read rules from the data that a scenario file holds.

A plain value must be equal, a list has a rule for each item, and a table is always an operator,
such as `{ near = 50, tolerance = 1 }`. An error names the *place* of the rule in its criterion.
"""

import datetime as dt
import re
from collections.abc import Callable
from decimal import Decimal
from typing import Any

from replaykit._errors import UsageError, suggestion
from replaykit._run.encode import encode
from replaykit._run.tree import plain
from replaykit._text.commands import code_meaning
from replaykit._text.facts import as_number, likeness
from replaykit._text.shell import shell_meaning
from replaykit.criteria import _rules as rules
from replaykit.criteria._rules import AnotherAmount, AnotherDay, InDays, InsteadOf, OpensWith, Rows

Table = dict[str, Any]
_MOST_DAYS = 36_500


def parse_rule(data: Any, place: str) -> rules.Rule:
    """Read one rule: a plain value, a list, or a table of operators."""
    if isinstance(data, list | tuple):
        return rules.Items(_each(data, place, parse_rule))
    if not isinstance(data, dict):
        return rules.Equals(_literal(data))
    operators = [key for key in data if key in _OPERATORS]
    known = {*operators, *(option for key in operators for option in _OPTIONS.get(key, ()))}
    for key in data:
        if key not in known:
            raise UsageError(_unknown_operator(key, place))
    if not operators:
        raise UsageError(
            f"{place}: a rule cannot be an empty table. To allow any value, write {{ anything = "
            "true }}."
        )
    parsed = [_OPERATORS[key](data, f"{place}.{key}") for key in operators]
    return parsed[0] if len(parsed) == 1 else rules.AllOf(tuple(parsed))


def parse_fields(data: Any, place: str) -> rules.Fields:
    """Read a table that has a rule for each dotted path."""
    if not isinstance(data, dict):
        raise UsageError(f"{place}: expected a table of rules, got {data!r}")
    return rules.Fields({path: parse_rule(rule, f"{place}.{path}") for path, rule in data.items()})


def parse_facts(data: Any, place: str) -> tuple[rules.Rule, ...]:
    """Read the facts that a text must state or avoid."""
    return _each(as_facts(data), place, _fact)


def as_facts(facts: Any) -> tuple[Any, ...]:
    """Return facts as a tuple. A key that takes a list of facts also takes a single one."""
    return tuple(facts) if isinstance(facts, list | tuple) else (facts,)


def parse_pattern(data: Any, place: str) -> str:
    """Return a regular expression as it is, once it is known to compile."""
    try:
        return re.compile(_text(data, place)).pattern
    except re.error as error:
        raise UsageError(f"{place}: {data!r} is not a regular expression: {error}") from None


def _fact(data: Any, place: str) -> rules.Rule:
    """Read a rule, and refuse it unless it can be looked for in a text."""
    rule = parse_rule(data, place)
    choices = rule.rules if isinstance(rule, rules.OneOf) else (rule,)
    if any(type(choice).is_in is rules.Rule.is_in for choice in choices):
        raise UsageError(
            f"{place}: a fact is a text, a number, or a table with one of "
            "from, input, in_days, near, matches, instead_of, opens_with, invented, rows and one_of"
        )
    if isinstance(data, str) and not data.strip():
        raise UsageError(f"{place}: a fact cannot be an empty text")
    return rule


def _unknown_operator(key: str, place: str) -> str:
    """Word the error for a key that is no operator."""
    if owner := next((name for name, options in _OPTIONS.items() if key in options), None):
        return f"{place}: {key!r} goes with {owner!r}"
    table, _, path = place.partition(".")
    valid = [*_OPERATORS, *(option for options in _OPTIONS.values() for option in options)]
    return (
        f"{place}: unknown operator {key!r}. {suggestion(key, valid)} "
        f'For a nested value, quote its path: {table}."{path}.{key}".'
    )


def _each(data: Any, place: str, parse: Callable[[Any, str], rules.Rule]) -> tuple[rules.Rule, ...]:
    if not isinstance(data, list | tuple):
        raise UsageError(f"{place}: expected a list, got {data!r}")
    return tuple(parse(item, place) for item in data)


def _literal(data: Any) -> Any:
    """Turn a value from TOML or Python into the plain data that a run would hold for it."""
    return data.isoformat() if isinstance(data, dt.date | dt.time) else plain(encode(data))


def _text(data: Any, place: str) -> str:
    if not isinstance(data, str):
        raise UsageError(f"{place}: expected text, got {data!r}")
    return data


def _number(data: Any, place: str) -> Decimal:
    if (number := as_number(data)) is None:
        raise UsageError(f"{place}: expected a number, got {data!r}")
    return number


def _flag(data: Any, place: str) -> bool:
    if not isinstance(data, bool):
        raise UsageError(f"{place}: expected true or false, got {data!r}")
    return data


def _ordinal(data: Any, place: str) -> int | None:
    if data is not None and (type(data) is not int or data < 1):
        raise UsageError(f"{place}: expected a whole number from 1 up, got {data!r}")
    return data


def _near(table: Table, place: str) -> rules.Rule:
    if "tolerance" not in table:
        raise UsageError(f"{place} needs a tolerance, as in {{ near = 49.9, tolerance = 0.01 }}")
    return rules.Near(_number(table["near"], place), abs(_number(table["tolerance"], place)))


def _from(table: Table, place: str) -> rules.Rule:
    return rules.From(
        _text(table["from"], place),
        _text(table.get("path", ""), f"{place}.path"),
        parse_pattern(table["pattern"], f"{place}.pattern") if "pattern" in table else None,
        parse_fields(table.get("where", {}), f"{place}.where"),
        _ordinal(table.get("nth"), f"{place}.nth"),
    )


def _instead_of(table: Table, place: str) -> rules.Rule:
    if isinstance(day := parse_rule(table["instead_of"], place), InDays):
        return AnotherDay(day)
    if (amount := as_number(table["instead_of"])) is not None:
        return AnotherAmount(amount)
    text = _text(_literal(table["instead_of"]), place)
    if (rule := InsteadOf.parse(text)) is None:
        raise UsageError(
            f"{place}: expected a date, a time, an e-mail address, an amount or a quantity "
            f'such as "5 mg", got {text!r}'
        )
    return rule


def _opens_with(table: Table, place: str) -> rules.Rule:
    word = _text(table["opens_with"], place)
    if not word.isalnum():
        raise UsageError(f'{place}: expected one word, such as "yes", got {word!r}')
    return OpensWith(word)


def _invented(table: Table, place: str) -> rules.Rule:
    if table["invented"] != "link":
        raise UsageError(f'{place} can only be "link", not {table["invented"]!r}')
    return rules.InventedLink()


def _includes(table: Table, place: str) -> rules.Rule:
    optional = _each(table.get("optional", []), f"{place}.optional", parse_rule)
    return rules.Includes(_each(table["includes"], place, parse_rule), optional)


def _in_days(table: Table, place: str) -> rules.Rule:
    days = table["in_days"]
    if type(days) is not int or abs(days) > _MOST_DAYS:
        raise UsageError(
            f"{place}: expected a number of days, such as 1 for tomorrow, got {days!r}"
        )
    if "was" not in table:
        return InDays(days)
    try:
        return InDays(days, dt.date.fromisoformat(str(table["was"])))
    except ValueError:
        raise UsageError(f"{place}.was: expected a date, got {table['was']!r}") from None


def _rows(table: Table, place: str) -> rules.Rule:
    if not isinstance(table["rows"], list | tuple):
        raise UsageError(f"{place}: expected a list of rows, got {table['rows']!r}")
    return Rows(_literal(list(table["rows"])))


def _anything(table: Table, place: str) -> rules.Rule:
    if not _flag(table["anything"], place):
        raise UsageError(f"{place} can only be true. To forbid a value, write {{ absent = true }}.")
    return rules.Anything()


_OPERATORS: dict[str, Callable[[Table, str], rules.Rule]] = {
    "equals": lambda t, _: rules.Equals(_literal(t["equals"])),
    "like": lambda t, place: rules.Equals(_text(t["like"], place), likeness),
    "code": lambda t, place: rules.Equals(_text(t["code"], place), code_meaning),
    "command": lambda t, place: rules.Equals(_text(t["command"], place), shell_meaning),
    "instead_of": _instead_of,
    "opens_with": _opens_with,
    "invented": _invented,
    "near": _near,
    "one_of": lambda t, place: rules.OneOf(_each(t["one_of"], place, parse_rule)),
    "matches": lambda t, place: rules.Matches(parse_pattern(t["matches"], place)),
    "mentions": lambda t, place: rules.Mentions(parse_facts(t["mentions"], place)),
    "avoids": lambda t, place: rules.Mentions(parse_facts(t["avoids"], place), wanted=False),
    "any_order": lambda t, place: rules.Items(_each(t["any_order"], place, parse_rule), True),
    "includes": _includes,
    "fields": lambda t, place: parse_fields(t["fields"], place),
    "rows": _rows,
    "in_days": _in_days,
    "from": _from,
    "input": lambda t, place: rules.Input(_text(t["input"], place), _ordinal(t.get("turn"), place)),
    "absent": lambda t, place: rules.Absent(_flag(t["absent"], place)),
    "anything": _anything,
}
_OPTIONS = {
    "near": ("tolerance",),
    "from": ("path", "pattern", "where", "nth"),
    "input": ("turn",),
    "in_days": ("was",),
    "includes": ("optional",),
}
