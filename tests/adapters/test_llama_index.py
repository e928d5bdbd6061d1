import pytest
from adapters.adapter_objects import llama_model, need
from adapters.adapter_stacks import ANSWER, QUESTION, steps
from replay.trial_helpers import expect, names, record

import replaykit
from replaykit.testing import ToolUse

workflow = need("llama_index.core.agent.workflow")


def test_a_hand_off_is_a_call_and_takes_effect_in_a_dry_run(model, shop):
    llm = llama_model(model)
    desk = workflow.FunctionAgent(name="desk", description="Routes.", llm=llm)
    billing = workflow.FunctionAgent(
        name="billing", description="Refunds.", llm=llm, tools=shop.functions()
    )
    team = workflow.AgentWorkflow(agents=[desk, billing], root_agent="desk")
    model.say(ToolUse("handoff", {"to_agent": "billing", "reason": "A refund."}), *steps())
    with replaykit.record("story", agent=team) as recording:
        assert recording.say(QUESTION) == ANSWER
    shop.executed()
    assert names(expect("pass").run) == ["handoff", "get_order", "refund"]
    assert shop.executed() == []


def test_a_list_of_tools_keeps_their_names_and_leaves_the_context_out(model, shop):
    from llama_index.core.tools import FunctionTool
    from llama_index.core.workflow import Context

    get_order, pay, _ = shop.functions()

    async def refund(ctx: Context, order_id: str, amount: float) -> dict:
        """Refund an order."""
        return {"receipt": pay(order_id, amount)}

    tools = replaykit.wrap([FunctionTool.from_defaults(each) for each in (get_order, refund)])

    @replaykit.agent
    async def support(message: str):
        agent = workflow.FunctionAgent(llm=llama_model(model), tools=tools)
        async for event in agent.run(message).stream_events():
            yield event

    model.say(*steps())
    golden = record(support, QUESTION)
    assert golden.tool_calls[1].args == {"order_id": "A-1", "amount": 49.9}
    assert golden.output == ANSWER
    assert golden.tools["refund"].description == "Refund an order."
    expect("pass", mode="offline")
    assert shop.executed() == ["get_order", "refund"]


def said(agent, *messages):
    with replaykit.record("story", agent=agent) as recording:
        for message in messages:
            recording.say(message)


@pytest.mark.parametrize("mark", [lambda tool: tool, replaykit.tool], ids=["plain", "decorated"])
def test_a_served_tool_changes_the_workflows_state_again(model, shop, mark):
    from llama_index.core.workflow import Context

    @mark
    async def add_note(ctx: Context, note: str) -> str:
        """Add a note."""
        shop.functions()[0]("A-1")
        async with ctx.store.edit_state() as store:
            store["state"]["notes"] = [note]
        return "Added."

    agent = workflow.FunctionAgent(name="desk", llm=llama_model(model), tools=[add_note])
    model.say(ToolUse("add_note", {"note": "fragile"}), "Noted.", "Welcome.")
    said(workflow.AgentWorkflow([agent], initial_state={"notes": []}), "Note it.", "Thanks.")
    model.requests.clear()
    expect("pass")
    assert "{'notes': ['fragile']}" in model.heard()
    assert "state_changes" not in model.heard()
    assert len(shop.executed()) == 1


def test_a_served_tool_waits_for_a_person_again(model, shop):
    from llama_index.core.workflow import Context, HumanResponseEvent, InputRequiredEvent

    async def refund(ctx: Context, order_id: str, amount: float) -> str:
        """Refund an order."""
        question = InputRequiredEvent(prefix="Go on?")
        await ctx.wait_for_event(HumanResponseEvent, question, waiter_id="consent")
        return shop.functions()[1](order_id, amount)

    agent = replaykit.wrap(workflow.FunctionAgent(llm=llama_model(model), tools=[refund]))
    questions = []

    async def support(message: str):
        handler = agent.run(message)
        async for event in handler.stream_events():
            if isinstance(event, InputRequiredEvent):
                questions.append(event.prefix)
                handler.ctx.send_event(HumanResponseEvent(response="Yes."))
        return await handler

    model.say(*steps()[1:])
    record(replaykit.agent(support), QUESTION)
    expect("pass", mode="offline")
    assert (questions, shop.executed()) == (["Go on?"] * 2, ["refund"])


def test_a_result_of_several_blocks_is_served_as_those(model):
    from llama_index.core.llms import TextBlock

    def search(query: str):
        """Search the policies."""
        return [TextBlock(text="Returns are free."), TextBlock(text="They take a week.")]

    model.say(ToolUse("search", {"query": "returns"}), "They are free.")
    said(workflow.FunctionAgent(llm=llama_model(model), tools=[search]), "Are returns free?")
    expect("pass", mode="offline")
