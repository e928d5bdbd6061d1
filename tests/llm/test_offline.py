import asyncio
import contextlib
import datetime as dt
import importlib
import os
import socket
import subprocess
import uuid

import anthropic
import pytest
from cli.shell import COMMAND
from llm.providers import (
    Response,
    ask,
    claude,
    message,
    provider,
    request,
    schema,
    steps,
    tool_loop,
)
from replay.trial_helpers import edit, expect, mail_tool, record

import replaykit
from replaykit.testing import ScriptedModel, ToolUse

MAILING = steps(ToolUse("send_mail", {"to": "a@example.com"}), "Sent.")


@pytest.fixture
def mailer():
    """An agent that has been recorded, and whose model is gone."""
    send_mail, sent = mail_tool()
    with ScriptedModel(MAILING) as model:
        agent = tool_loop(claude(model), {"send_mail": send_mail}, system="Be brief.")
        record(agent)
    yield agent
    assert sent == ["a@example.com"]


def test_offline_opens_no_connection(mailer, monkeypatch):
    attempts = []
    monkeypatch.setattr(socket.socket, "connect", lambda *args: attempts.append(args))
    assert expect("pass", mode="offline").run.output == "Sent."
    assert attempts == []


def test_a_changed_prompt_fails_with_a_diff(mailer):
    mailer.settings["system"] = "Be thorough."
    diff = 'system   expected "Be brief.", got "Be thorough."'
    expect("fail", "model request 1 differs", diff, mode="offline")


def test_a_changed_schema_fails_with_a_diff(mailer):
    mailer.settings["tools"] = [schema("shred"), schema("send_mail", bcc="string")]
    new_field = "tools.send_mail.input_schema.properties.bcc"
    expect("fail", new_field, "tools.shred", "expected nothing", mode="offline")


def test_a_diff_shows_where_a_long_prompt_changed_and_no_secret():
    start = "Follow the runbook. " * 50
    with ScriptedModel(["Hi"]) as model:
        record(agent := tool_loop(claude(model), {}, system=f"{start}Refund up to 50."))
    agent.settings["system"] = f"{start}Refund up to 500. Use sk-{'Ab1' * 40}"
    explanation = expect("fail", "up to 50.", "up to 500.", mode="offline").verdict.explanation
    assert len(explanation) < 300
    assert "Ab1" not in explanation


def test_a_dated_model_id_is_no_date_stamp():
    with ScriptedModel(["Hi"]) as model:
        record(agent := tool_loop(claude(model), {}, model="small-2025-01-01"))
    agent.settings["model"] = "small-2026-01-01"
    expect("fail", "small-2025-01-01", "small-2026-01-01", mode="offline")


@pytest.mark.parametrize("form", ["%F", "%FT%T.%f", "%A, %B %d, %Y at %I:%M %p", "%d/%m/%Y", "%c"])
def test_a_date_stamp_is_no_change(form):
    def prompt(moment):
        return f"It is {moment:{form}}. Request {uuid.uuid4()}."

    with ScriptedModel(["Hi"]) as model:
        record(agent := tool_loop(claude(model), {}, system=prompt(dt.datetime(2026, 3, 1, 9))))
    agent.settings["system"] = prompt(dt.datetime(2027, 11, 30, 17, 5, 1, 42))
    expect("pass", mode="offline")


def test_concurrent_requests_are_matched_by_content():
    topics = ["tides", "moss", "2026-01-01", "2026-01-02"]

    @replaykit.agent
    async def agent(text: str) -> dict:
        async with anthropic.AsyncAnthropic(base_url=model.url, api_key="dummy") as client:
            replies = await asyncio.gather(*(client.messages.create(**request(t)) for t in topics))
        return {topic: reply.content[0].text for topic, reply in zip(topics, replies, strict=True)}

    with ScriptedModel(lambda body: f"On {body['messages'][0]['content']}") as model:
        record(agent)
    topics.reverse()
    assert expect("pass", mode="offline").run.output == {t: f"On {t}" for t in topics}


@pytest.mark.parametrize(("times", "why"), [(1, "only 1 of the 2"), (3, "one too many")])
def test_the_number_of_requests_counts_even_if_the_agent_swallows_errors(times, why):
    rounds = [2]

    @replaykit.agent
    def agent(text: str) -> str:
        for _ in range(rounds[0]):
            with contextlib.suppress(Exception):
                ask(claude(model), text)
        return "Done"

    with ScriptedModel(lambda body: "Hi") as model:
        record(agent)
    rounds[0] = times
    expect("fail", why, mode="offline")


def test_a_fresh_thread_id_is_followed_into_requests_and_responses():
    @replaykit.agent(thread="thread")
    def agent(text: str, thread: str = "t-100") -> bool:
        return thread in ask(claude(model), f"In {thread}")

    with ScriptedModel(["This is t-100."]) as model, replaykit.record("story"):
        agent("Go", "t-100")
    assert expect("pass", mode="offline").run.output is True


