"""A replay, from the scenarios that it is given to its report."""

import asyncio
import functools
import warnings
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, nullcontext
from typing import Unpack

from attrs import evolve

from replaykit._errors import ReplaykitError, ReplaykitWarning, ScenarioError
from replaykit._instrument import clock
from replaykit._instrument.active import Activation
from replaykit._instrument.patches.keys import stand_in_keys
from replaykit._replay.driving.loop import BLOCKING_SECONDS, SharedLoop
from replaykit._replay.judging import find_judge
from replaykit._replay.options import Options, ReplayOptions, require_real_model
from replaykit._replay.plans import Plan, trial_of
from replaykit._replay.selection import pick
from replaykit._replay.serving.scope import refuse_inside_trial
from replaykit._replay.supervisor import Supervisor
from replaykit._reports.report import Report, Trial
from replaykit._reports.scenario import Scenario
from replaykit._runs.secrets.redact import Redactor
from replaykit._store.history import Filing
from replaykit.criteria._meaning.text import listed
from replaykit.criteria._verdict import Check, Fault, Verdict

_OTHER_TOOLS_NAMED = 8


class Replay:
    """Making one reads the scenarios and imports their agents. Nothing runs until `run`."""

    def __init__(self, names: Sequence[str], **given: Unpack[ReplayOptions]) -> None:
        refuse_inside_trial("replay")
        self.options = options = Options.checked(given)
        self._models = options.models_to_try
        self._plans: dict[str, Plan] = {}
        self._broken: list[Trial] = []
        selection = pick(names, options)
        self._scenarios = selection.enabled
        self._named_disabled = selection.disabled if names else []
        self._redact = functools.cache(Redactor(options.project.settings.redact).redact)
        self.report = Report(())
        """What `run` came to, also if it was interrupted."""
        for name, scenario in self._scenarios.items():
            self._plan(name, scenario)
        is_judged = any(p.scenario.rubrics and p.mode != "offline" for p in self._plans.values())
        judge = find_judge(options.judge, options.project) if is_judged else None
        self._supervisor = Supervisor(options, judge)

    @property
    def total(self) -> int:
        """How many trials there are to report."""
        return len(self._broken) + len(self._plans) * len(self._models) * self.options.trials

    def notices(self) -> Iterator[str]:
        """What the user should know before anything runs."""
        for name in self._named_disabled:
            yield f"{name} is disabled, and will not run. See `replaykit enable`."
        for name, plan in self._plans.items():
            if self.options.mode not in (None, plan.mode):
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
        keep: bool = True,
    ) -> Report:
        """With *keep*, the report goes into the history, even if Ctrl-C cuts it short."""
        finished: list[Trial] = []
        started, shared = clock.now(), SharedLoop(loop)

        def take(trials: Iterator[Trial]) -> None:
            for trial in map(self._labelled, trials):
                finished.append(trial)
                on_trial(trial)
                if filing:
                    filing.prepare(trial)

        with Activation(None), Filing(self.options.project) if keep else nullcontext() as filing:
            try:
                with closing(self._all_trials(shared)) as trials:
                    take(trials)
            except KeyboardInterrupt:
                self.cancel()
                take(self._supervisor.backlog())
                raise
            finally:
                self.report = self._report(finished, clock.now() - started, filing)
        if (block := shared.longest_block) > BLOCKING_SECONDS:
            _warn(
                f"The event loop that all async trials share was blocked for {block:.1f} s. "
                "Look for a sync call in async code."
            )
        return self.report

    def cancel(self) -> None:
        self._supervisor.cancel()

    def _plan(self, name: str, scenario: Scenario | ScenarioError) -> None:
        options = self.options
        try:
            if isinstance(scenario, ScenarioError):
                raise scenario
            plan = Plan.make(scenario, options.mode, options.agent, options.project)
            require_real_model(options.models, plan.mode)
            self._plans[name] = plan
        except ReplaykitError as error:
            reason = self._redact(str(error))
            verdict = Verdict((Check("Can be run.", (Fault(reason, status="error"),)),))
            trial = (
                trial_of(scenario, verdict=verdict)
                if isinstance(scenario, Scenario)
                else Trial(scenario=name, verdict=verdict)
            )
            mode = options.mode or "live"
            self._broken += [evolve(trial, mode=mode, requested_model=m) for m in self._models]

    def _labelled(self, trial: Trial) -> Trial:
        """A trial that ended before its first turn still counts against its agent."""
        if not trial.run.turns and not trial.run.agent:
            trial = evolve(trial, run=evolve(trial.run, agent=self._agent_path(trial.scenario)))
        # A written message comes straight from its file.
        message = self._redact(trial.message)
        return trial if message == trial.message else evolve(trial, message=message)

    def _agent_path(self, name: str) -> str | None:
        if plan := self._plans.get(name):
            return plan.target.spec.path()
        named = self.options.agent or getattr(self._scenarios[name], "agent", None)
        path = named or self.options.project.settings.agent
        return path if isinstance(path, str) else None

    def _report(self, trials: list[Trial], seconds: float, filing: Filing | None) -> Report:
        order = {name: place for place, name in enumerate(self._scenarios)}
        trials.sort(
            key=lambda t: (order[t.scenario], self._models.index(t.requested_model), t.number)
        )
        stopped = self._supervisor.stopped if len(trials) < self.total else None
        report = Report(tuple(trials), seconds=seconds, stopped=stopped)
        try:
            if filing and trials:
                return filing.save(report)
        except ScenarioError as error:
            _warn(f"This replay is not in the history. {error}")
        return report

    def _all_trials(self, loop: SharedLoop) -> Generator[Trial, None, None]:
        yield from self._broken
        # Never together: through a worker thread that they share, one could act for the other.
        for mode in ("offline", "dry", "live"):
            if plans := [plan for plan in self._plans.values() if plan.mode == mode]:
                with stand_in_keys() if mode == "offline" else nullcontext():
                    yield from self._supervisor.trials(plans, loop)


def _warn(message: str) -> None:
    warnings.warn(message, ReplaykitWarning, stacklevel=4)
