import pytest
from adapters.adapter_objects import crew, need
from adapters.adapter_stacks import ANSWER, QUESTION, steps
from replay.trial_helpers import expect, names, record

import replaykit

tools = need("crewai.tools")


def refund_tool(shop, kind):
    class Refund(tools.BaseTool):
        name: str = "refund"
        description: str = "Refund an order."

        def _run(self, order_id: str, amount: float = 49.9) -> str:
            return shop.functions()[1](order_id, amount)

    return Refund() if kind == "class" else tools.tool(shop.functions()[1])


@pytest.mark.parametrize("kind", ["class", "function"])
@pytest.mark.parametrize(
    "use",
    [
        lambda tool: tool.run("A-1", 49.9),
        lambda tool: tool.to_structured_tool().invoke({"order_id": "A-1", "amount": 49.9}),
    ],
    ids=["run", "structured"],
)
def test_a_tool_is_served_however_the_framework_calls_it(shop, kind, use):
    [refund] = replaykit.wrap([refund_tool(shop, kind)])
    [call] = record(replaykit.agent(lambda message: use(refund))).tool_calls
    assert (call.name, call.args) == ("refund", {"order_id": "A-1", "amount": 49.9})
    expect("pass")
    assert shop.executed() == ["refund"]


def test_a_crew_that_is_made_for_each_turn_takes_wrapped_tools(model, shop):
    wrapped = replaykit.wrap([refund_tool(shop, "class")])

    @replaykit.agent
    def support(message: str):
        return crew(model, wrapped).kickoff({"message": message})

    model.say(*steps()[1:])
    golden = record(support, QUESTION)
    assert (names(golden), golden.output) == (["refund"], ANSWER)
    expect("pass")
    assert shop.executed() == ["refund"]


def test_a_crew_is_no_agent_as_it_stands(model):
    with (
        pytest.raises(replaykit.UsageError, match="Write a function that takes the user's text"),
        replaykit.record("story", agent=crew(model, [])),
    ):
        pass


def test_a_copy_of_a_wrapped_crew_keeps_its_agents_mcp_servers(model):
    original = crew(model, [])
    original.agents[0].mcps = ["https://shop.invalid/mcp"]

    twin = replaykit.wrap(original).copy().copy()

    assert twin.agents[0].mcps == original.agents[0].mcps
