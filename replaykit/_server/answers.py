"""What all routes share: their prefix, the size of a request, and the forms of an answer.

An answer is JSON, a stream of events, or an error in sentences that someone at a form can act on.
"""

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
    """Return a router for one group of an agent's routes, which OpenAPI lists under *tag*."""
    return APIRouter(
        prefix=f"/api/agents{prefix}",
        tags=[tag],
        # For OpenAPI's sake. `app` checks the token, before any body is read.
        dependencies=[Depends(HTTPBearer(auto_error=False))],
        responses={"4XX": {"description": 'The cause, as `{"detail": "..."}`.'}},
        generate_unique_id_function=lambda route: route.name,
    )


def answer(data: Any, status: int = 200) -> Response:
    """Return data as a JSON response, written as the command line's `--json` writes it."""
    return Response(json_text(data), status, media_type="application/json")


class EventStream(StreamingResponse):
    media_type = "text/event-stream"


async def events_of(job: Job, sent: int) -> AsyncIterator[str]:
    """Yield a job's events after the first *sent*, as they come, until it has ended."""
    while not job.ended.is_set() or sent < len(job.events):
        for event, data in job.events[sent:]:
            sent += 1
            text = json.dumps(data, default=str)
            yield f"event: {event}\ndata: {text}\nid: {sent}\n\n"
        await asyncio.sleep(_POLL_SECONDS)


# Errors.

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


def describe_error(error: Exception) -> tuple[int, str]:
    """Return the status and the message for an error that a request has caused."""
    match error:
        case HTTPException(status_code=413):
            return 413, "That is too large. The limit is 1 MB, or 64 MB for a request with files."
        case HTTPException():
            return error.status_code, error.detail
        case RequestValidationError():
            return 422, "\n".join(dict.fromkeys(map(_describe_invalid, error.errors())))
        case UnicodeError():
            return 400, "Some of the text is not valid Unicode."
        case RecursionError():
            return 400, "A value is nested too deeply."
    return 400, error.for_page() if isinstance(error, ReplaykitError) else str(error)


def _describe_invalid(fault: Mapping[str, Any]) -> str:
    """Return a sentence for one of the validator's faults.

    Its own messages speak of `body.0` and `Input`. Someone at a form needs to hear which field it
    is, and what to do about it.
    """
    kind = fault["type"]
    if kind == "json_invalid":
        return (
            f"What was sent is not valid JSON, from character {fault['loc'][-1]} on. "
            "If it is a file, export it again, and do not edit it."
        )
    subject = _name_field(fault["loc"][1:])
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


def _name_field(place: tuple[str | int, ...]) -> str:
    """Return the field at a validator's location, without the union members that it adds."""
    names = [str(step) for step in place if str(step).isidentifier() and step != "str"]
    return f"The field {'.'.join(names)!r}" if names else "What was sent"


# Warnings.

_listening = threading.Lock()
"""Python has one handler of warnings for all threads."""


@contextmanager
def noted_warnings() -> Iterator[list[str]]:
    """Collect the warnings that the command line would print. The list is filled at the end."""
    notes: list[str] = []
    with _listening, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", ReplaykitWarning)
        yield notes
    notes += [str(each.message) for each in caught if each.category is ReplaykitWarning]


# The size of a request.

F = TypeVar("F", bound=Callable[..., Any])

_MOST_BYTES = 2**20
_MOST_WITH_FILES = 64 * 2**20
_TAKING_FILES: set[Callable[..., Any]] = set()


def takes_files(endpoint: F) -> F:
    """Allow a route's requests the larger size."""
    _TAKING_FILES.add(endpoint)
    return endpoint


class SizeLimit:
    """Middleware that refuses too large a body, without reading the rest of it.

    Only recent releases of FastAPI can do this themselves, and we must not move an app to one.
    """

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
