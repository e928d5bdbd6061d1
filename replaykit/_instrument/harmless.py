"""A fault of ours never reaches the agent.

Recording runs inside the user's own calls, in production too. Whatever goes wrong in it is
logged, and the call goes on. If that leaves a hole in the recording, the recording is *spoilt*: it
is never saved as a golden, and a trial with it is an error.
"""

import functools
import logging
from collections.abc import Callable
from typing import Any, Protocol, TypeVar, cast

from replaykit._runs.values.encode import Budget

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
    """For a method of an object with a `keeper`. A fault spoils the recording, and gives None."""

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
    """For work that the recording can do without. A fault is logged, and gives None."""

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
