"""The effects of wrapped tools that the golden's model was offered, and never called."""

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


def test_those_that_were_never_called_stay_out_of_the_file(wanted):
    assert not replaykit.load("story").tools


@pytest.mark.parametrize("is_stated", [False, True], ids=["left out", "stated by release 0.2.0"])
@pytest.mark.parametrize(
    ("tool", "effect", "before", "after"),
    [("berth_tariff", "read", "fail", "pass"), ("get_berth", "write", "pass", "fail")],
)
def test_a_guess_about_one_yields_to_a_later_declaration(
    wanted, tool, effect, before, after, is_stated
):
    if is_stated:
        guess = "write" if effect == "read" else "read"
        with replaykit.load("story").path.open("a") as file:
            file.write(f'\n[tools.{tool}]\neffect = "{guess}"\n')
    wanted.append(tool)
    expect(before, mode="safe")

    settings(f'effects.{tool} = "{effect}"')

    expect(after, mode="safe")
