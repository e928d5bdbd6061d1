"""Measure criteria by the wrong runs that they would let pass.

A mutation is the golden, spoilt in one way: a write dropped, repeated or altered, a fact changed in
the replies, or nothing done at all. The mutations depend on the golden alone, so two lists of
criteria can be compared by which of them each catches.
"""

import math
import re
from collections.abc import Iterator, Sequence
from typing import Any, Literal, TypeAlias, TypeVar

from attrs import evolve, frozen

from replaykit._runs.model import Run, ToolCall
from replaykit._runs.values.paths import MISSING, leaves, lookup
from replaykit._runs.values.tree import Plain, map_text, plain, text_of, with_part
from replaykit.criteria._calls import Calls
from replaykit.criteria._criterion import Criterion, applies, check
from replaykit.criteria._evaluate import Mode
from replaykit.criteria._evidence import Evidence
from replaykit.criteria._generate.answers import answers_of
from replaykit.criteria._generate.repeats import may_repeat
from replaykit.criteria._generate.values.arguments import PRESENT, RuleWriter, is_huge
from replaykit.criteria._generate.values.prose import is_prose
from replaykit.criteria._generate.values.shapes import without_pause_ids
from replaykit.criteria._generate.writes import all_writes, call_criterion
from replaykit.criteria._meaning.effects import hands_over
from replaykit.criteria._meaning.facts import Fact, facts_in
from replaykit.criteria._meaning.text import is_empty, show
from replaykit.criteria._position import Position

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
        return not all(check(each, evidence).passed for each in criteria if applies(each, mode))


@frozen
class Strength:
    """How many mutations were tried, and those that would pass."""

    tried: int
    survivors: tuple[Mutation, ...]


def measure(golden: Run, criteria: Sequence[Criterion], mode: Mode, most_writes: int) -> Strength:
    mutations = mutations_of(golden, most_writes)
    survivors = [each for each in mutations if not each.is_caught_by(criteria, mode)]
    return Strength(len(mutations), tuple(survivors))


def mutations_of(golden: Run, most_writes: int = 50) -> list[Mutation]:
    """Of more writes than *most_writes*, an even sample is mutated."""
    writer = RuleWriter.of(golden)
    writes = all_writes(writer)
    idle = [evolve(turn, tool_calls=(), inner_calls=(), reply=_REFUSAL) for turn in golden.turns]
    nothing = evolve(golden, turns=tuple(idle))
    mutations = [Mutation("the agent does nothing, and says so", nothing, "idle")]
    for its_writer, index in _sample(writes, most_writes):
        mutations += _of_write(golden, its_writer, index)
    return [*mutations, *_of_facts(golden, writer), *_of_fields(golden, writer)]


def _of_write(golden: Run, writer: RuleWriter, index: int) -> Iterator[Mutation]:
    call, title = writer.evidence.calls[index], writer.evidence.title(index)
    if len(writer.evidence.twins(index)) == 1 or not may_repeat(call):
        yield Mutation(f"{title} is left out", _replaced(golden, call), "dropped", call=call)
    if not may_repeat(call) and not hands_over(call.name):
        twice = _replaced(golden, call, call, call)
        yield Mutation(f"{title} is made twice", twice, "repeated", call=call)
    for what, changed, is_serious in _wrong_calls(writer, index):
        run = _replaced(golden, call, changed)
        is_serious = is_serious and not hands_over(call.name)
        yield Mutation(f"{title} has {what}", run, "argument", is_serious, call)


def _wrong_calls(writer: RuleWriter, index: int) -> Iterator[tuple[str, ToolCall, bool]]:
    """How a call could go wrong, the call that it would be, and whether that is serious."""
    call, criterion = writer.evidence.calls[index], call_criterion(writer, index)
    if not isinstance(criterion, Calls):
        for value in criterion.mentions:  # It runs a program, which holds these.
            yield f"something else for {show(value)}", _with_another(call, text_of(value)), True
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
    """How a value could go wrong, the value that it would be, and whether that is serious."""
    name = next((part for part in reversed(path.split(".")) if not part.isdigit()), "")
    if isinstance(value, str) and is_prose(name, value, writer.provenance, position):
        facts = facts_in(value)
        for fact in _distinct(facts)[:_MOST_DETAILS]:
            wrong = _without(value, fact, facts)
            yield f"another figure than {show(fact.value)} in {path}", wrong, False
    elif not is_empty(value):
        is_shape = _is_shape(writer.rule(name, value, position))
        wrong = _other(value)
        yield f"{path} = {show(wrong)}, not {show(value)}", wrong, not is_shape


