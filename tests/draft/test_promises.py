"""What must hold for any run at all."""

import json
from pathlib import Path

from cli.shell import run as command
from criteria.talk import call, doing, run
from hypothesis import example, given, settings
from hypothesis import strategies as st

import replaykit
from replaykit.criteria import Criterion

FIGURES = "A-1 T-4711 9f3a77c1 49.90 $1,050.00 1050 007 3 2031-03-04 18:00 r-2031-03-04.pdf"
OTHERS = (
    "a@example.com b@example.com www.example.com Blue Heron さくら亭 Yes, Error: refund how much"
)
WORDS = st.sampled_from([*FIGURES.split(), *OTHERS.split(), "-", "\n"])
TEXT = st.lists(WORDS, min_size=1, max_size=6).map(" ".join) | st.text(max_size=8)
KEYS = st.sampled_from(["id", "amount", "body", "note", "to", "date", "a.b", "a", "b", ""])
VALUES = st.recursive(
    WORDS | TEXT | st.integers(-2, 5000) | st.floats() | st.booleans() | st.none(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=5,
)
TOOLS = st.sampled_from(["get_order", "refund", "update_plan", "send_mail", "escalate_to_human"])
CALLS = st.builds(
    lambda name, result, args: call(name, result, **args),
    TOOLS,
    VALUES,
    st.dictionaries(KEYS, VALUES, max_size=3),
)
TURNS = st.tuples(
    TEXT.filter(bool),
    st.lists(CALLS | st.lists(CALLS, min_size=2, max_size=2), max_size=3),
    TEXT.filter(bool) | VALUES.map(json.dumps),
)
RUNS = st.lists(TURNS, min_size=1, max_size=2).map(
    lambda turns: run(*(part for asked, calls, said in turns for part in (asked, *calls, said)))
)


def passes(each, criteria, mode="dry"):
    return replaykit.evaluate(each, criteria, mode=mode).passed


@settings(max_examples=100)
@given(st.lists(RUNS, min_size=1, max_size=3))
@example([doing(call("refund", {"": "T-4711"}), call("send_mail", id="T-4711"))])
@example([doing(call("refund", id="A-1")), doing(call("refund", id="A-2", **{"": "A-1"}))])
@example([doing(call("save", item=[{"": 1}], **{"a.b": 1, "a": {"b": 2}}))])
def test_the_golden_and_each_accepted_run_pass(runs):
    criteria = replaykit.generate_criteria(*runs)
    for each in runs:
        for mode in ("live", "dry"):
            verdict = replaykit.evaluate(each, criteria, mode=mode)
            assert verdict.passed, verdict.explanation


@settings(max_examples=50)
@given(RUNS, RUNS)
def test_deleting_a_criterion_or_one_of_its_rules_only_loosens(golden, other):
    criteria = replaykit.generate_criteria(golden, other)
    for number, criterion in enumerate(criteria):
        rest = criteria[:number] + criteria[number + 1 :]
        for table in [None, *with_one_rule_less(criterion.to_dict())]:
            looser = [*rest, Criterion.from_dict(table)] if table else rest
            assert passes(golden, looser)
            assert passes(other, looser)


def with_one_rule_less(table):
    for key in table.keys() & {"args", "fields"}:
        for path in table[key]:
            yield {**table, key: {p: rule for p, rule in table[key].items() if p != path}}
    for key in table.keys() & {"mentions", "avoids", "steps"}:
        for number, item in enumerate(table[key]):
            before, after = table[key][:number], table[key][number + 1 :]
            yield {**table, key: before + after}
            for looser in with_one_rule_less(item) if key == "steps" else ():
                yield {**table, key: [*before, looser, *after]}
    for key in table.keys() & {"only_args", "at_least", "matches"}:
        yield {name: value for name, value in table.items() if name != key}


@settings(max_examples=40)
@given(RUNS)
def test_the_file_holds_every_rule(golden):

    messages = [
        message
        for turn in golden.turns
        for message in [
            {"role": "user", "content": turn.message},
            *(item for each in turn.tool_calls for item in as_items(each)),
            {"role": "assistant", "content": turn.output},
        ]
    ]
    Path("log.json").write_text(json.dumps(messages))
    command("record any --from-messages log.json --force")

    scenario = replaykit.load("any")
    generated = replaykit.generate_criteria(scenario.golden)
    assert all(each.generated for each in scenario.criteria)
    assert sorted(map(str, scenario.criteria)) == sorted(map(str, generated))
    assert passes(scenario.golden, scenario.criteria)


def as_items(each):
    yield {"type": "function_call", "name": each.name, "arguments": json.dumps(each.args)}
    yield {"type": "function_call_output", "output": each.result}


def test_a_value_is_traced_to_a_huge_result_as_to_a_small_one():
    def criteria(padding):
        calls = [("get_ledger", {}, f"{padding} Order K-7731 came to 86.40.")]
        calls.append(("refund", {"order_id": "K-7731", "amount": 86.4}, "ok"))
        messages = [{"role": "user", "content": "Refund my last order."}]
        for name, arguments, result in calls:
            function = {"name": name, "arguments": json.dumps(arguments)}
            messages.append(
                {"role": "assistant", "tool_calls": [{"id": name, "function": function}]}
            )
            messages.append({"role": "tool", "tool_call_id": name, "content": result})
        messages.append({"role": "assistant", "content": "I have refunded 86.40 on K-7731."})
        return replaykit.generate_criteria(replaykit.Run.from_messages(messages))

    assert criteria("nothing to report " * 30_000) == criteria("nothing to report")


def test_a_fact_that_answers_two_questions_is_required_once():
    function = {"name": "get_order", "arguments": "{}"}
    messages = [
        {"role": "user", "content": "How late was it, and what did it cost?"},
        {"role": "assistant", "tool_calls": [{"id": "1", "function": function}]},
        {"role": "tool", "tool_call_id": "1", "content": '{"total": 129.0}'},
        {"role": "assistant", "content": "It was on time, and cost $129.00."},
    ]

    criteria = replaykit.generate_criteria(replaykit.Run.from_messages(messages))

    assert "The output mentions 129." in map(str, criteria)
