"""OpenTelemetry's spans, as collectors and back ends save them in JSON.

OTLP nests its spans by resource and scope, and wraps each value in its type. Tempo has other names
for those levels. Jaeger, Phoenix and the SDK's console exporter each write a flatter form.
"""

from datetime import datetime
from typing import Any

from replaykit._logs import messages as otel_genai
from replaykit._logs.conversation import (
    Event,
    LeftOut,
    Offered,
    Step,
    Work,
    counted,
    decoded,
    first,
    nested,
    tables,
)
from replaykit._logs.messages import offered_tools
from replaykit._run.traffic import Json

_LEVELS = ("resource_spans", "batches", "scope_spans", "instrumentation_library_spans", "spans")
_SESSIONS = ("gen_ai.conversation.id", "session.id", "gcp.vertex.agent.session_id")


def spans(data: Any) -> list[Json]:
    """All the spans in an export, or in a list of exports."""
    if isinstance(data, list):
        return [span for each in tables(data) for span in spans(each)]
    if inside := first(data, *_LEVELS, "trace", "data"):
        return spans(inside)
    is_span = _id(data, "span") and first(data, "name", "operation_name")
    return [data] if is_span and first(data, "attributes", "tags", "context", "kind") else []


def trace_of(span: Json) -> str:
    """The id of a span's trace."""
    return _id(span, "trace")


def step(span: Json) -> Step:
    """What a span stands for, by either convention."""
    name, attributes = str(first(span, "name", "operation_name")), _attributes(span)
    events = [
        {"event.name": each.get("name"), **_attributes(each)} for each in tables(span.get("events"))
    ]
    parent = first(span, "parent_span_id", "parent_id")
    for reference in tables(span.get("references"))[:1]:
        parent = reference.get("spanID")
    session = first(attributes, *_SESSIONS)
    return Step(
        work=work(name, attributes) or otel_genai.work(name, attributes, events),
        trace=trace_of(span),
        id=_id(span, "span"),
        parent=str(parent) if parent else None,
        session=str(session) if session else None,
        start=moment(first(span, "start_time_unix_nano", "start_time")),
        error=_error(span),
    )


def moment(time: Any) -> float:
    """A number by which the times of one file can be put in order."""
    if isinstance(time, str) and not time.isdecimal():
        return datetime.fromisoformat(time).timestamp()
    return int(time or 0)


def _id(span: Any, of: str) -> str:
    found = first(span, f"{of}_id", f"{of}ID") or first(first(span, "context"), f"{of}_id")
    return str(found or "")


def _error(span: Json) -> str | None:
    status = span.get("status") or span
    if first(status, "code", "status_code") in (2, "ERROR", "STATUS_CODE_ERROR"):
        return str(first(status, "message", "description", "status_message") or "")
    return None


def _attributes(holder: Json) -> Json:
    given = first(holder, "attributes", "tags")
    if isinstance(given, dict):
        return given
    return {pair["key"]: _value(pair.get("value")) for pair in tables(given)}


def _value(wrapped: Any) -> Any:
    if not isinstance(wrapped, dict):
        return wrapped
    if (number := first(wrapped, "int_value")) is not None:
        return int(number)
    if (items := first(wrapped, "array_value")) is not None:
        return [_value(item) for item in items.get("values", [])]
    if (pairs := first(wrapped, "kvlist_value")) is not None:
        return _attributes({"attributes": pairs.get("values")})
    return first(wrapped, "string_value", "bool_value", "double_value")


# OpenInference's attributes of a span, as Arize Phoenix and its instrumentations write them.
#
# A model's span lists its messages in numbered attributes, with each object under a key that names
# its kind: `llm.input_messages.0.message.tool_calls.0.tool_call.id`. Any span may also have its
# whole input and output, as `input.value` and `output.value`.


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


# Langfuse's traces, as its page downloads them and its API and exports give them.
#
# A trace has an input, an output and a flat list of observations. A generation holds a request and
# a
# response in the format of whichever SDK was traced, often as JSON text.

_ROLES = ("user", "human", "assistant", "ai", "model", "system", "developer", "tool", "function")


