"""Each private name of a library that an adapter uses. A release that drops one fails here."""

import importlib.metadata

import pytest
from adapters import adapter_objects
from adapters.adapter_objects import need


def test_pydantic_ai(model, shop):
    assert callable(adapter_objects.pydantic_ai(model, shop)._get_toolset)
    assert "_run_result" in need("pydantic_ai.result").StreamedRunResult.__dataclass_fields__


def test_openai_agents(model, shop):
    agent = adapter_objects.openai_agents(model, shop)
    if importlib.metadata.version("openai-agents").startswith("0.6."):
        pytest.skip("this release has none of them, and the adapter does without")
    assert callable(agent.tools[0].on_invoke_tool._invoke_tool_impl)
    assert agent.as_tool("ask", "Ask.")._agent_instance is agent
    assert need("agents").handoff(agent)._agent_ref() is agent


def test_langchain(shop):
    tool = need("langchain_core.tools").tool(shop.functions()[0])
    assert tool._filter_injected_args({"order_id": "A-1", "callbacks": None}) == {"order_id": "A-1"}
    assert callable(tool._run)
    assert callable(tool._arun)


def test_strands(model, shop, project):
    refund = shop.functions()[1]
    library = need("strands")
    assert library.tool(refund)._tool_func is refund
    manager = need("strands.session").FileSessionManager("one", str(project))
    agent = library.Agent(adapter_objects.strands_model(model), session_manager=manager)
    assert agent._session_manager is manager


def test_claude_agent_sdk():
    assert need("claude_agent_sdk").ClaudeSDKClient()._query is None
