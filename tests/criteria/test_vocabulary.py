import re

import pytest
from criteria.talk import call, doing, holds, run

import replaykit
from replaykit.criteria import Budget, Criterion, Output, Python
from replaykit.criteria._criterion import check
from replaykit.criteria._evidence import Evidence

STORY = run(
    "Look at A-1",
    call("get_order", {"total": 49.9}, id="A-1"),
    "It cost $49.90.",
    "Refund it",
    call("open_ticket", {"id": "T-7"}, order="A-1"),
    call("refund", "Error: busy", ticket="T-7", amount=49.9),
    call("refund", ticket="T-7", amount=49.9, tags=["late", "vip"], meta={"by": "Desk one"}),
    '{"status": "refunded"}',
)


@pytest.mark.parametrize(
    ("path", "good", "bad"),
    [
        ("amount", "49.90", 49),
        ("meta", {"equals": {"by": "Desk one"}}, {"equals": {"by": "Desk"}}),
        ("meta.by", {"like": "desk ONE."}, "desk ONE"),
        ("amount", {"near": 50, "tolerance": 0.1}, {"near": 50, "tolerance": 0.09}),
        ("amount", {"one_of": [1, 49.9]}, {"one_of": [1, 2]}),
        ("ticket", {"matches": r"^T-\d$"}, {"matches": "^7"}),
        ("meta.by", {"mentions": ["desk", 1]}, {"mentions": ["desk", 2]}),
        ("meta.by", {"avoids": "two"}, {"avoids": "one"}),
        ("tags", ["late", "vip"], ["vip", "late"]),
        ("tags", {"any_order": ["vip", "late"]}, {"any_order": ["vip"]}),
        ("tags", {"includes": ["vip"], "optional": ["late", "new"]}, {"includes": ["vip"]}),
        ("tags.0", "late", "vip"),
        ("meta", {"fields": {"by": {"absent": False}}}, {"fields": {"by": {"absent": True}}}),
        ("ticket", {"from": "open_ticket", "path": "id"}, {"from": "get_order", "path": "id"}),
        (
            "ticket",
            {"from": "open_ticket", "path": "id", "where": {"order": "A-1"}},
            {"from": "open_ticket", "path": "id", "where": {"order": "A-2"}},
        ),
        (
            "ticket",
            {"from": "open_ticket", "pattern": r"T-\d", "nth": 1},
            {"from": "open_ticket", "pattern": r"T-\d", "nth": 2},
        ),
        ("bcc", {"anything": True}, {"absent": False}),
        ("ticket", {"matches": "T", "mentions": "T-7"}, {"matches": "T", "mentions": "T-8"}),
    ],
    ids=str,
)
def test_argument_rules(path, good, bad):
    assert holds(STORY, kind="calls", tool="refund", args={path: good})
    assert not holds(STORY, kind="calls", tool="refund", args={path: bad})


@pytest.mark.parametrize(
    ("kind", "good", "bad"),
    [
        ("calls", {"tool": "refund", "times": 1}, {"tool": "refund", "times": 2}),
        ("calls", {"tool": "refund", "at_most": 1}, {"tool": "refund", "at_most": 0}),
        ("calls", {"tool": "refund", "turn": 2}, {"tool": "refund", "turn": 1}),
        ("calls", {"args": {"amount": 49.9}}, {"args": {"id": "A-1"}}),
        (
            "calls",
            {"tool": "open_ticket", "only_args": ["order"]},
            {"tool": "refund", "only_args": ["ticket", "amount"]},
        ),
        ("never_calls", {"tool": "refund", "args": {"amount": 5}}, {"tool": "refund"}),
        (
            "before",
            {"first": "get_order", "then": "refund"},
            {"first": "refund", "then": "get_order"},
        ),
        ("no_other_writes", {"allow": {"open_ticket": 1, "refund": 1}}, {"allow": {"refund": 1}}),
        ("no_tool_errors", {"allow": ["refund"]}, {}),
        ("output", {"mentions": 49.9, "turn": 1}, {"mentions": 49.9, "turn": 2}),
        ("output", {"avoids": ["sorry"]}, {"avoids": ["cost"]}),
        ("output", {"matches": r"\$\d+"}, {"matches": "€"}),
        ("output", {"fields": {"status": "refunded"}}, {"fields": {"status": "open"}}),
        ("budget", {"calls": 4}, {"calls": 3}),
        (
            "any_of",
            {"routes": [[{"kind": "calls", "tool": "x"}], [{"kind": "calls", "tool": "refund"}]]},
            {"routes": [[{"kind": "calls", "tool": "x"}]]},
        ),
    ],
    ids=str,
)
def test_kinds(kind, good, bad):
    assert holds(STORY, kind=kind, **good)
    assert not holds(STORY, kind=kind, **bad)
    criterion = Criterion.from_dict({"kind": kind, **good})
    assert Criterion.from_dict(criterion.to_dict()) == criterion
    assert criterion.describe().endswith(".")


