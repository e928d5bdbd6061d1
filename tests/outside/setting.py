"""Set a project up with an outside agent."""

import json
import sys
import textwrap
from pathlib import Path

import psutil
import tomlkit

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
