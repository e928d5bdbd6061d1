"""Set a run beside its golden, call by call. This is for looking at; it decides no verdict.

A `Diff` has a `Row` for each call and each reply. The rows come from aligning the two runs. If
there is a verdict, its faults are then tied to rows, to tell the differences that matter from those
that the criteria tolerate.
"""

import itertools
import json
import math
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Literal, TypeAlias

from attrs import evolve, field, frozen

from replaykit._run.model import Drawn, Run, ToolCall, Turn
from replaykit._run.text import inert, turn_heading
from replaykit._run.tree import MISSING, Plain, differences, leaves, plain
from replaykit._run.workspace import FileChange, Verification, Workspace
from replaykit._text.facts import Text, same, show
from replaykit._text.prose import difference_lines, fits_on_a_line
from replaykit.criteria._evidence import Evidence
from replaykit.criteria._files import FILE_FAULTS
from replaykit.criteria._rules import overlap
from replaykit.criteria._verdict import Fault, Verdict

Status: TypeAlias = Literal["same", "changed", "added", "missing", "moved"]
_MARKS = {"same": " ", "changed": "~", "added": "+", "missing": "-", "moved": ">"}
_PATCH_LINES = 80
MOST_FILES = 50
"""How many changed files are drawn. An agent may have deleted thousands."""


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
        """Return the row as lines of text, the first with its mark."""
        value = self.golden if self.status == "missing" else self.run
        what = call_text(self.tool, value) if self.tool else f"reply: {show(value)}"
        if self.status == "changed":
            what = self.tool or "reply"
        elif self.status == "moved" and self.golden_turn == self.turn:
            what += " (moved)"
        elif self.status == "moved":
            what += f" (from turn {self.golden_turn})"
        changes = [f"    {line}" for change in self.changes for line in _change_lines(change)]
        return [f"{_MARKS[self.status]} {what}", *changes]


@frozen
class FileRow:
    """A file of the workspace that the golden or the run has changed."""

    path: str
    golden: FileChange | None
    run: FileChange | None
    faults: tuple[Fault, ...] = ()

    @property
    def status(self) -> Status:
        """How the run's change compares with the golden's: `added` if only the run made one."""
        if self.golden and self.run:
            return "same" if self.run.is_same_edit(self.golden) else "changed"
        return "added" if self.run else "missing"

    def lines(self) -> list[str]:
        """Return the row as lines of text, with each side's patch unless they are the same."""
        if self.run and self.status == "same":
            return [f"  {inert(self.path)}: {self.run.status}, as in the golden"]
        lines = [f"{_MARKS[self.status]} {inert(self.path)}"]
        for side, change in {"golden": self.golden, "trial": self.run}.items():
            lines.append(f"    {side}: {change.status if change else 'left alone'}")
            lines += _indented(change.patch if change else "", 6, _PATCH_LINES)
        return lines


@frozen
class Diff(Drawn):
    """A run beside its golden: a row for each call and each reply.

    Print it, or let a notebook draw it. It shows what differs, and decides nothing: only the
    criteria do. `trial.diff` and `replaykit.diff` give one.
    """

    rows: tuple[Row, ...]
    """In order. Each has its `turn`, `status`, `tool` (None for a reply) and `changes`."""
    verdict: Verdict | None = None
    golden: Run = field(factory=Run, kw_only=True, repr=False, eq=False)
    run: Run = field(factory=Run, kw_only=True, repr=False, eq=False)

    @property
    def differences(self) -> tuple[Row, ...]:
        """The rows that are changed, added, missing or moved."""
        return tuple(row for row in self.rows if row.status != "same")

    @property
    def files(self) -> tuple[FileRow, ...]:
        """With a workspace, each file that either run changed. Those at fault come first."""
        old, new = ((each.workspace or Workspace()).by_path for each in (self.golden, self.run))
        faults = defaultdict(list)
        for fault in self.verdict.faults if self.verdict else ():
            if fault.kind in FILE_FAULTS:
                faults[fault.values[0]].append(fault)
        paths = sorted(old | new) if self.run.workspace else []
        rows = [FileRow(path, old.get(path), new.get(path), tuple(faults[path])) for path in paths]
        return tuple(sorted(rows, key=lambda row: (not row.faults, row.status == "same")))

    @property
    def verification(self) -> Verification | None:
        """How the `verify` command went in the run's workspace."""
        return self.run.workspace.verification if self.run.workspace else None

    @property
    def first_divergence(self) -> Row | None:
        """The row that the verdict's cause is about. With no verdict, the first that differs."""
        if self.verdict is None:
            return next(iter(self.differences), None)
        cause = self.verdict.cause
        return next((row for row in self.rows if cause in row.faults), None)

    def __str__(self) -> str:
        by_turn: dict[int, list[str]] = defaultdict(list)
        for row in self.rows:
            by_turn[row.turn] += row.lines()
        lines = []
        turns = itertools.zip_longest(self.golden.turns, self.run.turns, fillvalue=Turn())
        for number, (then, now) in enumerate(turns, 1):
            by_turn[number][:0] = _message_lines(then.message, now.message)
        for number, own in sorted(by_turn.items()):
            turn = self.run.turns[number - 1] if number <= len(self.run.turns) else Turn()
            if own:
                lines += [turn_heading(number, turn), *(f"  {line}" for line in own)]
        if files := self.files:
            lines += ["files", *(f"  {line}" for row in files[:MOST_FILES] for line in row.lines())]
            if len(files) > MOST_FILES:
                lines.append(f"  … and {len(files) - MOST_FILES:,} more files")
        if verified := self.verification:
            lines += [inert(verified.summary), *_indented(verified.output, 2)]
        return "\n".join(lines)


