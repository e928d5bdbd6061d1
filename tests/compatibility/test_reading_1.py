"""The first release left part of some agents' work out of their goldens, which cannot be mended."""

import shutil
import threading
import time
from pathlib import Path

import pytest
from attrs import evolve
from compatibility import first_reading, stockroom
from replay.trial_helpers import expect, record

import replaykit
from replaykit._suite.recordings import pack_run

MODES = ["live", "safe", "dry"]


def restore(project, name):
    shutil.copytree(Path(__file__).with_name("reading-1") / name, project / "recordings" / name)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    ("name", "missing"),
    [
        ("events", "a streamed response"),
        ("response", "a streamed response"),
        ("composed", "inside a LangChain chain"),
        ("assigning", "__getitem__"),
    ],
)
def test_it_opens_and_its_trial_says_to_record_it_again(project, name, missing, mode):
    restore(project, name)
    first_reading.paid.clear()
    stockroom.real.items.pop("B-2", None)

    explanation = expect("error", mode=mode, guard_writes=False).verdict.explanation

    assert replaykit.load(name).golden.turns[0].message
    assert missing in explanation
    assert "Record it again" in explanation
    assert not first_reading.paid
    assert "B-2" not in stockroom.real.items


def test_a_new_recording_passes(project):
    restore(project, "assigning")

    with replaykit.record("assigning", force=True):
        stockroom.assigning("Stock up on B-2.")

    expect("pass")


@pytest.mark.filterwarnings("ignore::pytest.PytestUnhandledThreadExceptionWarning")
@pytest.mark.parametrize("mode", MODES)
def test_a_call_after_the_last_turn_is_not_held_against_the_agent(project, mode):
    late = []

    def pay_later():
        time.sleep(0.3)
        first_reading.pay(49.9)

    @replaykit.agent
    def support(message):
        for work in late:
            threading.Thread(target=work, daemon=True).start()
        return "It will be paid."

    golden = evolve(record(support), is_from_first_release=True)
    [stored] = project.glob("recordings/*/golden.msgpack")
    stored.write_bytes(pack_run(golden))
    expect("pass", mode=mode)
    late.append(pay_later)
    first_reading.paid.clear()

    assert "Record it again" in expect("error", mode=mode).verdict.explanation
    assert not first_reading.paid
