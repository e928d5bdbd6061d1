import itertools
import json
import threading
import time

import anthropic
import httpx
import pytest
from suite.screening import write

import replaykit
from replaykit.testing import ScriptedModel


@pytest.fixture
def suite():
    write("fund-good", 'message = "Acme"\ntags = ["fund", "quick"]')
    write("fund-gone", 'message = "Nowhere"\nset = "edge"\ntags = "fund"')
    write("hello", 'message = "Say hello"')


def ran(*names, **options):
    return [trial.scenario for trial in replaykit.replay(*names, **options).trials]


@pytest.mark.usefixtures("suite")
def test_scenarios_are_selected_by_name_glob_set_tag_or_last_failure():
    assert ran("hello", "fund-*") == ["hello", "fund-gone", "fund-good"]
    assert ran(set="happy") == ["fund-good", "hello"]
    assert ran(tags=["quick", "none"]) == ["fund-good"]
    assert ran("fund-*", set="happy") == ["fund-good"]
    assert ran(last_failed=True) == ["fund-gone"]


@pytest.mark.usefixtures("suite")
@pytest.mark.parametrize(
    ("names", "options"), [(["x*"], {}), ([], {"tags": "slow"}), ([], {"last_failed": True})]
)
def test_selecting_nothing_is_an_error(names, options):
    with pytest.raises(replaykit.ScenarioError):
        ran(*names, **options)


@pytest.mark.usefixtures("suite")
def test_a_misspelt_option_is_an_error():
    with pytest.raises(replaykit.UsageError, match="Did you mean 'tags'"):
        ran(tag="fund")


@pytest.fixture
def chatter():
    """Makes an agent that asks a model so many times, or for ever."""
    write("chat", 'message = "Go"')
    with ScriptedModel(lambda request: "More.") as server:
        client = anthropic.Anthropic(base_url=server.url, api_key="unused")

        def make(model, times=None):
            def agent(message):
                asked = 0
                while asked != times:
                    messages = [{"role": "user", "content": "word " * 800}]
                    client.messages.create(model=model, max_tokens=9, messages=messages)
                    asked += 1
                return "Done."

            return agent

        yield make


@pytest.mark.parametrize("budget", [{"max_tokens": 2500}, {"max_cost": 0.008}])
def test_a_budget_stops_the_replay_and_keeps_the_finished_trials(chatter, budget):
    agent = chatter("claude-sonnet-4-5", times=1)
    report = replaykit.replay(agent=agent, trials=10, concurrency=1, **budget)
    assert report.counts in [{"pass": n, "fail": 0, "error": 0} for n in (2, 3)]
    assert "over the budget" in report.stopped
    assert not report.passed


def test_a_budget_counts_a_trial_that_has_ended_before_it_starts_the_next(chatter):
    ask, numbers, over = chatter("scripted", times=1), itertools.count(1), threading.Event()

    def agent(message):
        return ask(message) if next(numbers) == 1 else over.wait(60)

    report = replaykit.replay(agent=agent, trials=9, concurrency=2, max_tokens=10, timeout=20)
    over.set()
    assert "over the budget" in report.stopped
    assert next(numbers) <= 3


def test_a_budget_stops_a_trial_that_never_ends(chatter):
    report = replaykit.replay(agent=chatter("scripted"), max_tokens=5000)
    assert (report.trials, report.passed) == ((), False)
    assert "5000 tokens" in report.summary


def test_a_cost_budget_is_not_taken_as_kept_when_the_price_is_unknown(chatter):
    report = replaykit.replay(agent=chatter("scripted", 1), trials=3, concurrency=1, max_cost=5)
    assert "price is unknown" in report.stopped


def test_a_stream_that_is_under_way_is_not_taken_for_one_without_a_price():
    write("chat", 'message = "Go"')
    usage = {"prompt_tokens": 5, "completion_tokens": 1}
    last = {"model": "gpt-4o", "choices": [], "usage": usage}

    def events(pause):
        time.sleep(pause)
        yield f"data: {json.dumps(last)}\n\n".encode()

    def agent(message):
        for pause in (0, 0.7):  # The budget is checked twice a second.
            headers = {"content-type": "text/event-stream"}
            response = httpx.Response(200, headers=headers, content=events(pause))
            transport = httpx.MockTransport(lambda request, response=response: response)
            with httpx.Client(transport=transport, base_url="http://127.0.0.1") as client:
                client.post("/v1/chat/completions", json={"model": "later", "messages": []})
        return "Done."

    report = replaykit.replay(agent=agent, max_cost=5)
    assert (report.stopped, report.passed) == (None, True)


@pytest.mark.parametrize("budget", [{"max_tokens": 2500}, {"max_cost": 5}])
def test_a_budget_is_not_taken_as_kept_when_a_model_reports_no_usage(budget):
    write("chat", 'message = "Go"')
    choice = {"index": 0, "message": {"content": "Hello."}, "finish_reason": "stop"}
    answer = {"model": "gpt-4o", "choices": [choice]}
    transport = httpx.MockTransport(lambda request: httpx.Response(200, json=answer))

    def agent(message):
        with httpx.Client(transport=transport, base_url="http://127.0.0.1") as client:
            client.post("/v1/chat/completions", json={"model": "gpt-4o", "messages": []})
        return "Done."

    report = replaykit.replay(agent=agent, trials=3, concurrency=1, **budget)
    assert "no token usage" in report.stopped
