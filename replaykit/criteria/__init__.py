"""The checks that decide a verdict. Each class is one `kind` in a scenario file."""

from replaykit.criteria._bans import NoOtherWrites, NoToolErrors
from replaykit.criteria._calls import (
    Calls,
    CallsAny,
    NeverCalls,
)
from replaykit.criteria._criterion import Criterion
from replaykit.criteria._order import Before, Consent
from replaykit.criteria._outcome import Budget, Output, Python
from replaykit.criteria._routes import AnyOf
from replaykit.criteria._rubric import Rubric
from replaykit.criteria._sequence import NoOtherCalls, Sequence, Step
from replaykit.criteria._verdict import Check

__all__ = [
    "AnyOf",
    "Before",
    "Budget",
    "Calls",
    "CallsAny",
    "Check",
    "Consent",
    "Criterion",
    "NeverCalls",
    "NoOtherCalls",
    "NoOtherWrites",
    "NoToolErrors",
    "Output",
    "Python",
    "Rubric",
    "Sequence",
    "Step",
]
