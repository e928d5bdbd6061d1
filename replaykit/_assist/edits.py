"""The user's source files as `improve` changes them: what may change, applying it, and undoing it.

A model sees only the files that the `editable` setting lists, and never a test, a scenario or a
check. Its edits are made in memory, and keep each file's encoding and line ends.

A change that is applied to the real files is a *fix*. It gets a numbered undo file, with each
file's contents before and after. Undoing a fix renames that file, so that its number is never given
to another.
"""

import ast
import codecs
import datetime as dt
import difflib
import glob
import io
import re
import stat
import tokenize
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path

import msgpack
from attrs import evolve, frozen

from replaykit._assist.rehearsal import graders
from replaykit._errors import ScenarioError, UsageError
from replaykit._run.redaction import PLACEHOLDER
from replaykit._suite.files import write_files
from replaykit._suite.history import note_outdated
from replaykit._suite.project import Project
from replaykit._worker import is_copied

_PROTECTED_FOLDERS = {"test", "tests"}
_PROTECTED_FILES = ("pyproject.toml", "scenario.toml", "*.msgpack")
_TEST_FILES = ("conftest.py", "test_*.py", "*_test.py", "tests.py", "pytest.ini")
_LINE_END = r"(?:\r\n|\r|\n)"
_DECLARING = {"tool", "wrap", "agent"}


@frozen(kw_only=True)
class Edit:
    """A model's wish to replace the one place where *old* occurs. An empty *old* appends."""

    path: str
    old: str
    new: str


@frozen
class Source:
    """The contents of a text file."""

    data: bytes
    encoding: str

    @property
    def text(self) -> str:
        """The text with its own line ends, and its byte-order mark."""
        return self.data.decode(self.encoding)

    @property
    def plain(self) -> str:
        """The text as a model sees it: with plain line ends, and no byte-order mark."""
        return re.sub(_LINE_END, "\n", self.text.removeprefix("\ufeff"))


Sources = Mapping[str, Source]
"""By path from the project's folder."""


def editable_sources(project: Project, agent: str, checks: Iterable[Path] = ()) -> Sources:
    """Return the files that `improve` may change for an agent, and raise if there are none.

    A link counts as the file that it leads to. *checks* are more files to protect.
    """
    folder = project.folder.resolve()
    patterns = project.settings.for_agent(agent).editable
    found = {
        path
        for pattern in patterns
        for name in (pattern, *glob.glob(pattern, root_dir=folder, recursive=True))
        if (path := (folder / name).resolve()).is_file() and path.is_relative_to(folder)
    }
    modules = [path.rpartition(":")[0].removesuffix(".py") for path in graders(project)]
    sources = {
        path.relative_to(folder).as_posix(): source
        for path in sorted(found - {folder / each for each in checks})
        if not _is_protected(path, project, modules) and (source := _read(path))
    }
    if not sources:
        problem = (
            (
                f"{', '.join(patterns)} matches no text file that improve may change. It never "
                "changes scenarios, Python checks, tests or pyproject.toml"
            )
            if patterns
            else "none is listed"
        )
        raise UsageError(
            f"improve has no file to edit for {agent}: {problem}. List its tools and instructions "
            f'in [tool.replaykit.agents."{agent}"], as in editable = ["tools.py", "prompt.md"].'
        )
    return sources


def revise_sources(sources: Sources, edits: Sequence[Edit], only_text: bool) -> Sources:
    """Return the files that the edits change, or raise UsageError if any edit is not allowed.

    With *only_text*, only the strings of a Python file may change.
    """
    result = dict(sources)
    for edit in edits:
        if edit.path not in sources:
            raise UsageError(f"{edit.path} may not be edited")
        result[edit.path] = _apply_edit(result[edit.path], edit)
    changed = {path: each for path, each in result.items() if each != sources[path]}
    if not changed:
        raise UsageError("it changes nothing")
    for path, source in changed.items():
        if set(PLACEHOLDER.findall(source.text)) - set(PLACEHOLDER.findall(sources[path].text)):
            raise UsageError(f"it would write the placeholder for a secret into {path}")
        if path.endswith(".py"):
            _require_allowed_python(path, sources[path], source, only_text)
    return changed


