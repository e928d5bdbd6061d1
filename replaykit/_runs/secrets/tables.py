"""Recognise a secret by the name of its column: in CSV, in a Markdown table, or in SQL.

A column's name is put to the same test as a field's. In a text, a header is a line of short names
with a delimiter between them, and its rows are the lines after it that have as many cells.
"""

import csv
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from replaykit._runs.secrets.labels import is_blank, looks_like_password
from replaykit._runs.secrets.names import NO_SECRETS, NUMBER_VALUES, Names, is_secret
from replaykit._runs.secrets.shapes import Finding

_DELIMITERS = "|\t,;"
_LINE = re.compile(r"[^\n]*+\n|[^\n]++")
# A line that has a delimiter and no word that starts with a digit, other than `2fa`.
_WORDS_LINE = re.compile(
    r"""\n(?=[^\n|\t,;]*+[|\t,;])((?:[ \t"'|,;.#()/*`\ufeff-]++|[^\W\d]\w*+|2fa\w*+)++)(?=\r?\n)"""
)
_PAIR_LINE = re.compile(r"\n\|? ?\**([\w -]{3,40}?)\** *+[|\t,] *+`?([^\s|,`]++)`? *+\|?(?=\r?\n)")
_RULE = re.compile(r"[\s|:+=-]*-[\s|:+=-]*")
_COLUMN_NAME = re.compile(r"(?:[^\W\d]|2fa|#)[\w .#()/-]{0,40}|")
_PADDING = " \r\n*`'\"\ufeff"

_INSERT = re.compile(r"(?i)\binto\s++[^\s(]{1,200}+\s*+\(([^()]{1,4000}+)\)\s*+values\s*+(?=\()")
_SQL_TOKEN = re.compile(r"""'((?:[^'\\]|''|\\.)*+)'|"([^"]*+)"|(\d++)|[(),]|[^\s(),'"]++""")
_PARAMETER = re.compile(r"(?:(\w++)\W?\s*+=\s*+)?(?:\?|%s|\$\d++)|\w++")
_SELECT = re.compile(r"(?is)\s*+select\s++(?:distinct\s++)?(.{1,2000}?)\sfrom\s")


def by_column(text: str, names: Names) -> Iterator[Finding]:
    """Yield the secrets in the cells of a text's tables and INSERT statements."""
    if "\n" in text and any(delimiter in text for delimiter in _DELIMITERS):
        yield from _in_tables(text, names)
    if "(" in text and "values" in text.lower():
        position = 0
        while insert := _INSERT.search(text, position):
            position, columns = insert.end(), _column_list(insert[1])
            for index, start, position in _inserted_values(text, insert.end()):
                if index < len(columns):
                    yield from _in_cell(text, start, position, columns[index], names)


def is_header(cells: Sequence[Any]) -> bool:
    """Return whether a row is made of names, and is not itself a name beside its value."""
    if not all(isinstance(cell, str) and _COLUMN_NAME.fullmatch(cell) for cell in cells):
        return False
    return not (len(cells) == 2 and (looks_like_password(cells[1]) or "-" in cells[0]))


