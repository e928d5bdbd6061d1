"""One agent's open failures, and what accepting a group of them would change."""

import hashlib

from attrs import evolve, frozen
from starlette.exceptions import HTTPException

from replaykit._authoring.accept import risk_of
from replaykit._authoring.review import Acceptance, open_failures, plan_acceptance
from replaykit._reports.groups import Group
from replaykit._reports.report import Report
from replaykit._server.evals import Evals


@frozen
class Proposal:
    group: Group
    plan: Acceptance

    @property
    def risk(self) -> str | None:
        return risk_of(self.plan.accepted.values())

    @property
    def version(self) -> str:
        """Differs if the changes do, so that nobody confirms what they have not seen."""
        changes = [(name, str(each)) for name, each in self.plan.accepted.items()]
        return hashlib.sha256(ascii(changes).encode()).hexdigest()[:16]


def failures_of(evals: Evals) -> Report:
    """Those that the overview shows too, and that have not been settled since."""
    current = {each.trial_id for results in evals.last_results().values() for each in results}
    failures = open_failures(evals.project)
    return evolve(failures, trials=tuple(t for t in failures.trials if t.id in current))


def proposal_for(evals: Evals, cause: str) -> Proposal:
    for group in failures_of(evals).groups:
        if group.id == cause:
            return Proposal(group, plan_acceptance(evals.project, group.trials))
    raise HTTPException(
        404, "No open failure has that cause. It was accepted, or a later run no longer has it."
    )
