"""One trial, from its first turn to its verdict, on a thread or a task of its own."""

import functools
import threading
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from attrs import evolve

from replaykit._errors import ReplaykitError
from replaykit._instrument import guard
from replaykit._instrument.active import Activation, Strand
from replaykit._instrument.specs import ToolSpec
from replaykit._judge.grader import Judge
from replaykit._production.traces import trial_spans
from replaykit._replay.driving.conversation import Conversation, InputsDoNotFit
from replaykit._replay.driving.inputs import Inputs
from replaykit._replay.driving.lane import HostLane, Lane, without_loop
from replaykit._replay.driving.loop import SharedLoop
from replaykit._replay.driving.timeouts import is_held_up, stop_eventually
from replaykit._replay.judging import rubric_checks
from replaykit._replay.options import Options
from replaykit._replay.plans import Plan, require_confirmed
from replaykit._replay.serving.fresh import FreshValues
from replaykit._replay.serving.scope import TrialOver, TrialScope
from replaykit._replay.serving.throttle import Pace
from replaykit._reports.report import Trial
from replaykit._runs.model import Run
from replaykit._runs.values.decode import Unrestorable
from replaykit.criteria import Criterion
from replaykit.criteria._evaluate import evaluate
from replaykit.criteria._position import START
from replaykit.criteria._verdict import Check, Fault, Status, Verdict

if TYPE_CHECKING:
    from replaykit._production.spans import TrialSpans


