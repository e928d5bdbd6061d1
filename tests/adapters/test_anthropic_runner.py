import json

import anthropic.lib.tools
import pytest
from adapters.adapter_stacks import ANSWER, MODEL, QUESTION, asking, claude, steps
from anthropic import beta_tool
from replay.trial_helpers import edit, expect, names, record

import replaykit
from replaykit.testing import ToolUse

memory_tools = pytest.importorskip("anthropic.tools.memory", reason="these are for newer SDKs")


def runner(model, tools, message, **options):
    return claude(model).beta.messages.tool_runner(
        model=MODEL, max_tokens=99, tools=tools, messages=asking(message), **options
    )


def agent_with(model, tools):
    return replaykit.agent(lambda message: runner(model, tools, message).until_done())


def test_a_tool_error_reaches_the_model_again_in_a_dry_run(model):
    @beta_tool
    def cancel(order_id: str) -> str:
        raise anthropic.lib.tools.ToolError("It has shipped.")

    model.say(ToolUse("cancel", {"order_id": "A-1"}), "Too late.")
    record(agent_with(model, replaykit.wrap([cancel])))
    expect("pass")
    [result] = model.requests[-1]["messages"][-1]["content"]
    assert (result["content"], result["is_error"]) == ("It has shipped.", True)


def test_a_default_that_the_model_spells_out_is_the_same_call(model):
    @beta_tool
    def refund(order_id: str, reason: str = "late") -> str:
        return "Done."

    model.say(ToolUse("refund", {"order_id": "A-1"}), "Done.")
    record(agent_with(model, replaykit.wrap([refund])))
    model.say(ToolUse("refund", {"order_id": "A-1", "reason": "late"}), "Done.")
    expect("pass")


def test_a_prefix_names_the_tools_in_the_scenario_but_not_to_the_model(model, shop):
    tools = replaykit.wrap([beta_tool(each) for each in shop.functions()], name="shop")
    search = {"type": "web_search_20250305", "name": "web_search"}
    model.say(*steps())
    golden = record(agent_with(model, tools + [search]), QUESTION)  # noqa: RUF005
    assert names(golden) == ["shop.get_order", "shop.refund"]

    edit(tools={"shop.delete_account": {"use": "excluded"}})
    model.say(*steps())
    expect("pass", mode="live")
    assert model.offered() == {"get_order", "refund", "web_search"}


def test_a_tool_that_is_called_directly_is_the_same_tool(shop):
    get_order = replaykit.wrap(beta_tool(shop.functions()[0]))
    golden = record(replaykit.agent(lambda message: get_order("A-1")))
    assert golden.tool_calls[0].args == {"order_id": "A-1"}
    shop.executed()
    assert json.loads(expect("pass").run.output)["total"] == 49.9
    assert shop.executed() == []


@pytest.mark.parametrize("whole", [True, False], ids=["events", "messages"])
def test_a_streamed_reply_is_said_once(model, shop, whole):
    tools = replaykit.wrap([beta_tool(each) for each in shop.functions()])

    @replaykit.agent
    def support(message: str):
        for stream in runner(model, tools, message, stream=True):
            yield from stream if whole else [stream.get_final_message()]

    model.say(*steps())
    assert record(support, QUESTION).output == ANSWER


def test_the_memory_tool_writes_nothing_in_a_dry_run(model, project):
    memory = memory_tools.BetaLocalFilesystemMemoryTool(base_path=str(project / "memory"))
    note = {"command": "create", "path": "/memories/ada.txt", "file_text": "Likes tea."}
    model.say(ToolUse("memory", note), "Noted.")
    assert record(agent_with(model, replaykit.wrap([memory]))).tool_calls[0].args == note
    [written] = project.rglob("ada.txt")
    written.unlink()
    expect("pass")
    assert not written.exists()


def test_a_server_tools_definition_stays_in_a_wrapped_list(shop):
    search = {"type": "web_search_20250305", "name": "web_search"}
    tools = replaykit.wrap([search, beta_tool(shop.functions()[0])])
    assert [tools[0], tools[1].name] == [search, "get_order"]
    assert replaykit.wrap(tools)[1] is tools[1]
