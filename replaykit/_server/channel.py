"""A worker's side of its line to the server.

The first command is the worker's task. When the commands end, because of Stop or because the
server has gone, the main thread is interrupted as by Ctrl-C, and the process has a few seconds to
close its fixtures.
"""

import _thread
import faulthandler
import gc
import json
import multiprocessing
import os
import queue
import signal
import subprocess
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from replaykit._errors import ReplaykitError, ReplaykitWarning
from replaykit._suite.project import Project

_CLEANUP_SECONDS = 3
_SHORTEST_IMPORT_LIMIT = 30


class Channel:
    def __init__(self) -> None:
        # The agent may print, or read its input, without touching what the server hears and says.
        self._input = os.fdopen(os.dup(0), "rb")
        self._output = os.fdopen(os.dup(1), "wb")
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        self._commands: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._is_stopped = False
        self.on_stop: Callable[[], None] = lambda: None
        """Called as soon as the commands end, on another thread than the main one."""

    def serve(self, work: Callable[..., None]) -> None:
        """Call *work* with the task's fields, and tell the server how that ended."""
        task = json.loads(self._input.readline())
        signal.signal(signal.SIGINT, signal.default_int_handler)
        warnings.showwarning = self._warn
        threading.Thread(target=self._listen, daemon=True).start()
        try:
            work(**task)
            self.tell("done", state="stopped" if self._is_stopped else "finished")
        except ReplaykitError as error:
            self.tell("done", state="failed", error=str(error))
        except KeyboardInterrupt:
            self.tell("done", state="stopped")
        finally:
            signal.signal(signal.SIGINT, signal.SIG_IGN)
            threading.Thread(target=_leave, daemon=True).start()
            if self._is_stopped:  # The listener may not get to it before this process ends.
                _end_children()

    def tell(self, event: str, **data: Any) -> None:
        with suppress(OSError):  # The server has gone, as the listener is about to find.
            self._output.write(f"\n{json.dumps([event, data], default=str)}\n".encode())
            self._output.flush()

    def next_command(self) -> Any:
        while True:
            with suppress(queue.Empty):  # On Windows, a wait without end cannot be interrupted.
                return self._commands.get(timeout=0.1)

    def _warn(self, message: Warning | str, category: type[Warning], *_: Any, **__: Any) -> None:
        if issubclass(category, ReplaykitWarning):
            self.tell("notice", text=str(message))

    def _listen(self) -> None:
        for line in self._input:
            self._commands.put(json.loads(line))
        self._is_stopped = True
        try:
            self.on_stop()
        finally:
            _interrupt()
            _end_children()  # The main thread may be waiting for one.
            _leave()


@contextmanager
def import_limit(project: Project) -> Iterator[None]:
    """End the process, and say where it was, if importing the agent hangs."""
    seconds = max(project.settings.timeout, _SHORTEST_IMPORT_LIMIT)
    faulthandler.dump_traceback_later(seconds, exit=True)
    try:
        yield
    finally:
        faulthandler.cancel_dump_traceback_later()


def _interrupt() -> None:
    """Only a real signal wakes a thread that waits for a lock or a socket."""
    if hasattr(signal, "pthread_kill") and (main := threading.main_thread().ident):
        signal.pthread_kill(main, signal.SIGINT)
    else:
        _thread.interrupt_main()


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
