"""Change a scenario's folder one writer at a time, and all at once.

A writer holds the scenario's lock while it reads the files and saves new ones, so that two changes
at once both count. The locks are in `.replaykit/`, out of version control.

A file system replaces only one file in a step, but a golden and its criteria must change together.
So `commit` writes the new files to a temporary folder inside the scenario's, renames that to
`.pending`, and then moves each file to its place. The rename decides the outcome. If the process is
killed before it, the scenario is the old one. If it is killed later, the next process that opens
the scenario moves the remaining files first, and finds the new one.
"""

import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from replaykit._suite.files import (
    TEMPORARY_NAMES,
    require_writable,
    temporary_name,
    write_synced,
    writing,
)
from replaykit._suite.project import Project

DELETE = b""
"""As a file's content, this makes `commit` delete it. No file of a scenario is ever empty."""
_PENDING = ".pending"


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Hold a scenario's lock, and tidy up after a writer that was killed. It is not reentrant."""
    from filelock import FileLock

    locks = Project.find(folder.parent, start=folder).make_state("locks")
    with writing(locks):
        locks.mkdir(exist_ok=True)
        held = FileLock(locks / folder.name).acquire()
    with held, writing(folder):
        _move_pending(folder)
        for leftover in list(folder.rglob(TEMPORARY_NAMES)):
            shutil.rmtree(leftover) if leftover.is_dir() else leftover.unlink()
        yield


def commit(folder: Path, contents: Mapping[Path, bytes]) -> None:
    """Replace all of these files in a scenario's folder, or none. Call it inside `locked`."""
    staging = folder / temporary_name()
    try:
        for path, content in contents.items():
            require_writable(path)  # After the rename, it is too late to refuse.
            with writing(path):
                write_synced(staging / path.relative_to(folder), content)
        staging.rename(folder / _PENDING)
    finally:
        shutil.rmtree(staging, ignore_errors=True)
    _move_pending(folder)


def finish_commit(folder: Path) -> None:
    """Complete a commit that was interrupted, or wait for one that is under way."""
    if os.path.isdir(folder / _PENDING):
        with locked(folder):
            pass


def _move_pending(folder: Path) -> None:
    """Move the files of a decided commit to their places. An empty one deletes its namesake."""
    pending = folder / _PENDING
    if pending.is_symlink() or not pending.is_dir():
        return
    for staged in sorted(filter(Path.is_file, pending.rglob("*"))):
        path = folder / staged.relative_to(pending)
        if staged.stat().st_size:
            path.parent.mkdir(exist_ok=True)
            staged.replace(path)
        else:
            path.unlink(missing_ok=True)
    shutil.rmtree(pending)
