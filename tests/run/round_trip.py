"""Send a value through a recording on disk, and look at what the files hold."""

import io
import sqlite3
import zlib
from contextlib import closing

import msgpack

import replaykit


def record_result(value, name="trip"):
    """Record a tool that returns or raises *value*. Gives the agent, and what it got each time."""
    received = []

    @replaykit.tool
    def get_value():
        assert not received, "the tool was executed again"
        if isinstance(value, Exception):
            raise value
        return value

    @replaykit.agent
    def fetcher(message: str):
        try:
            received.append(get_value())
        except Exception as error:
            received.append(error)
        return "ok"

    with replaykit.record(name, force=True):
        fetcher("Go.")
    assert received[0] is value
    return fetcher, received


def served(value):
    """What a dry replay gives the agent in place of *value*."""
    agent, received = record_result(value)
    replaykit.replay("trip", agent=agent, mode="dry").assert_passed()
    return received[1]


def stored_bytes(folder):
    """All that is in the files under a folder, including what is compressed."""
    contents = []
    for path in filter(lambda each: each.is_file(), folder.rglob("*")):
        contents.append(data := path.read_bytes())
        if path.suffix == ".msgpack":
            contents.append(_unpacked(data))
        if path.suffix == ".db":
            contents += _runs_in_history(path)
    return b"\n".join(contents)


def _unpacked(recording):
    """A draft is a series of recordings, each after a number."""
    tables = [each for each in msgpack.Unpacker(io.BytesIO(recording)) if isinstance(each, dict)]
    packed = [part for table in tables for part in table.values() if isinstance(part, bytes)]
    return b"\n".join(map(zlib.decompress, packed))


def _runs_in_history(path):
    table = "turns" if path.name == "capture.db" else "trials"
    with closing(sqlite3.connect(path)) as db:
        rows = db.execute(f"SELECT run FROM {table} WHERE run NOT NULL").fetchall()
    return [_unpacked(run) for (run,) in rows]
