"""A refund desk whose questions can be changed, and models that play its user well and badly."""

import json
import re
from pathlib import Path

import replaykit

OPENING, ORDER, EMAIL, YES = MESSAGES = (
    "I want a refund.",
    "It is order A-1001.",
    "Use jo@example.com.",
    "Yes, please.",
)
QUESTIONS = {
    "order": "Which order is it?",
    "email": "What is your e-mail address?",
    "consent": "I can refund $49.90. Shall I go ahead?",
}
PATTERNS = {
    "order": re.compile(r"[A-Z]-?\d+"),
    "email": re.compile(r"\S+@\S+\w"),
    "consent": re.compile(r"(?i)\byes\b"),
}
DONE = "I have refunded $49.90. Anything else?"


@replaykit.tool(effect="write")
def refund(order_id: str, email: str, amount: float) -> str:
    return "refunded"


def answer(said, steps=("order", "email", "consent"), acts=True):
    """The desk's reply to all that the user has said. It asks until each step is answered."""
    known, step, is_done = {}, 0, False
    for message in said[1:]:
        is_done = step == len(steps)
        if not is_done:
            found = {name: PATTERNS[name].search(message) for name in steps[step].split()}
            if all(found.values()):
                known |= {name: match[0] for name, match in found.items()}
                step += 1
    if step < len(steps):
        return " ".join(QUESTIONS[name] for name in steps[step].split())
    if is_done:
        return "That is all settled."
    if acts:
        refund(known["order"], known["email"], 49.9)
    return DONE


def desk(*steps, acts=True):
    """An agent that is given its history, and adds to it."""

    @replaykit.agent(history="history")
    def support(message: str, history: list) -> str:
        history.append(message)
        return answer(history, steps or ("order", "email", "consent"), acts)

    return support


def record_desk(*messages, agent=None):
    agent, history = agent or desk(), []
    with replaykit.record("story", force=True):
        for message in messages or MESSAGES:
            agent(message, history)


def say(message="", covers=(), not_needed=(), done=False):
    return {"message": message, "covers": covers, "not_needed": not_needed, "done": done}


def faithful(question):
    """Answers what the desk asks with the recorded messages, and leaves when it asks nothing."""
    asked = question["conversation"][-1]["agent"]
    recorded = {each["number"]: each["message"] for each in question["recorded"]}
    numbers = [n for n, text in enumerate(QUESTIONS.values(), 2) if text in asked]
    if numbers:
        return say(" ".join(recorded[number] for number in numbers), numbers)
    return leave(question)


def leave(question):
    pending = [each["number"] for each in question["recorded"] if each["status"] == "pending"]
    return say(not_needed=pending, done=True)


def when_asked(name, reply, times=None):
    """The faithful user, but for its reply to one question, or to the first so many of those."""

    def user(question):
        is_asked = QUESTIONS[name] in question["conversation"][-1]["agent"]
        if is_asked and (times is None or len(question.get("rejected", ())) < times):
            return reply(question) if callable(reply) else reply
        return faithful(question)

    return user


class UsersModel:
    """The script of the judge's model. `play` answers each question that it is asked."""

    def __init__(self):
        self.play = faithful
        self.questions = []

    def __call__(self, request):
        if "answer key" in request["messages"][0]["content"]:  # The same model is the judge.
            return json.dumps({"explanation": "It is the same.", "passed": True})
        self.questions.append(json.loads(request["messages"][0]["content"]))
        reply = self.play(self.questions[-1])
        return reply if isinstance(reply, str) else json.dumps(reply)


def add_settings(text):
    path = Path("pyproject.toml")
    path.write_text(path.read_text().replace("[tool.replaykit]\n", f"[tool.replaykit]\n{text}\n"))


def said(trial):
    return [turn.message for turn in trial.run.turns]
