"""The text file beside each recording, which lets a reviewer read it in a pull request.

It is made from the recording alone and is never read back, so it decides nothing. To record the
same conversation again should leave it as it was. So thread ids, UUIDs, timestamps and the dates in
the instructions are masked, and calls that were made together are sorted.
"""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from attrs import evolve

from replaykit._errors import ScenarioError
from replaykit._runs.model import Run, Turn
from replaykit._runs.stamps import unstamped
from replaykit._runs.text import inert, run_text
from replaykit._runs.values.paths import lookup
from replaykit._runs.values.tree import text_of, with_part
from replaykit._store.files import read_text
from replaykit._store.recordings import pack_run

_OPENING = "# Generated from the recording beside it, for reading. To edit this changes nothing."
_MANY_CALLS = 25
_LONGEST_VALUE, _LONGEST_AMONG_MANY = 4000, 200
_QUOTE = "  | "
_MINTED = re.compile(
    r"\b(?:(?P<id>[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}|[\da-f]{32}|(?:toolu|call|msg)_\w*\d\w*)"
    # A time on the full minute is more likely an appointment than a reading of the clock.
    r"|\d{4}-\d\d-\d\d[T ]\d\d:\d\d:(?!00(?!\.\d*[1-9]))\d\d(?:\.\d+)?(?:Z|[+-]\d\d:?\d\d)?)\b"
)


def text_path(recording: Path) -> Path:
    return recording.with_suffix(".txt")


def recording_files(path: Path, run: Run) -> dict[Path, bytes]:
    """The contents of a recording and of its text, to be written together."""
    return {path: pack_run(run), text_path(path): readable_text(run).encode()}


def readable_text(run: Run) -> str:
    steady = evolve(run, turns=tuple(_steady(turn, run.refreshed) for turn in run.turns))
    said = " ".join(turn.message or "" for turn in run.turns)
    longest = _LONGEST_AMONG_MANY if len(run.tool_calls) > _MANY_CALLS else _LONGEST_VALUE
    conversation = _masked(run_text(steady, longest), said)
    text = inert("\n".join([_OPENING, conversation, *_setup_lines(run)]))
    # Editors and commit hooks strip the ends of lines.
    return "".join(f"{line.rstrip()}\n" for line in text.rstrip().split("\n"))


def text_state(recording: Path, run: Run) -> Literal["current", "stale", "missing"]:
    if not text_path(recording).exists():
        return "missing"
    try:
        stored = read_text(text_path(recording))
    except ScenarioError:
        return "stale"
    return "current" if _comparable(stored) == _comparable(readable_text(run)) else "stale"


def _steady(turn: Turn, refreshed: tuple[str, ...]) -> Turn:
    arguments = turn.arguments
    for path in refreshed:
        if isinstance(lookup(arguments, path), str | int):
            arguments = with_part(arguments, path, "<new in each run>")
    calls = sorted(turn.tool_calls, key=lambda c: (c.batch, c.name, text_of(c.plain_args)))
    return evolve(turn, arguments=arguments, tool_calls=tuple(calls))


def _masked(text: str, said: str) -> str:
    """Ids are numbered, so that it still shows where one is used. What the user *said* stays."""
    numbers: dict[str, int] = {}

    def mask(match: re.Match[str]) -> str:
        if match[0] in said:
            return match[0]
        if not match["id"]:
            return "<time>"
        return f"<id:{numbers.setdefault(match[0], len(numbers) + 1)}>"

    return _MINTED.sub(mask, text)


def _setup_lines(run: Run) -> Iterator[str]:
    if run.offered:
        yield f"tools offered: {', '.join(sorted(tool.name for tool in run.offered))}"
    if run.instructions:
        yield "instructions:"
        for line in unstamped(run.instructions).strip().splitlines():
            yield _QUOTE + line


def _comparable(text: str) -> list[str]:
    """A release that knows more ways to write a date must not find the instructions stale."""
    lines = text.rstrip().split("\n")
    return [unstamped(line) if line.startswith(_QUOTE) else line for line in lines]
