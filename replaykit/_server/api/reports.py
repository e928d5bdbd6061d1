"""Reports and their trials, and accepting a trial as correct."""

from fastapi import Response

from replaykit._authoring.accept import Loosening
from replaykit._server import bodies
from replaykit._server.api.common import answer, new_router
from replaykit._server.evals import CurrentEvals
from replaykit._server.workspace import editing
from replaykit._store.history import report_of_trial
from replaykit._views import data as views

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
    """If that loosens a write, the answer is 409, with the `version` to send with `force`."""
    with editing:
        trial = evals.trial(trial_id)
        case = evals.case(trial.scenario)
        # A trial brings the results of its Python checks along, so this imports nothing.
        loosening = Loosening.plan(evals.project, case.name, trial)
        changes = {key: list(map(str, getattr(loosening, key))) for key in ("removed", "added")}
        if loosening.touches_writes and not (body.force and body.version):
            detail = "This loosens what the agent may write. To go ahead, send force and version."
            return answer({"detail": detail, "version": case.version, **changes}, 409)
        case.require_version(body.version or case.version)
        loosening.apply()
    return answer({"name": case.name, **changes})
