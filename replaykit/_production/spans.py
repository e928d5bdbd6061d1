"""A run as OpenTelemetry GenAI spans. Unless asked, they hold names and figures, but no text.

A turn and a tool call each get a span around their own code, so that the application's spans nest
inside them. A model call's span is made afterwards from its log. Production's spans end as they
go, and a trial's wait for its verdict.
"""

import json
import os
import time
from collections.abc import Callable
from typing import Any

from opentelemetry import context, trace
from opentelemetry.trace import Span, SpanKind, StatusCode, Tracer

from replaykit._intercept.context import Watch, logged
from replaykit._intercept.specs import AgentSpec
from replaykit._llm.request_log import RequestLog
from replaykit._run.tree import plain, text_of
from replaykit._session.logs import CallLog, TurnLog, outcome_of
from replaykit.criteria._verdict import Verdict

CONTENT_VARIABLE = "REPLAYKIT_TRACE_CONTENT"
Attributes = dict[str, Any]
_OPERATION = "gen_ai.operation.name"
_MODEL_OPERATIONS = ("chat", "generate_content", "text_completion")


class Spans:
    """Makes the spans of one run. Each has the attributes in *marks*."""

    def __init__(self, tracer: Tracer, marks: Attributes) -> None:
        self._tracer = tracer
        self._marks = marks
        self._root: Span | None = None
        self._turn: Span = trace.INVALID_SPAN
        self._requests: list[tuple[RequestLog, Span, int]] = []

    @logged
    def turn(self, watch: Watch, agent: AgentSpec) -> Watch | None:
        """Start a turn's span, and return a watch that ends it."""
        attributes = {"gen_ai.agent.name": agent.name, "gen_ai.agent.version": agent.version}
        parent = self._root or trace.get_current_span()
        self._turn = self._start("invoke_agent", agent.name, parent, attributes)
        return self._watching(watch, self._turn)

    @logged
    def call(self, log: CallLog) -> Watch | None:
        """Start a tool call's span and return its watch, unless the framework has a span for it."""
        name, current = log.tool.name, _current_attributes()
        if current.get(_OPERATION) == "execute_tool" and current.get("gen_ai.tool.name") == name:
            return None
        attributes = {"gen_ai.tool.name": name, "replaykit.served": log.stand_in is not None}
        return self._watching(log, self._start("execute_tool", name, self._parent(), attributes))

    @logged
    def request(self, log: RequestLog) -> None:
        """Note a request, whose span is made when the turn ends, unless the SDK has made one."""
        if log.request.generates and _current_attributes().get(_OPERATION) not in _MODEL_OPERATIONS:
            self._requests.append((log, self._parent(), time.time_ns()))

    @logged
    def end(self, span: Span, error: BaseException | None) -> None:
        """End the span of a turn or a call, as failed if it raised."""
        if span is self._turn:
            self._end_requests()
        if error is not None and outcome_of(error) == "failed":
            _mark_failed(span, type(error).__qualname__)
        self._close(span, time.time_ns())

    def _end_requests(self) -> None:
        """Make a span for each request to a model that has been noted."""
        requests, self._requests = self._requests, []
        for log, parent, started in requests:
            call = log.call()
            attributes = {
                "gen_ai.provider.name": log.request.api.provider,
                "gen_ai.request.model": call.requested_model,
                "gen_ai.response.model": call.model,
                "gen_ai.response.finish_reasons": call.stop_reason and [call.stop_reason],
                "gen_ai.usage.input_tokens": call.input_tokens,
                "gen_ai.usage.output_tokens": call.output_tokens,
                "replaykit.served": call.served,
            }
            options = {"kind": SpanKind.CLIENT, "start_time": started}
            span = self._start("chat", call.requested_model or "", parent, attributes, **options)
            if call.error or not log.status:
                _mark_failed(span, str(log.status) if log.status >= 400 else "_OTHER")
            self._close(span, started + int(call.seconds * 1e9) if log.ended else time.time_ns())

    def _start(
        self, operation: str, subject: str, parent: Span, attributes: Attributes, **options: Any
    ) -> Span:
        given = {_OPERATION: operation, **attributes, **self._marks}
        return self._tracer.start_span(
            f"{operation} {subject}".strip(),
            trace.set_span_in_context(parent),
            attributes={name: value for name, value in given.items() if value is not None},
            **options,
        )

    def _watching(self, watch: Watch, span: Span) -> Watch:
        return _Traced(watch, self, span)

    def _close(self, span: Span, when: int) -> None:
        span.end(when)

    def _parent(self) -> Span:
        """Return the current span if it is this run's, or else the turn's.

        A worker thread has lost the current span, or still has that of other work.
        """
        current = trace.get_current_span()
        is_ours = current.get_span_context().trace_id == self._turn.get_span_context().trace_id
        return current if is_ours and current.is_recording() else self._turn


