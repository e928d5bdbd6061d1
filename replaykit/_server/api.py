"""The routes. Each calls what the command line calls, and answers as its `--json` does."""

import asyncio
import json
import threading
import warnings
from collections.abc import AsyncIterator
from typing import Annotated, Any

from attrs import asdict
from fastapi import APIRouter, Body, Depends, Header, Query, Response
from fastapi.security import HTTPBearer
from fastapi.sse import EventSourceResponse, ServerSentEvent
from starlette.exceptions import HTTPException

from replaykit._assist.improve import undo_improvement
from replaykit._authoring.accept import Loosening
from replaykit._authoring.exchange import export_scenarios, import_scenarios, named_agents
from replaykit._authoring.promote import input_cautions, promote_thread
from replaykit._authoring.writing import add_scenario
from replaykit._errors import ReplaykitWarning, UsageError
from replaykit._production.threads import list_threads
from replaykit._replay.options import Options
from replaykit._server import bodies
from replaykit._server.evals import CurrentEvals, CurrentProject, Evals, Window
from replaykit._server.jobs import Job, Kind
from replaykit._store.editing import remove_scenario, set_enabled
from replaykit._store.scenarios import folder_for, is_scenario
from replaykit._views import data as views

_EVALS = "/{agent_id:path}/evals"
_MOST_IMPORTED = 64 * 2**20
_POLL_SECONDS = 0.05
_Limit = Annotated[int, Query(ge=1, le=1000)]
_editing = threading.Lock()

router = APIRouter(
    prefix="/api/agents",
    # For OpenAPI's sake. It is the guard that checks the token, before any body is read.
    dependencies=[Depends(HTTPBearer(auto_error=False))],
    responses={"4XX": {"description": 'The cause, as `{"detail": "..."}`.'}},
    generate_unique_id_function=lambda route: route.name,
)


def _current_job(evals: CurrentEvals, run_id: str) -> Job:
    return evals.job(run_id)


_CurrentJob = Annotated[Job, Depends(_current_job)]


@router.get("", tags=["summary"])
def list_agents(project: CurrentProject) -> Response:
    """The agents that the project names. No other can be an `agent_id`."""
    return _json([{"id": agent} for agent in sorted(named_agents(project))])


@router.get(f"{_EVALS}/summary", tags=["summary"])
def get_summary(evals: CurrentEvals, window: Window = "24h", limit: _Limit = 20) -> Response:
    """The latest accuracy, health in production, and recent reports, the newest first."""
    reports, health = evals.reports(limit), evals.health(window)
    return _json(
        {
            "agent": evals.agent,
            "accuracy": reports[0].accuracy if reports else None,
            "window": window,
            "production": health and asdict(health),
            "reports": list(map(views.summary_data, reports)),
        }
    )


@router.get(f"{_EVALS}/cases", tags=["cases"])
def list_cases(evals: CurrentEvals) -> Response:
    """The agent's scenarios. One that cannot be read has a `problem`."""
    return _json([case.data() for case in evals.cases()])


@router.post(f"{_EVALS}/cases", tags=["cases"], status_code=201)
def add_case(evals: CurrentEvals, body: bodies.NewCase) -> Response:
    with _editing:
        _require_free(evals, body.name)
        add_scenario(evals.project, agent=evals.agent, **body.model_dump())
    return _case(evals, body.name, 201)


@router.get(f"{_EVALS}/cases/{{case_id}}", tags=["cases"])
def get_case(evals: CurrentEvals, case_id: str) -> Response:
    """A scenario, with the `text` of its file and its `version`."""
    return _case(evals, case_id)


@router.put(f"{_EVALS}/cases/{{case_id}}", tags=["cases"])
def edit_case(evals: CurrentEvals, case_id: str, body: bodies.CaseText) -> Response:
    """Replace its file. The answer is 409 if that has changed since `version`."""
    with _editing:
        case = evals.case(case_id)
        case.require_version(body.version)
        case.rewrite(body.text)
    case = case.read(evals.project, case.name, case.folder)  # It may be another agent's now.
    return _json({**case.data(), "text": case.shown_text})


