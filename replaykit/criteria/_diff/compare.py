"""Set a run beside its golden, call by call. This is for looking at; it decides no verdict."""

import itertools
from collections import defaultdict

from attrs import field, frozen

from replaykit._runs.drawn import Drawn
from replaykit._runs.model import Run, Turn
from replaykit._runs.text import turn_heading
from replaykit.criteria._diff.alignment import align
from replaykit.criteria._diff.blame import judged
from replaykit.criteria._diff.rows import Row
from replaykit.criteria._diff.rows import call_text as call_text
from replaykit.criteria._meaning.text import show
from replaykit.criteria._verdict import Verdict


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
        return "\n".join(lines)


def _message_lines(then: str | None, now: str | None) -> list[str]:
    if then == now:
        return [f"  user: {show(now)}"] if now else []
    if then and now:
        return [f"~ user: {show(then)} → {show(now)}"]
    return [f"+ user: {show(now)}" if now else f"- user: {show(then)}"]


def diff(golden: Run, run: Run, *, verdict: Verdict | None = None) -> Diff:
    """Set a run beside a golden, aligned by turn and call. This reads and writes no file.

    Args:
        golden: The run that is known to be right.
        run: The run to compare with it.
        verdict: The run's verdict. With it, each row says whether its difference is tolerated.
    """
    rows = align(golden, run)
    if verdict is not None:
        rows = judged(rows, run, verdict)
    return Diff(tuple(rows), verdict, golden=golden, run=run)
