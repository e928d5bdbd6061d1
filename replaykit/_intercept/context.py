"""Which run, if any, the code that is executing belongs to.

A *session* is a run in progress: a recording, a trial, or a call of an agent in production. The
wrappers around agents and tools hold no policy of their own. On each call they ask the active
session, which gives them a *watch* to report to, or None to let the call straight through.

A run may spread over threads and tasks. Each of them has a `RunContext` of its own, which the
context variable `ACTIVE` holds.

Recording runs inside the user's own calls, in production too, so a fault of ours must never reach
the agent. It is logged, and the call goes on. If that leaves a hole in the recording, the recording
is *spoilt*: it is never saved as a golden, and a trial with it is an error.
"""

import functools
import inspect
import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar, Token
from pathlib import Path
from types import FrameType
from typing import TYPE_CHECKING, Any, Protocol, TypeVar, cast

from replaykit._intercept.guard import Guard
from replaykit._intercept.specs import AgentSpec, Args, Kwargs, ToolSpec, owner_of
from replaykit._intercept.toolbox import PROCESS_TOOLBOX, Toolbox
from replaykit._run.encode import Budget
from replaykit._run.model import Delivery

if TYPE_CHECKING:
    from replaykit._intercept.unwrapped import UnwrappedWatcher
    from replaykit._llm.request import ModelRequest
    from replaykit._llm.request_log import RequestLog


Membership = tuple[object, object]
"""A wave, and one member of it."""
_MOST_ANCESTORS = 15


class Session:
    """A run in progress. This base is a production run, which only lets its calls through."""

    toolbox: Toolbox = PROCESS_TOOLBOX
    guard: Guard | None = None
    """What must not execute, here or in the child processes that the run starts."""
    net: "UnwrappedWatcher | None" = None
    """Hears of the connections and child processes that no wrapped tool accounts for."""
    working_folder: Path | None = None
    """The run's copy of its workspace, if it has one."""
    follows_tasks = False
    sees_models = False
    is_offline = False
    is_test_run = False
    """Whether a better record is worth an extra request, or reading a stream ahead."""

    def __init__(self) -> None:
        self.closed = False
        self._jobs: set[Any] = set()

    def claims(self, context: "RunContext") -> bool:
        """Check whether a call in that context is still this run's to decide.

        A thread that outlives its run may be a worker that now serves another.
        """
        return not self.closed or bool(self._jobs)

    def adopt(self, context: "RunContext", work: Any) -> None:
        """Take note of a thread, future or task that a context of this run has started."""
        if hasattr(work, "add_done_callback"):
            self._jobs.add(work)
            work.add_done_callback(self._jobs.discard)

    def begin_turn(
        self, context: "RunContext", agent: AgentSpec, args: Args, kwargs: Kwargs
    ) -> "Watch | None":
        """Return a watch for a call of an agent, or None to let it through unseen."""
        return None

    def begin_call(
        self, context: "RunContext", tool: ToolSpec, args: Args, kwargs: Kwargs
    ) -> "Watch | None":
        """Return a watch for a call of a tool, or None to let it through unseen."""
        return None

    def begin_request(self, context: "RunContext", request: "ModelRequest") -> "RequestLog | None":
        """Return a log for a request to a model, or None to let it through unseen."""
        return None

    def pass_request(self, endpoint: str) -> None:
        """Hear of a model client's request that we cannot record. Raising keeps it unsent."""

    def model(self) -> str | None:
        """Return the model that the agent is to use in place of its own, if any."""
        return None

    def hides(self, name: str) -> bool:
        """Check whether the model is not to be offered a tool."""
        return False

    def spoil(self, reason: str) -> None:
        """Note why the run cannot be trusted. A recording is not saved, and a trial is an error."""

    def meet_unguarded(self, why: str, live: bool) -> None:
        """Hear that `wrap` could not guard an object during the run. Raising keeps it unused."""


class RunContext:
    """One thread or task of a run.

    The threads and tasks that it starts before it next waits are a *wave*. Calls from different
    members of a wave could have come in any order, whether or not they happened to overlap.
    """

    __slots__ = ("ancestry", "in_local_tool", "inside_tool", "session", "turn", "wave")

    def __init__(
        self,
        session: Session,
        turn: int | None = None,
        inside_tool: bool = False,
        ancestry: tuple[Membership, ...] = (),
        in_local_tool: bool = False,
    ) -> None:
        self.session = session
        self.turn = turn
        """The number of the turn that it began in. A fixture or an import has none."""
        self.inside_tool = inside_tool
        """Whether it is inside a tool that is not local."""
        self.in_local_tool = in_local_tool
        self.ancestry = ancestry
        self.wave: object | None = None

    def fork(self) -> "RunContext":
        """Return the context for a new thread or task, as a member of the current wave."""
        self.wave = self.wave or object()
        # A task that reschedules itself would otherwise gather ancestors for ever.
        ancestry = (*self.ancestry[-_MOST_ANCESTORS:], (self.wave, object()))
        return RunContext(self.session, self.turn, self.inside_tool, ancestry, self.in_local_tool)

    def end_wave(self) -> None:
        self.wave = None

    def memberships(self) -> tuple[Membership, ...]:
        """Return each wave that this context is part of, and as which member."""
        if self.wave is None:
            return self.ancestry
        return (*self.ancestry, (self.wave, self))


