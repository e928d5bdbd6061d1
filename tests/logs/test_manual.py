"""The examples of docs/importing.md."""

from pathlib import Path

from cli.shell import run
from docs.manual import blocks, execute, session
from logs.story import CHAT, assistant, imported, lines, user
from logs.test_formats import IMAGE

import replaykit

PAGE = "docs/importing.md"


def test_the_command_prints_what_is_shown():
    photo = [user(["What is this?", IMAGE]), assistant("A pear.")]
    Path("chats.jsonl").write_text(lines({"messages": CHAT}, {"messages": photo}))
    [(command, shown)] = session(*blocks(PAGE, "console"))
    assert run(command.removeprefix("replaykit ")).output == shown

    made = execute(*blocks(PAGE, "python"), replaykit=replaykit)["imported"]
    assert made.added == ["support-1", "support-2"]
    assert replaykit.load("support-1").agent == "shop.support:support"


def test_the_table_is_read_whole():
    made = imported(*blocks(PAGE, "csv"), "cases.csv")
    assert (made.added, made.notes) == (["late-order", "status", "rude"], [])
