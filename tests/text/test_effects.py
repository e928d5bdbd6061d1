"""Which calls changed something."""

import contextlib
import json
from pathlib import Path

import pytest
from attrs import evolve
from cli.shell import run as command
from criteria.talk import call, cases, doing, judge, variants

import replaykit
from replaykit._run.model import ToolInfo


@pytest.mark.parametrize(
    "tool",
    [
        "upgrade_plan",
        "accept_quote",
        "join_waiting_list",
        "kill_query",
        "mailing_list_subscribe",
        "select_seat",
        "load_balancer_delete",
        "search_index_rebuild",
        "patient_check_in",
        "trigger_scan",
        "sign_estimate",
        "load_funds",
        "transfer_to_support_account",
        "transfer_employee_to_manager",
        "termin_buchen",
    ],
)
def test_a_write_with_a_harmless_word_in_its_name_is_noticed(tool):
    assert not judge(doing(), doing(call(tool, id=7))).passed


@pytest.mark.parametrize(
    "tool",
    [
        "web_search",
        "calendar_list",
        "get_last_update",
        "search_commit",
        "load_file",
        "plan_route",
        "termine_suchen",
        "buscar_vuelos",
        "consultar_saldo",
        "git_diff",
    ],
)
def test_a_read_is_free(tool):
    assert judge(doing(), doing(call(tool, id=7))).passed


@pytest.mark.parametrize(
    "result",
    [
        "Fehler: Termin ist belegt",
        "エラー: 満席です",
        "خطأ: الرصيد غير كاف",
        "No se pudo reservar",
        "Insufficient funds",
        "Permission denied",
        "Book not found.",
        "That slot is not available",
        "HTTP 409 Conflict",
        {"errors": [{"message": "taken"}]},
        {"status_code": 422},
        {"status": "rejected"},
    ],
)
def test_a_rejection_is_recognised(result):
    booked, refused = call("book", slot=7), call("book", result, slot=7)
    assert not judge(doing(booked), doing(refused)).passed
    assert judge(doing(booked), doing(refused, booked)).passed


@pytest.mark.parametrize(
    "write",
    [
        call("decline_invitation", {"status": "declined"}, id=7),
        call("reject_application", {"status": "rejected"}, id=7),
        call("review_claim", {"status": "rejected"}, decision="reject"),
        call("set_build_status", {"status": "failed"}, state="failed"),
        call("add_firewall_exception", "Exception added for port 22", port=22),
        call("clear_error_log", "Error log cleared"),
        call("retry_failed_jobs", "Failed jobs requeued: 3"),
        call("deny_leave", "Denied request 12", id=12),
        call("create_issue", "Created issue Login failed", title="Login failed"),
        call("book", "Booking confirmed and must be paid by Friday"),
        call("import_rows", {"imported": 98, "errors": ["row 3", "row 9"]}),
        call("save", {"error": "none"}),
        call("pay", "Error: the request timed out", amount=5),
        call("pay", {"status_code": 504}, amount=5),
    ],
)
def test_a_write_that_may_have_happened_is_not_taken_for_rejected(write):
    assert not judge(doing(), doing(write)).passed


def steps(tools):
    return doing(*(call(tool, name="web") for tool in tools.split()))


def settings(values):
    return doing(*(call("set_limit", card_id=7, limit=each) for each in values))


test_writes_to_one_record_keep_their_order = cases(
    variants(steps, "stop_app start_app", bad=["start_app stop_app"]),
    variants(steps, "disable_app enable_app", bad=["disable_app enable_app disable_app"]),
    variants(steps, "backup_db migrate_db", bad=["migrate_db backup_db"]),
    variants(steps, "tag_app restart_app", bad=["restart_app tag_app"]),
    variants(settings, [900, 500], bad=[[500, 900], [900, 500, 500], [900, 500, 900]]),
    variants(steps, "edit run_tests", good=["run_tests edit run_tests"], bad=["edit"]),
)


