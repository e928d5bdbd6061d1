"""A change to a scenario's file leaves the rest of it as its author wrote it."""

from pathlib import Path

import pytest
from cli.shell import run

import replaykit
from replaykit._suite.editor import edit_scenario
from replaykit.criteria import Output

FOLDER = Path("recordings/pay")
FILE = FOLDER / "scenario.toml"
BY_HAND = '''# Ours.
format = 2
message = """
[[criteria]]
# Not a comment."""
[[criteria]]  # The first.
kind = "calls"
tool = "pay"
[criteria.args]
to = { one_of = [
  ["a"]
] }


# It is slow.
[tools.pay]
returns   = nan

# Legal asked for this.
[[criteria]]
kind = "output"
mentions = ["#1"]
'''
LEGAL = BY_HAND[BY_HAND.index("\n# Legal") :]


def edited(change, text=BY_HAND):
    FOLDER.mkdir(parents=True)
    FILE.write_text(text)
    with edit_scenario(FOLDER) as editor:
        change(editor)
    return FILE.read_text()


@pytest.mark.parametrize(
    ("change", "old", "new"),
    [
        (lambda e: e.set_keys(tags=["a"]), 'comment."""\n', 'comment."""\ntags = ["a"]\n'),
        (lambda e: e.set_effect("pay", "write"), "nan\n", 'nan\neffect = "write"\n'),
        (lambda e: e.set_effect("a.b", "read"), "nan\n", 'nan\n\n[tools."a.b"]\neffect = "read"\n'),
        (lambda e: e.switch_criterion(1, False), '"#1"]\n', '"#1"]\nenabled = false\n'),
        (lambda e: e.replace_criterion(1, Output(mentions=["#2"])), '"#1"', '"#2"'),
        (lambda e: e.remove_criterion(1), LEGAL, ""),
    ],
    ids=["a key", "an effect", "a tool", "a switch", "a criterion", "a removal"],
)
def test_an_edit_changes_only_its_own_lines(change, old, new):
    assert edited(change) == BY_HAND.replace(old, new)


def test_criteria_that_stand_apart_are_replaced_together_and_their_comments_stay():
    text = edited(lambda e: e.set_keys(criteria=[{"kind": "output", "mentions": ["paid"]}]))

    assert replaykit.load("pay").criteria == (Output(mentions=["paid"]),)
    assert "# The first." in text
    assert "# Legal asked for this." in text


def test_a_comment_stays_over_its_table_when_an_old_file_is_migrated():
    text = edited(lambda e: e.set_keys(set="edge"), BY_HAND.replace("format = 2", "format = 1"))

    assert LEGAL in text
    assert "# It is slow.\n[tools.pay]" in text


def test_an_edit_that_would_break_the_file_writes_nothing():
    with pytest.raises(replaykit.ScenarioError, match="max_turns"):
        edited(lambda e: e.set_keys(max_turns=0))

    assert FILE.read_text() == BY_HAND


def test_a_file_keeps_its_line_ends():
    FOLDER.mkdir(parents=True)
    FILE.write_bytes(b'message = "Hi."\r\n')

    run("disable pay")

    assert FILE.read_bytes() == b'message = "Hi."\r\nenabled = false\r\n'
