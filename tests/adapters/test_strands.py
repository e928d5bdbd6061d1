import pytest
from adapters import adapter_objects
from adapters.adapter_objects import need, strands_model
from adapters.adapter_stacks import ANSWER, QUESTION, steps
from pydantic import BaseModel
from replay.trial_helpers import edit, expect, names, record

import replaykit
from replaykit.testing import ToolUse

strands = need("strands")


class Outcome(BaseModel):
    refunded: float


def agent_with(model, tools, **options):
    return strands.Agent(strands_model(model), tools=tools, callback_handler=None, **options)


def said(agent):
    with replaykit.record("story", agent=agent) as recording:
        recording.say(QUESTION)
    return recording.scenario.golden


def test_a_driven_agent_is_left_as_it_was(model, shop):
    agent = adapter_objects.strands(model, shop)
    agent.state.set("visits", 1)
    model.say(*steps())
    said(agent)
    replaykit.replay(mode="dry", trials=3).assert_passed()
    assert (agent.messages, agent.state.get()) == ([], {"visits": 1})


def test_a_tool_that_the_agents_own_code_calls_is_served(shop):
    [refund] = replaykit.wrap([strands.tool(shop.functions()[1])])
    assert names(record(replaykit.agent(lambda message: refund("A-1", 49.9)))) == ["refund"]
    expect("pass")
    assert shop.executed() == ["refund"]


def test_a_tool_that_is_no_function_and_comes_late_is_served_and_faked(model, shop):
    from strands.tools import PythonAgentTool

    def refund(use, **state):
        text = shop.functions()[1](**use["input"])
        return {"toolUseId": use["toolUseId"], "status": "success", "content": [{"text": text}]}

    spec = {"name": "refund", "description": "Refund.", "inputSchema": {"json": {"type": "object"}}}
    agent = replaykit.wrap(agent_with(model, []))
    agent.tool_registry.register_tool(PythonAgentTool("refund", spec, refund))
    model.say(*steps()[1:])
    assert said(agent).tool_calls[0].args == {"order_id": "A-1", "amount": 49.9}
    expect("pass", mode="offline")

    edit(tools={"refund": {"returns": "Made up."}})
    replaykit.replay(mode="live")
    assert "Made up." in model.heard()
    assert shop.executed() == ["refund"]


def test_structured_output_is_the_reply_and_not_a_call(model, shop):
    tools = [strands.tool(each) for each in shop.functions()]
    model.say(*steps()[:2], ToolUse("Outcome", {"refunded": 49.9}))
    golden = said(agent_with(model, tools, structured_output_model=Outcome))
    assert names(golden) == ["get_order", "refund"]
    assert expect("pass").run.output == golden.output == Outcome(refunded=49.9)


def test_a_stream_gives_the_reply(model, shop):
    @replaykit.agent
    async def support(message: str):
        agent = replaykit.wrap(adapter_objects.strands(model, shop))
        async for event in agent.stream_async(message):
            yield event

    model.say(*steps())
    assert record(support, QUESTION).output == ANSWER


def test_the_agents_of_a_graph_are_covered(model, shop):
    from strands.multiagent import GraphBuilder

    @replaykit.agent
    def support(message: str):
        builder = GraphBuilder()
        builder.add_node(adapter_objects.strands(model, shop), "billing")
        return replaykit.wrap(builder.build())(message)

    model.say(*steps())
    assert record(support, QUESTION).output == ANSWER
    shop.executed()
    assert names(expect("pass").run) == ["get_order", "refund"]
    assert shop.executed() == []


def test_an_agent_with_a_stored_session_is_warned_of(model, project):
    from strands.session import FileSessionManager

    agent = agent_with(model, [], session_manager=FileSessionManager("one", str(project / "kept")))
    with pytest.raises(replaykit.ReplaykitWarning, match="carries state from one trial"):
        said(agent)


def test_a_served_tool_changes_the_agents_state_and_ends_its_loop_again(model, shop):
    library = need("strands")

    @library.tool(context=True)
    def close_chat(reason: str, tool_context: library.ToolContext) -> str:
        """Close the chat."""
        shop.functions()[0]("A-1")
        tool_context.agent.state.set("closed", reason)
        tool_context.invocation_state["request_state"]["stop_event_loop"] = True
        return "Closed."

    tools, reasons = replaykit.wrap([close_chat]), []

    def support(message: str):
        agent = library.Agent(strands_model(model), tools=tools, callback_handler=None)
        agent(message)
        reasons.append(agent.state.get("closed"))
        return "Goodbye."

    model.say(ToolUse("close_chat", {"reason": "solved"}))
    record(replaykit.agent(support), "That is all.")
    expect("pass", mode="offline")
    assert (reasons, len(shop.executed())) == (["solved"] * 2, 1)


def test_an_agent_that_is_a_tool_is_put_back_too(model):
    library = need("strands")
    inner = library.Agent(strands_model(model), name="tracker", callback_handler=None)
    if not hasattr(inner, "as_tool"):
        pytest.skip("this release has no agents as tools")
    tools = [inner.as_tool(description="Tracks parcels.", preserve_context=True)]
    agent = library.Agent(strands_model(model), tools=tools, callback_handler=None)
    model.say(ToolUse("tracker", {"input": "A-1"}), "In Leeds.", "It is in Leeds.")
    with replaykit.record("story", agent=agent) as recording:
        recording.say("Where is A-1?")
    assert len(model.requests) == 3
    assert inner.messages == []
