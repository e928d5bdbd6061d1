"""Run the `replaykit` command, in this process or in one of its own."""

import json
import os
import shlex
import sys
from importlib.metadata import entry_points
from pathlib import Path
from types import SimpleNamespace

from click.testing import CliRunner

[_SCRIPT] = entry_points(group="console_scripts", name="replaykit")
COMMAND = [sys.executable, "-m", "replaykit"]
# Before click 8.2, a runner kept the two streams either apart or together.
_IS_OLD_CLICK = hasattr(CliRunner(), "mix_stderr")
_RUNNER = CliRunner(mix_stderr=False) if _IS_OLD_CLICK else CliRunner()
CLERK = "--agent cli.desk:clerk"


def run(line, *more, code=0, **options):
    arguments = [*shlex.split(line), *more]
    result = _RUNNER.invoke(_SCRIPT.load(), arguments, catch_exceptions=False, **options)
    if _IS_OLD_CLICK:
        result = SimpleNamespace(
            exit_code=result.exit_code,
            stdout=result.stdout,
            stderr=result.stderr,
            output=result.stdout + result.stderr,
        )
    assert result.exit_code == code, result.output
    return result


def run_json(line, *more, **options):
    return json.loads(run(line, *more, "--json", **options).stdout)


def record(name="pay", options=""):
    return run(f"record {name} {CLERK} -m 'Pay I-1' {options}")


def child_environment():
    return {**os.environ, "PYTHONPATH": str(Path(__file__).parents[1])}
