"""The logs of a turn and of a tool call, which are written while those are happening.

A log is the `Watch` of its call. It encodes each chunk and the result as they pass, so that nothing
that the agent later does to those objects changes the record. A turn's log also gathers the logs of
its tool calls and model requests, and finds the reply in whatever the agent returned or streamed.
Another thread may ask a log for its `Turn` or `ToolCall` at any moment.
"""

import itertools
import traceback
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal, NamedTuple

from attrs import evolve, frozen

from replaykit._intercept.context import Keeper, RunContext, Watch, harmless
from replaykit._intercept.replies import reply_in, reply_in_stream
from replaykit._intercept.specs import AgentSpec, ToolSpec
from replaykit._llm.request_log import RequestLog
from replaykit._run import clock
from replaykit._run.classes import kind_of, name_of
from replaykit._run.encode import Budget, encode
from replaykit._run.messages import members
from replaykit._run.model import Carry, Delivery, ToolCall, Turn
from replaykit._run.traffic import ModelCall
from replaykit._run.tree import MISSING, Tree, Typed, lookup, nodes, text_of, unstorable, with_part


class _Ending(NamedTuple):
    """The fields of a `ToolCall` that are known only once the call has ended."""

    outcome: Tree = None
    raised: Tree = None
    delivery: Delivery = "value"
    finished: bool = False
    seconds: float = 0.0


_NOT_ENDED = _Ending()


class CallLog(Watch):
    """One call of a tool. It is given the arguments already encoded."""

    def __init__(
        self,
        keeper: Keeper,
        caller: RunContext,
        tool: ToolSpec,
        arguments: dict[str, Tree],
        defaults: tuple[str, ...],
        turn: int,
        on_end: Callable[["CallLog", Tree], None],
    ) -> None:
        self.keeper = keeper
        self.tool = tool
        self.arguments = arguments
        self.is_inner = caller.inside_tool
        """Whether another tool made this call."""
        self.memberships = caller.memberships()
        self.index = -1
        """Its place in the run's calls. An inner call has that of the latest outer one."""
        self.overlaps = 0
        """The index of the turn's earliest call that was still running when this one began."""
        self.is_served = False
        # What a local tool calls must be served in a dry run, so that is no inner call.
        is_local = tool.effect == "local"
        inside = self.is_inner or not is_local
        super().__init__(
            RunContext(caller.session, caller.turn, inside, self.memberships, is_local)
        )
        self._is_test_run = caller.session.is_test_run
        self._defaults = defaults
        self._turn = turn
        self._ending = _NOT_ENDED
        """It is replaced whole, because another thread may be reading it."""
        self._on_end = on_end
        self._chunks: list[Tree] = []
        self._started = clock.now()

    @property
    def ended(self) -> bool:
        return self._ending is not _NOT_ENDED

    def call(self, batch: int = 1) -> ToolCall:
        """Return the call as it stands now."""
        outcome, raised, delivery, finished, seconds = self._ending
        return ToolCall(
            self.tool.name,
            self.arguments,
            outcome,
            raised,
            self._defaults,
            delivery,
            finished,
            turn=self._turn,
            batch=batch,
            seconds=seconds,
            within=self.index if self.is_inner else None,
            served=self.is_served,
        )

    @harmless
    def yielded(self, chunk: Any) -> None:
        if self.keeper.keeps(None):
            self._chunks.append(encode(chunk, budget=self.keeper.budget))

    def returned(self, value: Any) -> Any:
        subclient = self.tool.subclient(value) if self.tool.subclient else None
        self._end(value, None, subclient is not None)
        if subclient is None:
            return value
        if not self._is_test_run:
            self.keeper.spoil(f"{self.tool.name} returned a client, whose calls are not seen")
            return value
        return subclient

    def raised(self, error: BaseException) -> None:
        self._end(None, error, False)

    @harmless
    def _end(self, value: Any, error: BaseException | None, is_client: bool) -> None:
        budget = self.keeper.budget
        if is_client:
            outcome = Typed("client", name_of(type(value)), None)
        else:
            outcome = encode(value, budget=budget)
        raised = encode(error, budget=budget) if isinstance(error, Exception) else None
        self._ending = _Ending(
            self._chunks if "stream" in self.delivery else outcome,
            raised,
            self.delivery,
            error is None or raised is not None,
            clock.now() - self._started,
        )
        self._on_end(self, outcome)


