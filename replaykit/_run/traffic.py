"""What passed between an agent and its models.

A `ModelCall` is what people read: the model, its tokens, what it said and which tools it asked
for. An `Exchange` is what offline mode serves: the response as it came. Requests repeat the whole
conversation, so a run keeps their parts once, in `RequestParts`, and an exchange points at them.
"""

import hashlib
import json
import math
from collections.abc import Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any, TypeAlias

from attrs import asdict, evolve, field, frozen

from replaykit._errors import UsageError
from replaykit._run.tree import Plain

Json: TypeAlias = dict[str, Any]
Link: TypeAlias = tuple[int | None, int]
"""The number of the link before, and that of a part."""
ABANDONED = "abandoned"
"""The failure of a request for which the agent stopped waiting."""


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
    """One request to a model, and what came of it."""

    model: str | None = None
    """The model that answered or, if none did, the one that was asked."""
    input_tokens: int = 0
    """With those that were read from or written to a cache."""
    output_tokens: int = 0
    """With those of reasoning."""
    cache_read_tokens: int = 0
    """The part of `input_tokens` that was read from a cache."""
    cache_write_tokens: int = 0
    """The part of `input_tokens` that was written to a cache."""
    requested_model: str | None = None
    """The model that the request named."""
    stop_reason: str | None = None
    """In the provider's own words. None if the response was cut short."""
    text: str = ""
    """What the model said."""
    tool_requests: tuple[ToolRequest, ...] = ()
    """The `name` and `args` of each tool that it asked for."""
    error: str | None = None
    """The status and message if the provider rejected it, or how its connection failed."""
    in_tool: bool = False
    """Whether a wrapped tool made the call."""
    served: bool = False
    """Whether the response came from a recording."""
    seconds: float = field(default=0.0, eq=False)
    """How long it took."""
    cache_write_1h_tokens: int = 0
    """The part of `cache_write_tokens` that is kept for an hour."""
    given_cost: float | None = None
    """Its cost at the price that the settings gave when it was made, if they gave one."""

    @property
    def cost(self) -> float | None:
        """In US dollars, at the settings' price or else the list price. None if it is unknown."""
        if self.served or (self.error and not self.input_tokens):
            return 0.0
        if self.given_cost is not None:
            return self.given_cost
        if not self.model or not self.input_tokens:
            return None
        return _listed_cost(self.model, _tokens(self))


@frozen
class Exchange:
    """A request to a provider and its response, as offline mode needs them."""

    endpoint: str
    request: tuple[int, ...]
    """Where the body's chains end among the run's `request_links`."""
    status: int
    """0 if no response came."""
    content_type: str
    response: Any
    """The JSON, the bytes of anything else, or a stream's events."""
    texts: tuple[str, ...] = ()
    """What a stream gave in pieces, joined, because a secret cannot be recognised in pieces."""
    cuts: tuple[tuple[int, ...], ...] = ()
    """For each text, the lengths of its pieces."""
    headers: dict[str, str] = field(factory=dict)
    """The few others that a client needs."""
    failure: str | None = None
    """The class of the exception with which the connection failed, or ABANDONED."""
    seconds: float = field(default=0.0, eq=False)


class RequestParts:
    """The bodies of a run's requests, with each message and setting kept once.

    A list is a chain of links, which later requests extend or branch from.
    """

    def __init__(self) -> None:
        self.parts: list[Json] = []
        self.links: list[Link] = []
        self._places: dict[bytes, int] = {}
        self._link_numbers: dict[Link, int] = {}
        self._latest_after: dict[tuple[str, int | None], int] = {}

    def add(self, body: Json) -> tuple[int, ...]:
        """Store a request's body, and return the last link of each key's chain."""
        ends = []
        for key, value in body.items():
            if value and type(value) is list:
                end = self._link(None, key, value[:1])
                for item in value[1:]:
                    end = self._link(end, key, [item])
            else:
                end = self._link(None, key, value)
            ends.append(end)
        return tuple(ends)

    def _link(self, before: int | None, key: str, value: Any) -> int:
        """Return the number of the link with this value after *before*. Add it if it is new."""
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
        """Return a part's number. Add the part if it is new."""
        digest = hashlib.sha256(json.dumps(part).encode()).digest()
        place = self._places.setdefault(digest, len(self.parts))
        if place == len(self.parts):
            self.parts.append(part)
        return place


