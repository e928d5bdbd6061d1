"""Gemini's `contents`, and the steps of its Interactions API.

A part of a content has no type. The API spells its keys in camel case, and the SDK's dumps in
snake case, with every key that is not set as null.
"""

from typing import Any

from replaykit._runs.logs.events import Answered, Attached, Called, Message, Part, run_by_provider
from replaykit._runs.logs.fields import as_list, first, result_of
from replaykit._runs.traffic import Json

_STEP_ROLES = {"user_input": "user", "model_output": "assistant", "system_input": "system"}
_RUN_BY_PROVIDER = (
    "code_execution",
    "file_search",
    "google_maps",
    "google_search",
    "mcp_server_tool",
    "processing",
    "retrieval",
    "tool_search",
    "url_context",
)
# A response must be an object, so SDKs put any other result under one of these keys.
_WRAPPERS = ("result", "output", "return_value")


def read_message(message: Json) -> Message | None:
    """A message that has parts in place of content, or a step that has no role."""
    if isinstance(message.get("parts"), list | dict):
        return Message(message.get("role"), as_list(message["parts"]))
    if role := _STEP_ROLES.get(str(message.get("type"))):
        return Message(role, as_list(message.get("content")))
    return None


def read_block(part: Json, kind: str) -> list[Part] | None:
    """Any part but one of plain text."""
    if kind:
        return _step(part, kind)
    if call := first(part, "function_call"):
        return [Called(call.get("id"), call["name"], call.get("args") or {})]
    if response := first(part, "function_response"):
        return [function_response(response)]
    if first(part, "inline_data", "file_data"):
        return [Attached("a file")]
    if first(part, "executable_code"):
        return [run_by_provider("code_execution")]
    if hosted := first(first(part, "tool_call"), "tool_type"):
        return [run_by_provider(hosted)]
    if first(part, "code_execution_result", "tool_response") or part.get("thought"):
        return []
    if first(part, "thought_signature") and not part.get("text"):
        return []
    return None


def function_response(response: Json) -> Answered:
    """What the tool itself returned."""
    result: Any = response.get("response")
    if isinstance(result, dict) and len(result) == 1 and next(iter(result)) in _WRAPPERS:
        [result] = result.values()
    return Answered(response.get("id"), result, response.get("name"))


def _step(step: Json, kind: str) -> list[Part] | None:
    if kind == "function_result":
        result, failed = result_of(step.get("result")), step.get("is_error") is True
        return [Answered(step.get("call_id"), result, step.get("name"), failed)]
    tool, _, side = kind.rpartition("_")
    if tool in _RUN_BY_PROVIDER:
        return [run_by_provider(step.get("name") or tool)] if side == "call" else []
    return None
