"""`replaykit.capture`: count production runs, and keep some of them.

While capture is on, each call of an agent that is part of no recording or trial gets a
`ProductionSession`, which reports to this process's `Writer`. This file also sees the writer
through the life of the process: a forked child gets its own, and an exit flushes it.
"""

import atexit
import functools
import math
import os
from typing import Any, Self

import structlog  # noqa: F401  Now, so that no fork finds the writer half-way through importing it.

from replaykit._errors import ReplaykitError, UsageError
from replaykit._intercept import guard
from replaykit._intercept.agents import hand_production_to
from replaykit._intercept.context import Watch, log_fault, logged
from replaykit._intercept.patches import Function, replace_once
from replaykit._intercept.specs import AgentSpec, Args, Kwargs
from replaykit._production import CAPTURE_VARIABLE
from replaykit._production.database import DAY, Limits
from replaykit._production.session import ProductionSession
from replaykit._production.writer import Writer
from replaykit._session.session import install_patches
from replaykit._suite.project import Project, Root

_SAMPLE = 0.1
_NAMED_SAMPLES = {"on": _SAMPLE, "true": _SAMPLE, "failures": 0.0}
_EXIT_SECONDS = 5.0
_captures: list["Capture"] = []
"""The one that is on, if any. A list, so that it can be read and replaced without a lock."""


class Capture:
    """Capture, while it is on. As a context manager, it stops at the end of the block."""

    def __init__(self, project: Project, sample: float, limits: Limits, queue_size: int) -> None:
        self._project = project
        self._sample = sample
        self._new_writer = functools.partial(Writer, project, limits, queue_size)
        self._writer = self._new_writer()

    @property
    def dropped(self) -> int:
        """How many of this process's runs were to be stored, and were only counted."""
        return self._writer.dropped

    def flush(self, timeout: float = 30) -> bool:
        """Wait for what has happened so far to be written. False if it could not be, in time."""
        return self._writer.flush(timeout)

    def stop(self, timeout: float = 30) -> None:
        """Capture no new runs, and flush."""
        if self in _captures:
            hand_production_to(None)
            _captures.clear()
        self._writer.stop(timeout)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.stop()


def capture(
    *,
    sample: float = _SAMPLE,
    root: Root = None,
    max_megabytes: float = 100,
    max_days: float = 30,
    queue_size: int = 1000,
) -> Capture:
    """Count every production run from now on, and store some threads and every failed run.

    Args:
        sample: The share of threads to store, from 0 to 1.
        root: The folder of scenarios. If it is not the project's, what is captured goes in it.
        max_megabytes: The size of the store, beyond which the oldest turns are deleted.
        max_days: The age at which a turn is deleted.
        queue_size: How many runs may wait to be stored. Any more are only counted.
    """
    if not _is_number(sample) or not 0 <= sample <= 1:
        raise UsageError(f"sample must be a share from 0 to 1, such as 0.1, not {sample!r}.")
    sizes = {"max_megabytes": max_megabytes, "max_days": max_days, "queue_size": queue_size}
    for name, value in sizes.items():
        if not _is_number(value) or value <= 0:
            raise UsageError(f"{name} must be a number above 0, not {value!r}.")
    project = Project.find(root)
    _follow_process()
    install_patches(project.settings)
    new = Capture(project, sample, Limits(max_megabytes * 1e6, max_days * DAY), queue_size)
    earlier = _captures[:]
    _captures[:] = [new]
    hand_production_to(_begin)
    for each in earlier:
        each.stop(_EXIT_SECONDS)
    return new


@functools.cache
def capture_from_environment() -> None:
    """Turn capture on as the variable says. A wrong value is logged, and stops no application."""
    text = os.environ[CAPTURE_VARIABLE].strip().lower()
    try:
        if not _captures:
            capture(sample=_NAMED_SAMPLES[text] if text in _NAMED_SAMPLES else _share(text))
    except (ReplaykitError, OSError) as error:
        log_fault("turning capture on", error, str(error))


def _share(text: str) -> float:
    """Return the variable's value as a share from 0 to 1."""
    try:
        if 0 <= float(text) <= 1:
            return float(text)
    except ValueError:
        pass
    raise UsageError(f"{CAPTURE_VARIABLE} must be on, off, failures, or a share such as 0.1.")


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and not math.isnan(value)


@logged
def _begin(agent: AgentSpec, args: Args, kwargs: Kwargs) -> Watch | None:
    """Begin the session for a call of an agent in production, and return its watch."""
    if guard.INHERITED:  # A process that a trial started is part of that trial.
        return None
    for each in _captures[:]:
        run = ProductionSession(each._writer, each._project.settings, each._sample, _begin)
        return run.begin(agent, args, kwargs)
    return None


@functools.cache
def _follow_process() -> None:
    """Arrange, once, for capture to be flushed at exit and renewed in a forked child."""
    atexit.register(_at_exit)
    # That is how forked workers end, and it runs no exit handlers.
    replace_once(os, "_exit", _exit)
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(
            before=_before_fork,
            after_in_parent=lambda: Writer.disk_lock.release(),
            after_in_child=_in_child,
        )


@logged
def _at_exit() -> None:
    for each in _captures[:]:
        each._writer.exit(_EXIT_SECONDS)


def _exit(exit_now: Function, /, *args: Any, **kwargs: Any) -> None:
    """Take the place of `os._exit`, and flush first."""
    try:
        _at_exit()
    finally:
        exit_now(*args, **kwargs)


def _before_fork() -> None:
    """Wait for any write to end. A child would inherit its locks, and wait for them for ever."""
    Writer.disk_lock.acquire()


def _in_child() -> None:
    """Give a forked child its own writer. The parent's thread has not come along."""
    Writer.after_fork()
    for each in _captures:
        each._writer = each._new_writer()
