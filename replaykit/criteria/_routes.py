"""Alternatives: more than one way to be right.

A route is a list of criteria. `accept` adds one for a run that reached its end in another way.
"""

from collections.abc import Iterable
from typing import Any

from attrs import field, frozen

from replaykit._errors import UsageError
from replaykit.criteria._criterion import Criterion, applies, check
from replaykit.criteria._evidence import Evidence
from replaykit.criteria._rules.values import Rule
from replaykit.criteria._sequence import Sequence
from replaykit.criteria._verdict import Check, Fault, Verdict

Route = tuple[Criterion, ...]


def _routes(routes: Any) -> tuple[Route, ...]:
    lists = isinstance(routes, list | tuple) and all(isinstance(r, list | tuple) for r in routes)
    if not lists or not routes:
        raise UsageError("routes must be a list of routes, each a list of criteria")
    return tuple(tuple(map(_criterion, route)) for route in routes)


def _criterion(given: Any) -> Criterion:
    return given if isinstance(given, Criterion) else Criterion.from_dict(given)


@frozen(kw_only=True)
class AnyOf(Criterion):
    """All the criteria of at least one route hold."""

    kind = "any_of"
    routes: Any = field(converter=_routes)
    """The alternatives, each a list of criteria."""

    def __attrs_post_init__(self) -> None:
        if any(each.kind == "rubric" for each in self._parts()):
            raise UsageError("a rubric cannot be part of a route. Put the choice in its text")

    def describe(self) -> str:
        routes = [" ".join(each.describe() for each in route) for route in self.routes]
        for with_arguments in (False, True):  # As much more as it takes to tell them apart.
            if len(set(routes)) < len(routes):
                routes = [_in_detail(route, with_arguments) for route in self.routes]
        return "Either: " + " Or: ".join(route or "Anything." for route in routes)

    def _parts(self) -> Iterable[Criterion]:
        return [each for route in self.routes for each in route]

    def _rules(self) -> Iterable[Rule]:
        return [rule for each in self._parts() for rule in each._rules()]

    def _tools(self) -> Iterable[str]:
        return [tool for each in self._parts() for tool in each._tools()]

    def _check(self, evidence: Evidence) -> Check:
        nearest = self._nearest(evidence)
        faults = tuple(fault for each in nearest.checks for fault in each.faults)
        return Check(self._description, faults, unchecked=tuple(nearest.unchecked))

    def _faults(self, evidence: Evidence) -> Iterable[Fault]:
        return self._check(evidence).faults

    def _nearest(self, evidence: Evidence) -> Verdict:
        verdicts = []
        for route in self.routes:
            checks = [check(each, evidence) for each in route if applies(each, evidence.mode)]
            verdicts.append(Verdict(tuple(checks)))
        # A check that cannot run is never outvoted. Otherwise the nearest route explains best.
        return min(verdicts, key=lambda verdict: (verdict.status != "error", _distance(verdict)))


def _in_detail(route: Route, with_arguments: bool) -> str:
    sentences = []
    for each in route:
        if isinstance(each, Sequence):
            sentences.append(each._describe_steps(with_arguments))
        else:
            sentences.append(each.describe())
    return " ".join(sentences)


def _distance(verdict: Verdict) -> int:
    return sum(len(each.faults) for each in verdict.checks)
