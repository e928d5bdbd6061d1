"""OpenTelemetry's conventions for generative AI: the parts of a message, and a span's attributes.

The conventions have moved a span's messages twice, and all three forms are in use: numbered
attributes (`gen_ai.prompt.0.role`), events (`gen_ai.user.message`), and JSON in one attribute
(`gen_ai.input.messages`). Google's ADK and the Vercel AI SDK add attributes of their own.
"""

from typing import Any

from replaykit._runs.logs.events import Answered, Called, Event, Offered, Part, run_by_provider
from replaykit._runs.logs.fields import as_list, counted, decoded, first, tables
from replaykit._runs.logs.formats.pydantic_ai import call_or_answer, is_output_tool
from replaykit._runs.logs.offers import offered_tools
from replaykit._runs.logs.steps import Work, nested
from replaykit._runs.traffic import Json

_NOT_A_MODELS = ("invoke_agent", "invoke_workflow", "create_agent", "embeddings", "chain")
_TOOL_INPUTS = (
    "gen_ai.tool.call.arguments",
    "tool_arguments",
    "gcp.vertex.agent.tool_call_args",
    "ai.toolCall.args",
    "traceloop.entity.input",
)
_TOOL_OUTPUTS = (
    "gen_ai.tool.call.result",
    "tool_response",
    "gcp.vertex.agent.tool_response",
    "ai.toolCall.result",
    "traceloop.entity.output",
)


def read_block(part: Json, kind: str) -> list[Part] | None:
    """A call or a result."""
    if kind not in ("tool_call", "tool_call_response", "server_tool_call_response"):
        return None
    if kind == "server_tool_call_response" or part.get("builtin"):
        return [run_by_provider(part.get("name"))] if kind == "tool_call" else []
    if kind == "tool_call":
        return [call_or_answer(Called(part.get("id"), part["name"], part.get("arguments") or {}))]
    if is_output_tool(part.get("name")):
        return []
    return [Answered(part.get("id"), first(part, "response", "result"), part.get("name"))]


def tool_name(attributes: Json) -> Any:
    """The tool that ran in a span, if one did."""
    if attributes.get("traceloop.span.kind") == "tool":
        return attributes.get("traceloop.entity.name")
    return first(attributes, "gen_ai.tool.name", "ai.toolCall.name")


def work(name: str, attributes: Json, events: list[Json]) -> Work:
    """What was done in a span. Each of its *events* has its name as `event.name`."""
    for event in events:
        if event.get("event.name") == "gen_ai.client.inference.operation.details":
            attributes = {**attributes, **event}
    operation = attributes.get("gen_ai.operation.name")
    if tool_name(attributes) or operation == "execute_tool":
        return Work(
            kind="tool",
            tool=tool_name(attributes) or name.removeprefix("execute_tool "),
            call_id=first(attributes, "gen_ai.tool.call.id", "ai.toolCall.id"),
            input=decoded(first(attributes, *_TOOL_INPUTS)),
            output=first(attributes, *_TOOL_OUTPUTS),
        )
    events = events or tables(decoded(attributes.get("events")))
    request, response = _request(attributes, events), _response(attributes, events)
    if operation in _NOT_A_MODELS or not request:
        return Work(kind="other", input=request, output=response)
    return Work(kind="model", input=request, output=response, beside=_beside(attributes))


def _request(attributes: Json, events: list[Json]) -> Any:
    given = first(
        attributes, "gen_ai.input.messages", "gcp.vertex.agent.llm_request", "ai.prompt.messages"
    )
    messages = decoded(given) or decoded(nested(attributes, "gen_ai.prompt"))
    if not messages:
        messages = []
        for event in events:
            area, _, rest = str(event.get("event.name")).partition(".")
            if area == "gen_ai" and rest.endswith(".message"):
                messages.append(_event_message(event, rest.removesuffix(".message")))
    if isinstance(messages, list) and messages:
        system = decoded(attributes.get("gen_ai.system_instructions"))
        return {"system": system, "messages": [_with_blocks(each) for each in messages]}
    return messages or None


def _response(attributes: Json, events: list[Json]) -> Any:
    if given := first(attributes, "gen_ai.output.messages", "gcp.vertex.agent.llm_response"):
        return decoded(given) or None
    if completion := decoded(nested(attributes, "gen_ai.completion")):
        if isinstance(completion, list):
            return [_with_blocks({**each, "role": "assistant"}) for each in completion]
        return completion
    for event in events:
        if event.get("event.name") == "gen_ai.choice":
            said = decoded(event.get("message"))
            message = said if isinstance(said, dict) else {**event, "content": event.get("message")}
            return _with_blocks(_event_message(message, "assistant"))
    calls = as_list(decoded(attributes.get("ai.response.toolCalls")))
    blocks = [*as_list(attributes.get("ai.response.text") or None), *calls]
    return {"role": "assistant", "content": blocks} if blocks else None


def _event_message(event: Json, role: str) -> Json:
    return {
        "role": event.get("role") or role,
        "content": event.get("content"),
        "tool_calls": decoded(event.get("tool_calls")),
        "tool_call_id": event.get("id"),
    }


def _with_blocks(message: Any) -> Any:
    """An attribute is flat, so content that is a list of blocks is there as JSON."""
    content = first(message, "content")
    blocks = decoded(content)
    if not isinstance(content, str) or not blocks or tables(blocks) != blocks:
        return message
    if any("toolResult" in block for block in blocks):
        return {"role": "user", "content": blocks}
    is_blocks = all(
        block.keys() & {"type", "text", "toolUse", "reasoningContent"} for block in blocks
    )
    return {**message, "content": blocks} if is_blocks and message["role"] != "tool" else message


def _beside(attributes: Json) -> list[Event]:
    listed = decoded(first(attributes, "gen_ai.tool.definitions", "ai.prompt.tools"))
    tools = offered_tools(listed or nested(attributes, "llm.request.functions"))
    # Here the input's count includes what was cached.
    usage = {
        key: attributes[f"gen_ai.usage.{key}"]
        for key in ("input_tokens", "prompt_tokens", "output_tokens", "completion_tokens")
        if f"gen_ai.usage.{key}" in attributes
    }
    model = first(attributes, "gen_ai.response.model", "gen_ai.request.model")
    return [Offered(tools), *counted(model, usage)]
