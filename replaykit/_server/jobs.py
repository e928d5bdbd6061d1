"""Runs in progress: a fresh process for each, and what it has told so far."""

import json
import os
import secrets
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from typing import IO, Any, Literal, cast

from attrs import evolve
from starlette.exceptions import HTTPException

from replaykit._errors import ReplaykitError
from replaykit._reports.report import Report, Trial
from replaykit._runs.secrets.redact import Redactor
from replaykit._store.history import save_report
from replaykit._store.packed_trials import trials_from_text
from replaykit._store.project import Project
from replaykit._views.data import Data, scores_data, trial_data

Kind = Literal["replay", "suggest", "improve"]
State = Literal["running", "waiting", "stopping", "finished", "stopped", "failed"]

_PATIENCE_SECONDS = 5
_LOG_READ, _LOG_SHOWN = 2**16, 1200
_KEPT = 20


class Job:
    def __init__(self, project: Project, agent: str, kind: Kind, options: Data) -> None:
        self.id, self.agent, self.kind = secrets.token_hex(6), agent, kind
        self.state: State = "running"
        self.error: str | None = None
        self.total: int | None = None
        self.trials: list[Trial] = []
        """In the order in which they finished."""
        self.report = Report(())
        """Empty until all of its trials are in."""
        self.events: list[tuple[str, Data]] = []
        self.ended = threading.Event()
        self._project = project
        self._redactor = Redactor(project.settings.redact)
        self._outcome: Data | None = None
        self._started = time.monotonic()
        self._lock = threading.RLock()
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "replaykit._server.worker"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
        )
        self._commands = cast(IO[bytes], self._process.stdin)
        self._command({"kind": kind, "agent": agent, "root": str(project.root), **options})
        threading.Thread(target=self._supervise, daemon=True).start()

    def confirm(self) -> None:
        with self._lock:
            if self.state != "waiting":
                raise HTTPException(409, f"This run is {self.state}, and waits for nothing.")
            self.state, self._started = "running", time.monotonic()
            self.events.append(("confirmed", {}))
            self._command("go ahead")

    def stop(self) -> None:
        with self._lock:
            if self.state in ("running", "waiting"):
                self.state = "stopping"
                with suppress(OSError):
                    self._commands.close()
                killer = threading.Timer(_PATIENCE_SECONDS, self._process.kill)
                killer.daemon = True
                killer.start()

    def told(self, event: str) -> list[Data]:
        return [data for name, data in self.events if name == event]

    def data(self) -> Data:
        return {
            "id": self.id,
            "kind": self.kind,
            "state": self.state,
            "error": self.error,
            "notices": [each["text"] for each in self.told("notice")],
            "total": self.total,
            "counts": Report(tuple(self.trials)).counts,
            "report": self.report.id,
            "suggested": [name for each in self.told("suggested") for name in each["names"]],
            "improvement": next(reversed(self.told("improvement")), None),
        }

    def _command(self, data: object) -> None:
        with suppress(OSError):  # It has died, which the supervisor will tell.
            self._commands.write(f"{json.dumps(data)}\n".encode())
            self._commands.flush()

    def _supervise(self) -> None:
        reader = threading.Thread(target=self._read, daemon=True)
        reader.start()
        status = self._process.wait()
        reader.join(_PATIENCE_SECONDS)  # A process that the agent forked may hold the pipe open.
        with self._lock, self._log:
            try:
                self._conclude(status)
            finally:
                self.ended.set()
                with suppress(OSError):
                    self._commands.close()

    def _read(self) -> None:
        with cast(IO[bytes], self._process.stdout) as lines:
            for line in lines:
                try:
                    event, data = json.loads(line)
                except (ValueError, TypeError):  # Empty, or cut short by a crash.
                    continue
                with self._lock:
                    if not self.ended.is_set():
                        self._hear(event, data)

    def _hear(self, event: str, data: Data) -> None:
        if event == "trial":
            [trial] = trials_from_text(data["packed"])
            # Under the name that the page has for the agent, which may be an alias.
            self.trials.append(evolve(trial, run=evolve(trial.run, agent=self.agent)))
            self.events.append((event, trial_data(trial)))
        elif event == "report":
            self._keep(data["stopped"])
        elif event == "done":
            self._outcome = data
        else:
            if event == "planned":
                self.total, self._started = data["total"], time.monotonic()
            if event == "waiting" and self.state == "running":
                self.state = "waiting"
            self.events.append((event, self._redactor.redact(data)))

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

    def _conclude(self, status: int) -> None:
        outcome: dict[str, Any] = self._outcome or {"state": "stopped"}
        if self._outcome is None and self.state != "stopping":
            error = f"The agent's process ended early, with status {status}.\n{self._last_words()}"
            outcome = {"state": "failed", "error": error.strip()}
        self._keep("interrupted" if outcome["state"] == "stopped" else "the process ended early")
        self.error = self._redactor.redact(outcome.get("error"))
        self.state = outcome["state"]
        self.events.append(("end", self.data()))

    def _last_words(self) -> str:
        self._log.seek(max(self._log.seek(0, os.SEEK_END) - _LOG_READ, 0))
        return self._redactor.redact(self._log.read().decode(errors="replace"))[-_LOG_SHOWN:]


class Jobs:
    def __init__(self) -> None:
        self._by_agent: dict[str, list[Job]] = {}
        self._lock = threading.Lock()
        self._is_closed = False

    def of(self, agent: str) -> list[Job]:
        """The newest first."""
        return self._by_agent.get(agent, [])

    def start(self, project: Project, agent: str, kind: Kind, options: Data) -> Job:
        with self._lock:
            earlier = self.of(agent)
            if self._is_closed:
                raise HTTPException(503, "The server is shutting down.")
            if earlier and earlier[0].state in ("running", "waiting", "stopping"):
                raise HTTPException(409, f"Run {earlier[0].id} has not ended. Wait, or stop it.")
            job = Job(project, agent, kind, options)
            self._by_agent[agent] = [job, *earlier][:_KEPT]
            return job

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
        newest = [jobs[0] for jobs in self._by_agent.values()]
        for job in newest:
            job.stop()
        for job in newest:
            job.ended.wait()
