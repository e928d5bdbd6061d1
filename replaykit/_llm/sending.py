"""The one way that a request to a model goes, whichever HTTP client sends it.

A client's patch asks `begin` whether the active run wants a request. If so it runs the `Sending`
that it gets, with a `Client` that can send that request and build that library's responses. This
does what the run's log says: wait, send or serve, and try again. The body then reaches the caller
through a `_Tap`, which shows each chunk to the log first, so that the log can object to a request
for a tool before the agent has seen it.
"""

import asyncio
import json
import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from types import ModuleType
from typing import Any, Self
from urllib.parse import urlsplit
from weakref import WeakKeyDictionary

from attrs import evolve, frozen

from replaykit._errors import CallRefused
from replaykit._intercept.context import (
    RunContext,
    Session,
    as_model_call,
    current_context,
    is_sending,
)
from replaykit._intercept.patches import Function, replace_once
from replaykit._llm.api import Address
from replaykit._llm.bedrock import signed
from replaykit._llm.request import ModelRequest, is_from_sdk, recognise
from replaykit._llm.request_log import Failures, RequestLog, Served


@frozen
class Request:
    """An HTTP request, in no library's own terms."""

    method: str
    url: str
    headers: dict[str, str]
    """With their names in lower case."""
    content: bytes | str


@frozen
class Arrival:
    """A response whose body has yet to reach the caller."""

    response: Any
    """The client's own object."""
    status: int
    headers: Mapping[str, str]
    chunks: Any
    """An iterator of the body's bytes. An async client's is async."""
    address: Address | None = None
    """Where the request went, with the headers that the client added on the way."""
    is_whole: bool = False
    """Whether the client has read the body already, so that we cannot hold any of it back."""
    decode: Callable[[bytes], bytes] = bytes
    """What decompresses the chunks, if the client does that later."""


class Client(ABC):
    """One request in the terms of one HTTP library. An async one's `send` and `close` are async."""

    failures: Failures

    @abstractmethod
    def send(self, changed: Request | None) -> Any:
        """Send the caller's request, or the changed one, and return an `Arrival`."""

    @abstractmethod
    def blank_response(self, served: Served) -> Any:
        """Return a response with that status and those headers, and no body yet."""

    @abstractmethod
    def deliver(self, response: Any, chunks: Any) -> None:
        """Have a response take its body from an iterator, and close that when it is closed."""

    @abstractmethod
    def close(self, response: Any) -> Any:
        """Let go of the connection of a response that the caller will not get."""

    @abstractmethod
    def failure(self, name: str, has_begun: bool) -> Exception:
        """Return the library's exception of that class, or the nearest that it has."""


def watching_context() -> RunContext | None:
    """Return the active context, if its run wants to hear of the request about to be sent."""
    context = current_context()
    if context is None or not context.session.sees_models or is_sending():
        return None
    return context


def begin(context: RunContext, request: Request) -> "Sending | None":
    """Offer a request to the active run. Return None if it is to go straight through."""
    path = urlsplit(request.url).path
    asked = recognise(request.method, path, request.headers, request.content)
    if asked is None:
        if is_from_sdk(request.headers):
            context.session.pass_request(f"{request.method} {path}")
        return None
    log = context.session.begin_request(context, asked)
    return Sending(log, request, asked) if log else None


class Sending:
    """One request on its way to a response that the caller can have."""

    def __init__(self, log: RequestLog, request: Request, asked: ModelRequest) -> None:
        self._log = log
        self._request = request
        self._asked = asked

    def run(self, client: Client) -> Any:
        """Send or serve the request until its response is final, and return the client's object."""
        log = self._log
        while True:
            while seconds := log.delay():
                time.sleep(seconds)
            with _logging_failure(log, client):
                arrival = (
                    _serve(log.served, client)
                    if log.served
                    else client.send(self._changed_request())
                )
            tap = _Tap(log, arrival, client.failures)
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
        """Do the same as `run`, for an async client."""
        log = self._log
        while True:
            while seconds := log.delay():
                await asyncio.sleep(seconds)
            with _logging_failure(log, client):
                if log.served:
                    arrival = await _serve_async(log.served, client)
                else:
                    arrival = await client.send(self._changed_request())
            tap = _Tap(log, arrival, client.failures)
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
        """Check that the log wants no further try, and if so let it drop the body."""
        if self._log.should_retry(arrival.headers):
            return False
        if arrival.address:
            self._log.address = self._reusable(arrival.address)
        self._log.sent()
        return True

    def _reusable(self, sent: Address) -> Address | None:
        """Return what it takes to ask the agent's model again, or None if we cannot sign that."""
        asked, url = self._asked, sent.url
        signer = _signer_of(sent.headers)
        if signer is None and _credential(sent.headers.get("authorization", "")):
            return None
        if self._log.request.path != asked.path:  # The trial put another model into it.
            url = urlsplit(url)._replace(path=asked.path).geturl()
        settings = {key: asked.body[key] for key in asked.api.kept_settings if key in asked.body}
        return evolve(sent, url=url, signer=signer, model=asked.model, settings=settings)

    def _changed_request(self) -> Request | None:
        """Return the request as the run wants it sent, or None if that is as the caller made it."""
        outgoing, request = self._log.outgoing(), self._request
        if outgoing is self._asked:
            return None
        url = urlsplit(request.url)._replace(path=outgoing.path).geturl()
        content = json.dumps(outgoing.body).encode()
        headers = {**request.headers, "content-length": str(len(content))}
        headers = signed(_signer_of(headers), url, headers, content)
        return Request(request.method, url, headers, content)


