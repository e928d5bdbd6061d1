"""The commands that tune a scenario's criteria."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from replaykit._cli.common import json_only, json_option, root_option, say, say_json
from replaykit._cli.replay import failed_scenario, trial_option
from replaykit._errors import UsageError

if TYPE_CHECKING:
    from replaykit._authoring.checkup import Checkup


@click.command()
@click.argument("name", required=False)
@trial_option
@click.option("--model", metavar="ID", help="Which model's trial, if several were tried.")
@click.option("--force", is_flag=True, help="Do not ask before loosening a write.")
@root_option
@json_option
def accept(
    name: str | None,
    number: int | None,
    model: str | None,
    force: bool,
    root: Path | None,
    as_json: bool,
) -> None:
    """Take a failed trial as correct too, and loosen the criteria just enough.

    With no name, take the one scenario that failed.
    """
    from replaykit._authoring.accept import Loosening
    from replaykit._store.history import find_trial
    from replaykit._store.project import Project
    from replaykit._store.scenarios import find_folder
    from replaykit._views.results import accept_hint, asks_differently
    from replaykit._views.terminal import nearby

    name = name or failed_scenario(root)
    project = Project.find(root)
    find_folder(project, name)
    trial = find_trial(project, name, number, model)
    if number is None and trial.verdict.passed:
        raise UsageError(f"No trial of {name} failed in its last replay. Name one with --trial.")
    if asks_differently(trial):
        hint = accept_hint(project, trial, numbered=False)
        raise UsageError(f"{name} is unchanged: the model never answered in that trial. {hint}")
    loosening = Loosening.plan(project, name, trial)
    with json_only(as_json):
        for line in str(loosening).split("\n"):
            say(line, fg={"+": "green", "-": "red"}.get(line[:1]))
        warning = "This loosens what the agent may write."
        if loosening.touches_writes and not force:
            if not sys.stdin.isatty():
                raise UsageError(f"{warning} If that is intended, use --force.")
            if not click.confirm(f"{warning} Go ahead?", err=True):
                raise UsageError(f"{name} is unchanged.")
        path = loosening.apply().path
        say(f"Accepted trial {trial.number}. The criteria are in {nearby(path)}")
    if as_json:
        changes = {"removed": loosening.removed, "added": loosening.added}
        tables = {key: [each.to_dict() for each in criteria] for key, criteria in changes.items()}
        say_json({"name": name, "trial": trial.number, **tables})


@click.command()
@click.argument("names", nargs=-1)
@root_option
@json_option
def check(names: tuple[str, ...], root: Path | None, as_json: bool) -> None:
    """Validate scenarios, and list the mistakes that they would miss. No agent runs."""
    from replaykit._authoring.checkup import check_scenarios
    from replaykit._runs.secrets.redact import Redactor
    from replaykit._store.project import Project

    project = Project.find(root)
    with json_only(as_json):
        checkups = check_scenarios(project, names)
    rows = Redactor(project.settings.redact).redact([_row(each) for each in checkups])
    if as_json:
        say_json(rows)
    else:
        for row in rows:
            _say_row(**row)
    statuses = {each.status for each in checkups}
    raise SystemExit(2 if "error" in statuses else 1 if "fail" in statuses else 0)


def _row(checkup: "Checkup") -> dict[str, Any]:
    survivors = checkup.strength.survivors if checkup.strength else ()
    return {
        "name": checkup.name,
        "status": checkup.status,
        "problem": checkup.problem,
        "mutations": checkup.strength.tried if checkup.strength else 0,
        "missed": [each.description for each in survivors if each.is_serious],
        "tolerated": [each.description for each in survivors if not each.is_serious],
    }


def _say_row(
    name: str, status: str, problem: str, mutations: int, missed: list[str], tolerated: list[str]
) -> None:
    word = status.upper() if problem else "WEAK" if missed else "OK"
    caught = mutations - len(missed) - len(tolerated)
    say(f"{name}  ", nl=False)
    say(word, fg={"OK": "green", "FAIL": "red"}.get(word, "yellow"), bold=True, nl=False)
    strength = f"catches {caught} of {mutations} mutations" if mutations else "no golden to mutate"
    say(f"  {problem or strength}")
    for description in missed:
        say(f"  would pass: {description}")
    for description in tolerated:
        say(f"  would pass, as a detail: {description}", dim=True)
