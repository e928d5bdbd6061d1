"""The model gateway: it sends an outside agent's requests on to their provider.

It sends them with httpx, as part of the turn. So they meet the same patch as a Python agent's, and
are recorded, served, given another model or objected to there.

The agent's process has only dummy keys, and the gateway adds the real one. An agent that goes
around the gateway is therefore turned away by its provider.
"""

import os
from collections.abc import Iterator
from contextlib import aclosing, suppress
from urllib.parse import parse_qsl, urlencode, urlsplit

import httpcore  # noqa: F401  # Or httpx would import it later, and block the trials' event loop.
import httpx
from attrs import frozen
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response, StreamingResponse
from starlette.types import Receive, Scope, Send

from replaykit._errors import CallRefused, OutsideAgentError
from replaykit._llm.api import variable
from replaykit._outside.bridge import Bridge, BridgeAddress

TRUSTED_CERTIFICATES = httpx.create_ssl_context()
"""Shared by all clients, since to load them for each trial would take longer than a turn."""
DUMMY_KEY = "replaykit-dummy-key"
_SHORTEST_SEARCHED = 12
"""A shorter key, such as `ollama`, may be part of another variable by chance."""
_CREDENTIALS = {"authorization", "x-api-key", "api-key", "x-goog-api-key"}
_OWN_TO_A_CONNECTION = {
    *("host", "connection", "keep-alive", "transfer-encoding", "te", "upgrade", "expect"),
    *("content-length", "accept-encoding"),
}


@frozen
class Provider:
    """A model provider, as its SDKs read it from the environment."""

    url_variable: str
    usual_url: str
    keys: dict[str, str]
    """The header that each variable's key is sent in. The first is the usual variable."""
    version: str = ""
    """A step that some SDKs take to be part of the base URL, and others add to it."""

    def url(self, path: str, query: str) -> str:
        """Return the provider's own URL for what an agent has asked of the gateway."""
        base = urlsplit(variable(self.url_variable) or self.usual_url)
        folder, path = base.path.rstrip("/"), f"/{path}"
        if self.version:
            folder = folder.removesuffix(self.version) + self.version
            path = path.removeprefix(self.version)
        query = "&".join(filter(None, [base.query, query]))
        return base._replace(path=folder + path, query=query).geturl()

    def credentials(self) -> dict[str, str]:
        """Return the headers with the real key. There are none if we have no key."""
        headers: dict[str, str] = {}
        for name, header in self.keys.items():
            if key := variable(name):
                headers.setdefault(header, f"Bearer {key}" if header == "authorization" else key)
        return headers


_GOOGLE_KEYS = ("GEMINI_API_KEY", "GOOGLE_API_KEY", "GOOGLE_GENERATIVE_AI_API_KEY")
PROVIDERS = {
    "openai": Provider(
        "OPENAI_BASE_URL", "https://api.openai.com/v1", {"OPENAI_API_KEY": "authorization"}
    ),
    "anthropic": Provider(
        "ANTHROPIC_BASE_URL",
        "https://api.anthropic.com",
        {"ANTHROPIC_API_KEY": "x-api-key", "ANTHROPIC_AUTH_TOKEN": "authorization"},
        version="/v1",
    ),
    "gemini": Provider(
        "GOOGLE_GEMINI_BASE_URL",
        "https://generativelanguage.googleapis.com",
        dict.fromkeys(_GOOGLE_KEYS, "x-goog-api-key"),
    ),
}


def gateway_variables(address: BridgeAddress) -> Iterator[tuple[str, str]]:
    """Yield the variables that lead an agent to the gateway, and that hide the real keys."""
    for provider in PROVIDERS.values():
        yield next(iter(provider.keys)), DUMMY_KEY
        for name in provider.keys:
            if key := variable(name):
                yield name, DUMMY_KEY
                copies = (each for each, value in dict(os.environ).items() if key in value)
                if len(key) >= _SHORTEST_SEARCHED:
                    yield from ((each, DUMMY_KEY) for each in copies)
    for route, provider in PROVIDERS.items():
        yield provider.url_variable, address.url(route)


class Gateway:
    """The bridge's route to one provider."""

    def __init__(self, bridge: Bridge, provider: Provider, client: httpx.AsyncClient) -> None:
        self._bridge = bridge
        self._provider = provider
        self._client = client

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            request = await self._outgoing(Request(scope, receive))
            with self._bridge.in_turn():
                response = await self._client.send(request, stream=True)
        except ClientDisconnect:
            return
        except CallRefused as error:
            await _error(400, str(error))(scope, receive, send)
            return
        except httpx.TransportError as error:
            why = f"the provider could not be reached: {type(error).__name__}"
            await _error(502, why)(scope, receive, send)
            return
        dropped = {*_OWN_TO_A_CONNECTION, "content-encoding"}  # httpx decompresses the body.
        headers = {name: value for name, value in response.headers.items() if name not in dropped}
        # A stream that fails or is objected to is left unfinished, so the agent sees it break off.
        async with aclosing(response):
            with suppress(CallRefused, httpx.RequestError, ClientDisconnect):
                relayed = StreamingResponse(response.aiter_bytes(), response.status_code, headers)
                await relayed(scope, receive, send)

    async def _outgoing(self, request: Request) -> httpx.Request:
        """Return the agent's request, addressed to the provider and with the real key."""
        credentials, query = self._provider.credentials(), request.scope["query_string"].decode()
        if any(DUMMY_KEY in value for value in credentials.values()):
            error = OutsideAgentError(
                "replaykit was started with the variables of `replaykit env`, which are meant for "
                "the service. Run replaykit from a shell that has the real keys and URLs"
            )
            self._bridge.fail(error)
            raise CallRefused(str(error))
        dropped = _OWN_TO_A_CONNECTION
        if credentials:
            dropped = dropped | _CREDENTIALS
            pairs = parse_qsl(query, keep_blank_values=True)
            query = urlencode([pair for pair in pairs if pair[0] != "key"])  # Gemini's other way.
        headers = {name: value for name, value in request.headers.items() if name not in dropped}
        url = self._provider.url(request.scope["path"], query)
        content = await request.body()
        return httpx.Request(request.method, url, headers=headers | credentials, content=content)


def _error(status: int, why: str) -> Response:
    """Return an error in the form that the providers' SDKs show."""
    problem = {"type": "api_error", "code": status, "message": f"replaykit: {why}"}
    return JSONResponse({"type": "error", "error": problem}, status)
