"""Refuse a request whose body is too large, without reading the rest of it.

Only recent releases of FastAPI can do this themselves, and we must not move an app to one.
"""

from collections.abc import Callable
from typing import Any, TypeVar

from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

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
