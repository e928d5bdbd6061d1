"""The commands that manage scenarios without running them: list, show, add, import and so on."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from replaykit._cli.common import (
    EXISTING_FILE,
    FILE,
    agent_option,
    json_only,
    json_option,
    message_option,
    model_option,
    note,
    payload_option,
    read_payload,
    root_option,
    say,
    say_criteria,
    say_json,
    say_trial,
)
from replaykit._cli.replay import past_trial, report_option
from replaykit._errors import ScenarioError

if TYPE_CHECKING:
    from replaykit._suite.trial import Trial


@click.command("list")
@root_option
@json_option
def list_(root: Path | None, as_json: bool) -> None:
    """List the scenarios."""
    from replaykit._suite.files import nearby
    from replaykit._suite.project import Project
    from replaykit._suite.scenario_file import read_scenario, scenario_folders
    from replaykit._views.terminal import table

    project = Project.find(root)
    rows: list[dict[str, Any]] = []
    broken = False
    for name, folder in scenario_folders(project).items():
        try:
            scenario = read_scenario(folder, project)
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
@click.option(
    "--trial", "number", type=click.IntRange(min=1), help="Show the trial with this number."
)
@model_option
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
    """Print a trial's conversation, and the result of each check."""
    from replaykit._run.text import run_text
    from replaykit._views.data import run_data, trial_data
    from replaykit._views.terminal import checks_text

    if as_json:
        say_json({**trial_data(trial), "run": run_data(trial.run)})
        return
    say_trial(trial, numbered=True)
    say(f"\n{run_text(trial.run)}\n\n{checks_text(trial)}")


def _show_recording(name: str, root: Path | None, as_json: bool) -> None:
    """Print a scenario's golden and criteria, or the run in a `.msgpack` file."""
    from replaykit._run.text import run_text
    from replaykit._suite.recordings import read_run
    from replaykit._suite.scenario_file import load
    from replaykit._views.data import run_data, scenario_data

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


# The commands that add, switch, remove, import and export scenarios.

names_argument = click.argument("names", nargs=-1, required=True)


@click.command()
@click.argument("name")
@message_option
@payload_option
@click.option("--rubric", metavar="TEXT", help="What a good reply is like, for the judge.")
@click.option(
    "--min-rating", type=click.IntRange(1, 10), help="The lowest rating that passes, from 1 to 10."
)
@click.option(
    "--expect-tool",
    "expected",
    multiple=True,
    metavar="TOOL",
    help="The agent must call at least one of these tools. Repeatable.",
)
@click.option(
    "--set",
    "set_",
    type=click.Choice(["happy", "edge"], False),
    default="happy",
    help="Whether it is a usual case (happy) or an edge case. [default: happy]",
)
@click.option("--tag", "tags", multiple=True, help="A tag to select it by. Repeatable.")
@agent_option
@root_option
@json_option
def add(
    name: str,
    messages: tuple[str, ...],
    payload: str | None,
    rubric: str | None,
    min_rating: int | None,
    expected: tuple[str, ...],
    set_: str,
    tags: tuple[str, ...],
    agent: str | None,
    root: Path | None,
    as_json: bool,
) -> None:
    """Write a scenario by hand, without recording it.

    It has no golden, so say what counts with --rubric or --expect-tool.
    """
    from replaykit._authoring.writing import add_scenario
    from replaykit._suite.files import nearby
    from replaykit._suite.project import Project
    from replaykit._views.data import scenario_data

    scenario = add_scenario(
        Project.find(root),
        name,
        agent=agent,
        message=messages,
        payload=read_payload(payload) if payload else None,
        rubric=rubric,
        min_rating=min_rating,
        expected_tools=expected,
        set=set_,
        tags=tags,
    )
    if as_json:
        say_json(scenario_data(scenario))
        return
    say(f"Added {name}.", bold=True)
    say_criteria(scenario)
    say(f"To change them, edit {nearby(scenario.path)}")


