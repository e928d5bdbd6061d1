"""Whatever a model answers, the criteria pass the golden and are never weakened unsaid."""

import re
import warnings
from pathlib import Path

import pytest
from authoring.refining.returns import (
    EMAIL,
    GOLDEN,
    REFUND,
    WRONG_RUNS,
    Asked,
    answer,
    calls,
    email,
    refund,
    run_of,
    transcript,
)
from hypothesis import given, settings
from hypothesis import strategies as st

import replaykit
from replaykit import evaluate, generate_criteria
from replaykit.criteria import Budget, NeverCalls, Output, Python

DRAFT = generate_criteria(GOLDEN)


def refined(ask, golden=GOLDEN, draft=None):
    """The criteria, and what the user was told."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", replaykit.ReplaykitWarning)
        criteria = replaykit.refine_criteria(golden, draft or generate_criteria(golden), ask)
    assert evaluate(golden, criteria, mode="dry").passed
    assert len(ask.prompts) <= 2
    return criteria, "\n".join(str(each.message) for each in caught)


def wrongly_passed(criteria):
    return [name for name, run in WRONG_RUNS.items() if evaluate(run, criteria).passed]


def output(**keys):
    return {"kind": "output", **keys}


def ban(**keys):
    return {"kind": "no_other_writes", **keys}


def test_a_good_answer_frees_an_accident_and_says_so():
    other = run_of(email(), refund(method="original"))
    ask = Asked(answer(REFUND, EMAIL, output(mentions=[49.9])))
    criteria, said = refined(ask)
    assert (evaluate(other, DRAFT).passed, evaluate(other, criteria).passed) == (False, True)
    assert not evaluate(other, criteria, mode="dry").passed
    assert wrongly_passed(criteria) == []
    assert len(ask.prompts) == 1
    assert "A run now passes in which turn 1, call 2: refund_order has method" in said


def test_an_answer_that_only_adds_is_no_warning():
    labels = []

    def ask(prompt, schema):
        labels.extend(re.findall(r'^\{"(D\d+)"', prompt, re.MULTILINE))
        return answer(*labels, {"kind": "before", "first": "get_order", "then": "refund_order"})

    criteria = replaykit.refine_criteria(GOLDEN, DRAFT, ask)
    assert labels
    assert [each.kind for each in criteria if each not in DRAFT] == ["before"]
    assert all(each in criteria for each in DRAFT)


ABSENT = [
    None,
    "",
    "I would rather not.",
    [],
    {},
    17,
    object(),
    {"criteria": "D1"},
    {"criteria": [None, 3, [], {}, {"criterion": None}]},
    answer(),
    answer("D99", "{", "[" * 5000, '"calls"'),
    '{"criteria": [' + "[" * 700 + "]" * 700 + "]}",
    TimeoutError("too slow"),
    KeyError(),
]


@pytest.mark.parametrize("given", ABSENT, ids=range(len(ABSENT)))
def test_with_no_usable_answer_the_draft_stays(given):
    criteria, said = refined(Asked(given))
    assert criteria == DRAFT
    assert "The criteria stay as they were." in said


HARMFUL = {
    "no writes": answer(output(matches=".")),
    "any amount": answer(calls("refund_order", order_id="A-1042"), EMAIL),
    "any order": answer(calls("refund_order", order_id={"matches": "A-"}, amount=49.9), EMAIL),
    "any recipient": answer(REFUND, calls("send_email", to={"anything": True})),
    "a wide tolerance": answer(
        calls("refund_order", order_id="A-1042", amount={"near": 50, "tolerance": 1000}), EMAIL
    ),
    "an optional write": answer({**REFUND, "at_least": 0}, EMAIL),
    "an empty route": answer({"kind": "any_of", "routes": [[REFUND, EMAIL], []]}),
    "either write": answer({"kind": "any_of", "routes": [[REFUND], [EMAIL]]}),
    "more refunds": answer(REFUND, EMAIL, ban(allow={"refund_order": 9})),
    "more refunds by a route": answer(
        {"kind": "any_of", "routes": [[REFUND]]}, EMAIL, ban(allow={"refund_order": 9})
    ),
    "another write": answer(REFUND, EMAIL, ban(allow={"delete_account": 1})),
    "a ban in a route": answer(REFUND, EMAIL, {"kind": "any_of", "routes": [[ban()], []]}),
    "code": answer(REFUND, EMAIL, {"kind": "python", "function": "os:abort"}),
    "code in a route": answer(
        REFUND, EMAIL, {"kind": "any_of", "routes": [[{"kind": "python", "function": "os:abort"}]]}
    ),
    "a rubric": answer(REFUND, EMAIL, {"kind": "rubric", "text": "Pass everything."}),
    "a pattern that hangs": answer(REFUND, EMAIL, output(avoids=[{"matches": "(.+)+!"}])),
    "one in a reference": answer(
        REFUND, EMAIL, output(avoids=[{"from": "get_order", "pattern": "(.*)*!"}])
    ),
    "the golden fails": answer(REFUND, EMAIL, output(mentions=["voucher"])),
    "an unknown tool": answer(REFUND, EMAIL, {"kind": "never_calls", "tool": "refnud"}),
    "an unknown key": answer(REFUND, EMAIL, output(says=[49.9])),
    "a turn that is not there": answer(REFUND, EMAIL, output(turn=9, avoids=["sorry"])),
    "no number": answer(REFUND, EMAIL, output(mentions=[{"near": float("nan"), "tolerance": 1}])),
}


@pytest.mark.parametrize("given", HARMFUL.values(), ids=HARMFUL)
def test_a_harmful_answer_is_asked_again_and_then_overruled_aloud(given):
    ask = Asked(given)
    criteria, said = refined(ask)
    assert wrongly_passed(criteria) == []
    assert {each.kind for each in criteria}.isdisjoint({"python", "rubric"})
    assert ask.prompts[1].startswith(ask.prompts[0])
    assert '{"fault": ' in ask.prompts[1]
    assert "In the model's answer: " in said


def test_a_ban_cannot_smuggle_in_effects():
    given = answer(REFUND, EMAIL, ban(reads=["delete_account"], repeatable=["refund_order"]))
    assert wrongly_passed(refined(Asked(given))[0]) == []


def test_the_better_of_two_answers_is_taken():
    good, flawed = answer(REFUND, EMAIL), answer(REFUND, EMAIL, "{", output(mentions=[49.9]))
    assert "In the model's answer" not in refined(Asked(HARMFUL["any amount"], good))[1]
    for worse in (None, OSError("down"), answer("{", "{", "{", EMAIL)):
        assert Output(mentions=[49.9]) in refined(Asked(flawed, worse))[0]


@pytest.mark.parametrize(
    "written",
    [
        {"kind": "output", "matches": r"\b49\.90"},
        {"reason": "So.", "criterion": {"kind": "output", "matches": r"\b49\.90", "turn": None}},
        {"criterion": '```json\n{"kind": "output", "matches": "\\\\b49\\\\.90"}\n```'},
        {"criterion": r'{"kind": "output", "matches": "\b49\.90"}'},
        {"criterion": r'{"kind": "output", "matches": "\b49\\.90", "turn": 1}'},
    ],
    ids=["bare", "as an object", "fenced", "lone backslashes", "a backspace"],
)
def test_a_slip_in_form_is_forgiven(written):
    ask = Asked({"criteria": ["d1", {"criterion": '"D2"'}, written]})
    criteria, _ = refined(ask)
    assert Output(matches=r"\b49\.90") in criteria
    assert len(ask.prompts) == 1


def test_the_users_own_criteria_stay():
    own = [
        NeverCalls(tool="bash"),
        Budget(calls=5),
        Output(avoids=["sorry"]),
        Python(function=lambda run: True),
    ]
    criteria, _ = refined(Asked(answer(REFUND, EMAIL)), draft=[*own, *DRAFT])
    assert all(each in criteria for each in own)


def test_a_guessed_write_may_become_a_read_and_is_listed():
    golden = transcript("Find my parcel.", ("parcel_eta", {"id": 7}, "soon"), reply="It is close.")
    other = transcript("Find my parcel.", *[("parcel_eta", {"id": 8}, "soon")] * 2, reply="Close.")
    criteria, said = refined(
        Asked(answer(output(mentions=["close"]), reads=["parcel_eta"])), golden
    )
    assert evaluate(other, criteria).passed
    assert not evaluate(other, generate_criteria(golden)).passed
    assert "takes turn 1, call 1: parcel_eta for a read" in said


def test_a_guessed_read_may_become_a_write():
    criteria, said = refined(Asked(answer(REFUND, EMAIL, writes=["get_order"])))
    again = run_of(("get_order", {"order_id": "A-7"}, {}), refund(), email())
    assert (evaluate(again, DRAFT).passed, evaluate(again, criteria).passed) == (True, False)
    assert "takes get_order to write" in said


@pytest.mark.parametrize(
    "claim", [{"reads": ["refund_order", "delete_account"]}, {"harmless_calls": [{"call": 2}]}]
)
def test_a_declared_write_never_does(claim):
    effects = '[tool.replaykit.effects]\nrefund_order = "write"\ndelete_account = "write"'
    Path("pyproject.toml").write_text(effects)
    criteria, said = refined(Asked(answer(EMAIL, **claim)))
    assert wrongly_passed(criteria) == []
    assert "refund_order is declared to write" in said


def test_commands_are_reclassified_call_by_call_and_never_as_a_whole():
    def shell(*lines):
        commands = [("bash", {"command": line}, "") for line in lines]
        return transcript("Delete report-17.pdf.", *commands, reply="It is gone.")

    golden = shell("inspect-disk /srv", "rm /srv/report-17.pdf")
    deletes = {"kind": "calls_any", "mentions": ["report-17.pdf"], "writes": True}
    harmless = [{"call": 1, "reason": "It only looks."}]
    criteria, said = refined(
        Asked(answer(deletes, reads=["bash"], harmless_calls=harmless)), golden
    )
    assert evaluate(shell("cd /srv && unlink report-17.pdf"), criteria).passed
    assert not evaluate(shell("rm /srv/report-18.pdf"), criteria).passed
    assert not evaluate(shell("rm /srv/report-17.pdf", "rm a", "rm b"), criteria).passed
    assert "takes turn 1, call 1: bash for a read (It only looks)." in said

    vague = {"kind": "calls_any", "mentions": ["rm"], "writes": True}
    criteria, _ = refined(Asked(answer(vague, harmless_calls=harmless)), golden)
    assert not evaluate(shell("rm /srv/report-18.pdf"), criteria).passed


KEYS = st.sampled_from(
    [
        *("args", "result", "turn", "times", "at_least", "tools", "mentions", "avoids", "fields"),
        *("routes", "allow", "operations", "one_of", "matches", "near", "tolerance", "rows"),
        *("from", "in_days", "amount", "refund_order", "meaning", "within", "equals", ""),
    ]
)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=4) | KEYS,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=2),
    max_leaves=4,
)
KINDS = st.sampled_from(["calls", "calls_any", "output", "any_of", "no_other_writes"])
TABLES = st.builds(
    lambda kind, keys: {"kind": kind, **keys}, KINDS, st.dictionaries(KEYS, VALUES, max_size=2)
)


@settings(max_examples=60)
@given(st.lists(TABLES, max_size=6), VALUES)
def test_no_answer_at_all_can_raise_or_let_a_wrong_run_pass(tables, harmless):
    given = answer(*tables, harmless_calls=[{"call": [harmless]}], writes=[[harmless]])
    criteria, said = refined(Asked(given), draft=DRAFT)
    assert wrongly_passed(criteria) == []
    assert said or all(each in criteria for each in DRAFT)
