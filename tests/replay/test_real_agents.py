"""Agents that are more than a function from text to text."""

import contextlib
import dataclasses
import itertools
import json
import sqlite3
import subprocess
import sys
import uuid
from pathlib import Path

import pytest
from replay.trial_helpers import edit, expect, record

import replaykit


@dataclasses.dataclass
class Request:
    text: str
    session: str = ""


class Result:
    def __init__(self, final_output):
        self.final_output = final_output


def said(role, content):
    return {"role": role, "content": content}


def numbered():
    """Replies that differ between the golden and each trial."""
    return (f"This is reply {number}." for number in itertools.count(1))


def test_the_message_is_the_one_required_text_parameter():
    @replaykit.agent(name="desk", version=7)
    def support(customer: int, question: str, tone: str = "kind"):
        return "Hello"

    golden = record(lambda message: support(1, message), "Where is it?")

    assert golden.turns[0].message == "Where is it?"
    assert (golden.agent_name, golden.version) == ("desk", "7")


def test_the_message_can_be_inside_a_request_object():
    seen = []

    @replaykit.agent(message="request.text")
    def support(request: Request):
        seen.append(request)

    assert record(lambda text: support(Request(text)), "Hi").turns[0].message == "Hi"
    expect("pass")
    assert seen == [Request("Hi")] * 2


def test_a_transcripts_texts_are_turned_into_the_agents_arguments(project):
    exchanges = [said("user", "a"), said("assistant", "A"), said("user", "b")]
    (project / "log.json").write_text(json.dumps([*exchanges, said("assistant", "B")]))
    command = ["replaykit", "record", "story", "--from-messages", "log.json"]
    subprocess.run([sys.executable, "-m", *command], check=True)
    edit(criteria=[])
    seen = []

    def by_request(request: Request):
        seen.append(request)

    def by_list(messages: list):
        seen.append(list(messages))
        return messages[-1]["content"].upper()

    for message in ("request.text", lambda text: {"request": Request(text)}, Request):
        expect("pass", agent=replaykit.agent(by_request, message=message))
    assert seen == [Request("a"), Request("b")] * 3

    options = {"message": "request.text", "thread": "request.session"}
    expect("pass", agent=replaykit.agent(by_request, **options))
    assert seen[-1].session == seen[-2].session != ""

    expect("pass", agent=replaykit.agent(by_list, history="messages"))
    assert seen[-1] == exchanges

    expect("error", "message=", agent=by_request)


def test_a_renamed_parameter_still_gets_its_input():
    record(replaykit.agent(lambda message: message), "Hi")

    assert expect("pass", agent=lambda question: question).run.output == "Hi"


def test_an_input_that_is_missing_is_an_error_that_names_it():
    record(replaykit.agent(lambda message: message))

    expect("error", "db", "provide=", agent=lambda message, db: message)


@pytest.mark.parametrize(
    ("result", "reply", "output"),
    [
        ({"total": 3}, None, {"total": 3}),
        (Result("Done"), None, "Done"),
        ([said("user", "Hi"), said("assistant", "Done"), said("tool", "raw")], None, "Done"),
        ({"messages": [said("user", "Hi"), said("assistant", "Done")]}, None, "Done"),
        ({"data": {"text": "Done"}, "cost": 3}, "data.text", "Done"),
        (("Done", 3), lambda result: result[0], "Done"),
    ],
)
def test_the_reply_is_found_in_the_result(result, reply, output):
    golden = record(replaykit.agent(lambda message: result, reply=reply))

    assert golden.output == expect("pass").run.output == output


def test_a_work_item_is_replayed_afresh_for_each_trial():
    seen = []

    @replaykit.agent
    def process(item: dict, *tags, urgent=False, **rest):
        seen.append((item["lines"].pop(), tags, urgent, rest))

    record(lambda _: process({"lines": [1, 2]}, "a", "b", urgent=True, region="eu"))
    replaykit.replay(trials=2).assert_passed()

    assert seen == [(2, ("a", "b"), True, {"region": "eu"})] * 3


@pytest.mark.parametrize("mode", ["live", "dry"])
def test_an_uploaded_path_is_a_fresh_copy_of_the_same_name(project, mode):
    paths = []

    @replaykit.tool
    def save_invoice(path):
        return "saved"

    @replaykit.agent
    def process(invoice: Path):
        paths.append(invoice)
        save_invoice(str(invoice))
        text = invoice.read_text()
        invoice.unlink()
        return text

    (project / "march.txt").write_text("Total: 40")
    record(process, project / "march.txt")
    report = replaykit.replay(mode=mode, trials=2)

    report.assert_passed()
    assert [trial.run.output for trial in report.trials] == ["Total: 40"] * 2
    assert len(set(paths)) == 3
    assert {path.name for path in paths} == {"march.txt"}


@pytest.mark.parametrize("how", ["r", "rb"])
def test_an_open_file_is_stored_by_content_and_left_unread(project, how):
    seen = []

    @replaykit.agent
    def process(upload):
        seen.append((Path(upload.name).name, upload.read()))

    (project / "march.txt").write_text("Total: 40")
    with open("march.txt", how) as upload:
        record(process, upload)
    (project / "march.txt").unlink()
    expect("pass")

    assert seen == [("march.txt", "Total: 40" if how == "r" else b"Total: 40")] * 2


