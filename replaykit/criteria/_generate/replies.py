"""The criteria for what a run said.

A structured reply is checked by field. A text must state the few facts that `answers` picks, and
must not contradict the run's writes. In a conversation, each check of a reply is tied to the
message that it answers.
"""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from replaykit._runs.values.paths import leaves
from replaykit._runs.values.tree import plain
from replaykit.criteria._calls import Calls, CallsAny
from replaykit.criteria._criterion import Criterion, check
from replaykit.criteria._evidence import Evidence, Moment
from replaykit.criteria._generate.answers import Answer, answers_of
from replaykit.criteria._generate.values.arguments import (
    RuleWriter,
    avoided,
    in_another_unit,
    is_email,
)
from replaykit.criteria._generate.values.names import is_money
from replaykit.criteria._generate.values.shapes import (
    Shape,
    shape_of_reply,
    text_in_reply,
    without_pause_ids,
)
from replaykit.criteria._generate.writes import call_criterion
from replaykit.criteria._meaning.answers import opening_word, stated_answer
from replaykit.criteria._meaning.facts import facts_in
from replaykit.criteria._meaning.notation import as_number
from replaykit.criteria._meaning.text import Text, data_in
from replaykit.criteria._outcome import NOT_BLANK, Output
from replaykit.criteria._position import Position
from replaykit.criteria._rules.rivals import InsteadOf
from replaykit.criteria._rules.rows import cells
from replaykit.criteria._rules.syntax import parse_rule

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
        found.append(Output(mentions=receipts, meaning=writer.version))
    is_checked = any(
        isinstance(each, Output) and not each.message and not each.avoids for each in found
    )
    if not is_checked and evidence.replies.raw.strip(" |\n\t\r"):
        found.append(Output(matches=NOT_BLANK, meaning=writer.version))
    facts = [fact for answer in answers for fact in answer.facts]
    if wrong := _contradictions(writer, [*receipts, *facts]):
        found.append(Output(avoids=wrong, meaning=writer.version))
    return [each for each in found if check(each, evidence).passed]


def _output(writer: RuleWriter, turn: int, **claims: Any) -> Output:
    if len(writer.evidence.run.turns) == 1:
        return Output(**claims, meaning=writer.version)
    message = writer.outline_of_message(turn)
    return Output(turn=turn, message=message, **claims, meaning=writer.version)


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
            yield Output(turn=number, fields=fields, meaning=writer.version)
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
        yield CallsAny(mentions=subjects, meaning=writer.version)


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
