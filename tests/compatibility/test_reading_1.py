"""Goldens from before streams were read to their end still pass, and say what they cannot see."""

import shutil
from pathlib import Path

import pytest
from compatibility import first_reading, stockroom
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


@pytest.mark.parametrize("mode", ["live", "safe", "dry"])
def test_an_assignment_that_the_golden_lacks_is_withheld_and_read_back(project, mode):
    stored = Path(__file__).with_name("reading-1") / "assigning"
    shutil.copytree(stored, project / "recordings" / "assigning")
    stockroom.real.items.pop("B-2", None)

    [note] = expect("pass", mode=mode).verdict.notes

    assert ("B-2" in stockroom.real.items) == (mode == "live")
    assert ("__setitem__ did not execute" in note) == (mode != "live")
    assert "none was checked" in note
