"""What all criteria have in common.

A criterion is a small frozen object, and the same thing as one `[[criteria]]` table: its fields
are the table's keys. A subclass names its `kind`, describes itself, and lists its faults in a run.
"""

import hashlib
import json
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any, ClassVar, Self

import attrs

from replaykit._errors import UsageError, suggestion
from replaykit._run.convert import convert
from replaykit._text.facts import show
from replaykit.criteria._evidence import Evidence
from replaykit.criteria._rules import From, Input, PatternTooSlow, Rule
from replaykit.criteria._verdict import Check, Fault

_DEEPEST = 150


def key(help: str, default: Any = attrs.NOTHING, **options: Any) -> Any:
    """Declare a key of a criterion's table, with the help text that a form shows beside it."""
    return attrs.field(default=default, metadata={"help": help}, **options)


@attrs.frozen(kw_only=True, slots=False)
class Criterion(ABC):
    """One requirement that a run must meet, and the base of every kind.

    It is the same thing as one `[[criteria]]` table of a `scenario.toml`, whose keys are its
    fields. `describe` puts it in a sentence, and `replaykit.evaluate` checks a run against a list.
    """

    kind: ClassVar[str]
    dry_only: ClassVar[bool] = False
    """Whether it is about the path taken, which a live trial is free to choose."""
    pure: ClassVar[bool] = True
    """Whether the run alone decides it, with no code of the user's and no model."""
    _kinds: ClassVar[dict[str, type["Criterion"]]] = {}

    generated: bool = attrs.field(default=False, eq=False, repr=False)
    """Whether it is as replaykit drafted it. False if a person wrote or changed it."""

    def __init_subclass__(cls) -> None:
        if "kind" in vars(cls) and cls.__module__.startswith("replaykit."):
            Criterion._kinds[cls.kind] = cls

    @abstractmethod
    def describe(self) -> str:
        """Say what it requires, in a sentence."""

    @abstractmethod
    def _faults(self, evidence: Evidence) -> Iterable[Fault]:
        """Yield what is wrong with a run."""

    def _check(self, evidence: Evidence) -> Check:
        """Check a run. A kind overrides this to skip itself, or to look at nested calls."""
        faults = tuple(self._faults(evidence))
        unchecked = tuple(dict.fromkeys(self._unchecked(evidence)))
        return Check(self._description, faults, unchecked=unchecked)

    def _skipped(self, why: str) -> Check:
        return Check(self._description, skipped=True, unchecked=(why,))

    def _unchecked(self, evidence: Evidence) -> Iterable[str]:
        """Yield a sentence for each thing in a run that it could not look at."""
        return ()

    def _rules(self) -> Iterable[Rule]:
        """Return the rules for values that it holds."""
        return ()

    def _tools(self) -> Iterable[str]:
        """Return the tools that it names outside its rules."""
        return ()

    def _turns(self) -> Iterable[int | None]:
        """Return the recorded turns that it cannot be checked without, outside its rules."""
        return ()

    def _parts(self) -> Iterable["Criterion"]:
        """Return the criteria that it is made of."""
        return ()

    def _as_generated(self) -> Self:
        """Return a copy that is marked as drafted by replaykit, as are the criteria inside it."""
        return attrs.evolve(self, generated=True)

    @cached_property
    def _description(self) -> str:
        return self.describe()

    def __str__(self) -> str:
        return self.describe()

    @staticmethod
    def from_dict(data: Any) -> "Criterion":
        """Read one `[[criteria]]` table."""
        if not isinstance(data, dict):
            raise UsageError(f"expected a table, got {data!r}")
        fields = dict(data)
        fields.pop("meaning", None)  # The manual of release 0.2.0 put this in every table.
        if "generated" in fields:
            raise UsageError(
                "generated is not a key of a criterion. replaykit writes it only in "
                "scenario.toml, so leave it out"
            )
        if "kind" not in fields:
            raise UsageError(f"kind is missing. {suggestion('', Criterion._kinds)}")
        kind = str(fields.pop("kind"))
        if (cls := Criterion._kinds.get(kind.strip().lower())) is None:
            raise UsageError(f"unknown kind {kind!r}. {suggestion(kind, Criterion._kinds)}")
        if _is_deeper(fields, _DEEPEST):
            raise UsageError(f"it is nested too deeply: the limit is {_DEEPEST} levels")
        criterion: Criterion = convert(fields, cls)
        return criterion

    def to_dict(self) -> dict[str, Any]:
        """Return the table that `from_dict` reads."""
        return {"kind": self.kind, **_table(self)}


