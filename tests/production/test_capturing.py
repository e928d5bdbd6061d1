import asyncio
import gc
import itertools
import lzma
import os
import sqlite3
import threading
import time
import tracemalloc
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import httpx
import msgpack
import pytest
from cli.shell import run, run_json
from production.counter import (
    SECRET,
    executed,
    finish,
    look_up,
    perform,
    serve,
    stats,
    tally,
    threads,
    turns,
)

import replaykit

STORE = ".replaykit/capture.db"


def crash(thread=None):
    with pytest.raises(ValueError, match=SECRET):
        serve("Crash on A-9", thread)


def test_capture_is_off_until_it_is_turned_on(project):
    out, _ = finish("""
        serve("Find A-1")
        print([m for m in sys.modules if m.startswith(("sqlite3", "opentel", "replaykit._store"))])
    """)
    assert out == "[]\n"
    assert not (project / ".replaykit").exists()
    assert "Turn capture on" in run("stats").output
    assert "Turn capture on" in run("threads").output


def test_the_variable_turns_capture_on_and_an_exit_flushes_it():
    out, _ = finish(
        'serve("Find A-1"); print("opentelemetry" in sys.modules)', REPLAYKIT_CAPTURE="1"
    )
    assert out == "False\n"
    assert [each["message"] for each in threads()] == ["Find A-1"]


def test_a_wrong_variable_is_logged_and_the_agent_still_works():
    out, err = finish('print(serve("Find A-1"))', REPLAYKIT_CAPTURE="lots")
    assert "49.9" in out
    assert err.count("must be on, off, failures, or a share") == 1


@pytest.mark.parametrize(
    "options", [{"sample": 10}, {"sample": "all"}, {"max_days": 0}, {"queue_size": -1}]
)
def test_a_wrong_option_is_named(options):
    with pytest.raises(replaykit.UsageError, match=next(iter(options))):
        replaykit.capture(**options)


def test_every_run_is_counted_and_a_failed_one_is_stored_whole_although_unsampled():
    with replaykit.capture(sample=0):
        for _ in range(3):
            serve("Find A-1")
        crash()
    serve("Find A-2")

    assert tally() == (4, 1, 0)
    assert stats()["success_rate"] == 0.75
    assert stats()["average_seconds"] > 0
    assert [(each["status"], each["whole"]) for each in threads()] == [("failed", True)]
    [turn] = turns()
    assert turn["tool_calls"][0]["result"]["amount"] == 49.9
    assert "ValueError" in turn["error"]


def test_a_sampled_thread_has_all_its_turns():
    with replaykit.capture(sample=0.3):
        for order, thread in itertools.product("ABC", range(100)):
            serve(f"Find {order}", f"thread-{thread}")
    assert 15 < len(threads()) < 45
    assert {each["turns"] for each in threads()} == {3}


def test_threads_and_tasks_keep_their_calls_apart():
    @replaykit.agent
    async def gather(message: str):
        await asyncio.gather(*(asyncio.to_thread(look_up, message) for _ in range(2)))

    @replaykit.agent
    def pooled(message: str):
        return pool.submit(serve, message).result()

    async def main():
        await asyncio.gather(*(gather(f"T-{n}") for n in range(10)))

    with replaykit.capture(sample=1), ThreadPoolExecutor(4) as pool, ThreadPoolExecutor(4) as outer:
        asyncio.run(main())
        list(outer.map(pooled, [f"P-{n}" for n in range(10)]))

    assert (tally("gather"), tally("pooled"), tally("serve")) == ((10, 0, 0), (10, 0, 0), (0, 0, 0))
    for thread in threads():
        calls = [call["args"]["order"] for call in turns(thread["id"])[0]["tool_calls"]]
        assert calls == [thread["message"]] * (2 if thread["message"][0] == "T" else 1)


def test_streams_and_exceptions_reach_the_caller_untouched():
    chunks, error = [object(), object()], KeyError("gone")

    @replaykit.agent(reply="no.such.path")
    def stream(message: str):
        yield from chunks
        raise error

    with replaykit.capture(sample=1):
        reader = stream("Hello")
        assert [next(reader), next(reader)] == chunks
        with pytest.raises(KeyError) as raised:
            next(reader)
    assert raised.value is error
    assert tally("stream") == (1, 1, 0)


