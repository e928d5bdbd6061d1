"""An outside agent is recorded and replayed as a Python agent is."""

import asyncio
import json
import sys
import threading
from pathlib import Path

import pytest
from cli.shell import run, run_json, run_pytest
from llm.providers import Response, streamed, text_events
from outside.setting import (
    CLERK,
    HERE,
    REAL_KEY,
    STARTED_URL,
    declare,
    executed,
    is_gone,
    program,
    quirks,
    record,
)
from replay.trial_helpers import edit, expect
from server.served_shop import serving
from server.test_chats import Chat

import replaykit
from replaykit.testing import ToolUse

BOTH_CALLS = [["get_order", "A-1"], ["refund", "A-1", 49.9]]


@pytest.mark.parametrize("stream", [False, True])
def test_every_mode_passes_and_a_wrong_amount_is_never_paid(any_clerk, shop, model, stream):
    quirks(stream=stream)
    golden = record("Refund A-1 please.", "Thanks.")
    assert executed(shop.ledger) == BOTH_CALLS
    assert [turn.reply for turn in golden.turns] == ["I have refunded $49.90.", "You are welcome."]
    assert [len(turn.model_calls) for turn in golden.turns] == [3, 1]
    assert golden.unwrapped == ()
    assert golden.tools["get_order"].effect == "read"

    expect("pass", mode="safe")
    expect("pass", mode="dry")
    asked = len(model.seen)
    expect("pass", mode="offline")
    assert (executed(shop.ledger), len(model.seen)) == ([], asked)
    expect("pass", mode="live")
    assert executed(shop.ledger) == BOTH_CALLS

    model.amount = 499.0
    expect("fail", "expected 49.9, got 499.0", mode="safe")
    expect("fail", "expected 49.9, got 499.0", mode="live")
    assert executed(shop.ledger) == [["get_order", "A-1"]]


def test_a_stdio_server_is_started_for_each_trial_and_ends_with_it(project):
    ledger = project / "ledger.txt"
    server = [sys.executable, str(HERE / "shop_server.py"), "{project}/ledger.txt"]
    declare(command=[*CLERK, "lines"], mcp={"shop": server})
    assert record().unwrapped == ()
    assert executed(ledger) == BOTH_CALLS
    expect("pass", mode="offline")
    assert executed(ledger) == []
    assert is_gone(int(Path("ledger.pid").read_text()))


def test_offline_needs_no_key_and_notices_a_changed_prompt(clerk, monkeypatch):
    record()
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    expect("pass", mode="offline")
    quirks(system="Be generous.")
    expect("fail", "Be generous.", mode="offline")


def test_a_new_read_executes_in_safe_mode_if_the_server_declares_it(clerk, shop, model):
    record()
    executed(shop.ledger)
    model.first = [ToolUse("get_order", {"order_id": "B-2"})]
    expect("pass", mode="safe")
    assert executed(shop.ledger) == [["get_order", "B-2"]]
    expect("pass", "has no recorded answer", mode="safe", reads="recorded")
    expect("fail", mode="dry")
    assert executed(shop.ledger) == []


def test_an_error_result_is_served_as_it_came(clerk, model):
    model.first = [ToolUse("get_order", {"order_id": "unknown"})]
    record()
    assert "There is no such order." in json.dumps(model.seen[1])
    expect("pass", mode="offline")


def test_a_tool_can_be_faked_or_excluded(clerk, shop, model):
    record()
    executed(shop.ledger)
    edit(tools={"refund": {"returns": "postponed"}})
    expect("pass", mode="live")
    assert "postponed" in json.dumps(model.seen[-1])
    edit(tools={"refund": {"use": "excluded"}})
    expect("fail", "excluded", mode="live")
    assert [tool["name"] for tool in model.seen[-1][1]["tools"]] == ["get_order"]
    assert executed(shop.ledger) == [["get_order", "A-1"]] * 2


def test_several_servers_may_have_tools_of_one_name(shop, model):
    declare(command=[*CLERK, "lines"], mcp={"shop": shop.url, "outlet": shop.url})
    quirks(servers=["shop", "outlet"], naming="mcp__{server}__{tool}")
    model.prefix = "mcp__outlet__"
    assert [call.name for call in record().tool_calls] == ["outlet.get_order", "outlet.refund"]
    expect("pass", mode="safe")
    model.prefix = "mcp__shop__"
    expect("fail", mode="dry")
    assert executed(shop.ledger) == BOTH_CALLS


def test_the_real_sdks_get_the_servers_instructions_resources_and_prompts(shop):
    source = """
        import asyncio, mcp

        async def main(mode):
            async with mcp.Client(os.environ["REPLAYKIT_MCP_SHOP"], mode=mode) as client:
                [resource] = (await client.list_resources()).resources
                return [
                    client.instructions,
                    (await client.read_resource(resource.uri)).contents[0].text,
                    (await client.get_prompt("greeting", {"name": "Al"})).messages[0].content.text,
                    (await client.call_tool("get_order", {"order_id": "A-1"})).structured_content,
                ]

        for line in sys.stdin:
            print(json.dumps({"reply": asyncio.run(main(json.loads(line)["message"]))}))
    """
    declare(command=program(source), mcp={"shop": shop.url})
    order = {"order_id": "A-1", "total": 49.9}
    expected = ["Look before you refund.", "Refunds take a week.", "Greet Al.", order]
    assert [turn.output for turn in record("auto", "legacy").turns] == [expected] * 2
    executed(shop.ledger)
    assert expect("pass", mode="dry").run.output == expected
    assert executed(shop.ledger) == []


