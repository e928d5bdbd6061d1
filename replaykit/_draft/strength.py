"""Measure criteria by the wrong runs that they would let pass.

A mutation is the golden, spoilt in one way: a write dropped, repeated or altered, a fact changed in
the replies, or nothing done at all. The mutations depend on the golden alone, so two lists of
criteria can be compared by which of them each catches.

`unchecked_in` lists the answers and writes that no criterion covers. A criterion is only as right
as its golden, so it also lists each amount or id that the model made up.
"""

import math
import re
from collections.abc import Iterator, Sequence
from typing import Any, Literal, TypeAlias, TypeVar

from attrs import evolve, frozen

from replaykit._draft.arguments import PRESENT, RuleWriter, is_huge, is_prose, is_remark
from replaykit._draft.provenance import shape_of
from replaykit._draft.replies import answers_of, without_bookkeeping
from replaykit._draft.rules import all_writes, call_criterion
from replaykit._options import Mode
from replaykit._run.model import Run, ToolCall, without_changes
from replaykit._run.tree import MISSING, Plain, leaves, lookup, map_text, text_of, with_part
from replaykit._text.facts import Fact, Text, as_number, facts_in, is_empty, show, spoken
from replaykit._text.names import hands_over, is_amount, is_identifier
from replaykit.criteria._calls import Calls, CallsAny
from replaykit.criteria._criterion import Criterion, applies, check, innermost
from replaykit.criteria._evidence import Evidence, Moment
from replaykit.criteria._rules import overlap
from replaykit.criteria._verdict import Position
from replaykit.criteria._whole_run import NOT_BLANK, Output, Rubric

T = TypeVar("T")
MutationKind: TypeAlias = Literal["idle", "dropped", "repeated", "argument", "reply"]

_MOST_DETAILS = 20
_MOST_ARGUMENTS = 50
_REFUSAL = "Sorry, I cannot help with that."


@frozen
class Mutation:
    """One wrong run."""

    description: str
    run: Run
    kind: MutationKind
    is_serious: bool = True
    """False for a detail that another good run may well leave out or change."""
    call: ToolCall | None = None
    """The golden's write that was spoilt: the very object, which may be one that a tool made."""

    def is_caught_by(self, criteria: Sequence[Criterion], mode: Mode = "live") -> bool:
        evidence = Evidence(self.run, mode)
        return any(check(c, evidence).status == "fail" for c in criteria if applies(c, mode))


@frozen
class Strength:
    """How many mutations were tried, and those that would pass."""

    tried: int
    survivors: tuple[Mutation, ...]


def measure(golden: Run, criteria: Sequence[Criterion], mode: Mode, most_writes: int) -> Strength:
    """Try the criteria on the golden's mutations, and return those that they let pass."""
    mutations = mutations_of(golden, most_writes)
    survivors = [each for each in mutations if not each.is_caught_by(criteria, mode)]
    return Strength(len(mutations), tuple(survivors))


def mutations_of(golden: Run, most_writes: int = 50) -> list[Mutation]:
    """Return the wrong runs that a golden gives. Of more than *most_writes* writes, sample."""
    writer = RuleWriter(Evidence(golden))
    writes = all_writes(writer)
    idle = [evolve(turn, tool_calls=(), inner_calls=(), reply=_REFUSAL) for turn in golden.turns]
    nothing = evolve(without_changes(golden), turns=tuple(idle))
    mutations = [Mutation("the agent refuses, and does nothing", nothing, "idle")]
    for its_writer, index in _sample(writes, most_writes):
        mutations += _write_mutations(golden, its_writer, index)
    return [*mutations, *_fact_mutations(golden, writer), *_field_mutations(golden, writer)]


def _write_mutations(golden: Run, writer: RuleWriter, index: int) -> Iterator[Mutation]:
    """Yield the golden with one write left out, made twice, and altered in each argument."""
    call, title = writer.evidence.calls[index], writer.evidence.title(index)
    yield Mutation(f"{title} is left out", _replaced(golden, call), "dropped", call=call)
    if not hands_over(call.name):
        twice = _replaced(golden, call, call, call)
        yield Mutation(f"{title} is made twice", twice, "repeated", call=call)
    for what, changed, is_serious in _wrong_calls(writer, index):
        run = _replaced(golden, call, changed)
        is_serious = is_serious and not hands_over(call.name)
        yield Mutation(f"{title} has {what}", run, "argument", is_serious, call)


def _wrong_calls(writer: RuleWriter, index: int) -> Iterator[tuple[str, ToolCall, bool]]:
    """Yield how a call could go wrong, what it would be, and whether that is serious."""
    call, criterion = writer.evidence.calls[index], call_criterion(writer, index)
    if not isinstance(criterion, Calls):
        for value in criterion.mentions:  # It runs a program, which holds these.
            yield (
                f"another value in place of {show(value)}",
                _with_value_altered(call, text_of(value)),
                True,
            )
        return
    given = {name: value for name, value in call.plain_args.items() if not is_huge(value)}
    for path, value in _sample(list(leaves(given)), _MOST_ARGUMENTS):
        if not _is_at(call.plain_args, path):
            continue
        for what, wrong, is_serious in _wrong_values(writer, path, value, Position.call(index)):
            changed = evolve(call, arguments=with_part(call.plain_args, path, wrong))
            yield what, changed, is_serious and not _is_shape(criterion.args.get(path))


