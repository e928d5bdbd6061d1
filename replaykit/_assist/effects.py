"""The tools that a project has: their names, their arguments and their effects.

`known_tools` gathers them from the agents' code, the settings and the recordings, each with its
effect and where that came from. `declare_effects` writes a person's word into the settings. That
counts as a declaration, so a confirmed read really executes in safe mode. Scenarios keep their own
copy of the effects, and no verdict changes.

`misspellings` checks the names in an edited scenario before it is saved. A ban on a tool that does
not exist can never fail, so such a slip would go unnoticed for good.
"""

import functools
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeAlias

from attrs import define, evolve, field, frozen

from replaykit._assist.agents import import_agent, survey
from replaykit._authoring.exchange import named_agents
from replaykit._authoring.record import other_parameters
from replaykit._errors import ReplaykitError, ReplaykitWarning, UsageError, suggestion
from replaykit._intercept.specs import declared_effect
from replaykit._intercept.toolbox import PROCESS_TOOLBOX, KnownTool
from replaykit._replay.advice import may_run_commands, tools_given_commands
from replaykit._run.model import Effect, Run, all_calls
from replaykit._suite.editor import save_settings
from replaykit._suite.history import last_trials
from replaykit._suite.project import DeclaredEffect, Project
from replaykit._suite.scenario import EVERY_TOOL, Scenario
from replaykit._suite.scenario_file import read_scenario, scenario_folders
from replaykit._text.names import guess_effect
from replaykit._worker import call_fresh
from replaykit.criteria._criterion import innermost, tools_in

Source: TypeAlias = Literal["code", "settings", "recording", "scenario", "guess"]

CONSEQUENCE = "If you declare that it only reads, it will really execute in safe mode."
"""What every question about an effect has to say."""


@frozen(kw_only=True)
class ToolEffect:
    """A tool, and what it is taken to do."""

    name: str
    effect: Effect
    source: Source
    """`recording` was declared when it was recorded. `scenario` differs there from our guess."""
    description: str = ""
    runs_commands: bool = False
    """Whether it runs the SQL, shell lines or code that it is given. It cannot be made a read."""

    @property
    def is_guess(self) -> bool:
        """Whether nobody has declared it. A line in a scenario's file is no declaration."""
        return self.source in ("scenario", "guess")

    @property
    def is_to_be_asked(self) -> bool:
        """Whether to ask the user if it only reads."""
        return self.is_guess and not self.runs_commands


def known_tools(
    project: Project,
    agents: Iterable[str] | None = None,
    wanted: Iterable[str] = (),
    scenarios: Iterable[Scenario] | None = None,
) -> list[ToolEffect]:
    """Return the project's tools, and warn of an agent or a scenario that cannot be read.

    Each of the *agents*, by default all that the project names, is imported in a process of its
    own, where no write can execute. A *wanted* tool that is still unknown, such as a dispatcher's,
    is looked for in the last replay of each scenario. Give *scenarios* that are read already.
    """
    sightings = _Sightings()
    for agent in sorted(named_agents(project) if agents is None else agents):
        sightings.add_code(_tools_in_code(agent, project))
    for scenario in _read_scenarios(project) if scenarios is None else scenarios:
        sightings.add_scenario(scenario)
    if missing := set(wanted) - sightings.by_name.keys():
        sightings.add_from_trials(missing, project)
    names = sorted({*sightings.by_name, *project.settings.effects})
    return [sightings.effect_of(name, project) for name in names]


def effects_in_code(agent: str | None, project: Project) -> dict[str, Effect | None]:
    """Return the effect that an agent's code declares today for each of its tools."""
    tools = _tools_in_code(agent, project) if agent else {}
    return {name: tool.info.effect for name, tool in tools.items()}


def tools_called_in(run: Run, project: Project) -> list[ToolEffect]:
    """Return the tools that a run called. This process must have just recorded it."""
    sightings = _Sightings()
    sightings.add_code(PROCESS_TOOLBOX.tools())
    sightings.add_run(run)
    called = dict.fromkeys(call.name for call in run.tool_calls)
    return [sightings.effect_of(name, project) for name in called]


def declare_effects(
    project: Project, effects: Mapping[str, DeclaredEffect], known: Sequence[ToolEffect]
) -> None:
    """Write effects into the settings. If one is refused, with a UsageError, none is written."""
    by_name = {tool.name: tool for tool in known}
    for name, effect in effects.items():
        if name not in by_name:
            raise UsageError(f"There is no tool {name!r}. {suggestion(name, by_name)}")
        if objection := _objection(by_name[name], effect):
            raise UsageError(objection)
    save_settings(project, effects, table=("effects",))


