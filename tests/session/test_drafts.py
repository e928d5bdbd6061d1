"""A draft grows by a turn at a time, and is still the whole conversation without its secrets."""

import contextlib
import threading
from pathlib import Path

import anthropic
import pytest
from cli.shell import run
from run.round_trip import stored_bytes

import replaykit
from replaykit.testing import ScriptedModel

DRAFT = Path(".replaykit/drafts/talk.msgpack")


@replaykit.tool(effect="read")
def get_note(name: str):
    return {"login": {"password": "open sesame"}, "card": {"pin": 4829}}.get(name, f"On {name}.")


@replaykit.agent
def reader(message: str):
    get_note(message)
    return "Read."


@contextlib.contextmanager
def interrupted():
    with contextlib.suppress(KeyboardInterrupt), replaykit.record("talk") as recording:
        yield recording
        raise KeyboardInterrupt


def saved():
    run("record talk --from-draft")
    return replaykit.load("talk").golden


def test_a_turn_is_added_to_the_draft_and_the_earlier_ones_are_not_written_again():
    with interrupted() as recording:
        reader("one")
        before = DRAFT.read_bytes()
        reader("login")
        reader("three")
        assert DRAFT.read_bytes().startswith(before)
        whole = recording.run

    assert saved().turns == whole.turns


@pytest.mark.parametrize(("secret", "note"), [("open sesame", "login"), ("4829", "card")])
def test_a_secret_that_is_recognised_later_leaves_the_earlier_turns(project, secret, note):
    with interrupted():
        reader(f"Try {secret}")
        reader(note)
        assert secret.encode() not in stored_bytes(project)

    assert len(saved().turns) == 2


def test_a_write_that_was_cut_short_loses_only_its_own_turn():
    with interrupted():
        for message in ("one", "two", "three"):
            reader(message)
    DRAFT.write_bytes(DRAFT.read_bytes()[:-20])

    assert [turn.message for turn in saved().turns] == ["one", "two"]


def test_a_draft_that_was_deleted_or_replaced_is_written_whole():
    with interrupted():
        reader("one")
        DRAFT.write_bytes(b"another recording's")
        reader("two")

    assert [turn.message for turn in saved().turns] == ["one", "two"]


def test_a_call_that_comes_after_its_turn_reaches_the_draft():
    answered = threading.Event()

    @replaykit.agent
    def notifier(message: str):
        threading.Thread(target=lambda: answered.wait() and get_note(message)).start()
        return "Later."

    with interrupted():
        notifier("one")
        answered.set()
        notifier("two")

    assert [call.args for call in saved().turns[0].tool_calls] == [{"name": "one"}]


def test_a_draft_with_requests_replays_offline():
    @replaykit.agent
    def asker(message: str):
        messages = [{"role": "user", "content": message}]
        return client.messages.create(model="m", max_tokens=9, messages=messages).content[0].text

    with ScriptedModel(["One.", "Two."]) as model, interrupted():
        client = anthropic.Anthropic(base_url=model.url, api_key="unused")
        asker("First?")
        asker("Second?")

    saved()
    replaykit.replay("talk", agent=asker, mode="offline").assert_passed()


def test_the_draft_of_an_earlier_release_is_saved():
    DRAFT.parent.mkdir(parents=True)
    recording = Path(__file__).parents[1] / "compatibility/forms/stock/golden.msgpack"
    DRAFT.write_bytes(recording.read_bytes())

    assert [call.name for call in saved().tool_calls] == ["get_stock"]


def test_a_secret_that_an_earlier_release_left_in_a_draft_is_not_saved(project):
    DRAFT.parent.mkdir(parents=True)
    recording = Path(__file__).parents[1] / "compatibility/exposed/deploy/golden.msgpack"
    DRAFT.write_bytes(recording.read_bytes())

    assert [call.name for call in saved().tool_calls] == ["read_settings", "deploy"]
    assert b"planted" not in stored_bytes(project / "recordings")


def test_a_damaged_draft_is_refused():
    DRAFT.parent.mkdir(parents=True)
    DRAFT.write_bytes(b"\xc1 no recording")

    assert "damaged" in run("record talk --from-draft", code=2).stderr