def traces(data: Any) -> list[Json]:
    """The traces in an export, each with its observations."""
    if isinstance(data, dict) and isinstance(data.get("trace"), dict):
        # The trace's own list of observations lacks their inputs and outputs.
        observations = data.get("observations") or data["trace"].get("observations")
        data = {**data["trace"], "observations": observations}
    if _is_trace(data):
        return [data]
    if isinstance(data, dict):
        return traces(first(data, "traces", "data", "observations"))
    found: list[Json] = []
    loose: dict[str, Json] = {}
    for each in tables(data):
        if first(each, "trace_id") and first(each, "start_time") and "type" in each:
            trace_id = str(first(each, "trace_id"))
            trace = loose.setdefault(trace_id, {"id": trace_id, "observations": []})
            trace["observations"].append(each)
        else:
            found += traces(each)
    return [*found, *loose.values()]


def steps(trace: Json) -> list[Step]:
    """The trace itself, and then its observations."""
    observations = tables(trace.get("observations"))
    trace_id, session = str(trace.get("id")), first(trace, "session_id")
    missing = LeftOut("any call that only its observations show, as the file lacks them")
    given, gave = decoded(trace.get("input")), decoded(trace.get("output"))
    starts = [moment(first(each, "start_time")) for each in observations]
    root = Step(
        work=Work(kind="other", input=given, output=gave, beside=[] if observations else [missing]),
        trace=trace_id,
        session=str(session) if session else None,
        start=min(starts, default=moment(trace.get("timestamp"))),
    )
    found, ids = [root], {str(each.get("id")) for each in observations}
    for each, start in zip(observations, starts, strict=True):
        parent = str(first(each, "parent_observation_id"))
        is_error = each.get("level") == "ERROR"
        step = Step(
            work=_work(each),
            trace=trace_id,
            id=str(each.get("id")),
            parent=parent if parent in ids else root.id,
            start=start,
            error=str(first(each, "status_message") or "") if is_error else None,
        )
        found.append(step)
    return found


def _is_trace(data: Any) -> bool:
    if not first(data, "id") or first(data, "trace_id"):
        return False
    return "observations" in data or bool("timestamp" in data and first(data, "project_id"))


def _work(observation: Json) -> Work:
    given, gave = decoded(observation.get("input")), observation.get("output")
    metadata = decoded(observation.get("metadata"))
    attributes = first(metadata, "attributes") or {}
    tool = otel_genai.tool_name(attributes) or attributes.get("tool.name")
    if tool or observation.get("type") == "TOOL":
        return Work(
            kind="tool",
            tool=tool or str(observation.get("name")).removeprefix("execute_tool "),
            call_id=first(attributes, "gen_ai.tool.call.id", "ai.toolCall.id"),
            input=given,
            output=gave,
        )
    is_agent = attributes.get("gen_ai.operation.name") == "invoke_agent"
    if observation.get("type") != "GENERATION" or is_agent:
        return Work(
            kind="other", tool=str(observation.get("name")), input=given, output=decoded(gave)
        )
    definitions = list(first(metadata, "tools") or [])
    if isinstance(given, list):
        definitions += [each["content"] for each in given if _is_definition(each)]
        given = [_with_role(each) for each in given if not _is_definition(each)]
    beside: list[Event] = [Offered(offered_tools(definitions))]
    usage = first(observation, "usage_details", "usage")
    if first(usage, "input") or first(usage, "output"):
        tokens = {"input_tokens": usage.get("input"), "output_tokens": usage.get("output")}
        beside += counted(observation.get("model"), tokens)
    return Work(kind="model", input=given, output=decoded(gave), beside=beside)


def _is_definition(message: Any) -> bool:
    """The handler for LangChain lists the offered tools as messages."""
    is_tools = first(message, "role") == "tool" and not first(message, "tool_call_id")
    return is_tools and bool(
        first(message.get("content"), "function", "input_schema", "parameters")
    )


def _with_role(message: Any) -> Any:
    """That handler has also given a tool's result the tool's name as its role."""
    role = first(message, "role")
    if role is None or str(role).lower() in _ROLES:
        return message
    return {**message, "role": "tool", "name": role}