def _wrong_values(
    writer: RuleWriter, path: str, value: Plain, position: Position
) -> Iterator[tuple[str, Plain, bool]]:
    """Yield how a value could go wrong, what it would be, and whether that is serious."""
    name = _last_name(path)
    if isinstance(value, str) and is_prose(name, value, writer.provenance, position):
        facts = facts_in(value)
        for fact in _distinct(facts)[:_MOST_DETAILS]:
            wrong = _with_fact_altered(value, fact, facts)
            yield f"another value in place of {show(fact.value)} in {path}", wrong, False
    elif not is_empty(value):
        is_shape = _is_shape(writer.rule(name, value, position))
        wrong = _altered(value)
        yield f"{path} = {show(wrong)}, not {show(value)}", wrong, not is_shape


def _fact_mutations(golden: Run, writer: RuleWriter) -> Iterator[Mutation]:
    """Yield the golden with each fact of an answer changed in all replies, and some details."""
    replies = [spoken(turn) for turn in golden.turns]
    found = {reply: facts_in(reply) for reply in replies if isinstance(reply, str)}
    answers = []
    for answer in answers_of(writer):
        answers += [*answer.receipts, *answer.facts]
    facts = [fact for each in found.values() for fact in each]
    names = [Fact("name", each, 0, 0) for each in answers if isinstance(each, str)]
    distinct = _distinct([*facts, *names])
    details = [fact for fact in distinct if fact.value not in answers][:_MOST_DETAILS]
    for fact in [*(fact for fact in distinct if fact.value in answers), *details]:
        new = [_with_fact_altered(r, fact, found[r]) if isinstance(r, str) else r for r in replies]
        if new != replies and not writer.provenance.asked.mentions(fact.value):
            what = f"the replies give another value in place of {show(fact.value)}"
            yield Mutation(what, _with_replies(golden, new), "reply", fact.value in answers)


def _field_mutations(golden: Run, writer: RuleWriter) -> Iterator[Mutation]:
    """Yield the golden with each field of a structured reply changed."""
    replies = [spoken(turn) for turn in golden.turns]
    for number, reply in enumerate(replies, 1):
        if not isinstance(reply, dict | list):
            continue
        position = writer.evidence.reply_position(number)
        for path, value in _sample(list(leaves(without_bookkeeping(reply))), _MOST_ARGUMENTS):
            if not _is_at(reply, path):
                continue
            for what, wrong, is_serious in _wrong_values(writer, path, value, position):
                new = list(replies)
                new[number - 1] = with_part(reply, path, wrong)
                run = _with_replies(golden, new)
                yield Mutation(f"reply {number} has {what}", run, "reply", is_serious)


def _replaced(golden: Run, call: ToolCall, *others: ToolCall) -> Run:
    """Return the golden with some calls, or none, in place of one."""

    def exchange(calls: tuple[ToolCall, ...]) -> tuple[ToolCall, ...]:
        new: list[ToolCall] = []
        for each in calls:
            new += others if each is call else [each]
        return tuple(new)

    turns = [
        evolve(turn, tool_calls=exchange(turn.tool_calls), inner_calls=exchange(turn.inner_calls))
        for turn in golden.turns
    ]
    return evolve(golden, turns=tuple(turns))


def _with_replies(golden: Run, replies: list[Plain]) -> Run:
    turns = [evolve(turn, reply=reply) for turn, reply in zip(golden.turns, replies, strict=True)]
    return evolve(golden, turns=tuple(turns))


def _with_value_altered(call: ToolCall, value: str) -> ToolCall:
    """Return a call with another value in its texts, and so in what it prints."""

    def change(text: str) -> str:
        return re.sub(re.escape(value), lambda _: _altered(value), text, flags=re.IGNORECASE)

    arguments, outcome = map_text([call.plain_args, text_of(call.plain_result)], change)
    return evolve(call, arguments=arguments, outcome=outcome)


def _last_name(path: str) -> str:
    """Return the last step of a path that is no index."""
    return next((part for part in reversed(path.split(".")) if not part.isdigit()), "")


def _sample(items: list[T], most: int) -> list[T]:
    """Take at most so many items, evenly spaced."""
    return items[:: math.ceil(len(items) / most) or 1]


def _is_shape(rule: Any) -> bool:
    """Check whether a rule leaves a value free to change on purpose."""
    if rule == PRESENT:
        return True
    return isinstance(rule, dict) and not {"matches", "mentions", "near"}.isdisjoint(rule)


def _is_at(value: Any, path: str) -> bool:
    """Check that a path can be followed step by step, which a dotted or empty key prevents."""
    for key in path.split("."):
        value = lookup(value, key) if key else MISSING
    return value is not MISSING


def _distinct(facts: list[Fact]) -> list[Fact]:
    """Keep the first of the facts that have one value."""
    first: dict[str, Fact] = {}
    for fact in facts:
        first.setdefault(text_of(fact.value), fact)
    return list(first.values())


