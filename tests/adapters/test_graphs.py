"""What a LangGraph graph takes as its input, and what counts as its reply."""

import json
from typing import TypedDict

import pytest
from adapters.adapter_objects import langchain
from adapters.adapter_stacks import langchain_model
from cli.shell import run
from langchain.agents.middleware import SummarizationMiddleware
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph
from langgraph.types import interrupt
from replay.trial_helpers import expect, record

import replaykit

TRIAGE = """
from typing import TypedDict
from langgraph.graph import START, StateGraph

class State(TypedDict):
    ticket: dict
    answer: str

def triage(state):
    return {"answer": "Filed " + state["ticket"]["id"]}

graph = StateGraph(State).add_node(triage).add_edge(START, "triage").compile()
"""


def test_a_graph_takes_a_payload_as_its_input(project):
    (project / "triage.py").write_text(TRIAGE)

    said = run("record story --agent triage:graph --payload", '{"ticket": {"id": "T-41"}}')

    assert "Filed T-41" in said.stdout
    assert expect("pass").run.output == "Filed T-41"


def test_a_key_that_the_graph_would_drop_is_refused_by_name(project):
    (project / "triage.py").write_text(TRIAGE)

    said = run("record story --agent triage:graph --payload", '{"tiket": {}}', code=2)

    assert "no key 'tiket'. Did you mean 'ticket'?" in said.stderr


class Order(TypedDict):
    request: str


@pytest.mark.parametrize("streams", [False, True])
def test_the_reply_of_a_graph_that_has_stopped_is_its_question(streams):
    def ask(state):
        interrupt("Shall I refund $49.90?")

    builder = StateGraph(Order).add_node(ask).add_edge(START, "ask")
    graph = builder.compile(checkpointer=InMemorySaver())

    @replaykit.agent(thread="chat")
    def support(message: str, chat: str = "chat-1"):
        arguments = {"request": message}, {"configurable": {"thread_id": chat}}
        return graph.stream(*arguments) if streams else graph.invoke(*arguments)

    assert record(support).output == "Shall I refund $49.90?"
    expect("pass")


def summarising(model, shop):
    """From the second turn on, its model is first asked for a summary."""
    summary = SummarizationMiddleware(
        langchain_model(model), trigger=("messages", 3), keep=("messages", 1)
    )
    return langchain(model, shop, middleware=[summary], checkpointer=InMemorySaver())


def test_a_summary_of_the_history_is_no_part_of_a_streamed_reply(model, shop):
    graph = replaykit.wrap(summarising(model, shop))

    @replaykit.agent(thread="chat")
    def support(message: str, chat: str = "chat-1"):
        config = {"configurable": {"thread_id": chat}}
        yield from graph.stream({"messages": [("user", message)]}, config, stream_mode="messages")

    model.say("Hello.", "They said hello.", "It has shipped.")
    assert record(support, "Hello.", "Where is A-1?").output == "It has shipped."
    assert len(model.requests) == 3


def test_an_imported_summary_is_not_the_users_message(model, shop, project):
    graph, config = summarising(model, shop), {"configurable": {"thread_id": "chat-1"}}
    model.say("Hello.", "They said hello.", "It has shipped.")
    for message in ("Hello.", "Where is A-1?"):
        state = graph.invoke({"messages": [("user", message)]}, config)
    if "lc_source" not in state["messages"][0].additional_kwargs:
        pytest.skip("this release does not mark its summaries")
    (project / "chat.json").write_text(json.dumps([m.model_dump() for m in state["messages"]]))

    replaykit.import_file("chat.json")

    assert [turn.message for turn in replaykit.load("chat").golden.turns] == ["Where is A-1?"]
