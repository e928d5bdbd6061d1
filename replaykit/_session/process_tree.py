"""Make sure that a process which we start ends when we say so, with all that it has started."""

import os
import signal
import subprocess
from contextlib import suppress

import psutil


class ProcessTree:
    """A child that leads a process group, with everything that it starts.

    We may ourselves be killed before we can end them. So a tiny shell waits for a pipe from us to
    close, as it then does, and kills the group.
    """

    def __init__(self, pid: int) -> None:
        self._pid = pid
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
