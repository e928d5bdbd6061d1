"""A replay, from the scenarios that it is given to its report.

Making a `Replay` reads the scenarios and imports their agents, so that a front end can say what
will happen before anything does. Running it hands the trials to the scheduler, one mode at a time,
adds any further trials that the gate wants, and files the report.
"""

import asyncio
import functools
import itertools
import sys
import warnings
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, nullcontext
from typing import Unpack

from attrs import evolve

from replaykit._errors import ReplaykitError, ReplaykitWarning, ScenarioError, UsageError
from replaykit._intercept.context import Activation
from replaykit._llm.client import Model, open_model
from replaykit._llm.http_clients import stand_in_keys
from replaykit._options import MODES, ReplayOptions
from replaykit._replay.advice import blind_spots
from replaykit._replay.attempt import CutOff
from replaykit._replay.event_loop import BLOCKING_SECONDS, SharedLoop
from replaykit._replay.judging import Judges
from replaykit._replay.options import Options, pick, require_real_model
from replaykit._replay.plan import Plan, misspelt_project_tools, trial_of
from replaykit._replay.reporting import (
    FEWEST_TRIALS,
    assemble_report,
    leak_warnings,
    require_comparable,
    rules_for,
    save_baseline,
    why_no_baseline,
)
from replaykit._replay.scheduler import Job, Scheduler
from replaykit._replay.session import refuse_inside_trial
from replaykit._replay.signals import interruptible
from replaykit._replay.targets import own_modules
from replaykit._run import clock
from replaykit._suite.gate import scores_of
from replaykit._suite.history import Filing
from replaykit._suite.project import Project
from replaykit._suite.report import Report
from replaykit._suite.scenario import Scenario
from replaykit._suite.trial import Trial
from replaykit._text.facts import listed
from replaykit.criteria._verdict import Check, Fault, Verdict

_OTHER_TOOLS_NAMED = 8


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
        judge: A function that judges in place of a model, or False for no judge. Given a rubric,
            the run and the golden, it returns True or False, or a rating; or that and an
            explanation, as a pair.
        baseline: Pass unless the suite or a scenario is worse than in this file, beyond noise.
        save_baseline: Write how often each scenario passed to this file.
        max_trials: How many trials a scenario may have if the baseline leaves it in doubt.
        min_accuracy: Pass if this share of all trials passes, from 0 to 1.
        min_scenario_accuracy: Pass if this share of each scenario's trials passes.
    """
    return _announced(Replay(names, **options)).run()


async def areplay(*names: str, **options: Unpack[ReplayOptions]) -> Report:
    """Replay as `replay` does, with async agents running on the caller's event loop."""
    planned = _announced(Replay(names, **options))
    try:
        return await asyncio.to_thread(planned.run, loop=asyncio.get_running_loop())
    finally:
        planned.cancel()


def _announced(planned: "Replay") -> "Replay":
    for notice in planned.notices():
        print(notice, file=sys.stderr)
    return planned


