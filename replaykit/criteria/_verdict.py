"""What checking a run concludes."""

from collections.abc import Sequence
from typing import Literal, TypeAlias

from attrs import frozen

Status: TypeAlias = Literal["pass", "fail", "error"]


@frozen
class Mismatch:
    path: str
    expected: str
    got: str


@frozen
class Fault:
    """One thing that went wrong."""

    headline: str
    mismatches: tuple[Mismatch, ...] = ()
    position: float = float("inf")
    """How many calls came before it. The earliest fault is taken for the cause of the others."""
    status: Status = "fail"
    """`error` if it says nothing about the agent."""
    subject: Literal["missing call", "reply"] | None = None
    """What it is about, if that is not the call at its position."""
    tool: str | None = None
    """That of a missing call."""
    turn: int | None = None
    """That of a reply. With none, it is about all of them."""

    def __str__(self) -> str:
        width = max((len(each.path) for each in self.mismatches), default=0)
        details = [
            f"  {m.path:{width}}   expected {m.expected}, got {m.got}" for m in self.mismatches
        ]
        return "\n".join([self.headline, *details])


@frozen
class Grade:
    """What a judge said, and what that cost."""

    reasoning: str
    """Or its raw reply, if that held no verdict."""
    rating: int | None = None
    tokens: int = 0
    cost: float | None = 0.0


@frozen
class Check:
    """How a run fared against one criterion."""

    description: str
    faults: tuple[Fault, ...] = ()
    grade: Grade | None = None
    skipped: bool = False
    """True for a rubric that was not judged."""

    @property
    def status(self) -> Status:
        return _worst(self.faults)

    @property
    def passed(self) -> bool:
        return not self.faults

    @property
    def explanation(self) -> str:
        return "\n".join(map(str, self.faults))


@frozen
class Verdict:
    checks: tuple[Check, ...] = ()

    @property
    def status(self) -> Status:
        """`fail` if the agent did wrong, raised or timed out; `error` if we could not tell."""
        return _worst(self._faults())

    @property
    def passed(self) -> bool:
        return self.status == "pass"

    @property
    def grades(self) -> list[Grade]:
        return [check.grade for check in self.checks if check.grade]

    @property
    def cause(self) -> Fault | None:
        """The fault that the others probably follow from."""

        def rank(fault: Fault) -> tuple[bool, float, bool]:
            return fault.status != "error", fault.position, not fault.mismatches

        return min(self._faults(), key=rank, default=None)

    @property
    def explanation(self) -> str:
        if self.cause:
            return str(self.cause)
        if not self.checks:
            return "The agent ran without error. There are no criteria to check."
        skipped = sum(check.skipped for check in self.checks)
        passed = f"{len(self.checks) - skipped} of {len(self.checks)} checks passed"
        return f"{passed}, and {skipped} for the judge skipped." if skipped else f"{passed}."

    def _faults(self) -> list[Fault]:
        return [fault for check in self.checks for fault in check.faults]


def _worst(faults: Sequence[Fault]) -> Status:
    if not faults:
        return "pass"
    return "error" if any(fault.status == "error" for fault in faults) else "fail"
