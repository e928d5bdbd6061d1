"""One call of an agent in production, while capture is on.

The caller's thread only copies values as they pass, because any run may yet fail. Those of a run
that is not to be kept are then thrown away, with no more work.
"""

import asyncio
import io
import os
import time
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from attrs import evolve

from replaykit._intercept.agents import BeginTurn
from replaykit._intercept.context import RunContext, Session, Watch, harmless, logged
from replaykit._intercept.specs import AgentSpec, Args, Kwargs, ToolSpec
from replaykit._llm.request import ModelRequest
from replaykit._llm.request_log import RequestLog
from replaykit._production.database import (
    ID_BYTES,
    LONGEST_MESSAGE,
    Begun,
    Outcome,
    StoredTurn,
    thread_digest,
)
from replaykit._production.traces import production_spans
from replaykit._run.encode import Budget, encode
from replaykit._run.model import Run, Turn
from replaykit._run.redaction import Redaction, Redactor
from replaykit._run.tree import MISSING, Tree, Typed, lookup, nodes, plain, text_of, walk, with_part
from replaykit._session.logs import TurnLog, outcome_of
from replaykit._session.session import RecordingSession
from replaykit._suite.project import Settings
from replaykit._suite.recordings import pack_run

if TYPE_CHECKING:
    from replaykit._production.writer import Writer

MOST_BYTES = 16 * 2**20
"""Roughly what one run may hold in memory. The rest of it goes unrecorded."""
_FILES_IN_MEMORY = (io.BytesIO, io.StringIO)
_ENTRY_BYTES = 256
_ITEM_BYTES = 48
_OBJECT_BYTES = 1024


