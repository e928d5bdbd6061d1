"""The format of what we store, and every step that brings an earlier one up to it.

Releases 0.1 and 0.2 wrote format 1. What they stored is migrated as it is loaded, so no other code
knows about them. A recording or a baseline changes only in memory, a `scenario.toml` on disk when
it is next edited, and the history when it is first opened. An export and the production database
hold recordings and scenario files, and need no step of their own.
"""

import itertools
import json
import math
import re
import sqlite3
from collections.abc import Callable, MutableMapping
from typing import Any

import attrs

from replaykit._errors import ScenarioError
from replaykit._remedies import Remedy
from replaykit._run.classes import name_of
from replaykit._run.encode import UploadName
from replaykit._run.model import Run, ToolCall, ToolInfo
from replaykit._run.tree import Tree, Typed
from replaykit.criteria._criterion import Criterion, table_fingerprint
from replaykit.criteria._verdict import END, Position

FORMAT = 2

Fields = dict[str, Any]
RecordStep = Callable[[str, Fields], None]
"""Given the name of a record's class, it changes the record's fields in place."""

_MOVED_CLASSES = {
    "replaykit._runs.encode:UploadName": name_of(UploadName),
    "replaykit._runs.values.encode:UploadName": name_of(UploadName),
}
_EVENTS = re.compile(r"\s*((data|event|id|retry):.*\r?\n|\{.*\}\r?\n\{)")
"""The start of server-sent events, or of a JSON object on each line."""


def require_format(version: object, source: object) -> None:
    """Raise unless this release can read that format."""
    if type(version) is not int or version < 1:
        raise ScenarioError(f"{source} must have format = {FORMAT}, not {version!r}.")
    if version > FORMAT:
        raise ScenarioError(
            f"{source} has format {version}, which is newer than this replaykit reads "
            f"({FORMAT}). Upgrade replaykit."
        )


# Scenario files and baselines


def migrate_scenario(document: MutableMapping[str, Any]) -> None:
    """Change the contents of a `scenario.toml` in place, be they plain data or tomlkit's."""
    if document.get("format") != 1:
        return
    document["format"] = 2
    # Recording always wrote this, so it was nobody's choice.
    if str(document.get("mode")).strip().lower() == "live":
        del document["mode"]
    for table in _tables_in(document.get("criteria")):
        _migrate_criterion(table)
    is_written = any(key in document for key in ("message", "payload"))
    if document.get("source", "recorded") == "recorded" and not is_written:
        outcome = {"kind": "outcome", "generated": table_fingerprint({"kind": "outcome"})}
        if "criteria" not in document:
            document["criteria"] = [outcome]
        elif isinstance(document["criteria"], list):
            document["criteria"].append(outcome)


def _migrate_criterion(table: MutableMapping[str, Any]) -> None:
    """Drop a criterion's `meaning`, and renew its mark if it is still as it was generated.

    The mark of an edited criterion stays, since it names the draft that this one stands in for.
    """
    is_unedited = table.get("generated") == _fingerprint(table)
    _drop_meaning(table)
    if is_unedited:
        table["generated"] = _fingerprint(table)


def marks_of(criterion: Criterion) -> set[str]:
    """Return the mark of a drafted criterion, and those that earlier releases gave the same draft.

    An edited criterion keeps the mark of its original, and stands in for any draft that has it.
    """

    def as_released(table: dict[str, Any], **meaning: int) -> dict[str, Any]:
        old = {key: value for key, value in table.items() if key != "only_args"}
        if "routes" in old:
            old["routes"] = [[as_released(each) | meaning for each in r] for r in old["routes"]]
        return old

    table = criterion.to_dict()
    return set(map(table_fingerprint, [table, as_released(table), as_released(table, meaning=2)]))


def _drop_meaning(table: MutableMapping[str, Any]) -> None:
    # Meaning 1 did not count the writes that tools make, so its bans do not list those allowed.
    # Meaning 2 left out those made through a wrapped client.
    meaning = table.pop("meaning", 1)
    if table.get("kind") == "no_other_writes" and table.get("nested", True):
        table["nested" if meaning == 1 else "clients"] = False
    routes = table.get("routes")
    for route in routes if isinstance(routes, list) else ():
        for inner in _tables_in(route):
            _drop_meaning(inner)


def _fingerprint(table: MutableMapping[str, Any]) -> str:
    keys = table.unwrap() if hasattr(table, "unwrap") else table  # It is tomlkit's, or plain.
    beside = ("generated", "enabled", "meaning")
    return table_fingerprint({key: value for key, value in keys.items() if key not in beside})


def _tables_in(items: Any) -> list[MutableMapping[str, Any]]:
    """Return the tables in a list. Whatever else is there is reported when the file is read."""
    return [each for each in items if isinstance(each, dict)] if isinstance(items, list) else []


