"""Tell whether a worker process is still alive.

A process id means nothing from another container, and is reused. So a worker holds a lock on a
file of its own, which the system lets go of however it dies. SQLite takes that lock on any system.
"""

import sqlite3
import uuid
from contextlib import closing, suppress
from pathlib import Path

from replaykit._store.project import Project

_FOLDER = "workers"


class Presence:
    """This process's sign of life."""

    def __init__(self, project: Project) -> None:
        self.worker = uuid.uuid4().hex
        self._project = project
        self._held: sqlite3.Connection | None = None

    def show(self) -> None:
        """Take the lock, anew if someone has deleted its file."""
        if self._held and _file(self._project, self.worker).exists():
            return
        self.withdraw()
        self._project.make_state(_FOLDER).mkdir(exist_ok=True)
        path = _file(self._project, self.worker)
        held = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
        held.execute("PRAGMA journal_mode = OFF")
        held.execute("BEGIN EXCLUSIVE")
        self._held = held

    def withdraw(self) -> None:
        if self._held:
            self._held.close()
            self._held = None
            forget(self._project, self.worker)


def is_dead(project: Project, worker: str) -> bool:
    """False whenever we cannot tell."""
    path = _file(project, worker)
    try:
        with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True, timeout=0)) as db:
            db.execute("PRAGMA schema_version")
    except sqlite3.Error:
        with suppress(OSError):
            return not path.exists()
        return False
    return True


def forget(project: Project, worker: str) -> None:
    with suppress(OSError):
        _file(project, worker).unlink()


def _file(project: Project, worker: str) -> Path:
    return project.state(_FOLDER) / f"{worker}.lock"
