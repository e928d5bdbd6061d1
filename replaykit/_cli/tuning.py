"""The commands that make verdicts more exact: `tools`, `refine` and `check`.

The questions about a tool's effect and about unwrapped connections are here too. `record` asks them
when it has finished.
"""

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from replaykit._cli.common import (
    agent_option,
    ask,
    confirm,
    json_only,
    json_option,
    note,
    root_option,
    say,
    say_json,
    say_marked,
)
from replaykit._errors import ReplaykitError

if TYPE_CHECKING:
    from replaykit._assist.effects import ToolEffect
    from replaykit._authoring.check import Checkup
    from replaykit._authoring.refine import Refined
    from replaykit._suite.project import DeclaredEffect, Project


_SOURCES = {
    "code": "declared in its code",
    "settings": "declared in pyproject.toml",
    "recording": "declared when it was recorded",
    "scenario": "stated in a scenario",
    "guess": "guessed",
}
_ANSWERS: "dict[str, DeclaredEffect | None]" = {
    **dict.fromkeys(["y", "yes", "r", "read"], "read"),
    **dict.fromkeys(["w", "write"], "write"),
    **dict.fromkeys(["", "n", "no"], None),
}


@click.command()
@click.option(
    "--read",
    "reads",
    multiple=True,
    metavar="TOOL",
    help="Declare that this tool only reads, so that a replay may really call it. Repeatable.",
)
@click.option(
    "--write",
    "writes",
    multiple=True,
    metavar="TOOL",
    help="Declare that this tool writes. Repeatable.",
)
@click.option(
    "--confirm", "asks", is_flag=True, help="Ask about each tool whose effect is guessed."
)
@agent_option
@root_option
@json_option
def tools(
    reads: tuple[str, ...],
    writes: tuple[str, ...],
    asks: bool,
    agent: str | None,
    root: Path | None,
    as_json: bool,
) -> None:
    """List the agent's tools, and declare which of them only read.

    A replay answers tool calls from the recording. If the agent makes a call that was not recorded,
    the real tool is called only if you have declared that it reads. Until then, whether a tool
    reads or writes is guessed from its name. Declarations are saved in pyproject.toml.
    """
    import attrs

    from replaykit._assist.effects import CONSEQUENCE, declare_effects, known_tools
    from replaykit._suite.project import Project

    if both := sorted(set(reads) & set(writes)):
        raise click.UsageError(f"{both[0]} is given to both --read and --write.")
    project = Project.find(root)
    agents = [agent] if agent else None
    with json_only(as_json):
        known = known_tools(project, agents, wanted=reads + writes)
        effects: dict[str, DeclaredEffect] = dict.fromkeys(reads, "read")
        effects.update(dict.fromkeys(writes, "write"))
        if effects:
            declare_effects(project, effects, known)
        if reads:
            note(CONSEQUENCE)
        if asks:
            effects |= confirm_guesses(project, [t for t in known if t.name not in effects])
    for number, tool in enumerate(known):
        is_same_as_in_code = tool.source == "code" and effects.get(tool.name) == tool.effect
        if tool.name in effects and not is_same_as_in_code:
            known[number] = attrs.evolve(tool, effect=effects[tool.name], source="settings")
    if as_json:
        say_json(project.redactor().redact([attrs.asdict(t) for t in known]))
    else:
        _say_tools(known, has_asked=asks)


def confirm_guesses(
    project: "Project", known: "Sequence[ToolEffect]"
) -> "dict[str, DeclaredEffect]":
    """Ask about each guessed effect, save the answers, and return them. Ctrl-C skips the rest."""
    from replaykit._assist.effects import CONSEQUENCE, declare_effects

    guesses = [tool for tool in known if tool.is_to_be_asked]
    if guesses:
        note("")
    effects: dict[str, DeclaredEffect] = {}
    for tool in guesses:
        note(f"{tool.name} is guessed to {tool.effect}. {CONSEQUENCE}")
        answer = ask("  Does it only read? [y]es, it [w]rites, or [n]ot sure: ", _ANSWERS)
        if answer is None:
            break
        if effect := _ANSWERS[answer]:
            declare_effects(project, {tool.name: effect}, known)
            effects[tool.name] = effect
    if effects:
        note(f"Declared in pyproject.toml: {', '.join(effects)}. Commit that file.")
    return effects


