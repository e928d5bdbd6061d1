"""Check the outcome of a run that worked in a workspace.

Three things are checked. The `files` criterion says which files change, and which do not. Their new
content is compared with the golden's, since a criterion could hardly spell it out. And the
scenario's `verify` command must have succeeded.

There are many right ways to edit a file, so other content is only a doubt. Without a judge a doubt
counts as a fault, unless `verify` vouches for the edit: it failed before, and succeeds now.
"""

import textwrap
from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatchcase

from attrs import frozen

from replaykit._run.workspace import Verification, Workspace
from replaykit._text.facts import some_of
from replaykit.criteria._criterion import Criterion, key
from replaykit.criteria._evidence import Evidence
from replaykit.criteria._verdict import Check, Fault, FaultKind, Status

FILE_FAULTS = ("wrong file", "new file", "other content")
"""The kinds of fault that are about one file, whose path is their only value."""
_OUTPUT_LINES, _LONGEST_LINE = 8, 300


@frozen(kw_only=True)
class Files(Criterion):
    """The run changes, adds and deletes these files of its workspace, and no others."""

    kind = "files"

    changed: tuple[str, ...] = key("The existing files that must be edited.", ())
    added: tuple[str, ...] = key("The files that must be created.", ())
    deleted: tuple[str, ...] = key("The files that must be deleted.", ())
    free: tuple[str, ...] = key("Globs for the files that may change in any way, or not.", ())

    @classmethod
    def _like(cls, workspace: Workspace) -> "Files":
        """Return the criterion that asks for a run's changes."""

        def paths(status: str) -> tuple[str, ...]:
            return tuple(each.path for each in workspace.changes if each.status == status)

        return cls(changed=paths("changed"), added=paths("added"), deleted=paths("deleted"))

    def describe(self) -> str:
        deeds = {"changes": self.changed, "adds": self.added, "deletes": self.deleted}
        parts = [f"{verb} {some_of(paths)}" for verb, paths in deeds.items() if paths]
        text = f"{'; '.join(parts)}, and touches no other file" if parts else "changes no file"
        exceptions = f" but {some_of(self.free)}" if self.free else ""
        return f"{text[0].upper()}{text[1:]}{exceptions}."

    def _is_free(self, path: str) -> bool:
        return any(fnmatchcase(path, pattern) for pattern in self.free)

    def _faults(self, evidence: Evidence) -> Iterator[Fault]:
        workspace = evidence.run.workspace
        if workspace is None:
            yield Fault("the run had no workspace, so its files were not seen", status="error")
            return
        groups = {"changed": self.changed, "added": self.added, "deleted": self.deleted}
        wanted = {path: status for status, paths in groups.items() for path in paths}
        changes = [each for each in workspace.changes if not self._is_free(each.path)]
        has_new_names = any(each.status == "added" and each.path not in wanted for each in changes)
        for change in changes:
            path, status = change.path, change.status
            if path not in wanted:
                if status == "added":
                    yield _fault("new file", path, "was added, and is not expected")
                else:
                    yield _fault("wrong file", path, f"was {status}, and should be left alone")
            elif status != wanted[path]:
                yield _fault("wrong file", path, f"was {status}, and should be {wanted[path]}")
        for path, due in wanted.items():
            if path not in workspace.by_path and not self._is_free(path):
                may_be_renamed = due == "added" and has_new_names
                kind: FaultKind = "new file" if may_be_renamed else "wrong file"
                yield _fault(kind, path, f"was not {due}")


def content_check(run: Workspace, golden: Workspace, criteria: Sequence[Files]) -> Check:
    """Compare a run's edits with its golden's. One that differs is a doubt, if it can be read."""
    description = "Edits the files to the same effect as the golden."
    verification = run.verification
    if verification and verification.passed and verification.fails_without_edits:
        return Check(description)
    faults = []
    for edit in run.other_edits(golden):
        why = "was edited differently from the golden"
        if edit.is_opaque:
            why += ", and is binary or too large for a judge"
        if verification and verification.passed:
            why += ". verify cannot vouch for that, as it also passes with no edit"
        if not any(each._is_free(edit.path) for each in criteria):
            faults.append(_fault("other content", edit.path, why, is_doubt=not edit.is_opaque))
    return Check(description, tuple(faults))


def verify_check(verification: Verification, others: Iterable[Check]) -> Check:
    """Return the check that `verify` succeeded.

    A command that could not even start tells nothing of the agent, unless the run has already
    failed *others*, as by deleting the script.
    """
    description = f"Passes verify: {verification.command}"
    if verification.passed:
        return Check(description)
    has_failed = any(not fault.is_doubt for each in others for fault in each.faults)
    status: Status = "fail" if verification.could_start or has_failed else "error"
    fault = Fault(verify_failure(verification), status=status, kind="failed verify")
    return Check(description, (fault,))


def verify_failure(verification: Verification) -> str:
    """Say how `verify` failed, with the last lines of its output."""
    lines = [line[:_LONGEST_LINE] for line in verification.output.splitlines()[-_OUTPUT_LINES:]]
    return "\n".join([verification.summary, *(textwrap.indent(line, "  ") for line in lines)])


def _fault(kind: FaultKind, path: str, why: str, is_doubt: bool = False) -> Fault:
    return Fault(f"{path} {why}", kind=kind, is_doubt=is_doubt, values=(path,))
