"""What an agent sends outside its wrapped tools is refused, even over an open connection."""

import contextlib
import http.client
import smtplib
import socketserver
import threading
import tomllib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx
import pytest
from cli.shell import run
from cli.terminal import at_terminal
from replay.store import Store, settings
from replay.trial_helpers import expect, record

import replaykit

MODES = [None, "dry"]


class Bank(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"  # It keeps each connection open.

    def do_GET(self):
        self.server.requests.append((self.command, self.client_address))
        self.send_response(200)
        self.send_header("Content-Length", "0")
        self.end_headers()

    do_POST = do_GET

    def log_message(self, *args):
        pass


class PostOffice(socketserver.StreamRequestHandler):
    def handle(self):
        self.wfile.write(b"220 ready\r\n")
        for line in self.rfile:
            self.server.requests.append(line)
            self.wfile.write(b"250 ok\r\n")


@contextlib.contextmanager
def serving(handler):
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        server.requests, server.entry = [], f"127.0.0.1:{server.server_port}"
        server.url = f"http://{server.entry}/"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


@pytest.fixture
def bank():
    with serving(Bank) as server:
        yield server


@pytest.fixture
def idle():
    record(replaykit.agent(lambda message: None))


def methods(bank):
    return [method for method, _ in bank.requests]


@contextlib.asynccontextmanager
async def open_client(library, bank):
    """Give an async function that sends a request, always over one connection."""
    if library == "aiohttp":
        async with pytest.importorskip("aiohttp").ClientSession() as session:

            async def send(method):
                async with session.request(method, bank.url) as response:
                    await response.read()

            yield send
    elif library == "async httpx":
        async with httpx.AsyncClient() as client:
            yield lambda method: client.request(method, bank.url)
    elif library == "http.client":
        with contextlib.closing(http.client.HTTPConnection(bank.entry)) as connection:

            async def send(method):
                connection.request(method, "/")
                connection.getresponse().read()

            yield send
    else:
        with (
            httpx.Client()
            if library == "httpx"
            else pytest.importorskip("requests").Session() as client
        ):

            async def send(method):
                client.request(method, bank.url)

            yield send


LIBRARIES = ["httpx", "async httpx", "requests", "aiohttp", "http.client"]


@pytest.fixture(params=LIBRARIES)
def library(request):
    if request.param in ("requests", "aiohttp"):
        pytest.importorskip(request.param)
    return request.param


@pytest.mark.usefixtures("idle")
def test_a_post_over_the_connection_of_a_declared_read_is_refused(library, bank):
    async def agent(message):
        async with open_client(library, bank) as send:

            @replaykit.tool(effect="read")
            async def get_balance():
                await send("GET")

            await get_balance()
            with contextlib.suppress(Exception):
                await send("POST")

    expect("error", f"a connection to {bank.entry}", "was refused", mode=None, agent=agent)
    assert methods(bank) == ["GET"]

    bank.requests.clear()
    settings(f'allow_unwrapped = ["{bank.entry}"]')
    expect("pass", mode=None, agent=agent)
    assert methods(bank) == ["GET", "POST"]
    assert len({address for _, address in bank.requests}) == 1


@pytest.mark.usefixtures("idle")
@pytest.mark.parametrize("mode", MODES)
def test_a_post_over_the_connection_of_a_fixture_is_refused(library, bank, mode):
    @contextlib.asynccontextmanager
    async def connected():
        async with open_client(library, bank) as send:
            await send("GET")
            yield send

    @replaykit.agent(provide={"send": connected})
    async def agent(message, send):
        await send("POST")

    expect("error", f"a connection to {bank.entry}", "was refused", mode=mode, agent=agent)
    assert methods(bank) == ["GET"]


@pytest.mark.usefixtures("idle")
@pytest.mark.parametrize("is_connected", [False, True])
def test_an_e_mail_is_refused(is_connected):
    with (
        serving(PostOffice) as office,
        contextlib.closing(smtplib.SMTP(local_hostname="test")) as mail,
    ):
        if is_connected:
            mail.connect(*office.server_address)

        def agent(message):
            if not is_connected:
                mail.connect(*office.server_address)
            mail.sendmail("shop@example.com", "jo@example.com", "Refunded.")

        expect("error", f"a connection to {office.entry}", "was refused", mode=None, agent=agent)
        assert office.requests == []


def test_a_live_trial_refuses_once_it_has_gone_on_in_safe_mode(bank):
    store = Store()
    store.record(("refund", "A-1", 49.9))

    def agent(message):
        with httpx.Client() as client:
            client.get(bank.url)
            store.tools["refund"]("A-1", 40.0)
            client.post(bank.url)

    expect("error", "refund did not execute", "was refused", mode="live", agent=agent)
    assert (methods(bank), store.executed) == (["GET"], {})


@pytest.fixture
def noisy(bank):
    """Write an agent that makes a request and starts a program, and return how to record it."""
    Path("noisy.py").write_text(
        "import subprocess, urllib.request, replaykit\n"
        "@replaykit.agent\n"
        "def support(message: str):\n"
        f"    urllib.request.urlopen({bank.url!r}).close()\n"
        "    subprocess.run(['true'])\n"
        "    return 'Hello.'\n"
    )
    settings('allow_unwrapped = ["git"]  # Ours.')
    return "record story --agent noisy:support -m Hi"


def allowed():
    return tomllib.loads(Path("pyproject.toml").read_text())["tool"]["replaykit"]["allow_unwrapped"]


def test_record_asks_at_a_terminal_and_saves_each_yes(noisy, bank):
    with at_terminal(noisy) as terminal:
        assert f"a connection to {bank.entry}" in terminal.answer("y")
        assert "the child process true" in terminal.answer("")
        terminal.read_until(f'allow_unwrapped = ["git", "{bank.entry}", "true"]')
        assert terminal.exit_code() == 0

    assert allowed() == ["git", bank.entry]
    assert "# Ours." in Path("pyproject.toml").read_text()
    assert "the child process true" in run("replay", code=2).stdout

    with at_terminal(f"{noisy} --force") as terminal:
        assert bank.entry not in terminal.answer("y")
        assert terminal.exit_code() == 0
    run("replay")


def test_record_prints_the_one_line_to_add_where_it_cannot_ask(noisy, bank):
    [line] = [each for each in run(noisy).stderr.splitlines() if "allow_unwrapped" in each]
    assert allowed() == ["git"]
    run("replay", code=2)

    settings(line.partition("pyproject.toml: ")[2])

    assert allowed() == ["git", bank.entry, "true"]
    run("replay")
