"""An agent's overview with its scenarios, one scenario, and its tools."""

from typing import Literal

from attrs import evolve
from fastapi import APIRouter, Request, Response

from replaykit._assist.edits import list_fixes
from replaykit._assist.effects import CONSEQUENCE
from replaykit._assist.spelling import recorded_vocabulary
from replaykit._authoring.criterion_form import blank_forms
from replaykit._server.cases import Case
from replaykit._server.evals import CurrentEvals, Evals, Window
from replaykit._server.pages.paging import EVALS, PageNumber, Paging
from replaykit._server.rendering import render_page
from replaykit._server.tuning import Tuning
from replaykit._store.history.reports import Result, last_results

_TREND = 20
_RECENT = 5
Show = Literal["", "failing", "passing", "new", "off"]

router = APIRouter(prefix=EVALS)


@router.get("/cases/{case_id}")
def case_page(request: Request, evals: CurrentEvals, case_id: str) -> Response:
    case = evals.case(case_id)
    scenario = None if case.has_secret else case.scenario
    return render_page(
        "case.html",
        request,
        evals,
        case=case,
        scenario=scenario,
        results=evals.last_results().get(case.name),
        tuning=scenario and Tuning.of(case),
        vocabulary=scenario and recorded_vocabulary(scenario),
        blank_forms=blank_forms(),
    )


@router.get("/tools")
def tools_page(request: Request, evals: CurrentEvals) -> Response:
    tools, notes = evals.tools()
    shown = [evolve(t, description=evals.workspace.redactor.redact(t.description)) for t in tools]
    return render_page(
        "tools.html", request, evals, tools=shown, notes=notes, consequence=CONSEQUENCE
    )


@router.get("")
def overview_page(
    request: Request,
    evals: CurrentEvals,
    window: Window = "24h",
    search: str = "",
    tag: str = "",
    show: Show = "",
    page: PageNumber = 1,
) -> Response:
    job = next(iter(evals.jobs.of(evals.agent)), None)
    # Before all else, so that a run that ends meanwhile is still followed, and the page redrawn.
    progress = job and job.data()
    cases, last = evals.cases(), evals.last_results()
    found = [
        case
        for case in cases
        if _has_words(case, search)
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


def _has_words(case: Case, search: str) -> bool:
    """Each word must be in the name, a tag, a message, or the name of a tool that was called."""
    words = search.casefold().split()
    if not words:
        return True
    texts = [case.name, case.message, *case.tags]
    if case.scenario:
        texts += [turn.message or "" for turn in case.scenario.basis.turns]
        texts += [call.name for call in case.scenario.basis.tool_calls]
    text = case.redactor.redact("\n".join(texts)).casefold()
    return all(word in text for word in words)


def _is_shown(case: Case, results: list[Result], show: Show) -> bool:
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
    """What has become of the scenarios that an agent had, now that it has none."""
    fates = dict.fromkeys(last_results(evals.project, evals.agent), "is no longer on disk")
    for case in evals.workspace.removed_cases:
        if case.agent == evals.agent:
            fates[case.name] = "was deleted, and is kept in .replaykit/removed"
    for case in evals.workspace.cases:
        if case.name in fates:
            fates[case.name] = f"now names another agent, {case.agent}"
    return [f"{name} {fate}." for name, fate in fates.items()]
