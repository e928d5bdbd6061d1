"""Keep several trials going at once, each within its time and all within the budget.

The scheduler is one loop on the caller's thread. It starts attempts while there is room, gives up
those whose time is over, and hands on each one's trial when it has ended. The attempts run on
threads of their own, and only tell it that they have ended.
"""

import queue
import threading
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from attrs import define, evolve

from replaykit._replay.attempt import Attempt
from replaykit._replay.event_loop import SharedLoop
from replaykit._replay.judging import Judges
from replaykit._replay.options import Options
from replaykit._replay.plan import Plan
from replaykit._replay.throttle import Pace, Throttle
from replaykit._run import clock
from replaykit._suite.trial import Trial

_CLEANUP_SECONDS = 1.0
_POLL_SECONDS = 0.5
"""How soon to notice room in the throttle, or a Ctrl-C that came just as a wait began."""


class Job(NamedTuple):
    """A trial that is to be run."""

    plan: Plan
    model: str | None
    number: int


class Scheduler:
    """Runs jobs as attempts, as many at once as the throttle allows."""

    def __init__(self, options: Options, judges: Judges) -> None:
        self.stopped: str | None = None
        """Why it starts no more trials."""
        self._options = options
        self._judges = judges
        self._budget = Budget(options.max_cost, options.max_tokens)
        self._throttle: Throttle
        self._running: list[Attempt] = []
        self._ended: deque[Attempt] = deque()
        """The attempts whose trials have not been handed on yet."""
        self._given_up: list[Attempt] = []
        self.cut_off: list[Attempt] = []
        """The attempts that were still running when it stopped. They give no trial."""
        self.withdrawn: dict[str, None] = {}
        """The scenarios with a live trial that was not started, as `Plan.is_withdrawn` said."""
        self._wake_up: queue.SimpleQueue[None] = queue.SimpleQueue()
        self._lock = threading.RLock()
        """Held to start or give up an attempt, since `cancel` may come from another thread."""

    def cancel(self) -> None:
        """Stop the replay, from any thread. After this no trial starts, nor any further tool."""
        with self._lock:
            self.stopped = self.stopped or "interrupted"
            self._cut_off_running()
        self._wake_up.put(None)

    def trials(self, jobs: Sequence[Job], loop: SharedLoop) -> Iterator[Trial]:
        """Run the jobs, and yield each trial as it ends."""
        options = self._options
        self._throttle = Throttle(options.concurrency, options.project.settings.throttle_budget)
        to_start = deque(jobs)
        try:
            while (to_start or self._running) and not self._must_stop():
                while to_start and len(self._running) < self._throttle.limit and not self.stopped:
                    if self._must_wait(to_start[0][0]):
                        break
                    plan, model, number = to_start.popleft()
                    if plan.is_withdrawn():
                        self.withdrawn[plan.scenario.name] = None
                        continue
                    pace = Pace(self._throttle)
                    self._start(Attempt(plan, model, number, options, self._judges, pace, loop))
                self._wait()
                with self._lock:
                    self._collect()
                yield from self.backlog()
        finally:
            self._clean_up()
        yield from self.backlog()

    def backlog(self) -> Iterator[Trial]:
        """Yield the trials that have ended and have not been handed on yet."""
        while self._ended:
            trial = self._ended[0].conclude()
            self._budget.charge(trial)
            self._ended.popleft()  # Only now, so that Ctrl-C does not lose it.
            yield trial

    def _must_wait(self, plan: Plan) -> bool:
        """Check whether the agent can hold only one conversation at a time, and is in one."""
        return plan.target.one_at_a_time and any(
            attempt.plan.target.one_at_a_time for attempt in self._running
        )

    def _must_stop(self) -> bool:
        if not self.stopped:
            self.stopped = self._budget.overrun(each.so_far() for each in self._running)
        return self.stopped is not None

    def _start(self, attempt: Attempt) -> None:
        with self._lock:
            if not self.stopped:
                self._running.append(attempt)
                self._throttle.join(attempt.pace)
                attempt.start(on_end=lambda: self._wake_up.put(None))

    def _wait(self) -> None:
        """Sleep until an attempt ends or reaches its deadline."""
        seconds = _POLL_SECONDS
        for attempt in self._running:
            seconds = min(seconds, attempt.deadline - clock.now())
        with suppress(queue.Empty):
            self._wake_up.get(timeout=max(seconds, 0))

    def _collect(self) -> None:
        """Take the attempts that have ended out of the running ones, and time out the late."""
        for attempt in list(self._running):
            if not attempt.has_ended:
                if attempt.deadline > clock.now():
                    continue
                self._given_up.append(attempt)
                attempt.time_out()
            self._throttle.leave(attempt.pace)
            self._ended.append(attempt)
            self._running.remove(attempt)

    def _cut_off_running(self) -> None:
        running, self._running = self._running, []
        for attempt in running:
            if not attempt.has_ended:
                self.cut_off.append(attempt)
                self._given_up.append(attempt)
                attempt.give_up("interrupted", "error")
            elif attempt not in self._ended:
                self._ended.append(attempt)

    def _clean_up(self) -> None:
        with self._lock:
            self._cut_off_running()
        # An async agent can be cancelled, and its fixtures deserve the time to close.
        patience = clock.now() + _CLEANUP_SECONDS
        for attempt in self._given_up:
            if attempt.task.is_used:
                attempt.wait(patience - clock.now())
        self._given_up.clear()


