"""The exceptions that users can meet, and the wording that their messages share."""

import difflib
from collections.abc import Iterable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from replaykit._remedies import Remedy


class ReplaykitError(Exception):
    """The base of every error that replaykit raises. Its message says what to do."""

    def __init__(self, message: str = "", remedy: "Remedy | None" = None) -> None:
        super().__init__(message)
        self.message = message
        self.remedy = remedy
        """What to do, where that differs between a terminal and the Evals page."""

    def __str__(self) -> str:
        return self._followed_by(str(self.remedy or ""))

    def for_page(self) -> str:
        """Word it for someone who uses the Evals page."""
        return self._followed_by(self.remedy.for_page() if self.remedy else "")

    def _followed_by(self, remedy: str) -> str:
        """Add the remedy to the message, on a line of its own if that has several."""
        gap = "\n" if "\n" in self.message else " "
        return f"{self.message}{gap}{remedy}" if remedy else self.message


class UsageError(ReplaykitError, ValueError):
    """An argument, a flag or a setting is wrong."""


class ScenarioError(ReplaykitError):
    """A scenario's files cannot be found, read or written."""


class RecordingError(ReplaykitError):
    """A run was not saved as a golden."""


class CallRefused(ReplaykitError):
    """A tool was neither executed nor served. The trial already knows why."""


class OutsideAgentError(ReplaykitError):
    """An outside agent, or its MCP server, gave no answer. That makes a trial an error."""


class ToolError(Exception):
    """A tool's failure that is known only as text: from a transcript, or faked in a scenario."""


class AnswerNotAvailable(ToolError):
    """What a read raises in safe mode if it is not recorded, and may not execute."""


class ReplaykitWarning(UserWarning):
    """Something that will make a replay weaker, slower or impossible."""


class BlindSpotWarning(UserWarning):
    """Something happened during a recording that replaykit cannot check or withhold.

    It is no `ReplaykitWarning`, because it may be as intended, and a program that turns those into
    errors must go on recording.
    """


def suggestion(name: str, valid: Iterable[str]) -> str:
    """Say what a misspelt *name* should probably be."""
    by_folded = {each.casefold(): each for each in sorted(valid)}
    if close := difflib.get_close_matches(name.casefold(), by_folded, n=1):
        return f"Did you mean {by_folded[close[0]]!r}?"
    return f"Choose from: {', '.join(by_folded.values())}." if by_folded else "There are none."
