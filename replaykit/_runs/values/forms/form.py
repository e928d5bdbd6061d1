"""How the instances of one class are taken apart into data, and put together again."""

from collections.abc import Callable
from typing import Any

from attrs import frozen

Parts = tuple[Any, Any]
"""What a reader would call a value's content, and whatever else it takes to rebuild it.

Criteria see only the first. Both are live values, which are encoded in their turn.
"""


class Unstorable(Exception):
    """A form cannot take this instance apart. The message says why, and quotes none of it."""


@frozen
class Form:
    take_apart: Callable[[Any], Parts]
    put_together: Callable[[Any, Any, Any], Any]
    """It is given the class and the two parts."""
    covers_subclasses: bool = False
