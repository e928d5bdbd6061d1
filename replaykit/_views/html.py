"""Runs, diffs and reports as HTML, for notebooks, for report files and for the Evals page.

The macros in `templates/` do the drawing, and this file prepares what they draw: recorded values,
cut into a preview and a part that unfolds; a diff, with its quiet stretches folded; and a report,
with its failures first. Recorded text is always escaped, and a page runs no script.
"""

import base64
import functools
import hashlib
import itertools
import json
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from importlib.resources import files
from typing import Any, Generic, NamedTuple, TypeVar

from jinja2 import Environment, PackageLoader, StrictUndefined, Template
from markupsafe import Markup, escape

from replaykit._run.model import Run, ToolCall, Turn
from replaykit._run.text import adaptive_mark, split_traceback
from replaykit._run.tree import Plain, plain, text_of
from replaykit._suite.changes import shape_changes
from replaykit._suite.project import Project
from replaykit._suite.report import Report
from replaykit._suite.scenario import Scenario
from replaykit._suite.trial import Trial
from replaykit._text.facts import is_empty, same, show
from replaykit._text.prose import Span, abridged, compare_prose, is_table_line, merged
from replaykit._views.causes import Causes, remarks
from replaykit.criteria._diff import MOST_FILES, Diff, Row, parts
from replaykit.criteria._verdict import Fault

_KINDS = {Run: "run", Scenario: "scenario", Diff: "diff", Trial: "trial", Report: "report"}


def draw(thing: object) -> str:
    """Return a fragment for a notebook, with styles that reach nothing around it."""
    kind = next(name for cls, name in _KINDS.items() if isinstance(thing, cls))
    return environment().get_template("fragment.html").render(kind=kind, thing=thing)


def report_page(report: Report, project: Project | None = None) -> str:
    """Return a page that needs no other file, and may load none."""
    return environment().get_template("report_page.html").render(report=report, project=project)


# The templates, set up so that recorded text stays text.

# Control characters, and those that reorder or hide text. Joiners stay, for scripts and emoji.
_INVISIBLE = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u061c\u200b\u200e\u200f\u2028-\u202e\u2060\u2066-\u2069"
    "\ud800-\udfff\ufeff\U000e0000-\U000e007f]"
)


@functools.cache
def environment() -> Environment:
    """Return the templates. To add your own, take an `overlay` with a `ChoiceLoader`."""
    templates = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        finalize=_visible,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    templates.template_class = _Page
    css = files(__package__).joinpath("templates/style.css").read_text(encoding="utf-8")
    digest = base64.b64encode(hashlib.sha256(css.encode()).digest()).decode()
    templates.globals.update(
        stylesheet=Markup(css),
        stylesheet_hash=f"sha256-{digest}",
        has_room_for=_has_room_for,
        lay_out=lay_out,
        MOST_FILES=MOST_FILES,
        causes_of=Causes,
        remarks_on=remarks,
        grid_of=grid_of,
        worst_first=worst_first,
    )
    templates.filters.update(
        plain=plain,
        adaptive_mark=adaptive_mark,
        quoted=show,
        blocks=_blocks,
        as_prose=prose,
        quoted_in=quoted_in,
        as_data=data,
        as_code=code,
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
    """Return a value that a template prints, with its invisible characters spelt out."""
    if isinstance(value, Markup):
        return value
    text = str(value)
    if text.isprintable():
        return text
    return _INVISIBLE.sub(lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))


# A long run has far more text than a browser can take, so a page has limited room for the text that
# unfolds. The values that merely give context have a room of their own, or they would crowd out
# those that show what went wrong.

_ROOM_BYTES = 2_000_000
_room_used: ContextVar[Counter[str]] = ContextVar("replaykit.room_used")


class _Page(Template):
    """A template that starts with empty rooms each time that it is rendered."""

    def render(self, *args: Any, **kwargs: Any) -> str:
        token = _room_used.set(Counter())
        try:
            return super().render(*args, **kwargs)
        finally:
            _room_used.reset(token)


