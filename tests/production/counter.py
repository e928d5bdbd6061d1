"""A small production application, and the means to run it in processes of its own."""

import subprocess
import sys
import textwrap
import time

from cli.shell import child_environment, run_json

import replaykit

AGENT = "production.counter:serve"
SECRET = "sk-planted0123456789ABCDEFGH"
executed = []


@replaykit.tool(effect="read")
def look_up(order: str) -> dict:
    executed.append(order)
    return {"order": order, "amount": 49.9, "api_key": SECRET}


@replaykit.agent(thread="thread")
def serve(message: str, thread: str | None = None) -> str:
    found = look_up(message.split()[-1])
    if message.startswith("Crash"):
        raise ValueError(f"cannot use {found['api_key']}")
    return f"Order {found['order']} comes to {found['amount']}."


@replaykit.agent
def perform(action):
    return action()


def start(code, **variables):
    opening = "import os, sys, time, replaykit\nfrom production.counter import *\n"
    return subprocess.Popen(
        [sys.executable, "-c", opening + textwrap.dedent(code)],
        env={**child_environment(), **variables},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def finish(code, exit_code=0, **variables):
    child = start(code, **variables)
    out, err = child.communicate(timeout=120)
    assert child.returncode == exit_code, err
    return out, err


def stats(agent="serve", options=""):
    agents = run_json(f"stats {options}")["agents"]
    return next((each for each in agents if each["agent"].endswith(agent)), {})


def tally(agent="serve", options=""):
    found = stats(agent, options)
    return tuple(found.get(name, 0) for name in ("total", "failures", "running"))


def threads(options=""):
    return run_json(f"threads --limit 10000 {options}")


def turns(thread="last"):
    return run_json(f"threads {thread}")["run"]["turns"]


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)
