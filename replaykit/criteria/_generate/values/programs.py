"""What a program that writes must go on saying, however it is written the next time.

No two programs for one job are alike. What they share is the values that they were given: the
user's words, and the ids and amounts that came from the user or from a tool.
"""

import re

from replaykit._runs.values.tree import Plain
from replaykit.criteria._generate.values.provenance import Provenance
from replaykit.criteria._generate.values.questions import quotations
from replaykit.criteria._meaning.facts import facts_in
from replaykit.criteria._meaning.programs import literals_of
from replaykit.criteria._meaning.text import Text
from replaykit.criteria._position import Position

_MOST_VALUES = 8
_COMMON_NUMBERS = re.compile(r"[12]?\d|3[01]|[1-5]00")
"""A program is full of these for reasons of its own: limits, indexes, status codes."""


def key_values(source: str, provenance: Provenance, position: Position) -> list[Plain]:
    literals = literals_of(source) or [source]
    written = Text(literals)
    values: list[Plain] = [
        each for each in quotations(provenance.asked.raw) if written.mentions(each)
    ]
    asked = [fact.value for fact in facts_in(provenance.asked.raw)]
    for fact in facts_in(written.raw):
        origin = provenance.origin(fact.value, position)
        if origin is None or origin.kind not in ("input", "read") or fact.value in values:
            continue
        is_incidental = _COMMON_NUMBERS.fullmatch(str(fact.value)) and fact.value not in asked
        if not is_incidental and "://" not in str(fact.value):
            values.append(fact.value)
    return values[:_MOST_VALUES]
