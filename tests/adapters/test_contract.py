"""What holds for every adapter, with the real library."""

import subprocess
import sys

import pytest
from adapters.adapter_objects import IN_A_FUNCTION
from adapters.adapter_stacks import ANSWER, FRAMEWORKS, HTTP, QUESTION, STARTS_A_CHILD, steps
from replay.store import settings
from replay.trial_helpers import edit, expect, names, record

import replaykit

STACKS = FRAMEWORKS | HTTP | IN_A_FUNCTION


@STARTS_A_CHILD
@pytest.mark.parametrize("stack", STACKS)
def test_an_agent_records_and_replays_in_every_mode(stack, model, shop, exits):
    if stack == "mcp_stdio":  # It starts its server in each turn.
        settings('allow_unwrapped = ["python*"]')
    support = replaykit.agent(STACKS[stack](model, shop, exits))
    read, write = (
        ("GET /orders/{id}", "POST /refunds") if stack in HTTP else ("get_order", "refund")
    )

    model.say(*steps())
    golden = record(support, QUESTION)
    assert names(golden) == [read, write]
    assert golden.tool_calls[1].args == {"order_id": "A-1", "amount": 49.9}
    assert golden.output == ANSWER
    is_seen = stack != "claude_agent_sdk"  # That one talks to its model from a child process.
    assert len(golden.model_calls) == (3 if is_seen else 0)
    assert shop.executed() == ["get_order", "refund"]

    expect("pass", mode="live")
    assert shop.executed() == ["get_order", "refund"]

    for mode in ("safe", "dry"):
        model.say(*steps())
        expect("pass", mode=mode)
        assert "R-7731" in model.heard()
        model.say(*steps(amount=499.0))
        expect("fail", write, "amount", "499", mode=mode)
        assert shop.executed() == []

    assert stack in HTTP or "delete_account" in (model.offered() or model.described())
    excluded = {} if stack in HTTP else {"delete_account": {"use": "excluded"}}
    edit(tools={read: {"returns": {"order_id": "A-1", "note": "made up"}}, **excluded})
    model.say(*steps())
    expect("pass", mode="live")
    assert "made up" in model.heard()
    assert "refund" in (model.offered() or model.described())
    assert "delete_account" not in model.offered()
    assert shop.executed() == ["refund"]

    edit(tools={})
    model.stop()
    if is_seen:
        assert expect("pass", mode="offline").run.output == ANSWER
    else:
        expect("error", "no recorded model calls", mode="offline")
    assert shop.executed() == []


def test_no_library_is_imported_until_one_of_its_objects_is_wrapped():
    code = "import replaykit, sys; replaykit.wrap([len]); replaykit.wrap(sys); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    libraries = {"agents", "anthropic", "httpx", "httpx2", "langchain_core", "mcp", "pydantic_ai"}
    assert libraries.isdisjoint(loaded)
    assert [name for name in loaded if "._adapters." in name] == []
