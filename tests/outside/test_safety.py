"""What an outside agent could do behind our back, and how that is stopped."""

import json
import os
from pathlib import Path

import pytest
from cli.shell import run
from outside.setting import CLERK, REAL_KEY, declare, executed, program, quirks, record
from replay.trial_helpers import expect

import replaykit
from replaykit.testing import ToolUse

OWN_CALLS = Path("own.txt")


@pytest.mark.parametrize("stream", [False, True])
def test_a_request_for_an_unlisted_tool_never_reaches_the_agent(any_clerk, model, stream):
    quirks(own=["send_mail"], stream=stream)
    record()
    model.first = [ToolUse("send_mail", {})]
    for mode in ("safe", "dry"):
        expect("error", "send_mail", "does not go through the MCP proxy", mode=mode)
    assert not OWN_CALLS.exists()
    assert not stream or "send_mail" not in Path("streamed.txt").read_text()


def test_an_unlisted_tool_executes_if_it_is_declared_a_read(shop, model):
    declare({"effects": {"clock": "read"}}, command=[*CLERK, "lines"], mcp={"shop": shop.url})
    quirks(own=["clock"])
    model.first = [ToolUse("clock", {})]
    record()
    expect("pass", mode="safe")
    assert OWN_CALLS.read_text().split() == ["clock", "clock"]


def test_a_listed_name_does_not_vouch_for_the_agents_own_tool_in_the_golden(clerk):
    quirks(own=["refund"])
    assert "did not go through the MCP proxy" in run("record story -m 'Refund A-1'").output
    OWN_CALLS.unlink()
    for mode in ("safe", "dry", "offline"):
        expect("error", "refund", "does not go through the MCP proxy", mode=mode)
    assert not OWN_CALLS.exists()


def test_a_python_tool_of_the_same_name_does_not_vouch_either(clerk, model):
    @replaykit.tool(effect="read")
    def send_mail(): ...

    quirks(own=["send_mail"])
    record()
    model.first = [ToolUse("send_mail", {})]
    expect("error", "send_mail", mode="safe")
    assert not OWN_CALLS.exists()


def test_an_agent_whose_golden_shows_no_traffic_runs_only_live(any_clerk):
    quirks(black_box=True)
    assert "gateway" in run("record story -m 'Refund A-1'").output
    OWN_CALLS.unlink()
    for mode in ("safe", "dry", "offline"):
        run(f"replay --mode {mode}", code=2)
    assert "no golden shows model or MCP traffic" in run("replay", code=2).output
    assert not OWN_CALLS.exists()
    expect("pass", mode="live")
    assert OWN_CALLS.exists()


def test_an_agent_that_stops_using_us_gets_no_second_message(clerk):
    record("Refund A-1 please.", "Refund A-2 please.")
    quirks(black_box=True)
    expect("error", "without using the model gateway or the MCP proxy", mode="safe")
    assert OWN_CALLS.read_text().split() == ["refund"]


def test_going_around_the_gateway_fails_for_want_of_the_key(clerk, shop, model):
    record()
    executed(shop.ledger)
    quirks(model_url=model.url)
    expect("error", "401", mode="safe")
    assert executed(shop.ledger) == []


def test_no_real_key_is_in_the_childs_environment_or_on_disk(monkeypatch, project):
    for name in ("OPENAI_API_KEY", "GOOGLE_API_KEY", "ANTHROPIC_AUTH_TOKEN"):
        monkeypatch.setenv(name, f"{name}-{REAL_KEY}")
    monkeypatch.setenv("A_COPY", f"Bearer {REAL_KEY}")
    source = "json.dump(dict(os.environ), open('seen.json', 'w')); print('Hello.')"
    declare(command=[*program(source), "{message}"])
    record()
    seen = json.loads(Path("seen.json").read_text())
    assert seen["PATH"] == os.environ["PATH"]
    assert seen["OPENAI_API_KEY"] == seen["ANTHROPIC_API_KEY"] == seen["GEMINI_API_KEY"] != ""
    files = [path for path in project.rglob("*") if path.is_file()]
    assert [path for path in files if REAL_KEY.encode() in path.read_bytes()] == []


