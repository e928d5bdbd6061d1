"""The SDK's own child process runs here, against a scripted model."""

import asyncio
import dataclasses
import json

import pytest
from adapters import adapter_objects
from adapters.adapter_objects import claude_options, claude_tools, need
from adapters.adapter_servers import as_json, serve
from adapters.adapter_stacks import ANSWER, QUESTION, STARTS_A_CHILD, steps
from replay.store import settings
from replay.trial_helpers import expect, names, record

import replaykit
from replaykit._adapters import claude_agent_sdk as adapter
from replaykit.testing import ToolUse

sdk = need("claude_agent_sdk")
pytestmark = [STARTS_A_CHILD, pytest.mark.filterwarnings("ignore:.*writes code")]


def said(agent, *messages):
    with replaykit.record("story", agent=agent) as recording:
        for message in messages:
            recording.say(message)
    return recording.scenario.golden


def test_a_built_in_tool_is_checked_and_denied_where_writes_are_withheld(model, project):
    def noting(text):
        return ToolUse("Bash", {"command": f"echo {text} | tee -a notes.txt"}), "It is noted."

    notes = project / "notes.txt"
    model.say(*noting("ticket-4417"))
    golden = said(
        claude_options(model, project, tools=["Bash"], allowed_tools=["Bash"]), "Note it."
    )
    assert names(golden) == ["Bash"]
    assert notes.read_text() == "ticket-4417\n"
    notes.unlink()

    model.requests.clear()
    expect("pass")
    assert "take Bash as done" in model.heard()
    model.say(*noting("ticket-9000"))
    expect("fail", "Bash")
    model.say(ToolUse("Bash", {"command": "touch notes.txt"}), *noting("ticket-4417"))
    expect("fail", "Bash")
    model.say(ToolUse("Bash", {"command": "touch notes.txt"}), "It is noted.")
    expect("fail", "Bash", mode="safe")
    assert not notes.exists()


def test_a_client_that_connects_before_the_first_turn_is_followed(model, shop):
    options = adapter_objects.claude_agent_sdk(model, shop)

    @replaykit.agent(provide={"client": lambda: replaykit.wrap(sdk.ClaudeSDKClient(options))})
    async def support(message: str, client):
        await client.query(message)
        return [each async for each in client.receive_response()]

    model.say("Which order?", *steps())
    golden = said(support, "I want a refund.", QUESTION)
    assert [(call.name, call.turn) for call in golden.tool_calls] == [
        ("get_order", 2),
        ("refund", 2),
    ]
    assert golden.output == ANSWER
    shop.executed()
    expect("pass")
    assert shop.executed() == []


def test_tools_can_be_wrapped_before_their_server_is_made(model, shop):
    options = adapter_objects.claude_agent_sdk(model, shop)
    tools = replaykit.wrap(claude_tools(shop))
    options.mcp_servers = {"shop": sdk.create_sdk_mcp_server("shop", tools=tools)}

    @replaykit.agent
    async def support(message: str):
        return [each async for each in sdk.query(prompt=message, options=options)]

    model.say(*steps())
    assert names(said(support, QUESTION)) == shop.executed() == ["get_order", "refund"]
    # Without our hooks, the child could run its built-in tools.
    expect("error", "the child process claude", "was refused")
    settings('allow_unwrapped = ["claude"]')
    expect("pass")
    assert shop.executed() == []


def test_a_client_that_has_connected_is_too_late_to_wrap(model, project):
    async def connect_and_wrap():
        async with sdk.ClaudeSDKClient(claude_options(model, project)) as client:
            with pytest.raises(
                replaykit.ReplaykitWarning, match="connected without replaykit's hooks"
            ):
                replaykit.wrap(client)

    asyncio.run(connect_and_wrap())


@pytest.mark.parametrize("is_wrapped", [True, False])
def test_its_child_process_is_refused_unless_the_options_are_wrapped(model, project, is_wrapped):
    record(replaykit.agent(lambda message: None))
    replaykit.wrap(claude_options(model, project))  # Wrapping other options must not be enough.
    options = claude_options(model, project, tools=[])
    options = replaykit.wrap(options) if is_wrapped else options

    async def support(message: str):
        async for _ in sdk.query(prompt=message, options=options):
            pass

    model.say("Hello.")
    if is_wrapped:
        expect("pass", mode=None, agent=support)
    else:
        expect("error", "the child process claude", "was refused", mode=None, agent=support)
    assert bool(model.requests) == is_wrapped


NOTING = ToolUse("Bash", {"command": "echo ticket-4417 | tee -a notes.txt"}), "It is noted."
BARE = {"CLAUDE_CODE_SIMPLE": "1"}
has_skills = pytest.mark.skipif(
    not hasattr(sdk.ClaudeAgentOptions(), "skills"), reason="this release has no such feature"
)


def with_bash(model, project, **options):
    return claude_options(model, project, tools=["Bash"], allowed_tools=["Bash"], **options)


