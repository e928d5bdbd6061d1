"""The criteria for what a run said.

A structured reply is checked by field. A text must state the few facts that answer the user's
question, and its wording is for the judge. In a conversation, each check of a reply is tied to the
message that it answers.

A reply makes many claims: figures, dates, names. One is *news* if it came from a tool, or if the
model worked it out. Of the news, the answer is what the reply states as its answer, else what is of
the kind that the question asks for, and else the main figure and name of a short reply.
"""

import itertools
import re
from collections import deque
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any, Self

from attrs import define, evolve, frozen

from replaykit._draft.arguments import RuleWriter, is_binary, is_email, is_huge, is_money, is_remark
from replaykit._draft.provenance import Source
from replaykit._run.tree import Plain, keyed_leaves, leaves, text_of
from replaykit._text import vocabulary
from replaykit._text.cues import Question, asks_the_user, quotations, stems
from replaykit._text.facts import (
    Fact,
    Text,
    as_number,
    data_in,
    facts_in,
    fold,
    links_in,
    opening_word,
    same,
    spoken,
    stated_answer,
)
from replaykit._text.names import is_pause_id
from replaykit.criteria._calls import CallsAny
from replaykit.criteria._criterion import Criterion, check
from replaykit.criteria._evidence import Evidence, Moment
from replaykit.criteria._rules import cells
from replaykit.criteria._syntax import parse_rule
from replaykit.criteria._verdict import Position
from replaykit.criteria._whole_run import NOT_BLANK, Output

_SENTENCE_END = re.compile(r"(?<=[.!?])\s|[\n。！？]")
_CITATION = re.compile(
    r"""(?<=[\w.!?。\]]) \ ? ( \[ [\w^\#.:\ -]{1,30} \] (?!\() | 【 [^】\n]{1,60} 】 )
      | \( [^()\n]{0,60}? \b( sources?: | (pp?\.|pages?|section)\ ?\d ) [^()\n]{0,60} \)
      | (?<=[.!?\n]) \W{0,3} sources?\**: .*""",
    re.IGNORECASE | re.VERBOSE,
)
_ASKS_FOR_A_SOURCE = re.compile(r"(?i)\b(cit(e|ation)|source|reference|page|link|document)s?\b")
_TOKEN_COUNT = re.compile(
    r"(?i)(input|output|prompt|completion|total)_?tokens|token_?(count|usage)"
)
_MOST_PER_TURN = 3
_SHORT_REPLY = 200
_MOST_READ = 20_000
"""The characters of a reply in which its answer is looked for."""
_LONGEST_STATED = 100
_LARGEST_DAY = 31


def reply_criteria(writer: RuleWriter) -> list[Criterion]:
    """Each reply gives its answer, reports what its writes did, and makes up no link."""
    evidence = writer.evidence
    found: list[Criterion] = []
    receipts: list[Any] = []
    for answer in answers_of(writer):
        found += _for_shape(writer, answer.turn)
        found += _for_answer(writer, answer)
        receipts += [each for each in answer.receipts if each not in receipts]
    if receipts:
        found.append(Output(mentions=receipts))
    is_checked = any(isinstance(c, Output) and not c.message and not c.avoids for c in found)
    if not is_checked and evidence.replies.raw.strip(" |\n\t\r"):
        found.append(Output(matches=NOT_BLANK))
    given = (source.text.raw for source in writer.provenance.sources if source.kind != "argument")
    if any(map(links_in, (evidence.run.instructions, *given))):
        found.append(Output(avoids=[{"invented": "link"}]))
    return [each for each in found if check(each, evidence).passed]


def _for_shape(writer: RuleWriter, turn: int) -> Iterator[Output]:
    """Yield the check of a table's rows, of a structured reply's fields, or of a yes or a no."""
    evidence = writer.evidence
    reply = data_in(spoken(evidence.run.turns[turn - 1]))
    if isinstance(reply, list) and _is_copied(evidence, turn) and not is_huge(reply):
        yield _output(writer, turn, fields={"": {"rows": [cells(row) for row in reply]}})
    elif _has_fields(evidence, turn):
        if fields := writer.fields(without_bookkeeping(reply), evidence.reply_position(turn)):
            yield Output(turn=turn if len(evidence.run.turns) > 1 else None, fields=fields)
    elif isinstance(reply, str):
        opening = opening_word(stated_answer(reply) or reply)
        pairs = [pair for pair in vocabulary.YES_AND_NO.items() if opening in pair]
        if opposites := [{"opens_with": no if opening == yes else yes} for yes, no in pairs]:
            yield _output(writer, turn, avoids=opposites)


