"""Find out whether OpenTelemetry is in use, without importing it if it is not.

Spans go through the application's tracer provider, if it has set one. Failing that, trials get a
provider of our own when the standard `OTEL_` variables name an endpoint and do not rule it out.
"""

import functools
import importlib
import os
import sys
import warnings
from typing import TYPE_CHECKING

from replaykit._errors import ReplaykitWarning
from replaykit._intercept.context import logged

if TYPE_CHECKING:
    from opentelemetry.trace import Tracer, TracerProvider

    from replaykit._production.spans import Spans, TrialSpans

_QUEUED_SPANS = 2**16
"""A trial's spans all end at once."""


@logged
def production_spans(thread: str) -> "Spans | None":
    """Return what makes spans for a production run, if the application uses OpenTelemetry."""
    if (provider := _applications_provider()) is None:
        return None
    from replaykit._production.spans import Spans

    return Spans(_tracer(provider), {"gen_ai.conversation.id": thread})


def trial_spans(scenario: str, number: int, mode: str) -> "TrialSpans | None":
    """Return what makes spans for a trial, if there is anywhere to send them."""
    provider = _applications_provider()
    if provider is None and (endpoint := _otlp_setting("ENDPOINT")) and _is_export_allowed():
        provider = _own_provider(endpoint, _otlp_setting("PROTOCOL").lower())
    return _begin_trial(provider, scenario, number, mode) if provider else None


@logged
def _begin_trial(
    provider: "TracerProvider", scenario: str, number: int, mode: str
) -> "TrialSpans | None":
    from replaykit._production.spans import TrialSpans

    return TrialSpans(_tracer(provider), scenario, number, mode)


def _applications_provider() -> "TracerProvider | None":
    """Return the tracer provider that the application has set, if any."""
    trace = sys.modules.get("opentelemetry.trace")
    if not trace or not hasattr(trace, "get_tracer_provider"):  # It may be half imported.
        return None
    provider: TracerProvider = trace.get_tracer_provider()
    is_idle = type(provider) in (trace.ProxyTracerProvider, trace.NoOpTracerProvider)
    return None if is_idle else provider


def _otlp_setting(name: str) -> str:
    """Return an OTLP variable. The one for traces wins over the one for every signal."""
    for_traces = os.environ.get(f"OTEL_EXPORTER_OTLP_TRACES_{name}", "").strip()
    return for_traces or os.environ.get(f"OTEL_EXPORTER_OTLP_{name}", "").strip()


def _is_export_allowed() -> bool:
    """Return whether the `OTEL_` variables let us send traces over OTLP."""
    if os.environ.get("OTEL_SDK_DISABLED", "").strip().lower() == "true":
        return False
    exporters = os.environ.get("OTEL_TRACES_EXPORTER", "").strip().lower() or "otlp"
    return any(name.strip().startswith("otlp") for name in exporters.split(","))


@functools.cache
def _own_provider(endpoint: str, protocol: str) -> "TracerProvider | None":
    """Make a provider that exports over OTLP, or warn and return None.

    It is not made the global one. It flushes at exit, and reads the OTEL_ variables itself.
    """
    transport = "grpc" if protocol == "grpc" else "http"
    try:
        from opentelemetry.sdk.resources import OTELResourceDetector, Resource
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import BatchSpanProcessor

        otlp = importlib.import_module(
            f"opentelemetry.exporter.otlp.proto.{transport}.trace_exporter"
        )
        name = OTELResourceDetector().detect().attributes.get("service.name") or "replaykit"
        provider = TracerProvider(resource=Resource.create({"service.name": name}))
        provider.add_span_processor(BatchSpanProcessor(otlp.OTLPSpanExporter(), _QUEUED_SPANS))
    except ImportError:
        problem = "Install the otel extra: agent-replaykit[otel]."
        if transport == "grpc":
            problem = "For gRPC, install opentelemetry-exporter-otlp-proto-grpc."
    except ValueError as error:
        problem = f"Check the OTEL_ variables: {error}"
    else:
        return provider
    warnings.warn(f"No traces are sent. {problem}", ReplaykitWarning, stacklevel=2)
    return None


@functools.lru_cache(maxsize=4)
def _tracer(provider: "TracerProvider") -> "Tracer":
    return provider.get_tracer("replaykit")
