import asyncio
import datetime as dt
import subprocess
import sys
import uuid
from contextlib import contextmanager
from pathlib import Path

import pytest
from cli.shell import record, run, run_json
from suite.helpdesk import open_desk

import replaykit

TEXT = Path("recordings/pay/golden.txt")


def stale(flags="", code=1):
    [row] = run_json(f"check {flags}", code=code)
    return row["stale"]


def record_with(tool, *args):
    @replaykit.agent
    def caller(message: str):
        tool(*args)
        return "Done."

    with replaykit.record("case"):
        caller("Go.")


def renamed(order_number: str, limit: int = 5): ...
def retyped(order: int, limit: int = 5): ...
def extended(order: str, region: str, limit: int = 5): ...
def widened(order: str, region: str = "EU"): ...
def opened(**anything): ...


@pytest.mark.parametrize(
    ("today", "findings"),
    [
        (renamed, ["now needs the argument order_number", "no longer takes the argument order"]),
        (retyped, ['no longer takes "A-1" as order']),
        (extended, ["now needs the argument region"]),
        (widened, []),
        (opened, []),
    ],
)
def test_a_recorded_call_is_held_to_todays_signature(today, findings):
    @replaykit.tool
    def find_parcel(order: str, limit: int = 5): ...

    record_with(find_parcel, "A-1")
    replaykit.tool(today, name="find_parcel")
    assert stale(code=int(bool(findings))) == [f"find_parcel {each}" for each in findings]


def test_other_agents_tools_of_the_same_name_make_nothing_stale():
    @replaykit.tool
    def find_crate(order: str):
        """Ours."""

    def theirs(barcode: int):
        """Another team's."""

    record_with(find_crate, "A-1")
    for team in range(20):
        theirs.__module__ = f"team_{team}"
        replaykit.tool(theirs, name="find_crate")
    assert stale(code=0) == []


def test_nor_does_one_where_the_agents_own_is_wrapped_only_as_it_runs():
    Path("porter.py").write_text(
        "import replaykit\n"
        "def find_crate(order):\n"
        "    'Find the crate of an order.'\n"
        "@replaykit.agent\n"
        "def porter(message):\n"
        "    return str(replaykit.tool(find_crate)('A-1'))\n"
    )
    Path("packer.py").write_text(
        "import replaykit\n"
        "@replaykit.tool\n"
        "def find_crate(barcode):\n"
        "    'Find a crate by its barcode.'\n"
        "@replaykit.agent\n"
        "def packer(message):\n"
        "    return str(find_crate(7))\n"
    )
    command = [sys.executable, "-m", "replaykit"]
    for name in ("packer", "porter"):
        recording = ["record", name, "--agent", f"{name}:{name}", "-m", "Go."]
        subprocess.run([*command, *recording], check=True, capture_output=True)

    checked = subprocess.run([*command, "check"], capture_output=True, text=True)
    assert (checked.returncode, "STALE" in checked.stdout) == (0, False)


def test_it_is_held_to_the_schema_of_the_last_replay():
    with open_desk(refunds=0, questions=1) as desk:
        desk.schemas["get_order"]["properties"]["order_id"]["enum"] = ["B-1"]
        run("replay --mode dry")
    assert stale() == ['get_order no longer takes "A-1" as order_id']


@pytest.mark.parametrize(
    ("result", "findings"),
    [
        ({"rows": [{"id": 9, "name": None}, {"id": 3.5}], "more": True}, []),
        ({"rows": [], "more": None}, []),
        (
            {"rows": [{"id": "9", "name": "x"}], "more": False},
            ["rows[].id went from number to string"],
        ),
        ('{"rows": []}', ["more is gone"]),
        ([], ["the result went from object to array"]),
    ],
)
def test_a_read_is_run_only_on_request_and_only_its_shape_counts(result, findings):
    results = [result, {"rows": [{"id": 1, "name": "lamp"}], "more": False}]

    @replaykit.tool(effect="read")
    def list_stock():
        return results.pop()

    record_with(list_stock)
    assert (stale(code=0), len(results)) == ([], 1)
    found = stale("--reads fresh", code=int(bool(findings)))
    assert found == [f"list_stock's result: {each}" for each in findings]