@pytest.mark.parametrize("tool", ["can_refund", "contains_word", "convert_units", "multiply"])
def test_a_predicate_or_a_conversion_is_a_read(tool):
    assert judge(doing(call(tool, id=7)), doing()).passed
    assert not judge(doing(call("convert_lead", id=7)), doing()).passed


@pytest.mark.parametrize(
    ("tool", "description", "reads"),
    [
        ("flight_board", "", False),
        ("get_refund", "Refund the order to the customer's card.", False),
        ("validate_order", "Marks an order as valid.", False),
        ("list_add_item", "", False),
        ("get_refund", "Refund status of an order.", True),
        ("get_order", "Returns the order.", True),
        ("search_docs", "Send a search query to the index.", True),
        ("list_update_history", "", True),
    ],
)
def test_a_name_that_sounds_like_a_read_is_not_the_last_word(tool, description, reads):
    used = evolve(doing(call(tool, id=7)), tools={tool: ToolInfo(None, description)})
    assert judge(used, doing()).passed == reads


def test_a_scenario_states_the_effect_of_each_tool_that_was_called():
    tools = [{"type": "function", "function": {"name": name}} for name in ("get_bill", "pay")]
    use = {"id": "1", "type": "function", "function": {"name": "get_bill", "arguments": "{}"}}
    messages = [
        {"role": "user", "content": "Hi"},
        {"role": "assistant", "tool_calls": [use]},
        {"role": "tool", "tool_call_id": "1", "content": "None is open."},
        {"role": "assistant", "content": "Hello."},
    ]
    Path("log.json").write_text(json.dumps({"messages": messages, "tools": tools}))
    command("record hello --from-messages log.json")
    effects = {name: each.effect for name, each in replaykit.load("hello").tools.items()}
    assert effects == {"get_bill": "read"}


def acting(tool):
    return lambda actions: doing(*(call(tool, action=each, id="E-7") for each in actions.split()))


test_a_tool_that_is_told_its_verb_is_judged_call_by_call = cases(
    *(
        variants(
            acting(tool),
            "list create",
            good=["create", "list get_event create list"],
            bad=["list", "list delete", "create delete", "create check", "create get_or_create"],
        )
        for tool in ("calendar", "manage_schedule")
    ),
    # Here the action is what the call is about.
    *(variants(acting(tool), "view", bad=[""]) for tool in ("add_hook", "track_event")),
    variants(acting("search_events"), "delete", good=["", "create"]),
)


def test_a_reading_action_does_not_hide_sql_that_writes():
    def querying(sql):
        return doing(call("database", action="query", sql=sql))

    assert judge(doing(), querying("SELECT a FROM t")).passed
    assert not judge(doing(), querying("DELETE FROM t")).passed


@pytest.mark.parametrize("effect", [None, "write"])
def test_a_reading_action_is_free_but_never_executes_in_safe_mode(effect):
    executed, actions = [], ["list"]

    @replaykit.tool(effect=effect)
    def calendar(action: str):
        """List, create or delete events."""
        executed.append(action)
        return []

    @replaykit.agent
    def planner(message: str):
        for action in actions:
            with contextlib.suppress(replaykit.ToolError):
                calendar(action)
        return "Nothing."

    def passes(*more):
        actions[1:] = more
        return replaykit.replay("agenda", agent=planner, mode="safe").trials[0].verdict.passed

    with replaykit.record("agenda"):
        planner("What is on?")
    assert passes("list", "search")
    assert not passes("delete")
    assert executed == ["list"]


@pytest.mark.parametrize(
    ("description", "reads"),
    [
        ("List, create or delete events.", False),
        ("Get/set the day's events.", False),
        ("Lists the events, or deletes one.", False),
        ("Reads an event. Can also edit it.", False),
        ("List or search events.", True),
        ("Find an event to update or delete.", True),
        ("List events by owner, update time or place.", True),
    ],
)
def test_a_description_that_offers_a_write_is_no_read(description, reads):
    used = evolve(doing(call("calendar", id=7)), tools={"calendar": ToolInfo(None, description)})
    assert judge(doing(), used).passed == reads
