"""Pair what was expected with what happened, so that as many as possible are paired."""

from collections import deque
from collections.abc import Callable, Iterable


class Pairing:
    """A maximum matching that grows as candidates are offered.

    Taking the first fit is not enough: given `get(any), get(1)`, the call `get(1)` must give up
    the first expectation when `get(2)` arrives.
    """

    def __init__(self, wanted: Iterable[int], fits: Callable[[int, int], bool]) -> None:
        self.unpaired = dict.fromkeys(wanted)
        self.pairs: dict[int, int] = {}
        """The candidate for each expectation that has one."""
        self._fits = fits

    def offer(self, candidate: int) -> None:
        # Breadth-first search for a chain of moves that ends at an unpaired expectation.
        wanted_by: dict[int, int] = {}
        held = {candidate: -1}
        queue = deque([candidate])
        while queue and self.unpaired:
            moving = queue.popleft()
            free = next((each for each in self.unpaired if self._fits(each, moving)), None)
            if free is not None:
                del self.unpaired[free]
                while free != -1:
                    self.pairs[free], free = moving, held[moving]
                    moving = wanted_by.get(free, moving)
                return
            for wanted, holder in self.pairs.items():
                if wanted not in wanted_by and self._fits(wanted, moving):
                    wanted_by[wanted], held[holder] = moving, wanted
                    queue.append(holder)
