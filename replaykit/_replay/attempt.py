"""One trial, from its first turn to its verdict.

An attempt plays the conversation on a thread of its own. The scheduler, on another thread, may
give it up at any moment, and then asks it to conclude with whatever has happened so far.
"""

import functools
import math
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from concurrent.futures import thread as pools
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any

from attrs import evolve, frozen

from replaykit._errors import ReplaykitError, ScenarioError
from replaykit._intercept import guard
from replaykit._intercept.context import Activation, RunContext
from replaykit._intercept.specs import Signature, ToolSpec
from replaykit._intercept.threads import pool_threads_of
from replaykit._production.traces import trial_spans
from replaykit._replay.blame import Gaps, longest_silence, real_reads
from replaykit._replay.conversation import Conversation
from replaykit._replay.dialogue import Dialogue
from replaykit._replay.event_loop import AgentTask, SharedLoop
from replaykit._replay.fresh import FreshValues
from replaykit._replay.judging import Judges, TrialJudge
from replaykit._replay.modes import Source
from replaykit._replay.options import Options
from replaykit._replay.plan import Plan, require_confirmed
from replaykit._replay.recorded import evidence_of
from replaykit._replay.session import TrialSession
from replaykit._replay.stopping import TrialOver
from replaykit._replay.throttle import Pace
from replaykit._replay.verdict import Observed, decide
from replaykit._run import clock
from replaykit._run.decode import Unrestorable
from replaykit._run.model import Run, ToolCall
from replaykit._run.tree import unstorable
from replaykit._session.work import OUR_DAEMON
from replaykit._session.workspace import WorkspaceCopy
from replaykit._suite.editor import save_learned
from replaykit._suite.trial import Trial
from replaykit._text.facts import listed
from replaykit.criteria import AnyOf, Criterion, Python, Rubric
from replaykit.criteria._criterion import applies
from replaykit.criteria._diff import call_text
from replaykit.criteria._evidence import Evidence
from replaykit.criteria._verdict import START, Check, Fault, Status, Verdict

if TYPE_CHECKING:
    from replaykit._production.spans import TrialSpans


@frozen(kw_only=True)
class CutOff:
    """What is left of a trial that was stopped midway.

    It says nothing about the agent. But a live one may already have paid a refund, and whoever
    stopped it needs to know, also later. So one with writes goes into the report, as an error.
    """

    trial: Trial
    writes: tuple[ToolCall, ...]
    """Those that really executed, with the ones that were rejected or are still under way."""


