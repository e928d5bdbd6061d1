"""The HTML pages.

Each function gathers what one template needs, and changes nothing. The page's script sends changes
to the routes in `api`, and then fetches the page again to redraw it.
"""

import math
from collections.abc import Sequence
from typing import Annotated, Any, Literal, TypeVar

from attrs import evolve, frozen
from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import RedirectResponse
from starlette.exceptions import HTTPException

from replaykit._assist.agents import find_agents
from replaykit._assist.edits import list_fixes
from replaykit._assist.effects import CONSEQUENCE, recorded_vocabulary
from replaykit._authoring.accept import Loosening, idle_cautions
from replaykit._authoring.forms import blank_forms
from replaykit._errors import ReplaykitError
from replaykit._production.threads import count_threads, list_threads
from replaykit._server.cases import Case, CriteriaView
from replaykit._server.evals import (
    CurrentEvals,
    CurrentProject,
    Evals,
    Window,
    open_failures_of,
    proposal_for,
)
from replaykit._server.rendering import address_of, render, render_page, worst_first
from replaykit._suite.history import Result, last_results, report_of_trial
from replaykit._suite.report import NOISE, Comparison, Report, Summary
from replaykit._suite.trial import Trial
from replaykit._text.prose import has_words

router = APIRouter(include_in_schema=False)
_agent_pages = APIRouter(prefix="/agents/{agent_id:path}/evals")


@router.get("/")
def home(view: CurrentProject, agent: str = "") -> Response:
    """Lead to an agent's scenarios or, with no agent yet, to choosing one."""
    for each in (agent, view.project.settings.agent, *view.agents):
        if each and each in view.agents:
            return RedirectResponse(address_of(each))
    return welcome_page(view)


@router.get("/welcome")
def welcome_page(view: CurrentProject) -> Response:
    """Show the agents that the project names, and those that its files define."""
    return render(
        "welcome.html",
        known={agent: address_of(agent) for agent in view.agents},
        found=[each for each in find_agents(view.project) if each not in view.agents],
        problems=[case.problem for case in view.cases if case.problem and not case.agent],
    )


# Paging.

T = TypeVar("T")
_PAGE_SIZE = 50
PageNumber = Annotated[int, Query(ge=1)]


@frozen
class Paging:
    """One page of a long list."""

    total: int
    """How many rows there are on all pages."""
    wanted: int

    @property
    def pages(self) -> int:
        return max(math.ceil(self.total / _PAGE_SIZE), 1)

    @property
    def number(self) -> int:
        """The page to show. The list may have shrunk since the link was made."""
        return min(self.wanted, self.pages)

    @property
    def start(self) -> int:
        return (self.number - 1) * _PAGE_SIZE

    @property
    def end(self) -> int:
        return min(self.start + _PAGE_SIZE, self.total)

    def of(self, rows: Sequence[T]) -> Sequence[T]:
        """Return the rows of this page."""
        return rows[self.start : self.end]


# Reports and trials.


@_agent_pages.get("/reports")
def reports_page(request: Request, evals: CurrentEvals, page: PageNumber = 1) -> Response:
    reports = evals.reports()
    paging = Paging(len(reports), page)
    return render_page("reports.html", request, evals, reports=reports, paging=paging)


@_agent_pages.get("/reports/{report_id}")
def report_page(
    request: Request,
    evals: CurrentEvals,
    report_id: int,
    view: Literal["table", "grid"] = "table",
    status: Literal["all", "pass", "fail", "error"] = "all",
    page: PageNumber = 1,
) -> Response:
    """Show a report's trials as a table, or as a grid of scenarios and models."""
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
        is_outdated=any(each.id == report_id and each.is_outdated for each in evals.reports()),
        open_trials={trial.id for trial in open_failures_of(evals).trials}
        if report.groups
        else set(),
        rows=rows,
        paging=Paging(len(rows), page),
        view=view,
        status=status,
    )


@_agent_pages.get("/trials/{trial_id}")
def trial_page(request: Request, evals: CurrentEvals, trial_id: int) -> Response:
    return _trial_page(request, evals, evals.trial(trial_id))


