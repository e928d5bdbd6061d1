"""What a program can read from a fault, and from a difference between two values."""

import pytest
from criteria.talk import call, doing, judge

import replaykit
from replaykit._run.tree import MISSING, Difference, differences

REFUND = call("refund", order_id="A-1", amount=49.9)


def test_a_wrong_argument_is_data():
    fault = judge(doing(REFUND), doing(call("refund", order_id="A-1", amount=499))).cause
    assert (fault.kind, fault.tool, fault.argument) == ("wrong argument", "refund", "amount")
    assert (fault.expected, fault.actual) == ("49.9", "499")
    assert (fault.position.is_call, fault.position.calls) == (True, 0)


@pytest.mark.parametrize(
    ("calls", "kind", "tool"),
    [
        ([], "missing call", "refund"),
        ([REFUND, REFUND], "extra call", "refund"),
        ([REFUND, call("cancel")], "forbidden call", "cancel"),
        ([call("refund", "Error: closed", order_id="A-1", amount=49.9)], "failed call", "refund"),
    ],
)
def test_each_fault_has_its_kind_and_its_tool(calls, kind, tool):
    fault = judge(doing(REFUND), doing(*calls)).cause
    assert (fault.kind, fault.tool) == (kind, tool)


def test_differences_come_in_reading_order():
    old = {"b": 1, "__a": {"x": 1}, "gone": True}
    new = {"new": None, "b": 2, "__a": {"y": 1}}
    assert differences(old, new) == [
        Difference("b", 1, 2),
        Difference("__a.x", 1, MISSING),
        Difference("__a.y", MISSING, 1),
        Difference("gone", True, MISSING),
        Difference("new", MISSING, None),
    ]


def test_an_item_put_in_at_the_front_is_one_change():
    golden, other = (doing(call("tag", tags=list(tags))) for tags in ("abcd", "xabcd"))
    [row] = replaykit.diff(golden, other).differences
    assert [(each.path, each.golden, each.run) for each in row.changes] == [("tags.0", None, "x")]


def test_a_fault_names_the_innermost_field_that_differs():
    def booking(seat):
        return doing(call("book", legs=[{"to": "OSL", "seats": [{"at": "1A"}, {"at": seat}]}]))

    [mismatch] = judge(booking("14C"), booking("22F")).cause.mismatches
    assert (mismatch.path, mismatch.expected, mismatch.got) == (
        "legs.0.seats.1.at",
        '"14C"',
        '"22F"',
    )


def test_a_list_in_another_order_is_one_mismatch():
    golden, other = (doing(call("move", accounts=list(each))) for each in ("ab", "ba"))
    assert [each.path for each in judge(golden, other).cause.mismatches] == ["accounts"]


def test_a_long_value_is_shown_where_it_differs():
    golden, other = (doing(call("bash", command=f"rm {'old ' * 100}{end}")) for end in "ab")
    fault = judge(golden, other).cause
    assert (fault.expected[-6:], fault.actual[-6:]) == ('old a"', 'old b"')


@pytest.mark.parametrize(("lines", "kind"), [([], "missing call"), (["touch b"], "wrong argument")])
def test_a_read_is_not_blamed_for_a_wrong_write(lines, kind):
    golden = doing(call("bash", command="rm notes.txt"))
    other = doing(*(call("bash", command=each) for each in ["cat notes.txt", *lines]))
    verdict = judge(golden, other)
    assert verdict.cause.kind == kind
    assert "cat notes.txt" not in verdict.explanation


def test_a_long_list_is_shown_by_the_items_that_differ():
    lines = [{"sku": f"S-{number}", "count": 1} for number in range(9)]
    whole, short = (doing(call("ship", lines=each)) for each in (lines, lines[:7] + lines[8:]))
    for said in (judge(whole, short).explanation, judge(short, whole).explanation):
        assert "S-7" in said
        assert "S-0" not in said
