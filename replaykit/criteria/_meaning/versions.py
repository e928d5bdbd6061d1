"""The versions of the meaning, by number."""

from typing import TypeAlias

from replaykit.criteria._meaning.version1 import Version1

Words: TypeAlias = Version1
"""Any version. Each is a subclass of the one before."""

VERSIONS: dict[int, Words] = {1: Version1()}
LATEST = VERSIONS[max(VERSIONS)]
