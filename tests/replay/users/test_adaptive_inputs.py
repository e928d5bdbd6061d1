"""However an agent takes its messages and its history, it gets the trial's own conversation."""

import itertools
from pathlib import Path

import pytest
from attrs import define
from replay.trial_helpers import edit, expect
from replay.users.talkers import (
    EMAIL,
    MESSAGES,
    OPENING,
    ORDER,
    QUESTIONS,
    YES,
    answer,
    desk,
    faithful,
    leave,
    refund,
    said,
    say,
)

import replaykit

USUAL, OTHER = ("order", "email", "consent"), ("email", "order", "order", "consent")
HEARD = [OPENING, EMAIL, ORDER, ORDER, YES]
REPLIES = [QUESTIONS[step] for step in OTHER]


def adaptive(status, agent, *words, mode="safe"):
    return expect(status, *words, mode=mode, agent=agent, user="adaptive")


def entry(role, content):
    return {"role": role, "content": content}


def texts(transcript, role):
    return [each["content"] for each in transcript if each["role"] == role]


def caller_appends(steps, seen):
    @replaykit.agent(history="history")
    def agent(message: str, history: list) -> str:
        seen[:] = [*history, entry("user", message)]
        return answer(texts(seen, "user"), steps)

    def chat():
        history = []
        for message in MESSAGES:
            reply = agent(message, history)
            history += [entry("user", message), entry("assistant", reply)]

    return agent, chat


def agent_returns_it(steps, seen):
    @replaykit.agent(history="history", reply="reply")
    def agent(message: str, history: list | None = None) -> dict:
        seen[:] = [*(history or []), entry("user", message)]
        reply = answer(texts(seen, "user"), steps)
        return {"reply": reply, "history": [*seen, entry("assistant", reply)]}

    def chat():
        history = agent(OPENING)["history"]
        for message in MESSAGES[1:]:
            history = agent(message, history)["history"]

    return agent, chat


def one_list(steps, seen):
    @replaykit.agent(history="messages")
    def agent(messages: list) -> str:
        seen[:] = messages
        return answer(texts(seen, "user"), steps)

    def chat():
        messages = []
        for message in MESSAGES:
            messages.append(entry("user", message))
            messages.append(entry("assistant", agent(messages)))

    return agent, chat


@define
class Request:
    text: str
    earlier: list


def copied_into_a_request(steps, seen):
    @replaykit.agent(message="request.text")
    def agent(request: Request) -> str:
        seen[:] = [*request.earlier, entry("user", request.text)]
        return answer(texts(seen, "user"), steps)

    def chat():
        earlier = []
        for message in MESSAGES:
            reply = agent(Request(message, earlier))
            earlier = [*earlier, entry("user", message), entry("assistant", reply)]

    return agent, chat


def one_text(steps, seen):
    @replaykit.agent(message="message")
    def agent(message: str, log: str) -> str:
        seen[:] = [*(entry(*line.split(": ")) for line in log.splitlines()), entry("user", message)]
        return answer(texts(seen, "user"), steps)

    def chat():
        log = ""
        for message in MESSAGES:
            log += f"user: {message}\nassistant: {agent(message, log)}\n"

    return agent, chat


def threaded(steps, seen, threads={}):  # noqa: B006
    @replaykit.agent(thread="thread_id")
    def agent(message: str, thread_id: str) -> str:
        transcript = threads.setdefault(thread_id, [])
        transcript.append(entry("user", message))
        seen[:] = transcript
        transcript.append(entry("assistant", answer(texts(seen, "user"), steps)))
        return transcript[-1]["content"]

    return agent, lambda: [agent(message, "thread-7") for message in MESSAGES]


@pytest.mark.filterwarnings("ignore:.*holds an earlier reply")
@pytest.mark.parametrize(
    "style",
    [caller_appends, agent_returns_it, one_list, copied_into_a_request, one_text, threaded],
)
def test_the_history_is_the_trials_own(user, style):
    with replaykit.record("story"):
        style(USUAL, [])[1]()
    seen = []

    adaptive("pass", style(OTHER, seen)[0])

    assert (texts(seen, "user"), texts(seen, "assistant")) == (HEARD, REPLIES)
    assert [each["role"] for each in seen] == ["user", "assistant"] * 4 + ["user"]


def test_a_history_that_does_not_simply_grow_is_an_error(user):
    @replaykit.agent(message="message")
    def agent(message: str, window: list) -> str:
        return QUESTIONS["email"]

    with replaykit.record("story"):
        for number, message in enumerate(MESSAGES):
            agent(message, list(MESSAGES[:number][-1:]))

    adaptive("error", agent, "cannot continue this conversation")


@pytest.mark.parametrize("as_list", [False, True])
def test_a_golden_of_one_turn_can_be_asked_a_question(user, as_list):
    def asking(times):
        def reply(transcript):
            seen[:] = transcript
            if len(texts(transcript, "user")) <= times:
                return "Are you sure?"
            refund("A-1001", "jo@example.com", 49.9)
            return "Done."

        @replaykit.agent(history="history")
        def apart(message: str, history: list) -> str:
            return reply([*history, entry("user", message)])

        @replaykit.agent(history="messages")
        def together(messages: list) -> str:
            return reply(messages)

        return together if as_list else apart

    seen, rules = [], entry("system", "Be brief.")
    with replaykit.record("story"):
        asking(0)([rules, entry("user", OPENING)]) if as_list else asking(0)(OPENING, [rules])
    user.play = lambda question: say("Quite sure.")

    adaptive("pass", asking(2))

    exchange = [entry("assistant", "Are you sure?"), entry("user", "Quite sure.")]
    assert seen == [rules, entry("user", OPENING), *exchange * 2]


