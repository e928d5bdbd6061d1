"""`replay` and `areplay`."""

import asyncio
import sys
from collections.abc import Sequence

from replaykit._replay.runner import Replay
from replaykit._replay.targets import Agent
from replaykit._reports.report import Report
from replaykit._store.project import Root
from replaykit.criteria._evaluate import Mode


def replay(
    *names: str,
    root: Root = None,
    agent: Agent | None = None,
    mode: Mode | None = None,
    trials: int | None = None,
    models: Sequence[str] | None = None,
    concurrency: int | None = None,
    timeout: float | None = None,
) -> Report:
    """Run scenarios against the agent as it is now. With no names, run them all.

    Args:
        root: The folder of scenarios. By default, `recordings` in the project.
        agent: The function, or its import path. By default, the one that each scenario names.
        mode: `live` executes tools, `dry` serves them from the golden, and `offline` serves the
            model too. By default, each scenario's own. Only one saved as `live` runs live.
        trials: How often to try each scenario. By default, once.
        models: Try each of these in place of the scenario's main model.
        concurrency: How many trials may run at once. By default, 4.
        timeout: The seconds that one trial may take. By default, 300.
    """
    return _announced(Replay(names, root, agent, mode, trials, concurrency, timeout, models)).run()


async def areplay(
    *names: str,
    root: Root = None,
    agent: Agent | None = None,
    mode: Mode | None = None,
    trials: int | None = None,
    models: Sequence[str] | None = None,
    concurrency: int | None = None,
    timeout: float | None = None,
) -> Report:
    """Like `replay`, with async agents running on the caller's event loop."""
    planned = _announced(Replay(names, root, agent, mode, trials, concurrency, timeout, models))
    try:
        return await asyncio.to_thread(planned.run, loop=asyncio.get_running_loop())
    finally:
        planned.cancel()


def _announced(planned: Replay) -> Replay:
    for notice in planned.notices():
        print(notice, file=sys.stderr)
    return planned
