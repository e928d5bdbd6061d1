"""Read the spans of each tracer into steps, which are in no tracer's own terms.

A step says what was done (a model was asked, a tool ran, or anything else), when, and inside which
other step. A model's request and response stay in the format of whichever SDK was traced, and
`traces` reads them.
"""

import ast
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from datetime import datetime
from functools import partial
from typing import Any, Literal

from attrs import field, frozen

from replaykit._llm.content import (
    Event,
    LeftOut,
    ToolList,
    as_list,
    decoded,
    first,
    tables,
)
from replaykit._logs.formats import read_tools, read_usage
from replaykit._logs.messages import continued_id
from replaykit._run.encode import encode
from replaykit._run.traffic import Json
from replaykit._run.tree import plain


@frozen(kw_only=True)
class Work:
    """What was done in a step: a model was asked, a tool ran, or anything else."""

    kind: Literal["model", "tool", "other"]
    input: Any = None
    """A model's request, a tool's arguments, or what an agent was given."""
    output: Any = None
    tool: str = ""
    call_id: Any = None
    is_reply: bool = False
    """Whether the tool is only a framework's way to give the agent's answer."""
    beside: list[Event] = field(factory=list)
    """The tools and the tokens, where they are kept apart from the request and the response."""


@frozen(kw_only=True, eq=False)
class Step:
    """A span, an observation, or a line in a log of requests."""

    work: Work
    trace: str
    id: str = ""
    parent: str | None = None
    session: str | None = None
    start: float = 0.0
    end: float = 0.0
    """0 if the log does not say."""
    error: str | None = None


StepReader = Callable[[], Iterable[Step]]


def traces_in(data: Any) -> list[StepReader]:
    """Return a function for each trace in the data, which reads its steps or raises."""
    by_trace: dict[str, list[Json]] = {}
    for span in _spans_in(data):
        by_trace.setdefault(_id(span, "trace"), []).append(span)
    return [
        *(partial(map, _span_step, spans) for spans in by_trace.values()),
        *(partial(_langfuse_steps, trace) for trace in _langfuse_traces(data)),
        *(partial(map, _langsmith_step, runs) for runs in _langsmith_traces(data)),
    ]


def _named_arguments(given: Any, schema: Any = None) -> Any:
    """Return a tool's arguments by name, where a tracer logged them as `args` and `kwargs`.

    Those given by position take their names from the tool's *schema*. Without one they stay a list.
    """
    args, kwargs = first(given, "args"), first(given, "kwargs")
    if not isinstance(args, list) or not isinstance(kwargs, dict):
        return given
    names = list(first(schema, "properties") or schema or ())
    if len(args) > len(names):
        return {"args": args, **kwargs}
    return {**dict(zip(names, args, strict=False)), **kwargs}


# OpenTelemetry's spans, as collectors and back ends save them in JSON.
#
# OTLP nests its spans by resource and scope, and wraps each value in its type. Tempo has other
# names for those levels. Jaeger, Phoenix and the SDK's console exporter each write a flatter form.

_LEVELS = ("resource_spans", "batches", "scope_spans", "instrumentation_library_spans", "spans")
_SESSIONS = ("gen_ai.conversation.id", "session.id", "gcp.vertex.agent.session_id")


def _spans_in(data: Any) -> list[Json]:
    """Return all the spans in an export, or in a list of exports."""
    if isinstance(data, list):
        return [span for each in tables(data) for span in _spans_in(each)]
    if inside := first(data, *_LEVELS, "trace", "data"):
        return _spans_in(inside)
    is_span = _id(data, "span") and first(data, "name", "operation_name")
    return [data] if is_span and first(data, "attributes", "tags", "context", "kind") else []