def diff(golden: Run, run: Run, *, verdict: Verdict | None = None) -> Diff:
    """Set a run beside a golden, aligned by turn and call. This reads and writes no file.

    Args:
        golden: The run that is known to be right.
        run: The run to compare with it.
        verdict: The run's verdict. With it, each row says whether its difference is tolerated.
    """
    rows = _align(golden, run)
    if verdict is not None:
        rows = _with_verdict(rows, run, verdict)
    return Diff(tuple(rows), verdict, golden=golden, run=run)


def call_text(tool: str, arguments: dict[str, Plain]) -> str:
    """Write a call as Python would: `refund(amount=49.9)`."""
    return f"{tool}({', '.join(f'{name}={show(value)}' for name, value in arguments.items())})"


def _changes_between(golden: Plain, run: Plain) -> tuple[Change, ...]:
    """Return the leaves of two values that differ by more than their spelling."""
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
    """Return a value's leaves by path. A call without arguments has none."""
    if value is None or value is MISSING or (value == {} and not start):
        return {}
    return dict(leaves(value, start))


def _change_lines(change: Change) -> list[str]:
    """Return a change as one line or, if it is to a text that one line cannot hold, as several."""
    name, old, new = change.path or "text", change.golden, change.run
    are_texts = isinstance(old, str) and isinstance(new, str)
    if are_texts and not (fits_on_a_line(old) and fits_on_a_line(new)):
        return [f"{name}:", *(f"  {inert(line)}" for line in difference_lines(old, new))]
    return [f"{name}: {show(old)} → {show(new)}"]


def _indented(text: str, spaces: int, most: int | None = None) -> list[str]:
    """Return a text's lines with a margin, and of more than *most* only the first."""
    lines = inert(text).splitlines()
    if most and len(lines) > most:
        lines[most:] = [f"… and {len(lines) - most:,} more lines"]
    return [" " * spaces + line for line in lines]


def _message_lines(then: str | None, now: str | None) -> list[str]:
    """Return the line for what the user said in a turn, marked if the two runs differ in that."""
    if then == now:
        return [f"  user: {show(now)}"] if now else []
    if then and now:
        return [f"~ user: {show(then)} → {show(now)}"]
    return [f"+ user: {show(now)}" if now else f"- user: {show(then)}"]


# Aligning two runs
#
# Turn by turn, the calls that both runs make in the same order are matched first. Those left over
# are "loose". Loose calls that are equal have moved, those to the same tool that resemble each
# other have changed, and the rest were added or are missing.

_canonical = json.JSONEncoder(sort_keys=True, check_circular=False).encode
_WINDOW = 8
"""How far from its counterpart, among the unmatched calls to one tool, a changed call is sought."""
_PIECE = 1000
"""Sequences are matched exactly, in pieces of about this length."""


def _align(golden: Run, run: Run) -> list[Row]:
    """Return the rows that pair a run's calls and replies with its golden's."""
    alignment = _Alignment(golden, run)
    alignment.join_moved()
    alignment.join_changed()
    return [row for row in alignment.rows if row]


class _Side:
    """One of the two runs. Its calls are known by index, and compared by a number."""

    def __init__(self, run: Run, numbers: dict[Hashable, int]) -> None:
        self.calls = run.tool_calls
        self.keys = [numbers.setdefault(_content(call), len(numbers)) for call in self.calls]
        ends = itertools.accumulate((len(turn.tool_calls) for turn in run.turns), initial=0)
        self.turns = [
            (list(range(*span)), plain(turn.reply))
            for span, turn in zip(itertools.pairwise(ends), run.turns, strict=True)
        ]


