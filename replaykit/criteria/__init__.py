"""The checks that decide a verdict. Each class is one `kind` in a scenario file."""

from replaykit.criteria._calls import (
    Before,
    Calls,
    CallsAny,
    Consent,
    NeverCalls,
    NoOtherWrites,
    NoToolErrors,
)
from replaykit.criteria._criterion import Criterion
from replaykit.criteria._files import Files
from replaykit.criteria._judged import Outcome
from replaykit.criteria._sequence import NoOtherCalls, Sequence, Step
from replaykit.criteria._verdict import Check
from replaykit.criteria._whole_run import AnyOf, Budget, Output, Python, Rubric

__all__ = [
    "AnyOf",
    "Before",
    "Budget",
    "Calls",
    "CallsAny",
    "Check",
    "Consent",
    "Criterion",
    "Files",
    "NeverCalls",
    "NoOtherCalls",
    "NoOtherWrites",
    "NoToolErrors",
    "Outcome",
    "Output",
    "Python",
    "Rubric",
    "Sequence",
    "Step",
]
