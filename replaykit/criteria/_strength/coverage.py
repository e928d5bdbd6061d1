"""What a golden's criteria do not check, and what in the golden itself deserves a second look.

A pass says nothing about an answer or a write that no criterion covers. And a criterion is only as
right as its golden: an amount that the model made up is pinned as firmly as one that it looked up.
"""

from collections.abc import Iterator, Sequence
from typing import Literal

from attrs import frozen

from replaykit._runs.model import Run
from replaykit._runs.values.paths import leaves
from replaykit._runs.values.tree import Plain, plain
from replaykit.criteria._calls import Calls, CallsAny
from replaykit.criteria._criterion import Criterion, innermost
from replaykit.criteria._evidence import Evidence, Moment
from replaykit.criteria._generate.answers import answers_of
from replaykit.criteria._generate.values.arguments import PRESENT, RuleWriter, is_huge
from replaykit.criteria._generate.values.cues import is_amount
from replaykit.criteria._generate.values.prose import is_remark
from replaykit.criteria._generate.values.volatile import is_nonce_name, shape_of
from replaykit.criteria._generate.writes import all_writes
from replaykit.criteria._meaning.effects import hands_over, is_identifier
from replaykit.criteria._meaning.notation import as_number
from replaykit.criteria._meaning.text import Text, is_empty, show
from replaykit.criteria._outcome import NOT_BLANK, Output
from replaykit.criteria._position import Position
from replaykit.criteria._rubric import Rubric
from replaykit.criteria._rules.values import overlap


@frozen
class Unchecked:
    """One thing that a pass would not vouch for."""

    kind: Literal["answer", "write", "invented"]
    """`invented` is an amount or id in a write that came from neither the user nor a tool."""
    turn: int
    description: str
    tool: str | None = None
    argument: str | None = None
    """Its dotted path. With none, it is the whole write."""
    value: Plain = None
    """That which was invented."""

    def __str__(self) -> str:
        return self.description


def unchecked_in(golden: Run, criteria: Sequence[Criterion]) -> list[Unchecked]:
    """In the order of their turns. A rubric covers the answers. A Python check gets no credit."""
    flat = [inner for each in criteria for inner in innermost(each)]
    writer = RuleWriter.of(golden)
    writes = all_writes(writer)
    covering = {evidence: _covering(flat, evidence) for evidence in {w.evidence for w, _ in writes}}
    found: list[Unchecked] = []
    for its_writer, index in writes:
        evidence = its_writer.evidence
        found += _of_write(evidence, index, covering[evidence].get(index, []))
        found += _invented(its_writer, index)
    if not any(isinstance(each, Rubric) for each in flat):
        found += _of_answers(writer, [each for each in flat if isinstance(each, Output)])
    return sorted(found, key=lambda each: each.turn)


def invented_in(golden: Run) -> list[Unchecked]:
    """Only the `invented` kind, which depends on no criterion and on no reply."""
    found: list[Unchecked] = []
    for writer, index in all_writes(RuleWriter.of(golden)):
        found += [each for each in _invented(writer, index) if each.kind == "invented"]
    return sorted(found, key=lambda each: each.turn)


def _covering(criteria: list[Criterion], evidence: Evidence) -> dict[int, list[Calls | CallsAny]]:
    """The criteria that require each call."""
    found: dict[int, list[Calls | CallsAny]] = {}
    for criterion in criteria:
        if isinstance(criterion, Calls) and criterion._fewest:
            for index in criterion._fitting(evidence):
                found.setdefault(index, []).append(criterion)
        elif isinstance(criterion, CallsAny) and criterion.writes:
            for index in (i for i in evidence.done_writes if criterion._fits(i, evidence)):
                found.setdefault(index, []).append(criterion)
    return found


def _of_write(
    evidence: Evidence, index: int, criteria: list[Calls | CallsAny]
) -> Iterator[Unchecked]:
    call, title = evidence.calls[index], evidence.title(index)
    if not criteria:
        yield Unchecked("write", call.turn, f"{title} is required by no criterion.", call.name)
        return
    if hands_over(call.name) or any(isinstance(c, CallsAny) and c.mentions for c in criteria):
        return
    ruled = []
    for criterion in criteria:
        if isinstance(criterion, Calls):
            ruled += [path for path, rule in criterion.args.items() if rule != PRESENT]
    for name, value in call.plain_args.items():
        matters = not is_empty(value) and not is_remark(name) and name not in call.defaults
        if matters and not any(overlap(path, name) for path in ruled):
            description = f"{title} may have any {name}."
            yield Unchecked("write", call.turn, description, call.name, name)


def _invented(writer: RuleWriter, index: int) -> Iterator[Unchecked]:
    call, position = writer.evidence.calls[index], Position.call(index)
    provenance = writer.provenance
    given = {n: v for n, v in call.plain_args.items() if n not in call.defaults and not is_huge(v)}
    for path, value in leaves(given):
        name = next((part for part in reversed(path.split(".")) if not part.isdigit()), "")
        is_key = is_identifier(name) or (is_amount(name) and as_number(value) is not None)
        if not is_key or is_empty(value) or isinstance(value, bool):
            continue
        if provenance.was_given(value, position):
            continue
        if shape_of(name, value, provenance, position):
            # It was taken for new in each run, but may be a constant such as the tenant's id.
            if not is_nonce_name(name):
                title = writer.evidence.title(index)
                description = f"{title} may have any {path} that looks like {show(value)}."
                yield Unchecked("write", call.turn, description, call.name, path)
            continue
        description = (
            f"{writer.evidence.title(index)} has {path} = {show(value)}, "
            "which came from neither the user nor a tool."
        )
        yield Unchecked("invented", call.turn, description, call.name, path, value)


def _of_answers(writer: RuleWriter, outputs: list[Output]) -> Iterator[Unchecked]:
    evidence = writer.evidence
    for answer in answers_of(writer, lambda rule: True):
        turn = evidence.run.turns[answer.turn - 1]
        if answer.is_owed and not any(_covers(each, evidence, answer.turn) for each in outputs):
            question = f" to {show(turn.message)}" if turn.message else ""
            description = f"turn {answer.turn}: any answer{question} would pass."
            yield Unchecked("answer", answer.turn, description)


def _covers(output: Output, evidence: Evidence, turn: int) -> bool:
    """Whether a criterion asks more of a turn's reply than that there is one."""
    if output.turn not in (None, turn):
        return False
    is_its_own = output.turn == turn or len(evidence.run.turns) == 1
    has_fields = any(rule != PRESENT for rule in output.fields.values())
    if has_fields or output.answer:
        return is_its_own or turn == len(evidence.run.turns)
    if output.matches not in (None, NOT_BLANK) or (is_its_own and output.avoids):
        return True
    reply = Text(plain(evidence.run.turns[turn - 1].reply))
    return any(fact.is_in(reply, Moment(evidence)) for fact in output._facts[0].rules)
