"""Tell the active run's net of each connection and child process, through Python's audit hooks."""

import functools
import sys
from typing import Any

from replaykit._instrument.active import current_strand
from replaykit._instrument.callers import callers
from replaykit._instrument.patches.sending import is_sending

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
def follow_the_world() -> None:
    sys.addaudithook(_hear)


def _hear(event: str, args: tuple[Any, ...]) -> None:
    if event not in _EVENTS:
        return
    strand = current_strand()
    if strand is None or strand.turn is None or strand.inside_tool or is_sending():
        return
    net = strand.scope.net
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
