import pytest
from adapters.adapter_objects import adk_model, need
from adapters.adapter_stacks import ANSWER, QUESTION, steps
from replay.trial_helpers import expect, names

import replaykit
from replaykit.testing import ToolUse

LlmAgent = need("google.adk.agents").LlmAgent


def said(agent, *messages):
    with replaykit.record("story", agent=agent) as recording:
        for message in messages:
            recording.say(message)
    return recording.scenario.golden


def test_a_transfer_is_a_call_and_the_wrong_one_fails(model, shop):
    llm = adk_model(model)
    billing = LlmAgent(name="billing", model=llm, tools=shop.functions())
    desk = LlmAgent(name="desk", model=llm, sub_agents=[billing, LlmAgent(name="sales", model=llm)])
    model.say(ToolUse("transfer_to_agent", {"agent_name": "billing"}), *steps())
    assert names(said(desk, QUESTION)) == ["transfer_to_agent", "get_order", "refund"]
    shop.executed()
    expect("pass")
    model.say(ToolUse("transfer_to_agent", {"agent_name": "sales"}), ANSWER)
    expect("fail", "sales")
    assert shop.executed() == []


def test_a_served_tool_changes_the_sessions_state_as_the_real_one_did(model, shop):
    def sign_in(name: str, tool_context) -> str:
        """Sign a customer in."""
        shop.functions()[0]("A-1")
        tool_context.state["customer"] = f"Dr {name}"
        return "Signed in."

    agent = LlmAgent(
        name="desk", model=adk_model(model), tools=[sign_in], instruction="Serve {customer?}."
    )
    model.say(ToolUse("sign_in", {"name": "Ada"}), "Welcome.")
    assert said(agent, "I am Ada.").tool_calls[0].args == {"name": "Ada"}
    model.requests.clear()
    expect("pass")
    assert "Serve Dr Ada." in model.heard()
    assert "adk_actions" not in model.heard()
    assert len(shop.executed()) == 1


def test_a_toolset_and_a_tool_that_is_added_later_are_covered(model, shop):
    from google.adk.tools import FunctionTool
    from google.adk.tools.base_toolset import BaseToolset

    get_order, refund, _ = shop.functions()

    class Orders(BaseToolset):
        async def get_tools(self, readonly_context=None):
            return [FunctionTool(get_order)]

    agent = replaykit.wrap(LlmAgent(name="desk", model=adk_model(model), tools=[Orders()]))
    agent.tools.append(refund)
    model.say(*steps())
    assert names(said(agent, QUESTION)) == shop.executed() == ["get_order", "refund"]
    expect("pass")
    assert shop.executed() == []


@pytest.mark.parametrize("holder", ["app", "runner", "sequence"])
def test_whatever_holds_an_agent_is_driven_too(model, shop, holder):
    from google.adk.agents import SequentialAgent
    from google.adk.apps import App
    from google.adk.runners import InMemoryRunner

    agent = LlmAgent(name="desk", model=adk_model(model), tools=shop.functions())
    whole = {
        "app": lambda: App(name="shop", root_agent=agent),
        "runner": lambda: InMemoryRunner(agent),
        "sequence": lambda: SequentialAgent(name="all", sub_agents=[agent]),
    }[holder]()
    model.say(*steps())
    assert said(whole, QUESTION).output == ANSWER
    shop.executed()
    expect("pass")
    assert shop.executed() == []


def test_an_agent_that_runs_the_models_code_is_not_recorded(model):
    from google.adk.code_executors import UnsafeLocalCodeExecutor

    agent = LlmAgent(name="coder", model=adk_model(model), code_executor=UnsafeLocalCodeExecutor())
    with pytest.raises(replaykit.ReplaykitWarning, match="code_executor of coder"):
        replaykit.wrap(agent)


def sign_in(tool_context, name):
    tool_context.state["customer"] = f"Dr {name}"


def decorated_tool():
    from google.adk.tools import ToolContext

    @replaykit.tool(effect="write")
    def greet(name: str, tool_context: ToolContext) -> str:
        """Sign a customer in."""
        sign_in(tool_context, name)
        return "Signed in."

    return greet


def generator_tool():
    if not hasattr(need("google.adk.tools").FunctionTool, "_run_generator_as_node"):
        pytest.skip("this release runs no generator as a tool")

    async def greet(name: str, tool_context):
        """Sign a customer in."""
        sign_in(tool_context, name)
        yield {"done": True}

    return greet


@pytest.mark.parametrize("make", [decorated_tool, generator_tool])
def test_other_kinds_of_tool_change_the_state_again_too(model, make):
    instruction = "Serve {customer?}."
    agent = LlmAgent(name="desk", model=adk_model(model), tools=[make()], instruction=instruction)
    model.say(ToolUse("greet", {"name": "Ada"}), "Welcome.")
    said(agent, "I am Ada.")
    assert "Serve Dr Ada." in model.heard()
    expect("pass", mode="offline")


def test_a_served_tool_saves_its_artifact_again(model, shop):
    from google.adk.tools import load_artifacts
    from google.genai.types import Part

    async def make_label(tool_context) -> str:
        """Make a shipping label."""
        shop.functions()[0]("A-1")
        await tool_context.save_artifact("label.txt", Part(text="To 12 Elm Row"))
        return "Saved."

    agent = LlmAgent(name="desk", model=adk_model(model), tools=[make_label, load_artifacts])
    load = ToolUse("load_artifacts", {"artifact_names": ["label.txt"]})
    model.say(ToolUse("make_label", {}), load, "It is ready.")
    said(agent, "A label, please.")
    model.requests.clear()
    expect("pass")
    assert "12 Elm Row" in model.heard()
    assert len(shop.executed()) == 1


def test_a_runner_keeps_its_settings_and_not_its_sessions(model):
    from google.adk.apps.app import App, EventsCompactionConfig
    from google.adk.runners import InMemoryRunner

    compaction = EventsCompactionConfig(compaction_interval=2, overlap_size=0)
    agent = LlmAgent(name="desk", model=adk_model(model))
    runner = InMemoryRunner(
        app=App(name="shop", root_agent=agent, events_compaction_config=compaction)
    )
    model.say("Noted.")
    said(runner, "One.", "Two.", "Three.")
    assert len(model.requests) == 4
    assert not runner.session_service.sessions
