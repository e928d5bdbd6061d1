"""An answer that is served in place of the real one never hides a wrong write unsaid."""

import asyncio
import dataclasses
import enum
import functools
from pathlib import Path
from typing import Literal, TypedDict

import pydantic
import pytest
from cli.shell import run
from replay.store import Store, settings
from replay.trial_helpers import expect, record

import replaykit


class Receipt(TypedDict):
    success: bool
    error: str | None


class Payment(pydantic.BaseModel):
    status: Literal["failed", "succeeded"]


class State(enum.Enum):
    ERROR = "error"
    OK = "ok"


@dataclasses.dataclass
class Job:
    status: State
    exit_code: int


def acting(*steps):
    @replaykit.agent
    def act(message: str) -> str:
        for step in steps:
            step()
        return "Done."

    return act


def safe(status, agent, *words):
    return expect(status, *words, mode="safe", agent=agent)


@pytest.mark.parametrize("returns", [Receipt, Payment, Job, Literal["error", "ok"]])
def test_a_made_up_value_never_reads_as_a_rejection(returns):
    @replaykit.tool
    def close_account() -> returns:
        pytest.fail("it executed")

    record(acting())

    safe("fail", acting(close_account), "does not allow")


def test_nor_does_a_success_that_is_borrowed_from_another_call():
    @replaykit.tool
    def decide(claim_id, decision):
        return {"status": decision}

    decline = functools.partial(decide, "C-1", "declined")
    record(acting(decline))

    safe("fail", acting(decline, lambda: decide("C-2", "approved")), "one call too many")


@pytest.fixture
def approval():
    """The golden's refund is rejected, then approved, and then paid."""
    approved = []

    @replaykit.tool
    def approve(order_id="A-1"):
        approved.append(order_id)

    @replaykit.tool
    def refund(order_id):
        return {"paid": True} if approved else {"error": "It needs an approval."}

    pay = functools.partial(refund, "A-1")
    record(acting(pay, approve, pay))
    return approve, pay


def test_a_write_is_not_rejected_once_what_it_lacked_has_been_done(approval):
    approve, pay = approval

    assert safe("pass", acting(approve, pay)).verdict.notes == ()


def test_a_write_that_may_have_met_another_fate_is_named(approval):
    approve, pay = approval

    safe("pass", acting(pay, pay, approve), "Only a live replay can show")


def test_an_answer_to_other_words_is_named():
    search = replaykit.tool(lambda query: "Sunny", name="search")
    record(acting(lambda: search("weather in cologne")))

    agent = acting(lambda: search("weather in bonn"))
    safe("pass", agent, 'got the recorded answer to {"query": "weather in cologne"}')


def test_a_declared_read_does_not_run_a_writing_command_inside_another_read():
    executed = []
    run_sql = replaykit.tool(lambda sql: executed.append(sql), name="run_sql", effect="read")

    @replaykit.tool(effect="read")
    def ask_analyst():
        run_sql("SELECT * FROM orders")
        run_sql("DELETE FROM orders")

    record(acting())

    safe("fail", acting(ask_analyst), "is declared to read, but called run_sql")
    assert executed == ["SELECT * FROM orders"]


def test_a_read_whose_own_call_got_no_answer_is_not_learned():
    fetch_row = replaykit.tool(lambda: "paid", name="fetch_row")

    @replaykit.tool(effect="read")
    def get_status():
        try:
            return fetch_row()
        except Exception:
            return "unknown"

    record(acting())

    words = "fetch_row with {} has no recorded answer"
    expect("pass", words, mode="safe", agent=acting(get_status), learn=True)
    assert replaykit.load("story").learned is None


@pytest.mark.parametrize("mode", ["live", "safe", "dry"])
def test_a_write_that_was_given_up_on_is_named(mode):
    @replaykit.tool
    async def refund():
        await asyncio.sleep(0)

    async def leave_early():
        task = asyncio.create_task(refund())
        await asyncio.sleep(0)
        task.cancel()

    record(acting(lambda: asyncio.run(refund())))

    agent = acting(lambda: asyncio.run(leave_early()))
    expect("fail", "refund was cancelled", mode=mode, agent=agent)


def test_a_write_that_the_guard_withheld_does_not_become_a_live_golden():
    store = Store()
    store.record(("refund", "A-1", 49.9))
    agent = store.agent(("refund", "B-2", 15.0))

    [renewal] = replaykit.record_again(agent=agent, live=True)
    assert renewal.refusal
    assert store.executed == {}

    [renewal] = replaykit.record_again(agent=agent, live=True, force=True)
    assert renewal.refusal is None
    assert store.executed == {"refund": 1}
    assert not any(call.served for call in replaykit.load("story").golden.tool_calls)


def test_criteria_are_not_generated_anew_without_a_sub_agents_writes():
    refund = replaykit.tool(lambda order_id: "paid", name="refund")
    ask_billing = replaykit.tool(lambda order_id: refund(order_id), name="ask_billing")
    record(acting(lambda: ask_billing("A-1")))

    [renewal] = replaykit.record_again(agent=acting(lambda: ask_billing("B-2")), force=True)

    assert "would miss the writes" in renewal.refusal


DESK = """
import replaykit

refund = replaykit.tool(lambda order_id: "paid", name="refund")
ask_billing = replaykit.tool(lambda order_id: refund(order_id), name="ask_billing")
get_policy = replaykit.tool(lambda: "30 days", name="get_policy")
is_curious = False

@replaykit.agent
def desk(message: str) -> str:
    ask_billing("A-1")
    if is_curious:
        try:
            get_policy()
        except replaykit.ToolError:
            pass
    return "Done."
"""


def test_what_is_said_beside_a_pass_reaches_every_view_of_a_long_replay():
    Path("noted_desk.py").write_text(DESK)
    import noted_desk

    record(noted_desk.desk)
    noted_desk.is_curious = True

    printed = run("replay --mode safe --trials 11 --junit out.xml --markdown out.md").output

    for text in (printed, Path("out.xml").read_text(), Path("out.md").read_text()):
        assert "was answered from the recording, so its own calls to refund were not made" in text
        assert "has no recorded answer" in text


def test_a_read_that_a_redacted_value_picks_is_named():
    settings(r"redact = { patterns = ['\w+@example\.com'] }")
    get_customer = replaykit.tool(lambda email: "C-1", name="get_customer")
    record(acting(lambda: get_customer("ann@example.com")))

    safe("pass", acting(lambda: get_customer("bob@example.com")), "argument email is redacted")


def test_an_error_is_not_learned_unsaid():
    @replaykit.tool(effect="read")
    def get_stock():
        raise PermissionError("the key has expired")

    record(acting())

    words = "will get too: PermissionError"
    expect("fail", words, mode="safe", agent=acting(get_stock), learn=True)


def test_a_new_read_in_a_served_session_is_no_fault_of_the_agents():
    class Session:
        def __enter__(self):
            return self

        def __exit__(self, *exc_info):
            pass

        def find(self, key):
            return key

    class Database:
        def session(self):
            return Session()

    database = replaykit.wrap(Database(), effect="read")

    def find(key):
        with database.session() as session:
            session.find(key)

    record(acting(lambda: find("A-1")))

    safe("error", acting(lambda: find("B-2")), "has no recorded answer")