class Replay:
    """A planned replay. Making one reads the scenarios and imports their agents, but runs none."""

    def __init__(
        self, names: Sequence[str], is_rehearsal: bool = False, /, **given: Unpack[ReplayOptions]
    ) -> None:
        refuse_inside_trial("replay")
        self.options = options = evolve(Options.checked(given), is_rehearsal=is_rehearsal)
        self._models = options.models_to_try
        self._plans: dict[str, Plan] = {}
        self._broken: list[Trial] = []
        selection = pick(names, options)
        self._scenarios = selection.enabled
        self._named_disabled = selection.disabled if names else []
        self._redact = functools.cache(options.project.redactor().redact)
        readable = [each for each in self._scenarios.values() if isinstance(each, Scenario)]
        self._rules = rules_for(options, readable)
        self._further = 0
        """How many trials the gate has added."""
        self.report = Report(())
        """The result of `run`, also if it was interrupted."""
        with own_modules(options.project):
            for name, scenario in self._scenarios.items():
                self._plan(name, scenario)
        modes = {name: plan.mode for name, plan in self._plans.items()}
        require_comparable(options, self._rules, modes)
        judges = Judges(options)
        for name, plan in self._plans.items():
            if plan.mode != "offline":
                with own_modules(options.project):
                    judges.prepare(plan.scenario)
            if plan.policy.is_adaptive:
                self._plans[name] = evolve(plan, users_model=_users_model(plan, options.project))
        self._scheduler = Scheduler(options, judges)

    @property
    def total(self) -> int:
        """How many trials there are to report."""
        return len(self._scenarios) * len(self._models) * self.options.trials + self._further

    @property
    def has_edge_cases(self) -> bool:
        return any(plan.scenario.set == "edge" for plan in self._plans.values())

    @property
    def writes_for_real(self) -> bool:
        """Whether a writing tool may really execute."""
        return any(any(plan.real_writes()) for plan in self._plans.values())

    def notices(self) -> Iterator[str]:
        """Yield what the user should know before anything runs."""
        for name in self._named_disabled:
            yield f"{name} is disabled, and will not run. See `replaykit enable`."
        for name, plan in self._plans.items():
            if self.options.mode in (None, plan.mode) or self.options.is_rehearsal:
                continue
            if plan.scenario.saved_mode == plan.mode:
                yield f"{name} runs in {plan.mode} mode, because its scenario.toml sets that mode."
            else:
                yield f"{name} was written by a model, so it runs in safe mode."
        is_noisy = any(plan.mode != "offline" for plan in self._plans.values())
        if self.options.save_baseline and is_noisy and self.options.trials < FEWEST_TRIALS:
            yield (
                "A baseline with so few trials cannot show that one scenario got worse. Use 10 "
                "trials."
            )
        if hosted := sorted({name for p in self._plans.values() for name in p.hosted_tools()}):
            yield (
                f"The model's provider runs {listed(hosted)} itself, so a replay cannot stop that "
                "from executing."
            )
        yield from self._blind_spots()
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
        """Run the trials and return the report.

        With *keep*, the report goes into the history, even after Ctrl-C or SIGTERM.
        """
        finished: list[Trial] = []
        started, shared = clock.now(), SharedLoop(loop)

        def take(trials: Iterator[Trial]) -> None:
            for trial in map(self._with_details, trials):
                finished.append(trial)
                on_trial(trial)
                if filing:
                    filing.prepare(trial)

        history = Filing(self.options.project) if keep else nullcontext()
        with (
            interruptible(),
            Activation(None),
            own_modules(self.options.project),
            history as filing,
        ):
            try:
                with closing(self._all_trials(shared, finished)) as trials:
                    take(trials)
            except KeyboardInterrupt:
                self.cancel()
                take(self._scheduler.backlog())
                raise
            finally:
                self.report = self._report(finished, clock.now() - started, filing)
        for name in self._scheduler.withdrawn:
            _warn(f"{name} was skipped: it was switched off or changed after the run was planned.")
        if path := self.options.save_baseline:
            if why := why_no_baseline(self.report):
                _warn(f"The baseline was not saved, because {why}.")
            else:
                save_baseline(path, self.report, self._rules, self.options.project)
        if (block := shared.longest_block) > BLOCKING_SECONDS:
            _warn(
                f"The event loop that all async trials share was blocked for {block:.1f} s. "
                "Look for a sync call in async code."
            )
        runs = (run for trial in self.report.trials for run in (trial.golden, trial.run))
        misspelt = misspelt_project_tools(self.options.project, runs)
        for warning in (*leak_warnings(self.report.trials), *misspelt):
            _warn(warning)
        return self.report

    def cancel(self) -> None:
        """Stop the replay, from any thread. After this no trial starts, nor any further tool."""
        self._scheduler.cancel()

    def cut_off(self) -> list[CutOff]:
        """Return the trials that were still running when it stopped."""
        return [attempt.as_cut_off() for attempt in self._scheduler.cut_off]

    def _blind_spots(self) -> Iterator[str]:
        """Describe each way around the guard, once for all the scenarios that share it."""
        names_by_spot: dict[str, list[str]] = {}
        for name, plan in self._plans.items():
            if plan.policy.withholds_writes:
                for spot in blind_spots(plan.scenario.basis):
                    names_by_spot.setdefault(spot, []).append(name)
        for spot, (name, *others) in names_by_spot.items():
            more = f" and {len(others)} more" if others else ""
            yield f"In the golden of {name}{more}, {spot}"

    def _plan(self, name: str, scenario: Scenario | ScenarioError) -> None:
        """Make the plan for a scenario. If it cannot run, each of its trials is an error."""
        options = self.options
        try:
            if isinstance(scenario, ScenarioError):
                raise scenario
            plan = Plan.make(scenario, options)
            require_real_model(options.models, plan.mode)
            self._plans[name] = plan
        except ReplaykitError as error:
            reason = self._redact(error.message)
            check = Check("Can be run.", (Fault(reason, status="error"),))
            verdict = Verdict((check,), remedies=(error.remedy,) if error.remedy else ())
            trial = (
                trial_of(scenario, verdict=verdict)
                if isinstance(scenario, Scenario)
                else Trial(scenario=name, verdict=verdict)
            )
            mode = options.policy(scenario).mode if isinstance(scenario, Scenario) else options.mode
            if options.from_turn and options.from_turn > 1:
                trial = evolve(trial, from_turn=options.from_turn)
            for model, number in itertools.product(self._models, range(1, options.trials + 1)):
                self._broken.append(
                    evolve(trial, mode=mode or "safe", requested_model=model, number=number)
                )

    def _with_details(self, trial: Trial) -> Trial:
        """Fill in what only the replay knows of a trial, such as the agent of an empty run."""
        if not trial.run.turns and not trial.run.agent:
            trial = evolve(trial, run=evolve(trial.run, agent=self._agent_path(trial.scenario)))
        if trial.number > self.options.trials:
            trial = evolve(trial, is_further=True)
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
        report = assemble_report(
            self.options.project,
            [*trials, *(self._with_details(each.trial) for each in self.cut_off() if each.writes)],
            seconds=seconds,
            stopped=self._scheduler.stopped if len(trials) < self.total else None,
            rules=self._rules,
            order=lambda trial: (order[trial.scenario], self._models.index(trial.requested_model)),
        )
        try:
            if filing and report.trials:
                return filing.save(report)
        except ScenarioError as error:
            _warn(f"This replay is not in the history. {error}")
        return report

    def _all_trials(self, loop: SharedLoop, finished: list[Trial]) -> Generator[Trial, None, None]:
        """Yield the trials that were asked for, and then the further ones that the gate wants."""
        yield from self._broken
        numbers = range(1, self.options.trials + 1)
        asked = itertools.product(self._plans.values(), self._models, numbers)
        jobs = list(itertools.starmap(Job, asked))
        while jobs:
            for alike in _in_phases(jobs):
                with stand_in_keys() if alike[0].plan.mode == "offline" else nullcontext():
                    yield from self._scheduler.trials(alike, loop)
            jobs = [] if self._scheduler.stopped else self._further_jobs(finished)
            self._further += len(jobs)

    def _further_jobs(self, finished: list[Trial]) -> list[Job]:
        scores = scores_of(finished)
        wanted = self._rules.further_trials(scores)
        jobs = []
        for score in scores:
            cell, done = score.cell, score.tally.trials
            for number in range(done + 1, done + wanted.get(cell, 0) + 1):
                jobs.append(Job(self._plans[cell.scenario], cell.model, number))
        return jobs


def _in_phases(jobs: list[Job]) -> Iterator[list[Job]]:
    """Group the jobs by mode, starting with the mode that executes least.

    Two modes never run together: through a worker thread that they share, a safe trial could act
    with the permissions of a live one.
    """
    for mode in reversed(MODES):
        if phase := [job for job in jobs if job.plan.mode == mode]:
            yield phase


def _warn(message: str) -> None:
    warnings.warn(message, ReplaykitWarning, stacklevel=4)


def _users_model(plan: Plan, project: Project) -> Model:
    try:
        return open_model(project.settings, plan.scenario.golden)
    except UsageError as error:
        raise UsageError(
            f"The adaptive user is played by the judge's model, which is not available. {error}"
        ) from None
