"""Read a table of cases from CSV, as a spreadsheet saves it.

Spreadsheets choose their own separator, and people put titles above a table and gaps into it. So
the header is found by what it says: it is the row, under whichever separator, that names the most
of our columns. Each row below it that is not empty is a case.
"""

import csv
import io
import itertools
import re
from typing import Any

from attrs import evolve, field, frozen

from replaykit._errors import UsageError, suggestion
from replaykit._llm.content import as_list, decoded, first
from replaykit._logs.files import WHAT_WE_READ
from replaykit._run.tree import text_of

COLUMNS = ("name", "message", "rubric", "expected_tools", "set", "tags")
_SEPARATORS = ",;\t|"
_MOST_TITLE_ROWS = 30


@frozen
class Row:
    """A row below the header."""

    place: str
    """Where it is in the file, in words."""
    cells: dict[str, str]
    """By column, without the space around them."""
    has_extra_cells: bool


@frozen
class Table:
    """A header, and the rows below it."""

    columns: list[str]
    rows: list[Row]

    @property
    def is_promptfoo(self) -> bool:
        """Whether it has one of promptfoo's own columns."""
        return any(column.startswith("__") for column in self.columns)

    @property
    def is_deepeval(self) -> bool:
        """Whether it has deepeval's columns in place of ours."""
        return _is_deepevals(self.columns)


def read_table(text: str, source: str) -> Table:
    """Read a table of cases. If there is none, the UsageError says what the text seems to be."""
    headers = [(separator, _header(text, separator)) for separator in _SEPARATORS]
    if not any(header for _, header in headers):
        raise UsageError(_no_table(text, source))

    def fit(candidate: tuple[str, list[str]]) -> tuple[int, int]:
        separator, header = candidate
        overflows = sum(len(cells) > len(header) for cells in _first_rows(text, separator))
        return _count_known(header), -overflows

    separator, columns = max(headers, key=fit)
    for column in filter(None, columns):
        if columns.count(column) > 1:
            raise UsageError(f"{source} has two columns named {column!r}. Rename or remove one.")
    rows, is_below = [], False
    for line, cells in _rows(text, separator, source):
        if _names(cells) == columns:  # It may be repeated, as on each printed page.
            is_below = True
        elif is_below and any(cells):
            pairs = list(itertools.zip_longest(columns, cells, fillvalue=""))
            named = {column: cell for column, cell in pairs if column}
            rows.append(Row(f"line {line}", named, any(cells[len(columns) :])))
    return Table([column for column in columns if column], rows)


def _rows(text: str, separator: str, source: str) -> list[tuple[int, list[str]]]:
    """Parse every row strictly, and return each with the number of its first line."""
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=True)
    rows, line = [], 1
    try:
        for cells in reader:
            rows.append((line, [cell.strip() for cell in cells]))
            line = reader.line_num + 1
    except csv.Error as error:
        raise UsageError(
            f"{source}, line {line}, is not valid CSV: {error}. A cell in quotes must end with "
            "one, and a quote inside it must be doubled."
        ) from None
    return rows


def _first_rows(text: str, separator: str) -> list[list[str]]:
    """Return the first rows that are not empty, as they read under one separator."""
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    try:
        rows = (cells for cells in reader if any(map(str.strip, cells)))
        return list(itertools.islice(rows, _MOST_TITLE_ROWS))
    except csv.Error:  # A cell is too long, as a whole file is under the wrong separator.
        return []


def _header(text: str, separator: str) -> list[str]:
    """Return the row that is most like a header under one separator, if any is."""
    rows = map(_names, _first_rows(text, separator))
    headers = [
        row
        for row in rows
        if "message" in row or _is_deepevals(row) or any(map(_is_promptfoos, row))
    ]
    return max(headers, key=_count_known, default=[])


def _names(cells: list[str]) -> list[str]:
    """Normalise the cells of a header: ` Expected Tools ` is `expected_tools`."""
    return [re.sub(r"[\s-]+", "_", cell.strip().lower()) for cell in cells]


def _is_promptfoos(column: str) -> bool:
    return bool(re.fullmatch(r"__(expected\d*|description)", column))


def _count_known(header: list[str]) -> int:
    """Count the columns of a header that we know."""
    return sum(
        column in (*COLUMNS, *_DEEPEVAL_COLUMNS) or _is_promptfoos(column) for column in header
    )


def _no_table(text: str, source: str) -> str:
    """Word the error for a text in which no header was found."""
    if not text.strip():
        return f"{source} is empty."
    rows = max((_first_rows(text, separator)[:3] for separator in _SEPARATORS), key=_width)
    is_grid = len(rows) > 1 and all(len(cells) >= max(_width(rows), 2) for cells in rows)
    if not is_grid and not source.lower().endswith((".csv", ".tsv")):
        return f"{source} is in no format that replaykit reads. {WHAT_WE_READ}"
    widest = [cell.strip() for cell in max(rows, key=len, default=[]) if cell.strip()]
    hint = "Rename the column with the user's words to `message`."
    for cell in widest:
        if suggestion(cell, ["message"]).startswith("Did"):
            hint = f"Rename {cell!r} to `message`."
    columns = ", ".join(repr(cell[:24]) for cell in widest[:5]) + (
        " and more" if widest[5:] else ""
    )
    return f"{source} seems to be a table with the columns {columns}, and no `message`. {hint}"


