"""Bring what an earlier release stored up to today's format, as it is loaded."""

import re
from collections.abc import MutableMapping
from typing import Any

from attrs import evolve

from replaykit._run.model import Run, ToolCall, ToolInfo
from replaykit._run.tree import Tree, Typed
from replaykit.criteria._criterion import table_fingerprint

_EVENTS = re.compile(r"\s*((data|event|id|retry):.*\r?\n|\{.*\}\r?\n\{)")
"""The start of server-sent events, or of a JSON object on each line."""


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


def _migrate_criterion(table: MutableMapping[str, Any]) -> None:
    """Drop a criterion's `meaning`, and renew its mark if it is still as it was generated.

    The mark of an edited criterion stays, since it names the draft that this one stands in for.
    """
    is_unedited = table.get("generated") == _fingerprint(table)
    _drop_meaning(table)
    if is_unedited:
        table["generated"] = _fingerprint(table)


def _drop_meaning(table: MutableMapping[str, Any]) -> None:
    # Meaning 1 did not count the writes that tools make, so its bans do not list those allowed.
    if table.pop("meaning", 1) == 1 and table.get("kind") == "no_other_writes":
        table["nested"] = False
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


def migrate_run(run: Run, is_from_first_release: bool) -> Run:
    """Return a run of format 1 as today's would be."""
    if is_from_first_release and any(turn.arguments is not None for turn in run.turns):  # No log.
        return evolve(run, is_from_first_release=True, left_running=0)
    unwrapped = [
        each.removeprefix("a connection to ").removeprefix("the child process ")
        for each in run.unwrapped
    ]
    return evolve(run, unwrapped=tuple(unwrapped))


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
        f"the golden is from release 0.1, which did not record {missing}. "
        "Record it again: replaykit record NAME --force"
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
