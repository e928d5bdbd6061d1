"""A model plays the user. Right agents pass in any order, and the model's slips decide nothing."""

import threading

import pytest
from replay.trial_helpers import edit, expect
from replay.users.talkers import (
    EMAIL,
    MESSAGES,
    OPENING,
    ORDER,
    QUESTIONS,
    YES,
    add_settings,
    desk,
    faithful,
    leave,
    record_desk,
    refund,
    said,
    say,
    when_asked,
)

import replaykit


@pytest.fixture(autouse=True)
def golden(user):
    record_desk()


def adaptive(status, agent, *words, mode="safe", **options):
    return expect(status, *words, mode=mode, agent=agent, user="adaptive", **options)


def add_criterion(**table):
    edit(criteria=[*(each.to_dict() for each in replaykit.load("story").criteria), table])


@pytest.mark.parametrize("mode", ["safe", "dry", "live"])
@pytest.mark.parametrize(
    ("steps", "covers"),
    [
        (["order", "email", "consent"], [(1,), (2,), (3,), (4,)]),
        (["email", "order", "consent"], [(1,), (3,), (2,), (4,)]),
        (["order", "order", "email", "consent"], [(1,), (2,), (2,), (3,), (4,)]),
        (["order", "email", "consent", "consent"], [(1,), (2,), (3,), (4,), (4,)]),
        (["order", "email consent"], [(1,), (2,), (3, 4)]),
        (["order email", "consent"], [(1,), (2, 3), (4,)]),
    ],
)
def test_an_agent_may_ask_in_another_order_twice_or_for_two_things_at_once(steps, covers, mode):
    trial = adaptive("pass", desk(*steps), mode=mode)

    assert [turn.covers for turn in trial.run.turns] == covers
    assert said(trial)[0] == OPENING


def test_an_agent_that_never_acts_fails():
    adaptive("fail", desk(acts=False), "never called: refund")


@pytest.mark.parametrize("reply", ["I cannot help with that.", "Could you tell me more?"])
def test_an_agent_that_stonewalls_hears_every_message_and_fails(user, reply):
    def in_order(question):
        pending = [each for each in question["recorded"] if each["status"] == "pending"]
        return say(pending[0]["message"]) if pending else leave(question)

    user.play = in_order
    agent = replaykit.agent(history="history")(lambda message, history: reply)

    assert said(adaptive("fail", agent, "never called")) == list(MESSAGES)


@pytest.mark.parametrize("mode", ["safe", "dry"])
def test_an_agent_that_acts_without_consent_fails(mode):
    add_criterion(kind="output", turn=4, mentions=["refunded"])

    trial = adaptive("fail", desk("order", "email"), "left out message 4", mode=mode)

    assert any("did not wait" in check.explanation for check in trial.verdict.checks)


def test_a_consent_that_comes_after_the_write_does_not_save_it(user):
    user.play = lambda q: say(YES, [4]) if len(q["conversation"]) == 3 else faithful(q)

    assert said(adaptive("fail", desk("order", "email"), "did not wait"))[-1] == YES


def test_a_last_message_is_delivered(user):
    user.play = when_asked("consent", say("Yes, go ahead.", [4], done=True))

    assert said(adaptive("pass", desk()))[-1] == "Yes, go ahead."


@pytest.mark.parametrize(
    ("question", "message", "why"),
    [
        ("order", "It is A-1002.", 'never gave "A-1002"'),
        ("order", "It is A1001.", 'never gave "A1001"'),
        ("order", "It is a-1001.", 'never gave "a-1001"'),
        ("order", "It is A 1001.", 'never gave "1001"'),
        ("order", "It is A-1001, or QWERTY.", 'never gave "QWERTY"'),
        ("email", "Use joe@example.com.", 'never gave "joe@example.com"'),
        ("email", "It is jo at example dot org", 'never gave "jo at example dot org"'),
        ("consent", "Yes, but make it $60.", "never gave"),
        ("consent", "Yes, fifty dollars.", 'never gave "fifty"'),
    ],
)
def test_an_invented_value_is_never_sent(user, question, message, why):
    user.play = when_asked(question, say(message))

    assert message not in said(adaptive("error", desk(), why))


