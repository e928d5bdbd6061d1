"""Our own questions, asked where the agent asks its own or where a provider's variables say."""

import asyncio
import base64
import json
import os
import re
from contextlib import contextmanager

import anthropic
import openai
import pytest
from llm import clients
from llm.providers import HTTP, SDK_HTTPX, Response, ask, claude, message, provider, request

import replaykit
from replaykit._intercept.context import current_context
from replaykit._llm.client import Images, NoAnswer, Spent, agents_model, object_schema, usual_model
from replaykit._replay.throttle import Pace, Throttle
from replaykit._suite.project import Settings
from replaykit.testing import ScriptedModel

SCHEMA = object_schema(n={"type": "integer"})
SEVEN = '{"n": 7}'
PNG = b"\x89PNG\r\n" + bytes(99)
# One body in which each API finds the answer, and ten tokens of input.
ANSWER = {
    **message(SEVEN),
    "choices": [{"message": {"content": SEVEN}, "finish_reason": "stop"}],
    "candidates": [{"content": {"parts": [{"text": SEVEN}]}, "finishReason": "STOP"}],
    "usageMetadata": {"promptTokenCount": 10},
    "status": "completed",
    "steps": [{"type": "model_output", "content": [{"type": "text", "text": SEVEN}]}],
    "output": [{"type": "message", "content": [{"type": "output_text", "text": SEVEN}]}],
    "message": {"content": SEVEN},
    "done": True,
    "prompt_eval_count": 10,
    "usage": dict.fromkeys(["input_tokens", "prompt_tokens", "total_input_tokens"], 10),
}
CONVERSE = {
    "output": {"message": {"content": [{"text": SEVEN}]}},
    "stopReason": "end_turn",
    "usage": {"inputTokens": 10},
}


@pytest.fixture(autouse=True)
def _no_provider_variables(monkeypatch):
    for name in list(os.environ):
        if re.match(r"ANTHROPIC|OPENAI|AZURE|GOOGLE|GEMINI|AWS_(?!EC2)|OLLAMA", name):
            monkeypatch.delenv(name)


@contextmanager
def answering(agents=lambda body: ANSWER):
    """A provider that answers our question on any API, and the agent's with *agents*."""

    def respond(body):
        if "How many?" not in json.dumps(body):
            return agents(body)
        return CONVERSE if server.seen[-1][0].endswith("/converse") else ANSWER

    with provider(respond) as server:
        yield server


def found_after(work, model=None, **replay):
    """The agent's model, after a recording of *work* or else after a trial with those options."""
    logs = []

    @replaykit.agent
    def agent(text: str) -> str:
        work()
        logs[:] = current_context().session.traffic.logs
        return "Done."

    with replaykit.record("case"):
        agent("Hello.")
    if replay:
        replaykit.replay(agent=agent, **replay)
    return agents_model(logs, model, Settings())


def check_question(model, server):
    """Ask with an image, and return the path, the headers and the body that were sent."""
    spent, images = Spent(), Images([PNG])
    images.labelled(base64.b64encode(PNG).decode())
    assert model.ask("How many?", SCHEMA, images=images.shown, spent=spent) == {"n": 7}
    assert spent.tokens == 10
    (path, body), (headers, content) = server.seen[-1], server.raw[-1]
    assert images.shown[0].base64.encode() in content
    assert content.count(b"additionalProperties") == 2
    assert "stream" not in path.lower()
    assert not body.get("stream")
    assert "dummy" not in model.identity
    return path, headers, body


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("name", clients.CLIENTS)
def test_the_agents_model_is_asked_with_its_credentials(name, stream):
    client, respond = clients.CLIENTS[name]
    with answering(lambda body: respond(body, stream)) as server:
        model = found_after(lambda: client(server, "sent to", stream))
        _, headers, _ = check_question(model, server)
    assert name == "ollama" or "dummy" in str(headers)


@pytest.mark.parametrize("api", ["chat", "responses"])
def test_openais_apis_are_each_asked_in_their_own_form(api):
    with answering() as server:
        client = openai.OpenAI(base_url=server.url, api_key="dummy", http_client=HTTP)
        sent = {"model": "small", "extra_headers": {"Idempotency-Key": "1", "X-Team": "shop"}}
        work = {
            "chat": lambda: client.chat.completions.create(messages=[], **sent),
            "responses": lambda: client.responses.create(input="Hi", **sent),
        }
        path, headers, _ = check_question(found_after(work[api]), server)
    assert path == server.seen[0][0]
    assert (headers["Authorization"], headers["X-Team"]) == ("Bearer dummy", "shop")
    assert "Idempotency-Key" not in headers


