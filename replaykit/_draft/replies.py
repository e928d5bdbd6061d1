"""The criteria for what a run said.

A structured reply is checked by field. A text must state the few facts that `answers` picks, and
must not contradict the run's writes. In a conversation, each check of a reply is tied to the
message that it answers.
"""

import enum
import re
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any

from attrs import define, frozen

from replaykit._draft.arguments import (
    RuleWriter,
    avoided,
    in_another_unit,
    is_binary,
    is_email,
    is_remark,
)
from replaykit._draft.provenance import Source, is_money, is_random, labelled_values, names_in
from replaykit._draft.writes import call_criterion
from replaykit._run.tree import Plain, leaves, plain, text_of
from replaykit._text.cues import Question, asks_the_user, is_pause_id, quotations, stems
from replaykit._text.facts import (
    Fact,
    Text,
    as_number,
    data_in,
    facts_in,
    opening_word,
    same,
    stated_answer,
)
from replaykit.criteria._calls import Calls, CallsAny
from replaykit.criteria._criterion import Criterion, check
from replaykit.criteria._evidence import Evidence, Moment
from replaykit.criteria._outcome import NOT_BLANK, Output
from replaykit.criteria._rules import InsteadOf, cells
from replaykit.criteria._syntax import parse_rule
from replaykit.criteria._verdict import Position

# Pick the few facts in each reply that answer what the user asked.
#
# A reply makes many claims: figures, dates, names. One is news if it came from a tool, or if the
# model worked it out. Of the news, the answer is what the reply states as its answer, else what is
# of
# the kind that the question asks for, and else the reply's main figure and name.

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
        if not self.user_asked_a_question():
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
        names = names_in(self._text, known) if self.user_asked_a_question() else []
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

    def user_asked_a_question(self) -> bool:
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


# The criteria for what a run said.

_YES_AND_NO = [
    ("yes", "no"), ("sí", "no"), ("ja", "nein"), ("oui", "non"), ("sim", "não"), ("да", "нет"),
    ("はい", "いいえ"), ("نعم", "لا"),
]  # fmt: skip
_IS_LOOSE = re.compile(r"\.(matches|mentions|includes|optional|one_of|in_days|was)\b")


def reply_criteria(writer: RuleWriter, accepted: Sequence[Evidence] = ()) -> list[Criterion]:
    """Of the facts that could be asked for, those are taken that the *accepted* runs state too."""
    evidence = writer.evidence

    def is_stable(fact: Any) -> bool:
        rule = parse_rule(fact, "mentions")
        return all(rule.is_in(each.replies, Moment(each)) for each in (evidence, *accepted))

    answers = answers_of(writer, is_stable)
    found: list[Criterion] = []
    receipts: list[Any] = []
    for answer in answers:
        found += _for_shape(writer, answer.turn)
        found += _for_answer(writer, answer)
        found += _for_repeated_amounts(writer, answer)
        found += _for_quoted_amount(writer, answer)
        receipts += [each for each in answer.receipts if each not in receipts]
    if receipts:
        found.append(Output(mentions=receipts))
    is_checked = any(
        isinstance(each, Output) and not each.message and not each.avoids for each in found
    )
    if not is_checked and evidence.replies.raw.strip(" |\n\t\r"):
        found.append(Output(matches=NOT_BLANK))
    facts = [fact for answer in answers for fact in answer.facts]
    if wrong := _contradictions(writer, [*receipts, *facts]):
        found.append(Output(avoids=wrong))
    return [each for each in found if check(each, evidence).passed]


def _output(writer: RuleWriter, turn: int, **claims: Any) -> Output:
    if len(writer.evidence.run.turns) == 1:
        return Output(**claims)
    message = writer.outline_of_message(turn)
    return Output(turn=turn, message=message, **claims)