def _in_tables(text: str, names: Names) -> Iterator[Finding]:
    # With a newline on each side, every line is found alike, and is one character further on.
    padded, done = f"\n{text}\n", 0
    for line in _WORDS_LINE.finditer(padded):
        if line.start() < done:
            continue
        delimiter = next(each for each in _DELIMITERS if each in line[1])
        header = [cell.strip(_PADDING) for cell in line[1].split(delimiter)]
        secret = [n for n, name in enumerate(header) if names.secrecy(name) not in NO_SECRETS]
        if not secret or not is_header(header):
            continue
        above = padded[padded.rfind("\n", 0, line.start()) + 1 : line.start()].rstrip()
        is_row = above.count(delimiter) == len(header) - 1 and not above.endswith((":", "."))
        if is_row:  # As in a table that lists the names of columns.
            continue
        # Prose and code have commas too, with a space after each.
        is_loose = delimiter in ",;" and f"{delimiter} " in line[1]
        for spans in _rows(text, line.end() + line[0].endswith("\r"), delimiter, len(header)):
            done = spans[-1][1]
            for index in secret:
                start, end = spans[index]
                is_word = re.fullmatch(r"\S*\d\S*", text[start:end]) is not None
                if is_word or not is_loose:
                    yield from _in_cell(text, start, end, header[index], names)
    for pair in _PAIR_LINE.finditer(padded):
        is_named = names.secrecy(pair[1]) not in NO_SECRETS
        if is_named and (looks_like_password(pair[2]) or pair[2].isdigit()):
            yield from _in_cell(text, pair.start(2) - 1, pair.end(2) - 1, pair[1], names)


def _rows(text: str, start: int, delimiter: str, width: int) -> Iterator[list[tuple[int, int]]]:
    """Yield where the cells of each row are, up to the first line that is no row of this table."""
    end = start = start + text.startswith("\n", start)

    def lines() -> Iterator[str]:
        nonlocal start, end
        for line in _LINE.finditer(text, end):
            end = line.end()
            if _RULE.fullmatch(line[0]):
                start = end
            else:
                yield line[0]

    with suppress(csv.Error):
        for cells in csv.reader(lines(), delimiter=delimiter, skipinitialspace=True):
            if len(cells) != width:
                return
            spans = []
            for cell in cells:
                written = cell.strip(" `" if delimiter == "|" else " ")
                if text.find(written, start, end) < 0:
                    written = written.replace('"', '""')
                start = max(text.find(written, start, end), start)
                spans.append((start, start + len(written)))
                start += len(written)
            start = end
            yield spans


def _in_cell(text: str, start: int, end: int, column: str, names: Names) -> Iterator[Finding]:
    value, secrecy = text[start:end], names.secrecy(column)
    is_mark = is_blank(value) or value.lower() in ("-", "n/a", column.lower())
    if value.startswith("<secret:") or (is_secret(value, secrecy) and not is_mark):
        yield Finding(start, end, column, secrecy if secrecy in NUMBER_VALUES else None)


def _inserted_values(text: str, start: int) -> Iterator[tuple[int, int, int]]:
    """Yield the column, start and end of the first literal in each value after VALUES."""
    depth, index, last_index = 0, 0, None
    for token in _SQL_TOKEN.finditer(text, start):
        if token[0] in ("(", ")"):
            depth += 1 if token[0] == "(" else -1
        elif token[0] == "," and depth <= 1:
            index, last_index = (index + 1 if depth else 0), None
        elif depth <= 0 or token[0].lower() == "into":
            return
        elif token.lastindex and index != last_index:
            last_index = index
            yield index, *token.span(token.lastindex)


def parameter_columns(sql: str) -> list[str]:
    """Return the column that each positional parameter of a statement is for, or an empty name."""
    if not re.search(r"[?%$]", sql):
        return []
    if insert := _INSERT.search(sql):
        values = _split(sql[insert.end() + 1 :])
        pairs = zip(_column_list(insert[1]), values, strict=False)
        return [column for column, value in pairs if re.search(r"\?|%s|\$\d", value)]
    return [each[1] or "" for each in _PARAMETER.finditer(sql) if not each[0].isidentifier()]


def selected_columns(sql: str) -> list[str]:
    """Return the names of the columns that a SELECT statement lists."""
    select = _SELECT.match(sql)
    return _column_list(select[1]) if select else []


def _column_list(listed: str) -> list[str]:
    return [re.split(r"[\s.]", each.strip())[-1].strip('`"[]\\') for each in _split(listed)]


def _split(listed: str) -> list[str]:
    """Split at the commas that are outside quotes and brackets."""
    return re.findall(r"(?:'[^']*+'|\([^()]*+\)|[^,])++", listed)
