"""`replaykit demo`: record a small agent, replay it, and then change it for better and for worse.

The tour ends in safe mode, which passes the harmless change that dry mode fails, and still catches
the wrong refund.
"""

import json
import tempfile
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from replaykit._cli.common import (
    json_only,
    json_option,
    say,
    say_criteria,
    say_json,
    say_marked,
    say_trial,
)
from replaykit._errors import UsageError

if TYPE_CHECKING:
    from replaykit._suite.report import Report


@click.command()
@click.option("--model", metavar="ID", help="Replay with this Anthropic model, with your API key.")
@click.option(
    "--root",
    type=click.Path(file_okay=False, path_type=Path),
    help="Keep the scenarios in this folder. [default: a temporary one]",
)
@click.option("--force", is_flag=True, help="Replace scenarios of the same names in --root.")
@json_option
def demo(model: str | None, root: Path | None, force: bool, as_json: bool) -> None:
    """Watch a small agent be recorded and replayed. Needs no key."""
    from replaykit._demo.agent import require_key
    from replaykit._views.data import report_data

    if model:
        require_key(model)
    with _own_project(root), json_only(as_json):
        if not force:
            _require_free_names()
        say("The agent is a tool loop on the anthropic SDK, over a shop in SQLite.")
        if model:
            say(f"It is recorded with a scripted model, and replayed with {model}.")
        else:
            say(
                "Its model and its judge are scripted, not a real model. To use one, pass --model "
                "ID."
            )
        reports = _tour([model] if model else [])
        as_expected = _is_as_expected(reports)
        if as_expected:
            say("\nSafe mode passed the correct run, and caught the wrong refund.", bold=True)
            say("Next, put @replaykit.agent on your agent and @replaykit.tool on its tools:")
            say("  replaykit record NAME --agent MODULE:FUNCTION")
            say("  replaykit replay")
        else:
            say("\nThe demo did not end as expected. See the verdicts above.", bold=True)
    if as_json:
        data = {name: report_data(reports[name]) for name in ("live", "dry", "broken")}
        # Programs count on just those three reports at the top.
        data["dry"]["other_path"] = {
            mode: report_data(reports[f"other path, {mode}"]) for mode in ("dry", "safe")
        }
        say_json(data)
    raise SystemExit(0 if as_expected else 1)


def _is_as_expected(reports: "dict[str, Report]") -> bool:
    """Check that each replay of the tour passed or failed as it should.

    The dry replay of the changed agent may do either, since a real model need not make the extra
    call.
    """
    if (
        reports["broken"].passed
        or reports["opposite"].passed
        or any(each.counts["error"] for each in reports.values())
    ):
        return False
    return all(reports[name].passed for name in ("safe", "live", "dry", "other path, safe"))


@contextmanager
def _own_project(root: Path | None) -> Iterator[None]:
    """Work in a temporary project, so that the user's settings and history stay out of the demo."""
    scenarios = json.dumps(str(root.absolute() if root else "recordings"), ensure_ascii=False)
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        Path("pyproject.toml").write_text(f"tool.replaykit.root = {scenarios}", encoding="utf-8")
        yield


def _require_free_names() -> None:
    """Raise if the demo would replace a scenario of the user's."""
    from replaykit._demo.agent import CONVERSATIONS
    from replaykit._suite.project import Project
    from replaykit._suite.scenario_file import scenario_folders

    project = Project.find()
    if taken := sorted(CONVERSATIONS.keys() & scenario_folders(project)):
        raise UsageError(
            f"{project.root} already has {' and '.join(taken)}, which the demo would replace. "
            "Choose another --root, or use --force."
        )


def _tour(models: list[str]) -> "dict[str, Report]":
    """Record the demo's scenarios, replay them in each way, and return the reports by name."""
    from replaykit._authoring.draft import DraftSession
    from replaykit._cli.chat import hold_chat
    from replaykit._demo.agent import (
        CONVERSATIONS,
        careless_support,
        confused_support,
        support,
        thorough_support,
    )
    from replaykit._suite.project import Project

    project = Project.find()
    for name, messages in CONVERSATIONS.items():
        _heading(f"Record {name}")
        draft = DraftSession(name, project, force=True)
        hold_chat(draft, support, project, messages)
        say()
        say_criteria(draft.save_recorded(), with_dry=False)

    _heading("Replay: the agent uses other words, and no refund is paid and no e-mail sent")
    reports = {"safe": _replay(*CONVERSATIONS, models=models)}
    _heading("Replay in live mode: the tools really execute, on a fresh shop with new ticket ids")
    reports["live"] = _replay(*CONVERSATIONS, mode="live", models=models)
    _heading("Replay in dry mode: every tool is answered from the recording")
    reports["dry"] = _replay(*CONVERSATIONS, mode="dry", models=models)
    for mode, heading in [
        ("dry", "A harmless change: the agent looks the order up again. Dry mode fails it"),
        ("safe", "The same change passes in safe mode, the default, which checks only the outcome"),
    ]:
        _heading(heading)
        report = _replay("late-refund", mode=mode, agent=thorough_support, models=models)
        reports[f"other path, {mode}"] = report
    _heading("A reply that has every fact, and says the opposite. The scripted judge catches it")
    reports["opposite"] = _replay("late-refund", agent=confused_support)
    _heading("A careless change to the agent's instructions. The wrong refund is not paid")
    broken = _replay("late-refund", agent=careless_support, models=models)
    say()
    say_marked(str(broken.trials[0].diff))
    return {**reports, "broken": broken}


def _replay(*names: str, **options: Any) -> "Report":
    """Replay with the scripted judge, unless a real model is being tried."""
    from replaykit._demo.script import scripted_judge
    from replaykit._replay.runner import Replay

    planned = Replay(names, judge=None if options.get("models") else scripted_judge, **options)
    for notice in planned.notices():
        say(notice)
    return planned.run(say_trial)


def _heading(text: str) -> None:
    say(f"\n== {text}", bold=True, fg="blue")
