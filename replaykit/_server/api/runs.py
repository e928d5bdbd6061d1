"""Starting, following and stopping runs, and taking back the fixes that they applied."""

from typing import Annotated, cast

from attrs import asdict
from fastapi import Depends, Response

from replaykit._assist.edits import list_fixes, undo_fix
from replaykit._errors import UsageError
from replaykit._replay.options import Options, ReplayOptions
from replaykit._server import bodies
from replaykit._server.api.common import EventStream, LastEventId, answer, events_of, new_router
from replaykit._server.evals import CurrentEvals, Evals
from replaykit._server.processes.jobs import Job, Kind
from replaykit._server.workspace import editing
from replaykit._views.data import Data

router = new_router("runs")


def _current_job(evals: CurrentEvals, run_id: str) -> Job:
    return evals.job(run_id)


_CurrentJob = Annotated[Job, Depends(_current_job)]


@router.get("/runs")
def list_runs(evals: CurrentEvals) -> Response:
    """The latest that this server started, the newest first."""
    return answer([job.data() for job in evals.jobs.of(evals.agent)])


@router.post("/runs", status_code=202)
def start_run(evals: CurrentEvals, body: bodies.NewRun) -> Response:
    """Replay scenarios. With notices, such as of writing tools, it waits to be confirmed."""
    options = body.model_dump(exclude={"names", "confirmed", "suggest"})
    Options.checked(cast(ReplayOptions, {"root": evals.project.root, **options}))
    cases = evals.cases()
    if not cases and body.suggest and body.mode in ("dry", "offline"):
        raise UsageError(f"There are no scenarios, and suggested ones cannot run {body.mode}.")
    names = evals.names(body.names) or [case.name for case in cases if case.enabled]
    if not names and (cases or not body.suggest):
        raise UsageError(f"There is nothing to run: {evals.agent} has no enabled scenario.")
    return _start(evals, "replay", {**options, "names": names, "confirmed": body.confirmed})


@router.post("/suggest", status_code=202)
def suggest_cases(evals: CurrentEvals, body: bodies.Suggestion) -> Response:
    """Start a run in which a model drafts scenarios."""
    return _start(evals, "suggest", body.model_dump())


@router.post("/improve", status_code=202)
def improve_agent(evals: CurrentEvals, body: bodies.Fix) -> Response:
    """Start a run that executes code which a model wrote. Confirming it applies its patch."""
    return _start(evals, "improve", {**body.model_dump(), "names": evals.names(body.names)})


@router.post("/improve/undo")
def undo_improvement(evals: CurrentEvals, body: bodies.Undo | None = None) -> Response:
    """Take back one of the fixes that were applied in the project."""
    with editing:
        return answer({"restored": undo_fix(evals.project, body.fix if body else None)})


@router.get("/fixes")
def get_fixes(evals: CurrentEvals) -> Response:
    """The fixes that were applied in the project, the newest first."""
    return answer(list(map(asdict, list_fixes(evals.project))))


@router.get("/runs/{run_id}")
def get_run(job: _CurrentJob) -> Response:
    return answer(job.data())


@router.get("/runs/{run_id}/events", response_class=EventStream)
def follow_run(job: _CurrentJob, last_event_id: LastEventId = 0) -> Response:
    """Its events from the first, or after `Last-Event-ID`. The last is `end`."""
    return EventStream(events_of(job, last_event_id))


@router.post("/runs/{run_id}/confirm")
def confirm_run(job: _CurrentJob) -> Response:
    """Let a run that is `waiting` go ahead."""
    job.confirm()
    return answer(job.data())


@router.post("/runs/{run_id}/stop")
def stop_run(job: _CurrentJob) -> Response:
    """End it, and keep the trials that have finished.

    The answer comes once the worker has stopped its trials and gone. Its `cut_off` has the trials
    that were running, each with the writes that it had executed.
    """
    job.stop()
    job.ended.wait()
    return answer(job.data())


def _start(evals: Evals, kind: Kind, options: Data) -> Response:
    return answer(evals.jobs.start(evals.project, evals.agent, kind, options).data(), 202)
