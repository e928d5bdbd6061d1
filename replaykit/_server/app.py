"""The application, and the server that runs it on loopback."""

import asyncio
import os
import secrets
import socket
from importlib.metadata import version
from pathlib import Path

import uvicorn
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException

from replaykit._errors import ReplaykitError, UsageError
from replaykit._runs.secrets.redact import Redactor
from replaykit._server import api, pages
from replaykit._server.guard import Guard
from replaykit._server.jobs import Jobs
from replaykit._store.project import Project

_HOST = "127.0.0.1"
_MOST_BYTES = 2**20


class Server(uvicorn.Server):
    def __init__(self, root: Path | None, port: int) -> None:
        project = Project.find(root)
        self.listener = _listen(port)
        port, token = self.listener.getsockname()[1], secrets.token_urlsafe(32)
        self.link = f"http://{_HOST}:{port}/?token={token}"
        self._jobs = Jobs()
        app = _application(self._jobs, root, project)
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
        await asyncio.to_thread(self._jobs.close)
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


def _application(jobs: Jobs, root: Path | None, project: Project) -> FastAPI:
    async def explain(request: Request, error: Exception) -> Response:
        status, text = _cause(error)
        return pages.error_response(request, status, Redactor(project.settings.redact).redact(text))

    expected = HTTPException, RequestValidationError, ReplaykitError, UnicodeError, RecursionError
    app = FastAPI(
        title="replaykit",
        version=version("agent-replaykit"),
        # These two pages would load their scripts from a CDN.
        docs_url=None,
        redoc_url=None,
        max_body_size=_MOST_BYTES,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
        exception_handlers=dict.fromkeys(expected, explain),
    )
    app.state.root, app.state.jobs = root, jobs
    app.include_router(api.router)
    app.include_router(pages.router)
    app.mount("/static", StaticFiles(packages=[(__package__, "static")]))
    return app


def _cause(error: Exception) -> tuple[int, str]:
    match error:
        case HTTPException():
            return error.status_code, error.detail
        case RequestValidationError():
            faults = [f"{'.'.join(map(str, e['loc']))}: {e['msg']}." for e in error.errors()]
            return 422, "\n".join(faults)
        case UnicodeError():
            return 400, "Some of the text is not valid Unicode."
        case RecursionError():
            return 400, "A value is nested too deeply."
    return 400, str(error)
