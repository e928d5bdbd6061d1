"""Which commit a project is at."""

import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

_STATUS = ("git", "--no-optional-locks", "status", "--porcelain=v2", "--branch", "-uno")
_PATIENCE_SECONDS = 10


@contextmanager
def asking_git(folder: Path) -> Iterator[Callable[[], str | None]]:
    """Gives a function that waits for the answer, since a large repository takes a while."""
    try:
        git = subprocess.Popen(
            _STATUS, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
        )
    except OSError:
        yield lambda: None
        return
    with git:
        try:
            yield lambda: _commit(git)
        finally:
            git.kill()


def _commit(git: subprocess.Popen[bytes]) -> str | None:
    """Ends in `-dirty` if tracked files have changed since."""
    try:
        status, _ = git.communicate(timeout=_PATIENCE_SECONDS)
    except subprocess.TimeoutExpired:
        return None
    lines = [] if git.returncode else status.decode(errors="replace").splitlines()
    commit = next((line.split()[-1] for line in lines if line.startswith("# branch.oid")), "")
    is_dirty = any(not line.startswith("#") for line in lines)
    return commit[:12] + "-dirty" * is_dirty if commit.isalnum() else None
