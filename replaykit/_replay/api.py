"""`replay` and `areplay`."""

import asyncio
import sys
from typing import Unpack

from replaykit._replay.options import ReplayOptions
from replaykit._replay.runner import Replay
from replaykit._reports.report import Report


def replay(*names: str, **options: Unpack[ReplayOptions]) -> Report:
    """Run scenarios, by name or glob, against the agent as it is now. With no names, run them all.

    It returns a `Report`, and does not raise if a trial fails. In a test, write
    `replay().assert_passed()`.

    Args:
        names: The scenarios.
        root: The folder of scenarios. By default, `recordings` in the project.
        agent: The function, or its import path. By default, the one that each scenario names.
        mode: `safe` executes no write, and checks the outcome. `live` executes every tool. `dry`
            serves every tool and checks the path too, and `offline` serves the model as well. By
            default, the mode that the scenario states, or else `safe`. A scenario that states
            another mode than `live` never runs live.
        reads: With `recorded`, safe mode executes no read either. By default, `real`: one that is
            declared to read executes if its answer is not recorded. With `fresh`, it always does.
        learn: Run in safe mode, and store those real answers in the scenario's folder.
        guard_writes: With False, a live trial executes even a write that the criteria already
            rule out. By default it withholds that write, and goes on in safe mode.
        user: `adaptive` has the judge's model play the recorded user, so that the agent may ask
            in any order. By default, the recorded messages are sent word for word: `scripted`.
        from_turn: Serve model and tools for the turns before this one, and test the agent from
            there on. It runs safe or dry.
        trials: How often to try each scenario. By default, once.
        models: Try each of these in place of the scenario's main model.
        concurrency: How many trials may run at once. By default, 4.
        timeout: The seconds that one trial may take. By default, 300.
        set: Only the `happy` or the `edge` scenarios.
        tags: Only those with one of these tags.
        last_failed: Only those that did not pass when they last ran.
        max_cost: Stop once the replay has cost more US dollars than this.
        max_tokens: Stop once it has used more tokens than this.
        judge: Decides rubrics in place of a model. Given the rubric, the run and the golden, it
            returns True or False, or a rating; or that and an explanation, as a pair.
        baseline: Pass unless the suite or a scenario is worse than in this file, beyond noise.
        save_baseline: Write how often each scenario passed to this file.
        max_trials: How many trials a scenario may have if the baseline leaves it in doubt.
        min_accuracy: Pass if this share of all trials passes, from 0 to 1.
        min_scenario_accuracy: Pass if this share of each scenario's trials passes.
    """
    return _announced(Replay(names, **options)).run()


async def areplay(*names: str, **options: Unpack[ReplayOptions]) -> Report:
    """Like `replay`, with async agents running on the caller's event loop."""
    planned = _announced(Replay(names, **options))
    try:
        return await asyncio.to_thread(planned.run, loop=asyncio.get_running_loop())
    finally:
        planned.cancel()


def _announced(planned: Replay) -> Replay:
    for notice in planned.notices():
        print(notice, file=sys.stderr)
    return planned
