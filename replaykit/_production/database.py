"""Write what production has captured, in one SQLite file that all its workers share.

It holds counts by the minute, the turns that were kept, and what each worker is running now. That
last is how the runs of a worker that was killed come to be counted. Each write also keeps the file
within its limits, by deleting the oldest turns.
"""

import hashlib
import sqlite3
import time
import uuid
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Literal, NamedTuple, TypeAlias

from attrs import define, field, frozen

from replaykit._suite.migrate import FORMAT, require_format
from replaykit._suite.project import Project

FILE = "capture.db"
ID_BYTES = 8
DAY = 24 * 60 * 60
Outcome: TypeAlias = Literal["ok", "failed", "died", "cancelled"]
Counts: TypeAlias = dict[tuple[str, int, str], tuple[int, float]]
"""Runs and their seconds, by agent, by the minute they began, and by outcome or `dropped`."""

_DAYS_BY_THE_MINUTE = 8
LONGEST_MESSAGE = 200
"""How much of a turn's message is kept beside its run, for lists to show."""
_SCHEMA = f"""
PRAGMA auto_vacuum = FULL;
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS counts (
    agent TEXT, minute INTEGER, outcome TEXT, runs INTEGER NOT NULL, seconds REAL NOT NULL,
    PRIMARY KEY (minute, agent, outcome)
) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS workers (id TEXT PRIMARY KEY);
CREATE TABLE IF NOT EXISTS running (worker TEXT, agent TEXT, thread TEXT, started REAL);
CREATE TABLE IF NOT EXISTS turns (
    agent TEXT NOT NULL,
    thread TEXT NOT NULL,
    started REAL NOT NULL,
    outcome TEXT NOT NULL,
    whole INTEGER NOT NULL,
    message TEXT,
    run BLOB,
    leftovers BLOB
);
CREATE INDEX IF NOT EXISTS turns_by_thread ON turns (thread, started);
CREATE INDEX IF NOT EXISTS turns_by_age ON turns (started);
PRAGMA user_version = {FORMAT};
COMMIT;
"""
_ADD_COUNTS = """
INSERT INTO counts {} ON CONFLICT (minute, agent, outcome)
DO UPDATE SET runs = runs + excluded.runs, seconds = seconds + excluded.seconds
"""


def thread_digest(agent: str, conversation: str) -> bytes:
    """Return what is stored in place of the application's own id of a conversation."""
    return hashlib.blake2b(f"{agent}\n{conversation}".encode(), digest_size=ID_BYTES).digest()


