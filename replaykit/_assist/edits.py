"""Show a change to the user's files, apply it, and take it back.

Each change that is applied is a *fix*, and gets a numbered file with the way back. Undoing the fix
renames that file, so that its number is never given to another.
"""

import datetime as dt
import difflib
import io
import stat
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import msgpack
from attrs import frozen

from replaykit._errors import UsageError
from replaykit._store.files import write_files
from replaykit._store.project import Project

Changes = Mapping[str, tuple[bytes, bytes]]
"""Each file before and after, by its path from the project's folder."""

_APPLIED = "applied"
_PATCH = "improve.patch"
_IN_FORCE, _UNDONE = ".msgpack", ".undone"


@frozen
class Fix:
    id: int
    files: tuple[str, ...]
    applied: str
    """The time, in UTC and ISO 8601."""
    is_undone: bool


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


def apply_changes(project: Project, changes: Changes) -> int:
    """Gives the number of the fix."""
    _require_unchanged(project, changes, "while it was being improved. Run improve again")
    number = max(_ways_back(project), default=0) + 1
    way_back = project.make_state(_APPLIED) / f"{number:06}{_IN_FORCE}"
    _write(project, changes, {way_back: msgpack.packb(dict(changes))})
    return number


def list_fixes(project: Project) -> list[Fix]:
    """The newest first, without those whose files are damaged."""
    fixes = []
    for number, path in sorted(_ways_back(project).items(), reverse=True):
        with suppress(UsageError, OSError):
            when = dt.datetime.fromtimestamp(path.stat().st_mtime, dt.UTC)
            files = tuple(_reversed_changes(path))
            fixes.append(
                Fix(number, files, when.isoformat(timespec="seconds"), path.suffix == _UNDONE)
            )
    return fixes


def undo_fix(project: Project, number: int | None = None) -> list[str]:
    """Take back that fix, or else the last that is in force, and name its files."""
    ways_back = _ways_back(project)
    in_force = [each for each, path in ways_back.items() if path.suffix == _IN_FORCE]
    if number is None and not in_force:
        raise UsageError("There is nothing to undo: improve has applied no change here.")
    if number is None:
        number = max(in_force)
    if number not in ways_back:
        raise UsageError(f"There is no fix {number}.")
    if number not in in_force:
        raise UsageError(f"Fix {number} has been undone already.")
    changes = _reversed_changes(ways_back[number])
    _require_unchanged(project, changes, "since the fix. Take that edit back first")
    _write(project, changes, {})
    ways_back[number].rename(ways_back[number].with_suffix(_UNDONE))
    return list(changes)


def _ways_back(project: Project) -> dict[int, Path]:
    paths = project.state(_APPLIED).glob("*")
    ours = [each for each in paths if each.stem.isdecimal() and each.suffix in (_IN_FORCE, _UNDONE)]
    return {int(path.stem): path for path in ours}


def _reversed_changes(way_back: Path) -> Changes:
    try:
        saved = msgpack.unpackb(way_back.read_bytes())
        return {path: (after, before) for path, (before, after) in saved.items()}
    except (OSError, ValueError, TypeError, AttributeError):
        raise UsageError(f"{way_back} is damaged. Use version control instead.") from None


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
