"""One turn of an agent, while it is happening.

The log is the watch of the agent's call. It gathers the logs of the turn's tool calls and model
requests, and at the end finds the reply in whatever the agent returned or streamed.
"""

import traceback
from collections.abc import Callable
from typing import Any

from attrs import evolve

from replaykit._instrument import clock
from replaykit._instrument.active import Strand, Watch
from replaykit._instrument.harmless import Keeper, harmless
from replaykit._instrument.recording.batches import number_batches
from replaykit._instrument.recording.calls import CallLog
from replaykit._instrument.recording.history import Leftover, leftovers
from replaykit._instrument.replies import reply_in, reply_in_stream
from replaykit._instrument.request_log import RequestLog
from replaykit._instrument.specs import AgentSpec
from replaykit._runs.model import ModelCall, Turn
from replaykit._runs.values.encode import encode
from replaykit._runs.values.paths import MISSING, lookup
from replaykit._runs.values.tree import Tree, unstorable


class TurnLog(Watch):
    def __init__(
        self,
        keeper: Keeper,
        strand: Strand,
        agent: AgentSpec,
        inputs: dict[str, Any],
        opening: Turn,
        on_end: Callable[[], None],
    ) -> None:
        super().__init__(strand)
        self.keeper = keeper
        self.ended = False
        self.leftovers: list[Leftover] = []
        self.calls: list[CallLog] = []
        self.inner_calls: list[CallLog] = []
        self.requests: list[RequestLog] = []
        self._agent = agent
        self._inputs = inputs
        self._turn = opening
        """Without its calls. It is replaced whole, because another thread may be reading it."""
        self._on_end = on_end
        self._earliest_running = 0
        self._chunks: list[Any] = []
        self._started = clock.now()

    def add(self, log: CallLog) -> None:
        if log.is_inner:
            self.inner_calls.append(log)
            return
        self.calls.append(log)
        while self.calls[self._earliest_running].ended:
            self._earliest_running += 1
        log.overlaps = self._earliest_running

    @property
    def is_executing(self) -> bool:
        """Whether a real tool is under way."""
        return any(not log.ended and not log.stand_in for log in list(self.calls))

    def turn(self) -> Turn:
        """The turn as it stands now."""
        calls = list(self.calls)
        sent = [log for log in list(self.requests) if not log.is_refused]
        return evolve(
            self._turn,
            tool_calls=tuple(map(CallLog.call, calls, number_batches(calls))),
            inner_calls=tuple(log.call() for log in list(self.inner_calls)),
            model_calls=_model_calls(self._answered()),
            exchanges=tuple(log.exchange() for log in sent if not log.in_tool),
        )

    def yielded(self, chunk: Any) -> None:
        if self.keeper.keeps(chunk):
            self._chunks.append(chunk)

    def returned(self, value: Any) -> Any:
        self._end(self._chunks if "stream" in self.delivery else value, None)
        return value

    def raised(self, error: BaseException) -> None:
        self._end(self._chunks if "stream" in self.delivery else None, error)

    def let_go(self) -> None:
        """Stop holding the caller's own objects."""
        self._inputs = {}
        self._chunks = []
        self.leftovers = [evolve(each, value=None) for each in self.leftovers]

    def _answered(self) -> list[RequestLog]:
        """The requests that got a response, or whose connection failed."""
        logs = list(self.requests)
        return [log for log in logs if (log.status or log.error) and not log.is_refused]

    @harmless
    def _end(self, result: Any, error: BaseException | None) -> None:
        self.ended = True
        crashed = isinstance(error, Exception | SystemExit)
        self._turn = evolve(
            self._turn,
            reply=None if error and not result else self._encoded_reply(result),
            error="".join(traceback.format_exception(error)) if crashed else None,
            partial=error is not None and not crashed,
            seconds=clock.now() - self._started,
        )
        self.leftovers = leftovers(self._inputs, result, self._agent.history, self.keeper.budget)
        self._on_end()

    def _encoded_reply(self, result: Any) -> Tree:
        """If the result says nothing, the model's last words are the reply."""
        reply = encode(self._reply(result), budget=self.keeper.budget)
        is_mute = reply is None or (unstorable(reply, "") and not isinstance(reply, dict))
        # An agent that should return text, and does not, is broken.
        if not is_mute or self._agent.reply or self._agent.signature.hint("return") is str:
            return reply
        for call in reversed(_model_calls(self._answered())):
            if call.text and not call.in_tool:
                return call.text
        return reply

    def _reply(self, result: Any) -> Any:
        where = self._agent.reply
        if where is None:
            find = reply_in_stream if "stream" in self.delivery else reply_in
            return find(result, self._agent.reading)
        reply = where(result) if callable(where) else lookup(result, where)
        if reply is MISSING:
            raise LookupError(f"reply={where!r} is not in the {type(result).__name__} returned")
        return reply


def _model_calls(logs: list[RequestLog]) -> tuple[ModelCall, ...]:
    """A response that is made in the background is one call, however often it is polled."""
    calls: list[ModelCall] = []
    places: dict[str | None, int] = {}
    for log in logs:
        if log.request.generates:
            places[log.reading.id] = len(calls)
            calls.append(log.call())
        elif log.reading.id and log.reading.id in places:
            place = places[log.reading.id]
            calls[place] = evolve(log.call(), requested_model=calls[place].requested_model)
    return tuple(calls)