class Attempt:
    """To make one has no effect, so it can be made well before it starts."""

    def __init__(
        self,
        plan: Plan,
        model: str | None,
        number: int,
        options: Options,
        judge: Judge | None,
        pace: Pace,
        loop: SharedLoop,
    ) -> None:
        self.plan = plan
        self.model = model
        self.number = number
        self.pace = pace
        self.lane = HostLane(loop) if plan.is_hosted else Lane(loop)
        self._fresh = FreshValues()
        self._scope = TrialScope(
            plan.scenario, plan.mode, options.project.settings, self._fresh, pace, model
        )
        self._spans: TrialSpans | None = None
        self._post = guard.Post(self._scope.guard, self._note_stray)
        self._checks: tuple[Check, ...] | None = None
        self._is_left_to_score = False
        self._unseen: list[Fault] = []
        self._final: Run | None = None
        self._judge = None if plan.mode == "offline" else judge
        self._is_judging = False
        self._timeout = options.timeout
        self._deadline = 0.0
        self._lock = threading.Lock()
        self._ended = threading.Event()
        self._thread: threading.Thread | None = None

    def start(self, on_end: Callable[["Attempt"], None]) -> None:
        plan = self.plan
        self._deadline = time.monotonic() + self._timeout
        self._scope.spans = self._spans = trial_spans(plan.scenario.name, self.number, plan.mode)
        guard.post(self._post)
        run = functools.partial(self._run, on_end)
        if isinstance(self.lane, HostLane):
            self.lane.host(run)
            return
        # A daemon, because an agent that hangs in a system call must not hold up the exit.
        self._thread = threading.Thread(
            target=lambda: without_loop(run()), name="replaykit-trial", daemon=True
        )
        self._thread.start()

    @property
    def deadline(self) -> float:
        return self._deadline + self.pace.waited

    def time_out(self) -> None:
        late = f"timed out after {self._timeout:g} s"
        if self._is_judging:
            self.abandon(f"the judge {late}", "error")
        elif is_held_up(self._scope, self.lane):
            self.abandon(f"{late}, while other code kept the event loop blocked", "error")
        else:
            self.abandon(late, "fail")

    def so_far(self) -> Trial:
        """For counting what it has spent."""
        return self.plan.trial(run=self._scope.unredacted(), verdict=Verdict(self._checks or ()))

    def abandon(self, headline: str, status: Status) -> None:
        """Stop waiting for the agent. Whatever it goes on to do, it executes no more tools."""
        self._scope.stop(headline, status)
        stop_eventually(self._scope, self.lane, self._thread, self._ended)
        self.lane.cancel()
        with self._lock:
            if not self._ended.is_set():
                watching, self._post = self._post, evolve(self._post, spares_main_thread=True)
                guard.post(self._post)
                guard.relieve(watching)

    def wait(self, seconds: float) -> None:
        self._ended.wait(seconds)

    def close(self) -> Run:
        """Nothing that happens from now on is part of this trial."""
        if self._final is None:
            self._unseen += self._unseen_faults()
            self._scope.closed = True
            if self._spans:
                self._spans.close()
            self._final = self._scope.unredacted()
        return self._final

    def conclude(self) -> Trial:
        scope, scenario = self._scope, self.plan.scenario
        run, checks = scenario.in_own_terms(scope.redacted(self.close())), self._checks
        if checks is None:
            # If it stopped, an earlier mistake may be why. The real state is not worth a look.
            checks = self._evaluate(run, scenario.pure_criteria)
            checks = tuple(c for c in checks if self._is_left_to_score or c.status != "error")
        if faults := [*self._unseen, *scope.faults]:
            checks = (Check("Runs to its end.", tuple(faults)), *checks)
        trial = self.plan.trial(
            number=self.number,
            requested_model=self.model,
            throttled=self.pace.refusals,
            run=run,
            verdict=scope.redact(Verdict(checks)),
        )
        if self._spans:
            self._spans.conclude(trial.verdict, scope.redact)
        return trial

    def _unseen_faults(self) -> Iterator[Fault]:
        """What went wrong without stopping the trial."""
        if spoilt := self._scope.spoilt:
            yield Fault(f"the run could not be recorded: {spoilt}", status="error")
        notes = [*self._scope.guard.take_notes(), *self.plan.import_guard.take_notes()]
        for name in dict.fromkeys(notes):
            why = "was called in a child process, where it cannot be served. It did not execute"
            yield Fault(f"{name} {why}", position=START, status="error")

    async def _run(self, on_end: Callable[["Attempt"], None]) -> None:
        scope = self._scope
        try:
            with suppress(TrialOver), Activation(Strand(scope)), self._fresh:
                async with Conversation(self.plan.target, scope, self.lane) as conversation:
                    unconfirmed = self.plan.unconfirmed_tools
                    is_complete = await self._converse(conversation)
                    scope.models.finish(is_complete)
                    if is_complete and unconfirmed:
                        require_confirmed(unconfirmed, scope.unredacted())
                    if is_complete and self.plan.can_be_scored_later:
                        self._is_left_to_score = True
                    elif is_complete:
                        run = self.plan.scenario.in_own_terms(scope.run())
                        self._checks = self._evaluate(run, self.plan.criteria(conversation))
            if self._checks is not None and self.plan.scenario.rubrics:
                self._checks += self._rubric_checks(Verdict(self._checks).passed)
        except (ReplaykitError, Unrestorable) as error:
            scope.stop(str(error), "error")
        except BaseException:
            scope.stop(f"the trial could not be run:\n{traceback.format_exc()}", "error")
        finally:
            with self._lock:
                self._ended.set()
                guard.relieve(self._post)
            on_end(self)

    async def _converse(self, conversation: Conversation) -> bool:
        """Play the golden's turns, and say whether all of them were answered."""
        scope, scenario = self._scope, self.plan.scenario
        inputs = Inputs(scenario, self.plan.target, self._fresh)
        for number, turn in enumerate(scenario.basis.turns, 1):
            if scope.stopped:
                return False
            arguments = inputs.for_turn(turn)
            try:
                result = await conversation.take_turn(inputs.renamed(arguments))
            except InputsDoNotFit:
                raise
            except BaseException as error:
                if not scope.unredacted().turns[-1].error:
                    scope.stop(f"turn {number}: the agent raised {type(error).__name__}", "fail")
                return False
            if number == len(scenario.basis.turns):
                break
            run = scope.unredacted()
            inputs.heard(turn, arguments, result, run.turns[-1].output)
            if minted := self.plan.minted:
                self._fresh.learn_minted(minted, scenario.basis, scenario.in_own_terms(run))
        return not scope.stopped

    def _evaluate(self, run: Run, criteria: Sequence[Criterion]) -> tuple[Check, ...]:
        implied = self.plan.scenario.implied_criteria(call.name for call in run.tool_calls)
        return evaluate(run, [*implied, *criteria], mode=self.plan.mode).checks

    def _rubric_checks(self, is_worth_judging: bool) -> tuple[Check, ...]:
        self._is_judging, self._deadline = True, time.monotonic() + self._timeout
        judge = self._judge if is_worth_judging and not self._scope.stopped else None
        scenario = self.plan.scenario
        return tuple(rubric_checks(scenario, scenario.in_own_terms(self._scope.run()), judge))

    def _note_stray(self, tool: ToolSpec) -> None:
        self._scope.stop(
            f"{tool.name} was called from outside any agent, perhaps by a worker thread that is "
            "older than the trial. It did not execute",
            "error",
        )
