"""A fresh copy of a folder, for one recording or trial to work in.

The user's folder is listed, checked and copied, and a checksum of each file is kept. After the last
turn, the copy is compared with those checksums, and then the `verify` command runs in it.

Caches are not copied. What git ignores is copied, since the code may need it, but a change to it
does not count. As in git, a tracked file is never ignored. The rules are read from the user's
folder before the run, so an agent cannot hide a change by editing `.gitignore`.
"""

import fnmatch
import hashlib
import os
import re
import shutil
import stat
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, NamedTuple

from pathspec import GitIgnoreSpec

from replaykit._errors import UsageError
from replaykit._run import clock
from replaykit._run.workspace import FileChange, Verification, Workspace
from replaykit._session.process_tree import ProcessTree, new_mark
from replaykit._suite.files import describe_os_error, nearby
from replaykit._suite.project import Project

_MOST_FILES, _MOST_BYTES = 50_000, 500 * 10**6
_LONGEST_TEXT, _MOST_TEXT = 10**6, 10**7
"""In bytes, of one changed file and of all together. Beyond that, only a checksum is stored."""
_OUTPUT_BYTES, _OUTPUT_LINES = 2**18, 200
_POLL_SECONDS = 0.05
_GIT_FILES = ("git", "-c", "core.fsmonitor=false", "ls-files", "-z", "--recurse-submodules")
_GIT_LOCATIONS = {"GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE"}
_GIT_PATIENCE_SECONDS = 30

# A virtual environment is among these, as its scripts would go on using the original.
_CACHE_NAMES = (
    "__pycache__ *.pyc .*_cache .cache .hypothesis .coverage .tox .nox .venv venv .replaykit "
    ".DS_Store"
)
_CACHE = re.compile("|".join(map(fnmatch.translate, _CACHE_NAMES.split())))
_ALWAYS_IGNORED = re.compile(r"\.git|node_modules|.*\.egg-info")


