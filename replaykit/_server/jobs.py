"""The page's runs and chats, as the server keeps track of them.

A *job* is a run or a chat. Each has a worker process of its own, in which one of `tasks.py` runs.
A thread of the server receives the worker's events, updates the job's state, and keeps the events
for the browser to follow. Results are sent as they come and are saved here, so a crash in the
worker loses no finished trial or turn.
"""

import functools
import secrets
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Generic, Literal, TypeVar

from attrs import evolve
from starlette.exceptions import HTTPException

from replaykit._errors import ReplaykitError
from replaykit._replay.attempt import CutOff
from replaykit._replay.reporting import assemble_report
from replaykit._run.model import Run, ToolCall, Turn
from replaykit._server import tasks
from replaykit._suite.history import save_report
from replaykit._suite.project import Project
from replaykit._suite.report import Report
from replaykit._suite.trial import Trial
from replaykit._views.data import Data, run_data, scores_data, trial_data
from replaykit._worker import JobOutcome, Worker

_MOST_KEPT = 20


class Job(ABC):
    """A worker process, and the events that it has sent so far."""

    def __init__(self, project: Project, agent: str) -> None:
        self.id, self.agent = secrets.token_hex(6), agent
        self.error: str | None = None
        self.events: list[tuple[str, Data]] = []
        self.ended = threading.Event()
        self._project = project
        self._redactor = project.redactor()
        self._lock = threading.RLock()

    def stop(self) -> None:
        """Ask the worker to end. `ended` is set once it has."""
        self._worker.stop()

    def told(self, event: str) -> list[Data]:
        """Return the data of each event with this name, the oldest first."""
        return [data for name, data in self.events if name == event]

    @abstractmethod
    def data(self) -> Data:
        """Return the job as the routes describe it."""

    @abstractmethod
    def _handle(self, event: str, data: Data) -> None:
        """Update the job with one of the worker's events."""

    @abstractmethod
    def _conclude(self, outcome: JobOutcome) -> None:
        """Set the job's last state, now that its process has gone."""

    def _start(self, task: Callable[..., None], **options: object) -> None:
        job = functools.partial(task, agent=self.agent, root=str(self._project.root), **options)
        self._worker = Worker(job, self._project)
        threading.Thread(target=self._follow, daemon=True).start()

    def _follow(self) -> None:
        """Handle the worker's events until it has gone, and then end the job."""

        def handle(event: str, data: Data) -> None:
            with self._lock:
                self._handle(event, data)

        outcome = JobOutcome("failed", error="The server lost track of the agent's process.")
        try:
            outcome = self._worker.wait(handle)
        finally:
            with self._lock:
                try:
                    if outcome.error:
                        self.error = ReplaykitError(outcome.error, outcome.remedy).for_page()
                    self._conclude(outcome)
                    self.events.append(("end", self.data()))
                finally:
                    self.ended.set()


J = TypeVar("J", bound=Job)


class _Jobs(Generic[J]):
    """The latest few jobs of each agent."""

    def __init__(self) -> None:
        self._by_agent: dict[str, list[J]] = {}
        self._lock = threading.Lock()
        self._is_closed = False

    def of(self, agent: str) -> list[J]:
        """Return an agent's jobs, the newest first."""
        return self._by_agent.get(agent, [])

    def close(self) -> None:
        """Stop every job, wait for them all to end, and refuse new ones."""
        with self._lock:
            self._is_closed = True
        everyone = [job for jobs in self._by_agent.values() for job in jobs]
        for job in everyone:
            job.stop()
        for job in everyone:
            job.ended.wait()

    def _require_open(self) -> None:
        if self._is_closed:
            raise HTTPException(503, "The server is shutting down.")

    def _add(self, job: J) -> J:
        """Keep a new job, and stop and forget the oldest if there are too many."""
        jobs = [job, *self.of(job.agent)]
        for forgotten in jobs[_MOST_KEPT:]:
            forgotten.stop()
        self._by_agent[job.agent] = jobs[:_MOST_KEPT]
        return job


# Runs.

Kind = Literal["replay", "record", "suggest", "improve"]


