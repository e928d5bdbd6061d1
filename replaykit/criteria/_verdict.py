"""What checking a run concludes.

A `Verdict` holds one `Check` for each criterion, and a check holds a `Fault` for each thing that
went wrong. A fault's headline is for people. All that a program needs, such as the tool, the
argument and the kind of fault, is in its fields.
"""

import functools
import math
import sys
from collections.abc import Sequence
from typing import Literal, TypeAlias

from attrs import frozen

from replaykit._remedies import Remedy
from replaykit._run.tree import Plain

# A point in a run: at a call, between two calls, or at a turn's input or reply.
#
# Positions are ordered in time. That says what the agent could have known at a point, and which of
# several faults came first.

Stage: TypeAlias = Literal["gap", "reply", "input", "call"]
_ORDER: dict[Stage, int] = {"gap": 0, "input": 1, "reply": 1, "call": 2}


@functools.total_ordering
@frozen
class Position:
    """Make one with `call`, `gap`, `input` or `reply`."""

    calls: int
    """How many calls came before it. At a call, that is the call's index."""
    stage: Stage
    turn: int | None = None
    """That of an input or a reply."""

    @classmethod
    def call(cls, index: int) -> "Position":
        """Return the position of `run.tool_calls[index]`."""
        return cls(index, "call")

    @classmethod
    def gap(cls, calls: int) -> "Position":
        """Just after so many calls, where one is missing or the run was stopped."""
        return cls(calls, "gap")

    @classmethod
    def input(cls, turn: int, calls: int) -> "Position":
        """Return the position of a turn's input, given how many calls came before it."""
        return cls(calls, "input", turn)

    @classmethod
    def reply(cls, turn: int | None, calls: int) -> "Position":
        """Return the position of a turn's reply, or the last, given the calls before it."""
        return cls(calls, "reply", turn)

    @property
    def is_call(self) -> bool:
        return self.stage == "call"

    def __lt__(self, other: "Position") -> bool:
        return self._rank() < other._rank()

    def _rank(self) -> tuple[int, int, float, bool]:
        """Between two calls, several turns may begin and end."""
        return self.calls, _ORDER[self.stage], self.turn or math.inf, self.stage == "reply"


START = Position.gap(-1)
"""Before all that the agent did."""
END = Position.gap(sys.maxsize)
"""After all that the agent did."""


# What checking a run concludes.

Status: TypeAlias = Literal["pass", "fail", "error"]
FaultKind: TypeAlias = Literal[
    "wrong argument",
    "wrong result",
    "missing call",
    "extra call",
    "forbidden call",
    "failed call",
    "refused call",
    "wrong order",
    "wrong reply",
    "wrong file",
    "new file",
    "other content",
    "failed verify",
    "over budget",
    "raised",
    "uncovered turn",
    "no answer",
    "judged",
    "not judged",
    "other",
]


@frozen
class Mismatch:
    """A value that broke its rule."""

    path: str
    """The argument or field, as a dotted path."""
    expected: str
    got: str


@frozen
class Fault:
    """One thing that went wrong."""

    headline: str
    mismatches: tuple[Mismatch, ...] = ()
    position: Position = END
    """Where it happened. The earliest fault is taken for the cause of the others."""
    status: Status = "fail"
    """`error` if it says nothing about the agent."""
    subject: Literal["missing call", "reply"] | None = None
    """What it is about, if that is not the call at its position."""
    tool: str | None = None
    """That of the call, or of the missing call."""
    turn: int | None = None
    """That of a reply, or the recorded one of a consent. With none, it is about all replies."""
    kind: FaultKind = "other"
    is_doubt: bool = False
    """Whether a judge could have excused it, as it may be only another way to do the same."""
    quote: str = ""
    """The words of the run that the judge found wrong."""
    values: tuple[Plain, ...] = ()
    """What a missing call should have been given, a reply's wrong facts, or a file's path."""

    @property
    def argument(self) -> str | None:
        """The path of the first value that was wrong."""
        return self.mismatches[0].path if self.mismatches else None

    @property
    def expected(self) -> str | None:
        """What that value should have been."""
        return self.mismatches[0].expected if self.mismatches else None

    @property
    def actual(self) -> str | None:
        """What it was, as JSON that is cut short if it is long."""
        return self.mismatches[0].got if self.mismatches else None

    def __str__(self) -> str:
        width = max((len(each.path) for each in self.mismatches), default=0)
        lines = [self.headline]
        for each in self.mismatches:
            lines.append(f"  {each.path:{width}}   expected {each.expected}, got {each.got}")
        return "\n".join(lines)


