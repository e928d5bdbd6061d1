"""Tell what an agent has left undone from what it has done wrong.

A wrong call stays wrong, whatever is said next. A missing call or fact may only be waiting for one
more message from the user.
"""

from replaykit._reports.scenario import Scenario
from replaykit._runs.model import Run
from replaykit.criteria._evaluate import evaluate
from replaykit.criteria._evidence import Evidence
from replaykit.criteria._foresight import is_asked_for
from replaykit.criteria._position import END
from replaykit.criteria._verdict import Fault


def is_omission(fault: Fault, scenario: Scenario, run: Run) -> bool:
    """A rubric or a Python check does not say what it minded, so it may be one."""
    if fault.kind == "wrong argument" and fault.position.is_call:
        # The nearest call to a missing write may be a right one, of two refunds say.
        index = fault.position.calls
        is_write = index in Evidence(run).done_writes
        return not is_write or is_asked_for(scenario.criteria, run, index)
    if fault.kind == "other":
        return fault.position == END
    return fault.kind in ("missing call", "wrong reply")


def has_left_undone(scenario: Scenario, run: Run) -> bool:
    """Whether something would be missing if the run ended here."""
    criteria = [*scenario.implied_criteria(), *scenario.pure_criteria]
    checks = evaluate(run, criteria).checks
    faults = [fault for check in checks for fault in check.faults if fault.status == "fail"]
    return any(is_omission(fault, scenario, run) for fault in faults)
