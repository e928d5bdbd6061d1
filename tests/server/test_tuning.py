from pathlib import Path

import pytest
from server.served_shop import add_unused_tool, change

import replaykit
from replaykit._authoring.forms import Form, blank_forms
from replaykit.criteria import Calls, Criterion, Output

FILE = Path("recordings/late-refund/scenario.toml")
CRITERIA = "/cases/late-refund/criteria"


def refund_check(served):
    criteria = served.call(f"GET {CRITERIA}")["criteria"]
    return next(each for each in criteria if each["values"].get("/tool") == "refund")


def test_a_criterion_is_switched_off_and_on_and_the_file_ends_as_it_began(served):
    before, check = FILE.read_text(), refund_check(served)
    tuned = served.call(f"PATCH {CRITERIA}/{check['id']}", {"enabled": False})
    assert tuned["golden_passes"]
    assert "refund" in str(tuned["unchecked"])
    assert not any(type(each) is Calls for each in replaykit.load("late-refund").criteria)

    served.call(f"PATCH {CRITERIA}/{refund_check(served)['id']}", {"enabled": True})
    assert FILE.read_text() == before


def test_a_changed_value_is_the_users_and_the_golden_is_checked_at_once(served):
    change(FILE, 'kind = "calls"', '# Money.\nkind = "calls"')
    address = f"{CRITERIA}/{refund_check(served)['id']}"
    tuned = served.call(f"PUT {address}", {"values": {"/args/amount": "50"}})
    assert (tuned["golden_passes"], "49.9" in tuned["problem"]) == (False, True)
    assert (refund_check(served)["generated"], "# Money." in FILE.read_text()) == (False, True)
    served.call(f"PUT {address}", {"values": {"/args/amount": "51"}}, 409)

    served.call(f"DELETE {CRITERIA}/{refund_check(served)['id']}")
    assert served.call(f"GET {CRITERIA}")["golden_passes"]


def test_a_misspelt_tool_or_argument_is_refused_by_either_editor_unless_forced(served):
    def add(status, values, **options):
        body = {"kind": "never_calls", "values": values, **options}
        return served.call(f"POST {CRITERIA}", body, status)

    add_unused_tool()
    case = served.call("GET /cases/late-refund")
    assert "Did you mean 'close_account'?" in add(400, {"/tool": "close_acount"})["detail"]
    text = case["text"].replace("args.amount", "args.amuont")
    refused = served.call("PUT /cases/late-refund", {"text": text, "version": case["version"]}, 400)
    assert "Did you mean 'amount'?" in refused["detail"]
    assert FILE.read_text() == case["text"]

    add(201, {"/tool": "close_account", "/args/-/name": "customer", "/args/-/value": "C-1"})
    add(201, {"/tool": "not_written_yet"}, force=True)
    add(201, {"/tool": "refund", "/turn": "2"})


def test_no_form_can_name_code(served):
    kinds = [each["kind"] for each in served.call("GET /kinds")]
    assert {"calls", "output", "rubric"} <= {*kinds}
    body = {"kind": "python", "values": {"/function": "till:refund"}}
    served.call(f"POST {CRITERIA}", body, 400)
    with FILE.open("a") as file:
        print('[[criteria]]\nkind = "python"\nfunction = "till:look_up"', file=file)
    address = f"{CRITERIA}/{served.call(f'GET {CRITERIA}')['criteria'][-1]['id']}"
    refused = served.call(f"PUT {address}", {"values": body["values"]}, 400)
    assert "does not name" in refused["detail"]


def test_the_mode_and_the_tags_are_set_and_safe_mode_writes_nothing(served):
    served.call("PATCH /cases/late-refund", {"mode": "safe", "tags": ["two words"]})
    assert replaykit.load("late-refund").tags == ("two words",)
    for options in ({}, {"learn": True}):
        assert served.run(**options)["counts"]["pass"] == 1
    served.call("PATCH /cases/late-refund", {"mode": "live"})
    change("till.py", "FEE = 0", "FEE = 2.5")
    assert served.run(guard_writes=True)["counts"]["fail"] == 1
    assert not Path("refunds.log").exists()
    served.call("POST /runs", {"mode": "dry", "learn": True}, 400)


@pytest.mark.parametrize(
    ("table", "texts", "changed"),
    [
        ({"args": {"id": "12"}}, {"/args/id": "34"}, {"args": {"id": "34"}}),
        ({"args": {"n": 1}}, {"/args/n": " 2.5 "}, {"args": {"n": 2.5}}),
        ({"args": {"a/b.c": 1, "d": 2}}, {"/args/a~1b.c": ""}, {"args": {"d": 2}}),
        ({"args": {"to": {"like": "a"}}}, {"/args/to/like": ""}, {}),
        ({}, {"/args/-/name": "zip", "/args/-/value": "007"}, {"args": {"zip": "007"}}),
        ({"only_args": []}, {"/times": "2"}, {"only_args": [], "times": 2}),
        ({}, {"/only_args": "a\n\n12\n"}, {"only_args": ["a", "12"]}),
    ],
)
def test_a_text_keeps_the_type_of_its_value_and_a_blank_removes_it(table, texts, changed):
    criterion = Calls(tool="pay", **{**table, **tuples(table)})
    assert Form.of(criterion).filled(texts).to_dict() == {"kind": "calls", "tool": "pay", **changed}


def tuples(table):
    return {key: tuple(value) for key, value in table.items() if isinstance(value, list)}


def test_a_list_of_rules_is_changed_by_item_and_can_grow():
    form = Form.of(Output(mentions=[49.9, {"one_of": ["refund", "money back"]}]))
    texts = {"/mentions/0": "", "/mentions/1/one_of": "refund", "/mentions/-": "sorry\n5"}
    assert form.filled(texts).mentions == ({"one_of": ["refund"]}, "sorry", 5)


@pytest.mark.parametrize(
    ("kind", "texts", "cause"),
    [
        ("rubric", {}, "'text' is blank"),
        ("rubric", {"/text": "Kind.", "/min_rating": "high"}, "min_rating"),
        ("calls", {"/args/-/name": "amount"}, "both a name and a value"),
        ("output", {"/matches": "("}, "matches"),
        ("output", {"/mentoins": "a"}, "Did you mean '/mentions'?"),
    ],
)
def test_a_form_that_is_filled_in_wrongly_names_the_field(kind, texts, cause):
    with pytest.raises(replaykit.UsageError) as raised:
        Form.blank(kind).filled(texts)
    assert cause in str(raised.value)


def test_every_criterion_of_the_demo_comes_back_whole_from_its_form():
    root = Path(replaykit.__file__).parents[1] / "recordings"
    for criterion in replaykit.load("late-refund", root=root).criteria:
        form = Form.of(criterion)
        texts = {slot.pointer: slot.text for field in form.fields for slot in field.slots}
        assert form.filled({pointer: text for pointer, text in texts.items() if text}) == criterion


def test_every_kind_that_can_be_added_explains_itself():
    for form in blank_forms():
        assert issubclass(form.cls, Criterion)
        assert form.help.endswith(".")
    assert Form.blank("calls").fields[0].help
