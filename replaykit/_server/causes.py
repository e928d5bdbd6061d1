"""What to tell the sender of a request that cannot be served: a status, and sentences.

The validator's own messages speak of `body.0` and `Input`. Someone at a form needs to hear which
field it is, and what to do about it.
"""

from collections.abc import Mapping
from typing import Any

from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from replaykit._errors import ReplaykitError

EXPECTED = HTTPException, RequestValidationError, ReplaykitError, UnicodeError, RecursionError
_TYPES = {
    "string": "a text",
    "int": "a whole number",
    "float": "a number",
    "bool": "true or false",
    "list": "a list",
    "dict": 'a JSON object, such as {"key": "value"}',
    "model": 'a JSON object, such as {"key": "value"}',
}


def cause_of(error: Exception) -> tuple[int, str]:
    match error:
        case HTTPException(status_code=413):
            return 413, "That is too large. The limit is 1 MB, or 64 MB for a request with files."
        case HTTPException():
            return error.status_code, error.detail
        case RequestValidationError():
            return 422, "\n".join(dict.fromkeys(map(_sentence, error.errors())))
        case UnicodeError():
            return 400, "Some of the text is not valid Unicode."
        case RecursionError():
            return 400, "A value is nested too deeply."
    return 400, str(error)


def _sentence(fault: Mapping[str, Any]) -> str:
    kind = fault["type"]
    if kind == "json_invalid":
        return (
            f"What was sent is not valid JSON, from character {fault['loc'][-1]} on. "
            "If it is a file, export it again, and do not edit it."
        )
    subject = _subject(fault["loc"][1:])
    if kind == "missing":
        return f"{subject} is missing. Fill it in."
    if kind == "string_too_short":
        return f"{subject} is blank. Fill it in."
    if kind == "extra_forbidden":
        return f"{subject} is not known here. Leave it out."
    if kind == "value_error":
        return f"{subject} {fault['ctx']['error']}"
    if kind.endswith(("_type", "_parsing")) and (wanted := _TYPES.get(kind.partition("_")[0])):
        return f"{subject} should be {wanted}."
    _, should, rule = fault["msg"].partition(" should ")
    return f"{subject}{should}{rule}." if should else f"{subject} is wrong: {fault['msg']}."


def _subject(place: tuple[str | int, ...]) -> str:
    """The validator adds the members of a union to a field's place, which mean nothing to users."""
    names = [str(step) for step in place if str(step).isidentifier() and step != "str"]
    return f"The field {'.'.join(names)!r}" if names else "What was sent"