class Begun(NamedTuple):
    """The start of a production run."""

    agent: str
    thread: str
    """A digest: the application's own id may be a secret."""
    started: float

    @property
    def minute(self) -> int:
        return int(self.started // 60)


class StoredTurn(NamedTuple):
    """A row of the `turns` table. One without a run marks a gap in its thread."""

    begun: Begun
    outcome: Outcome
    whole: bool = False
    """Whether nothing of it is missing, and the other turns of its thread are kept too."""
    message: str | None = None
    run: bytes | None = None
    leftovers: bytes | None = None
    """What the caller held at its end, from which the next turn's history may come."""


@frozen
class Limits:
    """The size of the store, and the age of a turn, beyond which turns are deleted."""

    size: float
    """In bytes."""
    age: float
    """In seconds."""


@define
class Batch:
    """One worker's news. It is saved entirely or not at all, so no run is counted twice."""

    counts: Counts = field(factory=dict)
    running: list[Begun] = field(factory=list)
    turns: list[StoredTurn] = field(factory=list)


def save_batch(project: Project, worker: str, batch: Batch, limits: Limits, tidy: bool) -> None:
    """Save a worker's batch. With *tidy*, also count dead workers' runs and fold old counts."""
    project.make_state(FILE)
    with connection(project, patience=1) as db:
        if not has_tables(db, project):
            db.executescript(_SCHEMA)
        dead = dead_workers(db, project) if tidy else []
        db.execute("BEGIN IMMEDIATE")
        db.execute("INSERT OR IGNORE INTO workers VALUES (?)", [worker])
        db.execute("DELETE FROM running WHERE worker = ?", [worker])
        db.executemany(
            "INSERT INTO running VALUES (?, ?, ?, ?)", [(worker, *each) for each in batch.running]
        )
        db.executemany(
            _ADD_COUNTS.format("VALUES (?, ?, ?, ?, ?)"),
            [(*key, *sums) for key, sums in batch.counts.items()],
        )
        db.executemany(
            "INSERT INTO turns VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
            [(*begun, *rest) for begun, *rest in batch.turns],
        )
        for each in dead:
            _count_as_died(db, each)
        if tidy:
            _fold_old_counts(db)
        _evict(db, time.time() - limits.age)
        _shrink(db, limits.size)
    for each in dead:
        _remove_lock_file(project, each)


@contextmanager
def connection(project: Project, patience: float) -> Iterator[sqlite3.Connection]:
    """Open the database for one block. A connection must not be carried across a fork."""
    with (
        closing(sqlite3.connect(project.state(FILE), timeout=patience, isolation_level=None)) as db,
        db,
    ):
        yield db


def has_tables(db: sqlite3.Connection, project: Project) -> bool:
    """Return whether the database has been set up. Raise if its format is too new."""
    if version := db.execute("PRAGMA user_version").fetchone()[0]:
        require_format(version, project.state(FILE))
    return bool(version)


def dead_workers(db: sqlite3.Connection, project: Project) -> list[str]:
    """Return the workers that have died.

    Ask this before reading what they were running: one may end in good order meanwhile.
    """
    workers = db.execute("SELECT id FROM workers").fetchall()
    return [worker for (worker,) in workers if _is_dead(project, worker)]


def _count_as_died(db: sqlite3.Connection, worker: str) -> None:
    """Count what a dead worker was running as failed, and forget the worker."""
    its = "FROM running WHERE worker = ?"
    for statement in (
        _ADD_COUNTS.format(f"SELECT agent, CAST(started / 60 AS INTEGER), 'died', 1, 0 {its}"),
        f"INSERT INTO turns SELECT agent, thread, started, 'died', 0, NULL, NULL, NULL {its}",
        f"DELETE {its}",
        "DELETE FROM workers WHERE id = ?",
    ):
        db.execute(statement, [worker])


def _fold_old_counts(db: sqlite3.Connection) -> None:
    """Move old counts to minute 0. Beyond the longest window, only totals matter."""
    old = "FROM counts WHERE minute BETWEEN 1 AND ?"
    last = [(time.time() - _DAYS_BY_THE_MINUTE * DAY) // 60]
    db.execute(_ADD_COUNTS.format(f"SELECT agent, 0, outcome, runs, seconds {old}"), last)
    db.execute(f"DELETE {old}", last)


def _evict(db: sqlite3.Connection, until: float) -> None:
    """Delete the turns that began by *until*, and mark the rest of their threads as not whole."""
    db.execute(
        "UPDATE turns SET whole = 0 WHERE started > :until AND whole"
        " AND thread IN (SELECT thread FROM turns WHERE started <= :until)",
        {"until": until},
    )
    db.execute("DELETE FROM turns WHERE started <= ?", [until])


def _shrink(db: sqlite3.Connection, size: float) -> None:
    """Delete the oldest turns until the database is within *size* bytes."""
    while _bytes_used(db) > size:
        if (oldest := db.execute("SELECT min(started) FROM turns").fetchone()[0]) is None:
            return
        _evict(db, oldest)


def _bytes_used(db: sqlite3.Connection) -> int:
    pages, free, page_size = (
        int(db.execute(f"PRAGMA {name}").fetchone()[0])
        for name in ("page_count", "freelist_count", "page_size")
    )
    return (pages - free) * page_size


# Whether a worker process is still alive
#
# A process id means nothing from another container, and is reused. So a worker holds a lock on a
# file of its own, which the system lets go of however it dies. SQLite takes that lock, because a
# forked child neither shares nor releases it, and a reader can test it without writing. With
# filelock 3, a child that drops its copy of the lock releases the parent's.

_FOLDER = "workers"


class Presence:
    """This process's sign of life."""

    def __init__(self, project: Project) -> None:
        self.worker = uuid.uuid4().hex
        self._project = project
        self._held: sqlite3.Connection | None = None

    def show(self) -> None:
        """Take the lock, anew if someone has deleted its file."""
        if self._held and _lock_file(self._project, self.worker).exists():
            return
        self.withdraw()
        self._project.make_state(_FOLDER).mkdir(exist_ok=True)
        path = _lock_file(self._project, self.worker)
        held = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
        held.execute("PRAGMA journal_mode = OFF")
        held.execute("BEGIN EXCLUSIVE")
        self._held = held

    def withdraw(self) -> None:
        """Let go of the lock, and remove its file."""
        if self._held:
            self._held.close()
            self._held = None
            _remove_lock_file(self._project, self.worker)


def _is_dead(project: Project, worker: str) -> bool:
    """Return whether a worker's lock is free or its file is gone. False if we cannot tell."""
    path = _lock_file(project, worker)
    try:
        with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True, timeout=0)) as db:
            db.execute("PRAGMA schema_version")
    except sqlite3.Error:
        with suppress(OSError):
            return not path.exists()
        return False
    return True


def _remove_lock_file(project: Project, worker: str) -> None:
    with suppress(OSError):
        _lock_file(project, worker).unlink()


def _lock_file(project: Project, worker: str) -> Path:
    return project.state(_FOLDER) / f"{worker}.lock"
