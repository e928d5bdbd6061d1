"""A read that the golden never made has no answer, and one yes or one command gives it one."""

import re
import tomllib
from pathlib import Path

import pytest
from cli.shell import run
from cli.terminal import at_terminal

SOURCE = """\
import contextlib, pathlib, replaykit

@replaykit.tool
def get_tide(port: str) -> str:
    pathlib.Path("get_tide").touch()
    return "high"

@replaykit.tool
def get_wind(port: str) -> str:
    pathlib.Path("get_wind").touch()
    return "calm"

@replaykit.agent
def pilot(message: str) -> str:
    return "Sail."

def careful(message: str) -> str:
    known = []
    for name in message.split():
        with contextlib.suppress(replaykit.ToolError):
            known.append(globals()[f"get_{name}"]("Hull"))
    assert len(known) == len(message.split())
    return "Sail."
"""
REPLAY = "replay --agent harbour:careful"


def record(*messages):
    Path("harbour.py").write_text(SOURCE)
    for number, message in enumerate(messages):
        run(f"record trip-{number} --agent harbour:pilot -m", message)


def declared():
    data = tomllib.loads(Path("pyproject.toml").read_text())
    return data.get("tool", {}).get("replaykit", {}).get("effects", {})


def executed():
    return {path.name for path in Path().glob("get_*")}


def test_a_terminal_offers_to_declare_each_read_and_runs_again():
    record("tide wind")

    with at_terminal(REPLAY) as terminal:
        assert "get_tide that has no recorded answer" in terminal.answer("y")
        assert "get_wind that has no recorded answer" in terminal.read_until("[y/N] ")
        assert executed() == set()
        terminal.type("y")
        terminal.read_until("1 passed, 0 failed, 0 errored")
        assert terminal.exit_code() == 0

    assert declared() == {"get_tide": "read", "get_wind": "read"}
    assert executed() == {"get_tide", "get_wind"}


def test_after_a_no_nothing_is_declared_or_executed():
    record("tide")

    with at_terminal(REPLAY) as terminal:
        terminal.answer("")
        assert terminal.exit_code() == 2

    assert (declared(), executed()) == ({}, set())


def test_a_no_is_not_asked_about_again_after_a_yes_to_another_read():
    record("tide wind")

    with at_terminal(REPLAY) as terminal:
        terminal.answer("y")
        terminal.answer("n")
        assert terminal.exit_code() == 2

    assert (declared(), executed()) == ({"get_tide": "read"}, {"get_tide"})


@pytest.mark.parametrize("messages", [["tide wind"], ["tide", "wind"]])
def test_elsewhere_one_command_declares_all_the_reads(messages):
    record(*messages)

    shown = run(REPLAY, code=2).stdout
    assert executed() == set()

    [command] = set(re.findall(r"replaykit (tools --read get_tide --read .*)", shown))
    run(command)
    run(REPLAY)
    assert executed() == {"get_tide", "get_wind"}
