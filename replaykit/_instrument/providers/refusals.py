"""How a provider says that it is overloaded, and when to come back."""

import email.utils
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from replaykit._runs.values.tree import text_of

_OVERLOAD = re.compile(
    r"overloaded|rate_limit|RESOURCE_EXHAUSTED|UNAVAILABLE|\"code\": 429|slow_down"
)
_NO_CREDIT = re.compile(r"insufficient_quota|billing_(hard|not)|spend(ing)?[ _]limit|usage limits")


def is_throttling(status: int, error: Any) -> bool:
    return status in (429, 529) or bool(error and _OVERLOAD.search(text_of(error)))


def is_out_of_credit(error: Any) -> bool:
    return bool(_NO_CREDIT.search(text_of(error)))


def retry_after(headers: Mapping[str, str], error: Any) -> float | None:
    """The seconds that a provider asks us to wait."""
    with suppress(KeyError, ValueError):
        return float(headers["retry-after-ms"]) / 1000
    with suppress(KeyError, ValueError):
        return float(headers["retry-after"])
    with suppress(KeyError, ValueError):
        return email.utils.parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time()
    match = re.search(r'"retryDelay": "(\d+(\.\d+)?)s"', text_of(error))
    return float(match[1]) if match else None