def outcome_of(error: BaseException | None) -> Literal["ok", "failed", "cancelled"]:
    """Return how a call went that ended with *error*."""
    if error is None or (isinstance(error, SystemExit) and error.code in (0, None)):
        return "ok"
    if isinstance(error, Exception | SystemExit | KeyboardInterrupt | BaseExceptionGroup):
        return "failed"
    return "cancelled"


class TurnLog(Watch):
    """One call of an agent."""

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
        self._complete: tuple[int, Turn] | None = None
        """The turn as it was when all of it had ended, after the number of logs that it had."""
        self._upload_paths: list[str] | None = None
        self._earliest_running = 0
        self._chunks: list[Any] = []
        self._started = clock.now()

    def add(self, log: CallLog) -> None:
        """Add a call that has just begun."""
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

    def upload_paths(self) -> list[str]:
        """Return where the turn's inputs hold a file that has a name."""
        # No cached_property: on Python 3.11 its lock could be held by the writer at a fork.
        if self._upload_paths is None:
            self._upload_paths = [
                path
                for path, node in nodes(self._turn.arguments)
                if isinstance(node, Typed) and node.kind == "upload" and node.data != "upload"
            ]
        return self._upload_paths

    def turn(self) -> Turn:
        """Return the turn as it stands now. Once nothing in it changes, that is the same object."""
        count = len(self.calls) + len(self.inner_calls) + len(self.requests)
        if self._complete and self._complete[0] == count:
            return self._complete[1]
        own, calls, inner_calls = self._turn, list(self.calls), list(self.inner_calls)
        sent = [log for log in list(self.requests) if not log.is_refused]
        logs: list[CallLog | RequestLog] = [*calls, *inner_calls, *sent]
        is_complete = not own.partial and all(log.ended for log in logs)
        turn = evolve(
            own,
            tool_calls=tuple(map(CallLog.call, calls, _batch_numbers(calls))),
            inner_calls=tuple(log.call() for log in inner_calls),
            model_calls=_model_calls(self._answered()),
            exchanges=tuple(log.exchange() for log in sent if not log.in_tool),
        )
        if is_complete:
            self._complete = count, turn
        return turn

    def yielded(self, chunk: Any) -> None:
        if self.keeper.keeps(chunk):
            self._chunks.append(chunk)

    def returned(self, value: Any) -> Any:
        self._end(self._chunks if "stream" in self.delivery else value, None)
        return value

    def raised(self, error: BaseException) -> None:
        self._end(self._chunks if "stream" in self.delivery else None, error)

    def release_inputs(self) -> None:
        """Stop holding the caller's own objects."""
        self._inputs = {}
        self._chunks = []
        self.leftovers = [evolve(each, value=None) for each in self.leftovers]

    def _answered(self) -> list[RequestLog]:
        """Return the requests that got a response, or whose connection failed."""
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
        self.leftovers = _leftovers(self._inputs, result, self._agent.history, self.keeper.budget)
        self._on_end()

    def _encoded_reply(self, result: Any) -> Tree:
        """Return the reply as a tree. If the result says nothing, the model's last words count."""
        reply = encode(self._reply(result), budget=self.keeper.budget)
        own = [call for call in _model_calls(self._answered()) if not call.in_tool]
        is_wordless_response = reply == "" and not isinstance(result, str | list)
        if is_wordless_response and own and own[-1].tool_requests and not self._agent.reply:
            # All that it says is in the arguments, as where a schema is offered as a tool.
            return text_of({each.name: each.args for each in own[-1].tool_requests})
        is_mute = reply is None or (unstorable(reply, "") and not isinstance(reply, dict))
        # An agent that should return text, and does not, is broken.
        if not is_mute or self._agent.reply or self._agent.signature.hint("return") is str:
            return reply
        return next((call.text for call in reversed(own) if call.text), reply)

    def _reply(self, result: Any) -> Any:
        """Return the part of the agent's result that is its reply."""
        where = self._agent.reply
        if where is None:
            find = reply_in_stream if "stream" in self.delivery else reply_in
            return find(result)
        reply = where(result) if callable(where) else lookup(result, where)
        if reply is MISSING:
            raise LookupError(
                f"reply={where!r} names nothing in the {type(result).__name__} that the agent "
                "returned"
            )
        return reply