def check(criterion: Criterion, evidence: Evidence) -> Check:
    """Check a run against one criterion."""
    if evidence.run.is_adaptive and not criterion._parts():
        in_rules = [rule.turn for rule in rules_in(criterion) if isinstance(rule, Input)]
        for turn in (*criterion._turns(), *in_rules):
            if turn and evidence.turn_for(turn) is None:
                why = (
                    f"the adaptive user never sent recorded message {turn}, so this was not "
                    f"checked: {criterion}"
                )
                fault = Fault(why, status="error", kind="uncovered turn")
                return Check(criterion._description, (fault,))
    try:
        return criterion._check(evidence)
    except PatternTooSlow as error:
        return Check(criterion._description, (Fault(str(error), status="error"),))


def applies(criterion: Criterion, mode: str) -> bool:
    """Check whether a criterion counts in a mode."""
    return mode in ("dry", "offline") or not is_dry_only(criterion)


def is_dry_only(criterion: Criterion) -> bool:
    """Check whether a criterion is only about the path that the agent takes."""
    return all(each.dry_only for each in innermost(criterion))


def is_pure(criterion: Criterion) -> bool:
    """Check whether the run alone decides a criterion, with no code of the user's and no model."""
    return all(each.pure for each in innermost(criterion))


def innermost(criterion: Criterion) -> list[Criterion]:
    """Return the criteria in a criterion's routes, or itself if it has none."""
    return [inner for part in criterion._parts() for inner in innermost(part)] or [criterion]


def rules_in(criterion: Criterion) -> Iterator[Rule]:
    """Yield a criterion's rules, and the rules inside those."""
    return (part for rule in criterion._rules() for part in rule.parts())


def tools_in(criterion: Criterion) -> set[str]:
    """Return every tool that a criterion names."""
    return {*criterion._tools(), *(r.tool for r in rules_in(criterion) if isinstance(r, From))}


def never_said(message: str | None, what: str) -> str:
    """Explain why a check that is tied to a recorded message is skipped."""
    return f"{what}, because the user never said {show(message)}."


def require_counts(owner: object, lowest: int, *names: str) -> None:
    """Raise if one of the named fields is given and is less than *lowest*."""
    for name in names:
        if (count := getattr(owner, name)) is not None and count < lowest:
            raise UsageError(f"{name} must be {lowest} or more, not {count}")


def _is_deeper(data: Any, levels: int) -> bool:
    """Check whether lists and tables are nested more than so many levels."""
    if levels < 0:
        return True
    if isinstance(data, dict):
        data = list(data.values())
    return isinstance(data, list) and any(_is_deeper(part, levels - 1) for part in data)


def table_fingerprint(table: dict[str, Any]) -> str:
    """Return a short hash of a criterion's table, which changes with any of its keys."""
    text = json.dumps(table, sort_keys=True, default=str)
    return hashlib.sha256(text.encode()).hexdigest()[:8]


def keys_of(cls: type) -> "list[attrs.Attribute[Any]]":
    """Return the fields of a criterion's class that are keys of its table."""
    return [each for each in attrs.fields(cls) if each.name != "generated"]


def _table(value: Any) -> dict[str, Any]:
    """Return the keys that are not at their defaults, with the tool first."""
    table = {}
    for field in sorted(keys_of(type(value)), key=lambda field: field.name != "tool"):
        item = getattr(value, field.name)
        if item != field.default and item != {}:
            table[field.name] = _data(item)
    return table


def _data(value: Any) -> Any:
    """Turn a field's value into plain data."""
    if isinstance(value, Criterion):
        return value.to_dict()
    if isinstance(value, list | tuple):
        return [_data(item) for item in value]
    return _table(value) if attrs.has(type(value)) else value