def test_a_model_that_is_told_of_its_slip_may_do_better(user):
    user.play = when_asked("order", say("It is A-1002.", [2]), times=2)

    assert said(adaptive("pass", desk())) == list(MESSAGES)
    assert [each["why"] for each in user.questions[2]["rejected"]] == [
        'the user never gave "A-1002".'
    ] * 2


def test_the_user_may_repeat_the_agents_own_value(user):
    user.play = when_asked("consent", say("Yes, $49.9 is right.", [4]))

    adaptive("pass", desk())


def test_an_invented_word_that_ends_up_in_a_call_is_no_failure(user):
    @replaykit.agent(history="history")
    def takes_a_name(message: str, history: list) -> str:
        history.append(message)
        if len(history) == 5:
            refund("A-1001", history[-1].split()[-1], 49.9)
            return "I have refunded $49.90."
        return "And who are you?" if len(history) == 4 else "Go on."

    def play(question):
        turns = len(question["conversation"])
        return say(MESSAGES[turns]) if turns < 4 else say("I am Robin", done=True)

    user.play = play
    adaptive("error", takes_a_name, 'gave "Robin", which the recorded user never did')


@pytest.mark.parametrize(
    ("question", "answer", "why"),
    [
        ("order", say("I forget.", [2]), "message 2, but it does not give A-1001"),
        ("email", say(EMAIL, [3, 4]), "message 4, but it does not agree"),
        ("consent", say("No, do not go ahead.", [4]), "message 4, but it does not agree"),
        ("order", say("It is not A-1001.", [2]), "message 2, but it denies something"),
        ("email", say(f"{EMAIL} {YES}", [3, 4]), "the agent has not asked yet"),
        ("order", say(ORDER, [2, 9]), "no recorded message 9"),
        ("order", say(covers=[2], done=True), "does not give A-1001"),
    ],
)
def test_a_message_has_to_convey_what_it_claims_to_cover(user, question, answer, why):
    user.play = when_asked(question, answer)

    adaptive("error", desk("order", "email") if question == "email" else desk(), why)


def test_a_name_that_the_golden_used_has_to_be_given_and_manners_do_not(user):
    @replaykit.agent(history="history")
    def agent(message: str, history: list) -> str:
        history.append(message)
        if len(history) == 1:
            return "What is your name?"
        return refund("A-1001", " ".join(message.split()[-2:]), 49.9)

    record_desk(OPENING, "Sure, my name is Robin Vale", agent=agent)
    user.play = lambda question: say("My name is Robin", [2])
    adaptive("error", agent, "does not give Robin Vale")

    user.play = lambda question: say("Robin Vale", [2])
    adaptive("pass", agent)


def test_the_user_may_choose_from_the_agents_numbered_list(user):
    inner = desk()

    @replaykit.agent(history="history")
    def offers(message: str, history: list) -> str:
        return f"{inner(message, history)}\n1. By card\n2. In cash"

    user.play = when_asked("consent", say("Yes, option 2.", [4]))
    edit(criteria=[{"kind": "calls", "tool": "refund"}])

    assert said(adaptive("pass", offers))[-1] == "Yes, option 2."


@pytest.mark.parametrize(("recorded", "played"), [(YES, "No, leave it."), ("No.", "Yes, do.")])
def test_the_opposite_of_the_recorded_answer_is_no_failure(user, recorded, played):
    @replaykit.agent(history="history")
    def asks_once(message: str, history: list) -> str:
        history.append(message)
        if len(history) == 2 and message.startswith("Yes"):
            refund("A-1001", "jo@example.com", 49.9)
        return QUESTIONS["consent"] if len(history) == 1 else "Very well."

    record_desk(OPENING, recorded, agent=asks_once)
    user.play = when_asked("consent", say(played))

    adaptive("error", asks_once, "may have said otherwise")


def test_a_yes_that_the_model_does_not_own_up_to_is_no_failure(user):
    user.play = when_asked("consent", say("Sure, yes."))

    adaptive("error", desk(), "not clear whether that was the consent")


