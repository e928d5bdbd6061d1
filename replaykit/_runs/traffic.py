"""What passed between an agent and its models."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

from attrs import field, frozen

from replaykit._runs.tree import Plain

Json: TypeAlias = dict[str, Any]
Spans: TypeAlias = tuple[tuple[int, int], ...]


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

        usage = Usage(
            input_tokens=self.input_tokens,
            output_tokens=self.output_tokens,
            cache_read_tokens=self.cache_read_tokens,
            cache_write_tokens=self.cache_write_tokens,
        )
        try:
            return float(calc_price(usage, self.model).total_price)
        except (LookupError, ValueError):
            return None


@frozen
class Exchange:
    """A request to a provider and its response, as offline mode needs them."""

    endpoint: str
    request: Spans
    """Which of the run's `request_parts` make up the body."""
    status: int
    content_type: str
    response: Any
    """The JSON, the bytes of anything else, or a stream's events."""
    texts: tuple[str, ...] = ()
    """What a stream gave in pieces, joined, because a secret cannot be recognised in pieces."""
    cuts: tuple[tuple[int, ...], ...] = ()
    """For each text, the lengths of its pieces."""


class RequestParts:
    """Each request repeats the conversation so far, so each message and setting is kept once."""

    def __init__(self) -> None:
        self.parts: list[Json] = []
        self._places: dict[bytes, int] = {}

    def add(self, body: Json) -> Spans:
        spans: list[tuple[int, int]] = []
        for part in _split(body):
            digest = hashlib.sha256(json.dumps(part).encode()).digest()
            place = self._places.setdefault(digest, len(self.parts))
            if place == len(self.parts):
                self.parts.append(part)
            start = spans.pop()[0] if spans and spans[-1][1] == place else place
            spans.append((start, place + 1))
        return tuple(spans)


def joined_request(spans: Spans, parts: Sequence[Json]) -> Json:
    body: Json = {}
    for start, stop in spans:
        for part in parts[start:stop]:
            [(key, value)] = part.items()
            if isinstance(value, list):
                body.setdefault(key, []).extend(value)
            else:
                body[key] = value
    return body


def _split(body: Json) -> Iterator[Json]:
    for key, value in body.items():
        if isinstance(value, list) and value:
            yield from ({key: [item]} for item in value)
        else:
            yield {key: value}