@router.patch(f"{_EVALS}/cases/{{case_id}}", tags=["cases"])
def switch_case(evals: CurrentEvals, case_id: str, body: bodies.CaseSwitch) -> Response:
    """Enable or disable it. The rest of its file stays as it is on disk."""
    with _editing:
        set_enabled(evals.project, evals.case(case_id).name, body.enabled)
    return _case(evals, case_id)


@router.delete(f"{_EVALS}/cases/{{case_id}}", tags=["cases"])
def remove_case(evals: CurrentEvals, case_id: str, version: str) -> Response:
    """Move it to `.replaykit/removed`. The answer is 409 if it has changed since `version`."""
    with _editing:
        case = evals.case(case_id)
        case.require_version(version)
        return _json({"name": case.name, "kept_in": remove_scenario(evals.project, case.name)})


@router.get(f"{_EVALS}/export", tags=["import and export"])
def export_cases(evals: CurrentEvals) -> Response:
    if not (names := [case.name for case in evals.cases()]):
        raise UsageError(f"{evals.agent} has no scenarios to export.")
    return _json(export_scenarios(evals.project, names))


@router.post(f"{_EVALS}/import", tags=["import and export"], max_body_size=_MOST_IMPORTED)
def import_cases(evals: CurrentEvals, body: Annotated[dict[str, Any], Body()]) -> Response:
    """Add an export's scenarios as this agent's, except those whose names are taken."""
    with _editing:
        return _json(asdict(import_scenarios(evals.project, body, "The import", evals.agent)))


@router.get(f"{_EVALS}/runs", tags=["runs"])
def list_runs(evals: CurrentEvals) -> Response:
    """The latest that this server started, the newest first."""
    return _json([job.data() for job in evals.jobs.of(evals.agent)])


@router.post(f"{_EVALS}/runs", tags=["runs"], status_code=202)
def start_run(evals: CurrentEvals, body: bodies.NewRun) -> Response:
    """Replay scenarios. With notices, such as of writing tools, it waits to be confirmed."""
    Options.checked({"root": evals.project.root, "mode": body.mode, "models": body.models})
    if not (cases := evals.cases()) and body.suggest and body.mode not in (None, "live"):
        raise UsageError(f"There are no scenarios, and suggested ones cannot run {body.mode}.")
    names = [evals.case(name).name for name in body.names] or [c.name for c in cases if c.enabled]
    if not names and (cases or not body.suggest):
        raise UsageError(f"There is nothing to run: {evals.agent} has no enabled scenario.")
    return _start(evals, "replay", {**body.model_dump(exclude={"suggest"}), "names": names})


@router.post(f"{_EVALS}/suggest", tags=["runs"], status_code=202)
def suggest_cases(evals: CurrentEvals, body: bodies.Suggestion) -> Response:
    """Start a run in which a model drafts scenarios."""
    return _start(evals, "suggest", body.model_dump())


@router.post(f"{_EVALS}/improve", tags=["runs"], status_code=202)
def improve_agent(evals: CurrentEvals, body: bodies.Fix) -> Response:
    """Start a run that executes code which a model wrote. Confirming it applies its patch."""
    names = [evals.case(name).name for name in body.names]
    return _start(evals, "improve", {**body.model_dump(), "names": names})


@router.post(f"{_EVALS}/improve/undo", tags=["runs"])
def undo_fix(evals: CurrentEvals) -> Response:
    """Take back the last fix that was applied in the project."""
    with _editing:
        return _json({"restored": undo_improvement(root=evals.project.root)})


@router.get(f"{_EVALS}/runs/{{run_id}}", tags=["runs"])
def get_run(job: _CurrentJob) -> Response:
    return _json(job.data())


@router.get(f"{_EVALS}/runs/{{run_id}}/events", tags=["runs"], response_class=EventSourceResponse)
async def follow_run(
    job: _CurrentJob, last_event_id: Annotated[int, Header(ge=0)] = 0
) -> AsyncIterator[ServerSentEvent]:
    """Its events from the first, or after `Last-Event-ID`. The last is `end`."""
    while not job.ended.is_set() or last_event_id < len(job.events):
        for event, data in job.events[last_event_id:]:
            last_event_id += 1
            yield ServerSentEvent(event=event, raw_data=json.dumps(data), id=str(last_event_id))
        await asyncio.sleep(_POLL_SECONDS)


