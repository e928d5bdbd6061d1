import json
import os
import select
import shlex
import signal
import subprocess

import pytest
from cli import desk
from cli.shell import CLERK, COMMAND, child_environment, record, run, run_json

import replaykit

posix = pytest.mark.skipif(os.name != "posix", reason="needs signals and a pseudo-terminal")


def call(call_id, name, **arguments):
    return [{"id": call_id, "function": {"name": name, "arguments": json.dumps(arguments)}}]


TRANSCRIPT = [
    {"role": "user", "content": "Pay I-1"},
    {"role": "assistant", "tool_calls": call("a", "get_invoice", number="I-1")},
    {"role": "tool", "tool_call_id": "a", "content": '{"invoice": {"total": 49.9}}'},
    {"role": "assistant", "tool_calls": call("b", "pay_invoice", number="I-1", amount=49.9)},
    {"role": "tool", "tool_call_id": "b", "content": "paid"},
    {"role": "assistant", "content": "Paid I-1."},
]


def messages(name="pay", **options):
    return [turn.message for turn in replaykit.load(name, **options).golden.turns]


def test_each_message_is_a_turn_and_the_criteria_and_file_are_shown():
    shown = record(options="-m 'Pay I-2'").stdout
    assert messages() == ["Pay I-1", "Pay I-2"]
    assert shown.index("you> Pay I-1") < shown.index("pay_invoice(") < shown.index("agent> Paid")
    for criterion in replaykit.load("pay").criteria:
        sentence = criterion.describe().splitlines()[0]
        assert (sentence in shown) != sentence.startswith("In dry mode")
        assert sentence in run("show pay").stdout
    assert "With --mode dry, 2 more" in shown
    assert f"edit {os.path.join('recordings', 'pay', 'scenario.toml')}\n" in shown


def test_piped_lines_are_turns_whatever_their_endings():
    run(f"record pay {CLERK}", input="\ufeffPay I-1\r\n\r\nPay Ø-2".encode())
    assert messages() == ["Pay I-1", "Pay Ø-2"]


def test_piped_text_in_another_encoding_is_refused():
    assert "UTF-8" in run(f"record pay {CLERK}", input="Pay Ø".encode("cp1252"), code=2).stderr


def read_until(terminal, wanted):
    seen = b""
    while wanted not in seen:
        assert select.select([terminal], [], [], 60)[0], seen
        seen += os.read(terminal, 4096)
    return seen


@posix
@pytest.mark.parametrize("ending", [b"\n", b"\x04"], ids=["empty line", "ctrl-d"])
def test_a_chat_at_a_terminal_shows_calls_and_saves_at_its_end(ending, project):
    terminal, side = os.openpty()
    command = [*COMMAND, "record", "pay", *CLERK.split()]
    with subprocess.Popen(
        command, stdin=side, stdout=side, stderr=side, env=child_environment()
    ) as chat:
        try:
            assert b"really execute" in read_until(terminal, b"you> ")
            os.write(terminal, b"Pay I-1\n")
            assert b"pay_invoice(" in read_until(terminal, b"you> ")
            os.write(terminal, ending)
            assert b"really execute in safe mode" in read_until(terminal, b"[n]ot sure: ")
            os.write(terminal, b"w\n")
            assert b"pay_invoice" in read_until(terminal, b"[n]ot sure: ")
            os.write(terminal, ending)
            read_until(terminal, b"scenario.toml")
            assert chat.wait(60) == 0
        finally:
            chat.kill()
            os.close(terminal)
            os.close(side)
    assert messages() == ["Pay I-1"]
    assert (project / "pyproject.toml").read_text().endswith('effects]\nget_invoice = "write"\n')
    assert replaykit.load("pay").tools["get_invoice"].effect == "write"


@posix
def test_the_finished_turns_survive_a_kill(project):
    command = [*COMMAND, "record", "pay", *CLERK.split(), "-mPay I-1", "-mPay I-2", "-mkill"]
    killed = subprocess.run(command, env=child_environment(), capture_output=True)
    assert killed.returncode == -signal.SIGKILL
    assert not (project / "recordings").exists()

    run("record pay --from-draft")
    assert messages() == ["Pay I-1", "Pay I-2"]
    run("replay --mode dry")
    assert "no draft" in run("record pay --from-draft --force", code=2).stderr


@pytest.mark.parametrize("root", ["recordings", "other place"])
@pytest.mark.parametrize(("last", "code"), [("crash", 2), ("interrupt", 130)])
def test_a_failed_recording_names_a_command_that_saves_its_turns(last, code, root):
    failed = run(f"record pay {CLERK} -m 'Pay I-1' -m {last} --root", root, code=code)
    [command] = [line for line in failed.stderr.splitlines() if "--from-draft" in line]
    run(command.partition(": replaykit ")[2])
    assert messages(root=root) == ["Pay I-1"]


def test_recording_again_needs_force_and_remembers_the_agent():
    record()
    desk.paid.clear()
    assert "--force" in run("record pay -m 'Pay I-2'", code=2).stderr
    assert desk.paid == []
    run("record pay -m 'Pay I-2' --force")
    assert messages() == ["Pay I-2"]


def test_the_agent_can_come_from_the_settings(project):
    (project / "pyproject.toml").write_text('[tool.replaykit]\nagent = "cli.desk:clerk"')
    assert run_json("record pay -m I-1")["agent"] == "cli.desk:clerk"


