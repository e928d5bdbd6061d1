"""Nothing is lost to a second writer, a killed one, a name that is used again or a full disk."""

import errno
import multiprocessing
import os
import sqlite3
import time

import pytest
from cli.shell import run

import replaykit
from replaykit._store import saving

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
    failed, write = [trial(7), trial(8)], saving.write_files

    def slow_write(files):
        time.sleep(0.2)  # Time for the other to read the file as it is, unless it has to wait.
        write(files)

    monkeypatch.setattr(saving, "write_files", slow_write)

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
