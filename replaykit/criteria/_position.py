"""A point in a run: at a call, between two calls, or at a turn's input or reply.

Positions are ordered in time. That says what the agent could have known at a point, and which of
several faults came first.
"""

import functools
import math
import sys
from typing import Literal, TypeAlias

from attrs import frozen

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
        """At `run.tool_calls[index]`."""
        return cls(index, "call")

    @classmethod
    def gap(cls, calls: int) -> "Position":
        """Just after so many calls, where one is missing or the run was stopped."""
        return cls(calls, "gap")

    @classmethod
    def input(cls, turn: int, calls: int) -> "Position":
        """At the start of a turn that so many calls came before."""
        return cls(calls, "input", turn)

    @classmethod
    def reply(cls, turn: int | None, calls: int) -> "Position":
        """At the reply of a turn, or at the last one, which so many calls came before."""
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
