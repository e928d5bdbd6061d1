"""`replaykit refine`."""

import functools
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from replaykit._cli.common import json_option, note, root_option, say, say_json, say_marked
from replaykit._errors import ReplaykitError

if TYPE_CHECKING:
    from replaykit._authoring.refining.scenarios import Refined


@click.command()
@click.argument("names", nargs=-1, required=True)
@click.option("--rubric", is_flag=True, help="Have the judge draft a rubric too.")
@root_option
@json_option
def refine(names: tuple[str, ...], rubric: bool, root: Path | None, as_json: bool) -> None:
    """Have a model fit the generated criteria to the task.

    Name scenarios or globs. The model is the judge's, from [tool.replaykit.judge], and is asked
    once or twice for each. Your own criteria stay, and the agent is imported but not run.
    """
    from replaykit._assist.effects import effects_in_code
    from replaykit._authoring.refining.scenarios import refine_scenario
    from replaykit._authoring.writing import add_rubric
    from replaykit._judge.models import open_model
    from replaykit._replay.selection import select
    from replaykit._store.project import Project
    from replaykit._store.scenarios import GOLDEN_FILE, read_scenario

    project = Project.find(root)
    folders = select(project, names)
    # A glob passes over the written scenarios.
    recorded = [n for n, folder in folders.items() if n in names or (folder / GOLDEN_FILE).exists()]
    model = open_model(project.settings)
    in_code_of = functools.cache(lambda agent: effects_in_code(agent, project))
    rows = []
    for name in recorded or folders:
        try:
            agent = read_scenario(folders[name]).agent or project.settings.agent
            refined = refine_scenario(project, name, model.ask, in_code_of(agent))
            if rubric:
                add_rubric(refined.scenario, model)
        except ReplaykitError as error:
            note(f"Error: {error}")
            rows.append({"name": name, "refined": False, "notes": [str(error)]})
            continue
        rows.append(_row(refined))
        if not as_json:
            say_refined(refined)
    if as_json:
        say_json([{"removed": [], "added": [], **row} for row in rows])
    if not all(row["refined"] for row in rows):
        raise SystemExit(2)


def say_refined(refined: "Refined") -> None:
    name = refined.scenario.name
    say(f"Refined {name}." if refined.is_answered else f"{name} was not refined.", bold=True)
    for criterion in refined.removed:
        say_marked(f"- {criterion}")
    for criterion in refined.added:
        say_marked(f"+ {criterion}")
    for text in refined.notes:
        say(f"  {text}", fg="yellow")


def _row(refined: "Refined") -> dict[str, Any]:
    return {
        "name": refined.scenario.name,
        "refined": refined.is_answered,
        "removed": [str(each) for each in refined.removed],
        "added": [str(each) for each in refined.added],
        "notes": list(refined.notes),
    }