def _for_answer(writer: RuleWriter, answer: "Answer") -> Iterator[Criterion]:
    """Yield the check of an answer's facts, and of what they were looked up for."""
    if answer.facts:
        key = "answer" if answer.is_stated else "mentions"
        yield _output(writer, answer.turn, **{key: answer.facts})
    # An agent that asked "Shall I refund $49.90?" may then say "Done", but not "Refunded $499".
    amounts = [{"instead_of": each} for each in answer.receipts if as_number(each) is not None]
    if amounts and len(writer.evidence.run.turns) > 1:
        yield _output(writer, answer.turn, avoids=amounts)
    if answer.source is not None:
        # An agent that passes on whatever it got would pass on an error that quotes the answer.
        is_copied = _is_copied(writer.evidence, answer.turn)
        if subjects := answer.facts if is_copied else list(_subjects(writer, answer.source)):
            yield CallsAny(mentions=subjects)


def _subjects(writer: RuleWriter, index: int) -> Iterator[Any]:
    """Yield the ids and days that a look-up was about. One for another may give the same figure."""
    for _, value in leaves(writer.evidence.calls[index].plain_args):
        match facts_in(value) if isinstance(value, str) else []:
            case [fact] if fact.kind in ("date", "id") and fact.end - fact.start == len(value):
                if writer.provenance.asked.mentions(fact.value):
                    yield from filter(None, [writer.fact(fact, Position.call(index))])
                elif day := writer.relative_day(fact.value, if_asked=False):
                    # The user may have named a weekday, or the 4th, or said nothing of the day.
                    yield writer.relative_day(fact.value) or {"one_of": [fact.value, day]}


def _output(writer: RuleWriter, turn: int, **claims: Any) -> Output:
    """Make a check of one turn's reply. In a conversation, tie it to the user's message."""
    if len(writer.evidence.run.turns) == 1:
        return Output(**claims)
    message = writer.outline_of_message(turn)
    return Output(turn=turn, message=message, **claims)


def _has_fields(evidence: Evidence, turn: int) -> bool:
    """Check whether a reply's form is promised to the caller.

    JSON that a model wrapped around one text, or copied from a tool, promises nothing: another
    model says the same in prose.
    """
    reply = spoken(evidence.run.turns[turn - 1])
    data = data_in(reply)
    if data is None or isinstance(data, str):
        return is_binary(data)
    return not (isinstance(reply, str) and (_is_copied(evidence, turn) or _is_one_sentence(data)))


def _is_copied(evidence: Evidence, turn: int) -> bool:
    """Check whether a reply is the result of one of its turn's reads, word for word."""
    indexes = filter(evidence.only_reads, range(evidence.end_of(turn - 1), evidence.end_of(turn)))
    results = (_trimmed(evidence.calls[index].plain_result) for index in indexes)
    return _trimmed(spoken(evidence.run.turns[turn - 1])) in results


def _text_in_reply(evidence: Evidence, turn: int) -> str:
    """Return all that a text says or, of fields, the sentences that their rules leave free."""
    data = data_in(spoken(evidence.run.turns[turn - 1]))
    if not _has_fields(evidence, turn):
        return "\n".join(map(text_of, cells(data)))
    texts = [leaf for path, leaf in leaves(data) if isinstance(leaf, str) and not is_remark(path)]
    return "\n".join(text for text in texts if len(text.split()) > 3 and not is_binary(text))


def without_bookkeeping(reply: Plain) -> Plain:
    """Return a structured reply without token counts, or ids of calls that wait for approval."""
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
            names = item if key == "usage" and isinstance(item, dict) else [key]
            if not is_id and not is_emptied and not any(map(_TOKEN_COUNT.search, names)):
                lasting[key] = part
        return lasting

    return kept(reply)


def _is_one_sentence(data: Plain) -> bool:
    match [leaf for _, leaf in leaves(data)]:
        case [str(text)]:
            return len(text.split()) > 3 or text.endswith((".", "!", "。"))
    return False


def _trimmed(value: Plain) -> Plain:
    return data_in(value.strip()) if isinstance(value, str) else value


# Picking the facts that answer a question


