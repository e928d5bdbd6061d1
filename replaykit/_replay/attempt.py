"""One trial, from its first turn to its verdict.

An attempt plays the conversation on a thread of its own. The scheduler, on another thread, may
give it up at any moment, and then asks it to conclude with whatever has happened so far.
"""

import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import thread as pools
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from attrs import evolve, frozen

from replaykit._errors import ReplaykitError, ScenarioError
from replaykit._intercept import guard
from replaykit._intercept.context import Activation, RunContext
from replaykit._intercept.specs import ToolSpec
from replaykit._intercept.threads import pool_threads_of
from replaykit._llm.client import Model
from replaykit._llm.judge import Judge
from replaykit._production.traces import trial_spans
from replaykit._replay.conversation import Conversation
from replaykit._replay.dialogue import Dialogue
from replaykit._replay.event_loop import AgentTask, SharedLoop
from replaykit._replay.fresh import FreshValues
from replaykit._replay.options import Options
from replaykit._replay.plan import Plan, require_confirmed, skip_earlier
from replaykit._replay.recorded import evidence_of
from replaykit._replay.session import TrialSession
from replaykit._replay.stopping import TrialOver
from replaykit._replay.throttle import Pace
from replaykit._replay.verdict import (
    Gaps,
    call_python_checks,
    longest_silence,
    outage,
    outdated_golden,
    rubric_checks,
    score,
    unfinished_work,
    unfinished_writes,
    unseen_notes,
    with_users_part,
)
from replaykit._run import clock
from replaykit._run.decode import Unrestorable
from replaykit._run.model import Run, ToolCall
from replaykit._session.work import OUR_DAEMON
from replaykit._suite.editor import save_learned
from replaykit._suite.scenario import Scenario
from replaykit._suite.trial import Trial
from replaykit._text.facts import listed
from replaykit.criteria import Criterion
from replaykit.criteria._verdict import START, Check, Fault, Status, Verdict

if TYPE_CHECKING:
    from replaykit._production.spans import TrialSpans


# What a trial that was stopped midway leaves behind.
#
# It has no verdict, and is in no report. But a live one may already have paid a refund, and whoever
# stopped it needs to know.


@frozen(kw_only=True)
class CutOff:
    scenario: str
    number: int
    requested_model: str | None
    writes: tuple[ToolCall, ...]
    """Those that really executed, with the ones that were rejected or are still under way."""


def writes_among(calls: Sequence[ToolCall], run: Run, scenario: Scenario) -> tuple[ToolCall, ...]:
    """*run* is the one that made the calls, in the scenario's terms."""
    renamed = [evolve(call, name=scenario.recorded_name(call.name)) for call in calls]
    evidence = evidence_of(renamed, run.tools)
    return tuple(calls[i] for i in evidence.calls_to(None) if not evidence.only_reads(i))


# One trial, from its first turn to its verdict.