@router.post(f"{_EVALS}/runs/{{run_id}}/confirm", tags=["runs"])
def confirm_run(job: _CurrentJob) -> Response:
    """Let a run that is `waiting` go ahead."""
    job.confirm()
    return _json(job.data())


@router.post(f"{_EVALS}/runs/{{run_id}}/stop", tags=["runs"])
def stop_run(job: _CurrentJob) -> Response:
    """End it, and keep the trials that have finished."""
    job.stop()
    job.ended.wait()
    return _json(job.data())


@router.get(f"{_EVALS}/reports/{{report_id}}", tags=["reports"])
def get_report(evals: CurrentEvals, report_id: int) -> Response:
    return _json(views.report_data(evals.report(report_id)))


@router.get(f"{_EVALS}/trials/{{trial_id}}", tags=["reports"])
def get_trial(evals: CurrentEvals, trial_id: int) -> Response:
    trial = evals.trial(trial_id)
    detail = {"run": views.run_data(trial.run), "diff": views.diff_data(trial.diff)}
    return _json({**views.trial_data(trial), **detail})


@router.post(f"{_EVALS}/trials/{{trial_id}}/accept", tags=["reports"])
def accept_trial(evals: CurrentEvals, trial_id: int, body: bodies.Acceptance) -> Response:
    """If that loosens a write, the answer is 409, with the `version` to send with `force`."""
    with _editing:
        trial = evals.trial(trial_id)
        case = evals.case(trial.scenario)
        # A trial brings the results of its Python checks along, so this imports nothing.
        loosening = Loosening.plan(evals.project, case.name, trial)
        changes = {key: list(map(str, getattr(loosening, key))) for key in ("removed", "added")}
        if loosening.touches_writes and not (body.force and body.version):
            detail = "This loosens what the agent may write. To go ahead, send force and version."
            return _json({"detail": detail, "version": case.version, **changes}, 409)
        case.require_version(body.version or case.version)
        loosening.apply()
    return _json({"name": case.name, **changes})


@router.get(f"{_EVALS}/threads", tags=["threads"])
def get_threads(evals: CurrentEvals, failed: bool = False, limit: _Limit = 50) -> Response:
    threads = list_threads(evals.project, agent=evals.agent, failed=failed, limit=limit)
    return _json(list(map(asdict, threads)))


@router.get(f"{_EVALS}/threads/{{thread_id}}", tags=["threads"])
def get_thread(evals: CurrentEvals, thread_id: str) -> Response:
    thread, run = evals.thread(thread_id)
    return _json({**asdict(thread), "run": views.run_data(run)})


@router.post(f"{_EVALS}/threads/{{thread_id}}/promote", tags=["threads"], status_code=201)
def make_case_of_thread(evals: CurrentEvals, thread_id: str, body: bodies.Promotion) -> Response:
    """Make a scenario of a captured thread."""
    thread, _ = evals.thread(thread_id)
    with _editing, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", ReplaykitWarning)
        _require_free(evals, body.name)
        made = promote_thread(evals.project, thread_id=thread.id, **body.model_dump())
    notes = [str(each.message) for each in caught if each.category is ReplaykitWarning]
    notes += [] if made.golden else input_cautions(made)
    return _json({**evals.case(made.name).data(), "notes": notes}, 201)


def _require_free(evals: Evals, name: str) -> None:
    if is_scenario(folder_for(evals.project, name)):
        raise HTTPException(409, f"The scenario {name!r} exists. Pick another name.")


def _start(evals: Evals, kind: Kind, options: views.Data) -> Response:
    return _json(evals.jobs.start(evals.project, evals.agent, kind, options).data(), 202)


def _case(evals: Evals, case_id: str, status: int = 200) -> Response:
    case = evals.case(case_id)
    return _json({**case.data(), "text": case.shown_text}, status)


def _json(data: Any, status: int = 200) -> Response:
    return Response(views.json_text(data), status, media_type="application/json")
