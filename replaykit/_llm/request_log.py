"""One request to a model, while it is happening.

A patched HTTP client gets a log from the active session. It asks the log when to send and whether
to try again, feeds it the response's bytes, and lets it object before the agent sees them. A
request that got no response, or only part of one, is logged too, so that it can fail again offline.
"""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from attrs import evolve, frozen

from replaykit._intercept.context import Keeper, harmless
from replaykit._llm.api import SCRIPTED_HEADER, Address, Reading
from replaykit._llm.content import tables
from replaykit._llm.request import ModelRequest
from replaykit._run import clock, streams
from replaykit._run.encode import Budget
from replaykit._run.traffic import ABANDONED, Exchange, Json, ModelCall, Prices, priced
from replaykit._run.tree import text_of

Failures = tuple[type[Exception], ...]
"""What an HTTP library raises when a connection fails."""

# The SDKs decide by the first whether to retry, and boto3 chooses the class of its exception by the
# second. InvokeModel has no usage in its body.
_KEPT_HEADERS = (
    "x-should-retry",
    "x-amzn-errortype",
    "x-amzn-bedrock-input-token-count",
    "x-amzn-bedrock-output-token-count",
)


@frozen
class Served:
    """A response that does not come from the network. With a status of 0, none comes at all."""

    status: int
    headers: dict[str, str]
    chunks: Sequence[bytes] = ()
    failure: str | None = None
    """The class of the exception that follows the chunks."""
    silence: float = 0.0
    """The seconds before that, in which the agent is expected to stop waiting."""

    @classmethod
    def refusal(cls, why: str) -> "Served":
        """Return an error response. It is a 400, because an SDK would retry an exception."""
        message = f"replaykit: {why}"
        error = {"type": "invalid_request_error", "code": 400, "message": message}
        body = json.dumps({"type": "error", "error": error, "message": message})
        headers = {"content-type": "application/json", "x-amzn-errortype": "ValidationException"}
        return cls(400, headers, [body.encode()])


