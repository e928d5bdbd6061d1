"""Make sure that a process which we start ends when we say so, with all that it has started."""

import os
import secrets
import signal
import subprocess
from collections.abc import Iterator
from contextlib import suppress

import psutil


def new_mark() -> str:
    """Return a variable to set for one child, by which its descendants can be recognised."""
    return f"REPLAYKIT_TREE_{secrets.token_hex(8).upper()}"


def has_mark(process: psutil.Process, mark: str) -> bool:
    """Check whether a process was started with that variable."""
    with suppress(psutil.Error):
        return mark in process.environ()
    return False


class ProcessTree:
    """A child that leads a process group, with everything that it starts.

    We may ourselves be killed before we can end them. So a tiny shell waits for a pipe from us to
    close, as it then does, and kills the group.

    A daemon leaves both its parent and the group. It is found by the *mark* that it has inherited.
    """

    def __init__(self, pid: int, mark: str) -> None:
        self._pid = pid
        self._mark = mark
        self._members: set[psutil.Process] = set()
        self._watchdog: subprocess.Popen[bytes] | None = None
        if os.name == "posix":
            self._watchdog = subprocess.Popen(
                ["/bin/sh", "-c", f"read line; kill -s KILL -- -{pid}"],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
        with suppress(psutil.Error):
            self._members.add(psutil.Process(pid))

    def note_members(self) -> None:
        """Remember the descendants, as one that leaves the group is lost once its parent ends."""
        for member in list(self._members):
            with suppress(psutil.Error):
                self._members.update(member.children(recursive=True))

    def terminate(self) -> None:
        """Ask every member to end."""
        self.note_members()
        for member in self._members:
            with suppress(psutil.Error):
                member.terminate()

    def kill(self) -> None:
        """End every member at once."""
        self._members.update(each for each in _younger_processes() if has_mark(each, self._mark))
        self.note_members()
        for member in self._members:
            with suppress(psutil.Error):
                member.kill()
        if watchdog := self._watchdog:
            self._watchdog = None
            with suppress(OSError):
                os.killpg(self._pid, signal.SIGKILL)
            with watchdog:
                watchdog.kill()


def _younger_processes() -> Iterator[psutil.Process]:
    """Yield the processes that were started after this one. No other can descend from it."""
    own_start = psutil.Process().create_time()
    for pid in psutil.pids():
        with suppress(psutil.Error):
            if (process := psutil.Process(pid)).create_time() >= own_start:
                yield process