class TrialSpans(Spans):
    """The spans of a trial. They end together, once the verdict and every secret are known."""

    _root: Span

    def __init__(self, tracer: Tracer, scenario: str, number: int, mode: str) -> None:
        marks: Attributes = {
            "replaykit.scenario": scenario,
            "replaykit.trial": number,
            "replaykit.mode": mode,
        }
        super().__init__(tracer, marks)
        self._root = tracer.start_span(f"trial {scenario}", context.Context(), attributes=marks)
        self._logs: dict[Span, Watch] = {}
        self._ends: dict[Span, int] = {}
        self._closed: int | None = None

    def close(self) -> None:
        """Note when the trial ended, though its verdict may take a moment."""
        self._closed = time.time_ns()

    @logged
    def conclude(self, verdict: Verdict, redact: Callable[[Any], Any]) -> None:
        """Put the verdict, which has been redacted already, on the spans, and end them all."""
        self._end_requests()
        has_content = os.environ.get(CONTENT_VARIABLE, "").lower() in ("1", "true", "on")
        if has_content:
            self._root.set_attribute("gen_ai.evaluation.explanation", verdict.explanation)
            for span, log in list(self._logs.items()):
                span.set_attributes(_content(log, redact))
        self._root.set_attribute("gen_ai.evaluation.name", self._marks["replaykit.scenario"])
        self._root.set_attribute("gen_ai.evaluation.score.label", verdict.status)
        if verdict.status == "error":
            _mark_failed(self._root, "_OTHER")
        else:
            self._root.set_attribute("gen_ai.evaluation.score.value", float(verdict.passed))
        for span in {**self._logs, **self._ends, self._root: None}:
            span.set_attribute("replaykit.verdict", verdict.status)
            span.end(self._ends.get(span, self._closed))

    def _watching(self, watch: Watch, span: Span) -> Watch:
        self._logs[span] = watch
        return super()._watching(watch, span)

    def _close(self, span: Span, when: int) -> None:
        self._ends[span] = when


class _Traced(Watch):
    """Passes everything on to another watch, and ends a span when the call ends.

    The span is current only while the function's own code runs, never between two chunks.
    """

    def __init__(self, inner: Watch, spans: Spans, span: Span) -> None:
        super().__init__(inner.context)
        self.stand_in = inner.stand_in
        self._inner = inner
        self._spans = spans
        self._span = span

    def __enter__(self) -> None:
        super().__enter__()
        self._attached = context.attach(trace.set_span_in_context(self._span))

    def __exit__(self, *exc_info: Any) -> None:
        context.detach(self._attached)
        super().__exit__(*exc_info)

    def yielded(self, chunk: Any) -> None:
        self._inner.yielded(chunk)

    def returned(self, value: Any) -> Any:
        self._inner.delivery = self.delivery
        value = self._inner.returned(value)
        self._spans.end(self._span, None)
        return value

    def raised(self, error: BaseException) -> None:
        self._inner.delivery = self.delivery
        self._inner.raised(error)
        self._spans.end(self._span, error)


def _current_attributes() -> Attributes:
    return getattr(trace.get_current_span(), "attributes", None) or {}


def _mark_failed(span: Span, kind: str) -> None:
    """Mark a span as failed, without the error's message, which could quote a secret."""
    span.set_attribute("error.type", kind)
    span.set_status(StatusCode.ERROR)


def _content(log: Watch, redact: Callable[[Any], Any]) -> Attributes:
    """Return the attributes with the redacted texts of a call or a turn."""
    if isinstance(log, CallLog):
        call = redact(log.call())
        return {
            "gen_ai.tool.call.arguments": text_of(call.plain_args),
            "gen_ai.tool.call.result": call.error or text_of(call.plain_result),
        }
    assert isinstance(log, TurnLog)
    turn = redact(log.turn())
    return {
        "gen_ai.input.messages": _messages("user", turn.message or turn.plain_input),
        "gen_ai.output.messages": _messages("assistant", turn.reply),
    }


def _messages(role: str, said: Any) -> str:
    """Return one message as the JSON that OpenTelemetry's conventions ask for."""
    if said is None:
        return "[]"
    part = {"type": "text", "content": text_of(plain(said))}
    return json.dumps([{"role": role, "parts": [part]}], ensure_ascii=False)
