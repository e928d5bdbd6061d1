"""Show a change to the user's files, apply it, and take it back."""

import difflib
import io
import stat
from collections.abc import Mapping
from pathlib import Path

import msgpack

from replaykit._errors import UsageError
from replaykit._store.files import write_files
from replaykit._store.project import Project

Changes = Mapping[str, tuple[bytes, bytes]]
"""Each file before and after, by its path from the project's folder."""

_APPLIED = "applied"
_PATCH = "improve.patch"


def unified(path: str, before: bytes, after: bytes) -> bytes:
    old, new = (io.BytesIO(data).readlines() for data in (before, after))
    names = f"a/{path}".encode(), f"b/{path}".encode()
    return b"".join(
        line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n"
        for line in difflib.diff_bytes(difflib.unified_diff, old, new, *names)
    )


def save_patch(project: Project, changes: Changes) -> Path:
    """For `git apply`, and so byte for byte."""
    patch = b"".join(unified(path, *versions) for path, versions in changes.items())
    write_files({(file := project.make_state(_PATCH)): patch})
    return file


def apply_changes(project: Project, changes: Changes) -> None:
    _require_unchanged(project, changes, "while it was being improved. Run improve again")
    way_back = project.make_state(_APPLIED) / f"{len(_applied(project)) + 1:06}.msgpack"
    _write(project, changes, {way_back: msgpack.packb(dict(changes))})


def undo_last(project: Project) -> list[str]:
    """Take back the last change that was applied, and name its files."""
    if not (applied := _applied(project)):
        raise UsageError("There is nothing to undo: improve has applied no change here.")
    try:
        saved = msgpack.unpackb(applied[-1].read_bytes())
        changes = {path: (after, before) for path, (before, after) in saved.items()}
    except (OSError, ValueError, TypeError, AttributeError):
        raise UsageError(f"{applied[-1]} is damaged. Use version control instead.") from None
    _require_unchanged(project, changes, "since the fix. Take that edit back first")
    _write(project, changes, {})
    applied[-1].unlink()
    return list(changes)


def _applied(project: Project) -> list[Path]:
    return sorted(project.state(_APPLIED).glob("*.msgpack"))


def _require_unchanged(project: Project, changes: Changes, when: str) -> None:
    for name, (expected, _) in changes.items():
        path = project.folder.resolve() / name
        if path.resolve() != path or not path.is_file() or path.read_bytes() != expected:
            raise UsageError(f"No file was changed, because {name} was edited {when}.")


def _write(project: Project, changes: Changes, first: Mapping[Path, bytes]) -> None:
    files = {project.folder / name: data for name, (_, data) in changes.items()}
    modes = {path: stat.S_IMODE(path.stat().st_mode) for path in files}
    write_files({**first, **files})
    for path, mode in modes.items():
        path.chmod(mode)
        # Python takes a source of the same size, written in the same second, for the cached one.
        for cached in path.parent.glob(f"__pycache__/{path.stem}.*.pyc"):
            cached.unlink(missing_ok=True)
