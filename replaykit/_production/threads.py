"""Read what production has captured: each agent's health, and its threads.

Reading never writes. A run whose worker has died counts as a failure at once, although it stays
among the running ones in the database until another worker tidies up.
"""

import datetime as dt
import json
import sqlite3
import time
from collections import Counter, defaultdict
from typing import Any

from attrs import field, frozen

from replaykit._errors import ScenarioError, UsageError, suggestion
from replaykit._production.database import (
    DAY,
    FILE,
    connection,
    dead_workers,
    has_tables,
    thread_digest,
)
from replaykit._production.joining import Leftovers, joined
from replaykit._runs.model import Run
from replaykit._store.history.reports import latest_accuracy
from replaykit._store.project import Project
from replaykit._store.recordings import unpack_run

WINDOWS = {"24h": DAY, "7d": 7 * DAY, "all": None}

# What a dead worker was running is a failure at once, before any other worker has tidied up.
_VIEWS = """
WITH unfinished AS (
    SELECT *, worker IN (SELECT value FROM json_each(:dead)) AS is_dead FROM running
), all_turns AS (
    SELECT agent, thread, started, outcome, whole, message FROM turns UNION ALL
    SELECT agent, thread, started, 'died', 0, NULL FROM unfinished WHERE is_dead
)
"""
_COUNTS = """
SELECT agent, outcome, sum(runs), sum(seconds) FROM counts WHERE minute >= :since GROUP BY 1, 2
UNION ALL
SELECT agent, iif(is_dead, 'died', 'running'), 1, 0 FROM unfinished
WHERE NOT is_dead OR started >= :since * 60
"""
_SUMMARY = """
thread, agent, min(started), count(*), max(outcome IN ('failed', 'died')),
max(outcome = 'cancelled'), min(whole),
(SELECT message FROM turns WHERE thread = one.thread AND message NOT NULL ORDER BY started)
"""
_CHOSEN = """
FROM all_turns AS one
WHERE (:agent IS NULL OR agent = :agent) AND substr(thread, 1, length(:prefix)) = :prefix
GROUP BY thread HAVING count(message) AND (NOT :failed OR max(outcome IN ('failed', 'died')))
AND (
    thread = :digest OR substr(thread, 1, length(:search)) = lower(:search)
    OR max(instr(lower(message), lower(:search)))
)
"""
_THREADS = f"SELECT {_SUMMARY} {_CHOSEN} ORDER BY max(started) DESC LIMIT :limit OFFSET :offset"


@frozen(kw_only=True)
class Health:
    """How an agent has fared in production. A run is one call of it."""

    agent: str
    """Its import path."""
    total: int
    failures: int
    cancelled: int
    """Runs whose caller stopped waiting. They are neither successes nor failures."""
    running: int
    success_rate: float | None
    average_seconds: float | None
    dropped: int
    """Runs that were counted, and should have been stored too, but were not."""
    accuracy: float | None
    """That of its latest replay."""


@frozen(kw_only=True)
class Thread:
    id: str
    agent: str
    started: str
    """In UTC, as ISO 8601."""
    turns: int
    status: str
    """The worst of its turns: `failed`, `cancelled` or `ok`."""
    whole: bool
    """False if turns, or parts of one, may be missing."""
    message: str = field(repr=False)
    """How it opens, in brief."""


def health(project: Project, window: str = "24h") -> list[Health]:
    """For each agent that ran in the window, or that has been replayed."""
    if window not in WINDOWS:
        raise UsageError(f"There is no window {window!r}. {suggestion(window, WINDOWS)}")
    length = WINDOWS[window]
    since = (time.time() - length) // 60 if length else 0
    runs: defaultdict[str, Counter[str]] = defaultdict(Counter)
    seconds: defaultdict[str, float] = defaultdict(float)
    for agent, outcome, count, spent in _rows(project, _COUNTS, since=since):
        runs[agent][outcome] += count
        seconds[agent] += spent if outcome in ("ok", "failed") else 0
    accuracy = latest_accuracy(project)
    return [
        _health(agent, runs[agent], seconds[agent], accuracy.get(agent))
        for agent in sorted({*runs, *accuracy})
    ]


