"""Turn a file into data: JSON, JSON Lines, or else nothing.

The content decides, since logs are saved under any name. A file of several JSON values is the list
of them, whether each has one line or, as a console prints them, many. A broken value is noted with
its line, and reading goes on at the next line that starts one.
"""

import json
import re
from pathlib import PurePath
from typing import Any

from attrs import field, frozen

from replaykit._errors import UsageError

WHAT_WE_READ = (
    "replaykit reads JSON or JSON Lines with the messages of OpenAI, Anthropic, Gemini, Bedrock, "
    "LangChain, pydantic-ai, Vercel, ADK, Claude Code or SWE-agent, or traces from "
    "OpenTelemetry, Langfuse or LangSmith, and lists of cases in CSV or in deepeval's JSON."
)
"""The one answer to a file in any other format."""

_SPACE = re.compile(r"[\s\ufeff]*")
_NEXT_VALUE = re.compile(r"\n(?=[{\[])")
_LINES = (".jsonl", ".ndjson")
_MOST_BROKEN_LINES = 200


@frozen
class Parsed:
    """What a file of JSON holds."""

    data: Any
    lines: list[int] = field(factory=list)
    """If it is JSON Lines, the line that each item of the data starts on."""
    broken: list[str] = field(factory=list)
    """What is wrong with each line that is not among them."""


def text_in(content: bytes, source: str) -> str:
    """Return the text of a file. Raises UsageError if it is not UTF-8."""
    try:
        return content.decode("utf-8-sig").replace("\r\n", "\n").replace("\r", "\n")
    except UnicodeDecodeError:
        raise UsageError(f"{source} is not UTF-8 text. Save it as UTF-8. {WHAT_WE_READ}") from None


def is_named_as_lines(source: str) -> bool:
    """Check whether a file's name promises JSON Lines."""
    return PurePath(source).suffix.lower() in _LINES


def parse_json(text: str, source: str) -> Parsed | None:
    """Return a file's data, or None if neither its text nor its name says that it is JSON."""
    suffix = PurePath(source).suffix.lower()
    if suffix not in (".json", *_LINES) and not text.lstrip().startswith(("{", "[")):
        return None
    try:
        parsed, first_error = _values(text)
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{source} cannot be read as JSON: {error}.") from None
    if len(parsed.data) == 1 and not parsed.broken:
        [only] = parsed.data
        is_one_line = suffix in _LINES and not isinstance(only, list | dict)
        return parsed if is_one_line else Parsed(only)
    # What follows an error in a list are its items, which are no lines of their own.
    is_broken_list = first_error is not None and text.lstrip().startswith("[")
    if parsed.data and (suffix in _LINES or not is_broken_list):
        return parsed
    if suffix in (".csv", ".tsv"):
        return None  # Its title starts with a bracket.
    raise UsageError(f"{source} is not valid JSON: {first_error or 'it is empty'}.")


def _values(text: str) -> tuple[Parsed, json.JSONDecodeError | None]:
    """Return each JSON value in a text, and the error if the very first is broken."""
    parsed, first_error = Parsed([]), None
    decoder = json.JSONDecoder()
    position, line, counted = 0, 1, 0
    while (position := _after_space(text, position)) < len(text):
        line += text.count("\n", counted, position)
        counted = position
        try:
            value, position = decoder.raw_decode(text, position)
        except json.JSONDecodeError as error:
            if not parsed.data and not parsed.broken:
                first_error = error
            parsed.broken.append(f"line {line} is not valid JSON: {error.msg}.")
            if len(parsed.broken) > _MOST_BROKEN_LINES:
                many = f"over {_MOST_BROKEN_LINES} lines are broken, and {parsed.broken[0]}"
                raise ValueError(many.removesuffix(".")) from None
            following = _NEXT_VALUE.search(text, position)
            position = following.end() if following else len(text)
        else:
            parsed.data.append(value)
            parsed.lines.append(line)
    return parsed, first_error


def _after_space(text: str, position: int) -> int:
    space = _SPACE.match(text, position)
    return space.end() if space else position
