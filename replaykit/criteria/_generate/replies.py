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
from replaykit.criteria._generate.arguments import RuleWriter, avoided, in_another_unit, is_email
from replaykit.criteria._generate.shapes import Shape, shape_of_reply, without_pause_ids
from replaykit.criteria._generate.writes import call_criterion
from replaykit.criteria._meaning.answers import stated_answer
from replaykit.criteria._meaning.facts import facts_in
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
_OPENING = r"(?i)(^|answer is)\W*{}\**( ?[,.!、。،]| ?[–—]| - |$)"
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
    elif isinstance(reply, str) and (opposite := _opposite_opening(stated_answer(reply) or reply)):
        yield _output(writer, turn, avoids=[{"matches": opposite}])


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


def _opposite_opening(reply: str) -> str | None:
    """The pattern for a no, if the reply opens with a yes, and the other way round."""
    opposites = []
    for pair in _YES_AND_NO:
        for word, other in (pair, pair[::-1]):
            if re.match(_OPENING.format(word), reply):
                opposites.append(other)
    return _OPENING.format(f"({'|'.join(opposites)})") if opposites else None


def _contradictions(writer: RuleWriter, facts: list[Any]) -> list[Any]:
    """What no reply may say: an answer in another unit, or a write's day, hour or address amiss."""
    evidence = writer.evidence
    criteria = [call_criterion(writer, index) for index in evidence.done_writes]
    rules = [each.args for each in criteria if isinstance(each, Calls)]
    fixed = Text([leaf for path, leaf in leaves(rules) if not _IS_LOOSE.search(path)])
    # The first of each kind only: another reply may give the start and leave out the end.
    details: dict[str, Any] = {}
    for fact in facts_in(evidence.replies.raw):
        is_detail = fact.kind in ("date", "time") or is_email(fact.value)
        if is_detail and fact.kind not in details and fixed.mentions(fact.value):
            details[fact.kind] = fact.value
    wrong = [{"instead_of": each} for each in details.values() if InsteadOf.parse(each)]
    if facts:
        wrong += in_another_unit(facts, evidence.replies.raw, writer.provenance)
    return avoided(wrong, evidence.replies, evidence)
