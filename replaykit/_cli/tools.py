"""`replaykit tools`, and the questions about effects that `record` asks too."""

import sys
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from replaykit._cli.common import (
    agent_option,
    json_only,
    json_option,
    note,
    root_option,
    say,
    say_json,
)

if TYPE_CHECKING:
    from replaykit._assist.effects import ToolEffect
    from replaykit._store.project import DeclaredEffect, Project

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
    help="Declare that it only reads. It will then really execute in safe mode.",
)
@click.option("--write", "writes", multiple=True, metavar="TOOL", help="Declare that it writes.")
@click.option("--confirm", is_flag=True, help="Ask about each guess.")
@agent_option
@root_option
@json_option
def tools(
    reads: tuple[str, ...],
    writes: tuple[str, ...],
    confirm: bool,
    agent: str | None,
    root: Path | None,
    as_json: bool,
) -> None:
    """List the agent's tools, and declare which of them only read.

    Until it is declared, a tool's effect is guessed from its name, and it never executes in safe
    mode. Declarations are written to pyproject.toml.
    """
    import attrs

    from replaykit._assist.effects import CONSEQUENCE, declare_effects, known_tools
    from replaykit._runs.secrets.redact import Redactor
    from replaykit._store.project import Project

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
        if confirm:
            effects |= confirm_guesses(project, [t for t in known if t.name not in effects])
    for number, tool in enumerate(known):
        is_same_as_in_code = tool.source == "code" and effects.get(tool.name) == tool.effect
        if tool.name in effects and not is_same_as_in_code:
            known[number] = attrs.evolve(tool, effect=effects[tool.name], source="settings")
    if as_json:
        say_json(Redactor(project.settings.redact).redact([attrs.asdict(t) for t in known]))
    else:
        _say_tools(known, has_asked=confirm)


def is_interactive() -> bool:
    return sys.stdin.isatty() and sys.stdout.isatty() and sys.stderr.isatty()


def confirm_guesses(
    project: "Project", known: "Sequence[ToolEffect]"
) -> "dict[str, DeclaredEffect]":
    """Ask about each guess, and declare what is confirmed. Ctrl-C leaves the rest as guesses."""
    from replaykit._assist.effects import CONSEQUENCE, declare_effects

    guesses = [tool for tool in known if tool.is_to_be_asked]
    if guesses:
        note("\nAnswer y if a tool only reads, w if it writes, or n to leave it a guess.")
    effects: dict[str, DeclaredEffect] = {}
    for tool in guesses:
        note(f"{tool.name} is guessed to {tool.effect}. {CONSEQUENCE}")
        answer = _answer("  Does it only read? [y/w/N] ")
        if answer is None:
            break
        if effect := _ANSWERS[answer]:
            declare_effects(project, {tool.name: effect}, known)
            effects[tool.name] = effect
    if effects:
        note(f"Declared in pyproject.toml: {', '.join(effects)}.")
    return effects


def confirm_unwrapped(project: "Project", entries: "Sequence[str]") -> list[str]:
    """Ask about each host and program that no tool reached, and return all that are now allowed."""
    from replaykit._instrument.net import describe_unwrapped
    from replaykit._store.declarations import save_allowed

    allowed = list(project.settings.allow_unwrapped)
    for entry in entries:
        note(f"\nThe agent made {describe_unwrapped(entry)} outside any wrapped tool.")
        if confirm("  Is that harmless, so that every replay may really do it?"):
            allowed.append(entry)
            save_allowed(project, allowed)
            note(f"  Added {entry} to allow_unwrapped in pyproject.toml.")
    return allowed


def confirm(question: str) -> bool:
    """Ask for a yes. Ctrl-C and the end of the input are a no."""
    return _answer(f"{question} [y/N] ", ["y", "yes", "", "n", "no"]) in ("y", "yes")


def _answer(question: str, answers: "Collection[str]" = _ANSWERS) -> str | None:
    """Ask until one of the *answers* is given. Returns None if the input has ended."""
    while True:
        click.echo(question, nl=False, err=True)
        try:
            line = sys.stdin.readline()
        except KeyboardInterrupt:  # It must not cost the user what they have just recorded.
            line = ""
        if not line:
            note("")
            return None
        if line.strip().lower() in answers:
            return line.strip().lower()


def _say_tools(known: "Sequence[ToolEffect]", has_asked: bool) -> None:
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
        say("\nOnly a declared read executes in safe mode. To declare: replaykit tools --confirm")
