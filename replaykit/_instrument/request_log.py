"""One request to a model, while it is happening.

A patched HTTP client gets a log from the active scope. It asks the log when to send and whether to
try again, feeds it the response's bytes, and lets it object before the agent sees them.
"""

import json
from collections.abc import Mapping
from typing import Any

from attrs import evolve, frozen

from replaykit._instrument import clock
from replaykit._instrument.harmless import Keeper, harmless
from replaykit._instrument.providers import events
from replaykit._instrument.providers.api import Reading, joined, tables
from replaykit._instrument.providers.request import ModelRequest
from replaykit._runs.traffic import Exchange, Json, ModelCall
from replaykit._runs.values.tree import text_of


@frozen
class Served:
    """A response that does not come from the network."""

    status: int
    content_type: str
    chunks: list[bytes]

    @classmethod
    def refusal(cls, why: str) -> "Served":
        """A 400, because an SDK would answer an exception by trying again."""
        error = {"type": "invalid_request_error", "code": 400, "message": f"replaykit: {why}"}
        body = json.dumps({"type": "error", "error": error})
        return cls(400, "application/json", [body.encode()])


class RequestLog:
    """This base only listens. A trial's also answers, retries and objects."""

    holds_back = False
    """Whether to keep a stream from the caller until it is clear that it need not be retried."""

    def __init__(self, keeper: Keeper, request: ModelRequest, in_tool: bool) -> None:
        self.keeper = keeper
        self.request = request
        """As it is to be sent."""
        self.model = request.model
        self.in_tool = in_tool
        self.served: Served | None = None
        self.is_refused = False
        self.stored: tuple[int, ...] = ()
        """Where the run's traffic keeps its body."""
        self.ended = False
        self._started = clock.now()
        self._seconds = 0.0
        self.begin(0, {})

    def delay(self) -> float:
        """The seconds to wait before asking again, or 0 to send the request now."""
        return 0.0

    def should_retry(self, headers: Mapping[str, str]) -> bool:
        return False

    def objection(self) -> str | None:
        """Why the agent must not be given what has arrived."""
        return None

    def refuse(self, why: str) -> None:
        self.served, self.is_refused = Served.refusal(why), True

    def sent(self) -> None:
        """Let go of the body, which repeats the whole conversation."""
        self.request = evolve(self.request, body={})

    def begin(self, status: int, headers: Mapping[str, str]) -> None:
        self.status = status
        self.reading = Reading()
        self._content_type = headers.get("content-type", "")
        self.is_stream = events.is_stream(self._content_type)
        self._response: Any = [] if self.is_stream else b""
        self._parser, self._texts = events.EventParser(), events.Texts()

    @harmless
    def feed(self, chunk: bytes) -> None:
        """Take in a stream's next chunk, or the whole of any other response."""
        if not self.keeper.keeps(chunk):
            return
        if not self.is_stream:
            self._read_whole(chunk)
            return
        for event in self._parser.feed(chunk):
            self._read_event(event)
            self._response.append(event)

    def end(self) -> None:
        if not self.ended:
            self.ended = True
            self._seconds = clock.now() - self._started

    @property
    def error(self) -> str | None:
        problem = self.reading.error
        if self.status < 400 and not problem:
            return None
        said = problem.get("message", problem) if isinstance(problem, dict) else problem
        return f"{self.status}: {text_of(said or '')}".removeprefix("200: ").removesuffix(": ")

    def call(self) -> ModelCall:
        reading = self.reading
        return ModelCall(
            reading.model or self.model,
            reading.input_tokens,
            reading.output_tokens,
            reading.cache_read_tokens,
            reading.cache_write_tokens,
            requested_model=self.model,
            stop_reason=reading.stop_reason,
            text=joined(reading.text),
            tool_requests=tuple(asked.request() for asked in list(reading.asked.values())),
            error=self.error,
            in_tool=self.in_tool,
            served=self.served is not None,
            seconds=self._seconds,
        )

    def exchange(self) -> Exchange:
        response = list(self._response) if self.is_stream else self._response
        return Exchange(
            self.request.endpoint,
            self.stored,
            self.status,
            self._content_type,
            response,
            self._texts.joined(),
            self._texts.cuts(),
        )

    def _read_event(self, event: Json) -> None:
        for data in tables([event.get("json")]):
            self.reading.error = data.get("error") or self.reading.error
            self.request.api.read_event(data, self.reading)
            self._texts.take(self.request.api.pieces(data))

    def _read_whole(self, content: bytes) -> None:
        try:
            self._response = json.loads(content)
        except ValueError:
            self._response = content
            # A proxy may give a stream another content type, and an SDK will still read it.
            for event in self._parser.feed(content + b"\n"):
                self._read_event(event)
        # Gemini can also stream as one JSON array.
        for body in tables(self._response) or tables([self._response]):
            self.reading.error = body.get("error")
            if self.status < 400:
                self.request.api.read(body, self.reading)
