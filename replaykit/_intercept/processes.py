"""Hand a trial's guard to the child processes that it starts, and to no others.

The guards travel in an environment variable. It is set for the whole process while a trial runs,
but that is not enough: a child may get an environment of its own, come from an older fork server or
pool, or belong to a production agent beside the trial. So each way of starting one sets it afresh.
"""

import functools
import inspect
import os
import shlex
import subprocess
import sys
import threading
from collections.abc import Mapping
from concurrent.futures import ProcessPoolExecutor
from multiprocessing.process import BaseProcess
from types import ModuleType
from typing import Any

from replaykit._intercept import guard
from replaykit._intercept.context import ACTIVE
from replaykit._intercept.patches import Function, replace_once, when_imported
from replaykit._intercept.unwrapped import PROCESS_EVENT

_forking = threading.local()


@functools.cache
def patch_processes() -> None:
    """Make each way of starting a process hand on the guards."""
    replace_once(subprocess.Popen, "__init__", _popen)
    replace_once(os, "system", _system)
    replace_once(BaseProcess, "start", _start)
    replace_once(ProcessPoolExecutor, "submit", _submit)
    when_imported("uvloop", _follow_uvloop)
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(before=_before_fork, after_in_child=_after_fork)


def _follow_uvloop(uvloop: ModuleType) -> None:
    replace_once(uvloop.Loop, "subprocess_exec", _spawn)
    replace_once(uvloop.Loop, "subprocess_shell", _spawn)


def _guards() -> str:
    """Return the guards for a process that the calling thread starts, as the variable's value."""
    context = ACTIVE.get()
    if context and context.session.claims(context):
        return guard.for_child_of_run(context.session.guard)
    return guard.for_stray_child()


def _has_no_guards() -> bool:
    return guard.VARIABLE not in os.environ and _guards() == "[]"


def _with_guards(environment: Mapping[Any, Any] | None) -> dict[Any, Any]:
    return {**(os.environ if environment is None else environment), guard.VARIABLE: _guards()}


def _popen(init: Function, /, *args: Any, **kwargs: Any) -> None:
    """Replace `Popen.__init__`: add the guards to the child's environment."""
    if _has_no_guards():
        init(*args, **kwargs)
        return
    bound = inspect.signature(init).bind(*args, **kwargs)
    bound.arguments["env"] = _with_guards(bound.arguments.get("env"))
    init(*bound.args, **bound.kwargs)


def _spawn(spawn: Function, /, *args: Any, **kwargs: Any) -> Any:
    """Replace uvloop's ways to start a process: report it, and add the guards."""
    sys.audit(PROCESS_EVENT, args[2] if spawn.__name__ == "subprocess_exec" else "sh")
    if not _has_no_guards():
        kwargs["env"] = _with_guards(kwargs.get("env"))
    return spawn(*args, **kwargs)


def _system(system: Function, /, command: Any) -> Any:
    """Replace `os.system`: export the guards before the command."""
    guards = _guards()
    if guards == os.environ.get(guard.VARIABLE, "[]"):
        return system(command)
    if os.name == "nt":
        return subprocess.call(os.fsdecode(command), shell=True)
    return system(f"export {guard.VARIABLE}={shlex.quote(guards)}; {os.fsdecode(command)}")


class _Inheritance:
    """Guards that take effect when a child unpickles them, as a fork server's are out of date."""

    def __init__(self) -> None:
        self._guards = _guards()

    def __reduce__(self) -> tuple[Any, ...]:
        return guard.inherit, (self._guards,)


def _start(start: Function, process: Any, /) -> None:
    """Replace `Process.start`: report the process, and send the guards along with it."""
    sys.audit(PROCESS_EVENT, "python")
    process._replaykit = _Inheritance()
    start(process)


def _submit(submit: Function, pool: Any, fn: Function, /, *args: Any, **kwargs: Any) -> Any:
    """Replace `ProcessPoolExecutor.submit`: send the guards along with the job."""
    # A worker may be older than the trial, or outlive it, so each job brings its own guards.
    return submit(pool, functools.partial(_run_guarded, _guards(), fn), *args, **kwargs)


def _run_guarded(guards: str, fn: Function, /, *args: Any, **kwargs: Any) -> Any:
    guard.inherit(guards)
    return fn(*args, **kwargs)


def _before_fork() -> None:
    _forking.guards = _guards()


def _after_fork() -> None:
    guard.inherit(_forking.guards)
    ACTIVE.set(None)
