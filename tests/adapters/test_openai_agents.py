import importlib.metadata
import sys

import pytest
from adapters import adapter_shop
from adapters.adapter_stacks import ANSWER, QUESTION, STARTS_A_CHILD, openai_model, steps
from agents import (
    Agent,
    ApplyPatchTool,
    RunContextWrapper,
    Runner,
    ShellTool,
    WebSearchTool,
    function_tool,
    handoff,
)
from agents.mcp import MCPServerStdio
from pydantic import BaseModel
from replay.store import settings
from replay.trial_helpers import edit, expect, names, record

import replaykit
from replaykit.testing import ToolUse

IS_OLDEST = importlib.metadata.version("openai-agents").startswith("0.6.")


class Outcome(BaseModel):
    refunded: float


def running(agent):
    @replaykit.agent
    async def support(message: str):
        return await Runner.run(agent, message)

    return support


@pytest.fixture
def desk(model, shop):
    """A triage agent that can hand off to billing, which can hand back, or to sales."""
    llm = openai_model(model)
    billing = Agent("billing", model=llm, tools=[function_tool(f) for f in shop.functions()])
    triage = Agent("triage", model=llm, handoffs=[billing, handoff(Agent("sales", model=llm))])
    billing.handoffs.append(triage)
    model.say(ToolUse("transfer_to_billing"), *steps())
    return record(running(replaykit.wrap(triage)), QUESTION)


def test_a_hand_off_is_a_call_and_takes_effect_in_a_dry_run(desk, shop):
    assert names(desk) == ["transfer_to_billing", "get_order", "refund"]
    shop.executed()
    assert names(expect("pass").run) == names(desk)
    assert shop.executed() == []


@pytest.mark.parametrize("mode", ["live", "dry"])
def test_the_wrong_route_fails(desk, model, mode):
    model.say(ToolUse("transfer_to_sales"), ANSWER)
    assert any("transfer_to_sales" in str(f) for f in expect("fail", mode=mode).verdict.faults)


def test_an_excluded_hand_off_is_not_offered(desk, model):
    edit(tools={"transfer_to_sales": {"use": "excluded"}})
    model.requests.clear()
    expect("pass")
    assert "transfer_to_billing" in model.offered()
    assert "transfer_to_sales" not in model.offered()


def test_tools_and_hand_offs_added_after_wrap_are_covered(model, shop):
    billing = Agent("billing", model=openai_model(model))
    triage = replaykit.wrap(Agent("triage", model=billing.model))
    triage.handoffs.append(billing)
    billing.tools += [function_tool(each) for each in shop.functions()]
    model.say(ToolUse("transfer_to_billing"), *steps())
    assert names(record(running(triage), QUESTION)) == [
        "transfer_to_billing",
        "get_order",
        "refund",
    ]
    shop.executed()
    expect("pass")
    assert shop.executed() == []


@pytest.mark.skipif(IS_OLDEST, reason="it shows us only the text that it makes of an exception")
def test_a_failure_is_recorded_as_one_and_handled_by_the_sdk_again(model):
    @function_tool(failure_error_function=lambda context, error: f"Sorry: {error}")
    def cancel(context: RunContextWrapper, order_id: str) -> str:
        raise LookupError("it has shipped")

    agent = Agent("support", model=openai_model(model), tools=[cancel], output_type=Outcome)
    model.say(ToolUse("cancel", {"order_id": "A-1"}), '{"refunded": 0}')
    golden = record(running(replaykit.wrap(agent)))
    [call] = golden.tool_calls
    assert (call.args, call.error) == ({"order_id": "A-1"}, "LookupError: it has shipped")
    assert golden.output == Outcome(refunded=0)
    model.requests.clear()
    expect("pass")
    assert "Sorry: it has shipped" in model.heard()


@STARTS_A_CHILD
def test_the_tools_of_an_mcp_server_are_covered(model, shop):
    command = {"command": sys.executable, "args": [adapter_shop.__file__, str(shop.path)]}

    @replaykit.agent
    async def support(message: str):
        async with MCPServerStdio(command, client_session_timeout_seconds=None) as server:
            agent = Agent("support", model=openai_model(model), mcp_servers=[server])
            return await Runner.run(replaykit.wrap(agent), message)

    model.say(ToolUse("reconcile", {"month": 3}), *steps())
    effect = record(support, QUESTION).tools["reconcile"].effect
    assert effect == (None if IS_OLDEST else "read")  # That one drops the server's hints.
    assert shop.executed() == ["get_order", "refund"]
    expect("error", "the child process python", "was refused")
    settings('allow_unwrapped = ["python*"]')
    model.say(ToolUse("reconcile", {"month": 3}), *steps())
    expect("pass")
    assert shop.executed() == []


def test_a_stream_of_events_gives_the_reply(model, shop):
    tools = replaykit.wrap([function_tool(each) for each in shop.functions()])
    agent = Agent("support", model=openai_model(model), tools=tools)

    @replaykit.agent
    async def support(message: str):
        async for event in Runner.run_streamed(agent, message).stream_events():
            yield event

    model.say(*steps())
    golden = record(support, QUESTION)
    assert (names(golden), golden.output) == (["get_order", "refund"], ANSWER)


def test_shell_and_patch_tools_are_served(model):
    done = []

    class Editor:
        def delete_file(self, operation):
            done.append(operation.path)
            return "Deleted."

    def shell(request):
        done.extend(request.data.action.commands)
        return "notes.txt"

    tools = [ShellTool(executor=shell), ApplyPatchTool(Editor()), WebSearchTool()]
    agent = Agent("coder", model=openai_model(model, "OpenAIResponsesModel"), tools=tools)
    model.say(
        {"type": "shell_call", "action": {"commands": ["ls"]}},
        {"type": "apply_patch_call", "operation": {"type": "delete_file", "path": "notes.txt"}},
        "It is gone.",
    )
    golden = record(running(replaykit.wrap(agent)))
    assert [(call.name, call.args) for call in golden.tool_calls] == [
        ("shell", {"commands": ["ls"]}),
        ("apply_patch", {"type": "delete_file", "path": "notes.txt"}),
    ]
    expect("pass")
    expect("pass", mode="offline")
    assert done == ["ls", "notes.txt"]


def test_an_agent_that_is_a_tool_is_one_call(model, shop):
    llm = openai_model(model)
    billing = Agent("billing", model=llm, tools=[function_tool(f) for f in shop.functions()])
    desk = Agent("desk", model=llm, tools=[billing.as_tool("ask_billing", "Ask billing.")])
    model.say(ToolUse("ask_billing", {"input": QUESTION}), *steps(), ANSWER)
    assert names(record(running(replaykit.wrap(desk)), QUESTION)) == ["ask_billing"]
    shop.executed()
    expect("pass", mode="offline")
    assert shop.executed() == []


def test_a_driven_conversation_goes_on_with_the_agent_that_was_handed_to(model, shop):
    llm = openai_model(model)
    billing = Agent("billing", model=llm, tools=[function_tool(f) for f in shop.functions()])
    model.say(ToolUse("transfer_to_billing"), "Which order?", *steps())
    with replaykit.record("story", agent=Agent("triage", model=llm, handoffs=[billing])) as chat:
        chat.say("I want my money back.")
        assert chat.say("It is A-1.") == ANSWER
    assert names(expect("pass").run) == ["transfer_to_billing", "get_order", "refund"]