class _Alignment:
    """The rows of a diff while its loose calls are being paired."""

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
        """Pair the loose calls that are equal, within their turn if that can be done."""
        for group in (lambda at: (self._keys[at], self._loose[at].turn), self._keys.__getitem__):
            for missing, added in self._grouped(group):
                for old, new in zip(missing, added, strict=False):
                    self._join(old, new)

    def join_changed(self) -> None:
        """Pair a call with that in whose place it stands, or else with a like one in its turn."""
        for missing, added in self._grouped(lambda at: (self._gaps[at], self._loose[at].tool)):
            self._join_nearest(missing, added, 0.0)
        for missing, added in self._grouped(
            lambda at: (self._loose[at].turn, self._loose[at].tool)
        ):
            self._join_nearest(missing, added, 0.0 if len(missing) == len(added) == 1 else 0.5)

    def _add_calls(self, turn: int, old: list[int], new: list[int]) -> None:
        """Add the rows for one turn's calls."""
        keys = [self._old.keys[i] for i in old], [self._new.keys[j] for j in new]
        old_end = new_end = 0
        for old_start, new_start, size in _common_blocks(*keys):
            self._add_gap(turn, old[old_end:old_start], new[new_end:new_start])
            old_end, new_end = old_start + size, new_start + size
            for i, j in zip(old[old_start:old_end], new[new_start:new_end], strict=True):
                a, b = self._old.calls[i], self._new.calls[j]
                self.rows.append(Row(turn, "same", a.name, a.plain_args, b.plain_args, i, j))

    def _add_gap(self, turn: int, old: list[int], new: list[int]) -> None:
        """Add the calls between two matched ones as loose rows."""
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
        """Return the golden's calls, with each batch in the order that the other run chose."""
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
        """Yield the missing and the added calls of each group that has both."""
        groups: dict[Hashable, tuple[list[int], list[int]]] = defaultdict(lambda: ([], []))
        for at, row in self._loose.items():
            missing, added = groups[key(at)]
            if row.status == "added":
                added.append(at)
            else:
                missing.append(at)
        return filter(all, groups.values())

    def _join_nearest(self, missing: list[int], added: list[int], least_likeness: float) -> None:
        """Pair missing with added calls, where they are at least that alike."""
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
        """Turn a missing and an added row into one."""
        missing, added = self._loose.pop(old), self._loose.pop(new)
        is_equal = self._keys[old] == self._keys[new]
        changes = () if is_equal else _changes_between(missing.golden, added.run)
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
    """Return a key for a call's tool and the arguments that are not at their defaults."""
    given = call.plain_args
    if call.defaults:
        given = {name: value for name, value in given.items() if name not in call.defaults}
    return call.name, _canonical(given)


def _reply(turn: int, said: Plain, says: Plain) -> Row:
    if said is None or says is None:
        return Row(turn, "added" if said is None else "missing", None, said, says)
    changes = _changes_between(said, says)
    status: Status = "changed" if changes else "same"
    return Row(turn, status, None, said, says, changes=changes)


def _leaf_set(row: Row) -> set[tuple[str, str]]:
    arguments = row.run if row.status == "added" else row.golden
    return {(path, repr(leaf)) for path, leaf in parts(arguments).items()}


def _likeness(first: set[tuple[str, str]], second: set[tuple[str, str]]) -> float:
    """Return the share of their arguments that two calls have in common."""
    return len(first & second) / max(len(first), len(second), 1)


def _around(middle: int, count: int) -> range:
    return range(max(middle - _WINDOW, 0), min(middle + _WINDOW + 1, count))


def _common_blocks(old: Sequence[int], new: Sequence[int]) -> Iterator[tuple[int, int, int]]:
    """Yield each stretch that two sequences share: its start in each, and its length.

    An empty stretch comes last. The cost grows with their length, and not with its square.
    """
    from rapidfuzz.distance import Indel

    landmarks = _landmarks(old, new) if min(len(old), len(new)) > 4 * _PIECE else []
    cuts = [(0, 0), *landmarks[_PIECE::_PIECE], (len(old), len(new))]
    for (i, j), (i_end, j_end) in itertools.pairwise(cuts):
        blocks = Indel.editops(old[i:i_end], new[j:j_end]).as_matching_blocks()
        yield from ((i + block.a, j + block.b, block.size) for block in blocks if block.size)
    yield len(old), len(new), 0


def _landmarks(old: Sequence[int], new: Sequence[int]) -> list[tuple[int, int]]:
    """Find the longest chain of items that both have once and in one order, by a patience sort."""
    in_old, in_new = Counter(old), Counter(new)
    places = {item: j for j, item in enumerate(new) if in_old[item] == in_new[item] == 1}
    pairs = {places[item]: i for i, item in enumerate(old) if item in places}
    ends: list[int] = []
    previous: dict[int, int | None] = {}
    for j in pairs:
        length = bisect_left(ends, j)
        previous[j] = ends[length - 1] if length else None
        if length == len(ends):
            ends.append(j)
        else:
            ends[length] = j
    chain, last = [], ends[-1] if ends else None
    while last is not None:
        chain.append((pairs[last], last))
        last = previous[last]
    return chain[::-1]