@frozen
class Grade:
    """What a judge said, and what that cost."""

    reasoning: str
    """Or its raw reply, if that held no verdict."""
    rating: int | None = None
    tokens: int = 0
    cost: float | None = 0.0
    judge: str = ""
    """The model and where it was asked, or the user's function."""


@frozen
class Check:
    """How a run fared against one criterion. A `Verdict` has one for each."""

    description: str
    """What the criterion requires, in a sentence."""
    faults: tuple[Fault, ...] = ()
    grade: Grade | None = None
    """For a rubric, the judge's `reasoning`, `rating`, `tokens` and `cost`."""
    skipped: bool = False
    """True if it was not checked at all, like a rubric that was not judged."""
    unchecked: tuple[str, ...] = ()
    """What it could not look at, and why. This is said beside the verdict."""
    doubts: tuple[Fault, ...] = ()
    """What code found amiss, and left to the judge."""

    @property
    def status(self) -> Status:
        """`pass`, `fail`, or `error` if we could not tell."""
        return _worst(self.faults)

    @property
    def passed(self) -> bool:
        """Whether nothing was found wrong. That is also so if it was `skipped`."""
        return not self.faults

    @property
    def explanation(self) -> str:
        """What went wrong. Empty if it passed."""
        return "\n".join(map(str, self.faults))


@frozen
class Verdict:
    """How a run fared against all of its criteria.

    `status` is `pass`, `fail` or `error`, and `explanation` gives the earliest fault. Test
    `passed`, not the verdict itself. `unchecked` lists what a pass says nothing about.
    """

    checks: tuple[Check, ...] = ()
    """One for each criterion that applies in the mode."""
    notes: tuple[str, ...] = ()
    """What else bears on it, such as a read that could not be answered."""
    remedies: tuple[Remedy, ...] = ()
    """What the user can do about it."""

    @property
    def status(self) -> Status:
        """`fail` if the agent did wrong, raised or timed out; `error` if we could not tell."""
        return _worst(self.faults)

    @property
    def passed(self) -> bool:
        """Whether the status is `pass`."""
        return self.status == "pass"

    @property
    def grades(self) -> list[Grade]:
        """What the judge said of each rubric: its `reasoning`, `rating`, `tokens` and `cost`."""
        return [check.grade for check in self.checks if check.grade]

    @property
    def cause(self) -> Fault | None:
        """The fault that the others probably follow from."""

        def rank(fault: Fault) -> tuple[bool, bool, Position, bool]:
            return fault.status != "error", fault.is_doubt, fault.position, not fault.mismatches

        return min(self.faults, key=rank, default=None)

    @property
    def unchecked(self) -> list[str]:
        """What the checks could not look at. A pass says nothing about these."""
        return list(dict.fromkeys(note for check in self.checks for note in check.unchecked))

    @property
    def explanation(self) -> str:
        """The cause, or how many checks passed; and then the notes."""
        return "\n".join([self._outcome(), *self.remarks])

    @property
    def remarks(self) -> list[str]:
        """The lines that follow the cause: each note, and then each remedy."""
        return [*(f"Note: {note}" for note in self.notes), *map(str, self.remedies)]

    def _outcome(self) -> str:
        if self.cause:
            return str(self.cause)
        if not self.checks:
            return "The agent ran without error. There are no criteria to check."
        skipped = [check for check in self.checks if check.skipped]
        summary = f"{len(self.checks) - len(skipped)} of {len(self.checks)} checks passed"
        if for_the_judge := sum(not check.unchecked for check in skipped):
            summary += f". Skipped: {for_the_judge} for the judge"
        return "\n".join([f"{summary}.", *(f"Not checked: {note}" for note in self.unchecked)])

    @property
    def faults(self) -> list[Fault]:
        """Those of all its checks."""
        return [fault for check in self.checks for fault in check.faults]


def _worst(faults: Sequence[Fault]) -> Status:
    if not faults:
        return "pass"
    return "error" if any(fault.status == "error" for fault in faults) else "fail"
