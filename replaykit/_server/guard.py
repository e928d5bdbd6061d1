"""Who may talk to the server, and what a browser may do with its answers."""

import re
import secrets

from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from replaykit._server.rendering import POLICY, error_response, render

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


class Guard:
    """A browser shows its cookies to every port of a host, so ours is good for reading only.

    Anything else takes the token itself, which the page keeps where only its own origin can look.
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
        response = render("opening.html")
        response.set_cookie(self._cookie, self._reader, httponly=True, samesite="strict")
        return response


def _require_local(request: Request) -> None:
    host = request.headers.get("host", "")
    if not _LOOPBACK.fullmatch(host):
        raise HTTPException(403, "The Host header must be 127.0.0.1 or localhost.")
    if request.headers.get("origin") not in (None, f"http://{host}"):
        raise HTTPException(403, "The Origin header names another site than this server.")


def _matches(given: str, secret: str) -> bool:
    return secrets.compare_digest(given.encode(errors="replace"), secret.encode())
