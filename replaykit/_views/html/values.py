"""Recorded values, cut into the pieces that are shown, highlighted or folded away."""

import itertools
import json
import re
from typing import NamedTuple

from replaykit._runs.model import ToolCall, Turn
from replaykit._runs.values.tree import Plain, text_of
from replaykit.criteria._meaning.text import LETTER, is_empty

_WORD = re.compile(rf"{LETTER}+(?:[-_.,'@]{LETTER}+)*|\s+|.")
_DATA_SHOWN = 130
_PROSE_SHOWN = 400
_LINES_SHOWN = 6
_CONTEXT = 50
_SLACK = 8
"""The room that the button to unfold a value would take."""
_MOST_KEPT = 20_000
"""The characters of one value that a page holds, folded or not."""


class Span(NamedTuple):
    text: str
    is_marked: bool = False


class Value(NamedTuple):
    spans: list[Span]
    preview: list[Span] | None = None
    """What stands for a long value until it is unfolded."""
    length: int = 0

    @property
    def left_out(self) -> int:
        """The characters that are not there even when it is unfolded."""
        return max(self.length - _MOST_KEPT, 0)


def prose(value: Plain) -> Value:
    """A message or a reply, which is there to be read."""
    return _folded([Span(value)], _PROSE_SHOWN) if isinstance(value, str) else data(value)


def data(value: Plain, room: int = _DATA_SHOWN) -> Value:
    text = text_of(value) or '""'
    if isinstance(value, dict | list) and _DATA_SHOWN < len(text) < _MOST_KEPT / 4:
        whole = json.dumps(value, ensure_ascii=False, indent=2)
        return Value(_cut([Span(whole)], _MOST_KEPT), _cut([Span(text)], room), len(whole))
    return _folded([Span(text)], room)


def other_inputs(turn: Turn) -> dict[str, Plain]:
    """What the agent was given beside the message."""
    given = turn.plain_input.items() if turn.message else ()
    return {name: each for name, each in given if each != turn.message and not is_empty(each)}


def arguments(call: ToolCall) -> Value:
    """On one line, and without those that were left at their defaults."""
    given = [
        f"{name}={json.dumps(value, ensure_ascii=False)}"
        for name, value in call.plain_args.items()
        if name not in call.defaults
    ]
    return _folded([Span(f"({', '.join(given)})")], _DATA_SHOWN)


def contrasted(old: Plain, new: Plain) -> tuple[Value | None, Value | None]:
    """Two values, with what differs marked: the words of a text, or else all of it."""
    if isinstance(old, str) and isinstance(new, str) and old and new:
        before, after = _word_spans(_WORD.findall(old), _WORD.findall(new))
        return _folded(before, _PROSE_SHOWN), _folded(after, _PROSE_SHOWN)
    return _marked(old), _marked(new)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def percent(share: float) -> str:
    """Only all is 100%, and only none is 0%."""
    if 0 < share < 0.01 or 0.99 < share < 1:
        return f"{min(max(share, 0.001), 0.999):.1%}"
    return f"{share:.0%}"


def dollars(cost: float) -> str:
    return f"${cost:.4f}" if 0 < cost < 0.1 else f"${cost:,.2f}"


def duration(seconds: float) -> str:
    return f"{seconds * 1000:.0f} ms" if seconds < 1 else f"{seconds:,.1f} s"


def _marked(value: Plain) -> Value | None:
    if value is None:
        return None
    return _folded([Span(json.dumps(value, ensure_ascii=False), True)], _PROSE_SHOWN)


def _word_spans(old: list[str], new: list[str]) -> tuple[list[Span], list[Span]]:
    from rapidfuzz.distance import Indel, Levenshtein

    # Indel keeps more words together, but its memory grows with the product of the lengths.
    is_small = len(old) * len(new) < 10**8
    steps = Indel.opcodes(old, new) if is_small else Levenshtein.opcodes(old, new, score_hint=64)
    before = [Span("".join(old[s.src_start : s.src_end]), s.tag != "equal") for s in steps]
    after = [Span("".join(new[s.dest_start : s.dest_end]), s.tag != "equal") for s in steps]
    return _joined(before), _joined(after)


def _joined(spans: list[Span]) -> list[Span]:
    """A space that two phrases happen to share does not break a highlight in two."""
    spans = _merged([span for span in spans if span.text])
    inner = range(1, len(spans) - 1)
    return _merged(
        [Span(s.text, s.is_marked or (n in inner and s.text == " ")) for n, s in enumerate(spans)]
    )


def _merged(spans: list[Span]) -> list[Span]:
    groups = itertools.groupby(spans, lambda span: span.is_marked)
    return [Span("".join(span.text for span in group), marked) for marked, group in groups]


def _folded(spans: list[Span], most: int) -> Value:
    length = sum(len(span.text) for span in spans)
    if length <= most + _SLACK and sum(span.text.count("\n") for span in spans) < _LINES_SHOWN:
        return Value(spans)
    brief = spans if len(spans) == 1 else [_abridged(span) for span in spans]
    flat = [Span(re.sub(r"\s+", " ", span.text[: most * 4]), span.is_marked) for span in brief]
    return Value(_cut(spans, _MOST_KEPT), _cut(flat, most), length)


def _abridged(span: Span) -> Span:
    """Of the text between two changes, only what is next to them."""
    if span.is_marked or len(span.text) < 3 * _CONTEXT:
        return span
    start, end = span.text[:_CONTEXT], span.text[-_CONTEXT:]
    return Span(f"{start.rpartition(' ')[0] or start} … {end.partition(' ')[2] or end}")


def _cut(spans: list[Span], room: int) -> list[Span]:
    kept: list[Span] = []
    for span in spans:
        if len(span.text) > room:
            return [*kept, Span(f"{span.text[:room]}…", span.is_marked)]
        kept.append(span)
        room -= len(span.text)
    return kept
