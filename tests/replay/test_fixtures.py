"""Finding an agent, making what it needs, and the event loop that it runs on."""

import asyncio
import contextlib
import sqlite3
import subprocess
import sys
import time

import pytest
from replay.trial_helpers import edit, expect, finish, record

import replaykit


@pytest.mark.parametrize("kind", ["function", "coroutine", "context", "async context"])
@pytest.mark.parametrize("is_async", [False, True])
def test_a_fixture_is_made_once_a_trial_and_closed_after_it(kind, is_async):
    events = []

    def function():
        events.append("made")
        return events

    async def coroutine():
        return function()

    @contextlib.contextmanager
    def context():
        yield function()
        events.append("closed")

    @contextlib.asynccontextmanager
    async def async_context():
        with context() as value:
            yield value

    def support(message, db):
        db.append(message)

    async def async_support(message, db):
        db.append(message)

    make = locals()[kind.replace(" ", "_")]
    agent = replaykit.agent(async_support if is_async else support, provide={"db": make})
    record(lambda text: agent(text, []), "a", "b")
    replaykit.replay(trials=2, concurrency=1).assert_passed()

    assert events == ["made", "a", "b", *["closed"] * ("context" in kind)] * 2


@pytest.mark.parametrize("is_async", [False, True])
def test_a_connection_is_made_on_the_thread_that_uses_it(is_async):
    def support(message, db):
        return db.execute("select 41 + 1").fetchone()[0]

    async def async_support(message, db):
        return support(message, db)

    provide = {"db": lambda: contextlib.closing(sqlite3.connect(":memory:"))}
    agent = replaykit.agent(async_support if is_async else support, provide=provide)
    with provide["db"]() as db:
        record(lambda text: agent(text, db))

    assert expect("pass").run.output == 42


def test_a_factory_makes_the_instance_and_closes_it_though_the_agent_raised():
    closed = []

    @contextlib.asynccontextmanager
    async def make():
        yield Desk(0)
        closed.append(True)

    class Desk:
        def __init__(self, staff):
            self.staff = staff

        @replaykit.agent(factory=make)
        async def chat(self, message):
            return 1 / self.staff

    record(Desk(1).chat)

    expect("fail", "ZeroDivisionError")
    assert closed == [True]


def test_a_fixture_that_raises_is_an_error_and_not_the_agents_failure():
    record(replaykit.agent(lambda message, db=None: "Hello", provide={"db": lambda: 1 / 0}))

    expect("error", "'db'", "ZeroDivisionError")


@pytest.fixture
def module(project):
    """Writes a module into the project, and gives its name."""

    def write(code):
        (project / "front_desk.py").write_text(code)
        return "front_desk"

    return write


def test_a_setup_function_that_would_never_run_is_an_error(project, module):
    name = module("async def setup(): pass")
    record(replaykit.agent(lambda message: None))
    (project / "pyproject.toml").write_text(f"[tool.replaykit]\nsetup = '{name}:setup'")

    expect("error", "setup function must not be async")


def test_fixtures_and_setup_can_come_from_settings(project, module):
    name = module(
        "import replaykit\n"
        "setups = []\n"
        "def setup(): setups.append(1)\n"
        "def make_db(): return 'test db'\n"
        "def make_desk(): return Desk('test desk')\n"
        "class Desk:\n"
        "    def __init__(self, name): self.name = name\n"
        "    @replaykit.agent\n"
        "    def chat(self, message, db): return f'{self.name}, {db}'\n"
    )
    (project / "pyproject.toml").write_text(
        f"[tool.replaykit]\nsetup = '{name}:setup'\nfactory = '{name}:make_desk'\n"
        f"provide.db = '{name}:make_db'"
    )
    desk = __import__(name)
    record(lambda text: desk.Desk("real desk").chat(text, "real db"))
    edit(criteria=[])

    for _ in range(2):
        assert expect("pass").run.output == "test desk, test db"
    assert desk.setups == [1]


def test_an_agent_is_found_by_argument_then_in_this_process_then_by_import(module):
    name = module("def support(message): return 'imported'")

    def define(answer):
        @replaykit.agent
        def support(message):
            return answer

        return support

    record(define("first"))
    edit(criteria=[])
    define("redefined")

    assert expect("pass", agent=lambda message: "given").run.output == "given"
    assert expect("pass").run.output == "redefined"
    assert expect("pass", agent=f"{name}:support").run.output == "imported"
    edit(agent=f"{name}:support")
    assert expect("pass").run.output == "imported"
    expect("error", "Did you mean 'support'", agent=f"{name}:suport")


@pytest.mark.parametrize("decorators", ["@ask\n@replaykit.agent", "@replaykit.agent\n@ask"])
def test_another_decorator_takes_effect_once_however_the_agent_is_found(module, decorators):
    name = module(
        "import functools, replaykit\n"
        "def ask(fn): return functools.wraps(fn)(lambda message: fn(message + '?'))\n"
        f"{decorators}\ndef support(message): return message\n"
    )
    code = f"import replaykit, {name}\nwith replaykit.record('story'): {name}.support('hi')"
    subprocess.run([sys.executable, "-c", code], check=True)

    imported, known = (expect("pass").run.output for _ in range(2))
    assert imported == known == "hi?"


def test_all_async_turns_trials_and_fixtures_share_one_event_loop():
    loops = []

    async def note():
        loops.append(asyncio.get_running_loop())

    @replaykit.agent(provide={"db": note})
    async def support(message, db=None):
        await note()

    record(support, "a", "b")
    loops.clear()
    for mode in ("live", "dry"):
        replaykit.replay(mode=mode, trials=3).assert_passed()

    assert len(loops) == 18
    assert len(set(loops)) == 1


def test_areplay_uses_the_callers_event_loop():
    loops = []

    @replaykit.agent
    async def support(message):
        loops.append(asyncio.get_running_loop())

    async def main():
        with replaykit.record("story"):
            await support("Hi")
        return await replaykit.areplay(trials=2)

    assert finish(main()).passed
    assert loops == [loops[0]] * 3


def test_an_agent_that_blocks_the_event_loop_is_warned_of():
    async def support(message):
        time.sleep(0.4)

    record(replaykit.agent(lambda message: None))

    with pytest.warns(replaykit.ReplaykitWarning, match="was blocked"):
        expect("pass", agent=support)