class RequestLog:
    """The record of one request. This base only listens; a trial's also answers and objects."""

    holds_back = False
    """Whether to keep a stream from the caller until it is clear that it need not be retried."""

    def __init__(self, keeper: Keeper, request: ModelRequest, in_tool: bool) -> None:
        self.keeper = keeper
        self.request = request
        """As the run keeps it."""
        self.model = request.model
        self.in_tool = in_tool
        self.prices: Prices = {}
        self.served: Served | None = None
        self.is_refused = False
        """Whether it never went to the provider, and so is no part of the run."""
        self.stored: tuple[int, ...] = ()
        """Where the run's traffic keeps its body."""
        self.address: Address | None = None
        """Where it went over the network. It holds credentials, so it is no part of the run."""
        self._started = clock.now()
        self._seconds = 0.0
        self.begin(0, {})

    def delay(self) -> float:
        """Return the seconds to wait before calling this again, or 0 to send the request now."""
        return 0.0

    def outgoing(self) -> ModelRequest:
        """Return the request as it is to be sent."""
        return self.request

    def should_retry(self, headers: Mapping[str, str]) -> bool:
        """Check whether to send the request again, given the response that has arrived."""
        return False

    def objection(self) -> str | None:
        """Return why the agent must not be given what has arrived, or None if it may."""
        return None

    def refuse(self, why: str) -> None:
        """Answer the request with an error in place of sending it."""
        self.served, self.is_refused = Served.refusal(why), True

    def sent(self) -> None:
        """Let go of the body, which repeats the whole conversation."""
        self.request = evolve(self.request, body={})

    def begin(self, status: int, headers: Mapping[str, str]) -> None:
        """Take in the head of a response, and forget any earlier one."""
        self.status = status
        self.ended = False
        self.last_heard = clock.now()
        self.is_waiting = not status
        """Whether the next step is the provider's, and not the agent's."""
        self.failure: str | None = None
        """The class of the exception with which the connection failed, or ABANDONED."""
        self.is_incomplete = False
        """Whether the provider ended its response without finishing an answer."""
        self.is_scripted = SCRIPTED_HEADER in headers
        self.reading = Reading()
        self.request.api.read_headers(headers, self.reading)
        self._content_type = headers.get("content-type", "")
        self._headers = {name: headers[name] for name in _KEPT_HEADERS if name in headers}
        self._parser = streams.parser_for(self._content_type)
        self.is_stream = self._parser is not None
        self._chunks: list[bytes] = []
        self._response: Any = [] if self.is_stream else b""
        self._texts = streams.Texts()

    @harmless
    def feed(self, chunk: bytes) -> None:
        """Take in the body's next chunk."""
        self.last_heard, self.is_waiting = clock.now(), False
        if not self.keeper.keeps(chunk):
            return
        if self._parser:
            self._read_events(self._parser.feed(chunk))
        else:
            self._chunks.append(chunk)

    def finish(self) -> None:
        """Note that the body has come to its end."""
        self._read_rest()
        self.end()

    def fail(self, error: BaseException, failures: Failures) -> None:
        """Note that no more will come, because sending or reading raised *error*."""
        if isinstance(error, failures):
            self.failure = type(error).__name__
        elif not isinstance(error, Exception):  # Its task was cancelled.
            self.failure = ABANDONED
        elif not self.status:  # The program's own mistake, such as a client that it has closed.
            self.is_refused = True
        if not self.is_stream:
            self._read_rest()
        self.end()

    def end(self) -> None:
        """Stop the clock, whether or not the body was read to its end."""
        self.is_waiting = False
        if not self.ended:
            self.ended = True
            self._seconds = clock.now() - self._started

    @property
    def error(self) -> str | None:
        """What the provider or the connection did in place of answering."""
        problem = self.reading.error
        if self.status < 400 and not problem:
            if self.failure in (None, ABANDONED):
                return None
            return f"the connection failed with {self.failure}"
        said = problem.get("message", problem) if isinstance(problem, dict) else problem
        return f"{self.status}: {text_of(said or '')}".removeprefix("200: ").removesuffix(": ")

    def call(self) -> ModelCall:
        """Return the request and its response as people read them, with their cost."""
        call = evolve(
            self.reading.call(self.model),
            error=self.error,
            in_tool=self.in_tool,
            served=self.served is not None,
            seconds=self._seconds,
        )
        return priced(call, self.prices)

    def exchange(self) -> Exchange:
        """Return the request and its response as offline mode serves them."""
        is_pending = not self.status and not self.ended
        return Exchange(
            self.request.endpoint,
            self.stored,
            self.status,
            self._content_type,
            list(self._response) if self.is_stream else self._response,
            self._texts.joined(),
            self._texts.cuts(),
            headers=self._headers,
            failure=ABANDONED if is_pending else self.failure,
            seconds=self._seconds if self.ended else clock.now() - self._started,
        )

    @harmless
    def _read_rest(self) -> None:
        """Read what is still buffered, and note whether the answer is incomplete."""
        if self._parser:
            self._read_events(self._parser.finish())
            is_whole = self.reading.has_ended or self.reading.stop_reason is not None
        else:
            content, self._chunks = b"".join(self._chunks), []
            is_whole = self._read_whole(content)
        self.is_incomplete = self.request.generates and 0 < self.status < 400 and not is_whole

    def _read_events(self, arrived: Iterable[Json]) -> None:
        """Read a stream's events, and keep them without their pieces of text."""
        for event in arrived:
            for data in tables([event.get("json")]):
                self._read_event(data)
                self._texts.take(self.request.api.pieces(data))
            self.reading.has_ended |= event.get("text") == "[DONE]"
            self._response.append(event)

    def _read_event(self, data: Json) -> None:
        self.reading.error = data.get("error") or self.reading.error
        self.request.api.read_event(data, self.reading)

    def _read_whole(self, content: bytes) -> bool:
        """Read a body that is not declared a stream. Return whether it could be a model's."""
        try:
            self._response = json.loads(content)
        except ValueError:
            self._response = content
            # A proxy may give a stream another content type, and an SDK will still read it.
            found = tables([event.get("json") for event in streams.events_in_any_framing(content)])
            for data in found:
                self._read_event(data)
            return bool(found)
        # Gemini can also stream as one JSON array.
        for body in tables(self._response) or tables([self._response]):
            self.reading.error = body.get("error")
            if self.status < 400:
                self.request.api.read(body, self.reading)
            elif not self.reading.error:  # Amazon's errors are the whole body.
                self.reading.error = body
        return True


class _Unkept:
    """The keeper of a request that is no part of any run."""

    spoilt: str | None = None
    budget: Budget | None = None

    def spoil(self, reason: str) -> None:
        pass

    def keeps(self, value: Any) -> bool:
        return False


def refused(request: ModelRequest, why: str) -> RequestLog:
    """Return the log for a request that is neither sent nor kept, but gets an error response."""
    log = RequestLog(_Unkept(), request, in_tool=False)
    log.refuse(why)
    return log
