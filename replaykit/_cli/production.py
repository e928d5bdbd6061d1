"""The commands that look at what production has captured."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from replaykit._cli.common import agent_option, json_option, note, root_option, say, say_json

if TYPE_CHECKING:
    from replaykit._production.threads import Health, Thread
    from replaykit._store.project import Project

_HOW_TO_CAPTURE = "Turn capture on with replaykit.capture() or REPLAYKIT_CAPTURE=on."
_OPENING = 60


@click.command()
@click.argument("thread_id", metavar="[ID|last]", required=False)
@agent_option
@click.option("--failed", is_flag=True, help="Only those with a failed turn.")
@click.option("--limit", type=click.IntRange(1, 10**9), default=20, help="How many. [default: 20]")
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
    """List the conversations that were captured, or show one."""
    import attrs

    from replaykit._production.threads import list_threads
    from replaykit._store.project import Project
    from replaykit._views.terminal import table

    project = Project.find(root)
    if thread_id is not None:
        _show(project, thread_id, as_json)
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
    """Show each agent's health, beside its accuracy in replays."""
    import attrs

    from replaykit._production.threads import health
    from replaykit._store.project import Project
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
            f"Warning: {dropped} counted but not stored, for lack of room in the queue or on disk."
        )


def _show(project: "Project", thread_id: str, as_json: bool) -> None:
    import attrs

    from replaykit._production.threads import read_thread
    from replaykit._views.data import run_data
    from replaykit._views.terminal import run_text

    thread, run = read_thread(project, thread_id)
    if as_json:
        say_json({**attrs.asdict(thread), "run": run_data(run)})
    else:
        say(f"thread {thread.id}: {_status(thread)}", bold=True)
        say(run_text(run))


def _thread_row(thread: "Thread") -> list[str]:
    import datetime as dt

    started = f"{dt.datetime.fromisoformat(thread.started).astimezone():%Y-%m-%d %H:%M}"
    opening = " ".join(thread.message.split())
    opening = opening if len(opening) <= _OPENING else f"{opening[: _OPENING - 1]}…"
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
    """One failure among thousands must not be rounded away."""
    return "-" if share is None else f"{share if share == 1 else min(share, 0.999):.1%}"
