"""Read text, and write files so that nothing is lost.

A file is first written in full under a temporary name, so that a failure leaves the old one whole.
To change the files of a scenario, see `transactions`.
"""

import errno
import io
import os
import re
import tempfile
import tomllib
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from replaykit._errors import ScenarioError

MOST_BYTES = 256 * 2**20
DISK_FULL = "the disk is full. Make room, and try again"
TEMPORARY_NAMES = "." + "[0-9a-f]" * 32 + ".tmp"


def read_bytes(path: Path) -> bytes:
    """Read a file of up to `MOST_BYTES`, or raise a ScenarioError that says why not."""
    try:
        if path.stat().st_size > MOST_BYTES:
            raise ScenarioError(f"{path} is larger than {MOST_BYTES >> 20} MB, which is the limit.")
        return path.read_bytes()
    except OSError as error:
        raise ScenarioError(f"{path} cannot be read: {error.strerror}.") from None


def read_text(path: Path) -> str:
    """Read UTF-8 text, with or without a byte order mark, and with any kind of line end."""
    try:
        return io.TextIOWrapper(io.BytesIO(read_bytes(path)), encoding="utf-8-sig").read()
    except UnicodeDecodeError:
        raise ScenarioError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None


def parse_toml(text: str, path: Path) -> dict[str, Any]:
    """Parse the text of the file at *path*, or raise a ScenarioError that says what is wrong."""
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
    """Write some files. None is replaced until all of them are on disk in full."""
    staged = {path: path.with_name(temporary_name()) for path in contents}
    try:
        for path, temporary in staged.items():
            with writing(path):
                write_synced(temporary, contents[path])
        for path, temporary in staged.items():
            with writing(path):
                temporary.replace(path)
    finally:
        for temporary in filter(os.path.exists, staged.values()):
            temporary.unlink()


def write_synced(path: Path, content: bytes, append: bool = False) -> None:
    """Write a file, or *append* to it, and wait until it is on the disk."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("ab" if append else "wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


def temporary_name() -> str:
    return f".{uuid.uuid4().hex}.tmp"


def require_writable(path: Path) -> None:
    """Raise unless a new file can be put at *path*. This changes nothing.

    It writes a byte nearby, because permissions do not show a full disk or a read-only mount.
    """
    with writing(path):
        if path.is_dir():
            raise IsADirectoryError("it is a folder")
        nearest = next(filter(os.path.lexists, path.absolute().parents))
        with tempfile.TemporaryFile(dir=nearest, buffering=0) as probe:
            probe.write(b"\0")


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn an `OSError` in the block into an error that says why *path* cannot be written."""
    try:
        yield
    except OSError as error:
        raise ScenarioError(f"{path} cannot be written: {describe_os_error(error)}.") from None


def describe_os_error(error: OSError) -> str:
    """Say why a file could not be written."""
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        return f"{DISK_FULL} ({error.strerror})"
    return error.strerror or str(error)


def nearby(path: Path) -> str:
    """Return a path as short as it can be written from here."""
    return os.path.relpath(path) if path.is_relative_to(Path.cwd()) else str(path)