def test_an_upload_goes_with_the_message_that_covers_its_turn(user):
    def taking(steps):
        @replaykit.agent(message="message", history="history")
        def agent(message: str, history: list, shop: str, receipt: Path | None = None) -> str:
            history.append(message)
            got.append((shop, receipt and receipt.read_text()))
            return answer(history, steps)

        return agent

    got, history, receipt = [], [], Path("receipt.txt")
    receipt.write_text("paid")
    with replaykit.record("story"):
        for message in MESSAGES:
            extra = {"receipt": receipt} if message == ORDER else {}
            taking(USUAL)(message, history, "north", **extra)
    receipt.unlink()
    got.clear()
    user.play = lambda q: say("Hm.") if len(q["conversation"]) == 3 else faithful(q)

    adaptive("pass", taking(("email", "order", "consent")))

    assert got == [("north", text) for text in (None, None, "paid", None, None)]


def test_a_turn_without_text_is_sent_as_it_was(user):
    def clicked(steps):
        @replaykit.agent(message="message", history="history")
        def agent(message: str | None, history: list, button: str | None = None) -> str:
            history.append(message or button)
            return answer(history, steps)

        return agent

    history = []
    with replaykit.record("story"):
        for message in MESSAGES[:3]:
            clicked(USUAL)(message, history)
        clicked(USUAL)(None, history, button="yes")

    assert said(adaptive("pass", clicked(OTHER))) == [*HEARD[:4], None]


def test_a_recorded_message_quotes_the_id_that_this_trial_minted(user):
    tickets = (f"T-{number}" for number in itertools.count(48213))

    @replaykit.tool
    def create_ticket(subject: str) -> dict:
        return {"ticket_id": next(tickets)}

    @replaykit.tool
    def close_ticket(ticket_id: str) -> str:
        return "closed"

    @replaykit.agent
    def agent(message: str) -> str:
        if message.startswith("Open"):
            return f"It is {create_ticket('lamp')['ticket_id']}."
        return close_ticket(message.split()[-1])

    with replaykit.record("story"):
        agent("Open a ticket about the lamp.")
        agent("Now close T-48213")
    user.play = lambda question: say(question["recorded"][1]["message"], [2])
    assert said(adaptive("pass", agent, mode="live"))[1] == "Now close T-48214"

    user.play = lambda question: say("Now close T-48213", [2])
    adaptive("error", agent, 'never gave "T-48213"', mode="live")


def test_a_secret_in_a_written_message_reaches_the_agent_and_not_the_model(user):
    key, heard = "sk-ant-api03-" + "x7Qp" * 12, []
    Path("recordings/story").mkdir(parents=True)
    Path("recordings/story/scenario.toml").write_text(f'message = ["Hello.", "Use {key}"]')
    user.play = lambda question: say(question["recorded"][1]["message"], [2])

    adaptive("pass", replaykit.agent(lambda message: heard.append(message) or "Noted."))

    assert heard == ["Hello.", f"Use {key}"]
    assert key not in str(user.questions)


class TestGoal:
    @pytest.fixture(autouse=True)
    def written(self, user):
        Path("recordings/story").mkdir(parents=True)
        Path("recordings/story/scenario.toml").write_text(
            f'message = "{OPENING}"\n'
            'goal = "Have order A-1001 refunded. Your address is jo@example.com."\n'
            '[[criteria]]\nkind = "calls"\ntool = "refund"\nargs = { order_id = "A-1001" }\n'
        )
        answers = dict(zip(QUESTIONS.values(), MESSAGES[1:], strict=True))

        def play(question):
            reply = answers.get(question["conversation"][-1]["agent"])
            return say(reply) if reply else leave(question)

        user.play = play

    def test_it_takes_the_place_of_later_messages(self, user):
        assert said(expect("pass", mode="safe", agent=desk(*OTHER))) == HEARD
        assert "A-1001" in user.questions[0]["goal"]

    def test_an_agent_that_never_acts_fails(self):
        expect("fail", "never called", mode="safe", agent=desk(acts=False))

    @pytest.mark.parametrize(
        ("reply", "why"),
        [
            (say("It is B-2002."), "never gave"),
            (say(done=True), "waits for an answer"),
            (say("Nice weather."), "never gave A-1001"),
        ],
    )
    def test_the_models_slips_are_errors(self, user, reply, why):
        user.play = lambda question: reply

        expect("error", why, mode="safe", agent=desk())

    def test_it_needs_the_adaptive_user(self):
        expect("error", "has a goal", mode="safe", agent=desk(), user="scripted")
        edit(user="scripted")
        with pytest.raises(replaykit.ScenarioError, match="has a goal"):
            replaykit.load("story")
