"""The criteria for what a write has to wait for. Otherwise, writes may come in any order."""

import functools
import itertools
from collections.abc import Iterator

from replaykit._runs.values.tree import plain
from replaykit.criteria._calls import CallPattern
from replaykit.criteria._criterion import check
from replaykit.criteria._generate.dependence import Deed, prerequisites, stated_orders
from replaykit.criteria._generate.values.arguments import RuleData, RuleWriter
from replaykit.criteria._generate.values.cues import is_safeguard, sends_out
from replaykit.criteria._generate.values.questions import is_consent
from replaykit.criteria._generate.writes import required_writes
from replaykit.criteria._meaning.commands import program_argument
from replaykit.criteria._meaning.effects import hands_over, switch_of
from replaykit.criteria._meaning.text import Text, same
from replaykit.criteria._order import Before, Consent
from replaykit.criteria._position import Position

# These keep a long run's criteria, and the time to draft them, in step with its length.
_REACH = 50
"""How many writes back one may depend on."""
_MOST_PREREQUISITES = 8
_MOST_STATED_ORDERS = 12


def orderings(writer: RuleWriter) -> Iterator[Before]:
    by_name = list(_between_tools(writer))
    yield from by_name
    settled = {(each.first, each.then) for each in by_name}
    for before in {repr(each): each for each in _between_calls(writer)}.values():
        if (before.first, before.then) not in settled:
            yield before


def _between_calls(writer: RuleWriter) -> Iterator[Before]:
    """A write waits for those that it depends on, unless that follows from what they wait for."""
    evidence = writer.evidence
    indexes = [i for i in required_writes(evidence) if not program_argument(evidence.calls[i])]
    deeds = [Deed.of(evidence.calls[index]) for index in indexes]
    stated = [stated_orders(turn.message or "") for turn in evidence.run.turns]
    is_first = functools.cache(functools.partial(_is_first_of_its_kind, writer))
    awaited: list[set[int]] = []
    for number, deed in enumerate(deeds):
        start = max(number - _REACH, 0)
        orders = [each for turn in stated[: deed.call.turn] for each in turn]
        awaited.append(set())
        places = prerequisites(deed, deeds[start:number], orders[-_MOST_STATED_ORDERS:])
        if not places or not is_first(indexes[number]):
            continue
        for place in reversed(places[-_MOST_PREREQUISITES:]):
            earlier = start + place
            if earlier in awaited[number] or not is_first(indexes[earlier]):
                continue
            before = _before(writer, indexes[earlier], indexes[number])
            if check(before, evidence).passed:
                awaited[number] |= {earlier, *(n for n in awaited[earlier] if n >= start)}
                yield before


def _is_first_of_its_kind(writer: RuleWriter, index: int) -> bool:
    """A `before` speaks only of the first call that fits it, so a second `git push` is free."""
    pattern = CallPattern(tool=writer.evidence.calls[index].name, args=_picking(writer, index))
    return next(pattern._each_fitting(writer.evidence), None) == index


def _before(writer: RuleWriter, first: int, then: int) -> Before:
    return Before(
        first=writer.evidence.calls[first].name,
        then=writer.evidence.calls[then].name,
        first_args=_picking(writer, first),
        then_args=_picking(writer, then),
        meaning=writer.version,
    )


def _picking(writer: RuleWriter, index: int) -> dict[str, RuleData]:
    """The rules that tell a write from the other calls that a run may make to its tool."""
    call = writer.evidence.calls[index]
    if call.name in writer.evidence.command_tools:  # Another run may also read through it.
        return writer.fields(call.plain_args, Position.call(index))
    return writer.distinguishing(index)


def _between_tools(writer: RuleWriter) -> Iterator[Before]:
    """A backup comes before what follows it, and writes that undo each other keep their order."""
    evidence = writer.evidence
    tools = dict.fromkeys(evidence.calls[index].name for index in required_writes(evidence))
    for first, then in itertools.combinations(tools, 2):
        one, other = (evidence.calls[evidence.calls_to(tool)[0]] for tool in (first, then))
        undoes = switch_of(first) == switch_of(then) and same(one.plain_args, other.plain_args)
        guards = is_safeguard(first) and not is_safeguard(then) and not sends_out(then)
        before = Before(first=first, then=then, meaning=writer.version)
        if (undoes or guards) and check(before, evidence).passed:
            yield before


def consents(writer: RuleWriter) -> Iterator[Consent]:
    """If the golden asked before it wrote, the write waits for the user's answer."""
    evidence = writer.evidence
    turns = evidence.run.turns
    paused = {(c.name, c.turn) for i, c in enumerate(evidence.calls) if evidence.is_pause(i)}
    first_turns: dict[str, int] = {}
    found: list[Consent] = []
    for index in required_writes(evidence):
        call = evidence.calls[index]
        first_turn = first_turns.setdefault(call.name, call.turn)
        if call.turn == 1 or hands_over(call.name):
            continue
        reply = Text(plain(turns[call.turn - 2].reply)).raw
        asked = is_consent(reply, turns[call.turn - 1].message or "")
        if not asked and (call.name, call.turn - 1) not in paused:
            continue
        consent = Consent(
            tool=call.name,
            turn=call.turn,
            message=writer.outline_of_message(call.turn),
            args={} if call.turn == first_turn else writer.distinguishing(index),
            meaning=writer.version,
        )
        if consent not in found and check(consent, evidence).passed:
            found.append(consent)
            yield consent
