"""Set a project up with an outside agent."""

import json
import os
import subprocess
import sys
import textwrap
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import psutil
import tomlkit
from cli.shell import run

import replaykit

HERE = Path(__file__).parent
CLERK = [sys.executable, str(HERE / "clerk.py")]
REAL_KEY = "a-key-that-only-the-loopback-model-takes"
STARTED_URL = "http://127.0.0.1:{port}/chat"


def declare(project_settings=None, **table):
    settings = {"judge": False, **(project_settings or {}), "outside": {"support": table}}
    Path("pyproject.toml").write_text(tomlkit.dumps({"tool": {"replaykit": settings}}))


def program(source):
    """The command for a small Python program."""
    Path("program.py").write_text("import json, os, sys, time\n" + textwrap.dedent(source))
    return [sys.executable, "-u", "{project}/program.py"]


@contextmanager
def start_service(command, mcp):
    """Start a service as its user does, with the variables that we print. It prints its port."""
    declare(url="http://127.0.0.1:1/not-known-yet", mcp=mcp)
    variables = dict(line.split("=", 1) for line in run("env support").stdout.splitlines())
    environment = {**os.environ, **variables, "PORT": "0"}
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE) as process:
        try:
            url = f"http://127.0.0.1:{int(process.stdout.readline())}/chat"
            declare(url=url, mcp=mcp)
            yield SimpleNamespace(process=process, variables=variables, url=url)
        finally:
            process.kill()


def quirks(**given):
    Path("quirks.json").write_text(json.dumps(given))


def record(*messages, name="story"):
    with replaykit.record(name, agent="support") as recording:
        for message in messages or ["Refund A-1 please."]:
            recording.say(message)
    return recording.scenario.golden


def executed(ledger):
    """The calls that the real server has executed since this was last asked."""
    calls = [json.loads(line) for line in ledger.read_text().splitlines()]
    ledger.write_text("")
    return calls


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