@frozen
class Answer:
    """What one turn's reply has to say, each fact as a rule."""

    turn: int
    facts: list[Any]
    is_stated: bool
    """Whether the reply gives the facts as its final answer, in so many words."""
    source: int | None
    """The read that the answer came from."""
    receipts: list[Any]
    """What the user needs to hear of the turn's writes."""
    is_owed: bool = True
    """False if the user asked for nothing to be told."""


def answers_of(writer: RuleWriter) -> list[Answer]:
    """Return what the reply of each turn has to say."""
    run, seen = writer.evidence.run, _Seen(writer.provenance.sources)
    answers = [_Reply(writer, number, seen).answer() for number in range(1, len(run.turns) + 1)]
    if run.workspace and run.workspace.changes:
        # The files are the answer. Another right edit has other line numbers and figures to report.
        return [evolve(each, facts=[], source=None, is_owed=False) for each in answers]
    return answers


class _Seen:
    """What the agent's reads have shown it so far. Each result is gone through once."""

    def __init__(self, sources: list[Source]) -> None:
        self.has_reads = False
        self.names: set[str] = set()
        self.states: dict[tuple[str, str], str] = {}
        """Each label with a word that it had, such as `status` and `Shipped`, and that folded."""
        self._unread = deque(source for source in sources if source.kind == "read")

    def until(self, position: Position) -> Self:
        """Take in the reads before a position, which is no earlier than the last one."""
        while self._unread and self._unread[0].position < position:
            data = self._unread.popleft().data
            self.has_reads = True
            self.names |= _possible_names(data)
            for label, word in _labelled_values([data]):
                if word.isalpha() and len(word) > 3 and (label, word) not in self.states:
                    self.states[label, word] = fold(word)
        return self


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
        """One of the kinds that `Question.wants`."""
        if self.places[0].kind == "address":
            return "email" if is_email(self.value) else "link"
        is_amount = any(is_money(fact, self.reply) for fact in self.places)
        return "amount" if is_amount else self.places[0].kind

    @property
    def sentences(self) -> Iterator[str]:
        """The sentences in which it is stated."""
        for fact in self.places:
            before = self.reply[max(fact.start - 2 * _SHORT_REPLY, 0) : fact.start]
            after = self.reply[fact.start : fact.start + 2 * _SHORT_REPLY]
            yield _SENTENCE_END.split(before)[-1] + _SENTENCE_END.split(after)[0]

    @property
    def is_news(self) -> bool:
        """Whether it came from a tool or was worked out."""
        if self.origin is None:
            return self.kind in ("amount", "number", "date", "time")
        return self.origin.kind in ("read", "write")