class RunJob(Job):
    """A replay, a new recording, a suggestion or an improvement that the page has started."""

    def __init__(self, project: Project, agent: str, kind: Kind, options: Data) -> None:
        super().__init__(project, agent)
        self.kind, self.options = kind, options
        self.state = "running"
        """Or `waiting` or `stopping`, and in the end `finished`, `stopped` or `failed`."""
        self.total: int | None = None
        self.trials: list[Trial] = []
        """In the order in which they finished."""
        self.cut_off: list[CutOff] = []
        """The trials that were running when it was stopped."""
        self.report = Report(())
        """Empty until all of its trials are in."""
        self._started = time.monotonic()
        self._start(tasks.run, kind=kind, **options)

    @property
    def is_active(self) -> bool:
        return self.state in ("running", "waiting", "stopping")

    def confirm(self) -> None:
        """Let a run that waits for the user go ahead."""
        with self._lock:
            if self.state != "waiting":
                raise HTTPException(409, f"This run is {self.state}, and waits for nothing.")
            self.state, self._started = "running", time.monotonic()
            self.events.append(("confirmed", {}))
            self._worker.send("go ahead")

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
            "cut_off": list(map(_cut_off_data, self.cut_off)),
            "renewal": next(iter(self.told("renewal")), None),
            "suggested": [name for each in self.told("suggested") for name in each["names"]],
            "improvement": next(reversed(self.told("improvement")), None),
        }

    def _handle(self, event: str, data: Data) -> None:
        if event == "trial":
            self.trials.append(self._as_ours(data["trial"]))
            self.events.append((event, trial_data(data["trial"])))
        elif event == "cut_off":
            self.cut_off = data["trials"]
            self.events.append((event, {"trials": list(map(_cut_off_data, self.cut_off))}))
        elif event == "report":
            self._keep(data["stopped"])
        else:
            if event == "planned":
                self.total, self._started = data["total"], time.monotonic()
            if event == "waiting" and self.state == "running":
                self.state = "waiting"
            self.events.append((event, self._redactor.redact(data)))

    def _as_ours(self, trial: Trial) -> Trial:
        """Return a trial under the name that the page has for the agent, which may be an alias."""
        return evolve(trial, run=evolve(trial.run, agent=self.agent))

    def _conclude(self, outcome: JobOutcome) -> None:
        self._keep("interrupted" if outcome.state == "stopped" else "the process ended early")
        self.state = outcome.state

    def _keep(self, stopped: str | None) -> None:
        """Save the trials as a report, once. *stopped* says why some may be missing.

        A trial that was cut off is kept if it had written. A new recording is no test, and is not.
        """
        trials = [self._as_ours(each.trial) for each in self.cut_off if each.writes]
        if self.kind != "record":
            trials += self.trials
        if self.report.trials or not trials:
            return
        seconds = time.monotonic() - self._started
        stopped = stopped if len(self.trials) != self.total else None
        report = assemble_report(self._project, trials, seconds=seconds, stopped=stopped)
        try:
            report = save_report(self._project, report)
        except ReplaykitError as error:
            self._handle("notice", {"text": f"This replay is not in the history. {error}"})
        self.report = report
        self.events.append(("report", {"id": report.id, "stopped": stopped, **scores_data(report)}))


def _cut_off_data(cut_off: CutOff) -> Data:
    writes = [
        {"name": call.name, "args": call.plain_args, "finished": call.finished, "error": call.error}
        for call in cut_off.writes
    ]
    names = ("scenario", "number", "requested_model")
    return {**{name: getattr(cut_off.trial, name) for name in names}, "writes": writes}


class Runs(_Jobs[RunJob]):
    def start(self, project: Project, agent: str, kind: Kind, options: Data) -> RunJob:
        """Start a run, unless the agent has one that has not ended."""
        with self._lock:
            self._require_open()
            for job in self.of(agent):
                if job.is_active:
                    raise HTTPException(409, "Another run has not ended. Wait, or stop it.")
            return self._add(RunJob(project, agent, kind, options))


# Chats.

REAL_TOOLS = (
    "The agent's tools really execute in a chat. A refund is paid, and an e-mail is sent, "
    "just as for a customer."
)
_MOST_OPEN = 5


