"""Runs, diffs and reports as HTML. The macros in `templates/` serve notebooks and pages alike."""

import base64
import functools
import hashlib
import itertools
import json
import re
from collections import Counter
from collections.abc import Callable
from importlib.resources import files
from typing import Generic, NamedTuple, TypeVar

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from replaykit._run.model import Run, ToolCall, Turn
from replaykit._run.text import adaptive_mark
from replaykit._run.tree import Plain, plain, text_of
from replaykit._suite.changes import shape_changes
from replaykit._suite.project import Project
from replaykit._suite.report import Report
from replaykit._suite.scenario import Scenario
from replaykit._suite.trial import Trial
from replaykit._text.facts import LETTER, is_empty, same, show
from replaykit._views.causes import Causes, remarks
from replaykit._views.terminal import split_traceback
from replaykit.criteria._diff import Diff, Row, parts

__all__ = ["draw", "environment", "report_page"]

_KINDS = {Run: "run", Scenario: "scenario", Diff: "diff", Trial: "trial", Report: "report"}


def draw(thing: object) -> str:
    """A fragment for a notebook, with styles that reach nothing around it."""
    kind = next(name for cls, name in _KINDS.items() if isinstance(thing, cls))
    return environment().get_template("fragment.html").render(kind=kind, thing=thing)


def report_page(report: Report, project: Project | None = None) -> str:
    """A page that needs no other file, and may load none."""
    return environment().get_template("report_page.html").render(report=report, project=project)


# The templates, set up so that recorded text stays text.

# Control characters, and those that reorder or hide text. Joiners stay, for scripts and emoji.
_INVISIBLE = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u061c\u200b\u200e\u200f\u2028-\u202e\u2060\u2066-\u2069"
    "\ud800-\udfff\ufeff\U000e0000-\U000e007f]"
)


@functools.cache
def environment() -> Environment:
    """To add templates of your own, take an `overlay` with a `ChoiceLoader`."""
    templates = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        finalize=_visible,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    css = files(__package__).joinpath("templates/style.css").read_text(encoding="utf-8")
    digest = base64.b64encode(hashlib.sha256(css.encode()).digest()).decode()
    templates.globals.update(
        stylesheet=Markup(css),
        stylesheet_hash=f"sha256-{digest}",
        lay_out=lay_out,
        causes_of=Causes,
        remarks_on=remarks,
        grid_of=grid_of,
        worst_first=worst_first,
    )
    templates.filters.update(
        plain=plain,
        adaptive_mark=adaptive_mark,
        quoted=show,
        as_prose=prose,
        as_data=data,
        as_arguments=arguments,
        other_inputs=other_inputs,
        split_traceback=split_traceback,
        counted=counted,
        percent=percent,
        dollars=dollars,
        duration=duration,
    )
    return templates


def _visible(value: object) -> object:
    if isinstance(value, Markup):
        return value
    text = str(value)
    if text.isprintable():
        return text
    return _INVISIBLE.sub(lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))


# Recorded values, cut into the pieces that are shown, highlighted or folded away.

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


# How a diff is set out: what stands side by side, and what is folded away.

T = TypeVar("T")
_FEWEST_FOLDED = 4


class Stretch(NamedTuple, Generic[T]):
    is_folded: bool
    members: list[T]


class Field(NamedTuple):
    """One argument, or one part of a reply, on both sides."""

    path: str
    golden: Value | None
    run: Value | None
    tone: str


class Line(NamedTuple):
    row: Row
    golden: ToolCall | None
    run: ToolCall | None

    @property
    def tone(self) -> str:
        is_same = self.row.status == "same" and not self.row.faults
        return "same" if is_same else _tone(self.row.tolerated)

    @property
    def is_quiet(self) -> bool:
        """A call that ended otherwise than in the golden may explain what follows."""
        if self.golden and self.run:
            if self.golden.error != self.run.error:
                return False
            if shape_changes(self.golden.plain_result, self.run.plain_result):
                return False
        return self.tone == "same"

    @property
    def fields(self) -> list[Stretch[Field]]:
        before, after = parts(self.row.golden), parts(self.row.run)
        changes = {change.path: change for change in self.row.changes}
        fields = []
        for path, value in (before | after).items():
            if change := changes.get(path):
                sides = contrasted(change.golden, change.run)
                fields.append(Field(path, *sides, _tone(change.tolerated)))
            else:
                # An item that only moved along its list was at another path before.
                old = data(before.get(path) if same(before.get(path), value) else value)
                fields.append(Field(path, old, data(value), "same"))
        return _stretches(fields, lambda field: field.tone == "same", _FEWEST_FOLDED)


