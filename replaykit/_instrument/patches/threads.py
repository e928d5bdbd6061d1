"""Carry the active run into the threads, pool jobs and tasks that it starts.

Python drops context variables at `Thread.start` and `submit`, and has no hook for either, so
they are replaced. Only our own variable is carried, so that the application's context behaves as
it did. The other patches here only watch: they tell which work was started together.
"""

import functools
import sys
import threading
from typing import Any

from replaykit._instrument.active import ACTIVE, POOL_JOB, Activation, Scope, Strand, current_strand
from replaykit._instrument.patches import Function, replace_once
from replaykit._instrument.patches.imports import when_imported

_at_work: dict[threading.Thread, Strand] = {}


def pool_threads_of(scope: Scope) -> list[threading.Thread]:
    """The workers that are in the middle of a job for a run's agent, as against its fixtures."""
    return [thread for thread, job in _at_work.copy().items() if job.scope is scope and job.turn]


@functools.cache
def follow_threads() -> None:
    from concurrent.futures import ThreadPoolExecutor

    replace_once(threading.Thread, "start", _start)
    replace_once(ThreadPoolExecutor, "submit", _submit)


@functools.cache
def follow_waves() -> None:
    """Also see which calls are made together. Production has no use for that."""
    import asyncio
    from concurrent.futures import Future

    follow_threads()
    _follow_loop(asyncio.BaseEventLoop)
    when_imported("uvloop", lambda uvloop: _follow_loop(uvloop.Loop))
    replace_once(Future, "result", _wait)
    replace_once(threading.Thread, "join", _wait)


def _follow_loop(cls: type) -> None:
    replace_once(cls, "create_task", _create_task)
    replace_once(cls, "run_forever", _wait)


def _start(start: Function, thread: threading.Thread, /) -> None:
    if strand := current_strand():
        thread.run = functools.partial(_run_on, _fork(strand), thread.run)  # type: ignore[method-assign]
    start(thread)
    if strand:
        strand.scope.adopt(strand, thread)


def _submit(submit: Function, pool: Any, fn: Function, /, *args: Any, **kwargs: Any) -> Any:
    strand = current_strand()
    if strand is None:
        return submit(pool, fn, *args, **kwargs)
    job = _Job(fn, ACTIVE.get(), _fork(strand))
    with Activation(None):  # The pool's workers belong to nobody; each job says whose it is.
        future = submit(pool, job, *args, **kwargs)
    strand.scope.adopt(strand, future)
    return future


def _create_task(create_task: Function, /, *args: Any, **kwargs: Any) -> Any:
    strand = current_strand()
    if strand is None or not strand.scope.follows_tasks:
        return create_task(*args, **kwargs)
    with Activation(_fork(strand)):
        task = create_task(*args, **kwargs)
    strand.scope.adopt(strand, task)
    return task


def _wait(wait: Function, /, *args: Any, **kwargs: Any) -> Any:
    if strand := current_strand():
        strand.end_wave()
    return wait(*args, **kwargs)


def _fork(strand: Strand) -> Strand:
    asyncio = sys.modules.get("asyncio")
    loop = asyncio._get_running_loop() if asyncio and strand.scope.follows_tasks else None
    if loop and strand.wave is None:
        loop.call_soon(strand.end_wave)  # That is, at the strand's next `await`.
    return strand.fork()


class _Job:
    """A pool's function, with the strand that it is to run on."""

    def __init__(self, fn: Function, submitter: Strand | None, own: Strand) -> None:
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
        """A subclass of the pool may look at its function, to name a span for instance."""
        return getattr(self._fn, name)

    def __reduce__(self) -> tuple[Any, ...]:
        """A pool of interpreters pickles its jobs. No strand can go along, as to a process."""
        return functools.partial, (self._fn,)


def _run_on(strand: Strand, fn: Function, /, *args: Any, **kwargs: Any) -> Any:
    with Activation(strand):
        return fn(*args, **kwargs)