class Attempt:
    def __init__(
        self,
        plan: Plan,
        model: str | None,
        number: int,
        options: Options,
        judge: Judge | None,
        users_model: Model | None,
        pace: Pace,
        loop: SharedLoop,
    ) -> None:
        self.plan = plan
        self.model = model
        self.number = number
        self.pace = pace
        self.task = AgentTask(loop)
        self._fresh = FreshValues()
        self._session = TrialSession(
            plan.scenario, plan.policy, options.project.settings, self._fresh, pace, model
        )
        self._dialogue = Dialogue(plan, self._session, self._fresh, users_model)
        self._registration = guard.RunningTrial(self._session.guard, self._hear_of_stray)
        self._judge = None if plan.mode == "offline" else judge
        self._project = options.project
        self._timeout = options.timeout
        self._deadline = 0.0
        self._thread: threading.Thread
        self._spans: TrialSpans | None = None
        self._ended = threading.Event()
        self._lock = threading.RLock()

        self._criteria: list[Criterion] | None = None
        """Set once the agent has answered every turn."""
        self._run: Run | None = None
        """Set once it is closed."""
        self._faults: list[Fault] = []
        """Why it did not run to its end."""
        self._unseen: list[str] = []
        self._checks: tuple[Check, ...] | None = None
        self._rubric_checks: tuple[Check, ...] = ()
        self._is_judging = False

    def start(self, on_end: Callable[[], None]) -> None:
        self._deadline = clock.now() + self._timeout
        self._spans = trial_spans(self.plan.scenario.name, self.number, self.plan.mode)
        self._session.spans = self._spans
        guard.register(self._registration)
        # A daemon, because an agent that hangs in a system call must not hold up the exit.
        self._thread = threading.Thread(
            target=self._main, args=[on_end], name="replaykit-trial", daemon=OUR_DAEMON
        )
        self._thread.start()

    @property
    def deadline(self) -> float:
        renewed = self._dialogue.last_handover + self._timeout
        return max(self._deadline, renewed) + self.pace.waited

    @property
    def has_ended(self) -> bool:
        return self._ended.is_set()

    def wait(self, seconds: float) -> None:
        self._ended.wait(seconds)

    def so_far(self) -> Trial:
        """For counting what it has spent."""
        return self._trial(run=self._session.unredacted(), verdict=Verdict(self._rubric_checks))

    def as_cut_off(self) -> CutOff:
        """For one that has been given up."""
        calls = [self._session.redact(call) for call in self._session.executed_calls]
        scenario = self.plan.scenario
        return CutOff(
            scenario=scenario.name,
            number=self.number,
            requested_model=self.model,
            writes=writes_among(calls, self._close(), scenario),
        )

    def time_out(self) -> None:
        late = f"timed out after {self._timeout:g} s"
        if self._is_judging:
            self.give_up(f"the judge {late}", "error")
        elif self._dialogue.is_asking:
            self.give_up(f"the adaptive user {late}", "error")
        elif is_held_up(self._session, self.task):
            self.give_up(f"{late}, while other code kept the event loop blocked", "error")
        elif longest_silence(self._session.requests) > self._timeout / 2:
            self.give_up(f"{late}, most of which it waited for its provider to answer", "error")
        else:
            self.give_up(late, "fail")

    def give_up(self, headline: str, status: Status) -> None:
        """Stop waiting for the agent. Whatever it goes on to do, it executes no more tools."""
        self._stop(headline, status)
        stop_eventually(self._session, self.task, self._thread, self._ended)
        self.task.cancel()
        self._close()
        guard.give_up(self._registration)

    def conclude(self) -> Trial:
        checks = (*self._scored(), *self._rubric_checks)
        if self._faults:
            checks = (Check("Runs to its end.", tuple(self._faults)), *checks)
        if fault := self._outage(Verdict(checks).status):
            checks = (Check("Is answered by its model.", (fault,)), *checks)
        elif Verdict(checks).status == "fail" and (
            fault := outdated_golden(self.plan.scenario, self._close())
        ):
            checks = (Check("Can be compared with its golden.", (fault,)), *checks)
        gaps = self._gaps()
        verdict = Verdict(gaps.excuse(checks))
        verdict = evolve(
            verdict,
            notes=(
                *gaps.notes(verdict),
                *self._learn(gaps),
                *self.plan.scenario.secrets.notes,
                *self._unseen,
            ),
            undeclared_reads=gaps.undeclared_reads,
        )
        trial = self._trial(
            number=self.number,
            requested_model=self.model,
            throttled=self.pace.refusals,
            run=self._close(),
            verdict=self._session.redact(verdict),
        )
        if self._criteria is not None:
            trial = with_users_part(trial, self.plan.scenario, self._session.redact)
        if self._spans:
            self._spans.conclude(trial.verdict, self._session.redact)
        return trial

    def _trial(self, **fields: Any) -> Trial:
        spent = self._dialogue.spent
        return self.plan.trial(user_tokens=spent.tokens, user_cost=spent.cost, **fields)

    def _main(self, on_end: Callable[[], None]) -> None:
        try:
            with suppress(TrialOver), Activation(RunContext(self._session)), self._fresh:
                self._play()
            self._close()
            if self._criteria is not None and self.plan.scenario.rubrics:
                self._ask_judge()
        except (ReplaykitError, Unrestorable) as error:
            self._stop(str(error), "error")
        except BaseException:
            self._stop(f"the trial could not be run:\n{traceback.format_exc()}", "error")
        finally:
            guard.unregister(self._registration)
            self._ended.set()
            on_end()

    def _play(self) -> None:
        plan, session = self.plan, self._session
        with Conversation(plan.target, session, self.task) as conversation:
            unconfirmed = plan.unconfirmed_tools
            is_complete = self._dialogue.play(conversation)
            if is_complete and plan.scenario.has_late_calls:
                self._deadline = self.deadline + session.settings.settle
                session.finish_work()
                is_complete = not session.stopped
            session.models.finish(is_complete)
            if is_complete:
                run = session.run()  # Now, as a fixture may hold a secret in the environment.
                require_confirmed(unconfirmed, run)
                run = plan.scenario.in_own_terms(run)
                self._criteria = call_python_checks(plan, conversation, run)

    def _ask_judge(self) -> None:
        """The judge has a timeout of its own, and is spared a run that has failed already."""
        is_worth_it = Verdict(self._scored()).passed and not self._faults
        self._is_judging = True
        self._deadline = clock.now() + self._timeout
        judge = self._judge if is_worth_it else None
        run = self._close()
        self._rubric_checks = tuple(rubric_checks(self.plan.scenario, run, judge))

    def _stop(self, headline: str, status: Status) -> None:
        with self._lock:
            if self._run is None:
                self._session.stop(headline, status)
            elif not self._faults:
                self._faults.append(Fault(headline, status=status))

    def _close(self) -> Run:
        """The run, in the scenario's terms. Nothing that happens from now on is part of it."""
        session = self._session
        with self._lock:
            if self._run is None:
                session.closed = True
                self._faults = list(self._faults_in_running())
                self._unseen = list(unseen_notes(self.plan, session))
                if self._spans:
                    self._spans.close()
                self._run = self.plan.scenario.in_own_terms(session.run())
                if self._criteria is not None:
                    self._unseen += unfinished_writes(self._run)
            return self._run

    def _learn(self, gaps: Gaps) -> Iterator[str]:
        """Store the real answers, if that was asked for, and say how it went."""
        if self.plan.policy.learn and (calls := gaps.learned()):
            tools = listed(sorted({call.name for call in calls}))
            try:
                save_learned(self.plan.scenario.path.parent, calls)
                yield f"The real answers of {tools} are now stored with the scenario."
                for call in [each for each in calls if each.error][:1]:
                    yield f"One is an error, and will be served as such: {call.error}"
            except ScenarioError as error:
                yield f"The real answers of {tools} were not stored. {error}"

    def _gaps(self) -> Gaps:
        return Gaps(self.plan, self._session.tools, self._close(), self._project)

    def _scored(self) -> tuple[Check, ...]:
        if self._checks is None:
            run = self._gaps().excused_run()
            checks = score(self.plan, run, self._criteria, self._session.tools.served_tools)
            self._checks = skip_earlier(checks, self.plan.scenario, run, self.plan.policy.from_turn)
        return self._checks

    def _outage(self, status: Status) -> Fault | None:
        session, golden = self._session, self.plan.scenario.basis
        return outage(self._close(), session.requests, golden, status, bool(session.stopped))

    def _faults_in_running(self) -> Iterator[Fault]:
        session = self._session
        if session.spoilt:
            yield Fault(f"the run could not be recorded: {session.spoilt}", status="error")
        refused = [*session.guard.take_refusals(), *self.plan.import_guard.take_refusals()]
        for name in dict.fromkeys(refused):
            why = "was called in a child process, where it cannot be served. It did not execute"
            yield Fault(f"{name} {why}", position=START, status="error")
        if session.stopped:
            yield session.stopped
        elif self._criteria is not None:
            yield from unfinished_work(self.plan.scenario, session)

    def _hear_of_stray(self, tool: ToolSpec) -> None:
        self._stop(
            f"{tool.name} was called from outside any agent, perhaps by a worker thread that is "
            "older than the trial. It did not execute",
            "error",
        )


