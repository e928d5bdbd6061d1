"""The pages. They only read: whatever a button does, it does through the routes."""

import datetime as dt
import functools
import math
from collections.abc import Mapping, Sequence
from http import HTTPStatus
from typing import Annotated, Any, Literal
from urllib.parse import quote

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse
from jinja2 import ChoiceLoader, Environment, PackageLoader
from starlette.exceptions import HTTPException

from replaykit._assist.improve import CAUTION
from replaykit._authoring.accept import Loosening
from replaykit._authoring.exchange import named_agents
from replaykit._errors import ReplaykitError
from replaykit._production.threads import list_threads
from replaykit._reports.report import Report, Trial
from replaykit._reports.summary import Summary
from replaykit._server.evals import CurrentEvals, CurrentProject, Evals, Window
from replaykit._views.data import json_text
from replaykit._views.html import environment

POLICY = (
    f"default-src 'none'; style-src 'self' '{environment().globals['stylesheet_hash']}'; "
    "script-src 'self'; connect-src 'self'; img-src 'self'; base-uri 'none'; form-action 'none'"
)
_EVALS = "/agents/{agent_id:path}/evals"
_PAGE_SIZE = 50
_TREND = 20
_WORST_FIRST = ("fail", "error", "pass")
_MOST_REMEMBERED = 100

router = APIRouter(include_in_schema=False)
_remembered: dict[tuple[str, int, str], dict[str, list[tuple[str, int | None]]]] = {}


@router.get("/")
def home(project: CurrentProject, agent: str = "") -> Response:
    if not (agents := sorted(named_agents(project))):
        text = "Record a scenario with `replaykit record`, or set `agent` in `[tool.replaykit]`."
        return render("message.html", title="This project names no agent yet", text=text)
    chosen = next(each for each in (agent, project.settings.agent, *agents) if each in agents)
    return RedirectResponse(_address(str(chosen)))


@router.get(f"{_EVALS}/cases/{{case_id}}")
def case_page(evals: CurrentEvals, case_id: str) -> Response:
    return _page("case.html", evals, case=evals.case(case_id))


@router.get(f"{_EVALS}/reports")
def reports_page(evals: CurrentEvals) -> Response:
    return _page("reports.html", evals, reports=evals.reports(evals.project.settings.keep_reports))


@router.get(f"{_EVALS}/reports/{{report_id}}")
def report_page(
    evals: CurrentEvals,
    report_id: int,
    view: Literal["table", "grid"] = "table",
    status: Literal["all", "pass", "fail", "error"] = "all",
    page: Annotated[int, Query(ge=1)] = 1,
) -> Response:
    report = evals.report(report_id)
    chosen = Report(tuple(t for t in _worst_first(report) if status in ("all", t.verdict.status)))
    rows: Sequence[Any] = chosen.trials
    if view == "grid":
        names = chosen.by(lambda trial: trial.scenario)
        whole = report.by(lambda trial: trial.scenario)
        rows = [(name, whole[name].by(lambda trial: trial.requested_model)) for name in names]
    pages = max(math.ceil(len(rows) / _PAGE_SIZE), 1)
    page = min(page, pages)
    return _page(
        "results.html",
        evals,
        report=report,
        models=report.by(lambda trial: trial.requested_model),
        rows=rows[(page - 1) * _PAGE_SIZE : page * _PAGE_SIZE],
        view=view,
        status=status,
        page=page,
        pages=pages,
    )


@router.get(f"{_EVALS}/trials/{{trial_id}}")
def trial_page(evals: CurrentEvals, trial_id: int) -> Response:
    return _trial_page(evals, evals.trial(trial_id))


@router.get(f"{_EVALS}/runs/{{run_id}}/trials/{{place}}")
def early_trial_page(evals: CurrentEvals, run_id: str, place: int) -> Response:
    """A trial has no id until its run ends."""
    job = evals.job(run_id)
    if not 1 <= place <= len(job.trials):
        raise HTTPException(404, f"This run has no trial {place}.")
    early, kept = job.trials[place - 1], job.report.trials
    return _trial_page(evals, next((trial for trial in kept if trial == early), early))


