"""A dry run executes no wrapped tool in the processes that it starts, nor on import."""

import os
import subprocess
import sys
import textwrap

import pytest

TOOLS = """
import multiprocessing, os, subprocess, sys, threading
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
import replaykit

@replaykit.tool
def send_mail(to):
    with open("outbox", "a") as outbox:
        print(to, file=outbox)

def send(to):
    with suppress(replaykit.CallRefused):
        send_mail(to)

def command(to):
    return [sys.executable, "-c", f"import mailer; mailer.send({to!r})"]

def by_system(to):
    os.system(subprocess.list2cmdline(command(to)))

def by_subprocess(to):
    subprocess.run(command(to), check=True)

def by_subprocess_with_env(to):
    subprocess.run(command(to), check=True, env={"PYTHONPATH": os.pathsep.join(sys.path)})

def by_process(method, to):
    process = multiprocessing.get_context(method).Process(target=send, args=[to])
    process.start()
    process.join()

def by_fork(to):
    by_process("fork", to)

def by_spawn(to):
    by_process("spawn", to)

def by_forkserver(to):
    by_process("forkserver", to)

def by_grandchild(to):
    subprocess.run([sys.executable, "-c", f"import mailer; mailer.by_system({to!r})"], check=True)

def by_pool(to):
    with multiprocessing.Pool(1) as pool:
        pool.apply(send, [to])

def by_executor(to):
    with ProcessPoolExecutor(1) as pool:
        pool.submit(send, to).result()

def by_thread(to):
    thread = threading.Thread(target=send, args=[to])
    thread.start()
    thread.join()

def record():
    with replaykit.record("story"):
        replaykit.agent(lambda message: None)("Go")

def verdict(agent, mode="dry", **options):
    return replaykit.replay(agent=agent, mode=mode, **options).trials[0].verdict
"""

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs fork")


@pytest.fixture
def run(project):
    """Runs a program in a process of its own, and gives the addresses that it really mailed."""

    def run(program):
        (project / "mailer.py").write_text(TOOLS)
        (project / "outbox").touch()
        (project / "pyproject.toml").write_text('tool.replaykit.allow_unwrapped = ["*"]')
        code = f"from mailer import *\n{textwrap.dedent(program)}"
        done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return (project / "outbox").read_text().split()

    return run


@pytest.mark.parametrize(
    "ways",
    [
        "by_system, by_subprocess, by_subprocess_with_env, by_grandchild",
        "by_fork, by_spawn, by_forkserver",
        "by_pool, by_executor",
    ],
)
@pytest.mark.parametrize("mode", ["dry", "safe"])
def test_a_call_in_a_child_process_is_refused_and_makes_the_trial_an_error(run, ways, mode):
    sent = run(f"""
        record()
        for start in [{ways}]:
            result = verdict(lambda message: start("dry"), {mode!r})
            assert result.status == "error", (start, result)
            assert "send_mail was called in a child process" in result.explanation
            start("afterwards")
    """)

    assert sent == ["afterwards"] * len(ways.split())


def test_uvloop_is_followed_although_it_was_imported_before_the_first_run(run):
    pytest.importorskip("uvloop")
    sent = run("""
        import asyncio, uvloop

        async def start():
            child = await asyncio.create_subprocess_exec(*command("dry"), env={})
            await child.wait()

        record()
        assert "in a child process" in verdict(lambda message: uvloop.run(start())).explanation
    """)

    assert sent == []


def test_a_live_trials_child_process_executes_its_tools(run):
    sent = run("""
        record()
        assert verdict(lambda message: by_subprocess("live"), "live").passed
    """)

    assert sent == ["live"]


def test_an_executor_that_is_older_than_the_trial_refuses_only_the_trials_jobs(run):
    sent = run("""
        record()
        with ProcessPoolExecutor(1) as pool:
            pool.submit(send, "before").result()
            assert verdict(lambda message: pool.submit(send, "dry").result()).status == "error"
            pool.submit(send, "afterwards").result()
    """)

    assert sent == ["before", "afterwards"]


def test_a_pool_that_is_started_on_import_executes_nothing(run, project):
    (project / "pooled.py").write_text(
        "from mailer import *\n"
        "pool = multiprocessing.Pool(1)\n"
        "def support(message): pool.apply(send, ['dry'])\n"
    )

    sent = run("""
        record()
        assert "called in a child process" in verdict("pooled:support").explanation
    """)

    assert sent == []


@pytest.mark.parametrize("mode", ["dry", "safe"])
def test_a_process_started_after_a_timeout_executes_nothing(run, mode):
    sent = run(f"""
        from replaykit._replay import attempt as timeouts

        timeouts.GRACE_SECONDS = 120
        started, go, done = (threading.Event() for _ in range(3))

        def hangs(message):
            started.set()
            go.wait()
            for start in (by_system, by_subprocess, by_fork):
                start(start.__name__)
            done.set()

        record()
        while not started.is_set():
            assert "timed out" in verdict(hangs, {mode!r}, timeout=0.2).explanation
        by_subprocess("caller")
        go.set()
        assert done.wait(120)
    """)

    assert sent == ["caller"]


def test_a_live_trials_child_process_does_not_execute_a_withheld_tool(run):
    sent = run("""
        record()
        with open("recordings/story/scenario.toml", "a") as file:
            file.write('[tools.send_mail]\\nuse = "excluded"\\n')
        for start in (by_system, by_subprocess):
            assert verdict(lambda message: start("live"), "live").status == "error", start
    """)

    assert sent == []


def test_a_production_agents_child_process_is_never_refused(run):
    sent = run("""
        go = threading.Event()

        @replaykit.agent
        def production(message):
            go.wait()
            by_system("system")
            by_subprocess("subprocess")
            by_fork("fork")

        thread = threading.Thread(target=production, args=["Hello"], daemon=True)
        thread.start()
        record()
        assert verdict(lambda message: go.set() or thread.join()).passed
    """)

    assert sent == ["system", "subprocess", "fork"]


@pytest.mark.parametrize(
    "statement",
    [
        "send_mail('import')",
        "send('import')",
        "replaykit.agent(send_mail)('import')",
        "by_thread('import')",
        "by_subprocess('import')",
    ],
)
def test_a_call_on_import_is_refused_and_makes_the_trial_an_error(run, project, statement):
    (project / "eager.py").write_text(
        f"from mailer import *\n{statement}\ndef support(message): pass\n"
    )
    run("record()")

    sent = run("""
        result = verdict("eager:support")
        assert result.status == "error", result
        assert "send_mail is called on import" in result.explanation, result
    """)

    assert sent == []