class Attempt:
    """One trial while it runs."""

    def __init__(
        self,
        plan: Plan,
        model: str | None,
        number: int,
        options: Options,
        judges: Judges,
        pace: Pace,
        loop: SharedLoop,
    ) -> None:
        self.plan = plan
        self.model = model
        self.number = number
        self.pace = pace
        self.task = AgentTask(loop)
        self._fresh = FreshValues([plan.scenario.basis, *plan.scenario.accepted], options.project)
        self._session = TrialSession(
            plan.scenario, plan.policy, options.project.settings, self._fresh, pace, model
        )
        self._dialogue = Dialogue(plan, self._session, self._fresh)
        self._registration = guard.RunningTrial(self._session.guard, self._hear_of_stray)
        self._judges = judges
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
        self._stops: list[Fault] = []
        """Why it did not run to its end."""
        self._notes: list[str] = []
        self._verdict: Verdict | None = None
        self._judge: TrialJudge | None = None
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
        """Return the trial as far as it has got, for counting what it has spent."""
        checks = [Check("", grade=grade) for grade in self._judge.grades] if self._judge else []
        return self._trial(run=self._session.unredacted(), verdict=Verdict(tuple(checks)))

    def as_cut_off(self) -> CutOff:
        """Summarise the writes of a trial that was given up."""
        scenario = self.plan.scenario
        calls = [self._session.redact(call) for call in self._session.executed_calls]
        renamed = [evolve(call, name=scenario.recorded_name(call.name)) for call in calls]
        evidence = evidence_of(renamed, self._close().tools)
        writes = tuple(calls[i] for i in evidence.calls_to(None) if not evidence.only_reads(i))
        lines = ["stopped midway, after these real writes:", *map(_describe_write, writes)]
        check = Check("Runs to its end.", (Fault("\n  ".join(lines), status="error"),))
        trial = self._trial(
            number=self.number,
            requested_model=self.model,
            run=self._close(),
            verdict=Verdict((check,)),
        )
        return CutOff(trial=trial, writes=writes)

    def time_out(self) -> None:
        """Give the trial up. It is a failure only if the agent itself was slow."""
        late = f"timed out after {self._timeout:g} s"
        if self._is_judging:
            self.give_up(f"the judge {late}", "error")
        elif self._dialogue.is_asking:
            self.give_up(f"the adaptive user {late}", "error")
        elif is_held_up(self._session, self.task):
            self.give_up(f"{late}, while other code kept the event loop blocked", "error")
        elif longest_silence(self._session.requests) > self._timeout / 2:
            self.give_up(
                f"{late}, and spent most of that time waiting for the model's provider", "error"
            )
        elif outside := self._session.outside:
            self.give_up(f"{late}, {outside.describe_wait()}", "error")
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
        """Return the finished trial, once its thread has ended or it has been given up."""
        verdict = self._verdict
        if verdict is None or self._stops:
            verdict = self._decide(None)
        verdict = evolve(verdict, notes=(*verdict.notes, *self._learn()))
        trial = self._trial(
            number=self.number,
            requested_model=self.model,
            throttled=self.pace.refusals,
            run=self._close(),
            verdict=self._session.redact(verdict),
            is_off_script=any(each.action == "adapt user" for each in verdict.remedies),
        )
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
            if self._criteria is not None and not self._stops:
                self._deadline = math.inf  # The time that we take is not the agent's.
                self._judge = self._trial_judge()
                self._verdict = self._decide(self._judge)
        except (ReplaykitError, Unrestorable) as error:
            self._stop(str(error), "error")
        except BaseException:
            self._stop(f"the trial could not be run:\n{traceback.format_exc()}", "error")
        finally:
            guard.unregister(self._registration)
            self._ended.set()
            on_end()

    def _play(self) -> None:
        """Hold the conversation, and call the Python checks while the fixtures are still open."""
        plan, session = self.plan, self._session
        if plan.scenario.workspace:
            self._copy_workspace(plan.scenario.workspace)
        with Conversation(plan.target, session, self.task) as conversation:
            unconfirmed = plan.unconfirmed_tools
            is_complete = self._dialogue.play(conversation)
            if is_complete and plan.scenario.has_late_calls:
                self._deadline = self.deadline + session.settings.settle
                session.finish_work()
                is_complete = not session.stopped
            session.models.finish(is_complete)
            if session.workspace and is_complete:
                with self._off_the_clock():  # `verify` has a timeout of its own.
                    recorded = plan.scenario.basis.workspace
                    session.workspace.inspect(self._timeout, recorded, lambda: session.closed)
            elif session.workspace:
                session.workspace.note_changes()
            if is_complete:
                run = session.run()  # Now, as a fixture may hold a secret in the environment.
                require_confirmed(unconfirmed, run)
                self._criteria = _call_python_checks(plan, conversation, run)

    def _copy_workspace(self, folder: str) -> None:
        with self._off_the_clock():
            copy = WorkspaceCopy(folder, self.plan.scenario.verify, self._project)
        self._session.work_in(self._fresh.enter_context(copy))
        self._fresh.work_in(copy.path)

    @contextmanager
    def _off_the_clock(self) -> Iterator[None]:
        """Do not count the time that the block takes against the agent."""
        deadline, started = self.deadline - self.pace.waited, clock.now()
        self._deadline = math.inf
        try:
            yield
        finally:
            self._deadline = deadline + clock.now() - started

    def _decide(self, judge: TrialJudge | None) -> Verdict:
        run, tools = self._close(), self._session.tools
        observed = Observed(
            policy=self.plan.policy,
            criteria=self._criteria,
            stops=tuple(self._stops),
            answered=[each for each in tools.answered if each.index < len(run.tool_calls)],
            requests=self._session.requests,
            notes=list(dict.fromkeys([*tools.notes, *self._notes])),
            remedies=[evolve(each, root=self._project.unusual_root) for each in tools.remedies],
        )
        return decide(self.plan.scenario, run, observed, judge)

    def _trial_judge(self) -> TrialJudge | None:
        """Return the judge, unless there is to be none. Each question has a timeout of its own."""

        def renew_deadline() -> None:
            self._is_judging, self._deadline = True, clock.now() + self._timeout

        if self._judges.is_off or not self.plan.policy.sources.has_real_model:
            return None
        requests = [log for turn in self._session.requests for log in turn]
        scenario, run = self.plan.scenario, self._close()
        return TrialJudge(self._judges, scenario, run, requests, self.pace, renew_deadline)

    def _stop(self, headline: str, status: Status) -> None:
        with self._lock:
            if self._run is None:
                self._session.stop(headline, status)
            elif not self._stops:
                self._stops.append(Fault(headline, status=status))

    def _close(self) -> Run:
        """Return the run. Nothing that happens after the first call of this is part of it."""
        session = self._session
        with self._lock:
            if self._run is None:
                session.closed = True
                self._stops = list(self._reasons_for_stopping())
                if not self._stops:
                    for work in session.work.unfinished()[:1]:
                        self._notes.append(
                            f"The trial ended before {work}. Its later calls are not checked."
                        )
                if self._spans:
                    self._spans.close()
                self._run = session.run()
                if self._criteria is not None:
                    self._notes += _unfinished_writes(self._run)
            return self._run

    def _reasons_for_stopping(self) -> Iterator[Fault]:
        session, scenario = self._session, self.plan.scenario
        if session.spoilt:
            yield Fault(f"the run could not be recorded: {session.spoilt}", status="error")
        refused = [*session.guard.take_refusals(), *self.plan.import_guard.take_refusals()]
        for name in dict.fromkeys(refused):
            why = (
                "was called in a child process, where it cannot be answered from the recording. "
                "It did not execute"
            )
            yield Fault(f"{name} {why}", position=START, status="error")
        must_settle = scenario.has_late_calls and not scenario.basis.left_running
        if session.stopped:
            yield session.stopped
        elif self._criteria is not None and self._has_lost_sight_of_model():
            yield Fault(
                "no model call was seen, although the golden has some. So replaykit could not "
                "have stopped the model from using a tool that is not wrapped. If the agent no "
                "longer uses a model, record the scenario again",
                status="error",
            )
        elif self._criteria is not None and must_settle:
            # The next call of a thread that should have ended could be the wrong refund.
            for work in [each for each in session.work.unfinished() if each.must_end][:1]:
                yield Fault(
                    f"{work} was still running {session.settings.settle:g} s after the last turn, "
                    "so not all of its calls could be checked. To wait longer, set settle to more "
                    "seconds under [tool.replaykit] in pyproject.toml",
                    status="error",
                )

    def _has_lost_sight_of_model(self) -> bool:
        session = self._session
        has_model = session.settings.model_traffic and self.plan.scenario.basis.exchanges
        # A served tool does not make the model calls that the real one made.
        agents_own = any(not call.in_tool for call in self.plan.scenario.basis.model_calls)
        is_seen = any(log.request.generates for logs in session.requests for log in logs)
        return bool(has_model) and agents_own and not is_seen

    def _learn(self) -> Iterator[str]:
        """Store the real answers, if that was asked for, and say how it went."""
        if self.plan.policy.learn and (calls := self._real_answers()):
            tools = listed(sorted({call.name for call in calls}))
            try:
                save_learned(self.plan.scenario.path.parent, calls)
                yield f"The real answers of {tools} are now stored with the scenario."
                for call in [each for each in calls if each.error][:1]:
                    yield (
                        "One of the stored answers is an error, which later replays will get too: "
                        f"{call.error}"
                    )
            except ScenarioError as error:
                yield f"The real answers of {tools} were not stored. {error}"

    def _real_answers(self) -> list[ToolCall]:
        """Return the reads that executed, and whose answers are fit to be served later."""
        run, answered = self._close(), self._session.tools.answered
        unfit = set(Gaps(self.plan.scenario, run, answered).reads)
        # To serve a read whose own calls write would hide those from the criteria.
        writes = Source.RECORDED_WRITE, Source.MADE_UP
        unfit |= {each.index for each in answered if each.is_inner and each.source in writes}
        found = []
        for index in set(real_reads(answered, run)) - unfit:
            call = run.tool_calls[index]
            if (
                call.finished
                and not call.served
                and not unstorable([call.outcome, call.raised], "")
            ):
                found.append(evolve(call, turn=1, batch=1, seconds=0.0))
        return found

    def _hear_of_stray(self, tool: ToolSpec) -> None:
        self._stop(
            f"{tool.name} was called from outside any agent, perhaps by a worker thread that was "
            "started before the trial. It did not execute",
            "error",
        )


