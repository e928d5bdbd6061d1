"""The criteria for what a write has to wait for. Otherwise, writes may come in any order."""

import functools
import itertools
import re
import shlex
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from attrs import frozen

from replaykit._draft.arguments import RuleData, RuleWriter, is_remark
from replaykit._draft.writes import required_writes
from replaykit._run.model import ToolCall
from replaykit._run.tree import Plain, leaves, plain, text_of
from replaykit._text import vocabulary
from replaykit._text.commands import (
    command_effect,
    command_language,
    command_line,
    commands_in,
    program_argument,
    script_reads,
)
from replaykit._text.cues import is_consent, is_safeguard, is_write_verb, sends_out
from replaykit._text.facts import Text, fold, same
from replaykit._text.names import hands_over, is_identifier, is_named, name_words, switch_of
from replaykit._text.vocabulary import word_set
from replaykit.criteria._calls import Before, CallPattern, Consent
from replaykit.criteria._criterion import check
from replaykit.criteria._verdict import Position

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
        before = Before(first=first, then=then)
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
        )
        if consent not in found and check(consent, evidence).passed:
            found.append(consent)
            yield consent


# Which of a golden's writes have to keep their order.
#
# Most do not, so there has to be a sign: one write destroys what the other is about, two shell
# commands work on the same thing, or the user said which comes first. A `Deed` is a write, reduced
# to
# what shows those signs.

_DESTROYING = word_set("delete destroy drop erase purge remove terminate truncate wipe")
_MOVING = word_set("move rename")
_SOURCES = "from|old|path|source|src"
_ACTIONS = "action|method|op|operation"
_LONGEST_SUBJECT = 200
_LONGEST_STEP = 400
_TABLE = re.compile(
    r"(?i)\b(?:from|into|join|table|truncate|update)(?: table)?(?: if(?: not)? exists)? (\S[\w.]*)"
)
# Their first operand says what they do.
_WITH_A_VERB = word_set("apt-get az cargo gcloud go make pnpm yarn").union(
    vocabulary.BEFORE_SUBCOMMAND
)

_SENTENCE = re.compile(r"(?:[^.!?。！？]|\.(?=\S))+")
_THEN = re.compile(
    r"\b(then|afterwards?|after that|finally|dann|danach|anschließend|luego|después|puis|ensuite)\b"
    r"|[てで]から|その後|然后"
)
_CONDITION = re.compile(r"\b(if|wenn|falls|si)\b")
_CLAUSE = re.compile(
    r"\b(?:(?P<before>before|bevor)|after|once|nachdem) (?P<clause>.*?)(?=[,;]| and |$)"
)
_STEP = re.compile(r"(you|we|du|sie|\w+ing)\b")


class _Step(Text):
    """A part of a message."""

    @cached_property
    def stems(self) -> set[str]:
        return _stems(name_words(self.raw))


class StatedOrder(NamedTuple):
    """Two parts of a message, of which one is to be done before the other."""

    earlier: _Step
    later: _Step
    has_two_steps: bool = True
    """False if one part may be only a time, as in `before Friday`."""


class _Command(NamedTuple):
    """One command of a shell line."""

    program: str
    verb: str
    operands: tuple[str, ...]
    outputs: frozenset[str]


@frozen
class Deed:
    call: ToolCall
    words: frozenset[str]
    """Those that say what it does."""
    subjects: frozenset[str]
    """The values that say what it is done to."""
    destroyed: frozenset[str] = frozenset()
    """Those of them that together name what is gone afterwards."""
    commands: tuple[_Command, ...] = ()

    @classmethod
    def of(cls, call: ToolCall) -> "Deed":
        for name, value in call.plain_args.items() if command_effect(call) else ():
            text = command_line(value)
            language = command_language(name, text) if text else None
            if language == "sql":
                return cls._of_sql(call, text)
            # A single word is rather an editor's `create` than a line for a shell.
            if language == "shell" and (" " in text or len(call.plain_args) == 1):
                return cls._of_shell(call, text)
        return cls._of_arguments(call)

    @classmethod
    def _of_sql(cls, call: ToolCall, statement: str) -> "Deed":
        bare = " ".join(vocabulary.SQL_STRING.sub("''", statement).lower().split())
        words = frozenset(bare.split()[:1])
        tables = frozenset(table.strip('"`[') for table in _TABLE.findall(bare))
        return cls(call, words, tables, tables if words & _DESTROYING else frozenset())

    @classmethod
    def _of_shell(cls, call: ToolCall, line: str) -> "Deed":
        commands = tuple(_writing_commands(line))
        words = frozenset(word for each in commands for word in (each.program, each.verb) if word)
        operands = frozenset(operand for each in commands for operand in each.operands)
        return cls(call, words, operands, commands=commands)

    @classmethod
    def _of_arguments(cls, call: ToolCall) -> "Deed":
        words = name_words(call.name.rpartition(".")[2])
        subjects = {}
        for path, value in leaves(call.plain_args):
            if is_named(path, _ACTIONS) and command_effect(call):
                words = [*name_words(text_of(value)), *words]
            elif path not in call.defaults and _is_subject(path, value):
                subjects[path] = text_of(value)
        verb = next((word for word in words if word in _DESTROYING or is_write_verb(word)), "")
        destroyed = []
        if verb in _DESTROYING:
            destroyed = list(subjects.values())
        elif verb in _MOVING:
            destroyed = [value for path, value in subjects.items() if is_named(path, _SOURCES)][:1]
        return cls(call, frozenset(words), frozenset(subjects.values()), frozenset(destroyed))


