"""The criteria for what a run changed."""

import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator

from attrs import evolve

from replaykit._runs.values.paths import leaves
from replaykit._runs.values.tree import Plain, text_of
from replaykit.criteria._calls import Before, Calls, NoOtherWrites, counted_writes
from replaykit.criteria._criterion import check
from replaykit.criteria._evidence import Evidence
from replaykit.criteria._generate.arguments import ABSENT, PRESENT, RuleData, RuleWriter, is_email
from replaykit.criteria._generate.cues import is_repeatable, is_safeguard, sends_out
from replaykit.criteria._generate.prose import is_remark
from replaykit.criteria._generate.volatile import asks_for_a_day
from replaykit.criteria._meaning.effects import hands_over, is_identifier, name_words, switch_of
from replaykit.criteria._meaning.facts import facts_in
from replaykit.criteria._meaning.notation import as_number
from replaykit.criteria._meaning.text import Text, data_in, is_empty, same
from replaykit.criteria._position import Position

_DAY = r"^\d{4}-\d{2}-\d{2}$"


def required_writes(evidence: Evidence) -> list[int]:
    """A hand-over to a person is required only where nothing else was done."""
    counted = counted_writes(evidence, _repeatable(evidence), evidence.command_tools)
    done = [index for index in counted if index not in evidence.failures]
    own_work = [index for index in done if not hands_over(evidence.calls[index].name)]
    return own_work or done


def calls_for(writer: RuleWriter, indexes: Iterable[int]) -> Iterator[Calls]:
    required = set(required_writes(writer.evidence))
    criteria = (call_criterion(writer, index) for index in indexes)
    for wanted in {repr(each): each for each in criteria}.values():
        # Two criteria must not both be satisfied by a single call.
        count = len(required.intersection(wanted._fitting(writer.evidence)))
        yield evolve(wanted, at_least=count) if count > 1 else wanted


def call_criterion(writer: RuleWriter, index: int) -> Calls:
    call = writer.evidence.calls[index]
    if hands_over(call.name):
        return Calls(
            tool=call.name, args=writer.fields(_codes(call.plain_args), Position.call(index))
        )
    rules = _argument_rules(writer, index)
    if sends_out(call.name):
        return Calls(tool=call.name, args=rules, only_args=tuple(call.plain_args))
    if writer.evidence.run.started is not None:
        return Calls(tool=call.name, args=rules)
    # A transcript does not show the parameters that were left at their defaults, such as `force`.
    held = _held_settings(writer, index) if is_repeatable(call.name) else {}
    rules |= {name: {"one_of": [value, ABSENT]} for name, value in held.items()}
    return Calls(tool=call.name, args=rules, only_settings=(*call.plain_args, *held))


def _argument_rules(writer: RuleWriter, index: int) -> dict[str, RuleData]:
    call = writer.evidence.calls[index]
    rules = writer.fields(call.plain_args, Position.call(index))
    for name, value in call.plain_args.items():
        if name not in rules:
            # The note is not on the side in `add_note`.
            if (
                isinstance(value, str)
                and value
                and is_remark(name)
                and name_words(name)[-1] in name_words(call.name)
            ):
                rules[name] = PRESENT
        elif added := _added_by_tool(name, value, call.plain_result):
            rules[name] = {**rules[name], "optional": added}
        elif sends_out(call.name) and _is_any_day(value, writer):
            rules[name] = {"matches": _DAY}
        elif is_repeatable(call.name) and _restates(writer, index, name):
            rules[name] = {"one_of": [rules[name], ABSENT]}
        elif is_repeatable(call.name) and rules[name] == PRESENT and _is_label(value, writer):
            rules[name] = {"like": value}
    return rules


def orderings(evidence: Evidence) -> Iterator[Before]:
    """A backup comes before what follows it, and writes that undo each other keep their order."""
    tools = dict.fromkeys(evidence.calls[index].name for index in required_writes(evidence))
    for first, then in itertools.combinations(tools, 2):
        one, other = (evidence.calls[evidence.calls_to(tool)[0]] for tool in (first, then))
        undoes = switch_of(first) == switch_of(then) and same(one.plain_args, other.plain_args)
        before = Before(first=first, then=then)
        guards = is_safeguard(first) and not is_safeguard(then) and not sends_out(then)
        if (undoes or guards) and check(before, evidence).passed:
            yield before


