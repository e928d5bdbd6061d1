"""What an agent does outside its wrapped tools, or after its last turn, is checked or is said."""

import asyncio
import contextlib
import multiprocessing
import os
import queue
import signal
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest
from cli.shell import run, run_json
from llm.providers import claude, steps, tool_loop
from replay.store import settings
from replay.trial_helpers import expect, mail_tool, record

import replaykit
from replaykit.testing import ScriptedModel

PATIENCE = 60


@pytest.fixture
def listener():
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        yield server


def connect(listener):
    socket.create_connection(("localhost", listener.getsockname()[1])).close()


def arrivals(listener):
    count = 0
    with contextlib.suppress(BlockingIOError):
        while listener.accept()[0].close() is None:
            count += 1
    return count


def idle():
    return record(replaykit.agent(lambda message: None))


def test_record_lists_a_connection_and_a_replay_refuses_it(listener):
    place = f"a connection to localhost:{listener.getsockname()[1]}"
    with pytest.warns(replaykit.BlindSpotWarning) as warned:
        record(replaykit.agent(lambda message: connect(listener)))
    said = " ".join(str(each.message) for each in warned)
    assert place in said
    assert "no model call was seen" in said

    expect("error", place, "allow_unwrapped", mode=None)

    assert arrivals(listener) == 1


def test_what_a_tool_a_fixture_or_a_model_call_connects_to_is_not_reported(listener):
    look = replaykit.tool(lambda: connect(listener), name="look", effect="read")
    with ScriptedModel(steps("Hello.")) as model:
        ask = tool_loop(claude(model), {})
        record(replaykit.agent(lambda message: ask(message)))

        @replaykit.agent(provide={"db": lambda: connect(listener)})
        def agent(message, db):
            look()
            return ask(message)

        assert expect("pass", mode="safe", agent=agent).verdict.notes == ()
    assert arrivals(listener) == 2


async def connect_async(listener):
    _, writer = await asyncio.open_connection(*listener.getsockname())
    writer.close()


@pytest.mark.parametrize("way", [connect, lambda listener: asyncio.run(connect_async(listener))])
def test_a_connection_that_is_not_listed_is_refused_although_the_agent_swallows_that(listener, way):
    idle()
    settings('allow_unwrapped = ["*.example.com", "localhost:1"]')

    def agent(message):
        with contextlib.suppress(Exception):
            way(listener)

    expect("error", "a connection to", "was refused", agent=agent)
    assert arrivals(listener) == 0
    expect("pass", mode="live", agent=agent)
    assert arrivals(listener) == 1


def test_an_allowed_host_or_program_is_neither_refused_nor_reported(listener):
    idle()
    settings('allow_unwrapped = ["localhost", "python*"]')

    def agent(message):
        connect(listener)
        subprocess.run([sys.executable, "-S", "-c", ""], check=True)

    assert expect("pass", agent=agent).verdict.notes == ()
    assert arrivals(listener) == 1


@pytest.mark.parametrize(
    "start",
    [
        lambda: subprocess.run([sys.executable, "-c", "open('made', 'w')"]),
        lambda: os.system("echo > made"),
        lambda: (
            multiprocessing.get_context("spawn").Process(target=open, args=["made", "w"]).start()
        ),
    ],
    ids=["subprocess", "system", "multiprocessing"],
)
def test_a_child_process_is_refused(project, start):
    idle()

    expect("error", "the child process", "was refused", agent=lambda message: start())

    assert not (project / "made").exists()


def later(seconds, tool):
    time.sleep(seconds)
    with contextlib.suppress(replaykit.CallRefused):
        tool("a")


@pytest.mark.parametrize("daemon", [False, True])
def test_a_late_write_is_waited_for_and_fails(daemon):
    send_mail, sent = mail_tool()
    idle()

    def agent(message):
        threading.Thread(
            target=later, args=[0.1 if daemon else 1.2, send_mail], daemon=daemon
        ).start()

    expect("fail", "send_mail", agent=agent, timeout=1.1 if daemon else 300)
    assert sent == []


def test_a_golden_holds_its_own_late_write():
    send_mail, _ = mail_tool()

    @replaykit.agent
    def agent(message):
        threading.Thread(target=later, args=[0.1, send_mail], daemon=True).start()

    assert [call.name for call in record(agent).tool_calls] == ["send_mail"]
    expect("pass")


