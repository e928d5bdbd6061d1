import json

import pytest
from adapters.adapter_shop import mcp_client
from replay.trial_helpers import edit, expect, record

import replaykit


@pytest.fixture
def calling(shop):
    """An agent that makes one call, and the results that it has been given."""

    def make(name, arguments):
        results = []

        @replaykit.agent
        async def agent(message: str):
            async with mcp_client(shop) as client:
                results.append(await client.call_tool(name, arguments))
            return "Done."

        return agent, results

    return make


@pytest.mark.parametrize(
    ("name", "arguments", "effect"),
    [
        ("reconcile", {"month": 3}, "read"),
        ("get_ticket", {"subject": "Late"}, "write"),
        ("fetch_job", {"queue": "test"}, "write"),
    ],
)
def test_the_servers_hint_gives_the_effect_whatever_the_name(calling, name, arguments, effect):
    agent, results = calling(name, arguments)
    assert record(agent).tools[name].effect == effect
    expect("pass")
    assert results[1] == results[0]


def test_an_error_result_is_served_as_one(calling, shop):
    agent, results = calling("cancel", {"order_id": "A-1"})
    record(agent)
    expect("pass")
    assert results[1].model_dump(by_alias=True)["isError"]
    assert "It has shipped." in results[1].content[0].text
    assert shop.executed() == ["cancel"]


@pytest.mark.parametrize(
    ("name", "fake", "structured"),
    [("reconcile", {"balance": 5}, {"balance": 5}), ("cancel", "Gone.", {"result": "Gone."})],
)
def test_a_fake_has_the_structured_content_of_its_schema(calling, name, fake, structured):
    agent, results = calling(name, {"month": 3, "order_id": "A-1"})
    record(agent)
    edit(tools={name: {"returns": fake}}, criteria=[{"kind": "calls", "tool": name}])
    expect("pass", mode="live")
    assert results[1].model_dump(by_alias=True)["structuredContent"] == structured


def test_a_faked_failure_is_an_error_result(calling):
    agent, results = calling("reconcile", {"month": 3})
    record(agent)
    edit(tools={"reconcile": {"raises": "The ledger is locked."}})
    replaykit.replay(mode="live")
    assert results[1].model_dump(by_alias=True)["isError"]
    assert results[1].content[0].text == "The ledger is locked."


def test_an_id_minted_inside_json_text_is_followed(shop):
    @replaykit.agent
    async def agent(message: str):
        async with mcp_client(shop) as client:
            ticket = await client.call_tool("get_ticket", {"subject": "Late"})
            await client.call_tool("close_ticket", json.loads(ticket.content[0].text))
        return "Closed."

    golden = record(agent)
    assert expect("pass", mode="live").run.tool_calls[1].args != golden.tool_calls[1].args


def test_a_clients_session_is_wrapped_too_and_no_call_counts_twice(shop):
    @replaykit.agent
    async def agent(message: str):
        async with mcp_client(shop) as client:
            await client.call_tool("get_order", {"order_id": "A-1"})
            session = getattr(client, "session", client)
            await session.call_tool("refund", {"order_id": "A-1", "amount": 49.9})
        return "Refunded."

    [turn] = record(agent).turns
    assert [call.name for call in turn.tool_calls] == shop.executed() == ["get_order", "refund"]
    assert turn.inner_calls == ()
    expect("pass")
    assert shop.executed() == []