def _for_shape(writer: RuleWriter, turn: int) -> Iterator[Output]:
    """The fields of a structured reply, the rows of a table, or the yes or no of a text."""
    reply = data_in(plain(writer.evidence.run.turns[turn - 1].reply))
    shape = shape_of_reply(writer.evidence, turn)
    if shape is Shape.ROWS:
        yield _output(writer, turn, fields={"": {"rows": [cells(row) for row in reply]}})
    elif shape is Shape.FIELDS:
        position = writer.evidence.reply_position(turn)
        if fields := writer.fields(without_pause_ids(reply), position):
            number = turn if len(writer.evidence.run.turns) > 1 else None
            yield Output(turn=number, fields=fields)
    elif isinstance(reply, str):
        opening = opening_word(stated_answer(reply) or reply)
        if opposites := _opposites_of(opening):
            yield _output(writer, turn, avoids=[{"opens_with": word} for word in opposites])


def _for_answer(writer: RuleWriter, answer: Answer) -> Iterator[Criterion]:
    if answer.facts:
        key = "answer" if answer.is_stated else "mentions"
        yield _output(writer, answer.turn, **{key: answer.facts})
    if answer.source is None:
        return
    # An agent that passes on whatever it got would pass on an error that quotes the answer.
    subjects = answer.facts if answer.is_copied else _subjects(writer, answer.source)
    if subjects:
        yield CallsAny(mentions=subjects)


def _subjects(writer: RuleWriter, index: int) -> list[Any]:
    """The ids and days that a look-up was about. One for another may give the same figure."""
    position = Position.call(index)
    subjects = []
    for _, value in leaves(writer.evidence.calls[index].plain_args):
        for fact in facts_in(value) if isinstance(value, str) else ():
            if fact.end - fact.start < len(value):
                continue
            is_given = writer.provenance.asked.mentions(fact.value)
            if fact.kind == "date" and not is_given:
                subjects += writer.day_rules(fact.value, position)
            elif fact.kind in ("date", "id") and is_given:
                subjects += filter(None, [writer.fact(fact, position)])
    return subjects


def _opposites_of(word: str | None) -> list[str]:
    """The no for a yes, and the other way round. `no` is both English and Spanish."""
    opposites = []
    for yes, no in _YES_AND_NO:
        if word in (yes, no):
            opposites.append(no if word == yes else yes)
    return opposites


def _for_repeated_amounts(writer: RuleWriter, answer: Answer) -> Iterator[Output]:
    """An agent that asked "Shall I refund $49.90?" may then say "Done", but not "Refunded $499"."""
    amounts = [each for each in answer.receipts if as_number(each) is not None]
    if not amounts:
        return
    turns = writer.evidence.run.turns
    elsewhere = Text([plain(t.reply) for n, t in enumerate(turns, 1) if n != answer.turn])
    if repeated := [{"instead_of": each} for each in amounts if elsewhere.mentions(each)]:
        yield _output(writer, answer.turn, avoids=repeated)


def _for_quoted_amount(writer: RuleWriter, answer: Answer) -> Iterator[Output]:
    """The user agrees to a write at the price that they were told, so that must not be another."""
    evidence, turn = writer.evidence, answer.turn
    next_calls = range(evidence.end_of(turn), evidence.end_of(turn + 1))
    if all(map(evidence.only_reads, next_calls)):
        return
    reply = text_in_reply(evidence, turn)
    amounts = {fact.value for fact in facts_in(reply) if is_money(fact, reply)}
    if len(amounts) == 1 and (amount := amounts.pop()) not in (*answer.facts, *answer.receipts):
        yield _output(writer, turn, avoids=[{"instead_of": amount}])


