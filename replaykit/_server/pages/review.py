"""Deciding about failures: all causes, one cause, and two reports side by side."""

from fastapi import APIRouter, Request, Response

from replaykit._authoring.accept import idle_cautions
from replaykit._reports.comparison import NOISE, Comparison
from replaykit._reports.report import Report
from replaykit._reports.summary import Summary
from replaykit._server.evals import CurrentEvals
from replaykit._server.pages.paging import EVALS, PageNumber, Paging
from replaykit._server.rendering import render_page
from replaykit._server.reviewing import failures_of, proposal_for

router = APIRouter(prefix=EVALS)


@router.get("/review")
def review_page(request: Request, evals: CurrentEvals, page: PageNumber = 1) -> Response:
    failures = failures_of(evals)
    paging = Paging(len(failures.groups), page)
    return render_page("review.html", request, evals, failures=failures, paging=paging)


@router.get("/review/{cause}")
def cause_page(request: Request, evals: CurrentEvals, cause: str, page: PageNumber = 1) -> Response:
    proposal = proposal_for(evals, cause)
    return render_page(
        "cause.html",
        request,
        evals,
        proposal=proposal,
        failures=Report(proposal.group.trials),
        cautions=idle_cautions(proposal.plan.accepted.values()),
        paging=Paging(len(proposal.group.trials), page),
    )


@router.get("/compare")
def compare_page(
    request: Request, evals: CurrentEvals, before: int | None = None, after: int | None = None
) -> Response:
    summaries = evals.reports(evals.project.settings.keep_reports)
    after = after or _latest(summaries)
    before = before or _latest([each for each in summaries if after and each.id < after])
    if not before or not after:
        return render_page("compare.html", request, evals, summaries=summaries, comparison=None)
    old, new = evals.report(before), evals.report(after)
    return render_page(
        "compare.html",
        request,
        evals,
        summaries=summaries,
        before=old,
        after=new,
        comparison=Comparison.of(old, new),
        old_cells=_cells(old),
        new_cells=_cells(new),
        noise=NOISE,
    )


def _latest(summaries: list[Summary]) -> int | None:
    """The newest whole report, or else the newest."""
    candidates = [each for each in summaries if each.is_whole] or summaries
    return candidates[0].id if candidates else None


def _cells(report: Report) -> dict[str, Report]:
    """By each name that a comparison may use: a scenario's, or that with a model."""
    return report.by(lambda trial: trial.scenario) | report.by(lambda trial: trial.label)
