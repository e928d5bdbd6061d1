"""Whatever a provider sends, the agent gets it untouched, and a run is recorded or refused."""

import copy
import json
import random
import re

import httpx2
import pytest
from llm.providers import event, message, schema, text_events
from replay.trial_helpers import expect, record

import replaykit
from replaykit.testing import ToolUse

USE = ToolUse("lookup", {"id": 7})
CALL = {"name": "lookup", "arguments": '{"id": 7}'}
TOKENS = {"input_tokens": 9, "output_tokens": 2, "input_tokens_details": {"cached_tokens": 1}}
CHAT = {"content": "Hi", "tool_calls": [{"index": 0, "function": CALL}]}
ITEMS = [{"type": "message", "content": [{"text": "Hi"}]}, {"type": "function_call", **CALL}]
RESPONSE = {"id": "r", "model": "m", "status": "completed", "usage": TOKENS, "output": ITEMS}
PARTS = [{"text": "Hi"}, {"functionCall": {"name": "lookup", "args": {"id": 7}}}]
CANDIDATES = {
    "modelVersion": "m",
    "usageMetadata": {"promptTokenCount": 9, "candidatesTokenCount": 2},
    "candidates": [{"index": 0, "finishReason": "STOP", "content": {"parts": PARTS}}],
}
USE_EVENTS = [
    {"type": "content_block_start", "index": 1, "content_block": message(USE)["content"][0]},
    {"type": "content_block_delta", "index": 1, "delta": {"partial_json": '{"id": 7}'}},
]


def completion(key):
    usage = {"prompt_tokens": 9, "completion_tokens": 2}
    choice = {"index": 0, "finish_reason": "stop", key: CHAT}
    return {"id": "c", "model": "m", "usage": usage, "choices": [choice]}


# For each path, a whole response and the events of a streamed one.
SAMPLES = {
    "messages": (
        message(USE),
        [json.loads(each.split(b"data: ")[1]) for each in text_events("Hi")] + USE_EVENTS,
    ),
    "chat/completions": (completion("message"), [completion("delta")] * 2),
    "responses": (
        RESPONSE,
        [
            {"type": "response.output_text.delta", "output_index": 0, "delta": "Hi"},
            {"type": "response.output_item.added", "output_index": 1, "item": ITEMS[1]},
            {"type": "response.completed", "response": RESPONSE},
        ],
    ),
    "m:generateContent": (CANDIDATES, [CANDIDATES] * 2),
}
ODD = [None, True, -1, 1.5, 10**30, float("nan"), "", "7", "\ud800", [], [1], [{}], {}, {"a": []}]


def damaged(sample, rng):
    sample = copy.deepcopy(sample)
    places = []

    def visit(node):
        for key in list(node) if isinstance(node, dict) else range(len(node)):
            places.append((node, key))
            if isinstance(node[key], dict | list):
                visit(node[key])

    visit(sample)
    for node, key in rng.sample(places, 2):
        node[key] = rng.choice(ODD)
    return sample


def odd_response(path, rng):
    whole, events = SAMPLES[path]
    if rng.random() < 0.5:
        kind, content = "application/json", json.dumps(damaged(whole, rng)).encode()
    else:
        lines = [f"data: {json.dumps(each)}\n\n" for each in damaged(events, rng)]
        kind, content = "text/event-stream", "".join(lines).encode()
    if rng.random() < 0.15:
        content = content[: rng.randrange(len(content))] + rng.randbytes(3)
    cut = rng.randrange(len(content))
    return kind, [content[:cut], content[cut:]]


def listener(path, respond, **more):
    """An agent, and the bodies that it has been given."""

    def handle(request):
        kind, chunks = respond()
        return httpx2.Response(200, headers={"content-type": kind}, content=iter(chunks))

    client, got = httpx2.Client(transport=httpx2.MockTransport(handle)), []
    body = {"model": "m", "messages": [], "input": [], "contents": [], **more}

    @replaykit.agent
    def agent(text: str) -> str:
        with client.stream("POST", f"http://127.0.0.1/v1/{path}", json=body) as response:
            got.append(b"".join(response.iter_bytes()))
        return "Done."

    return agent, got


@pytest.mark.parametrize("path", SAMPLES)
def test_a_damaged_response_reaches_a_production_agent_untouched(path):
    rng, sent = random.Random(path), []
    agent, got = listener(path, lambda: sent[-1])
    with replaykit.capture(sample=1) as capture:
        for _ in range(40):
            sent.append(odd_response(path, rng))
            agent("Go")
    assert got == [b"".join(chunks) for _, chunks in sent]
    assert capture.dropped == 0


@pytest.mark.parametrize("path", SAMPLES)
def test_a_damaged_response_never_breaks_a_replay(path):
    rng, sent = random.Random(f"{path} in a trial"), []
    record(replaykit.agent(lambda text: "Done."))
    agent, got = listener(path, lambda: sent.append(odd_response(path, rng)) or sent[-1])

    report = replaykit.replay(agent=agent, mode="live", trials=40, concurrency=1)

    assert got == [b"".join(chunks) for _, chunks in sent]
    for trial in report.trials:
        assert trial.verdict.passed or re.search(
            "could not be recorded|was cut short", trial.verdict.explanation
        )
        assert trial.tokens >= 0
        assert trial.cost is None or trial.cost >= 0
    assert sum("could not be recorded" not in t.verdict.explanation for t in report.trials) > 15


ASKING = b"".join(event(each["type"], **each) for each in USE_EVENTS)
SPELLINGS = {
    "carriage returns": ("text/event-stream", ASKING.replace(b"\n", b"\r")),
    "both line ends": ("text/event-stream", ASKING.replace(b"\n", b"\r\n")),
    "a byte-order mark": ("text/event-stream", b"\xef\xbb\xbf" + ASKING.partition(b"\n")[2]),
    "capitals": ("Text/Event-Stream", ASKING),
    "another content type": ("text/plain", ASKING),
}


@pytest.mark.parametrize(("kind", "content"), SPELLINGS.values(), ids=SPELLINGS)
def test_an_unwrapped_tool_is_seen_however_its_stream_is_spelt(kind, content):
    record(replaykit.agent(lambda text: "Done."))
    chunks = [bytes([each]) for each in content]
    agent, got = listener("messages", lambda: (kind, chunks), tools=[schema("lookup")])

    expect("error", "lookup, which is not wrapped", agent=agent)
    assert not any(b'"tool_use"' in body for body in got)
