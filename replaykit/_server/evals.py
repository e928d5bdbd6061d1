"""What a request can reach: the scenarios, reports and threads of one agent that is named."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Literal

from attrs import evolve, frozen
from fastapi import Depends, Path, Request
from starlette.exceptions import HTTPException

from replaykit._assist.agents import require_named_agent
from replaykit._errors import UsageError, suggestion
from replaykit._production.threads import Health, Thread, health, read_thread
from replaykit._reports.report import Report, Trial
from replaykit._reports.summary import Summary
from replaykit._runs.model import Run
from replaykit._server.cases import Case
from replaykit._server.jobs import Job, Jobs
from replaykit._store.history import read_report, read_trial, recent_reports
from replaykit._store.project import Project
from replaykit._store.scenarios import scenario_folders

Window = Literal["24h", "7d", "all"]


@frozen
class Evals:
    project: Project
    agent: str
    jobs: Jobs

    def cases(self) -> list[Case]:
        folders = scenario_folders(self.project).items()
        return [case for each in folders if self._owns(case := Case.read(self.project, *each))]

    def case(self, wanted: str) -> Case:
        """By its id or its name. Neither is ever made into a path."""
        folders = scenario_folders(self.project)
        for name, folder in folders.items():
            if wanted in (name, folder.name):
                if self._owns(case := Case.read(self.project, name, folder)):
                    return case
                raise HTTPException(404, f"{name} is a scenario of another agent.")
        raise HTTPException(404, f"There is no scenario {wanted!r}. {suggestion(wanted, folders)}")

    def reports(self, limit: int) -> list[Summary]:
        return recent_reports(self.project, agent=self.agent, limit=limit)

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

    def health(self, window: Window) -> Health | None:
        return next((h for h in health(self.project, window) if h.agent == self.agent), None)

    def thread(self, thread_id: str) -> tuple[Thread, Run]:
        with _or_404():
            thread, run = read_thread(self.project, thread_id)
        if thread.agent != self.agent:
            raise HTTPException(404, f"Thread {thread.id} is not a thread of {self.agent}.")
        return thread, run

    def job(self, run_id: str) -> Job:
        if job := next((each for each in self.jobs.of(self.agent) if each.id == run_id), None):
            return job
        raise HTTPException(404, f"There is no run {run_id!r}. Past runs are among the reports.")

    def _owns(self, case: Case) -> bool:
        return case.agent in (self.agent, None)


def current_project(request: Request) -> Project:
    """Read anew for each request, because its settings may have been edited."""
    return Project.find(request.app.state.root)


def _current_evals(
    request: Request, agent_id: Annotated[str, Path(description="The agent's import path.")]
) -> Evals:
    project = current_project(request)
    with _or_404():
        require_named_agent(project, agent_id)
    return Evals(project, agent_id, request.app.state.jobs)


@contextmanager
def _or_404() -> Iterator[None]:
    try:
        yield
    except UsageError as error:
        raise HTTPException(404, str(error)) from None


CurrentProject = Annotated[Project, Depends(current_project)]
CurrentEvals = Annotated[Evals, Depends(_current_evals)]
