"""Run the `replaykit` command, in this process or in one of its own."""

import json
import os
import shlex
import sys
from importlib.metadata import entry_points
from pathlib import Path

from click.testing import CliRunner

[_SCRIPT] = entry_points(group="console_scripts", name="replaykit")
COMMAND = [sys.executable, "-m", "replaykit"]
CLERK = "--agent cli.desk:clerk"


def run(line, *more, code=0, **options):
    arguments = [*shlex.split(line), *more]
    result = CliRunner().invoke(_SCRIPT.load(), arguments, catch_exceptions=False, **options)
    assert result.exit_code == code, result.output
    return result


def run_json(line, *more, **options):
    return json.loads(run(line, *more, "--json", **options).stdout)


def record(name="pay", options=""):
    return run(f"record {name} {CLERK} -m 'Pay I-1' {options}")


def child_environment():
    return {**os.environ, "PYTHONPATH": str(Path(__file__).parents[1])}