def joined_request(ends: Sequence[int], links: Sequence[Link], parts: Sequence[Json]) -> Json:
    """Return the body that `RequestParts.add` took apart."""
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


# What a call to a model costs.
#
# List prices come from genai-prices, which works offline and so lags behind the newest models. A
# project can give prices of its own in `[tool.replaykit.prices]`, and those come first.


@frozen
class Tokens:
    """The tokens of one call. Each figure for a cache is a part of `input`."""

    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0
    cache_write_1h: int = 0
    """The part of `cache_write` that is kept for an hour, which costs more."""


@frozen(kw_only=True)
class Price:
    """US dollars for a million tokens. Cached tokens cost as much as other input, unless given."""

    input: float
    output: float
    cache_read: float | None = None
    cache_write: float | None = None

    def __attrs_post_init__(self) -> None:
        for name, dollars in asdict(self).items():
            if dollars is not None and not 0 <= dollars < math.inf:
                raise UsageError(f"{name} must be US dollars for a million tokens, not {dollars}")

    def of(self, tokens: Tokens) -> float:
        """Return what those tokens cost, in US dollars."""
        dollars = tokens.input * self.input + tokens.output * self.output
        if self.cache_read is not None:
            dollars += tokens.cache_read * (self.cache_read - self.input)
        if self.cache_write is not None:
            dollars += tokens.cache_write * (self.cache_write - self.input)
        return dollars / 1_000_000


Prices = Mapping[str, Price]
"""By a model's id, or a glob."""

# The default judge must have a price, whichever release of genai-prices is installed.
_NOT_YET_LISTED = {
    "claude-sonnet-5-6": Price(input=2, output=10, cache_read=0.1, cache_write=2.5),
}


def priced(call: ModelCall, prices: Prices) -> ModelCall:
    """Return the call with its cost, if the settings give a price for its model."""
    price = _given_price(prices, call.model, call.requested_model)
    if price is None or not call.input_tokens:
        return call
    return evolve(call, given_cost=price.of(_tokens(call)))


def _tokens(call: ModelCall) -> Tokens:
    return Tokens(
        call.input_tokens,
        call.output_tokens,
        call.cache_read_tokens,
        call.cache_write_tokens,
        call.cache_write_1h_tokens,
    )


def _given_price(prices: Prices, *models: str | None) -> Price | None:
    """Return the price for the first of these ids that has one. An exact id beats a glob."""
    names = [model for model in models if model]
    for name in names:
        if name in prices:
            return prices[name]
    for pattern, price in prices.items():
        if any(fnmatchcase(name, pattern) for name in names):
            return price
    return None


def _listed_cost(model: str, tokens: Tokens) -> float | None:
    """Return what the tokens cost at the provider's list price, if that is known."""
    import genai_prices

    counts = {
        "input_tokens": tokens.input,
        "output_tokens": tokens.output,
        "cache_read_tokens": tokens.cache_read,
        "cache_write_tokens": tokens.cache_write,
    }
    # Older releases know of only one kind of write to a cache.
    if tokens.cache_write_1h and hasattr(genai_prices.Usage(), "cache_write_1h_tokens"):
        counts["cache_write_1h_tokens"] = tokens.cache_write_1h
    for name, provider in _listings(model):
        try:
            usage = genai_prices.Usage(**counts)
            return float(genai_prices.calc_price(usage, name, provider_id=provider).total_price)
        except (LookupError, ValueError):
            continue
    price = _given_price(_NOT_YET_LISTED, model)
    return price.of(tokens) if price else None


def _listings(model: str) -> Iterator[tuple[str, str | None]]:
    """Yield the ids and providers under which a model may be listed. We do not keep its host."""
    last_part = model.rpartition("/")[2]
    if "/" in model:
        yield model, "openrouter"
    yield model, None
    if "." in last_part.partition("-")[0]:  # As in us.amazon.nova-pro-v1:0, alone or in an ARN.
        yield last_part, "aws"
    if model.startswith(("models/", "publishers/", "projects/")):
        yield last_part, None
