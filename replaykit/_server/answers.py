"""What all routes share: their prefix, and the shape of an answer."""

import asyncio
import json
import threading
import warnings
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Annotated, Any, TypeVar

from fastapi import APIRouter, Depends, Header, Query, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import StreamingResponse
from fastapi.security import HTTPBearer
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from replaykit._errors import ReplaykitError, ReplaykitWarning
from replaykit._server.jobs import Job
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


async def events_of(job: Job, sent: int) -> AsyncIterator[str]:
    """Those after the first *sent*, as they come, until the process has ended."""
    while not job.ended.is_set() or sent < len(job.events):
        for event, data in job.events[sent:]:
            sent += 1
            text = json.dumps(data, default=str)
            yield f"event: {event}\ndata: {text}\nid: {sent}\n\n"
        await asyncio.sleep(_POLL_SECONDS)


# What to tell the sender of a request that cannot be served: a status, and sentences.
#
# The validator's own messages speak of `body.0` and `Input`. Someone at a form needs to hear which
# field it is, and what to do about it.

EXPECTED = HTTPException, RequestValidationError, ReplaykitError, UnicodeError, RecursionError
_TYPES = {
    "string": "a text",
    "int": "a whole number",
    "float": "a number",
    "bool": "true or false",
    "list": "a list",
    "dict": 'a JSON object, such as {"key": "value"}',
    "model": 'a JSON object, such as {"key": "value"}',
}


def cause_of(error: Exception) -> tuple[int, str]:
    match error:
        case HTTPException(status_code=413):
            return 413, "That is too large. The limit is 1 MB, or 64 MB for a request with files."
        case HTTPException():
            return error.status_code, error.detail
        case RequestValidationError():
            return 422, "\n".join(dict.fromkeys(map(_sentence, error.errors())))
        case UnicodeError():
            return 400, "Some of the text is not valid Unicode."
        case RecursionError():
            return 400, "A value is nested too deeply."
    return 400, str(error)


def _sentence(fault: Mapping[str, Any]) -> str:
    kind = fault["type"]
    if kind == "json_invalid":
        return (
            f"What was sent is not valid JSON, from character {fault['loc'][-1]} on. "
            "If it is a file, export it again, and do not edit it."
        )
    subject = _subject(fault["loc"][1:])
    if kind == "missing":
        return f"{subject} is missing. Fill it in."
    if kind == "string_too_short":
        return f"{subject} is blank. Fill it in."
    if kind == "extra_forbidden":
        return f"{subject} is not known here. Leave it out."
    if kind == "value_error":
        return f"{subject} {fault['ctx']['error']}"
    if kind.endswith(("_type", "_parsing")) and (wanted := _TYPES.get(kind.partition("_")[0])):
        return f"{subject} should be {wanted}."
    _, should, rule = fault["msg"].partition(" should ")
    return f"{subject}{should}{rule}." if should else f"{subject} is wrong: {fault['msg']}."


def _subject(place: tuple[str | int, ...]) -> str:
    """The validator adds the members of a union to a field's place, which mean nothing to users."""
    names = [str(step) for step in place if str(step).isidentifier() and step != "str"]
    return f"The field {'.'.join(names)!r}" if names else "What was sent"


# The warnings that the command line would print, as notes for an answer or a page.

_listening = threading.Lock()
"""Python has one handler of warnings for all threads."""


@contextmanager
def noted_warnings() -> Iterator[list[str]]:
    """The list is filled when the block ends."""
    notes: list[str] = []
    with _listening, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", ReplaykitWarning)
        yield notes
    notes += [str(each.message) for each in caught if each.category is ReplaykitWarning]


# Refuse a request whose body is too large, without reading the rest of it.
#
# Only recent releases of FastAPI can do this themselves, and we must not move an app to one.

F = TypeVar("F", bound=Callable[..., Any])

_MOST_BYTES = 2**20
_MOST_WITH_FILES = 64 * 2**20
_TAKING_FILES: set[Callable[..., Any]] = set()


def takes_files(endpoint: F) -> F:
    """Allow a route's requests the larger size."""
    _TAKING_FILES.add(endpoint)
    return endpoint


class SizeLimit:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        size = 0

        async def counted() -> Message:
            nonlocal size
            message = await receive()
            size += len(message.get("body", b""))
            # By the time that the body is read, the router has put the endpoint in the scope.
            most = _MOST_WITH_FILES if scope.get("endpoint") in _TAKING_FILES else _MOST_BYTES
            if size > most:
                raise HTTPException(413)
            return message

        await self._app(scope, counted, send)