def test_the_dry_order_can_be_relaxed():
    steps = [{"tool": "get_a", "turn": 1}, {"tool": "get_b", "turn": 1}]
    swapped = doing(call("get_b"), call("get_a"))
    later = run("One", call("get_b"), "Done", "Two", call("get_a"), "Done")
    passes = {
        order: [
            holds(r, "dry", kind="sequence", order=order, steps=steps) for r in (swapped, later)
        ]
        for order in ("exact", "turn", "any")
    }
    assert passes == {"exact": [False, False], "turn": [True, False], "any": [True, True]}


def test_a_token_budget_counts_the_models_usage_and_needs_to_see_it():
    def using(**usage):
        reply = {"role": "assistant", "content": "Hi", **usage}
        spent = replaykit.Run.from_messages([{"role": "user", "content": "Hi"}, reply])
        return replaykit.evaluate(spent, [Criterion.from_dict({"kind": "budget", "tokens": 10})])

    assert using(usage={"input_tokens": 6, "output_tokens": 4}).status == "pass"
    assert using(usage={"input_tokens": 7, "output_tokens": 4}).status == "fail"
    assert using().status == "error"


@pytest.mark.parametrize(
    ("function", "status"),
    [
        (lambda run: len(run.turns) == 2, "pass"),
        (lambda run: False, "fail"),
        (lambda run: "The ledger is off", "fail"),
        (lambda run: 1 / 0, "error"),
        (lambda run: [], "error"),
    ],
)
def test_a_python_check_that_crashes_is_an_error_not_a_failure(function, status):
    assert replaykit.evaluate(STORY, [Python(function=function)]).status == status


def test_criteria_can_be_built_in_python():
    assert Output(mentions=[49.9]).describe() == "The output mentions 49.9."


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('kind = "cals"', "criterion 1: unknown kind 'cals'. Did you mean 'calls'?"),
        ('kind = "output"\nmention = [1]', "unknown key 'mention'. Did you mean 'mentions'?"),
        ('kind = "calls"\nargs.n = { oneof = [1] }', "args.n: unknown operator 'oneof'. Did you"),
        ('kind = "calls"\nargs.n = { near = 1 }', "args.n.near needs a tolerance"),
        ('kind = "calls"\nargs.n = { path = "id" }', "'path' goes with 'from'"),
        ('kind = "calls"\ntimes = "2"', "times: expected a whole number"),
        ('kind = "output"\nmatches = "("', "is not a regular expression"),
        ('kind = "never_calls"\ntool = "refnd"', "unknown tool 'refnd'. Did you mean 'refund'?"),
        ('kind = "never_calls"\ntool = "refund"\nargs.amout = 5', "Did you mean 'amount'?"),
        ('kind = "calls"\nargs.n = { from = "refnd" }', "unknown tool 'refnd'"),
    ],
)
def test_a_slip_in_the_file_is_an_error_with_its_place(text, message):
    refund = replaykit.tool(lambda amount: "ok", name="refund")
    agent = replaykit.agent(lambda message: refund(5))
    with replaykit.record("pay"):
        agent("Go")
    path = replaykit.load("pay").path
    path.write_text(f"format = 1\n[[criteria]]\n{text}\n")

    verdict = replaykit.replay(agent=agent).trials[0].verdict
    assert verdict.status == "error"
    assert re.search(f"{re.escape(str(path))}.*{re.escape(message)}", verdict.explanation)


def test_a_pattern_that_would_hang_is_an_error():
    verdict = replaykit.evaluate(doing(reply="a" * 80 + "!"), [Output(matches="^(a|aa)+$")])
    assert verdict.status == "error"
    assert "takes too long" in verdict.explanation


@pytest.mark.parametrize(
    ("factor", "golden", "status"),
    [
        ({"calls_factor": 2}, doing(call("get_a"), call("get_b")), "pass"),
        ({"calls_factor": 1.5}, doing(call("get_a"), call("get_b")), "fail"),
        ({"calls_factor": 2}, None, "error"),
        ({"tokens_factor": 2}, doing(), "error"),
    ],
)
def test_a_budget_may_be_a_multiple_of_the_goldens(factor, golden, status):
    assert check(Budget(**factor), Evidence(STORY, golden=golden)).status == status


def test_a_token_budget_may_be_a_multiple_of_the_goldens():
    def using(tokens):
        reply = {"role": "assistant", "content": "Hi", "usage": {"input_tokens": tokens}}
        return replaykit.Run.from_messages([{"role": "user", "content": "Hi"}, reply])

    found = check(Budget(tokens_factor=3), Evidence(using(31), golden=using(10)))
    assert "expected at most 3 times the golden's 10, got 31" in found.explanation
