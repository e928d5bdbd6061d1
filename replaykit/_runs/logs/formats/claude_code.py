"""The sessions that Claude Code and the Claude Agent SDK write, an entry a line.

An entry wraps one of Anthropic's messages, or is bookkeeping. A response is split over several
entries, each of which repeats its usage. A subagent's entries stand among those of the session.
"""

from typing import Any

from replaykit._runs.logs.events import LeftOut
from replaykit._runs.logs.fields import first, tables
from replaykit._runs.replies import content_text

# What the program writes in the user's name.
_NOT_TYPED = ("<command-", "<local-command-", "[Request interrupted")


def fits(entries: list[Any]) -> bool:
    """Whether these are a session's entries."""
    return any(_is_message(entry) for entry in tables(entries))


def sessions(entries: list[Any]) -> list[list[Any]]:
    """The messages of each session."""
    by_session: dict[str, list[Any]] = {}
    counted: set[str] = set()
    for entry in filter(_is_message, tables(entries)):
        messages = by_session.setdefault(str(first(entry, "session_id")), [])
        message = entry["message"]
        if entry.get("isSidechain") or entry.get("parent_tool_use_id"):
            messages.append(LeftOut("what a subagent did inside the call that started it"))
        elif entry.get("isMeta") or entry.get("isCompactSummary"):
            continue
        elif entry["type"] == "user":
            if not content_text(message.get("content")).startswith(_NOT_TYPED):
                messages.append(message)
        elif message.get("id") and str(message["id"]) in counted:
            messages.append({**message, "usage": None})
        else:
            counted.add(str(message.get("id")))
            messages.append(message)
    return list(by_session.values())


def _is_message(entry: dict[str, Any]) -> bool:
    return entry.get("type") in ("user", "assistant") and isinstance(entry.get("message"), dict)
