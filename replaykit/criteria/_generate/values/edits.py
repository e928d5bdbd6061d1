"""A file that the agent read, and wrote back whole with a change in it.

What matters in such a text is the change, and that the rest was not lost. Its ids and numbers are
mostly in the old file too, so those alone would let a run pass that changed nothing.
"""

import re

from attrs import frozen

from replaykit._runs.values.paths import leaves
from replaykit.criteria._evidence import Evidence
from replaykit.criteria._generate.values.prose import is_setting
from replaykit.criteria._position import Position

_MOST_CALLS_BACK = 10
_LONGEST_LINE = 120


@frozen
class Edit:
    """Of changed lines only settings count. Prose and code can be put right in many ways."""

    added: list[str]
    removed: list[str]
    kept: list[str]
    """Of the lines that stayed: the first, the last, and then the settings."""


def edit_in(text: str, evidence: Evidence, position: Position) -> Edit | None:
    """How an argument differs from what a recent call returned for the same file or record."""
    new = _lines(text)
    if len(new) < 2 or not position.is_call:
        return None
    recent = evidence.calls[max(position.calls - _MOST_CALLS_BACK, 0) : position.calls]
    given = list(evidence.calls[position.calls].plain_args.values())
    for call in reversed(recent):
        # A text that was read from another place is only being passed on.
        if not any(value in given for value in call.plain_args.values()):
            continue
        for _, leaf in leaves(call.plain_result):
            if isinstance(leaf, str) and (edit := _difference(_lines(leaf), new)):
                return edit
    return None


def _difference(old: dict[str, None], new: dict[str, None]) -> Edit | None:
    """None unless half of the lines have stayed."""
    kept = [line for line in old if line in new]
    if old == new or 2 * len(kept) < max(len(old), len(new)):
        return None
    telling = [line for line in kept if _is_telling(line)]
    return Edit(
        added=[line for line in new if line not in old and is_setting(line)],
        removed=[line for line in old if line not in new and is_setting(line)],
        kept=list(dict.fromkeys([*telling[:1], *telling[-1:], *filter(is_setting, telling)])),
    )


def _lines(text: str) -> dict[str, None]:
    """Each once, in their order."""
    return dict.fromkeys(filter(None, map(str.strip, text.splitlines())))


def _is_telling(line: str) -> bool:
    return len(line) <= _LONGEST_LINE and bool(re.search(r"\w\w", line))
