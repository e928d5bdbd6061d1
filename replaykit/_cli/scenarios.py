"""The commands that look at scenarios without running them."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from replaykit._cli.common import (
    json_option,
    note,
    root_option,
    say,
    say_criteria,
    say_json,
    say_trial,
)
from replaykit._cli.replay import past_trial, report_option
from replaykit._errors import ScenarioError

if TYPE_CHECKING:
    from replaykit._reports.report import Trial


@click.command("list")
@root_option
@json_option
def list_(root: Path | None, as_json: bool) -> None:
    """List the scenarios."""
    from replaykit._store.project import Project
    from replaykit._store.scenarios import read_scenario, scenario_folders
    from replaykit._views.terminal import nearby, table

    project = Project.find(root)
    rows: list[dict[str, Any]] = []
    broken = False
    for name, folder in scenario_folders(project).items():
        try:
            scenario = read_scenario(folder)
        except ScenarioError as error:
            note(f"Error: {error}")
            broken = True
            continue
        rows.append(
            {
                "name": name,
                "source": scenario.source,
                "set": scenario.set,
                "enabled": scenario.enabled,
                "mode": scenario.mode,
                "turns": len(scenario.basis.turns),
                "calls": len(scenario.basis.tool_calls),
                "criteria": len(scenario.criteria),
                "agent": scenario.agent,
            }
        )
    if as_json:
        say_json(rows)
    elif rows:
        cells = [list(map(_cell, row.values())) for row in rows]
        say(table([[key.upper() for key in rows[0]], *cells]))
    elif not broken:
        say(f"There are no scenarios in {nearby(project.root)}.")
    raise SystemExit(2 if broken else 0)


def _cell(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return "-" if value is None else str(value)


@click.command()
@click.argument("name", metavar="NAME_OR_FILE")
@click.option("--trial", "number", type=click.IntRange(min=1), help="Show this trial of it.")
@click.option("--model", metavar="ID", help="Show a trial with this model.")
@report_option
@root_option
@json_option
def show(name: str, root: Path | None, as_json: bool, **which: Any) -> None:
    """Print a scenario's golden and criteria, or one of its trials.

    Given a .msgpack file, print the run that it holds.
    """
    if any(which.values()):
        _show_trial(past_trial(root, name, **which), as_json)
    else:
        _show_recording(name, root, as_json)


def _show_trial(trial: "Trial", as_json: bool) -> None:
    from replaykit._views.data import run_data, trial_data
    from replaykit._views.results import checks_text
    from replaykit._views.terminal import run_text

    if as_json:
        say_json({**trial_data(trial), "run": run_data(trial.run)})
        return
    say_trial(trial, numbered=True)
    say(f"\n{run_text(trial.run)}\n\n{checks_text(trial)}")


def _show_recording(name: str, root: Path | None, as_json: bool) -> None:
    from replaykit._store.recordings import read_run
    from replaykit._store.scenarios import load
    from replaykit._views.data import run_data, scenario_data
    from replaykit._views.terminal import run_text

    is_file = name.endswith(".msgpack") and Path(name).is_file()
    scenario = None if is_file else load(name, root=root)
    run = scenario.basis if scenario else read_run(Path(name))
    if as_json:
        say_json(
            {**scenario_data(scenario), "golden": run_data(run)} if scenario else run_data(run)
        )
        return
    say(run_text(run))
    if scenario:
        say()
        say_criteria(scenario)
