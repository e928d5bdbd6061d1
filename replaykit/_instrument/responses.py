"""A turn lasts until its response has been sent.

A web endpoint may return before it has done any work, and leave that to the body of a streamed
response. So when an agent returns, the adapters may take over its watch and end it later.
"""

from typing import Any

from replaykit._instrument.active import Watch
from replaykit._instrument.frameworks import READING, adapters
from replaykit._instrument.harmless import log_fault
from replaykit._instrument.intercept import Begin, Function, intercept
from replaykit._instrument.specs import Args, Kwargs


def intercept_turns(fn: Function, begin: Begin, reading: int = READING) -> Function:
    """Like `intercept`, for an agent's function."""

    def begin_turn(args: Args, kwargs: Kwargs) -> Watch | None:
        watch = begin(args, kwargs)
        return watch and _UntilSent(watch, [*args, *kwargs.values()], reading)

    return intercept(fn, begin_turn)


class _UntilSent(Watch):
    """Passes all on to a turn's watch, but offers the result to the adapters first."""

    def __init__(self, turn: Watch, arguments: list[Any], reading: int) -> None:
        super().__init__(turn.strand)
        self._turn = turn
        self._arguments = arguments
        self._reading = reading

    def __enter__(self) -> None:
        self._turn.delivery = self.delivery
        self._turn.__enter__()

    def __exit__(self, *exc_info: Any) -> None:
        self._turn.delivery = self.delivery
        self._turn.__exit__(*exc_info)

    def yielded(self, chunk: Any) -> None:
        self._turn.yielded(chunk)

    def raised(self, error: BaseException) -> None:
        self._turn.raised(error)

    def returned(self, value: Any) -> Any:
        try:
            for adapter in adapters(self._reading):
                if adapter.follow(value, self._arguments, self._turn):
                    return value
        except Exception as error:  # A fault of ours must not reach the caller.
            log_fault("following a response", error)
        return self._turn.returned(value)
