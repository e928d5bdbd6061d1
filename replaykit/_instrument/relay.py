"""Listen in on a watch, without any fault of the listener reaching the agent."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

from replaykit._instrument.intercept import Watch
from replaykit._instrument.recording.logs import log_fault

F = TypeVar("F", bound=Callable[..., Any])


def logged(function: F) -> F:
    """A fault of ours is logged, and the result is None."""

    @functools.wraps(function)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        try:
            return function(*args, **kwargs)
        except Exception as error:
            log_fault(function.__qualname__, error)
            return None

    return cast(F, wrapper)


class Relay(Watch):
    """Passes everything on to another watch, and then hears of the end."""

    def __init__(self, inner: Watch) -> None:
        super().__init__(inner.strand)
        self.stand_in = inner.stand_in
        self._inner = inner

    def yielded(self, chunk: Any) -> None:
        self._inner.yielded(chunk)

    def returned(self, value: Any) -> Any:
        self._inner.delivery = self.delivery
        value = self._inner.returned(value)
        self.ended(None)
        return value

    def raised(self, error: BaseException) -> None:
        self._inner.delivery = self.delivery
        self._inner.raised(error)
        self.ended(error)

    def ended(self, error: BaseException | None) -> None:
        pass
