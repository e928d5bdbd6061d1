"""Notice what an agent does to the world outside its wrapped tools.

The guard knows only tools that are wrapped. This net needs no knowledge of the agent or of its
framework: Python's audit hooks report each new connection and child process, and those that come
from neither a wrapped tool nor a model call are *unwrapped*. They are listed when a golden is
recorded and beside a trial's verdict, and the setting `allow_unwrapped` refuses all but some.

It is a net and no sandbox. It misses files, connections that were open already, and whatever C code
does without Python's sockets.
"""

import fnmatch
import os
import socket
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from replaykit._errors import CallRefused


class Net:
    """One run's. With *on_refusal*, whatever is not *allowed* is refused."""

    def __init__(
        self, allowed: Sequence[str] | None, on_refusal: Callable[[str], None] | None = None
    ) -> None:
        self.caught: dict[str, None] = {}
        """Each unwrapped connection and process in words, once."""
        self._allowed = allowed or ()
        self._on_refusal = on_refusal if allowed is not None else None
        self._hosts: dict[str, None] = {}

    def looked_up(self, host: str | bytes | None) -> None:
        """A connection gives only an address, so the names are kept to match it with."""
        if host:
            self._hosts[os.fsdecode(host)] = None

    def connecting(self, address: Any) -> None:
        if not isinstance(address, tuple):
            path = os.fsdecode(address)
            self._catch(f"a connection to {path}", [path])
            return
        host, port = str(address[0]), address[1]
        name = self._name_of(host)
        names = [name, f"{name}:{port}", host, f"{host}:{port}"]
        self._catch(f"a connection to {name}:{port}", names)

    def starting(self, program: Any) -> None:
        """Only the program is named, as its arguments may hold a secret."""
        name = Path(os.fsdecode(program)).name
        self._catch(f"the child process {name}", [name])

    def _catch(self, what: str, names: list[str]) -> None:
        if any(fnmatch.filter(names, pattern) for pattern in self._allowed):
            return
        if self._on_refusal:
            why = (
                f"{what} came from neither a wrapped tool nor a model call, and was refused. "
                f"Wrap the code that makes it, or add {names[0]!r} to allow_unwrapped"
            )
            self._on_refusal(why)
            raise CallRefused(why)
        self.caught[what] = None

    def _name_of(self, address: str) -> str:
        for host in reversed(list(self._hosts)):
            with suppress(OSError):
                if any(each[4][0] == address for each in socket.getaddrinfo(host, None)):
                    return host
        return address
