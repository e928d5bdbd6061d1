"""Keep tools from executing where a trial's own session cannot reach.

A trial's *guard* says which tools must not execute. Its session applies that to the agent's calls,
and serves them instead. Two kinds of call never get to the session, and so are refused here:

- A *stray* call comes from a thread that belongs to no run. It could be any trial's, so every
  running trial's guard applies, and each trial that forbids it is told.
- A child process inherits the guards through an environment variable. It has no recording to
  serve from, so it refuses the call and writes the tool's name into a file, which makes the trial
  an error.

In an application, a guard ends with its trial, since later strays may be production's. A process
that exists only to replay has no production, so there a guard stays until the process exits.
"""

import json
import os
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import NoReturn

from attrs import asdict, define, evolve, field, frozen

from replaykit._errors import CallRefused, ReplaykitWarning
from replaykit._intercept.specs import ToolSpec, declared_effect
from replaykit._run.model import Effect

VARIABLE = "REPLAYKIT_GUARD"


@frozen(eq=False)
class Guard:
    """The rules that say which tools one trial must not execute."""

    refusals_file: str
    """Where child processes name the tools that they refused."""
    withholds_writes: bool
    runs_reads: bool = False
    """Whether the tools that are declared to read execute, although writes are withheld."""
    effects: Mapping[str, Effect] = field(factory=dict)
    """Those that the project's settings declare."""
    withheld: tuple[str, ...] = field(default=(), converter=tuple[str, ...])
    """The tools that even a live trial must not execute. `*` is all but the *permitted*."""
    permitted: tuple[str, ...] = field(default=(), converter=tuple[str, ...])

    def blocks(self, tool: ToolSpec) -> bool:
        """Check whether a tool must not execute."""
        if tool.name in self.withheld:
            return True
        if tool.effect == "local":
            return False
        if "*" in self.withheld and tool.name not in self.permitted:
            return True
        if not tool.live:
            return True
        if self.runs_reads and declared_effect(tool.name, tool.effect, self.effects) == "read":
            return False
        return self.withholds_writes

    def take_refusals(self) -> list[str]:
        """Return the tools that child processes have refused since this was last asked."""
        file = Path(self.refusals_file)
        if not file.exists():
            return []
        names = file.read_text(encoding="utf-8").splitlines()
        file.unlink(missing_ok=True)
        return names


@define(eq=False)
class RunningTrial:
    """A trial whose code may still be executing."""

    guard: Guard
    hear_of_stray: Callable[[ToolSpec], None] | None
    """None for a trial that is over, and whose guard is kept."""
    spares_main_thread: bool = False
    """Set once the trial has been given up, and the main thread has gone back to the caller."""


RUNNING: list[RunningTrial] = []
INHERITED: list[Guard] = []
"""The guards of the trials that this process is a child of."""
RECORDINGS: list[Callable[[ToolSpec], None]] = []
"""Each recording that is under way hears of stray calls, which it is missing."""
IN_FORCE: list[object] = []
"""Everything in those three lists, so that an idle call has one thing to look at."""
AT_CALL: dict[str, tuple[Guard, ...]] = {"_replaykit_guards": ()}
"""The running trials' guards, as a keyword's default. See `watch.py`."""
is_only_replaying = False
"""Set by the command line and by the Evals page's worker."""
_kept: dict[str, RunningTrial] = {}
_recalled: ContextVar[tuple[Guard, ...]] = ContextVar("replaykit.guards", default=())
_lock = threading.Lock()


def register(trial: RunningTrial) -> None:
    """Put a trial's guard in force for stray calls and child processes."""
    with _lock:
        RUNNING.append(trial)
        _publish()


def unregister(trial: RunningTrial) -> None:
    """End a trial's guard, unless this process keeps guards for good."""
    keep(trial.guard)
    with _lock:
        if trial in RUNNING:
            RUNNING.remove(trial)
        _publish()


def keep(guard: Guard) -> None:
    """Leave a guard in force until the process exits, if that exists only to replay."""
    if not is_only_replaying:
        return
    rules = _as_json([evolve(guard, refusals_file="")])
    with _lock:
        if rules not in _kept:
            _kept[rules] = RunningTrial(guard, hear_of_stray=None)
            RUNNING.append(_kept[rules])
            _publish()


@contextmanager
def listening(hear_of_stray: Callable[[ToolSpec], None]) -> Iterator[None]:
    """Report each stray call inside the block, for a recording that is missing it."""
    with _lock:
        RECORDINGS.append(hear_of_stray)
        _publish()
    try:
        yield
    finally:
        with _lock:
            RECORDINGS.remove(hear_of_stray)
            _publish()