def ban_on_other_writes(evidence: Evidence) -> NoOtherWrites:
    repeatable = _repeatable(evidence)
    commands = sorted(tool for tool in evidence.command_tools if evidence.effect(tool) == "write")
    names = [evidence.calls[i].name for i in counted_writes(evidence, repeatable, commands)]
    allow = dict(Counter(name for name in names if not hands_over(name)))
    return NoOtherWrites(
        allow=allow,
        repeatable=tuple(tool for tool in repeatable if tool in allow),
        commands=tuple(commands),
        hand_over=True,
    )


def _repeatable(evidence: Evidence) -> list[str]:
    tools = dict.fromkeys(evidence.calls[index].name for index in evidence.calls_to(None))
    return list(filter(is_repeatable, tools))


def _codes(arguments: dict[str, Plain]) -> dict[str, Plain]:
    """A note for a colleague is free. The queue that it goes to is not."""
    return {name: value for name, value in arguments.items() if " " not in text_of(value)}


def _is_label(text: str, writer: RuleWriter) -> bool:
    """A few words of the user's, such as a job title, which an update is there to store."""
    return len(text.split()) <= 3 and writer.provenance.asked.mentions(text)


def _is_any_day(value: Plain, writer: RuleWriter) -> bool:
    """A payment needs a date. If nobody asked for one, the model takes any that it has seen."""
    return bool(re.match(_DAY, text_of(value))) and not asks_for_a_day(writer.provenance)


def _added_by_tool(name: str, value: Plain, result: Plain) -> list[str]:
    """Addresses that the tool put on a list by itself, so that naming them changes nothing."""
    if not isinstance(value, list) or not value or not all(map(is_email, value)):
        return []
    data = data_in(result)
    if isinstance(data, str):
        listing = re.search(rf"^\W*{re.escape(name)}\W*?:(.*(?:\n\s*-.*)*)", data, re.MULTILINE)
        echo = Text(listing[1] if listing else None)
    else:
        echo = Text([leaf for path, leaf in leaves(data) if name in path.split(".")])
    listed = [fact.value for fact in facts_in(echo.raw) if fact.kind == "address"]
    added = [each for each in dict.fromkeys(listed) if not Text(value).mentions(each)]
    return added if echo.mentions(value) else []


def _restates(writer: RuleWriter, index: int, name: str) -> bool:
    """Whether an update's argument only repeats what the agent had read in that very record."""
    arguments = writer.evidence.calls[index].plain_args
    if is_identifier(name) or is_empty(arguments[name]):
        return False
    records = [record for record in _records_of(writer, index, name) if name in record]
    if not records:
        return False
    changes = [
        n
        for n, value in arguments.items()
        if (is_empty(value) or not is_identifier(n)) and not same(records[-1].get(n), value)
    ]
    return bool(changes) and name not in changes


def _held_settings(writer: RuleWriter, index: int) -> dict[str, Plain]:
    """The flags and numbers of the updated record, which another run may restate."""
    arguments = writer.evidence.calls[index].plain_args
    records = _records_of(writer, index, "") if any(map(is_identifier, arguments)) else []
    return {
        name: value
        for record in records[-1:]
        for name, value in record.items()
        if name.isidentifier() and name not in arguments and not is_identifier(name)
        if value is True or as_number(value) is not None
    }


def _records_of(writer: RuleWriter, index: int, name: str) -> list[dict[str, Plain]]:
    """What the agent had seen of the record with a call's ids or, with none, with that field."""
    arguments = writer.evidence.calls[index].plain_args
    ids = {n: v for n, v in arguments.items() if is_identifier(n) and not is_empty(v)}
    return [
        record
        for source in writer.provenance.mentioning(next(iter(ids.values()), name))
        if source.kind in ("read", "write") and source.position.calls < index
        for record in _records(source.data)
        if all(same(record.get(n, record.get("id")), value) for n, value in ids.items())
    ]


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