def test_azures_deployment_is_kept_when_a_trial_tries_another_model():
    with answering() as server:
        client = openai.AzureOpenAI(
            azure_endpoint=server.url,
            azure_deployment="ours",
            api_key="dummy",
            api_version="1",
            http_client=HTTP,
        )
        model = found_after(
            lambda: client.chat.completions.create(model="small", messages=[]),
            "small",
            models=["big"],
        )
        path, headers, body = check_question(model, server)
    assert "/big/" in server.seen[1][0]
    assert path == "/openai/deployments/ours/chat/completions?api-version=1"
    assert (headers["api-key"], body["model"]) == ("dummy", "small")


def test_claude_on_vertex_is_named_in_the_path():
    with answering() as server:
        client = anthropic.AnthropicVertex(
            base_url=server.url, region="r", project_id="p", access_token="dummy", http_client=HTTP
        )
        path, _, body = check_question(found_after(lambda: ask(client, "Hi"), "other"), server)
    assert path.endswith("/anthropic/models/other:rawPredict")
    assert "anthropic_version" in body
    assert "model" not in body


def test_a_question_to_aws_has_a_valid_signature():
    from botocore.auth import SigV4Auth
    from botocore.awsrequest import AWSRequest
    from botocore.credentials import Credentials

    with answering(lambda body: {"generation": "Hi."}) as server:
        model = found_after(lambda: clients.invoke(server, "meta.llama:0", {"prompt": "Hi"}, False))
        path, headers, _ = check_question(model, server)
    names = re.search(r"SignedHeaders=([^,]+)", headers["Authorization"])[1].split(";")
    sent = AWSRequest("POST", server.url + path, {n: headers[n] for n in names}, server.raw[-1][1])
    sent.context["timestamp"] = headers["X-Amz-Date"]
    signer = SigV4Auth(Credentials("dummy", "dummy"), "bedrock", "us-east-1")
    signed = signer.string_to_sign(sent, signer.canonical_request(sent))
    assert headers["Authorization"].endswith(signer.signature(signed, sent))


def test_credentials_that_the_client_adds_while_it_sends_are_used():
    async def work():
        async with SDK_HTTPX.AsyncClient(auth=("me", "dummy"), trust_env=False) as client:
            await client.post(f"{server.url}/v1/messages", json=request("Hi"))

    with answering() as server:
        model = found_after(lambda: asyncio.run(work()))
        model.ask("How many?", SCHEMA)
    assert server.raw[1][0]["Authorization"] == server.raw[0][0]["Authorization"]


def test_the_main_models_provider_is_asked_and_not_a_guardrails():
    with answering() as main, answering() as guard:
        model = found_after(
            lambda: (ask(claude(main), "Hi"), ask(claude(guard), "Hi", model="guard")), "small"
        )
        model.ask("How many?", SCHEMA)
    assert (len(main.seen), len(guard.seen)) == (2, 1)


def test_a_scripted_model_is_no_judge():
    with ScriptedModel(["Hi."]) as scripted:
        assert found_after(lambda: ask(claude(scripted), "Hi")) is None


def test_a_host_that_only_a_mock_transport_stood_for_is_not_asked():
    mock = SDK_HTTPX.MockTransport(lambda request: SDK_HTTPX.Response(200, json=message("Hi.")))
    with answering() as server:
        http_client = SDK_HTTPX.Client(transport=mock)
        client = anthropic.Anthropic(base_url=server.url, api_key="dummy", http_client=http_client)
        assert found_after(lambda: ask(client, "Hi")) is None


def test_a_request_that_failed_or_was_served_gives_no_model():
    with answering(lambda body: Response({"error": "No."}, 401)) as server:
        url = f"{server.url}/v1/messages"
        assert found_after(lambda: HTTP.post(url, json=request("Hi"))) is None
    replaykit.load("case").path.parent.rename("old")
    with answering() as server:
        assert found_after(lambda: ask(claude(server), "Hi"), mode="offline") is None


AWS = "AWS_REGION AWS_ACCESS_KEY_ID AWS_SECRET_ACCESS_KEY"


