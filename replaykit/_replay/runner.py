"""Run the trials of some scenarios, several at once."""

import asyncio
import itertools
import queue
import time
import warnings
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from pathlib import Path

from attrs import evolve

from replaykit._errors import ReplaykitError, ReplaykitWarning, ScenarioError, UsageError
from replaykit._instrument.active import Activation
from replaykit._replay.attempt import Attempt
from replaykit._replay.keys import stand_in_keys
from replaykit._replay.plans import Plan
from replaykit._replay.scope import refuse_inside_trial
from replaykit._replay.targets import Agent
from replaykit._replay.throttle import Throttle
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
_LOOK_SECONDS = 0.5
"""How soon to notice that the throttle has room for another trial."""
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
        models: Sequence[str] | None = None,
    ) -> None:
        refuse_inside_trial("replay")
        if mode is not None:
            require_mode(mode)
        self._project = project = Project.find(root)
        self._mode = mode
        self.trials = int(_positive("trials", trials, project.settings.trials, int))
        self._concurrency = _positive("concurrency", concurrency, project.settings.concurrency, int)
        self._timeout = _positive("timeout", timeout, project.settings.timeout, float)
        self._models = _checked_models(models, mode)
        self._plans: dict[str, Plan] = {}
        self._broken: list[Trial] = []
        self._folders = select(project, names)
        self._ended: queue.SimpleQueue[Attempt | None] = queue.SimpleQueue()
        self._cancelled = False
        self._longest_block = 0.0
        for name, folder in self._folders.items():
            try:
                plan = Plan.make(read_scenario(folder), mode, agent, project)
                _checked_models(models, plan.mode)
                self._plans[name] = plan
            except ReplaykitError as error:
                reason = Redactor(project.settings.redact).redact(str(error))
                check = Check("Can be run.", (Fault(reason, status="error"),))
                trial = Trial(scenario=name, mode=mode or "live", verdict=Verdict((check,)))
                self._broken += [evolve(trial, requested_model=model) for model in self._models]

    def notices(self) -> Iterator[str]:
        """What the user should know before anything runs."""
        for name, plan in self._plans.items():
            if self._mode not in (None, plan.mode):
                yield f"{name} is saved as {plan.mode}, and stays {plan.mode}."
        if hosted := sorted({name for p in self._plans.values() for name in p.hosted_tools()}):
            yield f"Dry run: the provider runs {listed(hosted)}, which will still execute."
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
        finished.sort(
            key=lambda t: (order[t.scenario], self._models.index(t.requested_model), t.number)
        )
        report = Report(tuple(finished))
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
        yield from self._broken
        # Never together: through a worker thread that they share, one could act for the other.
        for mode in ("offline", "dry", "live"):
            if plans := [plan for plan in self._plans.values() if plan.mode == mode]:
                with stand_in_keys() if mode == "offline" else nullcontext():
                    yield from self._supervise(plans, loop)

    def _supervise(
        self, plans: list[Plan], loop: asyncio.AbstractEventLoop | None
    ) -> Iterator[Trial]:
        settings = self._project.settings
        throttle = Throttle(int(self._concurrency), settings.throttle_budget)
        waiting = deque(itertools.product(plans, self._models, range(1, self.trials + 1)))
        deadlines: dict[Attempt, float] = {}
        abandoned: list[Attempt] = []
        try:
            while (waiting or deadlines) and not self._cancelled:
                while waiting and len(deadlines) < throttle.limit:
                    attempt = Attempt(*waiting.popleft(), settings, throttle.join(), loop)
                    deadlines[attempt] = time.monotonic() + self._timeout
                    attempt.start(self._ended.put)
                due = {attempt: at + attempt.pace.waited for attempt, at in deadlines.items()}
                first = min(due, key=due.__getitem__)
                try:
                    rest = max(due[first] - time.monotonic(), 0)
                    ended = self._ended.get(timeout=min(rest, _LOOK_SECONDS))
                except queue.Empty:
                    if time.monotonic() < deadlines[first] + first.pace.waited:
                        continue
                    ended = first
                    ended.abandon(f"timed out after {self._timeout:g} s", "fail")
                    abandoned.append(ended)
                if ended in deadlines:
                    del deadlines[ended]
                    throttle.leave(ended.pace)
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


def _checked_models(models: Sequence[str] | None, mode: Mode | None) -> list[str | None]:
    given = [models] if isinstance(models, str) else list(models or ())
    if not all(isinstance(model, str) and model.strip() for model in given):
        raise UsageError(f"models must be a list of model ids, not {models!r}.")
    if given and mode == "offline":
        raise UsageError("Offline mode calls no model, so it cannot try another. Use dry mode.")
    return [*dict.fromkeys(given)] if given else [None]


def _positive(name: str, given: float | None, default: float, cls: type) -> float:
    value = default if given is None else given
    if type(value) not in (int, cls) or not value > 0:
        kind = "a whole number from 1 up" if cls is int else "a number of seconds above 0"
        raise UsageError(f"{name} must be {kind}, not {value!r}.")
    return value


def _warn(message: str) -> None:
    warnings.warn(message, ReplaykitWarning, stacklevel=4)
