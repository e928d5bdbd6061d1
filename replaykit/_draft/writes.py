"""The criteria for what a run changed.

Each write that took effect must happen again, with arguments that meet its rules. One ban covers
all other writes, by saying how often each tool may write.
"""

import functools
import re
from collections import Counter
from collections.abc import Iterable, Iterator

from attrs import evolve

from replaykit._draft.arguments import (
    ABSENT,
    PRESENT,
    RuleData,
    RuleWriter,
    is_email,
    is_remark,
    key_values,
)
from replaykit._run.model import ToolCall
from replaykit._run.tree import Plain, leaves, text_of
from replaykit._text.commands import program_argument, program_operations
from replaykit._text.cues import is_repeatable, is_write_verb, sends_out
from replaykit._text.facts import Text, as_number, data_in, facts_in, is_empty, same
from replaykit._text.names import hands_over, is_identifier, is_named, name_words
from replaykit._text.vocabulary import word_set
from replaykit.criteria._calls import Calls, CallsAny, NoOtherWrites, counted_writes
from replaykit.criteria._evidence import Evidence, NestedEvidence
from replaykit.criteria._verdict import Position


def required_writes(evidence: Evidence) -> list[int]:
    """A hand-over to a person is required only where nothing else was done."""
    counted = counted_writes(evidence, _repeatable(evidence))
    done = [index for index in counted if index not in evidence.failures]
    own_work = [index for index in done if not hands_over(evidence.calls[index].name)]
    # To hand over twice does no more than to hand over once.
    return own_work or done[:1]


def calls_for(writer: RuleWriter, indexes: Iterable[int]) -> Iterator[Calls | CallsAny]:
    required = set(required_writes(writer.evidence))
    criteria = (call_criterion(writer, index) for index in indexes)
    for wanted in {repr(each): each for each in criteria}.values():
        # Two criteria must not both be satisfied by a single call.
        fitting = wanted._fitting(writer.evidence) if isinstance(wanted, Calls) else []
        count = len(required.intersection(fitting))
        yield evolve(wanted, at_least=count) if isinstance(wanted, Calls) and count > 1 else wanted


def nested_calls(writer: RuleWriter) -> Iterator[Calls]:
    """For the writes that sub-agents made, inside the tools that ran them."""
    for criterion in calls_for(writer.nested, _delegated_writes(writer)):
        if isinstance(criterion, Calls):
            yield criterion


def all_writes(writer: RuleWriter) -> list[tuple[RuleWriter, int]]:
    """The agent's required writes and then its sub-agents', each with the writer that knows it."""
    own = [(writer, index) for index in required_writes(writer.evidence)]
    return own + [(writer.nested, index) for index in _delegated_writes(writer)]


def _delegated_writes(writer: RuleWriter) -> list[int]:
    nested = writer.evidence.nested
    return list(filter(nested.is_delegated, required_writes(nested)))


def call_criterion(writer: RuleWriter, index: int) -> Calls | CallsAny:
    evidence, position = writer.evidence, Position.call(index)
    call = evidence.calls[index]
    if program := program_argument(call):
        values = key_values(call.plain_args[program], writer.provenance, position)
        return CallsAny(tools=(call.name,), writes=True, mentions=values)
    within = evidence.caller(index) if isinstance(evidence, NestedEvidence) else None
    calls = functools.partial(Calls, tool=call.name, within=within)
    if hands_over(call.name):
        return calls(args=writer.fields(_codes(call.plain_args), position))
    rules = _argument_rules(writer, index)
    if sends_out(call.name):
        return calls(args=rules, only_args=tuple(call.plain_args))
    if evidence.run.started is not None:
        return calls(args=rules)
    # A transcript does not show the parameters that were left at their defaults, such as `force`.
    held = _held_settings(writer, index) if is_repeatable(call.name) else {}
    for name, value in held.items():
        rules[name] = {"one_of": [value, ABSENT]}
    return calls(args=rules, only_settings=(*call.plain_args, *held))


