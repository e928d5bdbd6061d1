"""Write the criteria that a careful engineer would have written for a run."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from replaykit._runs.model import Run
from replaykit._runs.values.tree import plain
from replaykit.criteria import _sequence as path
from replaykit.criteria._criterion import Criterion
from replaykit.criteria._evidence import Evidence, Moment
from replaykit.criteria._generate.answers import answer_facts, contradictions
from replaykit.criteria._generate.arguments import RuleWriter
from replaykit.criteria._generate.writes import (
    ban_on_other_writes,
    calls_for,
    orderings,
    required_writes,
)
from replaykit.criteria._meaning.text import data_in
from replaykit.criteria._outcome import NOT_BLANK, Output
from replaykit.criteria._position import Position
from replaykit.criteria._syntax import parse_rule

_YES_AND_NO = [
    ("yes", "no"), ("sí", "no"), ("ja", "nein"), ("oui", "non"), ("sim", "não"), ("да", "нет"),
    ("はい", "いいえ"), ("نعم", "لا"),
]  # fmt: skip
_OPENING = r"(?i)^\W*{}\**([,.!、。،]| ?[–—]| - )"


def criteria_for(golden: Run, accepted: Sequence[Run] = ()) -> list[Criterion]:
    """What *golden* alone passes. The *accepted* runs only guide the choice of facts."""
    writer = RuleWriter(golden)
    return [
        *calls_for(writer, required_writes(writer.evidence)),
        *orderings(writer.evidence),
        ban_on_other_writes(writer.evidence),
        *output_criteria(writer, [Evidence(run) for run in accepted]),
        *path_criteria(writer),
    ]


def output_criteria(writer: RuleWriter, accepted: Sequence[Evidence] = ()) -> Iterator[Output]:
    def is_stable(fact: Any) -> bool:
        rule = parse_rule(fact, "mentions")
        return all(rule.is_in(each.replies, Moment(each)) for each in (evidence, *accepted))

    evidence = writer.evidence
    turns = evidence.run.turns
    structured = False
    for number, turn in enumerate(turns, 1):
        reply, which = data_in(plain(turn.reply)), number if len(turns) > 1 else None
        position = evidence.reply_position(number)
        if isinstance(reply, str):
            if opposite := _opposite_opening(reply):
                yield Output(turn=which, avoids=[{"matches": opposite}])
        elif reply is not None and (fields := writer.fields(reply, position)):
            structured = True
            yield Output(turn=which, fields=fields)
    if facts := answer_facts(writer, is_stable):
        yield Output(mentions=facts)
    elif not structured and evidence.replies.raw.strip(" |\n\t\r"):
        yield Output(matches=NOT_BLANK)
    if wrong := contradictions(writer, facts):
        yield Output(avoids=wrong)


def _opposite_opening(reply: str) -> str | None:
    """The pattern for a no, if the reply opens with a yes, and the other way round."""
    opposites = [
        other
        for pair in _YES_AND_NO
        for word, other in (pair, pair[::-1])
        if re.match(_OPENING.format(word), reply)
    ]
    return _OPENING.format(f"({'|'.join(opposites)})") if opposites else None


def path_criteria(writer: RuleWriter) -> Iterator[Criterion]:
    evidence = writer.evidence
    required = set(required_writes(evidence))
    batches = Counter((call.turn, call.batch) for call in evidence.calls)
    steps = []
    for index, call in enumerate(evidence.calls):
        if index in required and len(evidence.twins(index)) == 1:
            # Its arguments are checked already. Saying them twice would mean editing them twice.
            args = writer.distinguishing(index)
        else:
            args = writer.fields(call.plain_args, Position.call(index))
        batch = call.batch if batches[call.turn, call.batch] > 1 else None
        steps.append(path.Step(tool=call.name, turn=call.turn, batch=batch, args=args))
    if steps:
        yield path.Sequence(steps=tuple(steps))
    yield path.NoOtherCalls(allow=dict(Counter(call.name for call in evidence.calls)))
