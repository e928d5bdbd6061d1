"""Langfuse's traces, as its page downloads them and its API and exports give them.

A trace has an input, an output and a flat list of observations. A generation holds a request and a
response in the format of whichever SDK was traced, often as JSON text.
"""

from typing import Any

from replaykit._runs.logs.events import Event, LeftOut, Offered
from replaykit._runs.logs.fields import counted, decoded, first, tables
from replaykit._runs.logs.formats import otel_genai
from replaykit._runs.logs.formats.otlp import moment
from replaykit._runs.logs.offers import offered_tools
from replaykit._runs.logs.steps import Step, Work
from replaykit._runs.traffic import Json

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