def list_threads(
    project: Project,
    *,
    agent: str | None = None,
    failed: bool = False,
    search: str = "",
    limit: int = 50,
    offset: int = 0,
) -> list[Thread]:
    """The one with the latest turn comes first.

    Args:
        search: The start of a thread's id, some words of a message or, with *agent*, the
            application's own id of the conversation.
    """
    rows = _rows(project, _THREADS, **_choice(agent, failed, search), limit=limit, offset=offset)
    return [_thread(*row) for row in rows]


def count_threads(
    project: Project, *, agent: str | None = None, failed: bool = False, search: str = ""
) -> int:
    """How many `list_threads` would give with no limit."""
    query = f"SELECT count(*) FROM (SELECT thread {_CHOSEN})"
    rows = _rows(project, query, **_choice(agent, failed, search))
    return int(rows[0][0]) if rows else 0


def captured_agents(project: Project) -> set[str]:
    return {agent for (agent,) in _rows(project, "SELECT DISTINCT agent FROM counts")}


def read_thread(project: Project, wanted: str) -> tuple[Thread, Run]:
    """A thread and its stored turns, by its id, the start of its id, or `last`."""
    prefix, limit = ("", 1) if wanted == "last" else (wanted or "?", 2)
    found = _rows(project, _THREADS, **_choice(prefix=prefix), limit=limit, offset=0)
    if len(found) > 1:
        raise UsageError(f"Several threads have an id that starts with {wanted!r}. Give more.")
    query = "SELECT run, leftovers FROM turns WHERE thread = :id AND run NOT NULL ORDER BY started"
    if not (rows := found and _rows(project, query, id=found[0][0])):
        raise UsageError(
            f"There is no captured thread {wanted!r} in {project.state(FILE)}. "
            "`replaykit threads` lists those that there are."
        )
    parts = [(unpack_run(run, project.state(FILE)), _leftovers(left)) for run, left in rows]
    return _thread(*found[0]), joined(parts)


def _choice(
    agent: str | None = None, failed: bool = False, search: str = "", prefix: str = ""
) -> dict[str, Any]:
    """The values that `_CHOSEN` takes."""
    search = search.strip()
    digest = thread_digest(agent, search).hex() if agent else None
    return {"agent": agent, "failed": failed, "search": search, "digest": digest, "prefix": prefix}


def _health(agent: str, runs: Counter[str], seconds: float, accuracy: float | None) -> Health:
    failures, timed = runs["failed"] + runs["died"], runs["ok"] + runs["failed"]
    return Health(
        agent=agent,
        total=runs.total() - runs["dropped"],
        failures=failures,
        cancelled=runs["cancelled"],
        running=runs["running"],
        success_rate=runs["ok"] / (runs["ok"] + failures) if runs["ok"] + failures else None,
        average_seconds=seconds / timed if timed else None,
        dropped=runs["dropped"],
        accuracy=accuracy,
    )


def _thread(*row: Any) -> Thread:
    thread, agent, started, turns, failed, cancelled, whole, message = row
    status = "cancelled" if cancelled else "ok"
    if failed:
        status = "failed"
    return Thread(
        id=thread,
        agent=agent,
        started=dt.datetime.fromtimestamp(started, dt.UTC).isoformat(timespec="seconds"),
        turns=turns,
        status=status,
        whole=bool(whole),
        message=message,
    )


def _leftovers(packed: bytes | None) -> Leftovers:
    if not packed:
        return {}
    return unpack_run(packed, FILE).turns[0].arguments or {}


def _rows(project: Project, query: str, **values: Any) -> list[Any]:
    if not (path := project.state(FILE)).exists():
        return []
    try:
        with connection(project, patience=30) as db:
            if not has_tables(db, project):
                return []
            dead = json.dumps(dead_workers(db, project))
            return db.execute(_VIEWS + query, {**values, "dead": dead}).fetchall()
    except sqlite3.Error as error:
        raise ScenarioError(
            f"{path} cannot be read: {error}. If it is damaged, delete it, and capture starts anew."
        ) from None
