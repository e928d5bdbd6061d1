"""What a call to a model costs.

List prices come from genai-prices, which works offline and so lags behind the newest models. A
project can give prices of its own in `[tool.replaykit.prices]`, and those come first.
"""

import math
from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase

from attrs import asdict, frozen

from replaykit._errors import UsageError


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
        """What those tokens cost, in US dollars."""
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


def given_price(prices: Prices, *models: str | None) -> Price | None:
    """The price for the first of these ids that has one. An exact id beats a glob."""
    names = [model for model in models if model]
    for name in names:
        if name in prices:
            return prices[name]
    for pattern, price in prices.items():
        if any(fnmatchcase(name, pattern) for name in names):
            return price
    return None


def listed_cost(model: str, tokens: Tokens) -> float | None:
    """What the tokens cost at the provider's list price, if that is known."""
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
    price = given_price(_NOT_YET_LISTED, model)
    return price.of(tokens) if price else None


def _listings(model: str) -> Iterator[tuple[str, str | None]]:
    """The ids and providers under which a model may be listed. We do not keep a call's host."""
    last_part = model.rpartition("/")[2]
    if "/" in model:
        yield model, "openrouter"
    yield model, None
    if "." in last_part.partition("-")[0]:  # As in us.amazon.nova-pro-v1:0, alone or in an ARN.
        yield last_part, "aws"
    if model.startswith(("models/", "publishers/", "projects/")):
        yield last_part, None
