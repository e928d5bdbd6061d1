"""What a run did to its workspace: the files that it changed, and how `verify` went afterwards.

Only changed files are kept. Each has its whole text from before and after, and not a patch, because
a secret that spans lines is recognised only when it is whole.
"""

import difflib
import re
from collections.abc import Iterator
from functools import cached_property
from typing import Literal

from attrs import field, frozen


@frozen
class FileChange:
    """A file that a run added, changed or deleted."""

    path: str
    """Relative to the workspace, with forward slashes."""
    before: str | None
    """Its text, or a line that describes a link or a binary or huge file. None if it is new."""
    after: str | None
    """The same at the end of the run. None if it was deleted."""
    is_opaque: bool = False
    """Whether only a checksum stands for its new content, so that no judge could read that."""

    @property
    def status(self) -> Literal["added", "changed", "deleted"]:
        """`added`, `changed` or `deleted`."""
        if self.before is None:
            return "added"
        return "deleted" if self.after is None else "changed"

    @cached_property
    def patch(self) -> str:
        """The change as a unified diff, without the lines that name the file."""
        lines = difflib.unified_diff(_lines(self.before), _lines(self.after), lineterm="")
        return "\n".join(list(lines)[2:])

    def is_same_edit(self, other: "FileChange") -> bool:
        """Check whether two changes do the same, although lines elsewhere may have moved since."""
        if self.before == other.before:
            return self.after == other.after
        own, others = (re.sub(r"(?m)^@@.*", "@@", each.patch) for each in (self, other))
        return (self.status, own) == (other.status, others)


@frozen
class Verification:
    """One execution of a scenario's `verify` command."""

    command: str
    exit_code: int | None
    """None if it was stopped at its time limit."""
    output: str = field(default="", eq=False)
    """The end of what it printed, if it failed."""
    fails_without_edits: bool = False
    """Whether it fails in an untouched copy. Only then does its success show that an edit works."""

    @property
    def passed(self) -> bool:
        return self.exit_code == 0

    @property
    def could_start(self) -> bool:
        """False if the shell could not find the program, or could not execute it."""
        return self.exit_code not in (126, 127)

    @property
    def summary(self) -> str:
        """How it ended, in a line."""
        endings = {0: "passed", None: "timed out"}
        ending = endings.get(self.exit_code, f"failed with exit code {self.exit_code}")
        return f"verify {ending}: {self.command}"


@frozen
class Workspace:
    """The outcome of a run that worked in a copy of a folder."""

    changes: tuple[FileChange, ...] = ()
    """In the order of their paths."""
    verification: Verification | None = None

    @cached_property
    def by_path(self) -> dict[str, FileChange]:
        return {change.path: change for change in self.changes}

    def other_edits(self, golden: "Workspace") -> Iterator[FileChange]:
        """Yield the changes to files that the golden changed too, but in another way."""
        for change in self.changes:
            recorded = golden.by_path.get(change.path)
            if recorded and recorded.status == change.status and not change.is_same_edit(recorded):
                yield change

    def has_same_edits(self, other: "Workspace") -> bool:
        """Check whether two runs changed the same files in the same way."""
        own, others = ([(c.path, c.status) for c in each.changes] for each in (self, other))
        return own == others and not any(self.other_edits(other))


def _lines(text: str | None) -> list[str]:
    """Split a text into lines that show how they end, since that may be all that has changed."""
    *lines, rest = (text or "").replace("\r", "^M").split("\n")
    return [*lines, f"{rest}\n\\ No newline at end of file"] if rest else lines
