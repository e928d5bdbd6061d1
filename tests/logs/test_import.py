"""What `import` does with a file, whatever its format."""

import gzip
import json
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest
from cli import desk
from cli.shell import CLERK, run, run_json
from hypothesis import given, settings
from hypothesis import strategies as st
from limits.test_fuzz import data, mutated
from logs import test_traces
from logs.story import CHAT, STORY, assistant, calling, imported, lines, result, stories, user
from logs.test_formats import SAMPLES

import replaykit
from replaykit import UsageError

HELLO = {"messages": [user("Hi"), assistant("Hello.")]}
PAYMENT = [
    user("Pay I-1"),
    calling("get_invoice", {"number": "I-1"}),
    result({"invoice": {"number": "I-1", "total": 49.9}}),
    calling("pay_invoice", {"number": "I-1", "amount": 49.9}),
    result("paid"),
    assistant("Paid I-1."),
]


def test_an_imported_conversation_replays_safely_and_catches_a_wrong_amount():
    Path("pay.json").write_text(json.dumps(PAYMENT))
    desk.paid.clear()
    assert run(f"import pay.json {CLERK}").stdout == "Imported pay.\n"
    assert replaykit.load("pay").mode == "safe"
    run("replay")
    assert "amount" in run("replay --agent cli.desk:generous", code=1).stdout
    assert desk.paid == []


def test_an_imported_case_replays_safely():
    made = imported("message,expected_tools\nPay,pay_invoice\n", "cases.csv")

    def agent(message: str):
        return desk.pay_invoice("I-1", 5) or "Paid."

    desk.paid.clear()
    replaykit.replay(*made.added, agent=agent).assert_passed()
    assert desk.paid == []


def test_calls_whose_results_are_not_logged_are_served_as_if_never_recorded():
    @replaykit.tool(effect="read")
    def get_total(number):
        return 49.9

    def agent(message: str):
        desk.pay_invoice("I-1", get_total("I-1"))
        return "Paid I-1."

    imported([PAYMENT[0], calling("get_total", {"number": "I-1"}), PAYMENT[3], PAYMENT[5]])
    desk.paid.clear()
    replaykit.replay(agent=agent).assert_passed()
    dry = replaykit.replay(agent=agent, mode="dry").trials[0]
    assert "the log does not hold it" in str(dry.verdict)
    assert desk.paid == []


@pytest.mark.parametrize(
    "text",
    [
        lines({"messages": CHAT}, HELLO),
        "\ufeff" + lines(CHAT, HELLO).replace("\n", "\r\n\r\n"),
        json.dumps([{"messages": CHAT}, HELLO], indent=1),
        json.dumps({"conversations": [CHAT, HELLO]}),
        json.dumps(CHAT, indent=1) + json.dumps(HELLO, indent=1),
    ],
    ids=["lines", "from windows", "a list", "a named list", "one after another"],
)
@pytest.mark.parametrize("file", ["log.jsonl", "log.json", "log.txt"])
def test_the_content_says_that_a_file_has_many_conversations(text, file):
    assert stories(text, file) == [STORY, [("Hi", [], "Hello.")]]


def test_messages_that_name_their_conversation_may_be_interleaved():
    first = [{**each, "conversation_id": 1} for each in CHAT]
    second = [{**each, "conversation_id": 2} for each in HELLO["messages"]]
    assert stories(lines(*first[:3], *second, *first[3:])) == [STORY, [("Hi", [], "Hello.")]]


def test_a_bad_conversation_does_not_lose_the_others():
    text = '{"messages": [{"role"\n' + lines(HELLO, {"messages": [result()]}, 7, HELLO)
    made = imported(text, "log.jsonl")
    assert made.added == ["log-1", "log-4"]
    for note, line in zip(made.notes, (1, 3, 4), strict=True):
        assert f"line {line}" in note


def test_a_broken_line_of_one_conversation_refuses_it_as_it_may_be_a_call():
    with pytest.raises(UsageError, match="line 3 is not valid JSON"):
        imported(lines(*CHAT[:2]) + '{"role": "assi\n' + lines(CHAT[-1]), "log.jsonl")


def test_a_scenario_is_never_replaced_and_a_log_that_has_grown_adds_what_is_new():
    imported(lines(HELLO, HELLO))
    before = replaykit.load("log-1").golden
    made = imported(lines(HELLO, HELLO, CHAT))
    assert (made.added, made.skipped) == (["log-3"], ["log-1", "log-2"])
    assert replaykit.load("log-1").golden == before
    assert run_json("import log.json --name other")["added"] == ["other-1", "other-2", "other-3"]


def asking(*questions):
    return lines(*({"messages": [user(each), CHAT[-1]]} for each in questions))


def test_a_rotated_log_adds_its_conversations_and_a_renamed_one_adds_none():
    imported(asking("One?", "Two?"))
    made = imported(asking("Three?", "One?", "Four?"))
    assert (made.added, made.skipped) == (["log-3", "log-4"], ["log-1"])
    assert replaykit.load("log-4").golden.turns[0].message == "Four?"

    made = imported(asking("Four?", "Two?"), "older.jsonl")
    assert (made.added, made.skipped) == ([], ["log-4", "log-2"])


