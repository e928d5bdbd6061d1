"""The processes that we start for a conversation, and making sure that they end with it."""

import asyncio
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import cast

from replaykit._errors import OutsideAgentError
from replaykit._session.process_tree import ProcessTree, new_mark

GRACE_SECONDS = 0.3
"""For a process to end once it is told to. A replay that is cut short waits only a second."""
_MOST_UNREAD = 2**26
_MOST_KEPT = 2**16


class Child(asyncio.SubprocessProtocol):
    """An agent's process. It is read all the time, so that it never blocks on a full pipe."""

    def __init__(self) -> None:
        self.output = bytearray()
        """The end of all that it has printed, on either stream."""
        self._unread = bytearray()
        self._changed = asyncio.Event()
        self._ended = asyncio.Event()
        self._transport: asyncio.SubprocessTransport
        self._mark = new_mark()
        self._tree: ProcessTree

    @classmethod
    async def start(
        cls, command: Sequence[str], folder: str, environment: Mapping[str, str]
    ) -> "Child":
        child = cls()
        marked = {**environment, child._mark: "1"}
        try:
            await asyncio.get_running_loop().subprocess_exec(
                lambda: child, *command, cwd=folder, env=marked, start_new_session=True
            )
        except (OSError, ValueError) as error:
            raise OutsideAgentError(why_not_started(command, error)) from None
        return child

    @property
    def status(self) -> int | None:
        """Its exit status, once it has ended and all of its output is here."""
        return self._transport.get_returncode() if self._ended.is_set() else None

    @property
    def has_unread_text(self) -> bool:
        return bool(self._unread.strip())

    def write(self, line: str) -> None:
        if not self._input.is_closing():
            self._input.write(f"{line}\n".encode())

    def close_input(self) -> None:
        self._tree.note_members()
        self._input.close()

    async def read_line(self) -> bytes | None:
        """Return the next line that is not blank, or None if the process ends before that."""
        while True:
            line, line_end, rest = self._unread.lstrip().partition(b"\n")
            if line_end or self._ended.is_set():
                self._unread = rest
                return bytes(line) or None
            self._changed.clear()
            await self._changed.wait()

    async def read_to_end(self) -> bytes:
        """Wait for the process to end, and return its standard output."""
        await self._ended.wait()
        return bytes(self._unread)

    async def wait(self, seconds: float) -> None:
        """Wait for the process to end, but no longer than that."""
        with suppress(TimeoutError):
            await asyncio.wait_for(self._ended.wait(), seconds)

    async def end(self) -> None:
        """End the process and all that it has started."""
        if not self._ended.is_set():
            self._tree.terminate()
            await self.wait(GRACE_SECONDS)
            self._tree.kill()
            await self.wait(GRACE_SECONDS)
        self._transport.close()

    @property
    def _input(self) -> asyncio.WriteTransport:
        return cast(asyncio.WriteTransport, self._transport.get_pipe_transport(0))

    # What asyncio tells a protocol.

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.SubprocessTransport, transport)
        self._tree = ProcessTree(self._transport.get_pid(), self._mark)

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        self.output += data
        del self.output[:-_MOST_KEPT]
        if fd == 1 and len(self._unread) < _MOST_UNREAD:
            self._unread += data
            if b"\n" in data:
                self._changed.set()

    def process_exited(self) -> None:
        """Kill what it has left running, which would otherwise keep its pipes open."""
        self._tree.kill()
        asyncio.get_running_loop().call_later(GRACE_SECONDS, self._transport.close)

    def connection_lost(self, exc: Exception | None) -> None:
        self._ended.set()
        self._changed.set()


def why_not_started(command: Sequence[str], error: Exception) -> str:
    """Explain why a command could not be started. Its arguments may hold a secret."""
    why = getattr(error, "strerror", None) or error
    program, space, _ = command[0].partition(" ")
    if space and isinstance(error, FileNotFoundError):
        why = 'give the command as a list of its words, as in ["node", "agent.js"]'
    return f"{program} could not be started: {why}"
