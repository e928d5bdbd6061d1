"""Writes whose names or values suggest more freedom than they have."""

import pytest

import replaykit
from replaykit._draft.strength import unchecked_in


def run_of(tool, *calls):
    write = replaykit.tool(lambda **arguments: "ok", name=tool)

    @replaykit.agent
    def act(message: str) -> str:
        for arguments in calls:
            write(**arguments)
        return "Done."

    with replaykit.record(f"{tool}-{len(calls)}") as recording:
        act("Please see to it.")
    return recording.scenario.golden


@pytest.mark.parametrize(
    ("tool", "arguments", "may_repeat"),
    [
        ("update_inventory", {"sku": "S-9", "delta": -3}, False),
        ("update_balance", {"account": 881, "amount": 20}, False),
        ("set_balance", {"account": 881, "amount": 20}, True),
        ("update_invoice", {"invoice": 7, "amount": 20}, True),
        ("update_stock", {"sku": "S-9", "quantity_change": 20}, False),
        ("update_stock", {"sku": "S-9", "quantity": 20}, False),
        ("update_stock", {"sku": "S-9", "new_quantity": 20}, True),
        ("update_items", {"items": [{"sku": "S-9", "increase_by": 2}]}, False),
        ("update_list", {"name": "todo", "item": "milk", "operation": "add"}, False),
        ("update_list", {"name": "todo", "item": "milk", "operation": "replace"}, True),
        ("update_file", {"path": "a.log", "text": "x", "append": True}, False),
        ("update_file", {"path": "a.log", "text": "x", "append": False}, True),
        ("update_player", {"name": "jo", "lives": "+1"}, False),
        ("update_contact", {"name": "jo", "phone": "+4915112345678"}, True),
        ("set_stock", {"sku": "S-9", "quantity": 20}, True),
        ("set_reminder", {"text": "Call Jo"}, False),
        ("put_in_cart", {"sku": "S-9"}, False),
        ("remove_stock", {"sku": "S-9", "quantity": 20}, False),
        ("remove_from_inventory", {"sku": "S-9", "n": 20}, False),
        ("remove_item", {"index": 0}, False),
        ("remove_member", {"team_id": 4, "user_id": 7}, True),
        ("delete_invoice", {"invoice": 7}, True),
        ("delete_oldest_backup", {"host": "db-1"}, False),
        ("cancel_shares", {"order_id": "A-1", "shares": 5}, False),
        ("clear_cache", {}, True),
    ],
)
def test_an_update_may_be_repeated_only_if_it_does_not_add_up(tool, arguments, may_repeat):
    criteria = replaykit.generate_criteria(run_of(tool, arguments))

    assert replaykit.evaluate(run_of(tool, arguments, arguments), criteria).passed == may_repeat
    assert (f"The very same call to {tool} may be repeated." in str(criteria[1])) == may_repeat


def test_an_id_that_need_only_keep_its_shape_is_listed_as_unchecked():
    uuid = "3f2b8c1e-9a4d-4e7b-8c21-0d5e6f7a8b9c"
    golden = run_of("delete_draft", {"draft_id": uuid, "correlation_id": uuid[::-1]})

    [found] = unchecked_in(golden, replaykit.generate_criteria(golden))

    assert (found.kind, found.argument) == ("write", "draft_id")
