"""A run that the page started: a replay, a suggestion or an improvement.

The worker sends each trial as it ends, and the report is saved here, so that a crash over there
loses no trial that had finished.
"""

import time
from typing import Literal

from attrs import evolve
from starlette.exceptions import HTTPException

from replaykit._errors import ReplaykitError
from replaykit._reports.report import Report
from replaykit._reports.trial import Trial
from replaykit._server.processes.child import Child, Children
from replaykit._store.history.packed_trials import trials_from_text
from replaykit._store.history.reports import save_report
from replaykit._store.project import Project
from replaykit._views.data import Data, scores_data, trial_data

Kind = Literal["replay", "suggest", "improve"]


class Job(Child):
    def __init__(self, project: Project, agent: str, kind: Kind, options: Data) -> None:
        super().__init__(project, agent)
        self.kind, self.options = kind, options
        self.state = "running"
        """Or `waiting` or `stopping`, and in the end `finished`, `stopped` or `failed`."""
        self.total: int | None = None
        self.trials: list[Trial] = []
        """In the order in which they finished."""
        self.report = Report(())
        """Empty until all of its trials are in."""
        self._started = time.monotonic()
        self._spawn("run_worker", {"kind": kind, **options})

    @property
    def is_active(self) -> bool:
        return self.state in ("running", "waiting", "stopping")

    def confirm(self) -> None:
        with self._lock:
            if self.state != "waiting":
                raise HTTPException(409, f"This run is {self.state}, and waits for nothing.")
            self.state, self._started = "running", time.monotonic()
            self.events.append(("confirmed", {}))
            self._command("go ahead")

    def stop(self) -> None:
        with self._lock:
            if self.is_active:
                self.state = "stopping"
            super().stop()

    def data(self) -> Data:
        return {
            "id": self.id,
            "kind": self.kind,
            "state": self.state,
            "error": self.error,
            "notices": [each["text"] for each in self.told("notice")],
            "total": self.total,
            "writes_for_real": any(each["writes_for_real"] for each in self.told("planned")),
            "counts": Report(tuple(self.trials)).counts,
            "report": self.report.id,
            "cut_off": next(reversed(self.told("cut_off")), {"trials": []})["trials"],
            "suggested": [name for each in self.told("suggested") for name in each["names"]],
            "improvement": next(reversed(self.told("improvement")), None),
        }

    def _hear(self, event: str, data: Data) -> None:
        if event == "trial":
            [trial] = trials_from_text(data["packed"])
            # Under the name that the page has for the agent, which may be an alias.
            self.trials.append(evolve(trial, run=evolve(trial.run, agent=self.agent)))
            self.events.append((event, trial_data(trial)))
        elif event == "report":
            self._keep(data["stopped"])
        else:
            if event == "planned":
                self.total, self._started = data["total"], time.monotonic()
            if event == "waiting" and self.state == "running":
                self.state = "waiting"
            self.events.append((event, self._redactor.redact(data)))

    def _conclude(self, outcome: str) -> None:
        self._keep("interrupted" if outcome == "stopped" else "the process ended early")
        self.state = outcome

    def _keep(self, stopped: str | None) -> None:
        if self.report.trials or not self.trials:
            return
        trials = sorted(self.trials, key=lambda t: (t.scenario, t.requested_model or "", t.number))
        seconds = time.monotonic() - self._started
        stopped = stopped if len(trials) != self.total else None
        report = Report(tuple(trials), seconds=seconds, stopped=stopped)
        try:
            report = save_report(self._project, report)
        except ReplaykitError as error:
            self._hear("notice", {"text": f"This replay is not in the history. {error}"})
        self.report = report
        self.events.append(("report", {"id": report.id, "stopped": stopped, **scores_data(report)}))


class Jobs(Children[Job]):
    def start(self, project: Project, agent: str, kind: Kind, options: Data) -> Job:
        """An agent has one run at a time."""
        with self._lock:
            self._require_open()
            for job in self.of(agent):
                if job.is_active:
                    raise HTTPException(409, f"Run {job.id} has not ended. Wait, or stop it.")
            return self._add(Job(project, agent, kind, options))
