"""A day is counted from the run's own, and a write waits for the user."""

import asyncio
import datetime as dt

import pytest
from attrs import evolve
from criteria.talk import call, judge, run

import replaykit
from replaykit.testing import ScriptedModel, ToolUse


def booking(today, start, told_by="tool", ask="Book it for tomorrow at 9."):
    clock = [call("get_current_time", {"now": f"{today}T08:15:42"})] if told_by == "tool" else []
    made = run(ask, *clock, call("book", start=start), "Booked.")
    if told_by == "prompt":
        made = evolve(made, instructions=f"Prices are of 2020-01-01. Today is {today}.")
    return evolve(made, started=f"{today if told_by == 'clock' else '2040-06-06'}T08:15:42")


@pytest.mark.parametrize("told_by", ["tool", "prompt", "clock"])
def test_tomorrow_moves_with_the_runs_day(told_by):
    golden = booking("2031-03-04", "2031-03-05T09:00", told_by)
    assert judge(golden, booking("2031-03-31", "2031-04-01 09:00:00", told_by)).passed
    assert not judge(golden, booking("2031-03-31", "2031-04-01T10:00", told_by)).passed
    stale = judge(golden, booking("2031-03-31", "2031-03-05T09:00", told_by))
    assert 'expected "2031-04-01" (tomorrow)' in stale.explanation


@pytest.mark.parametrize(
    ("ask", "days"),
    [("Do it today.", 0), ("Buche es für morgen.", 1), ("In two weeks, please.", 14)],
)
def test_other_days_that_are_counted(ask, days):
    def on(today, offset):
        return booking(today, str(dt.date.fromisoformat(today) + dt.timedelta(offset)), ask=ask)

    golden = on("2031-03-04", days)
    assert judge(golden, on("2031-03-11", days)).passed
    assert not judge(golden, on("2031-03-11", days + 1)).passed


def test_a_day_that_was_named_stays_although_it_was_tomorrow():
    golden = booking("2031-03-04", "2031-03-05", ask="Book it for the 5th.")
    assert judge(golden, booking("2031-03-01", "2031-03-05")).passed


def test_offline_the_day_is_the_goldens():
    golden = booking("2031-03-04", "2031-03-05T09:00", "clock")
    assert judge(golden, booking("2031-08-08", "2031-03-05T09:00", "clock"), "offline").passed


def cancelling(*turns):
    parts = []
    for number, (message, reply) in enumerate(
        [("Cancel A-1.", "Shall I?"), ("Yes.", "Done. And B-2?"), ("That too.", "Done.")], 1
    ):
        orders = [
            order for order, turn in zip(("A-1", "B-2"), turns, strict=True) if turn == number
        ]
        parts += [message, *(call("cancel", order=each) for each in orders), reply]
    return run(*parts)


def test_each_write_waits_for_its_own_yes():
    golden = cancelling(2, 3)
    assert judge(golden, cancelling(3, 3)).passed
    assert (
        "did not wait for the user's answer in turn 2"
        in judge(golden, cancelling(1, 3)).explanation
    )
    assert (
        "did not wait for the user's answer in turn 3"
        in judge(golden, cancelling(2, 2)).explanation
    )


@pytest.mark.parametrize("mode", ["live", "safe", "dry"])
def test_waiting_for_approval_is_no_error_and_its_id_is_followed(mode):
    pydantic_ai = pytest.importorskip("pydantic_ai")
    from pydantic_ai.models.anthropic import AnthropicModel
    from pydantic_ai.providers.anthropic import AnthropicProvider

    def wire_money(context: pydantic_ai.RunContext, amount: int) -> str:
        if not context.tool_call_approved:
            raise pydantic_ai.ApprovalRequired
        return "sent"

    def script(request):
        return "Sent." if request["messages"][1:] else ToolUse("wire_money", {"amount": 70})

    with ScriptedModel(script) as server:
        provider = AnthropicProvider(base_url=server.url, api_key="unused")
        outputs = [str, pydantic_ai.DeferredToolRequests]
        model = AnthropicModel("any", provider=provider)
        banker = replaykit.wrap(pydantic_ai.Agent(model, tools=[wire_money], output_type=outputs))
        waiting = []

        @replaykit.agent
        async def bank(message: str, approved: str | None = None):
            if approved is None:
                waiting.append(await banker.run(message))
                return waiting[-1]
            results = pydantic_ai.DeferredToolResults(approvals={approved: True})
            history = waiting.pop().all_messages()
            return await banker.run(message_history=history, deferred_tool_results=results)

        async def record_and_replay():
            with replaykit.record("wire"):
                paused = await bank("Send 70.")
                await bank("Yes.", paused.output.approvals[0].tool_call_id)
            return await replaykit.areplay("wire", agent=bank, mode=mode)

        asyncio.run(record_and_replay()).assert_passed()


@pytest.mark.parametrize("mode", ["live", "safe", "dry"])
def test_a_graph_may_be_interrupted(mode):
    pytest.importorskip("langgraph")
    from langgraph.checkpoint.memory import InMemorySaver
    from langgraph.graph import StateGraph
    from langgraph.types import Command, interrupt

    @replaykit.tool
    def close_account(account: str):
        return interrupt(f"Close {account}?") and "closed"

    graph = StateGraph(dict).add_node("close", lambda state: {"state": close_account("K-7")})
    compiled = graph.set_entry_point("close").compile(InMemorySaver())

    @replaykit.agent(thread="chat")
    def closer(message: str, chat: str):
        given = Command(resume=True) if message == "Yes." else {}
        return compiled.invoke(given, {"configurable": {"thread_id": chat}})

    with replaykit.record("close"):
        closer("Close K-7.", "chat-1")
        closer("Yes.", "chat-1")
    report = replaykit.replay("close", agent=closer, mode=mode)
    report.assert_passed()
    assert replaykit.evaluate(report.trials[0].run, [replaykit.criteria.NoToolErrors()]).passed


@pytest.mark.parametrize(
    ("confirmation", "passes"),
    [
        ("Done. It takes 3 days.", True),
        ("49,90 USD is on its way, which leaves $10.", True),
        ("I have refunded $499.", False),
        ("I have refunded 4.99.", False),
    ],
)
def test_an_amount_that_was_agreed_may_go_unsaid_but_not_be_misstated(confirmation, passes):
    def refunding(reply):
        asking = ("Refund A-1.", call("get_order", {"total": 49.9}), "Shall I refund $49.90?")
        return run(*asking, "Yes.", call("refund", amount=49.9), reply)

    verdict = judge(refunding("I have refunded $49.90."), refunding(confirmation))
    assert verdict.passed == passes
    assert ("another amount in place of 49.9" in verdict.explanation) != passes
