"""Work out which calls of a turn were made together."""

from collections.abc import Sequence
from typing import Protocol


class Timed(Protocol):
    overlaps: int
    """The index of the earliest call that was still running when this one began, or its own."""
    memberships: tuple[tuple[object, object], ...]


def number_batches(calls: Sequence[Timed]) -> list[int]:
    """The batch of each call. Between two calls made together, no order can be relied on."""
    joins = [call.overlaps for call in calls]
    waves: dict[object, tuple[int, set[object]]] = {}
    for index, call in enumerate(calls):
        for wave, member in call.memberships:
            first, members = waves.setdefault(wave, (index, set()))
            members.add(member)
            if len(members) > 1:
                joins[index] = min(joins[index], first)
    starts: list[int] = []
    for index, joined in enumerate(joins):
        starts.append(index)
        while starts[-1] > joined:
            starts.pop()
    numbers, opening = [0], set(starts)
    for index in range(len(calls)):
        numbers.append(numbers[-1] + (index in opening))
    return numbers[1:]
