"""Run the trials of some scenarios, several at once."""

import asyncio
import queue
import time
import warnings
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from replaykit._errors import ReplaykitError, ReplaykitWarning, ScenarioError, UsageError
from replaykit._instrument.active import Activation
from replaykit._replay.attempt import Attempt
from replaykit._replay.plans import Plan
from replaykit._replay.scope import refuse_inside_trial
from replaykit._replay.targets import Agent
from replaykit._reports.report import Report, Trial
from replaykit._runs.redact import Redactor
from replaykit._store.history import save_report
from replaykit._store.project import Project, Root
from replaykit._store.scenarios import find_folder, read_scenario, scenario_folders
from replaykit.criteria._evaluate import Mode, require_mode
from replaykit.criteria._text import listed
from replaykit.criteria._verdict import Check, Fault, Verdict

_BLOCKING_SECONDS = 0.25
_CLEANUP_SECONDS = 1.0
_OTHER_TOOLS_NAMED = 8


class Replay:
    """Making one reads the scenarios and imports their agents. Nothing runs until `run`."""

    def __init__(
        self,
        names: Sequence[str],
        root: Root = None,
        agent: Agent | None = None,
        mode: Mode | None = None,
        trials: int | None = None,
        concurrency: int | None = None,
        timeout: float | None = None,
    ) -> None:
        refuse_inside_trial("replay")
        if mode is not None:
            require_mode(mode)
        self._project = project = Project.find(root)
        self._mode = mode
        self.trials = int(_positive("trials", trials, project.settings.trials, int))
        self._concurrency = _positive("concurrency", concurrency, project.settings.concurrency, int)
        self._timeout = _positive("timeout", timeout, project.settings.timeout, float)
        self._plans: dict[str, Plan] = {}
        self._broken: dict[str, Trial] = {}
        self._folders = select(project, names)
        self._ended: queue.SimpleQueue[Attempt | None] = queue.SimpleQueue()
        self._cancelled = False
        self._longest_block = 0.0
        for name, folder in self._folders.items():
            try:
                self._plans[name] = Plan.make(read_scenario(folder), mode, agent, project)
            except ReplaykitError as error:
                reason = Redactor(project.settings.redact).redact(str(error))
                check = Check("Can be run.", (Fault(reason, status="error"),))
                self._broken[name] = Trial(
                    scenario=name, mode=mode or "live", verdict=Verdict((check,))
                )

    def notices(self) -> Iterator[str]:
        """What the user should know before anything runs."""
        for name, plan in self._plans.items():
            if self._mode not in (None, plan.mode):
                yield f"{name} is saved as {plan.mode}, and stays {plan.mode}."
        writes = [plan.real_writes() for plan in self._plans.values()]
        used = sorted({name for names, _ in writes for name in names})
        others = sorted({name for _, names in writes for name in names}.difference(used))
        if used:
            yield f"Live run: these writing tools will really execute: {', '.join(used)}."
        if others:
            rest = len(others) - _OTHER_TOOLS_NAMED
            named = listed(others[:_OTHER_TOOLS_NAMED] + [f"{rest} more"] * (rest > 0))
            yield f"Live run: if the agent calls them, {named} will execute{' too' * bool(used)}."

    def run(
        self,
        on_trial: Callable[[Trial], None] = lambda trial: None,
        loop: asyncio.AbstractEventLoop | None = None,
    ) -> Report:
        finished = []
        with Activation(None):
            for trial in self._all_trials(loop):
                finished.append(trial)
                on_trial(trial)
        order = {name: place for place, name in enumerate(self._folders)}
        report = Report(tuple(sorted(finished, key=lambda t: (order[t.scenario], t.number))))
        try:
            save_report(self._project, report)
        except ScenarioError as error:
            _warn(f"This replay is not in the history. {error}")
        if self._longest_block > _BLOCKING_SECONDS:
            _warn(
                f"The event loop that all async trials share was blocked for "
                f"{self._longest_block:.1f} s. Look for a sync call in async code."
            )
        return report

    def cancel(self) -> None:
        self._cancelled = True
        self._ended.put(None)

    def _all_trials(self, loop: asyncio.AbstractEventLoop | None) -> Iterator[Trial]:
        yield from self._broken.values()
        # Never together: through a worker thread that they share, one could act for the other.
        for live in (False, True):
            plans = [plan for plan in self._plans.values() if (plan.mode == "live") == live]
            yield from self._supervise(plans, loop)

    def _supervise(
        self, plans: list[Plan], loop: asyncio.AbstractEventLoop | None
    ) -> Iterator[Trial]:
        waiting = deque((plan, n) for plan in plans for n in range(1, self.trials + 1))
        deadlines: dict[Attempt, float] = {}
        abandoned: list[Attempt] = []
        try:
            while (waiting or deadlines) and not self._cancelled:
                while waiting and len(deadlines) < self._concurrency:
                    attempt = Attempt(*waiting.popleft(), self._project.settings.redact, loop)
                    deadlines[attempt] = time.monotonic() + self._timeout
                    attempt.start(self._ended.put)
                oldest, deadline = next(iter(deadlines.items()))
                try:
                    ended = self._ended.get(timeout=min(max(deadline - time.monotonic(), 0), 3600))
                except queue.Empty:
                    if time.monotonic() < deadline:
                        continue
                    ended = oldest
                    ended.abandon(f"timed out after {self._timeout:g} s", "fail")
                    abandoned.append(ended)
                if ended in deadlines:
                    del deadlines[ended]
                    self._longest_block = max(self._longest_block, ended.lane.longest_block)
                    yield ended.conclude()
        finally:
            for attempt in deadlines:
                attempt.abandon("interrupted", "error")
            # An async agent can be cancelled, and its fixtures deserve the time to close.
            patience = time.monotonic() + _CLEANUP_SECONDS
            for attempt in (*abandoned, *deadlines):
                attempt.wait((patience - time.monotonic()) * attempt.lane.is_used)


def select(project: Project, names: Sequence[str]) -> dict[str, Path]:
    """The folders of the named scenarios or, with no names, of all."""
    folders = {n: find_folder(project, n) for n in names} if names else scenario_folders(project)
    if not folders:
        raise ScenarioError(
            f"There are no scenarios in {project.root}. Make one with `replaykit record NAME`."
        )
    return folders


def _positive(name: str, given: float | None, default: float, cls: type) -> float:
    value = default if given is None else given
    if type(value) not in (int, cls) or not value > 0:
        kind = "a whole number from 1 up" if cls is int else "a number of seconds above 0"
        raise UsageError(f"{name} must be {kind}, not {value!r}.")
    return value


def _warn(message: str) -> None:
    warnings.warn(message, ReplaykitWarning, stacklevel=4)
