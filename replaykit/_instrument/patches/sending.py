"""The one way that a request to a model goes, whichever HTTP client sends it.

A client's patch asks `begin` whether the active run wants a request. If so it runs the `Sending`
that it gets, with a `Client` that can send that request and build that library's responses. This
does what the run's log says: wait, send or serve, and try again. The body then reaches the caller
through a `Tap`, which shows each chunk to the log first, so that the log can object to a request
for a tool before the agent has seen it.
"""

import asyncio
import json
import time
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any
from urllib.parse import urlsplit

from attrs import frozen

from replaykit._instrument.active import Strand, current_strand
from replaykit._instrument.patches.signing import signed_again
from replaykit._instrument.patches.tap import Arrival, Tap
from replaykit._instrument.providers.request import ModelRequest, is_from_sdk, recognise
from replaykit._instrument.request_log import Failures, RequestLog, Served

# A transport may hand the request on to another client.
_SENDING: ContextVar[bool] = ContextVar("replaykit.sending", default=False)


@frozen
class Request:
    method: str
    url: str
    headers: dict[str, str]
    """With their names in lower case."""
    content: bytes | str


class Client(ABC):
    """One request in the terms of one HTTP library. An async one's `send` and `close` are async."""

    failures: Failures

    @abstractmethod
    def send(self, changed: Request | None) -> Any:
        """Send the caller's request, or the changed one. Gives an `Arrival`."""

    @abstractmethod
    def blank_response(self, served: Served) -> Any:
        """A response with that status and those headers, which is yet to be given its body."""

    @abstractmethod
    def deliver(self, response: Any, chunks: Any) -> None:
        """Have a response take its body from an iterator, and close that when it is closed."""

    @abstractmethod
    def close(self, response: Any) -> Any:
        """Let go of the connection of a response that the caller will not get."""

    @abstractmethod
    def failure(self, name: str, has_begun: bool) -> Exception:
        """The library's exception of that class, or the nearest that it has."""


def is_sending() -> bool:
    """Whether this thread or task is in the middle of a request to a model."""
    return _SENDING.get()


def watching_strand() -> Strand | None:
    """The active strand, if its run wants to hear of the request that is about to be sent."""
    strand = current_strand()
    if strand is None or not strand.scope.sees_models or _SENDING.get():
        return None
    return strand


def begin(strand: Strand, request: Request) -> "Sending | None":
    """None if the request is to go straight through."""
    path = urlsplit(request.url).path
    asked = recognise(request.method, path, request.headers, request.content)
    if asked is None:
        if is_from_sdk(request.headers):
            strand.scope.pass_request(f"{request.method} {path}")
        return None
    log = strand.scope.begin_request(strand, asked)
    return Sending(log, request, asked) if log else None


class Sending:
    """One request on its way to a response that the caller can have."""

    def __init__(self, log: RequestLog, request: Request, asked: ModelRequest) -> None:
        self._log = log
        self._request = request
        self._asked = asked

    def run(self, client: Client) -> Any:
        """The client's own kind of response."""
        log = self._log
        while True:
            while seconds := log.delay():
                time.sleep(seconds)
            with _sending(log, client):
                arrival = _serve(log.served, client) if log.served else client.send(self._changed())
            tap = Tap(log, arrival, client.failures)
            try:
                while tap.is_undecided():
                    tap.pull()
                is_final = self._is_final(arrival)
                refusal = tap.refusal() if is_final else None
            except BaseException:
                client.close(arrival.response)
                raise
            if is_final and not refusal:
                return _delivered(client, arrival, tap)
            client.close(arrival.response)
            if refusal:
                arrival = _serve(refusal, client)
                return _delivered(client, arrival, arrival.chunks)

    async def run_async(self, client: Client) -> Any:
        log = self._log
        while True:
            while seconds := log.delay():
                await asyncio.sleep(seconds)
            with _sending(log, client):
                if log.served:
                    arrival = await _serve_async(log.served, client)
                else:
                    arrival = await client.send(self._changed())
            tap = Tap(log, arrival, client.failures)
            try:
                while tap.is_undecided():
                    await tap.pull_async()
                is_final = self._is_final(arrival)
                refusal = tap.refusal() if is_final else None
            except BaseException:
                await client.close(arrival.response)
                raise
            if is_final and not refusal:
                return _delivered(client, arrival, tap)
            await client.close(arrival.response)
            if refusal:
                arrival = await _serve_async(refusal, client)
                return _delivered(client, arrival, arrival.chunks)

    def _is_final(self, arrival: Arrival) -> bool:
        if self._log.should_retry(arrival.headers):
            return False
        self._log.sent()
        return True

    def _changed(self) -> Request | None:
        """The request as the run wants it sent, unless that is as the caller made it."""
        outgoing, request = self._log.outgoing(), self._request
        if outgoing is self._asked:
            return None
        url = urlsplit(request.url)._replace(path=outgoing.path).geturl()
        content = json.dumps(outgoing.body).encode()
        headers = {**request.headers, "content-length": str(len(content))}
        headers = signed_again(request.method, url, headers, content)
        return Request(request.method, url, headers, content)


@contextmanager
def as_model_call() -> Iterator[None]:
    """Count the connections and programs inside the block as a model call's."""
    token = _SENDING.set(True)
    try:
        yield
    finally:
        with suppress(ValueError):  # The garbage collector is closing a coroutine.
            _SENDING.reset(token)


@contextmanager
def _sending(log: RequestLog, client: Client) -> Iterator[None]:
    try:
        with as_model_call():
            yield
    except BaseException as error:
        log.fail(error, client.failures)
        log.sent()
        raise


def _delivered(client: Client, arrival: Arrival, chunks: Any) -> Any:
    if not arrival.is_whole:
        client.deliver(arrival.response, chunks)
    return arrival.response


def _serve(served: Served, client: Client) -> Arrival:
    """A recorded response. If its connection failed, it fails again at the same point."""

    def chunks() -> Iterator[bytes]:
        yield from served.chunks
        if served.failure:
            time.sleep(served.silence)
            raise client.failure(served.failure, has_begun=bool(served.status))

    if not served.status:
        list(chunks())
    return Arrival(client.blank_response(served), served.status, served.headers, chunks())


async def _serve_async(served: Served, client: Client) -> Arrival:
    async def chunks() -> AsyncIterator[bytes]:
        for chunk in served.chunks:
            await asyncio.sleep(0)  # The network would let other tasks run.
            yield chunk
        if served.failure:
            await asyncio.sleep(served.silence)
            raise client.failure(served.failure, has_begun=bool(served.status))

    if not served.status:
        await anext(chunks())
    return Arrival(client.blank_response(served), served.status, served.headers, chunks())
