"""Hand a trial's guard to the child processes that it starts, and to no others."""

import functools
import inspect
import os
import shlex
import subprocess
import threading
from concurrent.futures import ProcessPoolExecutor
from multiprocessing.process import BaseProcess
from typing import Any

from replaykit._instrument import guard
from replaykit._instrument.active import ACTIVE
from replaykit._instrument.patches import Function, replace_once

_forking = threading.local()


@functools.cache
def follow_processes() -> None:
    replace_once(subprocess.Popen, "__init__", _popen)
    replace_once(os, "system", _system)
    replace_once(BaseProcess, "start", _start)
    replace_once(ProcessPoolExecutor, "submit", _submit)
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(before=_before_fork, after_in_child=_after_fork)


def _guards() -> str:
    strand = ACTIVE.get()
    if strand and strand.scope.claims(strand):
        return guard.for_child_of_run(strand.scope.guard)
    return guard.for_stray_child()


def _popen(init: Function, /, *args: Any, **kwargs: Any) -> None:
    guards = _guards()
    if guards == "[]" and guard.VARIABLE not in os.environ:
        init(*args, **kwargs)
        return
    bound = inspect.signature(init).bind(*args, **kwargs)
    given = bound.arguments.get("env")
    bound.arguments["env"] = {**(os.environ if given is None else given), guard.VARIABLE: guards}
    init(*bound.args, **bound.kwargs)


def _system(system: Function, /, command: Any) -> Any:
    guards = _guards()
    if guards == os.environ.get(guard.VARIABLE, "[]"):
        return system(command)
    if os.name == "nt":
        return subprocess.call(os.fsdecode(command), shell=True)
    return system(f"export {guard.VARIABLE}={shlex.quote(guards)}; {os.fsdecode(command)}")


class _Inheritance:
    """Takes effect when the child unpickles it. A fork server's environment is out of date."""

    def __init__(self) -> None:
        self._guards = _guards()

    def __reduce__(self) -> tuple[Any, ...]:
        return guard.inherit, (self._guards,)


def _start(start: Function, process: Any, /) -> None:
    process._replaykit = _Inheritance()
    start(process)


def _submit(submit: Function, pool: Any, fn: Function, /, *args: Any, **kwargs: Any) -> Any:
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
