"""Read what production has captured: each agent's health, and its threads.

Reading never writes. A run whose worker has died counts as a failure at once, although it stays
among the running ones in the database until another worker tidies up.
"""

import datetime as dt
import functools
import itertools
import json
import sqlite3
import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

from attrs import evolve, field, frozen

from replaykit._errors import ScenarioError, UsageError, suggestion
from replaykit._production.database import (
    DAY,
    FILE,
    LONGEST_MESSAGE,
    connection,
    dead_workers,
    has_tables,
    thread_digest,
)
from replaykit._run.model import Carry, Run, Turn
from replaykit._run.redaction import PLACEHOLDER
from replaykit._run.tree import Tree, Typed, map_text, nodes, plain, text_of, with_part
from replaykit._session.logs import continuation
from replaykit._suite.history import latest_accuracy
from replaykit._suite.project import Project
from replaykit._suite.recordings import unpack_run
from replaykit._text.prose import has_words

Leftovers = dict[str, Tree]
"""What the caller held when a turn ended, by where it was."""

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
    thread = :digest OR substr(thread, 1, length(:search)) = lower(:search) OR thread IN (
        SELECT thread FROM turns WHERE :search != '' AND (:agent IS NULL OR agent = :agent)
        GROUP BY thread HAVING has_words(group_concat(whole_message(message, run), ' '), :search)
    )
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
    """One conversation in production, in brief."""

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
    """Return the health of each agent that ran in the window, or that has been replayed."""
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
    """Return the captured threads. The one with the latest turn comes first.

    Args:
        search: The start of a thread's id, words of its messages in any order or, with *agent*, the
            application's own id of the conversation.
    """
    rows = _rows(
        project, _THREADS, **_filter_values(agent, failed, search), limit=limit, offset=offset
    )
    return [_thread(*row) for row in rows]


def count_threads(
    project: Project, *, agent: str | None = None, failed: bool = False, search: str = ""
) -> int:
    """Return how many threads `list_threads` would give with no limit."""
    query = f"SELECT count(*) FROM (SELECT thread {_CHOSEN})"
    rows = _rows(project, query, **_filter_values(agent, failed, search))
    return int(rows[0][0]) if rows else 0


def captured_agents(project: Project) -> set[str]:
    return {agent for (agent,) in _rows(project, "SELECT DISTINCT agent FROM counts")}


def read_thread(project: Project, wanted: str) -> tuple[Thread, Run]:
    """Return a thread and its turns as one run, given its id, the start of its id, or `last`.

    The run is redacted again, as it may be older than the rule or setting that hides a secret.
    """
    prefix, limit = ("", 1) if wanted == "last" else (wanted or "?", 2)
    found = _rows(project, _THREADS, **_filter_values(prefix=prefix), limit=limit, offset=0)
    if len(found) > 1:
        raise UsageError(
            f"Several threads have an id that starts with {wanted!r}. Give more of the id."
        )
    query = "SELECT run, leftovers FROM turns WHERE thread = :id AND run NOT NULL ORDER BY started"
    if not (rows := found and _rows(project, query, id=found[0][0])):
        raise UsageError(
            f"There is no captured thread {wanted!r} in {project.state(FILE)}. `replaykit "
            "threads` lists the captured ones."
        )
    parts = [(unpack_run(run, project.state(FILE)), _leftovers(left)) for run, left in rows]
    return _thread(*found[0]), project.redactor().redact(_joined(parts))


def _filter_values(
    agent: str | None = None, failed: bool = False, search: str = "", prefix: str = ""
) -> dict[str, Any]:
    """Return the values that `_CHOSEN` takes."""
    search = search.strip()
    digest = thread_digest(agent, search).hex() if agent else None
    return {"agent": agent, "failed": failed, "search": search, "digest": digest, "prefix": prefix}


def _health(agent: str, runs: Counter[str], seconds: float, accuracy: float | None) -> Health:
    """Return an agent's health, given how many of its runs had each outcome."""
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
    """Return the thread that a row of `_THREADS` describes."""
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


def _whole_message(start: str | None, run: bytes | None) -> str:
    """Return a stored turn's message. Its column has only the start of a long one."""
    if not run or len(start or "") < LONGEST_MESSAGE:
        return start or ""
    [turn] = unpack_run(run, FILE).turns
    return text_of(plain(turn.message or turn.plain_input)).encode(errors="replace").decode()


