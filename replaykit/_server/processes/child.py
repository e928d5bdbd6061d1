"""The server's side of a worker: its process, and the events that it has told so far.

Commands go to the worker's standard input and events come from its standard output, each as a line
of JSON. Closing the input asks it to end, which is also what happens if the server dies.
"""

import json
import os
import secrets
import subprocess
import sys
import tempfile
import threading
from abc import ABC, abstractmethod
from contextlib import suppress
from typing import IO, Generic, TypeVar, cast

from starlette.exceptions import HTTPException

from replaykit._errors import ReplaykitError
from replaykit._runs.secrets.redact import Redactor
from replaykit._store.project import Project
from replaykit._views.data import Data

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
        self._redactor = Redactor(project.settings.redact)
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
