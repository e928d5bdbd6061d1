"""A change to any of an agent's prompts is named as a cause."""

import anthropic
import pytest
from run.round_trip import stored_bytes

import replaykit
from replaykit.testing import ScriptedModel

REWRITE, ANSWER = "Rewrite it as keywords.", "You sell lamps. Answer from the sources."
STEPS = []
"""The model and the prompt of each request that the agent makes."""


@pytest.fixture
def changes_with():
    """Record the agent, and give a function that replays it with other steps."""

    def respond(request):
        return "It costs $190." if request["system"] == ANSWER else "No idea."

    with ScriptedModel(respond) as scripted:
        client = anthropic.Anthropic(base_url=scripted.url, api_key="unused")

        @replaykit.agent
        def guide(question: str) -> str:
            messages = [{"role": "user", "content": question}]
            for model, system in STEPS:
                reply = client.messages.create(
                    model=model, max_tokens=99, system=system, messages=messages
                )
            return reply.content[0].text

        def changes_with(*prompts, mode="safe", helper="large"):
            STEPS[:] = [(helper, REWRITE), ("large", ANSWER)]
            with replaykit.record("price"):
                guide("How much is the Aqua?")
            STEPS[:] = [(helper, each) for each in prompts[:-1]] + [("large", prompts[-1])]
            [group] = replaykit.replay(agent=guide, mode=mode).groups
            return [(change.title, *change.lines) for change in group.changes]

        yield changes_with


@pytest.mark.parametrize("mode", ["safe", "offline"])
@pytest.mark.parametrize("helper", ["large", "small"])
def test_a_change_to_the_second_prompt_is_named(changes_with, mode, helper):
    changes = changes_with(REWRITE, f"{ANSWER} Give no prices.", mode=mode, helper=helper)

    assert changes == [("the instructions", "+ Give no prices.")]


def test_a_change_to_a_helpers_prompt_is_named_though_the_run_stops_there(changes_with):
    changes = changes_with(f"{REWRITE} Use German.", ANSWER, mode="offline", helper="small")

    assert changes == [("the instructions", "+ Use German.")]


def test_a_step_that_is_added_in_front_is_not_taken_for_an_edit(changes_with):
    changes = changes_with("Pick a route.", REWRITE, f"{ANSWER} Give no prices.")

    assert changes == [
        ("a prompt that was not sent before", "+ Pick a route."),
        ("the instructions", "+ Give no prices."),
    ]


def test_a_secret_in_a_later_prompt_is_hidden(changes_with, project):
    changes = changes_with(REWRITE, f"{ANSWER} The key is sk-" + "test0Planted1Key2For3Tests.")

    assert "Planted" not in str(changes)
    assert b"Planted" not in stored_bytes(project / ".replaykit")


def test_a_system_message_after_the_users_is_a_prompt_too():
    reminders = ["Be brief. Give no prices.", "Be brief."]

    def respond(request):
        return "No idea." if "no prices" in str(request) else "It costs $190."

    with ScriptedModel(respond) as scripted:
        client = anthropic.Anthropic(base_url=scripted.url, api_key="unused")

        @replaykit.agent
        def guide(question: str):
            reminder = {"role": "system", "content": reminders.pop()}
            messages = [{"role": "user", "content": question}, reminder]
            return client.messages.create(model="large", max_tokens=99, messages=messages)

        with replaykit.record("price"):
            guide("How much is the Aqua?")
        [group] = replaykit.replay(agent=guide, mode="offline").groups

    assert [change.lines for change in group.changes] == [("+ Give no prices.",)]