class _Reply:
    """One turn's reply, with the question that it answers."""

    def __init__(self, writer: RuleWriter, number: int, seen: _Seen) -> None:
        evidence = writer.evidence
        turn = evidence.run.turns[number - 1]
        self._writer = writer
        self._evidence = evidence
        self._number = number
        self._seen_before = seen
        self._question = Question(turn.message or Text(turn.plain_input).raw)
        self._text = _text_in_reply(evidence, number)[:_MOST_READ]
        if not _ASKS_FOR_A_SOURCE.search(self._question.text):
            self._text = _CITATION.sub("", self._text)  # Where it was found is not the answer.
        self._is_short = len(self._text) <= _SHORT_REPLY
        self._position = evidence.reply_position(number)
        self._calls = range(evidence.end_of(number - 1), evidence.end_of(number))
        self._writes = [index for index in self._calls if not evidence.only_reads(index)]

    def answer(self) -> Answer:
        if _is_copied(self._evidence, self._number) and (facts := self._longest_word()):
            return Answer(self._number, facts, False, self._source(facts), [])
        if not self.user_asked_a_question():
            return Answer(self._number, [], False, None, self._receipts(), is_owed=False)
        stated = self._stated()
        facts = stated or self._chosen()
        source = self._source([*facts, *(claim.rule for claim in self._news)])
        return Answer(self._number, facts, bool(stated), source, self._receipts())

    @cached_property
    def _seen(self) -> _Seen:
        return self._seen_before.until(self._position)

    @cached_property
    def _claims(self) -> list[_Claim]:
        """Each fact and name that the reply states."""
        claims: dict[str, _Claim] = {}
        names = _names_in(self._text, self._seen.names) if self.user_asked_a_question() else []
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
        """The claims that are news, the likeliest answer first."""
        # With nothing looked up, a name that was asked for can only be the model's own.
        from_memory = self._is_short and not self._seen.has_reads and "name" in self._question.wants
        news = [c for c in self._claims if c.is_news or (from_memory and c.origin is None)]
        news = [claim for claim in news if self._is_stable(claim.rule)]
        news.sort(key=self._weight, reverse=True)
        names = [claim for claim in news if claim.kind == "name"]
        if names and "name" in self._question.wants:
            news.sort(key=lambda c: self._weight(c) + 2 * _goes_with(c, names[0]), reverse=True)
        return news

    def _is_stable(self, fact: Any) -> bool:
        """Check whether the golden and every accepted run state a fact."""
        rule, runs = parse_rule(fact, "mentions"), (self._evidence, *self._writer.accepted)
        return all(rule.is_in(each.replies, Moment(each)) for each in runs)

    def user_asked_a_question(self) -> bool:
        """Check whether the user wants to be told something, and not to have something done."""
        question = self._question
        if question.asks:
            return True
        if question.commands or self._writes:
            return False
        if question.has_a_question_mark or len(self._evidence.run.turns) == 1:
            return True
        # The user may only be giving a detail, on the way to something else.
        return bool(self._calls) and not asks_the_user(self._text)

    def _longest_word(self) -> list[Any]:
        """Return the most telling word of a tool's text that the reply passes on as it is."""
        is_text = isinstance(data_in(spoken(self._evidence.run.turns[self._number - 1])), str)
        words = re.findall(r"\w+(?:[.,:@-]\w+)*", self._text) if is_text else []
        asked = self._writer.provenance.asked
        new = [word for word in words if len(word) <= _LONGEST_NAME and not asked.mentions(word)]
        rule = new and self._writer.fact(Fact("id", max(new, key=len), 0, 0), self._position)
        return [rule] if rule and self._is_stable(rule) else []

    def _stated(self) -> list[Any]:
        """Return the facts after `The answer is`, unless a whole reply follows those words."""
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
        longest = 6 if self._writer.provenance.is_copied(phrase, self._position) else 2
        is_a_value = len(phrase) > 3 and len(phrase.split()) <= longest
        return [phrase] if is_a_value and self._is_stable(phrase) else []

    def _chosen(self) -> list[Any]:
        """Return the facts that answer the question, in a reply that marks no answer."""
        wanted = self._wanted(self._news)
        if wanted or self._writes:
            return [claim.rule for claim in wanted]
        # Of the many facts in a long reply, there is no telling which another could do without.
        is_plain = self._is_short or len(self._news) == 1
        figures = [claim.rule for claim in self._news if is_plain and claim.kind != "name"]
        names = [claim.rule for claim in self._news if is_plain and claim.kind == "name"]
        return self._states(question_names_it=True) or figures[:1] + names[:1] or self._states()

    def _wanted(self, claims: list[_Claim]) -> list[_Claim]:
        """Return the best claim of each kind that the question asks for."""
        wanted: list[_Claim] = []
        for kind in self._question.wants:
            best = _best(claims, kind)
            if best and best not in wanted:
                wanted.append(best)
        return wanted[:_MOST_PER_TURN]

    def _weight(self, claim: _Claim) -> float:
        """Rate a claim as the answer, which is said in the question's words, often and early."""
        echo = max(len(stems(each) & self._question.words) for each in claim.sentences)
        weight = min(echo, 3) + min(len(claim.places), 4) - claim.places[0].start / len(self._text)
        if claim.kind == "name":
            return weight
        # What the model worked out is the point, unless it only adds it in brackets.
        is_aside = all(self._text.endswith("(", 0, fact.start) for fact in claim.places)
        return weight + 2 * (claim.origin is None and not is_aside)

    def _states(self, question_names_it: bool = False) -> list[str]:
        """Return a word of a short reply, such as `shipped`, that a result has under a label."""
        if not self._is_short:
            return []
        said, asked = Text(self._text), Text(self._question.text)
        in_reply = [state for state, folded in self._seen.states.items() if folded in said.folded]
        for label, word in in_reply:
            if question_names_it and not stems(label) & self._question.words:
                continue
            if said.mentions(word) and not asked.mentions(word) and self._is_stable(word):
                return [word]
        return []

    def _source(self, facts: list[Any]) -> int | None:
        """Return the latest of the turn's reads that has the first of the facts."""
        if not facts or self._writes:
            return None
        sources = self._writer.provenance.mentioning(facts[0], self._position)
        reads = [s.position.calls for s in sources if s.kind == "read"]
        return max((index for index in reads if index in self._calls), default=None)

    def _receipts(self) -> list[Any]:
        """Return the facts that report the turn's writes: a minted id, and the money moved."""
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


