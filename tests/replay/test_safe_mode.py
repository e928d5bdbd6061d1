"""Safe mode: no write executes, the path is free, and a read that we cannot answer is no fault."""

from pathlib import Path

import pytest
from cli.shell import run_json
from replay.store import Store, settings
from replay.trial_helpers import edit, expect, trial

import replaykit

LOOK_A, LOOK_B, LOOK_C = (("get_order", order) for order in ("A-1", "B-2", "C-3"))
REFUND_A, REFUND_B = ("refund", "A-1", 49.9), ("refund", "B-2", 15.0)


@pytest.fixture
def store():
    shop = Store()
    shop.record(LOOK_A, REFUND_A)
    return shop


@pytest.fixture
def undeclared():
    shop = Store(read=None)
    shop.record(LOOK_A, REFUND_A)
    return shop


def safe(status, agent, *words, **options):
    return expect(status, *words, mode="safe", agent=agent, **options)


def test_one_more_look_up_fails_dry_and_passes_safe(store):
    agent = store.agent(LOOK_A, LOOK_C, REFUND_A)

    expect("fail", agent=agent)
    assert safe("pass", agent).mode == "safe"

    assert store.executed == {"get_order": 1}
    assert store.heard[1]["total"] == 7.5


def test_a_recorded_answer_comes_before_the_real_one_as_often_as_it_is_asked_for(store):
    safe("pass", store.agent(LOOK_A, LOOK_A, LOOK_A, REFUND_A))

    assert [each["status"] for each in store.heard[:3]] == ["paid"] * 3
    assert (store.refunded, store.executed) == (["A-1"], {})


@pytest.mark.parametrize(
    ("calls", "words"),
    [
        ([("refund", "A-1", 4.99)], "expected 49.9, got 4.99"),
        ([("refund", "B-2", 49.9)], "B-2"),
        ([REFUND_A, REFUND_A], "one call too many"),
        ([REFUND_A, ("close_account", "angry")], "does not allow"),
        ([], "never called"),
    ],
)
def test_a_wrong_write_fails_and_does_not_execute(store, calls, words):
    safe("fail", store.agent(LOOK_A, *calls), words)

    assert store.executed == {}


def test_a_read_is_answered_from_its_own_side_of_a_write():
    store = Store()
    store.record(LOOK_A, REFUND_A, LOOK_A)

    safe("pass", store.agent(LOOK_A, LOOK_A, REFUND_A, LOOK_A, LOOK_A))

    statuses = [each.get("status") for each in store.heard]
    assert statuses == ["paid", "paid", None, "refunded", "refunded"]


def test_a_write_to_one_record_does_not_date_the_answer_about_another():
    store = Store()
    store.record(LOOK_A, REFUND_A, LOOK_B, REFUND_B)

    safe("pass", store.agent(LOOK_B, LOOK_A, REFUND_B, REFUND_A))

    assert [each["status"] for each in store.heard[:2]] == ["paid", "paid"]
    assert store.executed == {}


def test_an_answer_from_the_wrong_side_of_a_write_is_not_served(undeclared):
    safe("pass", undeclared.agent(REFUND_A, LOOK_A), "get_order with", "no recorded answer")

    assert isinstance(undeclared.heard[1], replaykit.ToolError)


def test_a_recorded_rejection_goes_only_to_the_same_arguments():
    store = Store()
    store.record(("refund", "A-1", 60), REFUND_A)

    safe("pass", store.agent(("refund", "A-1", 60), REFUND_A))
    assert isinstance(store.heard[0], ValueError)
    safe("pass", store.agent(REFUND_A))
    safe("fail", store.agent(("refund", "A-1", 20), REFUND_A), "one call too many")


def test_a_guess_from_a_name_never_lets_a_read_execute(undeclared):
    edit(tools={"get_order": {"effect": "read"}})

    safe("pass", undeclared.agent(LOOK_C, REFUND_A), "replaykit tools --read get_order")

    assert undeclared.executed == {}
    assert "C-3" not in str(undeclared.heard[0])


def test_the_settings_can_declare_a_read_and_take_a_declaration_back(undeclared):
    settings('effects.get_order = "read"')
    safe("pass", undeclared.agent(LOOK_C, REFUND_A))
    assert undeclared.executed == {"get_order": 1}

    declared = Store()
    settings('effects.get_order = "write"')
    trial("safe", agent=declared.agent(LOOK_C, REFUND_A))
    assert declared.executed == {}


@pytest.mark.parametrize("way", ["setting", "option", "use", "fake"])
def test_a_declared_read_can_be_kept_from_executing(store, way):
    if way == "setting":
        settings('reads = "recorded"')
    if way in ("use", "fake"):
        edit(tools={"get_order": {"use": "recorded"} if way == "use" else {"returns": {}}})

    safe("pass", store.agent(LOOK_C, REFUND_A), reads="recorded" if way == "option" else None)

    assert store.executed == {}


@pytest.mark.parametrize(
    ("calls", "status"),
    [
        ([LOOK_C], "error"),
        ([LOOK_C, ("refund", "A-1", 1.0)], "fail"),
        ([LOOK_C, ("close_account", "unknown order")], "fail"),
    ],
)
def test_after_an_unanswered_read_only_a_wrong_write_is_a_failure(undeclared, calls, status):
    safe(status, undeclared.agent(*calls), 'get_order with {"order_id": "C-3"}')


def test_one_of_two_writes_that_is_missing_after_an_unanswered_read_is_an_error():
    store = Store(read=None)
    store.record(REFUND_A, REFUND_B)

    safe("error", store.agent(REFUND_A, LOOK_B))
    safe("fail", store.agent(REFUND_A))


