import shutil
from pathlib import Path

from cli.shell import run_json
from server.served_shop import EVALS, change, copy_scenario, run_program

import replaykit


def test_a_cause_is_accepted_for_all_its_scenarios_once_its_changes_are_confirmed(served):
    copy_scenario("late-refund", "second")
    served.add("raises", "Raise trouble")
    change("till.py", "FEE = 0", "FEE = 2.5")
    served.run(mode="safe")
    amount, raised = causes = served.call("GET /review")
    assert causes == run_json("review")
    assert amount["scenarios"] == ["late-refund", "second"]

    accept = f"POST /review/{amount['id']}/accept"
    asked = served.call(accept, {}, 409)
    assert "47.4" in str(asked["changes"]["second"]["added"])
    served.call(accept, {"force": True, "version": "stale"}, 409)
    assert not replaykit.load("second").accepted
    done = served.call(accept, {"force": True, "version": asked["version"]})
    assert done["accepted"] == ["late-refund", "second"]
    served.call(accept, {}, 404)

    assert served.call("GET /review") == [raised]
    assert "has no golden" in served.call(f"POST /review/{raised['id']}/accept", {})["notes"][0]
    assert "cannot be accepted" in served.html(f"/review/{raised['id']}")


def test_the_last_fact_of_a_reply_is_dropped_only_once_that_is_confirmed(served):
    change("till.py", '"That is refunded."', '"I have refunded $49.90."')
    run_program(
        "import replaykit, till\n"
        "with replaykit.record('late-refund', force=True): till.refunds('Refund A-1')"
    )
    change("till.py", '"I have refunded $49.90."', '"Something went wrong."')
    served.run(mode="safe")
    [cause] = served.call("GET /review")

    for path in ("/trials/1", f"/review/{cause['id']}"):
        assert "stops checking the facts of a reply, and I intend that" in served.html(path)
        asked = served.call(f"POST {path}/accept", {}, 409)
    served.call(f"POST {path}/accept", {"force": True, "version": asked["version"]})
    assert replaykit.load("late-refund").accepted


def test_a_chat_that_could_not_be_saved_does_not_start(served):
    shutil.rmtree("recordings")
    Path("recordings").touch()
    chat = served.call("POST /chats")
    assert "cannot be written" in served.until("end", f"{EVALS}/chats/{chat['id']}")["error"]


def test_a_comparison_is_that_of_the_command_line(served):
    assert "Nothing to compare" in served.html("/compare")
    served.run(mode="dry")
    change("till.py", "FEE = 0", "FEE = 2.5")
    served.run(mode="dry")
    compared = served.call("GET /compare?before=1&after=2")
    assert compared == run_json("compare 1 2")
    assert compared["scenarios"][0]["change"] == "broke"
    served.call("GET /compare?before=1&after=3", status=404)
