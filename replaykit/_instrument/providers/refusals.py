"""Why a provider did not answer, and whether waiting will help.

Providers agree on little here. An overload may be a 429, a 529, a 503 or an error inside a 200,
and an empty account a 400, a 402 or a 429. So each question looks at the status and at the words.
"""

import email.utils
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from replaykit._runs.values.tree import text_of

_OVERLOAD = re.compile(
    r"[Oo]verloaded|rate_limit|RESOURCE_EXHAUSTED|UNAVAILABLE|\"code\": ?\"?429|slow_down"
    r"|throttlingException|serviceUnavailableException|server busy"
)
_NO_CREDIT = re.compile(
    r"insufficient[ _](quota|balance|credits|funds)|billing_(hard|not|error)|spend(ing)?[ _]limit"
    r"|usage limits|credit balance|budget has been exceeded|service ?quota",
    re.IGNORECASE,
)
_DAILY_LIMIT = re.compile(r"per[ -]?day|daily (limit|quota)", re.IGNORECASE)
_TOO_LARGE = re.compile(r"request too large", re.IGNORECASE)
_BAD_KEY = re.compile(
    r"API_KEY_INVALID|api[ _-]key (not valid|expired)|(invalid|incorrect)[ _]api[ _-]key"
    r"|organization has been disabled|location is not supported",
    re.IGNORECASE,
)
_BAD_REQUEST = re.compile(
    r"invalid_request|invalid_prompt|context_length|INVALID_ARGUMENT|validationException"
    r"|\"code\": ?\"?400"
)
# The key, the account, the provider's proxy, its patience, its model and its load.
_NOT_THE_REQUEST = (401, 402, 403, 407, 408, 424, 429, 498, 499)


def is_throttling(status: int, error: Any) -> bool:
    """Whether the provider has more requests than it will take."""
    if status in (429, 529):
        return True
    # Any other 4xx is about the request, and may quote a tool called get_rate_limit.
    return not 400 <= status < 500 and _says(_OVERLOAD, error)


def why_hopeless(error: Any) -> str | None:
    """Why a refusal will still stand after any wait that a test can afford."""
    if _says(_NO_CREDIT, error):
        return "the account's quota or spending limit is used up"
    if _says(_TOO_LARGE, error):
        return "one request is larger than the account's rate limit"
    if _says(_DAILY_LIMIT, error):
        return "the account's quota for the day is used up"
    return None


def is_providers_fault(status: int, error: Any) -> bool:
    """Whether a healthy provider, with a good key and account, would have answered."""
    if status >= 500 or status in _NOT_THE_REQUEST:
        return True
    if status >= 400:
        return _says(_NO_CREDIT, error) or _says(_BAD_KEY, error)
    return bool(error) and not _says(_BAD_REQUEST, error)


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


def _says(pattern: re.Pattern[str], error: Any) -> bool:
    return bool(error and pattern.search(text_of(error)))
