"""Tell real divergences from tolerated differences, by tying a verdict's faults to a diff's rows.

A verdict need not list all that is wrong: a sequence stops at its first fault, and a judge does
not say which call it minded. So a difference is tolerated only if nothing may be held against it.
"""

import math
from collections import defaultdict

from attrs import evolve

from replaykit._runs.model import Run
from replaykit.criteria._diff.rows import Change, Row
from replaykit.criteria._evidence import Evidence
from replaykit.criteria._meaning.text import Text
from replaykit.criteria._rules.values import overlap
from replaykit.criteria._verdict import Fault, Verdict


def judged(rows: list[Row], run: Run, verdict: Verdict) -> list[Row]:
    blame = _Blame(rows, run, verdict)
    return [
        blame.marked(at) if row.status != "same" or at in blame.faults else row
        for at, row in enumerate(rows)
    ]


class _Blame:
    """Rows are known by their place in the diff."""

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
        row, faults = self._rows[at], tuple(self.faults.get(at, ()))
        if faults:
            return evolve(row, tolerated=False, faults=faults, changes=self._blamed(row, faults))
        if not self._is_cleared(at):
            return row
        changes = tuple(evolve(change, tolerated=True) for change in row.changes)
        return evolve(row, tolerated=True, changes=changes)

    def _is_cleared(self, at: int) -> bool:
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
        """A row's changes. If the faults name the wrong ones, the others are tolerated."""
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
        if fault.position.is_call and fault.position.calls in self._calls:
            return [self._calls[fault.position.calls]]
        return []

    def _missing_call(self, fault: Fault) -> list[int]:
        if fault.subject != "missing call" or fault.tool is None:
            return []
        missing = [
            at for at, r in enumerate(self._rows) if r.status == "missing" and r.tool == fault.tool
        ]
        nearest = sorted(missing, key=lambda at: -self._facts_at_stake(at, fault))
        return nearest[:1]

    def _reply(self, fault: Fault) -> list[int]:
        """A fault of all the replies together belongs to those that lost or gained its facts."""
        if fault.subject != "reply":
            return []
        replies = [at for at, row in enumerate(self._rows) if row.tool is None]
        if fault.turn:
            return [at for at in replies if self._rows[at].turn == fault.turn]
        if len(replies) == 1 or any(each.path != "text" for each in fault.mismatches):
            return replies[-1:]
        return [at for at in replies if self._facts_at_stake(at, fault)]

    def _facts_at_stake(self, at: int, fault: Fault) -> int:
        """How many of the values that a fault is about are on only one side of a row."""
        before, after = Text(self._rows[at].golden), Text(self._rows[at].run)
        return sum(before.mentions(fact) != after.mentions(fact) for fact in fault.values)
