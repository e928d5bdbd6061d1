"""The versions of the meaning, by number."""

from typing import TypeAlias

from replaykit.criteria._meaning.version1 import Version1
from replaykit.criteria._meaning.version2 import Version2

Words: TypeAlias = Version1
"""Any version. Each is a subclass of the one before."""

_VERSION_2 = Version2()
VERSIONS: dict[int, Words] = {1: Version1(), 2: _VERSION_2}
LATEST = _VERSION_2


def at_least_2(words: Words) -> Version2:
    """The words for a rule that version 1 did not have, whichever version its criterion names."""
    return words if isinstance(words, Version2) else _VERSION_2
