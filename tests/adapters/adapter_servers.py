"""Loopback servers: a scripted model that speaks each provider's protocol, and any JSON API."""

import itertools
import json
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from replaykit.testing import ScriptedModel, ToolUse


@contextmanager
def serve(respond):
    """*respond* takes the method, path and body, and gives a status, headers and bytes."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status, headers, content = respond(self.command, self.path, body)
            self.send_response(status)
            for name, value in {**headers, "Content-Length": len(content)}.items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(content)

        do_POST = do_DELETE = do_GET

        def log_message(self, *args):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def as_json(value, status=200):
    return status, {"Content-Type": "application/json"}, json.dumps(value).encode()


class Model:
    """Says its steps in order, and then starts over, with new tool-call ids each time."""

    def __init__(self, exits):
        self.requests = []
        self._ids = itertools.count(1)
        self._exits = exits
        self.translate = lambda step, request: step
        """Gives a step as one stack's model would say it."""
        self.say()
        self.anthropic_url = exits.enter_context(ScriptedModel(self._next)).url
        self.url = exits.enter_context(serve(self._respond))

    def say(self, *steps):
        self._steps = itertools.cycle(steps)
        self.requests.clear()

    def stop(self):
        self._exits.close()

    def described(self):
        """The tools that the prompt lists, as that of an older CrewAI does."""
        return set(re.findall(r"Tool Name: (\w+)", self.heard()))

    def offered(self):
        tools = [tool for request in self.requests for tool in request.get("tools", ())]
        tools = [each for tool in tools for each in tool.get("functionDeclarations", [tool])]
        names = {tool.get("function", tool)["name"] for tool in tools}
        return {name.removeprefix("mcp__shop__") for name in names}

    def heard(self):
        return json.dumps(self.requests)

    def _next(self, request):
        self.requests.append(request)
        return self.translate(next(self._steps), request)

    def _respond(self, method, path, body):
        request = json.loads(body)
        step = self._next(request)
        if ":generateContent" in path:
            return as_json(_gemini(step))
        if path.endswith("/responses"):
            return as_json(self._response(request, step))
        completion = self._chat(request, step)
        if not request.get("stream"):
            return as_json(completion)
        [choice] = completion["choices"]
        choice["delta"] = choice.pop("message")
        chunk = json.dumps(completion | {"object": "chat.completion.chunk"})
        events = f"data: {chunk}\n\ndata: [DONE]\n\n"
        return 200, {"Content-Type": "text/event-stream"}, events.encode()

    def _response(self, request, step):
        """A step is text, or an output item without its ids."""
        number = next(self._ids)
        if isinstance(step, str):
            content = [{"type": "output_text", "text": step, "annotations": []}]
            step = {"type": "message", "role": "assistant", "content": content}
        else:
            step = step | {"call_id": f"call_{number}"}
        return {
            "id": f"resp_{number}",
            "object": "response",
            "model": request["model"],
            "status": "completed",
            "output": [step | {"id": f"item_{number}", "status": "completed"}],
        }

    def _chat(self, request, step):
        message, reason = {"role": "assistant", "content": step}, "stop"
        if isinstance(step, ToolUse):
            function = {"name": step.name, "arguments": json.dumps(step.input)}
            call = {"index": 0, "id": f"call_{next(self._ids)}", "type": "function"}
            message |= {"content": None, "tool_calls": [call | {"function": function}]}
            reason = "tool_calls"
        return {
            "id": f"chatcmpl-{next(self._ids)}",
            "object": "chat.completion",
            "created": 1,
            "model": request["model"],
            "choices": [{"index": 0, "message": message, "finish_reason": reason}],
            "usage": {"prompt_tokens": 9, "completion_tokens": 3, "total_tokens": 12},
        }


def _gemini(step):
    is_call = isinstance(step, ToolUse)
    part = {"functionCall": {"name": step.name, "args": step.input}} if is_call else {"text": step}
    return {
        "candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}],
        "usageMetadata": {"promptTokenCount": 9, "candidatesTokenCount": 3},
    }
