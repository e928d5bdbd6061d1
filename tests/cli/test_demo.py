import os

import pytest
from cli.shell import record, run, run_json

import replaykit
from replaykit.testing import ScriptedModel, ToolUse


@pytest.fixture
def endpoint(project, monkeypatch):
    """Where a "real" model is looked for, on a machine with no credentials."""
    (project / "config").mkdir()
    monkeypatch.setenv("ANTHROPIC_CONFIG_DIR", str(project / "config"))
    with ScriptedModel(lambda request: "I cannot help.") as model:
        monkeypatch.setenv("ANTHROPIC_BASE_URL", model.url)
        yield model


def test_the_demo_catches_the_wrong_refund_and_leaves_the_project_alone(project):
    (project / "pyproject.toml").write_text('[tool.replaykit]\nsetup = "not_here:setup"')
    shown = run("demo").stdout
    assert "not a real model" in shown
    assert "expected 49.9, got 4990" in shown
    assert shown.endswith("replaykit replay\n")
    assert "Warning" not in shown
    assert os.listdir(project) == ["pyproject.toml"]


def test_the_demos_scenarios_can_be_kept_replayed_and_recorded_again(project):
    run("demo --root recordings")
    assert sorted(os.listdir(project / "recordings")) == ["late-refund", "order-status"]
    assert run_json("replay")["counts"]["pass"] == 2
    reports = run_json("demo --root recordings --force")
    assert [report["passed"] for report in reports.values()] == [True, True, False]


def test_the_demo_shows_a_correct_run_that_dry_mode_fails_and_safe_mode_passes():
    reports = run_json("demo")
    dry, safe = (reports["dry"]["other_path"][mode]["trials"][0] for mode in ("dry", "safe"))
    assert (dry["mode"], dry["status"]) == ("dry", "fail")
    assert (safe["mode"], safe["status"]) == ("safe", "pass")
    assert safe["tools"].count("lookup_order") == 3
    assert reports["broken"]["trials"][0]["mode"] == "safe"


def test_the_demo_does_not_replace_a_scenario_unasked(project):
    record("late-refund")
    before = replaykit.load("late-refund")
    assert "--force" in run("demo --root recordings", code=2).stderr
    assert replaykit.load("late-refund") == before
    assert os.listdir(project / "recordings") == ["late-refund"]


def test_a_real_model_needs_a_key(endpoint):
    assert "Set ANTHROPIC_API_KEY" in run("demo --model some-model", code=2).stderr
    assert endpoint.requests == []


def test_a_model_that_does_not_do_the_job_is_reported(endpoint, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "dummy")
    assert "did not end as expected" in run("demo --model some-model", code=1).stdout
    assert {request["model"] for request in endpoint.requests} == {"some-model"}


def test_the_demo_replays_its_scripted_goldens_with_the_model_that_it_is_given(
    endpoint, monkeypatch
):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "dummy")
    reports = run_json("demo --model some-model --root recordings", code=1)
    assert {trial["model"] for trial in reports["dry"]["trials"]} == {"some-model"}
    assert replaykit.load("late-refund").golden.model_calls[0].model == "scripted"


def test_the_scripted_model_streams_to_the_sdk_and_says_when_it_runs_out():
    import anthropic

    request = {"model": "m", "max_tokens": 9, "messages": [{"role": "user", "content": "Hi"}]}
    with (
        ScriptedModel([["Looking.", ToolUse("find", {"id": 7})]]) as model,
        anthropic.Anthropic(base_url=model.url, api_key="dummy") as client,
    ):
        with client.messages.stream(**request) as stream:
            text, use = stream.get_final_message().content
        with pytest.raises(anthropic.BadRequestError, match="no more replies"):
            client.messages.create(**request)
    assert (text.text, use.name, use.input) == ("Looking.", "find", {"id": 7})
