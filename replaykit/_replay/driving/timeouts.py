"""Stop an agent that goes on after its trial has ended.

One that calls a tool or a model is stopped there. One that only loops would take the processor
for good or, if it is async, the event loop that all trials share.
"""

import sys
import threading
import time
from concurrent.futures import thread as pools
from contextlib import suppress

from replaykit._instrument.patches.threads import pool_threads_of
from replaykit._replay.driving.lane import Lane
from replaykit._replay.serving.scope import TrialOver, TrialScope

GRACE_SECONDS = 1.0


def stop_eventually(
    scope: TrialScope, lane: Lane, thread: threading.Thread | None, ended: threading.Event
) -> None:
    for worker in pool_threads_of(scope):
        _let_exit_without(worker)
    threading.Thread(target=_insist, args=[scope, lane, thread, ended], daemon=True).start()


def is_held_up(scope: TrialScope, lane: Lane) -> bool:
    """Whether a trial is waiting for an event loop that is blocked by code other than its own."""
    task = lane.blocker()
    return task is not None and not _is_own(task, scope, lane)


def _is_own(task: object, scope: TrialScope, lane: Lane) -> bool:
    return task is lane.task or scope.has_started(task)


def _insist(
    scope: TrialScope, lane: Lane, thread: threading.Thread | None, ended: threading.Event
) -> None:
    sys.settrace(None)  # See `_interrupt`.
    while not ended.is_set() or pool_threads_of(scope):
        time.sleep(GRACE_SECONDS)
        for worker in (workers := pool_threads_of(scope)):
            _let_exit_without(worker)
        if scope.is_executing:
            continue  # Half of a real tool's work could be worse than all of it.
        for worker in workers:
            _interrupt(worker)
        if not scope.is_in_turn:
            continue  # Its fixtures are being closed.
        if not lane.is_awaited:
            _interrupt(thread)
        elif (task := lane.blocker()) and _is_own(task, scope, lane):
            _interrupt(lane.loop.thread)
        else:
            lane.cancel()


def _interrupt(thread: threading.Thread | None) -> None:
    """Raise TrialOver in a thread, as soon as it next runs Python code."""
    if thread and thread.ident and thread.is_alive():
        _raise_in(thread.ident)
        # Until some thread has taken one, Python 3.11 hangs all that run under a debugger or
        # coverage. That thread may be blocked for good, so this one takes another.
        with suppress(TrialOver):
            _raise_in(threading.get_ident())
            time.sleep(0)


def _raise_in(ident: int) -> None:
    import ctypes

    ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(ident), ctypes.py_object(TrialOver))


def _let_exit_without(worker: threading.Thread) -> None:
    """Python waits at exit for every worker of a pool, even a daemon whose job never ends."""
    if worker.daemon:
        getattr(pools, "_threads_queues", {}).pop(worker, None)
