"""Tell the user's own code from that of Python, of installed packages and of replaykit."""

import functools
import inspect
import sysconfig
from collections.abc import Iterator
from pathlib import Path
from types import FrameType
from typing import Literal

Owner = Literal["python", "package", "user"]
"""replaykit's own files count as Python's: neither does anything of its own accord."""


@functools.lru_cache(maxsize=4096)
def owner_of(filename: str) -> Owner:
    path = Path(filename)
    if filename.startswith("<frozen") or path.is_relative_to(Path(__file__).parents[1]):
        return "python"
    if "site-packages" in path.parts or "dist-packages" in path.parts:
        return "package"
    return "python" if path.is_relative_to(sysconfig.get_path("stdlib")) else "user"


def callers() -> Iterator[FrameType]:
    """The frames of this thread, from the innermost outwards."""
    frame = inspect.currentframe()
    while frame is not None:
        yield frame
        frame = frame.f_back


def direct_caller() -> FrameType | None:
    """The user's frame, if what is happening now was asked for there and not by a package."""
    for frame in callers():
        owner = owner_of(frame.f_code.co_filename)
        if owner != "python":
            return frame if owner == "user" else None
    return None