def prerequisites(deed: Deed, earlier: Sequence[Deed], orders: Sequence[StatedOrder]) -> list[int]:
    """The places, among the *earlier* writes, of those that a write has to wait for."""
    found = []
    asked: dict[frozenset[str], list[tuple[int, int]]] = {}
    for place, other in enumerate(earlier):
        if _destroys(deed, other) or _destroys(other, deed) or _commands_interfere(other, deed):
            found.append(place)
        elif any(_is_stated(other, deed, order) for order in orders):
            asked.setdefault(other.words, []).append((len(other.subjects & deed.subjects), place))
    # After `drain each node, then reboot it`, a reboot waits only for the drain that is most alike.
    found += [max(alike)[1] for alike in asked.values()]
    return sorted(found)


def stated_orders(message: str) -> list[StatedOrder]:
    """What a message puts in order, with words such as `then`, `before` and `after`."""
    said = fold(message)
    found = []
    for sentence in _SENTENCE.finditer(said):
        text = sentence[0]
        for then in _THEN.finditer(text):
            if not _CONDITION.search(text[: then.start()]):
                end = sentence.start() + then.start()
                earlier = _Step(said[max(end - _LONGEST_STEP, 0) : end])
                found.append(StatedOrder(earlier, _Step(text[then.end() :][:_LONGEST_STEP])))
        for match in _CLAUSE.finditer(text):
            clause = _Step(match["clause"])
            rest = _Step(f"{text[: match.start()]} {text[match.end() :]}")
            is_a_step = bool(_STEP.match(clause.raw))
            sides = (rest, clause) if match["before"] else (clause, rest)
            found.append(StatedOrder(*sides, is_a_step))
    return found


def _is_subject(path: str, value: Plain) -> bool:
    if is_remark(path) or is_named(path, "reason"):
        return False
    if isinstance(value, str):
        return 0 < len(value) <= _LONGEST_SUBJECT
    return type(value) is int and is_identifier(path)


def _destroys(deed: Deed, other: Deed) -> bool:
    if not deed.destroyed:
        return False
    if deed.words == other.words and deed.words & _DESTROYING:
        return False  # Either way, both are gone.
    return all(_any_within(other.subjects, each) for each in deed.destroyed)


def _is_stated(first: Deed, then: Deed, order: StatedOrder) -> bool:
    """Whether each of two writes is spoken of more on its own side of an order."""
    if first.commands and then.commands and first.words != then.words and order.has_two_steps:
        return True  # A user seldom names the commands, so there is little else to go by.
    return _leaning(first, then, order) > 0 > _leaning(then, first, order)


def _leaning(deed: Deed, other: Deed, order: StatedOrder) -> int:
    """By how many of its own words and values a write is named earlier rather than later."""
    stems, subjects = _stems(deed.words) - _stems(other.words), deed.subjects - other.subjects

    def count(step: _Step) -> int:
        # Most values are not there at all, which is much quicker to see.
        named = [each for each in subjects if each.casefold() in step.folded]
        return len(stems & step.stems) + sum(map(step.mentions, named))

    return count(order.earlier) - count(order.later)


def _stems(words: Iterable[str]) -> set[str]:
    """So that `migrate` meets `migrations`."""
    return {word[:4] for word in words if len(word) > 2}


def _commands_interfere(first: Deed, then: Deed) -> bool:
    return any(_interfere(*pair) for pair in itertools.product(first.commands, then.commands))


def _interfere(one: _Command, other: _Command) -> bool:
    if one.outputs & other.outputs:
        return True
    if (one.program, one.verb) == (other.program, other.verb):
        # `cp a out` and `cp b out` are apart. `cp a b` and `cp b c` are not, nor `mkdir a/b`.
        mine, theirs = _beside(one.operands, other.operands), _beside(other.operands, one.operands)
        return one.operands == other.operands or _overlap(mine, theirs)
    # One program's steps build on each other, and a command with no operand may touch anything.
    if one.program == other.program or not one.operands or not other.operands:
        return True
    return _overlap(one.operands, other.operands)


def _beside(operands: tuple[str, ...], others: tuple[str, ...]) -> list[str]:
    """The operands that another use of the command does not have in the same place."""
    ends = set(others[-1:]).intersection(operands[-1:])
    pairs = itertools.zip_longest(operands, others)
    return [own for own, other in pairs if own and own != other and own not in ends]


def _overlap(paths: Sequence[str], others: Sequence[str]) -> bool:
    if any(_any_within(others, path) for path in paths):
        return True
    return any(_any_within(paths, other) for other in others)


def _any_within(paths: Iterable[str], folder: str) -> bool:
    """Whether one of some names is that name, or a path inside it."""
    if folder == ".":
        return any(not path.startswith("/") for path in paths)
    inside = folder.removesuffix("*").rstrip("/") + "/"
    return any(f"{path}/".startswith(inside) for path in paths)


def _writing_commands(line: str) -> Iterator[_Command]:
    for parts in commands_in(vocabulary.DISCARDED_OUTPUT.sub("", line)):
        outputs = frozenset(path for sign, path in itertools.pairwise(parts) if sign in (">", ">>"))
        words = [part for part in parts if part.strip(vocabulary.SHELL_PUNCTUATION)]
        words = list(itertools.dropwhile(vocabulary.SHELL_KEYWORDS.__contains__, words))
        if not words or (not outputs and script_reads(shlex.join(words))):
            continue
        operands = []
        for previous, word in itertools.pairwise(words):
            is_setting = word.startswith("-") or (previous.startswith("-") and word.isdigit())
            if not is_setting:
                operands.append(word.removeprefix("./") or ".")
        verb = ""
        if operands and words[0] in _WITH_A_VERB:
            # A group may come first, as in `docker compose stop`.
            place = next((n for n, word in enumerate(operands[:3]) if is_write_verb(word)), 0)
            verb = operands.pop(place)
        yield _Command(words[0], verb, tuple(operands), outputs)
