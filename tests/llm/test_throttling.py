import threading
import time

import anthropic
import pytest
from cli.shell import run
from llm.providers import (
    Response,
    claude,
    event,
    message,
    provider,
    request,
    steps,
    streamed,
    text_events,
    tool_loop,
)
from replay.trial_helpers import expect, mail_tool, record

import replaykit
from replaykit.testing import ToolUse

MAILING = steps(ToolUse("send_mail", {"to": "a@example.com"}), "Sent.")
OVERLOADED = event("error", error={"type": "overloaded_error", "message": "Overloaded"})


def refusal(status=429, wait="0.01", kind="rate_limit_error"):
    body = {"type": "error", "error": {"type": kind, "message": "Slow down"}}
    return Response(body, status, headers={"retry-after": wait})


@pytest.fixture
def mailer():
    """A recorded agent's provider. After the tool has run, it first gives what is `queued`."""

    def respond(body):
        is_second = len(body["messages"]) > 1
        return server.queued.pop() if server.queued and is_second else message(MAILING(body))

    send_mail, sent = mail_tool()
    with provider(respond) as server:
        server.queued, server.sent = [], sent
        record(tool_loop(claude(server), {"send_mail": send_mail}))
        sent.clear()
        yield server


@pytest.mark.parametrize("status", [429, 529])
def test_a_refused_request_is_retried_and_no_tool_runs_twice(mailer, status):
    mailer.queued += [refusal(status)] * 2
    assert "story  PASS  throttled 2x" in run("replay --mode live").stdout
    assert len(mailer.sent) == 1


def test_a_limit_that_never_lifts_ends_each_trial_within_the_budget(mailer, project):
    (project / "pyproject.toml").write_text("[tool.replaykit]\nthrottle_budget = 0.1")
    mailer.queued += [refusal()] * 1000
    report = replaykit.replay(mode="live", trials=6)
    assert report.counts["error"] == len(mailer.sent) == 6
    assert all("too low for even one trial" in t.verdict.explanation for t in report.trials)
    assert mailer.queued


@pytest.mark.parametrize("wait", ["86400", "Fri, 01 Jan 2100 00:00:00 GMT"])
def test_a_wait_of_a_day_is_not_waited_for(mailer, wait):
    mailer.queued += [refusal(wait=wait)] * 2
    assert expect("error", "too low for even one trial", mode="live").throttled == 1
    assert len(mailer.queued) == 1


def test_a_refusal_that_the_provider_calls_final_is_not_retried(mailer):
    mailer.queued += [Response({}, 429, headers={"x-should-retry": "false"})] * 2
    expect("error", "not to retry", mode="live")
    assert len(mailer.queued) == 1


def test_an_empty_account_is_not_retried(mailer):
    mailer.queued += [refusal(kind="insufficient_quota")] * 2
    expect("error", "used up", mode="live")
    assert len(mailer.queued) == 1


@pytest.mark.parametrize(("events_before", "status"), [(0, "pass"), (1, "pass"), (3, "error")])
def test_overload_in_a_stream_is_retried_unless_content_has_come(events_before, status, project):
    (project / "pyproject.toml").write_text("[tool.replaykit]\nthrottle_budget = 0.1")
    whole = list(text_events("Hi"))
    responses = iter([whole, [*whole[:events_before], OVERLOADED], whole])

    @replaykit.agent
    async def agent(text: str) -> str:
        client = anthropic.AsyncAnthropic(base_url=server.url, api_key="dummy", max_retries=0)
        async with client, client.messages.stream(**request(text)) as stream:
            return await stream.get_final_text()

    with provider(lambda body: streamed(next(responses))) as server:
        record(agent)
        expect(status)


def test_forty_trials_pass_where_four_requests_are_admitted_at_once():
    places = threading.Semaphore(4)
    crowded = threading.Event()

    def respond(body):
        if not places.acquire(blocking=False):
            crowded.set()
            return refusal()
        crowded.wait(20)
        time.sleep(0.02)
        places.release()
        return message(MAILING(body))

    send_mail, sent = mail_tool()
    with provider(respond) as server:
        crowded.set()
        record(tool_loop(claude(server, max_retries=0), {"send_mail": send_mail}))
        crowded.clear()
        report = replaykit.replay(mode="live", trials=40, concurrency=40)
    report.assert_passed()
    assert [len(trial.run.tool_calls) for trial in report.trials] == [1] * 40
    assert len(sent) == 1 + 40
    refusals = sum(trial.throttled for trial in report.trials)
    assert refusals == len(server.seen) - 2 * 41 > 0
    print(f"{refusals} requests were refused")


def test_concurrency_rises_again_after_a_refusal():
    together = threading.Barrier(3)
    answered = []

    def respond(body):
        answered.append(body)
        if 2 <= len(answered) <= 4:
            return refusal()
        if len(answered) > 4 + 27:
            together.wait(20)
        return message("Hi")

    with provider(respond) as server:
        record(tool_loop(claude(server, max_retries=0), {}))
        replaykit.replay(trials=30, concurrency=3).assert_passed()
