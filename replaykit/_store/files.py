"""Read text, and write files so that nothing is lost.

A file is first written in full under a temporary name, so that a failure leaves the old one whole.
Whoever reads a scenario's file in order to change it holds the folder's lock meanwhile, so that two
changes at once both count.
"""

import errno
import io
import os
import re
import sys
import threading
import tomllib
import uuid
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from replaykit._errors import ScenarioError

MOST_BYTES = 256 * 2**20
DISK_FULL = "the disk is full. Make room, and try again"
_TEMPORARY_FILES = "." + "[0-9a-f]" * 32 + ".tmp"
_THREADS = threading.Lock()


def read_bytes(path: Path) -> bytes:
    try:
        if path.stat().st_size > MOST_BYTES:
            raise ScenarioError(f"{path} is larger than {MOST_BYTES >> 20} MB, which is the limit.")
        return path.read_bytes()
    except OSError as error:
        raise ScenarioError(f"{path} cannot be read: {error.strerror}.") from None


def read_text(path: Path) -> str:
    try:
        return io.TextIOWrapper(io.BytesIO(read_bytes(path)), encoding="utf-8-sig").read()
    except UnicodeDecodeError:
        raise ScenarioError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None


def parse_toml(text: str, path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        if conflict := re.search(r"^<{7} ", text, re.MULTILINE):
            line = text.count("\n", 0, conflict.start()) + 1
            raise ScenarioError(f"{path} has an unresolved git conflict at line {line}.") from None
        raise ScenarioError(f"{path} is not valid TOML: {error}.") from None
    except (RecursionError, ValueError):
        raise ScenarioError(f"{path} is nested too deeply, or has too long a number.") from None


def write_files(contents: Mapping[Path, bytes]) -> None:
    """No file is replaced until all of them are on disk in full."""
    staged = {path: path.with_name(f".{uuid.uuid4().hex}.tmp") for path in contents}
    try:
        for path, temporary in staged.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            with temporary.open("wb") as file:
                file.write(contents[path])
                file.flush()
                os.fsync(file.fileno())
        for path, temporary in staged.items():
            temporary.replace(path)
    except OSError as error:
        raise ScenarioError(f"{path} cannot be written: {why_not(error)}.") from None
    finally:
        for temporary in filter(os.path.exists, staged.values()):
            temporary.unlink()


def why_not(error: OSError) -> str:
    """Why a file could not be written."""
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        return f"{DISK_FULL} ({error.strerror})"
    return error.strerror or str(error)


@contextmanager
def changing(folder: Path) -> Iterator[None]:
    """Be the only one to change a scenario's folder. It must not be entered twice.

    The system lets go of the lock however its holder ends. So any temporary file that is there once
    we have it was left by a process that was killed, and is removed.
    """
    with ExitStack() as held:
        if sys.platform == "win32":  # It cannot lock a folder, so only threads are kept apart.
            held.enter_context(_THREADS)
        else:
            import fcntl

            # The folder may be new, or on a file system that has no locks.
            with suppress(OSError):
                descriptor = os.open(folder, os.O_RDONLY)
                held.callback(os.close, descriptor)
                fcntl.flock(descriptor, fcntl.LOCK_EX)
                # To close it is not enough: a child that is forked meanwhile has it open too.
                held.callback(fcntl.flock, descriptor, fcntl.LOCK_UN)
        for leftover in folder.rglob(_TEMPORARY_FILES):
            with suppress(OSError):
                leftover.unlink()
        yield
