"""Keep several trials going at once, each within its time and all within the budget."""

import itertools
import queue
import time
from collections import deque
from collections.abc import Iterator, Sequence

from replaykit._judge.grader import Judge
from replaykit._replay.attempt import Attempt
from replaykit._replay.budget import Budget
from replaykit._replay.loop import SharedLoop
from replaykit._replay.options import Options
from replaykit._replay.plans import Plan
from replaykit._replay.throttle import Pace, Throttle
from replaykit._reports.report import Trial

_CLEANUP_SECONDS = 1.0
_LOOK_SECONDS = 0.5
"""How soon to notice that the throttle has room for another trial."""
_LULL_SECONDS = 0.005


class Supervisor:
    """Trials tend to end in bursts. It starts their successors first, and scores in the lull."""

    def __init__(self, options: Options, judge: Judge | None) -> None:
        self.stopped: str | None = None
        """Why it starts no more trials."""
        self._options = options
        self._judge = judge
        self._budget = Budget(options.max_cost, options.max_tokens)
        self._ended: queue.SimpleQueue[Attempt | None] = queue.SimpleQueue()
        self._running: list[Attempt] = []
        self._unscored: deque[Attempt] = deque()
        self._abandoned: list[Attempt] = []
        self._first_deadline = 0.0
        """None comes sooner, because a deadline can only be put off."""

    def cancel(self) -> None:
        self.stopped = self.stopped or "interrupted"
        self._ended.put(None)

    def trials(self, plans: Sequence[Plan], loop: SharedLoop) -> Iterator[Trial]:
        options, running = self._options, self._running
        throttle = Throttle(options.concurrency, options.project.settings.throttle_budget)
        models, numbers = options.models or (None,), range(1, options.trials + 1)
        unmade = deque(itertools.product(plans, models, numbers))
        ready: deque[Attempt] = deque()

        def make() -> Attempt:
            return Attempt(*unmade.popleft(), options, self._judge, Pace(throttle), loop)

        lull = 0.0
        try:
            while (ready or unmade or running) and not self._must_stop():
                while (ready or unmade) and len(running) < throttle.limit:
                    running.append(attempt := ready.popleft() if ready else make())
                    throttle.join(attempt.pace)
                    attempt.start(self._ended.put)
                    lull = time.monotonic() + _LULL_SECONDS
                has_chores = self._unscored or (unmade and len(ready) < options.concurrency)
                patience = lull - time.monotonic() if has_chores else _LOOK_SECONDS
                if ended := self._next_to_end(patience):
                    self._retire(ended)
                    throttle.leave(ended.pace)
                if self._unscored and (not ended or len(self._unscored) >= options.concurrency):
                    yield self._score()
                elif has_chores and not ended:
                    ready.append(make())
        finally:
            self._clean_up()
        yield from self.backlog()

    def backlog(self) -> Iterator[Trial]:
        """The trials that have ended, and have not been given yet."""
        while self._unscored:
            yield self._score()

    def _next_to_end(self, patience: float) -> Attempt | None:
        now = time.monotonic()
        if now >= self._first_deadline and self._ended.empty():
            first = min(self._running, key=lambda attempt: attempt.deadline)
            self._first_deadline = min(first.deadline, now + self._options.timeout)
            if now >= self._first_deadline:
                self._abandoned.append(first)
                first.time_out()
                return first
        try:
            ended = self._ended.get(timeout=max(min(patience, self._first_deadline - now), 0))
        except queue.Empty:
            return None
        return ended if ended in self._running else None

    def _retire(self, attempt: Attempt) -> None:
        attempt.close()
        self._running.remove(attempt)
        self._unscored.append(attempt)

    def _score(self) -> Trial:
        self._budget.charge(trial := self._unscored[0].conclude())
        self._unscored.popleft()  # Only now, so that Ctrl-C does not lose it.
        return trial

    def _must_stop(self) -> bool:
        uncharged = (each.so_far() for each in itertools.chain(self._running, self._unscored))
        self.stopped = self.stopped or self._budget.overrun(uncharged)
        return self.stopped is not None

    def _clean_up(self) -> None:
        for attempt in self._running:
            attempt.abandon("interrupted", "error")
        # An async agent can be cancelled, and its fixtures deserve the time to close.
        patience = time.monotonic() + _CLEANUP_SECONDS
        for attempt in (*self._abandoned, *self._running):
            attempt.wait((patience - time.monotonic()) * attempt.lane.is_used)
        self._abandoned.clear()
        self._running.clear()
