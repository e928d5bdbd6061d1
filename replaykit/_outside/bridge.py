"""The server on loopback through which another process takes part in one run.

Each conversation has a bridge of its own, at an address that ends in a secret. So a request belongs
to the run whose address it came to, however many trials are under way.

The bridge's work runs in one of two contexts. A request to a model and a tool call are the agent's,
and are made `in_turn`. All the rest, such as starting processes and keeping connections, is done
`aside`, where the run neither waits for it nor takes it for something that the agent did unwrapped.
"""

import asyncio
import logging
import secrets
import socket
from contextlib import suppress
from contextvars import ContextVar
from typing import Any

import uvicorn
from attrs import field, frozen
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from replaykit._errors import OutsideAgentError
from replaykit._intercept.context import Activation, RunContext, Session
from replaykit._session.session import RecordingSession

HOST = "127.0.0.1"
_OUTPUT_SHOWN = 1200
_KEEP_ALIVE_SECONDS = 3600
"""Long enough that we never close a connection just as the agent reuses it."""

# uvicorn logs each response that is broken off, as we do on purpose. The trial says why.
_IS_SERVING: ContextVar[bool] = ContextVar("replaykit.bridge", default=False)
logging.getLogger("uvicorn.error").addFilter(lambda record: not _IS_SERVING.get())


@frozen
class BridgeAddress:
    port: int = 0
    """With 0, any that is free."""
    secret: str = field(factory=lambda: secrets.token_hex(16))

    def url(self, route: str) -> str:
        return f"http://{HOST}:{self.port}/{self.secret}/{route}"


class Bridge:
    """Serves the gateway and the proxy for one run."""

    def __init__(self, session: RecordingSession) -> None:
        self.session = session
        self.turn: int | None = None
        self.listed_tools: set[str] = set()
        self.routes: dict[str, ASGIApp] = {}
        """By the step of the path that follows the secret. Each is given the path after that."""
        self.failure: asyncio.Future[BaseException] = asyncio.get_running_loop().create_future()
        """What ends the conversation, whatever the agent would go on to do."""
        self._server: uvicorn.Server | None = None
        self._secret = ""
        self._handlers: set[asyncio.Task[Any]] = set()

    def in_turn(self) -> Activation:
        return Activation(RunContext(self.session, self.turn))

    def aside(self) -> Activation:
        bystander = Session()
        bystander.guard = self.session.guard  # The processes that we start inherit it.
        return Activation(RunContext(bystander))

    def fail(self, error: BaseException) -> None:
        """End the conversation with that error. Only the first counts."""
        if not self.failure.done():
            self.failure.set_result(error)

    def with_output(self, problem: str, output: bytes | bytearray) -> str:
        """Return a problem, followed by the end of what a process or a service has put out."""
        # Secrets go before the text is cut, since half of one would not be recognised.
        text = self.session.redact(output[-(2**16) :].decode(errors="replace")).strip()
        if not text:
            return f"{problem}. There was no output"
        lines = text[-_OUTPUT_SHOWN:].splitlines()
        return "\n    ".join([f"{problem}. Its last output:", *lines])

    async def open(self, address: BridgeAddress) -> BridgeAddress:
        """Start listening, and return the address with its port. Raises OSError if it is taken."""
        listener = socket.create_server((HOST, address.port))
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        config = uvicorn.Config(
            self._serve,
            interface="asgi3",
            lifespan="off",
            ws="none",
            log_config=None,
            timeout_keep_alive=_KEEP_ALIVE_SECONDS,
        )
        config.load()
        # `Server.serve` would take over the process's signals.
        self._secret, server = address.secret, uvicorn.Server(config)
        server.lifespan = config.lifespan_class(config)
        await server.startup([listener])
        self._server = server
        return BridgeAddress(listener.getsockname()[1], address.secret)

    async def close(self) -> None:
        """Stop listening, and break off whatever is still being answered."""
        if self._server:
            for listener in self._server.servers:
                listener.close()
            for connection in list(self._server.server_state.connections):
                connection.transport.abort()
        for handler in self._handlers:
            handler.cancel()
        await asyncio.gather(*self._handlers, return_exceptions=True)

    async def _serve(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Pass a request to its route, if it has the secret."""
        _IS_SERVING.set(True)
        secret, _, rest = scope["raw_path"].removeprefix(b"/").partition(b"/")
        route, _, path = rest.partition(b"/")
        app = self.routes.get(route.decode("latin-1"))
        if app is None or not secrets.compare_digest(secret, self._secret.encode()):
            app = PlainTextResponse("replaykit has nothing at this address.", 404)
        handler = asyncio.current_task()
        assert handler is not None
        self._handlers.add(handler)
        try:
            with self.aside(), suppress(asyncio.CancelledError):
                await app({**scope, "path": path.decode("latin-1")}, receive, send)
        except Exception as error:
            self.fail(OutsideAgentError(f"a request of the agent's could not be served: {error!r}"))
        except BaseException as error:  # The trial is over, and the agent goes on all the same.
            self.fail(error)
        finally:
            self._handlers.discard(handler)
