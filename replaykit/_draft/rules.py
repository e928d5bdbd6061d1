"""Draft the criteria that a careful engineer would have written for a run.

`RULES` is the whole method: each rule in it looks at the golden and yields some criteria. They are
strict, because a judge can excuse a harmless difference, but nothing notices a check that is
missing. `arguments` chooses the rule for each value, and `replies` the facts of each reply.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence

from attrs import evolve

from replaykit._draft.arguments import PRESENT, RuleData, RuleWriter, is_huge, is_remark
from replaykit._draft.replies import reply_criteria
from replaykit._run.model import Effect, Run, ToolCall, works_on_files
from replaykit._run.tree import Plain, leaves, lookup, text_of
from replaykit._text.commands import literals_of, program_argument, program_operations
from replaykit._text.cues import is_consent, quotations, reply_of
from replaykit._text.facts import Text, data_in, facts_in, fold, is_empty
from replaykit._text.names import hands_over, is_identifier, is_named, name_words
from replaykit._text.rejections import returned_false
from replaykit.criteria import Outcome, _sequence
from replaykit.criteria._calls import (
    Before,
    Calls,
    CallsAny,
    Consent,
    NoOtherWrites,
    counted_writes,
)
from replaykit.criteria._criterion import Criterion, check
from replaykit.criteria._evidence import Evidence, NestedEvidence
from replaykit.criteria._files import Files
from replaykit.criteria._verdict import Position

_MOST_PROGRAM_VALUES = 8
_COMMON_NUMBERS = re.compile(r"[12]?\d|3[01]|[1-5]00")
"""A program is full of these for reasons of its own: limits, indexes, status codes."""
_RECORD_NAMES = "dst|file|filename|folder|host|name|node|path|source|src|table|target"
_STATES_AN_ORDER = re.compile(
    r"\b(then|afterwards|after that|(before|after|once) (you|it|\w+ing)|dann|danach|bevor|luego"
    r"|después|puis|ensuite)\b|[てで]から|その後|然后"
)


def criteria_for(golden: Run, accepted: Sequence[Run] = ()) -> list[Criterion]:
    """Draft criteria that *golden* passes. The *accepted* runs only guide the choice of facts."""
    writer = RuleWriter(Evidence(golden), accepted)
    return [criterion._as_generated() for rule in RULES for criterion in rule(writer)]


def each_write(writer: RuleWriter) -> Iterator[Calls | CallsAny]:
    """Each write that took effect must happen again, with arguments that meet its rules."""
    return calls_for(writer, required_writes(writer.evidence))


def each_nested_write(writer: RuleWriter) -> Iterator[Calls]:
    """So must each write that was made inside a tool, by a sub-agent or through a client."""
    criteria = calls_for(writer.nested, _nested_writes(writer))
    return (each for each in criteria if isinstance(each, Calls))


def order_of_writes(writer: RuleWriter) -> Iterator[Before]:
    """Writes to one record keep their order. So do commands, and all that the user put in order."""
    evidence = writer.evidence
    is_ordered = [_STATES_AN_ORDER.search(fold(turn.message or "")) for turn in evidence.run.turns]
    latest: dict[str, int] = {}
    found: dict[str, Before] = {}
    for index in required_writes(evidence):
        call = evidence.calls[index]
        if program_argument(call) or _runs_checks(call.name):
            continue
        records = _records_named(call)
        if not call.plain_args or call.name in evidence.command_tools:
            records.append("anything")
        if is_ordered[call.turn - 1]:
            records.append(f"the steps of turn {call.turn}")
        for earlier in sorted({latest[each] for each in records if each in latest}):
            first_args, then_args = _picking(writer, earlier), _picking(writer, index)
            first = evidence.calls[earlier].name
            before = Before(first=first, then=call.name, first_args=first_args, then_args=then_args)
            found[repr(before)] = before
        latest |= dict.fromkeys(records, index)
    return (each for each in found.values() if check(each, evidence).passed)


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
        asked = is_consent(reply_of(turns[call.turn - 2]), turns[call.turn - 1].message or "")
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


def ban_on_other_writes(writer: RuleWriter) -> Iterator[NoOtherWrites]:
    """No tool writes more often than it did in the golden."""
    evidence, nested = writer.evidence, writer.evidence.nested
    repeatable = _repeatable(nested)
    counted = counted_writes(evidence, repeatable)
    operations = {each for i in counted for each in program_operations(evidence.calls[i])}
    yield NoOtherWrites(
        allow=_counts(evidence, counted),
        repeatable=repeatable,
        hand_over=True,
        operations=tuple(sorted(operations)) or None,
        # A transcript does not show what tools called.
        nested=any(turn.arguments is not None for turn in evidence.run.turns),
        allow_nested=_counts(nested, filter(nested.is_counted, counted_writes(nested, repeatable))),
    )


def same_files(writer: RuleWriter) -> list[Files]:
    """In a workspace, the same files change, and no others."""
    workspace = writer.evidence.run.workspace
    return [Files._like(workspace)] if workspace else []


def same_outcome(writer: RuleWriter) -> list[Outcome]:
    """Whatever else differs from the golden is for a judge to decide."""
    return [Outcome()]


def path_criteria(writer: RuleWriter) -> Iterator[Criterion]:
    """In dry mode, the same calls are made in the same order, and no others."""
    evidence = writer.evidence
    required = set(required_writes(evidence))
    pinned = {
        i: c for i, c in enumerate(evidence.calls) if not works_on_files(evidence.run, c.name)
    }
    batches = Counter((call.turn, call.batch) for call in pinned.values())
    steps = []
    for index, call in pinned.items():
        if index in required and len(evidence.twins(index)) == 1:
            # Its arguments are checked already. Saying them twice would mean editing them twice.
            args = writer.distinguishing(index)
        else:
            args = writer.fields(call.plain_args, Position.call(index))
        batch = call.batch if batches[call.turn, call.batch] > 1 else None
        turn = evidence.recorded_turn(call.turn)
        steps.append(_sequence.Step(tool=call.name, turn=turn, batch=batch, args=args))
    if steps:
        yield _sequence.Sequence(steps=tuple(steps))
    calls = Counter(call.name for call in pinned.values())
    yield _sequence.NoOtherCalls(allow=dict(calls))


RULES: tuple[Callable[[RuleWriter], Iterable[Criterion]], ...] = (
    same_files,
    each_write,
    each_nested_write,
    order_of_writes,
    consents,
    ban_on_other_writes,
    reply_criteria,
    same_outcome,
    path_criteria,
)


def effects_of(golden: Run) -> dict[str, Effect]:
    """Return the effect of each tool that the agent called or was offered, but for local ones."""
    evidence = Evidence(golden).nested
    called = [call.name for call in evidence.calls]
    offered = [name for tool in golden.offered if (name := tool.wrapped_as)]
    if golden.started is None:  # In a transcript, nothing is wrapped.
        offered += [tool.name for tool in golden.offered if not tool.hosted]
    effects = {tool: evidence.effect(tool) for tool in (*called, *offered, *golden.tools)}
    return {tool: effect for tool, effect in effects.items() if effect != "local"}


def required_writes(evidence: Evidence) -> list[int]:
    """Return the writes that took effect. A hand-over counts only where nothing else was done."""
    counted = counted_writes(evidence, _repeatable(evidence))
    done = [index for index in counted if index not in evidence.failures]
    return [index for index in done if not hands_over(evidence.calls[index].name)] or done[:1]


def all_writes(writer: RuleWriter) -> list[tuple[RuleWriter, int]]:
    """Return the agent's required writes and then the nested ones, each with its writer."""
    own = [(writer, index) for index in required_writes(writer.evidence)]
    return own + [(writer.nested, index) for index in _nested_writes(writer)]


