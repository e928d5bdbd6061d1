"""What the routes and pages say is so, also after things were stopped, removed or broken."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from cli.shell import run_json
from server.served_shop import AGENT, EVALS, change, run_program, upload
from starlette.testclient import TestClient

import replaykit
from replaykit._assist.edits import apply_changes
from replaykit._server.app import Server
from replaykit._suite.project import Project

FILE = Path("recordings/late-refund/scenario.toml")
TICKETS = """
import contextlib, replaykit, till
with replaykit.capture(sample=1):
    for number in range(60):
        till.desk(f"Say hello {number}", [], f"ticket-{number}")
    till.desk("Refund Z-9", [], "two turns")
    with contextlib.suppress(LookupError):
        till.desk("Raise no such customer", [], "two turns")
"""


def test_the_headline_is_of_the_last_run_that_left_no_scenario_out(served):
    served.add("broken", "Raise trouble")
    served.add("off", "Say hi")
    served.call("PATCH /cases/off", {"enabled": False})
    served.run("late-refund")
    assert served.call("GET /summary")["accuracy"] is None
    served.run()
    served.run(from_turn=2)
    served.add("newer", "Say hi")

    summary = served.call("GET /summary")
    assert summary["accuracy"] == 0.5
    assert [report["is_whole"] for report in summary["reports"]] == [False, True, False]
    assert summary["production"]["accuracy"] == 0.5


def test_a_scenario_has_no_result_from_an_earlier_one_of_its_name(served):
    same = served.add("same", "Say hi")
    served.add("other", "Raise trouble")
    served.run("same", "other")
    assert served.html("?show=new").count('role="switch"') == 1

    served.call(f"DELETE /cases/same?version={same['version']}")
    served.add("same", "Say hi")
    shutil.rmtree("recordings/other")
    served.add("other", "Say something else")
    assert served.html("?show=new").count('role="switch"') == 3
    assert served.call("GET /review") == []


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda: shutil.rmtree(FILE.parent), "late-refund is no longer on disk"),
        (lambda: run_json("remove late-refund"), "late-refund was deleted"),
        (lambda: change(FILE, "agent =", "agent"), "is not valid TOML"),
        (lambda: change(FILE, AGENT, "till:refnuds"), "now names another agent, till:refnuds"),
    ],
)
def test_an_agent_outlives_its_only_scenario_and_the_cause_is_shown(served, spoil, cause):
    Path("pyproject.toml").write_text("")
    served.run(mode="dry")
    spoil()
    assert {"id": AGENT} in served.call("GET /api/agents")
    assert served.call("GET /reports/1")["passed"]
    assert len(served.call("GET /threads")) == 2
    assert cause in served.html()


def test_an_agent_that_never_ran_keeps_its_broken_scenario_which_can_be_mended(served):
    Path("pyproject.toml").write_text("")
    shutil.rmtree(".replaykit")
    FILE.write_text((sound := FILE.read_text()) + "[")
    [case] = served.call("GET /cases")
    served.call("PUT /cases/late-refund", {"text": sound, "version": case["version"]})
    assert replaykit.load("late-refund").agent == AGENT


def test_each_fix_has_its_own_undo_which_works_once(served):
    for name in ("first.txt", "second.txt"):
        Path(name).write_bytes(b"old")
        apply_changes(Project.find(), {name: (b"old", b"new")})
    assert served.call("POST /improve/undo", {"fix": 1}) == {"restored": ["first.txt"]}
    assert "undone already" in served.call("POST /improve/undo", {"fix": 1}, 400)["detail"]
    assert Path("second.txt").read_text() == "new"
    assert apply_changes(Project.find(), {"first.txt": (b"old", b"newer")}) == 3
    fixes = served.call("GET /fixes")
    assert [(fix["id"], fix["is_undone"]) for fix in fixes] == [(3, False), (2, False), (1, True)]


def test_threads_are_paged_and_found_by_conversation_and_a_failed_one_keeps_its_turns(served):
    run_program(TICKETS)
    other = "/api/agents/till:desk/evals"

    def found(search):
        return served.call(f"GET {other}/threads", params={"search": search})

    assert [thread["message"] for thread in found("ticket-7")] == ["Say hello 7"]
    assert len(found("5 HELLO")) == 15
    assert found("%") == []
    [failed] = found("two turns")
    assert found(failed["id"][:8].upper()) == found("such customer") == [failed]
    assert len(served.call(f"GET {other}/threads?offset=50")) == 11
    assert "51–61 of 61 threads" in served.request("GET", f"{other[4:]}/threads?page=9").text

    served.call(f"POST {other}/threads/{failed['id']}/promote", {"name": "bad"})
    page = served.request("GET", f"{other[4:]}/cases/bad").text
    for shown in ("Refund Z-9", "Raise no such customer", "49.9"):
        assert shown in page


def test_a_rubric_goes_with_a_golden_if_the_thread_is_said_to_be_good(served):
    _, good = served.call("GET /threads")
    promote = f"POST /threads/{good['id']}/promote"
    served.call(promote, {"name": "good", "bad": False, "rubric": "Is polite."})
    served.call(promote, {"name": "implied", "rubric": "Is polite."})
    served.call(promote, {"name": "blank", "bad": False, "rubric": " "}, 400)
    scenario = replaykit.load("good")
    assert scenario.golden
    assert [rubric.text for rubric in scenario.rubrics] == ["Is polite."]
    assert replaykit.load("implied").golden is None
    assert not Path("recordings/blank").exists()


def test_an_export_has_what_can_be_read_and_names_the_rest(served):
    served.add("sound", "Say hi")
    change(FILE, "agent =", "agnet =")
    exported = served.call("GET /export")
    assert [each["name"] for each in exported["scenarios"]] == ["sound"]
    assert "agnet" in exported["left_out"]["late-refund"]
    assert "late-refund is not in this export" in served.call("POST /import", exported)["notes"][0]
    shutil.rmtree("recordings/sound")
    assert "agnet" in served.call("GET /export", status=400)["detail"]


def test_a_file_of_cases_is_imported_and_a_broken_one_is_refused_by_name(served):
    cases = upload("cases.csv", b"name;message\r\nhello;Say hi\r\n")
    assert served.call("POST /import/file", cases)["added"] == ["hello"]
    assert replaykit.load("hello").agent == AGENT
    broken = upload("export.json", b'{"format": 1, "scenarios": [')
    assert "export.json" in served.call("POST /import/file", broken, 400)["detail"]


@pytest.mark.parametrize(
    ("path", "body", "sentence"),
    [
        ("/cases", '{"message": "Hi"}', "The field 'name' is missing. Fill it in."),
        ("/cases", '{"name": ""}', "The field 'name' is blank. Fill it in."),
        ("/cases", '{"name": "  "}', "The field 'name' is blank. Fill it in."),
        ("/cases", '{"name": "a", "tgas": []}', "The field 'tgas' is not known here. Leave it"),
        ("/cases", '{"name": "a", "payload": 1}', "The field 'payload' should be a JSON object"),
        ("/cases", '{"name": "a", "message": 1}', "The field 'message' should be a text."),
        ("/runs", '{"trials": 0}', "The field 'trials' should be greater than or equal to 1."),
        ("/import", '{"format": ', "What was sent is not valid JSON"),
        ("/import", "[]", "What was sent should be a JSON object"),
        ("/import/file", '{"name": "a/b", "content": ""}', "The field 'name' should be the name"),
        ("/import/file", '{"name": "a", "content": "?"}', "The field 'content' should be the"),
    ],
)
def test_a_refusal_is_a_sentence_that_names_the_field(served, path, body, sentence):
    headers = {"Content-Type": "application/json"}
    detail = served.request("POST", EVALS + path, headers, content=body).json()["detail"]
    assert detail.startswith(sentence), detail


def test_a_traceback_leads_with_the_exception_and_has_none_of_our_frames(served):
    served.add("raises", "Raise deep trouble")
    served.run("raises")
    page = served.html("/trials/1")
    transcript = page[page.rindex("the agent raised</i>") :]
    assert transcript.index("LookupError: deep trouble") < transcript.index("till.py")
    assert str(Path(replaykit.__file__).parent) not in page
    assert served.call("GET /trials/1")["report"] == 1


def test_scripts_and_styles_have_their_types_whatever_the_system_says():
    program = (
        "import mimetypes; from replaykit._server.app import Server\n"
        "for suffix in ('.js', '.css'): mimetypes.add_type('text/plain', suffix)\n"
        "Server(None, 0).listener.close()\n"
        "print(*(mimetypes.guess_type(name)[0] for name in ('a.js', 'a.css')))"
    )
    types = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert types.split() == ["text/javascript", "text/css"]


def test_a_report_is_read_again_once_the_history_has_been_replaced(served):
    assert served.call(f"GET /reports/{served.run()['report']}")["passed"]
    shutil.rmtree(".replaykit")
    change("till.py", "FEE = 0", "FEE = 2.5")
    assert served.run()["report"] == 1
    assert not served.call("GET /reports/1")["passed"]


def test_a_remedy_is_worded_for_the_page_and_names_no_flag(served):
    change("till.py", '@replaykit.tool(effect="read")', "@replaykit.tool")
    served.add("unanswered", "Refund Z-9")
    served.run("unanswered")
    [cause] = served.call("GET /review")
    assert "--read" in served.call("GET /trials/1")["explanation"]
    for path in ("", "/review", f"/review/{cause['id']}", "/reports/1", "/trials/1"):
        shown = served.html(path).partition("<body>")[2]
        assert not re.search(r"--[a-z]", shown), path
        assert "confirm that under Tools" in shown or not path


def test_an_unexpected_error_is_a_page_with_a_way_back(served, monkeypatch):
    def fail(project):
        raise RuntimeError("<b>unforeseen</b>")

    monkeypatch.setattr("replaykit._server.pages.list_fixes", fail)
    server = Server(None, 0)
    server.listener.close()
    origin = server.link.partition("/?")[0]
    client = TestClient(server.config.app, origin, raise_server_exceptions=False)
    client.get(server.link)
    page = client.get("/", headers={"Accept": "text/html"})
    shown, _, details = page.text.partition("<summary>Details</summary>")
    assert (page.status_code, "Back to the scenarios" in shown) == (500, True)
    assert "RuntimeError: &lt;b&gt;unforeseen" in details
    assert "did not expect" in client.get("/").json()["detail"]


def test_a_coding_agents_files_are_shown_with_its_conversation(served):
    coder = """
@replaykit.agent
def coder(message: str, workspace: Path) -> str:
    (workspace / "notes.txt").write_text("a fresh line")
    return "Done."
"""
    Path("till.py").write_text(Path("till.py").read_text() + coder)
    Path("site").mkdir()
    run_program(
        "import replaykit\n"
        "options = dict(agent='till:coder', workspace='site', verify='exit 0')\n"
        "with replaykit.record('notes', **options) as recording: recording.say('Write')"
    )
    page = served.request("GET", "/agents/till:coder/evals/cases/notes").text
    assert "a fresh line" in page
    assert "<b>verify</b> passed" in page
