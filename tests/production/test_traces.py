import json
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from cli.shell import COMMAND, child_environment
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from production.counter import SECRET, finish, serve, threads

import replaykit
from replaykit._production import traces


@pytest.fixture
def receiver():
    """An OTLP endpoint on loopback."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.bodies.append(self.rfile.read(int(self.headers["Content-Length"])))
            self.send_response(200)
            self.end_headers()

        def log_message(self, *args):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.bodies, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def spans_at(receiver):
    """Each span's attributes, with its name and its parent's."""
    spans = [
        span
        for body in receiver.bodies
        for resource in ExportTraceServiceRequest.FromString(body).resource_spans
        for scope in resource.scope_spans
        for span in scope.spans
    ]
    names = {span.span_id: span.name for span in spans}
    return [
        {a.key: getattr(a.value, a.value.WhichOneof("value")) for a in span.attributes}
        | {"name": span.name, "parent": names.get(span.parent_span_id)}
        for span in sorted(spans, key=lambda span: span.start_time_unix_nano)
    ]


def replay_traced(receiver, **variables):
    with replaykit.record("find"):
        serve(f"With {SECRET} find A-1")
    variables |= {**child_environment(), "OTEL_EXPORTER_OTLP_ENDPOINT": receiver.url}
    subprocess.run([*COMMAND, "replay", "--mode", "dry"], env=variables, check=True, timeout=120)
    assert SECRET.encode() not in b"".join(receiver.bodies)
    return spans_at(receiver)


def test_the_command_line_sends_marked_spans_with_no_content(receiver):
    spans = replay_traced(receiver)

    assert [(span["name"], span["parent"]) for span in spans] == [
        ("trial find", None),
        ("invoke_agent serve", "trial find"),
        ("execute_tool look_up", "invoke_agent serve"),
    ]
    marks = {(s["replaykit.scenario"], s["replaykit.trial"], s["replaykit.verdict"]) for s in spans}
    assert marks == {("find", 1, "pass")}
    assert spans[0]["gen_ai.evaluation.score.value"] == 1
    assert b"A-1" not in b"".join(receiver.bodies)


def test_content_is_sent_when_asked_for_without_its_secrets(receiver):
    trial, turn, call = replay_traced(receiver, REPLAYKIT_TRACE_CONTENT="1")

    assert "checks passed" in trial["gen_ai.evaluation.explanation"]
    assert "With <secret:1> find A-1" in turn["gen_ai.input.messages"]
    assert json.loads(call["gen_ai.tool.call.arguments"]) == {"order": "A-1"}


def test_the_applications_provider_gets_each_operation_once(receiver):
    _, err = finish(
        """
        import anthropic, contextlib, httpx
        from opentelemetry import trace
        from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import BatchSpanProcessor
        from replaykit.testing import ScriptedModel, ToolUse

        provider = TracerProvider()
        provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(os.environ["RECEIVER"])))
        trace.set_tracer_provider(provider)
        request = {"max_tokens": 9, "messages": [{"role": "user", "content": "Hello"}]}

        @replaykit.agent
        def ask(message: str):
            client = anthropic.Anthropic(base_url=model.url, api_key="unused")
            tools = [anthropic.beta_tool(look_up)]
            client.beta.messages.tool_runner(model="sdk", tools=tools, **request).until_done()
            httpx.post(f"{model.url}/v1/messages", json={"model": "bare", **request})

        replaykit.capture(sample=0)
        with ScriptedModel([ToolUse("look_up", {"order": "A-1"}), "Hi", "Hi"]) as model:
            with trace.get_tracer("app").start_as_current_span("request"):
                ask("Hello")
        with contextlib.suppress(ValueError):
            serve("Crash on A-1", SECRET)
        """,
        RECEIVER=f"{receiver.url}/v1/traces",
    )
    spans = spans_at(receiver)

    def of(operation, key):
        return [span[key] for span in spans if span.get("gen_ai.operation.name") == operation]

    assert err == ""
    assert of("chat", "gen_ai.request.model") == ["sdk", "sdk", "bare"]
    assert of("execute_tool", "gen_ai.tool.name") == ["look_up", "look_up"]
    assert of("invoke_agent", "parent") == ["request", "invoke_agent ask", None]
    [failed] = [span for span in spans if "error.type" in span]
    assert failed["error.type"] == "ValueError"
    assert failed["gen_ai.conversation.id"] == threads()[0]["id"]
    assert SECRET.encode() not in b"".join(receiver.bodies)


@pytest.mark.parametrize(
    "variables",
    [
        {"OTEL_TRACES_EXPORTER": "none"},
        {"OTEL_SDK_DISABLED": "true"},
        {"OTEL_EXPORTER_OTLP_PROTOCOL": "http/protobuf", "OTEL_TRACES_EXPORTER": "console"},
    ],
)
def test_the_standard_variables_can_rule_export_out(receiver, monkeypatch, variables):
    for name, value in {"OTEL_EXPORTER_OTLP_ENDPOINT": receiver.url, **variables}.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(traces, "_applications_provider", lambda: None)

    assert traces.trial_spans("find", 1, "dry") is None


def test_a_grpc_endpoint_is_sent_no_http(receiver):
    assert replay_traced(receiver, OTEL_EXPORTER_OTLP_TRACES_PROTOCOL="grpc") == []


def test_the_service_name_may_be_among_the_resource_attributes(receiver):
    replay_traced(receiver, OTEL_RESOURCE_ATTRIBUTES="service.name=shop-evals")

    assert b"shop-evals" in receiver.bodies[0]