def test_an_upload_is_not_read_ahead_of_its_sender():
    def body():
        yield b"part"

    class Transport(httpx.BaseTransport):
        def handle_request(self, request):
            return httpx.Response(200, json={"unread": not hasattr(request, "_content")})

    client = replaykit.wrap(httpx.Client(transport=Transport(), base_url="http://127.0.0.1"))
    with replaykit.capture(sample=1):
        assert perform(lambda: client.post("/files", content=body()).json()) == {"unread": True}
    assert turns()[0]["tool_calls"][0]["name"] == "POST /files"


def test_a_client_that_a_tool_returns_is_the_real_one():
    class Session:
        def __enter__(self):
            return self

        def __exit__(self, *exc_info):
            pass

        def commit(self):
            pass

    class Database:
        def session(self):
            return session

    session, database = Session(), replaykit.wrap(Database())
    with replaykit.capture(sample=1):
        assert perform(database.session) is session
    assert not threads()[0]["whole"]


def test_a_stream_that_is_dropped_is_neither_a_failure_nor_still_running():
    with replaykit.capture(sample=0):
        next(perform(lambda: (n for n in range(5))))
        perform(lambda: (n for n in range(5)))
        gc.collect()
    assert tally("perform") == (2, 0, 0)
    assert (stats("perform")["cancelled"], stats("perform")["success_rate"]) == (2, None)


def test_an_endless_stream_takes_bounded_memory():
    @replaykit.tool
    def feed():
        while True:
            yield "x" * 100_000 + str(time.time())

    with replaykit.capture(sample=0):
        reader = perform(feed)
        tracemalloc.start()
        try:
            assert sum(1 for _ in itertools.islice(reader, 2000)) == 2000
            assert tracemalloc.get_traced_memory()[1] < 30e6
        finally:
            tracemalloc.stop()
            reader.close()


def test_recordings_and_replays_are_not_counted_and_give_the_accuracy():
    with replaykit.capture(sample=1):
        with replaykit.record("find"):
            serve("Find A-1")
        replaykit.replay("find", trials=2).assert_passed()
        serve("Find A-2")
    assert (tally(), stats()["accuracy"]) == ((1, 0, 0), 1.0)
    assert run("stats").output.splitlines()[1].split()[1:5] == ["1", "0", "0", "100.0%"]


def test_a_dry_trial_never_refuses_a_captured_agent():
    in_trial, served = threading.Event(), threading.Event()

    @replaykit.agent
    def slow(message: str):
        in_trial.set()
        served.wait(60)
        return serve(message)

    served.set()
    with replaykit.record("slow"):
        slow("Find A-1")
    in_trial.clear(), served.clear(), executed.clear()
    with replaykit.capture(sample=1), ThreadPoolExecutor() as pool:
        report = pool.submit(replaykit.replay, "slow", mode="dry")
        in_trial.wait(60)
        serve("Find REAL")
        served.set()
        report.result().assert_passed()
    assert executed == ["REAL"]


def test_a_planted_secret_is_in_no_file_and_no_log(project, caplog):
    @replaykit.agent(thread="thread", reply=lambda result: int(SECRET))
    def faulty(message: str, thread: str):
        return message

    with replaykit.capture(sample=1):
        serve(f"Use {SECRET} on A-1", SECRET)
        crash(SECRET)
        faulty(SECRET, SECRET)
    run(f"record bad --from-thread {threads('--failed')[0]['id']}")

    with closing(sqlite3.connect(STORE)) as db:
        blobs = [blob for (blob,) in db.execute("SELECT run FROM turns")]
    blobs.append((project / "recordings/bad/sample.msgpack").read_bytes())
    packed = [msgpack.unpackb(blob)["run"] for blob in blobs]
    contents = [(lzma if each[0] == 0xFD else zlib).decompress(each) for each in packed]
    assert all(b"<secret:1>" in each for each in contents)
    contents += [path.read_bytes() for path in project.rglob("*") if path.is_file()]
    assert not any(SECRET.encode() in each for each in contents)
    assert "recording failed" in caplog.text
    assert SECRET not in caplog.text


def test_a_secret_that_one_turn_names_is_hidden_in_the_next():
    @replaykit.agent(thread="thread", message="message")
    def login(message: str, thread: str, password: str = ""):
        return "Done."

    with replaykit.capture(sample=1):
        login("Log in", "t", password="correct horse")
        login("It was correct horse", "t")
    assert turns()[1]["input"]["message"] == "It was <secret:1>"


