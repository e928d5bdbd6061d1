"""A request that a trial changes must still be one that its provider takes."""

import openai
import pytest
from llm.clients import CLIENTS
from llm.providers import HTTP, Response, ask, claude, message, provider, request
from replay.trial_helpers import edit, expect, mail_tool, record

import replaykit

ARN = "arn:aws:bedrock:us-east-1:123456789012:inference-profile/us.amazon.nova-pro-v1:0"


def rejection(text):
    return Response({"error": {"type": "invalid_request_error", "message": text}}, 400)


def test_azure_is_sent_to_the_other_deployment():
    def respond(body):
        said = {"message": {"role": "assistant", "content": "Hi"}, "finish_reason": "stop"}
        return {"model": server.seen[-1][0].split("/")[3], "choices": [said]}

    with provider(respond) as server:
        client = openai.AzureOpenAI(
            azure_endpoint=server.url, api_key="dummy", api_version="1", http_client=HTTP
        )
        record(replaykit.agent(lambda text: client.chat.completions.create(**request(text))))
        assert expect("pass", models=["large"]).model == "large"
    assert server.seen[-1][0] == "/openai/deployments/large/chat/completions?api-version=1"


def is_signed_rightly(server):
    from botocore.auth import SigV4Auth
    from botocore.awsrequest import AWSRequest
    from botocore.credentials import Credentials

    headers, content = server.raw[-1]
    names = headers["Authorization"].split("SignedHeaders=")[1].split(",")[0].split(";")
    url = server.url + server.seen[-1][0]
    heard = AWSRequest("POST", url, {name: headers[name] for name in names}, content)
    heard.context["timestamp"] = headers["X-Amz-Date"]
    checker = SigV4Auth(Credentials("dummy", "dummy"), "bedrock", "us-east-1")
    text = checker.string_to_sign(heard, checker.canonical_request(heard))
    return headers["Authorization"].endswith(checker.signature(text, heard))


@pytest.mark.parametrize("name", ["converse", "anthropic on bedrock"])
def test_a_signed_request_is_signed_again(name):
    send, answer = CLIENTS[name]

    def respond(body):
        if not is_signed_rightly(server):
            return Response({"message": "The signature does not match."}, 403)
        return {**answer(body, False), "model": None}

    with provider(respond) as server:
        record(replaykit.agent(lambda text: send(server, "sent to them", False)))
        assert expect("pass", models=[ARN]).model == ARN
    assert "inference-profile%2Fus.amazon" in server.seen[-1][0]


@pytest.mark.parametrize("name", ["converse", "gemini on aiohttp", "gemini interactions", "ollama"])
def test_an_excluded_tool_is_not_offered(name):
    send, answer = CLIENTS[name]
    mail_tool()
    with provider(lambda body: answer(body, False)) as server:
        record(replaykit.agent(lambda text: send(server, "sent to them", False)))
        edit(tools={"send_mail": {"use": "excluded"}})
        expect("pass")
    assert ["send_mail" in str(body) for _, body in server.seen] == [True, False]
    expect("pass", mode="offline")


@pytest.mark.parametrize(
    "text",
    [
        "max_tokens: 16000 > 8192, which is the maximum allowed for large-2026-01-01",
        "max_tokens is too large: 16000. This model supports at most 8192 completion tokens.",
        "The maximum tokens you requested exceeds the model limit of 8192.",
        "It has a maxOutputTokens value of 16000, but the range is from 1 to 8193 (exclusive).",
    ],
)
def test_another_model_is_asked_for_no_more_tokens_than_it_can_write(text):
    def respond(body):
        is_too_many = body["model"] == "large" and body["max_tokens"] > 8192
        return rejection(text) if is_too_many else message("Hi", body["model"])

    @replaykit.agent
    def agent(text: str) -> str:
        return [ask(claude(server), text, max_tokens=16_000) for _ in range(2)][-1]

    with provider(respond) as server:
        record(agent)
        expect("pass", models=["large"])
    assert [body["max_tokens"] for _, body in server.seen[2:]] == [16_000, 8192, 8192]


def test_the_agents_own_model_is_asked_as_the_agent_asks():
    responses = [message("Hi"), rejection("max_tokens: 16000 > 8192")]
    with provider(lambda body: responses.pop(0)) as server:
        record(replaykit.agent(lambda text: ask(claude(server), text, max_tokens=16_000)))
        expect("fail", "16000 > 8192")


def thinker(body):
    """It takes only the thinking that it did under the same prompt."""
    signature = f"Under {body['system']}"
    for each in body["messages"]:
        if isinstance(each["content"], list) and each["content"][0]["type"] == "thinking":
            assert each["role"] == "assistant"
            if each["content"][0]["signature"] != signature:
                return rejection("Invalid `signature` in `thinking` block")
    reply = message("Hi")
    reply["content"].insert(0, {"type": "thinking", "thinking": "Hm.", "signature": signature})
    return reply


def test_the_goldens_thinking_is_left_out_once_the_prompt_has_changed():
    prompt = ["Be brief."]

    @replaykit.agent(history="messages")
    def agent(messages: list):
        body = {**request(""), "system": prompt[0], "messages": messages}
        return claude(server).messages.create(**body)

    with provider(thinker) as server:
        with replaykit.record("story"):
            history = [{"role": "user", "content": "Hello"}]
            history.append({"role": "assistant", "content": agent(history).to_dict()["content"]})
            agent([*history, {"role": "user", "content": "Again"}])
        prompt[0] = "Be kind."
        trial = expect("pass")
    assert [block["type"] for block in server.seen[-1][1]["messages"][1]["content"]] == ["text"]
    replaykit.accept("story", trial.run)
    expect("pass", mode="offline")


def test_an_agent_that_invalidates_its_own_thinking_fails():
    prompts = ["Be brief.", "Be brief."]

    @replaykit.agent
    def agent(text: str):
        body = request(text)
        for system in prompts:
            reply = claude(server).messages.create(**body, system=system)
            body["messages"] += [{"role": "assistant", "content": reply.content}]
        return reply

    with provider(thinker) as server:
        record(agent)
        prompts[:] = ["Be kind.", "Be firm."]
        expect("fail", "Invalid `signature`")
