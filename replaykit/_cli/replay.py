"""`replaykit replay` and `replaykit diff`, and finding the earlier trial that a command means."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from replaykit._cli.assist import improve_after_replay, suggest_before_replay
from replaykit._cli.common import (
    FILE,
    SectionedCommand,
    agent_option,
    confirm,
    is_interactive,
    json_only,
    json_option,
    model_option,
    note,
    replay_options,
    root_option,
    say_json,
    say_marked,
    say_trial,
)
from replaykit._errors import UsageError

if TYPE_CHECKING:
    from replaykit._replay.runner import Replay
    from replaykit._suite.report import Report
    from replaykit._suite.trial import Trial

_EXIT_CODES = {"pass": 0, "fail": 1, "error": 2}

trial_option = click.option(
    "--trial",
    "number",
    type=click.IntRange(min=1),
    help="Choose a trial by its number. [default: the last that failed]",
)
report_option = click.option(
    "--report",
    "report_id",
    type=click.IntRange(min=1),
    help="Look in an earlier replay, by its number in `replaykit history`.",
)


@click.command(
    cls=SectionedCommand,
    headings={
        "--trials": "Common options",
        "--last-failed": "Which scenarios to run",
        "--mode": "Which tools really execute",
        "--agent": "How to run the agent",
        "--max-cost": "Limits",
        "--min-accuracy": "More rules for when the replay passes",
        "--verbose": "Output",
        "--root": "Other options",
    },
    epilog="""The values of --mode:

\b
  safe     Writes are answered from the recording, and never executed.
  live     Every tool really executes.
  dry      Every tool is answered from the recording, and the agent must
           make the same calls as the golden, in the same order.
  offline  Like dry, and the model's answers are recorded ones too, so
           it needs no key.""",
)
@click.argument("names", nargs=-1)
@replay_options("trials", "save_baseline", "baseline", "last_failed", "tags", "set")
@click.option("--suggest", is_flag=True, help="If there are no scenarios, have a model draft some.")
@replay_options("mode", "reads", "learn", "guard_writes")
@agent_option
@replay_options("models", "user", "from_turn", "max_cost", "max_tokens", "timeout", "concurrency")
@replay_options("min_accuracy", "min_scenario_accuracy", "max_trials")
@click.option("-v", "--verbose", is_flag=True, help="Print a row for every trial of a long replay.")
@click.option("--junit", type=FILE, help="Write JUnit XML.")
@click.option("--markdown", type=FILE, help="Write a Markdown summary.")
@click.option("--html", type=FILE, help="Write an HTML page with every trial.")
@json_option
@root_option
def replay(
    names: tuple[str, ...], suggest: bool, verbose: bool, as_json: bool, **options: Any
) -> None:
    """Run the scenarios again, and check the agent as it is now.

    Name scenarios or globs, or none to run all. The agent gets the golden's messages and uses its
    real model. By default, a wrapped tool that writes is answered from the recording, and does not
    execute.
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
@model_option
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

    If only one scenario failed, you can leave out its name.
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
    """Return the scenario to use when none is named: the only one that failed, or that ran."""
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
    """Return a trial from the history. If the scenario does not exist, the error says that."""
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
    """Run a replay while showing its progress, and return whether Ctrl-C cut it short."""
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
    """Ask whether the tools that had no answer only read, and return whether to replay again.

    This happens only at a terminal. Each tool is asked about once, and is then added to *asked*.
    """
    from replaykit._suite.editor import save_settings
    from replaykit._views.causes import undeclared_reads

    # A second run would repeat live writes, and with recorded reads it would end the same way.
    if not is_interactive() or planned.writes_for_real or planned.options.reads == "recorded":
        return False
    confirmed = []
    for tool in sorted(set(undeclared_reads(planned.report)) - asked):
        asked.add(tool)
        note(
            f"\nThe agent made a call to {tool} that has no recorded answer. If the tool only "
            "reads, replays can really call it."
        )
        if confirm("  Does it only read? If so, the replay runs again."):
            confirmed.append(tool)
    if confirmed:
        save_settings(planned.options.project, dict.fromkeys(confirmed, "read"), table=("effects",))
        note(f"Declared in pyproject.toml: {', '.join(confirmed)}. Commit that file.\n")
    return bool(confirmed)


def _note_baseline(report: "Report", path: Path | None) -> None:
    """Say that the baseline was saved, if it was. The replay itself warns if it was not."""
    from replaykit._replay.reporting import why_no_baseline
    from replaykit._suite.gate import scores_of
    from replaykit._text.facts import some_of

    if path and not why_no_baseline(report):
        note(f"Saved the baseline. Commit {path}, and pass it to later replays with --baseline.")
        if never := [score.cell for score in scores_of(report.trials) if not score.tally.passed]:
            note(f"Warning: it lets these go on failing every trial: {some_of(never)}.")