@pytest.mark.parametrize("reader", ["path", "binary", "text", "list"])
def test_a_file_arrives_as_annotated_and_is_not_needed_again(project, reader):
    (upload := project / "note.txt").write_text("Total 49.90")
    run(f"record read --agent cli.desk:{reader}_reader -m Read --file note.txt")
    upload.unlink()
    [trial] = replaykit.replay("read").trials
    assert trial.run.output == trial.golden.output == "Total 49.90"


@pytest.mark.parametrize(
    "payload", ['{"job": {"number": "I-1", "copies": 2}}', '{"number": "I-1", "copies": 2.0}', "@j"]
)
def test_a_payload_becomes_the_annotated_argument(project, payload):
    (project / "j").write_text('{"number": "I-1",\r\n"copies": 2}', encoding="utf-8-sig")
    run("record job --agent cli.desk:worker --payload", payload)
    assert replaykit.load("job").golden.turns[0].input == {"job": desk.Job("I-1", 2)}
    run("replay")


def test_a_payload_can_hold_enums_and_numbered_keys():
    run("record r --agent cli.desk:router --payload", '{"speed": "fast", "weights": {"1": 2}}')
    assert replaykit.load("r").golden.output == repr((desk.Speed.FAST, {1: 2.0}))


def test_an_empty_payload_runs_an_agent_that_takes_nothing():
    run("record night --agent cli.desk:nightly --payload {}")
    assert replaykit.load("night").golden.output == "Paid I-1."


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("log.json", json.dumps(TRANSCRIPT)),
        ("log.json", "\ufeff" + json.dumps({"messages": TRANSCRIPT}, indent=2)),
        ("log.jsonl", "\r\n\r\n".join(map(json.dumps, TRANSCRIPT))),
        ("log.jsonl", json.dumps({"messages": TRANSCRIPT})),
        ("log.jsonl", json.dumps(TRANSCRIPT)),
    ],
    ids=["list", "request", "lines", "request on a line", "list on a line"],
)
def test_a_transcript_becomes_a_scenario_without_running_anything(project, file, text):
    (project / file).write_text(text, encoding="utf-8")
    desk.paid.clear()
    run(f"record pay {CLERK} --from-messages {file}")
    assert desk.paid == []
    run("replay")
    assert "amount" in run("replay --agent cli.desk:generous", code=1).stdout
    assert "pay runs in safe mode" in run("replay --mode live").stderr
    assert desk.paid == []


def test_an_agent_that_trips_over_logged_json_is_told_to_annotate_its_tool(project):
    (project / "log.json").write_text(json.dumps(TRANSCRIPT))
    run("record pay --from-messages log.json")
    get_invoice = replaykit.tool(lambda number: {}, name="get_invoice")

    [trial] = replaykit.replay(agent=lambda message: get_invoice("I-1")["invoice"]).trials

    assert "get_invoice returned text" in trial.verdict.explanation


@pytest.mark.parametrize(
    ("file", "text", "cause"),
    [
        ("log.json", "", "not valid JSON"),
        ("log.json", "[]", "no message from a user"),
        ("log.json", "[" * 100_000, "cannot be read as JSON"),
        ("log.json", "{}\n{}", "*.jsonl"),
        ("log.json", json.dumps(TRANSCRIPT[:2]), "get_invoice has no result"),
        ("log.jsonl", "7", "Message 1"),
        ("log.jsonl", "{}\n{", "line 2"),
        ("log.jsonl", '{"messages": []}\n' * 2, "2 conversations"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_transcript_is_refused_with_its_cause(project, file, text, cause):
    (project / file).write_text(text)
    error = run(f"record pay --from-messages {file}", code=2).stderr
    assert file in error
    assert cause in error
    assert not (project / "recordings").exists()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("-m Hi", "--agent shop.support:support"),
        ("--agent cli.desk -m Hi", "not an import path"),
        ("--agent cli.desk.clerk -m Hi", "Did you mean cli.desk:clerk?"),
        ("--agent desk.py -m Hi", "looks like shop.support:support."),
        ("--agent cli.desk:clark -m Hi", "Did you mean 'clerk'"),
        ("--agent no_such_module:a -m Hi", "ModuleNotFoundError"),
        (CLERK, "no message"),
        (f"{CLERK} -m crash", "turn 1, the agent raised RuntimeError"),
        (f"{CLERK} -m Hi --from-draft", "only one source"),
        (f"{CLERK} -m Hi --root pyproject.toml", "is a file"),
        (f"{CLERK} -m Hi --root pyproject.toml/below", "cannot be written"),
        (f"""{CLERK} --payload '{{"mesage": "Hi"}}'""", "Did you mean 'message'"),
        ("--agent cli.desk:worker --payload {", "not valid JSON"),
        ("--agent cli.desk:worker --payload @gone.json", "gone.json cannot be read"),
        ("""--agent cli.desk:worker --payload '{"number": 7}'""", "number: expected text"),
        ("--agent cli.desk:worker -m Hi", "message="),
        ("--agent cli.desk:path_reader -m Hi --file gone.txt", "no file gone.txt"),
        ("--agent cli.desk:path_reader -m Hi", "upload"),
    ],
)
def test_bad_input_gives_its_cause_and_saves_nothing(project, options, cause):
    assert cause in run("record pay", *shlex.split(options), code=2).stderr
    assert not (project / "recordings").exists()
