import pytest
from cli.shell import run, run_json
from llm.providers import HTTP, Response, ask, claude, message, provider, steps, tool_loop
from replay.trial_helpers import expect, mail_tool, record

import replaykit
from replaykit.testing import ScriptedModel, ToolUse

SEND = ToolUse("send_mail", {"to": "a@example.com"})


def test_each_scenario_is_tried_with_each_model_and_consistency_keeps_them_apart():
    send_mail, _ = mail_tool()

    def script(body):
        return "No." if body["model"] == "lazy" else steps(SEND, "Sent.")(body)

    with ScriptedModel(script) as model:
        record(tool_loop(claude(model), {"send_mail": send_mail}))
        report = run_json("replay --mode dry --model large --model lazy --trials 2", code=1)
    assert [(t["model"], t["number"], t["status"]) for t in report["trials"]] == [
        ("large", 1, "pass"),
        ("large", 2, "pass"),
        ("lazy", 1, "fail"),
        ("lazy", 2, "fail"),
    ]
    assert (report["accuracy"], report["consistency"]) == (0.5, 1.0)
    assert "story [large] #1  PASS" in run("diff story --model large --trial 1").stdout


def test_a_guardrail_keeps_its_model_even_if_the_main_one_has_changed_since():
    send_mail, _ = mail_tool()

    @replaykit.agent
    def guarded(text: str) -> str:
        ask(claude(model), "Is this safe? " * 200, model="guard")
        return loop(text)

    def script(body):
        return "Safe." if body["model"] == "guard" else steps(SEND, "Sent.")(body)

    with ScriptedModel(script) as model:
        loop = tool_loop(claude(model), {"send_mail": send_mail})
        record(guarded)
        for own in ("small", "newer"):
            loop.settings["model"] = own
            assert expect("pass", models=["large"]).model == "large"
            assert [body["model"] for body in model.requests[-3:]] == ["guard", "large", "large"]


def test_a_trial_reports_the_model_that_answered():
    with provider(lambda body: message("Hi", f"{body['model']}-20260101")) as server:
        record(tool_loop(claude(server), {}))
        result = expect("pass", models=["large"])
    assert (result.requested_model, result.model) == ("large", "large-20260101")


def test_a_model_in_the_path_is_swapped_there():
    def agent(text):
        url = f"{server.url}/v1beta/models/small:generateContent?alt=json"
        return HTTP.post(url, json={"contents": []}).text

    with provider(lambda body: {}) as server:
        record(replaykit.agent(agent))
        expect("pass", models=["large"])
    assert server.seen[-1] == ("/v1beta/models/large:generateContent?alt=json", {"contents": []})


def test_an_agent_changes_providers_through_current_model():
    @replaykit.agent
    def agent(text: str) -> str:
        vendor, _, name = replaykit.current_model("first:small").partition(":")
        return ask(claude({"first": first, "second": second}[vendor]), text, model=name)

    with ScriptedModel(["Hi"]) as first, ScriptedModel(["Hi"]) as second:
        record(agent)
        assert expect("pass", models=["second:other"]).model == "other"
    assert [body["model"] for body in first.requests + second.requests] == ["small", "other"]


def test_a_server_that_ignores_the_override_makes_the_trial_an_error():
    with provider(lambda body: message("Hi", "small")) as server:
        record(tool_loop(claude(server), {}))
        expect("error", "did not switch to the model large", "small answered", models=["large"])
        expect("pass", models=["small"])


def test_a_model_that_the_provider_lacks_is_an_error_and_no_failure_of_the_agent():
    missing = Response({"error": {"message": "No such model"}}, 404)
    with provider(lambda body: message("Hi") if body["model"] == "small" else missing) as server:
        record(tool_loop(claude(server), {}))
        expect("error", "No such model", "current_model", models=["foreign"])


def test_an_override_is_an_error_when_no_model_is_called():
    record(replaykit.agent(lambda text: "Hi"))
    expect("error", "no call to a model was seen", models=["large"])


@pytest.mark.parametrize("options", [{"models": [""]}, {"models": ["large"], "mode": "offline"}])
def test_an_override_that_cannot_apply_is_refused(options):
    with pytest.raises(replaykit.UsageError):
        replaykit.replay(**options)
