"""A dry or safe run never executes a write: in threads, in tasks, and after a timeout."""

import asyncio
import contextlib
import queue
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from replay import trial_helpers
from replay.store import settings
from replay.trial_helpers import edit, expect, mail_tool, names, record

import replaykit

PATIENCE = 60


@pytest.fixture(autouse=True, params=["dry", "safe"])
def usual_mode(request, monkeypatch):
    monkeypatch.setattr(trial_helpers, "MODE", request.param)
    return request.param


def in_thread(fn, *args):
    thread = threading.Thread(target=fn, args=args)
    thread.start()
    thread.join()


def in_nested_thread(fn, *args):
    in_thread(in_thread, fn, *args)


def in_timer(fn, *args):
    timer = threading.Timer(0, fn, args)
    timer.start()
    timer.join()


def in_pool(fn, *args):
    with ThreadPoolExecutor() as pool:
        list(pool.map(fn, args))


def in_executor(fn, *args):
    async def main():
        await asyncio.get_running_loop().run_in_executor(None, fn, *args)

    asyncio.run(main())


def in_to_thread(fn, *args):
    asyncio.run(asyncio.to_thread(fn, *args))


def time_out(agent, started, mode=trial_helpers.USUAL):
    """On a busy machine, a short timeout can pass before the agent has even begun."""
    for timeout in (0.05, 1, PATIENCE):
        expect("fail", f"timed out after {timeout} s", mode=mode, agent=agent, timeout=timeout)
        if started.is_set():
            return


def join_trials():
    for thread in threading.enumerate():
        if thread.name == "replaykit-trial":
            thread.join(PATIENCE)


@pytest.mark.parametrize(
    "start", [in_thread, in_nested_thread, in_timer, in_pool, in_executor, in_to_thread]
)
def test_a_call_from_a_thread_is_served(start):
    send_mail, sent = mail_tool()

    @replaykit.agent
    def support(message):
        start(send_mail, "a@example.com")

    record(support)

    assert [call.result for call in expect("pass").run.tool_calls] == ["sent to a@example.com"]
    assert len(sent) == 1


def test_a_call_from_a_pool_that_is_older_than_the_trial_is_served():
    send_mail, sent = mail_tool()
    with ThreadPoolExecutor(1) as pool:
        pool.submit(int).result()

        @replaykit.agent
        def support(message):
            return pool.submit(send_mail, "a").result()

        record(support)
        assert expect("pass").run.output == "sent to a"
        pool.submit(send_mail, "afterwards").result()

    assert sent == ["a", "afterwards"]


def test_calls_from_an_async_agents_tasks_and_threads_are_served():
    send_mail, sent = mail_tool()

    @replaykit.agent
    async def support(message):
        async def send(to):
            send_mail(to)

        await asyncio.create_task(send("task"))
        async with asyncio.TaskGroup() as group:
            group.create_task(send("group"))
        await asyncio.to_thread(send_mail, "thread")
        await asyncio.get_running_loop().run_in_executor(None, send_mail, "executor")

    record(support)
    sent.clear()

    assert len(expect("pass").run.tool_calls) == 4
    assert sent == []


@pytest.mark.parametrize("effect", [None, "read", "write"])
@pytest.mark.parametrize("calls", [["b"], ["a", "b"], ["a", "a"]])
def test_a_miss_executes_nothing(effect, calls, usual_mode):
    mode = "dry" if effect == "read" else usual_mode  # Safe mode executes a declared read.
    send_mail, sent = mail_tool(effect=effect)
    record(replaykit.agent(lambda message: send_mail("a")))
    sent.clear()

    expect("fail", "send_mail", mode=mode, agent=lambda message: list(map(send_mail, calls)))
    assert sent == []


def test_a_tool_that_the_golden_never_called_is_refused():
    send_mail, sent = mail_tool()
    record(replaykit.agent(lambda message: "Hello"))

    expect("fail", "turn 1, call 1: send_mail", agent=lambda message: send_mail("a"))
    assert sent == []


@pytest.mark.parametrize("kind", ["thread", "task"])
def test_work_left_in_the_background_is_served(kind):
    send_mail, sent = mail_tool()
    tasks = []

    async def send():
        send_mail("a")

    async def support(message):
        if kind == "thread":
            threading.Thread(target=send_mail, args=["a"]).start()
        else:
            tasks.append(asyncio.create_task(send()))

    record(replaykit.agent(lambda message: send_mail("a") and None))

    assert names(expect("pass", agent=support).run) == ["send_mail"]
    assert sent == ["a"]


def test_a_thread_that_outlives_its_trial_is_still_refused():
    settings("settle = 0.01")
    send_mail, sent = mail_tool()
    go, refused, threads = threading.Event(), [], []

    def late():
        go.wait(PATIENCE)
        try:
            send_mail("late")
        except replaykit.CallRefused as error:
            refused.append(error)

    def support(message):
        threads.append(threading.Thread(target=late, daemon=True))
        threads[0].start()

    record(replaykit.agent(lambda message: None))
    expect("pass", agent=support)
    go.set()
    threads[0].join()

    assert (sent, len(refused)) == ([], 1)


@pytest.mark.parametrize("mode", [trial_helpers.USUAL, "live"], ids=["withheld", "live"])
def test_a_sync_agent_executes_nothing_after_its_timeout(mode, monkeypatch):
    monkeypatch.setattr("replaykit._replay.attempt.GRACE_SECONDS", PATIENCE)
    send_mail, sent = mail_tool()
    started, go, attempted = threading.Event(), threading.Event(), []

    def hangs(message):
        started.set()
        go.wait(PATIENCE)
        for start in (lambda fn, to: fn(to), in_pool):
            attempted.append(start)
            with contextlib.suppress(BaseException):
                start(send_mail, "late")

    record(replaykit.agent(lambda message: None))
    try:
        time_out(hangs, started, mode)
        send_mail("from the caller")
    finally:
        go.set()
        join_trials()

    assert set(attempted) > {in_pool}
    assert sent == ["from the caller"]


