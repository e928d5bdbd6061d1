"""What the sound of a message hints at: that it waits for an answer, agrees, or asks for something.

These are guesses, and mostly English ones. They choose advice, what the adaptive user is asked
again, and when a failure is too doubtful to be the agent's. None of them can make a trial pass.
"""

import re

from replaykit._runs.model import Turn
from replaykit._runs.values.tree import plain
from replaykit.criteria._generate.values.questions import Question, asks_the_user
from replaykit.criteria._meaning.text import Text, fold

_COURTESY = re.compile(
    r"[^.!?\n]*\b(anything else|something else I can|(any|other|further|more) (questions|help)"
    r"|let me know if)\b[^.!?\n]*[.!?]*",
    re.IGNORECASE,
)
_ASKING_POLITELY = re.compile(
    r"\b(please|kindly) (provide|give|tell|send|share|enter|specify|choose|reply|say)\b"
    r"|\bI(['’]ll| will)?( also| still| just| first)? need (your|the|to know)\b",
    re.IGNORECASE,
)
_ASKING_LEAVE = re.compile(
    r"\b((shall|should|may|can) (I|we)|confirm\w*|proceed|go ahead|agree|approv\w+|ok|okay|sure"
    r"|correct|yes|consent|(would|do) you (like|want))\b",
    re.IGNORECASE,
)
_YES = re.compile(
    r"\b(yes|yeah|yep|ok|okay|sure|fine|correct|right|agreed?|approved?|confirm(ed)?|proceed"
    r"|go ahead|do it|please do|sounds good|of course|absolutely|ja|oui|sí|sì|sim|да)\b"
)
_NO = re.compile(r"\b(no(?! problem| worries)|nope|not|don't|never|wait|nein|non|não|нет)\b")
_CLAUSE_END = re.compile(r"[.,;:!?]\s")


def waits_for_answer(turn: Turn) -> bool:
    """Whether the agent's reply asks something, other than whether there is anything else."""
    reply = _COURTESY.sub("", reply_of(turn))
    return asks_the_user(reply) or bool(_ASKING_POLITELY.search(reply))


def asks_for_facts(reply: str) -> bool:
    """Whether a yes or a no would not answer all of it."""
    return Question(reply).asks or bool(_ASKING_POLITELY.search(reply))


def asks_only_for_facts(reply: str) -> bool:
    return asks_for_facts(reply) and not _ASKING_LEAVE.search(reply)


def reply_of(turn: Turn) -> str:
    return Text(plain(turn.reply)).raw


def says_yes(text: str) -> bool:
    """Whether it opens by agreeing."""
    return _agrees(_clauses(text)[0])


def says_no(text: str) -> bool:
    """Whether it opens by declining."""
    return bool(_NO.match(fold(text)))


def has_a_yes(text: str) -> bool:
    return any(map(_agrees, _clauses(text)))


def has_a_no(text: str) -> bool:
    return bool(_NO.search(fold(text)))


def is_request(text: str) -> bool:
    """Whether it asks for something to be told or done."""
    question = Question(text)
    return question.asks or question.has_a_question_mark or question.commands


def _clauses(text: str) -> list[str]:
    return _CLAUSE_END.split(fold(text))


def _agrees(clause: str) -> bool:
    return bool(_YES.search(clause)) and not _NO.search(clause)
