"""Count one process's production runs in memory, and store them from a thread of our own.

A run that ends adds to the counts and, if it is to be kept, joins a queue. The writer's thread
wakes, redacts and packs what is queued, and saves it with the counts in one transaction.

A run can end anywhere, even in the garbage collector or a signal handler. So all that its thread
touches here is re-entrant, and never waits for the disk.
"""

import queue
import sqlite3
import threading
import time
from collections import deque
from contextlib import suppress
from typing import ClassVar

from replaykit._errors import ReplaykitError
from replaykit._intercept.context import Activation, log_fault, logged
from replaykit._production.database import (
    Batch,
    Begun,
    Counts,
    Limits,
    Outcome,
    Presence,
    StoredTurn,
    save_batch,
)
from replaykit._production.session import Packer, ProductionSession
from replaykit._suite.project import Project

_PAUSE_SECONDS = 0.1
"""Between two writes, so that a busy process writes in batches."""
_PACKING_SECONDS = 0.25
"""The longest that counts wait for runs to be packed."""
_TIDY_SECONDS = 60
_QUEUED_BYTES = 64 * 2**20
_MOST_GAPS = _MOST_COUNTS = 20_000


class Writer:
    """One process's counts and queue of runs, and the thread that stores them."""

    disk_lock: ClassVar = threading.RLock()
    """Held while a file is open. Each process has its own."""

    def __init__(self, project: Project, limits: Limits, queue_size: int) -> None:
        self.dropped = 0
        self._own_disk_lock = self.disk_lock
        self._project = project
        self._limits = limits
        self._queue_size = queue_size
        self._packer = Packer(project.settings.redact)
        self._presence = Presence(project)
        self._lock = threading.RLock()
        self._counts: Counts = {}
        self._running: set[ProductionSession] = set()
        self._queue: deque[tuple[ProductionSession, Outcome]] = deque()
        self._queued_bytes = 0
        self._gaps: deque[StoredTurn] = deque(maxlen=_MOST_GAPS)
        self._packed: list[StoredTurn] = []
        self._wake_ups: queue.SimpleQueue[threading.Event | None] = queue.SimpleQueue()
        """None tells of news. An event asks for a flush, and is set when that is done."""
        self._is_woken = False
        self._is_locked_out = False
        """Whether the last write found the database taken by another process."""
        self._is_failing = False
        self._is_stopping = False
        self._thread: threading.Thread | None = None
        self._next_tidy = 0.0

    @classmethod
    def after_fork(cls) -> None:
        cls.disk_lock = threading.RLock()

    @property
    def is_inherited(self) -> bool:
        """Whether it is the copy that a fork made of another process's writer."""
        return self._own_disk_lock is not self.disk_lock

    def begin(self, run: ProductionSession) -> None:
        """Note that a run is under way."""
        with self._lock:
            self._running.add(run)
            self._wake()

    def end(self, run: ProductionSession, outcome: Outcome, seconds: float, is_kept: bool) -> None:
        """Count a run that has ended and, if it is to be kept, queue it."""
        with self._lock:
            if run not in self._running:
                return
            self._running.remove(run)
            self._count((run.begun.agent, run.begun.minute, outcome), 1, seconds)
            is_full = len(self._queue) >= self._queue_size or self._queued_bytes > _QUEUED_BYTES
            if is_kept and (is_full or run.log is None):
                self._drop(run.begun, outcome, run.is_threaded)
            elif is_kept:
                self._queue.append((run, outcome))
                self._queued_bytes += run.size
            self._wake()

    def flush(self, timeout: float) -> bool:
        """Wait until all that has ended so far is written, and say whether it is."""
        if not (self._thread and self._thread.is_alive()):
            return not self._counts
        done = threading.Event()
        self._wake_ups.put(done)
        return done.wait(timeout) and not self._is_failing

    def stop(self, timeout: float) -> None:
        """Flush, and have the thread end once the runs that are under way have ended."""
        self.flush(timeout)
        with self._lock:
            self._is_stopping = True
            thread = None if self._running else self._thread
        self._wake_ups.put(threading.Event())
        if thread and not self._is_failing:
            thread.join(timeout)

    def exit(self, timeout: float) -> None:
        """Count the runs that are under way as died, and flush. The process is ending."""
        for run in list(self._running):
            run.end("died", error=GeneratorExit())
        self.flush(timeout)

    def _wake(self) -> None:
        """Tell the thread that there is news. Start it if there is none yet."""
        if not self._is_woken:
            self._is_woken = True
            self._wake_ups.put(None)
        if self._thread is None:
            self._start()

    @logged
    def _start(self) -> None:
        self._thread = threading.Thread(target=self._work, name="replaykit-capture", daemon=True)
        try:
            with Activation(None):
                self._thread.start()
        except RuntimeError:  # The process has no thread to spare. It may by the next run.
            self._thread = None
            raise

    def _count(self, key: tuple[str, int, str], runs: int, seconds: float) -> None:
        """Add to the counts of an agent, a minute and an outcome."""
        if len(self._counts) > _MOST_COUNTS and key not in self._counts:
            key = key[0], 0, key[2]  # The disk has been away for days. The totals stay right.
        before = self._counts.get(key, (0, 0.0))
        self._counts[key] = before[0] + runs, before[1] + seconds

    def _drop(self, begun: Begun, outcome: Outcome, leaves_gap: bool) -> None:
        """Count a run that should have been stored and is not, and mark the gap in its thread."""
        with self._lock:
            self.dropped += 1
            self._count((begun.agent, begun.minute, "dropped"), 1, 0.0)
            if leaves_gap:
                self._gaps.append(StoredTurn(begun, outcome))

    def _work(self) -> None:
        """Write batches until the writer is stopped. For a flush, write all that was queued."""
        waiter: threading.Event | None = None
        while True:
            self._is_woken = False
            backlog = len(self._queue) - self._write()
            while waiter and (backlog > 0 or self._is_locked_out):
                backlog -= self._write()
            if waiter:
                waiter.set()
            if self._finish_if_done():
                return
            waiter = self._wait_for_work()

    def _wait_for_work(self) -> threading.Event | None:
        """Wait until there is news and the pause is over, or for a flush. Return its event."""
        pause_ends = time.monotonic() + _PAUSE_SECONDS * (10 if self._is_failing else 1)
        has_news = bool(self._counts or self._queue or self._is_locked_out or self._is_woken)
        with suppress(queue.Empty):
            while True:
                wait = max(pause_ends - time.monotonic(), 0) if has_news else _TIDY_SECONDS
                if waiter := self._wake_ups.get(timeout=wait):
                    return waiter
                has_news = True
        return None

    def _finish_if_done(self) -> bool:
        """Return whether the writer has been stopped and has no work left. If so, sign off."""
        with self._lock:
            is_done = self._is_failing or not (self._counts or self._queue or self._is_locked_out)
            is_wanted = self._running or not self._wake_ups.empty()
            if not self._is_stopping or not is_done or is_wanted:
                return False
        with self.disk_lock:
            self._presence.withdraw()
        return True

    def _write(self) -> int:
        """Save one batch, and return how many runs it took from the queue."""
        taken = 0 if self._packed else self._pack_some()
        with self._lock:
            gaps = [self._gaps.popleft() for _ in range(len(self._gaps))]
            running = [run.begun for run in list(self._running)]
            batch = Batch(self._counts, running, [*self._packed, *gaps])
            self._counts = {}
        try:
            self._save(batch)
            self._packed = []
            self._is_failing = self._is_locked_out = False
        except Exception as error:
            self._recover_from(batch, gaps, error)
        return taken

    def _pack_some(self) -> int:
        """Pack queued runs for a moment, and return how many were taken from the queue."""
        taken = 0
        deadline = time.monotonic() + _PACKING_SECONDS
        while self._queue and time.monotonic() < deadline:
            with self._lock:
                run, outcome = self._queue.popleft()
                self._queued_bytes = max(self._queued_bytes - run.size, 0)
            taken += 1
            turn = logged(self._packer.pack)(run, outcome)
            # One that fills the store would push all the others out.
            if turn and len(turn.run or b"") + len(turn.leftovers or b"") < self._limits.size / 2:
                self._packed.append(turn)
            else:
                self._drop(run.begun, outcome, run.is_threaded)
        return taken

    def _save(self, batch: Batch) -> None:
        tidy = time.monotonic() >= self._next_tidy
        with self.disk_lock:
            self._presence.show()
            save_batch(self._project, self._presence.worker, batch, self._limits, tidy)
        if tidy:
            self._next_tidy = time.monotonic() + _TIDY_SECONDS

    def _recover_from(self, batch: Batch, gaps: list[StoredTurn], error: Exception) -> None:
        """Keep what can wait after a failed save, and drop the rest.

        Counts wait for the disk to come back. Runs wait only for another process's write.
        """
        self._is_locked_out = getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY
        with self._lock:
            self._gaps.extend(gaps)
            for key, (runs, seconds) in batch.counts.items():
                self._count(key, runs, seconds)
        if self._is_locked_out:
            return
        for turn in self._packed:
            self._drop(turn.begun, turn.outcome, leaves_gap=True)
        if not self._is_failing:
            is_about_files = isinstance(error, OSError | sqlite3.Error | ReplaykitError)
            log_fault("writing captured runs", error, str(error) if is_about_files else None)
        self._packed = []
        self._is_failing = True
