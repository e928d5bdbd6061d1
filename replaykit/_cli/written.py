"""The commands that add, switch, remove, import and export scenarios."""

from pathlib import Path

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
)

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
    from replaykit._cli.given import read_payload
    from replaykit._store.project import Project
    from replaykit._views.data import scenario_data
    from replaykit._views.terminal import nearby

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
    from replaykit._replay.selection import select
    from replaykit._store.editing import remove_scenario
    from replaykit._store.project import Project
    from replaykit._views.terminal import nearby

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
    from replaykit._store.files import write_files
    from replaykit._store.project import Project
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

    from replaykit._authoring.importing.files import import_file
    from replaykit._store.project import Project
    from replaykit._store.scenarios import folder_for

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
    from replaykit._store.saving import existing_file
    from replaykit.criteria._meaning.text import listed

    file = existing_file(folder)
    if file is None or file.keys.set != "happy" or len(file.keys.expected_tools) < 2:
        return ""
    return f" It must call {listed(list(file.keys.expected_tools), 'or')}: any one is enough."


def _switch(names: tuple[str, ...], root: Path | None, enabled: bool, as_json: bool) -> None:
    from replaykit._replay.selection import select
    from replaykit._store.editing import set_enabled
    from replaykit._store.project import Project

    project = Project.find(root)
    done = "enabled" if enabled else "disabled"
    with json_only(as_json):
        for name in (chosen := select(project, names)):
            set_enabled(project, name, enabled)
            say(f"{done.title()} {name}.")
    if as_json:
        say_json({done: list(chosen)})
