"""The commands that look at scenarios without running them."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from replaykit._cli.common import (
    agent_option,
    json_only,
    json_option,
    message_option,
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
    from replaykit._run.text import run_text
    from replaykit._views.data import run_data, trial_data
    from replaykit._views.terminal import checks_text

    if as_json:
        say_json({**trial_data(trial), "run": run_data(trial.run)})
        return
    say_trial(trial, numbered=True)
    say(f"\n{run_text(trial.run)}\n\n{checks_text(trial)}")


def _show_recording(name: str, root: Path | None, as_json: bool) -> None:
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
@click.option("--payload", metavar="JSON", help="The agent's other arguments by name, or @FILE.")
@click.option("--rubric", metavar="TEXT", help="What a good reply is like, for the judge.")
@click.option("--min-rating", type=click.IntRange(1, 10), help="Have the judge rate it, out of 10.")
@click.option(
    "--expect-tool",
    "expected",
    multiple=True,
    metavar="TOOL",
    help="A happy case must call one of these.",
)
@click.option(
    "--set",
    "set_",
    type=click.Choice(["happy", "edge"], False),
    default="happy",
    help="A usual case or an edge case. [default: happy]",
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
    """Write a scenario without recording it."""
    from replaykit._authoring.writing import add_scenario
    from replaykit._cli.common import read_payload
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
    """Let scenarios run again."""
    _switch(names, root, True, as_json)


@click.command()
@names_argument
@root_option
@json_option
def disable(names: tuple[str, ...], root: Path | None, as_json: bool) -> None:
    """Keep scenarios out of every replay."""
    _switch(names, root, False, as_json)


@click.command()
@names_argument
@root_option
@json_option
def remove(names: tuple[str, ...], root: Path | None, as_json: bool) -> None:
    """Remove scenarios. They are kept in .replaykit/removed."""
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
    type=click.Path(dir_okay=False, path_type=Path),
    help="Write to this file instead.",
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
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--name", help="What to call the scenarios that the file does not name.")
@agent_option
@root_option
@json_option
def import_(
    file: Path, name: str | None, agent: str | None, root: Path | None, as_json: bool
) -> None:
    """Make scenarios of a log, a trace, a CSV of cases or an export.

    Nothing is executed, and what the project already has is skipped.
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
    """A list of expected tools is easily taken for one of tools that are all required."""
    from replaykit._suite.scenario_file import SCENARIO_FILE, ScenarioFile
    from replaykit._text.facts import listed

    file = ScenarioFile.read(folder / SCENARIO_FILE)
    if file.keys.set != "happy" or len(file.keys.expected_tools) < 2:
        return ""
    return f" It must call {listed(list(file.keys.expected_tools), 'or')}: any one is enough."


def _switch(names: tuple[str, ...], root: Path | None, enabled: bool, as_json: bool) -> None:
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