class ProductionSession(RecordingSession):
    """One call of an agent in production. It has one turn, and a limit to what it may hold."""

    is_test_run = False

    def __init__(
        self, writer: "Writer", settings: Settings, sample: float, begin_another: BeginTurn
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
        self._started_at = time.perf_counter()

    def begin(self, agent: AgentSpec, args: Args, kwargs: Kwargs) -> Watch:
        """Open the run's turn, decide whether its thread is sampled, and return its watch."""
        self.log = self.log_turn(agent, args, kwargs)
        path = self._agent_path or agent.path()
        named = self._thread_digest(path, agent, args, kwargs) if agent.thread else None
        thread = named or os.urandom(ID_BYTES)
        self.is_threaded = named is not None
        # Every process comes to the same decision about a thread.
        self.is_sampled = int.from_bytes(thread) < self._sample * 256**ID_BYTES
        self.begun = Begun(path, thread.hex(), time.time())
        self._writer.begin(self)
        watch = _TurnWatch(self)
        self.spans = production_spans(self.begun.thread)
        if self.spans:
            return self.spans.turn(watch, agent) or watch
        return watch

    @logged
    def end(self, outcome: Outcome, result: Any = None, error: BaseException | None = None) -> None:
        """Hand the run to the writer. Its reply is encoded only if the run is to be kept."""
        if self.closed or self._writer.is_inherited:
            return
        self.closed = True
        seconds = time.perf_counter() - self._started_at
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
            self.log.release_inputs()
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
        """Charge the budget for a chunk, and return whether there is room for it."""
        if not self.budget.is_spent:
            self._weigh(value)
        return not self.budget.is_spent

    def claims(self, context: RunContext) -> bool:
        """Claim calls as a run that is not captured would, so that no dry trial takes them."""
        return Session.claims(self, context)

    def adopt(self, context: RunContext, work: Any) -> None:
        """Follow a pool job. Nothing in production waits for the threads or tasks of a run."""
        if not asyncio.isfuture(work):
            Session.adopt(self, context, work)

    def begin_turn(
        self, context: RunContext, agent: AgentSpec, args: Args, kwargs: Kwargs
    ) -> Watch | None:
        """Begin a new run for an agent that was left for later. One called now is part of this."""
        return self._begin_another(agent, args, kwargs) if self._is_over() else None

    def begin_call(
        self, context: RunContext, tool: ToolSpec, args: Args, kwargs: Kwargs
    ) -> Watch | None:
        if not self._take_room_for_entry() or not (
            log := self.log_call(context, tool, args, kwargs)
        ):
            return None
        return self.traced(log)

    def begin_request(self, context: RunContext, request: ModelRequest) -> RequestLog | None:
        if not self._take_room_for_entry():
            return None
        # Each request repeats the conversation so far, which is held only once.
        growth = max(_size(request.body) - self._longest_request, 0)
        self._longest_request += growth
        self.budget.left -= growth
        return super().begin_request(context, request)

    def encode_input(self, value: Any) -> Tree:
        """Encode one of the agent's arguments. Files on disk are left for the writer to read."""
        is_in_memory = isinstance(value, _FILES_IN_MEMORY)
        return encode(value, uploads=is_in_memory, budget=self.budget)

    def _is_over(self) -> bool:
        return self.closed or self._writer.is_inherited

    def _take_room_for_entry(self) -> bool:
        """Charge the budget for one more call or request, and return whether to record it."""
        self.budget.left -= _ENTRY_BYTES
        return self.log is not None and not self._is_over() and not self.budget.is_spent

    @harmless
    def _weigh(self, value: Any) -> None:
        self.budget.left -= _ENTRY_BYTES + _size(value)

    @harmless
    def _thread_digest(
        self, path: str, agent: AgentSpec, args: Args, kwargs: Kwargs
    ) -> bytes | None:
        """Return the digest of the call's conversation id, if it has one."""
        given = agent.signature.defaults | agent.signature.given(args, kwargs)
        value = lookup(given, agent.thread or "")
        if value is None or value is MISSING or value == "":
            return None
        return thread_digest(path, text_of(plain(encode(value))))


class _TurnWatch(Watch):
    """The watch of the agent's call, which ends the run when that call ends."""

    def __init__(self, run: ProductionSession) -> None:
        self._run = run
        super().__init__(run.log.context if run.log else RunContext(run))

    def yielded(self, chunk: Any) -> None:
        if self._run.log:
            self._run.log.yielded(chunk)

    def returned(self, value: Any) -> Any:
        self._end(value, None)
        return value

    def raised(self, error: BaseException) -> None:
        self._end(None, error)

    def __del__(self) -> None:
        """End the run of a stream or a coroutine that was never started, and so never ends."""
        if not self._run.closed:
            self._end(None, GeneratorExit())

    def _end(self, result: Any, error: BaseException | None) -> None:
        if self._run.log:
            self._run.log.delivery = self.delivery
        self._run.end(outcome_of(error), result, error)


def _size(value: Any) -> int:
    """Estimate a live value's bytes. It may contain itself, so the count stops at the limit."""
    size = 0
    for part in walk(value):
        cls = type(part)
        if cls is str or cls is bytes:
            size += len(part)
        elif cls is list or cls is dict:
            size += _ITEM_BYTES * len(part)
        elif part is not None and cls not in (int, float, bool):
            size += _OBJECT_BYTES
        if size > MOST_BYTES:
            break
    return size


_REMEMBERED_BYTES = 32 * 2**20
_REDACTOR_BYTES = 8192


class Packer:
    """Turns a finished run into what is stored, without its secrets.

    This is the costly part of capture, so it happens on the writer's thread, and only for the runs
    that are kept.
    """

    def __init__(self, redaction: Redaction) -> None:
        self._redaction = redaction
        self._recent: dict[str, tuple[Redactor, int]] = {}
        self._remembered = 0

    def pack(self, source: ProductionSession, outcome: Outcome) -> StoredTurn:
        """Return a run, and what its caller held at its end, redacted and packed."""
        run = _with_uploads(source.unredacted())
        held = source.log.leftovers if source.log and run.history else []
        # Each under its own name, by which redaction may know it for a secret.
        named = [{each.source.rpartition(".")[2]: each.tree} for each in held]
        run, named = self._redactor(source).redact((run, named))
        left = {}
        for each, table in zip(held, named, strict=True):
            [left[each.source]] = table.values()
        [turn] = run.turns
        return StoredTurn(
            source.begun,
            outcome,
            source.is_whole,
            text_of(plain(turn.message or turn.plain_input))[:LONGEST_MESSAGE],
            pack_run(run),
            pack_run(Run((Turn(arguments=left),))) if left else None,
        )

    def _redactor(self, source: ProductionSession) -> Redactor:
        """Return the redactor for a run's thread. Those of recent threads are remembered.

        A secret that one turn gave away by its name may come bare in the next.
        """
        if not source.is_threaded:
            return Redactor(self._redaction)
        thread, added = source.begun.thread, source.size + _REDACTOR_BYTES
        # Taken out and put back, so that the thread that has waited longest comes first.
        if thread in self._recent:
            redactor, size = self._recent.pop(thread)
        else:
            redactor, size = Redactor(self._redaction), 0
        self._recent[thread] = redactor, size + added
        self._remembered += added
        while self._remembered > _REMEMBERED_BYTES:
            oldest = next(iter(self._recent))
            _, its_size = self._recent.pop(oldest)
            self._remembered -= its_size
        return redactor


def _with_uploads(run: Run) -> Run:
    """Store by content the files among the inputs that are still there."""
    [turn] = run.turns
    arguments, refreshed = turn.arguments, list(run.refreshed)
    for path, node in nodes(turn.arguments):
        if isinstance(node, Typed) and node.cls.startswith("pathlib") and node.kind == "text":
            with suppress(OSError, ValueError, LookupError):
                if os.path.isfile(node.data) and os.path.getsize(node.data) <= MOST_BYTES:
                    arguments = with_part(arguments, path, encode(Path(node.data), uploads=True))
                    refreshed.append(path)
    return evolve(run, turns=(evolve(turn, arguments=arguments),), refreshed=tuple(refreshed))