class WorkspaceCopy(ExitStack):
    """A copy of a *folder*, which is relative to the project. Closing it removes the copy."""

    def __init__(self, folder: str, verify: str | None, project: Project) -> None:
        super().__init__()
        self.folder, self.verify = folder, verify
        self.outcome: Workspace | None = None
        """What the run did, once `inspect` has looked."""
        self._project = project
        self._source = Path(os.path.realpath(project.folder / folder))
        if not os.path.isdir(self._source):
            raise UsageError(f"The workspace {nearby(project.folder / folder)} is not a folder.")
        with ExitStack() as exits:
            temporary = tempfile.TemporaryDirectory(prefix="tmp", ignore_cleanup_errors=True)
            self.path = Path(exits.enter_context(temporary)).resolve() / self._source.name
            try:
                self._ignored = _IgnoreRules(self._source, project.folder.resolve())
                self._copy(list(self._checked_entries()))
                self._original = self._fingerprints()
            except OSError as error:
                problem = f"{error.filename}: {describe_os_error(error)}"
                raise UsageError(f"The workspace {folder} cannot be copied. {problem}.") from None
            self.push(exits.pop_all())

    def masked(self, text: str) -> str:
        """Return a text with a constant for the copy's path, which differs in each run."""
        return text.replace(str(self.path), "<workspace>")

    def inspect(
        self,
        timeout: float,
        recorded: Workspace | None = None,
        is_cancelled: Callable[[], bool] = lambda: False,
    ) -> None:
        """Note the changed files, and then run `verify`, whose own files so do not count.

        Whether that command fails without edits is taken from the *recorded* outcome, if that had
        the same one. Otherwise it is tried in another copy.
        """
        self.note_changes()
        if not self.verify or not self.outcome:
            return
        # Python would take old bytecode for a file that was edited within a second, to one size.
        for cache in list(self.path.rglob("__pycache__")):
            shutil.rmtree(cache, ignore_errors=True)
        code, output = _run(self.verify, self.path, timeout, is_cancelled)
        known = recorded.verification if recorded else None
        if known and known.command == self.verify:
            is_test = known.fails_without_edits
        else:
            is_test = code == 0 and self._fails_without_edits(self.verify, timeout, is_cancelled)
        shown = "" if code == 0 else self.masked(output)
        verification = Verification(self.verify, code, shown, is_test)
        self.outcome = Workspace(self.outcome.changes, verification)

    def note_changes(self) -> None:
        """Set `outcome` to the files that differ from how they were copied."""
        before, after = self._original, self._fingerprints()
        changes, room = [], _MOST_TEXT
        for name in sorted(before.keys() | after.keys()):
            old, new = before.get(name), after.get(name)
            if old == new:
                continue
            size = max(each.size for each in (old, new) if each)
            has_room = size <= min(room, _LONGEST_TEXT)
            room -= size if has_room else 0
            then = old and _text(self._source / name, old, has_room)
            now = new and self.masked(_text(self.path / name, new, has_room))
            is_opaque = new is not None and now == new.stand_in
            if old and new and old.is_executable != new.is_executable:
                now = f"({'now' if new.is_executable else 'no longer'} executable)\n{now}"
            changes.append(FileChange(_decoded(os.fsencode(name)), then, now, is_opaque))
        self.outcome = Workspace(tuple(changes))

    def _fails_without_edits(
        self, command: str, timeout: float, is_cancelled: Callable[[], bool]
    ) -> bool:
        with WorkspaceCopy(self.folder, None, self._project) as untouched:
            return _run(command, untouched.path, timeout, is_cancelled)[0] != 0

    def _checked_entries(self) -> Iterator[tuple[str, os.DirEntry[str]]]:
        """Yield what is to be copied. Raise at a link that leads out, or once it is too much."""
        scenarios = os.path.realpath(self._project.root)  # They hold the answer.
        size = 0
        entries = _walk(self._source, lambda _, entry: entry.path == scenarios)
        for count, (name, entry) in enumerate(entries, 1):
            size += entry.stat(follow_symlinks=False).st_size
            if count > _MOST_FILES or size > _MOST_BYTES:
                raise UsageError(
                    f"The workspace {self.folder} is too large to copy for each trial: the limits "
                    f"are {_MOST_FILES:,} files and {_MOST_BYTES // 10**6} MB. Use a smaller one."
                )
            if entry.is_symlink() and not self._target_of(entry).is_relative_to(self._source):
                if self._ignored.covers(name, is_folder=False):
                    continue
                raise UsageError(
                    f"The workspace {self.folder} has a link that leads out of it: {name} → "
                    f"{os.readlink(entry)}. Put a copy of its target there, or have git ignore it."
                )
            if entry.name == ".gitignore" and entry.is_file(follow_symlinks=False):
                self._ignored.read(Path(entry))
            # In a worktree or a submodule, such a file leads to the user's own repository.
            if entry.name != ".git" or not entry.is_file():
                yield name, entry

    def _copy(self, entries: list[tuple[str, os.DirEntry[str]]]) -> None:
        """Make the copy. Sockets and pipes are left out, and each link leads into the copy."""
        self.path.mkdir()
        for name, entry in entries:
            if entry.is_symlink():
                target = os.path.relpath(self._target_of(entry), Path(entry).parent)
                (self.path / name).symlink_to(target, entry.is_dir())
            elif entry.is_dir():
                (self.path / name).mkdir()
            elif entry.is_file():
                shutil.copy2(entry, self.path / name)

    @staticmethod
    def _target_of(link: os.DirEntry[str]) -> Path:
        return Path(os.path.realpath(link))

    def _fingerprints(self) -> dict[str, "_Fingerprint"]:
        """Return the state of each file in the copy that counts. The agent may have removed all."""

        def is_ignored(name: str, entry: os.DirEntry[str]) -> bool:
            return self._ignored.covers(name, entry.is_dir(follow_symlinks=False))

        entries = _walk(self.path, is_ignored) if self.path.is_dir() else ()
        files = ((name, each) for name, each in entries if not each.is_dir(follow_symlinks=False))
        return {name: _Fingerprint.of(entry) for name, entry in files}


def _walk(
    root: Path, skips: Callable[[str, os.DirEntry[str]], bool]
) -> Iterator[tuple[str, os.DirEntry[str]]]:
    """Yield what a folder holds, with its relative path, but for caches. No link is followed.

    A folder comes before its content, and its `.gitignore` is the first of that.
    """
    waiting = [""]
    while waiting:
        prefix = waiting.pop()
        for entry in sorted(os.scandir(root / prefix), key=lambda e: e.name != ".gitignore"):
            name = prefix + entry.name
            if not _is_cache(entry) and not skips(name, entry):
                yield name, entry
                if entry.is_dir(follow_symlinks=False):
                    waiting.append(f"{name}/")


def _is_cache(entry: os.DirEntry[str]) -> bool:
    """Check whether an entry has the name of a cache, or is a virtual environment of any name."""
    is_environment = entry.is_dir() and os.path.isfile(os.path.join(entry, "pyvenv.cfg"))
    return is_environment or bool(_CACHE.match(entry.name))


def _tracked_paths(folder: Path) -> set[str]:
    """Return the files in a folder that git tracks, and the folders that hold them."""
    # In a hook, git's variables would have it take the folder for the top of the repository.
    environment = {name: text for name, text in os.environ.items() if name not in _GIT_LOCATIONS}
    try:
        listed = subprocess.run(
            _GIT_FILES,
            cwd=folder,
            env=environment,
            capture_output=True,
            timeout=_GIT_PATIENCE_SECONDS,
        )
    except (OSError, subprocess.TimeoutExpired):
        return set()
    paths: set[str] = set()
    for path in os.fsdecode(listed.stdout).split("\0"):
        while path and path not in paths:
            paths.add(path)
            path = path.rpartition("/")[0]
    return paths