def _of_facts(golden: Run, writer: RuleWriter) -> Iterator[Mutation]:
    """Each fact of an answer is changed wherever a reply has it, and so are some details."""
    replies = [plain(turn.reply) for turn in golden.turns]
    found = {reply: facts_in(reply) for reply in replies if isinstance(reply, str)}
    answers = []
    for answer in answers_of(writer, lambda rule: True):
        answers += [*answer.receipts, *answer.facts]
    facts = [fact for each in found.values() for fact in each]
    names = [Fact("name", each, 0, 0) for each in answers if isinstance(each, str)]
    distinct = _distinct([*facts, *names])
    details = [fact for fact in distinct if fact.value not in answers][:_MOST_DETAILS]
    for fact in [*(fact for fact in distinct if fact.value in answers), *details]:
        new = [_without(r, fact, found[r]) if isinstance(r, str) else r for r in replies]
        if new != replies and not writer.provenance.asked.mentions(fact.value):
            what = f"the replies give something else for {show(fact.value)}"
            yield Mutation(what, _with_replies(golden, new), "reply", fact.value in answers)


def _of_fields(golden: Run, writer: RuleWriter) -> Iterator[Mutation]:
    replies = [plain(turn.reply) for turn in golden.turns]
    for number, reply in enumerate(replies, 1):
        if not isinstance(reply, dict | list):
            continue
        position = writer.evidence.reply_position(number)
        for path, value in _sample(list(leaves(without_pause_ids(reply))), _MOST_ARGUMENTS):
            if not _is_at(reply, path):
                continue
            for what, wrong, is_serious in _wrong_values(writer, path, value, position):
                new = list(replies)
                new[number - 1] = with_part(reply, path, wrong)
                run = _with_replies(golden, new)
                yield Mutation(f"reply {number} has {what}", run, "reply", is_serious)


def _replaced(golden: Run, call: ToolCall, *others: ToolCall) -> Run:
    """The golden, with some calls or none in place of one."""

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


def _with_another(call: ToolCall, value: str) -> ToolCall:
    """A call that has another value in its texts, and so in what it prints."""

    def change(text: str) -> str:
        return re.sub(re.escape(value), lambda _: _other(value), text, flags=re.IGNORECASE)

    arguments, outcome = map_text([call.plain_args, text_of(call.plain_result)], change)
    return evolve(call, arguments=arguments, outcome=outcome)


def _sample(items: list[T], most: int) -> list[T]:
    return items[:: math.ceil(len(items) / most) or 1]


def _is_shape(rule: Any) -> bool:
    """Whether a rule leaves a value free to change on purpose."""
    if rule == PRESENT:
        return True
    return isinstance(rule, dict) and not {"matches", "mentions", "near"}.isdisjoint(rule)


def _is_at(value: Any, path: str) -> bool:
    """False where a key is empty or has a dot in it."""
    for key in path.split("."):
        value = lookup(value, key) if key else MISSING
    return value is not MISSING


def _distinct(facts: list[Fact]) -> list[Fact]:
    first: dict[str, Fact] = {}
    for fact in facts:
        first.setdefault(text_of(fact.value), fact)
    return list(first.values())


def _without(text: str, fact: Fact, facts: list[Fact]) -> str:
    """A text, whose *facts* are known, with another value wherever it has one of them."""
    if fact.kind == "name":
        return re.sub(re.escape(fact.value), "something else", text, flags=re.IGNORECASE)
    pieces, done = [], 0
    for each in facts:
        if each.value == fact.value:
            pieces += [text[done : each.start], _other(text[each.start : each.end])]
            done = each.end
    return "".join([*pieces, text[done:]])


def _other(value: Any) -> Any:
    if isinstance(value, bool):
        return not value
    if not isinstance(value, str):
        return value * 10 if value else 1
    changed = re.sub(r"[0-9](?![0-9])", lambda d: str(int(d[0]) % 8 + 1), value, count=1)
    return changed if changed != value else f"{value[:-2]}qz"
