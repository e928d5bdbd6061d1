"""Run the `replaykit` command at a pseudo-terminal, and answer its questions."""

import os
import select
import shlex
import subprocess
from contextlib import contextmanager

import pytest
from cli.shell import COMMAND, child_environment

PATIENCE = 60


class Terminal:
    def __init__(self, descriptor, process):
        self._descriptor, self._process = descriptor, process

    def read_until(self, text):
        """Return what is shown from here on, once that includes the text."""
        shown = b""
        while text.encode() not in shown:
            assert select.select([self._descriptor], [], [], PATIENCE)[0], shown
            shown += os.read(self._descriptor, 4096)
        return shown.decode()

    def type(self, line):
        os.write(self._descriptor, f"{line}\n".encode())

    def answer(self, line):
        """Wait for a yes-or-no question, type the line, and return what was shown before it."""
        shown = self.read_until("[y/N] ")
        self.type(line)
        return shown

    def exit_code(self):
        """Wait for the command to end. Its output is read meanwhile, so that it cannot block."""
        for _ in range(PATIENCE * 10):
            if self._process.poll() is not None:
                break
            if select.select([self._descriptor], [], [], 0.1)[0]:
                os.read(self._descriptor, 4096)
        return self._process.poll()


@contextmanager
def at_terminal(line):
    if os.name != "posix":
        pytest.skip("needs a pseudo-terminal")
    ours, theirs = os.openpty()
    streams = dict.fromkeys(["stdin", "stdout", "stderr"], theirs)
    command = [*COMMAND, *shlex.split(line)]
    with subprocess.Popen(command, env=child_environment(), **streams) as process:
        try:
            yield Terminal(ours, process)
        finally:
            process.kill()
            os.close(ours)
            os.close(theirs)
