"""`replaykit replay`, and the commands that follow up on its trials."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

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

if TYPE_CHECKING:
    from replaykit._reports.report import Report

trial_option = click.option(
    "--trial",
    "number",
    type=click.IntRange(min=1),
    help="Which trial of the last replay. [default: the last that failed]",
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
@agent_option
@root_option
@json_option
def replay(names: tuple[str, ...], as_json: bool, **options: Any) -> None:
    """Run scenarios against the agent as it is now. With no names, run them all."""
    from replaykit._replay.runner import Replay
    from replaykit._views.data import report_data

    with json_only(as_json):
        planned = Replay(names, **options)
        for notice in planned.notices():
            note(notice)
        numbered = planned.options.trials > 1
        report = planned.run(lambda trial: None if as_json else say_trial(trial, numbered))
    if as_json:
        say_json(report_data(report))
    else:
        _say_summary(report)
    counts = report.counts
    raise SystemExit(2 if counts["error"] else 1 if counts["fail"] else 0)


@click.command()
@click.argument("name")
@trial_option
@click.option("--model", metavar="ID", help="Choose among the trials with this override.")
@root_option
@json_option
def diff(
    name: str, number: int | None, model: str | None, root: Path | None, as_json: bool
) -> None:
    """Set a trial of the last replay beside the golden."""
    from attrs import evolve

    from replaykit._runs.model import Run
    from replaykit._store.history import find_trial
    from replaykit._store.project import Project
    from replaykit._store.scenarios import load
    from replaykit._views.data import diff_data, trial_data

    golden = load(name, root=root).golden or Run()
    trial = evolve(find_trial(Project.find(root), name, number, model), golden=golden)
    if as_json:
        say_json({**trial_data(trial), "diff": diff_data(trial.diff)})
        return
    say_trial(trial, numbered=True)
    say_diff(str(trial.diff))
    failed = [check for check in trial.verdict.checks if not check.passed]
    for check in failed if len(failed) > 1 else ():
        say(f"\nNot met: {check.description}", bold=True)
        say(check.explanation)
    for error in (turn.error for turn in trial.run.turns if turn.error):
        say(f"\n{error.rstrip()}")


def say_diff(text: str) -> None:
    colours = {"+": "green", "-": "red", "~": "yellow", ">": "cyan"}
    for line in text.split("\n"):
        say(line, fg=colours.get(line[2:3]))


def _say_summary(report: "Report") -> None:
    consistency = "" if report.consistency is None else f", consistency {report.consistency:.2f}"
    say(f"\n{report.summary}; accuracy {report.accuracy:.2f}{consistency}", bold=True)
    failed = [trial.scenario for trial in report.trials if trial.verdict.status == "fail"]
    if failed:
        say(f"To see what changed: replaykit diff {shlex.quote(failed[0])}")
