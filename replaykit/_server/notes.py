"""The warnings that the command line would print, as notes for an answer or a page."""

import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from replaykit._errors import ReplaykitWarning

_listening = threading.Lock()
"""Python has one handler of warnings for all threads."""


@contextmanager
def noted_warnings() -> Iterator[list[str]]:
    """The list is filled when the block ends."""
    notes: list[str] = []
    with _listening, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", ReplaykitWarning)
        yield notes
    notes += [str(each.message) for each in caught if each.category is ReplaykitWarning]