def _is_protected(path: Path, project: Project, grading_modules: list[str]) -> bool:
    """Check whether a file must not change: it decides verdicts, or a scratch copy lacks it."""
    folder = project.folder.resolve()
    relative = path.relative_to(folder)
    roots = (project.root.resolve(), (folder / project.settings.root).resolve())
    dotted = "." + ".".join(relative.with_suffix("").parts).removesuffix(".__init__")
    return (
        any(path.is_relative_to(root) for root in roots if root != folder)
        or not _PROTECTED_FOLDERS.isdisjoint(part.lower() for part in relative.parts[:-1])
        or any(fnmatchcase(path.name.lower(), each) for each in _PROTECTED_FILES + _TEST_FILES)
        or not all(is_copied(folder / each) for each in relative.parents[:-1])
        or (
            path.suffix == ".py"
            and any(dotted.endswith("." + each.replace("/", ".")) for each in grading_modules)
        )
    )


def _read(path: Path) -> Source | None:
    """Return a file's contents with their encoding, or None if it is not text."""
    try:
        data = path.read_bytes()
    except OSError as error:
        raise UsageError(f"{path} cannot be read: {error.strerror}.") from None
    marked = {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}.get(data[:2])
    for encoding in filter(None, [marked, _declared_encoding(path, data), "utf-8", "cp1252"]):
        try:
            text = data.decode(encoding)
        except UnicodeError:
            continue
        return None if "\0" in text else Source(data, encoding)
    return None


def _declared_encoding(path: Path, data: bytes) -> str | None:
    """Return the encoding of a Python file, and None for any other file."""
    try:
        encoding, _ = tokenize.detect_encoding(io.BytesIO(data).readline)
    except SyntaxError:
        return None
    return encoding.removesuffix("-sig") if path.suffix == ".py" else None


def _apply_edit(source: Source, edit: Edit) -> Source:
    """Return the source with the edit made, in the file's own line ends and encoding."""
    text = source.text
    pattern = _LINE_END.join(map(re.escape, re.split(_LINE_END, edit.old))) if edit.old else r"\Z"
    if len(matches := list(re.finditer(pattern, text))) != 1:
        raise UsageError(f"the text to replace is in {edit.path} {len(matches)} times, not once")
    start, end = matches[0].span()
    nearest = re.search(_LINE_END, text[start:]) or re.search(_LINE_END, text)
    new = re.sub(_LINE_END, nearest[0] if nearest else "\n", edit.new)
    try:
        return evolve(source, data=(text[:start] + new + text[end:]).encode(source.encoding))
    except UnicodeError:
        raise UsageError(
            f"the new text does not fit {edit.path}, which is {source.encoding}"
        ) from None


def _require_allowed_python(path: str, before: Source, after: Source, only_text: bool) -> None:
    """Raise if an edit breaks a Python file's syntax, or changes more of it than it may."""
    try:
        old, new = ast.parse(before.data), ast.parse(after.data)
    except (SyntaxError, ValueError) as error:
        raise UsageError(f"{path} would not be valid Python: {error}") from None
    # A tool that lost its decorator, or was declared to read, would execute in the trial.
    if _declarations(old) != _declarations(new):
        raise UsageError(f"it changes a decorator, or how a tool is declared, in {path}")
    if only_text and _dump_without_strings(old) != _dump_without_strings(new):
        raise UsageError(f"it changes code in {path}, and only the instructions may change")


def _declarations(tree: ast.AST) -> list[str]:
    """Return every decorator, and every call that declares a tool or an agent, as text."""
    found = []
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            found += [f"{node.name} {ast.dump(each)}" for each in node.decorator_list]
        elif isinstance(node, ast.Call) and ast.unparse(node.func).split(".")[-1] in _DECLARING:
            found.append(ast.dump(node))
    return sorted(found)


def _dump_without_strings(tree: ast.AST) -> str:
    """Return a syntax tree as text, after emptying its strings in place."""
    for node in ast.walk(tree):
        if isinstance(node, ast.JoinedStr):
            node.values = [each for each in node.values if not isinstance(each, ast.Constant)]
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            node.value = ""
    return ast.dump(tree)


# Applying and undoing fixes.

Changes = Mapping[str, tuple[bytes, bytes]]
"""Each file before and after, by its path from the project's folder."""

_APPLIED = "applied"
_PATCH = "improve.patch"
_IN_FORCE, _UNDONE = ".msgpack", ".undone"


@frozen
class Fix:
    """A change that was applied to the user's files."""

    id: int
    files: tuple[str, ...]
    applied: str
    """The time, in UTC and ISO 8601."""
    is_undone: bool


