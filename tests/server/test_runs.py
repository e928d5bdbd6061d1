import re
import shutil
import socket
from pathlib import Path

import pytest
from cli.shell import run_json
from server.served_shop import change, scripted_model, serving

import replaykit


def test_a_live_run_names_its_writing_tools_and_waits_before_executing_them(served):
    run = served.call("POST /runs", {"mode": "live", "trials": 2}, 202)
    served.until("waiting", run)
    [notice] = served.call(f"GET /runs/{run['id']}")["notices"]
    assert "will really execute: refund" in notice
    assert not Path("refunds.log").exists()
    served.call("POST /runs", {}, 409)

    served.call(f"POST /runs/{run['id']}/confirm")
    events = list(served.events(run, after=3))
    assert [event for event, _ in events] == ["confirmed", "trial", "trial", "report", "end"]
    assert Path("refunds.log").read_text().split() == ["49.9", "49.9"]
    report = served.call(f"GET /reports/{events[-1][1]['report']}")
    assert report["passed"]
    assert report["trials"] == run_json(f"history {report['id']}")["trials"]
    assert served.call("GET /summary")["accuracy"] == 1
    served.call(f"POST /runs/{run['id']}/confirm", status=409)


def test_a_run_uses_the_current_code_and_accepting_a_changed_write_needs_confirming(served):
    assert served.run(mode="dry")["counts"]["pass"] == 1
    change("till.py", "FEE = 0", "FEE = 2.5")
    [trial] = served.call(f"GET /reports/{served.run()['report']}")["trials"]
    assert "47.4" in str(served.call(f"GET /trials/{trial['id']}")["diff"])

    accept = f"POST /trials/{trial['id']}/accept"
    asked = served.call(accept, {}, 409)
    assert "47.4" in str(asked["added"])
    served.call(accept, {"force": True}, 409)
    served.call(accept, {"force": True, "version": "stale"}, 409)
    assert not replaykit.load("late-refund").accepted
    served.call(accept, {"force": True, "version": asked["version"]})
    assert len(replaykit.load("late-refund").accepted) == 1


def test_a_crashing_agent_fails_the_run_but_not_the_server_or_the_finished_trials(served):
    served.add("crash", "Crash")
    end = served.run("late-refund", "crash")
    assert end["state"] == "failed"
    assert "status 7" in end["error"]
    assert end["error"].endswith("last words")
    report = served.call(f"GET /reports/{end['report']}")
    assert (report["counts"]["pass"], report["passed"]) == (1, False)


def test_a_run_that_hangs_on_import_can_be_stopped(served):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        hold = f"socket.create_connection({listener.getsockname()}).recv(1)"
        change("till.py", "FEE = 0", hold)
        run = served.call("POST /runs", {})
        with listener.accept()[0] as line:
            stopped = served.call(f"POST /runs/{run['id']}/stop")
            assert (stopped["state"], stopped["report"], line.recv(1)) == ("stopped", None, b"")


@pytest.mark.parametrize("ending", ["terminate", "kill"])
def test_the_agent_and_its_children_end_with_the_server(first_day, project, ending):
    shutil.copytree(first_day, project, dirs_exist_ok=True)
    with socket.create_server(("127.0.0.1", 0)) as listener, serving(project) as served:
        listener.settimeout(120)
        served.http.get(served.link)
        served.add("on-hold", f"Hold {listener.getsockname()[1]}")
        served.until("trial", served.call("POST /runs", {"mode": "live", "confirmed": True}))
        lines = [listener.accept()[0] for _ in range(2)]
        getattr(served.process, ending)()
        for line in lines:
            with line:
                line.settimeout(120)
                assert line.recv(1) == b""
        assert served.token not in served.process.stdout.read()
    if ending == "terminate":
        assert run_json("history 1")["stopped"] == "interrupted"


