"""Pick the few facts in the replies that answer the question."""

import re
from collections.abc import Callable, Iterator
from typing import Any

from attrs import define

from replaykit._runs.values.paths import leaves
from replaykit._runs.values.tree import Plain, plain, text_of
from replaykit.criteria._generate.arguments import RuleWriter, avoided, in_another_unit, is_email
from replaykit.criteria._generate.names import is_money, names_in
from replaykit.criteria._generate.prose import is_remark
from replaykit.criteria._generate.provenance import Source
from replaykit.criteria._generate.questions import Question, stems
from replaykit.criteria._generate.writes import call_criterion
from replaykit.criteria._meaning.facts import Fact, facts_in
from replaykit.criteria._meaning.text import Text, data_in, same
from replaykit.criteria._rivals import InsteadOf

_SENTENCE_END = re.compile(r"(?<=[.!?])\s|[\n。！？]")
_MOST_PER_TURN = 3
_SHORT_REPLY = 200
_IS_LOOSE = re.compile(r"\.(matches|mentions|includes|optional|one_of)\b")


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
    def sentences(self) -> list[str]:
        return [
            _SENTENCE_END.split(self.reply[: fact.start])[-1]
            + _SENTENCE_END.split(self.reply[fact.start :])[0]
            for fact in self.places
        ]


def answer_facts(writer: RuleWriter, is_stable: Callable[[Any], bool]) -> list[Any]:
    """The rule for each fact. Only those that are *stable* come into question."""
    rules: list[Any] = []
    pending: Question | None = None
    for number, turn in enumerate(writer.evidence.run.turns, 1):
        question = Question(turn.message or Text(turn.plain_input).raw)
        # An agent often has a question of its own before it can answer.
        question = pending if pending and not question.asks else question
        reply = _Reply(writer, number, question, is_stable)
        answers = reply.answers()
        pending = question if question.asks and not answers and not turn.tool_calls else None
        for rule in (*reply.receipts(), *answers):
            if rule not in rules:
                rules.append(rule)
    return rules


def contradictions(writer: RuleWriter, answers: list[Any]) -> list[Any]:
    """What no reply may say: an answer in another unit, or a write's day, hour or address amiss."""
    evidence = writer.evidence
    rules = [call_criterion(writer, index).args for index in evidence.done_writes]
    fixed = Text([leaf for path, leaf in leaves(rules) if not _IS_LOOSE.search(path)])
    # The first of each kind only: another reply may give the start and leave out the end.
    details = {
        fact.kind: fact.value
        for fact in reversed(facts_in(evidence.replies.raw))
        if (fact.kind in ("date", "time") or is_email(fact.value)) and fixed.mentions(fact.value)
    }
    wrong = [{"instead_of": each} for each in details.values() if InsteadOf.parse(each)]
    wrong += in_another_unit(answers, evidence.replies.raw, writer.provenance.unseen_currencies)
    return avoided(wrong, evidence.replies, evidence)


