"""The threads that production has captured, and making scenarios of them."""

from typing import Annotated

from attrs import asdict
from fastapi import Query, Response

from replaykit._authoring.promote import promote_thread
from replaykit._production.threads import list_threads
from replaykit._server import bodies
from replaykit._server.api.cases import promotion_answer
from replaykit._server.api.common import Limit, answer, new_router
from replaykit._server.evals import CurrentEvals
from replaykit._server.notes import noted_warnings
from replaykit._server.workspace import editing
from replaykit._views.data import run_data

router = new_router("threads")


@router.get("/threads")
def get_threads(
    evals: CurrentEvals,
    failed: bool = False,
    limit: Limit = 50,
    offset: Annotated[int, Query(ge=0, le=10**9)] = 0,
    search: Annotated[str, Query(description="A conversation's id, a thread's, or words.")] = "",
) -> Response:
    threads = list_threads(
        evals.project, agent=evals.agent, failed=failed, search=search, limit=limit, offset=offset
    )
    return answer(list(map(asdict, threads)))


@router.get("/threads/{thread_id}")
def get_thread(evals: CurrentEvals, thread_id: str) -> Response:
    thread, run = evals.thread(thread_id)
    return answer({**asdict(thread), "run": run_data(run)})


@router.post("/threads/{thread_id}/promote", status_code=201)
def make_case_of_thread(evals: CurrentEvals, thread_id: str, body: bodies.Promotion) -> Response:
    """Make a scenario of a captured thread."""
    thread, _ = evals.thread(thread_id)
    with editing, noted_warnings() as notes:
        evals.require_free(body.name)
        made = promote_thread(
            evals.project, body.name, thread.id, bad=body.is_bad, rubric=body.rubric
        )
    return promotion_answer(evals, made, notes)
