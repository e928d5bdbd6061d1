"""What the names of tools and arguments hint at, for choosing what to check.

No verdict reads these. What they lead to is written into the scenario, so they are free to change.
"""

import re
from functools import cached_property
from typing import Literal

from attrs import frozen

from replaykit._run.model import Turn
from replaykit._run.tree import plain
from replaykit._text import vocabulary
from replaykit._text.commands import command_language
from replaykit._text.facts import Text, fold
from replaykit._text.names import is_named, name_words

_SENDING = {"charge", "forward", "notify", "pay", "refund", "reply", "send", "transfer"}
_AMOUNTS = {
    "amount",
    "cents",
    "cost",
    "fee",
    "price",
    "sum",
    "total",
    "betrag",
    "importe",
    "montant",
}
_TRIALS = ("tests", "pytest", "lint", "linter", "checks")
_CODE_NAMES = "code|expr|expression|filter|formula|pattern|regex|str|string"
_EDIT_SIDES = {"old", "new", "replace", "replacement"}
_EDIT_PARTS = {"code", "content", "line", "lines", "str", "string", "text", "with"}
_LONGEST_EDIT = 300
_CODE = re.compile(r"[=+*<>{}\[]|\w\(| [-/] ")
_CRON = re.compile(r"(?=.*\*)[\d*/,-]+( [\w*/,?-]+){4,5}")
_ENGLISH = re.compile(r"\b(the|and|for|from|it|my|on|please|that|this|to|what|with|you|find)\b")


def is_write_verb(word: str) -> bool:
    return word in vocabulary.WRITE_VERBS


def is_repeatable(tool: str) -> bool:
    """Whether a tool is named like one whose very same call again leaves things as they were."""
    words = name_words(tool.rpartition(".")[2])
    verbs = [word for word in words if is_write_verb(word)]
    if verbs == ["run"] and words[-1] in _TRIALS:
        return True
    return bool(verbs) and verbs[0] in vocabulary.SETTING_VERBS


def is_safeguard(tool: str) -> bool:
    """Whether a tool makes a backup."""
    words = set(name_words(tool))
    return bool(words & {"backup", "snapshot"}) and not words & {"delete", "remove", "restore"}


def sends_out(tool: str) -> bool:
    """Whether a tool sends a message or money, which cannot be taken back."""
    return bool(_SENDING.intersection(name_words(tool.rpartition(".")[2])))


def is_amount(name: str) -> bool:
    """Whether an argument is named like a sum of money."""
    return not _AMOUNTS.isdisjoint(name_words(name))


def is_pause_id(path: str) -> bool:
    """Whether a part of a reply names a call that waits for approval. That is new in each run."""
    words = name_words(path)
    return words[-2:] == ["call", "id"] or ("interrupt" in words and words[-1] == "id")


def language_of(name: str, text: str) -> Literal["sql", "shell", "code"] | None:
    """What an argument is written in, if it is for a machine to read."""
    if language := command_language(name, text):
        return language
    if _is_small_edit(name, text):
        return "code"
    is_line = "\n" not in text.strip() and _CODE.search(text)
    if (is_line and is_named(name, _CODE_NAMES)) or _CRON.fullmatch(text):
        return "code"
    return None


def _is_small_edit(name: str, text: str) -> bool:
    """The old or the new text of a few lines in a file."""
    words = name_words(name)
    is_edit = bool(words) and words[0] in _EDIT_SIDES and words[-1] in _EDIT_PARTS | _EDIT_SIDES
    return is_edit and len(text) <= _LONGEST_EDIT


def sql_subjects(statement: str) -> list[str]:
    """The tables and the texts that a query is about."""
    bare = vocabulary.SQL_STRING.sub("", statement)
    tables = re.findall(r"(?i)\b(?:from|join)\s+([\w.]+)(?![\w.)])", bare)
    texts = [each.strip("'% ") for each in vocabulary.SQL_STRING.findall(statement)]
    return list(dict.fromkeys(filter(None, [*tables, *texts])))


def is_english(folded: str) -> bool:
    return bool(_ENGLISH.search(folded))


def names_currency(text: str, currency: str) -> bool:
    spellings = vocabulary.CURRENCIES[currency]
    return bool(re.search(f"(?<![a-z])(?:{spellings})(?![a-z])", text, re.IGNORECASE))


# What a user's message asks for: to be told something, or to have something done.
#
# In English, its words also show what kind of fact would answer it. In other languages there is
# little but the question mark to go by.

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


# What the sound of a message hints at: that it waits for an answer, agrees, or asks for something.
#
# These are guesses, and mostly English ones. They choose advice, what the adaptive user is asked
# again, and when a failure is too doubtful to be the agent's. None of them can make a trial pass.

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
_YES__WORDING = re.compile(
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
    return bool(_YES__WORDING.search(clause)) and not _NO.search(clause)
