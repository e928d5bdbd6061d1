"""Run each recipe of docs/integrations.md as it is written."""

import re
from pathlib import Path

import pytest
from adapters import adapter_stacks as stacks
from adapters.adapter_shop import mcp_server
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
        case "pydantic-ai":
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


@pytest.mark.parametrize("recipe", RECIPES)
def test_a_recipe_records_and_replays(recipe, model, shop, exits):
    code = RECIPES[recipe]
    assert sum("replaykit" in line for line in code.splitlines()) <= 5
    namespace = given(recipe, model, shop, exits) | {"__name__": "recipe"}
    exec(code, namespace)
    support, thread = namespace["support"], ["chat-1"] * (recipe == "LangGraph")
    namespace["support"] = lambda message: finish(support(message, *thread))

    model.say(*stacks.steps())
    exec(CODE.search(INTRODUCTION)[1], namespace)
    model.stop()
    replaykit.replay("refund", mode="offline").assert_passed()

    golden = replaykit.load("refund").golden
    assert (len(golden.tool_calls), golden.output) == (2, stacks.ANSWER)
    assert shop.executed() == ["get_order", "refund"]
