"""The line between a worker process and its parent."""

import functools
import os
import sys
import time
from pathlib import Path

import psutil
import pytest
from server.served_shop import change

from replaykit._suite.project import Project
from replaykit._worker import JobOutcome, Worker, call_fresh

JOBS = """\
import os

def count(channel):
    for number in range(3):
        channel.tell("counted", number=number, pid=os.getpid())
    return "all"

def fork_and_crash(channel):
    if not (child := os.fork()):
        os.read(os.pipe()[0], 1)
    channel.tell("forked", pid=child)
    os._exit(7)
"""


@pytest.fixture
def jobs(project, monkeypatch):
    (project / "worker_jobs.py").write_text(JOBS)
    monkeypatch.syspath_prepend(project)
    yield __import__("worker_jobs")
    del sys.modules["worker_jobs"]


def test_a_parent_that_reads_only_after_the_process_has_gone_misses_nothing(jobs):
    heard = []

    def on_event(event, data):
        while psutil.Process(data["pid"]).status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.05)
        heard.append(data["number"])

    assert Worker(jobs.count, Project.find()).wait(on_event) == JobOutcome("finished", "all")
    assert heard == [0, 1, 2]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="It forks.")
def test_a_crash_is_noticed_although_a_fork_lives_on(jobs):
    forks = []
    outcome = Worker(jobs.fork_and_crash, Project.find()).wait(lambda _, data: forks.append(data))
    psutil.Process(forks[0]["pid"]).kill()
    assert "status 7" in outcome.error


def test_what_a_start_up_hook_prints_does_no_harm(project, monkeypatch):
    (project / "sitecustomize.py").write_text("print('no line end', end='', flush=True)")
    monkeypatch.setenv("PYTHONPATH", str(project), prepend=os.pathsep)
    assert call_fresh(functools.partial(max, 1, 2), Project.find()) == 2


def test_the_server_does_not_import_the_agent_to_read_a_name_of_its_own_type(served):
    names = "import enum\nName = enum.StrEnum('Name', 'refund')\nopen('imports', 'a').write('x')"
    change("till.py", "FEE = 0", f"{names}\nFEE = 0")
    change("till.py", 'effect="write"', 'effect="write", name=Name.refund')
    assert served.run()["counts"]["pass"] == 1
    assert Path("imports").read_text() == "x"