ACTIVE: ContextVar[RunContext | None] = ContextVar("replaykit", default=None)


class _PoolJob(threading.local):
    """The job that a pool's worker is in the middle of."""

    submitter: RunContext | None = None
    own: RunContext | None = None


POOL_JOB = _PoolJob()


def current_context() -> RunContext | None:
    """Return the context of the calling thread or task, or None outside any run.

    A pool job keeps a context of its own, even if it runs in a copy of its parent's variables.
    """
    context = ACTIVE.get()
    if context is POOL_JOB.submitter:
        return POOL_JOB.own
    return context


def current_toolbox() -> Toolbox:
    """Return the toolbox of the active run's agent, or else that of the process."""
    context = ACTIVE.get()
    return context.session.toolbox if context else PROCESS_TOOLBOX


class Activation:
    """Makes a context the active one inside a `with` block."""

    def __init__(self, context: RunContext | None) -> None:
        self.context = context
        self._token: Token[RunContext | None]

    def __enter__(self) -> None:
        self._token = ACTIVE.set(self.context)

    def __exit__(self, *exc_info: Any) -> None:
        try:  # noqa: SIM105
            ACTIVE.reset(self._token)
        except ValueError:
            pass  # The garbage collector is closing a coroutine, from some other context.


# A transport may hand the request on to another client.
_SENDING: ContextVar[bool] = ContextVar("replaykit.sending", default=False)


def is_sending() -> bool:
    """Check whether this thread or task is in the middle of a request to a model."""
    return _SENDING.get()


@contextmanager
def as_model_call() -> Iterator[None]:
    """Count the connections and programs inside the block as a model call's."""
    token = _SENDING.set(True)
    try:
        yield
    finally:
        with suppress(ValueError):  # The garbage collector is closing a coroutine.
            _SENDING.reset(token)


class StandIn(Protocol):
    def __call__(self, delivery: Delivery | None) -> Any:
        """Answer in place of a function that delivers that way (None: as it was recorded)."""


class Watch(Activation):
    """Hears how one call goes. Each stretch of the function's own code runs inside it."""

    stand_in: StandIn | None = None
    """If it is set, it answers, and the function does not execute."""
    delivery: Delivery = "value"

    def yielded(self, chunk: Any) -> None:
        """Take note of a chunk that the function has streamed."""

    def returned(self, value: Any) -> Any:
        """Take note of the function's result, and return what the caller is to get."""
        return value

    def raised(self, error: BaseException) -> None:
        """Take note that the function ended with an exception."""

    def __exit__(self, *exc_info: Any) -> None:
        Activation.__exit__(self)
        if exc_info[1] is not None:
            self.raised(exc_info[1])


class ForwardingWatch(Watch):
    """Passes everything on to another watch. A subclass steps in where it needs to."""

    def __init__(self, inner: Watch) -> None:
        super().__init__(inner.context)
        self.inner = inner

    def __enter__(self) -> None:
        self.inner.delivery = self.delivery
        self.inner.__enter__()

    def __exit__(self, *exc_info: Any) -> None:
        self.inner.delivery = self.delivery
        self.inner.__exit__(*exc_info)

    def yielded(self, chunk: Any) -> None:
        self.inner.yielded(chunk)

    def raised(self, error: BaseException) -> None:
        self.inner.delivery = self.delivery
        self.inner.raised(error)


# Faults of our own.

F = TypeVar("F", bound=Callable[..., Any])


class Keeper(Protocol):
    """What the log of a turn, a call or a request needs of the run that keeps it."""

    spoilt: str | None
    budget: Budget | None
    """What all of its values may take together, if there is a limit to that."""

    def spoil(self, reason: str) -> None:
        """Note why the recording cannot be trusted."""

    def keeps(self, value: Any) -> bool:
        """Take account of a chunk that is held as it is, and say whether there is room for it."""


def harmless(method: F) -> F:
    """Decorate a method so that an exception spoils its `keeper`'s recording, and gives None."""

    @functools.wraps(method)
    def wrapper(self: Any, *args: Any) -> Any:
        try:
            return method(self, *args)
        except Exception as error:
            log_fault(method.__qualname__, error)
            self.keeper.spoil(f"{type(error).__name__}: {error}")
            return None

    return cast(F, wrapper)


def logged(function: F) -> F:
    """Decorate work that the recording can do without: an exception is logged, and gives None."""

    @functools.wraps(function)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        try:
            return function(*args, **kwargs)
        except Exception as error:
            log_fault(function.__qualname__, error)
            return None

    return cast(F, wrapper)


def log_fault(step: str, error: Exception, cause: str | None = None) -> None:
    """Log the error's class alone. Its message could quote a value, and so a secret."""
    import structlog

    log = structlog.wrap_logger(logging.getLogger("replaykit"))
    details = {"cause": cause} if cause else {}
    log.error("recording failed", step=step, error=type(error).__name__, **details)


# Who is calling.


def callers() -> Iterator[FrameType]:
    """Yield the frames of this thread, from the innermost outwards."""
    frame = inspect.currentframe()
    while frame is not None:
        yield frame
        frame = frame.f_back


def direct_caller() -> FrameType | None:
    """Return the user's frame that led here, or None if a package's code stands in between."""
    for frame in callers():
        owner = owner_of(frame.f_code.co_filename)
        if owner != "python":
            return frame if owner == "user" else None
    return None