def migrate_baseline(tables: dict[str, Any]) -> None:
    """Drop the fingerprints from a baseline of format 1, in place.

    They covered each criterion's `meaning`, so every scenario would now be called edited.
    """
    if tables.get("format") == 1:
        for table in _tables_in(list(tables.values())):
            for line in _tables_in(list(table.values())):
                line.pop("fingerprint", None)


# The history


def migrate_history(db: sqlite3.Connection) -> None:
    """Rewrite the trials of a history of format 1. The caller has added the missing tables."""
    for trial_id, text in db.execute("SELECT id, fields FROM trials").fetchall():
        # Release 0.1 wrote a bare Infinity, which SQLite's JSON functions refuse.
        trial = {"user": "scripted", **json.loads(text, parse_constant=str)}
        for check in trial["verdict"]["checks"]:
            for fault in check["faults"]:
                _migrate_fault(fault)
        db.execute("UPDATE trials SET fields = ? WHERE id = ?", [json.dumps(trial), trial_id])


def _migrate_fault(fault: Fields) -> None:
    """Give a fault of release 0.1 its position, its kind and its tool.

    Its position is a count of calls, and only its headline says whether it is about a call.
    """
    if isinstance(fault["position"], dict):
        return
    calls = float(fault["position"])
    if math.isinf(calls):
        position = END
    elif fault["subject"] == "reply":
        position, fault["kind"] = Position.reply(fault["turn"], int(calls)), "wrong reply"
    elif fault["subject"] == "missing call":
        position, fault["kind"] = Position.gap(int(calls)), "missing call"
    elif call := re.match(r"turn \d+, call \d+: (\S+)", fault["headline"]):
        position, fault["tool"] = Position.call(int(calls)), call[1]
        fault["kind"] = "wrong argument" if fault["mismatches"] else "other"
    else:
        position = Position.gap(int(calls))
    fault["position"] = attrs.asdict(position)


# Recordings


def record_migration(envelope: Fields, unpack: Callable[[bytes, RecordStep], Any]) -> RecordStep:
    """Return the step to apply to each record of a recording, in the order in which they end.

    Release 0.2 kept the fields that were new in it in a second part, `later`, by the number of
    their record. So a recording of format 1 without that part is from release 0.1.
    """
    if envelope["format"] == FORMAT:
        return _no_step
    if envelope.keys() - {"format", "run", "later"}:
        raise ValueError("a damaged key")
    later = dict(unpack(envelope["later"], _no_step)) if "later" in envelope else {}
    numbers = itertools.count(1)

    def migrate(name: str, fields: Fields) -> None:
        fields |= later.get(next(numbers), {})
        if name == "Typed":
            fields["cls"] = _MOVED_CLASSES.get(fields["cls"], fields["cls"])
        elif name == "Run":
            _migrate_run(fields, is_from_first_release=not later)

    return migrate


def _no_step(name: str, fields: Fields) -> None:
    """Leave a record as it is."""


def _migrate_run(run: Fields, is_from_first_release: bool) -> None:
    is_from_a_log = all(turn["arguments"] is None for turn in run["turns"])
    if is_from_first_release and not is_from_a_log:
        run |= {"is_from_first_release": True, "left_running": 0}
    run["unwrapped"] = [
        each.removeprefix("a connection to ").removeprefix("the child process ")
        for each in run.get("unwrapped", ())
    ]


def why_outdated(golden: Run, tool: str = "", is_late: bool = False) -> str | None:
    """Say why a golden must be recorded again, if the first release left out part of its work.

    No migration can bring back what was never recorded, and a right trial would fail without it.
    Some omissions show in the golden. Others show only when a trial calls a *tool*: by an operator
    such as `db[key] = value`, or after its last turn (*is_late*).
    """
    if not golden.is_from_first_release:
        return None
    if is_late:
        missing = f"calls after the last turn, such as this one to {tool}"
    elif tool.endswith("__") and not tool.endswith("__call__"):
        missing = f"a wrapped client's items, properties and operators, such as {tool}"
    elif any(_is_unread_stream(turn.reply) for turn in golden.turns):
        missing = "the reply in a streamed response"
    elif any(_runs_a_chain(call, golden) for call in golden.tool_calls):
        missing = "the calls inside a LangChain chain"
    else:
        return None
    return (
        f"the golden is from release 0.1, which did not record {missing}. {Remedy('record anew')}"
    )


def _is_unread_stream(reply: Tree) -> bool:
    """Check for a response that was stored without its body, or for events stored as one text."""
    if isinstance(reply, Typed):
        return reply.class_name.endswith(("StreamingResponse", "SourceResponse"))
    return isinstance(reply, str) and _EVENTS.match(reply) is not None


def _runs_a_chain(call: ToolCall, golden: Run) -> bool:
    """Check whether a call ran a whole chain. A retriever's `invoke` has a description."""
    is_run = call.name.rpartition(".")[2] in ("invoke", "ainvoke", "stream", "astream")
    description = golden.tools.get(call.name, ToolInfo()).description
    return is_run and {"input", "config"} <= call.arguments.keys() and not description
