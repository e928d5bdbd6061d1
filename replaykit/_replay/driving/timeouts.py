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
from replaykit._replay.driving.task import AgentTask
from replaykit._replay.serving.scope import TrialScope
from replaykit._replay.serving.stopping import TrialOver

GRACE_SECONDS = 1.0


def stop_eventually(
    scope: TrialScope, task: AgentTask, thread: threading.Thread | None, ended: threading.Event
) -> None:
    for worker in pool_threads_of(scope):
        _let_exit_without(worker)
    threading.Thread(target=_insist, args=[scope, task, thread, ended], daemon=True).start()


def is_held_up(scope: TrialScope, task: AgentTask) -> bool:
    """Whether a trial is waiting for an event loop that is blocked by code other than its own."""
    blocker = task.blocker()
    return blocker is not None and not _is_own(blocker, scope, task)


def _is_own(blocker: object, scope: TrialScope, task: AgentTask) -> bool:
    return blocker is task.task or blocker in scope.work


def _insist(
    scope: TrialScope, task: AgentTask, thread: threading.Thread | None, ended: threading.Event
) -> None:
    sys.settrace(None)  # See `_interrupt`.
    while not ended.is_set() or pool_threads_of(scope):
        time.sleep(GRACE_SECONDS)
        workers = pool_threads_of(scope)
        for worker in workers:
            _let_exit_without(worker)
        if scope.is_executing:
            continue  # Half of a real tool's work could be worse than all of it.
        for worker in workers:
            _interrupt(worker)
        if not scope.is_in_turn:
            continue  # Its fixtures are being closed.
        if not task.is_awaited:
            _interrupt(thread)
        elif (blocker := task.blocker()) and _is_own(blocker, scope, task):
            _interrupt(task.loop.thread)
        else:
            task.cancel()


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