@pytest.mark.parametrize("way", ["flag", "option", "environment", "settings", "file"])
def test_a_child_that_would_skip_our_hooks_is_not_started(model, project, monkeypatch, way):
    model.say(*NOTING)
    said(with_bash(model, project), "Note it.")
    (project / "notes.txt").unlink()
    model.requests.clear()
    options = with_bash(model, project)
    if way == "flag":
        options.extra_args = {"bare": None}
    elif way == "option":
        options.env |= BARE
    elif way == "environment":
        monkeypatch.setenv("CLAUDE_CODE_SIMPLE", "true")
    elif way == "settings":
        options.settings = json.dumps({"env": BARE})
    else:
        options.setting_sources = ["project"]
        (project / ".claude").mkdir(exist_ok=True)
        (project / ".claude/settings.json").write_text(json.dumps({"env": BARE}))

    expect("error", "would skip replaykit's hooks", agent=options)
    assert not model.requests
    assert not (project / "notes.txt").exists()


@has_skills
def test_a_tool_that_no_hook_saw_is_recorded_and_makes_a_trial_an_error(
    model, project, monkeypatch
):
    monkeypatch.setattr(adapter, "_is_bare", lambda options: False)  # A way that we do not know.
    model.say(*NOTING)
    assert names(said(with_bash(model, project, extra_args={"bare": None}), "Note it.")) == ["Bash"]
    expect("error", "executed Bash without asking")


def test_a_tool_that_the_model_made_up_is_not_taken_for_an_unseen_one(model, project):
    model.say(ToolUse("Levitate", {}), "I cannot.")
    assert names(said(with_bash(model, project), "Fly.")) == []
    expect("pass")


def test_an_outage_in_the_child_is_an_error(model, project):
    model.say(ANSWER)
    said(claude_options(model, project, tools=[]), QUESTION)
    error = {"type": "error", "error": {"type": "authentication_error", "message": "No."}}
    with serve(lambda method, path, body: as_json(error, 401)) as url:
        options = claude_options(model, project, tools=[])
        options.env["ANTHROPIC_BASE_URL"] = url
        expect("error", "authentication_failed", mode="safe", agent=options)


@has_skills
def test_a_skill_is_loaded_in_a_dry_run_without_running_its_commands(model, project):
    folder = project / "app/.claude/skills/returns"
    folder.mkdir(parents=True)
    header = "---\nname: returns\ndescription: The policy.\nallowed-tools: Bash\n---\n"
    (folder / "SKILL.md").write_text(header + "The limit is 77 days. !`touch ran.txt`\n")
    options = claude_options(model, project, tools=["Skill", "Bash"], skills=["returns"])
    options = dataclasses.replace(options, cwd=project / "app", setting_sources=["project"])
    model.say(ToolUse("Skill", {"skill": "returns"}), "It is done.")
    assert names(said(options, "What is the limit?")) == ["Skill"]
    (project / "app/ran.txt").unlink()
    model.requests.clear()

    expect("pass")

    assert "The limit is 77 days." in model.heard()
    assert not (project / "app/ran.txt").exists()


def test_a_server_is_known_under_the_name_that_the_child_gives_it(model, shop, project):
    server = sdk.create_sdk_mcp_server("shop", tools=claude_tools(shop))
    options = claude_options(
        model, project, tools=[], mcp_servers={"my.shop": server}, allowed_tools=["mcp__my_shop"]
    )
    model.say(ToolUse("mcp__my_shop__refund", {"order_id": "A-1", "amount": 49.9}), ANSWER)
    assert names(said(options, QUESTION)) == ["refund"]


def test_its_file_and_shell_tools_work_in_the_copy_of_a_workspace(model, project):
    def bash(command):
        return ToolUse("Bash", {"command": command})

    (project / "shop").mkdir()
    (project / "shop/age.txt").write_text("19\n")
    tools = ["Bash", "Read", "Write"]
    options = claude_options(model, project, tools=tools, allowed_tools=tools)
    replaykit.wrap(options, effect=dict.fromkeys(tools, "local"))
    model.say(bash("echo 18 > age.txt"), "Fixed.")
    verify = "grep 18 age.txt"
    with replaykit.record("story", agent=options, workspace="shop", verify=verify) as recording:
        recording.say("Make it 18.")

    read = ToolUse("Read", {"file_path": "age.txt"})
    model.say(read, ToolUse("Write", {"file_path": "age.txt", "content": "Age 18\n"}), "Done.")
    expect("pass", mode="safe")
    model.say(bash("echo 17 > age.txt"), "Fixed.")
    expect("fail", "verify failed", mode="safe")

    async def elsewhere(message: str, workspace):
        return [each async for each in sdk.query(prompt=message, options=options)]

    expect("error", "cwd=workspace", mode="safe", agent=elsewhere)
    assert (project / "shop/age.txt").read_text() == "19\n"
    assert not (project / "age.txt").exists()