def confirm_unwrapped(project: "Project", entries: "Sequence[str]") -> list[str]:
    """Ask whether to allow each host or program that was used outside a wrapped tool.

    Return all entries that are now allowed.
    """
    from replaykit._intercept.unwrapped import describe_unwrapped
    from replaykit._suite.editor import save_settings

    allowed = list(project.settings.allow_unwrapped)
    for entry in entries:
        note(f"\nThe agent made {describe_unwrapped(entry)} outside any wrapped tool.")
        if confirm("  Is that harmless, so that replays may do it too?"):
            allowed.append(entry)
            save_settings(project, {"allow_unwrapped": allowed})
            note(f"  Added {entry} to allow_unwrapped in pyproject.toml.")
    return allowed


def _say_tools(known: "Sequence[ToolEffect]", has_asked: bool) -> None:
    """Print a table of the tools, with each one's effect and where that came from."""
    from replaykit._views.terminal import table

    if not known:
        say("No tools are known. Name an agent with --agent, or record a scenario.")
        return
    rows = [["Tool", "Effect", "Source"]]
    for tool in known:
        remark = "; it runs commands or code" if tool.runs_commands else ""
        rows.append([tool.name, tool.effect, _SOURCES[tool.source] + remark])
    say(table(rows))
    if not has_asked and any(tool.is_to_be_asked and tool.effect == "read" for tool in known):
        say(
            "\nA replay really calls a tool only if you declare that it reads: replaykit tools "
            "--confirm"
        )


# `replaykit refine`.


@click.command()
@click.argument("names", nargs=-1, required=True)
@click.option("--rubric", is_flag=True, help="Also have a rubric drafted for the judge.")
@root_option
@json_option
def refine(names: tuple[str, ...], rubric: bool, root: Path | None, as_json: bool) -> None:
    """Have a model write down what the judge must look for.

    Name scenarios or globs. The judge's model reads each golden, and writes a few sentences on what
    every correct run must do. It also corrects wrong guesses about which tools write. Sentences
    that you have edited stay. The agent is imported, but not run.
    """
    from replaykit._assist.effects import effects_in_code
    from replaykit._authoring.refine import refine_scenario
    from replaykit._authoring.writing import add_rubric
    from replaykit._llm.client import open_model
    from replaykit._replay.options import select
    from replaykit._suite.project import Project
    from replaykit._suite.scenario_file import GOLDEN_FILE, read_scenario

    project = Project.find(root)
    folders = select(project, names)
    # A glob passes over the written scenarios.
    recorded = [n for n, folder in folders.items() if n in names or (folder / GOLDEN_FILE).exists()]
    in_code_of = functools.cache(lambda agent: effects_in_code(agent, project))
    rows = []
    for name in recorded or folders:
        try:
            scenario = read_scenario(folders[name], project)
            model = open_model(project.settings, scenario.golden)
            in_code = in_code_of(scenario.agent or project.settings.agent)
            scenario, refined = refine_scenario(project, name, model.ask, in_code)
            if rubric:
                add_rubric(project, scenario)
        except ReplaykitError as error:
            note(f"Error: {error}")
            rows.append({"name": name, "refined": False, "notes": [str(error)]})
            continue
        rows.append(_refined_data(name, refined))
        if not as_json:
            _say_refined(name, refined)
    if as_json:
        say_json([{"removed": [], "added": [], **row} for row in rows])
    if not all(row["refined"] for row in rows):
        raise SystemExit(2)


def _say_refined(name: str, refined: "Refined") -> None:
    """Print the points that refining a scenario removed and added."""
    say(f"Refined {name}." if refined.is_answered else f"{name} was not refined.", bold=True)
    for point in refined.removed:
        say_marked(f"- {point}")
    for point in refined.added:
        say_marked(f"+ {point}")
    for text in refined.notes:
        say(f"  {text}", fg="yellow")


def _refined_data(name: str, refined: "Refined") -> dict[str, Any]:
    return {
        "name": name,
        "refined": refined.is_answered,
        "removed": list(refined.removed),
        "added": list(refined.added),
        "notes": list(refined.notes),
    }


# `replaykit check`.


