"""pydantic-ai's messages, from `all_messages` or `all_messages_json`.

A message is a request or a response, and each of its parts has a `part_kind`. A structured answer
travels as a call to a tool that does not exist, so here it becomes the agent's reply.
"""

from typing import Any

from replaykit._runs.logs.events import (
    Answered,
    Attached,
    Called,
    Instructed,
    Message,
    Part,
    Said,
    run_by_provider,
)
from replaykit._runs.logs.fields import as_list, counted
from replaykit._runs.traffic import Json

# What the framework tells itself or the model. None of it is the user's or the agent's.
_ASIDES = ("thinking", "retry-feedback", "builtin-tool-return", "instruction", "capability")
_FAILURES = ("failed", "denied", "interrupted", "retried", "skipped")


def read_message(message: Json) -> Message | None:
    """A request or a response."""
    if message.get("kind") not in ("request", "response") or "parts" not in message:
        return None
    if message["kind"] == "response":
        usage = counted(message.get("model_name"), message.get("usage"))
        return Message("assistant", message["parts"], [*usage])
    instructions = message.get("instructions")
    parts: list[Part] = [Instructed(instructions)] if isinstance(instructions, str) else []
    return Message(None, message["parts"], parts)


def read_block(part: Json, kind: str) -> list[Part] | None:
    """A part."""
    kind, content = str(part.get("part_kind")), part.get("content")
    name, call_id = part.get("tool_name"), part.get("tool_call_id")
    if kind == "text":
        return [part["content"]]
    if kind == "user-prompt":
        return [piece for item in as_list(content) for piece in _prompt(item)]
    if kind == "system-prompt":
        return [Instructed(str(content))]
    if kind == "tool-call":
        return [call_or_answer(Called(call_id, part["tool_name"], part.get("args") or {}))]
    if kind in ("tool-return", "retry-prompt"):
        if not name or is_output_tool(name):
            return []
        failed = kind == "retry-prompt" or part.get("outcome") in _FAILURES
        return [Answered(call_id, content, name, failed)]
    if kind == "builtin-tool-call":
        return [run_by_provider(name)]
    if kind == "file":
        return [Attached("a file")]
    if kind.startswith(_ASIDES) or kind.endswith("-delta"):
        return []
    return None


def is_output_tool(name: Any) -> bool:
    """Whether that is the name under which the model gives a structured answer."""
    return name == "final_result" or str(name).startswith("final_result_")


def call_or_answer(call: Called) -> Called | Said:
    """The call, unless it is the agent's structured answer."""
    return Said(call.arguments) if is_output_tool(call.name) else call


def _prompt(item: Any) -> list[Part]:
    if isinstance(item, str):
        return [item]
    if item.get("kind") == "cache-point":
        return []
    return [item["content"]] if isinstance(item.get("content"), str) else [Attached("a file")]
