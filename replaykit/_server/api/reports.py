"""Reports and their trials: reading, comparing, and accepting what failed as correct."""

from fastapi import Response

from replaykit._authoring.accept import Loosening
from replaykit._authoring.review import apply_acceptance
from replaykit._reports.comparison import Comparison
from replaykit._server import bodies
from replaykit._server.api.common import answer, new_router
from replaykit._server.evals import CurrentEvals
from replaykit._server.reviewing import failures_of, proposal_for
from replaykit._server.workspace import editing
from replaykit._store.history.reports import report_of_trial
from replaykit._views import data as views

_NEEDS_FORCE = "This {}. To go ahead, send force and version."

router = new_router("reports")


@router.get("/reports/{report_id}")
def get_report(evals: CurrentEvals, report_id: int) -> Response:
    return answer(views.report_data(evals.report(report_id)))


@router.get("/trials/{trial_id}")
def get_trial(evals: CurrentEvals, trial_id: int) -> Response:
    trial = evals.trial(trial_id)
    detail = {"run": views.run_data(trial.run), "diff": views.diff_data(trial.diff)}
    report_id = report_of_trial(evals.project, trial_id)
    return answer({**views.trial_data(trial), "report": report_id, **detail})


@router.post("/trials/{trial_id}/accept")
def accept_trial(evals: CurrentEvals, trial_id: int, body: bodies.Acceptance) -> Response:
    """If that loosens a write or drops a reply's last fact, the answer is 409.

    It has the `version` to send with `force`.
    """
    with editing:
        trial = evals.trial(trial_id)
        case = evals.case(trial.scenario)
        # A trial brings the results of its Python checks along, so this imports nothing.
        loosening = Loosening.plan(evals.project, case.name, trial)
        changes = _changes(loosening)
        if loosening.risk and not (body.force and body.version):
            detail = _NEEDS_FORCE.format(loosening.risk)
            return answer({"detail": detail, "version": case.version, **changes}, 409)
        case.require_version(body.version or case.version)
        loosening.apply()
    return answer({"name": case.name, **changes})


@router.get("/compare")
def compare_reports(evals: CurrentEvals, before: int, after: int) -> Response:
    """Which scenarios broke or healed between two reports, and whether that is noise."""
    old, new = evals.report(before), evals.report(after)
    return answer(views.comparison_data(old, new, Comparison.of(old, new)))


@router.get("/review")
def list_causes(evals: CurrentEvals) -> Response:
    """The failures of each scenario's last run that are still open, grouped by cause."""
    return answer(views.groups_data(failures_of(evals), evals.project))


@router.post("/review/{cause}/accept")
def accept_cause(evals: CurrentEvals, cause: str, body: bodies.Acceptance) -> Response:
    """Accept a group's trials. The answer is 409 if that needs `force`, as for one trial."""
    with editing:
        proposal = proposal_for(evals, cause)
        changes = {name: _changes(each) for name, each in proposal.plan.accepted.items()}
        asked = {"version": proposal.version, "changes": changes}
        if proposal.risk and not (body.force and body.version):
            return answer({"detail": _NEEDS_FORCE.format(proposal.risk), **asked}, 409)
        if body.version not in (None, proposal.version):
            detail = "The changes are no longer those that you saw, so nothing was accepted."
            return answer({"detail": detail, **asked}, 409)
        done = apply_acceptance(proposal.plan, body.force)
    notes = [f"{name} was not accepted: {why}" for name, why in done.refused.items()]
    accepted = list(done.accepted)
    return answer({"accepted": accepted, "refused": done.refused, "notes": notes, **asked})


def _changes(loosening: Loosening) -> views.Data:
    return {"removed": list(map(str, loosening.removed)), "added": list(map(str, loosening.added))}
