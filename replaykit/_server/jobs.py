"""The server's side of a worker: its process, and the events that it has told so far.

Commands go to the worker's standard input and events come from its standard output, each as a line
of JSON. Closing the input asks it to end, which is also what happens if the server dies.
"""

import base64
import json
import os
import secrets
import subprocess
import sys
import tempfile
import threading
import time
from abc import ABC, abstractmethod
from contextlib import suppress
from typing import IO, Generic, Literal, TypeVar, cast

from attrs import evolve
from starlette.exceptions import HTTPException

from replaykit._errors import ReplaykitError
from replaykit._run.model import Run, ToolCall
from replaykit._suite.history import save_report, trials_from_text
from replaykit._suite.project import Project
from replaykit._suite.recordings import unpack_run
from replaykit._suite.report import Report
from replaykit._suite.trial import Trial
from replaykit._views.data import Data, run_data, scores_data, trial_data

_PATIENCE_SECONDS = 5
_LOG_READ, _LOG_SHOWN = 2**16, 1200
_KEPT = 20


class Child(ABC):
    def __init__(self, project: Project, agent: str) -> None:
        self.id, self.agent = secrets.token_hex(6), agent
        self.error: str | None = None
        self.events: list[tuple[str, Data]] = []
        self.ended = threading.Event()
        self._project = project
        self._redactor = project.redactor()
        self._lock = threading.RLock()
        self._outcome: Data | None = None
        self._is_dismissed = False

    def stop(self) -> None:
        """Ask it to end, and kill it if it has not done so in time."""
        with self._lock:
            if self._is_dismissed or self.ended.is_set():
                return
            self._is_dismissed = True
            with suppress(OSError):
                self._commands.close()
            killer = threading.Timer(_PATIENCE_SECONDS, self._process.kill)
            killer.daemon = True
            killer.start()

    def told(self, event: str) -> list[Data]:
        return [data for name, data in self.events if name == event]

    @abstractmethod
    def data(self) -> Data:
        """What the routes say about it."""

    @abstractmethod
    def _hear(self, event: str, data: Data) -> None:
        """Take in one of the worker's events."""

    @abstractmethod
    def _conclude(self, outcome: str) -> None:
        """The process has gone. It `finished`, `failed` or was `stopped`."""

    def _spawn(self, module: str, task: Data) -> None:
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", f"{__package__}.{module}"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
        )
        self._commands = cast(IO[bytes], self._process.stdin)
        self._command({"agent": self.agent, "root": str(self._project.root), **task})
        threading.Thread(target=self._supervise, daemon=True).start()

    def _command(self, data: object) -> None:
        with suppress(OSError):  # It has died, which `_supervise` will tell.
            self._commands.write(f"{json.dumps(data)}\n".encode())
            self._commands.flush()

    def _supervise(self) -> None:
        reader = threading.Thread(target=self._read, daemon=True)
        reader.start()
        status = self._process.wait()
        reader.join(_PATIENCE_SECONDS)  # A process that the agent forked may hold the pipe open.
        with self._lock, self._log:
            try:
                outcome = self._outcome or self._silent_outcome(status)
                self.error = self._redactor.redact(outcome.get("error"))
                self._conclude(outcome["state"])
                self.events.append(("end", self.data()))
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
                    self._take(event, data)

    def _take(self, event: str, data: Data) -> None:
        try:
            if event == "done":
                self._outcome = self._outcome or data
            elif not self.ended.is_set():
                self._hear(event, data)
        except ReplaykitError as error:  # What we cannot follow must not go on unseen.
            self._outcome = {"state": "failed", "error": str(error)}
            self.stop()

    def _silent_outcome(self, status: int) -> Data:
        """For a process that did not say how it ended."""
        if self._is_dismissed:
            return {"state": "stopped"}
        self._log.seek(max(self._log.seek(0, os.SEEK_END) - _LOG_READ, 0))
        last_words = self._redactor.redact(self._log.read().decode(errors="replace"))[-_LOG_SHOWN:]
        error = f"The agent's process ended early, with status {status}.\n{last_words}"
        return {"state": "failed", "error": error.strip()}


