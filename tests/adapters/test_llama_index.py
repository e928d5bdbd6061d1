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
