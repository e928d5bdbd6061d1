"""With no set-up, the agent's own model judges what has changed."""

import json
from pathlib import Path

import pytest
from cli.shell import run, run_json
from llm.providers import Response, ask, claude, message, provider
from replay.trial_helpers import expect, record

import replaykit
from replaykit.testing import ScriptedModel

PARCELS = """
import openai, replaykit

@replaykit.agent
def agent(message: str) -> str:
    messages = [{"role": "user", "content": message}]
    reply = openai.OpenAI().chat.completions.create(model="small", messages=messages)
    return reply.choices[0].message.content
"""


class Desk:
    """A model that says `reply` to the agent, and that as a judge minds only the word "not"."""

    reply = "It has shipped."
    is_able = True
    is_down = False

    def __init__(self):
        self.questions = []

    def __call__(self, body):
        text = json.dumps(body["messages"])
        if "answer key" not in text:
            return message(self.reply, body["model"])
        self.questions.append(body)
        if self.is_down:
            return Response({"error": {"message": "Down."}}, 503, headers={"retry-after": "999"})
        passed = not self.is_able or "has not shipped" not in text
        answer = {"explanation": "So.", "passed": passed, "cause": "answer", "quote": "has not"}
        return message(json.dumps(answer))


@pytest.fixture
def desk():
    desk = Desk()
    with provider(desk) as server:
        client = claude(server)

        @replaykit.agent
        def agent(text: str) -> str:
            return ask(client, text)

        record(agent, "Where is my parcel?")
        desk.server = server
        yield desk


def test_the_same_reply_costs_no_question(desk):
    expect("pass", mode="safe")
    assert desk.questions == []


def test_a_rewording_passes_and_the_opposite_fails(desk):
    desk.reply = "It is on its way."
    trial = expect("pass", mode="safe")
    assert len(desk.questions) == 3  # Two to see that it can judge, and then ours.
    assert trial.tokens == 4 * 15
    assert {
        headers.get("x-api-key") or headers["authorization"][7:] for headers, _ in desk.server.raw
    } == {"dummy"}

    desk.reply = "It has not shipped."
    expect("fail", "has not", mode="safe")
    assert len(desk.questions) == 4


def test_a_question_is_paid_for_once(desk):
    desk.reply = "It is on its way."
    assert replaykit.replay(trials=4).passed
    assert replaykit.replay().passed
    assert len(desk.questions) == 3


def test_the_report_names_the_judge_and_groups_by_cause(desk):
    desk.reply = "It has not shipped."
    said = run("replay --trials 2", code=1).stdout
    assert "the agent gives another answer" in said
    assert f"Judged by small at {desk.server.url.removeprefix('http://')}" in said
    assert "45 tokens" in said
    [judge] = run_json("replay", code=1)["judges"]
    assert (judge["questions"], judge["tokens"]) == (1, 0)  # The answer was in the cache.


def test_a_model_that_passes_everything_is_no_judge(desk):
    desk.reply, desk.is_able = "It has not shipped.", False
    expect("error", "test question", mode="safe")


def test_a_judge_that_is_down_makes_an_error(desk):
    desk.reply, desk.is_down = "It is on its way.", True
    expect("error", "the judge gave no verdict", mode="safe")
    desk.is_down = False
    expect("pass", mode="safe")


def test_the_judge_can_be_switched_off(desk):
    desk.reply = "It is on its way."
    Path("pyproject.toml").write_text("[tool.replaykit]\njudge = false")
    expect("error", "there is no judge", mode="safe")
    assert desk.questions == []


@pytest.mark.parametrize(
    "criterion", ['kind = "rubric"\ntext = "Is polite."', 'kind = "outcome"\npoints = ["Is kind."]']
)
def test_a_scenario_that_only_a_judge_can_check_does_not_pass_without_one(criterion):
    @replaykit.agent
    def agent(message: str) -> str:
        return "Go away."

    file = Path("recordings/polite/scenario.toml")
    file.parent.mkdir(parents=True)
    file.write_text(f'format = 2\nmessage = "Hello."\n[[criteria]]\n{criterion}')
    [trial] = replaykit.replay(agent=agent, judge=False).trials
    assert trial.verdict.status == "error"
    assert "only a judge can check" in trial.verdict.explanation


def test_the_goldens_provider_drafts_a_rubric(monkeypatch):
    said = {"role": "assistant", "content": json.dumps({"rubric": "Says where it is."})}
    completion = {"model": "small", "choices": [{"message": said, "finish_reason": "stop"}]}
    with provider(lambda body: completion) as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        monkeypatch.setenv("OPENAI_API_KEY", "unused")
        Path("parcels.py").write_text(PARCELS)
        run("record parcel --agent parcels:agent -m Where? --rubric")
    assert [each.text for each in replaykit.load("parcel").rubrics] == ["Says where it is."]


def test_another_model_under_test_does_not_change_the_judge(desk):
    desk.reply = "It is on its way."
    replaykit.replay(models=["large"])
    assert {body["model"] for body in desk.questions} == {"small"}


def test_a_scripted_model_never_judges():
    with ScriptedModel(["It has shipped.", "It is on its way."]) as model:
        client = claude(model)
        record(replaykit.agent(lambda text: ask(client, text)), "Where is it?")
        expect("error", "no judge", mode="safe")
        assert len(model.requests) == 2


def test_recording_again_keeps_a_golden_that_the_judge_prefers(desk):
    desk.reply = "It has not shipped."
    [renewal] = replaykit.record_again()
    assert not renewal.is_renewed
    assert replaykit.load("story").golden.output == "It has shipped."


def test_to_accept_what_the_judge_failed_takes_force_and_settles_it(desk):
    desk.reply = "It has not shipped."
    trial = expect("fail", mode="safe")
    with pytest.raises(replaykit.UsageError, match="overrules the judge"):
        replaykit.accept("story", trial)
    replaykit.accept("story", trial, force=True)
    expect("pass", mode="safe")


def test_a_trial_whose_model_is_no_longer_seen_is_an_error(desk):
    agent = replaykit.agent(lambda text: "It has shipped.")
    expect("error", "no model call was seen", mode="safe", agent=agent)


def test_a_live_trial_sends_a_reworded_message_and_withholds_one_to_another_address():
    sent, mail = [], {"to": "jo@example.com", "body": "Your order A-1001 has been shipped today."}

    @replaykit.tool(effect="write")
    def send_email(to: str, body: str) -> str:
        sent.append(to)
        return "sent"

    @replaykit.agent
    def agent(text: str) -> str:
        send_email(**mail)
        return "Done."

    record(agent, "Tell jo@example.com about A-1001.")
    mail["body"] = "The order that you placed with us has been shipped today."
    expect("pass", mode="live", judge=lambda rubric, run, golden: True)
    mail["to"] = "al@example.com"
    expect("fail", mode="live", judge=lambda rubric, run, golden: True)
    assert sent == ["jo@example.com"] * 2
