"""The commands that look back at earlier replays."""

from pathlib import Path

import click

from replaykit._cli.common import json_option, root_option, say, say_json, say_trial


@click.command()
@click.argument("report_id", metavar="[REPORT]", type=int, required=False)
@click.option("--agent", metavar="MODULE:NAME", help="Count only this agent's trials.")
@click.option("--limit", type=click.IntRange(min=1), default=20, help="How many. [default: 20]")
@click.option("-v", "--verbose", is_flag=True, help="A row for each of a report's trials.")
@root_option
@json_option
def history(
    report_id: int | None,
    agent: str | None,
    limit: int,
    verbose: bool,
    root: Path | None,
    as_json: bool,
) -> None:
    """List the reports of recent replays, or print one by its number."""
    from replaykit._store.history.reports import recent_reports
    from replaykit._store.project import Project
    from replaykit._views.data import summary_data
    from replaykit._views.trends import history_text

    if report_id is not None:
        _say_report(report_id, root, verbose, as_json)
        return
    summaries = recent_reports(Project.find(root), agent=agent, limit=limit)
    if as_json:
        say_json([summary_data(each) for each in summaries])
    elif summaries:
        say(history_text(summaries))
    else:
        reports = f"reports of {agent}" if agent else "reports"
        say(f"There are no {reports} yet. Run `replaykit replay`.")


@click.command()
@click.argument("before", type=int)
@click.argument("after", type=int)
@root_option
@json_option
def compare(before: int, after: int, root: Path | None, as_json: bool) -> None:
    """Say which scenarios broke or healed between two reports.

    It also says whether that could be noise. `replaykit history` lists the reports' numbers.
    """
    from replaykit._reports.comparison import Comparison
    from replaykit._store.history.reports import read_report
    from replaykit._store.project import Project
    from replaykit._views.data import comparison_data
    from replaykit._views.trends import comparison_text

    project = Project.find(root)
    old, new = read_report(project, before), read_report(project, after)
    comparison = Comparison.of(old, new)
    if as_json:
        say_json(comparison_data(old, new, comparison))
    else:
        say(comparison_text(old, new, comparison))
    raise SystemExit(0 if comparison.shifts else 2)


def _say_report(report_id: int, root: Path | None, verbose: bool, as_json: bool) -> None:
    from replaykit._cli.results import MOST_ROWS, say_report
    from replaykit._store.history.reports import read_report
    from replaykit._store.project import Project
    from replaykit._views.data import report_data
    from replaykit._views.trends import report_heading

    project = Project.find(root)
    report = read_report(project, report_id)
    if as_json:
        say_json(report_data(report, project))
        return
    say(report_heading(report), bold=True)
    with_rows = verbose or len(report.trials) <= MOST_ROWS
    if with_rows:
        has_edge_cases = any(trial.set == "edge" for trial in report.trials)
        for trial in report.trials:
            say_trial(trial, numbered=report.repeats > 1, among_edge_cases=has_edge_cases)
    say_report(report, project, with_rows)
