from cli.shell import run_json
from server.served_shop import change, copy_scenario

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
    assert "is written" in served.call(f"POST /review/{raised['id']}/accept", {})["notes"][0]
    assert "cannot be accepted" in served.html(f"/review/{raised['id']}")


def test_a_comparison_is_that_of_the_command_line(served):
    assert "Nothing to compare" in served.html("/compare")
    served.run(mode="dry")
    change("till.py", "FEE = 0", "FEE = 2.5")
    served.run(mode="dry")
    compared = served.call("GET /compare?before=1&after=2")
    assert compared == run_json("compare 1 2")
    assert compared["scenarios"][0]["change"] == "broke"
    served.call("GET /compare?before=1&after=3", status=404)
