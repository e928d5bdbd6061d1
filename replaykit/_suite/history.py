"""The history: the reports of earlier replays, in one SQLite file under `.replaykit/`.

A trial is kept whole, with the golden that it ran against, so it can be shown and accepted after
the scenario has changed. What lists need is also in columns, so that a list unpacks no run.
Several processes may write at once, so each use is one short transaction on its own connection.
"""

import base64
import datetime as dt
import functools
import hashlib
import itertools
import json
import sqlite3
import subprocess
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import cattrs
import msgpack
from attrs import evolve
from cattrs.gen import make_dict_unstructure_fn, override
from cattrs.strategies import configure_union_passthrough

from replaykit._errors import ScenarioError, UsageError
from replaykit._run.model import Run
from replaykit._suite.files import DISK_FULL
from replaykit._suite.migrate import FORMAT, migrate_history, require_format
from replaykit._suite.project import Project
from replaykit._suite.recordings import pack_run, unpack_run
from replaykit._suite.report import STATUSES, Report, Summary
from replaykit._suite.scenario_file import agents_left_out
from replaykit._suite.statistics import ScenarioResult, Tally, flaky_scenarios
from replaykit._suite.trial import Trial, total_cost

HISTORY_FILE = "history.db"
# A trial's long columns come last, so that a summary never reads them.
_SCHEMA = """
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
CREATE TABLE IF NOT EXISTS partial_reports (
    report INTEGER NOT NULL REFERENCES reports ON DELETE CASCADE,
    agent TEXT NOT NULL,
    PRIMARY KEY (report, agent)
);
CREATE TABLE IF NOT EXISTS outdated_reports (
    report INTEGER PRIMARY KEY REFERENCES reports ON DELETE CASCADE
);
CREATE TABLE IF NOT EXISTS removals (scenario TEXT PRIMARY KEY, after_report INTEGER NOT NULL);
"""
_LARGEST_ID = 2**63 - 1
_RECENT_REPORTS = 20
"""How far back to look for a scenario that is flaky."""
_IS_WHOLE = """(stopped IS NULL AND NOT EXISTS (
    SELECT * FROM partial_reports AS part
    WHERE part.report = reports.id AND part.agent = trials.agent
))"""
"""In SQL, whether a trial's report ran all the scenarios of the trial's agent."""
_IS_OWN_MODEL = """report IN (SELECT id FROM reports AS own WHERE (
    SELECT json_extract(fields, '$.requested_model') FROM trials WHERE report = own.id LIMIT 1
) IS NULL)"""
"""Whether a trial's report left the agent its own model. One trial tells, as they all agree."""
_IS_OUTDATED = "report IN (SELECT report FROM outdated_reports)"
_IN_LAST = "(scenario, report) IN (SELECT scenario, max(report) FROM trials {} GROUP BY scenario)"
_IN_LAST_REPLAY = _IN_LAST.format("")
_GIT_STATUS = ("git", "--no-optional-locks", "status", "--porcelain=v2", "--branch", "-uno")
_GIT_PATIENCE_SECONDS = 10


class Result(NamedTuple):
    """What a list of scenarios shows of a trial."""

    status: str
    trial_id: int
    message: str
    """How its scenario opened."""
    is_outdated: bool = False
    """Whether the agent had a fix that has since been undone."""


# Saving a report


class Filing(ExitStack):
    """A report on its way into the history. Trials can be packed while others still run."""

    def __init__(self, project: Project) -> None:
        super().__init__()
        self._project = project
        self._commit = self.enter_context(_asking_git(project.folder))
        self._packer = _Packer()
        self._digests: dict[bytes, str] = {}
        self._rows: dict[int, tuple[Trial, tuple[object, ...]]] = {}

    def prepare(self, trial: Trial) -> None:
        """Pack a finished trial now, so that `save` has less to do."""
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
        with _transaction(self._project, "IMMEDIATE") as db:
            facts = (now, report.seconds, report.stopped, report.auto_fixed, commit)
            [report_id] = _insert(db, "reports", [facts])
            db.executemany("INSERT OR IGNORE INTO goldens VALUES (?, ?)", goldens)
            ids = _insert(db, "trials", [(report_id, *row) for row in rows])
            db.executemany(
                "INSERT INTO partial_reports VALUES (?, ?)", [(report_id, each) for each in partial]
            )
            oldest = report_id - max(self._project.settings.keep_reports, 1)
            if db.execute("DELETE FROM reports WHERE id <= ?", [oldest]).rowcount:
                unused = "NOT EXISTS (SELECT * FROM trials WHERE golden = digest)"
                db.execute(f"DELETE FROM goldens WHERE {unused}")
        trials = tuple(evolve(trial, id=id) for trial, id in zip(report.trials, ids, strict=True))
        saved = evolve(report, trials=trials, id=report_id, finished=now, commit=commit)
        return _add_flaky_and_last_pass(self._project, saved)

    def _row(self, trial: Trial) -> tuple[object, ...]:
        """Return a trial's row, without its own id and its report's. It is packed only once."""
        if id(trial) not in self._rows:
            fields, run, golden = self._packer.pack(trial)
            if golden not in self._digests:
                self._digests[golden] = hashlib.sha256(golden).hexdigest()
            self._rows[id(trial)] = trial, (*_columns(trial), self._digests[golden], fields, run)
        return self._rows[id(trial)][1]


