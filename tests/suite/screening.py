"""An agent that screens applications, and scenarios for it."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import replaykit

EXECUTED = []
AGENT = "suite.screening:screen"


@replaykit.tool
def research(company: str) -> dict:
    EXECUTED.append("research")
    if company == "Nowhere":
        raise ConnectionError("the register is down")
    return {"revenue": 120}


@replaykit.tool
def notify(text: str) -> str:
    EXECUTED.append("notify")
    return "sent"


@replaykit.agent
def screen(message: str, floor: int = 100) -> str:
    if message.startswith("Say "):
        return message.removeprefix("Say ")
    try:
        revenue = research(message)["revenue"]
    except (ConnectionError, TimeoutError):
        return "There is no data."
    return f"Advance, {notify(message)}." if revenue >= floor else "Reject."


def write(name, text):
    """Write a scenario that runs live, since nothing is recorded for its tools."""
    path = Path("recordings", name, "scenario.toml")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f'agent = "{AGENT}"\nmode = "live"\n{text}\n')
    EXECUTED.clear()
    return path


def verdict(text, **options):
    write("case", text)
    return replaykit.replay("case", **options).trials[0].verdict


@contextmanager
def endpoint(*responses):
    """A server that gives these (status, body) pairs, and the last of them again."""
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            requests.append({**body, "path": self.path, "key": self.headers["Authorization"]})
            status, answer, *wait = responses[min(len(requests), len(responses)) - 1]
            data = json.dumps(answer).encode()
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(data)))
            self.send_header("Retry-After", str(wait[0] if wait else 0.01))
            self.end_headers()
            self.wfile.write(data)

        def log_message(self, *args):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", requests
        finally:
            server.shutdown()
