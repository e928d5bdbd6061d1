"""How a diff is set out: what stands side by side, and what is folded away."""

import itertools
from collections import Counter
from collections.abc import Callable
from typing import Generic, NamedTuple, TypeVar

from replaykit._reports.shapes import shape_changes
from replaykit._runs.model import Run, ToolCall, Turn
from replaykit._views.html import values
from replaykit._views.html.values import Value
from replaykit.criteria._diff.compare import Diff
from replaykit.criteria._diff.rows import Row, parts
from replaykit.criteria._meaning.text import same

T = TypeVar("T")
_FEWEST_FOLDED = 4


class Stretch(NamedTuple, Generic[T]):
    is_folded: bool
    members: list[T]


class Field(NamedTuple):
    """One argument, or one part of a reply, on both sides."""

    path: str
    golden: Value | None
    run: Value | None
    tone: str


class Line(NamedTuple):
    row: Row
    golden: ToolCall | None
    run: ToolCall | None

    @property
    def tone(self) -> str:
        is_same = self.row.status == "same" and not self.row.faults
        return "same" if is_same else _tone(self.row.tolerated)

    @property
    def is_quiet(self) -> bool:
        """A call that ended otherwise than in the golden may explain what follows."""
        if self.golden and self.run:
            if self.golden.error != self.run.error:
                return False
            if shape_changes(self.golden.plain_result, self.run.plain_result):
                return False
        return self.tone == "same"

    @property
    def fields(self) -> list[Stretch[Field]]:
        before, after = parts(self.row.golden), parts(self.row.run)
        changes = {change.path: change for change in self.row.changes}
        fields = []
        for path, value in (before | after).items():
            if change := changes.get(path):
                sides = values.contrasted(change.golden, change.run)
                fields.append(Field(path, *sides, _tone(change.tolerated)))
            else:
                # An item that only moved along its list was at another path before.
                old = values.data(before.get(path) if same(before.get(path), value) else value)
                fields.append(Field(path, old, values.data(value), "same"))
        return _stretches(fields, lambda field: field.tone == "same", _FEWEST_FOLDED)


class Block(NamedTuple):
    """One turn."""

    number: int
    golden: Turn | None
    run: Turn | None
    lines: list[Stretch[Line]]

    @property
    def is_asked_alike(self) -> bool:
        return not self.golden or not self.run or self.golden.message == self.run.message

    @property
    def is_quiet(self) -> bool:
        is_cut_off = any(not t or t.error or t.partial for t in (self.golden, self.run))
        are_quiet = all(line.is_quiet for stretch in self.lines for line in stretch.members)
        return self.is_asked_alike and not is_cut_off and are_quiet


class Layout(NamedTuple):
    first: Line | None
    turns: list[Stretch[Block]]
    counts: Counter[str]
    """The differences, by their status."""
    tolerated: int


def lay_out(diff: Diff) -> Layout:
    lines: dict[int, list[Line]] = {}
    for row in diff.rows:
        lines.setdefault(row.turn, []).append(_line(row, diff))
    turns = itertools.zip_longest(diff.golden.turns, diff.run.turns)
    blocks = [
        Block(number, golden, run, _line_stretches(lines.get(number, [])))
        for number, (golden, run) in enumerate(turns, 1)
    ]
    first, differences = diff.first_divergence, diff.differences
    return Layout(
        _line(first, diff) if first else None,
        _stretches(blocks, lambda block: block.is_quiet, 2),
        Counter(row.status for row in differences),
        sum(row.tolerated is True for row in differences),
    )


def _line(row: Row, diff: Diff) -> Line:
    return Line(row, _call(diff.golden, row.golden_index), _call(diff.run, row.run_index))


def _call(run: Run, index: int | None) -> ToolCall | None:
    return None if index is None else run.tool_calls[index]


def _line_stretches(lines: list[Line]) -> list[Stretch[Line]]:
    return _stretches(lines, lambda each: bool(each.row.tool) and each.is_quiet, _FEWEST_FOLDED)


def _stretches(items: list[T], is_quiet: Callable[[T], bool], fewest: int) -> list[Stretch[T]]:
    groups = [(quiet, list(group)) for quiet, group in itertools.groupby(items, is_quiet)]
    return [Stretch(quiet and len(group) >= fewest, group) for quiet, group in groups]


def _tone(tolerated: bool | None) -> str:
    return {True: "tolerated", False: "wrong", None: "differs"}[tolerated]
