"""One call of an agent in production, while capture is on.

The caller's thread only copies values as they pass, because any run may yet fail. Those of a run
that is not to be kept are then thrown away, with no more work.
"""

import asyncio
import io
import os
import time
from typing import Any, Protocol

from replaykit._instrument.active import Scope, Strand, Watch
from replaykit._instrument.agents import BeginTurn
from replaykit._instrument.harmless import harmless, logged
from replaykit._instrument.providers.request import ModelRequest
from replaykit._instrument.recording.calls import outcome_of
from replaykit._instrument.recording.scope import RecordingScope
from replaykit._instrument.recording.turns import TurnLog
from replaykit._instrument.request_log import RequestLog
from replaykit._instrument.specs import AgentSpec, Args, Kwargs, ToolSpec
from replaykit._production.database import ID_BYTES, Begun, Outcome, thread_digest
from replaykit._production.traces import production_spans
from replaykit._runs.values.encode import Budget, encode
from replaykit._runs.values.paths import MISSING, lookup
from replaykit._runs.values.tree import Tree, plain, text_of
from replaykit._store.project import Settings

MOST_BYTES = 16 * 2**20
"""Roughly what one run may hold in memory. The rest of it goes unrecorded."""
_FILES_IN_MEMORY = (io.BytesIO, io.StringIO)
_ENTRY_BYTES = 256
_ITEM_BYTES = 48
_OBJECT_BYTES = 1024


class RunWriter(Protocol):
    """Where a run reports its beginning and its end."""

    @property
    def is_inherited(self) -> bool:
        """Whether it belongs to the process that this one was forked from."""

    def begin(self, run: "ProductionScope") -> None: ...

    def end(
        self, run: "ProductionScope", outcome: Outcome, seconds: float, is_kept: bool
    ) -> None: ...


