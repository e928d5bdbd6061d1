"""Keep the trials of a replay within a provider's rate limit.

One `Throttle` serves a whole replay, and says how many trials may send requests. The others wait
at their next request, so no trial is restarted and no tool runs twice. Each trial has a `Pace`,
which counts its waiting, and gives up when even a lone trial cannot get through.
"""

import random
import threading

from replaykit._run import clock

_POLL_SECONDS = 0.02
_SHORTEST_WAIT = 0.01
_FIRST_BACKOFF, _LONGEST_BACKOFF = 0.5, 20.0
# A trial that is held may have something that the others need, such as a lock or their event loop.
_STALL_SECONDS = 5.0


class Throttle:
    """Only the `limit` oldest trials send requests. Refusals halve it, and successes raise it."""

    def __init__(self, concurrency: int, budget: float) -> None:
        self.limit = concurrency
        self.budget = budget
        self.is_hopeless = False
        """Whether a lone trial has given up, and nothing has been answered since."""
        self._most = concurrency
        self._running: list[Pace] = []
        self._successes = 0
        self._last_cut = self._last_news = clock.now()
        self._lock = threading.Lock()

    def join(self, pace: "Pace") -> None:
        """Add a trial that has started to the end of the queue."""
        with self._lock:
            self._running.append(pace)

    def leave(self, pace: "Pace") -> None:
        with self._lock:
            self._running.remove(pace)

    def admits(self, pace: "Pace", held_since: float) -> bool:
        """Check whether a trial may send a request now."""
        with self._lock:
            stalled = clock.now() - max(self._last_news, held_since) > _STALL_SECONDS
            return pace not in self._running[self.limit :] or stalled

    def answered(self) -> None:
        """Raise the limit by one for each round of requests that got through."""
        with self._lock:
            self._last_news, self.is_hopeless = clock.now(), False
            self._successes += 1
            if self._successes > self.limit:
                self.limit, self._successes = min(self.limit + 1, self._most), 0

    def refused(self, pace: "Pace", sent: float) -> bool:
        """Lower the limit, and return whether that trial had the provider to itself."""
        with self._lock:
            alone = self._running[: self.limit] == [pace]
            self._last_news, self._successes = clock.now(), 0
            if sent >= self._last_cut:  # The others of one burst say nothing new.
                self.limit = max(min(self.limit, len(self._running)) // 2, 1)
                self._last_cut = clock.now()
            return alone


class Pace:
    """One trial's share of the waiting."""

    def __init__(self, throttle: Throttle) -> None:
        self.throttle = throttle
        self.refusals = 0
        self.waited = 0.0
        """The seconds for which some request was waiting. They do not count towards a timeout."""
        self._waited_alone = 0.0
        self._waiting_until = 0.0

    def hold(self, since: float) -> float:
        """Return the seconds to wait before calling this again, or 0 if it is this trial's turn."""
        if self.throttle.admits(self, since):
            return 0.0
        self._wait(_POLL_SECONDS)
        return _POLL_SECONDS

    def answered(self) -> None:
        """Note that a request got through."""
        self.throttle.answered()

    def back_off(self, sent: float, tries: int, asked: float | None) -> float | None:
        """Return the seconds to wait after a refusal, or None to give up.

        The request went at the time *sent* and has been refused *tries* times. *asked* is the wait
        that the provider asked for.
        """
        self.refusals += 1
        alone = self.throttle.refused(self, sent)
        if asked is None:
            backoff = min(_FIRST_BACKOFF * 2 ** min(tries - 1, 10), _LONGEST_BACKOFF)
            asked = min(backoff * random.uniform(0.5, 1), self.throttle.budget / 4)
        seconds = max(_SHORTEST_WAIT, asked)
        if self.throttle.is_hopeless or self._waited_alone + seconds > self.throttle.budget:
            self.throttle.is_hopeless |= alone
            return None
        added = self._wait(seconds)
        if alone:
            self._waited_alone += added
        return seconds

    def _wait(self, seconds: float) -> float:
        """Count a wait, and return how much of it overlaps with no other of this trial's."""
        now = clock.now()
        added = max(now + seconds - max(now, self._waiting_until), 0)
        self._waiting_until = max(self._waiting_until, now + seconds)
        self.waited += added
        return added
