"""What changed around an agent between two of its runs.

A verdict says what the agent did wrong. Why it did is usually one of four things that a run also
records: its instructions, its model, the tools that it was offered, and what those returned.
"""

import difflib
import functools
import itertools
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Literal

from attrs import field, frozen

from replaykit._run.model import Run, ToolCall
from replaykit._run.stamps import fingerprint, unstamped
from replaykit._run.traffic import OfferedTool
from replaykit._run.tree import MISSING, Plain, differences, text_of
from replaykit._text.facts import show
from replaykit.criteria._evidence import Evidence

_SENTENCE_END = re.compile(r"(?<=[.!?。])[ \t]+|\s*\n\s*")
_UNNAMED = "?"
"""For a model that is named in the request's address, and not in its body."""
_WIDEST, _LEAD = 160, 40
_MOST_PROMPTS = 10
"""How many changed prompts to compare. An agent may build a new one for each request."""


@frozen
class Change:
    """One difference between two runs. Two are equal if they are the same edit."""

    kind: Literal["instructions", "model", "version", "tool", "result"]
    title: str
    lines: tuple[str, ...] = field(default=(), eq=False)
    """The particulars. In a diff, each starts with `-` or `+`."""
    edit: tuple[str, ...] = field(default=(), repr=False)
    """The particulars without what is one scenario's own, such as the text around them."""


def setup_changes(before: Run, after: Run) -> list[Change]:
    """List what changed in the version, the model, the instructions and the tools on offer."""
    changes = []
    old_version, new_version = _declared_version(before), _declared_version(after)
    if old_version and new_version and old_version != new_version:
        changes.append(Change("version", f"the version: {old_version} → {new_version}"))
    old_model, new_model = _main_model(before), _main_model(after)
    helpers = {call.requested_model or call.model for call in before.model_calls} - {old_model}
    if not old_model or not new_model or new_model in helpers:
        # A run that never came to its main model says nothing of what it would have sent that.
        return [*changes, *_prompt_changes(before.prompts, after.prompts if before.prompts else ())]
    if new_model not in (old_model, _UNNAMED):
        changes.append(Change("model", f"the model: {old_model} → {new_model}"))
    if before.prompts and after.prompts:
        changes += _prompt_changes(before.prompts, after.prompts)
    else:
        changes += _prompt_changes((before.instructions,), (after.instructions,))
    return [*changes, *_offer_changes(before, after)]


def result_changes(before: Run, after: Run) -> list[Change]:
    """List what changed in the results of calls that both runs made.

    For a write only the shape counts, since its values, such as new ids, are expected to differ.
    """
    earlier = {_call_key(call): call for call in reversed(before.tool_calls)}
    evidence = Evidence(before)
    changes = []
    for call in after.tool_calls:
        old = earlier.pop(_call_key(call), None)
        if old is None or old.error or call.error or old.plain_result == call.plain_result:
            continue
        if reshaped := tuple(shape_changes(old.plain_result, call.plain_result)):
            changes.append(
                Change("result", f"the shape of {call.name}'s result", reshaped, reshaped)
            )
        elif evidence.effect(call.name) == "read":
            lines = _value_lines(old.plain_result, call.plain_result)
            if lines:
                changes.append(Change("result", f"what {call.name} returned", lines))
    return list(dict.fromkeys(changes))


def _call_key(call: ToolCall) -> tuple[str, str]:
    return call.name, json.dumps(call.plain_args, sort_keys=True)


def _main_model(run: Run) -> str | None:
    """Name a run's main model. A request that offline mode refused still names it."""
    if call := run.main_call:
        return call.requested_model or call.model
    if not run.request_parts:
        return None
    return next((str(part["model"]) for part in run.request_parts if "model" in part), _UNNAMED)


def _declared_version(run: Run) -> str | None:
    """Return the agent's version, unless that is only the fingerprint of its instructions."""
    return None if run.version == fingerprint(run.instructions) else run.version


@functools.lru_cache(maxsize=32)
def _prompt_changes(before: tuple[str, ...], after: tuple[str, ...]) -> tuple[Change, ...]:
    """Set each prompt that is new against the one most like it among those that are gone.

    A prompt that is only gone is no change, since the run may not have come to it.
    """
    old, new = dict.fromkeys(map(unstamped, before)), dict.fromkeys(map(unstamped, after))
    gone = [prompt for prompt in old if prompt not in new][:_MOST_PROMPTS]
    come = [prompt for prompt in new if prompt not in old][:_MOST_PROMPTS]
    origins: dict[str, str] = {}
    for first, second in sorted(itertools.product(gone, come), key=_shared_words, reverse=True):
        if second not in origins and first not in origins.values():
            origins[second] = first
    changes = []
    for prompt in come:
        title = "the instructions" if prompt in origins else "a prompt that was not sent before"
        lines, edit = _prompt_diff(origins.get(prompt, ""), prompt)
        changes.append(Change("instructions", title, lines, edit))
    return tuple(dict.fromkeys(changes))


