import asyncio
import json
import os
import sys
from types import SimpleNamespace

import pytest
from cli.shell import run
from mcp import Client, StdioServerParameters

import replaykit

COSTS = json.dumps([{"kind": "output", "mentions": "4"}])
CHECK = json.dumps([{"kind": "any_of", "routes": [[{"kind": "python", "function": "os:getcwd"}]]}])


def tools(**options):
    return SimpleNamespace(**{each.__name__: each for each in replaykit.eval_tools(**options)})


@pytest.fixture
def recorded(shop):
    run("record buy -m 'Buy tea'")
    shop.log.unlink()
    return replaykit.load("buy").path


def test_a_real_mcp_client_creates_and_runs_a_scenario_of_an_agent_that_prints(shop):
    async def session():
        server = StdioServerParameters(
            command=sys.executable, args=["-m", "replaykit", "mcp"], cwd=os.getcwd()
        )
        async with Client(server) as client:
            new = {"name": "tea", "messages": ["Price tea"], "criteria": COSTS}
            return [
                await client.call_tool("create_scenario", new),
                await client.call_tool("run_scenarios", {"trials": 2}),
                await client.call_tool("read_results", {"name": "tea"}),
                await client.call_tool("read_results", {"name": "tee"}),
            ]

    created, ran, read, missed = asyncio.run(session())

    assert created.structured_content["source"] == "suggested"
    assert ran.structured_content["summary"] == "2 passed, 0 failed, 0 errored"
    assert read.structured_content["tool_calls"] == ['price({"item": "tea"}) -> 4']
    assert missed.is_error
    assert "Did you mean 'tea'?" in missed.content[0].text


def test_no_writing_tool_executes_whatever_a_scenario_says(shop, recorded):
    said = 'mode = "live"\n[tools."*"]\nuse = "real"\n[tools.charge]\nuse = "real"\neffect = "read"'
    shop.scenario("written", "Buy jam", "Receipt", f'{said}\n[tools.get_points]\neffect = "local"')
    new = '@replaykit.tool\ndef new() -> None:\n    executed("new")\n\n\n@dataclass'
    shop.change("tools.py", "@dataclass", new)
    shop.change("agent.py", "    verb, ", '    "jam" in message and tools.new()\n    verb, ')
    # Nothing is recorded for get_points here, and a file cannot make it execute.
    coping = "with suppress(replaykit.ToolError): tools.get_points(item)"
    shop.change("agent.py", 'tools.get_points(item)["points"]', coping)
    shop.change("agent.py", "import os", "import os\nfrom contextlib import suppress")

    result = tools().run_scenarios()

    assert result["summary"] == "1 passed, 0 failed, 1 errored"
    assert "The answer of charge is not available" in result["problems"][0]["why"]
    assert shop.executed == {"price"}
    assert tools().read_results("buy")["reply"] == "Hello. Receipt 881."


def test_a_write_on_import_is_refused_and_a_read_is_not(shop):
    shop.scenario("tea", "Price tea", "4")
    shop.change("agent.py", "GREETING = ", 'tools.charge(tools.price("tea"))\nGREETING = ')
    assert "charge is called on import" in tools().run_scenarios()["problems"][0]["why"]
    assert shop.executed == {"price"}


def test_code_cannot_be_named_unless_allowed(shop):
    path = shop.scenario("tea", "Price tea", "4")
    files = shop.files()
    assert "os:getcwd" in tools().create_scenario("a", ["Hi"], CHECK)["error"]
    assert "os:getcwd" in tools().edit_scenario("tea", criteria=CHECK)["error"]
    assert "names no agent" in tools().create_scenario("a", ["Hi"], agent="os:getcwd")["error"]
    assert "not JSON" in tools().edit_scenario("tea", criteria="[")["error"]
    assert shop.files() == files

    tools(allow_code=True).edit_scenario("tea", criteria=CHECK)
    assert "os:getcwd" in path.read_text()


def test_a_recorded_scenario_keeps_its_criteria_unless_allowed(recorded):
    recorded.write_text(f"# Mine.\n{recorded.read_text()}")
    criteria = replaykit.load("buy").criteria
    for change in ({"criteria": "[]"}, {"enabled": False}, {"expected_tools": ["price"]}):
        assert "was recorded" in tools().edit_scenario("buy", **change)["error"]
    assert tools().edit_scenario("buy", tags=["till"])["tags"] == ["till"]
    assert replaykit.load("buy").criteria == criteria

    tools(allow_recorded=True).edit_scenario("buy", criteria=COSTS)
    assert [each.kind for each in replaykit.load("buy").criteria] == ["output"]
    assert recorded.read_text().startswith("# Mine.")


@pytest.mark.parametrize("runner", [lambda: tools().run_scenarios()["passed"], replaykit.replay])
def test_a_trial_cannot_run_scenarios_even_from_a_child_process(shop, runner):
    shop.configure('allow_unwrapped = ["python*"]')
    shop.scenario("loop", "Price tea", "inside a replay")
    attempt = "import replaykit; print(replaykit.eval_tools()[5]()['error'])"
    turn = f"""\
    import subprocess, sys
    assert "inside a replay" in replaykit.eval_tools()[5]()["error"]
    return subprocess.check_output([sys.executable, "-c", {attempt!r}], text=True)
    verb, """
    shop.change("agent.py", "    verb, ", turn)
    assert runner()


def test_models_are_compared_side_by_side(shop):
    shop.scenario("tea", "Price tea", "large")
    shop.change("agent.py", "{GREETING} It", "{replaykit.current_model('usual')} It")
    compared = tools().compare_models(["small", "large"])["models"]
    assert [(each["model"], each["passed"]) for each in compared] == [
        ("small", False),
        ("large", True),
    ]


def test_results_stay_compact(shop):
    for number in range(40):
        shop.scenario(f"case-{number}", "Price tea " * 1000, "4")
    found = tools().find_scenarios("price")
    assert (found["total"], found["scenarios"][-1]) == (40, "... (10 more)")
    assert len(json.dumps(found)) < 15_000


def test_an_sdk_takes_the_functions_as_they_are(shop):
    from anthropic import beta_tool

    offered = {each.name: each for each in map(beta_tool, replaykit.eval_tools())}
    assert offered["create_scenario"].input_schema["required"] == ["name", "messages"]
    assert offered["find_scenarios"].call({}) == {"total": 0, "scenarios": []}