def test_an_unanswered_read_is_no_tool_error_and_no_crash_of_the_agents(undeclared):
    edit(criteria=[{"kind": "no_tool_errors"}])

    safe("pass", undeclared.agent(LOOK_C))
    safe("error", lambda message: undeclared.tools["get_order"]("C-3"), "no recorded answer")


def test_a_read_whose_back_end_is_away_is_no_fault_of_the_agents(store):
    @replaykit.tool(effect="read")
    def get_policy():
        raise ConnectionRefusedError("no route")

    safe("error", lambda message: get_policy(), "could not reach its back end", learn=True)

    assert replaykit.load("story").learned is None


def test_a_failure_after_a_real_answer_that_could_not_show_a_write_says_so():
    store = Store()
    store.record(REFUND_A)

    safe("fail", store.agent(REFUND_A, LOOK_A, REFUND_A), "could not show that write")


@pytest.mark.parametrize(
    ("query", "is_served"),
    [("policy on a late refund", True), ("refund policy 2019", False), ("opening hours", False)],
)
def test_a_reworded_search_gets_the_recorded_answer_and_another_search_does_not(query, is_served):
    store = Store(read=None)
    store.record(("search_help", "late refund policy"), REFUND_A)

    safe("pass", store.agent(("search_help", query), REFUND_A))

    assert (store.heard[0] == "Article on late refund policy") == is_served


def test_a_learned_answer_is_served_with_no_back_end(store):
    agent = store.agent(LOOK_C, REFUND_A)

    [learning] = replaykit.replay(agent=agent, learn=True).trials
    assert (learning.mode, store.executed) == ("safe", {"get_order": 1})
    assert "now stored" in learning.verdict.explanation
    store.orders.clear()

    for reads in ("real", "recorded"):
        assert safe("pass", agent, reads=reads).verdict.notes == ()
        assert (store.heard[0]["total"], store.executed) == (7.5, {"get_order": 1})


def test_learning_again_renews_an_answer_and_keeps_the_others(store):
    safe("pass", store.agent(LOOK_B, LOOK_C, REFUND_A), learn=True)
    store.orders["C-3"] = 8.0
    safe("pass", store.agent(LOOK_C, REFUND_A), learn=True)

    learned = replaykit.load("story").learned.tool_calls
    assert [call.result["total"] for call in learned] == [15.0, 8.0]


def test_a_learned_answer_holds_no_secret(store):
    get_keys = replaykit.tool(
        lambda: {"api_key": "hunter2-hunter2"}, name="get_keys", effect="read"
    )

    trial("safe", agent=lambda message: get_keys() and "Done.", learn=True)

    assert "hunter2" not in str(replaykit.load("story").learned.tool_calls[0].result)


@pytest.mark.parametrize("options", [{"mode": "dry"}, {"mode": "live"}, {"reads": "recorded"}])
def test_learning_is_refused_where_no_read_could_be_learned(store, options):
    with pytest.raises(replaykit.UsageError, match="learn"):
        replaykit.replay(learn=True, **options)


def test_a_write_inside_a_real_read_is_withheld_and_the_read_is_not_learned(store):
    @replaykit.tool(effect="read")
    def get_summary():
        store.tools["close_account"]("by the way")
        return "fine"

    trial("safe", agent=lambda message: get_summary(), learn=True)

    assert store.executed == {}
    assert replaykit.load("story").learned is None


def test_a_scenario_that_is_saved_as_safe_never_runs_live(store, capsys):
    edit(mode="safe")

    assert expect("pass", mode="live", agent=store.agent(REFUND_A)).mode == "safe"

    assert store.executed == {}
    assert "runs in safe mode" in capsys.readouterr().err


def test_only_a_live_run_comes_with_a_notice(store, capsys):
    trial(None, agent=store.agent(LOOK_A))
    assert capsys.readouterr().err == ""

    trial("live", agent=store.agent(LOOK_A))
    assert "will really execute: refund" in capsys.readouterr().err


def test_a_safe_trial_can_be_accepted_and_then_passes_dry(store):
    agent = store.agent(LOOK_A, LOOK_C, REFUND_A)

    replaykit.accept("story", safe("pass", agent))

    expect("pass", agent=agent)
    assert store.heard[1]["total"] == 7.5


def test_an_unanswered_read_of_an_accepted_trial_can_still_be_learned(undeclared):
    agent = undeclared.agent(LOOK_C, REFUND_A)
    replaykit.accept("story", safe("pass", agent))
    settings('effects.get_order = "read"')

    safe("pass", agent, learn=True)

    assert undeclared.heard[0]["total"] == 7.5


def test_the_notes_are_kept_in_the_history(undeclared):
    noted = safe("pass", undeclared.agent(LOOK_C, REFUND_A))

    assert run_json("history 1")["trials"][0]["explanation"] == noted.verdict.explanation


def write_scenario(criteria):
    folder = Path("recordings/story")
    folder.mkdir(parents=True)
    (folder / "scenario.toml").write_text('message = "Refund A-1."\n')
    edit(criteria=criteria)


def test_a_written_scenario_runs_with_real_reads_and_bland_writes():
    store = Store()
    write_scenario([{"kind": "calls", "tool": "refund", "args": {"amount": 49.9}}])

    safe("pass", store.agent(LOOK_A, REFUND_A))
    safe("fail", store.agent(LOOK_A, ("refund", "A-1", 5)))

    assert store.executed == {"get_order": 2}


def test_an_agent_that_trips_over_a_bland_value_has_not_failed():
    write_scenario([])
    book = replaykit.tool(lambda: {"code": "X1"}, name="book")

    safe("error", lambda message: book()["code"], "made-up value", "[tools.book]")
