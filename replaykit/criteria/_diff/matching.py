"""What two sequences have in common, at a cost that grows with their length and not its square."""

import itertools
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Sequence

_PIECE = 1000
"""Sequences are matched exactly, in pieces of about this length."""


def common_blocks(old: Sequence[int], new: Sequence[int]) -> Iterator[tuple[int, int, int]]:
    """Each stretch that both have: its start in each, and its length. An empty one ends them."""
    from rapidfuzz.distance import Indel

    landmarks = _landmarks(old, new) if min(len(old), len(new)) > 4 * _PIECE else []
    cuts = [(0, 0), *landmarks[_PIECE::_PIECE], (len(old), len(new))]
    for (i, j), (i_end, j_end) in itertools.pairwise(cuts):
        blocks = Indel.editops(old[i:i_end], new[j:j_end]).as_matching_blocks()
        yield from ((i + block.a, j + block.b, block.size) for block in blocks if block.size)
    yield len(old), len(new), 0


def _landmarks(old: Sequence[int], new: Sequence[int]) -> list[tuple[int, int]]:
    """The longest chain of items that each has once, and in the same order: a patience sort."""
    in_old, in_new = Counter(old), Counter(new)
    places = {item: j for j, item in enumerate(new) if in_old[item] == in_new[item] == 1}
    pairs = {places[item]: i for i, item in enumerate(old) if item in places}
    ends: list[int] = []
    previous: dict[int, int | None] = {}
    for j in pairs:
        length = bisect_left(ends, j)
        previous[j] = ends[length - 1] if length else None
        if length == len(ends):
            ends.append(j)
        else:
            ends[length] = j
    chain, last = [], ends[-1] if ends else None
    while last is not None:
        chain.append((pairs[last], last))
        last = previous[last]
    return chain[::-1]