def _width(rows: list[list[str]]) -> int:
    return max(map(len, rows), default=0)


# A row with our own columns, as the keys of a written scenario

NAME = "name"
_ANSWER_COLUMN = re.compile(
    r"expected|answer|reference|ideal|ground_truth"
    r"|(expected|reference|ideal)_(output|answer|response|reply)"
)


@frozen
class Case:
    """The keys of a scenario's file, and what could not be put into them."""

    keys: dict[str, Any]
    notes: list[str] = field(factory=list)


def read_case(row: Row) -> Case:
    """Read a row that has our own columns."""
    cells = row.cells
    if not cells["message"]:
        raise UsageError("It has no message.")
    set_ = cells.get("set", "").lower() or "happy"
    if set_ not in ("happy", "edge"):
        raise UsageError(f"Its set is {set_[:40]!r}. {suggestion(set_, ['happy', 'edge'])}")
    rubrics = [cells["rubric"]] if cells.get("rubric") else []
    for column, cell in cells.items():
        if cell and _ANSWER_COLUMN.fullmatch(column):
            rubrics.append(f"The reply agrees with this answer, in any wording: {cell}")
    keys = {
        "message": cells["message"],
        "expected_tools": _items_in(cells.get("expected_tools", ""), r"[,;|\s]"),
        "set": set_,
        "tags": _items_in(cells.get("tags", "")),
        "criteria": [{"kind": "rubric", "text": text} for text in rubrics],
    }
    return Case(keys)


def table_notes(table: Table) -> list[str]:
    """Say what became of each column that is not one of ours."""
    notes = []
    for column in table.columns:
        if _ANSWER_COLUMN.fullmatch(column):
            notes.append(
                f"the column {column!r} became a rubric, which requires the reply to agree with "
                "it. So a replay needs a judge."
            )
        elif column not in COLUMNS:
            notes.append(f"left out the column {column[:40]!r}. {suggestion(column, COLUMNS)}")
    return notes


def _items_in(cell: str, separator: str = r"[,;|\n]") -> list[str]:
    """Split a cell into its items. It may also be written as a list in JSON or Python."""
    items = (item.strip(" \t[]\"'") for item in re.split(separator, cell))
    return [item for item in items if item]


# A row of promptfoo's CSV of tests, as the keys of a written scenario
#
# Its own columns start with two underscores, and each other column is a variable for a prompt that
# the file does not hold. An `__expected` cell is an assertion, `TYPE: VALUE`, or else the very
# reply. Assertions on the reply's text become patterns, and those for a model become rubrics. An
# assertion that is code never runs.

PROMPTFOO_NAME = "__description"
_RUBRICS = {
    "llm-rubric": "{}",
    "grade": "{}",
    "g-eval": "{}",
    "model-graded-closedqa": "{}",
    "factuality": "The reply agrees with this: {}",
    "model-graded-factuality": "The reply agrees with this: {}",
    "similar": "The reply means much the same as this: {}",
}
_ON_TEXT = re.compile(r"i?contains(-all|-any)?|equals|regex|starts-with")
_OTHERS = re.compile(
    r"javascript|python|ruby|fn|eval|file|webhook|cost|latency|levenshtein|bleu|gleu|meteor"
    r"|classifier|moderation|guardrails|answer-relevance|finish-reason|word-count|perplexity.*"
    r"|(is|contains|context|rouge|trace|tool-call|conversation)-.+"
)


def read_promptfoo_case(row: Row) -> Case:
    """Read one of promptfoo's tests. An assertion that has no criterion becomes a note."""
    variables = {name: row.cells[name] for name in _variables(list(row.cells)) if row.cells[name]}
    if not variables:
        raise UsageError("It has no message.")
    message = "\n".join(f"{name}: {value}" for name, value in variables.items())
    if len(_variables(list(row.cells))) == 1:
        [message] = variables.values()
    criteria, tags, notes = [], [], []
    for column, cell in row.cells.items():
        if column.startswith("__metadata:"):
            tags += _items_in(cell)
        elif column.startswith("__expected") and cell:
            try:
                criteria.append(_criterion(cell))
            except UsageError as error:
                notes.append(str(error))
    around = [row.cells.get("__prefix"), message, row.cells.get("__suffix")]
    keys = {"message": " ".join(filter(None, around)), "criteria": criteria, "tags": tags}
    return Case(keys, notes)


