"""What is said of a conversation afterwards, where the user is chosen, and accepting a trial."""

import json
from pathlib import Path

import pytest
from cli.shell import run, run_json
from docs.manual import blocks, here
from replay.trial_helpers import edit, expect
from replay.users.talkers import (
    EMAIL,
    MESSAGES,
    ORDER,
    YES,
    add_settings,
    desk,
    record_desk,
    said,
    say,
    when_asked,
)

import replaykit

REORDERED = "email order consent 49.9"
reordered = desk("email", "order", "consent")
AGENT = "--agent replay.users.test_following_up:reordered"


@pytest.fixture
def story(user):
    record_desk()


class TestAScriptThatNoLongerFits:
    @pytest.mark.parametrize("mode", ["safe", "dry", "live"])
    def test_it_is_said_so(self, story, mode):
        words = "never called: refund", "no more user messages", "--user adaptive"

        assert expect("fail", *words, mode=mode, agent=reordered).is_off_script

    def test_the_views_lead_to_the_adaptive_user_and_not_to_accept(self, story):
        shown = run(f"replay --mode safe {AGENT} --markdown out.md --html out.html", code=1).stdout

        command = "replaykit replay story --user adaptive"
        for text in (shown, Path("out.md").read_text(), Path("out.html").read_text()):
            assert command in text
            assert "replaykit accept" not in text
        run(f"{command.removeprefix('replaykit ')} {AGENT}")

    def test_it_is_not_said_of_an_agent_that_only_offers_more_help(self, story):
        trial = expect("fail", mode="safe", agent=desk(acts=False))

        assert "no more user messages" not in trial.verdict.explanation

    def test_it_is_not_said_once_the_write_is_made(self, story):
        hasty = desk("order", "email")

        @replaykit.agent(history="history")
        def asks_last(message: str, history: list) -> str:
            return f"{hasty(message, history)} Would you like a receipt?"

        assert not expect("fail", mode="safe", agent=asks_last).is_off_script


def test_the_user_is_chosen_by_the_option_or_the_scenario_or_the_settings(story):
    add_settings('user = "adaptive"')
    expect("pass", mode="safe", agent=reordered)
    edit(user="scripted")
    expect("fail", mode="safe", agent=reordered)
    expect("pass", mode="safe", agent=reordered, user="adaptive")


def test_recording_again_keeps_to_the_script(story, user):
    add_settings('user = "adaptive"')

    [renewal] = replaykit.record_again(agent=desk())

    assert (renewal.is_renewed, user.questions) == (True, [])


def test_a_missing_key_is_said_before_anything_runs(story, monkeypatch):
    monkeypatch.delenv("USERS_KEY")

    with pytest.raises(replaykit.UsageError, match=r"adaptive user.*USERS_KEY"):
        replaykit.replay(agent=reordered, user="adaptive")


def test_adaptive_turns_are_marked_in_every_view_and_kept_in_the_history(story, user):
    user.play = when_asked("consent", say("Yes, do <b>that</b>.", [4]))
    options = "--user adaptive --mode safe --html out.html --junit out.xml"
    shown = run(f"replay {AGENT} {options}").stdout

    assert "adaptive user" in shown
    assert "the adaptive user's" in shown
    page = Path("out.html").read_text()
    assert "adaptive, covers message 3" in page
    assert "<b>that" not in page
    assert "turn 2 (adaptive, covers message 3)" in run("show story --trial 1").stdout
    diff = run("diff story").stdout
    assert f'turn 2 (adaptive, covers message 3)\n  ~ user: "{ORDER}" → "{EMAIL}"' in diff
    data = run_json("diff story")
    assert data["user"] == "adaptive"
    assert 0 < data["user_tokens"] < data["tokens"]  # The rest are the judge's.
    assert [each["covers"] for each in data["messages"]] == [[1], [3], [2], [4]]


def test_a_diff_shows_the_scripts_messages_too(story):
    trial = expect("pass", mode="safe", agent=desk())

    assert f'turn 4\n    user: "{YES}"' in str(trial.diff)


@pytest.mark.parametrize("prompt", [REORDERED, "order order email consent 49.9"])
def test_an_accepted_trial_replays_offline_with_no_model_for_either_side(user, shop, prompt):
    shop.prompt = prompt
    trial = expect("pass", mode="safe", agent=shop.agent, user="adaptive")
    expect("fail", mode="offline", agent=shop.agent)

    replaykit.accept("story", trial)
    requests = len(shop.requests), len(user.questions)

    for chosen in (None, "adaptive"):
        again = expect("pass", mode="offline", agent=shop.agent, user=chosen)
        assert said(again) == said(trial)
        assert again.run.is_adaptive
    shop.prompt = "order email consent 49.9"
    assert said(expect("pass", mode="offline", agent=shop.agent)) == list(MESSAGES)
    assert (len(shop.requests), len(user.questions)) == requests


def test_a_trial_with_another_path_and_more_turns_passes_once_it_is_accepted(user, shop):
    looks = replaykit.tool(lambda: "open", name="get_hours", effect="read")

    @replaykit.agent(history="history")
    def curious(message: str, history: list) -> str:
        if message == YES:
            looks()
        return shop.agent(message, history)

    shop.prompt = "order order email consent 49.9"
    replaykit.accept("story", expect("pass", mode="safe", agent=curious, user="adaptive"))

    expect("pass", mode="dry", agent=curious, user="adaptive")
    expect("pass", mode="offline", agent=curious)


def test_the_plugin_takes_both_options(user, project, monkeypatch, capsys):
    record_desk()
    edit(agent=AGENT.split()[1])
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")

    def plugin(*flags):
        return pytest.main(["recordings", "-preplaykit._pytest", "-pno:cacheprovider", *flags])

    assert plugin("--replaykit-mode=safe", "--replaykit-user=adaptive") == 0
    assert plugin("--replaykit-from-turn=9") == 1
    assert "has only 4 turns" in capsys.readouterr().out


def test_the_manuals_examples(user, shop, monkeypatch):
    adaptive, from_turn = blocks("docs/conversations.md", "sh")
    question, answer = map(json.loads, blocks("docs/conversations.md", "json"))
    monkeypatch.setattr("replay.users.talkers.current", shop.agent, raising=False)
    edit(agent="replay.users.talkers:current")
    Path("recordings/story").rename("recordings/late-refund")

    assert "PASS" in here(from_turn)[0]
    shop.prompt = REORDERED
    user.play = when_asked("email", answer)
    assert "PASS" in here(adaptive)[0]
    assert user.questions[0] == question
