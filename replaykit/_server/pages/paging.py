"""A long list, a page at a time."""

import math
from collections.abc import Sequence
from typing import Annotated, TypeVar

from attrs import frozen
from fastapi import Query

T = TypeVar("T")
EVALS = "/agents/{agent_id:path}/evals"
PAGE_SIZE = 50
PageNumber = Annotated[int, Query(ge=1)]


@frozen
class Paging:
    total: int
    """How many rows there are on all pages."""
    wanted: int

    @property
    def pages(self) -> int:
        return max(math.ceil(self.total / PAGE_SIZE), 1)

    @property
    def number(self) -> int:
        """The list may have shrunk since the link was made."""
        return min(self.wanted, self.pages)

    @property
    def start(self) -> int:
        return (self.number - 1) * PAGE_SIZE

    @property
    def end(self) -> int:
        return min(self.start + PAGE_SIZE, self.total)

    def of(self, rows: Sequence[T]) -> Sequence[T]:
        return rows[self.start : self.end]