def test_an_input_that_cannot_be_stored_is_named_when_recorded_and_when_replayed():
    @replaykit.agent
    def support(message, db):
        return "Hello"

    with (
        contextlib.closing(sqlite3.connect(":memory:")) as db,
        pytest.warns(replaykit.ReplaykitWarning, match="input db"),
    ):
        record(lambda message: support(message, db))

    expect("error", "input db")


def test_an_ignored_input_is_left_at_its_default():
    seen = []

    @replaykit.agent(ignore=["trace"])
    def support(message, trace=None):
        seen.append(trace)

    assert record(lambda text: support(text, "t-1")).turns[0].input == {"message": "Go"}
    expect("pass")
    assert seen == ["t-1", None]


class Bot:
    def __init__(self):
        self.heard = []

    @replaykit.agent
    def chat(self, message):
        self.heard.append(message)
        return " ".join(self.heard)


class PoliteBot(Bot):
    def __init__(self, greeting):
        self.heard = [greeting]


def test_a_method_gets_a_new_instance_for_each_trial():
    record(Bot().chat, "a", "b")

    for agent in (None, Bot.chat, Bot().chat):
        report = replaykit.replay(agent=agent, trials=2)
        assert [trial.run.output for trial in report.trials] == ["a b"] * 2


def test_a_class_that_takes_arguments_needs_a_factory_or_an_instance():
    record(PoliteBot("Hi").chat, "a")
    bot = PoliteBot("Hi")

    expect("error", "factory=")
    assert expect("pass", agent=bot.chat).run.output == "Hi a"
    assert bot.heard == ["Hi"]


@pytest.mark.parametrize("style", ["appended by the agent", "returned", "rebuilt by the caller"])
def test_a_trial_continues_its_own_history(style):
    replies, seen = numbered(), []

    @replaykit.agent(history=None if style == "appended by the agent" else "history")
    def support(message: str, history: list):
        seen.append([each["content"] for each in history])
        exchange = [said("user", message), said("assistant", next(replies))]
        if style == "appended by the agent":
            history += exchange
        return history + exchange if style == "returned" else exchange[1]["content"]

    with replaykit.record("story"):
        history = []
        for message in "abc":
            result = support(message, history)
            if style == "returned":
                history = result
            elif style == "rebuilt by the caller":
                history = [*history, said("user", message), said("assistant", result)]
    edit(criteria=[])
    expect("pass")

    assert seen[-3] == []
    assert seen[-1] == ["a", "This is reply 4.", "b", "This is reply 5."]


def test_a_message_list_carries_the_trials_own_replies():
    replies, seen = numbered(), []

    @replaykit.agent(history="messages")
    def support(messages: list):
        seen.append([each["content"] for each in messages])
        return next(replies)

    with replaykit.record("story") as recording:
        messages = []
        for text in "ab":
            messages.append(said("user", text))
            messages.append(said("assistant", support(messages)))
    edit(criteria=[])
    expect("pass")

    assert [turn.message for turn in recording.run.turns] == ["a", "b"]
    assert seen[-1] == ["a", "This is reply 3.", "b"]


def test_an_undeclared_input_that_holds_earlier_output_is_warned_of():
    support = replaykit.agent(lambda message, context: "Your order has shipped.")

    with pytest.warns(replaykit.ReplaykitWarning, match='history="context"'):
        record(lambda text: support(text, "Agent: Your order has shipped."), "a", "b")


@pytest.mark.parametrize("thread", ["thread-1", "default", 4711, uuid.UUID(int=1)])
@pytest.mark.parametrize("mode", ["live", "dry"])
def test_each_trial_has_a_fresh_thread_id_of_the_same_type(thread, mode):
    checkpoints = {}

    @replaykit.tool
    def save_note(session):
        return {"session": session}

    @replaykit.agent(thread="config.thread_id")
    def support(message, config):
        checkpoints.setdefault(config["thread_id"], []).append(message)
        save_note(config["thread_id"])

    record(lambda text: support(text, {"thread_id": thread}), "a", "b")
    replaykit.replay(mode=mode, trials=2).assert_passed()

    assert list(checkpoints.values()) == [["a", "b"]] * 3
    assert {type(each) for each in checkpoints} == {type(thread)}


@pytest.mark.parametrize("thread", ["thread-1", uuid.UUID(int=1)])
def test_a_served_result_quotes_the_trials_own_thread_id(thread):
    @replaykit.tool
    def get_link(session):
        return session, f"/chats/{session}"

    @replaykit.agent(thread="session")
    def support(message: str, session):
        assert get_link(session) == (session, f"/chats/{session}")

    record(lambda text: support(text, thread))

    expect("pass")


def test_a_thread_id_that_was_left_at_its_default_is_refreshed_too():
    seen = []

    @replaykit.agent(thread="thread_id")
    def agent(message: str, thread_id: str = "chat-1"):
        seen.append(thread_id)
        return "ok"

    record(agent)
    replaykit.replay(trials=2).assert_passed()
    assert len(set(seen)) == 3
