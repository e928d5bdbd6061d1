"""What a request can reach: the project, and one agent's part of it.

A route gets a `ProjectView` or an agent's `Evals` as a dependency. Both are made anew for each
request, because people and git change the files too. Whatever belongs to another agent is a 404.

A request can never choose code by itself. Its agent must be one that the settings or a scenario
name, or one that has been here before: it was replayed or captured, or a removed scenario was its
own. That way its reports and threads outlive its last scenario.
"""

import difflib
import hashlib
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Annotated, Literal

import fastapi
from attrs import evolve, frozen
from fastapi import Depends, Request
from starlette.exceptions import HTTPException

from replaykit._assist.effects import ToolEffect, known_tools, misspellings
from replaykit._authoring.accept import Acceptance, open_failures, plan_acceptance, risk_of
from replaykit._authoring.exchange import named_checks, require_named_checks
from replaykit._errors import ReplaykitError, UsageError, suggestion
from replaykit._production.threads import Health, Thread, captured_agents, health, read_thread
from replaykit._run.model import Run
from replaykit._run.redaction import Redactor
from replaykit._server.answers import noted_warnings
from replaykit._server.cases import Case, stamp_of
from replaykit._server.jobs import ChatJob, Chats, RunJob, Runs
from replaykit._suite.causes import Group
from replaykit._suite.editor import ScenarioEditor, edit_scenario, removed_scenarios
from replaykit._suite.history import (
    HISTORY_FILE,
    Result,
    last_results,
    read_report,
    read_trial,
    recent_reports,
    replayed_agents,
)
from replaykit._suite.project import Project
from replaykit._suite.report import Report, Summary
from replaykit._suite.scenario import Scenario
from replaykit._suite.scenario_file import (
    folder_for,
    is_scenario,
    scenario_folders,
    scenario_in,
)
from replaykit._suite.trial import Trial
from replaykit.criteria._criterion import is_pure

editing = threading.Lock()
"""Held while a request changes the project's files."""


@frozen
class ProjectView:
    """The project as one request sees it: its scenarios, and the agents that it may name."""

    project: Project

    @cached_property
    def redactor(self) -> Redactor:
        return self.project.redactor()

    @cached_property
    def cases(self) -> list[Case]:
        """The scenarios of every agent, as they were when this was first asked."""
        return [self.read_case(*each) for each in scenario_folders(self.project).items()]

    @cached_property
    def removed_cases(self) -> list[Case]:
        """The scenarios that were deleted or replaced, the latest first."""
        kept = removed_scenarios(self.project)
        return [self.read_case(name, folder) for folder, name in kept.items()]

    @cached_property
    def named_agents(self) -> set[str]:
        """The agents that the settings or a scenario name."""
        in_files = (case.agent for case in self.cases)
        return self.project.settings.named_agents.union(filter(None, in_files))

    @cached_property
    def agents(self) -> list[str]:
        """The agents that are named now, and then those that are only remembered."""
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


def _current_project(request: Request) -> ProjectView:
    """Read the project anew for each request, because the settings may have been edited."""
    return ProjectView(Project.find(request.app.state.root))


CurrentProject = Annotated[ProjectView, Depends(_current_project)]


# One agent's part of the project.

Window = Literal["24h", "7d", "all"]


