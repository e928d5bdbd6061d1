"""What the history adds to a report: which scenarios are flaky, and how each last passed."""

from attrs import evolve

from replaykit._reports.flaky import Showing, flaky_scenarios
from replaykit._reports.report import Report
from replaykit._reports.statistics import Tally
from replaykit._reports.trial import Trial
from replaykit._runs.model import Run
from replaykit._store.history.database import FILE, select
from replaykit._store.project import Project
from replaykit._store.recordings import unpack_run

_RECENT_REPORTS = 20


def with_hindsight(project: Project, report: Report) -> Report:
    """Only what came before it counts, so an old report reads the same later."""
    failed = {trial.label: trial for trial in report.trials if not trial.verdict.passed}
    last_passed = {}
    for label, trial in failed.items():
        if run := _last_pass(project, trial):
            last_passed[label] = run
    ran = {trial.scenario for trial in report.trials}
    flaky = {name: tally for name, tally in flaky_in(project, report.id).items() if name in ran}
    return evolve(report, flaky=flaky, last_passed=last_passed)


def flaky_in(project: Project, report_id: int | None = None) -> dict[str, Tally]:
    """The flaky scenarios of the recent reports, up to that one. Errors are left out."""
    rows = select(
        project,
        "WITH last AS (SELECT coalesce(:id, max(id)) AS id FROM reports)"
        " SELECT scenario, report, git_commit, sum(status = 'pass'), count(*),"
        "  agent, version, model, mode, golden,"
        "  coalesce(json_extract(fields, '$.user'), 'scripted') AS played_by,"
        "  json_extract(fields, '$.from_turn') AS from_turn"
        " FROM last, trials JOIN reports ON report = reports.id"
        " WHERE status != 'error' AND report > last.id - :recent AND report <= last.id"
        " GROUP BY report, scenario, agent, version, model, mode, golden, played_by, from_turn"
        " ORDER BY report",
        id=report_id,
        recent=_RECENT_REPORTS,
    )
    return flaky_scenarios(
        Showing(scenario, report, tuple(conditions), commit, Tally(passed, trials))
        for scenario, report, commit, passed, trials, *conditions in rows
    )


def _last_pass(project: Project, trial: Trial) -> Run | None:
    """A pass against an earlier golden does not count: the new golden is the later good run."""
    rows = select(
        project,
        "SELECT run FROM trials WHERE id = ("
        " SELECT max(earlier.id) FROM trials AS failed JOIN trials AS earlier"
        "  ON earlier.scenario = failed.scenario AND earlier.golden = failed.golden"
        "  AND earlier.report < failed.report"
        " WHERE failed.id = :id AND json_extract(earlier.fields, '$.requested_model') IS :model"
        " GROUP BY earlier.report HAVING min(earlier.status = 'pass')"
        " ORDER BY earlier.report DESC LIMIT 1)",
        id=trial.id,
        model=trial.requested_model,
    )
    return unpack_run(rows[0]["run"], project.state(FILE)) if rows else None
