"""The clock that times trials, which a user's test cannot freeze.

Tests pin "tomorrow" with tools such as freezegun, which also replace `time.monotonic`, in every
module that has imported it. A deadline on that clock would pass at once, or never.
"""

import functools
import time
from collections.abc import Callable

now: Callable[[], float]
"""Seconds since some fixed moment."""

if hasattr(time, "CLOCK_MONOTONIC"):
    now = functools.partial(time.clock_gettime, time.CLOCK_MONOTONIC)
else:
    now = functools.partial(time.perf_counter)