@pytest.mark.parametrize("table", [{}, {"url": STARTED_URL}], ids=["command", "service"])
def test_trials_in_parallel_each_get_their_own_traffic(shop, model, table):
    declare(command=[*CLERK, "serve" if table else "lines"], mcp={"shop": shop.url}, **table)
    for order in "ABCD":
        record(f"Refund {order}-1 please.", name=order.lower())
    executed(shop.ledger)
    everyone, step = threading.Barrier(4, timeout=60), model.respond
    model.respond = lambda body: (everyone.wait(), step(body))[1]

    report = replaykit.replay(concurrency=4)
    report.assert_passed()
    for trial in report.trials:
        orders = [call.args["order_id"] for call in trial.run.tool_calls]
        assert orders == [f"{trial.scenario.upper()}-1"] * 2
        assert len(trial.run.model_calls) == 3
    assert executed(shop.ledger) == []


def test_a_stream_reaches_the_agent_before_it_has_ended(model):
    source = """
        import urllib.request
        body = {"model": "m", "max_tokens": 9, "messages": [], "stream": True}
        url = os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages"
        for line in urllib.request.urlopen(url, json.dumps(body).encode()):
            if b"Hello" in line:
                open("arrived", "w").close()
        print("Done.")
    """

    def events():
        for chunk in text_events("Hello", " there."):
            yield chunk
            while b"Hello" in chunk and not Path("arrived").exists():
                threading.Event().wait(0.01)

    model.respond = lambda body: streamed(events())
    declare({"timeout": 60}, command=[*program(source), "{message}"])
    assert record().model_calls[0].text == "Hello there."


def test_another_model_is_tried_and_priced(clerk, model):
    assert record().cost > 0
    trial = expect("pass", mode="safe", models=["claude-sonnet-4-5"])
    assert {body["model"] for _, body in model.seen[3:]} == {"claude-sonnet-4-5"}
    assert trial.run.tokens == 45
    assert trial.run.cost > trial.golden.cost


def test_the_judge_is_the_agents_own_provider(shop, model):
    declare({"judge": True}, command=[*CLERK, "lines"], mcp={"shop": shop.url})
    record()
    step, questions = model.respond, []

    def respond(body):
        if "tools" in body:
            return step(body)
        questions.append(model.raw[-1][0])
        quote = "has not shipped" if "has not shipped" in json.dumps(body) else ""
        ruling = {"passed": not quote, "cause": quote and "answer", "quote": quote}
        return json.dumps({"explanation": "So it is.", **ruling})

    model.respond = respond
    model.reply = "Your $49.90 is on its way back."
    trial = expect("pass", mode="safe")
    [grade] = trial.verdict.grades
    assert f"claude-haiku-4-5 at {model.url.removeprefix('http://')}" in grade.judge
    # This header is the agent's own, so the address is that of its forwarded request.
    assert {(each["x-api-key"], each["user-agent"][:13]) for each in questions} == {
        (REAL_KEY, "Python-urllib")
    }


def test_an_outage_is_no_failure_of_the_agents(clerk, model):
    record()
    model.respond = lambda body: Response({"error": {"message": "It broke."}}, 500)
    expect("error", "500", mode="safe")


def test_a_written_scenario_runs_once_the_agent_has_been_recorded(clerk, shop):
    run("add other --agent support -m 'Refund A-1 please.' --expect-tool refund")
    assert "no golden shows model or MCP traffic" in run("replay other", code=2).output
    record()
    executed(shop.ledger)
    run("replay other")
    assert executed(shop.ledger) == [["get_order", "A-1"]]


def test_the_commands_and_pytest(clerk, shop):
    recorded = run("record story -m 'Refund A-1 please.'")
    assert "Warning" not in recorded.output
    assert run_json("list")[0]["agent"] == "support"
    assert "refund" in run("tools").stdout
    run("check")
    executed(shop.ledger)
    assert "1 passed" in run_pytest("recordings")
    assert executed(shop.ledger) == []


def test_it_runs_on_the_callers_event_loop(clerk):
    record()
    asyncio.run(replaykit.areplay(mode="offline")).assert_passed()


def test_the_evals_page_records_a_chat_and_replays_it(clerk, shop, project):
    evals = "/api/agents/support/evals"
    with serving(project) as served:
        chat = Chat(served, evals)
        calls = [data["name"] for event, data in chat.say("Refund A-1 please.") if event == "call"]
        assert calls == ["get_order", "refund"]
        chat.save("story")
        assert executed(shop.ledger) == BOTH_CALLS
        replay = served.call(f"POST {evals}/runs", {"confirmed": True})
        assert served.until("end", f"{evals}/runs/{replay['id']}")["counts"]["pass"] == 1
        assert "story" in served.request("GET", "/agents/support/evals").text
    assert executed(shop.ledger) == []
