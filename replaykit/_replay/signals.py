"""Treat SIGTERM, as from a CI timeout, like Ctrl-C, so that the finished trials are kept."""

import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress


@contextmanager
def interruptible() -> Iterator[None]:
    """Inside the block SIGTERM raises KeyboardInterrupt. After it, the signal ends the process.

    A program that has a handler of its own keeps it, and so does an outer block.
    """
    is_main = threading.current_thread() is threading.main_thread()
    if not is_main or signal.getsignal(signal.SIGTERM) is not signal.SIG_DFL:
        yield
        return
    pid, is_terminated = os.getpid(), False

    def interrupt(number: int, frame: object) -> None:
        nonlocal is_terminated
        if os.getpid() != pid:  # A forked child has no trials to keep.
            _terminate()
        if not is_terminated:  # A second one must not cut the saving short.
            is_terminated = True
            raise KeyboardInterrupt

    signal.signal(signal.SIGTERM, interrupt)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        if is_terminated:
            with suppress(OSError, ValueError):
                sys.stdout.flush()
            _terminate()


def _terminate() -> None:
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    signal.raise_signal(signal.SIGTERM)
