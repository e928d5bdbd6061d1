"""From a trial's run to its checks.

A run is scored once it is closed, so that no call can come after the verdict. Python checks look
at real state through the fixtures, and so cannot wait that long: they are called after the last
turn, and scoring uses what they gave.
"""

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from attrs import evolve

from replaykit._instrument.specs import Signature
from replaykit._replay.driving.conversation import Conversation
from replaykit._replay.plans import Plan
from replaykit._runs.model import Run
from replaykit.criteria import AnyOf, Criterion, Python, Rubric
from replaykit.criteria._criterion import applies
from replaykit.criteria._evaluate import evaluate
from replaykit.criteria._foresight import is_asked_for
from replaykit.criteria._position import END
from replaykit.criteria._verdict import Check


def call_python_checks(plan: Plan, conversation: Conversation, run: Run) -> list[Criterion]:
    """The scenario's criteria but for its rubrics, with each Python check already called."""

    def called(criterion: Criterion) -> Criterion:
        if isinstance(criterion, AnyOf):
            routes = [list(map(called, route)) for route in criterion.routes]
            return evolve(criterion, routes=routes)
        if isinstance(criterion, Python) and applies(criterion, plan.mode):
            function = plan.functions[criterion.function]
            return evolve(criterion, function=_called_now(function, conversation, run))
        return criterion

    return [called(each) for each in plan.scenario.criteria if not isinstance(each, Rubric)]


def score(
    plan: Plan, run: Run, criteria: Sequence[Criterion] | None, served: Iterable[str]
) -> tuple[Check, ...]:
    """*criteria* are from `call_python_checks`, or None if the trial did not get that far."""
    scenario = plan.scenario
    implied = scenario.implied_criteria(sorted(served))
    if criteria is not None:
        return evaluate(run, [*implied, *criteria], mode=plan.mode).checks
    # An earlier mistake may be why it stopped. What cannot be told of half a run is left out.
    checks = evaluate(run, [*implied, *scenario.pure_criteria], mode=plan.mode).checks
    return tuple(_of_half_a_run(each, plan, run) for each in checks if each.status != "error")


def _of_half_a_run(check: Check, plan: Plan, run: Run) -> Check:
    """A call that never came is compared with the nearest one that did, of two refunds say.

    If that one is right by another criterion, it is not why the trial stopped, so it ranks last.
    """
    faults = []
    for fault in check.faults:
        is_about_a_call = fault.kind == "wrong argument" and fault.position.is_call
        if is_about_a_call and is_asked_for(plan.scenario.criteria, run, fault.position.calls):
            fault = evolve(fault, position=END)
        faults.append(fault)
    return evolve(check, faults=tuple(faults))


def _called_now(
    function: Callable[..., Any], conversation: Conversation, run: Run
) -> Callable[[Run], Any]:
    """Call a check with the fixtures that it names. The result repeats what it gave or raised."""
    named = Signature(function).named
    fixtures = {name: value for name, value in conversation.fixtures.items() if name in named}
    outcome, failure = None, None
    try:
        outcome = conversation.call(lambda: function(run, **fixtures))
    except Exception as error:
        failure = error

    @functools.wraps(function)
    def repeat(run: Run) -> Any:
        if failure is not None:
            raise failure
        return outcome

    return repeat
