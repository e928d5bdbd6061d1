"""A copy of the project in which to try a change."""

import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from replaykit._assist.worker import Copy
from replaykit._errors import UsageError
from replaykit._store.project import Project

_LEFT_OUT = {".git", ".hg", ".replaykit", ".tox", ".nox", "node_modules", "__pycache__"}
_LEFT_OUT |= {".mypy_cache", ".pytest_cache", ".ruff_cache"}
_ENVIRONMENT_MARKS = ("pyvenv.cfg", "conda-meta")


@contextmanager
def scratch_copy(project: Project, changes: Mapping[str, bytes]) -> Iterator[Copy]:
    with tempfile.TemporaryDirectory(prefix="replaykit-", ignore_cleanup_errors=True) as name:
        original = project.folder.resolve()
        copy = Copy(original, Path(name).resolve() / (original.name or "project"))
        try:
            _fill(copy)
            for path, data in changes.items():
                (copy.folder / path).write_bytes(data)
        except OSError as error:
            raise UsageError(f"The project cannot be copied to {name}: {error}") from None
        yield copy


def is_copied(path: Path) -> bool:
    is_environment = any(os.path.exists(path / mark) for mark in _ENVIRONMENT_MARKS)
    return path.name not in _LEFT_OUT and not is_environment and (path.is_dir() or path.is_file())


def _fill(copy: Copy) -> None:
    links: list[Path] = []

    def left_out(folder: str, names: list[str]) -> list[str]:
        paths = [Path(folder, name) for name in names]
        links.extend(path for path in paths if path.is_symlink())
        return [
            path.name
            for path in paths
            if path.is_symlink() or path == copy.folder.parent or not is_copied(path)
        ]

    shutil.copytree(copy.original, copy.folder, ignore=left_out)
    for link in links:  # Copied as it is, one could lead back into the original, or nowhere.
        (copy.folder / link.relative_to(copy.original)).symlink_to(
            copy.twin(os.path.realpath(link))
        )
    if not (marker := copy.folder / "pyproject.toml").exists():
        marker.touch()
