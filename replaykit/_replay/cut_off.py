"""What a trial that was stopped midway leaves behind.

It has no verdict, and is in no report. But a live one may already have paid a refund, and whoever
stopped it needs to know.
"""

from collections.abc import Sequence

from attrs import evolve, frozen

from replaykit._replay.serving.safe import evidence_of
from replaykit._reports.scenario import Scenario
from replaykit._runs.model import Run, ToolCall


@frozen(kw_only=True)
class CutOff:
    scenario: str
    number: int
    requested_model: str | None
    writes: tuple[ToolCall, ...]
    """Those that really executed, with the ones that were rejected or are still under way."""


def writes_among(calls: Sequence[ToolCall], run: Run, scenario: Scenario) -> tuple[ToolCall, ...]:
    """*run* is the one that made the calls, in the scenario's terms."""
    renamed = [evolve(call, name=scenario.recorded_name(call.name)) for call in calls]
    evidence = evidence_of(renamed, run.tools)
    return tuple(calls[i] for i in evidence.calls_to(None) if not evidence.only_reads(i))