def _read_scenarios(project: Project) -> Iterator[Scenario]:
    """Yield the project's scenarios, and warn of those that cannot be read."""
    for name, folder in scenario_folders(project).items():
        try:
            yield read_scenario(folder, project)
        except ReplaykitError as error:
            _warn(f"the tools of {name} are left out: {error}")


def _tools_in_code(agent: str, project: Project) -> Mapping[str, KnownTool]:
    """Return an agent's tools. If it cannot be imported, warn and return none."""
    try:
        return survey(agent, project).tools
    except ReplaykitError as error:
        _warn(
            f"the tools of {agent} are listed from its recordings, because it could not be "
            f"imported: {error}"
        )
        return {}


def _objection(tool: ToolEffect, effect: str) -> str | None:
    """Return why this effect cannot be declared for the tool, or None if it can."""
    if effect not in ("read", "write"):
        return f'The effect of {tool.name} must be "read" or "write", not {effect!r}.'
    if tool.source == "code" and tool.effect not in (effect, "read"):
        return f'{tool.name} has effect="{tool.effect}" in its code, which wins. Change it there.'
    if effect == "read" and tool.effect == "read" and not tool.is_guess:
        return None
    if effect == "read" and tool.runs_commands:
        return (
            f"{tool.name} runs the commands, code or actions that it is given, so as a read it "
            "could change anything in safe mode. If its back end is read-only, declare it in its "
            'code, with effect="read".'
        )
    return None


def _warn(text: str) -> None:
    warnings.warn(text, ReplaykitWarning, stacklevel=3)


@define
class _Sighting:
    """What has been seen of one tool."""

    description: str = ""
    parameters: set[str] = field(factory=set)
    is_in_code: bool = False
    in_code: Effect | None = None
    recorded: Effect | None = None
    in_scenarios: set[Effect] = field(factory=set)
    was_given_commands: bool = False


class _Sightings:
    """Gathers what code, scenarios and runs show of each tool."""

    def __init__(self) -> None:
        self.by_name: dict[str, _Sighting] = {}

    def add_code(self, tools: Mapping[str, KnownTool]) -> None:
        """Note what the tools' decorators and signatures say."""
        for name, tool in tools.items():
            seen = self._of(name)
            seen.is_in_code = True
            seen.description = tool.info.description or seen.description
            seen.parameters |= tool.all_parameters
            if seen.in_code != "write":  # Two agents may each have a tool of that name.
                seen.in_code = tool.info.effect or seen.in_code

    def add_scenario(self, scenario: Scenario) -> None:
        """Note the tools in a scenario's runs, and the effects in its file."""
        self.add_run(scenario.basis, scenario)
        for run in scenario.accepted:
            self.add_replayed(run, scenario)
        for name, setting in scenario.tools.items():
            if setting.effect and name != EVERY_TOOL:
                self._of(scenario.current_name(name)).in_scenarios.add(setting.effect)

    def add_from_trials(self, tools: set[str], project: Project) -> None:
        """Look for these tools in the last replay of each scenario."""
        replayed = _Sightings()
        for trial in last_trials(project):
            replayed.add_replayed(trial.run)
        for name in tools & replayed.by_name.keys():
            self.by_name[name] = replayed.by_name[name]

    def add_replayed(self, run: Run, scenario: Scenario | None = None) -> None:
        """Note the tools of a replayed run, whose effects are the scenario's and not declared."""
        tools = {name: evolve(info, effect=None) for name, info in run.tools.items()}
        self.add_run(evolve(run, tools=tools), scenario)

    def add_run(self, run: Run, scenario: Scenario | None = None) -> None:
        """Note the tools of a run, under the names that *scenario* says they have now."""

        def sighting(name: str) -> _Sighting:
            return self._of(scenario.current_name(name) if scenario else name)

        for name, info in run.tools.items():
            seen = sighting(name)
            seen.description = seen.description or info.description
            if seen.recorded != "write":
                seen.recorded = info.effect or seen.recorded
        for call in all_calls(run):
            sighting(call.name).parameters.update(call.arguments)
        for name in tools_given_commands(run):
            sighting(name).was_given_commands = True

    def effect_of(self, name: str, project: Project) -> ToolEffect:
        """Return a tool's effect from the best source: declared, recorded, corrected or guessed."""
        seen = self._of(name)
        is_runner = seen.was_given_commands or may_run_commands(
            name, seen.description, seen.parameters
        )
        guess = "write" if is_runner else guess_effect(name, seen.description)
        source: Source
        if effect := declared_effect(name, seen.in_code, project.settings.effects):
            source = "code" if effect == seen.in_code else "settings"
        elif seen.recorded and not seen.is_in_code:
            effect, source = seen.recorded, "recording"
        elif seen.in_scenarios and guess not in seen.in_scenarios:
            effect, source = max(seen.in_scenarios), "scenario"
        else:
            effect, source = guess, "guess"
        return ToolEffect(
            name=name,
            effect=effect,
            source=source,
            description=seen.description,
            runs_commands=is_runner,
        )

    def _of(self, name: str) -> _Sighting:
        return self.by_name.setdefault(name, _Sighting())


