"""Providers' own responses, served to their own SDKs. What the SDK reads is the answer key."""

import json
import re
from urllib.parse import urlsplit

import anthropic
import openai
import pytest
from google import genai
from llm.providers import HTTP, Response, claude, provider
from openai.lib.streaming.chat import ChatCompletionStreamState
from replay.trial_helpers import expect, record

import replaykit


def rest(body, *keys):
    return {key: value for key, value in body.items() if key not in keys}


def call_anthropic(server, method, path, body):
    messages = claude(server, max_retries=0).beta.messages
    given = {"model": body["model"], "messages": body["messages"]}
    given["extra_body"] = rest(body, "model", "messages", "stream")
    if path.endswith("count_tokens"):
        messages.count_tokens(**given)
        return None
    if body.get("stream"):
        with messages.stream(max_tokens=9, **given) as stream:
            reply = stream.get_final_message()
    else:
        reply = messages.create(max_tokens=9, **given)
    usage = reply.usage
    cached = (usage.cache_read_input_tokens or 0) + (usage.cache_creation_input_tokens or 0)
    uses = [(block.name, block.input) for block in reply.content if block.type == "tool_use"]
    text = "".join(block.text for block in reply.content if block.type == "text")
    return reply.model, usage.input_tokens + cached, usage.output_tokens, uses, text


def gpt(server):
    return openai.OpenAI(
        base_url=f"{server.url}/v1", api_key="dummy", http_client=HTTP, max_retries=0
    )


def call_chat(server, method, path, body):
    reply = gpt(server).chat.completions.create(
        model=body["model"], messages=[], stream=bool(body.get("stream")), extra_body=body
    )
    model, usage = getattr(reply, "model", None), getattr(reply, "usage", None)
    if body.get("stream"):
        state = ChatCompletionStreamState()
        for chunk in reply:
            state.handle_chunk(chunk)
            model, usage = chunk.model or model, chunk.usage or usage
        reply = state.current_completion_snapshot
    said = reply.choices[0].message
    uses = [(c.function.name, json.loads(c.function.arguments)) for c in said.tool_calls or ()]
    return model, usage.prompt_tokens, usage.completion_tokens, uses, said.content or ""


def call_responses(server, method, path, body):
    client, last = gpt(server), path.rpartition("/")[2]
    if "conversations" in path:
        client.conversations.create() if method == "POST" else client.conversations.delete(last)
        return None
    if method == "GET":
        reply = client.responses.retrieve(last)
    else:
        reply = client.responses.create(stream=bool(body.get("stream")), extra_body=body)
        reply = list(reply)[-1].response if body.get("stream") else reply
    if reply.status in ("queued", "in_progress"):
        return None
    uses = [(c.name, json.loads(c.arguments)) for c in reply.output if c.type == "function_call"]
    return reply.model, reply.usage.input_tokens, reply.usage.output_tokens, uses, reply.output_text


def call_gemini(server, method, path, body):
    options = {"base_url": server.url, "httpx_client": HTTP, "extra_body": body}
    client = genai.Client(api_key="dummy", http_options=options)
    given = {"model": re.search("models/(.+):", path)[1], "contents": body["contents"]}
    if "stream" in path:
        chunks = list(client.models.generate_content_stream(**given))
    else:
        chunks = [client.models.generate_content(**given)]
    usage = chunks[-1].usage_metadata
    uses = [(call.name, call.args) for chunk in chunks for call in chunk.function_calls or ()]
    text = "".join(p.text or "" for chunk in chunks for p in chunk.parts or () if not p.thought)
    written = usage.candidates_token_count + (usage.thoughts_token_count or 0)
    return chunks[-1].model_version, usage.prompt_token_count, written, uses, text


CALLERS = {
    "anthropic": call_anthropic,
    "openai_chat": call_chat,
    "openai_responses": call_responses,
    "gemini": call_gemini,
}
REJECTIONS = (anthropic.APIStatusError, openai.APIStatusError, genai.errors.APIError)


def as_response(exchange):
    body = exchange["response"]
    body = body.encode() if isinstance(body, str) else body
    return Response(body, exchange["status"], exchange["content_type"])


def check_conversation(exchanges, caller):
    heard, executed = [], []

    @replaykit.wrap
    def dispatch(name, arguments):
        executed.append(name)

    @replaykit.agent
    def agent(text: str) -> str:
        heard.append([])
        for each in exchanges:
            try:
                said = caller(server, each["method"], urlsplit(each["url"]).path, each["request"])
            except REJECTIONS as error:
                said = getattr(error, "status_code", None) or error.code
            heard[-1] += [said] * bool(said)
            for name, arguments in said[3] if isinstance(said, tuple) else ():
                dispatch(name, arguments)
        return "Done."

    responses = map(as_response, exchanges)
    with provider(lambda body: next(responses)) as server:
        golden = record(agent)
    assert len(server.seen) == len(golden.exchanges) == len(exchanges)
    assert heard[0] == [
        int(call.error[:3])
        if call.error
        else (
            call.model,
            call.input_tokens,
            call.output_tokens,
            [(asked.name, asked.args) for asked in call.tool_requests],
            call.text,
        )
        for call in golden.model_calls
    ]
    assert all(call.stop_reason or call.error for call in golden.model_calls)
    executed.clear()
    expect("pass", mode="offline")
    assert (heard[1], executed) == (heard[0], [])
    return len(golden.model_calls)


@pytest.mark.filterwarnings("ignore:The model .* is deprecated")
@pytest.mark.parametrize("api", CALLERS)
def test_every_call_is_read_as_the_sdk_reads_it_and_replays_with_the_server_stopped(
    api, shared, project, monkeypatch, subtests
):
    files = sorted((shared / "wire" / api).glob("*.json"))
    requests = calls = 0
    for file in files:
        (folder := project / file.stem).mkdir()
        (folder / "pyproject.toml").touch()
        monkeypatch.chdir(folder)
        exchanges = json.loads(file.read_text())["exchanges"]
        with subtests.test(file.stem):
            calls += check_conversation(exchanges, CALLERS[api])
            requests += len(exchanges)
    print(f"{api}: {len(files)} conversations, {requests} requests, {calls} model calls")
    assert calls >= len(files) > 0