def unified_diff(path: str, before: bytes, after: bytes) -> bytes:
    """Return the diff of one file, in the form that `git apply` takes."""
    old, new = (io.BytesIO(data).readlines() for data in (before, after))
    names = f"a/{path}".encode(), f"b/{path}".encode()
    return b"".join(
        line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n"
        for line in difflib.diff_bytes(difflib.unified_diff, old, new, *names)
    )


def save_patch(project: Project, changes: Changes) -> Path:
    """Write the changes as an exact patch for `git apply`, and return its path."""
    patch = b"".join(unified_diff(path, *versions) for path, versions in changes.items())
    write_files({(file := project.make_state(_PATCH)): patch})
    return file


def apply_changes(project: Project, changes: Changes) -> int:
    """Change the user's files, keep an undo file, and return the number of the fix."""
    _require_unchanged(project, changes, "while it was being improved. Run improve again")
    number = max(_undo_files(project), default=0) + 1
    undo_file = project.make_state(_APPLIED) / f"{number:06}{_IN_FORCE}"
    _write(project, changes, {undo_file: msgpack.packb(dict(changes))})
    return number


def list_fixes(project: Project) -> list[Fix]:
    """Return the project's fixes, the newest first, without those whose undo file is damaged."""
    fixes = []
    for number, path in sorted(_undo_files(project).items(), reverse=True):
        with suppress(UsageError, OSError):
            files = tuple(_reversed_changes(path))
            fixes.append(Fix(number, files, _time_applied(path), path.suffix == _UNDONE))
    return fixes


def undo_fix(project: Project, number: int | None = None) -> list[str]:
    """Take back that fix, or else the last that is in force, and return the restored files."""
    undo_files = _undo_files(project)
    in_force = [each for each, path in undo_files.items() if path.suffix == _IN_FORCE]
    if number is None and not in_force:
        raise UsageError("There is nothing to undo: improve has applied no change here.")
    if number is None:
        number = max(in_force)
    if number not in undo_files:
        raise UsageError(f"There is no fix {number}.")
    if number not in in_force:
        raise UsageError(f"Fix {number} has been undone already.")
    changes = _reversed_changes(undo_files[number])
    _require_unchanged(project, changes, "since the fix. Take that edit back first")
    _write(project, changes, {})
    undone = undo_files[number].rename(undo_files[number].with_suffix(_UNDONE))
    with suppress(ScenarioError):  # A history that cannot be used shows no results either.
        note_outdated(project, since=_time_applied(undone))
    return list(changes)


def _time_applied(undo_file: Path) -> str:
    """Return when a fix was applied, in the form that the history has for times."""
    when = dt.datetime.fromtimestamp(undo_file.stat().st_mtime, dt.UTC)
    return when.isoformat(timespec="seconds")


def _undo_files(project: Project) -> dict[int, Path]:
    """Return the undo file of each fix, by its number."""
    paths = project.state(_APPLIED).glob("*")
    ours = [each for each in paths if each.stem.isdecimal() and each.suffix in (_IN_FORCE, _UNDONE)]
    return {int(path.stem): path for path in ours}


def _reversed_changes(undo_file: Path) -> Changes:
    """Return the changes that take a fix back."""
    try:
        saved = msgpack.unpackb(undo_file.read_bytes())
        return {path: (after, before) for path, (before, after) in saved.items()}
    except (OSError, ValueError, TypeError, AttributeError):
        raise UsageError(f"{undo_file} is damaged. Use version control instead.") from None


def _require_unchanged(project: Project, changes: Changes, when: str) -> None:
    """Raise if a file no longer has the contents that the changes start from."""
    for name, (expected, _) in changes.items():
        path = project.folder.resolve() / name
        if path.resolve() != path or not path.is_file() or path.read_bytes() != expected:
            raise UsageError(f"No file was changed, because {name} was edited {when}.")


def _write(project: Project, changes: Changes, first: Mapping[Path, bytes]) -> None:
    """Write the changes together with the files in *first*, and keep each file's mode."""
    files = {project.folder / name: data for name, (_, data) in changes.items()}
    modes = {path: stat.S_IMODE(path.stat().st_mode) for path in files}
    write_files({**first, **files})
    for path, mode in modes.items():
        path.chmod(mode)
        # Python takes a source of the same size, written in the same second, for the cached one.
        for cached in path.parent.glob(f"__pycache__/{path.stem}.*.pyc"):
            cached.unlink(missing_ok=True)
