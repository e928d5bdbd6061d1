"""One line of a diff: a call or a reply, and how it differs from the golden's."""

from typing import Literal, TypeAlias

from attrs import frozen

from replaykit._runs.values.difference import differences
from replaykit._runs.values.paths import MISSING, leaves
from replaykit._runs.values.tree import Plain
from replaykit.criteria._meaning.text import same, show
from replaykit.criteria._verdict import Fault

Status: TypeAlias = Literal["same", "changed", "added", "missing", "moved"]
_MARKS = {"same": " ", "changed": "~", "added": "+", "missing": "-", "moved": ">"}


@frozen
class Change:
    """One argument or field that differs."""

    path: str
    golden: Plain
    run: Plain
    tolerated: bool | None = None


@frozen
class Row:
    """A call or, where `tool` is None, a reply."""

    turn: int
    status: Status
    tool: str | None
    golden: Plain = None
    """The golden's arguments or reply."""
    run: Plain = None
    golden_index: int | None = None
    """Where the call is among the golden's `tool_calls`."""
    run_index: int | None = None
    golden_turn: int | None = None
    """The turn that a moved call came from."""
    changes: tuple[Change, ...] = ()
    tolerated: bool | None = None
    """Whether the criteria allow the difference. None if there is none, or nothing says."""
    faults: tuple[Fault, ...] = ()
    """What the verdict holds against it. Even an unchanged call can be wrong."""

    def lines(self) -> list[str]:
        value = self.golden if self.status == "missing" else self.run
        what = call_text(self.tool, value) if self.tool else f"reply: {show(value)}"
        if self.status == "changed":
            what = self.tool or "reply"
        elif self.status == "moved" and self.golden_turn == self.turn:
            what += " (moved)"
        elif self.status == "moved":
            what += f" (from turn {self.golden_turn})"
        changes = [
            f"    {each.path or 'text'}: {show(each.golden)} → {show(each.run)}"
            for each in self.changes
        ]
        return [f"{_MARKS[self.status]} {what}", *changes]


def call_text(tool: str, arguments: dict[str, Plain]) -> str:
    return f"{tool}({', '.join(f'{name}={show(value)}' for name, value in arguments.items())})"


def changes_between(golden: Plain, run: Plain) -> tuple[Change, ...]:
    """The leaves that differ by more than their spelling."""
    if isinstance(golden, dict | list) and isinstance(run, dict | list):
        pairs = [(each.path, each.old, each.new) for each in differences(golden, run)]
    else:
        pairs = [("", golden, run)]
    changes = []
    for start, old, new in pairs:
        before, after = parts(old, start), parts(new, start)
        for path in before | after:
            if not same(before.get(path), after.get(path)):
                changes.append(Change(path, before.get(path), after.get(path)))
    return tuple(changes)


def parts(value: Plain, start: str = "") -> dict[str, Plain]:
    """The leaves by path. A call without arguments has none."""
    if value is None or value is MISSING or (value == {} and not start):
        return {}
    return dict(leaves(value, start))
