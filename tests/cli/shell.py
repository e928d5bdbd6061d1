"""Run the `replaykit` command, in this process or in one of its own."""

import json
import os
import shlex
import subprocess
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
# Only the plugins under test, so that each run starts quickly.
PYTEST = [sys.executable, "-m", "pytest", "-p", "replaykit._pytest", "-p", "xdist.plugin", "-q"]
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


def run_pytest(line="", code=0, **options):
    environment = {k: v for k, v in child_environment().items() if not k.startswith("PYTEST_")}
    environment |= {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    command = [*PYTEST, "-p", "no:cacheprovider", *line.split()]
    done = subprocess.run(command, capture_output=True, text=True, env=environment, **options)
    assert done.returncode == code, done.stdout + done.stderr
    return done.stdout + done.stderr


def record(name="pay", options=""):
    return run(f"record {name} {CLERK} -m 'Pay I-1' {options}")


def child_environment():
    return {**os.environ, "PYTHONPATH": str(Path(__file__).parents[1])}
