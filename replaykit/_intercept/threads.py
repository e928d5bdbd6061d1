"""Carry the active run into the threads, pool jobs and tasks that it starts.

Python drops context variables at `Thread.start` and `submit`, and has no hook for either, so
they are replaced. Only our own variable is carried, so that the application's context behaves as
it did. The other patches here only watch: they tell which work was started together.
"""

import functools
import sys
import threading
from typing import Any

from replaykit._intercept.context import (
    ACTIVE,
    POOL_JOB,
    Activation,
    RunContext,
    Session,
    current_context,
)
from replaykit._intercept.patches import Function, replace_once, when_imported

_at_work: dict[threading.Thread, RunContext] = {}


def pool_threads_of(session: Session) -> list[threading.Thread]:
    """Return the workers that are busy with a job for a run's agent, not for its fixtures."""
    return [
        thread for thread, job in _at_work.copy().items() if job.session is session and job.turn
    ]


@functools.cache
def patch_threads() -> None:
    """Make threads and pool jobs belong to the run that starts them."""
    from concurrent.futures import ThreadPoolExecutor

    replace_once(threading.Thread, "start", _start)
    replace_once(ThreadPoolExecutor, "submit", _submit)


@functools.cache
def patch_tasks_and_waits() -> None:
    """Follow tasks and waits too, to see which calls are made together. Not for production."""
    import asyncio
    from concurrent.futures import Future

    patch_threads()
    _follow_loop(asyncio.BaseEventLoop)
    when_imported("uvloop", _follow_uvloop)
    replace_once(Future, "result", _wait)
    replace_once(threading.Thread, "join", _wait)


def _follow_uvloop(uvloop: Any) -> None:
    _follow_loop(uvloop.Loop)


def _follow_loop(cls: type) -> None:
    replace_once(cls, "create_task", _create_task)
    replace_once(cls, "run_forever", _wait)


def _start(start: Function, thread: threading.Thread, /) -> None:
    """Replace `Thread.start`: run the thread in a context of the active run."""
    if context := current_context():
        thread.run = functools.partial(_run_on, _fork(context), thread.run)  # type: ignore[method-assign]
    start(thread)
    if context:
        context.session.adopt(context, thread)


def _submit(submit: Function, pool: Any, fn: Function, /, *args: Any, **kwargs: Any) -> Any:
    """Replace `ThreadPoolExecutor.submit`: run the job in a context of the active run."""
    context = current_context()
    if context is None:
        return submit(pool, fn, *args, **kwargs)
    job = _Job(fn, ACTIVE.get(), _fork(context))
    with Activation(None):  # The pool's workers belong to nobody; each job says whose it is.
        future = submit(pool, job, *args, **kwargs)
    context.session.adopt(context, future)
    return future


def _create_task(create_task: Function, /, *args: Any, **kwargs: Any) -> Any:
    """Replace a loop's `create_task`: give the task a context of its own."""
    context = current_context()
    if context is None or not context.session.follows_tasks:
        return create_task(*args, **kwargs)
    with Activation(_fork(context)):
        task = create_task(*args, **kwargs)
    context.session.adopt(context, task)
    return task


def _wait(wait: Function, /, *args: Any, **kwargs: Any) -> Any:
    """Replace a method that waits for other work: what starts afterwards is a new wave."""
    context = current_context()
    if context and context.wave and not _is_asyncio_fetching_a_result():
        context.end_wave()
    return wait(*args, **kwargs)


def _is_asyncio_fetching_a_result() -> bool:
    """Check whether `_wait` was called for a finished job, by asyncio and not by the agent.

    From Python 3.14, that happens inside `run_in_executor`, if the job is quick enough.
    """
    caller = sys._getframe(3)  # Above `_wait`, and the method that `replace_once` made.
    return bool(caller.f_globals.get("__name__") == "asyncio.futures")


def _fork(context: RunContext) -> RunContext:
    """Return the context for new work. In async code, its wave ends at the next `await`."""
    asyncio = sys.modules.get("asyncio")
    loop = asyncio._get_running_loop() if asyncio and context.session.follows_tasks else None
    if loop and context.wave is None:
        loop.call_soon(context.end_wave)  # That is, at the context's next `await`.
    return context.fork()


class _Job:
    """A pool's function, with the context that it is to run on."""

    def __init__(self, fn: Function, submitter: RunContext | None, own: RunContext) -> None:
        self._fn, self._submitter, self._own = fn, submitter, own

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        thread = threading.current_thread()
        POOL_JOB.submitter, POOL_JOB.own = self._submitter, self._own
        _at_work[thread] = self._own
        try:
            return _run_on(self._own, self._fn, *args, **kwargs)
        finally:
            _at_work.pop(thread, None)
            POOL_JOB.submitter = POOL_JOB.own = None

    def __getattr__(self, name: str) -> Any:
        """Pass for the function, which a subclass of the pool may look at to name a span."""
        return getattr(self._fn, name)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the function alone, for a pool of interpreters. No context can go along."""
        return functools.partial, (self._fn,)


def _run_on(context: RunContext, fn: Function, /, *args: Any, **kwargs: Any) -> Any:
    with Activation(context):
        return fn(*args, **kwargs)