def test_neither_a_guessed_read_nor_a_write_inside_a_declared_one_executes():
    executed = []

    @replaykit.tool(effect="write")
    def log_visit():
        executed.append("log_visit")

    @replaykit.tool(effect="read")
    def open_page():
        executed.append("open_page")
        log_visit()

    @replaykit.tool
    def get_secretly():
        executed.append("get_secretly")

    record_with(lambda: (open_page(), get_secretly()))
    executed.clear()
    assert "get_secretly was not called: it is not declared" in run("check --reads fresh").stdout
    assert executed == ["open_page"]


class Depot:
    field = "count"

    async def count_boxes(self, shelf):
        return {self.field: 3}


@pytest.mark.parametrize("is_fixture", [True, False])
def test_the_reads_of_an_async_client_are_run(is_fixture, monkeypatch):
    shared = replaykit.wrap(Depot(), effect="read")

    @contextmanager
    def open_depot():
        yield replaykit.wrap(Depot(), effect="read") if is_fixture else None

    @replaykit.agent(provide={"depot": open_depot})
    async def keeper(message: str, depot):
        return str(await (depot or shared).count_boxes("A"))

    with replaykit.record("case"), open_depot() as depot:
        asyncio.run(keeper("How many?", depot))
    monkeypatch.setattr(Depot, "field", "boxes")
    assert "count_boxes's result: count is gone" in stale("--reads fresh")


def test_the_read_that_is_run_is_the_agents_own():
    get_stock = replaykit.tool(lambda: {"count": 3}, name="get_stock", effect="read")
    keeper = replaykit.agent(lambda message: str(get_stock()))
    with replaykit.record("case"):
        keeper("How many?")
    called = []
    others = replaykit.tool(lambda: called.append("other"), name="get_stock", effect="read")

    assert "get_stock" not in run("check --reads fresh").stdout
    assert (others.__name__, called) == ("<lambda>", [])


def test_each_recording_has_a_text_beside_it():
    record()
    assert "call pay_invoice\n    number: I-1\n    amount: 49.9\n" in TEXT.read_text()
    run("replay --agent cli.desk:generous", code=1)
    run("accept --force")
    [accepted] = Path("recordings/pay/accepted").glob("*.txt")
    assert "amount: 499.0" in accepted.read_text()
    record(options="--force")
    assert not accepted.exists()


def test_the_text_is_the_same_for_the_same_conversation_and_holds_no_secret():
    @replaykit.tool
    def open_ticket(api_key):
        return {"id": str(uuid.uuid4()), "at": dt.datetime.now().replace(second=7)}

    @replaykit.agent(thread="thread")
    def opener(message: str, thread: str):
        return f"Opened {open_ticket('hunter2-hunter2')['id']}."

    texts = set()
    for thread in ("first", "second"):
        with replaykit.record("pay", force=True):
            opener("Book 2031-05-04T09:00:00.", thread)
        texts.add(TEXT.read_text())
    [text] = texts
    assert "hunter2" not in text
    assert all(part in text for part in ("Opened <id:1>.", "2031-05-04T09:00:00"))


def test_a_stale_text_fails_the_check_until_it_is_written_again():
    record()
    current = TEXT.read_text()
    TEXT.write_bytes(current.replace("\n", "\r\n").encode())
    run("check")
    TEXT.write_text(current.replace("49.9", "4.99"))
    assert stale() == [f"{TEXT} does not match its recording"]
    run("check --write-text")
    assert TEXT.read_text() == current


def test_a_missing_text_is_no_fault():
    record()
    TEXT.unlink()
    assert "replaykit check --write-text" in run("check").stdout
    assert "--write-text" not in run("check --write-text").stdout
    assert TEXT.exists()


def test_the_texts_in_this_repository_are_current():
    """If the layout changes, so do these, and every user's check fails."""
    root = Path(__file__).parents[2] / "recordings"
    assert [row["stale"] for row in run_json("check --root", str(root))] == [[], []]
    assert len(list(root.glob("*/golden.txt"))) == 2
