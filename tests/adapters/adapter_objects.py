"""The support agent as each framework's own object, with no line of replaykit in it.

A builder skips its test where the framework is not installed. `.ci/run` installs them all.
"""

import functools
import importlib
import json
import os

import pytest
from adapters import adapter_stacks as stacks

import replaykit
from replaykit.testing import ToolUse


def need(module):
    if set(module.split(".")) & set(os.environ.get("REQUIRED_FRAMEWORKS", "").split(" or ")):
        return importlib.import_module(module)
    return pytest.importorskip(module, reason=f"{module} is tested in an environment of its own")


def pydantic_ai(model, shop):
    return need("pydantic_ai").Agent(stacks.pydantic_model(model), tools=shop.functions())


def openai_agents(model, shop):
    agents = need("agents")
    tools = [agents.function_tool(each) for each in shop.functions()]
    return agents.Agent("support", model=stacks.openai_model(model), tools=tools)


def langchain(model, shop, **options):
    create_agent = need("langchain.agents").create_agent
    return create_agent(stacks.langchain_model(model), shop.functions(), **options)


def langchain_with_a_checkpointer(model, shop):
    return langchain(model, shop, checkpointer=need("langgraph.checkpoint.memory").InMemorySaver())


def langchain_composed(model, shop):
    return langchain(model, shop).with_retry() | (lambda state: state)


def adk_model(model):
    models = need("google.adk.models")
    from google.genai import Client

    class Gemini(models.Gemini):
        @functools.cached_property
        def api_client(self):
            return Client(api_key="unused", http_options={"base_url": model.url})

    return Gemini(model="gemini-test")


def adk(model, shop):
    agents = need("google.adk.agents")
    return agents.LlmAgent(name="support", model=adk_model(model), tools=shop.functions())


def strands_model(model):
    client = {"base_url": f"{model.url}/v1", "api_key": "unused"}
    return need("strands.models.openai").OpenAIModel(client_args=client, model_id="gpt-test")


def strands(model, shop):
    library = need("strands")
    tools = [library.tool(each) for each in shop.functions()]
    return library.Agent(strands_model(model), tools=tools, callback_handler=None)


def llama_model(model):
    llms = need("llama_index.llms.openai")
    return llms.OpenAI(model="gpt-4o", api_base=f"{model.url}/v1", api_key="unused")


def llama_index(model, shop):
    workflow = need("llama_index.core.agent.workflow")
    return workflow.FunctionAgent(llm=llama_model(model), tools=shop.functions())


def _smolagent(kind, model, shop):
    library = need("smolagents")
    llm = library.OpenAIServerModel("gpt-test", api_base=f"{model.url}/v1", api_key="unused")
    tools = [library.tool(each) for each in shop.functions()]
    return getattr(library, kind)(tools, llm, verbosity_level=-1, max_steps=5)


def _final_answer(step, request):
    return ToolUse("final_answer", {"answer": step}) if isinstance(step, str) else step


def smolagents(model, shop):
    model.translate = _final_answer
    return _smolagent("ToolCallingAgent", model, shop)


def smolagents_code(model, shop):
    def as_code(step, request):
        use = _final_answer(step, request)
        return f"<code>print({use.name}(**{use.input!r}))</code>"

    model.translate = as_code
    return _smolagent("CodeAgent", model, shop)


def crew(model, tools):
    crewai = need("crewai")

    def as_text(step, request):
        """Older releases describe their tools in the prompt."""
        if request.get("tools"):
            return step
        if isinstance(step, str):
            return f"Thought: I know.\nFinal Answer: {step}"
        return f"Thought: Next.\nAction: {step.name}\nAction Input: {json.dumps(step.input)}"

    model.translate = as_text
    llm = crewai.LLM(model="openai/gpt-4o", base_url=f"{model.url}/v1", api_key="unused")
    agent = crewai.Agent(role="Support", goal="Help.", backstory="Kind.", llm=llm, tools=tools)
    task = crewai.Task(description="{message}", expected_output="A reply.", agent=agent)
    return crewai.Crew(agents=[agent], tasks=[task], cache=False)


def crewai(model, shop):
    return crew(model, [need("crewai.tools").tool(each) for each in shop.functions()])


def claude_options(model, home, **options):
    """The child process knows no server but the model's, and no settings but these."""
    environment = {
        "ANTHROPIC_BASE_URL": model.anthropic_url,
        "ANTHROPIC_API_KEY": "unused",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "CLAUDE_CONFIG_DIR": str(home / "claude"),
        "CLAUDE_CODE_MAX_RETRIES": "0",
        "DISABLE_TELEMETRY": "1",
        "HOME": str(home),
    }
    return need("claude_agent_sdk").ClaudeAgentOptions(
        model=stacks.MODEL, env=environment, cwd=home, setting_sources=[], **options
    )


def claude_tools(shop):
    sdk = need("claude_agent_sdk")

    def as_tool(function):
        async def handler(arguments):
            return {"content": [{"type": "text", "text": function(**arguments)}]}

        types = {name: hint for name, hint in function.__annotations__.items() if name != "return"}
        return sdk.tool(function.__name__, function.__doc__, types)(handler)

    return [as_tool(each) for each in shop.functions()]


def claude_agent_sdk(model, shop):
    def with_server(step, request):
        return step if isinstance(step, str) else ToolUse(f"mcp__shop__{step.name}", step.input)

    model.translate = with_server
    server = need("claude_agent_sdk").create_sdk_mcp_server("shop", tools=claude_tools(shop))
    return claude_options(
        model, shop.path.parent, tools=[], mcp_servers={"shop": server}, allowed_tools=["mcp__shop"]
    )


AS_THEY_STAND = {
    each.__name__: each
    for each in (
        pydantic_ai,
        openai_agents,
        langchain,
        langchain_with_a_checkpointer,
        langchain_composed,
        adk,
        strands,
        llama_index,
        smolagents,
        smolagents_code,
        claude_agent_sdk,
    )
}


def _adk(model, shop, exits):
    runner = need("google.adk.runners").InMemoryRunner(replaykit.wrap(adk(model, shop)))
    from google.genai.types import Content, Part

    async def support(message: str):
        session = await runner.session_service.create_session(app_name=runner.app_name, user_id="u")
        content = Content(role="user", parts=[Part(text=message)])
        async for event in runner.run_async(
            user_id="u", session_id=session.id, new_message=content
        ):
            yield event

    return support


def _strands(model, shop, exits):
    library = need("strands")
    tools = replaykit.wrap([library.tool(each) for each in shop.functions()])

    def support(message: str):
        return library.Agent(strands_model(model), tools=tools, callback_handler=None)(message)

    return support


def _llama_index(model, shop, exits):
    agent = replaykit.wrap(llama_index(model, shop))

    async def support(message: str):
        return await agent.run(message)

    return support


def _smolagents(model, shop, exits):
    agent = replaykit.wrap(smolagents(model, shop))

    def support(message: str):
        return agent.run(message)

    return support


def _crewai(model, shop, exits):
    team = replaykit.wrap(crewai(model, shop))

    def support(message: str):
        return team.copy().kickoff({"message": message})

    return support


def _claude_agent_sdk(model, shop, exits):
    options = replaykit.wrap(claude_agent_sdk(model, shop))

    async def support(message: str):
        async for each in need("claude_agent_sdk").query(prompt=message, options=options):
            yield each

    return support


IN_A_FUNCTION = {
    each.__name__.removeprefix("_"): each
    for each in (_adk, _strands, _llama_index, _smolagents, _crewai, _claude_agent_sdk)
}
"""As in `adapter_stacks`: with `wrap`, and a function that takes a turn."""
