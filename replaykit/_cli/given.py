"""Read a payload that is given on the command line."""

import json
from pathlib import Path
from typing import Any

from replaykit._errors import UsageError
from replaykit._store.files import read_text


def read_payload(payload: str) -> Any:
    """JSON, or `@FILE` for a file of it."""
    text, source = payload, "--payload"
    if payload.startswith("@"):
        text, source = read_text(Path(payload[1:])), payload[1:]
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise UsageError(f"{source} is not valid JSON: {error}.") from None
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{source} cannot be read as JSON: {error}.") from None
