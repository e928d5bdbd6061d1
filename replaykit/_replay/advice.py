"""What a command that we advise has to know, so that it works when it is pasted.

A verdict may advise `replaykit tools --read`, which refuses a tool that runs commands. Both ask
`may_run_commands`, so they cannot disagree.
"""

import os
import re
import shlex
from collections.abc import Collection, Sequence
from pathlib import Path

from replaykit._runs.model import Run, Turn, all_calls
from replaykit._store.project import Project
from replaykit.criteria._evidence import Evidence
from replaykit.criteria._meaning.commands import command_language, runs_commands
from replaykit.criteria._meaning.effects import name_words
from replaykit.criteria._meaning.text import listed

_COMMAND_PARAMETERS = frozenset({"sql", "command", "commands", "cmd", "script", "argv", "cypher"})
_LANGUAGES = "sql|shell|bash|python|javascript|graphql|code|commands?|scripts?|statements?"
_SAYS_THAT_IT_RUNS = re.compile(
    rf"\b(run|exec|execute|eval|evaluate)s? (\w+ ){{0,3}}({_LANGUAGES})\b", re.IGNORECASE
)


def command(project: Project | None, *words: str) -> str:
    """A command of ours as the user can paste it."""
    if project and not project.has_usual_root:
        words += ("--root", nearby(project.root))
    return shlex.join(["replaykit", *words])


def how_to_declare(project: Project | None, tools: Sequence[str]) -> str:
    """Give the one command that declares all of these tools to be reads."""
    declare = command(project, "tools", *(word for tool in tools for word in ("--read", tool)))
    if len(tools) == 1:
        return f"If {tools[0]} only reads, let it execute: {declare}"
    return f"If {listed(list(tools))} only read, let them execute: {declare}"


def nearby(path: Path) -> str:
    """A path as short as it can be written from here."""
    return os.path.relpath(path) if path.is_relative_to(Path.cwd()) else str(path)


def tools_given_commands(run: Run) -> set[str]:
    """Those that were given something to run, by the agent or by another tool."""
    calls = all_calls(run)
    found = set(Evidence(Run((Turn(tool_calls=tuple(calls)),), run.tools)).command_tools)
    for call in calls:
        for parameter, value in call.plain_args.items():
            if isinstance(value, str) and command_language(parameter, value) == "sql":
                found.add(call.name)
    return found


def may_run_commands(name: str, description: str, parameters: Collection[str]) -> bool:
    """In doubt it does: the mistake is a tool that has to be declared in its code."""
    if not _COMMAND_PARAMETERS.isdisjoint(parameters):
        return True
    words = name_words(name)
    if _SAYS_THAT_IT_RUNS.search(f"{' '.join(words)}. {description}"):
        return True
    if "query" in words and parameters and "query" not in parameters:
        # As in `query_orders(customer_id)`, which is given nothing to run.
        return "statement" in parameters or runs_commands(name.replace("query", ""))
    return runs_commands(name) or "eval" in words
