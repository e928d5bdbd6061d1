import json

import attrs
import pytest
from hypothesis import given
from hypothesis import strategies as st
from views.view_helpers import call, doing, judged, talk, turn

import replaykit
from replaykit.criteria import Output, Python

REFUND = call("refund", order_id="A-1", amount=49.9, note="The parcel came six days late.")


def statuses(golden, run):
    return [(row.tool, row.status) for row in replaykit.diff(golden, run).differences]


def tolerance(diff):
    return [(row.tool, row.tolerated) for row in diff.differences]


def reads(numbers):
    return [call("get_item", id=number) for number in numbers]


def test_calls_are_added_missing_moved_or_changed():
    golden = doing(call("get_rate"), *reads([1, 2]), call("label"), call("ship", zone=1))
    run = doing(*reads([1, 2]), call("get_rate"), call("ship", zone=2), call("cancel"))
    assert dict(statuses(golden, run)) == {
        "get_rate": "moved",
        "label": "missing",
        "ship": "changed",
        "cancel": "added",
    }


def test_order_within_a_batch_is_no_difference():
    assert statuses(doing(reads([1, 2, 3])), doing(reads([3, 1, 2]))) == []


def test_the_spelling_of_a_number_and_the_order_of_keys_are_no_difference():
    golden = doing(call("pay", amount=49.9), call("tag", labels={"a": 1, "b": 2}, id=1))
    run = doing(call("pay", amount="49.90"), call("tag", id=1, labels={"b": 2, "a": 1}))
    assert statuses(golden, run) == []


def test_a_call_moved_to_another_turn_says_where_it_came_from():
    diff = replaykit.diff(talk(turn(REFUND), turn()), talk(turn(), turn(REFUND)))
    [row] = diff.differences
    assert (row.status, row.golden_turn, row.turn) == ("moved", 1, 2)
    assert "(from turn 1)" in str(diff)


def test_a_changed_call_is_paired_with_the_one_that_it_resembles():
    golden = doing(call("pay", to="B", amount=2))
    run = doing(call("pay", to="A", amount=1), call("pay", to="B", amount=3))
    added, changed = replaykit.diff(golden, run).differences
    assert added.status == "added"
    assert [(c.path, c.golden, c.run) for c in changed.changes] == [("amount", 2, 3)]


@pytest.mark.parametrize("count", [200, 5000])
def test_a_long_run_differs_by_exactly_its_edits(count):
    edited = [-n if n % 50 == 25 else n for n in range(count) if n % 50 != 10]
    rows = replaykit.diff(doing(*reads(range(count))), doing(*reads(edited))).differences
    assert [(row.status, row.golden["id"]) for row in rows] == [
        ("missing" if n % 50 == 10 else "changed", n) for n in range(count) if n % 50 in (10, 25)
    ]


CALLS = st.builds(lambda name, n: call(name, n=n), st.sampled_from("ab"), st.integers(0, 3))
TURNS = st.lists(
    st.lists(st.lists(CALLS, min_size=1, max_size=2), max_size=4), min_size=1, max_size=3
)


@given(TURNS, TURNS)
def test_each_call_of_both_runs_is_in_exactly_one_row(first, second):
    golden, run = (talk(*(turn(*calls) for calls in turns)) for turns in (first, second))
    rows = replaykit.diff(golden, run).rows
    old = sorted(row.golden_index for row in rows if row.golden_index is not None)
    new = [row.run_index for row in rows if row.run_index is not None]
    assert old == list(range(len(golden.tool_calls)))
    assert new == list(range(len(run.tool_calls)))


def test_without_a_verdict_nothing_is_tolerated_or_blamed():
    diff = replaykit.diff(doing(REFUND), doing(*reads([1]), REFUND, reply="All done."))
    assert tolerance(diff) == [("get_item", None), (None, None)]
    assert diff.first_divergence.tool == "get_item"


def test_the_first_divergence_comes_after_what_is_tolerated():
    wrong = call("refund", order_id="A-1", amount=499, note="Sorry, it was six days late.")
    diff = judged(doing(REFUND), doing(*reads([1]), wrong, reply="All done."))
    assert tolerance(diff) == [("get_item", True), ("refund", False), (None, True)]
    changes = diff.first_divergence.changes
    assert {change.path: change.tolerated for change in changes} == {"amount": False, "note": True}


def test_an_extra_read_is_tolerated_live_but_not_dry():
    golden, run = doing(REFUND), doing(*reads([1]), REFUND)
    assert tolerance(judged(golden, run)) == [("get_item", True)]
    assert tolerance(judged(golden, run, mode="dry")) == [("get_item", False)]


@pytest.mark.parametrize("mode", ["live", "dry"])
def test_a_missing_write_is_blamed_and_not_the_call_after_it(mode):
    diff = judged(doing(REFUND, *reads([1])), doing(*reads([1])), mode=mode)
    assert (diff.first_divergence.tool, diff.first_divergence.status) == ("refund", "missing")
    assert [row.tool for row in diff.rows if row.faults] == ["refund"]


def test_a_read_that_a_broken_sequence_never_reached_is_not_called_tolerated():
    golden = doing(call("get_item", id=71), call("get_user", id=82), ask="Item 71, user 82.")
    run = doing(call("get_item", id=17), call("get_user", id=28), ask="Item 71, user 82.")
    assert tolerance(judged(golden, run, mode="dry")) == [("get_item", False), ("get_user", None)]


def test_an_extra_write_is_not_called_tolerated_when_the_fault_names_the_next_one():
    run = doing(call("refund", order_id="B-2", amount=5), REFUND)
    assert tolerance(judged(doing(REFUND), run)) == [("refund", None)]


def test_the_reply_that_lost_a_fact_is_blamed():
    golden = talk(turn(reply="Your code is X-4471."), turn(reply="Goodbye."))
    run = talk(turn(reply="You have a code."), turn(reply="Bye for now."))
    verdict = replaykit.evaluate(run, [Output(mentions=["X-4471"])])
    rows = replaykit.diff(golden, run, verdict=verdict).rows
    assert [row.tolerated for row in rows] == [False, True]


def test_nothing_is_called_tolerated_when_a_fault_could_be_about_anything():
    run = doing(*reads([1]), REFUND, reply="All done.")
    diff = judged(doing(REFUND), run, Python(function=lambda run: "too slow"))
    assert tolerance(diff) == [("get_item", None), (None, None)]
    assert diff.first_divergence is None


def test_rows_are_plain_data_with_what_is_tolerated():
    diff = judged(doing(REFUND), doing(*reads([1])))
    rows = json.loads(json.dumps([attrs.asdict(row) for row in diff.differences]))
    assert {row["tool"]: row["tolerated"] for row in rows}["refund"] is False
    assert "never called: refund" in rows[0]["faults"][0]["headline"]
