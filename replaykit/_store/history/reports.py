"""The reports of earlier replays.

A trial is kept whole, with the golden that it ran against, so it can be shown and accepted after
the scenario has changed. What lists need is also in columns, so that a list unpacks no run.
"""

import datetime as dt
import hashlib
import itertools
import json
import sqlite3
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from typing import Any, NamedTuple

from attrs import evolve

from replaykit._errors import ScenarioError, UsageError
from replaykit._reports.report import STATUSES, Report
from replaykit._reports.summary import Summary
from replaykit._reports.trial import Trial, total_cost
from replaykit._store.commit import asking_git
from replaykit._store.history.database import FILE, select, transaction
from replaykit._store.history.hindsight import with_hindsight
from replaykit._store.history.packed_trials import Packed, Packer, unpack_trials
from replaykit._store.project import Project
from replaykit._store.scenarios import agents_left_out

_LARGEST_ID = 2**63 - 1
_IS_WHOLE = """(stopped IS NULL AND NOT EXISTS (
    SELECT * FROM partial_reports AS part
    WHERE part.report = reports.id AND part.agent = trials.agent
))"""


class Result(NamedTuple):
    """A trial in brief."""

    status: str
    trial_id: int
    message: str
    """How its scenario opened."""


class Filing(ExitStack):
    """A report on its way into the history. Trials can be packed while others still run."""

    def __init__(self, project: Project) -> None:
        super().__init__()
        self._project = project
        self._commit = self.enter_context(asking_git(project.folder))
        self._packer = Packer()
        self._digests: dict[bytes, str] = {}
        self._rows: dict[int, tuple[Trial, tuple[object, ...]]] = {}

    def prepare(self, trial: Trial) -> None:
        with suppress(ScenarioError):  # It is raised again on saving.
            self._row(trial)

    def save(self, report: Report) -> Report:
        """Add a report, drop the oldest, and return it with its time, its commit and its ids."""
        rows = list(map(self._row, report.trials))
        goldens = [(digest, golden) for golden, digest in self._digests.items()]
        commit = report.commit or self._commit()
        ran = {trial.scenario for trial in report.trials if not trial.from_turn}
        partial = agents_left_out(self._project, ran, report.agents)
        now = dt.datetime.now(dt.UTC).isoformat(timespec="seconds")
        with transaction(self._project, "IMMEDIATE") as db:
            facts = (now, report.seconds, report.stopped, report.auto_fixed, commit)
            [report_id] = _insert(db, "reports", [facts])
            db.executemany("INSERT OR IGNORE INTO goldens VALUES (?, ?)", goldens)
            ids = _insert(db, "trials", [(report_id, *row) for row in rows])
            db.executemany(
                "INSERT INTO partial_reports VALUES (?, ?)", [(report_id, each) for each in partial]
            )
            oldest = report_id - max(self._project.settings.keep_reports, 1)
            if db.execute("DELETE FROM reports WHERE id <= ?", [oldest]).rowcount:
                db.execute("DELETE FROM goldens WHERE digest NOT IN (SELECT golden FROM trials)")
        trials = tuple(evolve(trial, id=id) for trial, id in zip(report.trials, ids, strict=True))
        saved = evolve(report, trials=trials, id=report_id, finished=now, commit=commit)
        return with_hindsight(self._project, saved)

    def _row(self, trial: Trial) -> tuple[object, ...]:
        if id(trial) not in self._rows:
            fields, run, golden = self._packer.pack(trial)
            if golden not in self._digests:
                self._digests[golden] = hashlib.sha256(golden).hexdigest()
            self._rows[id(trial)] = trial, (*_columns(trial), self._digests[golden], fields, run)
        return self._rows[id(trial)][1]


def save_report(project: Project, report: Report) -> Report:
    with Filing(project) as filing:
        return filing.save(report)