# Stop an agent that goes on after its trial has ended.
#
# One that calls a tool or a model is stopped there. One that only loops would take the processor
# for good or, if it is async, the event loop that all trials share.

GRACE_SECONDS = 1.0


def stop_eventually(
    session: TrialSession, task: AgentTask, thread: threading.Thread | None, ended: threading.Event
) -> None:
    for worker in pool_threads_of(session):
        _let_exit_without(worker)
    threading.Thread(target=_insist, args=[session, task, thread, ended], daemon=True).start()


def is_held_up(session: TrialSession, task: AgentTask) -> bool:
    """Whether a trial is waiting for an event loop that is blocked by code other than its own."""
    blocker = task.blocker()
    return blocker is not None and not _is_own(blocker, session, task)


def _is_own(blocker: object, session: TrialSession, task: AgentTask) -> bool:
    return blocker is task.task or blocker in session.work


def _insist(
    session: TrialSession, task: AgentTask, thread: threading.Thread | None, ended: threading.Event
) -> None:
    sys.settrace(None)  # See `_interrupt`.
    while not ended.is_set() or pool_threads_of(session):
        time.sleep(GRACE_SECONDS)
        workers = pool_threads_of(session)
        for worker in workers:
            _let_exit_without(worker)
        if session.is_executing:
            continue  # Half of a real tool's work could be worse than all of it.
        for worker in workers:
            _interrupt(worker)
        if not session.is_in_turn:
            continue  # Its fixtures are being closed.
        if not task.is_awaited:
            _interrupt(thread)
        elif (blocker := task.blocker()) and _is_own(blocker, session, task):
            _interrupt(task.loop.thread)
        else:
            task.cancel()


def _interrupt(thread: threading.Thread | None) -> None:
    """Raise TrialOver in a thread, as soon as it next runs Python code."""
    if thread and thread.ident and thread.is_alive():
        _raise_in(thread.ident)
        # Until some thread has taken one, Python 3.11 hangs all that run under a debugger or
        # coverage. That thread may be blocked for good, so this one takes another.
        with suppress(TrialOver):
            _raise_in(threading.get_ident())
            time.sleep(0)


def _raise_in(ident: int) -> None:
    import ctypes

    ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(ident), ctypes.py_object(TrialOver))


def _let_exit_without(worker: threading.Thread) -> None:
    """Python waits at exit for every worker of a pool, even a daemon whose job never ends."""
    if worker.daemon:
        getattr(pools, "_threads_queues", {}).pop(worker, None)
