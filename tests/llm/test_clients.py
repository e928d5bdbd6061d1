"""What holds for the traffic of httpx holds for every other client and API."""

import asyncio
import json
import subprocess
import sys
from importlib.metadata import version

import pytest
from llm.clients import (
    ARGS,
    BEDROCK_MODEL,
    CLIENTS,
    bedrock,
    converse,
    converse_provider,
    frames,
    invoke,
)
from llm.providers import HTTP, Response, message, provider, request, streamed, text_events
from replay.trial_helpers import expect, mail_tool, record

import replaykit


@pytest.fixture(params=[False, True], ids=["whole", "streamed"])
def stream(request):
    return request.param


def mailer(ask, server, stream, tools):
    @replaykit.agent
    def agent(text: str) -> str:
        result = tools["send_mail"](**ask(server, None, stream))
        return ask(server, result, stream)

    return agent


@pytest.mark.parametrize("name", CLIENTS)
def test_a_conversation_is_recorded_counted_and_served_offline(name, stream):
    ask, answer = CLIENTS[name]
    send_mail, sent = mail_tool()
    with provider(lambda body: answer(body, stream)) as server:
        golden = record(mailer(ask, server, stream, {"send_mail": send_mail}))
        report = replaykit.replay(mode="dry", trials=3, concurrency=1, max_tokens=20)

    first, second = golden.model_calls
    assert [(each.name, each.args) for each in first.tool_requests] == [("send_mail", ARGS)]
    assert (second.text, second.input_tokens, second.output_tokens) == ("Sent.", 10, 5)
    assert first.stop_reason
    assert (golden.instructions, golden.offered[0].wrapped_as) == ("Be brief.", "send_mail")
    is_too_new = version("genai-prices").startswith("0.0.") and golden.cost is None
    assert name == "ollama" or is_too_new or golden.cost > 0
    assert "over the budget" in report.stopped
    assert expect("pass", mode="offline").run.output == "Sent."
    assert len(sent) == 1


@pytest.mark.parametrize("name", CLIENTS)
def test_a_tool_that_is_not_wrapped_does_not_execute(name, stream):
    ask, answer = CLIENTS[name]
    sent = []
    tools = {"send_mail": lambda to: sent.append(to) or f"sent to {to}"}
    with provider(lambda body: answer(body, stream)) as server:
        with pytest.warns(replaykit.ReplaykitWarning, match="send_mail"):
            record(mailer(ask, server, stream, tools))
        expect("error", "send_mail, which is not wrapped")
    assert len(sent) == 1


@pytest.mark.parametrize("name", ["converse", "ollama"])
def test_a_tool_is_seen_in_a_stream_that_a_proxy_has_mislabelled(name):
    ask, answer = CLIENTS[name]
    with provider(lambda body: Response(answer(body, True).body)) as server:
        with pytest.warns(replaykit.ReplaykitWarning, match="send_mail"):
            record(mailer(ask, server, True, {"send_mail": lambda to: f"sent to {to}"}))
        expect("error", "send_mail, which is not wrapped")


def test_a_secret_in_bedrocks_frames_is_not_stored():
    key = "sk-ant-A1b2C3d4E5f6G7h8I9j0"
    chunks = [("chunk", {"generation": piece}) for piece in (key[:9], key[9:])]

    @replaykit.agent
    def agent(text: str) -> int:
        return len(list(invoke(server, "meta.llama3-70b-instruct-v1:0", {"prompt": text}, True)))

    with provider(lambda body: frames(*chunks)) as server:
        [exchange] = record(agent).exchanges
    assert exchange.texts == ("<secret:1>",)
    assert key[9:] not in repr(exchange)
    assert expect("pass", mode="offline").run.output == 2


def test_bedrocks_throttling_is_waited_out(stream, project):
    (project / "pyproject.toml").write_text("[tool.replaykit]\nthrottle_budget = 0.1")
    busy = {"type": "throttlingException", "message": "Too many requests."}
    queued = []
    with provider(
        lambda body: queued.pop() if queued else converse_provider(body, stream)
    ) as server:
        record(mailer(converse, server, stream, {"send_mail": mail_tool()[0]}))
        queued.append(frames((busy["type"], {"error": busy})) if stream else Response(busy, 429))
        assert expect("pass").throttled == 1