class ChatJob(Job):
    """A chat with the agent, of whose finished turns a scenario can be made."""

    def __init__(self, project: Project, agent: str) -> None:
        super().__init__(project, agent)
        self.state = "starting"
        """Then `ready` and `busy` in turn, and in the end `ended` or `failed`."""
        self.run = Run()
        """The turns that have ended."""
        self.asked: str | None = None
        """The message that has no answer yet."""
        self.calls: list[ToolCall] = []
        """The calls that the turn under way has made."""
        self.refusal: str | None = None
        """Why the last message could not be given to the agent."""
        self.spoilt: str | None = None
        """Why the recording cannot be trusted."""
        self.saved_as: str | None = None
        self.draft_name = f"chat-{self.id}"
        self._start(tasks.chat, draft_name=self.draft_name)

    @property
    def is_open(self) -> bool:
        return self.state in ("starting", "ready", "busy")

    @property
    def went_wrong(self) -> bool:
        """Whether a turn raised or was cut short, so that it cannot be a golden."""
        return any(turn.error or turn.partial for turn in self.run.turns)

    def say(self, message: Data) -> None:
        """Start a turn. The answer comes later, as an event."""
        with self._lock:
            if self.state == "busy":
                raise HTTPException(409, "The agent has not answered the last message yet.")
            if not self.is_open or self._worker.is_stopping:
                raise HTTPException(409, "This chat has ended. Start another.")
            self.state, self.refusal, self.calls = "busy", None, []
            self.asked = self._redactor.redact(message["message"] or "")
            self.events.append(("message", {"text": self.asked}))
            self._worker.send(message)

    def finish(self) -> None:
        """Let the agent close its fixtures, and wait until the worker has sent the final run."""
        with self._lock:
            if self.state == "busy":
                raise HTTPException(409, "The agent is still answering. Wait for it to finish.")
            if self.is_open and not self._worker.is_stopping:
                self.state = "ended"
                self._worker.send(None)
        if not self.ended.wait(self._project.settings.timeout):
            self.stop()
            self.ended.wait()

    def data(self) -> Data:
        opened = next(iter(self.told("opened")), {})
        return {
            "id": self.id,
            "state": self.state,
            "error": self.error,
            "refusal": self.refusal,
            "notices": [REAL_TOOLS, *(each["text"] for each in self.told("notice"))],
            "parameters": opened.get("parameters", []),
            "file_parameters": opened.get("file_parameters", []),
            "inputs": opened.get("inputs", []),
            "saved_as": self.saved_as,
            "run": run_data(self.run),
        }

    def _handle(self, event: str, data: Data) -> None:
        if event == "call":
            self.calls.append(data["call"])
            alone = Run((Turn(tool_calls=(data["call"],)),))
            self.events.append((event, run_data(alone)["turns"][0]["tool_calls"][0]))
        elif event in ("turn", "closed"):
            self._take_run(**data)
            if event == "turn":
                self.state = "ready"
        else:
            data = self._redactor.redact(data)
            if event == "opened" and self.state == "starting":
                self.state = "ready"
            if event == "refused":
                self.state, self.refusal = "ready", data["text"]
            self.events.append((event, data))

    def _take_run(self, run: Run, spoilt: str | None) -> None:
        """Replace the run with the worker's latest, and add an event for each new turn."""
        known = len(self.run.turns)
        # Under the name that the page has for the agent, which may be an alias.
        self.run, self.spoilt = evolve(run, agent=self.agent), self._redactor.redact(spoilt)
        self.asked, self.calls = None, []
        self.events += [("turn", turn) for turn in run_data(run)["turns"][known:]]

    def _conclude(self, outcome: JobOutcome) -> None:
        self.state = "failed" if outcome.state == "failed" or self.went_wrong else "ended"


class Chats(_Jobs[ChatJob]):
    def start(self, project: Project, agent: str) -> ChatJob:
        """Start a chat, and end the oldest idle ones to free their processes. Their turns stay."""
        with self._lock:
            self._require_open()
            idle = [chat for chat in self.of(agent) if chat.state == "ready"]
            for chat in idle[_MOST_OPEN - 1 :]:
                chat.stop()
            return self._add(ChatJob(project, agent))
