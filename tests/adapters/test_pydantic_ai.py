from contextlib import aclosing

import pytest
from adapters.adapter_stacks import ANSWER, QUESTION, pydantic_model, steps
from pydantic import BaseModel
from pydantic_ai import Agent, FunctionToolset, ModelRetry, RunContext, Tool
from replay.trial_helpers import edit, expect, names, record

import replaykit
from replaykit.testing import ToolUse


class Outcome(BaseModel):
    refunded: float


def running(agent, **options):
    @replaykit.agent
    async def support(message: str):
        return await agent.run(message, **options)

    return support


def test_structured_output_is_the_reply_and_not_a_call(model, shop):
    agent = Agent(pydantic_model(model), tools=shop.functions(), output_type=Outcome)
    model.say(*steps()[:2], ToolUse("final_result", {"refunded": 49.9}))
    golden = record(running(replaykit.wrap(agent)), QUESTION)
    assert names(golden) == ["get_order", "refund"]
    assert expect("pass").run.output == golden.output == Outcome(refunded=49.9)


def test_tools_added_later_or_for_one_run_are_covered_once(model, shop):
    get_order, refund, _ = shop.functions()
    agent = Agent(pydantic_model(model))
    assert replaykit.wrap(replaykit.wrap(agent)) is agent
    agent.tool_plain(get_order)
    model.say(*steps())
    golden = record(running(agent, toolsets=[FunctionToolset([refund])]), QUESTION)
    assert names(golden) == shop.executed() == ["get_order", "refund"]
    assert golden.turns[0].inner_calls == ()
    expect("pass")
    assert shop.executed() == []


def test_a_retry_is_asked_for_again_and_the_context_is_left_out(model):
    agent = replaykit.wrap(Agent(pydantic_model(model), deps_type=str))

    @agent.tool
    def get_order(ctx: RunContext[str], order_id: str) -> str:
        if order_id.islower():
            raise ModelRetry("Use capitals.")
        return "Shipped."

    model.say(*(ToolUse("get_order", {"order_id": each}) for each in ("a-1", "A-1")), "Shipped.")
    golden = record(running(agent, deps="a connection"))
    assert golden.tool_calls[0].args == {"order_id": "a-1"}
    model.requests.clear()
    expect("pass")
    assert "Use capitals." in model.heard()

    edit(tools={"get_order": {"raises": "ModelRetry: Try tomorrow."}})
    replaykit.replay(mode="live")
    assert "Try tomorrow." in model.heard()


def test_a_function_that_is_already_a_tool_keeps_its_options(model, shop):
    get_order, refund, _ = shop.functions()
    tools = [replaykit.tool(get_order, name="orders.get", effect="local"), refund]
    model.say(*steps())
    golden = record(running(replaykit.wrap(Agent(pydantic_model(model), tools=tools))), QUESTION)
    assert names(golden) == ["orders.get", "refund"]
    shop.executed()
    expect("pass")
    assert shop.executed() == ["get_order"]


@pytest.mark.parametrize("kind", ["text", "events"])
def test_a_stream_gives_the_reply(model, shop, kind):
    agent = replaykit.wrap(Agent(pydantic_model(model), tools=shop.functions()))

    @replaykit.agent
    async def support(message: str):
        start = agent.run_stream if kind == "text" else agent.run_stream_events
        run = start(message)
        # In pydantic-ai 1, the events are a plain generator.
        async with run if hasattr(run, "__aenter__") else aclosing(run) as run:
            async for chunk in run.stream_text(debounce_by=None) if kind == "text" else run:
                yield chunk

    model.say(*steps()[:2], ["I refunded 49.9 ", "for order A-1. Your reference is R-7731."])
    assert record(support, QUESTION).output.replace("\n", "") == ANSWER


def test_a_tool_without_its_agent_is_refused(shop):
    with pytest.raises(replaykit.UsageError, match="Wrap the pydantic-ai Agent"):
        replaykit.wrap([Tool(shop.functions()[0])])


def test_a_driven_agent_gets_its_deps_from_the_settings(model, project):
    (project / "pyproject.toml").write_text('[tool.replaykit]\nprovide.deps = "os:getcwd"')
    agent = Agent(pydantic_model(model), deps_type=str)

    @agent.instructions
    def where(ctx: RunContext[str]) -> str:
        return f"You work in {ctx.deps}."

    model.say(ANSWER)
    with replaykit.record("story", agent=agent) as recording:
        recording.say(QUESTION)
    assert f"You work in {project}." in model.heard()
    assert recording.run.turns[0].input == {"message": QUESTION}


def test_an_agent_that_keeps_its_history_in_a_module_is_warned_of(model, shop):
    agent = replaykit.wrap(Agent(pydantic_model(model), tools=shop.functions()))
    history = []

    @replaykit.agent
    async def support(message: str):
        result = await agent.run(message, message_history=history)
        history[:] = result.all_messages()
        return result

    model.say(*steps())
    record(support, QUESTION)
    history.clear()
    expect("pass")
    with pytest.warns(replaykit.ReplaykitWarning, match="support carries state from one trial"):
        expect("pass")