def _leftovers(packed: bytes | None) -> Leftovers:
    """Unpack what the caller held when a stored turn ended."""
    if not packed:
        return {}
    return unpack_run(packed, FILE).turns[0].arguments or {}


def _rows(project: Project, query: str, **values: Any) -> list[Any]:
    """Run a query on `_VIEWS`, and return its rows. With no database, there are none."""
    if not (path := project.state(FILE)).exists():
        return []
    try:
        with connection(project, patience=30) as db:
            if not has_tables(db, project):
                return []
            db.create_function("whole_message", 2, _whole_message)
            db.create_function("has_words", 2, has_words)
            dead = json.dumps(dead_workers(db, project))
            return db.execute(_VIEWS + query, {**values, "dead": dead}).fetchall()
    except sqlite3.Error as error:
        raise ScenarioError(
            f"{path} cannot be read: {error}. If it is damaged, delete it, and capture starts anew."
        ) from None


# Joining a thread's turns, which were captured apart, perhaps by different processes
#
# Each turn was stored as a run of its own, with its whole history among its inputs. Joining numbers
# the turns, and cuts from each history what the turn before had left, as a recording would have.


def _joined(parts: Sequence[tuple[Run, Leftovers]]) -> Run:
    """Return one run with the turns of these runs, each of which has one."""
    runs = [parts[0][0]]
    for (_, before), (run, _) in itertools.pairwise(parts):
        turn = _with_thread_id_of(
            runs[0], _without_earlier_history(run.turns[0], run.history, before)
        )
        runs.append(evolve(run, turns=(turn,)))
    return functools.reduce(_appended, runs)


def _without_earlier_history(turn: Turn, history: str | None, before: Leftovers) -> Turn:
    """Keep only what the caller added to the history, so that a trial continues its own."""
    if not history or (now := _input_at(turn, history)) is None:
        return turn
    earlier = {source: _unnumbered(tree) for source, tree in before.items()}
    if not (found := continuation(_unnumbered(now), earlier)):
        return turn
    source, length = found
    added = now[length:] if isinstance(now, list) else None
    arguments = with_part(turn.arguments, history, added)
    return evolve(turn, arguments=arguments, carried=(Carry(history, source),))


def _with_thread_id_of(first: Run, turn: Turn) -> Turn:
    """Give a turn the first turn's thread id. If it is a secret, each may have numbered it anew."""
    for path in first.refreshed:
        value = _input_at(first.turns[0], path)
        is_upload = isinstance(value, Typed) and value.kind == "upload"
        if value is not None and not is_upload and _input_at(turn, path) is not None:
            turn = evolve(turn, arguments=with_part(turn.arguments, path, value))
    return turn


def _appended(run: Run, more: Run) -> Run:
    """Return a run with the one turn of *more* added, and with its tools and requests."""
    [turn] = more.turns
    parts, links = len(run.request_parts), len(run.request_links)
    turn = evolve(
        turn._as_number(len(run.turns) + 1),
        exchanges=tuple(
            evolve(each, request=tuple(end + links for end in each.request))
            for each in turn.exchanges
        ),
    )
    moved = []
    for before, part in more.request_links:
        moved.append((None if before is None else before + links, part + parts))
    called = {call.name for call in run.tool_calls}
    offered = {tool.name: tool for tool in run.offered}
    for tool in more.offered:
        if tool.wrapped_as or tool.name not in offered:
            offered[tool.name] = tool
    return evolve(
        run,
        turns=(*run.turns, turn),
        tools=run.tools | {n: t for n, t in more.tools.items() if n not in called},
        refreshed=tuple(dict.fromkeys((*run.refreshed, *more.refreshed))),
        instructions=run.instructions or more.instructions,
        prompts=tuple(dict.fromkeys((*run.prompts, *more.prompts))),
        offered=tuple(offered.values()),
        request_parts=(*run.request_parts, *more.request_parts),
        request_links=(*run.request_links, *moved),
    )


def _input_at(turn: Turn, path: str) -> Tree:
    return next((node for where, node in nodes(turn.arguments) if where == path), None)


def _unnumbered(tree: Tree) -> Tree:
    """Return a tree with all placeholders alike, as two processes number them differently."""
    return map_text(tree, lambda text: PLACEHOLDER.sub("<secret>", text))
