"""Alternatives: more than one way to be right."""

from collections.abc import Iterable, Iterator
from typing import Any

from attrs import field, frozen

from replaykit._errors import UsageError
from replaykit.criteria._criterion import Criterion, applies, check
from replaykit.criteria._evidence import Evidence
from replaykit.criteria._rules import Rule
from replaykit.criteria._verdict import Fault, Verdict

Route = tuple[Criterion, ...]


def _routes(routes: Any) -> tuple[Route, ...]:
    lists = isinstance(routes, list | tuple) and all(isinstance(r, list | tuple) for r in routes)
    if not lists or not routes:
        raise UsageError("routes must be a list of routes, each a list of criteria")
    return tuple(
        tuple(each if isinstance(each, Criterion) else Criterion.from_dict(each) for each in route)
        for route in routes
    )


@frozen(kw_only=True)
class AnyOf(Criterion):
    """All the criteria of at least one route hold."""

    kind = "any_of"
    routes: Any = field(converter=_routes)

    def __attrs_post_init__(self) -> None:
        if any(each.kind == "rubric" for each in self._parts()):
            raise UsageError("a rubric cannot be part of a route. Put the choice in its text")

    def describe(self) -> str:
        routes = [" ".join(each.describe() for each in route) for route in self.routes]
        return "Either: " + " Or: ".join(route or "Anything." for route in routes)

    def _parts(self) -> Iterable[Criterion]:
        return [each for route in self.routes for each in route]

    def _rules(self) -> Iterable[Rule]:
        return [rule for each in self._parts() for rule in each._rules()]

    def _tools(self) -> Iterable[str]:
        return [tool for each in self._parts() for tool in each._tools()]

    def _faults(self, evidence: Evidence) -> Iterator[Fault]:
        verdicts = [
            Verdict(tuple(check(each, evidence) for each in route if applies(each, evidence.mode)))
            for route in self.routes
        ]
        # A check that cannot run is never outvoted. Otherwise the nearest route explains best.
        nearest = min(verdicts, key=lambda v: (v.status != "error", _distance(v)))
        return (fault for each in nearest.checks for fault in each.faults)


def _distance(verdict: Verdict) -> int:
    return sum(len(each.faults) for each in verdict.checks)