def test_a_full_queue_drops_and_counts_rather_than_blocks():
    with replaykit.capture(sample=1, queue_size=5) as capture:
        serve("Find first", "long")
        assert capture.flush()
        with closing(sqlite3.connect(STORE, timeout=60)) as other:
            other.execute("BEGIN EXCLUSIVE")
            for n in range(300):
                serve(f"Find {n}", "long")
    [thread] = threads()
    assert tally() == (301, 0, 0)
    assert stats()["dropped"] == capture.dropped == 301 - len(turns()) > 0
    assert not thread["whole"]
    assert "not stored whole" in run("record gaps --from-thread last", code=2).output


def test_the_oldest_turns_make_room_for_new_ones():
    with replaykit.capture(sample=1, max_megabytes=0.15) as capture:
        for n in range(40):
            serve(f"{n} {os.urandom(5000).hex()} A-1")
        serve(f"huge {os.urandom(200_000).hex()} A-1")
    kept = [int(each["message"].split()[0]) for each in threads()]
    assert kept == list(range(39, 39 - len(kept), -1))
    assert 5 < len(kept) < 40
    assert os.path.getsize(STORE) <= 150_000
    assert (tally(), capture.dropped) == ((41, 0, 0), 1)


def test_old_turns_are_deleted_and_old_counts_leave_the_shorter_windows(monkeypatch):
    now = time.time
    for days in (40, 3, 0):
        monkeypatch.setattr(time, "time", lambda days=days: now() - days * 86400)
        with replaykit.capture(sample=1):
            serve(f"Find {days}")
    assert [each["message"] for each in threads()] == ["Find 0", "Find 3"]
    assert [tally(options=f"--window {w}")[0] for w in ("24h", "7d", "all")] == [1, 2, 3]


def test_counts_outlast_a_read_only_store(caplog):
    def set_write_version(version):
        with open(
            STORE, "r+b"
        ) as file:  # SQLite only reads a file of a later version than its own.
            file.seek(18)
            file.write(bytes([version]))

    with replaykit.capture(sample=1) as capture:
        serve("Find A-1")
    set_write_version(3)
    with replaykit.capture(sample=1) as capture:
        assert "49.9" in serve("Find A-2")
        assert not capture.flush()
        assert not capture.flush()
        assert tally() == (1, 0, 0)
        set_write_version(1)
    assert (tally(), stats()["dropped"]) == ((2, 0, 0), 1)
    assert caplog.text.count("readonly database") == 1


def test_a_folder_that_cannot_be_made_harms_no_run(project, caplog):
    (project / ".replaykit").touch()
    with replaykit.capture(sample=1) as capture:
        assert "49.9" in serve("Find A-1")
    assert capture.dropped == 1
    assert "writing captured runs" in caplog.text


@pytest.mark.skipif(os.name != "posix", reason="limits the size of files with setrlimit")
def test_counts_outlast_a_full_disk():
    _, err = finish("""
        from resource import RLIM_INFINITY, RLIMIT_FSIZE, setrlimit
        capture = replaykit.capture(sample=1)
        serve("Find A-1")
        assert capture.flush()
        setrlimit(RLIMIT_FSIZE, (os.path.getsize(".replaykit/capture.db"), RLIM_INFINITY))
        assert "49.9" in serve(os.urandom(50_000).hex() + " A-2")
        capture.flush()
        setrlimit(RLIMIT_FSIZE, (RLIM_INFINITY, RLIM_INFINITY))
        serve("Find A-3")
    """)
    assert (tally(), stats()["dropped"]) == ((3, 0, 0), 1)
    assert [each["message"] for each in threads()] == ["Find A-3", "Find A-1"]
    assert "writing captured runs" in err


def test_recorded_text_cannot_drive_the_terminal():
    with replaykit.capture(sample=1):
        serve("\x1b]0;title\x07 A-1")
    for command in ("threads", "threads last"):
        assert "\\x1b]0;title\\x07" in run(command, color=True).output


def test_a_damaged_or_newer_store_is_explained(project):
    (project / ".replaykit").mkdir()
    with closing(sqlite3.connect(STORE)) as db:
        db.execute("PRAGMA user_version = 99")
    assert "Upgrade replaykit" in run("stats", code=2).output
    (project / STORE).write_text("not a database" * 100)
    assert "delete it" in run("threads", code=2).output


def test_another_root_keeps_its_own_threads(project):
    with replaykit.capture(sample=1, root=project / "data"), suppress(ValueError):
        serve("Crash on A-1")
    assert threads() == []
    assert len(run_json("threads --root data --failed --agent production.counter:serve")) == 1
