"""The criteria for what a run changed."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator

from attrs import evolve

from replaykit._runs.paths import leaves
from replaykit._runs.tree import Plain, text_of
from replaykit.criteria._arguments import ABSENT, RuleWriter, is_email, is_identifier
from replaykit.criteria._calls import Calls, NoOtherWrites, counted_writes
from replaykit.criteria._effects import data_in, hands_over, is_repeatable, sends_out
from replaykit.criteria._evidence import Evidence
from replaykit.criteria._facts import facts_in
from replaykit.criteria._text import Text, is_empty, same
from replaykit.criteria._volatile import asks_for_a_day

_DAY = r"^\d{4}-\d{2}-\d{2}$"


def required_writes(evidence: Evidence) -> list[int]:
    """A hand-over to a person is required only where nothing else was done."""
    done = [
        i for i in counted_writes(evidence, _repeatable(evidence)) if i not in evidence.failures
    ]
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
        return Calls(tool=call.name, args=writer.fields(_codes(call.plain_args), index))
    rules = writer.fields(call.plain_args, index)
    for name in rules.keys() & call.plain_args.keys():
        if added := _added_by_tool(name, call.plain_args[name], call.plain_result):
            rules[name] = {**rules[name], "optional": added}
        elif sends_out(call.name) and _is_any_day(call.plain_args[name], writer):
            rules[name] = {"matches": _DAY}
        elif is_repeatable(call.name) and _restates(writer, index, name):
            rules[name] = {"one_of": [rules[name], ABSENT]}
    only = tuple(call.plain_args) if sends_out(call.name) else None
    return Calls(tool=call.name, args=rules, only_args=only)


def ban_on_other_writes(evidence: Evidence) -> NoOtherWrites:
    repeatable = _repeatable(evidence)
    names = [evidence.calls[index].name for index in counted_writes(evidence, repeatable)]
    allow = dict(Counter(name for name in names if not hands_over(name)))
    return NoOtherWrites(
        allow=allow, repeatable=tuple(tool for tool in repeatable if tool in allow), hand_over=True
    )


def _repeatable(evidence: Evidence) -> list[str]:
    tools = dict.fromkeys(evidence.calls[index].name for index in evidence.calls_to(None))
    return list(filter(is_repeatable, tools))


def _codes(arguments: dict[str, Plain]) -> dict[str, Plain]:
    """A note for a colleague is free. The queue that it goes to is not."""
    return {name: value for name, value in arguments.items() if " " not in text_of(value)}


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
    ids = {n: v for n, v in arguments.items() if is_identifier(n) and not is_empty(v)}
    if name in ids or is_empty(arguments[name]):
        return False
    records = [
        record
        for source in writer.provenance.mentioning(next(iter(ids.values()), name))
        if source.kind in ("read", "write") and source.position < index
        for record in _records(source.data)
        if name in record
        if all(same(record.get(n, record.get("id")), value) for n, value in ids.items())
    ]
    if not records:
        return False
    changes = [
        n for n, value in arguments.items() if n not in ids and not same(records[-1].get(n), value)
    ]
    return bool(changes) and name not in changes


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
