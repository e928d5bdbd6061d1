"""Stop, while live trials wait for their model between two refunds."""

import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

from server.served_shop import change

import replaykit
from replaykit._replay.runner import Replay


def test_no_tool_starts_once_stop_is_acknowledged_and_earlier_writes_are_listed(served):
    change("pyproject.toml", "concurrency = 1", "concurrency = 4")
    with socket.create_server(("127.0.0.1", 0)) as model, ExitStack() as lines:
        model.settimeout(90)
        served.add("waits", f"Wait {model.getsockname()[1]}")
        run = served.call(
            "POST /runs", {"names": ["waits"], "mode": "live", "trials": 6, "confirmed": True}
        )
        for _ in range(4):
            lines.enter_context(model.accept()[0])
        with ThreadPoolExecutor() as pool:
            answer = pool.submit(served.call, f"POST /runs/{run['id']}/stop")
            served.until("cut_off", run)
            lines.close()  # The model answers.
    stopped = answer.result()

    assert Path("refunds.log").read_text().split() == ["1"] * 4
    assert (stopped["state"], stopped["report"]) == ("stopped", 1)
    kept = served.call("GET /reports/1")["trials"]
    assert ['refund(order="before"' in trial["explanation"] for trial in kept] == [True] * 4
    assert [trial["number"] for trial in stopped["cut_off"]] == [1, 2, 3, 4]
    for trial in stopped["cut_off"]:
        assert [write["args"] for write in trial["writes"]] == [{"order": "before", "amount": 1}]


def test_cancelling_stops_the_trials_before_it_returns_and_lists_only_real_writes():
    executed = []
    is_waiting, may_go_on, has_ended = (threading.Event() for _ in range(3))

    @replaykit.tool(effect="read")
    def find_parcel(order):
        return "late"

    @replaykit.tool(effect="write")
    def pay_back(amount):
        executed.append(amount)

    @replaykit.agent
    def patient(message):
        find_parcel("A-1")
        pay_back(1)
        is_waiting.set()
        may_go_on.wait(90)
        try:
            pay_back(2)
        finally:
            has_ended.set()
        return "Paid."

    may_go_on.set()
    with replaykit.record("patient"):
        patient("Refund A-1")
    for mode, written in [("live", [1]), ("safe", [])]:
        for reset in (executed.clear, is_waiting.clear, may_go_on.clear, has_ended.clear):
            reset()
        replay = Replay(["patient"], mode=mode)
        with ThreadPoolExecutor() as pool:
            report = pool.submit(replay.run)
            assert is_waiting.wait(90)
            replay.cancel()
            may_go_on.set()
            assert has_ended.wait(90)
        [trial] = replay.cut_off()
        assert executed == [call.args["amount"] for call in trial.writes] == written
        assert report.result().stopped == "interrupted"
        assert [each.verdict.status for each in report.result().trials] == ["error"] * len(written)
