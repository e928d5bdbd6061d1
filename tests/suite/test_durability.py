"""Nothing is lost to a second writer, a killed one, a name that is used again or a full disk."""

import errno
import itertools
import multiprocessing
import os
import shutil
import sqlite3
import subprocess
import sys
import time
from pathlib import Path

import pytest
from cli.shell import CLERK, COMMAND, child_environment, run, run_json

import replaykit
from replaykit._run.model import Run, Turn
from replaykit._run.traffic import ModelCall
from replaykit._suite.recordings import pack_run, unpack_run

needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")


@replaykit.tool
def pay_back(amount):
    return "ok"


def paying(amount):
    @replaykit.agent
    def payer(message: str):
        pay_back(amount)
        return "Paid."

    return payer


def record(amount=49):
    with replaykit.record("pay", force=True) as recording:
        paying(amount)("Pay.")
    return recording.scenario.path.parent


def trial(amount):
    return replaykit.replay("pay", agent=paying(amount), mode="dry").trials[0]


def in_processes(work, *arguments):
    processes = [
        multiprocessing.get_context("fork").Process(None, work, args=[a]) for a in arguments
    ]
    for process in processes:
        process.start()
    for process in processes:
        process.join(60)
    return [process.exitcode for process in processes]


@needs_fork
def test_two_accepts_at_once_both_count(monkeypatch):
    record()
    failed = [trial(7), trial(8)]
    # Time for the other to read the file as it is, unless it has to wait.
    monkeypatch.setattr(os, "fsync", lambda descriptor: time.sleep(0.1))

    assert in_processes(lambda each: replaykit.accept("pay", each, force=True), *failed) == [0, 0]
    assert [trial(amount).verdict.passed for amount in (49, 7, 8, 9)] == [True, True, True, False]


@needs_fork
def test_what_a_killed_writer_left_is_gone_after_the_next_change():
    folder, failed = record(), trial(7)

    def killed(_):
        os.fsync = lambda descriptor: os._exit(9)
        replaykit.accept("pay", failed, force=True)

    assert in_processes(killed, None) == [9]
    assert list(folder.rglob("*.tmp"))
    record()
    assert not list(folder.rglob("*.tmp"))


def saved_state():
    """What the next command finds: the amount in each run, and the scenario's text files."""
    if not run_json("list"):
        return None
    scenario = replaykit.load("pay")
    runs = (scenario.golden, *scenario.accepted)
    texts = sorted(path.read_text() for path in scenario.path.parent.glob("[!.]*.t*"))
    return [each.tool_calls[0].args for each in runs], texts


@needs_fork
@pytest.mark.parametrize("command", ["first", "record", "again", "accept"])
def test_a_kill_at_any_step_leaves_the_old_scenario_or_the_new_one(command):
    Path("recordings").mkdir()
    if command != "first":
        record()
        replaykit.accept("pay", trial(6), force=True)
        failed = [trial(7), trial(8)]
    change = {
        "again": lambda: replaykit.record_again("pay", agent=paying(7), force=True),
        "accept": lambda: replaykit.accept_all(failed, force=True),
    }.get(command, lambda: record(7))

    def killed_at(last_step):
        steps = itertools.count(1)

        def hook(event, arguments):
            is_step = event in ("os.rename", "os.remove", "os.rmdir")
            if is_step and "recordings" in str(arguments[0]) and next(steps) == last_step:
                os._exit(9)

        sys.addaudithook(hook)
        change()

    shutil.copytree("recordings", "before")
    old, found = saved_state(), []
    for step in itertools.count(1):
        [code] = in_processes(killed_at, step)
        found.append(saved_state())
        if code != 9:
            break
        shutil.rmtree("recordings")
        shutil.copytree("before", "recordings")

    new = found[-1]
    assert (code, found[0]) == (0, old)
    assert new != old
    assert all(state in (old, new) for state in found)


def test_of_two_recordings_with_one_new_name_the_second_is_left_as_a_draft():
    def record_both():
        with replaykit.record("pay"):
            paying(2)("Pay.")
            other = [*COMMAND, "record", "pay", *CLERK.split(), "-mPay I-1"]
            subprocess.run(other, env=child_environment(), check=True)

    with pytest.raises(replaykit.RecordingError, match="pay --from-draft --force"):
        record_both()
    assert replaykit.load("pay").golden.turns[0].message == "Pay I-1"
    run("record pay --from-draft --force")
    assert replaykit.load("pay").golden.tool_calls[0].args == {"amount": 2}


@pytest.mark.parametrize("again", [False, True])
def test_a_golden_that_is_replaced_is_kept_with_its_criteria_and_accepted_runs(again):
    record()
    old = replaykit.accept("pay", trial(6), force=True)

    replaykit.record_again("pay", agent=paying(7), force=True) if again else record(7)

    kept = replaykit.load("pay", root=".replaykit/removed")
    assert (kept.golden, kept.criteria, kept.accepted) == (old.golden, old.criteria, old.accepted)
    assert replaykit.load("pay").golden != old.golden


@pytest.mark.parametrize(
    "obstacle", ["recordings", "recordings/pay", "recordings/pay/golden.txt/x", ".replaykit"]
)
def test_a_recording_that_could_not_be_saved_does_not_start(obstacle):
    Path(obstacle).parent.mkdir(parents=True, exist_ok=True)
    Path(obstacle).touch()

    with pytest.raises(replaykit.ScenarioError, match="cannot be written"), replaykit.record("pay"):
        pytest.fail("The agent would have run.")
    assert "pay_invoice" not in run(f"record pay {CLERK} -m 'Pay I-1'", code=2).output


@pytest.mark.parametrize("size", [1, 40_000], ids=["zlib", "xz"])
def test_a_golden_with_any_bit_flipped_is_refused(size):
    costly = ModelCall("large", given_cost=0.25)
    sound = pack_run(Run((Turn("x" * size, model_calls=(costly,)),)))

    for bit in range(len(sound) * 8):
        damaged = (int.from_bytes(sound) ^ 1 << bit).to_bytes(len(sound))
        with pytest.raises(replaykit.ScenarioError):
            unpack_run(damaged, "The golden")


def test_removing_a_name_twice_keeps_both(project):
    for amount in (1, 2):
        record(amount)
        run("remove pay")

    kept = [replaykit.load(name, root=".replaykit/removed") for name in ("pay", "pay~2")]
    assert [each.golden.tool_calls[0].args["amount"] for each in kept] == [1, 2]


def test_a_full_disk_is_called_that_when_saving(monkeypatch):
    def fsync(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    folder = record()
    monkeypatch.setattr(os, "fsync", fsync)

    with pytest.raises(replaykit.ScenarioError, match="the disk is full"):
        record()
    assert not list(folder.rglob("*.tmp"))


def test_a_full_disk_is_called_that_in_the_history(monkeypatch):
    def small_database(*args, connect=sqlite3.connect, **options):
        db = connect(*args, **options)
        db.execute("PRAGMA max_page_count = 1")
        return db

    record()
    monkeypatch.setattr(sqlite3, "connect", small_database)

    with pytest.warns(replaykit.ReplaykitWarning, match="the disk is full") as caught:
        trial(49)
    assert "delete" not in str(caught[0].message)
