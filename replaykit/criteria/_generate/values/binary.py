"""Bytes, which criteria see only as their length and digest.

Like any value, they are judged by where they came from. An upload or a text must stay the same
bytes. A picture that the agent made is different each time, so it only has to be there.
"""

import re

from replaykit._runs.values.tree import Plain
from replaykit.criteria._generate.values.provenance import Provenance
from replaykit.criteria._position import Position

_BINARY = re.compile(r"<\d+ bytes, sha256 [0-9a-f]+>")


def is_binary(value: Plain) -> bool:
    return isinstance(value, str) and bool(_BINARY.fullmatch(value))


def binary_rule(value: str, provenance: Provenance, position: Position) -> Plain:
    if value in provenance.fixed_bytes or provenance.is_copied(value, position):
        return value
    return {"matches": r"^<[1-9]\d* bytes"}
