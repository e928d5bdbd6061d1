"""What passed between an agent and its models."""

import hashlib
import json
from collections.abc import Sequence
from typing import Any, TypeAlias

from attrs import field, frozen

from replaykit._runs.values.tree import Plain

Json: TypeAlias = dict[str, Any]
Link: TypeAlias = tuple[int | None, int]
"""The number of the link before, and that of a part."""


@frozen
class ToolRequest:
    """A model asked for a tool."""

    name: str
    args: Plain = None


@frozen
class OfferedTool:
    """A tool as the model was told of it."""

    name: str
    description: str = ""
    schema: Plain = None
    hosted: bool = False
    """Whether the provider executes it."""
    asked_for: bool = False
    wrapped_as: str | None = None
    """The wrapped tool that was called when the model asked for this one."""
    announced: bool = False
    """Whether that tool was known beforehand. A dispatcher's tools are not."""
    dispatcher: str | None = None
    """The dispatcher that it went through, if that was known beforehand."""


@frozen
class ModelCall:
    model: str | None = None
    """The model that answered or, if none did, the one that was asked."""
    input_tokens: int = 0
    """With those that were read from or written to a cache."""
    output_tokens: int = 0
    """With those of reasoning."""
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    requested_model: str | None = None
    stop_reason: str | None = None
    """In the provider's own words. None if the response was cut short."""
    text: str = ""
    tool_requests: tuple[ToolRequest, ...] = ()
    error: str | None = None
    in_tool: bool = False
    """Whether a wrapped tool made the call."""
    served: bool = False
    """Whether the response came from a recording."""
    seconds: float = field(default=0.0, eq=False)

    @property
    def cost(self) -> float | None:
        """In US dollars, at list prices. None if the model's price is unknown."""
        if self.served or (self.error and not self.input_tokens):
            return 0.0
        if not self.model or not self.input_tokens:
            return None
        from genai_prices import Usage, calc_price

        try:
            usage = Usage(
                input_tokens=self.input_tokens,
                output_tokens=self.output_tokens,
                cache_read_tokens=self.cache_read_tokens,
                cache_write_tokens=self.cache_write_tokens,
            )
            return float(calc_price(usage, self.model).total_price)
        except (LookupError, ValueError):
            return None


@frozen
class Exchange:
    """A request to a provider and its response, as offline mode needs them."""

    endpoint: str
    request: tuple[int, ...]
    """Where the body's chains end among the run's `request_links`."""
    status: int
    content_type: str
    response: Any
    """The JSON, the bytes of anything else, or a stream's events."""
    texts: tuple[str, ...] = ()
    """What a stream gave in pieces, joined, because a secret cannot be recognised in pieces."""
    cuts: tuple[tuple[int, ...], ...] = ()
    """For each text, the lengths of its pieces."""


class RequestParts:
    """Each request repeats the conversation so far, so each message and setting is kept once.

    A list is a chain of links, which later requests extend or branch from.
    """

    def __init__(self) -> None:
        self.parts: list[Json] = []
        self.links: list[Link] = []
        self._places: dict[bytes, int] = {}
        self._link_numbers: dict[Link, int] = {}
        self._latest_after: dict[tuple[str, int | None], int] = {}

    def add(self, body: Json) -> tuple[int, ...]:
        """Gives the last link of each key's chain."""
        ends = []
        for key, value in body.items():
            first, *rest = [[item] for item in value] if value and type(value) is list else [value]
            end = self._link(None, key, first)
            for item in rest:
                end = self._link(end, key, item)
            ends.append(end)
        return tuple(ends)

    def _link(self, before: int | None, key: str, value: Any) -> int:
        # Most parts stand where they stood last time, and comparing is far cheaper than hashing.
        number = self._latest_after.get((key, before))
        if number is None or self.parts[self.links[number][1]][key] != value:
            link = before, self._place({key: value})
            number = self._link_numbers.setdefault(link, len(self.links))
            if number == len(self.links):
                self.links.append(link)
            self._latest_after[key, before] = number
        return number

    def _place(self, part: Json) -> int:
        digest = hashlib.sha256(json.dumps(part).encode()).digest()
        place = self._places.setdefault(digest, len(self.parts))
        if place == len(self.parts):
            self.parts.append(part)
        return place


def joined_request(ends: Sequence[int], links: Sequence[Link], parts: Sequence[Json]) -> Json:
    body: Json = {}
    for end in ends:
        before, place = links[end]
        [(key, value)] = parts[place].items()
        earlier = []
        while before is not None:
            before, place = links[before]
            earlier += parts[place][key]
        body[key] = [*reversed(earlier), *value] if earlier else value
    return body