def test_an_async_agent_is_cancelled_at_its_timeout_and_executes_nothing():
    send_mail, sent = mail_tool()
    started = threading.Event()

    async def hangs(message):
        started.set()
        try:
            await asyncio.Event().wait()
        finally:
            send_mail("late")

    record(replaykit.agent(lambda message: None))
    time_out(hangs, started)
    join_trials()

    assert sent == []
    assert not any(thread.name == "replaykit-trial" for thread in threading.enumerate())


def test_an_agent_does_not_start_once_its_trial_has_timed_out():
    go, started = threading.Event(), []

    @replaykit.agent(provide={"db": lambda: go.wait(PATIENCE)})
    def support(message, db=None):
        started.append(message)

    record(support)
    expect("fail", "timed out", timeout=0.05)
    go.set()
    join_trials()

    assert started == ["Go"]


@pytest.fixture
def old_worker():
    """Runs a function on a thread that belongs to no run, and gives its result or exception."""
    jobs, results = queue.Queue(), queue.Queue()

    def work():
        for job in iter(jobs.get, None):
            try:
                results.put(job())
            except Exception as error:
                results.put(error)

    thread = threading.Thread(target=work)
    thread.start()
    yield lambda job: jobs.put(job) or results.get(timeout=PATIENCE)
    jobs.put(None)
    thread.join()


def test_a_call_from_outside_any_agent_is_refused_and_makes_the_trial_an_error(old_worker):
    send_mail, sent = mail_tool()
    record(replaykit.agent(lambda message: None))

    def support(message):
        assert isinstance(old_worker(lambda: send_mail("a")), replaykit.CallRefused)

    expect("error", "send_mail was called from outside any agent", agent=support)
    assert sent == []
    assert old_worker(lambda: send_mail("afterwards")) == "sent to afterwards"


@pytest.mark.parametrize("start", [lambda fn, to: fn(to), in_thread, in_pool, in_to_thread])
def test_a_production_agent_in_the_same_process_is_never_refused(old_worker, start):
    send_mail, sent = mail_tool()

    @replaykit.agent
    def production(message):
        start(send_mail, message)

    record(replaykit.agent(lambda message: None))
    result = expect("pass", agent=lambda message: old_worker(lambda: production("customer")))

    assert sent == ["customer"]
    assert result.run.tool_calls == ()


def test_a_thread_that_outlives_a_production_agent_counts_as_stray():
    send_mail, sent = mail_tool()
    go = threading.Event()

    def late():
        go.wait(PATIENCE)
        with contextlib.suppress(replaykit.CallRefused):
            send_mail("late")

    thread = threading.Thread(target=late)
    record(replaykit.agent(lambda message: None))
    replaykit.agent(lambda message: thread.start())("Hello")

    expect("error", "outside any agent", agent=lambda message: go.set() or thread.join())
    assert sent == []


def test_a_fixture_cannot_execute_a_tool():
    send_mail, sent = mail_tool()

    @replaykit.agent(provide={"db": lambda: send_mail("fixture")})
    def support(message, db=None):
        return "Hello"

    record(support)
    expect("error", "send_mail", "outside the agent's turns")
    assert sent == []

    expect("pass", mode="live")
    assert sent == ["fixture"]


def test_a_local_tool_executes_but_what_it_calls_is_served():
    send_mail, sent = mail_tool()
    notes = []

    @replaykit.tool(effect="local")
    def remember(note):
        notes.append(send_mail(note))

    record(replaykit.agent(lambda message: remember("a")))
    expect("pass")

    assert notes == ["sent to a"] * 2
    assert sent == ["a"]


@pytest.mark.parametrize("setting", [{"effect": "local"}, {"effect": "read"}, {"use": "real"}])
def test_nothing_in_the_scenario_file_makes_a_tool_execute(setting):
    send_mail, sent = mail_tool()
    record(replaykit.agent(lambda message: send_mail("a")))
    edit(tools={"send_mail": setting}, criteria=[])

    assert expect("pass").run.output == "sent to a"
    assert sent == ["a"]


def test_a_scenario_saved_as_dry_stays_dry(capsys, usual_mode):
    send_mail, sent = mail_tool()
    record(replaykit.agent(lambda message: send_mail("a")))
    edit(mode=usual_mode)

    assert expect("pass", mode=None).mode == usual_mode
    assert expect("pass", mode="live").mode == usual_mode
    assert capsys.readouterr().err.startswith(f"story runs in {usual_mode} mode, because")
    assert sent == ["a"]


def test_dry_trials_end_before_live_ones_begin(usual_mode):
    seen = []

    @replaykit.agent
    def support(message):
        seen.append(message)

    record(support, "live", name="a")
    record(support, "dry", name="b")
    edit("a", mode="live")
    edit("b", mode=usual_mode)
    seen.clear()

    replaykit.replay(trials=3, concurrency=6).assert_passed()
    assert seen == ["dry"] * 3 + ["live"] * 3


@pytest.mark.parametrize("escape", ["record", "replay"])
def test_an_agent_cannot_leave_its_trial_by_starting_a_run(escape):
    send_mail, sent = mail_tool()
    inner = replaykit.agent(lambda message: send_mail("a"))
    record(inner)

    def support(message):
        return record(inner, name="other") if escape == "record" else replaykit.replay(mode="live")

    result = expect("fail", agent=support)
    assert "cannot be called from inside a replay" in result.run.turns[0].error
    assert sent == ["a"]
