"""Say once what each tool does.

`known_tools` gathers the tools of a project, from its agents' code, its settings and its
recordings, each with its effect and where that came from. `declare_effects` writes a person's word
into the settings. That counts as a declaration, so a confirmed read really executes in safe mode.
Scenarios keep their own copy of the effects, and no verdict changes.
"""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Literal, TypeAlias

from attrs import define, evolve, field, frozen

from replaykit._assist.survey import survey
from replaykit._authoring.exchange import named_agents
from replaykit._errors import ReplaykitError, ReplaykitWarning, UsageError, suggestion
from replaykit._instrument import registry
from replaykit._instrument.specs import declared_effect
from replaykit._replay.advice import may_run_commands, tools_given_commands
from replaykit._reports.scenario import EVERY_TOOL, Scenario
from replaykit._runs.model import Effect, Run, all_calls
from replaykit._store.declarations import save_effects
from replaykit._store.history.reports import last_trials
from replaykit._store.project import DeclaredEffect, Project
from replaykit._store.scenarios import read_scenario, scenario_folders
from replaykit.criteria._meaning.effects import guess_effect

Source: TypeAlias = Literal["code", "settings", "recording", "scenario", "guess"]

CONSEQUENCE = "A confirmed read will really execute in safe mode."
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
        return self.is_guess and not self.runs_commands


def known_tools(
    project: Project, agents: Iterable[str] | None = None, wanted: Iterable[str] = ()
) -> list[ToolEffect]:
    """The project's tools, by name. It warns of an agent or a scenario that cannot be read.

    Each of the *agents*, by default all that the project names, is imported in a process of its
    own, where no write can execute. A *wanted* tool that is still unknown, such as a dispatcher's,
    is looked for in the last replay of each scenario.
    """
    sightings = _Sightings()
    for agent in sorted(named_agents(project) if agents is None else agents):
        try:
            sightings.add_code(survey(agent, project).tools)
        except ReplaykitError as error:
            _warn(f"the tools of {agent} are known only from recordings: {error}")
    for name, folder in scenario_folders(project).items():
        try:
            sightings.add_scenario(read_scenario(folder))
        except ReplaykitError as error:
            _warn(f"the tools of {name} are left out: {error}")
    if missing := set(wanted) - sightings.by_name.keys():
        sightings.add_from_trials(missing, project)
    names = sorted({*sightings.by_name, *project.settings.effects})
    return [sightings.effect_of(name, project) for name in names]


def effects_in_code(agent: str | None, project: Project) -> dict[str, Effect | None]:
    """What an agent's code declares today. It warns, and gives none, if that cannot be imported."""
    if agent is None:
        return {}
    try:
        tools = survey(agent, project).tools
    except ReplaykitError as error:
        _warn(f"the tools of {agent} are known only from recordings: {error}")
        return {}
    return {name: tool.info.effect for name, tool in tools.items()}


def tools_called_in(run: Run, project: Project) -> list[ToolEffect]:
    """For a run that this process has just recorded."""
    sightings = _Sightings()
    sightings.add_code(registry.TOOLS)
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
    save_effects(project, effects)


def _objection(tool: ToolEffect, effect: str) -> str | None:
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
    def __init__(self) -> None:
        self.by_name: dict[str, _Sighting] = {}

    def add_code(self, tools: Mapping[str, registry.KnownTool]) -> None:
        for name, tool in tools.items():
            seen = self._of(name)
            seen.is_in_code = True
            seen.description = tool.info.description or seen.description
            seen.parameters |= tool.all_parameters
            if seen.in_code != "write":  # Two agents may each have a tool of that name.
                seen.in_code = tool.info.effect or seen.in_code

    def add_scenario(self, scenario: Scenario) -> None:
        self.add_run(scenario.basis, scenario)
        for run in scenario.accepted:
            self.add_replayed(run, scenario)
        for name, setting in scenario.tools.items():
            if setting.effect and name != EVERY_TOOL:
                self._of(scenario.current_name(name)).in_scenarios.add(setting.effect)

    def add_from_trials(self, tools: set[str], project: Project) -> None:
        replayed = _Sightings()
        for trial in last_trials(project):
            replayed.add_replayed(trial.run)
        for name in tools & replayed.by_name.keys():
            self.by_name[name] = replayed.by_name[name]

    def add_replayed(self, run: Run, scenario: Scenario | None = None) -> None:
        """Its effects are the scenario's, and no declarations."""
        tools = {name: evolve(info, effect=None) for name, info in run.tools.items()}
        self.add_run(evolve(run, tools=tools), scenario)

    def add_run(self, run: Run, scenario: Scenario | None = None) -> None:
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