# Misspelt tools and arguments.

Vocabulary = dict[str, set[str]]
"""Each tool's arguments. With none, they are not known."""


class _Name(NamedTuple):
    """A tool, or one argument of it."""

    tool: str
    argument: str = ""


_AGENT = ""
"""The "tool" whose arguments are the keys of a payload."""


def misspellings(project: Project, agent: str, old: Scenario | None, new: Scenario) -> list[str]:
    """Return a sentence for each name in *new* that the agent lacks, and that *old* did not have.

    Most names are in the scenario's own recordings. Only for the others is the agent imported.
    """
    known = recorded_vocabulary(new)
    names = _names_in(new) - (_names_in(old) if old else set())
    doubtful = sorted(name for name in names if not _is_known(known, name))
    if not doubtful:
        return []
    try:
        declared = call_fresh(
            functools.partial(_vocabulary_in_code, agent, project.root, doubtful), project
        )
    except UsageError as error:
        listed = ", ".join(dict.fromkeys(name.argument or name.tool for name in doubtful))
        return [f"The recording does not have {listed}, and the agent cannot be asked: {error}"]
    for tool, arguments in declared.items():
        known.setdefault(tool, set()).update(arguments)
    return list(filter(None, (_describe_misspelling(known, name) for name in doubtful)))


def recorded_vocabulary(scenario: Scenario) -> Vocabulary:
    """Return the tools that a scenario's runs called or were offered, with their arguments."""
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


def _is_known(known: Vocabulary, name: _Name) -> bool:
    return name.tool in known and name.argument in ("", *known[name.tool])


def _describe_misspelling(known: Vocabulary, name: _Name) -> str | None:
    """Return a sentence with the nearest known name, or None if the name may be right."""
    if name.tool not in known and not name.argument:
        return f"The agent has no tool {name.tool!r}. {suggestion(name.tool, known)}"
    if (known.get(name.tool) or name.tool == _AGENT) and not _is_known(known, name):
        hint = suggestion(name.argument, known[name.tool])
        return f"{name.tool or 'The agent'} has no argument {name.argument!r}. {hint}"
    return None


def _vocabulary_in_code(agent: str, root: Path, asked: list[_Name]) -> Vocabulary:
    """Import an agent, and return its tools and its inputs, with those *asked* that it may have.

    A wrapped client's or a dispatcher's tools cannot be listed, only asked after.
    """
    target = import_agent(agent, root)
    toolbox, signature = target.toolbox, target.spec.signature
    possible = [tool for tool, _ in asked if toolbox.has(tool) or toolbox.may_dispatch(tool)]
    declared = {name: set(tool.parameters) for name, tool in toolbox.tools().items()}
    if keys := [key for tool, key in asked if tool == _AGENT]:
        declared[_AGENT] = {*other_parameters(target), *filter(signature.accepts, keys)}
    return {name: set[str]() for name in possible} | declared


def _names_in(scenario: Scenario) -> set[_Name]:
    """Return every tool and argument that a scenario's criteria, settings and payload name."""
    tools = {*scenario.expected_tools, *scenario.tools} - {EVERY_TOOL}
    tools.update(filter(None, (setting.renamed for setting in scenario.tools.values())))
    names = {_Name(_AGENT, key) for key in scenario.payload}
    for criterion in scenario.file_criteria:
        for part in (criterion, *innermost(criterion)):
            tools |= tools_in(part)
        names.update(_arguments_in(criterion.to_dict()))
    return names | {_Name(tool) for tool in tools}


def _arguments_in(table: Any) -> Iterator[_Name]:
    """Yield the arguments that a criterion's table names, also inside its steps and routes."""
    if isinstance(table, list):
        for item in table:
            yield from _arguments_in(item)
    elif isinstance(table, dict):
        if isinstance(tool := table.get("tool"), str):
            yield from (_Name(tool, path.partition(".")[0]) for path in table.get("args", ()))
        for key, item in table.items():
            if key != "args":
                yield from _arguments_in(item)
