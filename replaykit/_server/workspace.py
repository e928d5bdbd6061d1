"""The project as one request sees it: its scenarios, and the agents that a request may name.

A request can never choose code by itself. An agent is one that the settings or a scenario name, or
one that has been here before: it was replayed or captured, or a removed scenario was its own. That
way its reports and threads outlive its last scenario.
"""

import threading
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Annotated

from attrs import evolve, frozen
from fastapi import Depends, Request

from replaykit._errors import ReplaykitError, UsageError, suggestion
from replaykit._production.threads import captured_agents
from replaykit._runs.secrets.redact import Redactor
from replaykit._server.cases import Case
from replaykit._store.editing import REMOVED_FOLDER
from replaykit._store.history.reports import replayed_agents
from replaykit._store.project import Project
from replaykit._store.scenarios import scenario_folders

editing = threading.Lock()
"""Held while a request changes the project's files."""


@frozen
class Workspace:
    project: Project

    @cached_property
    def redactor(self) -> Redactor:
        return Redactor(self.project.settings.redact)

    @cached_property
    def cases(self) -> list[Case]:
        """Those of every agent, as they were when this was first asked."""
        return self._read(scenario_folders(self.project))

    @cached_property
    def removed_cases(self) -> list[Case]:
        bin_ = evolve(self.project, root=self.project.state(REMOVED_FOLDER))
        return self._read(scenario_folders(bin_))

    @cached_property
    def named_agents(self) -> set[str]:
        settings = self.project.settings
        named = [settings.agent, *settings.agents, *(case.agent for case in self.cases)]
        return set(filter(None, named))

    @cached_property
    def agents(self) -> list[str]:
        """Those that are named now, and then those that are only remembered."""
        past = set(filter(None, (case.agent for case in self.removed_cases)))
        for find in (replayed_agents, captured_agents):
            with suppress(ReplaykitError):  # The page that needs that file says what is wrong.
                past |= find(self.project)
        return sorted(self.named_agents) + sorted(past - self.named_agents)

    def require_agent(self, agent: str) -> None:
        if agent != self.project.settings.agent and agent not in self.agents:
            hint = suggestion(agent, self.agents)
            raise UsageError(f"This project names no agent {agent!r}. {hint}")

    def read_case(self, name: str, folder: Path) -> Case:
        return Case.read(self.project, self.redactor, name, folder)

    def _read(self, folders: Mapping[str, Path]) -> list[Case]:
        return [self.read_case(name, folder) for name, folder in folders.items()]


def _current_workspace(request: Request) -> Workspace:
    """Read anew for each request, because the settings may have been edited."""
    return Workspace(Project.find(request.app.state.root))


CurrentWorkspace = Annotated[Workspace, Depends(_current_workspace)]
