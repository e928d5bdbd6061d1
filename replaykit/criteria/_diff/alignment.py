"""Which call of a run is which call of its golden.

Turn by turn, the calls that both runs make in the same order are matched first. Those left over
are "loose". Loose calls that are equal have moved, those to the same tool that resemble each other
have changed, and the rest were added or are missing.
"""

import itertools
import json
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator

from attrs import evolve

from replaykit._runs.model import Run, ToolCall
from replaykit._runs.values.tree import Plain, plain
from replaykit.criteria._diff.matching import common_blocks
from replaykit.criteria._diff.rows import Row, Status, changes_between, parts

_canonical = json.JSONEncoder(sort_keys=True, check_circular=False).encode
_WINDOW = 8
"""How far from its counterpart, among the unmatched calls to one tool, a changed call is sought."""


def align(golden: Run, run: Run) -> list[Row]:
    alignment = _Alignment(golden, run)
    alignment.join_moved()
    alignment.join_changed()
    return [row for row in alignment.rows if row]


class _Side:
    """A run's calls are known by their index, and compared by a number for their content."""

    def __init__(self, run: Run, numbers: dict[Hashable, int]) -> None:
        self.calls = run.tool_calls
        self.keys = [numbers.setdefault(_content(call), len(numbers)) for call in self.calls]
        ends = itertools.accumulate((len(turn.tool_calls) for turn in run.turns), initial=0)
        self.turns = [
            (list(range(*span)), plain(turn.reply))
            for span, turn in zip(itertools.pairwise(ends), run.turns, strict=True)
        ]


