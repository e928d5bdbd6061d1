"""Find out whether OpenTelemetry is in use, without importing it if it is not."""

import functools
import os
import sys
import warnings
from typing import TYPE_CHECKING

from replaykit._errors import ReplaykitWarning
from replaykit._instrument.harmless import logged

if TYPE_CHECKING:
    from opentelemetry.trace import Tracer, TracerProvider

    from replaykit._production.spans import Spans, TrialSpans

_ENDPOINTS = ("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "OTEL_EXPORTER_OTLP_ENDPOINT")
_QUEUED_SPANS = 2**16
"""A trial's spans all end at once."""


@logged
def production_spans(thread: str) -> "Spans | None":
    if (provider := _applications_provider()) is None:
        return None
    from replaykit._production.spans import Spans

    return Spans(_tracer(provider), {"gen_ai.conversation.id": thread})


def trial_spans(scenario: str, number: int, mode: str) -> "TrialSpans | None":
    endpoint = next(filter(None, map(os.environ.get, _ENDPOINTS)), None)
    provider = _applications_provider() or (_own_provider(endpoint) if endpoint else None)
    return _begin_trial(provider, scenario, number, mode) if provider else None


@logged
def _begin_trial(
    provider: "TracerProvider", scenario: str, number: int, mode: str
) -> "TrialSpans | None":
    from replaykit._production.spans import TrialSpans

    return TrialSpans(_tracer(provider), scenario, number, mode)


def _applications_provider() -> "TracerProvider | None":
    trace = sys.modules.get("opentelemetry.trace")
    if not trace or not hasattr(trace, "get_tracer_provider"):  # It may be half imported.
        return None
    provider: TracerProvider = trace.get_tracer_provider()
    is_idle = isinstance(provider, trace.ProxyTracerProvider | trace.NoOpTracerProvider)
    return None if is_idle else provider


@functools.cache
def _own_provider(endpoint: str) -> "TracerProvider | None":
    """It is not made the global one. It flushes at exit, and reads the OTEL_ variables itself."""
    try:
        from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
        from opentelemetry.sdk.resources import Resource
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import BatchSpanProcessor

        name = os.environ.get("OTEL_SERVICE_NAME", "replaykit")
        provider = TracerProvider(resource=Resource.create({"service.name": name}))
        provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(), _QUEUED_SPANS))
    except ImportError:
        problem = "Install the otel extra: agent-replaykit[otel]."
    except ValueError as error:
        problem = f"Check the OTEL_ variables: {error}"
    else:
        return provider
    warnings.warn(f"No traces are sent. {problem}", ReplaykitWarning, stacklevel=2)
    return None


@functools.lru_cache(maxsize=4)
def _tracer(provider: "TracerProvider") -> "Tracer":
    return provider.get_tracer("replaykit")
