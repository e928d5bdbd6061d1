"""One turn and one call, while they are happening."""

import functools
import logging
import time
import traceback
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Literal, TypeVar, cast

from attrs import evolve

from replaykit._instrument.active import Strand
from replaykit._instrument.intercept import Watch
from replaykit._instrument.recording.batches import number_batches
from replaykit._instrument.recording.history import Leftover, leftovers
from replaykit._instrument.specs import AgentSpec, ToolSpec
from replaykit._runs.model import Delivery, ModelCall, ToolCall, Turn
from replaykit._runs.replies import reply_in, reply_in_stream
from replaykit._runs.values.classes import name_of
from replaykit._runs.values.encode import encode
from replaykit._runs.values.paths import MISSING, lookup
from replaykit._runs.values.tree import Tree, Typed, unstorable

if TYPE_CHECKING:
    from replaykit._instrument.recording.requests import RequestLog
    from replaykit._instrument.recording.scope import RecordingScope

F = TypeVar("F", bound=Callable[..., Any])
_Ending = tuple[Tree, Tree, Delivery, bool, float]
"""How a call ended. It is one value, because another thread may be reading it."""
_UNFINISHED: _Ending = (None, None, "value", False, 0.0)


def log_fault(step: str, error: Exception, cause: str | None = None) -> None:
    """The error's own message could quote a value, and so a secret."""
    import structlog

    log = structlog.wrap_logger(logging.getLogger("replaykit"))
    details = {"cause": cause} if cause else {}
    log.error("recording failed", step=step, error=type(error).__name__, **details)


def outcome_of(error: BaseException | None) -> Literal["ok", "failed", "cancelled"]:
    """How a call went that ended with *error*."""
    if error is None or (isinstance(error, SystemExit) and error.code in (0, None)):
        return "ok"
    is_failure = isinstance(error, Exception | SystemExit | KeyboardInterrupt | BaseExceptionGroup)
    return "failed" if is_failure else "cancelled"


def harmless(method: F) -> F:
    """A fault of ours spoils the recording, but never reaches the agent."""

    @functools.wraps(method)
    def wrapper(self: Any, *args: Any) -> Any:
        try:
            return method(self, *args)
        except Exception as error:
            log_fault(method.__qualname__, error)
            getattr(self, "recorder", self).spoil(f"{type(error).__name__}: {error}")
            return None

    return cast(F, wrapper)


class CallLog(Watch):
    def __init__(
        self,
        recorder: "RecordingScope",
        strand: Strand,
        tool: ToolSpec,
        arguments: dict[str, Tree],
        defaults: tuple[str, ...],
    ) -> None:
        self.recorder = recorder
        self.tool = tool
        self.arguments = arguments
        self.is_inner = strand.inside_tool
        self.memberships = strand.memberships()
        # What a local tool calls must be served in a dry run, so that is no inner call.
        inside = self.is_inner or tool.effect != "local"
        self.strand = Strand(recorder, strand.turn, inside, self.memberships)
        self.turn = 1
        self.overlaps = 0
        self.ended = False
        self._defaults = defaults
        self._chunks: list[Tree] = []
        self._ending: _Ending = _UNFINISHED
        self._started = time.perf_counter()

    def call(self, batch: int = 1) -> ToolCall:
        """As it stands now."""
        outcome, raised, delivery, finished, seconds = self._ending
        name, arguments, defaults = self.tool.name, self.arguments, self._defaults
        return ToolCall(
            name,
            arguments,
            outcome,
            raised,
            defaults,
            delivery,
            finished,
            self.turn,
            batch,
            seconds,
        )

    @harmless
    def yielded(self, chunk: Any) -> None:
        if self.recorder.keeps(tree := encode(chunk)):
            self._chunks.append(tree)

    def returned(self, value: Any) -> Any:
        subclient = self.tool.subclient and self.tool.subclient(value)
        self._end(value, None, subclient is not None)
        if subclient is not None and not self.recorder.may_intrude:
            self.recorder.spoil(f"{self.tool.name} returned a client, whose calls are not seen")
            return value
        return value if subclient is None else subclient

    def raised(self, error: BaseException) -> None:
        self._end(None, error, False)

    @harmless
    def _end(self, value: Any, error: BaseException | None, is_client: bool) -> None:
        self.ended = True
        outcome = Typed("client", name_of(type(value)), None) if is_client else encode(value)
        raised = encode(error) if isinstance(error, Exception) else None
        self._ending = (
            self._chunks if "stream" in self.delivery else outcome,
            raised,
            self.delivery,
            error is None or raised is not None,
            time.perf_counter() - self._started,
        )
        self.recorder.call_ended(self, outcome)


