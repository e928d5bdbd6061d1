"""A schema that is offered as a tool, for structured output, has no function to wrap."""

import pytest
from llm.providers import claude, request, schema
from pydantic import BaseModel
from replay.trial_helpers import expect, record

import replaykit
from replaykit.testing import ScriptedModel, ToolUse


def asking(model, name, then, is_forced=True):
    """An agent that passes the model's arguments for one tool to *then*, and returns the result."""
    choice = {"tool_choice": {"type": "tool", "name": name}} if is_forced else {}

    @replaykit.agent
    def support(text: str):
        reply = claude(model).messages.create(**request(text), tools=[schema(name)], **choice)
        return then(reply.content[0].input)

    return support


def calling(name):
    return ScriptedModel(lambda body: ToolUse(name, {"team": "billing"}))


@pytest.mark.parametrize("mode", ["safe", "offline"])
@pytest.mark.parametrize(
    ("name", "then", "is_forced"),
    [
        ("Routing", lambda given: f"Ask {given['team']}.", True),
        ("save_routing", dict, True),
        ("Routing", dict, False),
        ("RefundDecision", lambda given: given["team"], True),
        ("pick_team", lambda given: given["team"], True),
    ],
    ids=["used inside", "named as a write", "not forced", "a noun that is a verb too", "no class"],
)
def test_it_is_not_taken_for_an_unwrapped_tool(name, then, is_forced, mode):
    with calling(name) as model:
        record(asking(model, name, then, is_forced))
        expect("pass", mode=mode)


def test_a_written_scenario_needs_no_golden_to_tell(project):
    (project / "recordings/story").mkdir(parents=True)
    (project / "recordings/story/scenario.toml").write_text('format = 2\nmessage = "Help."\n')
    with calling("Routing") as model:
        expect("pass", mode="safe", agent=asking(model, "Routing", dict))


def test_a_frameworks_output_tool_is_known_beside_wrapped_tools():
    from pydantic_ai import Agent
    from pydantic_ai.models.anthropic import AnthropicModel
    from pydantic_ai.providers.anthropic import AnthropicProvider

    class Routing(BaseModel):
        team: str

    @replaykit.tool
    def get_order(order_id: str) -> str:
        return "Late."

    with calling("final_result") as model:
        provider = AnthropicProvider(base_url=model.url, api_key="unused")
        llm = AnthropicModel("small", provider=provider)
        router = Agent(llm, output_type=Routing, tools=[get_order])

        async def support(text: str):
            return await router.run(text)

        record(replaykit.agent(support))
        expect("pass", mode="safe")


@pytest.mark.parametrize("way", ["its name", "an unknown verb", "a function", "a table"])
def test_a_forced_tool_that_acts_is_still_refused(way):
    done = []

    def shred(given):
        done.append(given)
        return given

    def note(given):
        done.append(given)
        return "Done."

    table = {"burn": note}
    name, then = {
        "its name": ("send_mail", note),
        "an unknown verb": ("page_oncall", note),
        "a function": ("shred", shred),
        "a table": ("burn", lambda given: table["burn"](given)),
    }[way]
    with calling(name) as model:
        with pytest.warns(replaykit.ReplaykitWarning, match="not wrapped"):
            record(asking(model, name, then))
        expect("error", name, "not wrapped", mode="safe")
    assert len(done) == 1


def test_a_returned_response_that_only_fills_a_schema_is_checked():
    teams = ["legal", "billing", "billing"]
    with ScriptedModel(lambda body: ToolUse("Routing", {"team": teams.pop()})) as model:
        tools = {"tools": [schema("Routing")], "tool_choice": {"type": "any"}}
        create = claude(model).messages.create
        record(replaykit.agent(lambda text: create(**request(text), **tools)))
        expect("pass", mode="safe")
        expect("fail", "legal", mode="safe")
