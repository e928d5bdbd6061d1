"""The process that runs the user's code for the server.

It reads its task from standard input, and then a line for each go-ahead. When that input ends,
because of Stop or because the server has gone, so does this process. Each event is a line of JSON.
"""

import _thread
import faulthandler
import gc
import json
import multiprocessing
import os
import signal
import subprocess
import threading
import time
import warnings
from contextlib import suppress
from typing import Any

from replaykit._assist.improve import CAUTION, Improvement, Round, auto_improve, improve
from replaykit._assist.suggest import suggest
from replaykit._errors import ReplaykitError, ReplaykitWarning
from replaykit._replay.runner import Replay
from replaykit._store.packed_trials import trials_to_text
from replaykit._store.project import Project

_CLEANUP_SECONDS = 3


class _Worker:
    def __init__(self) -> None:
        # The agent may print, or read its input, without touching what the server hears and says.
        self._commands = os.fdopen(os.dup(0), "rb", buffering=0)
        self._events = os.fdopen(os.dup(1), "wb")
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        self._go_ahead = threading.Semaphore(0)

    def work(self) -> None:
        task = json.loads(self._commands.readline())
        signal.signal(signal.SIGINT, signal.default_int_handler)
        warnings.showwarning = self._warn
        threading.Thread(target=self._listen, daemon=True).start()
        tasks: dict[str, Any] = {"replay": self._replay, "suggest": self._suggest}
        try:
            {**tasks, "improve": self._improve}[task.pop("kind")](**task)
            self._tell("done", state="finished")
        except ReplaykitError as error:
            self._tell("done", state="failed", error=str(error))
        except KeyboardInterrupt:
            self._tell("done", state="stopped")
        finally:
            threading.Thread(target=_leave, daemon=True).start()

    def _replay(self, names: list[str], confirmed: bool, **options: Any) -> None:
        agent, root = options["agent"], options["root"]
        if not names:
            names = self._suggest(agent=agent, root=root)
            self._tell(
                "notice",
                text=f"There were no scenarios, so a model suggested a starter suite of "
                f"{len(names)}. They fake every tool that is not declared to read.",
            )
        # Trials have their own timeout, but an import can hang too.
        faulthandler.dump_traceback_later(max(Project.find(root).settings.timeout, 30), exit=True)
        replay = Replay(names, **options)
        faulthandler.cancel_dump_traceback_later()
        notices = list(replay.notices())
        for text in notices:
            self._tell("notice", text=text)
        self._tell("planned", total=replay.total)
        if notices and not confirmed:
            self._wait()
        # The server keeps the report, so that a crash here loses no trial that had finished.
        report = replay.run(lambda t: self._tell("trial", packed=trials_to_text([t])), keep=False)
        self._tell("report", stopped=report.stopped)
        auto_improve(
            report,
            root=root,
            on_start=lambda _: self._tell("notice", text=f"auto_improve is on. {CAUTION}"),
            on_round=self._tell_round,
            on_end=self._tell_improvement,
        )

    def _suggest(self, **options: Any) -> list[str]:
        names = [scenario.name for scenario in suggest(**options)]
        self._tell("suggested", names=names)
        return names

    def _improve(self, names: list[str], **options: Any) -> None:
        self._tell("notice", text=CAUTION)
        result = improve(*names, on_round=self._tell_round, **options)
        self._tell_improvement(result)
        if result.patch and not result.applied:
            self._wait()
            self._tell_improvement(result.apply())

    def _tell_round(self, round_: Round) -> None:
        self._tell("round", text=str(round_))

    def _tell_improvement(self, improvement: Improvement) -> None:
        self._tell("improvement", **improvement.to_dict())

    def _warn(self, message: Warning | str, category: type[Warning], *_: Any, **__: Any) -> None:
        if issubclass(category, ReplaykitWarning):
            self._tell("notice", text=str(message))

    def _tell(self, event: str, **data: Any) -> None:
        with suppress(OSError):  # The server has gone, as the listener is about to find.
            self._events.write(f"\n{json.dumps([event, data])}\n".encode())
            self._events.flush()

    def _wait(self) -> None:
        self._tell("waiting")
        # A wait without end could not be interrupted.
        while not self._go_ahead.acquire(timeout=0.1):
            pass

    def _listen(self) -> None:
        while self._commands.readline():
            self._go_ahead.release()
        _thread.interrupt_main()
        _end_children()  # The main thread may be waiting for one.
        _leave()


def _leave() -> None:
    """Fixtures get time to close, but a thread that the agent left running cannot keep us."""
    time.sleep(_CLEANUP_SECONDS)
    _end_children()
    os._exit(0)


def _end_children() -> None:
    """Process groups would do this on POSIX only, and nothing lists the processes of `Popen`."""
    opened = [each for each in gc.get_objects() if issubclass(type(each), subprocess.Popen)]
    for child in (*opened, *multiprocessing.active_children()):
        with suppress(OSError, AttributeError):
            child.kill()


if __name__ == "__main__":
    _Worker().work()
