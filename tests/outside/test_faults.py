"""Commands, services and servers that go wrong. Each gives a clear error, and leaves no process."""

import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from cli.shell import COMMAND, run
from llm.providers import Response, provider, streamed
from outside.setting import (
    CLERK,
    HERE,
    REAL_KEY,
    STARTED_URL,
    declare,
    is_gone,
    program,
    quirks,
    record,
)
from replay.trial_helpers import expect

import replaykit
from replaykit.testing import ToolUse

STDIO_SHOP = [sys.executable, str(HERE / "shop_server.py"), "{project}/ledger.txt"]
WITH_CHILDREN = """
import signal, subprocess
signal.signal(signal.SIGTERM, signal.SIG_IGN)
nap = [sys.executable, "-S", "-c", "import time; time.sleep(600)"]
children = [subprocess.Popen(nap), subprocess.Popen(nap, start_new_session={detach})]
print("Thinking hard.", file=sys.stderr)
with open("pids.new", "w") as file:
    print(os.getpid(), *(each.pid for each in children), file=file)
os.rename("pids.new", "pids.txt")
"""


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def assert_all_end(path="pids.txt"):
    pids = [int(each) for each in Path(path).read_text().split()]
    assert pids
    wait_until(lambda: all(map(is_gone, pids)))


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("sys.exit('No such module.')", ["status 1", "No such module."]),
        ("print('Starting up'); input(); input()", ['JSON with "reply"', "Starting up"]),
        ("input(); print('{\"text\": 1}')", ['JSON with "reply"', '{"text": 1}']),
        ("input(); sys.stdout.buffer.write(b'\\xff\\n')", ['JSON with "reply"']),
        ("input()", ["status 0", "no output"]),
        (f"sys.exit('Key: {REAL_KEY}')", ["Key: "]),
    ],
)
def test_a_command_that_gives_no_reply(clerk, source, words):
    record()
    declare(command=program(source))
    assert REAL_KEY not in expect("error", *words, mode="safe").verdict.explanation
    printed = run("record other -m Hello", code=2).output
    assert all(word in printed for word in words)
    assert "Traceback" not in printed


@pytest.mark.parametrize(
    ("command", "words"),
    [(["no-such-program"], "no-such-program could not be started"), (["a b.js"], "as a list")],
)
def test_a_missing_command(clerk, command, words):
    record()
    declare(command=command)
    expect("error", words, mode="safe")


def test_a_second_line_is_not_taken_for_the_next_reply():
    declare(command=program('for _ in sys.stdin: os.write(1, b\'{"reply": "Hi."}\\n\' * 2)'))
    with pytest.raises(replaykit.ReplaykitError, match="more than"):
        record("One", "Two")


def test_much_output_blocks_nothing():
    source = """
        sys.stderr.write("x" * 2**20)
        print(json.dumps({"reply": json.loads(input())["message"]}))
    """
    declare(command=program(source))
    assert record("word " * 30_000).output == "word " * 30_000


@pytest.mark.parametrize(
    ("arguments", "table"), [([], {}), (["{message}"], {}), ([], {"url": STARTED_URL})]
)
def test_a_hang_times_out_and_leaves_no_process(clerk, arguments, table):
    record()
    source = WITH_CHILDREN.format(detach=True) + "time.sleep(600)"
    declare(command=[*program(source), *arguments], **table)
    expect("error", "timed out", "Thinking hard.", mode="safe", timeout=3)
    assert_all_end()


def test_a_recording_times_out_too():
    source = WITH_CHILDREN.format(detach=True) + "time.sleep(600)"
    declare({"timeout": 3}, command=program(source))
    assert "Thinking hard." in run("record story -m Hello", code=2).output
    assert_all_end()


@pytest.mark.parametrize("arguments", [[], ["{message}"]])
def test_what_a_command_leaves_running_ends_with_it(arguments):
    source = WITH_CHILDREN.format(detach=False) + 'print(\'{"reply": "Done."}\')'
    declare(command=[*program(source), *arguments])
    assert "Done." in record().output
    assert_all_end()


@pytest.mark.parametrize("line", ["replay", "record other -m Hello"])
@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGKILL])
def test_no_process_outlives_an_interrupted_command(clerk, line, sent):
    record()
    source = WITH_CHILDREN.format(detach=sent == signal.SIGINT) + "time.sleep(600)"
    declare(command=program(source))
    with subprocess.Popen([*COMMAND, *line.split()], stderr=subprocess.PIPE, text=True) as process:
        wait_until(Path("pids.txt").exists)
        process.send_signal(sent)
        assert "Traceback" not in process.communicate(timeout=60)[1]
    assert_all_end()


def test_a_daemon_does_not_outlive_the_command_that_started_it():
    source = (
        "import subprocess; "
        "daemon = subprocess.Popen(['sleep', '600'], start_new_session=True); "
        "open('pids.txt', 'w').write(str(daemon.pid))"
    )
    declare(command=[*program(source), "{message}"])
    record()
    assert_all_end()