def _has_room_for(value: "Value", room: str) -> bool:
    """Return whether the page can still hold a value unfolded, and if so count it in."""
    used = _room_used.get()
    if used[room] >= _ROOM_BYTES:
        return False
    used[room] += sum(len(escape(_visible(span.text)).encode()) for span in value.spans)
    return True


# Recorded values, cut into the pieces that are shown, highlighted or folded away.

_DATA_SHOWN = 130
_PROSE_SHOWN, _LINES_SHOWN = 400, 6
_EDIT_SHOWN, _REWORDING_SHOWN, _CHANGED_LINES_SHOWN = 1000, 2000, 30
_SLACK = 8
"""The room that the button to unfold a value would take."""
_MOST_KEPT = 20_000
"""The characters of one value that a page holds, folded or not."""


class Value(NamedTuple):
    """A recorded value, ready to be drawn."""

    spans: list[Span]
    preview: list[Span] | None = None
    """What stands for a long value until it is unfolded."""
    length: int = 0
    is_prose: bool = False
    is_quoted: bool = False
    """Whether its marks are the judge's quotation, and not what differs."""

    @property
    def left_out(self) -> int:
        """The characters that are not there even when it is unfolded."""
        return max(self.length - _MOST_KEPT, 0)


def prose(value: Plain) -> Value:
    """Prepare a message or a reply, which is there to be read. It keeps its lines."""
    if not isinstance(value, str):
        return data(value)
    return _folded_prose([Span(value)], _PROSE_SHOWN, _LINES_SHOWN)


def quoted_in(value: Plain, faults: Iterable[Fault]) -> Value | None:
    """Prepare a text with the words marked that the judge has quoted. None if it lacks them."""
    for quote in filter(None, (fault.quote.strip("\"'. …") for fault in faults)):
        if isinstance(value, str) and (found := re.search(re.escape(quote), value, re.IGNORECASE)):
            before, after = value[: found.start()], value[found.end() :]
            spans = merged([Span(before), Span(found[0], True), Span(after)])
            shown = _folded_prose(spans, _EDIT_SHOWN, _CHANGED_LINES_SHOWN, is_edit=True)
            return shown._replace(is_quoted=True)
    return None


def data(value: Plain, most: int = _DATA_SHOWN) -> Value:
    """Prepare a result or an argument. If it is long, its preview is one line."""
    text = text_of(value) or '""'
    if isinstance(value, dict | list) and _DATA_SHOWN < len(text) < _MOST_KEPT / 4:
        whole = json.dumps(value, ensure_ascii=False, indent=2)
        return Value(_cut([Span(whole)], _MOST_KEPT), _cut([Span(text)], most), len(whole))
    return _folded_data(Span(text), most)


def code(text: str) -> Value:
    """Prepare a patch or a command's output. It keeps its lines, and more of them are shown."""
    shown = _folded_prose([Span(text)], _REWORDING_SHOWN, _CHANGED_LINES_SHOWN)
    return shown._replace(is_prose=False)


def other_inputs(turn: Turn) -> dict[str, Plain]:
    """Return what the agent was given beside the message."""
    given = turn.plain_input.items() if turn.message else ()
    return {name: each for name, each in given if each != turn.message and not is_empty(each)}


def arguments(call: ToolCall) -> Value:
    """Prepare a call's arguments, on one line and without those left at their defaults."""
    given = [
        f"{name}={json.dumps(value, ensure_ascii=False)}"
        for name, value in call.plain_args.items()
        if name not in call.defaults
    ]
    return _folded_data(Span(f"({', '.join(given)})"), _DATA_SHOWN)


def _contrasted(old: Plain, new: Plain) -> tuple[Value | None, Value | None]:
    """Prepare two values with what differs marked: the words of a text, or else all of it."""
    if not (isinstance(old, str) and isinstance(new, str) and old and new):
        return _marked(old), _marked(new)
    passages = compare_prose(old, new)
    before = merged([span for passage in passages for span in passage.old])
    after = merged([span for passage in passages for span in passage.new])
    is_edit = any(passage.kind != "reworded" for passage in passages)
    limits = _EDIT_SHOWN if is_edit else _REWORDING_SHOWN, _CHANGED_LINES_SHOWN
    return _folded_prose(before, *limits, is_edit), _folded_prose(after, *limits, is_edit)


