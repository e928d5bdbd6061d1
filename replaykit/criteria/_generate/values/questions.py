"""What a user's message asks for: to be told something, or to have something done.

In English, its words also show what kind of fact would answer it. In other languages there is
little but the question mark to go by.
"""

import re
from functools import cached_property

from attrs import frozen

from replaykit.criteria._generate.values.cues import is_english, is_write_verb
from replaykit.criteria._meaning.text import fold

_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|[\n。！？]+")
_QUOTED = re.compile(r"""(?<!\w)'[^'\n]+'(?!\w)|"[^"\n]+\"""")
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
# The user who wants the best price wants to hear whose it is.
_SUPERLATIVE = re.compile(r"\b(best|top|(high|low|cheap|larg|small)(er|est))[ -]\w+")
_QUESTION_MARK = re.compile(r"[?？؟](?!\w+=)")
_ASKING_FOR_CONSENT = re.compile(r"(?i)\b(confirm|let me know|your (approval|permission))\b")
_YES = re.compile(
    r"""\W* (please\W+)? (
        ( y | yes | yeah | yep | yup | ok | okay | sure | fine | correct | agreed? | approved?
        | confirm\w* | proceed | continue | absolutely | go\ (ahead|on|for\ it) | do\ (it|so|that)
        | do\W*$ | (sounds|looks)\ good | that('s|\ is)\ (fine|ok|okay|right|correct)
        | i\ (agree|accept|approve|confirm)
        | ja | jawohl | gerne? | einverstanden | bestätig\w* | akkoord
        | sí | si(?=\s*([,.!]|$)) | sì | sim | vale | claro | adelante | de\ acuerdo | va\ bene
        | oui | d'accord | tak | да | хорошо | evet | tamam | نعم | موافق | כן | हाँ | हां | 네 | 예
        ) (?!\w)
      | はい | ええ | お願いします | 是的 | 好的 | 可以 | 确认 | 確認 | [是好对]\W*$ )""",
    re.VERBOSE,
)
_LONGEST_YES = 8
"""With more words, a message that opens with a yes is rather a new request."""
# A request to confirm, but not a report that something is confirmed. Japanese asks with no mark.
_ASKING_IN_OTHER_WORDS = re.compile(
    r"""\b( bestätigen | bestätige | confirme[sz]? | confirmar | confirmer | confermi | confermare
          | bevestig | potwierdź | подтвердите )\b
      | (です|ます|ません|でしょう)か(。|$) | 请确认 | 請確認""",
    re.VERBOSE,
)
_CONDITIONAL = re.compile(r"if [^,]+, ")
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
    text: str

    @cached_property
    def _sentences(self) -> list[str]:
        return [fold(each) for each in _SENTENCE_END.split(_QUOTED.sub("…", self.text))]

    @cached_property
    def _asking(self) -> str:
        return " ".join(filter(_ASKING.search, self._sentences))

    @property
    def asks(self) -> bool:
        """Whether it asks for information in so many words. A yes or a no does not count."""
        return bool(self._asking)

    @property
    def asks_in_another_language(self) -> bool:
        return self.has_a_question_mark and not self.asks and not is_english(fold(self.text))

    @property
    def has_a_question_mark(self) -> bool:
        return bool(_QUESTION_MARK.search(self.text))

    @property
    def only_asks(self) -> bool:
        """Whether it is a request for information from its first sentence to its last."""
        sentences = list(filter(None, self._sentences))
        return bool(sentences) and all(map(_ASKING.match, sentences)) and not self.commands

    @property
    def commands(self) -> bool:
        """Whether it asks for something to be changed."""
        verbs = (verb for each in self._sentences for verb in _COMMAND.findall(each))
        return any(map(is_write_verb, verbs)) or any(map(_CONDITIONAL.match, self._sentences))

    @cached_property
    def wants(self) -> list[str]:
        asking = self._asking or " ".join(self._sentences)
        if re.search(r"\b(which|who|recommend|suggest|name)\b", asking):
            asking = _SUPERLATIVE.sub("", asking)
        return [kind for kind, words in _WANTS.items() if re.search(rf"\b({words})\b", asking)]

    @cached_property
    def words(self) -> set[str]:
        return stems(self._asking or self.text)


def asks_the_user(reply: str) -> bool:
    """Whether an agent's reply waits for an answer."""
    return bool(_QUESTION_MARK.search(reply) or _ASKING_FOR_CONSENT.search(reply))


def is_consent(reply: str, answer: str) -> bool:
    """Whether the user's *answer* is what the agent's *reply* had been waiting for.

    There are endless ways to ask and few to agree, so a short yes is proof enough of a question.
    """
    if asks_the_user(reply) or _ASKING_IN_OTHER_WORDS.search(fold(reply)):
        return True
    said = fold(answer)
    if _YES.match(said) and len(said.split()) <= _LONGEST_YES:
        return True
    return _is_dictated(said.strip(".!。'\" "), reply)


def _is_dictated(said: str, reply: str) -> bool:
    """Whether a reply sets those very words apart, as in `Type DELETE to go on`."""
    if not said:
        return False
    in_capitals = re.findall(r"\b[A-Z]{2,}(?: [A-Z]{2,})*\b", reply)
    marked = re.findall(r"""["'“„«「`*]([^"'“”«»「」`*\n]+)(?=["'“”»」`*])""", reply)
    return said in map(fold, [*in_capitals, *marked])


def quotations(text: str) -> list[str]:
    """What a text has in quotes."""
    return list(dict.fromkeys(each[1:-1] for each in _QUOTED.findall(text)))


def stems(text: str) -> set[str]:
    """The beginnings of the longer words, so that `rating` meets `rated`."""
    return {word[:4] for word in re.findall(r"[^\W\d_]{4,}", text.casefold())}