@contextmanager
def _logging_failure(log: RequestLog, client: Client) -> Iterator[None]:
    """Mark a block as the sending of a model call, and log any exception that it raises."""
    try:
        with as_model_call():
            yield
    except BaseException as error:
        log.fail(error, client.failures)
        log.sent()
        raise


def _delivered(client: Client, arrival: Arrival, chunks: Any) -> Any:
    """Return the client's response, reading its body from *chunks*."""
    if not arrival.is_whole:
        client.deliver(arrival.response, chunks)
    return arrival.response


def _serve(served: Served, client: Client) -> Arrival:
    """Return a recorded response. If its connection failed, it fails again at the same point."""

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


class _Tap:
    """An iterator of a body's chunks, sync or async, that shows each to the log first.

    A response that is not a stream is read to its end at once. A stream is read ahead only for as
    long as the log might still have it sent again. From then on a chunk is fetched when the caller
    asks for one, so the stream arrives as it would without us: the same bytes, and the same
    exception at the same point.
    """

    def __init__(self, log: RequestLog, arrival: Arrival, failures: Failures) -> None:
        self._log = log
        self._arrival = arrival
        self._failures = failures
        self._held: deque[bytes] = deque()
        self._is_over = False
        self._error: Exception | None = None
        log.begin(arrival.status, arrival.headers)

    def is_undecided(self) -> bool:
        """Check whether we must read on before the caller can be given the response."""
        if self._is_over:
            return False
        if self._arrival.is_whole or not self._log.is_stream:
            return True
        reading = self._log.reading
        return self._log.holds_back and not reading.has_begun and not reading.error

    def refusal(self) -> Served | None:
        """Return an error response if all of the body is here and the log objects to it."""
        why = self._log.objection() if self._is_over else None
        return Served.refusal(why) if why else None

    def pull(self) -> None:
        """Fetch the next chunk, and hold it for the caller."""
        self._log.is_waiting = True
        try:
            chunk = next(self._arrival.chunks, None)
        except BaseException as error:
            self._break_off(error)
        else:
            self._take(chunk)

    async def pull_async(self) -> None:
        self._log.is_waiting = True
        try:
            chunk = await anext(self._arrival.chunks, None)
        except BaseException as error:
            self._break_off(error)
        else:
            self._take(chunk)

    def __iter__(self) -> Self:
        return self

    def __aiter__(self) -> Self:
        return self

    def __next__(self) -> bytes:
        if not self._held and not self._is_over:
            self.pull()
        return self._next_for_caller(StopIteration)

    async def __anext__(self) -> bytes:
        if not self._held and not self._is_over:
            await self.pull_async()
        return self._next_for_caller(StopAsyncIteration)

    def close(self) -> None:
        self._log.end()

    async def aclose(self) -> None:
        self._log.end()
        with suppress(AttributeError, RuntimeError):  # It is no generator, or is still running.
            await self._arrival.chunks.aclose()

    def _take(self, chunk: bytes | None) -> None:
        """Show a chunk to the log and hold it. None is the end of the body."""
        if chunk is None:
            self._is_over = True
            self._log.finish()
        else:
            self._log.feed(self._arrival.decode(chunk))
            self._held.append(chunk)

    def _break_off(self, error: BaseException) -> None:
        """Log a failure, to be raised after the held chunks. A cancellation is raised at once."""
        self._is_over = True
        self._log.fail(error, self._failures)
        if not isinstance(error, Exception):
            raise error
        self._error = error

    def _next_for_caller(self, end: type[Exception]) -> bytes:
        """Return the next held chunk, or raise the objection, the failure or *end*."""
        if why := self._log.objection():
            raise CallRefused(why)
        if self._held:
            return self._held.popleft()
        raise self._error or end


# Signing a request to AWS again, after a trial has changed it or for a question of our own.
#
# The signature covers the path and the body. boto3, and the AWS clients of the model SDKs, all sign
# with botocore before they send, so during a test run we keep the signers that they use.

_SIGNERS: WeakKeyDictionary[Session, dict[str, Any]] = WeakKeyDictionary()
"""For each trial, by the credential that a signature names: a key's id, a region and a service."""


def patch_aws_signers(module: ModuleType) -> None:
    """Patch botocore's signers, so that a trial can keep them."""
    for name in ("SigV4Auth", "CrtSigV4Auth"):
        if signer := vars(module).get(name):
            replace_once(signer, "add_auth", _add_auth)


def _signer_of(headers: Mapping[str, str]) -> Any:
    """Return the signer that signed a request in this run, or None."""
    context = current_context()
    signers = _SIGNERS.get(context.session, {}) if context else {}
    return signers.get(_credential(headers.get("authorization", "")))


def _add_auth(add_auth: Function, signer: Any, /, request: Any) -> None:
    """Sign a request as botocore does, and keep the signer if a trial is active."""
    context = current_context()
    if context is None or not context.session.is_test_run:
        add_auth(signer, request)
        return
    if (
        context.session.is_offline
        and signer.credentials is None
        and "bedrock" in signer._service_name
    ):
        return  # It is never sent, so it needs no credentials.
    add_auth(signer, request)
    if credential := _credential(request.headers.get("Authorization") or ""):
        _SIGNERS.setdefault(context.session, {})[credential] = signer


def _credential(authorization: str) -> str:
    """Return the key's id, day, region and service that an AWS signature names."""
    return authorization.partition("Credential=")[2].partition(",")[0]
