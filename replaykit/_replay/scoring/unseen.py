"""Say what a trial did, or may yet do, where its criteria cannot see it.

That is work that is still running when the trial ends.
A thread or pool job that should have ended is an error, since its next call could be
the wrong refund. One that may be meant to run for ever is said beside the verdict.
"""

from collections.abc import Iterator

from replaykit._instrument.recording.scope import RecordingScope
from replaykit._replay.plans import Plan
from replaykit._reports.scenario import Scenario
from replaykit._runs.model import Run
from replaykit.criteria._evidence import Evidence
from replaykit.criteria._verdict import Fault


def waits_for_work(scenario: Scenario) -> bool:
    """A golden that was not waited for lacks its own late calls, so a trial's cannot be judged."""
    return scenario.golden is None or scenario.golden.left_running is not None


def unfinished_work(scenario: Scenario, scope: RecordingScope) -> Iterator[Fault]:
    if not waits_for_work(scenario) or scenario.basis.left_running:
        return
    for work in scope.work.unfinished():
        if work.must_end:
            yield Fault(
                f"{work} was still running {scope.settings.settle:g} s after the last turn, so "
                "not all of its calls could be checked. To wait longer, set settle",
                status="error",
            )
            return


def unfinished_writes(run: Run) -> Iterator[str]:
    """The criteria take such a write for made, but it was never awaited, or was cut short."""
    evidence = Evidence(run)
    for index in evidence.done_writes:
        if not evidence.calls[index].finished:
            yield (
                f"{evidence.title(index)} was not waited for to its end, so it may not have "
                "taken effect."
            )
            return


def unseen_notes(plan: Plan, scope: RecordingScope) -> Iterator[str]:
    if not any(unfinished_work(plan.scenario, scope)):
        for work in scope.work.unfinished()[:1]:
            yield f"The trial ended before {work}. Its later calls are not checked."
