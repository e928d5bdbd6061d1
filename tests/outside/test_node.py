"""Agents on real JavaScript frameworks, with the manual's MCP server. `.ci/run node` runs these."""

import json
import os
import shutil
from pathlib import Path

import pytest
from docs.manual import blocks, here
from llm.providers import event, streamed
from outside.setting import HERE, STARTED_URL, declare, executed, record, start_service
from replay.trial_helpers import expect

import replaykit
from replaykit.testing import ToolUse

PAGE = "docs/outside-agents.md"
LEDGER = Path("refunds.log")
SHOP = {"shop": ["node", "shop.mjs"]}

pytestmark = pytest.mark.skipif("NODE_PACKAGES" not in os.environ, reason="run by `.ci/run node`")


@pytest.fixture(autouse=True)
def node_project(model, monkeypatch):
    Path("node_modules").symlink_to(os.environ["NODE_PACKAGES"])
    for name, source in zip(["agent.mjs", "shop.mjs"], blocks(PAGE, "js"), strict=True):
        Path(name).write_text(source)
    shutil.copy(HERE / "node/service.mjs", ".")
    monkeypatch.setenv("OPENAI_API_KEY", os.environ["ANTHROPIC_API_KEY"])

    def respond(body):
        use = ToolUse("refund", {"order_id": "A-1", "amount": model.amount})
        said = model.reply if "refunded" in json.dumps(body) else use
        return streamed(response_events(said)) if "input" in body else said

    model.respond = respond


def response_events(said):
    """OpenAI's Responses API, as it streams a text or a request for a tool."""
    response = {"id": "resp_1", "object": "response", "model": "gpt-4.1-mini", "output": []}
    yield event("response.created", response=response)
    if isinstance(said, ToolUse):
        item = {"type": "function_call", "call_id": "call_1", "name": said.name}
        item["arguments"] = json.dumps(said.input)
    else:
        item = {"type": "message", "role": "assistant"}
        item["content"] = [{"type": "output_text", "text": said, "annotations": []}]
        for piece in (said[:5], said[5:]):
            yield event("response.output_text.delta", item_id="item_1", delta=piece)
    item |= {"id": "item_1", "status": "completed"}
    yield event("response.output_item.done", output_index=0, item=item)
    usage = {"input_tokens": 10, "output_tokens": 5, "total_tokens": 15}
    response |= {"status": "completed", "output": [item], "usage": usage}
    yield event("response.completed", response=response)


def check_replays(model, name):
    """One refund was paid in the recording, and no replay pays another."""
    golden = replaykit.load(name).golden
    assert (golden.output, golden.cost > 0) == (model.reply, True)
    assert executed(LEDGER) == [{"order_id": "A-1", "amount": 49.9}]
    replaykit.replay(mode="safe", trials=3, concurrency=3).assert_passed()
    expect("pass", mode="dry")
    asked = len(model.seen)
    expect("pass", mode="offline")
    assert len(model.seen) == asked
    model.amount = 499
    expect("fail", "expected 49.9, got 499", mode="safe")
    assert executed(LEDGER) == []


def test_the_manuals_vercel_ai_sdk_agent_as_a_command(model):
    Path("pyproject.toml").write_text(blocks(PAGE, "toml")[0])
    recorded, replayed = here(blocks(PAGE, "sh")[0])
    assert "refund" in recorded
    assert "1 passed" in replayed
    check_replays(model, "late-refund")


def test_an_openai_agents_service_that_we_start(model):
    declare(command=["node", "service.mjs"], url=STARTED_URL, mcp=SHOP)
    record("Refund A-1 please.", "Is it done?")
    check_replays(model, "story")


def test_an_openai_agents_service_that_is_already_running(model):
    with start_service(["node", "service.mjs"], SHOP):
        record("Refund A-1 please.", "Is it done?")
        check_replays(model, "story")
