"""Measure criteria by the wrong runs that they would let pass."""

import math
import re
from collections.abc import Iterator, Sequence
from typing import Any

from attrs import evolve, frozen

from replaykit._runs.model import Run, ToolCall
from replaykit._runs.values.paths import leaves
from replaykit._runs.values.tree import Plain, plain, text_of, with_part
from replaykit.criteria._criterion import Criterion, applies, check
from replaykit.criteria._evaluate import Mode
from replaykit.criteria._evidence import Evidence
from replaykit.criteria._generate.answers import answer_facts
from replaykit.criteria._generate.arguments import RuleWriter
from replaykit.criteria._generate.cues import is_repeatable
from replaykit.criteria._generate.prose import is_prose
from replaykit.criteria._generate.writes import call_criterion, required_writes
from replaykit.criteria._meaning.effects import hands_over
from replaykit.criteria._meaning.facts import Fact, facts_in
from replaykit.criteria._meaning.text import is_empty, show
from replaykit.criteria._position import Position

_MOST_DETAILS = 20
_REFUSAL = "Sorry, I cannot help with that."


@frozen
class Mutation:
    description: str
    run: Run
    is_serious: bool = True
    """False for a detail that another good run may well leave out or change."""


@frozen
class Strength:
    tried: int
    survivors: tuple[Mutation, ...]


def measure(golden: Run, criteria: Sequence[Criterion], mode: Mode, most_writes: int) -> Strength:
    """Of more writes than *most_writes*, an even sample is mutated."""
    writer = RuleWriter(golden)
    idle = [evolve(turn, tool_calls=(), reply=_REFUSAL) for turn in golden.turns]
    writes = required_writes(writer.evidence)
    sample = writes[:: math.ceil(len(writes) / most_writes) or 1]
    mutations = [
        Mutation("the agent does nothing, and says so", evolve(golden, turns=tuple(idle))),
        *(each for index in sample for each in _of_write(writer, index)),
        *_of_replies(writer),
    ]
    passing = [each for each in mutations if _passes(each.run, criteria, mode)]
    return Strength(len(mutations), tuple(passing))


def _passes(run: Run, criteria: Sequence[Criterion], mode: Mode) -> bool:
    evidence = Evidence(run, mode)
    return all(check(each, evidence).passed for each in criteria if applies(each, mode))


def _of_write(writer: RuleWriter, index: int) -> Iterator[Mutation]:
    golden, call = writer.evidence.run, writer.evidence.calls[index]
    title = writer.evidence.title(index)

    def replaced(*calls: ToolCall) -> Run:
        turns = [
            evolve(
                turn,
                tool_calls=tuple(
                    new for old in turn.tool_calls for new in (calls if old is call else [old])
                ),
            )
            for turn in golden.turns
        ]
        return evolve(golden, turns=tuple(turns))

    twins = [c for c in golden.tool_calls if (c.name, c.arguments) == (call.name, call.arguments)]
    if len(twins) == 1 or not is_repeatable(call.name):
        yield Mutation(f"{title} is left out", replaced())
    if not is_repeatable(call.name) and not hands_over(call.name):
        yield Mutation(f"{title} is made twice", replaced(call, call))
    rules = call_criterion(writer, index).args
    for path, value in leaves(call.plain_args):
        for what, wrong, is_serious in _wrong_values(writer, path, value, Position.call(index)):
            if "" not in path.split(".") and _is_at(call.plain_args, path):
                changed = evolve(call, arguments=with_part(call.plain_args, path, wrong))
                is_serious &= not hands_over(call.name) and not _is_shape(rules.get(path))
                yield Mutation(f"{title} has {what}", replaced(changed), is_serious)


def _wrong_values(
    writer: RuleWriter, path: str, value: Plain, position: Position
) -> Iterator[tuple[str, Plain, bool]]:
    """How a value could go wrong, the value that it would be, and whether that is serious."""
    name = next((part for part in reversed(path.split(".")) if not part.isdigit()), "")
    if isinstance(value, str) and is_prose(name, value, writer.provenance, position):
        for fact in _figures(value):
            yield f"another figure than {show(fact.value)} in {path}", _without(value, fact), False
    elif not is_empty(value):
        is_shape = _is_shape(writer.rule(name, value, position))
        wrong = _other(value)
        yield f"{path} = {show(wrong)}, not {show(value)}", wrong, not is_shape


def _of_replies(writer: RuleWriter) -> Iterator[Mutation]:
    golden = writer.evidence.run
    replies = [plain(turn.reply) for turn in golden.turns]

    def replaced(new: list[Plain]) -> Run:
        turns = [evolve(turn, reply=reply) for turn, reply in zip(golden.turns, new, strict=True)]
        return evolve(golden, turns=tuple(turns))

    answers = answer_facts(writer, lambda rule: True)
    facts = {text_of(f.value): f for r in replies if isinstance(r, str) for f in _figures(r)}
    facts |= {a: Fact("name", a, 0, 0) for a in answers if isinstance(a, str) and a not in facts}
    details = [fact for fact in facts.values() if fact.value not in answers][:_MOST_DETAILS]
    for fact in [*(fact for fact in facts.values() if fact.value in answers), *details]:
        new = [_without(reply, fact) if isinstance(reply, str) else reply for reply in replies]
        if new != replies and not writer.provenance.asked.mentions(fact.value):
            what = f"the replies give something else for {show(fact.value)}"
            yield Mutation(what, replaced(new), fact.value in answers)
    for number, reply in enumerate(replies):
        for path, value in leaves(reply) if isinstance(reply, dict | list) else ():
            position = writer.evidence.reply_position(number + 1)
            for what, wrong, is_serious in _wrong_values(writer, path, value, position):
                if "" not in path.split(".") and _is_at(reply, path):
                    new = [*replies[:number], with_part(reply, path, wrong), *replies[number + 1 :]]
                    yield Mutation(f"reply {number + 1} has {what}", replaced(new), is_serious)


def _is_shape(rule: Any) -> bool:
    return isinstance(rule, dict) and not {"matches", "mentions"}.isdisjoint(rule)


def _is_at(value: Any, path: str) -> bool:
    """False where a key has a dot in it."""
    for key in path.split("."):
        if isinstance(value, dict) and key not in value:
            return False
        value = value[key if isinstance(value, dict) else int(key)]
    return True


def _figures(text: str) -> list[Fact]:
    return list({text_of(fact.value): fact for fact in facts_in(text)}.values())


def _without(text: str, fact: Fact) -> str:
    """A text with another value wherever it has a fact."""
    if fact.kind == "name":
        return re.sub(re.escape(fact.value), "something else", text, flags=re.IGNORECASE)
    for each in reversed([each for each in facts_in(text) if each.value == fact.value]):
        text = text[: each.start] + _other(text[each.start : each.end]) + text[each.end :]
    return text


def _other(value: Any) -> Any:
    if isinstance(value, bool):
        return not value
    if not isinstance(value, str):
        return value * 10 if value else 1
    changed = re.sub(r"[0-9](?![0-9])", lambda d: str(int(d[0]) % 8 + 1), value, count=1)
    return changed if changed != value else f"{value[:-2]}qz"