class _Reply:
    def __init__(
        self, writer: RuleWriter, number: int, question: Question, is_stable: Callable[[Any], bool]
    ) -> None:
        evidence, provenance = writer.evidence, writer.provenance
        self._evidence = evidence
        turn = evidence.run.turns[number - 1]
        self._number = number
        self._text = _sentences_in(plain(turn.reply))
        self._question = question
        self._is_stable = is_stable
        self._has_written = not all(map(evidence.only_reads, evidence.calls_to(None)))
        self._arguments = [
            leaf for _, leaf in leaves([call.plain_args for call in turn.tool_calls])
        ]
        position = evidence.reply_position(number)
        self._seen = [
            s.data for s in provenance.sources if s.kind == "read" and s.position < position
        ]
        claims: dict[str, _Claim] = {}
        for fact in (*facts_in(self._text), *names_in(self._text, self._seen)):
            if (key := text_of(fact.value)) not in claims:
                origin = provenance.origin(fact.value, position)
                rule = fact.value if fact.kind == "time" else writer.fact(fact, position)
                claims[key] = _Claim(rule, origin, [], self._text)
            claims[key].places.append(fact)
        self._claims = [each for each in claims.values() if each.rule is not None]

    def receipts(self) -> Iterator[Any]:
        """What the user needs to hear of a write: the id that it minted, and the money it moved."""
        calls = self._evidence.calls
        done = [calls[i] for i in self._evidence.done_writes if calls[i].turn == self._number]
        given = [leaf for call in done for _, leaf in leaves(call.plain_args)]
        for claim in self._claims:
            is_minted = isinstance(claim.rule, dict) and "from" in claim.rule
            is_row_number = re.fullmatch(r"0*\d{1,3}", text_of(claim.value))
            is_paid = claim.kind == "amount" and any(same(claim.value, each) for each in given)
            if (is_paid or (is_minted and not is_row_number)) and self._is_stable(claim.rule):
                yield claim.rule

    def answers(self) -> list[Any]:
        question, evidence = self._question, self._evidence
        if self._has_written and question.asks_in_another_language:
            return self._amount()
        # Asked for a deed, the agent answers by doing it, or by leaving it undone.
        if not question.asks and (question.commands or self._has_written):
            return []
        claims = [c for c in self._claims if _is_news(c) and self._is_stable(c.rule)]
        claims.sort(key=self._weight, reverse=True)
        names = [claim for claim in claims if claim.kind == "name"]
        if names and "name" in question.wants:
            claims.sort(key=lambda c: self._weight(c) + 2 * _goes_with(c, names[0]), reverse=True)
        chosen = [best for kind in question.wants if (best := _best(claims, kind))]
        looked_up_last = self._number == max((call.turn for call in evidence.calls), default=1)
        if chosen or self._has_written or not looked_up_last:
            return [claim.rule for claim in chosen[:_MOST_PER_TURN]]
        figures = [claim for claim in claims if claim.kind != "name"]
        if len(self._text) <= _SHORT_REPLY:
            chosen = [*_main_figures(figures), *names[:1]]
        else:  # A long reply is full of counts and dates that another would do without.
            chosen = [c for c in claims if c.kind in ("amount", "id", "name")][:1] or figures[:1]
        return [claim.rule for claim in chosen] or self._states()

    def _amount(self) -> list[Any]:
        """The money that a short reply has from a tool."""
        rules = [c.rule for c in self._claims if c.kind == "amount" and c.origin and _is_news(c)]
        return list(filter(self._is_stable, rules))[:1] if len(self._text) <= _SHORT_REPLY else []

    def _weight(self, claim: _Claim) -> float:
        """An answer is said in the question's words, more than once, and early on."""
        echo = max(len(stems(each) & self._question.words) for each in claim.sentences)
        weight = min(echo, 3) + min(len(claim.places), 4) - claim.places[0].start / len(self._text)
        if claim.kind == "name":
            # The agent looked into it further, so it is a thing and not a label.
            return weight + 3 * (claim.value in self._arguments)
        return weight + 2 * (claim.origin is None)

    def _states(self) -> list[str]:
        """In a short reply with nothing else to go by, a word such as `shipped`."""
        said = Text(self._text)
        words = [
            leaf
            for data in self._seen
            for path, leaf in leaves(data)
            if path and isinstance(leaf, str) and leaf.isalpha() and len(leaf) > 3
            if said.mentions(leaf) and not Text(self._question.text).mentions(leaf)
        ]
        return list(filter(self._is_stable, words))[:1] if len(self._text) <= _SHORT_REPLY else []


def _sentences_in(reply: Plain) -> str:
    """Of a structured reply, the texts that its field rules may leave free, but for remarks."""
    if isinstance(data := data_in(reply), str):
        return data
    texts = [leaf for path, leaf in leaves(data) if isinstance(leaf, str) and not is_remark(path)]
    return "\n".join(text for text in texts if len(text.split()) > 3)


def _is_news(claim: _Claim) -> bool:
    """The user did not say it first, and the model did not make it up."""
    is_label = all(claim.reply[fact.end :].lstrip("*").startswith(":") for fact in claim.places)
    if is_label and claim.kind == "name" and " " not in claim.value:
        return False
    if claim.origin is None:
        return claim.kind in ("amount", "number", "date", "time")
    return claim.origin.kind in ("read", "write")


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
    large = [
        c
        for c in claims
        if c.kind == "number" and (abs(float(c.value)) > 31 or len(c.reply) <= _SHORT_REPLY)
    ]
    stand_ins = {"amount": large, "id": large, "number": [c for c in claims if c.kind == "amount"]}
    return next(iter([c for c in claims if c.kind == kind] or stand_ins.get(kind, [])), None)
