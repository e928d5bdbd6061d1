"""Goldens from before streams were read to their end still pass, and say what they cannot see."""

import shutil
from pathlib import Path

import pytest
from compatibility import first_reading
from replay.trial_helpers import expect


@pytest.mark.parametrize("mode", ["live", "safe", "dry"])
@pytest.mark.parametrize(
    ("name", "unread"),
    [("events", "a tool's event"), ("response", "the body"), ("composed", "a whole agent")],
)
def test_a_right_run_passes_with_a_note(project, name, unread, mode):
    shutil.copytree(Path(__file__).with_name("reading-1") / name, project / "recordings" / name)
    first_reading.paid.clear()
    [note] = expect("pass", mode=mode).verdict.notes
    assert unread in note
    assert len(first_reading.paid) == ((name, mode) == ("events", "live"))