C = TypeVar("C", bound=Child)


class Children(Generic[C]):
    """The latest few of each agent."""

    def __init__(self) -> None:
        self._by_agent: dict[str, list[C]] = {}
        self._lock = threading.Lock()
        self._is_closed = False

    def of(self, agent: str) -> list[C]:
        """The newest first."""
        return self._by_agent.get(agent, [])

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
        everyone = [child for children in self._by_agent.values() for child in children]
        for child in everyone:
            child.stop()
        for child in everyone:
            child.ended.wait()

    def _require_open(self) -> None:
        if self._is_closed:
            raise HTTPException(503, "The server is shutting down.")

    def _add(self, child: C) -> C:
        children = [child, *self.of(child.agent)]
        for forgotten in children[_KEPT:]:
            forgotten.stop()
        self._by_agent[child.agent] = children[:_KEPT]
        return child


# A run that the page started: a replay, a suggestion or an improvement.
#
# The worker sends each trial as it ends, and the report is saved here, so that a crash over there
# loses no trial that had finished.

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


# A chat with the agent, from which a scenario can be made.
#
# The worker sends the whole run after each turn, and the scenario is made of that here. So the
# finished turns can still be saved after the agent has raised, or its process has crashed.

REAL_TOOLS = (
    "The agent's tools really execute in a chat. A refund is paid, and an e-mail is sent, "
    "just as for a customer."
)
_MOST_OPEN = 5


class ChatProcess(Child):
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
        self._spawn("chat_worker", {"draft_name": self.draft_name})

    @property
    def is_open(self) -> bool:
        return self.state in ("starting", "ready", "busy")

    @property
    def went_wrong(self) -> bool:
        """Whether a turn raised or was cut short, so that it cannot be a golden."""
        return any(turn.error or turn.partial for turn in self.run.turns)

    def say(self, message: Data) -> None:
        with self._lock:
            if self.state == "busy":
                raise HTTPException(409, "The agent has not answered the last message yet.")
            if not self.is_open or self._is_dismissed:
                raise HTTPException(409, "This chat has ended. Start another.")
            self.state, self.refusal, self.calls = "busy", None, []
            self.asked = self._redactor.redact(message["message"] or "")
            self.events.append(("message", {"text": self.asked}))
            self._command(message)

    def finish(self) -> None:
        """End the conversation in good order, and wait for the last word on what happened in it."""
        with self._lock:
            if self.state == "busy":
                raise HTTPException(409, "The agent is still answering. Wait for it to finish.")
            if self.is_open and not self._is_dismissed:
                self.state = "ended"
                self._command(None)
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
            "saved_as": self.saved_as,
            "run": run_data(self.run),
        }

    def _hear(self, event: str, data: Data) -> None:
        if event == "call":
            alone = _unpacked(data)
            self.calls += alone.tool_calls
            self.events.append((event, run_data(alone)["turns"][0]["tool_calls"][0]))
        elif event in ("turn", "closed"):
            self._take_run(_unpacked(data), data["spoilt"])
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
        known = len(self.run.turns)
        # Under the name that the page has for the agent, which may be an alias.
        self.run, self.spoilt = evolve(run, agent=self.agent), self._redactor.redact(spoilt)
        self.asked, self.calls = None, []
        self.events += [("turn", turn) for turn in run_data(run)["turns"][known:]]

    def _conclude(self, outcome: str) -> None:
        self.state = "failed" if outcome == "failed" or self.went_wrong else "ended"


class Chats(Children[ChatProcess]):
    def start(self, project: Project, agent: str) -> ChatProcess:
        """Each chat holds a process, so the oldest idle ones are ended. They can still be saved."""
        with self._lock:
            self._require_open()
            idle = [chat for chat in self.of(agent) if chat.state == "ready"]
            for chat in idle[_MOST_OPEN - 1 :]:
                chat.stop()
            return self._add(ChatProcess(project, agent))


def _unpacked(data: Data) -> Run:
    return unpack_run(base64.b64decode(data["packed"]), "A chat")
