"""Which agent the assistance is for, and which scenarios are that agent's."""

from collections.abc import Iterable
from contextlib import suppress

from replaykit._authoring.exchange import named_agents
from replaykit._errors import ScenarioError, UsageError, suggestion
from replaykit._instrument.agents import MARK
from replaykit._replay.driving.targets import Agent
from replaykit._reports.scenario import Scenario
from replaykit._store.project import Project
from replaykit._store.scenarios import read_scenario, scenario_folders


def choose_agent(project: Project, given: Agent | None) -> str:
    """The import path of the agent that was given, or else of the project's own."""
    if isinstance(given, str):
        return given
    if given is not None:
        if not hasattr(given, MARK):
            raise UsageError(f"{given!r} is no agent. Put @replaykit.agent on it.")
        return str(getattr(given, MARK).path(getattr(given, "__self__", None)))
    named = sorted(named_agents(project))
    if project.settings.agent or len(named) == 1:
        return project.settings.agent or named[0]
    problem = f"There are several agents: {', '.join(named)}" if named else "No agent is named"
    raise UsageError(
        f"{problem}. Pass one, as in --agent shop.support:support, "
        "or set agent in [tool.replaykit]."
    )


def require_named_agent(project: Project, agent: str) -> None:
    """For a path that comes from a model or a request: importing it would run its module."""
    if agent not in (named := named_agents(project)):
        raise UsageError(f"This project names no agent {agent!r}. {suggestion(agent, named)}")


def agent_of(scenario: Scenario, project: Project) -> str | None:
    return scenario.agent or project.settings.agent


def readable_scenarios(project: Project) -> Iterable[Scenario]:
    for folder in scenario_folders(project).values():
        with suppress(ScenarioError):
            yield read_scenario(folder)


def scenarios_of(project: Project, agent: str) -> list[Scenario]:
    return [
        each for each in readable_scenarios(project) if agent_of(each, project) in (agent, None)
    ]