class ProductionScope(RecordingScope):
    may_intrude = False

    def __init__(
        self, writer: RunWriter, settings: Settings, sample: float, begin_another: BeginTurn
    ) -> None:
        super().__init__(settings)
        self.budget: Budget = Budget(MOST_BYTES)
        self._budgets = [self.budget]
        self.is_threaded = False
        self.is_sampled = False
        self.log: TurnLog | None = None
        self.begun: Begun
        self._writer = writer
        self._sample = sample
        self._begin_another = begin_another
        self._longest_request = 0
        self._clock = time.perf_counter()

    def begin(self, agent: AgentSpec, args: Args, kwargs: Kwargs) -> Watch:
        self.log = self.log_turn(agent, args, kwargs)
        path = self._agent_path or agent.path()
        named = self._thread_digest(path, agent, args, kwargs) if agent.thread else None
        thread = named or os.urandom(ID_BYTES)
        self.is_threaded = named is not None
        # Every process comes to the same decision about a thread.
        self.is_sampled = int.from_bytes(thread) < self._sample * 256**ID_BYTES
        self.begun = Begun(path, thread.hex(), time.time())
        self._writer.begin(self)
        watch = _Watch(self)
        self.spans = production_spans(self.begun.thread)
        if self.spans:
            return self.spans.turn(watch, agent) or watch
        return watch

    @logged
    def end(self, outcome: Outcome, result: Any = None, error: BaseException | None = None) -> None:
        if self.closed or self._writer.is_inherited:
            return
        self.closed = True
        seconds = time.perf_counter() - self._clock
        is_kept = self.is_sampled or outcome in ("failed", "died")
        if self.log and is_kept:
            # The reply has room of its own, however much the tools have taken.
            self.budget = Budget(MOST_BYTES)
            self._budgets.append(self.budget)
            if error is None or outcome == "ok":
                self.log.returned(result)
            else:
                self.log.raised(error)
        if self.log:
            self.log.let_go()
        self._writer.end(self, outcome, seconds, is_kept)

    @property
    def size(self) -> int:
        """Roughly what it holds in memory, in bytes."""
        return sum(MOST_BYTES - max(budget.left, 0) for budget in self._budgets)

    @property
    def is_whole(self) -> bool:
        """Whether nothing of it is missing, and the other turns of its thread are kept too."""
        if self.spoilt or any(budget.is_spent for budget in self._budgets):
            return False
        return self.is_sampled or not self.is_threaded

    def keeps(self, value: Any) -> bool:
        if not self.budget.is_spent:
            self._weigh(value)
        return not self.budget.is_spent

    def claims(self, strand: Strand) -> bool:
        """As for a run that is not captured, so that no dry trial takes its calls."""
        return Scope.claims(self, strand)

    def adopt(self, strand: Strand, work: Any) -> None:
        if not asyncio.isfuture(work):
            Scope.adopt(self, strand, work)

    def begin_turn(
        self, strand: Strand, agent: AgentSpec, args: Args, kwargs: Kwargs
    ) -> Watch | None:
        """An agent that it calls is part of it. One that it left for later is a run of its own."""
        return self._begin_another(agent, args, kwargs) if self._is_over() else None

    def begin_call(
        self, strand: Strand, tool: ToolSpec, args: Args, kwargs: Kwargs
    ) -> Watch | None:
        if not self._is_listening() or not (log := self.log_call(strand, tool, args, kwargs)):
            return None
        return self.traced(log)

    def begin_request(self, strand: Strand, request: ModelRequest) -> RequestLog | None:
        if not self._is_listening():
            return None
        # Each request repeats the conversation so far, which is held only once.
        growth = max(_size(request.body) - self._longest_request, 0)
        self._longest_request += growth
        self.budget.left -= growth
        return super().begin_request(strand, request)

    def encode_input(self, value: Any) -> Tree:
        """Files on disk are left for the writer to read."""
        is_in_memory = isinstance(value, _FILES_IN_MEMORY)
        return encode(value, uploads=is_in_memory, budget=self.budget)

    def _is_over(self) -> bool:
        return self.closed or self._writer.is_inherited

    def _is_listening(self) -> bool:
        """Whether there is room for one more call or request, which is charged for here."""
        self.budget.left -= _ENTRY_BYTES
        return self.log is not None and not self._is_over() and not self.budget.is_spent

    @harmless
    def _weigh(self, value: Any) -> None:
        self.budget.left -= _ENTRY_BYTES + _size(value)

    @harmless
    def _thread_digest(
        self, path: str, agent: AgentSpec, args: Args, kwargs: Kwargs
    ) -> bytes | None:
        given = agent.signature.defaults | agent.signature.given(args, kwargs)
        value = lookup(given, agent.thread or "")
        if value is None or value is MISSING or value == "":
            return None
        return thread_digest(path, text_of(plain(encode(value))))


class _Watch(Watch):
    def __init__(self, run: ProductionScope) -> None:
        self._run = run
        super().__init__(run.log.strand if run.log else Strand(run))

    def yielded(self, chunk: Any) -> None:
        if self._run.log:
            self._run.log.yielded(chunk)

    def returned(self, value: Any) -> Any:
        self._end(value, None)
        return value

    def raised(self, error: BaseException) -> None:
        self._end(None, error)

    def __del__(self) -> None:
        """A stream or a coroutine that is never started has no end of its own."""
        if not self._run.closed:
            self._end(None, GeneratorExit())

    def _end(self, result: Any, error: BaseException | None) -> None:
        if self._run.log:
            self._run.log.delivery = self.delivery
        self._run.end(outcome_of(error), result, error)


def _size(value: Any) -> int:
    """Roughly, in bytes. A live value may contain itself, so the count stops at the limit."""
    size, waiting = 0, [value]
    while waiting and size <= MOST_BYTES:
        part = waiting.pop()
        cls = type(part)
        if cls is str or cls is bytes:
            size += len(part)
        elif cls is list or cls is dict:
            size += _ITEM_BYTES * len(part)
            if size <= MOST_BYTES:
                waiting += part.values() if cls is dict else part
        elif part is not None and cls not in (int, float, bool):
            size += _OBJECT_BYTES
    return size