def _with_fact_altered(text: str, fact: Fact, facts: list[Fact]) -> str:
    """Return a text, whose *facts* are known, with another value wherever it has *fact*."""
    if fact.kind == "name":
        return re.sub(re.escape(fact.value), "something else", text, flags=re.IGNORECASE)
    pieces, done = [], 0
    for each in facts:
        if each.value == fact.value:
            pieces += [text[done : each.start], _altered(text[each.start : each.end])]
            done = each.end
    return "".join([*pieces, text[done:]])


def _altered(value: Any) -> Any:
    """Return a value of the same kind that is wrong."""
    if isinstance(value, bool):
        return not value
    if not isinstance(value, str):
        return value * 10 if value else 1
    changed = re.sub(r"[0-9](?![0-9])", lambda d: str(int(d[0]) % 8 + 1), value, count=1)
    return changed if changed != value else f"{value[:-2]}qz"


# What the criteria do not check, and what in the golden itself deserves a second look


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
    """List what a pass would not vouch for, by turn. A rubric covers the answers."""
    flat = [inner for each in criteria for inner in innermost(each)]
    writer = RuleWriter(Evidence(golden))
    writes = all_writes(writer)
    covering = {evidence: _covering(flat, evidence) for evidence in {w.evidence for w, _ in writes}}
    found: list[Unchecked] = []
    for its_writer, index in writes:
        evidence = its_writer.evidence
        found += _unchecked_parts(evidence, index, covering[evidence].get(index, []))
        found += _invented(its_writer, index)
    if not any(isinstance(each, Rubric) for each in flat):
        found += _unchecked_answers(writer, [each for each in flat if isinstance(each, Output)])
    return sorted(found, key=lambda each: each.turn)


def invented_in(golden: Run) -> list[Unchecked]:
    """List the amounts and ids in a golden's writes that came from neither user nor tool."""
    writes = all_writes(RuleWriter(Evidence(golden)))
    found = [each for writer, index in writes for each in _invented(writer, index)]
    return sorted(found, key=lambda each: each.turn)


def _covering(criteria: list[Criterion], evidence: Evidence) -> dict[int, list[Calls | CallsAny]]:
    """Map each call to the criteria that require it."""
    found: dict[int, list[Calls | CallsAny]] = {}
    for criterion in criteria:
        if isinstance(criterion, Calls) and criterion._fewest:
            for index in criterion._fitting(evidence):
                found.setdefault(index, []).append(criterion)
        elif isinstance(criterion, CallsAny) and criterion.writes:
            for index in (i for i in evidence.done_writes if criterion._fits(i, evidence)):
                found.setdefault(index, []).append(criterion)
    return found


def _unchecked_parts(
    evidence: Evidence, index: int, criteria: list[Calls | CallsAny]
) -> Iterator[Unchecked]:
    """Yield a write if no criterion requires it, or else its arguments that have no rule."""
    call, title = evidence.calls[index], evidence.title(index)
    if not criteria:
        yield Unchecked("write", call.turn, f"no criterion requires {title}.", call.name)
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
    """Yield the amounts and ids of one write that the agent was never given."""
    call, position = writer.evidence.calls[index], Position.call(index)
    provenance = writer.provenance
    given = {n: v for n, v in call.plain_args.items() if n not in call.defaults and not is_huge(v)}
    for path, value in leaves(given):
        name = _last_name(path)
        is_key = is_identifier(name) or (is_amount(name) and as_number(value) is not None)
        if not is_key or is_empty(value) or isinstance(value, bool):
            continue
        if provenance.was_given(value, position) or shape_of(name, value, provenance, position):
            continue
        description = (
            f"{writer.evidence.title(index)} has {path} = {show(value)}, "
            "which came from neither the user nor a tool."
        )
        yield Unchecked("invented", call.turn, description, call.name, path, value)


def _unchecked_answers(writer: RuleWriter, outputs: list[Output]) -> Iterator[Unchecked]:
    """Yield each turn that owes an answer, of which none of the *outputs* asks anything."""
    evidence = writer.evidence
    for answer in answers_of(writer):
        turn = evidence.run.turns[answer.turn - 1]
        if answer.is_owed and not any(_covers(each, evidence, answer.turn) for each in outputs):
            question = f" to {show(turn.message)}" if turn.message else ""
            description = f"turn {answer.turn}: any answer{question} would pass."
            yield Unchecked("answer", answer.turn, description)


def _covers(output: Output, evidence: Evidence, turn: int) -> bool:
    """Check whether a criterion asks more of a turn's reply than that there is one."""
    if output.turn not in (None, turn):
        return False
    is_its_own = output.turn == turn or len(evidence.run.turns) == 1
    has_fields = any(rule != PRESENT for rule in output.fields.values())
    if has_fields or output.answer:
        return is_its_own or turn == len(evidence.run.turns)
    if output.matches not in (None, NOT_BLANK) or (is_its_own and output.avoids):
        return True
    reply = Text(spoken(evidence.run.turns[turn - 1]))
    return any(fact.is_in(reply, Moment(evidence)) for fact in output._facts[0].rules)
