"""Test an agent through the real SDK, with no key and no network.

`ScriptedModel` is an HTTP server on loopback that speaks Anthropic's Messages API, whole or
streamed, and takes its replies from a script.
"""

import itertools
import json
import threading
from collections.abc import Callable, Iterable, Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self, TypeAlias

from attrs import field, frozen

from replaykit._llm.api import SCRIPTED_HEADER

__all__ = ["ScriptedModel", "ToolUse"]


@frozen
class ToolUse:
    """A reply in a script, in which the model asks for a tool: `ToolUse("lookup", {"id": 7})`."""

    name: str
    """The tool's name."""
    input: dict[str, Any] = field(factory=dict)
    """Its arguments."""


Reply: TypeAlias = str | ToolUse | list[str | ToolUse] | list[ToolUse]
Request: TypeAlias = dict[str, Any]


class ScriptedModel:
    """An Anthropic Messages endpoint on loopback that says what it is told to.

    The script is the replies in order, or a function from a request's body to its reply. Only a
    function can answer several conversations at once. It is given the whole conversation, also
    when the SDK leaves that on the server and sends only what is new.

        with ScriptedModel([ToolUse("lookup", {"id": 7}), "It is on its way."]) as model:
            client = anthropic.Anthropic(base_url=model.url, api_key="unused")
    """

    def __init__(self, script: Iterable[Reply] | Callable[[Request], Reply]) -> None:
        self.requests: list[Request] = []
        """The body of each request so far."""
        self._script = script if callable(script) else _in_order(iter(script))
        self._ids = itertools.count(1)
        self._threads: dict[str, Request] = {}
        """By the id of a reply, the conversation up to and with it."""
        self._server: ThreadingHTTPServer

    @property
    def url(self) -> str:
        """The SDK's `base_url`. It is known once the `with` block has begun."""
        return f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self) -> Self:
        self._server = _Server(self._respond)
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *exc_info: object) -> None:
        self._server.shutdown()
        self._server.server_close()

    def _respond(self, request: Request) -> tuple[str, str]:
        """Return the content type and the body of the response to a request."""
        self.requests.append(request)
        request = self._with_thread(request)
        reply = self._script(request)
        content = [self._block(part) for part in (reply if isinstance(reply, list) else [reply])]
        uses_tools = any(block["type"] == "tool_use" for block in content)
        message = {
            "id": f"msg_{next(self._ids)}",
            "type": "message",
            "role": "assistant",
            "model": request["model"],
            "content": content,
            "stop_reason": "tool_use" if uses_tools else "end_turn",
            "stop_sequence": None,
            "usage": {"input_tokens": _tokens(request), "output_tokens": _tokens(content)},
        }
        if "thread" in request:
            kept: Request = {key: request[key] for key in ("system", "tools") if key in request}
            messages = [*request["messages"], {"role": "assistant", "content": content}]
            self._threads[message["id"]] = {**kept, "messages": messages}
        if not request.get("stream"):
            return "application/json", json.dumps(message)
        events = (
            f"event: {each['type']}\ndata: {json.dumps(each)}\n\n"
            for each in _stream_events(message)
        )
        return "text/event-stream", "".join(events)

    def _with_thread(self, request: Request) -> Request:
        """Return a request with the earlier messages of the thread that it continues."""
        earlier = self._threads.get((request.get("thread") or {}).get("previous_message_id", ""))
        if earlier is None:
            return request
        return {**earlier, **request, "messages": [*earlier["messages"], *request["messages"]]}

    def _block(self, part: str | ToolUse) -> dict[str, Any]:
        """Return a part of a reply as a block of content."""
        if isinstance(part, str):
            return {"type": "text", "text": part}
        use_id = f"toolu_{next(self._ids)}"
        return {"type": "tool_use", "id": use_id, "name": part.name, "input": part.input}


class _Server(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, respond: Callable[[Request], tuple[str, str]]) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.respond = respond


class _Handler(BaseHTTPRequestHandler):
    server: _Server

    def do_POST(self) -> None:
        try:
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            status, (content_type, text) = 200, self.server.respond(request)
        except Exception as error:
            # A 400, because the SDK would retry a 500.
            problem = {"type": "invalid_request_error", "message": f"The script raised {error!r}"}
            status, content_type = 400, "application/json"
            text = json.dumps({"type": "error", "error": problem})
        body = text.encode()
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(body)))
        self.send_header(SCRIPTED_HEADER, "true")
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        pass


def _in_order(replies: Iterator[Reply]) -> Callable[[Request], Reply]:
    """Return a script that gives these replies one after another."""

    def script(request: Request) -> Reply:
        if (reply := next(replies, None)) is None:
            raise LookupError("there are no more replies")
        return reply

    return script


def _tokens(value: Any) -> int:
    """Estimate the tokens in a value, at four characters each."""
    return len(json.dumps(value)) // 4


def _stream_events(message: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Yield the events in which Anthropic would stream a message."""
    yield {"type": "message_start", "message": {**message, "content": [], "stop_reason": None}}
    for index, block in enumerate(message["content"]):
        if block["type"] == "text":
            empty, delta = {**block, "text": ""}, {"type": "text_delta", "text": block["text"]}
        else:
            empty = {**block, "input": {}}
            delta = {"type": "input_json_delta", "partial_json": json.dumps(block["input"])}
        yield {"type": "content_block_start", "index": index, "content_block": empty}
        yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    delta = {"stop_reason": message["stop_reason"], "stop_sequence": None}
    yield {"type": "message_delta", "delta": delta, "usage": message["usage"]}
    yield {"type": "message_stop"}
