import gzip
import json

import httpx
import httpx2
import pytest
from adapters.adapter_servers import as_json, serve
from adapters.adapter_stacks import MODEL, asking, claude
from llm.providers import SDK_HTTPX
from replay.trial_helpers import edit, expect, names, record

import replaykit


@pytest.fixture
def hits():
    return []


@pytest.fixture
def url(hits):
    def respond(method, path, body):
        hits.append(path)
        if "missing" in path:
            return as_json({"detail": "No such order."}, 404)
        if "export" in path:
            return 200, {"Content-Encoding": "gzip"}, gzip.compress(b"A-1\nA-2\n")
        status, headers, content = as_json({"ok": True, "number": len(hits) + 7000})
        return status, headers | {"Set-Cookie": "visit=chocolate"}, content

    with serve(respond) as address:
        yield address


@pytest.fixture(params=[httpx, httpx2], ids=lambda library: library.__name__)
def library(request):
    return request.param


@pytest.fixture
def api(library, url):
    with replaykit.wrap(library.Client(base_url=f"{url}/api")) as client:
        yield client


def test_a_request_is_named_by_its_route_and_its_method_gives_the_effect(api):
    @replaykit.agent
    def agent(message: str):
        api.get("/v2/purge/17/items/B-4", params={"id": "x", "tag": ["a", "b"]})
        api.post("/search", data={"q": "late"})
        api.post("/uploads", data={"kind": "photo"}, files={"file": ("a.txt", b"Dented.")})
        return "Done."

    golden = record(agent)
    assert [(c.name, golden.tools[c.name].effect, c.args) for c in golden.tool_calls] == [
        (
            "GET /v2/purge/{id}/items/{id2}",
            "read",
            {"id": "17", "id2": "B-4", "query_id": "x", "tag": ["a", "b"]},
        ),
        ("POST /search", "write", {"q": "late"}),
        (
            "POST /uploads",
            "write",
            {"kind": "photo", "file": {"filename": "a.txt", "content": "Dented."}},
        ),
    ]
    expect("pass")


def test_headers_and_credentials_are_not_stored(api):
    api.headers["X-Tenant"], api.auth = "marzipan", ("ada", "liquorice")
    golden = record(replaykit.agent(lambda message: api.get("/me?api_key=butterscotch").text))
    for word in ("marzipan", "liquorice", "butterscotch", "chocolate", "Basic"):
        assert word not in repr(golden) + replaykit.load("story").path.read_text()
    assert expect("pass").run.output == golden.output


def test_an_id_that_the_api_minted_is_followed_into_a_path(api):
    @replaykit.agent
    def agent(message: str):
        number = api.post("/tickets", json={"subject": "Late"}).json()["number"]
        api.delete(f"/tickets/{number}")
        return "Closed."

    record(agent)
    assert expect("pass", mode="live").run.tool_calls[1].args == {"id": "7003"}


@pytest.mark.parametrize("in_hook", [False, True])
def test_an_error_status_is_raised_again(api, library, hits, in_hook):
    api.event_hooks["response"] = [library.Response.raise_for_status] * in_hook

    @replaykit.agent
    def agent(message: str):
        with pytest.raises(library.HTTPStatusError) as raised:
            api.get("/missing").raise_for_status()
        return f"{raised.value.request.method} gave {raised.value.response.status_code}"

    record(agent)
    assert expect("pass").run.output == "GET gave 404"
    assert len(hits) == 1


def test_a_transport_error_is_raised_again(library):
    def refuse(request):
        raise library.ConnectError("refused")

    api = replaykit.wrap(library.Client(transport=library.MockTransport(refuse)))

    @replaykit.agent
    def agent(message: str):
        with pytest.raises(library.ConnectError) as raised:
            api.get("http://127.0.0.1/orders")
        return f"{raised.value} at {raised.value.request.url.path}"

    assert record(agent).tool_calls[0].args == {"host": "127.0.0.1"}
    assert expect("pass").run.output == "refused at /orders"


def test_a_compressed_stream_is_recorded_as_it_is_read(library, url, hits):
    @replaykit.agent
    async def agent(message: str):
        api = replaykit.wrap(library.AsyncClient(base_url=url))
        async with api, api.stream("GET", "/export") as response:
            return ", ".join([line async for line in response.aiter_lines()])

    assert record(agent).output == expect("pass").run.output == "A-1, A-2"
    assert len(hits) == 1


def test_a_fake_can_give_a_status(api):
    record(replaykit.agent(lambda message: str(api.get("/stock").status_code)))
    edit(tools={"GET /stock": {"returns": {"status_code": 503}}})
    assert replaykit.replay(mode="live").trials[0].run.output == "503"


def test_an_excluded_route_is_never_requested(api, hits):
    record(replaykit.agent(lambda message: api.post("/refunds").text))
    edit(tools={"POST /refunds": {"use": "excluded"}})
    expect("fail", "excluded", mode="live")
    assert len(hits) == 1


def test_a_request_to_a_path_that_models_also_use_is_a_call(api, hits):
    body = {"to": "Ada", "messages": ["Your refund is on its way."]}
    golden = record(replaykit.agent(lambda message: api.post("/v1/messages", json=body).text))
    assert (names(golden), golden.model_calls) == (["POST /v1/messages"], ())
    assert json.loads(expect("pass").run.output)["ok"]
    assert len(hits) == 1


def test_a_model_that_shares_the_client_is_not_a_tool(model, url, exits):
    shared = exits.enter_context(replaykit.wrap(SDK_HTTPX.Client()))
    client = claude(model, http_client=shared)

    @replaykit.agent
    def agent(message: str):
        stock = shared.get(f"{url}/stock").text
        return client.messages.create(model=MODEL, max_tokens=99, messages=asking(stock))

    model.say("In stock.")
    assert names(record(agent)) == ["GET /stock"]
    expect("pass")
    assert len(model.requests) == 2