def test_with_no_scenarios_a_run_falls_back_to_a_starter_suite_and_says_so(served):
    shutil.rmtree("recordings")
    assert "nothing to run" in served.call("POST /runs", {}, 400)["detail"]
    with scripted_model({"scenarios": [{"name": "first", "message": "Refund C-3"}]}):
        end = served.run(suggest=True)
        again = served.until("end", served.call("POST /suggest", {"count": 2}))
    assert "starter suite of 1" in end["notices"][0]
    assert (end["suggested"], end["counts"]["pass"]) == (["first"], 1)
    assert not Path("refunds.log").exists()
    assert (again["state"], again["suggested"]) == ("finished", [])


def test_improve_shows_its_patch_and_applies_it_only_when_confirmed(served):
    case = served.add("polite", "Say hi")
    text = case["text"] + '\n[[criteria]]\nkind = "output"\nmentions = "kind"\n'
    served.call("PUT /cases/polite", {"text": text, "version": case["version"]})
    edit = {"path": "till.py", "old": "Be brief.", "new": "Be kind."}
    with scripted_model({"reason": "Manners.", "edits": [edit]}, 'editable = ["till.py"]'):
        declined = served.until("end", served.call("POST /improve", {"trials": 2}))
        assert [each["outcome"] for each in declined["improvement"]["rounds"]] == ["declined"]
        run = served.call("POST /improve", {"trials": 2, "run_code": True})
        served.until("waiting", run)
    page = served.request("GET", served.page).text
    assert "Be kind." in page
    assert "not a sandbox" in page
    assert "Manners." in page
    assert re.findall('class="rk-pass">([+].*)</div>', page) == ["+RULES = &#34;Be kind.&#34;"]
    assert re.search(r"100%\.</b>\s+Your files are unchanged", page)
    assert "Be kind." not in Path("till.py").read_text()

    served.call(f"POST /runs/{run['id']}/confirm")
    assert served.until("end", run)["improvement"]["healed"] == ["polite"]
    assert "Be kind." in Path("till.py").read_text()
    assert served.call("GET /summary")["reports"][0]["auto_fixed"]
    assert served.call("POST /improve/undo") == {"restored": ["till.py"]}
    page = served.html()
    assert "<b>Undone.</b>" in page
    assert "a fix that has since been undone" in page


def test_a_run_takes_a_user_and_a_first_turn(served):
    served.call("POST /runs", {"user": "anyone"}, 422)
    served.call("POST /runs", {"from_turn": 2, "mode": "live"}, 400)

    report = served.run(user="scripted", from_turn=9)["report"]

    [trial] = served.call(f"GET /reports/{report}")["trials"]
    assert "cannot start from turn 9" in trial["explanation"]


def test_a_plain_run_pays_nothing_and_waits_for_nobody(served):
    change("till.py", "FEE = 0", "FEE = 2.5")
    events = dict(served.events(served.call("POST /runs", {})))

    assert not {"notice", "waiting"} & events.keys()
    [trial] = served.call(f"GET /reports/{events['end']['report']}")["trials"]
    assert (trial["mode"], trial["status"]) == ("safe", "fail")
    assert not Path("refunds.log").exists()


@pytest.mark.parametrize("turn_on", ["setting", "text"])
def test_live_mode_can_be_turned_on_for_a_format_1_file(served, turn_on):
    change("recordings/late-refund/scenario.toml", "format = 2", 'format = 1\nmode = "live"')
    served.run()
    case = served.call("PATCH /cases/late-refund", {"tags": ["old"]})
    served.run()
    assert not Path("refunds.log").exists()

    if turn_on == "setting":
        change("recordings/late-refund/scenario.toml", "format = 2", 'format = 1\nmode = "live"')
        served.call("PATCH /cases/late-refund", {"mode": "live"})
    else:
        text = f'mode = "live"\n{case["text"]}'
        served.call("PUT /cases/late-refund", {"text": text, "version": case["version"]})
    served.run()
    assert Path("refunds.log").read_text() == "49.9\n"
