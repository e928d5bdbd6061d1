"""The trials that have been run, in SQLite."""

import datetime as dt
import json
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager

import attrs

from replaykit._errors import ScenarioError, UsageError
from replaykit._reports.report import Report, Trial
from replaykit._store.project import Project
from replaykit._store.recordings import FORMAT, pack_run, require_format, unpack_run
from replaykit.criteria._verdict import Check, Fault, Grade, Mismatch, Verdict

_FILE = "history.db"
_REPORTS_KEPT = 200
_SCHEMA = f"""
CREATE TABLE IF NOT EXISTS reports (id INTEGER PRIMARY KEY AUTOINCREMENT, finished TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS trials (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    report INTEGER NOT NULL REFERENCES reports ON DELETE CASCADE,
    scenario TEXT NOT NULL,
    number INTEGER NOT NULL,
    mode TEXT NOT NULL,
    requested_model TEXT,
    throttled INTEGER NOT NULL,
    status TEXT NOT NULL,
    checks TEXT NOT NULL,
    run BLOB NOT NULL
);
CREATE INDEX IF NOT EXISTS trials_by_scenario ON trials (scenario, report);
CREATE INDEX IF NOT EXISTS trials_by_report ON trials (report);
PRAGMA user_version = {FORMAT};
"""


def save_report(project: Project, report: Report) -> None:
    rows = [
        (
            trial.scenario,
            trial.number,
            trial.mode,
            trial.requested_model,
            trial.throttled,
            trial.verdict.status,
            json.dumps(attrs.asdict(trial.verdict)["checks"]),
            pack_run(trial.run),
        )
        for trial in report.trials
    ]
    with _connection(project) as db:
        now = dt.datetime.now(dt.UTC).isoformat(timespec="seconds")
        report_id = db.execute("INSERT INTO reports (finished) VALUES (?)", [now]).lastrowid or 0
        db.executemany(
            "INSERT INTO trials"
            " (report, scenario, number, mode, requested_model, throttled, status, checks, run)"
            " VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
            [(report_id, *row) for row in rows],
        )
        db.execute("DELETE FROM reports WHERE id <= ?", [report_id - _REPORTS_KEPT])


def find_trial(
    project: Project, scenario: str, number: int | None, model: str | None = None
) -> Trial:
    """A trial of the scenario's last replay: that numbered, or else the last that went worst."""
    trials = _latest_trials(project, scenario)
    if not trials:
        raise UsageError(f"{scenario} has not been replayed yet. Run `replaykit replay` first.")
    if not (trials := [trial for trial in trials if model in (None, trial.requested_model)]):
        raise UsageError(f"The last replay of {scenario} did not try the model {model}.")
    if not (chosen := [trial for trial in trials if number in (None, trial.number)]):
        raise UsageError(
            f"The last replay of {scenario} has no trial {number}, only {trials[-1].number}."
        )
    return max(chosen, key=lambda t: (t.verdict.status == "fail", not t.verdict.passed, t.number))


def last_failed(project: Project) -> set[str]:
    """The scenarios with a trial that did not pass, in the last replay that ran them."""
    if not project.state(_FILE).exists():
        return set()
    with _connection(project) as db:
        rows = db.execute(
            "SELECT scenario FROM trials WHERE status != 'pass' AND (scenario, report) IN"
            " (SELECT scenario, max(report) FROM trials GROUP BY scenario)"
        )
        return {name for (name,) in rows}


def _latest_trials(project: Project, scenario: str) -> list[Trial]:
    """A scenario's trials in the last replay that ran it. They come without their golden."""
    if not project.state(_FILE).exists():
        return []
    with _connection(project) as db:
        rows = db.execute(
            "SELECT number, mode, requested_model, throttled, checks, run FROM trials"
            " WHERE scenario = :name"
            " AND report = (SELECT max(report) FROM trials WHERE scenario = :name) ORDER BY id",
            {"name": scenario},
        ).fetchall()
    return [
        Trial(
            scenario=scenario,
            number=number,
            mode=mode,
            requested_model=model,
            throttled=throttled,
            run=unpack_run(run, project.state(_FILE)),
            verdict=_verdict(checks),
        )
        for number, mode, model, throttled, checks, run in rows
    ]


@contextmanager
def _connection(project: Project) -> Iterator[sqlite3.Connection]:
    path = project.make_state(_FILE)
    try:
        with closing(sqlite3.connect(path, timeout=30)) as db, db:
            if version := db.execute("PRAGMA user_version").fetchone()[0]:
                require_format(version, path)
            else:
                db.executescript(f"BEGIN IMMEDIATE; {_SCHEMA} COMMIT;")
            db.execute("PRAGMA foreign_keys = ON")
            yield db
    except sqlite3.Error as error:
        raise ScenarioError(
            f"{path} cannot be used: {error}. It holds only past trials, so you can delete it."
        ) from None


def _verdict(checks: str) -> Verdict:
    def fault(mismatches: list[dict[str, str]], **fields: object) -> Fault:
        return Fault(mismatches=tuple(Mismatch(**each) for each in mismatches), **fields)  # type: ignore[arg-type]

    return Verdict(
        tuple(
            Check(
                check["description"],
                tuple(fault(**each) for each in check["faults"]),
                Grade(**check["grade"]) if check["grade"] else None,
                check["skipped"],
            )
            for check in json.loads(checks)
        )
    )
