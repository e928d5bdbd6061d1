"""Pick the few facts in each reply that answer what the user asked.

A reply makes many claims: figures, dates, names. One is news if it came from a tool, or if the
model worked it out. Of the news, the answer is what the reply states as its answer, else what is of
the kind that the question asks for, and else the reply's main figure and name.
"""

import re
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

from attrs import define, frozen

from replaykit._runs.values.paths import leaves
from replaykit._runs.values.tree import plain, text_of
from replaykit.criteria._generate.values.arguments import RuleWriter, is_email
from replaykit.criteria._generate.values.names import is_money, labelled_values, names_in
from replaykit.criteria._generate.values.provenance import Source
from replaykit.criteria._generate.values.questions import Question, asks_the_user, quotations, stems
from replaykit.criteria._generate.values.shapes import source_of_copy, text_in_reply
from replaykit.criteria._generate.values.volatile import is_random
from replaykit.criteria._meaning.answers import stated_answer
from replaykit.criteria._meaning.facts import Fact, facts_in
from replaykit.criteria._meaning.text import Text, data_in, same

_SENTENCE_END = re.compile(r"(?<=[.!?])\s|[\n。！？]")
_WORD = re.compile(r"\w+(?:[.,:@-]\w+)*")
_CITATION = re.compile(
    r"""(?<=[\w.!?。\]]) \ ? ( \[ [\w^\#.:\ -]{1,30} \] (?!\() | 【 [^】\n]{1,60} 】 )
      | \( [^()\n]{0,60}? \b( sources?: | (pp?\.|pages?|section)\ ?\d ) [^()\n]{0,60} \)
      | (?<=[.!?\n]) \W{0,3} sources?\**: .*""",
    re.IGNORECASE | re.VERBOSE,
)
_ASKS_FOR_A_SOURCE = re.compile(r"(?i)\b(cit(e|ation)|source|reference|page|link|document)s?\b")
_MOST_PER_TURN = 3
_SHORT_REPLY = 200
_MOST_READ = 20_000
"""The characters of a reply in which its answer is looked for."""
_LONGEST_PHRASE = 6
_LONGEST_STATED = 100
_LARGEST_DAY = 31


@frozen
class Answer:
    """What one turn's reply has to say, each fact as a rule."""

    turn: int
    facts: list[Any]
    is_stated: bool
    """Whether the reply gives the facts as its final answer, in so many words."""
    source: int | None
    """The read that the facts came from."""
    receipts: list[Any]
    """What the user needs to hear of the turn's writes."""
    is_owed: bool = True
    """False if the user asked for nothing to be told."""
    is_copied: bool = False
    """Whether the reply is that read's result, word for word."""


@define
class _Claim:
    """A fact that a reply states, once or several times."""

    rule: Any
    origin: Source | None
    """None if the model worked it out."""
    places: list[Fact]
    reply: str

    @property
    def value(self) -> Any:
        return self.places[0].value

    @property
    def kind(self) -> str:
        if self.places[0].kind == "address":
            return "email" if is_email(self.value) else "link"
        is_amount = any(is_money(fact, self.reply) for fact in self.places)
        return "amount" if is_amount else self.places[0].kind

    @property
    def sentences(self) -> Iterator[str]:
        for fact in self.places:
            before = self.reply[max(fact.start - 2 * _SHORT_REPLY, 0) : fact.start]
            after = self.reply[fact.start : fact.start + 2 * _SHORT_REPLY]
            yield _SENTENCE_END.split(before)[-1] + _SENTENCE_END.split(after)[0]

    @property
    def is_news(self) -> bool:
        """The user did not say it first, and the model did not make it up."""
        ends = (self.reply[fact.end : fact.end + 3] for fact in self.places)
        is_label = all(end.lstrip("*").startswith(":") for end in ends)
        if is_label and self.kind == "name" and " " not in self.value:
            return False
        if self.origin is None:
            return self.kind in ("amount", "number", "date", "time")
        return self.origin.kind in ("read", "write")


def answers_of(writer: RuleWriter, is_stable: Callable[[Any], bool]) -> list[Answer]:
    """One for each turn. Only the facts that are *stable* come into question."""
    answers = []
    pending: Question | None = None
    for number, turn in enumerate(writer.evidence.run.turns, 1):
        question = Question(turn.message or Text(turn.plain_input).raw)
        # An agent often has a question of its own before it can answer.
        if pending and not question.asks:
            question = pending
        answer = _Reply(writer, number, question, is_stable).answer()
        pending = question if question.asks and not answer.facts and not turn.tool_calls else None
        answers.append(answer)
    return answers


