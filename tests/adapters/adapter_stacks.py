"""One support agent, built on each stack. Each returns what its library gives it."""

import functools
import json
import sys

import pytest
from adapters import adapter_shop
from adapters.adapter_servers import as_json, serve

import replaykit
from replaykit.testing import ToolUse

MODEL = "claude-test"
QUESTION = "Please refund order A-1."
ANSWER = "I refunded 49.9 for order A-1. Your reference is R-7731."
STARTS_A_CHILD = pytest.mark.filterwarnings(
    "ignore:.*made the child process (claude|python) ", "ignore:.*no model call was seen"
)
"""For an agent whose MCP server or own loop is a process, of which `record` rightly warns."""


def steps(amount=49.9):
    return [
        ToolUse("get_order", {"order_id": "A-1"}),
        ToolUse("refund", {"order_id": "A-1", "amount": amount}),
        ANSWER,
    ]


def asking(message):
    return [{"role": "user", "content": message}]


def claude(model, kind="Anthropic", **options):
    import anthropic

    return getattr(anthropic, kind)(base_url=model.anthropic_url, api_key="unused", **options)


def pydantic_model(model):
    from pydantic_ai.models.anthropic import AnthropicModel
    from pydantic_ai.providers.anthropic import AnthropicProvider

    client = claude(model, "AsyncAnthropic")
    return AnthropicModel(MODEL, provider=AnthropicProvider(anthropic_client=client))


def openai_model(model, kind="OpenAIChatCompletionsModel"):
    import agents
    from openai import AsyncOpenAI

    client = AsyncOpenAI(base_url=f"{model.url}/v1", api_key="unused")
    return getattr(agents, kind)("gpt-test", client)


def langchain_model(model):
    from langchain_anthropic import ChatAnthropic

    return ChatAnthropic(model=MODEL, base_url=model.anthropic_url, api_key="unused", max_tokens=99)


def made_async(function):
    @functools.wraps(function)
    async def wrapper(**arguments):
        return function(**arguments)

    return wrapper


def anthropic_runner(model, shop, exits):
    from anthropic import beta_tool

    client = claude(model)
    tools = replaykit.wrap([beta_tool(each) for each in shop.functions()])

    def support(message: str):
        return client.beta.messages.tool_runner(
            model=MODEL, max_tokens=99, tools=tools, messages=asking(message)
        ).until_done()

    return support


def anthropic_async_runner(model, shop, exits):
    from anthropic import beta_async_tool

    client = claude(model, "AsyncAnthropic")
    tools = replaykit.wrap([beta_async_tool(made_async(each)) for each in shop.functions()])

    async def support(message: str):
        return await client.beta.messages.tool_runner(
            model=MODEL, max_tokens=99, tools=tools, messages=asking(message)
        ).until_done()

    return support


async def _over_mcp(model, session, message):
    from anthropic import beta_async_tool

    def for_the_runner(tool):
        async def call(**arguments):
            return (await session.call_tool(tool.name, arguments)).content[0].text

        schema = tool.model_dump(by_alias=True)["inputSchema"]
        return beta_async_tool(call, name=tool.name, input_schema=schema)

    tools = [for_the_runner(tool) for tool in (await session.list_tools()).tools]
    runner = claude(model, "AsyncAnthropic").beta.messages.tool_runner(
        model=MODEL, max_tokens=99, tools=tools, messages=asking(message)
    )
    return await runner.until_done()


def mcp_stdio(model, shop, exits):
    from mcp import ClientSession, StdioServerParameters, stdio_client

    server = StdioServerParameters(
        command=sys.executable, args=[adapter_shop.__file__, str(shop.path)]
    )

    async def support(message: str):
        async with stdio_client(server, sys.__stderr__) as streams, ClientSession(*streams) as raw:
            await raw.initialize()
            return await _over_mcp(model, replaykit.wrap(raw), message)

    return support


def mcp_client(model, shop, exits):
    async def support(message: str):
        async with adapter_shop.mcp_client(shop) as client:
            return await _over_mcp(model, client, message)

    return support


def pydantic_ai(model, shop, exits):
    from pydantic_ai import Agent

    agent = replaykit.wrap(Agent(pydantic_model(model), tools=shop.functions()))

    async def support(message: str):
        return await agent.run(message)

    return support


def openai_agents(model, shop, exits):
    from agents import Agent, Runner, function_tool

    tools = [function_tool(each) for each in shop.functions()]
    agent = replaykit.wrap(Agent("support", model=openai_model(model), tools=tools))

    async def support(message: str):
        return await Runner.run(agent, message)

    return support


def langchain_agent(model, shop, exits):
    from langchain.agents import create_agent

    agent = replaykit.wrap(create_agent(langchain_model(model), shop.functions()))

    def support(message: str):
        return agent.invoke({"messages": asking(message)})

    return support


def langgraph(model, shop, exits):
    from langchain_core.tools import tool
    from langgraph.graph import START, MessagesState, StateGraph
    from langgraph.prebuilt import ToolNode, tools_condition

    get_order, *others = shop.functions()
    tools = [tool(get_order), *(tool(made_async(each)) for each in others)]
    bound = langchain_model(model).bind_tools(tools)

    async def think(state):
        return {"messages": [await bound.ainvoke(state["messages"])]}

    builder = StateGraph(MessagesState).add_node(think).add_node(ToolNode(tools))
    builder.add_edge(START, "think").add_edge("tools", "think")
    graph = replaykit.wrap(builder.add_conditional_edges("think", tools_condition).compile())

    async def support(message: str):
        return await graph.ainvoke({"messages": asking(message)})

    return support


def shop_api(shop):
    get_order, refund, _ = shop.functions()

    def respond(method, path, body):
        text = refund(**json.loads(body)) if body else get_order(path.rpartition("/")[2])
        return as_json(json.loads(text))

    return serve(respond)


def http_client(library, model, shop, exits):
    from anthropic import beta_tool

    client, url = claude(model), exits.enter_context(shop_api(shop))
    api = replaykit.wrap(exits.enter_context(__import__(library).Client(base_url=url)))

    @beta_tool
    def get_order(order_id: str) -> str:
        return api.get(f"/orders/{order_id}").text

    @beta_tool
    def refund(order_id: str, amount: float) -> str:
        return api.post("/refunds", json={"order_id": order_id, "amount": amount}).text

    def support(message: str):
        return client.beta.messages.tool_runner(
            model=MODEL, max_tokens=99, tools=[get_order, refund], messages=asking(message)
        ).until_done()

    return support


FRAMEWORKS = {
    each.__name__: each
    for each in (
        anthropic_runner,
        anthropic_async_runner,
        mcp_stdio,
        mcp_client,
        pydantic_ai,
        openai_agents,
        langchain_agent,
        langgraph,
    )
}
HTTP = {name: functools.partial(http_client, name) for name in ("httpx", "httpx2")}
