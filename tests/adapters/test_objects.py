"""A framework's agent is recorded and replayed as it stands, with no line added."""

import json
import sys
import types

import pytest
from adapters.adapter_objects import AS_THEY_STAND
from adapters.adapter_stacks import ANSWER, QUESTION, STARTS_A_CHILD, steps
from cli.shell import run
from replay.trial_helpers import expect, names

import replaykit

GREETING = "Hello, I have a problem with an order."
pytestmark = [STARTS_A_CHILD, pytest.mark.filterwarnings("ignore:.*writes code")]


@pytest.fixture(params=AS_THEY_STAND)
def stack(request):
    return request.param


@pytest.fixture
def agent(stack, model, shop, monkeypatch):
    """It is also at `app:agent`."""
    app = types.ModuleType("app")
    app.agent = AS_THEY_STAND[stack](model, shop)
    monkeypatch.setitem(sys.modules, "app", app)
    return app.agent


def test_the_command_records_it_and_every_mode_replays_it(stack, agent, model, shop):
    model.say(*steps())
    run("record story --agent app:agent -m", QUESTION)
    scenario = replaykit.load("story")
    assert scenario.agent == "app:agent"
    assert names(scenario.golden) == shop.executed() == ["get_order", "refund"]
    assert scenario.golden.tool_calls[1].args == {"order_id": "A-1", "amount": 49.9}
    assert scenario.golden.output == ANSWER

    for mode in ("safe", "dry"):
        model.say(*steps())
        expect("pass", mode=mode)
        assert "R-7731" in model.heard()
        model.say(*steps(amount=499.0))
        expect("fail", "refund", "amount", "499", mode=mode)
    if stack != "claude_agent_sdk":  # It talks to its model from a child process.
        model.stop()
        assert expect("pass", mode="offline").run.output == ANSWER
    assert shop.executed() == []


def test_each_trial_has_a_conversation_of_its_own(agent, model):
    said = []

    def answer(step, request):
        heard = json.dumps({key: value for key, value in request.items() if key != "tools"})
        said.append((heard.count(GREETING), heard.count("Which one?"), heard.count(QUESTION)))
        return translate("It is noted." if QUESTION in heard else "Which one?", request)

    translate, model.translate = model.translate, answer
    model.say(None)
    with replaykit.record("story", agent=agent) as recording:
        assert recording.say(GREETING) == "Which one?"
        assert recording.say(QUESTION) == "It is noted."
    first, second = said
    assert first == (1, 0, 0)
    assert all(second)

    said.clear()
    replaykit.replay(agent=agent, mode="dry", trials=2).assert_passed()
    assert sorted(said) == [first, first, second, second]
