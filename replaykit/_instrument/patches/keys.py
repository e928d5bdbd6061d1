"""Let model clients be made, and build their requests, where there is no API key."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from replaykit._instrument.active import current_strand
from replaykit._instrument.patches import Function, replace_once

_STAND_IN = "offline"
# The first of each is set if none of them is.
_VARIABLES = (
    ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"),
    ("OPENAI_API_KEY",),
    ("AZURE_OPENAI_API_KEY", "AZURE_OPENAI_AD_TOKEN"),
    ("GOOGLE_API_KEY", "GEMINI_API_KEY"),
    ("GEMINI_API_KEY",),
)
_lock = threading.Lock()
_users = 0


@contextmanager
def stand_in_keys() -> Iterator[None]:
    global _users
    with _lock:
        _users += 1
        for names in _VARIABLES:
            if not any(map(os.environ.get, names)):
                os.environ[names[0]] = _STAND_IN
    # Anthropic's clients can be made without a key, and complain only when they are used.
    for name in ("Anthropic", "AsyncAnthropic"):
        if hasattr(cls := getattr(sys.modules.get("anthropic"), name, None), "_validate_headers"):
            replace_once(cls, "_validate_headers", _validate_headers)
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            for name, *_ in _VARIABLES:
                if not _users and os.environ.get(name) == _STAND_IN:
                    del os.environ[name]


def _validate_headers(validate: Function, /, *args: Any, **kwargs: Any) -> None:
    strand = current_strand()
    if strand is None or not strand.scope.is_offline:
        validate(*args, **kwargs)
