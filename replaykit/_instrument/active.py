"""Which run, if any, the code that is executing belongs to."""

from contextvars import ContextVar, Token
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from replaykit._instrument.guard import Guard
    from replaykit._instrument.intercept import Watch
    from replaykit._instrument.providers.request import ModelRequest
    from replaykit._instrument.recording.logs import TurnLog
    from replaykit._instrument.recording.requests import RequestLog
    from replaykit._instrument.specs import AgentSpec, ToolSpec

Args = tuple[Any, ...]
Kwargs = dict[str, Any]


class Scope:
    """A run in progress. This base is a production run, which only lets its calls through."""

    guard: "Guard | None" = None
    """What must not execute in the child processes that it starts."""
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

    def adopt(self, work: Any) -> None:
        """Take note of a thread, future or task that the run has started."""
        if hasattr(work, "add_done_callback"):
            self._jobs.add(work)
            work.add_done_callback(self._jobs.discard)

    def begin_turn(
        self, strand: "Strand", agent: "AgentSpec", args: Args, kwargs: Kwargs
    ) -> "Watch | None":
        return None

    def begin_call(
        self, strand: "Strand", tool: "ToolSpec", args: Args, kwargs: Kwargs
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


class Strand:
    """One thread or task of a run.

    What a strand starts before it next waits is a wave. Calls from different strands of a wave
    could have come in any order, whether or not they happened to overlap.
    """

    __slots__ = ("ancestry", "inside_tool", "scope", "turn", "wave")

    def __init__(
        self,
        scope: Scope,
        turn: "TurnLog | None" = None,
        inside_tool: bool = False,
        ancestry: tuple[tuple[object, object], ...] = (),
    ) -> None:
        self.scope = scope
        self.turn = turn
        self.inside_tool = inside_tool
        self.ancestry = ancestry
        self.wave: object | None = None

    def fork(self) -> "Strand":
        self.wave = self.wave or object()
        # A task that reschedules itself would otherwise gather ancestors for ever.
        ancestry = (*self.ancestry[-15:], (self.wave, object()))
        return Strand(self.scope, self.turn, self.inside_tool, ancestry)

    def end_wave(self) -> None:
        self.wave = None

    def memberships(self) -> tuple[tuple[object, object], ...]:
        """Each wave that this strand is part of, and as which member."""
        return (*self.ancestry, (self.wave, self)) if self.wave else self.ancestry


ACTIVE: ContextVar[Strand | None] = ContextVar("replaykit", default=None)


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
