"""Read a table of cases from CSV, as a spreadsheet saves it.

Spreadsheets choose their own separator, and people put titles above a table and gaps into it. So
the header is found by what it says: it is the row, under whichever separator, that names the most
of our columns. Each row below it that is not empty is a case.
"""

import csv
import io
import itertools
import re

from attrs import frozen

from replaykit._errors import UsageError, suggestion
from replaykit._runs.logs.strangers import described_text, some

COLUMNS = ("name", "message", "rubric", "expected_tools", "set", "tags")
_SEPARATORS = ",;\t|"
_MOST_TITLE_ROWS = 30


@frozen
class Row:
    """A row below the header."""

    line: int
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


def read_table(text: str, source: str) -> Table:
    """Raises UsageError, saying what the text seems to be, if it holds no table of cases."""
    headers = [(separator, _header(text, separator)) for separator in _SEPARATORS]
    if not any(header for _, header in headers):
        raise UsageError(_no_table(text, source))

    def fit(candidate: tuple[str, list[str]]) -> tuple[int, int]:
        separator, header = candidate
        overflows = sum(len(cells) > len(header) for cells in _first_rows(text, separator))
        return _known(header), -overflows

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
            rows.append(Row(line, named, any(cells[len(columns) :])))
    return Table([column for column in columns if column], rows)


def _rows(text: str, separator: str, source: str) -> list[tuple[int, list[str]]]:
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
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    try:
        rows = (cells for cells in reader if any(map(str.strip, cells)))
        return list(itertools.islice(rows, _MOST_TITLE_ROWS))
    except csv.Error:  # A cell is too long, as a whole file is under the wrong separator.
        return []


def _header(text: str, separator: str) -> list[str]:
    rows = map(_names, _first_rows(text, separator))
    headers = [row for row in rows if "message" in row or any(map(_is_promptfoos, row))]
    return max(headers, key=_known, default=[])


def _names(cells: list[str]) -> list[str]:
    """` Expected Tools ` is `expected_tools`."""
    return [re.sub(r"[\s-]+", "_", cell.strip().lower()) for cell in cells]


def _is_promptfoos(column: str) -> bool:
    return bool(re.fullmatch(r"__(expected\d*|description)", column))


def _known(header: list[str]) -> int:
    return sum(column in COLUMNS or _is_promptfoos(column) for column in header)


def _no_table(text: str, source: str) -> str:
    if not text.strip():
        return f"{source} is empty."
    rows = max((_first_rows(text, separator)[:3] for separator in _SEPARATORS), key=_width)
    if not source.lower().endswith((".csv", ".tsv")):
        if what := described_text(text):
            return f"{source} seems to be {what}"
        if len(rows) < 2 or any(len(cells) < max(_width(rows), 2) for cells in rows):
            return f"{source} seems to be plain text. Give a log in JSON, or cases in CSV."
    widest = [cell.strip() for cell in max(rows, key=len, default=[]) if cell.strip()]
    hint = "Name the column that holds what the user says `message`."
    for cell in widest:
        if suggestion(cell, ["message"]).startswith("Did"):
            hint = f"Rename {cell!r} to `message`."
    return f"{source} seems to be a table with the columns {some(widest)}, and no `message`. {hint}"


def _width(rows: list[list[str]]) -> int:
    return max(map(len, rows), default=0)
