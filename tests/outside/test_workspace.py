"""A command works in a copy of the scenario's folder."""

from pathlib import Path

from outside.setting import CLERK, declare, quirks
from replay.trial_helpers import edit, expect

import replaykit
from replaykit.testing import ToolUse


def test_its_own_tools_execute_if_they_are_declared_local_and_there_is_a_workspace(model):
    def write(text):
        use = ToolUse("write_file", {"path": "age.txt", "text": text})
        model.respond = lambda body: use if len(body["messages"]) == 1 else "Done."

    Path("shop").mkdir()
    Path("shop/age.txt").write_text("19")
    declare(command=[*CLERK, "lines"], local=["write_file"])
    quirks(servers=[], own=["write_file"])
    write("18")
    with replaykit.record("fix", agent="support", workspace="shop", verify="grep 18 *") as rec:
        rec.say("Make it 18.")
    expect("pass", mode="offline")
    write("Age: 18")
    expect("pass", mode="safe")
    write("17")
    expect("fail", "verify failed", mode="safe")

    edit("fix", workspace="", verify="")
    expect("error", "write_file", "would really execute", mode="safe")
    assert Path("shop/age.txt").read_text() == "19"
    assert not Path("age.txt").exists()
