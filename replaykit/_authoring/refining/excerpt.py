"""A run as lines of JSON, cut to fit into a prompt.

Each line is one message or call, so nothing in the run can pass for a part of the prompt. What
decides the criteria keeps the most room: the user's words, the writes and the last reply. All
values shrink together until the whole fits. If that is not enough, the middle of the run goes.
"""

import json
from collections.abc import Iterator
from typing import Any

from replaykit._runs.model import Run
from replaykit._runs.values.tree import plain, text_of
from replaykit.criteria._evidence import Evidence

_UNITS = (600, 400, 300, 200, 150, 100, 70, 50)
"""The room for a read's result, in characters. Other values get a multiple of it."""


def line(data: Any) -> str:
    text = json.dumps(data, ensure_ascii=False, default=str)
    return text.encode(errors="replace").decode()  # No request can carry a lone surrogate.


def cut(value: Any, room: int) -> Any:
    """The value or, if it is too long, its start and its end as text."""
    text = value if isinstance(value, str) else text_of(value)
    if len(text) <= room + 20:
        return value
    return f"{text[: room * 2 // 3]}[…]{text[-room // 3 :]}"


def excerpt(run: Run, evidence: Evidence, room: int) -> list[str]:
    """*run* is the redacted twin of the run that *evidence* is about."""
    for unit in _UNITS:
        lines = [line(event) for event in _events(run, evidence, unit)]
        if sum(map(len, lines)) <= room:
            return lines
    start, end = _first(lines, room // 2), _first(lines[::-1], room // 2)[::-1]
    return [*start, line({"left_out": len(lines) - len(start) - len(end)}), *end]


def _events(run: Run, evidence: Evidence, unit: int) -> Iterator[dict[str, Any]]:
    writes = set(evidence.done_writes)
    index = 0
    for number, turn in enumerate(run.turns, 1):
        event: dict[str, Any] = {"turn": number, "user": cut(turn.message, 12 * unit)}
        others = {name: given for name, given in turn.plain_input.items() if given != turn.message}
        others.pop(run.history or "", None)
        if others:
            event["inputs"] = cut(others, (2 if turn.message else 12) * unit)
        yield event
        for call in turn.tool_calls:
            event = {"call": index + 1, "tool": call.name}
            if index in writes:
                event["wrote"] = True
            room = (8 if index in writes else 1) * unit
            given = {n: value for n, value in call.plain_args.items() if n not in call.defaults}
            event["args"] = {name: cut(value, room) for name, value in given.items()}
            is_key = index in writes or index == len(run.tool_calls) - 1
            outcome = "failed" if index in evidence.failures else "result"
            event[outcome] = cut(call.error or call.plain_result, (2 if is_key else 1) * unit)
            yield event
            index += 1
        yield {"reply": cut(plain(turn.reply), (10 if number == len(run.turns) else 3) * unit)}


def _first(lines: list[str], room: int) -> list[str]:
    taken = []
    for each in lines:
        room -= len(each)
        if room < 0:
            break
        taken.append(each)
    return taken
