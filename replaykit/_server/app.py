"""The application, and the server that runs it on loopback."""

import asyncio
import mimetypes
import os
import secrets
import socket
from importlib.metadata import version
from pathlib import Path

import uvicorn
from fastapi import FastAPI, Request, Response
from fastapi.staticfiles import StaticFiles

from replaykit._errors import UsageError
from replaykit._runs.secrets.redact import Redactor
from replaykit._server import api, pages
from replaykit._server.causes import EXPECTED, cause_of
from replaykit._server.guard import Guard
from replaykit._server.processes.chats import Chats
from replaykit._server.processes.jobs import Jobs
from replaykit._server.rendering import error_response
from replaykit._server.saving import Misspelt
from replaykit._server.sizes import SizeLimit
from replaykit._store.project import Project

_HOST = "127.0.0.1"
_STATIC_TYPES = {".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}


class Server(uvicorn.Server):
    def __init__(self, root: Path | None, port: int) -> None:
        project = Project.find(root)
        self.listener = _listen(port)
        port, token = self.listener.getsockname()[1], secrets.token_urlsafe(32)
        self.link = f"http://{_HOST}:{port}/?token={token}"
        self._jobs, self._chats = Jobs(), Chats()
        app = _application(project)
        app.state.root, app.state.jobs, app.state.chats = root, self._jobs, self._chats
        # No access log: its first line would hold the token.
        config = uvicorn.Config(
            Guard(app, token, port),
            access_log=False,
            log_level="warning",
            lifespan="off",
            ws="none",
            proxy_headers=False,
            timeout_graceful_shutdown=5,
        )
        super().__init__(config)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """Runs end first, so that their trials are kept and their event streams close."""
        await asyncio.gather(*map(asyncio.to_thread, [self._jobs.close, self._chats.close]))
        await super().shutdown(sockets)


def _listen(port: int) -> socket.socket:
    try:
        listener = socket.create_server((_HOST, port))
    except OSError as error:
        why = os.strerror(error.errno or 0)
        raise UsageError(f"Port {port} cannot be used: {why}. Pick another with --port.") from None
    # Without this, each answer's body waits for its headers to be acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _application(project: Project) -> FastAPI:
    async def explain(request: Request, error: Exception) -> Response:
        status, text = cause_of(error)
        text = Redactor(project.settings.redact).redact(text)
        return error_response(request, status, text, can_force=isinstance(error, Misspelt))

    app = FastAPI(
        title="replaykit",
        version=version("agent-replaykit"),
        # These two pages would load their scripts from a CDN.
        docs_url=None,
        redoc_url=None,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
        exception_handlers=dict.fromkeys(EXPECTED, explain),
    )
    app.add_middleware(SizeLimit)
    app.include_router(api.router)
    app.include_router(pages.router)
    # Windows's registry often has another type for these, with which a browser refuses the file.
    for suffix, media_type in _STATIC_TYPES.items():
        mimetypes.add_type(media_type, suffix)
    app.mount("/static", StaticFiles(packages=[(__package__, "static")]))
    return app
