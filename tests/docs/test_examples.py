"""Run the examples of each page. Recipes and the screening suite have tests of their own."""

import importlib
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
from cli.shell import run, run_json
from docs.manual import blocks, execute, here, session, shell
from run.round_trip import served

import replaykit

PROMPT = Path("prompts/support.md")
FOUR_TOOLS = """\
import replaykit

def lookup_order(order_id: str): ...
def refund(order_id: str): ...
def run_sql(query: str): ...
def send_email(to: str): ...

tools = replaykit.wrap([lookup_order, refund, run_sql, send_email], effect={"refund": "write"})

@replaykit.agent
def support(message: str): ...
"""


def test_recording(shop):
    python, own_classes = blocks("docs/recording.md", "python")
    chat, rescue = blocks("docs/recording.md", "sh")
    assert execute(python)["recording"].scenario.golden.tool_calls[0].name == "refund"

    classes = execute(own_classes)
    price, host = served([classes["Price"](49.9), classes["Host"]("192.0.2.1")])
    assert (price.cents, str(host.address)) == (4990, "192.0.2.1")

    run("remove late-refund")
    here(chat, input="Refund A-1 please.\ncrash\n", code=2)
    seen, _ = blocks("docs/recording.md", "text")
    assert seen in here(rescue)[0]
    assert [turn.reply for turn in replaykit.load("late-refund").golden.turns] == [
        "I have refunded $49.90."
    ]


def test_agents(shop):
    python, talking = blocks("docs/agents.md", "python")
    support = execute(python)["support"]
    with replaykit.record("late") as recording:
        assert support("Where is A-1?") == "Your order is late."
    golden = recording.scenario.golden
    assert [call.name for call in golden.tool_calls] == ["lookup_order", "add_note"]
    assert golden.version == "runbook-7"
    assert execute(talking, replaykit=replaykit, support=support)["reply"] == golden.output


def test_modes(recorded):
    command, learning = blocks("docs/modes.md", "sh")
    [python] = blocks("docs/modes.md", "python")
    here(command)
    execute(python, replaykit=replaykit)
    assert [each["counts"]["pass"] for each in run_json("history")] == [5, 5]
    assert all("1 passed, 0 failed" in printed for printed in here(learning))


def test_criteria(recorded):
    [accept] = blocks("docs/criteria.md", "sh")
    PROMPT.write_text("Be generous.")
    run("replay --mode safe", code=1)
    assert "amount = 49.9 or 499" in here(accept, code=2)[0]


def test_effects():
    declaring, _, _ = blocks("docs/refining.md", "sh")
    [listed], [settings] = (blocks("docs/refining.md", kind) for kind in ("text", "toml"))
    Path("four_tools.py").write_text(FOUR_TOOLS)
    Path("pyproject.toml").write_text('[tool.replaykit]\nagent = "four_tools:support"\n')
    assert set(listed.splitlines()) <= set(run("tools").stdout.splitlines())
    here(declaring.splitlines()[0])
    assert settings in Path("pyproject.toml").read_text()


def test_refining_and_checking(recorded):
    _, refine, check = blocks("docs/refining.md", "sh")
    assert "Refunds the order." in here(refine)[0]
    assert "late-refund  OK" in here(check)[0]


def test_models(recorded):
    offline, renew, models = blocks("docs/models.md", "sh")
    [failure] = blocks("docs/models.md", "text")
    current, scripted = blocks("docs/models.md", "python")
    here(offline)
    PROMPT.write_text("Be thorough.")
    assert here(offline, code=1)[0].startswith(failure)
    here(renew + offline)

    here(models)
    assert {each["model"] for each in recorded.requests} == {
        "claude-haiku-4-5",
        "claude-haiku-5-5",
        "claude-sonnet-5-6",
    }
    assert execute(current, replaykit=replaykit)["model"] == "openai:gpt-6-sol"
    assert execute(scripted)["reply"].content[0].input == {"order_id": "A-1"}


def test_suites(recorded):
    add, exchange, *_ = blocks("docs/suites.md", "sh")
    here(add)
    export, import_ = exchange.splitlines()
    here(export)
    run("remove reject-small")
    assert "Imported reject-small." in here(import_)[0]
    scenario = replaykit.load("reject-small")
    assert (scenario.enabled, list(scenario.expected_tools)) == (False, ["research"])


def test_ci(recorded, monkeypatch, capsys):
    *commands, pytest_command = blocks("docs/ci.md", "sh")
    [test] = blocks("docs/ci.md", "python")
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", "summary.md")
    here("".join(commands))
    assert "passed = 10, trials = 10" in Path("baseline.toml").read_text()
    assert Path("out/junit.xml").read_text().count("<testcase") == 1
    assert "late-refund" in Path("summary.md").read_text()

    Path("test_own.py").write_text(test)
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    _, *arguments = pytest_command.split()
    assert (
        pytest.main([*arguments, "test_own.py", "--import-mode=importlib", "-preplaykit._pytest"])
        == 0
    )
    assert "2 passed in" in capsys.readouterr().out


def test_reference(recorded):
    [textconv] = blocks("docs/reference.md", "sh")
    shell(f"git init -q\n{textconv}git add recordings")
    assert "+    amount: 49.9" in shell("git diff --cached")


def test_assistance(recorded):
    suggest, improve = blocks("docs/assistance.md", "sh")
    [settings] = blocks("docs/assistance.md", "toml")
    [python] = blocks("docs/assistance.md", "python")
    Path("pyproject.toml").write_text(settings)
    here(suggest)
    assert replaykit.load("lost-parcel").source == "suggested"

    run("remove lost-parcel")
    PROMPT.write_text("Be generous.")
    assert execute(python, replaykit=replaykit)["result"].healed == ["late-refund"]
    assert PROMPT.read_text() == "Be brief."
    here(improve)  # It finds nothing left to fix, and then takes the fix back.
    assert PROMPT.read_text() == "Be generous."


def test_production(shop):
    [start] = blocks("docs/production.md", "python")
    health, promotion, _ = map(session, blocks("docs/production.md", "console"))
    support = importlib.import_module("shop.support").support
    with eval(start.replace("0.1", "1")):
        support("Refund A-1 please.")
        with pytest.raises(RuntimeError):
            support("crash")
    [good] = [each["id"] for each in run_json("threads") if each["status"] == "ok"]

    for command, shown in health + promotion:
        [printed] = here(command.replace("5713", good[:4]))
        assert not shown or printed.split("\n")[0].split() == shown.split("\n")[0].split()
    assert replaykit.load("totals").golden.tool_calls[0].name == "refund"
    assert replaykit.load("unknown-order").source == "written"


def test_traces(recorded):
    [(command, _)] = session(blocks("docs/production.md", "console")[-1])
    bodies = []

    class Collector(BaseHTTPRequestHandler):
        def do_POST(self):
            bodies.append(self.rfile.read(int(self.headers["Content-Length"])))
            self.send_response(200)
            self.end_headers()

    assert "localhost:4318" in command
    with HTTPServer(("127.0.0.1", 0), Collector) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        shell(command.replace("localhost:4318", f"127.0.0.1:{server.server_port}"))
        server.shutdown()
    assert b"trial late-refund" in b"".join(bodies)
