"""A provider on loopback that can misbehave, and an ordinary agent to point at it."""

import json
import threading
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import anthropic
import httpx
import httpx2

import replaykit
from replaykit.testing import ToolUse

SDK_HTTPX = httpx2 if issubclass(anthropic.DefaultHttpxClient, httpx2.Client) else httpx
"""The library that the installed SDKs are built on."""
# Making a client loads the certificates, which takes longer than most of these tests.
HTTP = SDK_HTTPX.Client(trust_env=False)


@dataclass
class Response:
    body: object
    """JSON, bytes, or an iterator of chunks."""
    status: int = 200
    content_type: str = "application/json"
    headers: dict = field(default_factory=dict)


@contextmanager
def provider(respond):
    """Answers with `respond(body)`. Its `seen` has each request's path and body, and its `raw`
    their headers and bytes."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            content = self.rfile.read(int(self.headers["Content-Length"] or 0))
            body = json.loads(content or "null")
            server.raw.append((self.headers, content))
            server.seen.append((self.path, body))
            response = respond(body)
            response = response if isinstance(response, Response) else Response(response)
            self.send_response(response.status)
            for name, value in {"Content-Type": response.content_type, **response.headers}.items():
                self.send_header(name, value)
            self.end_headers()
            content = response.body
            content = json.dumps(content).encode() if isinstance(content, dict) else content
            for chunk in [content] if isinstance(content, bytes) else content:
                self.wfile.write(chunk)

        do_GET = do_DELETE = do_POST

        def log_message(self, *args):
            pass

    class Server(ThreadingHTTPServer):
        request_queue_size = 128

    with Server(("127.0.0.1", 0), Handler) as server:
        server.seen, server.raw = [], []
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.002], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def claude(server, **options):
    return anthropic.Anthropic(base_url=server.url, api_key="dummy", http_client=HTTP, **options)


def message(reply, model="small"):
    """A Messages response that says a text or asks for a tool."""
    if isinstance(reply, ToolUse):
        block = {"type": "tool_use", "id": "toolu_1", "name": reply.name, "input": reply.input}
    else:
        block = {"type": "text", "text": reply}
    return {
        "id": "msg_1",
        "type": "message",
        "role": "assistant",
        "model": model,
        "content": [block],
        "stop_reason": "tool_use" if isinstance(reply, ToolUse) else "end_turn",
        "usage": {"input_tokens": 10, "output_tokens": 5},
    }


def event(kind, **data):
    return f"event: {kind}\ndata: {json.dumps({'type': kind, **data})}\n\n".encode()


def text_events(*pieces):
    yield event("message_start", message={**message(""), "content": [], "stop_reason": None})
    yield event("content_block_start", index=0, content_block={"type": "text", "text": ""})
    for piece in pieces:
        yield event("content_block_delta", index=0, delta={"type": "text_delta", "text": piece})
    yield event("content_block_stop", index=0)
    yield event("message_delta", delta={"stop_reason": "end_turn"}, usage={"output_tokens": 5})
    yield event("message_stop")


def streamed(chunks, **headers):
    return Response(chunks, content_type="text/event-stream", headers=headers)


def request(text, **more):
    messages = [{"role": "user", "content": text}]
    return {"model": "small", "max_tokens": 99, "messages": messages, **more}


def ask(client, text, **more):
    return client.messages.create(**request(text, **more)).content[0].text


def steps(*replies):
    """A script that can answer several conversations at once."""
    return lambda body: replies[sum(each["role"] == "assistant" for each in body["messages"])]


def schema(name, description="", **properties):
    fields = {key: {"type": kind} for key, kind in properties.items()}
    return {
        "name": name,
        "description": description,
        "input_schema": {"type": "object", "properties": fields},
    }


def tool_loop(client, tools, stream=False, **settings):
    """An agent that swallows its tools' errors. Its `settings` go into each request."""
    settings = {"tools": [schema(name) for name in tools], **settings}

    def answer(body):
        if not stream:
            return client.messages.create(**body).content
        with client.messages.stream(**body) as events:
            return events.get_final_message().content

    def use(block):
        try:
            result = json.dumps(tools[block.name](**block.input))
        except Exception as error:
            result = str(error)
        return {"type": "tool_result", "tool_use_id": block.id, "content": result}

    @replaykit.agent
    def agent(text: str) -> str:
        body = request(text, **settings)
        while True:
            content = answer(body)
            if not (uses := [block for block in content if block.type == "tool_use"]):
                return content[0].text
            body["messages"] += [
                {"role": "assistant", "content": [block.to_dict() for block in content]},
                {"role": "user", "content": list(map(use, uses))},
            ]

    agent.settings = settings
    return agent
