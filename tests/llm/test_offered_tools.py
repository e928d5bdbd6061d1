"""A scenario states the effect of each wrapped tool that its model was offered."""

import pytest
from llm.providers import claude, steps, tool_loop
from replay.store import settings
from replay.trial_helpers import expect, record

import replaykit
from replaykit.testing import ScriptedModel, ToolUse

EFFECTS = {
    "get_berth": None,
    "berth_tariff": None,
    "get_launch": "write",
    "query_harbour_shell": None,
}


@pytest.fixture
def wanted():
    """The tools that the model is to ask for. It asked for none in the golden."""
    tools = {
        name: replaykit.tool(name=name, effect=effect)(lambda: "real")
        for name, effect in EFFECTS.items()
    }
    tools["moor_unwrapped"] = lambda: "real"
    asked = []
    with ScriptedModel(lambda body: steps(*map(ToolUse, asked), "Done.")(body)) as model:
        record(tool_loop(claude(model), tools))
        yield asked


def test_those_that_were_never_called_are_stated_too(wanted):
    stated = {name: each.effect for name, each in replaykit.load("story").tools.items()}

    # One that runs commands is left to be judged by each of them.
    assert stated == {"get_berth": "read", "berth_tariff": "write", "get_launch": "write"}


@pytest.mark.parametrize(
    ("tool", "effect", "before", "after"),
    [("berth_tariff", "read", "fail", "pass"), ("get_berth", "write", "pass", "fail")],
)
def test_a_guess_about_one_yields_to_a_later_declaration(wanted, tool, effect, before, after):
    wanted.append(tool)
    expect(before, mode="safe")

    settings(f'effects.{tool} = "{effect}"')

    expect(after, mode="safe")