def _span_step(span: Json) -> Step:
    """Return the step that a span stands for, by either convention for its attributes."""
    name, attributes = str(first(span, "name", "operation_name")), _attributes(span)
    events = []
    for event in tables(first(span, "events", "span_events", "logs")):
        fields = _attributes(event)
        event_name = first(event, "name", "event_name") or fields.get("event")
        events.append({"event.name": event_name, **fields})
    parent = first(span, "parent_span_id", "parent_id")
    for reference in tables(span.get("references"))[:1]:
        parent = reference.get("spanID")
    session = first(attributes, *_SESSIONS)
    return Step(
        work=_openinference_work(name, attributes) or _genai_work(name, attributes, events),
        trace=_id(span, "trace"),
        id=_id(span, "span"),
        parent=str(parent) if parent else None,
        session=str(session) if session else None,
        start=_sortable_time(first(span, "start_time_unix_nano", "start_time")),
        end=_sortable_time(first(span, "end_time_unix_nano", "end_time")),
        error=_error(span, attributes),
    )


def _sortable_time(time: Any) -> float:
    """Return a number by which the times of one file can be put in order."""
    if isinstance(time, str) and not time.isdecimal():
        return datetime.fromisoformat(time).timestamp()
    return int(time or 0)


def _id(span: Any, of: str) -> str:
    """Return the id *of* "span" or "trace", wherever an exporter puts it."""
    found = first(span, f"{of}_id", f"{of}ID") or first(first(span, "context"), f"{of}_id")
    return str(found or "")


def _error(span: Json, attributes: Json) -> str | None:
    """Return a span's error message, which may be empty, or None if it did not fail."""
    # Jaeger has no status, so it keeps that among the attributes.
    status = span.get("status") or _unflattened(attributes, "otel") or span
    if (
        first(status, "code", "status_code") in (2, "ERROR", "STATUS_CODE_ERROR")
        or attributes.get("error") is True
    ):
        return str(
            first(status, "message", "description", "status_message", "status_description") or ""
        )
    return None


def _attributes(holder: Json) -> Json:
    """Return the attributes of a span or an event as a plain dict."""
    given = first(holder, "attributes", "tags", "fields")
    if isinstance(given, dict):
        return given
    return {pair["key"]: _unwrapped(pair.get("value")) for pair in tables(given)}


def _unwrapped(wrapped: Any) -> Any:
    """Return a value without the wrapper in which OTLP gives its type."""
    if not isinstance(wrapped, dict):
        return wrapped
    if (number := first(wrapped, "int_value")) is not None:
        return int(number)
    if (items := first(wrapped, "array_value")) is not None:
        return [_unwrapped(item) for item in items.get("values", [])]
    if (pairs := first(wrapped, "kvlist_value")) is not None:
        return _attributes({"attributes": pairs.get("values")})
    return first(wrapped, "string_value", "bool_value", "double_value")


def _unflattened(attributes: Json, prefix: str) -> Any:
    """Rebuild the value that was flattened into `prefix.0.role`, `prefix.0.content` and so on."""
    root: Json = {}
    for key, value in attributes.items():
        if key.startswith(f"{prefix}."):
            *path, last = key.removeprefix(f"{prefix}.").split(".")
            table = root
            for name in path:
                table = table.setdefault(name, {})
            table[last] = value
    return _with_lists(root) if root else attributes.get(prefix)


def _with_lists(value: Any) -> Any:
    """Return a value in which each dict whose keys are all numbers has become a list."""
    if not isinstance(value, dict):
        return value
    if value and all(key.isdecimal() for key in value):
        return [_with_lists(value[key]) for key in sorted(value, key=int)]
    return {key: _with_lists(item) for key, item in value.items()}


# A span's attributes in OpenTelemetry's conventions for generative AI.
#
# The conventions have moved a span's messages twice, and all three forms are in use: numbered
# attributes (`gen_ai.prompt.0.role`), events (`gen_ai.user.message`), and JSON in one attribute
# (`gen_ai.input.messages`). Google's ADK and the Vercel AI SDK add attributes of their own.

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


def _tool_name(attributes: Json) -> Any:
    """Return the name of the tool that ran in a span, if one did."""
    name = first(attributes, "gen_ai.tool.name", "ai.toolCall.name")
    if attributes.get("traceloop.span.kind") == "tool":
        return attributes.get("traceloop.entity.name") or name
    return name


