from typing import Annotated

import pytest
from adapters.adapter_stacks import ANSWER, QUESTION, asking, langchain_model, made_async, steps
from langchain.agents import AgentState, create_agent
from langchain.agents.middleware import wrap_model_call, wrap_tool_call
from langchain.agents.structured_output import ToolStrategy
from langchain.tools import BaseTool, InjectedToolCallId, ToolException, ToolRuntime, tool
from langchain_core.messages import ToolMessage
from langchain_core.runnables import RunnableBranch, RunnableLambda, RunnablePassthrough
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command, interrupt
from pydantic import BaseModel
from replay.trial_helpers import edit, expect, names, record

import replaykit
from replaykit.testing import ToolUse


class Outcome(BaseModel):
    refunded: float


class State(AgentState):
    customer: str


def invoking(graph, states=None):
    @replaykit.agent
    def support(message: str):
        state = graph.invoke({"messages": asking(message)})
        if states is not None:
            states.append(state)
        return state

    return support


def test_structured_output_is_the_reply_and_not_a_call(model, shop):
    agent = create_agent(
        langchain_model(model), shop.functions(), response_format=ToolStrategy(Outcome)
    )
    model.say(*steps()[:2], ToolUse("Outcome", {"refunded": 49.9}))
    golden = record(invoking(replaykit.wrap(agent)), QUESTION)
    assert names(golden) == ["get_order", "refund"]
    assert expect("pass").run.output == golden.output == Outcome(refunded=49.9)


def test_a_models_own_structured_output_is_not_taken_for_an_unwrapped_tool(model, shop):
    class Triage(BaseModel):
        urgent: bool

    get_order = replaykit.wrap(tool(shop.functions()[0]))
    classify = langchain_model(model).with_structured_output(Triage, method="function_calling")
    model.say(ToolUse("Triage", {"urgent": True}))
    record(replaykit.agent(lambda message: classify.invoke(get_order.invoke("A-1"))))
    assert expect("pass").run.tool_calls[0].args == {"order_id": "A-1"}


@pytest.mark.parametrize("told_by", ["runtime", "annotation"])
def test_a_served_state_update_answers_this_trials_call(model, shop, told_by):
    def update(name, call_id):
        shop.functions()[0]("A-1")
        message = ToolMessage("Noted.", tool_call_id=call_id)
        return Command(update={"customer": name, "messages": [message]})

    def runtime(name: str, runtime: ToolRuntime):
        return update(name, runtime.tool_call_id)

    def annotation(name: str, call: Annotated[str, InjectedToolCallId]):
        return update(name, call)

    sign_in = tool("sign_in", description="Sign in.")(locals()[told_by])
    agent = replaykit.wrap(create_agent(langchain_model(model), [sign_in], state_schema=State))
    states = []
    model.say(ToolUse("sign_in", {"name": "Ada"}), "Welcome.")
    golden = record(invoking(agent, states))
    assert (golden.tool_calls[0].args, golden.output) == ({"name": "Ada"}, "Welcome.")

    expect("pass")
    _, asked, answered, _ = states[1]["messages"]
    assert answered.tool_call_id == asked.tool_calls[0]["id"]
    assert answered.tool_call_id != states[0]["messages"][2].tool_call_id
    assert states[1]["customer"] == "Ada"
    assert len(shop.executed()) == 1


def test_each_trial_has_a_thread_of_its_own_in_the_checkpointer(model, shop):
    graph = create_agent(langchain_model(model), shop.functions(), checkpointer=InMemorySaver())
    replaykit.wrap(graph)

    @replaykit.agent(thread="thread_id")
    def support(message: str, thread_id: str):
        config = {"configurable": {"thread_id": thread_id}}
        return graph.invoke({"messages": asking(message)}, config)

    model.say("Which order?", *steps())
    with replaykit.record("story"):
        support("I want a refund.", "chat-1")
        support("It is A-1.", "chat-1")
    expect("pass")
    assert [len(request["messages"]) for request in model.requests] == [1, 3, 5, 7] * 2


def test_a_tool_class_keeps_its_error_handling_and_artifacts(model):
    class Cancel(BaseTool):
        name: str = "cancel"
        description: str = "Cancel an order."
        handle_tool_error: bool = True
        response_format: str = "content_and_artifact"

        def _run(self, order_id: str, run_manager=None):
            if order_id == "A-1":
                raise ToolException("It has shipped.")
            return "Cancelled.", {"rows": 1}

    states = []
    agent = create_agent(langchain_model(model), replaykit.wrap([Cancel()]))
    model.say(*(ToolUse("cancel", {"order_id": each}) for each in ("A-1", "A-2")), "One of two.")
    assert record(invoking(agent, states)).tool_calls[1].args == {"order_id": "A-2"}
    expect("pass")
    assert list(model.requests[0]["tools"][0]["input_schema"]["properties"]) == ["order_id"]
    refused, cancelled = states[1]["messages"][2:5:2]
    assert (refused.status, refused.content) == ("error", "It has shipped.")
    assert cancelled.artifact == {"rows": 1}

    edit(tools={"cancel": {"returns": "Faked."}})
    replaykit.replay(mode="live")
    assert states[2]["messages"][2].content == "Faked."


