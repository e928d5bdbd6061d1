"""What may differ from the golden with nothing changed: folders, patterns and today's date."""

import json
import shutil
import tempfile
from pathlib import Path

import pytest
from llm.providers import claude, tool_loop
from replay.trial_helpers import expect, record

import replaykit
from replaykit.testing import ScriptedModel, ToolUse

MODES = ["safe", "dry", "offline"]


@pytest.fixture
def coder():
    """An agent that lists the place in its prompt, and saves to the first file that is there."""
    given = []

    @replaykit.tool
    def list_files(folder: str) -> list[str]:
        return [f"{folder}/notes.txt"]

    @replaykit.tool(effect="write")
    def save(path: str) -> str:
        return "ok"

    def script(body):
        last = body["messages"][-1]["content"]
        if isinstance(last, str):
            return ToolUse("list_files", {"folder": body["system"].removeprefix("Work in ")})
        found = json.loads(last[0]["content"])
        return "Saved." if found == "ok" else ToolUse("save", {"path": found[0]})

    def saving(path):
        given.append(path)
        return save(path)

    def work_in(place):
        agent.settings["system"] = f"Work in {place}"

    with ScriptedModel(script) as model:
        agent = tool_loop(claude(model), {"list_files": list_files, "save": saving})
        agent.work_in, agent.given = work_in, given
        yield agent


def move(monkeypatch, folder):
    """Go on in a copy of the project."""
    shutil.copytree(Path.cwd(), folder)
    monkeypatch.chdir(folder)


@pytest.mark.parametrize("mode", MODES)
def test_an_agent_passes_in_another_checkout(coder, mode, monkeypatch, tmp_path_factory):
    Path("pyproject.toml").touch()
    coder.work_in(Path.cwd())
    record(coder)
    move(monkeypatch, tmp_path_factory.mktemp("ci") / "checkout")
    coder.work_in(Path.cwd())
    expect("pass", mode=mode)
    assert coder.given[-1] == f"{Path.cwd()}/notes.txt"
    coder.work_in(Path.cwd() / "elsewhere")
    assert not replaykit.replay(mode=mode).passed


@pytest.mark.parametrize("mode", MODES)
def test_each_run_may_have_a_temporary_folder_of_its_own(
    coder, mode, monkeypatch, tmp_path_factory
):
    for act in (lambda: record(coder), lambda: expect("pass", mode=mode)):
        monkeypatch.setattr(tempfile, "tempdir", str(tmp_path_factory.mktemp("scratch")))
        coder.work_in(folder := tempfile.mkdtemp(prefix="job-"))
        act()
        assert coder.given[-1] == f"{folder}/notes.txt"


@pytest.mark.parametrize("mode", MODES)
def test_the_user_names_what_else_varies(coder, mode):
    coder.work_in("bucket-17/docs")
    record(coder)
    coder.work_in("bucket-204/docs")
    assert not replaykit.replay(mode=mode).passed
    Path("pyproject.toml").write_text("[tool.replaykit]\nvaries = ['bucket-\\d+']")
    expect("pass", mode=mode)
    assert coder.given[-1] == "bucket-204/docs/notes.txt"
    coder.work_in("bucket-204/secrets")
    assert not replaykit.replay(mode=mode).passed


@pytest.mark.parametrize(
    ("then", "now", "status"),
    [
        ("src\\app.py", "src/app.py", "pass"),
        ("src/app.py", "src\\app.py", "pass"),
        ('{"path": "src\\\\app.py"}', '{"path": "src/app.py"}', "pass"),
        ("app/[id]/(shop)/*.tsx", "app\\[id]\\(shop)\\*.tsx", "pass"),
        ("/tmp/tmpab12cd34/tmpqr56_t78.csv", "/tmp/tmpef56gh78/tmp0k1l2m3n.csv", "pass"),
        ("/tmp/job-polutena/a.csv", "/tmp/job-x7_k2qq0/a.csv", "pass"),
        ("src/app.py", "src\\main.py", "fail"),
        ("/tmp/tmpab12cd34", "/tmp", "fail"),
        ("/tmp/list_customer.csv", "/tmp/list_supplier.csv", "fail"),
        ("/tmp/cache-ab12cd34", "/tmp/backup-ef56gh78", "fail"),
        ("/tmp/reports/a.csv", "/tmp/secrets/a.csv", "fail"),
        ("/tmp/order_12345678/a.csv", "/tmp/order_87654321/a.csv", "fail"),
        ("/srv/tmp/tmpab12cd34/a.csv", "/srv/tmp/tmpef56gh78/a.csv", "fail"),
    ],
)
def test_only_separators_and_made_up_names_may_differ(then, now, status):
    delete = replaykit.wrap({"delete": lambda path: "ok"})["delete"]
    paths = [now, then]
    record(replaykit.agent(lambda text: delete(paths.pop())))
    expect(status, mode="dry")


def test_a_golden_does_not_publish_a_folder_that_it_never_mentions(coder):
    coder.work_in("docs")
    assert record(coder).folders == ()


def test_a_pattern_that_is_no_regular_expression_is_refused():
    Path("pyproject.toml").write_text("[tool.replaykit]\nvaries = ['(']")
    with pytest.raises(replaykit.UsageError, match="varies"):
        replaykit.replay()


def test_an_edited_date_fails_offline_and_is_the_one_that_is_shown():
    def prompt(today, cutoff):
        return f"Today is {today}. Be kind to all of our customers. Refuse orders before {cutoff}."

    with ScriptedModel(["No."]) as model:
        record(agent := tool_loop(claude(model), {}, system=prompt("2026-03-01", "2021-03-01")))
    agent.settings["system"] = prompt("2027-01-09", "2021-03-01")
    expect("pass", mode="offline")
    agent.settings["system"] = prompt("2027-01-09", "2021-03-02")
    expect("fail", "2021-03-01", "2021-03-02", mode="offline")