@pytest.mark.parametrize(
    ("endpoint", "model", "base_url", "keys", "path"),
    [
        ("messages", "m", "ANTHROPIC_BASE_URL", "ANTHROPIC_API_KEY", "/v1/messages"),
        ("messages?stream", "anthropic.m", "AWS_ENDPOINT_URL", AWS, "/model/anthropic.m/invoke"),
        ("chat/completions", "m", "OPENAI_BASE_URL", "OPENAI_API_KEY", "/chat/completions"),
        ("responses", "m", "AZURE_OPENAI_ENDPOINT", "AZURE_OPENAI_API_KEY", "/v1/responses"),
        ("generateContent", "m", "GOOGLE_GEMINI_BASE_URL", "GEMINI_API_KEY", "/m:generateContent"),
        ("interactions", "m", "GOOGLE_GEMINI_BASE_URL", "GOOGLE_API_KEY", "/v1beta/interactions"),
        ("converse", "a.m:0", "AWS_ENDPOINT_URL", AWS, "/model/a.m%3A0/converse"),
        ("invoke", "a.m", "AWS_ENDPOINT_URL", "AWS_REGION AWS_BEARER_TOKEN_BEDROCK", "/converse"),
        ("api/generate", "m", "OLLAMA_HOST", "OLLAMA_API_KEY", "/api/chat"),
    ],
)
def test_the_usual_variables_give_a_model(monkeypatch, endpoint, model, base_url, keys, path):
    assert usual_model(f"POST {endpoint}", model, Settings()) is None
    with answering() as server:
        monkeypatch.setenv(base_url, server.url)
        for key in keys.split():
            monkeypatch.setenv(key, "dummy")
        used, headers, _ = check_question(
            usual_model(f"POST {endpoint}", model, Settings()), server
        )
    assert used.endswith(path)
    assert "dummy" in str(headers)


def test_the_key_that_offline_mode_makes_up_is_no_key(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "offline")
    assert usual_model("POST responses", "m", Settings()) is None


@pytest.fixture
def usual(monkeypatch):
    def model_at(server, endpoint="messages"):
        for name in ("ANTHROPIC_BASE_URL", "OLLAMA_HOST"):
            monkeypatch.setenv(name, server.url)
        monkeypatch.setenv("ANTHROPIC_API_KEY", "dummy")
        return usual_model(f"POST {endpoint}", "small", Settings())

    return model_at


LONG = "The parcel left the depot with the driver. " * 600


@pytest.mark.parametrize(
    ("usage", "is_cut"),
    [
        ({"input_tokens": 2050}, True),
        ({"input_tokens": 5500}, False),
        ({"input_tokens": 9, "cache_read_input_tokens": 5500}, False),
        ({}, False),
    ],
)
def test_an_answer_to_a_prompt_that_the_server_cut_is_no_answer(usual, usage, is_cut):
    with provider(lambda body: {**ANSWER, "usage": usage}) as server:
        if is_cut:
            with pytest.raises(NoAnswer, match="cut the prompt"):
                usual(server).ask(LONG, SCHEMA)
        else:
            assert usual(server).ask(LONG, SCHEMA) == {"n": 7}


def test_ollama_is_asked_for_a_context_that_holds_the_prompt(usual):
    with provider(lambda body: {**ANSWER, "prompt_eval_count": 5500}) as server:
        for prompt in ("How many?", LONG):
            usual(server, "api/chat").ask(prompt, SCHEMA)
    assert [body["options"] for _, body in server.seen] == [{}, {"num_ctx": 16384}]


def test_many_large_images_stay_within_a_requests_limit(usual):
    photos = [b"\xff\xd8\xff" + bytes([n]) * 3_000_000 for n in range(9)]
    images = Images([])
    images.labelled([base64.b64encode(photo).decode() for photo in photos])
    with provider(lambda body: ANSWER) as server:
        usual(server).ask("How many?", SCHEMA, images=images.shown)
    assert 10_000_000 < len(server.raw[0][1]) < 20_000_000
    assert len(images.shown) + len(images.left_out) == 9


def test_a_refusal_slows_the_whole_replay_and_its_budget_holds(usual):
    throttle = Throttle(concurrency=4, budget=1)
    pace = Pace(throttle)
    throttle.join(pace)
    busy = [Response({}, 429, headers={"retry-after-ms": wait}) for wait in ("1", "5000")]
    replies = [busy[0], ANSWER, busy[1]]
    with provider(lambda body: replies.pop(0)) as server:
        assert usual(server).ask("How many?", SCHEMA, pace=pace) == {"n": 7}
        assert (pace.refusals, throttle.limit) == (1, 1)
        with pytest.raises(NoAnswer, match="429"):
            usual(server).ask("How many?", SCHEMA, pace=pace)


def test_a_providers_word_that_a_retry_is_useless_is_heeded(usual):
    refusal = Response({}, 500, headers={"x-should-retry": "false"})
    with provider(lambda body: refusal) as server, pytest.raises(NoAnswer, match="500"):
        usual(server).ask("How many?", SCHEMA)
    assert len(server.seen) == 1
