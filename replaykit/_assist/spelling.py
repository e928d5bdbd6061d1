"""Catch a misspelt tool or argument in an edit of a scenario, before it is saved.

A ban on a tool that does not exist can never fail, so such a slip would go unnoticed for good. Most
names are in the scenario's own recordings. Only for the others is the agent imported, in a fresh
process, to ask which tools it has.
"""

import functools
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from replaykit._assist.survey import import_agent
from replaykit._assist.worker import call_fresh
from replaykit._errors import UsageError, suggestion
from replaykit._instrument import registry
from replaykit._reports.scenario import EVERY_TOOL, Scenario
from replaykit._store.project import Project
from replaykit.criteria._criterion import innermost, tools_in

Vocabulary = dict[str, set[str]]
"""Each tool's arguments. With none, they are not known."""


class _Name(NamedTuple):
    tool: str
    argument: str = ""


def misspellings(project: Project, agent: str, old: Scenario | None, new: Scenario) -> list[str]:
    """A sentence for each name in *new* that the agent lacks, and that *old* did not have."""
    known = recorded_vocabulary(new)
    names = _names_in(new) - (_names_in(old) if old else set())
    doubtful = sorted(name for name in names if not _is_in(known, name))
    if not doubtful:
        return []
    asked = [name.tool for name in doubtful]
    try:
        declared = call_fresh(functools.partial(_declared, agent, project.root, asked), project)
    except UsageError as error:
        listed = ", ".join(dict.fromkeys(name.argument or name.tool for name in doubtful))
        return [f"The recording does not have {listed}, and the agent cannot be asked: {error}"]
    for tool, arguments in declared.items():
        known.setdefault(tool, set()).update(arguments)
    return list(filter(None, (_complaint(known, name) for name in doubtful)))


def recorded_vocabulary(scenario: Scenario) -> Vocabulary:
    """The tools that its runs called or were offered."""
    known: Vocabulary = {}
    for run in (scenario.basis, *scenario.accepted):
        for name in run.tools:
            known.setdefault(name, set())
        for call in run.tool_calls:
            known.setdefault(call.name, set()).update(call.plain_args)
        for tool in run.offered:
            properties = tool.schema.get("properties") if isinstance(tool.schema, dict) else None
            if tool.wrapped_as and isinstance(properties, dict):
                known.setdefault(tool.wrapped_as, set()).update(properties)
    return known


def _is_in(known: Vocabulary, name: _Name) -> bool:
    return name.tool in known and name.argument in ("", *known[name.tool])


def _complaint(known: Vocabulary, name: _Name) -> str | None:
    if name.tool not in known and not name.argument:
        return f"The agent has no tool {name.tool!r}. {suggestion(name.tool, known)}"
    if known.get(name.tool) and not _is_in(known, name):
        hint = suggestion(name.argument, known[name.tool])
        return f"{name.tool} has no argument {name.argument!r}. {hint}"
    return None


def _declared(agent: str, root: Path, asked: list[str]) -> Vocabulary:
    """A wrapped client's or a dispatcher's tools cannot be listed, only asked after."""
    import_agent(agent, root)
    possible = [name for name in asked if registry.is_tool(name) or registry.may_dispatch(name)]
    declared = {name: set(tool.parameters) for name, tool in registry.TOOLS.items()}
    return {name: set[str]() for name in possible} | declared


def _names_in(scenario: Scenario) -> set[_Name]:
    tools = {*scenario.expected_tools, *scenario.tools} - {EVERY_TOOL}
    tools.update(filter(None, (setting.renamed for setting in scenario.tools.values())))
    names: set[_Name] = set()
    for criterion in scenario.criteria:
        for part in (criterion, *innermost(criterion)):
            tools |= tools_in(part)
        names.update(_arguments_in(criterion.to_dict()))
    return names | {_Name(tool) for tool in tools}


def _arguments_in(table: Any) -> Iterator[_Name]:
    """At any depth, because steps and routes have calls of their own."""
    if isinstance(table, list):
        for item in table:
            yield from _arguments_in(item)
    elif isinstance(table, dict):
        if isinstance(tool := table.get("tool"), str):
            yield from (_Name(tool, path.partition(".")[0]) for path in table.get("args", ()))
        for key, item in table.items():
            if key != "args":
                yield from _arguments_in(item)