def test_the_tools_of_a_subgraph_are_covered(model, shop):
    inner = create_agent(langchain_model(model), shop.functions())
    outer = StateGraph(MessagesState).add_node("billing", inner).add_edge(START, "billing")
    model.say(*steps())
    record(invoking(replaykit.wrap(outer.compile())), QUESTION)
    shop.executed()
    assert names(expect("pass").run) == ["get_order", "refund"]
    assert shop.executed() == []


@pytest.mark.parametrize("mode", ["values", "updates", "messages", ["updates", "custom"]], ids=str)
def test_a_stream_gives_the_reply(model, shop, mode):
    agent = replaykit.wrap(create_agent(langchain_model(model), shop.functions()))

    @replaykit.agent
    def support(message: str):
        yield from agent.stream({"messages": asking(message)}, stream_mode=mode)

    model.say(*steps())
    assert record(support, QUESTION).output == ANSWER


def test_a_tool_that_waits_for_approval_is_interrupted_and_resumed_in_a_dry_run(model, shop):
    @tool
    def refund(order_id: str) -> str:
        """Refund an order."""
        return shop.functions()[1](order_id, interrupt("How much?"))

    graph = create_agent(langchain_model(model), [refund], checkpointer=InMemorySaver())
    replaykit.wrap(graph)

    @replaykit.agent(thread="thread_id")
    def support(message: str, thread_id: str):
        config = {"configurable": {"thread_id": thread_id}}
        [question] = graph.invoke({"messages": asking(message)}, config)["__interrupt__"]
        assert question.value == "How much?"
        return graph.invoke(Command(resume=49.9), config)

    model.say(ToolUse("refund", {"order_id": "A-1"}), ANSWER)
    record(lambda message: support(message, "chat-1"), QUESTION)
    expect("pass")
    assert shop.executed() == ["refund"]


COMPOSED = {
    "with_retry": lambda graph: graph.with_retry(),
    "with_fallbacks": lambda graph: graph.with_fallbacks([RunnableLambda(dict)]),
    "pipe": lambda graph: RunnablePassthrough() | graph | (lambda state: state),
    "branch": lambda graph: RunnableBranch((bool, graph), RunnablePassthrough()),
    "lambda": lambda graph: RunnableLambda(lambda state: graph.invoke(state)),
}


@pytest.mark.parametrize("compose", COMPOSED)
def test_a_composed_agent_is_not_taken_for_one_tool(model, shop, compose):
    graph = create_agent(langchain_model(model), shop.functions())
    model.say(*steps())
    golden = record(invoking(replaykit.wrap(COMPOSED[compose](graph))), QUESTION)
    assert names(golden) == shop.executed() == ["get_order", "refund"]
    model.say(*steps(amount=499.0))
    expect("fail", "refund", "499")
    assert shop.executed() == []


def test_a_chain_without_tools_is_a_client():
    search = replaykit.wrap(RunnableLambda(str.upper) | str.strip, name="search")
    assert names(record(replaykit.agent(lambda message: search.invoke(message)))) == [
        "search.invoke"
    ]


@pytest.mark.parametrize(
    "metadata",
    [{"readOnlyHint": False}, {"mcp": {"tool": {"annotations": {"destructive_hint": True}}}}],
)
def test_the_hints_of_an_mcp_tool_give_its_effect(shop, metadata):
    get_order = tool(shop.functions()[0])
    get_order.metadata = metadata
    replaykit.wrap(get_order)
    golden = record(replaykit.agent(lambda message: get_order.invoke("A-1")))
    assert golden.tools["get_order"].effect == "write"


@wrap_model_call
def sync_only(request, handler):
    return handler(request)


@wrap_model_call
async def async_only(request, handler):
    return await handler(request)


@wrap_tool_call
async def async_around_tools(request, handler):
    return await handler(request)


@pytest.mark.parametrize(
    "middleware",
    [[sync_only], [async_only], [async_around_tools], [async_only, async_around_tools], []],
    ids=["sync", "async", "async around tools", "both", "async tools"],
)
def test_a_graph_is_driven_in_the_one_way_that_it_can_be(model, shop, middleware):
    tools = shop.functions() if middleware else map(made_async, shop.functions())
    graph = create_agent(langchain_model(model), list(tools), middleware=middleware)
    model.say(*steps())
    with replaykit.record("story", agent=graph) as recording:
        assert recording.say(QUESTION) == ANSWER


def test_a_driven_graph_asks_its_question_and_leaves_its_own_checkpointer_alone(model, shop):
    @tool
    def refund(order_id: str) -> str:
        """Refund an order."""
        return shop.functions()[1](order_id, interrupt("How much?"))

    saver = InMemorySaver()
    graph = create_agent(langchain_model(model), [refund], checkpointer=saver)
    model.say(ToolUse("refund", {"order_id": "A-1"}), ANSWER)
    with replaykit.record("story", agent=graph) as recording:
        assert recording.say(QUESTION) == "How much?"
        assert recording.say("49.9") == ANSWER
    expect("pass")
    assert shop.executed() == ["refund"]
    assert list(saver.list(None)) == []


def test_a_lambda_may_use_a_variable_that_is_assigned_later():
    chain = replaykit.wrap(RunnableLambda(lambda text: text + ending))
    ending = "!"
    assert chain.invoke("Hi") == "Hi!"