def _genai_work(name: str, attributes: Json, events: list[Json]) -> Work:
    """Return what was done in a span. Each of its *events* has its name as `event.name`."""
    for event in events:
        if event.get("event.name") == "gen_ai.client.inference.operation.details":
            attributes = {**attributes, **event}
    operation = attributes.get("gen_ai.operation.name")
    if _tool_name(attributes) or operation == "execute_tool":
        return Work(
            kind="tool",
            tool=_tool_name(attributes) or name.removeprefix("execute_tool "),
            call_id=first(attributes, "gen_ai.tool.call.id", "ai.toolCall.id"),
            input=_named_arguments(decoded(first(attributes, *_TOOL_INPUTS))),
            output=first(attributes, *_TOOL_OUTPUTS),
        )
    events = events or tables(decoded(attributes.get("events")))
    request, response = _genai_request(attributes, events), _genai_response(attributes, events)
    if operation in _NOT_A_MODELS or not request:
        return Work(kind="other", input=request, output=response)
    return Work(
        kind="model", input=request, output=response, beside=_genai_tools_and_usage(attributes)
    )


def _genai_request(attributes: Json, events: list[Json]) -> Any:
    """Return the request to a model, from whichever of the three forms a span has."""
    given = first(
        attributes, "gen_ai.input.messages", "gcp.vertex.agent.llm_request", "ai.prompt.messages"
    )
    messages = decoded(given) or decoded(_unflattened(attributes, "gen_ai.prompt"))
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


def _genai_response(attributes: Json, events: list[Json]) -> Any:
    """Return a model's response, from whichever of the three forms a span has."""
    if given := first(attributes, "gen_ai.output.messages", "gcp.vertex.agent.llm_response"):
        return decoded(given) or None
    if completion := decoded(_unflattened(attributes, "gen_ai.completion")):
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
    """Return a span's event as a Chat message."""
    return {
        "role": event.get("role") or role,
        "content": event.get("content"),
        "tool_calls": decoded(event.get("tool_calls")),
        "tool_call_id": event.get("id"),
    }


def _with_blocks(message: Any) -> Any:
    """Return a message with its content decoded, if that is a list of blocks as JSON text."""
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


def _genai_tools_and_usage(attributes: Json) -> list[Event]:
    """Return the tools that a span's model was offered, and the tokens that it used."""
    listed = decoded(first(attributes, "gen_ai.tool.definitions", "ai.prompt.tools"))
    tools = read_tools(listed or _unflattened(attributes, "llm.request.functions"))
    # Here the input's count includes what was cached.
    usage = {
        key: attributes[f"gen_ai.usage.{key}"]
        for key in ("input_tokens", "prompt_tokens", "output_tokens", "completion_tokens")
        if f"gen_ai.usage.{key}" in attributes
    }
    model = first(attributes, "gen_ai.response.model", "gen_ai.request.model")
    return [ToolList(tools), *read_usage(model, usage)]


# OpenInference's attributes of a span, as Arize Phoenix and its instrumentations write them.
#
# A model's span lists its messages in numbered attributes, with each object under a key that names
# its kind: `llm.input_messages.0.message.tool_calls.0.tool_call.id`. Any span may also have its
# whole input and output, as `input.value` and `output.value`.


def _openinference_work(name: str, attributes: Json) -> Work | None:
    """Return what was done in a span, or None if it does not follow these conventions."""
    kind = attributes.get("openinference.span.kind")
    if not kind:
        return None
    given, gave = decoded(attributes.get("input.value")), attributes.get("output.value")
    if kind == "TOOL":
        tool = attributes.get("tool.name") or name
        call_id = first(attributes, "tool_call.id", "tool.id", "gen_ai.tool.call.id")
        given = _named_arguments(given, decoded(attributes.get("tool.parameters")))
        is_reply = name == "FinalAnswerTool"  # smolagents' own.
        return Work(
            kind="tool", tool=tool, call_id=call_id, is_reply=is_reply, input=given, output=gave
        )
    if kind != "LLM":
        return Work(kind="other", input=first(given, "task") or given, output=decoded(gave))
    tools = []
    for each in tables(_unflattened(attributes, "llm.tools")):
        tool = each.get("tool", each)
        schema = decoded(tool.get("json_schema"))
        tools += read_tools([schema]) or read_tools([{**tool, "parameters": schema}])
    usage = {
        "input_tokens": attributes.get("llm.token_count.prompt"),
        "output_tokens": attributes.get("llm.token_count.completion"),
    }
    tokens = read_usage(attributes.get("llm.model_name"), usage) if any(usage.values()) else []
    request, response = given, decoded(gave)
    # The numbered messages are easier to read, but lack the ids by which requests are chained.
    if messages := _openinference_messages(_unflattened(attributes, "llm.input_messages")):
        request = {"messages": messages, "previous_response_id": continued_id(request)}
    if messages := _openinference_messages(_unflattened(attributes, "llm.output_messages")):
        response = {"messages": messages, "id": first(response, "id")}
    return Work(kind="model", input=request, output=response, beside=[ToolList(tools), *tokens])


