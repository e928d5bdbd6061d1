"""OpenTelemetry's spans, as collectors and back ends save them in JSON.

OTLP nests its spans by resource and scope, and wraps each value in its type. Tempo has other names
for those levels. Jaeger, Phoenix and the SDK's console exporter each write a flatter form.
"""

from datetime import datetime
from typing import Any

from replaykit._runs.logs.fields import first, tables
from replaykit._runs.logs.formats import openinference, otel_genai
from replaykit._runs.logs.steps import Step
from replaykit._runs.traffic import Json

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
        work=openinference.work(name, attributes) or otel_genai.work(name, attributes, events),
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
