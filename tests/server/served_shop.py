"""A small project, and a real `replaykit serve` on it."""

import base64
import json
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import httpx
from suite.screening import endpoint

AGENT, OTHER_AGENT = "till:refunds", "till:desk"
EVALS = f"/api/agents/{AGENT}/evals"
MARKUP = '</textarea><script>window.hit=1</script><img src=x onerror="window.hit=1">\x1b[31m\u202e'
SOURCE = '''\
import os
import socket
import subprocess
import sys
import threading
from pathlib import Path

import replaykit

FEE = 0
RULES = "Be brief."
print("printed on import")


@replaykit.tool(effect="read")
def look_up(order: str) -> dict:
    return {"order": order, "total": 49.9}


@replaykit.tool(effect="write")
def refund(order: str, amount: float) -> str:
    with open("refunds.log", "a") as log:
        log.write(f"{amount}\\n")
    return "done"


@replaykit.agent
def refunds(message: str) -> str:
    """Refunds orders."""
    os.write(1, b'["done", {"state": "finished"}]\\n')
    verb, _, rest = message.partition(" ")
    if verb == "Crash":
        os.write(2, b"last words")
        os._exit(7)
    if verb == "Hold":  # This process and a child of its own, each on a line to the test.
        line = socket.create_connection(("127.0.0.1", int(rest)))
        hold = f"import socket; socket.create_connection(('127.0.0.1', {rest})).recv(1)"
        subprocess.Popen([sys.executable, "-S", "-c", hold])
        line.recv(1)
    if verb == "Wait":  # As for a model's answer, between two refunds.
        refund("before", 1)
        socket.create_connection(("127.0.0.1", int(rest))).recv(1)
        refund("after", 2)
    if verb == "Hang":
        threading.Event().wait()
    if verb == "Raise":
        raise LookupError(rest)
    if verb == "Refund":
        amount = look_up(rest)["total"] - FEE
        refund(rest, amount)
        return "That is refunded."
    return f"{RULES} {rest}"


@replaykit.agent(history="history", thread="ticket")
def desk(message: str, history: list, ticket: str, note: Path | None = None, tone: str = "plain"):
    if message == "Read":
        return f"{note.name} says {note.read_text()}, in a {tone} tone."
    if message == "Count":
        return f"We have had {len(history)} messages."
    return refunds.__wrapped__(message)
'''
_FIRST_DAY = """\
import contextlib, os, replaykit, till
with replaykit.record("late-refund"):
    till.refunds("Refund A-1")
with replaykit.capture(sample=1):
    till.refunds("Refund B-2 " + {markup!r})
    with contextlib.suppress(LookupError):
        till.refunds("Raise " + {markup!r})
os.remove("refunds.log")
"""


def open_shop(folder):
    """With one recorded scenario, a good captured thread and a failed one."""
    (folder / "pyproject.toml").write_text(
        f'[tool.replaykit]\nagent = "{AGENT}"\nconcurrency = 1\n'
    )
    (folder / "till.py").write_text(SOURCE)
    run_program(_FIRST_DAY.format(markup=MARKUP), folder)


def run_program(program, folder=None):
    subprocess.run([sys.executable, "-c", program], cwd=folder, check=True, capture_output=True)


def copy_scenario(name, *copies):
    for copy in copies:
        shutil.copytree(Path("recordings", name), Path("recordings", copy))


def name_other_agent():
    """Gives the start of its routes."""
    with Path("pyproject.toml").open("a") as file:
        print(f'[tool.replaykit.agents."{OTHER_AGENT}"]', file=file)
    return f"/api/agents/{OTHER_AGENT}/evals"


def add_unused_tool():
    with Path("till.py").open("a") as file:
        print("@replaykit.tool\ndef close_account(customer: str): ...", file=file)


def upload(name, content):
    return {"name": name, "content": base64.b64encode(content).decode()}


@contextmanager
def scripted_model(answer, settings=""):
    message = {"role": "assistant", "content": json.dumps(answer)}
    body = {"choices": [{"message": message, "finish_reason": "stop"}]}
    with endpoint((200, body)) as (url, _), Path("pyproject.toml").open("a") as file:
        judge = f'provider = "openai", model = "m", base_url = "{url}", api_key_env = "SERVED_KEY"'
        print(f"judge = {{{judge}}}\n{settings}", file=file, flush=True)
        yield


def change(path, old, new):
    text = Path(path).read_text()
    assert old in text
    Path(path).write_text(text.replace(old, new))


class Served:
    def __init__(self, process):
        self.process = process
        self.link = process.stdout.readline().split()[-1]
        self.origin, _, self.token = self.link.partition("/?token=")
        self.port = urlsplit(self.link).port
        self.page = f"{self.origin}/agents/{AGENT}/evals"
        self.http = httpx.Client(base_url=self.origin, trust_env=False, timeout=120)

    def call(self, line, body=None, status=None, **options):
        """A route's answer, as in `call("POST /cases", {...})`."""
        method, path = line.split(" ")
        path = path if path.startswith("/api") else EVALS + path
        answer = self.request(method, path, json=body, **options)
        assert answer.status_code == status if status else answer.is_success, answer.text
        return answer.json()

    def request(self, method, path, headers=(), **options):
        headers = {"Authorization": f"Bearer {self.token}", **dict(headers)}
        return self.http.request(method, path, headers=headers, **options)

    def add(self, name, message):
        return self.call("POST /cases", {"name": name, "message": message})

    def html(self, path=""):
        return self.request("GET", self.page + path).text

    def events(self, run, after=0):
        """Those of a run, or of the chat at that address."""
        address = run if isinstance(run, str) else f"{EVALS}/runs/{run['id']}"
        headers = {"Authorization": f"Bearer {self.token}", "Last-Event-ID": str(after)}
        with self.http.stream("GET", f"{address}/events", headers=headers) as stream:
            for line in stream.iter_lines():
                key, _, value = line.partition(": ")
                if key == "event":
                    event = value
                elif key == "data":
                    yield event, json.loads(value)

    def until(self, wanted, run):
        return next(data for event, data in self.events(run) if event == wanted)

    def run(self, *names, **options):
        run = self.call("POST /runs", {"names": names, "confirmed": True, **options})
        return self.until("end", run)


@contextmanager
def serving(folder, environment=None):
    command = [sys.executable, "-m", "replaykit", "serve", "--port", "0"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(command, cwd=folder, env=environment, **pipes) as process:
        try:
            served = Served(process)
            with served.http:
                yield served
        finally:
            process.terminate()