def give_up(trial: RunningTrial) -> None:
    """Free the main thread from the guard of a trial that is no longer waited for."""
    with _lock:
        trial.spares_main_thread = True
        _publish()


def exchange(old: Guard, new: Guard) -> None:
    """Give a running trial another guard."""
    with _lock:
        for trial in RUNNING:
            if trial.guard is old:
                trial.guard = new
        _publish()


def refuse_if_inherited(tool: ToolSpec) -> None:
    """Raise if a trial of a parent process forbids the tool, and leave word for that trial."""
    blocking = [guard for guard in INHERITED if guard.blocks(tool)]
    for guard in blocking:
        with open(guard.refusals_file, "a", encoding="utf-8") as refusals:
            refusals.write(f"{tool.name}\n")
    if blocking:
        raise CallRefused(
            f"{tool.name} was not executed: a replay started this process, and does not allow "
            "that tool to execute."
        )


def refuse_if_stray(tool: ToolSpec) -> None:
    """Raise if any running trial forbids a call that belongs to no run, and tell that trial."""
    if not IN_FORCE and not _recalled.get():
        return
    for hear_of_stray in list(RECORDINGS):
        hear_of_stray(tool)
    blocking = [trial for trial in _over_this_thread() if trial.guard.blocks(tool)]
    # A guard that was kept may refuse a live trial's call, and that is no failure of its agent's.
    concerned = blocking
    if blocking and not any(trial.hear_of_stray for trial in blocking):
        concerned = _over_this_thread()
    listeners = [trial.hear_of_stray for trial in concerned if trial.hear_of_stray]
    for hear_of_stray in listeners:
        hear_of_stray(tool)
    if listeners:
        raise CallRefused(
            f"{tool.name} was not executed: it was called from outside any @replaykit.agent while "
            "a replay was running, and could belong to a trial that must not execute it."
        )
    if blocking or any(guard.blocks(tool) for guard in _recalled.get()):
        refuse_late(tool)


def refuse_late(tool: ToolSpec) -> NoReturn:
    """Refuse a call that a finished trial has left behind.

    It also warns, as there is no verdict left to say it and the caller may swallow the error.
    """
    why = (
        f"{tool.name} was not executed: it was called by work that outlived its trial, and that "
        "trial must not execute it. No verdict has checked this call."
    )
    if is_only_replaying:
        warnings.warn(why, ReplaykitWarning, stacklevel=2)
    raise CallRefused(why)


@contextmanager
def recalling(guards: tuple[Guard, ...]) -> Iterator[None]:
    """Hold stray calls inside the block to the guards of an earlier moment too."""
    token = _recalled.set(guards)
    try:
        yield
    finally:
        _recalled.reset(token)


def for_child_of_run(own: Guard | None) -> str:
    """Return the value of VARIABLE for a process that a run starts."""
    if own is None:
        return _as_json(INHERITED)
    return _as_json([*INHERITED, own])


def for_stray_child() -> str:
    """Return the value of VARIABLE for a process that could be any trial's."""
    return _as_json([*INHERITED, *(trial.guard for trial in _over_this_thread())])


def inherit(value: str) -> None:
    """Become a child of the trials in *value*."""
    global _lock
    _lock = threading.Lock()  # Another thread may have held it at a fork.
    RUNNING.clear()
    _kept.clear()
    INHERITED[:] = [Guard(**fields) for fields in json.loads(value)]
    _publish()


def _as_json(guards: Iterable[Guard]) -> str:
    return json.dumps([asdict(guard) for guard in guards])


def _over_this_thread() -> list[RunningTrial]:
    """Return the trials whose guards apply to a stray call from this thread."""
    trials = list(RUNNING)
    if threading.current_thread() is threading.main_thread():
        return [trial for trial in trials if not trial.spares_main_thread]
    return trials


def _publish() -> None:
    """Update what the wrappers look at, and the environment, after a change of guards.

    The variable covers ways of starting a process that we do not follow: `os.posix_spawn`.
    """
    IN_FORCE[:] = [*INHERITED, *RUNNING, *RECORDINGS]
    watchful = [trial.guard for trial in RUNNING if not trial.spares_main_thread]
    AT_CALL["_replaykit_guards"] = tuple(watchful)
    guards = [*INHERITED, *(guard for guard in watchful if guard.withholds_writes)]
    if guards:
        os.environ[VARIABLE] = _as_json(guards)
    else:
        os.environ.pop(VARIABLE, None)


inherit(os.environ.get(VARIABLE) or "[]")