@define
class _Spent:
    tokens: int = 0
    cost: float = 0.0
    unpriced: str | None = None
    """A model whose price is unknown."""
    lacks_usage: bool = False

    def add(self, trial: Trial, needs_cost: bool) -> None:
        self.tokens += trial.tokens
        for call in trial.run.model_calls:
            # A call that is under way may have no usage yet, and has no duration.
            if call.seconds and call.stop_reason and not (call.input_tokens or call.served):
                self.lacks_usage = True
            if needs_cost and call.input_tokens:
                self._add_cost(call.cost, call.model or "a model")
        for grade in trial.verdict.grades:
            if needs_cost and grade.tokens:
                self._add_cost(grade.cost, "the judge's model")
        if needs_cost and trial.user_tokens:
            self._add_cost(trial.user_cost, "the judge's model")

    def _add_cost(self, cost: float | None, model: str) -> None:
        if cost is None:
            self.unpriced = model
        else:
            self.cost += cost


class Budget:
    """The most that a replay may spend.

    It counts the calls of the agent, the judge and the adaptive user, in finished trials and in
    those under way. A budget that cannot be kept, for want of a price or of any usage, stops the
    replay too: it must never seem to hold while nothing is being counted.
    """

    def __init__(self, max_cost: float | None, max_tokens: float | None) -> None:
        self._max_cost, self._max_tokens = max_cost, max_tokens
        self.is_set = bool(max_cost or max_tokens)
        self._spent = _Spent()

    def charge(self, trial: Trial) -> None:
        """Count a trial that has ended."""
        if self.is_set:
            self._spent.add(trial, needs_cost=bool(self._max_cost))

    def overrun(self, running: Iterable[Trial]) -> str | None:
        """Say why to stop, if the finished and the *running* trials have spent too much."""
        if not self.is_set:
            return None
        spent = evolve(self._spent)
        for trial in running:
            spent.add(trial, needs_cost=bool(self._max_cost))
        if spent.lacks_usage:
            return (
                "stopped: a model reports no token usage, so the spending limit cannot be enforced"
            )
        if spent.unpriced:
            return (
                "stopped: a model's price is unknown, so the cost limit cannot be enforced. Limit "
                f"the tokens instead, or give the price of {spent.unpriced} in "
                "[tool.replaykit.prices]"
            )
        if self._max_tokens and spent.tokens > self._max_tokens:
            return f"stopped: over the budget of {self._max_tokens} tokens"
        if self._max_cost and spent.cost > self._max_cost:
            return f"stopped: over the budget of ${self._max_cost:g}"
        return None
