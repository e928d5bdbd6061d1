"""What a request can reach: the scenarios, reports, threads, runs and chats of one agent."""

import difflib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Literal

from attrs import evolve, frozen
from fastapi import Depends, Path, Request
from starlette.exceptions import HTTPException

from replaykit._assist.effects import ToolEffect, known_tools
from replaykit._errors import UsageError, suggestion
from replaykit._production.threads import Health, Thread, health, read_thread
from replaykit._reports.report import Report
from replaykit._reports.summary import Summary
from replaykit._reports.trial import Trial
from replaykit._runs.model import Run
from replaykit._server.cases import Case
from replaykit._server.notes import noted_warnings
from replaykit._server.processes.chats import ChatProcess, Chats
from replaykit._server.processes.jobs import Job, Jobs
from replaykit._server.workspace import CurrentWorkspace, Workspace
from replaykit._store.history.reports import (
    Result,
    last_results,
    read_report,
    read_trial,
    recent_reports,
)
from replaykit._store.project import Project
from replaykit._store.scenarios import folder_for, is_scenario, scenario_folders

Window = Literal["24h", "7d", "all"]


@frozen
class Evals:
    workspace: Workspace
    agent: str
    jobs: Jobs
    chats: Chats

    @property
    def project(self) -> Project:
        return self.workspace.project

    def cases(self) -> list[Case]:
        return list(filter(self._owns, self.workspace.cases))

    def case(self, wanted: str) -> Case:
        """As it is now, by its id or its name. Neither is ever made into a path."""
        folders = scenario_folders(self.project)
        for name, folder in folders.items():
            if wanted in (name, folder.name):
                if self._owns(case := self.workspace.read_case(name, folder)):
                    return case
                raise HTTPException(404, f"{name} is a scenario of another agent.")
        nearest = difflib.get_close_matches(wanted, folders, n=1)  # There may be too many to list.
        hint = f" {suggestion(wanted, nearest)}" if nearest else ""
        raise HTTPException(404, f"There is no scenario {wanted!r}.{hint}")

    def names(self, wanted: list[str]) -> list[str]:
        """The names of the scenarios with these ids or names."""
        known = {key: case.name for case in self.cases() for key in (case.id, case.name)}
        return [known.get(each) or self.case(each).name for each in wanted]

    def require_free(self, name: str) -> None:
        if is_scenario(folder_for(self.project, name)):
            raise HTTPException(409, f"The scenario {name!r} exists. Pick another name.")

    def last_results(self) -> dict[str, list[Result]]:
        """By scenario. Trials that opened with another message were of another scenario."""
        stored = last_results(self.project, self.agent)
        found = {}
        for case in self.cases():
            results = stored.get(case.name)
            if results and results[0].message == case.message:
                found[case.name] = results
        return found

    def reports(self, limit: int, only_whole: bool = False) -> list[Summary]:
        return recent_reports(self.project, agent=self.agent, limit=limit, only_whole=only_whole)

    def report(self, report_id: int) -> Report:
        """With this agent's trials only."""
        with _or_404():
            report = read_report(self.project, report_id)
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
        """With what could not be looked at. This imports the agent, in a fresh process."""
        with noted_warnings() as notes:
            tools = known_tools(self.project, [self.agent])
        return tools, self.workspace.redactor.redact(notes)

    def health(self, window: Window) -> Health | None:
        return next((h for h in health(self.project, window) if h.agent == self.agent), None)

    def thread(self, thread_id: str) -> tuple[Thread, Run]:
        with _or_404():
            thread, run = read_thread(self.project, thread_id)
        if thread.agent != self.agent:
            raise HTTPException(404, f"Thread {thread.id} is not a thread of {self.agent}.")
        return thread, run

    def job(self, run_id: str) -> Job:
        for job in self.jobs.of(self.agent):
            if job.id == run_id:
                return job
        raise HTTPException(404, f"There is no run {run_id!r}. Past runs are among the reports.")

    def chat(self, chat_id: str) -> ChatProcess:
        for chat in self.chats.of(self.agent):
            if chat.id == chat_id:
                return chat
        raise HTTPException(404, f"There is no chat {chat_id!r}. Chats end with the server.")

    def _owns(self, case: Case) -> bool:
        return case.agent in (self.agent, None)


def _current_evals(
    request: Request,
    workspace: CurrentWorkspace,
    agent_id: Annotated[str, Path(description="The agent's import path.")],
) -> Evals:
    with _or_404():
        workspace.require_agent(agent_id)
    return Evals(workspace, agent_id, request.app.state.jobs, request.app.state.chats)


@contextmanager
def _or_404() -> Iterator[None]:
    try:
        yield
    except UsageError as error:
        raise HTTPException(404, str(error)) from None


CurrentEvals = Annotated[Evals, Depends(_current_evals)]
