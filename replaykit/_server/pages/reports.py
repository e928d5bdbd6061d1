"""The reports, one report, and one trial."""

from collections.abc import Sequence
from typing import Any, Literal

from fastapi import APIRouter, Request, Response
from starlette.exceptions import HTTPException

from replaykit._authoring.accept import Loosening
from replaykit._errors import ReplaykitError
from replaykit._reports.report import Report
from replaykit._reports.trial import Trial
from replaykit._server.evals import CurrentEvals, Evals
from replaykit._server.pages.paging import EVALS, PageNumber, Paging
from replaykit._server.rendering import render_page, worst_first
from replaykit._server.reviewing import failures_of
from replaykit._store.history.reports import report_of_trial

router = APIRouter(prefix=EVALS)


@router.get("/reports")
def reports_page(request: Request, evals: CurrentEvals, page: PageNumber = 1) -> Response:
    reports = evals.reports(evals.project.settings.keep_reports)
    paging = Paging(len(reports), page)
    return render_page("reports.html", request, evals, reports=reports, paging=paging)


@router.get("/reports/{report_id}")
def report_page(
    request: Request,
    evals: CurrentEvals,
    report_id: int,
    view: Literal["table", "grid"] = "table",
    status: Literal["all", "pass", "fail", "error"] = "all",
    page: PageNumber = 1,
) -> Response:
    report = evals.report(report_id)
    chosen = Report(tuple(t for t in worst_first(report) if status in ("all", t.verdict.status)))
    rows: Sequence[Any] = chosen.trials
    if view == "grid":
        names = chosen.by(lambda trial: trial.scenario)
        whole = report.by(lambda trial: trial.scenario)
        rows = [(name, whole[name].by(lambda trial: trial.requested_model)) for name in names]
    return render_page(
        "report.html",
        request,
        evals,
        report=report,
        models=report.by(lambda trial: trial.requested_model),
        open_trials={trial.id for trial in failures_of(evals).trials} if report.groups else set(),
        rows=rows,
        paging=Paging(len(rows), page),
        view=view,
        status=status,
    )


@router.get("/trials/{trial_id}")
def trial_page(request: Request, evals: CurrentEvals, trial_id: int) -> Response:
    return _trial_page(request, evals, evals.trial(trial_id))


@router.get("/runs/{run_id}/trials/{place}")
def early_trial_page(request: Request, evals: CurrentEvals, run_id: str, place: int) -> Response:
    """A trial has no id until its run ends."""
    job = evals.job(run_id)
    if not 1 <= place <= len(job.trials):
        raise HTTPException(404, f"This run has no trial {place}.")
    early, kept = job.trials[place - 1], job.report.trials
    return _trial_page(request, evals, next((trial for trial in kept if trial == early), early))


def _trial_page(request: Request, evals: Evals, trial: Trial) -> Response:
    case = loosening = objection = None
    try:
        case = evals.case(trial.scenario)
        is_wrong = trial.verdict.status == "fail" and not trial.is_off_script
        if trial.id and is_wrong and trial.golden.turns:
            loosening = Loosening.plan(evals.project, case.name, trial)
    except HTTPException:
        objection = "Its scenario has been removed."
    except ReplaykitError as error:
        objection = str(error)
    return render_page(
        "trial.html",
        request,
        evals,
        trial=trial,
        report_id=trial.id and report_of_trial(evals.project, trial.id),
        case=case,
        loosening=loosening,
        objection=objection,
    )