class Block(NamedTuple):
    """One turn."""

    number: int
    golden: Turn | None
    run: Turn | None
    lines: list[Stretch[Line]]

    @property
    def is_asked_alike(self) -> bool:
        return not self.golden or not self.run or self.golden.message == self.run.message

    @property
    def is_quiet(self) -> bool:
        is_cut_off = any(not t or t.error or t.partial for t in (self.golden, self.run))
        are_quiet = all(line.is_quiet for stretch in self.lines for line in stretch.members)
        return self.is_asked_alike and not is_cut_off and are_quiet


class Layout(NamedTuple):
    first: Line | None
    turns: list[Stretch[Block]]
    counts: Counter[str]
    """The differences, by their status."""
    tolerated: int


def lay_out(diff: Diff) -> Layout:
    lines: dict[int, list[Line]] = {}
    for row in diff.rows:
        lines.setdefault(row.turn, []).append(_line(row, diff))
    turns = itertools.zip_longest(diff.golden.turns, diff.run.turns)
    blocks = [
        Block(number, golden, run, _line_stretches(lines.get(number, [])))
        for number, (golden, run) in enumerate(turns, 1)
    ]
    first, differences = diff.first_divergence, diff.differences
    return Layout(
        _line(first, diff) if first else None,
        _stretches(blocks, lambda block: block.is_quiet, 2),
        Counter(row.status for row in differences),
        sum(row.tolerated is True for row in differences),
    )


def _line(row: Row, diff: Diff) -> Line:
    return Line(row, _call(diff.golden, row.golden_index), _call(diff.run, row.run_index))


def _call(run: Run, index: int | None) -> ToolCall | None:
    return None if index is None else run.tool_calls[index]


def _line_stretches(lines: list[Line]) -> list[Stretch[Line]]:
    return _stretches(lines, lambda each: bool(each.row.tool) and each.is_quiet, _FEWEST_FOLDED)


def _stretches(items: list[T], is_quiet: Callable[[T], bool], fewest: int) -> list[Stretch[T]]:
    groups = [(quiet, list(group)) for quiet, group in itertools.groupby(items, is_quiet)]
    return [Stretch(quiet and len(group) >= fewest, group) for quiet, group in groups]


def _tone(tolerated: bool | None) -> str:
    return {True: "tolerated", False: "wrong", None: "differs"}[tolerated]


# How a report is set out. What went wrong comes first.

_ORDER = {"fail": 0, "error": 1, "pass": 2}


class Entry(NamedTuple):
    anchor: str
    """Its id on a page. No recorded text goes into it."""
    status: str
    trial: Trial


class Cell(NamedTuple):
    scores: Report
    entries: list[Entry]


class Grid(NamedTuple):
    models: dict[str | None, Report]
    """Each column's scores, by the override that it ran with."""
    scenarios: dict[str, list[Cell | None]]


def worst_first(report: Report) -> list[Entry]:
    entries = [Entry(f"trial-{n}", t.verdict.status, t) for n, t in enumerate(report.trials, 1)]
    return sorted(entries, key=lambda entry: _ORDER[entry.status])


def grid_of(report: Report) -> Grid:
    models = report.by(lambda trial: trial.requested_model)
    groups: dict[str, dict[str | None, list[Entry]]] = {}
    for entry in worst_first(report):
        row = groups.setdefault(entry.trial.scenario, {})
        row.setdefault(entry.trial.requested_model, []).append(entry)
    return Grid(models, {name: [_cell(row.get(m)) for m in models] for name, row in groups.items()})


def _cell(entries: list[Entry] | None) -> Cell | None:
    return Cell(Report(tuple(entry.trial for entry in entries)), entries) if entries else None
