"""OpenInference's attributes of a span, as Arize Phoenix and its instrumentations write them.

A model's span lists its messages in numbered attributes, with each object under a key that names
its kind: `llm.input_messages.0.message.tool_calls.0.tool_call.id`. Any span may also have its
whole input and output, as `input.value` and `output.value`.
"""

from typing import Any

from replaykit._runs.logs.events import Offered
from replaykit._runs.logs.fields import counted, decoded, first, tables
from replaykit._runs.logs.offers import offered_tools
from replaykit._runs.logs.steps import Work, nested
from replaykit._runs.traffic import Json


def work(name: str, attributes: Json) -> Work | None:
    """What was done in a span. None if it does not follow these conventions."""
    kind = attributes.get("openinference.span.kind")
    if not kind:
        return None
    given, gave = decoded(attributes.get("input.value")), attributes.get("output.value")
    if kind == "TOOL":
        tool = attributes.get("tool.name") or name
        call_id = first(attributes, "tool_call.id", "tool.id", "gen_ai.tool.call.id")
        return Work(kind="tool", tool=tool, call_id=call_id, input=given, output=gave)
    if kind != "LLM":
        return Work(kind="other", input=given, output=decoded(gave))
    tools = []
    for each in tables(nested(attributes, "llm.tools")):
        tool = each.get("tool", each)
        schema = decoded(tool.get("json_schema"))
        tools += offered_tools([schema]) or offered_tools([{**tool, "parameters": schema}])
    usage = {
        "input_tokens": attributes.get("llm.token_count.prompt"),
        "output_tokens": attributes.get("llm.token_count.completion"),
    }
    tokens = counted(attributes.get("llm.model_name"), usage) if any(usage.values()) else []
    return Work(
        kind="model",
        input=_messages(nested(attributes, "llm.input_messages")) or given,
        output=_messages(nested(attributes, "llm.output_messages")) or decoded(gave),
        beside=[Offered(tools), *tokens],
    )


def _messages(listed: Any) -> list[Json]:
    """As Chat messages."""
    messages = []
    for each in tables(listed):
        message = each["message"]
        blocks = [block["message_content"] for block in tables(message.get("contents"))]
        calls = [call["tool_call"] for call in tables(message.get("tool_calls"))]
        if name := message.get("function_call_name"):
            calls.append({"name": name, "arguments": message.get("function_call_arguments_json")})
        is_result = bool(message.get("tool_call_id"))
        chat = {
            "role": "tool" if is_result else message.get("role", "assistant"),
            "name": message.get("name"),
            # A call may be listed among the contents too.
            "content": message.get("content")
            or [block for block in blocks if not (calls and block.get("type") == "tool_use")],
            "tool_calls": calls,
            "tool_call_id": message.get("tool_call_id"),
        }
        messages.append(chat)
    return messages
