"""`replaykit replay`, and the commands that follow up on its trials."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from replaykit._cli.assist import improve_after_replay, suggest_before_replay
from replaykit._cli.common import (
    SectionedCommand,
    agent_option,
    json_only,
    json_option,
    note,
    replay_options,
    root_option,
    say_json,
    say_marked,
    say_trial,
)
from replaykit._cli.tuning import confirm, is_interactive
from replaykit._errors import UsageError

if TYPE_CHECKING:
    from replaykit._replay.runner import Replay
    from replaykit._suite.report import Report
    from replaykit._suite.trial import Trial

_FILE = click.Path(dir_okay=False, path_type=Path)
_EXIT_CODES = {"pass": 0, "fail": 1, "error": 2}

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


@click.command(
    cls=SectionedCommand,
    headings={
        "--mode": "What executes",
        "--set": "Which scenarios",
        "--agent": "How to run them",
        "--min-accuracy": "When to exit with 0, if not every trial passes",
        "--verbose": "Output",
        "--root": "Other options",
    },
)
@click.argument("names", nargs=-1)
@replay_options("mode", "reads", "learn", "guard_writes", "set", "tags", "last_failed")
@click.option("--suggest", is_flag=True, help="If there are none, have a model draft some first.")
@agent_option
@replay_options("models", "user", "from_turn", "trials", "concurrency", "timeout")
@replay_options("max_cost", "max_tokens", "min_accuracy", "min_scenario_accuracy")
@replay_options("baseline", "save_baseline", "max_trials")
@click.option("-v", "--verbose", is_flag=True, help="A row for each trial, however many there are.")
@click.option("--junit", type=_FILE, help="Write JUnit XML.")
@click.option("--markdown", type=_FILE, help="Write a Markdown summary.")
@click.option("--html", type=_FILE, help="Write a page with every trial.")
@json_option
@root_option
def replay(
    names: tuple[str, ...], suggest: bool, verbose: bool, as_json: bool, **options: Any
) -> None:
    """Test the agent as it is now against the scenarios.

    Name scenarios or globs. With no name, run all. The modes are:

    \b
      safe     No wrapped write executes. The outcome is checked. The default.
      live     Every tool executes. The outcome is checked.
      dry      No wrapped tool executes. The path is checked too.
      offline  As dry, with the model's recorded answers. It needs no key.
    """
    from replaykit._cli.results import (
        FORMATS,
        MOST_ROWS,
        check_files,
        clear_files,
        say_report,
        write_report,
    )
    from replaykit._replay.runner import Replay
    from replaykit._suite.project import Project
    from replaykit._views.data import report_data

    files = {kind: path.absolute() for kind in FORMATS if (path := options.pop(kind))}
    check_files(files)
    project = Project.find(options["root"])
    if options["min_accuracy"] is None:
        options["min_accuracy"] = project.settings.min_accuracy
    with json_only(as_json):
        if suggest:
            suggest_before_replay(agent=options["agent"], root=options["root"])
        planned = Replay(names, **options)
        clear_files(files)
        with_rows = not as_json and (verbose or planned.total <= MOST_ROWS)
        is_interrupted = _run(planned, with_rows)
        asked: set[str] = set()
        while not is_interrupted and not as_json and _declare_new_reads(planned, asked):
            planned = Replay(names, **options)
            is_interrupted = _run(planned, with_rows)
    report = planned.report
    try:
        if as_json:
            say_json({**report_data(report, project), "min_accuracy": options["min_accuracy"]})
        else:
            say_report(report, project, with_rows)
    finally:  # Also if the reader of our output has gone.
        write_report(report, project, files)
    if is_interrupted:
        raise SystemExit(130)
    _note_baseline(report, options["save_baseline"])
    with json_only(as_json):
        improve_after_replay(report, root=options["root"])
    raise SystemExit(_EXIT_CODES["error" if report.gate is None else report.gate.status])


@click.command()
@click.argument("name", required=False)
@trial_option
@click.option("--model", metavar="ID", help="Which model's trial, if several were tried.")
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
    """Show how a trial of the last replay differs from its golden.

    With no name, take the one scenario that failed.
    """
    from replaykit._suite.changes import result_changes, setup_changes
    from replaykit._views.data import change_data, diff_data, messages_data, trial_data
    from replaykit._views.terminal import change_text, details

    name = name or failed_scenario(root, report_id)
    trial = past_trial(root, name, number, model, report_id)
    setup = setup_changes(trial.golden, trial.run)
    if as_json:
        changes = list(map(change_data, [*setup, *result_changes(trial.golden, trial.run)]))
        rows = {"diff": diff_data(trial.diff), "messages": messages_data(trial.diff)}
        say_json({**trial_data(trial), **rows, "changes": changes})
    else:
        say_trial(trial, numbered=True)
        say_marked(details(trial))
        for change in setup:
            say_marked(change_text(change, "\nChanged since the golden: "))


def failed_scenario(root: Path | None, report_id: int | None = None) -> str:
    """The scenario that is meant when none is named: the report's only failure, or its only one."""
    from replaykit._suite.history import read_report, recent_reports
    from replaykit._suite.project import Project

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
    from replaykit._suite.history import find_trial
    from replaykit._suite.project import Project
    from replaykit._suite.scenario_file import find_folder

    project = Project.find(root)
    try:
        return find_trial(project, name, number, model, report_id)
    except UsageError:
        find_folder(project, name)  # A misspelt name is the likelier cause.
        raise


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


def _declare_new_reads(planned: "Replay", asked: set[str]) -> bool:
    """At a terminal, offer to declare the reads that had no answer, and say whether to run again.

    Each tool is asked about once, and is then added to *asked*.
    """
    from replaykit._suite.editor import save_settings
    from replaykit._views.causes import undeclared_reads

    # A second run would repeat live writes, and with recorded reads it would end the same way.
    if not is_interactive() or planned.writes_for_real or planned.options.reads == "recorded":
        return False
    confirmed = []
    for tool in sorted(set(undeclared_reads(planned.report)) - asked):
        asked.add(tool)
        note(f"\n{tool} has no recorded answer. Declared as a read, it will really execute.")
        if confirm("  Does it only read? If so, the replay runs again."):
            confirmed.append(tool)
    if confirmed:
        save_settings(planned.options.project, dict.fromkeys(confirmed, "read"), table=("effects",))
        note(f"Declared in pyproject.toml: {', '.join(confirmed)}.\n")
    return bool(confirmed)


def _note_baseline(report: "Report", path: Path | None) -> None:
    from replaykit._replay.reporting import why_no_baseline

    if path and not why_no_baseline(report):
        note(f"Saved the baseline. Commit {path}, and give it to later replays as --baseline.")
