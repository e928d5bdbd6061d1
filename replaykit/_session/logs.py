"""One turn of an agent, while it is happening.

The log is the watch of the agent's call. It gathers the logs of the turn's tool calls and model
requests, and at the end finds the reply in whatever the agent returned or streamed.
"""

import traceback
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal, Protocol

from attrs import evolve, frozen

from replaykit._intercept.context import Keeper, RunContext, Watch, harmless
from replaykit._intercept.replies import reply_in, reply_in_stream
from replaykit._intercept.specs import AgentSpec, ToolSpec
from replaykit._llm.request_log import RequestLog
from replaykit._run import clock
from replaykit._run.classes import kind_of, name_of
from replaykit._run.encode import Budget, encode
from replaykit._run.messages import members
from replaykit._run.model import Carry, ToolCall, Turn
from replaykit._run.traffic import ModelCall
from replaykit._run.tree import MISSING, Tree, Typed, lookup, unstorable, with_part

# One call of a tool, while it is happening.
#
# The log is the call's watch. It gets the arguments already encoded, and encodes each chunk and the
# result as they pass, so that nothing that the agent later does to those objects changes the
# record.


class CallLog(Watch):
    def __init__(
        self,
        keeper: Keeper,
        caller: RunContext,
        tool: ToolSpec,
        opening: ToolCall,
        on_end: Callable[["CallLog", Tree], None],
    ) -> None:
        self.keeper = keeper
        self.tool = tool
        self.is_inner = caller.inside_tool
        """Whether another tool made this call."""
        self.memberships = caller.memberships()
        self.index = -1
        """Its place in the run's calls. An inner call has that of the latest outer one."""
        self.overlaps = 0
        """The index of the turn's earliest call that was still running when this one began."""
        self.ended = False
        self.is_served = False
        # What a local tool calls must be served in a dry run, so that is no inner call.
        inside = self.is_inner or tool.effect != "local"
        super().__init__(RunContext(caller.session, caller.turn, inside, self.memberships))
        self._may_intrude = caller.session.is_test_run
        self._call = opening
        """It is replaced whole when the call ends, because another thread may be reading it."""
        self._on_end = on_end
        self._chunks: list[Tree] = []
        self._started = clock.now()

    @property
    def arguments(self) -> dict[str, Tree]:
        return self._call.arguments

    def call(self, batch: int = 1) -> ToolCall:
        """The call as it stands now."""
        if self.is_inner or self.is_served or batch != self._call.batch:
            within = self.index if self.is_inner else None
            return evolve(self._call, batch=batch, within=within, served=self.is_served)
        return self._call

    @harmless
    def yielded(self, chunk: Any) -> None:
        if self.keeper.keeps(None):
            self._chunks.append(encode(chunk, budget=self.keeper.budget))

    def returned(self, value: Any) -> Any:
        subclient = self.tool.subclient(value) if self.tool.subclient else None
        self._end(value, None, subclient is not None)
        if subclient is None:
            return value
        if not self._may_intrude:
            self.keeper.spoil(f"{self.tool.name} returned a client, whose calls are not seen")
            return value
        return subclient

    def raised(self, error: BaseException) -> None:
        self._end(None, error, False)

    @harmless
    def _end(self, value: Any, error: BaseException | None, is_client: bool) -> None:
        self.ended = True
        budget = self.keeper.budget
        if is_client:
            outcome = Typed("client", name_of(type(value)), None)
        else:
            outcome = encode(value, budget=budget)
        raised = encode(error, budget=budget) if isinstance(error, Exception) else None
        opening = self._call
        self._call = ToolCall(
            opening.name,
            opening.arguments,
            outcome=self._chunks if "stream" in self.delivery else outcome,
            raised=raised,
            defaults=opening.defaults,
            delivery=self.delivery,
            finished=error is None or raised is not None,
            turn=opening.turn,
            seconds=clock.now() - self._started,
        )
        self._on_end(self, outcome)


