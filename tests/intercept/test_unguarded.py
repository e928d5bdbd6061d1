"""A framework's object that `wrap` does not understand goes on working, and is never trusted."""

import sys

import pytest
from replay.trial_helpers import edit, expect, mail_tool, record

import replaykit


def foreign(name="FunctionTool", module="autogen_core.tools"):
    """An object of a framework that has no adapter."""
    return type(name, (), {"__module__": module, "run": lambda self: "ran"})()


def wrapped(thing, **options):
    with pytest.warns(replaykit.ReplaykitWarning, match="cannot guard.*`@replaykit.tool`"):
        return replaykit.wrap(thing, **options)


@pytest.fixture
def story():
    """A recorded agent, and what it has really sent since."""
    send_mail, sent = mail_tool()
    record(replaykit.agent(lambda message: send_mail("ada@example.com")))
    sent.clear()
    return sent


@pytest.mark.parametrize("name", ["FunctionTool", "AssistantAgent", "Kernel"])
def test_it_is_returned_as_it_is_with_the_line_to_write(name):
    thing = foreign(name)
    assert wrapped(thing) is thing
    assert wrapped([thing, foreign(name)])[0] is thing
    assert wrapped({"refund": thing})["refund"] is thing


@pytest.mark.parametrize(
    "client", [foreign("VectorStore"), foreign("Agent", "agents.support"), foreign("Tool", "shop")]
)
def test_a_frameworks_client_and_the_users_own_classes_are_wrapped_as_ever(client, monkeypatch):
    monkeypatch.delitem(sys.modules, "agents", raising=False)
    client = replaykit.wrap(client)
    assert record(replaykit.agent(lambda message: client.run())).tool_calls[0].name == "run"


def test_while_it_exists_nothing_is_recorded_and_only_an_unguarded_live_replay_runs(story):
    tool = wrapped(foreign())
    with pytest.raises(replaykit.RecordingError, match="cannot guard this FunctionTool"):
        record(replaykit.agent(lambda message: story.append("ran")), name="another")
    expect("error", "cannot guard this FunctionTool of autogen_core")
    expect("error", "cannot guard", "switch guard_writes off", mode="live")
    assert story == []
    expect("pass", mode="live", guard_writes=False)
    edit(tools={"send_mail": {"use": "recorded"}})
    expect("error", "cannot guard", mode="live", guard_writes=False)

    del tool
    expect("pass")


def test_one_that_was_never_to_execute_stops_a_live_replay_too(story):
    tool = wrapped(foreign(), live=False)
    expect("error", "cannot guard", mode="live", guard_writes=False)
    assert tool.run() == "ran"


@pytest.mark.filterwarnings("ignore:replaykit.wrap cannot guard")
def test_one_that_is_wrapped_during_a_turn_stops_it_there(story):
    @replaykit.agent
    def support(message: str):
        story.append(replaykit.wrap(foreign()).run())

    expect("error", "cannot guard", agent=support)
    with pytest.raises(replaykit.RecordingError, match="cannot guard"):
        record(support, name="another")
    assert story == []


def test_a_release_that_lacks_what_its_adapter_uses_is_named():
    pytest.importorskip("pydantic_ai")
    with pytest.raises(replaykit.ReplaykitWarning, match=r"pydantic-ai 1\.\d+ and later"):
        replaykit.wrap(foreign("AbstractAgent", "pydantic_ai.agent"))


def test_an_installed_librarys_object_that_holds_tools_is_taken_for_an_agent():
    assistant = foreign("Assistant", "attrs")
    assistant.tools = [len]
    assert wrapped(assistant) is assistant

    type(assistant).call_tool = lambda self, name, arguments: None
    assert replaykit.wrap(assistant) is not assistant
