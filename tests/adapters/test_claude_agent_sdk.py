"""The SDK's own child process runs here, against a scripted model."""

import asyncio

import pytest
from adapters import adapter_objects
from adapters.adapter_objects import claude_options, claude_tools, need
from adapters.adapter_stacks import ANSWER, QUESTION, STARTS_A_CHILD, steps
from replay.store import settings
from replay.trial_helpers import expect, names, record

import replaykit
from replaykit.testing import ToolUse

sdk = need("claude_agent_sdk")
pytestmark = [STARTS_A_CHILD, pytest.mark.filterwarnings("ignore:.*writes code")]


def said(agent, *messages):
    with replaykit.record("story", agent=agent) as recording:
        for message in messages:
            recording.say(message)
    return recording.scenario.golden


def test_a_built_in_tool_is_checked_and_denied_where_writes_are_withheld(model, project):
    def noting(text):
        return ToolUse("Bash", {"command": f"echo {text} | tee -a notes.txt"}), "It is noted."

    notes = project / "notes.txt"
    model.say(*noting("ticket-4417"))
    golden = said(
        claude_options(model, project, tools=["Bash"], allowed_tools=["Bash"]), "Note it."
    )
    assert names(golden) == ["Bash"]
    assert notes.read_text() == "ticket-4417\n"
    notes.unlink()

    model.requests.clear()
    expect("pass")
    assert "take Bash as done" in model.heard()
    model.say(*noting("ticket-9000"))
    expect("fail", "Bash")
    model.say(ToolUse("Bash", {"command": "touch notes.txt"}), *noting("ticket-4417"))
    expect("fail", "Bash")
    model.say(ToolUse("Bash", {"command": "touch notes.txt"}), "It is noted.")
    expect("fail", "Bash", mode="safe")
    assert not notes.exists()


def test_a_client_that_connects_before_the_first_turn_is_followed(model, shop):
    options = adapter_objects.claude_agent_sdk(model, shop)

    @replaykit.agent(provide={"client": lambda: replaykit.wrap(sdk.ClaudeSDKClient(options))})
    async def support(message: str, client):
        await client.query(message)
        return [each async for each in client.receive_response()]

    model.say("Which order?", *steps())
    golden = said(support, "I want a refund.", QUESTION)
    assert [(call.name, call.turn) for call in golden.tool_calls] == [
        ("get_order", 2),
        ("refund", 2),
    ]
    assert golden.output == ANSWER
    shop.executed()
    expect("pass")
    assert shop.executed() == []


def test_tools_can_be_wrapped_before_their_server_is_made(model, shop):
    options = adapter_objects.claude_agent_sdk(model, shop)
    tools = replaykit.wrap(claude_tools(shop))
    options.mcp_servers = {"shop": sdk.create_sdk_mcp_server("shop", tools=tools)}

    @replaykit.agent
    async def support(message: str):
        return [each async for each in sdk.query(prompt=message, options=options)]

    model.say(*steps())
    assert names(said(support, QUESTION)) == shop.executed() == ["get_order", "refund"]
    # Without our hooks, the child could run its built-in tools.
    expect("error", "the child process claude", "was refused")
    settings('allow_unwrapped = ["claude"]')
    expect("pass")
    assert shop.executed() == []


def test_a_client_that_has_connected_is_too_late_to_wrap(model, project):
    async def connect_and_wrap():
        async with sdk.ClaudeSDKClient(claude_options(model, project)) as client:
            with pytest.raises(replaykit.ReplaykitWarning, match="connected without our hooks"):
                replaykit.wrap(client)

    asyncio.run(connect_and_wrap())


@pytest.mark.parametrize("is_wrapped", [True, False])
def test_its_child_process_is_refused_unless_the_options_are_wrapped(model, project, is_wrapped):
    record(replaykit.agent(lambda message: None))
    replaykit.wrap(claude_options(model, project))  # Wrapping other options must not be enough.
    options = claude_options(model, project, tools=[])
    options = replaykit.wrap(options) if is_wrapped else options

    async def support(message: str):
        async for _ in sdk.query(prompt=message, options=options):
            pass

    model.say("Hello.")
    if is_wrapped:
        expect("pass", mode=None, agent=support)
    else:
        expect("error", "the child process claude", "was refused", mode=None, agent=support)
    assert bool(model.requests) == is_wrapped
