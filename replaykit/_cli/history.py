"""The commands that look back: at earlier replays, and at what was captured in production."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from replaykit._cli.common import (
    agent_option,
    json_option,
    note,
    root_option,
    say,
    say_json,
    say_trial,
)

if TYPE_CHECKING:
    from replaykit._production.threads import Health, Thread
    from replaykit._suite.project import Project


@click.command()
@click.argument("report_id", metavar="[REPORT]", type=int, required=False)
@click.option("--agent", metavar="MODULE:NAME", help="Count only this agent's trials.")
@click.option(
    "--limit", type=click.IntRange(min=1), default=20, help="How many to list. [default: 20]"
)
@click.option("-v", "--verbose", is_flag=True, help="Print a row for every trial of the report.")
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
    from replaykit._suite.history import recent_reports
    from replaykit._suite.project import Project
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
    """Show which scenarios got better or worse between two replays.

    It also says whether chance could explain that. `replaykit history` lists the numbers of the
    replays' reports.
    """
    from replaykit._suite.history import read_report
    from replaykit._suite.project import Project
    from replaykit._suite.report import Comparison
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
    """Print a stored report as its replay did."""
    from replaykit._cli.results import MOST_ROWS, say_report
    from replaykit._suite.history import read_report
    from replaykit._suite.project import Project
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


# The commands that look at what production has captured.

_HOW_TO_CAPTURE = "Turn capture on with replaykit.capture() or REPLAYKIT_CAPTURE=on."
_OPENING_WIDTH = 60


@click.command()
@click.argument("thread_id", metavar="[ID|last]", required=False)
@agent_option
@click.option("--failed", is_flag=True, help="Only those with a failed turn.")
@click.option(
    "--limit", type=click.IntRange(1, 10**9), default=20, help="How many to list. [default: 20]"
)
@root_option
@json_option
def threads(
    thread_id: str | None,
    agent: str | None,
    failed: bool,
    limit: int,
    root: Path | None,
    as_json: bool,
) -> None:
    """List the conversations captured in production, or show one."""
    import attrs

    from replaykit._production.threads import list_threads
    from replaykit._suite.project import Project
    from replaykit._views.terminal import table

    project = Project.find(root)
    if thread_id is not None:
        _show_thread(project, thread_id, as_json)
        return
    found = list_threads(project, agent=agent, failed=failed, limit=limit)
    if as_json:
        say_json([attrs.asdict(each) for each in found])
    elif found:
        heads = ["id", "started", "agent", "turns", "status", "opening"]
        say(table([heads, *map(_thread_row, found)]))
        say("\nTo make one a scenario: replaykit record NAME --from-thread ID")
    else:
        say("No thread matches." if agent or failed else f"No threads yet. {_HOW_TO_CAPTURE}")


@click.command()
@click.option(
    "--window",
    type=click.Choice(["24h", "7d", "all"]),
    default="24h",
    show_default=True,
    help="How far to look back.",
)
@root_option
@json_option
def stats(window: str, root: Path | None, as_json: bool) -> None:
    """Show each agent's success rate in production and in replays."""
    import attrs

    from replaykit._production.threads import health
    from replaykit._suite.project import Project
    from replaykit._views.terminal import table

    agents = health(Project.find(root), window)
    if as_json:
        say_json({"window": window, "agents": [attrs.asdict(each) for each in agents]})
        return
    if agents:
        heads = ["agent", "total", "failures", "running", "success", "average", "eval accuracy"]
        say(table([heads, *map(_health_row, agents)]))
    if not any(each.total for each in agents):
        say(f"No production runs in this window ({window}). {_HOW_TO_CAPTURE}")
    if dropped := sum(each.dropped for each in agents):
        note(
            f"Warning: {dropped} of these turns were counted but not stored, because the queue or "
            "the disk was full."
        )


def _show_thread(project: "Project", thread_id: str, as_json: bool) -> None:
    """Print one captured conversation."""
    import attrs

    from replaykit._production.threads import read_thread
    from replaykit._run.text import run_text
    from replaykit._views.data import run_data

    thread, run = read_thread(project, thread_id)
    if as_json:
        say_json({**attrs.asdict(thread), "run": run_data(run)})
    else:
        say(f"thread {thread.id}: {_status(thread)}", bold=True)
        say(run_text(run))


def _thread_row(thread: "Thread") -> list[str]:
    from replaykit._views.terminal import brief
    from replaykit._views.trends import local_time

    started, opening = local_time(thread.started), brief(thread.message, _OPENING_WIDTH)
    return [thread.id, started, thread.agent, str(thread.turns), _status(thread), opening]


def _status(thread: "Thread") -> str:
    return thread.status + ", in part" * (not thread.whole)


def _health_row(agent: "Health") -> list[str]:
    return [
        agent.agent,
        *map(str, (agent.total, agent.failures, agent.running)),
        _percent(agent.success_rate),
        "-" if agent.average_seconds is None else f"{agent.average_seconds:.2f} s",
        _percent(agent.accuracy),
    ]


def _percent(share: float | None) -> str:
    """Format a share. It stays below 100% if anything failed, even once among thousands."""
    return "-" if share is None else f"{share if share == 1 else min(share, 0.999):.1%}"
