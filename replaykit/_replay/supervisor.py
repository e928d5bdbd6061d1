"""Keep several trials going at once, each within its time and all within the budget."""

import itertools
import queue
import threading
import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress

from replaykit._judge.grader import Judge
from replaykit._replay.attempt import Attempt
from replaykit._replay.budget import Budget
from replaykit._replay.driving.loop import SharedLoop
from replaykit._replay.options import Options
from replaykit._replay.plans import Plan
from replaykit._replay.serving.throttle import Pace, Throttle
from replaykit._reports.report import Trial

_CLEANUP_SECONDS = 1.0
_LOOK_SECONDS = 0.5
"""How soon to notice room in the throttle, or a Ctrl-C that came just as a wait began."""
_LULL_SECONDS = 0.005


class Supervisor:
    """An attempt is ready, then running, then unscored.

    Trials tend to end in bursts, so their successors start first. Scoring, and making the next
    attempts, wait for the lull that follows.
    """

    def __init__(self, options: Options, judge: Judge | None) -> None:
        self.stopped: str | None = None
        """Why it starts no more trials."""
        self._options = options
        self._judge = judge
        self._budget = Budget(options.max_cost, options.max_tokens)
        self._throttle: Throttle
        self._lock = threading.Lock()
        """For moving an attempt on to the next of these three."""
        self._ready: deque[Attempt] = deque()
        self._running: list[Attempt] = []
        self._unscored: deque[Attempt] = deque()
        self._timed_out: list[Attempt] = []
        self._bell: queue.SimpleQueue[None] = queue.SimpleQueue()
        self._lull = 0.0
        self._first_deadline = 0.0
        """No attempt's comes sooner, because a deadline can only be put off."""

    def cancel(self) -> None:
        self.stopped = self.stopped or "interrupted"
        self._bell.put(None)

    def trials(self, plans: Sequence[Plan], loop: SharedLoop) -> Iterator[Trial]:
        options = self._options
        self._throttle = Throttle(options.concurrency, options.project.settings.throttle_budget)
        numbers = range(1, options.trials + 1)
        unmade = deque(itertools.product(plans, options.models_to_try, numbers))
        try:
            while self._goes_on(bool(unmade)):
                self._time_out()
                with self._lock:
                    if self._ready and self._has_room():
                        self._start()
                        continue
                    is_needed = self._has_room()
                may_make = unmade and len(self._ready) < options.concurrency
                rest = self._lull - time.monotonic()
                if self._unscored and (rest <= 0 or self._is_behind()):
                    yield self._score()
                elif may_make and (rest <= 0 or is_needed):
                    pace = Pace(self._throttle)
                    self._ready.append(Attempt(*unmade.popleft(), options, self._judge, pace, loop))
                else:
                    self._wait(rest if self._unscored or may_make else _LOOK_SECONDS)
        finally:
            self._clean_up()
        yield from self.backlog()

    def backlog(self) -> Iterator[Trial]:
        """The trials that have ended, and have not been given yet."""
        while self._unscored:
            yield self._score()

    def _goes_on(self, has_unmade: bool) -> bool:
        with self._lock:
            if not (has_unmade or self._ready or self._running):
                return False
            uncharged = [*self._running, *self._unscored] if self._budget.is_set else ()
        if not self.stopped and (why := self._budget.overrun(map(Attempt.so_far, uncharged))):
            self.stopped = why
        return not self.stopped

    def _has_room(self) -> bool:
        return len(self._running) < self._throttle.limit and not self._is_behind()

    def _is_behind(self) -> bool:
        """A whole burst may wait. But of one trial at a time, each is given before the next."""
        return len(self._unscored) >= 2 * self._options.concurrency - 1

    def _start(self) -> None:
        self._running.append(attempt := self._ready.popleft())
        self._throttle.join(attempt.pace)
        attempt.start(self._hear_end)
        self._lull = time.monotonic() + _LULL_SECONDS

    def _hear_end(self, attempt: Attempt) -> None:
        """On the trial's own thread or task. It starts a successor, if that is quickly done."""
        with self._lock:
            if attempt not in self._running:
                return
            self._retire(attempt)
            is_quick = self._ready and self._ready[0].plan.is_hosted and not self._budget.is_set
            if is_quick and self._has_room() and not self.stopped:
                self._start()
                if len(self._unscored) > 1:
                    return  # The bell has been rung for the first, and the lull is still to come.
        self._bell.put(None)

    def _retire(self, attempt: Attempt) -> None:
        with suppress(Exception):  # Scoring tries again, where the caller can see it fail.
            attempt.close()
        self._throttle.leave(attempt.pace)
        self._unscored.append(attempt)
        self._running.remove(attempt)

    def _time_out(self) -> None:
        if (now := time.monotonic()) < self._first_deadline:
            return
        with self._lock:
            for attempt in [each for each in self._running if each.deadline <= now]:
                self._timed_out.append(attempt)
                attempt.time_out()
                self._retire(attempt)
            deadlines = [each.deadline for each in self._running]
            self._first_deadline = min([*deadlines, now + self._options.timeout])

    def _wait(self, seconds: float) -> None:
        seconds = min(seconds, _LOOK_SECONDS, self._first_deadline - time.monotonic())
        with suppress(queue.Empty):
            self._bell.get(timeout=max(seconds, 0))

    def _score(self) -> Trial:
        self._budget.charge(trial := self._unscored[0].conclude())
        self._unscored.popleft()  # Only now, so that Ctrl-C does not lose it.
        return trial

    def _clean_up(self) -> None:
        with self._lock:
            running, self._running = self._running, []
            self._ready.clear()
        for attempt in running:
            attempt.abandon("interrupted", "error")
        # An async agent can be cancelled, and its fixtures deserve the time to close.
        patience = time.monotonic() + _CLEANUP_SECONDS
        for attempt in (*self._timed_out, *running):
            attempt.wait((patience - time.monotonic()) * attempt.lane.is_used)
        self._timed_out.clear()