# Tying a verdict's faults to rows
#
# A verdict need not list all that is wrong: a sequence stops at its first fault, and a judge does
# not say which call it minded. So a difference is tolerated only if nothing may be held against it.


def _with_verdict(rows: list[Row], run: Run, verdict: Verdict) -> list[Row]:
    """Return the rows, each with its faults and with whether its difference is tolerated."""
    blame = _Blame(rows, run, verdict)
    return [
        blame.marked(at) if row.status != "same" or at in blame.faults else row
        for at, row in enumerate(rows)
    ]


class _Blame:
    """Which faults of a verdict belong to which rows. Rows are known by their place in the diff."""

    def __init__(self, rows: list[Row], run: Run, verdict: Verdict) -> None:
        self._rows, self._evidence = rows, Evidence(run)
        self._calls = {r.run_index: at for at, r in enumerate(rows) if r.run_index is not None}
        self.faults: dict[int, list[Fault]] = defaultdict(list)
        self._is_explained = verdict.status != "error"
        """Whether each fault belongs to a row. One that does not may be about any of them."""
        for fault in dict.fromkeys(fault for check in verdict.checks for fault in check.faults):
            found = self._call(fault) or self._missing_call(fault) or self._reply(fault)
            self._is_explained &= bool(found)
            for at in found:
                self.faults[at].append(fault)
        self._first_call = min((at for at in self.faults if rows[at].tool), default=math.inf)
        self._tools = {rows[at].tool for at in self.faults}
        self._awaits_judge = not verdict.passed and any(
            check.skipped and not check.unchecked for check in verdict.checks
        )

    def marked(self, at: int) -> Row:
        """Return a row with its faults, or marked as tolerated if it is cleared."""
        row, faults = self._rows[at], tuple(self.faults.get(at, ()))
        if faults:
            return evolve(row, tolerated=False, faults=faults, changes=self._blamed(row, faults))
        if not self._is_cleared(at):
            return row
        changes = tuple(evolve(change, tolerated=True) for change in row.changes)
        return evolve(row, tolerated=True, changes=changes)

    def _is_cleared(self, at: int) -> bool:
        """Check that no fault can be about a row, not even one that the verdict left unsaid."""
        row = self._rows[at]
        if not self._is_explained:
            return False
        if row.tool is None:
            return not self._awaits_judge
        if row.tool in self._tools:
            return False  # A fault names one call to a tool, where another may be the culprit.
        if at < self._first_call:
            return True
        # Each write has a criterion of its own, which is checked whatever came before.
        return row.status == "changed" and self._evidence.effect(row.tool) == "write"

    def _blamed(self, row: Row, faults: tuple[Fault, ...]) -> tuple[Change, ...]:
        """Mark a row's changes. If the faults name the wrong ones, the others are tolerated."""
        paths = {mismatch.path for fault in faults for mismatch in fault.mismatches}
        wrong = {c.path for c in row.changes if any(overlap(c.path, path) for path in paths)}
        are_all_named = wrong and self._is_explained and all(each.mismatches for each in faults)
        changes = []
        for change in row.changes:
            if change.path in wrong:
                change = evolve(change, tolerated=False)
            elif are_all_named:
                change = evolve(change, tolerated=True)
            changes.append(change)
        return tuple(changes)

    def _call(self, fault: Fault) -> list[int]:
        """Return the row of the call that a fault is at, if it is at one."""
        if fault.position.is_call and fault.position.calls in self._calls:
            return [self._calls[fault.position.calls]]
        return []

    def _missing_call(self, fault: Fault) -> list[int]:
        """Return the row of the missing call that a fault is most likely about."""
        if fault.subject != "missing call" or fault.tool is None:
            return []
        missing = [
            at for at, r in enumerate(self._rows) if r.status == "missing" and r.tool == fault.tool
        ]
        nearest = sorted(missing, key=lambda at: -self._facts_at_stake(at, fault))
        return nearest[:1]

    def _reply(self, fault: Fault) -> list[int]:
        """Return the rows of a reply's fault: its turn's, or those whose facts changed."""
        if fault.subject != "reply":
            return []
        replies = [at for at, row in enumerate(self._rows) if row.tool is None]
        if fault.turn:
            return [at for at in replies if self._rows[at].turn == fault.turn]
        if len(replies) == 1 or any(each.path != "text" for each in fault.mismatches):
            return replies[-1:]
        return [at for at in replies if self._facts_at_stake(at, fault)]

    def _facts_at_stake(self, at: int, fault: Fault) -> int:
        """Count the values that a fault is about and that are on only one side of a row."""
        before, after = Text(self._rows[at].golden), Text(self._rows[at].run)
        return sum(before.mentions(fact) != after.mentions(fact) for fact in fault.values)