def calls_for(writer: RuleWriter, indexes: Iterable[int]) -> Iterator[Calls | CallsAny]:
    """Yield the criteria that require some calls. Calls that are alike share one, with a count."""
    required = set(required_writes(writer.evidence))
    criteria = (call_criterion(writer, index) for index in indexes)
    for wanted in {repr(each): each for each in criteria}.values():
        # Two criteria must not both be satisfied by a single call.
        fitting = wanted._fitting(writer.evidence) if isinstance(wanted, Calls) else []
        count = len(required.intersection(fitting))
        yield evolve(wanted, at_least=count) if isinstance(wanted, Calls) and count > 1 else wanted


def call_criterion(writer: RuleWriter, index: int) -> Calls | CallsAny:
    """Return the criterion that requires one write, with those arguments and no others."""
    evidence, position = writer.evidence, Position.call(index)
    call = evidence.calls[index]
    if program := program_argument(call):
        values = _values_in_program(call.plain_args[program], writer, position)
        return CallsAny(tools=(call.name,), writes=True, mentions=values)
    rules = writer.fields(call.plain_args, position)
    for name, value in call.plain_args.items():
        # The note is not on the side in `add_note`.
        if is_remark(name) and value and name_words(name)[-1] in name_words(call.name):
            rules.setdefault(name, PRESENT)
    if hands_over(call.name):  # A note for a colleague is free. The queue that it goes to is not.
        rules = {p: rule for p, rule in rules.items() if " " not in str(lookup(call.plain_args, p))}
    return Calls(
        tool=call.name,
        within=evidence.caller(index) if isinstance(evidence, NestedEvidence) else None,
        args=rules,
        only_args=tuple(dict.fromkeys(keys_in(call.plain_args))),
        result=call.plain_result if returned_false(call) else None,
    )