class _IgnoreRules:
    """The `.gitignore` files in a folder, and those above it as far as the project's own."""

    def __init__(self, folder: Path, project: Path) -> None:
        self._folder = folder
        self._tracked = _tracked_paths(folder)
        self._specs: dict[str, GitIgnoreSpec] = {}
        """By the absolute path of their folder, with a slash at its end."""
        for inner, outer in zip((folder, *folder.parents), folder.parents, strict=False):
            if (inner / ".git").exists() or not outer.is_relative_to(project):
                break
            if (outer / ".gitignore").is_file():
                self.read(outer / ".gitignore")
        # Rules that ignore the whole workspace would let every change pass.
        if any(self._match(each.as_posix(), True) for each in (folder, *folder.parents)):
            self._specs.clear()

    def read(self, file: Path) -> None:
        """Add the rules of a file. As in git, a line that is no valid pattern matches nothing."""
        patterns: list[Any] = []
        for line in os.fsdecode(file.read_bytes()).removeprefix("\ufeff").splitlines():
            with suppress(ValueError, re.error):
                patterns += GitIgnoreSpec.from_lines([line]).patterns
        self._specs[f"{file.parent.as_posix()}/"] = GitIgnoreSpec(patterns)

    def covers(self, name: str, is_folder: bool) -> bool:
        """Check whether a relative path is ignored, or is in a folder that is."""
        if any(map(_ALWAYS_IGNORED.fullmatch, name.split("/"))):
            return True
        return name not in self._tracked and self._is_excluded(name, is_folder)

    def _is_excluded(self, name: str, is_folder: bool) -> bool:
        """Check whether the rules name a relative path, or one of the folders that it is in."""
        outer = name.rpartition("/")[0]
        is_named = self._match(f"{self._folder.as_posix()}/{name}", is_folder)
        return is_named or (bool(outer) and self._is_excluded(outer, True))

    def _match(self, path: str, is_folder: bool) -> bool:
        """Let the nearest file decide that has a rule for an absolute path."""
        for slash in reversed(list(re.finditer("/", path))):
            if spec := self._specs.get(path[: slash.end()]):
                is_ignored = spec.check_file(path[slash.end() :] + "/" * is_folder).include
                if is_ignored is not None:
                    return is_ignored
        return False


class _Fingerprint(NamedTuple):
    """Enough of a file to tell whether it has changed."""

    checksum: str
    """Or, for a link or anything else that is not to be read, what it is."""
    size: int = 0
    is_executable: bool = False
    is_readable: bool = False

    @classmethod
    def of(cls, entry: os.DirEntry[str]) -> "_Fingerprint":
        if entry.is_symlink():
            return cls(f"a link to {_decoded(os.fsencode(os.readlink(entry)))}")
        if not entry.is_file() or not os.access(entry, os.R_OK):
            return cls("not a file that can be read")
        with open(entry, "rb") as file:
            checksum, status = hashlib.file_digest(file, "sha256").hexdigest(), entry.stat()
        return cls(checksum, status.st_size, bool(status.st_mode & stat.S_IXUSR), True)

    @property
    def stand_in(self) -> str:
        """The line that is stored if the file's text is not."""
        return f"({self.size:,} bytes, not shown, with checksum {self.checksum[:16]})\n"


def _text(path: Path, fingerprint: _Fingerprint, has_room: bool) -> str:
    """Return the text of the file that had this fingerprint, or else a line that describes it."""
    if not fingerprint.is_readable:
        return f"({fingerprint.checksum})\n"
    with suppress(OSError):  # The user may have edited or removed an original meanwhile.
        data = path.read_bytes() if has_room else b""
        if b"\0" not in data and hashlib.sha256(data).hexdigest() == fingerprint.checksum:
            return _decoded(data)
    return fingerprint.stand_in


def _decoded(data: bytes) -> str:
    """Read UTF-8. A byte of another encoding is spelt out, so that a change to it still shows."""
    return data.decode(errors="backslashreplace")


def _run(
    command: str, folder: Path, timeout: float, is_cancelled: Callable[[], bool]
) -> tuple[int | None, str]:
    """Run a shell line, and end all that it started. Return its exit code and its last output."""
    if not folder.is_dir():
        return 1, "The copy of the workspace was deleted during the run."
    deadline, mark = clock.now() + timeout, new_mark()
    # To a file, because a process that is left in the background would keep a pipe open.
    with tempfile.TemporaryFile() as output:
        process = subprocess.Popen(
            command,
            shell=True,
            cwd=folder,
            env={**os.environ, mark: "1"},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
        tree, code = ProcessTree(process.pid, mark), None
        try:
            while code is None and clock.now() < deadline and not is_cancelled():
                tree.note_members()
                with suppress(subprocess.TimeoutExpired):
                    code = process.wait(_POLL_SECONDS)
        finally:
            tree.kill()
            process.wait()
        output.seek(max(output.seek(0, os.SEEK_END) - _OUTPUT_BYTES, 0))
        lines = _decoded(output.read()).rstrip().splitlines()
    return code, "\n".join(lines[-_OUTPUT_LINES:])