def _goes_with(claim: _Claim, name: _Claim) -> bool:
    """Check whether a claim is made shortly after a name, and so is probably about it."""
    return any(0 < it.start - at.end < _SHORT_REPLY for it in claim.places for at in name.places)


def _best(claims: list[_Claim], kind: str) -> _Claim | None:
    """Return the first claim of a kind. An amount may lack its currency, or an id any letter."""
    candidates = [claim for claim in claims if claim.kind == kind]
    if kind == "number":
        candidates += [claim for claim in claims if claim.kind == "amount"]
    elif kind in ("amount", "id"):
        for claim in (each for each in claims if each.kind == "number"):
            if abs(float(claim.value)) > _LARGEST_DAY or len(claim.reply) <= _SHORT_REPLY:
                candidates.append(claim)
    return candidates[0] if candidates else None


# Finding names

_NAME_SEPARATORS = re.compile(r"[\n,;|、，]|: |：")
_PHRASE = re.compile(r"\w[\w&-]*(?: \w[\w&-]*)+")
_LABELLED = re.compile(r"\b(\w{1,40})(?:: | = )(\w+)(?=[.,;\n]|$)")
_LONGEST_NAME = 60


def _names_in(text: str, known: Iterable[str]) -> list[Fact]:
    """List the names in a text: capitalised phrases, quotations, and the *known* ones."""
    names = {name for name in known if name in text and _looks_like_a_name(name)}
    names |= {name for phrase in _PHRASE.findall(text) for name in _capitalised_runs(phrase)}
    quoted = (each.strip(",. ") for each in quotations(text))
    names |= {name for name in quoted if name and _looks_like_a_name(name)}
    found: list[Fact] = []
    taken: set[int] = set()
    for name in sorted(names, key=lambda name: (-len(name), name)):
        for start in _starts(name, text):
            places = set(range(start, start + len(name)))
            if not places <= taken:  # Or it is part of a longer name.
                found.append(Fact("name", name, start, start + len(name)))
                taken |= places
    return sorted(found, key=lambda fact: fact.start)


def _possible_names(result: Plain) -> set[str]:
    """Return the short values and keys in a result, and the short items of its longer texts."""
    texts = {part for pair in keyed_leaves(result) for part in pair if isinstance(part, str)}
    pieces = (piece for text in texts for piece in _NAME_SEPARATORS.split(text))
    names = {piece.strip(" \t-*'\"[]{}().。") for piece in pieces}
    return {name for name in names if 1 < len(name) <= _LONGEST_NAME}


def _labelled_values(results: list[Plain]) -> Iterator[tuple[str, str]]:
    """Yield each key, or label such as `Status:`, in some results, with its text."""
    for path, leaf in leaves(results):
        if isinstance(leaf, str):
            if "." in path:
                yield path.rpartition(".")[2], leaf
            if ": " in leaf or " = " in leaf:
                yield from _LABELLED.findall(leaf)


def _starts(name: str, text: str) -> Iterator[int]:
    """Yield each place where a text has a name as a whole word."""
    start = -1
    while (start := text.find(name, start + 1)) >= 0:
        end = start + len(name)
        if not vocabulary.WORD.search(text[max(start - 1, 0) : start] + text[end : end + 1]):
            yield start


def _capitalised_runs(text: str) -> Iterator[str]:
    """Yield each run of two or more words that start with a capital."""
    for is_name, words in itertools.groupby(text.split(" "), lambda word: word[:1].isupper()):
        if is_name and len(run := list(words)) > 1:
            yield " ".join(run)


def _looks_like_a_name(text: str) -> bool:
    """Check for a short text that starts with a capital, or is in a script that has none."""
    words = text.split()
    if re.search(rf"[{vocabulary.UNSPACED}]", text):
        return len(text) <= 16
    initials = [word[0] for word in (*words[:1], *words[-1:])]
    return 0 < len(words) <= 6 and all(each.isalpha() and not each.islower() for each in initials)