def outcome_of(error: BaseException | None) -> Literal["ok", "failed", "cancelled"]:
    """How a call went that ended with *error*."""
    if error is None or (isinstance(error, SystemExit) and error.code in (0, None)):
        return "ok"
    if isinstance(error, Exception | SystemExit | KeyboardInterrupt | BaseExceptionGroup):
        return "failed"
    return "cancelled"


# One turn of an agent, while it is happening.


class TurnLog(Watch):
    def __init__(
        self,
        keeper: Keeper,
        context: RunContext,
        agent: AgentSpec,
        inputs: dict[str, Any],
        opening: Turn,
        on_end: Callable[[], None],
    ) -> None:
        super().__init__(context)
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
            return find(result)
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


# Tell which of a turn's inputs merely continue the turn before.


@frozen
class Leftover:
    """An object that the caller had when a turn ended, and what it held then."""

    source: str
    value: Any
    tree: Tree


def leftovers(
    inputs: dict[str, Any], result: Any, history: str | None, budget: Budget | None
) -> list[Leftover]:
    held = {f"inputs.{path}": lookup(inputs, path) for path in _paths(inputs, history)}
    held |= {"result": result} | {f"result.{key}": part for key, part in members(result).items()}
    return [
        Leftover(source, value, encode(value, budget=budget))
        for source, value in held.items()
        if _can_grow(value)
    ]


def continued(
    inputs: dict[str, Any], trees: dict[str, Tree], before: list[Leftover], history: str | None
) -> tuple[dict[str, Tree], tuple[Carry, ...]]:
    """The inputs without what they carry over from *before*, and where to find that."""
    carried = []
    for path in _paths(inputs, history):
        value = lookup(inputs, path)
        candidates = [each for each in before if path == history or each.value is value]
        now = encode(value) if candidates else None
        fitting = [each for each in candidates if _starts(now, each.tree)]
        if fitting:
            best = max(fitting, key=lambda each: (_length(each.tree), each.value is value))
            added = now[len(best.tree) :] if isinstance(now, list) else None
            trees = with_part(trees, path, added)
            carried.append(Carry(path, best.source))
    return trees, tuple(carried)


def _paths(inputs: dict[str, Any], history: str | None) -> Iterator[str]:
    if history and lookup(inputs, history) is not MISSING:
        yield history
    yield from (name for name in inputs if name != (history or "").partition(".")[0])


def _can_grow(value: Any) -> bool:
    kinds = ("sequence", "mapping", "object", "model")
    return kind_of(type(value)) in kinds and not isinstance(value, tuple)


def _length(tree: Tree) -> int:
    return len(tree) if isinstance(tree, list) else 0


def _starts(now: Tree, earlier: Tree) -> bool:
    both_lists = isinstance(now, list) and isinstance(earlier, list)
    return bool(now[: len(earlier)] == earlier if both_lists else now == earlier)


# Work out which calls of a turn were made together.


class Timed(Protocol):
    overlaps: int
    """The index of the earliest call that was still running when this one began, or its own."""
    memberships: tuple[tuple[object, object], ...]


def number_batches(calls: Sequence[Timed]) -> list[int]:
    """The batch of each call. Between two calls made together, no order can be relied on."""
    joins = [call.overlaps for call in calls]
    waves: dict[object, tuple[int, set[object]]] = {}
    for index, call in enumerate(calls):
        for wave, member in call.memberships:
            first, members = waves.setdefault(wave, (index, set()))
            members.add(member)
            if len(members) > 1:
                joins[index] = min(joins[index], first)
    starts: list[int] = []
    for index, joined in enumerate(joins):
        starts.append(index)
        while starts[-1] > joined:
            starts.pop()
    numbers, opening = [0], set(starts)
    for index in range(len(calls)):
        numbers.append(numbers[-1] + (index in opening))
    return numbers[1:]
