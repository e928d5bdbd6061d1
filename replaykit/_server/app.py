"""The application, the server that runs it on loopback, and who may talk to it.

Whoever can send a request can run the project's agents. So each request must come from this machine
and from the page's own origin, and carry the token that was printed at the start.
"""

import asyncio
import mimetypes
import os
import re
import secrets
import socket
import traceback
from importlib.metadata import version
from pathlib import Path

import uvicorn
from fastapi import FastAPI, Request, Response
from fastapi.staticfiles import StaticFiles
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from replaykit._errors import UsageError
from replaykit._server import api, pages
from replaykit._server.answers import EXPECTED, SizeLimit, describe_error
from replaykit._server.evals import Misspelt
from replaykit._server.jobs import Chats, Runs
from replaykit._server.rendering import POLICY, error_response, render
from replaykit._suite.project import Project

_HOST = "127.0.0.1"
_OUR_FAULT = "The server met an error that it did not expect. Try again, or show it to a developer."
_STATIC_TYPES = {".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}


class Server(uvicorn.Server):
    """The page's server. Making one takes the port, so that `link` is known before it runs."""

    def __init__(self, root: Path | None, port: int) -> None:
        project = Project.find(root)
        self.listener = _listen(port)
        port, token = self.listener.getsockname()[1], secrets.token_urlsafe(32)
        self.link = f"http://{_HOST}:{port}/?token={token}"
        self._runs, self._chats = Runs(), Chats()
        app = _application(project)
        app.state.root, app.state.runs, app.state.chats = root, self._runs, self._chats
        # No access log: its first line would hold the token.
        config = uvicorn.Config(
            _AccessCheck(app, token, port),
            access_log=False,
            log_level="warning",
            lifespan="off",
            ws="none",
            proxy_headers=False,
            timeout_graceful_shutdown=5,
        )
        super().__init__(config)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """End runs and chats first, so that their trials are kept and their event streams close."""
        await asyncio.gather(*map(asyncio.to_thread, [self._runs.close, self._chats.close]))
        await super().shutdown(sockets)


def _listen(port: int) -> socket.socket:
    """Return a socket that listens on loopback. With port 0, any free one is taken."""
    try:
        listener = socket.create_server((_HOST, port))
    except OSError as error:
        why = os.strerror(error.errno or 0)
        raise UsageError(f"Port {port} cannot be used: {why}. Pick another with --port.") from None
    # Without this, each answer's body waits for its headers to be acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _application(project: Project) -> FastAPI:
    """Return the routes, the pages and the static files as one application."""

    async def explain(request: Request, error: Exception) -> Response:
        status, text = describe_error(error)
        text = project.redactor().redact(text)
        return error_response(request, status, text, can_force=isinstance(error, Misspelt))

    async def apologise(request: Request, error: Exception) -> Response:
        details = project.redactor().redact("".join(traceback.format_exception(error)))
        return error_response(request, 500, _OUR_FAULT, details=details)

    app = FastAPI(
        title="replaykit",
        version=version("agent-replaykit"),
        # These two pages would load their scripts from a CDN.
        docs_url=None,
        redoc_url=None,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
        exception_handlers={**dict.fromkeys(EXPECTED, explain), Exception: apologise},
    )
    app.add_middleware(SizeLimit)
    app.include_router(api.router)
    app.include_router(pages.router)
    # Windows's registry often has another type for these, with which a browser refuses the file.
    for suffix, media_type in _STATIC_TYPES.items():
        mimetypes.add_type(media_type, suffix)
    app.mount("/static", StaticFiles(packages=[(__package__, "static")]))
    return app


# Access.

# Any port, because a tunnel may change it.
_LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost)(:\d{1,5})?")
_HEADERS = {
    "Content-Security-Policy": f"{POLICY}; frame-ancestors 'none'",
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


class _AccessCheck:
    """Middleware that refuses a request without the token, and adds the security headers.

    A browser shows its cookies to every port of a host, so ours is good for reading only. Anything
    else takes the token itself, which the page keeps where only its own origin can look.
    """

    def __init__(self, app: ASGIApp, token: str, port: int) -> None:
        self._app, self._token = app, token
        self._cookie, self._reader = f"replaykit-{port}", secrets.token_urlsafe(32)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        request = Request(scope)
        try:
            _require_local(request)
            answer = self._admit(request)
        except HTTPException as refusal:
            answer = error_response(request, refusal.status_code, refusal.detail, refusal.headers)
        await answer(scope, receive, send_with_headers)

    def _admit(self, request: Request) -> ASGIApp:
        """Return what is to answer the request, or raise a 401."""
        path = request.scope["path"]
        if path == "/" and _matches(request.query_params.get("token", ""), self._token):
            return self._welcome()
        may_read = path.startswith("/static/") or _matches(
            request.cookies.get(self._cookie, ""), self._reader
        )
        if may_read and request.method == "GET":
            return self._app
        if _matches(request.headers.get("authorization", ""), f"Bearer {self._token}"):
            return self._app
        raise HTTPException(
            401,
            "The token is missing or out of date. Open the link that `replaykit serve` printed, "
            "or send its token as `Authorization: Bearer TOKEN`.",
            {"WWW-Authenticate": "Bearer"},
        )

    def _welcome(self) -> Response:
        """Return the page that the link opens, with the cookie for reading."""
        response = render("opening.html")
        response.set_cookie(self._cookie, self._reader, httponly=True, samesite="strict")
        return response


def _require_local(request: Request) -> None:
    """Raise a 403 unless the request names this machine, and comes from the page's own origin."""
    host = request.headers.get("host", "")
    if not _LOOPBACK.fullmatch(host):
        raise HTTPException(403, "The Host header must be 127.0.0.1 or localhost.")
    if request.headers.get("origin") not in (None, f"http://{host}"):
        raise HTTPException(403, "The Origin header names another site than this server.")


def _matches(given: str, secret: str) -> bool:
    """Whether a text is the secret. The time that this takes gives nothing away."""
    return secrets.compare_digest(given.encode(errors="replace"), secret.encode())