def recent_reports(
    project: Project, *, agent: str | None = None, limit: int = 20, only_whole: bool = False
) -> list[Summary]:
    """The newest first. With an agent's import path, only its trials count. No run is unpacked."""
    rows = select(
        project,
        f"SELECT reports.*, agent, version, model, mode, status, tokens, cost, {_IS_WHOLE} AS whole"
        " FROM reports JOIN trials ON report = reports.id"
        " WHERE (:agent IS NULL OR agent = :agent) AND report IN ("
        "  SELECT DISTINCT report FROM reports JOIN trials ON report = reports.id"
        f" WHERE (:agent IS NULL OR agent = :agent) AND (NOT :only_whole OR {_IS_WHOLE})"
        "  ORDER BY report DESC LIMIT :limit"
        ") ORDER BY report DESC, trials.id",
        agent=agent,
        only_whole=only_whole,
        limit=min(limit, _LARGEST_ID),
    )
    return [_summary(list(each)) for _, each in itertools.groupby(rows, lambda row: row["id"])]


def latest_accuracy(project: Project) -> dict[str, float]:
    """By import path, each agent's accuracy in the last report that ran all of its scenarios."""
    rows = select(
        project,
        "SELECT agent, avg(status = 'pass') AS accuracy FROM trials WHERE (agent, report) IN"
        " (SELECT agent, max(report) FROM reports JOIN trials ON report = reports.id"
        f" WHERE {_IS_WHOLE} GROUP BY agent) GROUP BY agent",
    )
    return {row["agent"]: row["accuracy"] for row in rows}


def read_report(project: Project, report_id: int) -> Report:
    rows = select(project, "SELECT * FROM reports WHERE id = :id", id=_stored(report_id))
    if not rows:
        raise UsageError(f"There is no report {report_id}. `replaykit history` lists those kept.")
    trials = _trials(project, "report = :id", id=report_id)
    return with_hindsight(project, Report(tuple(trials), **_report_facts(rows[0])))


def read_trial(project: Project, trial_id: int) -> Trial:
    if not (trials := _trials(project, "id = :id", id=_stored(trial_id))):
        raise UsageError(f"There is no trial {trial_id} in the history.")
    return trials[0]


def find_trial(
    project: Project,
    scenario: str,
    number: int | None,
    model: str | None = None,
    report_id: int | None = None,
) -> Trial:
    """From that report or the scenario's last: the trial numbered, or else the worst."""
    trials = _trials(
        project,
        "scenario = :name"
        " AND report = coalesce(:id, (SELECT max(report) FROM trials WHERE scenario = :name))",
        name=scenario,
        id=report_id and _stored(report_id),
    )
    if not trials and report_id:
        raise UsageError(f"Report {report_id} has no trial of {scenario}. See `replaykit history`.")
    if not trials:
        raise UsageError(f"{scenario} has not been replayed yet. Run `replaykit replay` first.")
    replay = f"Report {report_id}" if report_id else "The last replay"
    if not (trials := [trial for trial in trials if model in (None, trial.requested_model)]):
        raise UsageError(f"{replay} of {scenario} did not try the model {model}.")
    if not (chosen := [trial for trial in trials if number in (None, trial.number)]):
        raise UsageError(f"{replay} of {scenario} has no trial {number}, only {trials[-1].number}.")
    return max(chosen, key=lambda t: (t.verdict.status == "fail", not t.verdict.passed, t.number))


def last_trials(project: Project) -> list[Trial]:
    """Those of each scenario, in the last replay that ran it."""
    return _trials(
        project,
        "(scenario, report) IN (SELECT scenario, max(report) FROM trials GROUP BY scenario)",
    )


def last_failed(project: Project) -> set[str]:
    """The scenarios with a trial that did not pass, in the last replay that ran them."""
    rows = select(
        project,
        "SELECT scenario FROM trials WHERE status != 'pass' AND (scenario, report) IN"
        " (SELECT scenario, max(report) FROM trials GROUP BY scenario)",
    )
    return {name for (name,) in rows}


def last_failures(project: Project) -> Report:
    """The trials that did not pass, from each scenario's last replay, as if of one report."""
    trials = _trials(
        project,
        "status != 'pass' AND (scenario, report) IN"
        " (SELECT scenario, max(report) FROM trials GROUP BY scenario)",
    )
    return with_hindsight(project, Report(tuple(trials)))