def _blocks(spans: list[Span]) -> Iterator[tuple[bool, list[Span]]]:
    """Split prose into its tables and the text between. Yield whether each part is a table."""
    lines: list[list[Span]] = [[]]
    for span in spans:
        for piece in span.text.splitlines(keepends=True):
            lines[-1].append(Span(piece, span.is_marked))
            if piece.endswith("\n"):
                lines.append([])

    def has_columns(line: list[Span]) -> bool:
        return len(lines) > 1 and is_table_line("".join(span.text for span in line))

    for is_table, group in itertools.groupby(lines, has_columns):
        yield is_table, merged([span for line in group for span in line])


def counted(count: int, noun: str) -> str:
    """Return a count with its noun, as in `3 turns`."""
    return f"{count:,} {noun}{'s' * (count != 1)}"


def percent(share: float) -> str:
    """Format a share. Only all is 100%, and only none is 0%."""
    if 0 < share < 0.01 or 0.99 < share < 1:
        return f"{min(max(share, 0.001), 0.999):.1%}"
    return f"{share:.0%}"


def dollars(cost: float) -> str:
    return f"${cost:.4f}" if 0 < cost < 0.1 else f"${cost:,.2f}"


def duration(seconds: float) -> str:
    return f"{seconds * 1000:.0f} ms" if seconds < 1 else f"{seconds:,.1f} s"


def _marked(value: Plain) -> Value | None:
    """Prepare a value with all of it highlighted, or return None if there is none."""
    if value is None:
        return None
    return _folded_data(Span(json.dumps(value, ensure_ascii=False), True), _PROSE_SHOWN)


def _folded_data(span: Span, most: int) -> Value:
    """Return data as it is or, if it is long, with its start on one line as a preview."""
    if len(span.text) <= most + _SLACK and span.text.count("\n") < _LINES_SHOWN:
        return Value([span])
    flat = Span(re.sub(r"\s+", " ", span.text[: most * 4]), span.is_marked)
    return Value(_cut([span], _MOST_KEPT), _cut([flat], most), len(span.text))


def _folded_prose(spans: list[Span], most: int, most_lines: int, is_edit: bool = False) -> Value:
    """Return prose as it is or, if it is long, with a preview: its start, or its edited parts."""
    text = "".join(span.text for span in spans)
    if len(text) <= most + _SLACK and text.count("\n") < most_lines:
        return Value(spans, is_prose=True)
    brief = list(map(abridged, spans)) if is_edit else spans
    first_lines = "".join(span.text for span in brief)[:most].split("\n")[:most_lines]
    preview = _cut(brief, len("\n".join(first_lines)))
    return Value(_cut(spans, _MOST_KEPT), preview, len(text), is_prose=True)


def _cut(spans: list[Span], room: int) -> list[Span]:
    """Return the first *room* characters of some spans, with an ellipsis if there were more."""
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
    """Neighbouring items that are all shown, or are folded away together."""

    is_folded: bool
    members: list[T]


class Field(NamedTuple):
    """One argument, or one part of a reply, on both sides."""

    path: str
    golden: Value | None
    run: Value | None
    tone: str