def keys_in(arguments: dict[str, Plain]) -> Iterator[str]:
    """Yield the dotted path of each innermost key, as `only_args` takes them."""
    for name, value in arguments.items():
        data = None if is_huge(value) else data_in(value)
        tables = [each for each in (data if isinstance(data, list) else [data]) if each]
        if tables and all(isinstance(each, dict) for each in tables):
            yield from (f"{name}.{path}" for table in tables for path in keys_in(table))
        else:
            yield name


def _values_in_program(source: str, writer: RuleWriter, position: Position) -> list[Plain]:
    """Return the user's words, ids and amounts that a program holds.

    No two programs for one job are alike. What they share is the values that they were given.
    """
    asked, written = writer.provenance.asked.raw, Text(literals_of(source) or source)
    values: list[Plain] = [each for each in quotations(asked) if written.mentions(each)]
    asked_values = [fact.value for fact in facts_in(asked)]
    for value in (fact.value for fact in facts_in(written.raw)):
        origin = writer.provenance.origin(value, position)
        is_given = origin is not None and origin.kind in ("input", "read")
        is_incidental = _COMMON_NUMBERS.fullmatch(str(value)) and value not in asked_values
        if is_given and not is_incidental and "://" not in str(value) and value not in values:
            values.append(value)
    return values[:_MOST_PROGRAM_VALUES]


def _nested_writes(writer: RuleWriter) -> list[int]:
    nested = writer.evidence.nested
    return list(filter(nested.is_counted, required_writes(nested)))


def _records_named(call: ToolCall) -> list[str]:
    """Return what a write is done to: its first id, its names, and the top folder of its paths."""
    given = {path: text_of(leaf) for path, leaf in leaves(call.plain_args) if not is_empty(leaf)}
    ids = [text for path, text in given.items() if is_identifier(path)]
    names = [text for path, text in given.items() if is_named(path, _RECORD_NAMES)]
    return ids[:1] + [name.lstrip("./").partition("/")[0] for name in names]


def _picking(writer: RuleWriter, index: int) -> dict[str, RuleData]:
    """Return the rules that tell a write from the other calls that a run may make to its tool."""
    call = writer.evidence.calls[index]
    if call.name in writer.evidence.command_tools:  # Another run may also read through it.
        return writer.fields(call.plain_args, Position.call(index))
    return writer.distinguishing(index)


def _counts(evidence: Evidence, writes: Iterable[int]) -> dict[str, int]:
    """Count some writes by tool, leaving out hand-overs."""
    names = (evidence.calls[index].name for index in writes)
    return dict(Counter(name for name in names if not hands_over(name)))


def _repeatable(evidence: Evidence) -> tuple[str, ...]:
    tools = dict.fromkeys(evidence.calls[index].name for index in evidence.calls_to(None))
    return tuple(filter(_runs_checks, tools))


def _runs_checks(tool: str) -> bool:
    """Check whether a tool runs tests or a linter, which an agent may do whenever it likes."""
    return "run" in name_words(tool) and is_named(tool, "checks|lint|linter|pytest|tests")