def _contradictions(writer: RuleWriter, facts: list[Any]) -> list[Any]:
    """What no reply may say: an answer in another unit, or a write's day, hour or address amiss."""
    evidence = writer.evidence
    criteria = [call_criterion(writer, index) for index in evidence.done_writes]
    rules = [rule for each in criteria if isinstance(each, Calls) for rule in each.args.values()]
    relative = [rule for rule in rules if isinstance(rule, dict) and "in_days" in rule]
    pinned = [leaf for path, leaf in leaves(rules) if not _IS_LOOSE.search(path)]
    fixed = Text([pinned, [rule.get("mentions") for rule in relative]])
    # The first of each kind only: another reply may give the start and leave out the end.
    details: dict[str, Any] = {}
    for fact in facts_in(evidence.replies.raw):
        is_detail = fact.kind in ("date", "time") or is_email(fact.value)
        if is_detail and fact.kind not in details and fixed.mentions(fact.value):
            details[fact.kind] = fact.value
    wrong = [{"instead_of": each} for each in details.values() if InsteadOf.parse(each)]
    said_days = [rule for rule in relative if evidence.replies.mentions(rule["was"])]
    for rule in said_days[:1]:
        wrong.append({"instead_of": {"in_days": rule["in_days"], "was": rule["was"]}})
    if facts:
        wrong += in_another_unit(facts, evidence.replies.raw, writer.provenance)
    return avoided(wrong, evidence.replies, evidence)


# Whether the form of a reply is part of what the agent promises.
#
# An object that the agent returns has fields that its caller relies on. JSON that a model wrapped
# around its text, or copied from a tool, has none: another model says the same in prose.

_MOST_CELLS = 200


class Shape(enum.Enum):
    TEXT = enum.auto()
    FIELDS = enum.auto()
    ROWS = enum.auto()
    """A table that a tool returned."""


def shape_of_reply(evidence: Evidence, turn: int) -> Shape:
    reply = plain(evidence.run.turns[turn - 1].reply)
    data = data_in(reply)
    if is_binary(data):
        return Shape.FIELDS
    if data is None or isinstance(data, str):
        return Shape.TEXT
    is_copied = source_of_copy(evidence, turn) is not None
    if is_copied and isinstance(data, list):
        return Shape.ROWS if len(cells(data)) <= _MOST_CELLS else Shape.TEXT
    if isinstance(reply, str) and (is_copied or _is_one_sentence(data)):
        return Shape.TEXT
    return Shape.FIELDS


def source_of_copy(evidence: Evidence, turn: int) -> int | None:
    """The read of that turn whose result the reply is, word for word."""
    reply = _trimmed(plain(evidence.run.turns[turn - 1].reply))
    for index in reversed(range(evidence.end_of(turn - 1), evidence.end_of(turn))):
        if evidence.only_reads(index) and _trimmed(evidence.calls[index].plain_result) == reply:
            return index
    return None


def text_in_reply(evidence: Evidence, turn: int) -> str:
    """All that a text says. Of fields, the sentences that their rules leave free."""
    data = data_in(plain(evidence.run.turns[turn - 1].reply))
    if isinstance(data, str):
        return "" if is_binary(data) else data
    shape = shape_of_reply(evidence, turn)
    if shape is Shape.TEXT:
        return "\n".join(map(text_of, cells(data)))
    if shape is Shape.ROWS:
        return ""
    texts = [leaf for path, leaf in leaves(data) if isinstance(leaf, str) and not is_remark(path)]
    return "\n".join(text for text in texts if len(text.split()) > 3 and not is_binary(text))


def without_pause_ids(reply: Plain) -> Plain:
    """A structured reply, less the ids of calls that wait for approval, and what is under them."""
    ids = {leaf for path, leaf in leaves(reply) if isinstance(leaf, str) and is_pause_id(path)}

    def kept(value: Plain) -> Plain:
        if isinstance(value, list):
            return list(map(kept, value))
        if not isinstance(value, dict):
            return value
        lasting = {}
        for key, item in value.items():
            part = kept(item)
            is_id = key in ids or (isinstance(item, str) and item in ids)
            is_emptied = item and not part
            if not is_id and not is_emptied:
                lasting[key] = part
        return lasting

    return kept(reply) if ids else reply


def _is_one_sentence(data: Plain) -> bool:
    match [leaf for _, leaf in leaves(data)]:
        case [str(text)]:
            return len(text.split()) > 3 or text.endswith((".", "!", "。"))
    return False


def _trimmed(value: Plain) -> Plain:
    return data_in(value.strip()) if isinstance(value, str) else value