@_agent_pages.get("/runs/{run_id}/trials/{place}")
def early_trial_page(request: Request, evals: CurrentEvals, run_id: str, place: int) -> Response:
    """Show a trial by its place in a run, since it has no id until the run ends."""
    job = evals.job(run_id)
    if not 1 <= place <= len(job.trials):
        raise HTTPException(404, f"This run has no trial {place}.")
    early, kept = job.trials[place - 1], job.report.trials
    return _trial_page(request, evals, next((trial for trial in kept if trial == early), early))


def _trial_page(request: Request, evals: Evals, trial: Trial) -> Response:
    """Show a trial, with what accepting it would change, or why it cannot be accepted."""
    case = loosening = objection = None
    try:
        case = evals.case(trial.scenario)
        is_wrong = trial.verdict.status == "fail" and not trial.is_off_script
        if trial.id and is_wrong and trial.golden.turns:
            loosening = Loosening.plan(evals.project, case.name, trial)
    except HTTPException:
        objection = "Its scenario has been removed."
    except ReplaykitError as error:
        objection = error.for_page()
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


# Reviewing and comparing.


@_agent_pages.get("/review")
def review_page(request: Request, evals: CurrentEvals, page: PageNumber = 1) -> Response:
    """Show the open failures, grouped by cause."""
    failures = open_failures_of(evals)
    paging = Paging(len(failures.groups), page)
    last = evals.last_results()
    enabled = [case.name for case in evals.cases() if case.enabled and case.name in last]
    outdated = [name for name in enabled if last[name][0].is_outdated]
    return render_page(
        "review.html", request, evals, failures=failures, paging=paging, outdated=outdated
    )


@_agent_pages.get("/review/{cause}")
def cause_page(request: Request, evals: CurrentEvals, cause: str, page: PageNumber = 1) -> Response:
    """Show the failures with one cause, and what accepting them would change."""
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


@_agent_pages.get("/compare")
def compare_page(
    request: Request, evals: CurrentEvals, before: int | None = None, after: int | None = None
) -> Response:
    """Show two reports side by side: by default, the latest two."""
    summaries = evals.reports()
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
        noise=NOISE,
    )


def _latest(summaries: list[Summary]) -> int | None:
    """Return the id of the newest whole report with the agent's own model, or of the newest."""
    candidates = [each for each in summaries if each.is_whole and each.has_own_model] or summaries
    return candidates[0].id if candidates else None


# Threads and chats.


@_agent_pages.get("/threads")
def threads_page(
    request: Request,
    evals: CurrentEvals,
    failed: bool = False,
    search: str = "",
    page: PageNumber = 1,
) -> Response:
    project, agent = evals.project, evals.agent
    paging = Paging(count_threads(project, agent=agent, failed=failed, search=search), page)
    threads = list_threads(
        project, agent=agent, failed=failed, search=search, limit=_PAGE_SIZE, offset=paging.start
    )
    return render_page(
        "threads.html", request, evals, threads=threads, paging=paging, failed=failed, search=search
    )


@_agent_pages.get("/threads/{thread_id}")
def thread_page(request: Request, evals: CurrentEvals, thread_id: str) -> Response:
    thread, run = evals.thread(thread_id)
    return render_page("thread.html", request, evals, thread=thread, run=run)


@_agent_pages.get("/chats")
def chats_page(request: Request, evals: CurrentEvals) -> Response:
    chats = [chat for chat in evals.chats.of(evals.agent) if chat.is_open or chat.run.turns]
    return render_page("chats.html", request, evals, chats=chats)


@_agent_pages.get("/chats/{chat_id}")
def chat_page(request: Request, evals: CurrentEvals, chat_id: str) -> Response:
    chat = evals.chat(chat_id)
    # Before all else, so that a chat that ends meanwhile is still followed, and the page redrawn.
    is_followed = not chat.ended.is_set()
    return render_page(
        "chat.html", request, evals, chat=chat, facts=chat.data(), is_followed=is_followed
    )


# Scenarios and tools.

_TREND = 20
_RECENT = 5
Show = Literal["", "failing", "passing", "new", "off"]


