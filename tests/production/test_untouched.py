"""Decorated code behaves as it would without us, with capture on or off."""

import asyncio
import collections.abc
import gc
import gzip
import inspect
import json
import os
import pickle
import tracemalloc

import cloudpickle
import httpx
import pytest
from production.counter import threads

import replaykit


def test_decorated_functions_survive_cloudpickle_and_stay_guarded():
    @replaykit.tool
    def send(text):
        with open("sent", "a") as file:
            return file.write(text)

    @replaykit.tool
    async def look(number):
        return number

    @replaykit.agent
    def sender(message: str):
        return str(pickle.loads(cloudpickle.dumps(send))(message))

    sender_copy, look_copy = pickle.loads(cloudpickle.dumps([sender, look]))
    assert (sender_copy("Hi"), asyncio.run(look_copy(7))) == ("2", 7)

    with replaykit.record("send"):
        sender("Hi")
    os.remove("sent")
    replaykit.replay("send", agent=sender, mode="dry").assert_passed()
    assert not os.path.exists("sent")


@pytest.mark.parametrize("decorate", [replaykit.agent, replaykit.tool])
@pytest.mark.parametrize("until", ["the loop ends", "it is collected"])
def test_an_abandoned_async_stream_closes_quietly(decorate, until, caplog):
    cleaned, held = [], []

    @decorate
    async def chat(message: str):
        try:
            yield "a"
        finally:
            await asyncio.sleep(0)
            cleaned.append(message)

    async def main():
        cycle = [chat("Hi")]
        cycle.append(cycle)
        await anext(cycle[0])
        if until == "the loop ends":
            held.append(cycle)
        del cycle
        gc.collect(0)
        for _ in range(5):
            await asyncio.sleep(0)

    asyncio.run(main())

    assert (cleaned, caplog.text) == (["Hi"], "")


def shared_table():
    prices = {f"sku{number}": {"price": number} for number in range(2000)}
    return [{"id": number, "prices": prices} for number in range(2000)]


def doubling():
    value = [1]
    for _ in range(50):
        value = [value, value]
    return value


@pytest.mark.parametrize("make", [shared_table, doubling])
def test_capture_stops_copying_at_its_limit(make):
    value = make()

    @replaykit.tool
    def search(within):
        return value

    @replaykit.agent
    def searcher(message: str):
        search(value)
        yield value
        yield "Done."

    with replaykit.capture(sample=1):
        tracemalloc.start()
        assert [each is value for each in searcher("Go")] == [True, False]
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()

    assert peak < 32 * 2**20
    assert [each["whole"] for each in threads()] == [False]


class Compressed(httpx.SyncByteStream, httpx.AsyncByteStream):
    def __init__(self, body):
        self.pieces = [body[:12], body[12:-4], body[-4:]]

    def __iter__(self):
        return iter(self.pieces)

    async def __aiter__(self):
        for piece in self.pieces:
            yield piece


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize("kind", ["application/json", "text/event-stream"])
def test_raw_bytes_stay_raw_and_the_call_is_still_seen(kind, is_async):
    said = json.dumps({"id": "c", "model": "answering", "choices": []})
    body = gzip.compress((said if "json" in kind else f"data: {said}\n\n").encode())
    headers = {"content-type": kind, "content-encoding": "gzip"}
    transport = httpx.MockTransport(
        lambda request: httpx.Response(200, headers=headers, stream=Compressed(body))
    )
    url, asked = "http://model.test/v1/chat/completions", {"model": "m", "messages": []}

    def forward():
        with httpx.Client(transport=transport).stream("POST", url, json=asked) as response:
            return b"".join(response.iter_raw())

    async def forward_async():
        client = httpx.AsyncClient(transport=transport)
        async with client.stream("POST", url, json=asked) as response:
            return b"".join([chunk async for chunk in response.aiter_raw()])

    @replaykit.agent
    def gateway(message: str):
        assert (asyncio.run(forward_async()) if is_async else forward()) == body
        return "Forwarded."

    with replaykit.capture(sample=0):
        gateway("Hi")
    with replaykit.record("gateway") as recording:
        gateway("Hi")
    assert [call.model for call in recording.scenario.golden.model_calls] == ["answering"]


class Store:
    def __init__(self):
        self.deleted = []

    def delete(self, key):
        self.deleted.append(key)

    def __delitem__(self, key):
        self.delete(key)

    def __or__(self, other):
        return [self, other]

    def __next__(self):
        return 1

    def __await__(self):
        yield from ()
        return self

    async def __aiter__(self):
        yield 1

    def __fspath__(self):
        return "store.db"


def test_a_wrapped_client_keeps_its_protocols_and_stays_wrapped():
    store = replaykit.wrap(Store())

    async def use():
        return await store, [each async for each in store]

    del store["a"]
    awaited, items = asyncio.run(use())

    assert (store.deleted, items, next(store), os.fspath(store)) == (["a"], [1], 1, "store.db")
    assert awaited is store
    assert (store | 1)[0] is store


def test_an_operator_of_a_built_in_base_works_too():
    class Cache(dict):
        def flush(self): ...

        def __delitem__(self, key):
            super().__delitem__(key)

    class Client:
        cache = Cache(a=1, b=2)

    cache = replaykit.wrap(Client()).cache
    del cache["a"]

    assert cache | {"c": 3} == {"b": 2, "c": 3}


def test_a_wrapped_client_gains_no_protocol():
    class Plain:
        def get(self): ...

    client = replaykit.wrap(Plain())

    assert not callable(client)
    assert not inspect.isawaitable(client)
    assert not isinstance(client, collections.abc.Iterable | collections.abc.Sized)