def test_a_served_tools_own_model_calls_are_not_replayed():
    @replaykit.tool
    def summarise() -> str:
        return ask(claude(model), "Sum up", model="helper")

    with ScriptedModel([ToolUse("summarise"), "Short.", "Done"]) as model:
        golden = record(tool_loop(claude(model), {"summarise": summarise}))
    assert [call.in_tool for call in golden.model_calls] == [False, True, False]
    assert len(expect("pass", mode="offline").run.model_calls) == 2


def test_a_golden_without_model_calls_cannot_run_offline():
    record(replaykit.agent(lambda text: "Hi"))
    expect("error", "no recorded model calls", mode="offline")


def test_a_scenario_saved_as_offline_never_runs_live(mailer):
    edit(mode="offline")
    assert [expect("pass", mode=mode).mode for mode in (None, "live")] == ["offline"] * 2
    expect("error", "calls no model", mode=None, models=["large"])


def test_a_request_that_cannot_be_served_is_not_sent():
    @replaykit.agent
    def agent(text: str) -> str:
        claude(server).models.retrieve("small")
        return ask(claude(server), text)

    with provider(lambda body: message("Hi")) as server:
        record(agent)
        expect(
            "error", "GET /v1/models/small cannot be answered from the recording", mode="offline"
        )
    assert len(server.seen) == 2


def test_an_older_client_needs_no_key_offline_and_still_needs_one_afterwards(project, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_CONFIG_DIR", str(project))
    with ScriptedModel(["Hi"]) as model:
        client = claude(model)
        record(replaykit.agent(lambda text: ask(client, text)))
    client.api_key = None
    expect("pass", mode="offline")
    expect("error", "Could not resolve authentication")
    assert "ANTHROPIC_API_KEY" not in os.environ


def test_a_client_that_is_made_on_import_needs_no_key(project, monkeypatch):
    answer = {"model": "small", "choices": [{"message": {"role": "assistant", "content": "Hi"}}]}
    with provider(lambda body: answer) as server:
        (project / "keyless_bot.py").write_text(
            "import openai, replaykit\n"
            f"client = openai.OpenAI(base_url={server.url!r})\n"
            "@replaykit.agent\n"
            "def bot(text):\n"
            "    return client.chat.completions.create(model='small', messages=[])\n"
        )
        with monkeypatch.context() as patch:
            patch.setenv("OPENAI_API_KEY", "dummy")
            record(importlib.import_module("keyless_bot").bot)
    done = subprocess.run([*COMMAND, "replay", "--mode", "offline"], capture_output=True, text=True)
    assert "story  PASS  offline, small" in done.stdout, done.stdout + done.stderr


def test_a_model_that_a_fixture_calls_is_not_reached():
    @replaykit.agent(provide={"greeting": lambda: ask(claude(model), "Warm up")})
    def agent(text: str, greeting: str = "") -> str:
        return ask(claude(model), text)

    with ScriptedModel(lambda body: "Hi") as model:
        record(agent)
        expect("error", "outside the agent's turns", mode="offline")
    assert len(model.requests) == 1


COUNTING_BOT = """
import contextlib, types, replaykit
from llm.providers import ask, claude

client = claude(types.SimpleNamespace(url=URL))

def count():
    with contextlib.suppress(Exception):
        return client.messages.count_tokens(model="small", messages=[])

count()

@replaykit.agent(provide={"size": count})
def bot(text, size=None):
    return ask(client, text)
"""


def test_an_agent_that_can_do_without_counting_its_tokens_does_so_offline(project):
    with ScriptedModel(lambda body: "Hi") as model:
        record(replaykit.agent(lambda text: ask(claude(model), text)))
        (project / "counting_bot.py").write_text(COUNTING_BOT.replace("URL", repr(model.url)))
        expect("pass", mode="offline", agent="counting_bot:bot")
    assert len(model.requests) == 1


def test_a_model_that_is_called_on_import_is_not_reached(project):
    with ScriptedModel(lambda body: "Hi") as model:
        record(tool_loop(claude(model), {}))
        (project / "eager_bot.py").write_text(
            "import httpx2\n"
            f"httpx2.post('{model.url}/v1/messages', json={request('Warm up')})\n"
            "bot = str\n"
        )
        expect("error", "called on import", mode="offline", agent="eager_bot:bot")
    assert len(model.requests) == 1


def test_the_sdks_own_retries_are_replayed():
    busy = Response({"error": {"message": "Busy"}}, 429, headers={"retry-after": "0.01"})
    responses = iter([busy, busy, message("Hi")])
    with provider(lambda body: next(responses)) as server:
        record(tool_loop(claude(server), {}))
    result = expect("pass", mode="offline")
    assert [call.error for call in result.run.model_calls] == ["429: Busy", "429: Busy", None]