def test_a_busy_mcp_server_does_not_outlive_ctrl_c(clerk, model):
    record()
    declare(command=[*CLERK, "lines"], mcp={"shop": STDIO_SHOP})
    model.first = [ToolUse("get_order", {"order_id": "hang"})]
    with subprocess.Popen([*COMMAND, "replay"]) as process:
        wait_until(Path("ledger.txt").exists)
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 130
    assert_all_end("ledger.pid")


def test_a_service_that_answers_500_or_is_down(running_service):
    record()
    quirks(servers=["unknown"])
    expect("error", "answered 500", "REPLAYKIT_MCP_UNKNOWN", mode="safe")
    running_service.process.kill()
    running_service.process.wait()
    expect("error", f"no answer at {running_service.url}", mode="safe")


def test_a_service_that_crashes_as_it_starts(clerk):
    record()
    declare(command=program("sys.exit('No database.')"), url=STARTED_URL)
    expect("error", "status 1", "No database.", mode="safe")


def test_a_service_gets_its_own_body_and_headers(monkeypatch):
    monkeypatch.setenv("SERVICE_TOKEN", "open-sesame")
    with provider(lambda body: {"choices": [{"text": "Hi."}]}) as service:
        body = {"chat": {"id": "{session}", "so_far": "{messages}"}, "text": "{message}"}
        headers = {"authorization": "Bearer $SERVICE_TOKEN"}
        declare(url=service.url, body=body, headers=headers, reply="choices.0.text")
        assert record('Say "hi"', "Again").output == "Hi."
        expect("pass", mode="live")
    first, second, third, _ = (body for _, body in service.seen)
    assert first["text"] == 'Say "hi"'
    assert [each["content"] for each in second["chat"]["so_far"]] == ['Say "hi"', "Hi.", "Again"]
    assert first["chat"]["id"] == second["chat"]["id"] != third["chat"]["id"]
    assert service.raw[0][0]["authorization"] == "Bearer open-sesame"


def test_a_service_may_stream_its_reply_but_not_answer_with_a_page():
    events = [b'data: {"delta": "Hel"}\n\n', b'data: {"delta": "lo."}\n\n', b"data: [DONE]\n\n"]
    answers = [Response(b"<h1>Log in</h1>", content_type="text/html"), streamed(iter(events))]
    with provider(lambda body: answers.pop()) as service:
        declare(url=service.url, reply="delta")
        assert record().output == "Hello."
        expect("error", 'JSON with "delta"', "<h1>Log in</h1>", mode="live")


@pytest.mark.parametrize(
    ("server", "words"),
    [
        (["no-such-server"], "no-such-server could not be started"),
        ([sys.executable, "-c", "exit('No licence.')"], "No licence."),
    ],
)
def test_an_mcp_server_that_does_not_start(clerk, server, words):
    record()
    declare(command=[*CLERK, "lines"], mcp={"shop": server})
    expect("error", "MCP server shop", words, mode="safe")


def test_an_mcp_server_that_is_down(clerk):
    record()
    with provider(lambda body: {}) as gone:
        pass
    declare(command=[*CLERK, "lines"], mcp={"shop": gone.url})
    expect("error", "MCP server shop", mode="safe")


@pytest.mark.parametrize("order", ["crash", "hang"])
def test_an_mcp_server_that_fails_in_a_call(clerk, model, order):
    record()
    declare(command=[*CLERK, "lines"], mcp={"shop": STDIO_SHOP})
    model.first = [ToolUse("get_order", {"order_id": order})]
    timeout = 15 if order == "hang" else 120
    expect("error", "MCP server shop", "The database is gone.", mode="safe", timeout=timeout)
    assert_all_end("ledger.pid")


@pytest.mark.parametrize(
    ("table", "words"),
    [
        ({}, "give a command"),
        ({"command": ["sh", "-c", "agent {message}"]}, "an argument of its own"),
        ({"url": "127.0.0.1:1"}, "must start with http"),
        ({"url": "http://127.0.0.1:1", "command": ["a"]}, "needs {port}"),
        ({"url": "http://127.0.0.1:1", "body": {"text": "Hi"}}, "body needs"),
        ({"command": ["a"], "mcp": {"shop": []}}, "mcp.shop"),
        ({"comand": ["a"]}, "command"),
    ],
)
def test_bad_settings_are_refused(table, words):
    declare(**table)
    printed = run("record story -m Hello", code=2).output
    assert "outside.support" in printed
    assert words in printed


def test_a_misspelt_agent(clerk):
    assert "Did you mean" in run("record story --agent suport -m Hello", code=2).output
    assert "Did you mean" in run("env suport", code=2).output


def test_a_missing_extra_is_named(clerk):
    source = "import sys; sys.modules['mcp'] = None; import replaykit._cli as c; c.main()"
    arguments = [sys.executable, "-c", source, "record", "story", "-m", "Hello"]
    assert "mcp extra" in subprocess.run(arguments, capture_output=True, text=True).stderr