def save_report(project: Project, report: Report) -> Report:
    """Add a report to the history in one step. See `Filing.save`."""
    with Filing(project) as filing:
        return filing.save(report)


# Reading reports and trials


def recent_reports(
    project: Project, *, agent: str | None = None, limit: int = 20, only_whole: bool = False
) -> list[Summary]:
    """Summarise the latest reports, the newest first. With an *agent*, only its trials count.

    With *only_whole*, give those that measure the agent: all its scenarios, with its own model.
    """
    of_agent = "(:agent IS NULL OR agent = :agent)"
    rows = _select(
        project,
        f"SELECT reports.*, agent, version, model, mode, status, {_IS_WHOLE} AS whole,"
        f" {_IS_OWN_MODEL} AS own_model, {_IS_OUTDATED} AS outdated,"
        " count(*) AS trials, sum(tokens) AS tokens, sum(cost) AS cost"
        f" FROM reports JOIN trials ON report = reports.id WHERE {of_agent} AND report IN ("
        "  SELECT id FROM reports WHERE EXISTS (SELECT * FROM trials WHERE report = reports.id"
        f"  AND {of_agent} AND (NOT :only_whole OR {_IS_WHOLE} AND {_IS_OWN_MODEL}))"
        "  ORDER BY id DESC LIMIT :limit"
        ") GROUP BY report, agent, version, model, mode, status, tokens > 0, cost IS NULL"
        " ORDER BY report DESC, min(trials.id)",
        agent=agent,
        only_whole=only_whole,
        limit=min(limit, _LARGEST_ID),
    )
    return [_summary(list(each)) for _, each in itertools.groupby(rows, lambda row: row["id"])]


def latest_accuracy(project: Project) -> dict[str, float]:
    """Return each agent's accuracy in the last report that measured it as it is, and whole."""
    rows = _select(
        project,
        "SELECT agent, avg(status = 'pass') AS accuracy FROM trials WHERE (agent, report) IN"
        " (SELECT agent, max(report) FROM reports JOIN trials ON report = reports.id"
        f" WHERE {_IS_WHOLE} AND {_IS_OWN_MODEL} AND NOT {_IS_OUTDATED} GROUP BY agent)"
        " GROUP BY agent",
    )
    return {row["agent"]: row["accuracy"] for row in rows}


def read_report(project: Project, report_id: int) -> Report:
    rows = _select(project, "SELECT * FROM reports WHERE id = :id", id=_storable_id(report_id))
    if not rows:
        raise UsageError(f"There is no report {report_id}. `replaykit history` lists those kept.")
    trials = _trials(project, "report = :id", id=report_id)
    return _add_flaky_and_last_pass(project, Report(tuple(trials), **_report_facts(rows[0])))


def read_trial(project: Project, trial_id: int) -> Trial:
    if not (trials := _trials(project, "id = :id", id=_storable_id(trial_id))):
        raise UsageError(f"There is no trial {trial_id} in the history.")
    return trials[0]