def _argument_rules(writer: RuleWriter, index: int) -> dict[str, RuleData]:
    call = writer.evidence.calls[index]
    rules = writer.fields(call.plain_args, Position.call(index))
    for name, value in call.plain_args.items():
        if name not in rules:
            # The note is not on the side in `add_note`.
            is_the_point = is_remark(name) and name_words(name)[-1] in name_words(call.name)
            if is_the_point and isinstance(value, str) and value:
                rules[name] = PRESENT
        elif added := _added_by_tool(name, value, call.plain_result):
            rules[name] = {**rules[name], "optional": added}
        elif is_repeatable(call.name) and _restates(writer, index, name):
            rules[name] = {"one_of": [rules[name], ABSENT]}
        elif is_repeatable(call.name) and rules[name] == PRESENT and _is_label(value, writer):
            rules[name] = {"like": value}
    return rules


def ban_on_other_writes(writer: RuleWriter) -> NoOtherWrites:
    evidence, nested = writer.evidence, writer.evidence.nested
    repeatable = _repeatable(nested)
    counted = counted_writes(evidence, repeatable)
    allow = _counts(evidence, counted)
    ban = NoOtherWrites(allow=allow, hand_over=True, reads=writer.reads)
    if all(turn.arguments is None for turn in evidence.run.turns):
        ban = evolve(ban, nested=False)  # A transcript does not show what tools called.
    else:
        inner = counted_writes(nested, repeatable)
        ban = evolve(ban, allow_nested=_counts(nested, filter(nested.is_delegated, inner)))
    operations = {each for i in counted for each in program_operations(evidence.calls[i])}
    return evolve(
        ban,
        repeatable=tuple(tool for tool in repeatable if tool in allow | ban.allow_nested),
        operations=tuple(sorted(operations)) or None,
    )


def _counts(evidence: Evidence, writes: Iterable[int]) -> dict[str, int]:
    names = (evidence.calls[index].name for index in writes)
    return dict(Counter(name for name in names if not hands_over(name)))


def _repeatable(evidence: Evidence) -> list[str]:
    writes = [evidence.calls[index] for index in evidence.calls_to(None)]
    counted = {call.name for call in writes if not may_repeat(call)}
    return list(dict.fromkeys(call.name for call in writes if call.name not in counted))


def _codes(arguments: dict[str, Plain]) -> dict[str, Plain]:
    """A note for a colleague is free. The queue that it goes to is not."""
    return {name: value for name, value in arguments.items() if " " not in text_of(value)}


def _is_label(text: str, writer: RuleWriter) -> bool:
    """A few words of the user's, such as a job title, which an update is there to store."""
    return len(text.split()) <= 3 and writer.provenance.asked.mentions(text)


def _added_by_tool(name: str, value: Plain, result: Plain) -> list[str]:
    """Addresses that the tool put on a list by itself, as a calendar does with the organiser."""
    if not isinstance(value, list) or not value or not all(map(is_email, value)):
        return []
    data = data_in(result)
    if isinstance(data, str):
        listing = re.search(rf"^\W*{re.escape(name)}\W*?:(.*(?:\n\s*-.*)*)", data, re.MULTILINE)
        echo = Text(listing[1] if listing else None)
    else:
        echo = Text([leaf for path, leaf in leaves(data) if name in path.split(".")])
    if not echo.mentions(value):
        return []
    addresses = [fact.value for fact in facts_in(echo.raw) if fact.kind == "address"]
    return [each for each in dict.fromkeys(addresses) if not Text(value).mentions(each)]


def _held_settings(writer: RuleWriter, index: int) -> dict[str, Plain]:
    """The flags and numbers of the updated record, which another run may restate but not change."""
    arguments = writer.evidence.calls[index].plain_args
    records = _records_of(writer, index, "") if any(map(is_identifier, arguments)) else []
    held = {}
    for name, value in records[-1].items() if records else ():
        is_setting = value is True or as_number(value) is not None
        if is_setting and name.isidentifier() and name not in arguments and not is_identifier(name):
            held[name] = value
    return held


def _restates(writer: RuleWriter, index: int, name: str) -> bool:
    """Whether an update's argument only repeats what the agent had read in that very record."""
    arguments = writer.evidence.calls[index].plain_args
    if is_identifier(name) or is_empty(arguments[name]):
        return False
    records = [record for record in _records_of(writer, index, name) if name in record]
    if not records:
        return False
    changes = []
    for other, value in arguments.items():
        is_data = is_empty(value) or not is_identifier(other)
        if is_data and not same(records[-1].get(other), value):
            changes.append(other)
    return bool(changes) and name not in changes