class Line(NamedTuple):
    """A row of a diff, with the calls that it is about."""

    row: Row
    golden: ToolCall | None
    run: ToolCall | None

    @property
    def tone(self) -> str:
        """How it is coloured: `same`, `tolerated`, `wrong` or `differs`."""
        is_same = self.row.status == "same" and not self.row.faults
        return "same" if is_same else _tone(self.row.tolerated)

    @property
    def is_quiet(self) -> bool:
        """Whether it may be folded away. A call with another error or shape of result may not."""
        if self.golden and self.run:
            if self.golden.error != self.run.error:
                return False
            if shape_changes(self.golden.plain_result, self.run.plain_result):
                return False
        return self.tone == "same"

    @property
    def fields(self) -> list[Stretch[Field]]:
        """Each argument or part of the reply on both sides, with the unchanged ones folded."""
        before, after = parts(self.row.golden), parts(self.row.run)
        changes = {change.path: change for change in self.row.changes}
        fields = []
        for path, value in (before | after).items():
            if quoted := quoted_in(after.get(path), self.row.faults):
                old_text = before.get(path)
                fields.append(Field(path, prose(old_text) if old_text else None, quoted, "wrong"))
            elif change := changes.get(path):
                sides = _contrasted(change.golden, change.run)
                fields.append(Field(path, *sides, _tone(change.tolerated)))
            else:
                # An item that only moved along its list was at another path before.
                old = data(before.get(path) if same(before.get(path), value) else value)
                fields.append(Field(path, old, data(value), "same"))
        return _stretches(fields, lambda field: field.tone == "same", _FEWEST_FOLDED)


class Block(NamedTuple):
    """One turn of a diff: both sides of it, and its rows."""

    number: int
    golden: Turn | None
    run: Turn | None
    lines: list[Stretch[Line]]

    @property
    def has_same_message(self) -> bool:
        """Whether the user said the same on both sides."""
        return not self.golden or not self.run or self.golden.message == self.run.message

    @property
    def is_quiet(self) -> bool:
        """Whether the turn may be folded away, as nothing in it differs or went wrong."""
        is_cut_off = any(not t or t.error or t.partial for t in (self.golden, self.run))
        are_quiet = all(line.is_quiet for stretch in self.lines for line in stretch.members)
        return self.has_same_message and not is_cut_off and are_quiet


class Layout(NamedTuple):
    """A whole diff, with the line at which it first diverges."""

    first: Line | None
    turns: list[Stretch[Block]]
    counts: Counter[str]
    """The differences, by their status."""
    tolerated: int


def lay_out(diff: Diff) -> Layout:
    """Group a diff's rows by turn, and fold the stretches in which nothing of note happens."""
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
    """Group the items, and fold each run of at least *fewest* quiet ones."""
    groups = [(quiet, list(group)) for quiet, group in itertools.groupby(items, is_quiet)]
    return [Stretch(quiet and len(group) >= fewest, group) for quiet, group in groups]


def _tone(tolerated: bool | None) -> str:
    """Return the colour class for a difference, by whether the criteria tolerate it."""
    return {True: "tolerated", False: "wrong", None: "differs"}[tolerated]


# How a report is set out. What went wrong comes first.

_ORDER = {"fail": 0, "error": 1, "pass": 2}


class Entry(NamedTuple):
    """A trial in a report."""

    anchor: str
    """Its id on a page. No recorded text goes into it."""
    status: str
    trial: Trial


class Cell(NamedTuple):
    """The trials of one scenario with one model."""

    scores: Report
    entries: list[Entry]


class Grid(NamedTuple):
    """Scenarios down, and models across."""

    models: dict[str | None, Report]
    """Each column's scores, by the override that it ran with."""
    scenarios: dict[str, list[Cell | None]]


def worst_first(report: Report) -> list[Entry]:
    """Return the failed trials, then those that errored, then those that passed."""
    entries = [Entry(f"trial-{n}", t.verdict.status, t) for n, t in enumerate(report.trials, 1)]
    return sorted(entries, key=lambda entry: _ORDER[entry.status])


def grid_of(report: Report) -> Grid:
    """Arrange a report's trials by scenario and model."""
    models = report.by(lambda trial: trial.requested_model)
    groups: dict[str, dict[str | None, list[Entry]]] = {}
    for entry in worst_first(report):
        row = groups.setdefault(entry.trial.scenario, {})
        row.setdefault(entry.trial.requested_model, []).append(entry)
    return Grid(models, {name: [_cell(row.get(m)) for m in models] for name, row in groups.items()})


def _cell(entries: list[Entry] | None) -> Cell | None:
    return Cell(Report(tuple(entry.trial for entry in entries)), entries) if entries else None
