"""`replaykit replay`, and the commands that follow up on its trials."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from replaykit._cli.assist import improve_after_replay, suggest_before_replay
from replaykit._cli.common import (
    agent_option,
    json_only,
    json_option,
    note,
    root_option,
    say,
    say_json,
    say_trial,
)
from replaykit._errors import UsageError

if TYPE_CHECKING:
    from replaykit._replay.runner import Replay
    from replaykit._reports.report import Report, Trial
    from replaykit._store.project import Project

_FILE = click.Path(dir_okay=False, path_type=Path)

trial_option = click.option(
    "--trial",
    "number",
    type=click.IntRange(min=1),
    help="Which trial of the last replay. [default: the last that failed]",
)
report_option = click.option(
    "--report",
    "report_id",
    type=click.IntRange(min=1),
    help="Look in this report of the history. [default: the scenario's last]",
)


@click.command()
@click.argument("names", nargs=-1)
@click.option(
    "--mode",
    type=click.Choice(["live", "dry", "offline"], case_sensitive=False),
    help="Execute tools, serve them from the golden, or serve the model too. "
    "[default: each scenario's own]",
)
@click.option(
    "--model", "models", multiple=True, metavar="ID", help="Try this as the main model. Repeatable."
)
@click.option("--trials", type=int, help="How often to try each scenario. [default: 1]")
@click.option("--concurrency", type=int, help="How many trials at once. [default: 4]")
@click.option("--timeout", type=float, help="Seconds for one trial. [default: 300]")
@click.option("--set", type=click.Choice(["happy", "edge"], False), help="Only this set.")
@click.option("--tag", "tags", multiple=True, help="Only those with this tag. Repeatable.")
@click.option("--last-failed", is_flag=True, help="Only those that did not pass when last run.")
@click.option("--max-cost", type=float, metavar="USD", help="Stop once more has been spent.")
@click.option("--max-tokens", type=int, help="Stop once more have been used.")
@click.option("--min-accuracy", type=float, help="Exit 0 if this share of trials passes, 0 to 1.")
@click.option("--suggest", is_flag=True, help="With no scenarios, have a model draft some first.")
@click.option("--junit", type=_FILE, help="Write JUnit XML.")
@click.option("--markdown", type=_FILE, help="Write a Markdown summary.")
@click.option("--html", type=_FILE, help="Write a page with every trial.")
@agent_option
@root_option
@json_option
def replay(
    names: tuple[str, ...], min_accuracy: float | None, suggest: bool, as_json: bool, **options: Any
) -> None:
    """Run scenarios, by name or glob, against the agent as it is now. With no names, run all."""
    from replaykit._cli.results import FORMATS, clear_files, write_report
    from replaykit._replay.runner import Replay
    from replaykit._views.data import report_data

    files = {kind: path.absolute() for kind in FORMATS if (path := options.pop(kind))}
    clear_files(files)
    with json_only(as_json):
        if suggest:
            suggest_before_replay(agent=options["agent"], root=options["root"])
        planned = Replay(names, **options)
        floor = _floor(min_accuracy, planned.options.project)
        is_interrupted = _run(planned, with_rows=not as_json)
    report = planned.report
    try:
        if as_json:
            say_json({**report_data(report), "min_accuracy": floor})
        else:
            _say_summary(report, floor, planned.options.project)
    finally:  # Also if the reader of our output has gone.
        write_report(report, files)
    if not is_interrupted:
        with json_only(as_json):
            improve_after_replay(report, root=options["root"])
    raise SystemExit(130 if is_interrupted else _exit_code(report, floor))


@click.command()
@click.argument("name", required=False)
@trial_option
@click.option("--model", metavar="ID", help="Choose among the trials with this override.")
@report_option
@root_option
@json_option
def diff(
    name: str | None,
    number: int | None,
    model: str | None,
    report_id: int | None,
    root: Path | None,
    as_json: bool,
) -> None:
    """Set a trial of the last replay beside the golden that it ran against.

    With no name, take the one scenario that failed.
    """
    from replaykit._views.data import diff_data, trial_data
    from replaykit._views.results import details

    name = name or failed_scenario(root, report_id)
    trial = past_trial(root, name, number, model, report_id)
    if as_json:
        say_json({**trial_data(trial), "diff": diff_data(trial.diff)})
    else:
        say_trial(trial, numbered=True)
        say_diff(details(trial))


def failed_scenario(root: Path | None, report_id: int | None = None) -> str:
    """The scenario that is meant when none is named: the report's only failure, or its only one."""
    from replaykit._store.history import read_report, recent_reports
    from replaykit._store.project import Project

    project = Project.find(root)
    if report_id is None:
        if not (recent := recent_reports(project, limit=1)):
            raise UsageError("Nothing has been replayed yet. Run `replaykit replay` first.")
        report_id = recent[0].id
    trials = read_report(project, report_id).trials
    failed = {trial.scenario for trial in trials if trial.verdict.status == "fail"}
    names = sorted(failed or {trial.scenario for trial in trials})
    if len(names) != 1:
        problem = "Several scenarios" if failed else "No scenario"
        raise UsageError(f"{problem} failed in report {report_id}. Name one: {', '.join(names)}.")
    return names[0]


def past_trial(
    root: Path | None, name: str, number: int | None, model: str | None, report_id: int | None
) -> "Trial":
    from replaykit._store.history import find_trial
    from replaykit._store.project import Project
    from replaykit._store.scenarios import find_folder

    project = Project.find(root)
    try:
        return find_trial(project, name, number, model, report_id)
    except UsageError:
        find_folder(project, name)  # A misspelt name is the likelier cause.
        raise


def say_diff(text: str) -> None:
    colours = {"+": "green", "-": "red", "~": "yellow", ">": "cyan"}
    for line in text.split("\n"):
        say(line, fg=colours.get(line[2:3]))


def _run(planned: "Replay", with_rows: bool) -> bool:
    """Says whether Ctrl-C cut it short."""
    from replaykit._cli.results import Progress

    for notice in planned.notices():
        note(notice)
    try:
        with Progress(planned, with_rows) as progress:
            planned.run(progress.add)
    except KeyboardInterrupt:
        note(f"Interrupted after {len(planned.report.trials)} of {planned.total} trials.")
        return True
    return False


def _floor(given: float | None, project: "Project") -> float | None:
    floor = project.settings.min_accuracy if given is None else given
    if floor is not None and not 0 <= floor <= 1:
        raise UsageError(f"min_accuracy must be a share from 0 to 1, such as 0.9, not {floor:g}.")
    return floor


def _exit_code(report: "Report", floor: float | None) -> int:
    if report.counts["error"] or report.stopped:
        return 2
    return 0 if report.accuracy >= (1 if floor is None else floor) else 1


def _say_summary(report: "Report", floor: float | None, project: "Project") -> None:
    from replaykit._cli.results import say_scores
    from replaykit._views.results import command

    say_scores(report)
    if floor is not None and _exit_code(report, floor) != 2:
        verb = "meets" if report.accuracy >= floor else "is below"
        say(f"An accuracy of {report.tally} {verb} the minimum of {floor:g}.")
    if failed := next((each for each in report.trials if each.verdict.status == "fail"), None):
        if failed.golden.turns:
            say(f"To see what changed: {command('diff', project, failed, report.repeats > 1)}")
        else:
            say(f"To see the conversation: {command('show', project, failed, True)}")
