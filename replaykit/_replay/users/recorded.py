"""Hold a simulated user's words to the recorded user's.

Two things are checked of each message that a model writes: that it gives no id, amount or address
which the user never gave, and that it conveys the recorded messages which it claims to cover. An
id has to be spelt exactly as it was, because the agent will pass on what it is given.
"""

import re
from collections.abc import Iterable

from attrs import frozen

from replaykit._replay.users.wording import asks_for_facts, has_a_no, has_a_yes, says_no, says_yes
from replaykit.criteria._generate.values.questions import stems
from replaykit.criteria._meaning.facts import Fact, facts_in
from replaykit.criteria._meaning.text import Text, fold

_SPELT_OUT = re.compile(
    r"\b(three|four|five|six|seven|eight|nine|ten|eleven|twelve|(thir|four|fif|six|seven|eigh|nine)"
    r"teen|(twen|thir|for|fif|six|seven|eigh|nine)ty|hundred|thousand|million)\b"
    r"|\b(one|two)(?= (dollar|euro|pound|cent))|\S+ at \S+ dot \w+",
    re.IGNORECASE,
)
_LIST_NUMBER = re.compile(r"^\W*(\d{1,2})[.)] ", re.MULTILINE)
_CODE = re.compile(r"\b[A-Z]{4,}\b")
_COMMON_WORDS = stems("please thanks that this with have would like could want need your there")


@frozen
class Recorded:
    """One message of the recorded user, with this trial's ids in place of the golden's."""

    number: int
    text: str
    in_reply_to: str
    """What the recorded agent had just said."""
    used: tuple[str, ...]
    """Its words that the recorded agent passed on to a tool, such as a name."""
    is_text: bool
    """False if the turn had only other inputs, such as a click. `text` then shows those."""

    @property
    def is_consent(self) -> bool:
        return says_yes(self.text) and not self._gives_facts

    @property
    def is_refusal(self) -> bool:
        return says_no(self.text) and not self._gives_facts

    @property
    def _gives_facts(self) -> bool:
        """In "Sure, it is A-1001", the first word is only good manners."""
        return bool(facts_in(self.text) or self.used) and asks_for_facts(self.in_reply_to)


def invented(text: str, sources: Iterable[str]) -> list[str]:
    """The ids, amounts, dates and addresses in a text that none of the sources has."""
    known = _Known(sources)
    found = [text[fact.start : fact.end] for fact in facts_in(text) if not known.has(fact)]
    for match in (*_SPELT_OUT.finditer(text), *_CODE.finditer(text)):
        if not known.has_words(match[0]) and not any(match[0] in each for each in found):
            found.append(match[0])
    return found


def left_out(recorded: str, said: Iterable[str]) -> list[str]:
    """The ids, amounts, dates and addresses of a recorded message that have not been said."""
    known = _Known(said)
    return [recorded[fact.start : fact.end] for fact in facts_in(recorded) if not known.has(fact)]


def is_word_for_word(recorded: str, text: str) -> bool:
    return fold(recorded).rstrip(".!") == fold(text).rstrip(".!")


def why_not_conveyed(recorded: Recorded, text: str, said_before: Iterable[str]) -> str | None:
    """Why *text* cannot stand for a recorded message. An earlier turn may have given its facts."""
    said, own = [*said_before, text], recorded.text
    missing = left_out(own, said) or [
        each for each in recorded.used if not Text(said).mentions(each)
    ]
    if missing:
        return f"it does not give {', '.join(missing)}"
    if recorded.is_consent:
        return None if has_a_yes(text) else "it does not agree to anything"
    if recorded.is_refusal:
        return None if has_a_no(text) else "it does not decline anything"
    if Text(text).mentions(own.rstrip(".!")):
        return None
    if has_a_no(text) and not has_a_no(own):
        return "it denies something, and the recorded one does not"
    has_its_facts = len(left_out(own, [text])) < len(facts_in(own))
    if has_its_facts or any(map(Text(text).mentions, recorded.used)):
        return None
    if (stems(own) & stems(text)) - _COMMON_WORDS:
        return None
    return "it has nothing in common with it"


class _Known:
    """The facts of some texts. The digits of an id are not also a number."""

    def __init__(self, texts: Iterable[str]) -> None:
        texts = list(texts)
        self._text = Text(texts)
        self._facts = {(fact.kind, fact.value) for text in texts for fact in facts_in(text)}
        # The user may choose from the agent's numbered list.
        self._facts |= {("number", int(n)) for text in texts for n in _LIST_NUMBER.findall(text)}
        self._without_digits = Text(re.sub(r"\d", " ", self._text.raw))

    def has(self, fact: Fact) -> bool:
        if (fact.kind, fact.value) in self._facts:
            return True
        if fact.kind == "number":
            return self._without_digits.mentions(fact.value)
        return fact.kind in ("date", "time") and self._text.mentions(fact.value)

    def has_words(self, words: str) -> bool:
        """A small number may be written either way."""
        numbers = Text(words).numbers
        is_known_number = bool(numbers) and all(("number", n) in self._facts for n in numbers)
        return is_known_number or self._text.mentions(words)
