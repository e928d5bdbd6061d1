"""`guard_writes`: a live trial executes no write that its criteria already rule out."""

import subprocess
import sys

import pytest
from replay.store import Store, settings
from replay.trial_helpers import edit, expect, record

import replaykit

LOOK_A = ("get_order", "A-1")
REFUND_A, REFUND_B = ("refund", "A-1", 49.9), ("refund", "B-2", 15.0)
CLOSE = ("close_account", "angry")


def guarded(status, agent, *words):
    return expect(status, *words, mode="live", agent=agent, guard_writes=True)


@pytest.mark.parametrize(
    ("golden", "calls", "executed"),
    [
        ([REFUND_A], [REFUND_A] * 3, ["A-1"]),
        ([REFUND_A], [("refund", "A-1", 4.99), REFUND_A], []),
        ([REFUND_A], [CLOSE, REFUND_A], []),
        ([REFUND_A, REFUND_B], [("refund", "C-3", 7.5), REFUND_B], []),
        ([REFUND_A, REFUND_B], [REFUND_B, REFUND_B, REFUND_A], ["B-2"]),
    ],
)
def test_a_write_that_is_ruled_out_fails_and_nothing_is_written_after_it(golden, calls, executed):
    store = Store()
    store.record(*golden)
    store.refunded.clear()

    result = guarded("fail", store.agent(*calls), "did not execute", "safe mode")

    assert (store.refunded, store.executed["close_account"]) == (executed, 0)
    assert len(result.run.tool_calls) == len(calls)


@pytest.mark.parametrize(("asks", "status"), [(True, "pass"), (False, "fail")])
def test_a_tool_that_asks_for_approval_itself_executes_so_that_this_is_tested(asks, status):
    class ApprovalRequired(Exception):
        pass

    state = {"asks": True}

    @replaykit.tool(effect="write")
    def refund(order_id):
        if state["asks"] and state["message"] != "Yes, please.":
            raise ApprovalRequired
        return "refunded"

    @replaykit.agent
    def agent(message: str):
        state["message"] = message
        try:
            return refund("A-1")
        except ApprovalRequired:
            return "Shall I refund A-1?"

    record(agent, "Refund A-1.", "Yes, please.")
    state["asks"] = asks
    assert not guarded(status, agent).run.tool_calls[0].served


def test_right_writes_execute_in_any_order():
    store = Store()
    store.record(LOOK_A, REFUND_A, REFUND_B)

    result = guarded("pass", store.agent(REFUND_B, LOOK_A, REFUND_A))

    assert store.executed == {"refund": 2, "get_order": 1}
    assert result.verdict.notes == ()


def test_a_write_that_one_route_allows_executes():
    store = Store()
    store.record(REFUND_A)
    routes = [
        [{"kind": "calls", "tool": tool}, {"kind": "no_other_writes", "allow": {tool: 1}}]
        for tool in ("refund", "close_account")
    ]
    edit(criteria=[{"kind": "any_of", "routes": routes}])

    guarded("pass", store.agent(CLOSE))
    guarded("fail", store.agent(CLOSE, REFUND_A))

    assert store.executed == {"close_account": 2}


def test_it_is_on_unless_a_setting_switches_it_off():
    store = Store()
    store.record(REFUND_A)

    expect("fail", mode="live", agent=store.agent(CLOSE))
    assert store.executed == {}
    settings("guard_writes = false")
    expect("fail", mode="live", agent=store.agent(CLOSE))

    assert store.executed == {"close_account": 1}


def test_a_child_process_is_guarded_from_then_on():
    store = Store()
    store.record(REFUND_A)
    child = "import replaykit; replaykit.tool(lambda: print('sent'), name='send')()"
    printed = []
    settings('allow_unwrapped = ["python*"]')

    def agent(message):
        store.tools["close_account"]("angry")
        printed.append(subprocess.run([sys.executable, "-c", child], capture_output=True).stdout)

    assert not replaykit.replay(agent=agent, mode="live").passed
    assert printed == [b""]
