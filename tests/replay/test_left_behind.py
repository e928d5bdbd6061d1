"""What a trial leaves behind executes no write: in the command's process, or in the caller's."""

import asyncio
import pickle
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor

import pytest
from replay.trial_helpers import edit, expect, finish, record

import replaykit

MAILER = """
import atexit, queue, threading, time
from multiprocessing.pool import ThreadPool
import replaykit

@replaykit.tool
def send_mail(to):
    with open("outbox", "a") as outbox:
        print(to, file=outbox)
"""
AT_EXIT = """
waiting = []
atexit.register(lambda: [send_mail(to) for to in waiting])

def support(message):
    waiting.append("a")
"""
BY_WORKER = """
waiting, is_over = queue.Queue(), threading.Event()

def drain():
    to = waiting.get()
    is_over.wait()
    send_mail(to)

worker = threading.Thread(target=drain, daemon=True)
worker.start()
atexit.register(lambda: is_over.set() or worker.join())

def support(message):
    waiting.put("a")
"""
BY_SUB_AGENT = """
pool = ThreadPool(1)

def support(message):
    pool.map(replaykit.agent(send_mail), ["a"])
"""


def command(project, source, *arguments):
    record(replaykit.agent(lambda message: None))
    (project / "mailer.py").write_text(MAILER + textwrap.dedent(source))
    program = [sys.executable, "-m", "replaykit", "replay", "--agent", "mailer:support"]
    return subprocess.run([*program, *arguments], capture_output=True, text=True)


@pytest.mark.parametrize(
    ("source", "mode"),
    [(AT_EXIT, "dry"), (BY_WORKER, "safe"), (BY_SUB_AGENT, "dry")],
    ids=["at exit", "by a worker", "by a sub-agent"],
)
def test_under_the_command_line_nothing_is_production(project, source, mode):
    done = command(project, source, "--mode", mode)

    assert not (project / "outbox").exists()
    assert "send_mail" in done.stdout + done.stderr


def test_what_a_live_trial_leaves_for_the_exit_executes(project):
    command(project, AT_EXIT, "--mode", "live")

    assert (project / "outbox").read_text() == "a\n"


def test_a_live_trial_whose_call_a_kept_guard_refuses_is_an_error(project):
    record(replaykit.agent(lambda message: None), name="rehearsed")
    edit("rehearsed", mode="safe")

    done = command(project, BY_SUB_AGENT)

    assert "0 passed, 0 failed, 2 errored" in done.stdout


def test_a_child_that_uvloop_starts_is_guarded(project):
    pytest.importorskip("uvloop")
    (project / "pyproject.toml").write_text('tool.replaykit.allow_unwrapped = ["python*"]')
    source = """
        import asyncio, os, sys, uvloop

        async def work():
            child = await asyncio.create_subprocess_exec(
                sys.executable, "-c", "import mailer; mailer.send_mail('a')", env={}
            )
            await child.wait()

        def support(message):
            uvloop.run(work())
    """

    assert "in a child process" in command(project, source, "--mode", "safe").stdout
    assert not (project / "outbox").exists()


@pytest.mark.parametrize("kind", ["generator", "coroutine", "async generator"])
def test_a_call_that_is_made_in_a_trial_and_started_after_it_is_refused(kind):
    sent, made = [], []

    def generator():
        yield sent.append("a")

    async def coroutine():
        sent.append("a")

    async def async_generator():
        yield sent.append("a")

    send = replaykit.tool(locals()[kind.replace(" ", "_")], name="send")
    record(replaykit.agent(lambda message: None))
    expect("pass", agent=lambda message: made.append(send()))

    with pytest.raises(replaykit.CallRefused):
        finish(made[0])
    assert sent == []
    finish(send())
    assert sent == ["a"]


def test_a_served_async_tool_works_under_trio():
    trio = pytest.importorskip("trio")

    @replaykit.tool
    async def get_order():
        return "late"

    record(replaykit.agent(lambda message: trio.run(get_order)))

    assert expect("pass").run.output == "late"


def test_a_task_that_uvloop_leaves_running_is_part_of_its_trial():
    uvloop = pytest.importorskip("uvloop")
    send, tasks = replaykit.tool(lambda: "sent", name="send"), []

    async def later():
        await asyncio.sleep(0.05)
        send()

    async def support(message):
        tasks.append(asyncio.create_task(later()))

    record(replaykit.agent(lambda message: None))

    assert uvloop.run(replaykit.areplay(agent=support, mode="dry")).counts["fail"] == 1


def test_a_pool_that_pickles_its_jobs_or_looks_at_them_keeps_working():
    class Odd(ThreadPoolExecutor):
        def __init__(self):
            super().__init__()
            self._work_queue = self
            self.names = []

        def put(self, item):
            if item is not None:
                self.names.append(item.fn.__name__)
                item.future.set_result(pickle.loads(pickle.dumps(item.fn))(*item.args))

        def _adjust_thread_count(self):
            pass

    pool = Odd()

    assert replaykit.agent(lambda message: pool.submit(len, message).result())("Hello") == 5
    assert pool.names == ["len"]


def test_an_agent_whose_module_fails_below_it_passes_nothing(project):
    for name in ("one", "two"):
        record(replaykit.agent(lambda message: None), name=name)
    (project / "half.py").write_text(
        "import replaykit\n@replaykit.agent\ndef support(message): pass\nimport not_installed\n"
    )

    report = replaykit.replay(agent="half:support", mode="dry")

    assert report.counts == {"pass": 0, "fail": 0, "error": 2}


def test_a_frozen_clock_neither_times_a_trial_out_nor_keeps_it_from_timing_out():
    freezegun = pytest.importorskip("freezegun")

    async def support(message):
        await asyncio.sleep(0.01 if message == "Go" else 60)

    record(replaykit.agent(lambda message: None))
    record(replaykit.agent(lambda message: None), "Hang", name="endless")
    with freezegun.freeze_time("2020-03-02", ignore=["_pytest"]):
        quick = replaykit.replay("story", agent=support)
        endless = replaykit.replay("endless", agent=support, timeout=0.1)

    assert quick.passed
    assert "timed out" in str(endless)
