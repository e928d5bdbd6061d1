"""Whatever ordinary values an agent passes and says, it can be recorded, checked and shown."""

import importlib
import json
import math
import shutil
from pathlib import Path
from xml.etree import ElementTree

import pytest
from cli.shell import run, run_json
from hypothesis import example, given, settings
from hypothesis import strategies as st
from server.served_shop import serving

import replaykit

AGENT = """
import replaykit

TURNS, RESULT = [], [None]


def refund(reason="", **arguments):
    return RESULT[0]


TOOLS = {"refund": replaykit.tool(refund, effect="write")}
for name in ("get_order", "send_email", "write_file", "run_command", "think"):
    TOOLS[name] = replaykit.tool(lambda **arguments: RESULT[0], name=name)


@replaykit.agent
def support(message: str):
    calls, reply = TURNS.pop(0) if TURNS else ([], "")
    for name, arguments, RESULT[0] in calls:
        TOOLS[name](**arguments)
    return reply
"""
PHRASES = [
    *[
        "",
        " ",
        "\n",
        "\t \r\n",
        "\u00a0",
        "\u200b",
        "-",
        ".",
        "|",
        "…",
        "_",
        "0",
        "null",
        "[]",
        "{}",
    ],
    *["Yes", "No.", "A-1", "$49.90", "1,000", "50%", "2031-02-03", "3 May", "14:30", "tomorrow"],
    *["ann@example.com", "https://example.com/a?b=", "a/b.txt", "rm -rf x", "print(1)", "SELECT 1"],
    *["The answer is", "Shall I refund it?", "Too late", "- one\n- two", "a = 1\nb =", "```", '"'],
    *['{"a": ""}', "| a |\n|---|\n| |", "Error:", "<b>", "\\", "'", "#", "1e999", "45 minutes"],
    *["退款４９元", "はい", "تم رد ٤٩٫٩", "Да", "İß", "धन्यवाद ४९", "ครับ", "½ ²", "👍🏽", "e\u0301"],
    *["\ud83d", "\x00", "9" * 30, "2031-02-30", "25:61"],
]
names = st.sampled_from(
    [
        "reason",
        "note",
        "message",
        "body",
        "subject",
        "content",
        "text",
        "answer",
        "query",
        "command",
        "code",
        "sql",
        "path",
        "url",
        "to",
        "order_id",
        "id",
        "amount",
        "date",
        "time",
        "items",
        "status",
        "name",
    ]
)
phrases = st.sampled_from(PHRASES)
texts = phrases | st.lists(phrases, max_size=5).map(" ".join) | st.text(max_size=12)
numbers = st.sampled_from([0, 1, -1, 49.9, 0.0, 1000]) | st.integers() | st.floats()
values = texts | st.recursive(
    texts | numbers | st.none() | st.booleans(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(names | texts, inner, max_size=3),
    max_leaves=5,
)
tools = st.sampled_from(["refund", "get_order", "send_email", "write_file", "run_command", "think"])
calls = st.tuples(tools, st.dictionaries(names, values, max_size=3), values)
answers = st.tuples(st.lists(calls, max_size=3), values)
turns = st.lists(st.tuples(texts, answers, answers), min_size=1, max_size=2)
"""Each is a message, what the agent does in the golden, and what it does after a change."""
EMPTY_REASON = [("Refund A-1", ([("refund", {}, "ok")], "ok"), ([("refund", {}, None)], None))]
HALF_AN_EMOJI = [
    ("Hello", ([], "Shall I refund it?"), ([], "")),
    ("Yes \ud83d", ([("refund", {}, "ok")], "I have refunded $49.90."), ([], "")),
]
_PASSING_ON = [("refund", {}, "R-1\nR-2"), ("send_email", {"id": "R-1\nR-2/a"}, 1)]
LINES_PASSED_ON = [("Refund A-1", (_PASSING_ON, "Done."), ([], ""))]
DOTTED_KEY = [("Refund A-1", ([], {"1": "a", "1.5": "b"}), ([], ""))]
INFINITY = [("Refund A-1", ([("refund", {"amount": math.inf}, "ok")], ""), ([], ""))]

pytestmark = pytest.mark.filterwarnings("ignore::replaykit.ReplaykitWarning")


@pytest.fixture
def shop(project, no_tools):
    (project / "pyproject.toml").write_text('[tool.replaykit]\nagent = "any_shop:support"\n')
    (project / "any_shop.py").write_text(AGENT)
    return importlib.import_module("any_shop")


@pytest.fixture
def pages(shop, project):
    with serving(project) as served:
        served.page = f"{served.origin}/agents/any_shop:support/evals"
        yield served


def recorded(shop, turns):
    for folder in ("recordings", ".replaykit"):
        shutil.rmtree(folder, ignore_errors=True)
    shop.TURNS[:] = [golden for _, golden, _ in turns]
    with replaykit.record("any") as recording:
        for message, *_ in turns:
            shop.support(message)
    return recording.scenario


@settings(max_examples=100)
@given(turns)
@example(EMPTY_REASON)
@example(HALF_AN_EMOJI)
@example(LINES_PASSED_ON)
@example(DOTTED_KEY)
def test_a_golden_passes_its_draft_and_can_be_checked(shop, turns):
    scenario = recorded(shop, turns)

    for mode in ("safe", "dry"):
        verdict = replaykit.evaluate(scenario.golden, scenario.criteria, mode=mode)
        assert verdict.passed, verdict.explanation
    run("check")


@settings(max_examples=15)
@given(turns)
@example(EMPTY_REASON)
@example(HALF_AN_EMOJI)
@example(INFINITY)
def test_every_view_shows_a_changed_run(shop, pages, turns):
    scenario = recorded(shop, turns)
    shop.TURNS[:] = [changed for *_, changed in turns]
    report = replaykit.replay(mode="dry")
    [trial] = report.trials
    code = ["pass", "fail", "error"].index(trial.verdict.status)

    shop.TURNS[:] = [changed for *_, changed in turns]
    run("replay --mode dry --junit a.xml --markdown a.md --html a.html", code=code)
    ElementTree.parse("a.xml")
    assert all("any" in Path(name).read_text("utf-8") for name in ("a.md", "a.html"))
    for command in ("list", "show any", "show any --trial 1", "diff", "history 1", "review"):
        run(command)
        run_json(command)
    json.dumps(run_json("check"), allow_nan=False)
    for thing in (scenario, report, trial, trial.run, trial.diff):
        assert thing._repr_html_()
    causes = [f"/review/{group['id']}" for group in run_json("review")]
    for path in ("", "/cases/any", "/reports/1", "/trials/1", "/review", *causes):
        assert pages.request("GET", pages.page + path).status_code == 200, path
