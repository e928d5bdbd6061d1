"""A row of promptfoo's CSV of tests, as the keys of a written scenario.

Its own columns start with two underscores, and each other column is a variable for a prompt that
the file does not hold. An `__expected` cell is an assertion, `TYPE: VALUE`, or else the very reply.
Those on the reply's text become patterns, and those for a model become rubrics. Code never runs.
"""

import re
from typing import Any

from replaykit._authoring.importing.cases import Case, listed
from replaykit._authoring.importing.tables import Row, Table
from replaykit._errors import UsageError

NAME = "__description"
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


def read_case(row: Row) -> Case:
    """A test."""
    variables = {name: row.cells[name] for name in _variables(list(row.cells)) if row.cells[name]}
    if not variables:
        raise UsageError("It has no message.")
    message = "\n".join(f"{name}: {value}" for name, value in variables.items())
    if len(_variables(list(row.cells))) == 1:
        [message] = variables.values()
    criteria, tags, notes = [], [], []
    for column, cell in row.cells.items():
        if column.startswith("__metadata:"):
            tags += listed(cell)
        elif column.startswith("__expected") and cell:
            try:
                criteria.append(_criterion(cell))
            except UsageError as error:
                notes.append(str(error))
    around = [row.cells.get("__prefix"), message, row.cells.get("__suffix")]
    keys = {"message": " ".join(filter(None, around)), "criteria": criteria, "tags": tags}
    return Case(keys, notes)


def table_notes(table: Table) -> list[str]:
    """How the messages were made, and which columns are not read."""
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
    prefix, _, value = assertion.partition(":")
    kind = re.sub(r"\([\d.]+\)$", "", prefix).removeprefix("not-")
    is_negated, value = prefix.startswith("not-"), value.strip()
    if kind in _RUBRICS and value:
        text = _RUBRICS[kind].format(value)
        return {"kind": "rubric", "text": f"This must not hold: {text}" if is_negated else text}
    if _ON_TEXT.fullmatch(kind) and value:
        pattern = _pattern(kind, value)
    elif _OTHERS.fullmatch(kind):
        raise UsageError(f"left out its `{kind[:40]}` assertion, which has no criterion here.")
    else:
        pattern, is_negated = _pattern("equals", assertion), False
    if is_negated:
        return {"kind": "output", "avoids": [{"matches": pattern}]}
    return {"kind": "output", "matches": pattern}


def _pattern(kind: str, value: str) -> str:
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
    """A space needs no backslash, and the pattern is for people to read."""
    return re.escape(text).replace("\\ ", " ")