def _call_python_checks(plan: Plan, conversation: Conversation, run: Run) -> list[Criterion]:
    """Return the scenario's criteria but for its rubrics, with each Python check already called.

    Python checks look at real state through the fixtures, so they cannot wait until the run is
    closed, as the other criteria do.
    """

    def called(criterion: Criterion) -> Criterion:
        if isinstance(criterion, AnyOf):
            routes = [list(map(called, route)) for route in criterion.routes]
            return evolve(criterion, routes=routes)
        if isinstance(criterion, Python) and applies(criterion, plan.mode):
            function = plan.functions[criterion.function]
            return evolve(criterion, function=_called_now(function, conversation, run))
        return criterion

    return [called(each) for each in plan.scenario.criteria if not isinstance(each, Rubric)]


def _called_now(
    function: Callable[..., Any], conversation: Conversation, run: Run
) -> Callable[[Run], Any]:
    """Call a check with the fixtures that it names. The result repeats what it gave or raised."""
    named = Signature(function).named
    fixtures = {name: value for name, value in conversation.fixtures.items() if name in named}
    outcome, failure = None, None
    try:
        outcome = conversation.call(lambda: function(run, **fixtures))
    except Exception as error:
        failure = error

    @functools.wraps(function)
    def repeat(run: Run) -> Any:
        if failure is not None:
            raise failure
        return outcome

    return repeat