def _shared_words(prompts: tuple[str, str]) -> float:
    """Return the share of two prompts' words that both of them have."""
    first, second = (set(prompt.split()) for prompt in prompts)
    return len(first & second) / (len(first | second) or 1)


def _prompt_diff(old: str, new: str) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Return a change's `lines` and `edit`. It goes by sentence, as a prompt is often one line."""
    before, after = _SENTENCE_END.split(old), _SENTENCE_END.split(new)
    lines, edit = [], []
    for tag, i, i_end, j, j_end in difflib.SequenceMatcher(None, before, after).get_opcodes():
        if tag == "equal":
            continue
        gone, come = before[i:i_end], after[j:j_end]
        old_words, new_words = " ".join(gone).split(), " ".join(come).split()
        edit += [f"-{word}" for word in old_words if word not in new_words]
        edit += [f"+{word}" for word in new_words if word not in old_words]
        start = _excerpt_start(gone[0], come[0]) if len(gone) == len(come) == 1 else 0
        lines += [f"- {_excerpt(each, start)}" for each in gone if each]
        lines += [f"+ {_excerpt(each, start)}" for each in come if each]
    return tuple(lines) or ("Only their spacing differs.",), tuple(edit)


def _excerpt_start(old: str, new: str) -> int:
    """Return where to start showing two long sentences, so that their difference is in view."""
    shared = 0
    while shared < min(len(old), len(new)) and old[shared] == new[shared]:
        shared += 1
    return shared - _LEAD if shared > _WIDEST - _LEAD else 0


def _excerpt(text: str, start: int) -> str:
    opening = "…" if start else ""
    ending = "…" if len(text) > start + _WIDEST else ""
    return opening + text[start : start + _WIDEST] + ending


def _offer_changes(before: Run, after: Run) -> Iterator[Change]:
    old = {tool.name: tool for tool in before.offered}
    new = {tool.name: tool for tool in after.offered}
    for name in old | new:
        if name not in old:
            yield Change("tool", f"{name} is a new tool")
        elif name not in new:
            yield Change("tool", f"{name} was not offered")
        elif lines := _value_lines(_definition(old[name]), _definition(new[name])):
            yield Change("tool", f"the definition of {name}", lines, lines)


def _definition(tool: OfferedTool) -> Plain:
    return {"description": tool.description, "schema": tool.schema}


def _value_lines(old: Plain, new: Plain) -> tuple[str, ...]:
    """Return a line for each part that differs by more than a date or a UUID."""
    if old == new:
        return ()
    lines = []
    for each in differences(old, new):
        place = f"{each.path}: " if each.path else ""
        if each.old is MISSING:
            lines.append(f"+ {place}{show(each.new)}")
        elif each.new is MISSING:
            lines.append(f"- {place}{show(each.old)}")
        elif unstamped(text_of(each.old)) != unstamped(text_of(each.new)):
            lines.append(f"{place}{show(each.old)} → {show(each.new)}")
    return tuple(lines)


# How the shape of a tool's result has changed: its fields and their types, and not their values
#
# A recording goes on being served after the real tool has changed, so this is how we notice. What
# varies between two honest results is no change: a null, an empty list, or a list's length.

_TYPES = {bool: "boolean", int: "number", float: "number", str: "string", list: "array"}


def json_type(value: Plain) -> str:
    """Name a value's type as JSON Schema does, except that an integer is a number."""
    return "null" if value is None else _TYPES.get(type(value), "object")


def shape_changes(old: Plain, new: Plain) -> list[str]:
    """Describe each change of shape in a few words, such as `total is gone`."""
    return list(_shape_changes(_parsed(old), _parsed(new), ""))


def _shape_changes(old: Plain, new: Plain, path: str) -> Iterator[str]:
    if old is None or new is None:
        return
    if json_type(old) != json_type(new):
        yield f"{path or 'the result'} went from {json_type(old)} to {json_type(new)}"
    elif isinstance(old, list) and old and new:
        yield from _shape_changes(_merged_item(old), _merged_item(new), f"{path}[]")
    elif isinstance(old, dict):
        for key in old | new:
            place = f"{path}.{key}" if path else key
            if key not in new:
                yield f"{place} is gone"
            elif key not in old:
                yield f"{place} is new"
            else:
                yield from _shape_changes(old[key], new[key], place)


def _merged_item(items: list[Plain]) -> Plain:
    """Merge a list's items into one that has every field that any of them has."""
    if not all(isinstance(item, dict) for item in items):
        return items[0]
    merged: dict[str, Plain] = {}
    for item in items:
        for key, value in item.items():
            if merged.get(key) is None:
                merged[key] = value
    return merged


def _parsed(result: Plain) -> Plain:
    """Parse a result that is JSON text, as those of many tools are."""
    if isinstance(result, str) and result.startswith(("{", "[")):
        with suppress(ValueError):
            return json.loads(result)
    return result
