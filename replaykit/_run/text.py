"""A run as plain text, with a value a line and no timings, so that two can be compared by line.

`replaykit show` prints it, and the file beside each recording holds it. Those files are in users'
repositories, so a change to the layout makes every one of them stale.
"""

import json
import re
import textwrap
from collections import Counter
from collections.abc import Iterator

from replaykit._run.model import Run, Turn
from replaykit._run.tree import Plain, plain, text_of

# Control characters, those that reorder text, and those that XML forbids.
_UNPRINTABLE = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)
_LINE = 80


def inert(text: str) -> str:
    """Return the text with whatever could steer a terminal spelt out."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))


def hanging(text: str, spaces: int) -> str:
    """Return the text with all lines but the first indented."""
    margin = " " * spaces
    return textwrap.indent(text, margin).removeprefix(margin)


def run_text(run: Run, longest: int | None = None) -> str:
    """Return all of a run as text. A value of more than *longest* characters is cut short."""
    facts = {
        "agent": run.agent,
        "version": run.version,
        "model": run.main_call and run.main_call.model,
    }
    lines = [f"{name}: {value}" for name, value in facts.items() if value]
    for number, turn in enumerate(run.turns, 1):
        lines.append(turn_heading(number, turn))
        lines += [textwrap.indent(line, "  ") for line in _turn_lines(turn, longest)]
    if run.workspace:
        for change in run.workspace.changes:
            lines.append(_labelled(f"{change.status} {change.path}", f"\n{change.patch}", longest))
        if run.workspace.verification:
            lines.append(run.workspace.verification.summary)
    return "\n".join(lines)


def turn_heading(number: int, turn: Turn) -> str:
    mark = adaptive_mark(turn)
    return f"turn {number} ({mark})" if mark else f"turn {number}"


def adaptive_mark(turn: Turn) -> str:
    """Return the words that mark a turn as the adaptive user's. A scripted turn has none."""
    if turn.covers is None:
        return ""
    if not turn.covers:
        return "adaptive"
    noun = "message" if len(turn.covers) == 1 else "messages"
    return f"adaptive, covers {noun} {', '.join(map(str, turn.covers))}"


def _turn_lines(turn: Turn, longest: int | None) -> Iterator[str]:
    for name, value in turn.plain_input.items():
        yield _labelled(name, value, longest)
    batch_sizes = Counter(call.batch for call in turn.tool_calls)
    for call in turn.tool_calls:
        if batch_sizes[call.batch] > 1:
            yield f"call {call.name} (batch {call.batch})"
        else:
            yield f"call {call.name}"
        outcome = ("raised", call.error) if call.error else ("returned", call.plain_result)
        for name, value in (*call.plain_args.items(), outcome):
            yield textwrap.indent(_labelled(name, value, longest), "  ")
    if turn.reply is not None:
        yield _labelled("reply", plain(turn.reply), longest)
    if turn.error:
        yield _labelled("raised", turn.error.rstrip(), longest)
    if turn.partial:
        yield "cut short"


def _labelled(label: str, value: Plain, longest: int | None) -> str:
    """Return `label: value`, with a long value cut short or set out over several lines."""
    text = text_of(value)
    if longest and len(text) > longest:
        text = f"{text[:longest]}… and {len(text) - longest:,} more characters"
    elif len(text) > _LINE and not isinstance(value, str):
        text = json.dumps(value, ensure_ascii=False, indent=2)
    return f"{label}: {hanging(text, 2)}"


# A traceback for a reader who wants to know what went wrong before where.
#
# Python prints the exception last, after frames of which the first are always ours. Here it comes
# first, and the frames in replaykit are left out. A stored traceback may come from another machine,
# so our frames are known by the package's folders, not by where it is installed here.

_FRAME = re.compile(r'^  File "(?P<file>.*)", line \d+.*\n(?:    .*\n)*', re.MULTILINE)
_OUR_FILE = re.compile(r"[/\\]replaykit[/\\](_\w+|criteria|testing)[/\\.]")
_HEADER = "Traceback (most recent call last):\n"


def split_traceback(text: str) -> tuple[str, str]:
    """Return a traceback's exception and the user's frames that led to it, which may be none."""
    text = f"{text.rstrip()}\n"
    frames = list(_FRAME.finditer(text))
    if not frames:
        return text.rstrip(), ""
    where, exception = text[: frames[-1].end()], text[frames[-1].end() :]
    where = _FRAME.sub(lambda frame: "" if _OUR_FILE.search(frame["file"]) else frame[0], where)
    return exception.rstrip(), where.removeprefix(_HEADER).rstrip()
