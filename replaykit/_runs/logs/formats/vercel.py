"""The Vercel AI SDK's messages: those for a model, and those that a chat page keeps.

A page's message holds each call together with its result, among its parts or, in older releases,
under `toolInvocations`.
"""

from typing import Any

from replaykit._runs.logs.events import Answered, Called, Message, Part, run_by_provider
from replaykit._runs.logs.fields import as_list, first, tables
from replaykit._runs.traffic import Json


def read_message(message: Json) -> Message | None:
    """A message whose calls or results another reader would not find."""
    content = message.get("content")
    if message.get("toolInvocations") and not message.get("parts"):
        return Message(message["role"], [*message["toolInvocations"], *as_list(content)])
    if message.get("role") == "tool" and any("toolCallId" in each for each in tables(content)):
        return Message("tool", as_list(content))
    return None


def read_block(part: Json, kind: str) -> list[Part] | None:
    """A call, a result, or both."""
    if kind == "step-start":
        return []
    part = part.get("toolInvocation") or part
    if "toolCallId" not in part:
        return None
    call_id, name = part["toolCallId"], part.get("toolName") or kind.removeprefix("tool-")
    if part.get("providerExecuted"):
        return [run_by_provider(name)]
    parts: list[Part] = []
    if kind != "tool-result":
        parts.append(Called(call_id, name, first(part, "input", "args") or {}))
    if part.get("errorText"):
        parts.append(Answered(call_id, part["errorText"], failed=True))
    elif "output" in part or "result" in part:
        result, failed = _result(first(part, "output", "result"))
        parts.append(Answered(call_id, result, failed=failed or part.get("isError") is True))
    return parts


def _result(output: Any) -> tuple[Any, bool]:
    """A model is given `{"type": "json", "value": ...}`, whose type also tells of a failure."""
    if isinstance(output, dict) and output.keys() == {"type", "value"}:
        return output["value"], str(output["type"]).startswith("error")
    return output, False
