import http.client
import os
import random
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from cli.shell import run
from production.counter import (
    finish,
    serve,
    start,
    stats,
    tally,
    threads,
    turns,
    wait_until,
)

import replaykit

needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork here")

WORKER = """
    import threading
    from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            _, verb, thread, turn = self.path.split("/")
            try:
                serve(f"{verb} {thread}.{turn}", thread)
                self.send_response(200)
            except ValueError:
                self.send_response(500)
            self.end_headers()

        def log_message(self, *args):
            pass

    ThreadingHTTPServer.request_queue_size = 128
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    print(server.server_port, flush=True)
    sys.stdin.read()
"""


def test_four_workers_under_load_lose_no_count_and_mix_no_threads():
    workers = [start(WORKER, REPLAYKIT_CAPTURE="0.5") for _ in range(4)]
    try:
        ports = [int(worker.stdout.readline()) for worker in workers]

        def converse(thread):
            for turn in range(4):
                verb = "Crash" if (turn, thread % 10) == (3, 0) else "Find"
                port = ports[(thread + turn) % 4]
                with closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
                    connection.request("GET", f"/{verb}/T{thread}/{turn}")
                    assert connection.getresponse().status == (200 if verb == "Find" else 500)

        with ThreadPoolExecutor(16) as pool:
            list(pool.map(converse, range(100)))
    finally:
        logs = [worker.communicate(timeout=120)[1] for worker in workers]

    assert logs == [""] * 4
    assert (tally(), stats()["dropped"]) == ((400, 10, 0), 0)
    assert len(threads("--failed")) == 10
    assert 30 < sum(each["whole"] for each in threads()) < 70
    for thread in threads():
        name = thread["message"].split()[1].partition(".")[0]
        orders = [call["args"]["order"] for t in turns(thread["id"]) for call in t["tool_calls"]]
        assert orders == [f"{name}.{n}" for n in (range(4) if thread["whole"] else [3])]


@needs_fork
def test_forked_workers_count_their_own_runs_and_not_their_parents():
    _, err = finish("""
        import multiprocessing
        replaykit.capture(sample=1)

        def work(number):
            for _ in range(20):
                serve(f"Find {number}", f"worker-{number}")

        children = []
        for number in range(4):
            serve("Find parent")
            children.append(multiprocessing.get_context("fork").Process(target=work, args=[number]))
            children[-1].start()
        for child in children:
            child.join()
        if perform(os.fork) == 0:
            os._exit(0)
        os.wait()
    """)
    assert err == ""
    assert (tally(), tally("perform")) == ((84, 0, 0), (1, 0, 0))
    assert sorted(each["turns"] for each in threads()) == [1] * 5 + [20] * 4


@pytest.mark.parametrize(
    ("ending", "code", "failures"), [("os._exit(3)", 3, 1), ("sys.exit(1)", 1, 1), ("exit()", 0, 0)]
)
def test_a_run_that_ends_its_process_fails_unless_it_exits_with_zero(ending, code, failures):
    action = f'lambda: (look_up("A-1"), {ending})'
    finish(f'serve("Find A-1"); perform({action})', code, REPLAYKIT_CAPTURE="failures")
    assert (tally(), tally("perform")) == ((1, 0, 0), (1, failures, 0))
    assert [len(turns(each["id"])[0]["tool_calls"]) for each in threads()] == [1] * failures


def test_a_run_is_running_while_its_process_lives_and_a_failure_once_that_is_killed(project):
    # As in another container, the id that it knows itself by means nothing here.
    child = start("os.getpid = lambda: 1; perform(sys.stdin.read)", REPLAYKIT_CAPTURE="on")
    try:
        wait_until(lambda: tally("perform") == (1, 0, 1))
        with replaykit.capture():
            serve("Find A-1")
        assert tally("perform") == (1, 0, 1)
    finally:
        child.kill()
        child.communicate()
    assert tally("perform") == (1, 1, 0)

    with replaykit.capture():
        serve("Find A-1")
    assert tally("perform") == (1, 1, 0)
    assert not list(project.glob(".replaykit/workers/*"))


@needs_fork
def test_being_killed_at_random_points_leaves_every_store_readable(project):
    parent = start("""
        import itertools, warnings
        warnings.simplefilter("ignore")

        def step(number):
            with replaykit.record("find", force=True):
                serve(f"Find A-{number}")
            replaykit.replay("find", mode="dry")
            serve(f"Find A-{number}", f"thread-{number % 3}")
            capture.flush()

        capture = replaykit.capture(sample=1)
        step(0)
        for line in sys.stdin:
            if (child := os.fork()) == 0:
                for number in itertools.count():
                    step(number)
            time.sleep(float(line))
            os.kill(child, 9)
            print(os.waitpid(child, 0)[1], flush=True)
    """)
    delays, totals = random.Random(6), []
    try:
        for _ in range(12):
            print(delays.uniform(0.005, 0.2), file=parent.stdin, flush=True)
            assert parent.stdout.readline() == "9\n"

            assert replaykit.load("find").golden.tool_calls[0].name == "look_up"
            assert stats()["accuracy"] is not None
            assert all(turns(each["id"]) for each in threads())
            assert tally()[2] == 0
            totals.append(tally()[0])
            for path in project.glob(".replaykit/*.db"):
                with closing(sqlite3.connect(path)) as db:
                    assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
    finally:
        parent.communicate(timeout=120)
    assert totals == sorted(totals)
    assert {path.name for path in project.glob(".replaykit/*.db")} == {"capture.db", "history.db"}
    run("history")
