"""Find where any of many secrets occurs in a text, in time that grows with the text alone.

A table of users may hold ten thousand secrets, and to look for each in every text would take their
product. So the secrets are filed under their first characters, and a text is looked up in that.
"""

from collections.abc import Iterable, Iterator

SHORTEST = 6
"""A shorter secret is hidden only where it was found. Elsewhere it is probably an ordinary word."""
_FEW = 100


class Occurrences:
    def __init__(self) -> None:
        self._secrets: set[str] = set()
        self._lengths_by_head: dict[str, set[int]] = {}

    def add(self, secret: str) -> None:
        if len(secret) >= SHORTEST:
            self._secrets.add(secret)
            self._lengths_by_head.setdefault(secret[:SHORTEST], set()).add(len(secret))

    def within(self, text: str) -> Iterator[tuple[int, int]]:
        """The start and the end of each occurrence, in no order."""
        for start in self._possible_starts(text):
            for length in self._lengths_by_head.get(text[start : start + SHORTEST], ()):
                if start + length <= len(text) and text[start : start + length] in self._secrets:
                    yield start, start + length

    def _possible_starts(self, text: str) -> Iterable[int]:
        if len(self._lengths_by_head) > _FEW:
            return range(len(text) - SHORTEST + 1)
        starts: list[int] = []
        for head in self._lengths_by_head:
            if head in text:
                starts += starts_of(head, text)
        return starts


def starts_of(part: str, text: str) -> Iterator[int]:
    start = text.find(part)
    while start >= 0:
        yield start
        start = text.find(part, start + 1)
