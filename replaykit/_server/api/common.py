"""What all routes share: their prefix, and the shape of an answer."""

import asyncio
import json
from collections.abc import AsyncIterator
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Header, Query, Response
from fastapi.responses import StreamingResponse
from fastapi.security import HTTPBearer

from replaykit._server.processes.child import Child
from replaykit._views.data import json_text

EVALS = "/{agent_id:path}/evals"
Limit = Annotated[int, Query(ge=1, le=1000)]
LastEventId = Annotated[int, Header(ge=0)]
_POLL_SECONDS = 0.05


def new_router(tag: str, prefix: str = EVALS) -> APIRouter:
    return APIRouter(
        prefix=f"/api/agents{prefix}",
        tags=[tag],
        # For OpenAPI's sake. It is the guard that checks the token, before any body is read.
        dependencies=[Depends(HTTPBearer(auto_error=False))],
        responses={"4XX": {"description": 'The cause, as `{"detail": "..."}`.'}},
        generate_unique_id_function=lambda route: route.name,
    )


def answer(data: Any, status: int = 200) -> Response:
    return Response(json_text(data), status, media_type="application/json")


class EventStream(StreamingResponse):
    media_type = "text/event-stream"


async def events_of(child: Child, sent: int) -> AsyncIterator[str]:
    """Those after the first *sent*, as they come, until the process has ended."""
    while not child.ended.is_set() or sent < len(child.events):
        for event, data in child.events[sent:]:
            sent += 1
            text = json.dumps(data, default=str)
            yield f"event: {event}\ndata: {text}\nid: {sent}\n\n"
        await asyncio.sleep(_POLL_SECONDS)