def _unfinished_writes(run: Run) -> Iterator[str]:
    """Find the writes that were never awaited or were cut short. Criteria count them as made."""
    evidence = Evidence(run)
    for index in evidence.done_writes:
        if not evidence.calls[index].finished:
            yield (
                f"The agent did not wait for {evidence.title(index)} to finish, so it may not "
                "have taken effect."
            )
            return


# Stopping an agent that goes on after its trial has ended


GRACE_SECONDS = 1.0


def stop_eventually(
    session: TrialSession, task: AgentTask, thread: threading.Thread | None, ended: threading.Event
) -> None:
    """Keep interrupting the agent's code, from a thread of our own, until it has ended.

    An agent that calls a tool or a model is stopped there. One that only loops would take the
    processor for good or, if it is async, the event loop that all trials share.
    """
    for worker in pool_threads_of(session):
        _let_exit_without(worker)
    threading.Thread(target=_insist, args=[session, task, thread, ended], daemon=True).start()


def is_held_up(session: TrialSession, task: AgentTask) -> bool:
    """Check whether a trial waits for an event loop that some other code is blocking."""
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


def _describe_write(call: ToolCall) -> str:
    """Describe a real write of a trial that was cut off, and whether it went through."""
    text = call_text(call.name, call.plain_args)
    if call.error:
        return f"{text}, which raised {call.error}"
    return text if call.finished else f"{text}, which was under way: check whether it went through"