def _records_of(writer: RuleWriter, index: int, name: str) -> list[dict[str, Plain]]:
    """What the agent had seen of the record with a call's ids or, with none, with that field."""
    arguments = writer.evidence.calls[index].plain_args
    ids = {n: v for n, v in arguments.items() if is_identifier(n) and not is_empty(v)}
    found = []
    for source in writer.provenance.mentioning(next(iter(ids.values()), name)):
        if source.kind not in ("read", "write") or source.position.calls >= index:
            continue
        for record in _records(source.data):
            if all(same(record.get(key, record.get("id")), value) for key, value in ids.items()):
                found.append(record)
    return found


def _records(data: Plain) -> Iterator[dict[str, Plain]]:
    """Each table in a result, and each block of `key: value` lines in a text."""
    if isinstance(data, dict):
        yield data
    if isinstance(data, dict | list):
        for child in data.values() if isinstance(data, dict) else data:
            yield from _records(child)
    elif isinstance(data, str):
        for block in re.split(r"\n(?:\n|- )", data):
            pairs = re.findall(r"""^\W*(\w+): ['"]?(.*?)['"]?$""", block, re.MULTILINE)
            yield {
                key: {"true": True, "false": False}.get(text.lower(), text) for key, text in pairs
            }


# Whether the very same write again would do no harm.
#
# It does none if the call plainly sets a state, or removes one record that it names. The verb alone
# does not show that: `remove_user(id)` may be repeated, and `remove_stock(sku, quantity)` takes
# more
# each time. In doubt a repeat counts, because a doubled write that passes is the worse mistake.

_UPDATING = word_set("change edit mark modify patch rename replace update upsert")
_REMOVING = word_set("delete remove")
# These speak of a change from what is there, in an argument's name or as the value of its mode.
_STEPS = word_set(
    """add added additional adjust adjustment append change credit debit decrease decrement deduct
    delta diff difference extend extra inc increase increment insert minus offset plus prepend push
    relative remove shift subtract toggle"""
)
_MODES = "action|direction|kind|method|mode|op|operation|operator|type"
_QUANTITIES = word_set("count index position qty quantity units")
# Running totals, for which a number may as well be the change as the new value.
_TALLIES = word_set("balance counter credits inventory points quota score stock wallet")
# Once it is gone, another record is the last or the oldest.
_RANKS = word_set("earliest first last latest newest next oldest random recent top")
# To set one of these is to make another.
_MADE_BY_SETTING = word_set("alarm alert appointment meeting reminder timer up")


def may_repeat(call: ToolCall) -> bool:
    if not is_repeatable(call.name):
        return False
    tool = name_words(call.name.rpartition(".")[2])
    verb = next(filter(is_write_verb, tool))
    if verb == "run":
        return True
    given = [(path, value) for path, value in leaves(call.plain_args) if not is_empty(value)]
    # `put` stores under a key in one API, and adds to a cart or a queue in the next.
    if verb == "put" or any(_is_a_step(path, value) for path, value in given):
        return False
    if verb == "set":
        return _MADE_BY_SETTING.isdisjoint(tool) or any(map(is_identifier, call.plain_args))
    numbers = [path for path, value in given if _is_a_measure(path, value)]
    if verb in _UPDATING:
        return not any(_may_add_up(path, tool) for path in numbers)
    if _RANKS.intersection(tool) or (verb in _REMOVING and not given):
        return False
    # A number by itself names the record, as in `delete_invoice(invoice=7)`.
    return not numbers or (len(given) == 1 and not _may_add_up(numbers[0], tool))


def _is_a_step(path: str, value: Plain) -> bool:
    """As in `quantity_change=20`, `append=True`, `operation="add"` and `stock="+5"`."""
    if isinstance(value, str) and is_named(path, _MODES):
        return not _STEPS.isdisjoint(name_words(value))
    if value is not True and not _is_a_measure(path, value):
        return False
    if not _STEPS.isdisjoint(name_words(path)) or is_named(path, "by"):
        return True
    # With more digits, it is a telephone number.
    return isinstance(value, str) and value.startswith("+") and len(value) < 8


def _is_a_measure(path: str, value: Plain) -> bool:
    return as_number(value) is not None and not is_identifier(path)


def _may_add_up(path: str, tool: list[str]) -> bool:
    words = name_words(path)
    if "new" in words:
        return False
    return not _QUANTITIES.isdisjoint(words) or not _TALLIES.isdisjoint([*tool, *words])
