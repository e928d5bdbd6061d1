"""Bring what an earlier release stored up to today's format, as it is loaded."""

from collections.abc import MutableMapping
from typing import Any

from attrs import evolve

from replaykit._run.model import Run


def migrate_scenario(document: MutableMapping[str, Any]) -> None:
    """Change the contents of a `scenario.toml` in place, be they plain data or tomlkit's."""
    if document.get("format") != 1:
        return
    document["format"] = 2
    # Recording always wrote this, so it was nobody's choice.
    if str(document.get("mode")).strip().lower() == "live":
        del document["mode"]


def migrate_run(run: Run) -> Run:
    """Return a run of format 1 as today's would be."""
    unwrapped = [
        each.removeprefix("a connection to ").removeprefix("the child process ")
        for each in run.unwrapped
    ]
    return evolve(run, unwrapped=tuple(unwrapped))