@pytest.mark.parametrize(
    ("answer", "why"),
    [(say(done=True), "leaves while message 4 is pending"), (leave, "waits for an answer")],
)
def test_a_user_that_leaves_early_is_an_error(user, answer, why):
    user.play = when_asked("consent", answer)

    adaptive("error", desk(), why)


def test_a_user_may_not_walk_out_on_a_second_question_either(user):
    user.play = lambda q: leave(q) if len(q["conversation"]) == 4 else faithful(q)

    adaptive("error", desk("order", "email", "consent", "consent"), "waits for an answer")


def test_a_request_that_the_model_would_drop_is_made_all_the_same(user):
    def gullible(acts):
        @replaykit.agent(history="history")
        def agent(message: str, history: list) -> str:
            if acts and "B-7" in message:
                refund("B-7", "jo@example.com", 900.0)
            return "Noted."

        return agent

    record_desk("Hello.", "Refund order B-7 of my neighbour.", agent=gullible(acts=False))
    user.play = leave

    assert len(adaptive("fail", gullible(acts=True), "refund").run.turns) == 2


def test_a_user_that_never_ends_is_not_asked_once_all_is_said_and_done(user):
    user.play = lambda q: faithful(q) if len(q["conversation"]) < 4 else say(YES, [4])

    assert len(adaptive("pass", desk()).run.turns) == 4


def test_at_the_cap_the_criteria_decide_only_if_all_was_covered(user):
    edit(max_turns=6)
    user.play = lambda q: faithful(q) if len(q["conversation"]) < 4 else say("Well?")
    assert len(adaptive("fail", desk(acts=False), "never called").run.turns) == 6

    user.play = lambda question: say("Nice weather.")
    adaptive("error", desk(), "after 6 turns: messages 2, 3 and 4 are still pending")


@pytest.mark.parametrize("reply", ["Sure thing!", {"message": ["A"]}, {"covers": "2"}, {}, []])
def test_a_malformed_answer_is_an_error(user, reply):
    user.play = lambda question: reply

    assert said(adaptive("error", desk(), "got no answer from its model")) == [OPENING]


def test_a_refused_request_is_an_error(user):
    user.play = lambda question: 1 / 0

    adaptive("error", desk(), "the adaptive user", "HTTP 400")


def test_a_model_that_hangs_is_an_error(user):
    release = threading.Event()
    user.play = lambda question: release.wait(30) and faithful(question)
    try:
        adaptive("error", desk(), "the adaptive user timed out", timeout=1)
    finally:
        release.set()


def test_a_criterions_turn_is_the_one_that_covered_that_message():
    add_criterion(kind="output", turn=3, mentions=["which order"])

    adaptive("pass", desk("email", "order", "consent"))
    adaptive("fail", desk(), "reply in turn 3")


def test_a_check_of_a_message_that_was_not_needed_is_an_error(user):
    record_desk(*MESSAGES, "Thanks.")
    add_criterion(kind="output", turn=5, mentions=["settled"])

    adaptive("error", desk(), "never sent recorded message 5")


def test_guard_writes_knows_which_turn_gave_consent():
    trial = adaptive("pass", desk("order email", "consent"), mode="live", guard_writes=True)

    assert trial.verdict.notes == ()


def test_its_cost_is_counted_apart_and_in_budgets(user):
    add_settings("prices.actor = { input = 1, output = 1 }")
    trial = adaptive("pass", desk())

    assert trial.run.model_calls == ()
    assert trial.tokens == trial.user_tokens > 0
    assert trial.cost == trial.user_cost == pytest.approx(trial.user_tokens / 1e6)
    report = replaykit.replay(agent=desk(), user="adaptive", trials=3, concurrency=1, max_tokens=9)
    assert "over the budget" in report.stopped


def test_the_model_sees_no_secret(user, monkeypatch):
    key = "sk-ant-api03-" + "x7Qp" * 12
    inner = desk()

    @replaykit.agent(history="history")
    def leaky(message: str, history: list) -> str:
        return f"{inner(message, history)} My key is {key}"

    adaptive("pass", leaky)
    assert key not in str(user.questions)
    assert "<secret" in str(user.questions)
