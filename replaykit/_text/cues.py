"""What the wording of a message hints at: that it asks something, agrees, or gives an order.

These are guesses, and mostly English ones. They choose which facts of a reply are checked, which
writes wait for consent, and what the adaptive user is asked again.
"""

import re
from functools import cached_property

from attrs import frozen

from replaykit._run.model import Turn
from replaykit._text import vocabulary
from replaykit._text.facts import Text, fold, spoken

_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|[\n。！？]+")
_QUOTED = re.compile(r"""(?<!\w)'[^'\n]+'(?!\w)|"[^"\n]+\"""")
_QUESTION_MARK = re.compile(r"[?？؟](?!\w+=)")
_ENGLISH = re.compile(r"\b(the|and|for|from|it|my|on|please|that|this|to|what|with|you|find)\b")
_ASKING = re.compile(
    r"""(^|[,;:] \s*|\b(and|also|but|so)\ ) (what|which|who|whom|whose|when|where|how)\b
      | \b(tell|give|show|get|send)\ (me|us)\b | \blet\ (me|us)\ know | \b(to|wondering)\ know\b
      | \b(recommend|suggest|calculate|summari[sz]e|look\ up|find\ out)\b""",
    re.VERBOSE,
)
_COMMAND = re.compile(
    r"""(?: ^ | [,;:]\ ? | \b(?:and|then|please|you|to|so|also|just)\ | \b(?=\w+\ (?:an?|all)\ ) )
        (?=([a-z]+)\ (?!of\b|is\b|was\b))""",
    re.VERBOSE,
)
_CONDITIONAL = re.compile(r"if [^,]+, ")
# The user who wants the best price wants to hear whose it is.
_SUPERLATIVE = re.compile(r"\b(best|top|(high|low|cheap|larg|small)(er|est))[ -]\w+")
_WHEN = r"when|wann|wanneer|cuándo|quand|quando|когда|\w*(いつ|什么时候)\w*"
# What an answer must contain, by the words that ask for it.
_WANTS = {
    "amount": r"how much(?! time)|(amount|balance|cost|expense|fee|price|sum|total)s?|owe|spend\w*",
    "number": r"how (many|long|old|far|late|often|big)|number of|count|ratings?|scores?|percent",
    "date": rf"{_WHEN}|what (day|date)|date|deadline",
    "time": rf"{_WHEN}|what time|how much time|hours",
    "link": r"links?|urls?|website",
    "email": r"e-?mail address(es)?|e-?mails? of|contact",
    "id": r"ids?|code|reference|\w+ number(?! of)",
    "name": r"who|whom|which|where|names?|recommend|suggest",
}


@frozen(slots=False)
class Question:
    """A user's message, read for what it asks. Outside English, only its question mark tells."""

    text: str

    @cached_property
    def _sentences(self) -> list[str]:
        return [fold(each) for each in _SENTENCE_END.split(_QUOTED.sub("…", self.text))]

    @cached_property
    def _asking(self) -> str:
        """The sentences that ask for information."""
        return " ".join(filter(_ASKING.search, self._sentences))

    @property
    def asks(self) -> bool:
        """Whether it asks for information in so many words. A yes or a no does not count."""
        return bool(self._asking)

    @property
    def has_a_question_mark(self) -> bool:
        return bool(_QUESTION_MARK.search(self.text))

    @property
    def commands(self) -> bool:
        """Whether it asks for something to be changed."""
        verbs = (verb for each in self._sentences for verb in _COMMAND.findall(each))
        return not vocabulary.WRITE_VERBS.isdisjoint(verbs) or any(
            map(_CONDITIONAL.match, self._sentences)
        )

    @cached_property
    def wants(self) -> list[str]:
        """The kinds of fact that would answer it, such as `amount` for "how much"."""
        asking = self._asking or " ".join(self._sentences)
        if re.search(r"\b(which|who|recommend|suggest|name)\b", asking):
            asking = _SUPERLATIVE.sub("", asking)
        return [kind for kind, words in _WANTS.items() if re.search(rf"\b({words})\b", asking)]

    @cached_property
    def words(self) -> set[str]:
        """The stems of the words in which it asks."""
        return stems(self._asking or self.text)


def is_english(folded: str) -> bool:
    """Check whether a folded text has one of the commonest English words."""
    return bool(_ENGLISH.search(folded))


def is_request(text: str) -> bool:
    """Check whether a message asks for something to be told or done."""
    question = Question(text)
    return question.asks or question.has_a_question_mark or question.commands


def quotations(text: str) -> list[str]:
    """Return what a text has in quotes."""
    return list(dict.fromkeys(each[1:-1] for each in _QUOTED.findall(text)))


def stems(text: str) -> set[str]:
    """Return the beginnings of a text's longer words, so that `rating` meets `rated`."""
    return {word[:4] for word in re.findall(r"[^\W\d_]{4,}", text.casefold())}


# Whether the agent asks, and whether the user agrees

_LONGEST_YES = 8
"""With more words, a message that opens with a yes is rather a new request."""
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
_CLAUSE_END = re.compile(r"[.,;:!?]\s")


def reply_of(turn: Turn) -> str:
    """Return all the text in a turn's reply."""
    return Text(spoken(turn)).raw


def is_consent(reply: str, answer: str) -> bool:
    """Check whether the user's *answer* is what the agent's *reply* had been waiting for.

    There are endless ways to ask and few to agree, so a short yes is proof enough of a question.
    So is a short answer that the reply dictated, as in "Type DELETE to go on".
    """
    if asks_the_user(reply):
        return True
    is_dictated = Text(reply).mentions(answer.strip(".!。'\" "))
    return len(answer.split()) <= _LONGEST_YES and (says_yes(answer) or is_dictated)


def asks_the_user(reply: str) -> bool:
    """Check whether a reply has a question, or a request to confirm."""
    return bool(_QUESTION_MARK.search(reply) or vocabulary.ASKING_TO_CONFIRM.search(reply))


def waits_for_answer(turn: Turn) -> bool:
    """Check whether a turn's reply asks something, other than whether there is anything else."""
    reply = _COURTESY.sub("", reply_of(turn))
    return asks_the_user(reply) or bool(_ASKING_POLITELY.search(reply))


def asks_for_facts(reply: str) -> bool:
    """Check whether a reply asks for more than a yes or a no."""
    return Question(reply).asks or bool(_ASKING_POLITELY.search(reply))


def asks_only_for_facts(reply: str) -> bool:
    """Check whether a reply asks for information, and not for permission as well."""
    return asks_for_facts(reply) and not _ASKING_LEAVE.search(reply)


def says_yes(text: str) -> bool:
    """Check whether a message opens by agreeing."""
    return _agrees(_clauses(text)[0])


def says_no(text: str) -> bool:
    """Check whether a message opens by declining."""
    return bool(vocabulary.REFUSAL.match(fold(text)))


def has_a_yes(text: str) -> bool:
    """Check whether any clause of a message agrees."""
    return any(map(_agrees, _clauses(text)))


def has_a_no(text: str) -> bool:
    """Check whether a message declines or denies anything."""
    return bool(vocabulary.REFUSAL.search(fold(text)))


def _clauses(text: str) -> list[str]:
    return _CLAUSE_END.split(fold(text))


def _agrees(clause: str) -> bool:
    return bool(vocabulary.AGREEMENT.search(clause)) and not vocabulary.REFUSAL.search(clause)