def find_trial(
    project: Project,
    scenario: str,
    number: int | None,
    model: str | None = None,
    report_id: int | None = None,
) -> Trial:
    """Return a scenario's trial with that number, or else its worst, from its last report.

    *model* and *report_id* narrow the choice. Raises UsageError if nothing is left.
    """
    trials = _trials(
        project,
        "scenario = :name"
        " AND report = coalesce(:id, (SELECT max(report) FROM trials WHERE scenario = :name))",
        name=scenario,
        id=report_id and _storable_id(report_id),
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
    """Return each scenario's trials from the last replay that ran it."""
    return _trials(project, _IN_LAST_REPLAY)


def last_failed(project: Project) -> set[str]:
    """Name the scenarios with a trial that did not pass, in the last replay that ran them."""
    rows = _select(
        project, f"SELECT scenario FROM trials WHERE status != 'pass' AND {_IN_LAST_REPLAY}"
    )
    return {name for (name,) in rows}


def last_failures(project: Project) -> Report:
    """Gather the trials that did not pass in each scenario's last replay into one report.

    A replay with other models does not hide the failures of the agent's own.
    """
    in_last_own = _IN_LAST.format(f"WHERE {_IS_OWN_MODEL}")
    trials = _trials(project, f"status != 'pass' AND ({_IN_LAST_REPLAY} OR {in_last_own})")
    return _add_flaky_and_last_pass(project, Report(tuple(trials)))


def last_trial(project: Project, scenario: str) -> Trial | None:
    """Return the scenario's latest trial that came to a verdict."""
    condition = "id = (SELECT max(id) FROM trials WHERE scenario = :name AND status != 'error')"
    return next(iter(_trials(project, condition, name=scenario)), None)


def last_results(project: Project, agent: str) -> dict[str, list[Result]]:
    """Return each scenario's last results with the agent's own model, unless it was removed."""
    in_last_own = _IN_LAST.format(f"WHERE agent = :agent AND {_IS_OWN_MODEL}")
    rows = _select(
        project,
        # With two paths it gives JSON, in which even half a character is safe to fetch.
        "SELECT scenario, status, id, json_extract(fields, '$.message', '$.number'),"
        f" {_IS_OUTDATED} FROM trials LEFT JOIN removals USING (scenario)"
        f" WHERE agent = :agent AND report > coalesce(after_report, 0) AND {in_last_own}"
        " ORDER BY id",
        agent=agent,
    )
    results: dict[str, list[Result]] = {}
    for scenario, status, trial_id, fields, is_outdated in rows:
        message, _ = json.loads(fields)
        result = Result(status, trial_id, message, bool(is_outdated))
        results.setdefault(scenario, []).append(result)
    return results


def note_outdated(project: Project, since: str) -> None:
    """Mark the reports from that time on as out of date: a fix that they ran with is undone."""
    if project.state(HISTORY_FILE).exists():
        with _transaction(project, "IMMEDIATE") as db:
            reports = "SELECT id FROM reports WHERE finished >= ?"
            db.execute(f"INSERT OR IGNORE INTO outdated_reports {reports}", [since])


def note_removal(project: Project, scenario: str) -> None:
    """Note that a scenario was removed, so that its trials count for no later one of that name."""
    if project.state(HISTORY_FILE).exists():
        with _transaction(project, "IMMEDIATE") as db:
            query = "INSERT OR REPLACE INTO removals SELECT ?, coalesce(max(id), 0) FROM reports"
            db.execute(query, [scenario])


def report_of_trial(project: Project, trial_id: int) -> int | None:
    rows = _select(project, "SELECT report FROM trials WHERE id = :id", id=_storable_id(trial_id))
    return int(rows[0]["report"]) if rows else None


def replayed_agents(project: Project) -> set[str]:
    rows = _select(project, "SELECT DISTINCT agent FROM trials WHERE agent NOT NULL")
    return {agent for (agent,) in rows}


def _columns(trial: Trial) -> tuple[object, ...]:
    """Return the short columns of a trial's row, from `scenario` to `cost`."""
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
    """Read the trials that meet an SQL condition, the oldest first."""
    rows = _select(
        project,
        "SELECT id, fields, trials.run, goldens.run FROM trials JOIN goldens ON digest = golden"
        f" WHERE {condition} ORDER BY id",
        **values,
    )
    trials = _unpack_trials((_Packed(*row[1:]) for row in rows), project.state(HISTORY_FILE))
    return [evolve(trial, id=row["id"]) for trial, row in zip(trials, rows, strict=True)]


def _summary(rows: list[sqlite3.Row]) -> Summary:
    """Summarise one report, given a row for each group of its trials that are alike."""

    def distinct(column: str) -> tuple[str, ...]:
        return tuple(dict.fromkeys(row[column] for row in rows if row[column]))

    return Summary(
        **_report_facts(rows[0]),
        is_whole=all(row["whole"] for row in rows),
        has_own_model=bool(rows[0]["own_model"]),
        is_outdated=bool(rows[0]["outdated"]),
        agents=distinct("agent"),
        versions=distinct("version"),
        models=distinct("model"),
        modes=distinct("mode"),
        counts={each: sum(r["trials"] for r in rows if r["status"] == each) for each in STATUSES},
        tokens=sum(row["tokens"] for row in rows),
        cost=total_cost(row["cost"] for row in rows if row["tokens"]),
    )


def _report_facts(row: sqlite3.Row) -> dict[str, Any]:
    """Return the fields that a `Report` and a `Summary` take from a row of `reports`."""
    facts = {name: row[name] for name in ("id", "finished", "seconds", "stopped")}
    return {**facts, "auto_fixed": bool(row["auto_fixed"]), "commit": row["git_commit"]}


def _storable_id(number: int) -> int:
    """Replace an id that SQLite cannot hold with one that is in no row."""
    return number if 0 < number <= _LARGEST_ID else -1


def _insert(db: sqlite3.Connection, table: str, rows: Sequence[Sequence[object]]) -> range:
    """Insert rows and return their ids, which are consecutive as nobody else is writing."""
    if rows:
        db.executemany(f"INSERT INTO {table} VALUES (NULL{', ?' * len(rows[0])})", rows)
    [last] = db.execute("SELECT last_insert_rowid()").fetchone()
    return range(last - len(rows) + 1, last + 1)


# The database


def _select(project: Project, query: str, **values: object) -> list[sqlite3.Row]:
    """Run a query. If there is no history, it has no rows, and no file is made."""
    if not project.state(HISTORY_FILE).exists():
        return []
    with _transaction(project, "DEFERRED") as db:
        return db.execute(query, values).fetchall()


@contextmanager
def _transaction(project: Project, kind: str) -> Iterator[sqlite3.Connection]:
    """Open the history in today's format, and run the block as one transaction of that kind."""
    path = project.make_state(HISTORY_FILE)
    try:
        with closing(sqlite3.connect(path, timeout=60)) as db, db:
            if _format_of(db, path) != FORMAT:
                _upgrade(db, path)
            db.row_factory = sqlite3.Row
            db.execute("PRAGMA foreign_keys = ON")
            db.execute(f"BEGIN {kind}")
            yield db
    except (sqlite3.Error, UnicodeError, json.JSONDecodeError) as error:
        if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_FULL:
            raise ScenarioError(f"{path} cannot be written: {DISK_FULL}.") from None
        raise ScenarioError(
            f"{path} cannot be used: {error}. It holds only past trials, so you can delete it."
        ) from None


def _format_of(db: sqlite3.Connection, path: Path) -> int:
    """Return the history's format, or 0 for a new file. Raises if it is newer than ours."""
    [version] = db.execute("PRAGMA user_version").fetchone()
    require_format(version or FORMAT, path)
    return int(version)


def _upgrade(db: sqlite3.Connection, path: Path) -> None:
    """Make the tables that are missing, and migrate the rows of an earlier release."""
    db.executescript(f"BEGIN IMMEDIATE; {_SCHEMA}")
    if _format_of(db, path) == 1:  # It is asked again, as another process may have been first.
        migrate_history(db)
    db.execute(f"PRAGMA user_version = {FORMAT}")
    db.commit()


# What the history adds to a report: which scenarios are flaky, and how each last passed


def _add_flaky_and_last_pass(project: Project, report: Report) -> Report:
    """Return the report with its `flaky` and `last_passed`.

    Only what came before it counts, so an old report reads the same later.
    """
    failed = {trial.label: trial for trial in report.trials if not trial.verdict.passed}
    return evolve(
        report, flaky=_flaky_scenarios(project, report), last_passed=_last_passes(project, failed)
    )


def _flaky_scenarios(project: Project, report: Report) -> dict[str, Tally]:
    """Find those of a report's scenarios that were flaky up to then. Errors are left out."""
    rows = _select(
        project,
        "WITH last AS (SELECT coalesce(:id, max(id)) AS id FROM reports)"
        " SELECT scenario, report, git_commit, sum(status = 'pass'), count(*),"
        "  agent, version, model, mode, golden,"
        "  json_extract(fields, '$.user') AS played_by,"
        "  json_extract(fields, '$.from_turn') AS from_turn"
        " FROM last, trials JOIN reports ON report = reports.id"
        " WHERE status != 'error' AND report > last.id - :recent AND report <= last.id"
        "  AND scenario IN (SELECT value FROM json_each(:names))"
        " GROUP BY report, scenario, agent, version, model, mode, golden, played_by, from_turn"
        " ORDER BY report",
        id=report.id,
        names=json.dumps([trial.scenario for trial in report.trials]),
        recent=_RECENT_REPORTS,
    )
    return flaky_scenarios(
        ScenarioResult(scenario, report_id, tuple(conditions), commit, Tally(passed, trials))
        for scenario, report_id, commit, passed, trials, *conditions in rows
    )


def _last_passes(project: Project, failed: Mapping[str, Trial]) -> dict[str, Run]:
    """For each failed trial, find a run of the last report in which its scenario always passed.

    A pass against an earlier golden does not count: the new golden is the later good run.
    """
    if not failed:
        return {}
    query = (
        "SELECT run FROM trials WHERE id = ("
        " SELECT max(earlier.id) FROM trials AS failed JOIN trials AS earlier"
        # The plus keeps SQLite from going by the golden, which many scenarios may share.
        "  ON earlier.scenario = failed.scenario AND +earlier.golden = failed.golden"
        "  AND earlier.report < failed.report"
        " WHERE failed.id = ? AND json_extract(earlier.fields, '$.requested_model') IS ?"
        " GROUP BY earlier.report HAVING min(earlier.status = 'pass')"
        " ORDER BY earlier.report DESC LIMIT 1)"
    )
    with _transaction(project, "DEFERRED") as db:
        rows = {
            k: db.execute(query, [t.id, t.requested_model]).fetchone() for k, t in failed.items()
        }
    source = project.state(HISTORY_FILE)
    return {label: unpack_run(row["run"], source) for label, row in rows.items() if row}


# Trials as text and bytes, for the history and for other processes
#
# A trial's two runs are packed as recordings are. The rest is JSON, by field name. Reading passes
# over a field that no longer exists, and one that is added later needs only a default.


class _Packed(NamedTuple):
    """A trial, as it is stored or sent."""

    fields: str
    """All but the two runs, as JSON."""
    run: bytes
    golden: bytes


class _Packer:
    """Packs trials, and each golden only once, however many of them share it."""

    def __init__(self) -> None:
        self._goldens: dict[int, tuple[Run, bytes]] = {}
        """Each golden and its packed form, by its `id`. Holding it keeps that `id` its own."""

    def pack(self, trial: Trial) -> _Packed:
        if (key := id(trial.golden)) not in self._goldens:
            self._goldens[key] = trial.golden, pack_run(trial.golden, is_quick=True)
        # SQLite's JSON functions refuse a bare NaN or Infinity, so those become text.
        fields = json.loads(json.dumps(_converter().unstructure(trial)), parse_constant=str)
        return _Packed(
            json.dumps(fields), pack_run(trial.run, is_quick=True), self._goldens[key][1]
        )


def _unpack_trials(packed: Iterable[_Packed], source: object) -> Iterator[Trial]:
    """Undo `_Packer.pack`. Trials that had the same golden share one again."""
    shared_run = functools.cache(lambda data: unpack_run(data, source))
    for fields, run, golden in packed:
        runs = {"run": unpack_run(run, source), "golden": shared_run(golden)}
        yield _converter().structure(json.loads(fields) | runs, Trial)


def trials_to_text(trials: Iterable[Trial]) -> str:
    """Pack trials for another process, which reads them with `trials_from_text`."""
    return base64.b64encode(msgpack.packb(list(map(_Packer().pack, trials)))).decode()


def trials_from_text(text: str) -> Iterator[Trial]:
    return _unpack_trials(msgpack.unpackb(base64.b64decode(text)), "A trial from another process")


@functools.cache
def _converter() -> cattrs.Converter:
    """Return a converter that takes simple values as they are, where cattrs would coerce them."""
    converter = cattrs.Converter(
        detailed_validation=False, unstruct_collection_overrides={Set: list}
    )
    configure_union_passthrough(str | int | float | bool | None, converter)
    for cls in (str, bool, int, Run):
        converter.register_structure_hook(cls, lambda value, _: value)
    # The runs are packed apart, and the id is the row's.
    omitted: dict[str, Any] = dict.fromkeys(("run", "golden", "id"), override(omit=True))
    converter.register_unstructure_hook(
        Trial, make_dict_unstructure_fn(Trial, converter, **omitted)
    )
    return converter


# Which commit a project is at


@contextmanager
def _asking_git(folder: Path) -> Iterator[Callable[[], str | None]]:
    """Start `git status`, which can be slow, and yield a function that waits for the commit."""
    try:
        git = subprocess.Popen(
            _GIT_STATUS, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
        )
    except OSError:
        yield lambda: None
        return
    with git:
        try:
            yield lambda: _commit(git)
        finally:
            git.kill()


def _commit(git: subprocess.Popen[bytes]) -> str | None:
    """Read the commit from git's answer, and add `-dirty` if tracked files have changed since."""
    try:
        status, _ = git.communicate(timeout=_GIT_PATIENCE_SECONDS)
    except subprocess.TimeoutExpired:
        return None
    lines = [] if git.returncode else status.decode(errors="replace").splitlines()
    commit = next((line.split()[-1] for line in lines if line.startswith("# branch.oid")), "")
    is_dirty = any(not line.startswith("#") for line in lines)
    return commit[:12] + "-dirty" * is_dirty if commit.isalnum() else None
