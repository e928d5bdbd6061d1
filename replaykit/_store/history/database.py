"""The SQLite file that holds the history: its tables, and the way to it.

Several processes may write at once, so each use is one short transaction on its own connection.
"""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager

from replaykit._errors import ScenarioError
from replaykit._store.files import DISK_FULL
from replaykit._store.project import Project
from replaykit._store.recordings import FORMAT, require_format

FILE = "history.db"
# A trial's long columns come last, so that a summary never reads them.
_SCHEMA = f"""
CREATE TABLE IF NOT EXISTS reports (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    finished TEXT NOT NULL,
    seconds REAL NOT NULL,
    stopped TEXT,
    auto_fixed INTEGER NOT NULL,
    git_commit TEXT
);
CREATE TABLE IF NOT EXISTS goldens (digest TEXT PRIMARY KEY, run BLOB NOT NULL);
CREATE TABLE IF NOT EXISTS trials (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    report INTEGER NOT NULL REFERENCES reports ON DELETE CASCADE,
    scenario TEXT NOT NULL,
    agent TEXT,
    version TEXT,
    model TEXT,
    mode TEXT NOT NULL,
    status TEXT NOT NULL,
    tokens INTEGER NOT NULL,
    cost REAL,
    golden TEXT NOT NULL REFERENCES goldens,
    fields TEXT NOT NULL,
    run BLOB NOT NULL
);
CREATE INDEX IF NOT EXISTS trials_by_report ON trials (report);
CREATE INDEX IF NOT EXISTS trials_by_scenario ON trials (scenario, report);
CREATE INDEX IF NOT EXISTS trials_by_agent ON trials (agent, report);
CREATE INDEX IF NOT EXISTS trials_by_golden ON trials (golden);
PRAGMA user_version = {FORMAT};
"""
# A history from the first release lacks these, and gains them when it is next opened.
_LATER_TABLES = """
CREATE TABLE IF NOT EXISTS partial_reports (
    report INTEGER NOT NULL REFERENCES reports ON DELETE CASCADE,
    agent TEXT NOT NULL,
    PRIMARY KEY (report, agent)
);
CREATE TABLE IF NOT EXISTS removals (scenario TEXT PRIMARY KEY, after_report INTEGER NOT NULL);
"""


def select(project: Project, query: str, **values: object) -> list[sqlite3.Row]:
    """Reading creates no file."""
    if not project.state(FILE).exists():
        return []
    with transaction(project, "DEFERRED") as db:
        return db.execute(query, values).fetchall()


@contextmanager
def transaction(project: Project, kind: str) -> Iterator[sqlite3.Connection]:
    path = project.make_state(FILE)
    try:
        with closing(sqlite3.connect(path, timeout=60)) as db, db:
            if version := db.execute("PRAGMA user_version").fetchone()[0]:
                require_format(version, path)
            else:
                db.executescript(f"BEGIN IMMEDIATE; {_SCHEMA} COMMIT;")
            db.executescript(_LATER_TABLES)
            db.row_factory = sqlite3.Row
            db.execute("PRAGMA foreign_keys = ON")
            db.execute(f"BEGIN {kind}")
            yield db
    except (sqlite3.Error, UnicodeError) as error:
        if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_FULL:
            raise ScenarioError(f"{path} cannot be written: {DISK_FULL}.") from None
        raise ScenarioError(
            f"{path} cannot be used: {error}. It holds only past trials, so you can delete it."
        ) from None