@_agent_pages.get("/cases/{case_id}")
def case_page(request: Request, evals: CurrentEvals, case_id: str) -> Response:
    case = evals.case(case_id)
    scenario = None if case.has_secret else case.scenario
    runs = [each.scenario.basis for each in evals.cases() if each.scenario]
    return render_page(
        "case.html",
        request,
        evals,
        case=case,
        scenario=scenario,
        results=evals.last_results().get(case.name),
        tuning=scenario and CriteriaView.of(case),
        texts=case.form_texts(),
        vocabulary=scenario and recorded_vocabulary(scenario),
        tool_names=sorted({name for run in runs for name in run.tools}),
        blank_forms=blank_forms(),
    )


@_agent_pages.get("/removed")
def removed_page(request: Request, evals: CurrentEvals, page: PageNumber = 1) -> Response:
    removed, taken = evals.removed_cases(), {case.name for case in evals.view.cases}
    paging = Paging(len(removed), page)
    return render_page("removed.html", request, evals, removed=removed, taken=taken, paging=paging)


@_agent_pages.get("/tools")
def tools_page(request: Request, evals: CurrentEvals) -> Response:
    tools, notes = evals.tools()
    shown = [evolve(t, description=evals.view.redactor.redact(t.description)) for t in tools]
    return render_page(
        "tools.html", request, evals, tools=shown, notes=notes, consequence=CONSEQUENCE
    )


@_agent_pages.get("")
def overview_page(
    request: Request,
    evals: CurrentEvals,
    window: Window = "24h",
    search: str = "",
    tag: str = "",
    show: Show = "",
    page: PageNumber = 1,
) -> Response:
    """Show an agent's scores, its latest run, and the scenarios that match the filters."""
    job = next(iter(evals.runs.of(evals.agent)), None)
    # Before all else, so that a run that ends meanwhile is still followed, and the page redrawn.
    progress = job and job.data()
    cases, last = evals.cases(), evals.last_results()
    found = [
        case
        for case in cases
        if _is_found(case, search)
        and (not tag or tag in case.tags)
        and _is_shown(case, last.get(case.name, []), show)
    ]
    paging = Paging(len(found), page)
    return render_page(
        "overview.html",
        request,
        evals,
        job=job,
        progress=progress,
        whole_reports=evals.reports(_TREND, only_whole=True),
        removed=len(evals.removed_cases()),
        reports=evals.reports(_RECENT),
        health=evals.health(window),
        window=window,
        fixes=list_fixes(evals.project),
        cases=cases,
        found=found,
        paging=paging,
        last=last,
        filters={"search": search, "tag": tag, "show": show},
        tags=sorted({each for case in cases for each in case.tags}),
        lost=[] if cases else _lost_scenarios(evals),
    )


def _is_found(case: Case, search: str) -> bool:
    """Whether each word is in a scenario's name, tags or messages, or in a tool that it called."""
    if not search:
        return True
    texts = [case.name, case.message, *case.tags]
    if case.scenario:
        texts += [turn.message or "" for turn in case.scenario.basis.turns]
        texts += [call.name for call in case.scenario.basis.tool_calls]
    return has_words(case.redactor.redact("\n".join(texts)), search)


def _is_shown(case: Case, results: list[Result], show: Show) -> bool:
    """Whether a scenario with these last results passes the *show* filter."""
    results = [each for each in results if not each.is_outdated]
    is_failing = bool(case.problem) or any(each.status != "pass" for each in results)
    match show:
        case "failing":
            return is_failing
        case "passing":
            return bool(results) and not is_failing
        case "new":
            return not results
        case "off":
            return not case.enabled
    return True


def _lost_scenarios(evals: Evals) -> list[str]:
    """Return a sentence on what became of each scenario of an agent that now has none."""
    fates = dict.fromkeys(last_results(evals.project, evals.agent), "is no longer on disk")
    fates |= {case.name: "was deleted, and can be restored" for case in evals.removed_cases()}
    for case in evals.view.cases:
        if case.name in fates:
            fates[case.name] = f"now names another agent, {case.agent}"
    return [f"{name} {fate}." for name, fate in fates.items()]


router.include_router(_agent_pages)