def promptfoo_notes(table: Table) -> list[str]:
    """Say how the messages were made, and which columns are not read."""
    notes = []
    if len(_variables(table.columns)) > 1:
        notes.append(
            "the file does not hold promptfoo's prompt, so each message lists its row's variables."
        )
    read = ("__expected", "__description", "__metadata:", "__prefix", "__suffix")
    for column in table.columns:
        if column.startswith("__") and not column.startswith(read):
            notes.append(f"left out the column {column[:40]!r}.")
    return notes


def _variables(columns: list[str]) -> list[str]:
    return [column for column in columns if not column.startswith("__")]


def _criterion(assertion: str) -> dict[str, Any]:
    """Turn one of promptfoo's assertions into a criterion's table, or raise UsageError."""
    prefix, _, value = assertion.partition(":")
    kind = re.sub(r"\([\d.]+\)$", "", prefix).removeprefix("not-")
    is_negated, value = prefix.startswith("not-"), value.strip()
    if kind in _RUBRICS and value:
        text = _RUBRICS[kind].format(value)
        return {"kind": "rubric", "text": f"This must not hold: {text}" if is_negated else text}
    if _ON_TEXT.fullmatch(kind) and value:
        pattern = _pattern(kind, value)
    elif _OTHERS.fullmatch(kind):
        raise UsageError(
            f"left out its `{kind[:40]}` assertion, because replaykit has no criterion like it."
        )
    else:
        pattern, is_negated = _pattern("equals", assertion), False
    if is_negated:
        return {"kind": "output", "avoids": [{"matches": pattern}]}
    return {"kind": "output", "matches": pattern}


def _pattern(kind: str, value: str) -> str:
    """Return the regular expression for an assertion on the reply's text."""
    if kind == "regex":
        return value
    flags = "(?i)" if kind.startswith("i") else ""
    items = [_escaped(item.strip()) for item in value.split(",") if item.strip()]
    if kind.endswith("-any"):
        return flags + "|".join(items)
    if kind.endswith("-all"):
        return flags + r"\A" + "".join(rf"(?=[\s\S]*{item})" for item in items)
    if kind == "equals":
        return rf"\A\s*{_escaped(value)}\s*\Z"
    if kind == "starts-with":
        return rf"\A\s*{_escaped(value)}"
    return flags + _escaped(value)


def _escaped(text: str) -> str:
    """Escape a text for a pattern that people will read, so leave its spaces alone."""
    return re.escape(text).replace("\\ ", " ")


# deepeval's goldens and test cases, which it saves as CSV, JSON or JSON Lines.
#
# They are read as our own columns, but that the message is `input`, and that every one of the
# `expected_tools` must be called. What the agent once answered or retrieved is no expectation.

_DEEPEVAL_COLUMNS = ("expected_output", "actual_output", "expected_tools", "retrieval_context")


def deepeval_table(data: Any) -> Table | None:
    """Return deepeval's cases in JSON as the table that its CSV would be, or None if it is not."""
    cases = as_list(first(data, "goldens", "test_cases") or data)
    rows = []
    for number, case in enumerate(cases, 1):
        if not isinstance(case, dict) or not isinstance(case.get("input"), str | None):
            return None
        cells = {
            re.sub(r"(?<=[a-z])(?=[A-Z])", "_", key).lower(): ""
            if value is None
            else text_of(value).strip()
            for key, value in case.items()
        }
        rows.append(Row(f"case {number}", cells, has_extra_cells=False))
    table = Table(list(dict.fromkeys(column for row in rows for column in row.cells)), rows)
    return table if table.is_deepeval else None


def read_deepeval_case(row: Row) -> Case:
    """Return the scenario for a golden or a test case."""
    cell = row.cells.get("expected_tools", "")
    tools = decoded(cell) if isinstance(decoded(cell), list) else _items_in(cell)
    names = [first(tool, "name") or tool for tool in tools]
    if not all(isinstance(name, str) for name in names):
        raise UsageError("One of its expected tools has no name.")
    names = list(dict.fromkeys(names))
    case = read_case(evolve(row, cells={**row.cells, "message": row.cells.get("input", "")}))
    case.keys["expected_tools"] = names
    if len(names) > 1:
        case.keys["criteria"] += [{"kind": "calls", "tool": name} for name in names]
    if any(first(tool, "input_parameters") for tool in tools):
        case.notes.append("left out the arguments of its expected tools.")
    return case


def deepeval_notes(table: Table) -> list[str]:
    """Return what became of each column that holds anything."""
    used = [name for name in table.columns if any(row.cells.get(name) for row in table.rows)]
    known = [name for name in used if name in COLUMNS or _ANSWER_COLUMN.fullmatch(name)]
    notes = table_notes(Table(known, []))
    if others := [name[:40] for name in used if name not in (*known, "input")]:
        notes.append(f"left out {', '.join(others[:10])}, which no criterion here checks.")
    return notes


def _is_deepevals(columns: list[str]) -> bool:
    has_own_column = any(column in _DEEPEVAL_COLUMNS for column in columns)
    return has_own_column and "input" in columns and "message" not in columns