@click.command()
@names_argument
@root_option
@json_option
def enable(names: tuple[str, ...], root: Path | None, as_json: bool) -> None:
    """Include disabled scenarios in replays again."""
    _set_enabled(names, root, True, as_json)


@click.command()
@names_argument
@root_option
@json_option
def disable(names: tuple[str, ...], root: Path | None, as_json: bool) -> None:
    """Leave scenarios out of replays, without removing them."""
    _set_enabled(names, root, False, as_json)


@click.command()
@names_argument
@root_option
@json_option
def remove(names: tuple[str, ...], root: Path | None, as_json: bool) -> None:
    """Move scenarios to .replaykit/removed."""
    from replaykit._replay.options import select
    from replaykit._suite.editor import remove_scenario
    from replaykit._suite.files import nearby
    from replaykit._suite.project import Project

    project = Project.find(root)
    with json_only(as_json):
        for name in (chosen := select(project, names)):
            say(f"Removed {name}. Its files are in {nearby(remove_scenario(project, name))}")
    if as_json:
        say_json({"removed": list(chosen)})


@click.command()
@click.argument("names", nargs=-1)
@click.option(
    "-o",
    "--output",
    type=FILE,
    help="Write the JSON to this file.",
)
@root_option
def export(names: tuple[str, ...], output: Path | None, root: Path | None) -> None:
    """Print scenarios as JSON, goldens included. With no names, print all."""
    from replaykit._authoring.exchange import export_scenarios
    from replaykit._suite.files import write_files
    from replaykit._suite.project import Project
    from replaykit._views.data import json_text

    data = export_scenarios(Project.find(root), names)
    if output:
        write_files({output: json_text(data).encode()})
        say(f"Exported {', '.join(each['name'] for each in data['scenarios'])} to {output}")
    else:
        say_json(data)


@click.command("import")
@click.argument("file", type=EXISTING_FILE)
@click.option("--name", help="A name for the scenarios that have none in the file.")
@agent_option
@root_option
@json_option
def import_(
    file: Path, name: str | None, agent: str | None, root: Path | None, as_json: bool
) -> None:
    """Make scenarios from a log, a trace, a CSV file or an export.

    Nothing is executed. Scenarios that the project already has are skipped.
    """
    import attrs

    from replaykit._authoring.importing import import_file
    from replaykit._suite.project import Project
    from replaykit._suite.scenario_file import folder_for

    imported = import_file(file, name=name, agent=agent, root=root)
    if as_json:
        say_json(attrs.asdict(imported))
        return
    project = Project.find(root)
    for added in imported.added:
        say(f"Imported {added}.{_choice_of_tools(folder_for(project, added))}")
    for skipped in imported.skipped:
        say(f"Skipped {skipped}: it is already there.")
    for text in imported.notes:
        note(f"Warning: {text}")


def _choice_of_tools(folder: Path) -> str:
    """Return a reminder that any one expected tool is enough, if the scenario lists several."""
    from replaykit._suite.scenario_file import SCENARIO_FILE, ScenarioFile
    from replaykit._text.facts import listed

    file = ScenarioFile.read(folder / SCENARIO_FILE)
    if file.keys.set != "happy" or len(file.keys.expected_tools) < 2:
        return ""
    return f" It must call {listed(list(file.keys.expected_tools), 'or')}: any one is enough."


def _set_enabled(names: tuple[str, ...], root: Path | None, enabled: bool, as_json: bool) -> None:
    """Enable or disable the named scenarios, and print which they were."""
    from replaykit._replay.options import select
    from replaykit._suite.editor import edit_scenario
    from replaykit._suite.project import Project

    project = Project.find(root)
    done = "enabled" if enabled else "disabled"
    with json_only(as_json):
        for name, folder in (chosen := select(project, names)).items():
            with edit_scenario(folder) as editor:
                if editor.file.keys.enabled != enabled:
                    editor.set_keys(enabled=enabled)
            say(f"{done.title()} {name}.")
    if as_json:
        say_json({done: list(chosen)})