def _model_calls(logs: list[RequestLog]) -> tuple[ModelCall, ...]:
    """Return the calls to models. A response that is polled for is one call, however often."""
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


def _batch_numbers(calls: Sequence[CallLog]) -> list[int]:
    """Return each call's batch. Calls share one if they overlapped or came from one wave.

    Between two calls that were made together like that, no order can be relied on.
    """
    earliest_partners = [call.overlaps for call in calls]
    waves: dict[object, tuple[int, set[object]]] = {}
    for index, call in enumerate(calls):
        for wave, member in call.memberships:
            first, members = waves.setdefault(wave, (index, set()))
            members.add(member)
            if len(members) > 1:
                earliest_partners[index] = min(earliest_partners[index], first)
    batch_starts: list[int] = []
    for index, partner in enumerate(earliest_partners):
        batch_starts.append(index)
        while batch_starts[-1] > partner:
            batch_starts.pop()
    starts = set(batch_starts)
    return list(itertools.accumulate(int(index in starts) for index in range(len(calls))))


# Inputs that continue the turn before, such as a history that the caller keeps


@frozen
class Leftover:
    """An object that the caller had when a turn ended, and what it held then."""

    source: str
    value: Any
    tree: Tree


def _leftovers(
    inputs: dict[str, Any], result: Any, history: str | None, budget: Budget | None
) -> list[Leftover]:
    """Return the objects among a turn's inputs and its result that the next turn may continue."""
    held = {f"inputs.{path}": lookup(inputs, path) for path in _input_paths(inputs, history)}
    held |= {"result": result} | {f"result.{key}": part for key, part in members(result).items()}
    return [
        Leftover(source, value, encode(value, budget=budget))
        for source, value in held.items()
        if _can_grow(value)
    ]


def without_carried(
    inputs: dict[str, Any], trees: dict[str, Tree], before: list[Leftover], history: str | None
) -> tuple[dict[str, Tree], tuple[Carry, ...]]:
    """Return the inputs without what they carry over from *before*, and where to find that."""
    carried = []
    for path in _input_paths(inputs, history):
        value = lookup(inputs, path)
        candidates = [each for each in before if path == history or each.value is value]
        now = encode(value) if candidates else None
        # Of two that fit equally well, the very same object wins.
        candidates.sort(key=lambda each: each.value is not value)
        if found := continuation(now, {each.source: each.tree for each in candidates}):
            source, length = found
            trees = with_part(trees, path, now[length:] if isinstance(now, list) else None)
            carried.append(Carry(path, source))
    return trees, tuple(carried)


def continuation(now: Tree, earlier: dict[str, Tree]) -> tuple[str, int] | None:
    """Return the source of the longest *earlier* value that *now* starts with, and its length."""
    lengths = {}
    for source, tree in earlier.items():
        if isinstance(now, list) and isinstance(tree, list):
            if now[: len(tree)] == tree:
                lengths[source] = len(tree)
        elif now == tree:
            lengths[source] = 0
    return max(lengths.items(), key=lambda each: each[1], default=None)


def _input_paths(inputs: dict[str, Any], history: str | None) -> Iterator[str]:
    """Yield the path of the history, and the name of each other input."""
    if history and lookup(inputs, history) is not MISSING:
        yield history
    yield from (name for name in inputs if name != (history or "").partition(".")[0])


def _can_grow(value: Any) -> bool:
    """Return whether a value is a container or an object that its holder could add to."""
    kinds = ("sequence", "mapping", "object", "model")
    return kind_of(type(value)) in kinds and not isinstance(value, tuple)