@frozen
class Evals:
    """The scenarios, reports, threads, runs and chats of one agent."""

    view: ProjectView
    agent: str
    runs: Runs
    chats: Chats

    @property
    def project(self) -> Project:
        return self.view.project

    def cases(self) -> list[Case]:
        return list(filter(self._owns, self.view.cases))

    def removed_cases(self) -> list[Case]:
        return list(filter(self._owns, self.view.removed_cases))

    def case(self, wanted: str) -> Case:
        """Return a scenario as it is now, by its id or its name. Neither is made into a path."""
        folders = scenario_folders(self.project)
        for name, folder in folders.items():
            if wanted in (name, folder.name):
                if self._owns(case := self.view.read_case(name, folder)):
                    return case
                raise HTTPException(404, f"{name} is a scenario of another agent.")
        nearest = difflib.get_close_matches(wanted, folders, n=1)  # There may be too many to list.
        hint = f" {suggestion(wanted, nearest)}" if nearest else ""
        raise HTTPException(404, f"There is no scenario {wanted!r}.{hint}")

    def names(self, wanted: list[str]) -> list[str]:
        """Return the names of the scenarios with these ids or names."""
        known = {key: case.name for case in self.cases() for key in (case.id, case.name)}
        return [known.get(each) or self.case(each).name for each in wanted]

    def require_free(self, name: str) -> None:
        """Raise a 409 if a scenario has this name already."""
        if is_scenario(folder_for(self.project, name)):
            raise HTTPException(409, f"The scenario {name!r} exists. Pick another name.")

    def last_results(self) -> dict[str, list[Result]]:
        """Return the results of each scenario's last run.

        Trials that opened with another message were of an earlier scenario with that name.
        """
        stored = last_results(self.project, self.agent)
        found = {}
        for case in self.cases():
            results = stored.get(case.name)
            if results and results[0].message == case.message:
                found[case.name] = results
        return found

    def reports(self, limit: int | None = None, only_whole: bool = False) -> list[Summary]:
        """Summarise the agent's latest reports, or with no *limit* all that are kept."""
        limit = limit or self.project.settings.keep_reports
        return recent_reports(self.project, agent=self.agent, limit=limit, only_whole=only_whole)

    def report(self, report_id: int) -> Report:
        """Return a report, with this agent's trials only."""
        with _or_404(f"There is no report {report_id}. Only the latest are kept."):
            report = _read_history(read_report, self.project, report_id)
        if not (own := tuple(t for t in report.trials if t.run.agent == self.agent)):
            raise HTTPException(404, f"Report {report_id} has no trial of {self.agent}.")
        return evolve(report, trials=own)

    def trial(self, trial_id: int) -> Trial:
        with _or_404():
            trial = read_trial(self.project, trial_id)
        if trial.run.agent != self.agent:
            raise HTTPException(404, f"Trial {trial_id} is not a trial of {self.agent}.")
        return trial

    def tools(self) -> tuple[list[ToolEffect], list[str]]:
        """Return the agent's tools, and notes on what could not be looked at.

        This imports the agent, in a fresh process.
        """
        cases = self.view.cases
        readable = [case.scenario for case in cases if case.scenario]
        with noted_warnings() as notes:
            tools = known_tools(self.project, [self.agent], scenarios=readable)
        notes += [f"the tools of {c.name} are left out: {c.problem}" for c in cases if c.problem]
        return tools, self.view.redactor.redact(notes)

    def health(self, window: Window) -> Health | None:
        """Return how the agent has done in production, or None if nothing was captured."""
        return next((h for h in health(self.project, window) if h.agent == self.agent), None)

    def thread(self, thread_id: str) -> tuple[Thread, Run]:
        with _or_404(f"There is no captured thread {thread_id!r}. Old ones are not kept."):
            thread, run = read_thread(self.project, thread_id)
        if thread.agent != self.agent:
            raise HTTPException(404, f"Thread {thread.id} is not a thread of {self.agent}.")
        return thread, run

    def job(self, run_id: str) -> RunJob:
        for job in self.runs.of(self.agent):
            if job.id == run_id:
                return job
        raise HTTPException(404, f"There is no run {run_id!r}. Past runs are among the reports.")

    def chat(self, chat_id: str) -> ChatJob:
        for chat in self.chats.of(self.agent):
            if chat.id == chat_id:
                return chat
        raise HTTPException(404, f"There is no chat {chat_id!r}. Chats end with the server.")

    def _owns(self, case: Case) -> bool:
        return case.agent in (self.agent, None)


