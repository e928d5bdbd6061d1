"""Which run, if any, the code that is executing belongs to.

A *scope* is a run in progress: a recording, a trial, or a call of an agent in production. The
wrappers around agents and tools hold no policy of their own. On each call they ask the active
scope, which gives them a *watch* to report to, or None to let the call straight through.

A run may spread over threads and tasks. Each of them is a *strand* of it, and it is the strand
that the context variable `ACTIVE` holds.
"""

import threading
from contextvars import ContextVar, Token
from typing import TYPE_CHECKING, Any, Protocol

from replaykit._instrument.guard import Guard
from replaykit._instrument.specs import AgentSpec, Args, Kwargs, ToolSpec
from replaykit._runs.model import Delivery

if TYPE_CHECKING:  # Production needs these only if it captures.
    from replaykit._instrument.net import Net
    from replaykit._instrument.providers.request import ModelRequest
    from replaykit._instrument.request_log import RequestLog

Membership = tuple[object, object]
"""A wave, and one member of it."""
_MOST_ANCESTORS = 15


class Scope:
    """A run in progress. This base is a production run, which only lets its calls through."""

    guard: Guard | None = None
    """What must not execute, here or in the child processes that the run starts."""
    net: "Net | None" = None
    """Hears of the connections and child processes that no wrapped tool accounts for."""
    follows_tasks = False
    sees_models = False
    is_offline = False
    may_intrude = False
    """Whether a better record is worth an extra request, or reading a stream ahead."""

    def __init__(self) -> None:
        self.closed = False
        self._jobs: set[Any] = set()

    def claims(self, strand: "Strand") -> bool:
        """Whether a call on that strand is still this run's to decide.

        A thread that outlives its run may be a worker that now serves another.
        """
        return not self.closed or bool(self._jobs)

    def adopt(self, strand: "Strand", work: Any) -> None:
        """Take note of a thread, future or task that a strand of this run has started."""
        if hasattr(work, "add_done_callback"):
            self._jobs.add(work)
            work.add_done_callback(self._jobs.discard)

    def begin_turn(
        self, strand: "Strand", agent: AgentSpec, args: Args, kwargs: Kwargs
    ) -> "Watch | None":
        return None

    def begin_call(
        self, strand: "Strand", tool: ToolSpec, args: Args, kwargs: Kwargs
    ) -> "Watch | None":
        return None

    def begin_request(self, strand: "Strand", request: "ModelRequest") -> "RequestLog | None":
        return None

    def pass_request(self, endpoint: str) -> None:
        """Hear of a model client's request that we cannot record. Raising keeps it unsent."""

    def model(self) -> str | None:
        """The model that the agent is to use in place of its own."""
        return None

    def hides(self, name: str) -> bool:
        """Whether the model is not to be offered a tool."""
        return False

    def offer(self, name: str) -> None:
        """Take note of a tool that was wrapped during the run."""

    def meet_unguarded(self, why: str, live: bool) -> None:
        """Hear that `wrap` could not guard an object during the run. Raising keeps it unused."""

    def expects_whole(self, name: str) -> bool:
        """Whether the golden is of the first release, and has a whole agent as a tool so named."""
        return False

    def overlooks(self, strand: "Strand", operation: ToolSpec) -> bool:
        """Whether the golden is from before an operation such as `db[key] = value` was a call."""
        return False


class Strand:
    """One thread or task of a run.

    What a strand starts before it next waits is a wave. Calls from different strands of a wave
    could have come in any order, whether or not they happened to overlap.
    """

    __slots__ = ("ancestry", "inside_tool", "scope", "turn", "wave")

    def __init__(
        self,
        scope: Scope,
        turn: int | None = None,
        inside_tool: bool = False,
        ancestry: tuple[Membership, ...] = (),
    ) -> None:
        self.scope = scope
        self.turn = turn
        """The number of the turn that it began in. A fixture or an import has none."""
        self.inside_tool = inside_tool
        self.ancestry = ancestry
        self.wave: object | None = None

    def fork(self) -> "Strand":
        self.wave = self.wave or object()
        # A task that reschedules itself would otherwise gather ancestors for ever.
        ancestry = (*self.ancestry[-_MOST_ANCESTORS:], (self.wave, object()))
        return Strand(self.scope, self.turn, self.inside_tool, ancestry)

    def end_wave(self) -> None:
        self.wave = None

    def memberships(self) -> tuple[Membership, ...]:
        """Each wave that this strand is part of, and as which member."""
        if self.wave is None:
            return self.ancestry
        return (*self.ancestry, (self.wave, self))


ACTIVE: ContextVar[Strand | None] = ContextVar("replaykit", default=None)


class _PoolJob(threading.local):
    """The job that a pool's worker is in the middle of."""

    submitter: Strand | None = None
    own: Strand | None = None


POOL_JOB = _PoolJob()


def current_strand() -> Strand | None:
    """A pool job stays a strand of its own, even if it runs in a copy of its parent's context."""
    strand = ACTIVE.get()
    if strand is POOL_JOB.submitter:
        return POOL_JOB.own
    return strand


class Activation:
    """Makes a strand the active one inside a `with` block."""

    def __init__(self, strand: Strand | None) -> None:
        self.strand = strand
        self._token: Token[Strand | None]

    def __enter__(self) -> None:
        self._token = ACTIVE.set(self.strand)

    def __exit__(self, *exc_info: Any) -> None:
        try:  # noqa: SIM105
            ACTIVE.reset(self._token)
        except ValueError:
            pass  # The garbage collector is closing a coroutine, from some other context.


class StandIn(Protocol):
    def __call__(self, delivery: Delivery | None) -> Any:
        """Answer in place of a function that delivers that way (None: as it was recorded)."""


class Watch(Activation):
    """Hears how one call goes. Each stretch of the function's own code runs inside it."""

    stand_in: StandIn | None = None
    """If it is set, it answers, and the function does not execute."""
    delivery: Delivery = "value"

    def yielded(self, chunk: Any) -> None:
        pass

    def returned(self, value: Any) -> Any:
        """Gives what the caller is to get."""
        return value

    def raised(self, error: BaseException) -> None:
        pass

    def __exit__(self, *exc_info: Any) -> None:
        Activation.__exit__(self)
        if exc_info[1] is not None:
            self.raised(exc_info[1])
