"""The commands that bring in a model or another program: suggest, improve, mcp, serve and env."""

import importlib.util
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from replaykit._cli.common import (
    agent_option,
    confirm,
    is_interactive,
    json_option,
    note,
    root_option,
    say,
    say_json,
)
from replaykit._errors import ReplaykitError, UsageError

if TYPE_CHECKING:
    from collections.abc import Callable

    from replaykit._assist.improve import Improvement
    from replaykit._suite.report import Report


@click.command()
@click.option("--count", type=int, default=6, show_default=True, help="How many to draft.")
@agent_option
@root_option
@json_option
def suggest(as_json: bool, **options: Any) -> None:
    """Have a model draft scenarios.

    In these scenarios, every tool that may write is faked, and never executes.
    """
    from replaykit._assist.suggest import suggest
    from replaykit._suite.files import nearby
    from replaykit._views.data import scenario_data

    added = suggest(**options)
    if as_json:
        say_json(list(map(scenario_data, added)))
        return
    for scenario in added:
        say(f"{scenario.name}  {scenario.set}  {scenario.message}")
    if added:
        say(f"\nAdded {len(added)}. Review them in {nearby(added[0].path.parents[1])}", bold=True)
    else:
        say("No scenario was added, because each suggestion repeats one that you have.")


@click.command()
@click.argument("names", nargs=-1)
@click.option("--apply", is_flag=True, help="Apply the fix to your files. --undo reverts it.")
@click.option("--yes", is_flag=True, help="Run the model's edits to Python code without asking.")
@click.option("--undo", is_flag=True, help="Revert the last fix that was applied.")
@click.option("--rounds", type=int, default=3, show_default=True, help="How many changes to try.")
@click.option("--trials", type=int, default=3, show_default=True, help="Trials of each scenario.")
@agent_option
@root_option
@json_option
def improve(names: tuple[str, ...], yes: bool, undo: bool, as_json: bool, **options: Any) -> None:
    """Have a model change the agent until failing scenarios pass.

    It asks before it runs an edit to Python code. Your files change only with --apply.
    """
    from replaykit._assist.improve import CAUTION, improve, undo_improvement

    if undo and (names or options["apply"]):
        raise click.UsageError("--undo takes no names, and does not go with --apply.")
    if undo:
        files = undo_improvement(root=options["root"])
        say_json({"restored": files}) if as_json else say(f"Restored {', '.join(files)}.")
        return

    def approve(patch: str) -> bool:
        if yes:
            return True
        note(patch)
        if is_interactive():
            return confirm("Run the agent with this edit?")
        note("To run such edits without being asked, add --yes.")
        return False

    note(CAUTION)
    result = improve(*names, approve=approve, on_round=lambda round_: note(str(round_)), **options)
    say_json(result.to_dict()) if as_json else _say_improvement(result, say)
    if result.obstacle:
        raise SystemExit(2)
    raise SystemExit(1 if result.failing else 0)


@click.command()
@click.option(
    "--allow-code",
    is_flag=True,
    help="Let the assistant name new agents and Python checks, which will be run.",
)
@click.option(
    "--allow-recorded",
    is_flag=True,
    help="Let the assistant change the criteria of recorded scenarios.",
)
@agent_option
@root_option
def mcp(**options: Any) -> None:
    """Let an assistant find, write and run scenarios, over MCP.

    The transport is stdio.
    """
    from replaykit._assist.eval_tools import eval_tools, serve_mcp

    serve_mcp(eval_tools(**options))


def suggest_before_replay(*, agent: str | None, root: Path | None) -> None:
    """Draft scenarios for `replay --suggest` if there are none, and say so on standard error."""
    from replaykit._assist.suggest import starter_suite

    if added := starter_suite(agent=agent, root=root):
        note(
            f"There were no scenarios, so a model suggested a starter suite of {len(added)}. "
            "They fake every tool that is not declared to read."
        )


def improve_after_replay(report: "Report", *, root: Path | None) -> None:
    """Try to fix a report's failures, if `auto_improve` is set, and print to standard error.

    An error in this is only a warning, since the replay has its result already.
    """
    from replaykit._assist.improve import CAUTION, auto_improve

    try:
        auto_improve(
            report,
            root=root,
            on_start=lambda agent: note(f"\nauto_improve is on for {agent}. {CAUTION}"),
            on_round=lambda round_: note(str(round_)),
            on_end=lambda result: _say_improvement(result, note),
        )
    except ReplaykitError as error:
        note(f"Warning: auto_improve stopped. {error}")


def _say_improvement(result: "Improvement", tell: "Callable[[str], None]") -> None:
    """Print a fix, the scores before and after it, and how to apply or undo it."""
    from replaykit._suite.files import nearby

    if result.patch:
        tell(result.patch)
    for title, report in {"Before": result.before, "After": result.after}.items():
        if result.patch or title == "Before":
            tell(f"{title}: {report.summary}; accuracy {report.accuracy:.2f}")
    not_passed = {t.scenario: t for t in result.after.trials if not t.verdict.passed}
    for name in result.failing:
        tell(str(not_passed[name]))
    for sentence in result.conclusions:
        tell(sentence)
    if result.applied:
        tell("The fix is applied. To revert it: replaykit improve --undo")
    elif result.patch_file:
        tell(f"Your files are unchanged. To change them: git apply {nearby(result.patch_file)}")
    elif result.failing:
        tell("Your files are unchanged.")


@click.command()
@click.argument("agent")
def env(agent: str) -> None:
    """Print the variables to start an outside service with.

    They point it at the model gateway and the MCP proxy, and give it dummy keys.

    \b
      env $(replaykit env support) node service.js
    """
    from replaykit._outside import service_environment
    from replaykit._suite.project import Project

    for name, value in service_environment(agent, Project.find()).items():
        say(f"{name}={value}")


@click.command()
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=8377,
    show_default=True,
    help="The port on 127.0.0.1. With 0, any free port.",
)
@root_option
def serve(port: int, root: Path | None) -> None:
    """Serve the Evals page, to record and replay in a browser.

    Only this machine can reach it.
    """
    if not all(map(importlib.util.find_spec, ["fastapi", "uvicorn"])):
        raise UsageError(
            "serve needs the web extra. In a checkout of replaykit, run: pip install '.[web]'"
        )
    from replaykit._server.app import Server

    server = Server(root, port)
    say(f"The Evals page is at {server.link}")
    note("Whoever has this link can run your agents and their tools. Ctrl-C stops the server.")
    server.run([server.listener])