def test_a_case_is_skipped_only_if_a_scenario_checks_what_it_does():
    imported("name,message,rubric\nlate,Where is it?,Says where.\n", "cases.csv")
    with replaykit.load("late").path.open("a") as file:
        file.write('\n[[criteria]]\nkind = "budget"\ncalls = 3\n')

    rows = "late,Where is it?,Says when.\nlate,Where is it?,Says where.\nlate,Is it lost?,\n"
    made = imported(f"name,message,rubric\n{rows}", "cases.csv")
    assert (made.added, made.skipped) == (["late-2", "late-3"], ["late"])


def test_a_name_that_a_file_gives_twice_loses_neither():
    assert imported([{**HELLO, "name": "../a"}] * 2).added == ["../a", "../a-2"]
    assert len(list(Path("recordings").glob("*/scenario.toml"))) == 2


def test_a_call_without_a_result_is_kept_and_said():
    made = imported(PAYMENT[:4])
    assert [call.name for call in replaykit.load("log").golden.tool_calls] == [
        "get_invoice",
        "pay_invoice",
    ]
    assert "no result of pay_invoice" in made.notes[0]
    assert "no reply (turn 1)" in made.notes[1]


def test_record_says_what_it_left_out():
    Path("log.json").write_text(json.dumps([*CHAT, user("Thanks!")]))
    assert "Warning: a: left out turn 2" in run("record a --from-messages log.json").stderr


def test_a_secret_is_in_no_file_name_or_note(project):
    key = "sk-ant-api03-" + "aB3" * 20
    good = {"name": f"uses {key}", "messages": [user(f"Use {key}"), assistant("Done.")]}
    made = imported(lines(good, {"messages": [result(call_id=key)]}))
    rows = imported(f"message\nUse {key}\n", "cases.csv")
    stored = [path for path in (project / "recordings").rglob("*") if path.is_file()]
    assert len(made.added + rows.added) == 2
    assert key[:30] not in repr([made, rows, stored, [path.read_bytes() for path in stored]])


@pytest.mark.parametrize(
    ("content", "what"),
    [
        (b"PK\x03\x04\xff", "replaykit reads JSON"),
        (gzip.compress(b"[]", mtime=0), "replaykit reads JSON"),
        ("message\nHi".encode("utf-16"), "Save it as UTF-8"),
        ("message\nGröße".encode("cp1252"), "not UTF-8"),
        (b"prompts:\n  - Hi\nproviders:\n  - a\n", "replaykit reads JSON"),
        (b"{'role': 'user'}\n" * 999, "over 200 lines are broken, and line 1 is not valid JSON"),
        (b"<html></html>", "replaykit reads JSON"),
        (b"Dear diary, hello.\nIt rained.", "replaykit reads JSON"),
        (b'[\n{"role": "user", "content": "Hi"},\n]', "not valid JSON"),
        (b'{\n "messages": [\n', "not valid JSON"),
        ({"choices": [{"message": assistant("Hi")}]}, "a model's response alone"),
        ([{"role": "user", "message": {"content": "Hi"}}], "replaykit reads JSON"),
        ([{"conversations": [{"from": "human", "value": "Hi"}]}], "replaykit reads JSON"),
        ([{"title": "Hi", "mapping": {}, "current_node": "a"}], "replaykit reads JSON"),
        ({"x" * 999 + str(n): "private" for n in range(999)}, "replaykit reads JSON"),
        ([{"sku": n, "note": "private"} for n in range(999)], "replaykit reads JSON"),
        ([{"type": "click", "at": n} for n in range(999)], "replaykit reads JSON"),
        ([user("private")] * 999, "no message from a user"),
        (
            {"history": [{**assistant("ls"), "agent": "main", "thought": "", "action": "ls"}]},
            "a SWE-agent run without function calling",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_we_cannot_read_is_refused_in_a_line_that_says_why(content, what):
    Path("file").write_bytes(
        content if isinstance(content, bytes) else json.dumps(content).encode()
    )
    [line] = run("import file", code=2).stderr.splitlines()
    assert what in line
    assert len(line) < 320
    assert "private" not in line
    assert not Path("recordings").exists()


JUNK = data("role user tool content type text parts id name input output messages attributes key")
TRACES = [
    test_traces.export(model(CHAT[:3]), test_traces.tool(), model(CHAT))
    for model in (test_traces.numbered, test_traces.openinference)
]


@settings(max_examples=150)
@given(st.data())
def test_a_damaged_log_is_read_or_refused(source):
    log = source.draw(st.sampled_from([*SAMPLES.values(), *TRACES]))
    with suppress(UsageError):
        damaged = replaykit.Run.from_messages(
            mutated(source.draw, json.loads(json.dumps(log)), JUNK)
        )
        assert all(isinstance(turn.message, str | None) for turn in damaged.turns)
        assert all(isinstance(call.name, str) for call in damaged.tool_calls)
        assert isinstance(damaged.instructions, str)


@pytest.mark.skipif(sys.platform != "linux", reason="needs a limit on memory")
def test_a_log_that_does_not_fit_into_memory_is_refused_in_one_line():
    Path("log.jsonl").write_text(lines({"messages": [user("Hi"), *[{}] * 1000]}) * 5000)
    program = """
import pathlib, resource, runpy, sys, replaykit._cli, replaykit._authoring.importing
used = int(pathlib.Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 100 * 2**20,) * 2)
sys.argv = ["replaykit", "import", "log.jsonl"]
runpy.run_module("replaykit", run_name="__main__")
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert "too large for the memory" in done.stderr