@pytest.mark.parametrize(
    ("base", "asked", "arrives", "header"),
    [
        ("ANTHROPIC_BASE_URL", "/v1/messages", "/v1/messages", "x-api-key"),
        ("ANTHROPIC_BASE_URL", "/messages", "/v1/messages", "x-api-key"),
        ("OPENAI_BASE_URL", "/chat/completions", "/v1/chat/completions", "authorization"),
        (
            "GOOGLE_GEMINI_BASE_URL",
            "/v1beta/models/m:generateContent?key=dummy&alt=json",
            "/v1beta/models/m:generateContent?alt=json",
            "x-goog-api-key",
        ),
    ],
)
def test_each_provider_gets_its_own_key(model, monkeypatch, base, asked, arrives, header):
    monkeypatch.setenv("OPENAI_API_KEY", f"{REAL_KEY}-authorization")
    monkeypatch.setenv("ANTHROPIC_API_KEY", f"{REAL_KEY}-x-api-key")
    monkeypatch.setenv("GEMINI_API_KEY", f"{REAL_KEY}-x-goog-api-key")
    source = f"""
        from urllib.request import urlopen
        body = b'{{"model": "m", "messages": [], "contents": []}}'
        print(urlopen(os.environ[{base!r}] + {asked!r}, body).status)
    """
    model.respond = lambda body: "Hello."
    declare(command=[*program(source), "{message}"])
    assert len(record().model_calls) == 1
    [(path, _)], [(headers, _)] = model.seen, model.raw
    assert path == arrives
    assert headers[header].endswith(f"{REAL_KEY}-{header}")
    assert str(headers).count(REAL_KEY) == 1


def test_the_gateway_answers_only_under_its_secret_path(model):
    source = """
        import re, urllib.error, urllib.request
        url = re.sub(r"/[0-9a-f]{32}/", "/guess/", os.environ["ANTHROPIC_BASE_URL"])
        try:
            urllib.request.urlopen(url + "/v1/messages", b"{}")
        except urllib.error.HTTPError as error:
            print(error.code, url.startswith("http://127.0.0.1:"))
    """
    declare(command=[*program(source), "{message}"])
    assert record().output == "404 True"
    assert model.seen == []


def test_a_running_service_holds_one_conversation_at_a_time(running_service, shop):
    assert REAL_KEY not in str(running_service.variables)
    for order in "ABC":
        record(f"Refund {order}-1 please.", name=order.lower())
    executed(shop.ledger)
    report = replaykit.replay(concurrency=4, trials=2)
    report.assert_passed()
    for trial in report.trials:
        orders = [call.args["order_id"] for call in trial.run.tool_calls]
        assert orders == [f"{trial.scenario.upper()}-1"] * 2
    assert executed(shop.ledger) == []


def test_a_late_call_of_a_running_service_is_not_taken_for_the_next_trials(
    running_service, shop, model
):
    record()
    executed(shop.ledger)
    quirks(hold="held.txt")
    Path("held.txt").touch()
    expect("error", "timed out", mode="safe", timeout=2)
    quirks()
    expect("error", "busy with another conversation", mode="live", timeout=2)
    Path("held.txt").unlink()
    expect("pass", mode="live")
    assert [call[0] for call in executed(shop.ledger)] == ["get_order", "refund"]


def test_the_services_variables_in_our_own_shell_are_noticed(running_service, monkeypatch):
    record()
    for name, value in running_service.variables.items():
        monkeypatch.setenv(name, value)
    expect("error", "meant for the service", mode="safe")


def test_a_message_stays_text():
    message = "\"; $(touch x) {session} {project} \\n 'ü'\nend"
    declare(command=[*program("print(sys.argv[-1])"), "{message}"])
    assert record(message).output == message
    with pytest.raises(replaykit.ReplaykitError, match="starts with a dash"):
        record("--yes", name="dash")
    declare(command=[*program("print(sys.argv[-1])"), "--ask={message}"])
    assert record("--yes", name="dash").output == "--ask=--yes"
