"""The help lists everything, in sections, and cuts nothing short."""

import importlib
import pkgutil
import re

import click
import pytest
from cli.shell import run

from replaykit import _cli


def defined_commands():
    for module in pkgutil.iter_modules(_cli.__path__):
        for value in vars(importlib.import_module(f"{_cli.__name__}.{module.name}")).values():
            if isinstance(value, click.Command):
                yield value


def test_each_command_has_one_whole_line_in_a_section():
    said = run("--help", terminal_width=78).stdout
    listing = said[said.index("Start here:") : said.index("  For a command")]
    rows = [line for line in listing.splitlines() if line.startswith(" ")]
    names = [row.split()[0] for row in rows]
    assert names[:3] == ["record", "replay", "review"]
    assert sorted(names) == sorted(command.name for command in defined_commands())
    assert not [row for row in rows if row.endswith("...")]


@pytest.mark.parametrize("command", list(defined_commands()), ids=lambda command: command.name)
def test_each_option_is_listed_and_explained(command):
    said = run(f"{command.name} --help").stdout
    for option in command.params:
        if isinstance(option, click.Option):
            assert option.help, option.name
            assert re.search(rf"^  {option.opts[0]}\b", said, re.MULTILINE)


def test_the_options_of_recording_again_stand_together():
    section = run("record --help").stdout.partition("Recording again:\n")[2].partition("\n\n")[0]
    flags = re.findall(r"^  (--[\w-]+)", section, re.MULTILINE)
    assert flags == ["--again", "--cause", "--reads", "--live"]


def test_the_path_to_a_ci_gate_comes_first_and_takes_three_flags():
    opening = run("--help").stdout.partition("Options:")[0]
    assert re.findall(r"^ +replaykit (\w+)", opening, re.MULTILINE)[:3] == [
        "record",
        "replay",
        "review",
    ]
    flags = set(re.findall(r"--[\w-]+", opening))
    common = run("replay --help").stdout.partition("Common options:\n")[2].partition("\n\n")[0]
    assert flags == set(re.findall(r"^  (--[\w-]+)", common, re.MULTILINE))
    assert len(flags) == 3