def _openinference_messages(listed: Any) -> list[Json]:
    """Return a span's numbered messages as Chat messages."""
    messages = []
    for each in tables(listed):
        message = each["message"]
        if message.get("role") in ("tool-call", "tool-response"):
            continue  # In these, smolagents retells as text what its tools' own spans show.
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
# a response in the format of whichever SDK was traced, often as JSON text.

_ROLES = ("user", "human", "assistant", "ai", "model", "system", "developer", "tool", "function")


def _langfuse_traces(data: Any) -> list[Json]:
    """Return the traces in an export, each with its observations."""
    if isinstance(data, dict) and isinstance(data.get("trace"), dict):
        # The trace's own list of observations lacks their inputs and outputs.
        observations = data.get("observations") or data["trace"].get("observations")
        data = {**data["trace"], "observations": observations}
    if _is_langfuse_trace(data):
        return [data]
    if isinstance(data, dict):
        return _langfuse_traces(first(data, "traces", "data", "observations"))
    found: list[Json] = []
    loose: dict[str, Json] = {}
    for each in tables(data):
        if first(each, "trace_id") and first(each, "start_time") and "type" in each:
            trace_id = str(first(each, "trace_id"))
            trace = loose.setdefault(trace_id, {"id": trace_id, "observations": []})
            trace["observations"].append(each)
            trace["session_id"] = first(each, "session_id") or trace.get("session_id")
        else:
            found += _langfuse_traces(each)
    return [*found, *loose.values()]


def _langfuse_steps(trace: Json) -> list[Step]:
    """Return a step for the trace itself, and then one for each of its observations."""
    observations = tables(trace.get("observations"))
    trace_id, session = str(trace.get("id")), first(trace, "session_id")
    missing = LeftOut("any call that only its observations show, as the file lacks them")
    given, gave = decoded(trace.get("input")), decoded(trace.get("output"))
    starts = [_sortable_time(first(each, "start_time")) for each in observations]
    root = Step(
        work=Work(kind="other", input=given, output=gave, beside=[] if observations else [missing]),
        trace=trace_id,
        session=str(session) if session else None,
        start=min(starts, default=_sortable_time(trace.get("timestamp"))),
    )
    found, ids = [root], {str(each.get("id")) for each in observations}
    for each, start in zip(observations, starts, strict=True):
        parent = str(first(each, "parent_observation_id"))
        is_error = each.get("level") == "ERROR"
        step = Step(
            work=_langfuse_work(each),
            trace=trace_id,
            id=str(each.get("id")),
            parent=parent if parent in ids else root.id,
            start=start,
            error=str(first(each, "status_message") or "") if is_error else None,
        )
        found.append(step)
    return found


def _is_langfuse_trace(data: Any) -> bool:
    if not first(data, "id") or first(data, "trace_id"):
        return False
    return "observations" in data or bool("timestamp" in data and first(data, "project_id"))


