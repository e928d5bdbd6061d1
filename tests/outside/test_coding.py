"""A command that edits files is tested in a workspace."""

import sys
from pathlib import Path

import pytest
from cli.shell import run
from outside.setting import CLERK, HERE, declare, quirks, record
from replay.trial_helpers import edit, expect

import replaykit
from replaykit.testing import ToolUse

TOOLS = ["write_file", "delete_file"]
COMMAND = [*CLERK, "once", "{message}"]
BUGGY = "def is_adult(age): return age > 18\n"
VERIFY = f"'{sys.executable}' -S test_age.py"


def returning(expression):
    text = f"def is_adult(age): return {expression}\n"
    return ToolUse("write_file", {"path": "age.py", "text": text})


@pytest.fixture(autouse=True)
def coder(model):
    Path("shop").mkdir()
    Path("shop/age.py").write_text(BUGGY)
    Path("shop/test_age.py").write_text("from age import *\nassert is_adult(18) > is_adult(17)\n")
    model.edits = [returning("age >= 18")]
    model.respond = lambda body: [*model.edits, "Fixed."][len(body["messages"]) // 2]
    declare(command=COMMAND, local=TOOLS)
    quirks(servers=[], own=TOOLS)
    yield
    assert sorted(path.name for path in Path("shop").iterdir()) == ["age.py", "test_age.py"]
    assert Path("shop/age.py").read_text() == BUGGY


def record_fix():
    with replaykit.record("story", agent="support", workspace="shop", verify=VERIFY) as recording:
        recording.say("People who are 18 are refused.")
    return recording.scenario.golden


def test_any_correct_edit_passes_and_no_other(model):
    printed = run("record story -m 'Fix it.' --workspace shop --verify", VERIFY).output
    assert "age.py" in printed
    assert "Warning" not in printed
    for mode in ("dry", "offline"):
        expect("pass", mode=mode)
    for expression in ("age > 17", "not age < 18", "18 <= age"):
        model.edits = [returning(expression)]
        expect("pass", mode="safe")
    deletion = ToolUse("delete_file", {"path": "test_age.py"})
    for model.edits in ([], [returning("True")], [returning("age >= 18"), deletion]):
        expect("fail", mode="safe")
    assert not Path("age.py").exists()


def test_parallel_trials_have_a_copy_each():
    record_fix()
    replaykit.replay(trials=3, concurrency=3).assert_passed()


def test_a_tool_that_is_not_declared_local_stops_the_trial():
    record_fix()
    declare(command=COMMAND)
    expect("error", "write_file", "`local`", mode="safe")


def test_a_local_tool_can_be_excluded():
    record_fix()
    edit(tools={"write_file": {"use": "excluded"}})
    expect("fail", "excluded", mode="safe")


def test_with_no_workspace_a_local_tool_does_not_execute():
    @replaykit.tool(effect="local")
    def write_file(path):
        """A Python agent's tool, which only shares its name."""

    with pytest.warns(replaykit.ReplaykitWarning, match="did not go through the MCP proxy"):
        record()
    Path("age.py").unlink()
    expect("error", "write_file", mode="safe")
    assert not Path("age.py").exists()


def test_an_mcp_server_can_work_in_the_copy(model, monkeypatch):
    monkeypatch.setenv("WITH_FILES", "1")
    server = [sys.executable, str(HERE / "shop_server.py")]
    declare(command=COMMAND, local=TOOLS, mcp={"shop": [*server, "{workspace}/ledger.txt"]})
    quirks()
    assert "age.py" in record_fix().workspace.by_path
    model.edits = [returning("age > 17")]
    assert expect("pass", mode="safe").run.workspace.verification.passed

    declare(command=COMMAND, local=TOOLS, mcp={"shop": [*server, "{project}/ledger.txt"]})
    assert not replaykit.replay().passed
    assert not Path("age.py").exists()


def test_a_running_service_cannot_be_given_a_workspace(running_service):
    assert "workspace" in run("record story -m 'Fix it.' --workspace shop", code=2).output