def test_boto3_raises_the_same_errors_offline_and_needs_no_credentials():
    busy = {"type": "modelStreamErrorException", "message": "It broke."}
    responses = [
        Response({"message": "No."}, 403, headers={"x-amzn-ErrorType": "AccessDeniedException"}),
        frames((busy["type"], {"error": busy})),
    ]

    @replaykit.agent
    def agent(text: str) -> list:
        errors = []
        for _ in responses:
            try:
                list(client.converse_stream(modelId=BEDROCK_MODEL, messages=[])["stream"])
            except Exception as error:
                errors.append([type(error).__name__, error.response["Error"]["Message"]])
        return errors

    with provider(lambda body: responses[len(server.seen) - 1]) as server:
        client = bedrock(server)
        golden = record(agent)
    client._request_signer._credentials = None
    assert golden.output == [["AccessDeniedException", "No."], ["EventStreamError", "It broke."]]
    assert [call.error for call in golden.model_calls] == ["403: No.", "It broke."]
    assert expect("pass", mode="offline").run.output == golden.output


def test_a_bare_prompt_has_its_usage_in_the_headers_and_an_embedding_is_no_model_call():
    counts = {"X-Amzn-Bedrock-Input-Token-Count": "7", "X-Amzn-Bedrock-Output-Token-Count": "2"}

    @replaykit.agent
    def agent(text: str) -> str:
        invoke(server, "amazon.titan-embed-text-v2:0", {"inputText": text}, False)
        return invoke(server, "meta.llama3-70b-instruct-v1:0", {"prompt": text}, False)[
            "generation"
        ]

    answer = Response({"generation": "Hi.", "stop_reason": "stop"}, headers=counts)
    with provider(lambda body: answer) as server:
        golden = record(agent)
    for run in (golden, expect("pass", mode="offline").run):
        assert [(c.text, c.input_tokens, c.output_tokens) for c in run.model_calls] == [
            ("Hi.", 7, 2)
        ]


@pytest.mark.parametrize("how", ["json", "lines", "status"])
def test_a_plain_aiohttp_session_reads_a_served_response_as_it_does_a_real_one(how):
    import aiohttp

    responses = {
        "json": message("Hi"),
        "lines": streamed(list(text_events("Hi"))),
        "status": Response({"error": {"message": "No."}}, 400),
    }

    @replaykit.agent
    async def agent(text: str):
        try:
            async with (
                aiohttp.ClientSession(server.url, raise_for_status=True) as session,
                session.post("/v1/messages", json=request(text)) as response,
            ):
                if how == "json":
                    return [response.url.path, (await response.json())["id"]]
                return [line.decode() async for line in response.content]
        except aiohttp.ClientResponseError as error:
            return [error.status, error.message, error.request_info.method]

    with provider(lambda body: responses[how]) as server:
        golden = record(agent)
        assert golden.output == asyncio.run(agent("Go"))
    assert len(golden.model_calls) == 1
    assert expect("pass", mode="offline").run.output == golden.output


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("/api/chat", {"messages": [], "room": 7}),
        ("/api/generate", {"model": "invoice", "customer": 7}),
        ("/v1/interactions", {"agent": "Ann", "note": "Called back."}),
        ("/model/churn/invoke", {"input": 7}),
    ],
)
def test_another_service_with_such_a_path_is_left_alone(path, body):
    with provider(lambda body: {}) as server:
        golden = record(replaykit.agent(lambda text: HTTP.post(server.url + path, json=body).text))
    assert golden.exchanges == ()


@pytest.mark.parametrize(("path", "key"), [("/api/chat", "messages"), ("/api/generate", "prompt")])
def test_a_setting_that_we_do_not_know_does_not_hide_a_request(path, key):
    body = {"model": "qwen3", key: [], "next_years_option": True}
    with provider(lambda body: {"response": "Hi.", "done": True}) as server:
        golden = record(replaykit.agent(lambda text: HTTP.post(server.url + path, json=body).text))
    assert [call.text for call in golden.model_calls] == ["Hi."]


def test_no_client_is_imported_by_us_and_one_that_is_imported_late_is_seen():
    program = """
import json, sys, replaykit

@replaykit.agent
def agent(text):
    print(json.dumps(sorted({"aiohttp", "botocore", "httpx"} & sys.modules.keys())))
    import httpx
    return httpx.post(sys.argv[1], json={"model": "m", "messages": []}, verify=False).text

with replaykit.record("story"):
    agent("Go")
"""
    with provider(lambda body: message("Hi")) as server:
        command = [sys.executable, "-c", program, f"{server.url}/v1/messages"]
        done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert json.loads(done.stdout) == []
    assert [call.text for call in replaykit.load("story").golden.model_calls] == ["Hi"]
