"""Hear a response's body just before the caller does.

A response that is not a stream is read to its end at once. A stream is read ahead only for as long
as the log might still have it sent again. From then on the tap fetches a chunk when the caller asks
for one, so the stream arrives as it would without us: the same bytes, and the same exception at
the same point.
"""

from collections import deque
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, Self

from attrs import frozen

from replaykit._errors import CallRefused
from replaykit._instrument.request_log import Failures, RequestLog, Served


@frozen
class Arrival:
    """A response whose body has yet to reach the caller."""

    response: Any
    """The client's own object."""
    status: int
    headers: Mapping[str, str]
    chunks: Any
    """An iterator of the body's bytes. An async client's is async."""
    is_whole: bool = False
    """Whether the client has read the body already, so that we cannot hold any of it back."""
    decode: Callable[[bytes], bytes] = bytes
    """What decompresses the chunks, if the client does that later."""


class Tap:
    """An iterator of the body's chunks, which is async if theirs is."""

    def __init__(self, log: RequestLog, arrival: Arrival, failures: Failures) -> None:
        self._log = log
        self._arrival = arrival
        self._failures = failures
        self._held: deque[bytes] = deque()
        self._is_over = False
        self._error: Exception | None = None
        log.begin(arrival.status, arrival.headers)

    def is_undecided(self) -> bool:
        """Whether we must read on before the caller can be given the response."""
        if self._is_over:
            return False
        if self._arrival.is_whole or not self._log.is_stream:
            return True
        reading = self._log.reading
        return self._log.holds_back and not reading.has_begun and not reading.error

    def refusal(self) -> Served | None:
        """What the caller gets instead, if all of the body is here and the log objects to it."""
        why = self._log.objection() if self._is_over else None
        return Served.refusal(why) if why else None

    def pull(self) -> None:
        self._log.is_waiting = True
        try:
            chunk = next(self._arrival.chunks, None)
        except BaseException as error:
            self._break_off(error)
        else:
            self._hear(chunk)

    async def pull_async(self) -> None:
        self._log.is_waiting = True
        try:
            chunk = await anext(self._arrival.chunks, None)
        except BaseException as error:
            self._break_off(error)
        else:
            self._hear(chunk)

    def __iter__(self) -> Self:
        return self

    def __aiter__(self) -> Self:
        return self

    def __next__(self) -> bytes:
        if not self._held and not self._is_over:
            self.pull()
        return self._released(StopIteration)

    async def __anext__(self) -> bytes:
        if not self._held and not self._is_over:
            await self.pull_async()
        return self._released(StopAsyncIteration)

    def close(self) -> None:
        self._log.end()

    async def aclose(self) -> None:
        self._log.end()
        with suppress(AttributeError, RuntimeError):  # It is no generator, or is still running.
            await self._arrival.chunks.aclose()

    def _hear(self, chunk: bytes | None) -> None:
        if chunk is None:
            self._is_over = True
            self._log.finish()
        else:
            self._log.feed(self._arrival.decode(chunk))
            self._held.append(chunk)

    def _break_off(self, error: BaseException) -> None:
        self._is_over = True
        self._log.fail(error, self._failures)
        if not isinstance(error, Exception):
            raise error
        self._error = error

    def _released(self, end: type[Exception]) -> bytes:
        if why := self._log.objection():
            raise CallRefused(why)
        if self._held:
            return self._held.popleft()
        raise self._error or end
