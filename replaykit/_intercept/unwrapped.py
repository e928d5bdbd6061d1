"""Notice what an agent does to the world outside its wrapped tools.

The guard knows only tools that are wrapped. This net needs no knowledge of the agent or of its
framework: Python's audit hooks report each new connection and child process, and those that come
from neither a wrapped tool nor a model call are *unwrapped*. A trial that withholds writes refuses
them, unless the setting `allow_unwrapped` lists them. A recording lets them through and lists them.

It is a net and no sandbox. It misses files, whatever C code does without Python's sockets, and what
is sent over a connection that was open already, unless that is HTTP or e-mail.
"""

import fnmatch
import functools
import json
import os
import socket
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from replaykit._errors import CallRefused
from replaykit._intercept.context import callers, current_context, is_sending


class UnwrappedWatcher:
    """Notes what one run reaches that is not *allowed*, or refuses it after `start_refusing`."""

    def __init__(self, allowed: Sequence[str]) -> None:
        self.caught: dict[str, None] = {}
        """What was let through although it is not allowed, as entries for `allow_unwrapped`."""
        self._allowed = allowed
        self._on_refusal: Callable[[str], None] | None = None
        self._hosts: dict[str, None] = {}

    def start_refusing(self, on_refusal: Callable[[str], None]) -> None:
        """Refuse whatever is not allowed from now on, and tell *on_refusal* why."""
        self._on_refusal = on_refusal

    def looked_up(self, host: str | bytes | None) -> None:
        """Keep a host's name, to match with a connection, which gives only its address."""
        if host:
            self._hosts[os.fsdecode(host)] = None

    def connecting(self, address: Any) -> None:
        """Check a new connection, to a host or to a Unix socket."""
        if not isinstance(address, tuple):
            self._check(os.fsdecode(address))
            return
        host, port = str(address[0]), address[1]
        name = self._name_of(host)
        self._check(f"{name}:{port}", name, host, f"{host}:{port}")

    def sending(self, host: str, port: int) -> None:
        """Check a request, which may reuse a connection that a tool or a fixture has opened."""
        entry = f"{host}:{port}"
        is_settled = entry in self.caught and not self._on_refusal
        if not is_settled and not self._allows(entry, host):
            addresses = _addresses_of(host)
            self._check(entry, *addresses, *(f"{address}:{port}" for address in addresses))

    def starting(self, program: Any) -> None:
        """Check a child process. Only its program is named, as the arguments may hold a secret."""
        self._check(Path(os.fsdecode(program)).name)

    def _allows(self, *names: str) -> bool:
        return any(fnmatch.filter(names, pattern) for pattern in self._allowed)

    def _check(self, entry: str, *other_names: str) -> None:
        """Refuse or note an *entry*, unless it is allowed under that or one of its other names."""
        if self._allows(entry, *other_names):
            return
        if self._on_refusal:
            why = (
                f"{describe_unwrapped(entry)} was refused, because it came from neither a wrapped "
                f"tool nor a model call. {how_to_allow([entry], self._allowed)}"
            )
            self._on_refusal(why)
            raise CallRefused(why)
        self.caught[entry] = None

    def _name_of(self, address: str) -> str:
        """Return the host that was last looked up with that address, or else the address."""
        hosts = reversed(list(self._hosts))
        return next((host for host in hosts if address in _addresses_of(host)), address)


def _addresses_of(host: str) -> set[str]:
    with suppress(OSError, UnicodeError):
        return {str(each[4][0]) for each in socket.getaddrinfo(host, None)}
    return set()


def describe_unwrapped(entry: str) -> str:
    """Put an entry of `allow_unwrapped` into words."""
    is_program = ":" not in entry and "/" not in entry
    return f"the child process {entry}" if is_program else f"a connection to {entry}"


def how_to_allow(entries: Sequence[str], allowed: Sequence[str]) -> str:
    """Advise on unwrapped *entries*, ending with the whole line of settings that allows them."""
    line = f"allow_unwrapped = {json.dumps([*allowed, *entries], ensure_ascii=False)}"
    return (
        "Put @replaykit.tool on the code that does it. Or, if it changes nothing that matters, "
        f"allow it under [tool.replaykit] in pyproject.toml: {line}"
    )


# The audit hook.

PROCESS_EVENT = "replaykit.process"
"""Ours, for the ways of starting a process that Python does not audit."""
REQUEST_EVENT = "replaykit.request"
"""Ours, for an HTTP request that may reuse an open connection. It gives the host and the port."""
_LOOKUPS = {"socket.getaddrinfo", "socket.gethostbyname"}
_CONNECTIONS = {"socket.connect", "socket.sendto"}
_SENDS = {"http.client.send", "smtplib.send", REQUEST_EVENT}
_PROGRAMS = {"subprocess.Popen", "os.exec", "os.posix_spawn", "os.startfile", PROCESS_EVENT}
_UNNAMED = {"os.system": "sh", "os.fork": "python", "os.forkpty": "python"}
_EVENTS = frozenset({*_LOOKUPS, *_CONNECTIONS, *_SENDS, *_PROGRAMS, *_UNNAMED})
_ASKS_ABOUT_THE_MACHINE = {"platform", "uuid", "ctypes.util"}
"""These modules run programs such as `uname`, for the SDKs' headers among other things."""


@functools.cache
def install_audit_hook() -> None:
    sys.addaudithook(_on_audit_event)


def _on_audit_event(event: str, args: tuple[Any, ...]) -> None:
    """Tell the active run of a connection or process that neither a tool nor a model made."""
    if event not in _EVENTS:
        return
    context = current_context()
    if context is None or context.turn is None or context.inside_tool or is_sending():
        return
    net = context.session.net
    if net is None:
        return
    if event in _LOOKUPS:
        net.looked_up(args[0])
    elif event in _CONNECTIONS:
        # On Windows, each event loop connects a pair of sockets to each other.
        if not any(frame.f_code.co_name.endswith("socketpair") for frame in callers()):
            net.connecting(args[1])
    elif event in _SENDS:
        net.sending(*_destination(event, args))
    elif context.in_local_tool and context.session.working_folder:
        return  # To run programs in the workspace is what such a tool is declared for.
    elif not any(frame.f_globals.get("__name__") in _ASKS_ABOUT_THE_MACHINE for frame in callers()):
        net.starting(_UNNAMED.get(event) or args[0] or "a program")


def _destination(event: str, args: tuple[Any, ...]) -> tuple[str, int]:
    """Return the host and port that data is about to be sent to."""
    if event == "http.client.send":
        return args[0].host, args[0].port
    if event == "smtplib.send":
        address, port, *_ = args[0].sock.getpeername()
        return args[0]._host or address, port
    return args[0], args[1]