@pytest.mark.parametrize(("daemon", "status"), [(None, "error"), (False, "error"), (True, "pass")])
def test_work_that_outlasts_the_wait_is_an_error_or_is_said(daemon, status):
    idle()
    settings("settle = 0.01")
    over = threading.Event()

    def agent(message):
        threading.Thread(target=over.wait, args=[PATIENCE], daemon=daemon).start()

    try:
        expect(status, f"a thread that was started at {Path(__file__).name}, line", agent=agent)
    finally:
        over.set()


def test_a_golden_from_a_log_has_no_late_calls_to_compare():
    send_mail, _ = mail_tool()
    exchange = '[{"role": "user", "content": "Go"}, {"role": "assistant", "content": "Done."}]'
    with open("log.json", "w") as log:
        log.write(exchange)
    run("record story --from-messages log.json")
    go = threading.Event()

    def flush():
        go.wait(PATIENCE)
        with contextlib.suppress(replaykit.CallRefused):
            send_mail("a")

    def agent(message):
        threading.Thread(target=flush, daemon=True).start()
        return "Done."

    expect("pass", "Its later calls are not checked", agent=agent)
    go.set()


def test_record_warns_of_a_tool_that_ran_on_an_older_thread():
    send_mail, _ = mail_tool()
    jobs = queue.Queue()
    worker = threading.Thread(target=lambda: send_mail(jobs.get()))
    worker.start()

    with pytest.warns(replaykit.BlindSpotWarning, match="send_mail ran outside the recording"):
        record(replaykit.agent(lambda message: jobs.put("a") or worker.join()))


def test_record_warns_if_the_model_writes_code():
    send_mail, _ = mail_tool()
    with ScriptedModel(lambda body: "```python\nsend_mail('a')\n```") as model:
        ask = tool_loop(claude(model), {})
        with pytest.warns(replaykit.BlindSpotWarning, match="writes code, which calls send_mail"):
            record(replaykit.agent(lambda message: ask(message) and send_mail("a")))


def test_record_warns_if_all_the_work_lies_inside_one_tool():
    with ScriptedModel(lambda body: "Hello.") as model:
        ask = tool_loop(claude(model), {})
        invoke = replaykit.tool(lambda text: ask(text), name="invoke")
        with pytest.warns(replaykit.BlindSpotWarning, match="all the work happens inside invoke"):
            record(replaykit.agent(lambda message: invoke(message)))


def test_the_command_says_what_it_saw():
    shown = run("record story --agent cli.desk:clerk -m 'Pay I-1'")

    rows = [line.split() for line in shown.stdout.splitlines()]
    assert ["turns", "1"] in rows
    assert ["model", "calls", "none"] in rows
    assert "get_invoice ×1, pay_invoice ×1" in shown.stdout
    assert "no model call was seen" in shown.stderr


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
@pytest.mark.parametrize(
    "program",
    [
        "-m replaykit replay --agent slow:agent --trials 3 --concurrency 1 --junit out.xml",
        "-c __import__('replaykit').replay(agent='slow:agent',trials=3,concurrency=1)",
    ],
    ids=["command", "python"],
)
def test_sigterm_keeps_the_finished_trials(project, program):
    idle()
    (project / "slow.py").write_text(
        "import os, signal, time\n"
        "calls = []\n"
        "def agent(message):\n"
        "    calls.append(message)\n"
        "    if len(calls) == 2:\n"
        "        os.kill(os.getpid(), signal.SIGTERM)\n"
        "        time.sleep(60)\n"
    )

    done = subprocess.run([sys.executable, *program.split()], capture_output=True)

    kept = run_json("history 1")
    assert (kept["counts"]["pass"], kept["stopped"]) == (1, "interrupted")
    assert done.returncode == -signal.SIGTERM
    assert (project / "out.xml").exists() == ("--junit" in program)


def test_an_async_agents_ordinary_thread_is_no_daemon_either(project):
    over = threading.Event()

    async def agent(message):
        threading.Thread(target=over.wait, args=[PATIENCE]).start()

    record(replaykit.agent(lambda message: None))
    (project / "pyproject.toml").write_text("[tool.replaykit]\nsettle = 0.01\n")
    try:
        expect("error", "was still running", agent=agent)
    finally:
        over.set()
