"""Run each recipe of docs/integrations.md as it is written."""

import re
import sys
import types
from pathlib import Path

import pytest
from adapters import adapter_objects as objects
from adapters import adapter_stacks as stacks
from adapters.adapter_shop import mcp_server
from cli.shell import run
from replay.trial_helpers import finish

import replaykit

PAGE = (Path(__file__).parents[2] / "docs" / "integrations.md").read_text()
CODE = re.compile(r"```python\n(.*?)```", re.DOTALL)
INTRODUCTION, *SECTIONS = PAGE.split("\n## ")
RECIPES = {each.partition("\n")[0]: code[1] for each in SECTIONS if (code := CODE.search(each))}


def given(recipe, model, shop, exits):
    """What the page says that its reader already has."""
    get_order, refund, _ = shop.functions()
    names = {"MODEL": stacks.MODEL, "get_order": get_order, "refund": refund}
    tools, schema = ("get_order", "refund"), {"type": "object"}
    match recipe:
        case "openai":
            from openai import OpenAI

            names["client"] = OpenAI(base_url=f"{model.url}/v1", api_key="unused")
            names["TOOLS"] = [{"type": "function", "function": {"name": name}} for name in tools]
        case "google-genai":
            from google.genai import Client

            names["client"] = Client(api_key="unused", http_options={"base_url": model.url})
        case "MCP":
            pytest.importorskip("anthropic.lib.tools.mcp", reason="the recipe is for newer SDKs")
            names |= {"client": stacks.claude(model, "AsyncAnthropic"), "server": mcp_server(shop)}
        case "ADK":
            names["model"] = objects.adk_model(model)
        case "Strands":
            names["model"] = objects.strands_model(model)
        case "LlamaIndex":
            names["model"] = objects.llama_model(model)
        case "smolagents":
            names["model"] = objects.smolagents(model, shop).model
        case "CrewAI":
            names["model"] = objects.crew(model, []).agents[0].llm
        case "claude-agent-sdk":
            names["options"] = objects.claude_agent_sdk(model, shop)
            names["tools"] = objects.claude_tools(shop)
        case "pydantic-ai" | "FastAPI":
            names["model"] = stacks.pydantic_model(model)
        case "openai-agents":
            names["model"] = stacks.openai_model(model)
        case "LangChain" | "LangGraph":
            names["model"] = stacks.langchain_model(model)
        case _:
            names["client"] = stacks.claude(model)
            names["TOOLS"] = [{"name": name, "input_schema": schema} for name in tools]
            names["SHOP_URL"] = exits.enter_context(stacks.shop_api(shop))
    return names


def as_a_module(recipe):
    """So that one word selects all of a framework's tests."""
    return recipe.replace("LlamaIndex", "llama_index").replace("-", "_")


@stacks.STARTS_A_CHILD
@pytest.mark.parametrize("recipe", RECIPES, ids=as_a_module)
def test_a_recipe_records_and_replays(recipe, model, shop, exits, monkeypatch):
    code = RECIPES[recipe]
    assert sum("replaykit" in line for line in code.splitlines()) <= 5
    app = types.ModuleType("app")
    monkeypatch.setitem(sys.modules, "app", app)
    namespace = vars(app)
    namespace |= given(recipe, model, shop, exits)
    exec(code, namespace)

    model.say(*stacks.steps())
    if "support" in namespace:
        support, thread = namespace["support"], ["chat-1"] * (recipe == "LangGraph")
        namespace["support"] = lambda message: finish(support(message, *thread))
        exec(CODE.search(INTRODUCTION)[1], namespace)
    else:
        app.agent = namespace.get("agent") or namespace["chat"]
        for command in re.findall(r"^replaykit (.*)", INTRODUCTION.split("```")[1], re.M):
            run(command)
    if recipe != "claude-agent-sdk":
        model.stop()
        replaykit.replay("refund", mode="offline").assert_passed()

    golden = replaykit.load("refund").golden
    assert (len(golden.tool_calls), golden.output) == (2, stacks.ANSWER)
    assert shop.executed() == ["get_order", "refund"]