def _langfuse_work(observation: Json) -> Work:
    """Return what was done in an observation."""
    given, gave = decoded(observation.get("input")), observation.get("output")
    metadata = decoded(observation.get("metadata"))
    attributes = first(metadata, "attributes") or {}
    tool = _tool_name(attributes) or attributes.get("tool.name")
    if tool or observation.get("type") == "TOOL":
        return Work(
            kind="tool",
            tool=tool or str(observation.get("name")).removeprefix("execute_tool "),
            call_id=first(attributes, "gen_ai.tool.call.id", "ai.toolCall.id"),
            input=_named_arguments(given),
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
    beside: list[Event] = [ToolList(read_tools(definitions))]
    usage = first(observation, "usage_details", "usage")
    if first(usage, "input") or first(usage, "output"):
        tokens = {"input_tokens": usage.get("input"), "output_tokens": usage.get("output")}
        beside += read_usage(observation.get("model"), tokens)
    return Work(kind="model", input=given, output=decoded(gave), beside=beside)


def _is_definition(message: Any) -> bool:
    """Check whether a message is a tool's definition, as the handler for LangChain lists them."""
    is_tools = first(message, "role") == "tool" and not first(message, "tool_call_id")
    return is_tools and bool(
        first(message.get("content"), "function", "input_schema", "parameters")
    )


def _with_role(message: Any) -> Any:
    """Return a message in the role `tool` if that handler put the tool's name as its role."""
    role = first(message, "role")
    if role is None or str(role).lower() in _ROLES:
        return message
    return {**message, "role": "tool", "name": role}


# LangSmith's runs, as its API and exports give them and its SDK sends them.
#
# A run is a span, with `inputs`, `outputs` and a `run_type`. Its children are listed after it or
# under `child_runs`. The SDK sends a run in two halves, a post and a patch, which have one id.


def _langsmith_traces(data: Any) -> list[list[Json]]:
    """Return the whole runs of each trace in an export."""
    runs: dict[str, Json] = {}
    for half in _langsmith_runs(data, {}):
        given = {key: value for key, value in half.items() if value is not None}
        runs.setdefault(str(half["id"]), {}).update(given)
    by_trace: dict[str, list[Json]] = {}
    for run in runs.values():
        by_trace.setdefault(str(run.get("trace_id", run["id"])), []).append(run)
    return list(by_trace.values())


def _langsmith_runs(data: Any, parent: Json) -> Iterator[Json]:
    """Yield each run or half of one, and those inside it, with its own id and its parent's."""
    for each in tables(as_list(data)):
        run_id = first(each, "id", "run_id")
        if run_id and ("run_type" in each or "dotted_order" in each):
            run = {**each, "id": run_id}
            if parent:
                run |= {
                    "parent_run_id": parent["id"],
                    "trace_id": parent.get("trace_id") or parent["id"],
                }
            yield run
            yield from _langsmith_runs(each.get("child_runs"), run)
        else:
            for key in ("runs", "post", "patch"):
                yield from _langsmith_runs(each.get(key), parent)


def _langsmith_step(run: Json) -> Step:
    """Return the step that a run stands for. Its `session_id` is a project, not a conversation."""
    metadata = first(run.get("extra"), "metadata") or run.get("metadata")
    session = first(metadata, "thread_id", "session_id", "conversation_id")
    return Step(
        work=_langsmith_work(run),
        trace=str(run.get("trace_id")),
        id=str(run["id"]),
        parent=str(run.get("parent_run_id")),
        session=str(session) if session else None,
        start=_sortable_time(run.get("start_time")),
        end=_sortable_time(run.get("end_time")),
        error=str(run["error"]).partition("Traceback (")[0].strip() if run.get("error") else None,
    )


def _langsmith_work(run: Json) -> Work:
    """Return what was done in a run."""
    given, gave, extra = run.get("inputs"), run.get("outputs"), run.get("extra")
    if isinstance(gave, dict) and list(gave) == ["output"]:  # A value that is no dict is wrapped.
        gave = gave["output"]
    # With `prompts`, the messages have been joined into one text, and only the other runs tell.
    if run.get("run_type") == "llm" and not first(given, "prompts"):
        tools = read_tools(first(first(extra, "invocation_params"), "tools"))
        return Work(kind="model", input=given, output=gave, beside=[ToolList(tools)])
    if run.get("run_type") != "tool":
        return Work(kind="other", input=given, output=gave)
    if isinstance(given, dict) and list(given) == ["input"]:  # LangChain logs a dict's repr there.
        inner = decoded(given["input"])
        with suppress(ValueError, SyntaxError, TypeError, MemoryError):
            inner = plain(encode(ast.literal_eval(inner)))
        given = inner if isinstance(inner, dict) else given
    call_id = first(extra, "tool_call_id")
    return Work(kind="tool", tool=run["name"], call_id=call_id, input=given, output=gave)