@click.command()
@click.argument("names", nargs=-1)
@click.option(
    "--reads",
    type=click.Choice(["recorded", "fresh"], case_sensitive=False),
    help="With fresh, really call the tools that are declared to read, and compare their results "
    "with the recorded ones. [default: recorded]",
)
@click.option("--write-text", is_flag=True, help="Write each recording's readable .txt file.")
@root_option
@json_option
def check(
    names: tuple[str, ...], reads: str | None, write_text: bool, root: Path | None, as_json: bool
) -> None:
    """Find outdated scenarios, and mistakes that would pass.

    Each scenario is validated. Then mistakes are put into copies of its golden, such as a wrong
    amount or a missing write, and those that the criteria would let pass are listed. No agent runs.
    """
    from replaykit._authoring.check import check_scenarios
    from replaykit._suite.project import Project

    project = Project.find(root)
    with json_only(as_json):
        checkups = check_scenarios(project, names, reads == "fresh", write_text)
    rows = project.redactor().redact([_checkup_data(each) for each in checkups])
    if as_json:
        say_json(rows)
    else:
        for row in rows:
            _say_checkup(row)
        _say_remedies(project, checkups, are_all=not names)
    statuses = {each.status for each in checkups}
    if "error" in statuses:
        raise SystemExit(2)
    raise SystemExit(1 if "fail" in statuses else 0)


def _checkup_data(checkup: "Checkup") -> dict[str, Any]:
    """Return one scenario's checkup as JSON data, from which the text is printed too."""
    import attrs

    from replaykit._suite.files import nearby

    survivors = checkup.strength.survivors if checkup.strength else ()
    texts = [f"{nearby(path)} does not match its recording" for path in checkup.stale_texts]
    return {
        "name": checkup.name,
        "status": checkup.status,
        "problem": checkup.problem,
        "mutations": checkup.strength.tried if checkup.strength else 0,
        "missed": [each.description for each in survivors if each.is_serious],
        "tolerated": [each.description for each in survivors if not each.is_serious],
        "secrets_in": list(checkup.secrets),
        "stale": [*checkup.stale, *texts],
        "not_reread": list(checkup.not_reread),
        "unchecked": [attrs.asdict(each) for each in checkup.unchecked],
    }


def _say_checkup(row: dict[str, Any]) -> None:
    """Print what was found in one scenario."""
    word, colour = _outcome(row)
    say(f"{row['name']}  ", nl=False)
    say(word, fg=colour, bold=True, nl=False)
    if row["problem"]:
        say(f"  {row['problem']}")
    elif row["mutations"]:
        caught = row["mutations"] - len(row["missed"]) - len(row["tolerated"])
        say(f"  catches {caught} of {row['mutations']} test mistakes")
    else:
        say("  has no golden to test its criteria on")
    if row["secrets_in"]:
        say(f"  its recording holds a secret, in {' and in '.join(row['secrets_in'])}.", fg="red")
        say("  Record it again, and replace the secret if the recording has been shared.")
    for line in (*row["stale"], *row["not_reread"]):
        say(f"  {line}")
    for description in row["missed"]:
        say(f"  would pass: {description}")
    for each in row["unchecked"]:
        say(f"  not checked: {each['description']}")
    for description in row["tolerated"]:
        say(f"  would pass, but is minor: {description}", dim=True)


def _outcome(row: dict[str, Any]) -> tuple[str, str]:
    """Return the word for a checkup's result, and its colour."""
    if row["problem"]:
        return row["status"].upper(), "red" if row["status"] == "fail" else "yellow"
    if row["stale"]:
        return "STALE", "red"
    return ("WEAK", "yellow") if row["missed"] else ("OK", "green")


def _say_remedies(project: "Project", checkups: "list[Checkup]", are_all: bool) -> None:
    """Print the commands that fix what was found, once for all the scenarios that need them."""

    if stale := [each.name for each in checkups if each.stale]:
        names = ["*"] if are_all and len(stale) == len(checkups) > 1 else stale
        renew = project.command("record", "--again", "--reads", "fresh", *names)
        say(f"\nTo record the stale goldens again: {renew}")
    if any(each.stale_texts or each.missing_texts for each in checkups):
        write = project.command("check", "--write-text")
        say(f"\nTo update the readable .txt copy of each recording: {write}")
