"""A file that is far too large is refused, in a process that has little memory."""

import lzma
import subprocess
import sys
import zlib
from pathlib import Path

import msgpack
import pytest

resource = pytest.importorskip("resource")
CAP = 1536 * 2**20


def refusal(*arguments):
    done = subprocess.run(
        [sys.executable, "-m", "replaykit", *arguments],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (CAP, CAP)),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 2, done.stderr
    assert "Traceback" not in done.stderr
    return done.stderr


def showing(run):
    Path("big.msgpack").write_bytes(msgpack.packb({"format": 1, "run": run}))
    return refusal("show", "big.msgpack")


def test_a_huge_file():
    with open("big.json", "wb") as file:
        file.truncate(4 * 2**30)
    assert "larger than 256 MB" in refusal("record", "a", "--from-messages", "big.json")


def test_a_small_file_that_unpacks_to_gigabytes():
    stream = zlib.compressobj()
    first = stream.compress(bytes(2**24)) + stream.flush(zlib.Z_FULL_FLUSH)
    again = stream.compress(bytes(2**24)) + stream.flush(zlib.Z_FULL_FLUSH)
    assert "more than 256 MB" in showing(first + again * 250)


def test_a_small_file_of_very_many_values():
    many = msgpack.packb([]) + msgpack.packb([[{}] * 1_000_000] * 40)
    assert "5,000,000 values" in showing(zlib.compress(many, 1))


def test_a_recording_that_is_nested_without_end():
    assert "damaged" in showing(lzma.compress(b"\x90" + b"\x91" * 900 + b"\xc0"))


@pytest.mark.parametrize("depth", [250, 5000])
def test_a_scenario_that_is_nested_without_end(depth):
    Path("recordings/a").mkdir(parents=True)
    rule = "[" * depth + "]" * depth
    text = f'message = "Hi"\n[[criteria]]\nkind = "calls"\nargs.x = {rule}'
    Path("recordings/a/scenario.toml").write_text(text)
    assert "nested too deeply" in refusal("show", "a")
