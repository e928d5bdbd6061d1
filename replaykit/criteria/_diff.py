"""Set a run beside its golden, call by call. This is for looking at; it decides no verdict."""

import itertools
import json
from collections.abc import Iterator
from typing import Literal, TypeAlias

from attrs import evolve, frozen

from replaykit._runs.drawn import Drawn
from replaykit._runs.model import Run, ToolCall, Turn
from replaykit._runs.paths import leaves
from replaykit._runs.tree import Plain, plain
from replaykit.criteria._rules import same_leaves
from replaykit.criteria._text import same, show
from replaykit.criteria._verdict import Verdict

Status: TypeAlias = Literal["same", "changed", "added", "missing", "moved"]
_MARKS = {"same": " ", "changed": "~", "added": "+", "missing": "-", "moved": ">"}


@frozen
class Change:
    path: str
    golden: Plain
    run: Plain


@frozen
class Row:
    """A call or, where `tool` is None, a reply."""

    turn: int
    status: Status
    tool: str | None
    golden: Plain = None
    """The golden's arguments or reply."""
    run: Plain = None
    golden_turn: int | None = None
    """The turn that a moved call came from."""

    @property
    def changes(self) -> tuple[Change, ...]:
        if self.status != "changed":
            return ()
        before, after = dict(leaves(self.golden)), dict(leaves(self.run))
        return tuple(
            Change(path, before.get(path), after.get(path))
            for path in before | after
            if not same(before.get(path), after.get(path))
        )

    def lines(self) -> list[str]:
        value = self.golden if self.status == "missing" else self.run
        what = call_text(self.tool, value) if self.tool else f"reply: {show(value)}"
        if self.status == "changed":
            what = self.tool or "reply"
        elif self.status == "moved":
            what += (
                " (moved)" if self.golden_turn == self.turn else f" (from turn {self.golden_turn})"
            )
        changes = [
            f"    {each.path or 'text'}: {show(each.golden)} → {show(each.run)}"
            for each in self.changes
        ]
        return [f"{_MARKS[self.status]} {what}", *changes]


@frozen
class Diff(Drawn):
    rows: tuple[Row, ...]
    verdict: Verdict | None = None

    @property
    def differences(self) -> tuple[Row, ...]:
        return tuple(row for row in self.rows if row.status != "same")

    def __str__(self) -> str:
        lines = []
        for turn, rows in itertools.groupby(self.rows, lambda row: row.turn):
            lines += [f"turn {turn}", *(f"  {line}" for row in rows for line in row.lines())]
        return "\n".join(lines)


def diff(golden: Run, run: Run, *, verdict: Verdict | None = None) -> Diff:
    """Align two runs by turn and call."""
    turns = itertools.zip_longest(golden.turns, run.turns, fillvalue=Turn())
    rows = [row for number, pair in enumerate(turns, 1) for row in _turn_rows(number, *pair)]
    return Diff(tuple(_paired(_paired(rows, "moved"), "changed")), verdict)


def call_text(tool: str, arguments: dict[str, Plain]) -> str:
    return f"{tool}({', '.join(f'{name}={show(value)}' for name, value in arguments.items())})"


def _turn_rows(number: int, golden: Turn, turn: Turn) -> Iterator[Row]:
    from rapidfuzz.distance import Indel

    before = _in_order_of(golden.tool_calls, turn.tool_calls)
    after = turn.tool_calls
    for step in Indel.opcodes(list(map(_key, before)), list(map(_key, after))):
        old, new = before[step.src_start : step.src_end], after[step.dest_start : step.dest_end]
        if step.tag == "equal":
            pairs = zip(old, new, strict=True)
            yield from (Row(number, "same", a.name, a.plain_args, b.plain_args) for a, b in pairs)
        else:
            yield from (Row(number, "missing", call.name, golden=call.plain_args) for call in old)
            yield from (Row(number, "added", call.name, run=call.plain_args) for call in new)
    said, says = plain(golden.reply), plain(turn.reply)
    if said is not None or says is not None:
        status: Status = "missing" if says is None else "same" if said == says else "changed"
        yield Row(number, "added" if said is None else status, None, said, says)


def _key(call: ToolCall) -> str:
    given = {name: value for name, value in call.plain_args.items() if name not in call.defaults}
    return json.dumps([call.name, given], sort_keys=True)


def _in_order_of(golden: tuple[ToolCall, ...], calls: tuple[ToolCall, ...]) -> list[ToolCall]:
    """The golden's calls, with each batch in the order that the other run chose."""
    places: dict[str, list[int]] = {}
    for index, call in reversed(list(enumerate(calls))):
        places.setdefault(_key(call), []).append(index)
    ranked = [(call, (places.get(_key(call)) or [len(calls)]).pop()) for call in golden]
    return [call for call, _ in sorted(ranked, key=lambda each: (each[0].batch, each[1]))]


def _paired(rows: list[Row], status: Status) -> list[Row]:
    """Join added and missing calls that are really one call, moved or changed."""
    missing: dict[str, list[int]] = {}
    for index, row in enumerate(rows):
        if row.status == "missing" and row.tool:
            missing.setdefault(row.tool, []).append(index)
    result: dict[int, Row] = dict(enumerate(rows))
    for index, row in enumerate(rows):
        waiting = missing.get(row.tool or "", []) if row.status == "added" else []
        if status == "moved":
            fitting = [i for i in waiting if same(rows[i].golden, row.run)]
        else:
            fitting = [i for i in waiting if rows[i].turn == row.turn]
        if fitting:
            best = max(
                fitting, key=lambda i: (same_leaves(rows[i].golden, row.run), -abs(i - index))
            )
            waiting.remove(best)
            old = result.pop(best)
            result[index] = evolve(row, status=status, golden=old.golden, golden_turn=old.turn)
    return list(result.values())