def _current_evals(
    request: Request,
    view: CurrentProject,
    agent_id: Annotated[str, fastapi.Path(description="The agent's import path.")],
) -> Evals:
    with _or_404():
        view.require_agent(agent_id)
    return Evals(view, agent_id, request.app.state.runs, request.app.state.chats)


def _read_history(
    read: Callable[..., Report], project: Project, *args: int, depends_on: object = None
) -> Report:
    """Return `read(project, *args)`, or its last result if the history has not changed since.

    Unpacking thousands of trials takes seconds, and each page of a report needs them all.
    """
    return _cached_report(read, project, args, (stamp_of(project.state(HISTORY_FILE)), depends_on))


@lru_cache(maxsize=3)  # Two reports to compare, and the open failures.
def _cached_report(
    read: Callable[..., Report], project: Project, args: tuple[int, ...], stamp: object
) -> Report:
    return read(project, *args)


@contextmanager
def _or_404(text: str = "") -> Iterator[None]:
    """Turn a UsageError inside the block into a 404, with this text in place of its own."""
    try:
        yield
    except UsageError as error:
        raise HTTPException(404, text or error.for_page()) from None


CurrentEvals = Annotated[Evals, Depends(_current_evals)]


# Accepting failures.


@frozen
class Proposal:
    """A group of failures with one cause, and what accepting them would change."""

    group: Group
    plan: Acceptance

    @property
    def risk(self) -> str | None:
        """What makes accepting them risky, if anything does."""
        return risk_of(self.plan.accepted.values())

    @property
    def version(self) -> str:
        """A digest of the changes, so that nobody confirms what they have not seen."""
        changes = [(name, str(each)) for name, each in self.plan.accepted.items()]
        return hashlib.sha256(ascii(changes).encode()).hexdigest()[:16]


def open_failures_of(evals: Evals) -> Report:
    """Return the agent's failures in each scenario's last run that have not been settled since."""
    current = {each.trial_id for results in evals.last_results().values() for each in results}
    stamps = tuple(case.stamp for case in evals.view.cases)
    failures = _read_history(open_failures, evals.project, depends_on=stamps)
    return evolve(failures, trials=tuple(t for t in failures.trials if t.id in current))


def proposal_for(evals: Evals, cause: str) -> Proposal:
    """Plan accepting the open failures whose group has the id *cause*."""
    for group in open_failures_of(evals).groups:
        if group.id == cause:
            return Proposal(group, plan_acceptance(evals.project, group.trials))
    raise HTTPException(
        404, "No open failure has that cause. It was accepted, or a later run no longer has it."
    )


# Saving a scenario's file.


class Misspelt(UsageError):
    """The edit names a tool or an argument that the agent does not seem to have."""


def save_edit(
    evals: Evals, case: Case, edit: Callable[[ScenarioEditor], None], force: bool = False
) -> Case:
    """Make an edit and save it. The new text can name only code that the project names already.

    Args:
        force: Save it even if a tool or an argument seems to be misspelt.
    """
    with edit_scenario(case.folder, seen=case.text) as editor:
        edit(editor)
        file = editor.file
        if file.keys.workspace or not all(is_pure(entry.criterion) for entry in file.entries):
            require_named_checks(file, named_checks(evals.project))
        if file.keys.agent is not None:
            evals.view.require_agent(file.keys.agent)
        if not force:
            require_spelling(evals, case.scenario, scenario_in(case.folder, file, case.project))
    return evals.view.read_case(case.name, case.folder)  # It may be another agent's now.


def require_spelling(evals: Evals, old: Scenario | None, new: Scenario) -> None:
    """Raise if *new* brings in the name of a tool or an argument that the agent does not have."""
    if found := misspellings(evals.project, new.agent or evals.agent, old, new):
        raise Misspelt("\n".join([*found, "Nothing was saved."]))