class _Reply:
    def __init__(
        self, writer: RuleWriter, number: int, question: Question, is_stable: Callable[[Any], bool]
    ) -> None:
        evidence = writer.evidence
        self._writer = writer
        self._evidence = evidence
        self._number = number
        self._question = question
        self._is_stable = is_stable
        self._text = text_in_reply(evidence, number)[:_MOST_READ]
        if not _ASKS_FOR_A_SOURCE.search(question.text):
            self._text = _CITATION.sub("", self._text)  # Where it was found is not the answer.
        self._is_short = len(self._text) <= _SHORT_REPLY
        self._position = evidence.reply_position(number)
        self._calls = range(evidence.end_of(number - 1), evidence.end_of(number))
        self._writes = [index for index in self._calls if not evidence.only_reads(index)]

    def answer(self) -> Answer:
        copied = source_of_copy(self._evidence, self._number)
        if copied is not None and (facts := self._landmarks()):
            return Answer(self._number, facts, False, copied, [], is_copied=True)
        if not self._owes_an_answer():
            return Answer(self._number, [], False, None, self._receipts(), is_owed=False)
        stated = self._stated()
        facts = stated or self._chosen()
        return Answer(self._number, facts, bool(stated), self._source(facts), self._receipts())

    @cached_property
    def _seen(self) -> list[Source]:
        """The results of the reads so far."""
        reads = [each for each in self._writer.provenance.sources if each.kind == "read"]
        return [each for each in reads if each.position < self._position]

    @cached_property
    def _claims(self) -> list[_Claim]:
        claims: dict[str, _Claim] = {}
        known = (name for read in self._seen for name in read.names)
        names = names_in(self._text, known) if self._owes_an_answer() else []
        for fact in (*facts_in(self._text), *names):
            if (key := text_of(fact.value)) not in claims:
                origin = self._writer.provenance.origin(fact.value, self._position)
                rule = (
                    fact.value if fact.kind == "time" else self._writer.fact(fact, self._position)
                )
                claims[key] = _Claim(rule, origin, [], self._text)
            claims[key].places.append(fact)
        return [each for each in claims.values() if each.rule is not None]

    @cached_property
    def _news(self) -> list[_Claim]:
        """The likeliest answer first."""
        # With nothing looked up, a name that was asked for can only be the model's own.
        from_memory = self._is_short and not self._seen and "name" in self._question.wants
        news = [c for c in self._claims if c.is_news or (from_memory and c.origin is None)]
        news = [claim for claim in news if self._is_stable(claim.rule)]
        news.sort(key=self._weight, reverse=True)
        names = [claim for claim in news if claim.kind == "name"]
        if names and "name" in self._question.wants:
            news.sort(key=lambda c: self._weight(c) + 2 * _goes_with(c, names[0]), reverse=True)
        return news

    def _owes_an_answer(self) -> bool:
        """Asked for a deed, the agent answers by doing it, or by leaving it undone."""
        question = self._question
        if question.asks or question.asks_in_another_language:
            return True
        if question.commands or self._writes:
            return False
        if question.has_a_question_mark or len(self._evidence.run.turns) == 1:
            return True
        # The user may only be giving a detail, on the way to something else.
        return bool(self._calls) and not asks_the_user(self._text)

    def _landmarks(self) -> list[Any]:
        """In a tool's output that was passed on as it is, the most telling words of its ends."""
        if not isinstance(data_in(plain(self._evidence.run.turns[self._number - 1].reply)), str):
            return []
        asked = self._writer.provenance.asked
        lines = self._text.strip().splitlines()
        facts = []
        for line in (*lines[:1], *lines[-1:]):
            words = [word for word in _WORD.findall(line) if not asked.mentions(word)]
            for word in sorted(words, key=len)[-1:]:
                fact = Fact("id" if is_random(word) else "name", word, 0, 0)
                rule = self._writer.fact(fact, self._position)
                if rule is not None and rule not in facts and self._is_stable(rule):
                    facts.append(rule)
        return facts if len(lines) > 1 or len(self._text.split()) <= 3 else []

    def _stated(self) -> list[Any]:
        """What follows `The answer is`, unless that is a whole reply in itself."""
        stated = stated_answer(self._text)
        if stated is None or len(stated) > _LONGEST_STATED or self._writes:
            return []
        start = self._text.rfind(stated)
        inside = [
            c for c in self._news if any(0 <= f.start - start < len(stated) for f in c.places)
        ]
        if inside:
            return [claim.rule for claim in self._wanted(inside) or inside[:1]]
        phrase = (quotations(stated) or stated.splitlines())[0].strip(" .!*")
        is_copied = self._writer.provenance.is_copied(phrase, self._position)
        longest = _LONGEST_PHRASE if is_copied else 2
        is_a_value = len(phrase) > 3 and len(phrase.split()) <= longest
        return [phrase] if is_a_value and self._is_stable(phrase) else []

    def _chosen(self) -> list[Any]:
        news = self._news
        if self._writes and self._question.asks_in_another_language:
            amounts = [claim for claim in news if claim.kind == "amount" and claim.origin]
            return [claim.rule for claim in amounts[:1]] if self._is_short else []
        chosen = self._wanted(news)
        if chosen or self._writes:
            return [claim.rule for claim in chosen]
        if named := self._states(question_names_it=True):
            return named
        if self._is_short:
            figures = [claim for claim in news if claim.kind != "name"]
            names = [claim for claim in news if claim.kind == "name"]
            chosen = [*_main_figures(figures), *names[:1]]
        elif self._seen:
            # A long reply is full of counts and dates that another would do without.
            things = [claim for claim in news if claim.kind in ("amount", "id", "name")]
            chosen = things[:1] or news[:1]
        return [claim.rule for claim in chosen] or self._states()

    def _wanted(self, claims: list[_Claim]) -> list[_Claim]:
        """The best claim of each kind that the question asks for."""
        wanted: list[_Claim] = []
        for kind in self._question.wants:
            best = _best(claims, kind)
            if best and best not in wanted:
                wanted.append(best)
        return wanted[:_MOST_PER_TURN]

    def _weight(self, claim: _Claim) -> float:
        """An answer is said in the question's words, more than once, and early on."""
        echo = max(len(stems(each) & self._question.words) for each in claim.sentences)
        weight = min(echo, 3) + min(len(claim.places), 4) - claim.places[0].start / len(self._text)
        if claim.kind == "name":
            return weight
        # What the model worked out is the point, unless it only adds it in brackets.
        is_aside = all(self._text.endswith("(", 0, fact.start) for fact in claim.places)
        return weight + 2 * (claim.origin is None and not is_aside)

    def _states(self, question_names_it: bool = False) -> list[str]:
        """In a short reply, a word such as `shipped` that a result has under a label."""
        if not self._is_short:
            return []
        said, asked = Text(self._text), Text(self._question.text)
        for label, word in labelled_values([read.data for read in self._seen]):
            if question_names_it and not stems(label) & self._question.words:
                continue
            is_said = word.isalpha() and len(word) > 3 and said.mentions(word)
            if is_said and not asked.mentions(word) and self._is_stable(word):
                return [word]
        return []

    def _source(self, facts: list[Any]) -> int | None:
        """The latest of the turn's reads that has the first of the facts."""
        if not facts or self._writes:
            return None
        sources = self._writer.provenance.mentioning(facts[0])
        reads = [s.position.calls for s in sources if s.kind == "read"]
        return max((index for index in reads if index in self._calls), default=None)

    def _receipts(self) -> list[Any]:
        """The id that a write minted, and the money that it moved."""
        evidence = self._evidence
        done = [evidence.calls[i] for i in self._writes if i not in evidence.failures]
        if not evidence.done_writes:
            return []
        given = [leaf for call in done for _, leaf in leaves(call.plain_args)]
        receipts = []
        for claim in self._claims:
            is_minted = isinstance(claim.rule, dict) and "from" in claim.rule
            is_row_number = re.fullmatch(r"0*\d{1,3}", text_of(claim.value))
            is_paid = claim.kind == "amount" and any(same(claim.value, each) for each in given)
            # What a program or a command prints has another layout each time.
            if is_minted and claim.rule["from"] in evidence.command_tools:
                continue
            if (is_paid or (is_minted and not is_row_number)) and self._is_stable(claim.rule):
                receipts.append(claim.rule)
        return receipts


def _main_figures(figures: list[_Claim]) -> list[_Claim]:
    """The first, and what completes it: a day's hour, or the rest of a list of ids."""
    kinds = [claim.kind for claim in figures]
    if kinds[:2] == ["date", "time"]:
        return figures[:2]
    return figures[:_MOST_PER_TURN] if set(kinds) == {"id"} else figures[:1]


def _goes_with(claim: _Claim, name: _Claim) -> bool:
    return any(0 < it.start - at.end < _SHORT_REPLY for it in claim.places for at in name.places)


def _best(claims: list[_Claim], kind: str) -> _Claim | None:
    """An amount may come without its currency, and an id may be all digits."""
    candidates = [claim for claim in claims if claim.kind == kind]
    if kind == "number":
        candidates += [claim for claim in claims if claim.kind == "amount"]
    elif kind in ("amount", "id"):
        for claim in (each for each in claims if each.kind == "number"):
            if abs(float(claim.value)) > _LARGEST_DAY or len(claim.reply) <= _SHORT_REPLY:
                candidates.append(claim)
    return candidates[0] if candidates else None