class _Alignment:
    """First the calls that both runs make in the same order, then pairs among the rest."""

    def __init__(self, golden: Run, run: Run) -> None:
        numbers: dict[Hashable, int] = {}
        self._old, self._new = _Side(golden, numbers), _Side(run, numbers)
        self.rows: list[Row | None] = []
        self._loose: dict[int, Row] = {}
        """The added and missing calls, by their place in `rows`."""
        self._keys: dict[int, int] = {}
        self._gaps: dict[int, int] = {}
        """Loose calls with no matched call between them are in the same gap."""
        nothing: tuple[list[int], Plain] = ([], None)
        turns = itertools.zip_longest(self._old.turns, self._new.turns, fillvalue=nothing)
        for turn, ((old, said), (new, says)) in enumerate(turns, 1):
            self._add_calls(turn, self._in_order_of(old, new), new)
            if said is not None or says is not None:
                self.rows.append(_reply(turn, said, says))

    def join_moved(self) -> None:
        """A call moves within its turn if it can."""
        for group in (lambda at: (self._keys[at], self._loose[at].turn), self._keys.__getitem__):
            for missing, added in self._grouped(group):
                for old, new in zip(missing, added, strict=False):
                    self._join(old, new)

    def join_changed(self) -> None:
        """A call in another's place is that call. Elsewhere in the turn, it has to resemble it."""
        for missing, added in self._grouped(lambda at: (self._gaps[at], self._loose[at].tool)):
            self._join_nearest(missing, added, 0.0)
        for missing, added in self._grouped(
            lambda at: (self._loose[at].turn, self._loose[at].tool)
        ):
            self._join_nearest(missing, added, 0.0 if len(missing) == len(added) == 1 else 0.5)

    def _add_calls(self, turn: int, old: list[int], new: list[int]) -> None:
        keys = [self._old.keys[i] for i in old], [self._new.keys[j] for j in new]
        old_end = new_end = 0
        for old_start, new_start, size in common_blocks(*keys):
            self._add_gap(turn, old[old_end:old_start], new[new_end:new_start])
            old_end, new_end = old_start + size, new_start + size
            for i, j in zip(old[old_start:old_end], new[new_start:new_end], strict=True):
                a, b = self._old.calls[i], self._new.calls[j]
                self.rows.append(Row(turn, "same", a.name, a.plain_args, b.plain_args, i, j))

    def _add_gap(self, turn: int, old: list[int], new: list[int]) -> None:
        gap = len(self.rows)
        for i in old:
            call = self._old.calls[i]
            row = Row(turn, "missing", call.name, golden=call.plain_args, golden_index=i)
            self._add_loose(row, self._old.keys[i], gap)
        for j in new:
            call = self._new.calls[j]
            row = Row(turn, "added", call.name, run=call.plain_args, run_index=j)
            self._add_loose(row, self._new.keys[j], gap)

    def _add_loose(self, row: Row, key: int, gap: int) -> None:
        at = len(self.rows)
        self._loose[at], self._keys[at], self._gaps[at] = row, key, gap
        self.rows.append(row)

    def _in_order_of(self, old: list[int], new: list[int]) -> list[int]:
        """The golden's calls, with each batch in the order that the other run chose."""
        calls = self._old.calls
        if len({calls[i].batch for i in old}) == len(old):
            return old
        places = defaultdict(list)
        for j in reversed(new):
            places[self._new.keys[j]].append(j)
        last = len(self._new.calls)
        ranks = {}
        for i in old:
            free = places[self._old.keys[i]]
            ranks[i] = calls[i].batch, free.pop() if free else last
        return sorted(old, key=ranks.__getitem__)

    def _grouped(self, key: Callable[[int], Hashable]) -> Iterator[tuple[list[int], list[int]]]:
        """The missing and the added calls of each group that has both."""
        groups: dict[Hashable, tuple[list[int], list[int]]] = defaultdict(lambda: ([], []))
        for at, row in self._loose.items():
            missing, added = groups[key(at)]
            if row.status == "added":
                added.append(at)
            else:
                missing.append(at)
        return filter(all, groups.values())

    def _join_nearest(self, missing: list[int], added: list[int], least_likeness: float) -> None:
        leaves = {at: _leaf_set(self._loose[at]) for at in missing + added}
        pairs = []
        for n, new in enumerate(added):
            for m in _around(n * len(missing) // len(added), len(missing)):
                likeness = _likeness(leaves[missing[m]], leaves[new])
                pairs.append((-likeness, abs(m - n), missing[m], new))
        # The most alike first, and of those the nearest.
        for unlikeness, _, old, new in sorted(pairs):
            if -unlikeness >= least_likeness and old in self._loose and new in self._loose:
                self._join(old, new)

    def _join(self, old: int, new: int) -> None:
        missing, added = self._loose.pop(old), self._loose.pop(new)
        is_equal = self._keys[old] == self._keys[new]
        changes = () if is_equal else changes_between(missing.golden, added.run)
        status: Status = "moved"
        if changes:
            status = "changed"
        elif not is_equal and self._gaps[old] == self._gaps[new]:
            status = "same"  # Only its spelling differs.
        self.rows[old] = None
        self.rows[new] = evolve(
            added,
            status=status,
            golden=missing.golden,
            golden_index=missing.golden_index,
            golden_turn=missing.turn,
            changes=changes,
        )


def _content(call: ToolCall) -> Hashable:
    given = call.plain_args
    if call.defaults:
        given = {name: value for name, value in given.items() if name not in call.defaults}
    return call.name, _canonical(given)


def _reply(turn: int, said: Plain, says: Plain) -> Row:
    if said is None or says is None:
        return Row(turn, "added" if said is None else "missing", None, said, says)
    changes = changes_between(said, says)
    status: Status = "changed" if changes else "same"
    return Row(turn, status, None, said, says, changes=changes)


def _leaf_set(row: Row) -> set[tuple[str, str]]:
    arguments = row.run if row.status == "added" else row.golden
    return {(path, repr(leaf)) for path, leaf in parts(arguments).items()}


def _likeness(first: set[tuple[str, str]], second: set[tuple[str, str]]) -> float:
    return len(first & second) / max(len(first), len(second), 1)


def _around(middle: int, count: int) -> range:
    return range(max(middle - _WINDOW, 0), min(middle + _WINDOW + 1, count))
