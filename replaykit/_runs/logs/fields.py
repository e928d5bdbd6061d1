"""Look things up in logged data, whichever way its writer spelt or packed them."""

import json
import re
from functools import cache
from typing import Any

from replaykit._runs.logs.events import Counted, Event
from replaykit._runs.replies import content_text
from replaykit._runs.traffic import Json, ModelCall
from replaykit._runs.values.tree import plain

_CALL_WORDS = re.compile(r"(tool|function).?(call|use|invo|request)|_call$", re.IGNORECASE)


def first(data: Any, *names: str) -> Any:
    """The first of these fields that is set. A name is also tried in camel case."""
    if isinstance(data, dict):
        for name in names:
            for spelling in (name, _camel(name)):
                if data.get(spelling) is not None:
                    return data[spelling]
    return None


def tables(value: Any) -> list[Json]:
    """The objects in a list."""
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def as_list(value: Any) -> list[Any]:
    """A list as it is, nothing as an empty list, and anything else as a list of one."""
    if value is None:
        return []
    return value if isinstance(value, list) else [value]


def decoded(value: Any) -> Any:
    """Traces hold data as JSON text, and some encode it twice. Other text stays as it is."""
    while isinstance(value, str) and value.lstrip().startswith(("{", "[", '"')):
        try:
            value = plain(json.loads(value))
        except (ValueError, RecursionError):
            break
    return value


def result_of(content: Any) -> Any:
    """A tool's result. One that is only blocks of text is that text."""
    is_blocks = isinstance(content, list) and content and tables(content) == content
    if is_blocks and all(block.get("type") in ("text", "input_text") for block in content):
        return content_text(content)
    return content


def names_a_call(name: object) -> bool:
    """Whether a field or a type that we do not know sounds as if it held a call to a tool."""
    return isinstance(name, str) and bool(_CALL_WORDS.search(name))


def counted(model: Any, usage: Any) -> list[Event]:
    """The tokens of one response, in any provider's words."""
    if not usage or not isinstance(usage, dict):
        return []

    def count(*names: str, within: Any = usage) -> int:
        number = first(within, *names)
        return number if type(number) is int else 0

    sent = count("input_tokens", "prompt_tokens", "prompt_token_count", "request_tokens")
    received = count(
        "output_tokens", "completion_tokens", "candidates_token_count", "response_tokens"
    )
    # Anthropic and Bedrock count cached input apart. The others include it.
    read_apart = count("cache_read_input_tokens")
    written_apart = count("cache_creation_input_tokens", "cache_write_input_tokens")
    details = first(usage, "prompt_tokens_details", "input_tokens_details", "input_token_details")
    read = count("cache_read_tokens", "cached_content_token_count")
    call = ModelCall(
        model=model if isinstance(model, str) else None,
        input_tokens=sent + read_apart + written_apart,
        output_tokens=received + count("thoughts_token_count"),
        cache_read_tokens=read_apart
        or read
        or count("cached_tokens", "cache_read", within=details),
        cache_write_tokens=written_apart or count("cache_write_tokens"),
    )
    return [Counted(call)]


@cache
def _camel(name: str) -> str:
    head, *rest = name.split("_")
    return head + "".join(word.title() for word in rest)
