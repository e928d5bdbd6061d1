"""A row of a table of cases, as the keys of a written scenario."""

import re
from typing import Any

from attrs import field, frozen

from replaykit._authoring.importing.tables import COLUMNS, Row, Table
from replaykit._errors import UsageError, suggestion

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
    """A row with our own columns."""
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
        "expected_tools": listed(cells.get("expected_tools", ""), r"[,;|\s]"),
        "set": set_,
        "tags": listed(cells.get("tags", "")),
        "criteria": [{"kind": "rubric", "text": text} for text in rubrics],
    }
    return Case(keys)


def table_notes(table: Table) -> list[str]:
    """What became of each column that is not one of ours."""
    notes = []
    for column in table.columns:
        if _ANSWER_COLUMN.fullmatch(column):
            notes.append(
                f"the column {column!r} became a rubric that the reply agrees with it, so a "
                "replay needs a judge."
            )
        elif column not in COLUMNS:
            notes.append(f"left out the column {column[:40]!r}. {suggestion(column, COLUMNS)}")
    return notes


def listed(cell: str, separator: str = r"[,;|\n]") -> list[str]:
    """The items in a cell, which may also be written as a list in JSON or Python."""
    items = (item.strip(" \t[]\"'") for item in re.split(separator, cell))
    return [item for item in items if item]