@router.get(f"{_EVALS}/threads")
def threads_page(evals: CurrentEvals, failed: bool = False) -> Response:
    threads = list_threads(evals.project, agent=evals.agent, failed=failed, limit=200)
    return _page("threads.html", evals, threads=threads, failed=failed)


@router.get(f"{_EVALS}/threads/{{thread_id}}")
def thread_page(evals: CurrentEvals, thread_id: str) -> Response:
    thread, run = evals.thread(thread_id)
    return _page("thread.html", evals, thread=thread, run=run)


@router.get(_EVALS)
def overview_page(evals: CurrentEvals, window: Window = "24h") -> Response:
    job = next(iter(evals.jobs.of(evals.agent)), None)
    # Before all else, so that a run that ends meanwhile is still followed, and the page redrawn.
    progress = job and job.data()
    reports, cases = evals.reports(_TREND), evals.cases()
    return _page(
        "overview.html",
        evals,
        job=job,
        progress=progress,
        cases=cases,
        reports=reports,
        last=_last_results(evals, reports, {case.name for case in cases}),
        health=evals.health(window),
        window=window,
    )


def render(template: str, status_code: int = 200, /, **values: Any) -> Response:
    return HTMLResponse(_templates().get_template(template).render(values), status_code)


def error_response(
    request: Request, status: int, text: str, headers: Mapping[str, str] | None = None
) -> Response:
    if "text/html" in request.headers.get("accept", ""):
        response = render("message.html", status, title=HTTPStatus(status).phrase, text=text)
    else:
        response = Response(json_text({"detail": text}), status, media_type="application/json")
    response.headers.update(headers or {})
    return response


def _page(template: str, evals: Evals, **values: Any) -> Response:
    agents = {agent: _address(agent) for agent in sorted(named_agents(evals.project))}
    base = _address(evals.agent)
    return render(template, agent=evals.agent, agents=agents, base=base, **values)


def _trial_page(evals: Evals, trial: Trial) -> Response:
    case = loosening = objection = None
    try:
        case = evals.case(trial.scenario)
        if trial.id and trial.verdict.status == "fail" and trial.golden.turns:
            loosening = Loosening.plan(evals.project, case.name, trial)
    except HTTPException:
        objection = "Its scenario has been removed."
    except ReplaykitError as error:
        objection = str(error)
    return _page(
        "verdict.html", evals, trial=trial, case=case, loosening=loosening, objection=objection
    )


def _last_results(evals: Evals, reports: list[Summary], names: set[str]) -> dict[str, Any]:
    """Each scenario's statuses and trial ids, from the newest report that has any."""
    found: dict[str, Any] = {}
    if len(_remembered) > _MOST_REMEMBERED:
        _remembered.clear()
    for summary in reports:
        if names <= found.keys():
            break
        # A report never changes, and unpacking a large one for each redraw would be slow.
        if (results := _remembered.get(key := (evals.agent, summary.id, summary.finished))) is None:
            groups = evals.report(summary.id).by(lambda trial: trial.scenario)
            results = _remembered[key] = {name: _results(each) for name, each in groups.items()}
        found = results | found
    return found


def _results(report: Report) -> list[tuple[str, int | None]]:
    return [(trial.verdict.status, trial.id) for trial in _worst_first(report)]


def _worst_first(report: Report) -> list[Trial]:
    return sorted(report.trials, key=lambda trial: _WORST_FIRST.index(trial.verdict.status))


def _address(agent: str) -> str:
    return f"/agents/{quote(agent, safe=':')}/evals"


def _local_time(moment: str) -> str:
    return f"{dt.datetime.fromisoformat(moment).astimezone():%b %d, %H:%M}"


@functools.cache
def _templates() -> Environment:
    shared = environment()
    loaders = [PackageLoader(__package__), *filter(None, [shared.loader])]
    templates = shared.overlay(loader=ChoiceLoader(loaders))
    # An overlay shares these tables with the notebook's templates until it is given its own.
    templates.globals = {**shared.globals, "policy": POLICY, "caution": CAUTION}
    own = {"local_time": _local_time, "worst": _worst_first, "results": _results}
    templates.filters = {**shared.filters, **own}
    return templates