class TurnLog(Watch):
    def __init__(
        self,
        recorder: "RecordingScope",
        agent: AgentSpec,
        inputs: dict[str, Any],
        opening: Turn,
        number: int,
    ) -> None:
        super().__init__(Strand(recorder, self))
        self.recorder = recorder
        self.ended = False
        self.leftovers: list[Leftover] = []
        self.requests: list[RequestLog] = []
        self._agent = agent
        self._inputs = inputs
        self._opening = opening
        self._ending: tuple[Tree, str | None, bool, float] = None, None, True, 0.0
        """Its reply, its error, whether it is partial, and its seconds."""
        self._number = number
        self._calls: list[CallLog] = []
        self._inner_calls: list[CallLog] = []
        self._earliest_running = 0
        self._chunks: list[Any] = []
        self._started = time.perf_counter()

    def add(self, log: CallLog) -> None:
        log.turn = self._number
        if log.is_inner:
            self._inner_calls.append(log)
            return
        self._calls.append(log)
        while self._calls[self._earliest_running].ended:
            self._earliest_running += 1
        log.overlaps = self._earliest_running

    @property
    def is_executing(self) -> bool:
        """Whether a real tool is under way."""
        return any(not log.ended and not log.stand_in for log in list(self._calls))

    def turn(self) -> Turn:
        calls = list(self._calls)
        answered = self._answered()
        reply, error, partial, seconds = self._ending
        return Turn(
            self._opening.message,
            self._opening.arguments,
            reply,
            tool_calls=tuple(map(CallLog.call, calls, number_batches(calls))),
            inner_calls=tuple(map(CallLog.call, list(self._inner_calls))),
            model_calls=_model_calls(answered),
            exchanges=tuple(log.exchange() for log in answered if not log.in_tool),
            carried=self._opening.carried,
            error=error,
            partial=partial,
            seconds=seconds,
        )

    def _answered(self) -> "list[RequestLog]":
        return [log for log in list(self.requests) if log.status and not log.is_refused]

    def yielded(self, chunk: Any) -> None:
        if self.recorder.keeps(chunk):
            self._chunks.append(chunk)

    def let_go(self) -> None:
        """Stop holding the caller's own objects."""
        self._inputs, self._chunks = {}, []
        self.leftovers = [evolve(each, value=None) for each in self.leftovers]

    def returned(self, value: Any) -> Any:
        self._end(self._chunks if "stream" in self.delivery else value, None)
        return value

    def raised(self, error: BaseException) -> None:
        self._end(self._chunks if "stream" in self.delivery else None, error)

    @harmless
    def _end(self, result: Any, error: BaseException | None) -> None:
        self.ended = True
        crashed = isinstance(error, Exception | SystemExit)
        self._ending = (
            None if error and not result else self._encoded_reply(result),
            "".join(traceback.format_exception(error)) if crashed else None,
            error is not None and not crashed,
            time.perf_counter() - self._started,
        )
        self.leftovers = leftovers(self._inputs, result, self._agent.history)
        self.recorder.turn_ended()

    def _encoded_reply(self, result: Any) -> Tree:
        """If the result says nothing, the model's last words are the reply."""
        reply = encode(self._reply(result))
        is_mute = reply is None or (unstorable(reply, "") and not isinstance(reply, dict))
        # An agent that should return text, and does not, is broken.
        if not is_mute or self._agent.reply or self._agent.signature.hint("return") is str:
            return reply
        said = [call.text for call in _model_calls(self._answered()) if not call.in_tool]
        return next(filter(None, reversed(said)), reply)

    def _reply(self, result: Any) -> Any:
        where = self._agent.reply
        if where is None:
            return reply_in_stream(result) if "stream" in self.delivery else reply_in(result)
        reply = where(result) if callable(where) else lookup(result, where)
        if reply is MISSING:
            raise LookupError(f"reply={where!r} is not in the {type(result).__name__} returned")
        return reply


def _model_calls(logs: "list[RequestLog]") -> tuple[ModelCall, ...]:
    """A response that is made in the background is one call, however often it is polled."""
    calls: list[ModelCall] = []
    places: dict[str | None, int] = {}
    for log in logs:
        if log.request.generates:
            places[log.reading.id] = len(calls)
            calls.append(log.call())
        elif log.reading.id and (place := places.get(log.reading.id)) is not None:
            calls[place] = evolve(log.call(), requested_model=calls[place].requested_model)
    return tuple(calls)
