"""Assignments to a wrapped client, and its in-place operators, are calls like any other."""

import copy
import shelve
import threading

import httpx
import pytest
from replay.trial_helpers import edit, expect, names, record

import replaykit

WITHHOLDING = ["safe", "dry"]


class Store:
    def __init__(self, **items):
        self.items = items
        self.jobs = []
        self.timeout = 1
        self.headers = httpx.Headers()
        self._level = 0

    def __getitem__(self, key):
        return self.items[key]

    def __setitem__(self, key, value):
        self.items[key] = value

    def __delitem__(self, key):
        del self.items[key]

    def __contains__(self, key):
        return key in self.items

    def __iadd__(self, job):
        self.jobs.append(job)
        return self

    @property
    def level(self):
        return self._level

    @level.setter
    def level(self, value):
        self._level = value

    @level.deleter
    def level(self):
        self._level = None


def agent_that(act):
    @replaykit.agent
    def clerk(message: str):
        return f"Done: {act()}"

    return clerk


def change_all(db, amount=3):
    same = db
    db["stock"] = amount
    del db["order"]
    db += "ship"
    db.level = 7
    assert db is same
    return db.level


@pytest.mark.parametrize("mode", WITHHOLDING)
@pytest.mark.parametrize("effect", [None, "write"])
def test_each_is_recorded_withheld_and_checked(mode, effect):
    real = Store(order=1)
    db = replaykit.wrap(real, effect=effect)
    golden = record(agent_that(lambda: change_all(db)))
    assert names(golden) == ["__setitem__", "__delitem__", "__iadd__", "level.__set__"]
    assert (real.items, real.jobs, real.level) == ({"stock": 3}, ["ship"], 7)
    real.__init__(order=1)

    assert expect("pass", mode=mode, agent=agent_that(lambda: change_all(db))).verdict.notes == ()
    expect("fail", "expected 3, got 30", mode=mode, agent=agent_that(lambda: change_all(db, 30)))
    assert (real.items, real.jobs, real.level) == ({"order": 1}, [], 0)


def test_outside_a_run_each_executes():
    real = Store(order=1)
    db = replaykit.wrap(real)

    assert change_all(db) == 7
    del db.level
    assert (real.items, real.jobs, real.level) == ({"stock": 3}, ["ship"], None)
    assert ("stock" in db, db["stock"]) == (True, 3)
    with pytest.raises(KeyError):
        del db["order"]


@pytest.mark.parametrize("mode", WITHHOLDING)
def test_a_shelf_is_read_as_it_was_in_the_golden(mode, tmp_path):
    with shelve.open(str(tmp_path / "shelf")) as shelf:
        shelf["count"] = 41
        db = replaykit.wrap(shelf)

        def count():
            if "count" in db:
                db["count"] += 1
            return db["count"]

        record(agent_that(count))
        assert expect("pass", mode=mode, agent=agent_that(count)).run.output == "Done: 42"
        assert shelf["count"] == 42


@pytest.mark.parametrize("mode", WITHHOLDING)
def test_one_that_the_golden_never_made_fails(mode):
    real = Store()
    db = replaykit.wrap(real, name="db")
    record(agent_that(lambda: None))

    def assign():
        copy.copy(db)["stock"] = 0

    expect("fail", "db.__setitem__", mode=mode, agent=agent_that(assign))
    assert real.items == {}


def test_one_from_an_older_thread_is_refused():
    real = Store()
    db = replaykit.wrap(real)
    asked = threading.Event()

    def work():
        asked.wait(30)
        with pytest.raises(replaykit.CallRefused):
            db["stock"] = 0

    record(agent_that(lambda: None))
    worker = threading.Thread(target=work)
    worker.start()
    expect("error", "__setitem__", agent=agent_that(lambda: asked.set() or worker.join()))
    assert real.items == {}


def test_what_only_changes_memory_is_no_call():
    real = Store()
    db = replaykit.wrap(real)

    def configure():
        db.timeout += 1
        db.headers["x-try"] = str(db.timeout)

    assert names(record(agent_that(configure))) == []
    expect("pass", agent=agent_that(configure))
    assert real.headers["x-try"] == "3"


def test_a_fixture_may_set_a_property():
    real = Store()
    db = replaykit.wrap(real)

    def configured():
        db.level = 5

    @replaykit.agent(provide={"setup": configured})
    def clerk(message: str, setup=None):
        return "Done."

    record(clerk)
    expect("pass", agent=clerk)
    assert real.level == 5


def test_an_item_that_is_a_client_keeps_its_tools():
    sent = []

    class Channel:
        __slots__ = ()

        def send(self, text):
            sent.append(text)

    channels = replaykit.wrap(Store(ops=Channel()))
    clerk = agent_that(lambda: channels["ops"].send("Hi"))

    assert names(record(clerk)) == ["__getitem__", "ops.send"]
    expect("pass", agent=clerk)
    assert sent == ["Hi"]


def test_an_operator_that_only_calls_a_method_shows_as_that():
    class Cache:
        def delete(self, key):
            return 1

        def __delitem__(self, key):
            self.delete(key)

    cache = replaykit.wrap(Cache())

    def forget():
        del cache["a"]

    assert names(record(agent_that(forget))) == ["delete"]


def test_a_secret_property_is_redacted():
    class Client:
        api_key = property(lambda self: None, lambda self, value: None)

    client = replaykit.wrap(Client())

    def sign_in():
        client.api_key = "hunter2hunter2"

    assert "hunter2" not in str(record(agent_that(sign_in)).tool_calls[0].args)


def test_a_secret_item_is_redacted_and_served_as_text():
    db = replaykit.wrap(Store(db_password="hunter2hunter2"))
    clerk = agent_that(lambda: type(db["db_password"]).__name__)

    assert "hunter2" not in str(record(clerk).tool_calls[0].result)
    assert expect("pass", agent=clerk).run.output == "Done: str"


def test_a_real_read_gets_back_what_it_put_in_its_cache():
    real = Store()
    cache = replaykit.wrap(real, name="cache")

    @replaykit.tool(effect="read")
    def get_price(item):
        cache[item] = 12
        return cache[item]

    record(agent_that(lambda: 12))

    trial = expect("pass", mode="safe", agent=agent_that(lambda: get_price("tea")))
    assert (trial.run.output, real.items) == ("Done: 12", {})


def test_a_written_scenario_withholds_and_checks_them_too(project):
    real = Store()
    db = replaykit.wrap(real)
    folder = project / "recordings" / "story"
    folder.mkdir(parents=True)
    (folder / "scenario.toml").write_text('format = 1\nmessage = "Go"\n')

    def assign():
        db["stock"] = 0

    assert names(expect("pass", mode="safe", agent=agent_that(assign)).run) == ["__setitem__"]
    edit(criteria=[{"kind": "never_calls", "tool": "__setitem__"}])
    expect("fail", "__setitem__", mode="safe", agent=agent_that(assign))
    assert real.items == {}
