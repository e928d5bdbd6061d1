"""What the provider did wrong is an error, whatever the agent makes of it, unless it recovers."""

import asyncio
import threading
from contextlib import contextmanager, suppress
from socket import socket

import anthropic
import pytest
from llm.clients import BEDROCK_MODEL, bedrock
from llm.providers import (
    Response,
    ask,
    claude,
    event,
    message,
    provider,
    request,
    streamed,
    text_events,
)
from replay.trial_helpers import expect, mail_tool, record

import replaykit

HI = list(text_events("Hi"))
DROPPED_STREAM = streamed(
    [b"%x\r\n%b\r\n" % (len(each), each) for each in HI[:3]], **{"Transfer-Encoding": "chunked"}
)


def rejection(status, text="No."):
    return Response({"error": {"type": "some_error", "message": text}}, status)


def streamed_text(client, text):
    with client.messages.stream(**request(text)) as stream:
        return "".join(stream.text_stream)


@contextmanager
def troubled(good):
    """A provider that first gives what is in its `troubles`. None there keeps it silent."""
    over = threading.Event()

    def respond(body):
        response = server.troubles.pop(0) if server.troubles else good
        if response is None:
            over.wait()
        return response or Response([])

    with provider(respond) as server:
        server.troubles = []
        server.handle_error = lambda *args: None
        try:
            yield server
        finally:
            over.set()


@pytest.mark.parametrize("apologises", [False, True])
@pytest.mark.parametrize(
    ("trouble", "words"),
    [
        (rejection(500), "answered 500: No."),
        (rejection(401), "answered 401"),
        (rejection(400, "Your credit balance is too low."), "credit balance"),
        (rejection(400, "API key not valid."), "API key"),
        (Response(b"<h1>Sign in</h1>", content_type="text/html"), "not a model's"),
        (DROPPED_STREAM, "failed with RemoteProtocolError"),
        (streamed(HI[:3]), "cut short"),
        (streamed([*HI[:3], event("error", error={"type": "api_error"})]), "broke off"),
    ],
)
def test_an_outage_is_an_error(trouble, words, apologises):
    @replaykit.agent
    def agent(text: str) -> str:
        with suppress(Exception if apologises else ()):
            return streamed_text(claude(server, max_retries=0), text)
        return "Sorry."

    with troubled(streamed(HI)) as server:
        record(agent)
        server.troubles.append(trouble)
        expect("error", words)


def test_a_request_that_is_wrong_is_the_agents_failure():
    with troubled(message("Hi")) as server:
        record(replaykit.agent(lambda text: ask(claude(server), text)))
        server.troubles.append(rejection(400, "No such tool: get_rate_limit."))
        expect("fail", "get_rate_limit")
    assert len(server.seen) == 2


def test_a_client_that_the_agent_has_closed_is_the_agents_failure():
    with troubled(message("Hi")) as server:
        client = anthropic.Anthropic(base_url=server.url, api_key="dummy", max_retries=0)
        record(replaykit.agent(lambda text: ask(client, text)))
        client.close()
        expect("fail")


@pytest.mark.parametrize(("address", "status"), [("a@example.com", "pass"), ("b@x.org", "fail")])
def test_an_agent_that_recovered_is_judged_on_what_it_then_did(address, status):
    send_mail, _ = mail_tool()

    @replaykit.agent
    def agent(text: str) -> str:
        client = claude(server, max_retries=0)
        try:
            return send_mail(ask(client, text))
        except anthropic.APIError:
            return send_mail(ask(client, text, model="spare"))

    with troubled(message("a@example.com")) as server:
        record(agent, "Mail a@example.com.")
        server.troubles += [rejection(503), message(address)]
        expect(status)


def test_an_outage_on_the_side_does_not_spoil_a_trial_that_passed():
    @replaykit.agent
    def agent(text: str) -> str:
        reply = ask(claude(server), text)
        with suppress(anthropic.APIError):
            ask(claude(server, max_retries=0), "Give this a title.")
        return reply

    with troubled(message("Hi")) as server:
        record(agent)
        server.troubles += [message("Hi"), rejection(500)]
        expect("pass")


@pytest.mark.parametrize(
    "text",
    [
        "You exceeded GenerateRequestsPerDayPerProject.",
        "Request too large for small on tokens per min.",
        "Too many tokens per day, please wait.",
    ],
)
def test_a_limit_that_no_wait_will_lift_is_met_once(text):
    with troubled(message("Hi")) as server:
        record(replaykit.agent(lambda text: ask(claude(server), text)))
        server.troubles += [rejection(429, text)] * 2
        expect("error", text)
    assert len(server.troubles) == 1


def test_a_trial_that_times_out_on_a_silent_provider_is_an_error():
    with troubled(message("Hi")) as server:
        client = claude(server)
        record(replaykit.agent(lambda text: ask(client, text)))
        server.troubles.append(None)
        expect("error", "waiting for the model's provider", timeout=1)


def test_a_trial_that_hangs_with_a_stream_open_has_failed():
    proceed = threading.Event()

    @replaykit.agent
    def agent(text: str) -> str:
        with claude(server).messages.stream(**request(text)) as stream:
            proceed.wait()
            return stream.get_final_text()

    with troubled(streamed(HI)) as server:
        proceed.set()
        record(agent)
        proceed.clear()
        expect("fail", "timed out", timeout=1)
        proceed.set()


def impatient(server, apology):
    @replaykit.agent
    async def agent(text: str) -> str:
        async with anthropic.AsyncAnthropic(base_url=server.url, api_key="dummy") as client:
            try:
                async with asyncio.timeout(agent.patience):
                    return (await client.messages.create(**request(text))).content[0].text
            except TimeoutError:
                return apology

    agent.patience = 30
    return agent


def test_an_agent_that_stopped_waiting_for_its_provider_has_not_failed():
    with troubled(message("Hi")) as server:
        record(agent := impatient(server, ""))
        agent.patience = 0.3
        server.troubles.append(None)
        expect("error", "had not answered")


def test_a_request_that_the_agent_abandoned_stays_silent_offline():
    with troubled(None) as server:
        agent = impatient(server, "Try later.")
        agent.patience = 0.3
        record(agent)
    assert expect("pass", mode="offline").run.output == "Try later."


def through_httpx(server):
    streamed_text(claude(server, max_retries=0, timeout=0.2), "Go")


def through_boto3(server):
    client = bedrock(server, read_timeout=0.2)
    client.invoke_model(modelId=BEDROCK_MODEL, body='{"prompt": "Go"}')["body"].read()


def through_aiohttp(server):
    import aiohttp

    async def post():
        async with aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(sock_read=0.2)) as session:
            await (await session.post(f"{server.url}/v1/messages", json=request("Go"))).read()

    asyncio.run(post())


@pytest.mark.parametrize("send", [through_httpx, through_boto3, through_aiohttp])
@pytest.mark.parametrize("trouble", ["timeout", "dropped", "refused"])
def test_a_connection_fails_offline_as_it_did_when_it_was_recorded(send, trouble):
    @replaykit.agent
    def agent(text: str) -> str:
        with pytest.raises(Exception, match=r"^") as raised:
            send(server)
        return raised.typename

    with troubled(DROPPED_STREAM if trouble == "dropped" else None) as server, socket() as closed:
        if trouble == "refused":
            closed.bind(("127.0.0.1", 0))
            server.url = f"http://127.0.0.1:{closed.getsockname()[1]}"
        untouched = agent("Go")
        golden = record(agent)
    assert golden.output == untouched == expect("pass", mode="offline").run.output
    assert len(golden.model_calls) == 1
