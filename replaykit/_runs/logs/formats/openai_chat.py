"""OpenAI's Chat Completions, whose messages most other logs imitate.

A message has a role and content, and the assistant's has its calls beside that. The imitations
differ in how they spell a call, so this reader takes any message that no other format claims.
"""

from typing import Any

from replaykit._errors import UsageError
from replaykit._runs.logs.events import Answered, Called, Message, Part
from replaykit._runs.logs.fields import as_list, counted, first, result_of
from replaykit._runs.traffic import Json


def read_message(message: Json) -> Message:
    """A message with a role."""
    role, content = message["role"], message.get("content")
    if not isinstance(role, str):
        raise TypeError(role)
    if role.lower() in ("tool", "function"):
        return Message("tool", [], [tool_result(message)])
    if not isinstance(content, str | list | None):
        raise UsageError("has content that is neither text nor a list of blocks.")
    parts: list[Part] = [*calls_in(message), *counted(message.get("model"), message.get("usage"))]
    return Message(role, as_list(content or message.get("refusal")), parts)


def tool_result(message: Json) -> Answered:
    """The result that a tool's message holds."""
    call_id = first(message, "tool_call_id", "call_id")
    failed = message.get("is_error") is True or message.get("status") == "error"
    name = first(message, "name", "tool_name")
    return Answered(call_id, result_of(message["content"]), name, failed)


def calls_in(message: Json) -> list[Called]:
    """The calls beside a message's content."""
    calls = [_call(each) for each in as_list(first(message, "tool_calls"))]
    if legacy := first(message, "function_call"):
        calls.append(_call(legacy))
    # LangChain and LlamaIndex keep the provider's own fields here.
    if not calls and isinstance(message.get("additional_kwargs"), dict):
        return calls_in(message["additional_kwargs"])
    return calls


def _call(call: Any) -> Called:
    if custom := call.get("custom"):
        return Called(call.get("id"), custom["name"], {"input": custom["input"]})
    function = call.get("function") or call
    arguments = first(function, "arguments", "args", "input")
    return Called(call.get("id"), function["name"], {} if arguments is None else arguments)