def last_trial(project: Project, scenario: str) -> Trial | None:
    """The scenario's latest trial that came to a verdict."""
    condition = "id = (SELECT max(id) FROM trials WHERE scenario = :name AND status != 'error')"
    return next(iter(_trials(project, condition, name=scenario)), None)


def last_results(project: Project, agent: str) -> dict[str, list[Result]]:
    """Each scenario's trials in the last report that has any, unless it was removed since."""
    rows = select(
        project,
        # With two paths it gives JSON, in which even half a character is safe to fetch.
        "SELECT scenario, status, id, json_extract(fields, '$.message', '$.number')"
        " FROM trials LEFT JOIN removals USING (scenario)"
        " WHERE agent = :agent AND report > coalesce(after_report, 0) AND (scenario, report) IN"
        " (SELECT scenario, max(report) FROM trials WHERE agent = :agent GROUP BY scenario)"
        " ORDER BY id",
        agent=agent,
    )
    results: dict[str, list[Result]] = {}
    for scenario, status, trial_id, fields in rows:
        message, _ = json.loads(fields)
        results.setdefault(scenario, []).append(Result(status, trial_id, message))
    return results


def note_removal(project: Project, scenario: str) -> None:
    """Its trials stay in their reports, but say nothing of a later scenario of the same name."""
    if project.state(FILE).exists():
        with transaction(project, "IMMEDIATE") as db:
            query = "INSERT OR REPLACE INTO removals SELECT ?, coalesce(max(id), 0) FROM reports"
            db.execute(query, [scenario])


def report_of_trial(project: Project, trial_id: int) -> int | None:
    rows = select(project, "SELECT report FROM trials WHERE id = :id", id=_stored(trial_id))
    return int(rows[0]["report"]) if rows else None


def replayed_agents(project: Project) -> set[str]:
    rows = select(project, "SELECT DISTINCT agent FROM trials WHERE agent NOT NULL")
    return {agent for (agent,) in rows}


def _columns(trial: Trial) -> tuple[object, ...]:
    return (
        trial.scenario,
        trial.run.agent,
        trial.run.version,
        trial.requested_model or trial.model,
        trial.mode,
        trial.verdict.status,
        trial.tokens,
        trial.cost,
    )


def _trials(project: Project, condition: str, **values: object) -> list[Trial]:
    rows = select(
        project,
        "SELECT id, fields, trials.run, goldens.run FROM trials JOIN goldens ON digest = golden"
        f" WHERE {condition} ORDER BY id",
        **values,
    )
    trials = unpack_trials((Packed(*row[1:]) for row in rows), project.state(FILE))
    return [evolve(trial, id=row["id"]) for trial, row in zip(trials, rows, strict=True)]


def _summary(rows: list[sqlite3.Row]) -> Summary:
    def distinct(column: str) -> tuple[str, ...]:
        return tuple(dict.fromkeys(row[column] for row in rows if row[column]))

    counted = Counter(row["status"] for row in rows)
    return Summary(
        **_report_facts(rows[0]),
        is_whole=all(row["whole"] for row in rows),
        agents=distinct("agent"),
        versions=distinct("version"),
        models=distinct("model"),
        modes=distinct("mode"),
        counts={status: counted[status] for status in STATUSES},
        tokens=sum(row["tokens"] for row in rows),
        cost=total_cost(row["cost"] for row in rows if row["tokens"]),
    )


def _report_facts(row: sqlite3.Row) -> dict[str, Any]:
    facts = {name: row[name] for name in ("id", "finished", "seconds", "stopped")}
    return {**facts, "auto_fixed": bool(row["auto_fixed"]), "commit": row["git_commit"]}


def _stored(number: int) -> int:
    """An id that SQLite cannot hold is in no row."""
    return number if 0 < number <= _LARGEST_ID else -1


def _insert(db: sqlite3.Connection, table: str, rows: Sequence[Sequence[object]]) -> range:
    """Gives their ids, which follow each other because nobody else is writing."""
    if rows:
        db.executemany(f"INSERT INTO {table} VALUES (NULL{', ?' * len(rows[0])})", rows)
    [last] = db.execute("SELECT last_insert_rowid()").fetchone()
    return range(last - len(rows) + 1, last + 1)
