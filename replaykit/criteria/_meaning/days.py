"""The run's day: the one that the agent was told by a tool or its prompt, and else its clock's."""

import datetime as dt

from replaykit._runs.model import Run, ToolCall
from replaykit._runs.values.paths import leaves
from replaykit.criteria._meaning.effects import is_named, name_words
from replaykit.criteria._meaning.notation import dates_in
from replaykit.criteria._meaning.text import data_in, fold
from replaykit.criteria._meaning.versions import LATEST, Words, at_least_2

_REACH = 60
"""How many characters after `today` its date may end."""


def day_of(run: Run, words: Words = LATEST) -> dt.date | None:
    """None for a transcript in which nobody says what day it is."""
    for call in run.tool_calls:
        if day := day_told_by(call, words):
            return day
    instructions = fold(run.instructions, words)
    for cue in at_least_2(words).day_is_told.finditer(instructions):
        if day := _first_day(instructions[cue.end() : cue.end() + _REACH], words):
            return day
    return dt.datetime.fromisoformat(run.started).date() if run.started else None


def day_told_by(call: ToolCall, words: Words = LATEST) -> dt.date | None:
    """What a clock said. `get_current_time` is one, and `get_delivery_date` is not."""
    words = at_least_2(words)
    parts = set(name_words(call.name.rpartition(".")[2], words))
    others = parts - words.clock_tools - words.clock_fillers
    if call.raised is not None or others or not parts & words.clock_tools:
        return None
    for path, leaf in leaves(data_in(call.plain_result, words)):
        is_the_time = not path or is_named(path, words.day_keys, words)
        if is_the_time and isinstance(leaf, str) and (day := _first_day(leaf, words)):
            return day
    return None


def _first_day(text: str, words: Words) -> dt.date | None:
    for _, date in sorted(dates_in(text, words), key=lambda found: found[0].start()):
        try:
            return dt.date(date.year or 0, date.month, date.day)
        except ValueError:  # It has no year, or its month has no such day.
            continue
    return None
